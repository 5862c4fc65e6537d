// The exporter on TorchRec's collections: embag must give each collection's own output.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { test } from 'node:test';
import { load } from 'embag';
import { temporaryFolder } from '../support/folders.js';
import { assertBagsMatch, assertSequencesMatch, TORCHREC_PYTHON, withoutTorchRec } from '../torchrec/support.js';
import { runScript } from './python.js';

const REFUSALS = {
  processed: /FeatureProcessedEmbeddingBagCollection is not a plain TorchRec collection/,
  'processed and quantized': /has a forward\(\) of its own/,
  'fused optimizer': /FusedEmbeddingBagCollection is not a plain/,
  bare: /SplitTableBatchedEmbeddingBagsCodegen is not a plain/,
  meta: /meta device/,
  virtual: /'t' is a virtual table/,
  repeated: /'t' lists a feature twice/,
  overflowed: /table 'c': row 6 decodes to NaN or infinity/,
  'one table excluded': /exported or excluded whole/,
};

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

test('exported TorchRec collections', { skip: withoutTorchRec() }, async (t) => {
  const folder = temporaryFolder();
  const { cases, refusals } = JSON.parse(runScript(TORCHREC_PYTHON, 'torchrec_cases.py', folder));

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
    const { names } = await load(join(folder, 'towers.safetensors'));
    assert.deepEqual(names, [
      'user.embedding_bags.a',
      'user.embedding_bags.b',
      ...'cdef',
      'item.embedding_bags.a',
      'b',
    ]);
  });

  for (const [name, message] of Object.entries(REFUSALS)) {
    await t.test(`refused: ${name}`, () => assert.match(refusals[name], message));
  }
});
