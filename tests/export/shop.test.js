// One exported file for a whole recommender: the README's lines must recommend what PyTorch does.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { load } from 'embag';
import { compile } from 'embag/ops';
import { loadIndex } from 'embag/search';
import { embag } from '../cli/support.js';
import { temporaryFolder } from '../support/folders.js';
import { blocksOf } from '../support/markdown.js';
import { PYTHON, withoutPyTorch } from '../support/needs.js';
import { runScript } from './python.js';

/** The README's first lines as a function of what they import, and of the user's history. */
function readmeLines() {
  const [{ code }] = blocksOf('README.md');
  const body = `${code.replace(/^import .*/gm, '')}; return { skus: items.labelsOf(ids), scores };`;
  return new (async () => {}).constructor('load', 'compile', 'seen', body);
}

test("the README's first lines", { skip: withoutPyTorch() }, async (t) => {
  const folder = temporaryFolder();
  const { skus, fields, requests } = JSON.parse(runScript(PYTHON, 'shop_cases.py', folder));
  const loadFromFolder = (path) => load(join(folder, path));

  for (const { seen, scores: expected } of requests) {
    await t.test(`recommend what PyTorch does after ${JSON.stringify(seen)}`, async () => {
      const { skus: found, scores } = await readmeLines()(loadFromFolder, compile, seen);
      const bound = 2e-3 * Math.max(...Object.values(expected).map(Math.abs));
      // Rounding may swap the last candidate for the next.
      const common = found.filter((sku) => sku in expected);
      assert.ok(found.length === 200 && common.length >= 198, `${common.length} of ${found.length} are PyTorch's`);
      for (const sku of common) assert.ok(Math.abs(scores[found.indexOf(sku)] - expected[sku]) <= bound, sku);
    });
  }

  await t.test('have the fields that Python wrote, in an index too', async () => {
    const items = (await loadFromFolder('shop.safetensors')).table('catalogue');
    embag(folder, 'index', 'shop.safetensors', '--table', 'catalogue', '-o', 'index.safetensors');
    const index = await loadIndex(join(folder, 'index.safetensors'));
    for (const holder of [items, index]) assert.deepEqual(holder.fieldsOf({ labels: skus }), fields);
  });
});
