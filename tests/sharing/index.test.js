import assert from 'node:assert/strict';
import { once } from 'node:events';
import { test } from 'node:test';
import { Worker } from 'node:worker_threads';
import { attach as attachModel, load, quantize, save } from 'embag';
import { attach, buildIndex, loadIndex } from 'embag/search';
import { asVersion2 } from '../search/reference.js';
import { refuses } from '../support/errors.js';
import { seeded } from '../support/random.js';

const labels = Array.from({ length: 5000 }, (_, id) => `row ${id}`);
const built = await buildIndex(seeded(1).rows(5000, 16), { dim: 16, labels });
const queries = Array.from({ length: 300 }, (_, i) => seeded(i).normals(16));
const searchAll = (index, queries) =>
  queries.map((query) => index.labelsOf(index.topK(query, 5, { exclude: [3] }).ids));

test('threads search one copy of an index at once', async () => {
  const index = await loadIndex(built.save(), { shared: true });
  const code = `
    const { parentPort, workerData: { handle, queries } } = require('node:worker_threads');
    import('${import.meta.resolve('embag/search')}').then(({ attach }) => {
      const index = attach(handle);
      parentPort.postMessage((${searchAll})(index, queries));
      index.dispose();
    });`;
  const start = () => once(new Worker(code, { eval: true, workerData: { handle: index.share(), queries } }), 'message');
  const expected = searchAll(built, queries);
  assert.deepEqual(await Promise.all([start(), start()]), [[expected], [expected]]);
  assert.deepEqual(searchAll(index, queries), expected);
  assert.deepEqual(attach(index.share()).save(), built.save());
});

test('a file of version 2, and one for openIndex, are shared too', async () => {
  const forRemote = await buildIndex(built, { remote: true });
  for (const file of [asVersion2(built.save()), forRemote.save()]) {
    const [own, shared] = [await loadIndex(file), await loadIndex(file, { shared: true })];
    assert.deepEqual(searchAll(attach(shared.share()), queries), searchAll(own, queries));
  }
});

test('a shared index refuses changes, an unshared one refuses to be shared, and each attach takes its handles', async () => {
  const index = await loadIndex(built.save(), { shared: true });
  refuses(() => index.remove([1]), 'OPTION', 'shared');
  refuses(() => index.add(queries[0], { labels: ['new'] }), 'OPTION', 'shared');
  refuses(() => built.share(), 'OPTION', 'shared: true');
  refuses(() => attachModel(index.share()), 'ARGUMENT', 'embag/search');
  const model = await load(save({ a: quantize([[1]]) }), { shared: true });
  assert.deepEqual(attach(model.share()).names, ['a']);
});
