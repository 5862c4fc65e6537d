import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { extname, join } from 'node:path';

const TYPES = {
  '.js': 'text/javascript',
  '.mjs': 'text/javascript',
  '.html': 'text/html',
  '.css': 'text/css',
  '.svg': 'image/svg+xml',
  '.wasm': 'application/wasm',
};

/** Runs a request handler on a free loopback port. */
export async function serve(handler) {
  const server = createServer(handler).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    close() {
      server.closeAllConnections();
      server.close();
    },
  };
}

/** A handler for the files of a folder. `extra` maps further paths to their bodies; `/` is a blank page. */
export function files(folder, extra = {}, headers = {}) {
  const bodies = { '/': '<!doctype html><title>blank</title>', ...extra };
  return async (request, response) => {
    const path = new URL(request.url, 'http://localhost').pathname;
    const body = bodies[path] ?? (await readFile(join(folder, path)).catch(() => undefined));
    const type = TYPES[extname(path) || '.html'] ?? 'application/octet-stream';
    response.writeHead(body === undefined ? 404 : 200, { 'content-type': type, ...headers }).end(body);
  };
}
