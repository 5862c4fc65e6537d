// A file of each released format version must open, whole, for ever. These files are never made again.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { load } from 'embag';
import { compile } from 'embag/ops';
import { open, openIndex } from 'embag/remote';
import { loadIndex } from 'embag/search';
import { storeOf } from '../../js/tables/table.js';

test('version 1', async () => {
  const model = await load(new URL('fixtures/version-1.safetensors', import.meta.url));
  assert.deepEqual(model.names, ['b8', 'b4', 'b2', 'b16', 'b32', 'full']);
  for (const bits of [8, 4, 2, 16, 32]) {
    const table = model.table(`b${bits}`);
    assert.deepEqual([table.bits, table.dim, table.pooling, ...table.unpack()], [bits, 3, 'sum', -1, -0.5, 0, 7, 5, 3]);
  }
  const full = model.table('full');
  assert.deepEqual([full.pooling, full.paddingIndex, full.labels, full.features], ['mean', 0, ['é', 'b'], ['x', 'y']]);
  assert.deepEqual([...full.unpack()], [0, 0, 0, 7, 5, 3]);
  assert.deepEqual([model.tensorNames, model.metadata], [['bias'], { note: 'kept' }]);
  assert.deepEqual(model.tensor('bias'), { dtype: 'F32', shape: [2], data: Float32Array.of(1, 2) });
});

test('version 2', async () => {
  const model = await load(new URL('fixtures/version-2.safetensors', import.meta.url));
  assert.deepEqual(
    model.names.map((name) => model.table(name).weighted),
    [true, false],
  );
  const request = { features: { clicks: { values: [0, 1], lengths: [2], weights: [1, 2] }, user: [[1]] } };
  // The bags are [−1 + 14, −0.5 + 10, 6] and [7, 5, 3]. Both outputs sum them, and the first adds a bias of 100.
  const { floats, int8 } = compile(model, { precision: 'float32' }).run(request);
  assert.deepEqual([...floats, ...int8], [143.5, 43.5]);
});

test('version 2, with integer and forgotten labels', async () => {
  const model = await load(new URL('fixtures/version-2-labels.safetensors', import.meta.url));
  assert.deepEqual(model.tensorNames, []);
  for (const [name, labels] of Object.entries({
    signed: ['-5', '', '7'],
    unsigned: ['18446744073709551615', '', '7'],
    strings: ['é', '', '"'],
  })) {
    const table = model.table(name);
    assert.ok(storeOf(table).labels.state.isIndexed);
    assert.deepEqual([table.labels, [...table.unpack()]], [labels, [1, 0, 3]]);
    assert.deepEqual([...table.idsOf([...labels, 0], { missing: 'skip' })], [0, 2]);
  }
});

test('version 3, with fields', async () => {
  const bytes = readFileSync(new URL('fixtures/version-3-fields.safetensors', import.meta.url));
  for (const model of [await load(bytes), await open(new Blob([bytes]))]) {
    const table = model.table();
    assert.deepEqual([model.tensorNames, await table.labelsOf([0, 1, 2])], [[], ['a', 'b', 'c']]);
    assert.deepEqual(await table.fieldsOf([0, 1, 2]), {
      price: [19.99, null, -1],
      inStock: [true, false, null],
      brand: [null, 'é', 'é'],
      tags: [['x', 'y'], null, []],
      unset: [null, null, null],
    });
    assert.deepEqual([...(await table.topK([1], 3, { candidates: [0, 1, 2], where: { brand: 'é' } })).ids], [2, 1]);
  }
});

test('version 3, with named graphs', async () => {
  const model = await load(new URL('fixtures/version-3-graphs.safetensors', import.meta.url));
  assert.deepEqual([model.graphNames, model.tensorNames], [['sum', 'one'], ['layer.weight']]);
  // The rows are [1, 2], [3, 4] and the padding [5, 6]. Both graphs weigh their columns by 1 and 10.
  const { output: sum } = compile(model, { graph: 'sum' }).run({ history: { labels: [['a']], pad: 'left' } });
  const { output: one } = compile(model, { graph: 'one' }).run({ item: { labels: ['b'] } });
  assert.deepEqual([...sum, ...one], [86, 43]);
});

// Row i has sin(j · (i + 1) / 7) in column j, and the label `row i`. Row 9 was removed. Those of version 3 were
// built from the first 5 rows, so their lists have been split.
for (const [name, rows, lists] of [
  ['version-2-index', 60, 5],
  ['version-3-index', 150, 9],
  ['version-3-remote-index', 150, 9],
]) {
  test(name, async () => {
    const bytes = readFileSync(new URL(`fixtures/${name}.safetensors`, import.meta.url));
    const rowOf = (i) => Array.from({ length: 40 }, (_, j) => Math.sin((j * (i + 1)) / 7));
    const query = rowOf(4);
    for (const index of [await loadIndex(bytes), await openIndex(new Blob([bytes]))]) {
      assert.deepEqual([index.rows, index.dim, index.bits, index.metric, index.lists], [rows, 40, 8, 'dot', lists]);
      assert.deepEqual([await index.labelsOf([4]), [...(await index.idsOf(['row 59']))]], [['row 4'], [59]]);
      for (const options of [{ probes: Infinity }, { probes: 1 }, { candidates: [...Array(rows).keys()] }]) {
        const { ids, scores } = await index.topK(query, rows, options);
        assert.deepEqual([new Set(ids).size, ids.length, ids.includes(9)], [rows - 1, rows - 1, false]);
        for (const [rank, id] of ids.entries()) {
          const exact = rowOf(id).reduce((sum, value, j) => sum + value * query[j], 0);
          assert.ok(Math.abs(scores[rank] - exact) < 0.1, `row ${id} scores ${scores[rank]}, not ${exact}`);
        }
      }
    }
  });
}
