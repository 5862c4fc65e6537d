// The package in a window of jsdom, as Jest and Vitest run it: another realm, with Blobs of its own and no TextDecoder.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { buildSync } from 'esbuild';
import { quantize, save } from '../../js/index.js';
import { ROOT } from '../support/needs.js';
import { withoutRuntimes } from './support.js';

describe('in jsdom', { skip: withoutRuntimes() }, () => {
  async function openWindow(globals) {
    const { JSDOM } = await import('jsdom');
    const contents = "export * from 'embag'; export { open } from 'embag/remote';";
    const options = { stdin: { contents, resolveDir: ROOT }, bundle: true, globalName: 'embag', write: false };
    const { window } = new JSDOM('', { runScripts: 'outside-only' });
    Object.assign(window, globals);
    window.eval(`${buildSync(options).outputFiles[0].text}; window.embag = embag`);
    return window;
  }
  const file = save({ a: quantize([[1], [2]], { bits: 32, labels: ['x', 'é'] }) });

  test('what the window lacks is named, and no file is blamed', async () => {
    const { embag } = await openWindow({});
    await assert.rejects(embag.load(file), { code: 'EMBAG_ENGINE', message: /no TextDecoder/ });
    assert.throws(() => embag.save({}), { code: 'EMBAG_ENGINE', message: /no TextEncoder/ });
    await assert.rejects(embag.load('/model'), { code: 'EMBAG_ENGINE', message: /no fetch/ });
  });

  test("given Node's text classes, its own Blobs and Files load and open", async () => {
    const { embag, Blob, File } = await openWindow({ TextDecoder, TextEncoder });
    for (const blob of [new Blob([file]), new File([file], 'model.safetensors')]) {
      const table = (await embag.load(blob)).table();
      assert.deepEqual([...table.gather(table.idsOf(['é']))], [2]);
      assert.deepEqual([...(await (await embag.open(blob)).table().gather([1]))], [2]);
    }
  });
});
