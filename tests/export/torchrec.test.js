// The exporter on TorchRec's collections: embag must give each collection's own output.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load } from 'embag';
import { storeOf } from '../../js/tables/table.js';
import { assertBagsMatch, assertSequencesMatch, TORCHREC_PYTHON, withoutTorchRec } from '../torchrec/support.js';
import { exportCases } from './python.js';

function checkBags(model, call, weighted) {
  assert.equal(call.version, 2);
  for (const name of model.names) assert.equal(model.table(name).weighted, weighted);
  assertBagsMatch(model.bag(call.input), call);
  const { weights: _, ...bare } = call.input;
  if (weighted) assert.throws(() => model.bag(bare), { code: 'EMBAG_OPTION' });
  else assertBagsMatch(model.bag(bare), call);
}

function checkSequences(model, call) {
  assert.equal(call.version, 1);
  for (const name of model.names) assert.equal(model.table(name).weighted, undefined);
  assertSequencesMatch(model.gather(call.input), call, model.table('a').dim);
}

/** Raw ids, known or not, must give the collection's own rows. */
async function checkManaged(name, call) {
  const model = await load(call.path);
  assert.deepEqual(model.names, ['full', 'roomy']);
  assert.deepEqual(model.tensorNames, []);
  const tables = model.names.map((each) => model.table(each));
  for (const table of tables) assert.equal(storeOf(table).labels.state.isIndexed, true);

  const { keys, lengths } = call.input;
  const values = keys.flatMap((key) => {
    const table = tables.find(({ features }) => features.includes(key));
    const missing = table.rows - 1;
    const ids = [...table.idsOf(call.asked.map(BigInt), { missing })];
    assert.deepEqual(ids, call.rows[key]);
    // Every id of the training is asked for, so a row that none reaches has no raw id.
    const labels = Array(table.rows).fill('');
    for (const [at, row] of call.rows[key].entries()) if (row !== missing) labels[row] = call.asked[at];
    assert.deepEqual(table.labels, labels);
    return ids;
  });
  if (name.startsWith('bags')) assertBagsMatch(model.bag({ ...call.input, values }), call);
  else assertSequencesMatch(model.gather({ keys, lengths, values }), call, 8);
}

test('exported TorchRec collections', { skip: withoutTorchRec() }, async (t) => {
  const [{ towers, ...cases }, managed] = exportCases(TORCHREC_PYTHON, ['torchrec_cases', 'managed_cases']);

  for (const [name, call] of Object.entries(cases)) {
    await t.test(name, async () => {
      const model = await load(call.path);
      assert.deepEqual(model.names, [...'abcdef']);
      if (name.startsWith('bags')) checkBags(model, call, name.includes('weighted'));
      else checkSequences(model, call);
      const dense = model.tensorNames.filter((tensor) => /^(dense|over|inter)_arch\./.test(tensor));
      assert.deepEqual(model.tensorNames, dense);
      assert.equal(dense.length > 0, name.includes('DLRM'));
    });
  }

  await t.test('names that clash become paths', async () => {
    const { names } = await load(towers);
    assert.deepEqual(names, [
      'user.embedding_bags.a',
      'user.embedding_bags.b',
      ...'cdef',
      'item.embedding_bags.a',
      'b',
    ]);
  });

  for (const [name, call] of Object.entries(managed)) await t.test(`managed ${name}`, () => checkManaged(name, call));
});
