// The exporter on PyTorch's modules: embag must give each module's own output.
// It must also take the exporter's index of labels as it is, and find every label through it.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load, quantize } from 'embag';
import { storeOf } from '../../js/tables/table.js';
import { PYTHON, withoutPyTorch } from '../support/needs.js';
import { assertRowsClose, BAG_TOLERANCE, ROW_TOLERANCE } from '../torchrec/support.js';
import { exportCases, OLDEST_PYTHON, withoutOldestPyTorch } from './python.js';

async function checkModule({ path, bags, pooled, ids, rows, packing }) {
  const table = (await load(path)).table();
  // The share of a row's largest magnitude that rounding may cost: half a step, and a float16 scale and bias.
  const rounding = packing && (packing.bits < 16 ? 1 / (2 ** packing.bits - 1) : 0) + 2 ** -9;
  if (ids) assertRowsClose(table.gather(ids), rows, table.dim, rounding ?? ROW_TOLERANCE);
  if (bags) assertRowsClose(table.bag(bags), pooled, table.dim, BAG_TOLERANCE);
  if (packing) {
    const { weights, ...options } = packing;
    assert.deepEqual(table.packed(), quantize(weights, options).packed());
  }
}

async function checkWholeModel({ path, weights }) {
  const model = await load(path);
  const tables = model.names.map((name) => {
    const { rows, dim, bits, pooling, paddingIndex } = model.table(name);
    return [name, rows, dim, bits, pooling, paddingIndex];
  });
  assert.deepEqual(tables, [
    ['words', 3, 4, 32, 'sum', 0],
    ['tower.__proto__', 5, 6, 8, 'mean', undefined],
    ['tower.7', 5, 6, 2, 'max', undefined],
    ['again', 3, 4, 8, 'sum', 0],
  ]);
  assert.deepEqual(model.table('words').labels, ['', 'caf\u00e9 "\u{1f600}"\n', '\ud800']);
  assert.deepEqual([...model.table('words').unpack()], weights.words);
  assert.deepEqual({ ...model.metadata }, { trained: 'May' });

  assert.deepEqual(Object.fromEntries(model.tensorNames.map((name) => [name, model.tensor(name).dtype])), {
    'words.labels': 'BOOL',
    'again.labels': 'BOOL',
    'positions.weight': 'F32',
    'head.weight': 'F32',
    'head.bias': 'F32',
    'norm.weight': 'BF16',
    'norm.bias': 'BF16',
    'norm.running_mean': 'BF16',
    'norm.running_var': 'BF16',
    'norm.num_batches_tracked': 'I64',
  });
  assert.deepEqual([...model.tensor('head.weight').data], weights.words);
  assert.deepEqual([...model.tensor('positions.weight').data], weights.positions);
}

async function checkLabels({ path, labels }) {
  const model = await load(path);
  const table = model.table();
  assert.equal(storeOf(table).labels.state.isIndexed, true);
  assert.deepEqual(model.tensorNames, []);

  const uses = new Map();
  for (const label of labels) uses.set(label, (uses.get(label) ?? 0) + 1);
  const ids = [...labels.keys()].filter((id) => uses.get(labels[id]) === 1);
  assert.deepEqual([...table.idsOf(ids.map((id) => labels[id]))], ids);
  for (const [label, count] of uses) if (count > 1) assert.throws(() => table.idsOf([label]), /is ambiguous/);
  assert.equal(table.idsOf(['absent', -12345], { missing: 'skip' }).length, 0);
  assert.deepEqual(table.labelsOf([...labels.keys()]), labels);
}

for (const [version, python, skip] of [
  ['PyTorch', PYTHON, withoutPyTorch()],
  ['the oldest PyTorch', OLDEST_PYTHON, withoutOldestPyTorch()],
]) {
  test(`modules and labels exported by ${version}`, { skip }, async (t) => {
    const [{ 'whole model': whole, ...modules }, labels] = exportCases(python, ['module_cases', 'label_cases']);
    for (const [name, module] of Object.entries(modules)) await t.test(name, () => checkModule(module));
    await t.test('a whole model, with tied weights, buffers and labels', () => checkWholeModel(whole));
    for (const [name, given] of Object.entries(labels)) await t.test(`labels: ${name}`, () => checkLabels(given));
  });
}
