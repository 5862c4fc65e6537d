import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { BROWSERS } from '../support/browsers.js';
import { withoutFirefox } from '../support/firefox.js';
import { withoutChromium } from '../support/needs.js';
import { withoutWebKit } from '../support/webkit.js';

const ISOLATING = { 'Cross-Origin-Opener-Policy': 'same-origin', 'Cross-Origin-Embedder-Policy': 'require-corp' };
const FILES = {
  '/thread.js': `import { workBeside } from '/tests/sharing/work.js';
    onmessage = ({ data }) => postMessage(workBeside(data));`,
  '/starter.js': `export const starter = (script) => (given) => new Promise((resolve, reject) => {
      const worker = new Worker(script, { type: 'module' });
      Object.assign(worker, { onmessage: ({ data }) => resolve(data), onerror: ({ message }) => reject(new Error(message)) });
      worker.postMessage(given);
    });`,
  '/page.js': `import { compareThreads } from '/tests/sharing/work.js';
    import { starter } from '/starter.js';
    export default () => compareThreads(starter('/thread.js')).catch(({ code, message }) => ({ code, message }));`,
  '/searcher.js': `import { attach } from '/js/search/index.js';
    import { searchMany } from '/tests/sharing/searches.js';
    onmessage = ({ data }) => postMessage(searchMany(attach(data.handle), data.seed));`,
  '/search.js': `import { compareSearches } from '/tests/sharing/searches.js';
    import { starter } from '/starter.js';
    export default () => compareSearches(starter('/searcher.js'));`,
};

for (const [name, skip] of [
  ['Chromium', withoutChromium()],
  ['Firefox', withoutFirefox()],
]) {
  describe(`in ${name}`, { skip }, () => {
    test('Web Workers share a model on an isolated page', async () => {
      const { actual, expected, isWhole, message } = await BROWSERS[name]('/page.js', FILES, ISOLATING);
      assert.ok(isWhole, message);
      assert.deepEqual(actual, expected);
    });

    test('Web Workers share an index', async () => {
      const { actual, expected } = await BROWSERS[name]('/search.js', FILES, ISOLATING);
      assert.equal(expected.length, 2);
      assert.deepEqual(actual, expected);
    });

    test('another page is told which headers it needs', async () => {
      const { code, message } = await BROWSERS[name]('/page.js', FILES);
      assert.equal(code, 'EMBAG_ENGINE');
      for (const header of Object.entries(ISOLATING)) assert.ok(message.includes(header.join(': ')), message);
    });
  });
}

test('in WebKitGTK, a page that has the headers is told that the engine cannot share', {
  skip: withoutWebKit(),
}, async () => {
  const { code, message } = await BROWSERS.WebKit('/page.js', FILES, ISOLATING);
  assert.deepEqual(
    [code, message],
    ['EMBAG_ENGINE', 'memory cannot be shared here. This engine has no SharedArrayBuffer'],
  );
});
