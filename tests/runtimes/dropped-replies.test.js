// A reply that embag does not want must stop coming, in every runtime. Bun 1.3 does not stop at a cancelled body.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { ranges, sample } from '../remote/support.js';
import { ROOT } from '../support/needs.js';
import { serve } from '../support/server.js';
import { BUN, DENO, run, withoutRuntimes } from './support.js';

const { bytes } = sample(1);
const PIECE = new Uint8Array(1 << 16);
const PIECES = 400;

/**
 * A host on which every reply that should be dropped is long, and comes a piece at a time. `/ended` waits for those, and
 * tells which were sent whole.
 */
function host() {
  const endings = [];
  let key = 1;
  function sendLong(name, status, response) {
    let sent = 0;
    response.writeHead(status);
    const timer = setInterval(() => (sent++ < PIECES ? response.write(PIECE) : response.end()), 20);
    const closed = new Promise((done) => response.on('close', done));
    endings.push(closed.then(() => clearInterval(timer) ?? [name, sent > PIECES ? 'whole' : 'dropped']));
  }
  return async (request, response) => {
    const { url, headers } = request;
    if (url === '/ended') return response.end(JSON.stringify(await Promise.all(endings)));
    if (url === '/expire') return response.end(`${++key}`);
    if (url === '/items') return response.writeHead(302, { location: `/signed/${key}` }).end();
    if (url === '/missing') return sendLong('an error page', 404, response);
    if (url === '/other') return sendLong(headers.range ? 'an ignored range' : 'another kind of file', 200, response);
    if (url !== `/signed/${key}`) return sendLong('an expired address', 403, response);
    if (!headers.range) return sendLong('a renewal', 200, response);
    ranges(bytes)(request, response);
  };
}

const COMMANDS = {
  Node: [process.execPath],
  Deno: [DENO, 'run', '--cached-only', '--allow-read=.', '--allow-net=127.0.0.1'],
  Bun: [BUN, '--no-install'],
};

describe('unwanted replies are not downloaded', { skip: withoutRuntimes() }, () => {
  for (const [name, [program, ...args]] of Object.entries(COMMANDS)) {
    test(`under ${name}`, async (t) => {
      const server = await serve(host());
      t.after(server.close);
      const printed = await run(ROOT, program, [...args, 'tests/runtimes/drop-replies.js', server.url]);
      const replies = ['an expired address', 'a renewal', 'an ignored range', 'another kind of file', 'an error page'];
      assert.deepEqual(JSON.parse(printed), {
        codes: ['EMBAG_HTTP', 'EMBAG_FORMAT', 'EMBAG_HTTP'],
        endings: replies.map((reply) => [reply, 'dropped']),
      });
    });
  }
});
