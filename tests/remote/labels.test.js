import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';
import { load, quantize, save } from 'embag';
import { EmbagError, open } from 'embag/remote';
import fc from 'fast-check';
import { embagError } from '../support/errors.js';
import { check, seeds } from '../support/properties.js';
import { seeded } from '../support/random.js';
import { parseFile } from '../support/safetensors.js';
import { openTable, readsDuring, recording, sample } from './support.js';

const labelled = (labels) => quantize(new Float32Array(labels.length), { dim: 1, labels });

test('any labels give the ids that their list does, and back', () => {
  const kinds = [fc.string({ unit: 'binary' }), fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n), fc.bigInt(0n, 2n ** 64n - 1n)];
  const lists = fc.oneof(...kinds.map((kind) => fc.uniqueArray(kind, { minLength: 1, maxLength: 300, size: 'max' })));
  return check(
    fc.asyncProperty(lists, seeds, fc.constantFrom(0, undefined), async (labels, seed, cacheBytes) => {
      const random = seeded(seed);
      const table = labelled(labels);
      const removed = [...random.ids(random.below(3), labels.length)];
      table.remove(removed);
      const remote = await openTable(save({ table }), { cacheBytes });
      const ids = [...random.ids(40, labels.length)];
      assert.deepEqual(
        await remote.labelsOf(ids),
        ids.map((id) => (removed.includes(id) ? '' : `${labels[id]}`)),
      );
      const asked = [ids.map((id) => labels[id]), ['never a label', 2n ** 70n], ids.map((id) => `${labels[id]}`)];
      const kept = Int32Array.from(ids.filter((id) => !removed.includes(id)));
      assert.deepEqual(await remote.idsOf(asked, { missing: 'skip' }), [kept, new Int32Array(0), kept]);
    }),
    100,
  );
});

for (const [kind, labelOf, most] of [
  ['string', (i) => `user ${i}`, 3],
  ['integer', (i) => 2n ** 62n + 977n * BigInt(i), 2],
]) {
  test(`nearly every ${kind} label takes ${most} small reads, and none that is cached takes any`, async () => {
    const source = recording(save({ users: labelled(Array.from({ length: 200_000 }, (_, i) => labelOf(i))) }));
    const remote = (await open(source)).table();
    let over = 0;
    for (const id of seeded(1).ids(300, 200_000)) {
      const find = async () => assert.deepEqual([...(await remote.idsOf([labelOf(id)]))], [id]);
      const reads = await readsDuring(source, find);
      assert.ok(reads.length <= 2 * most && reads.every(([, length]) => length <= 512));
      over += reads.length > most;
      assert.deepEqual(await readsDuring(source, find), []);
    }
    assert.ok(over <= 9, `${over} of 300 took more`);
  });
}

test('a label that is missing or ambiguous, and a bad call, are named', async () => {
  const remote = await openTable(save({ t: labelled(['a', 'b', 'a', 'c']) }));
  await assert.rejects(remote.idsOf([['b'], ['c', 'x']]), {
    message: /labels\[1\]\[1\], "x", is on no row/,
    position: 2,
  });
  await assert.rejects(remote.idsOf(['a'], { missing: 'skip' }), embagError('NAME', 'ambiguous'));
  assert.deepEqual([...(await remote.idsOf(['x', 'c'], { missing: 1 }))], [1, 3]);
  await assert.rejects(remote.idsOf(['x'], { missing: 4 }), embagError('ARGUMENT', 'missing'));
  await assert.rejects(remote.idsOf('b'), embagError('ARGUMENT', 'labels must be'));
  await assert.rejects(remote.labelsOf([4]), embagError('ID', 'ids[0]'));
  await assert.rejects(remote.idsOf(['b'], { signal: AbortSignal.abort() }), embagError('ABORTED'));
  await assert.rejects((await openTable(sample(1).bytes)).idsOf(['b']), embagError('NAME', 'has none'));
});

test('the labels of a released file, which has no index, are found too', async () => {
  const file = readFileSync(new URL('../files/fixtures/version-1.safetensors', import.meta.url));
  const remote = (await open(recording(file))).table('full');
  assert.deepEqual([[...(await remote.idsOf(['b', 'é']))], await remote.labelsOf([0])], [[1, 0], ['é']]);
});

test('a damaged index gives the right id, none, or an error', () => {
  const labels = Array.from({ length: 40 }, (_, i) => `label ${i}`);
  const file = save({ t: labelled(labels) });
  const { header, start } = parseFile(file);
  const [first, end] = header['t.index'].data_offsets.map((offset) => start + offset);
  const edit = fc.tuple(fc.integer({ min: first, max: end - 1 }), fc.nat(255));
  return check(
    fc.asyncProperty(fc.array(fc.noBias(edit), { minLength: 1, maxLength: 3 }), fc.nat(39), async (edits, id) => {
      const damaged = file.slice();
      for (const [at, byte] of edits) damaged[at] = byte;
      const found = await (await openTable(damaged)).idsOf([labels[id], labels[39 - id]]).catch((error) => error);
      if (!(found instanceof EmbagError)) assert.deepEqual([...found], [id, 39 - id]);
    }),
    500,
  );
});

test('ids that were found in one version of a file are refused by the next', async () => {
  const [first, second] = [
    ['a', 'b'],
    ['b', 'a'],
  ].map((labels) => save({ t: quantize([[1], [2]], { labels }) }));
  let [file, hasChanged] = [first, false];
  function read(offset, length) {
    if (!hasChanged) return file.subarray(offset, offset + length);
    hasChanged = false;
    throw new Error('replaced');
  }
  const model = await open({ read }, { maxAge: 0 });
  const remote = model.table();
  const [ids, nested] = [await remote.idsOf(['a']), await remote.idsOf([['a']])];
  assert.deepEqual([...(await remote.bag(ids))], [1]);
  [file, hasChanged] = [second, true];
  for (const call of [
    () => remote.bag(ids),
    () => remote.bag(nested),
    () => remote.gather(ids),
    () => model.bag({ keys: ['t'], values: ids, lengths: [1] }),
    () => remote.labelsOf(ids),
    () => remote.scores([1], { ids }),
    () => remote.topK([1], 1, { candidates: [0, 1], exclude: ids }),
  ]) {
    await assert.rejects(call, embagError('CHANGED', 'Find them again'));
  }
  assert.deepEqual(await remote.bag(await remote.idsOf(['a'])), (await load(second)).table().bag([1]));
});
