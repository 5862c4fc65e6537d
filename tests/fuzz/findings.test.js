// Faults that fuzzing or review found, one test each.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { fromCodes, fromPacked, jagged, load, Model, quantize, save } from 'embag';
import { embagError, refuses } from '../support/errors.js';
import { makeFile, rawFile } from '../support/safetensors.js';
import { times } from './oracle.js';

const overLimit = (source, ...parts) => assert.rejects(load(source), embagError('LIMIT', ...parts));

/** A stream with only a header, for float32 matrices of this shape. */
function claim(count, [rows, dim], others = {}) {
  const size = 4 * rows * dim;
  const tensor = (i) => [`t${i}`, { dtype: 'F32', shape: [rows, dim], data_offsets: [i * size, (i + 1) * size] }];
  return new Response(rawFile({ ...Object.fromEntries(times(count, tensor)), ...others }));
}

describe('a small file cannot cost much memory through', () => {
  const ONE_ROW = ['F32', [1, 1], Float32Array.of(1)];
  const labelled = (json) =>
    makeFile({ a: ONE_ROW, l: ['U8', [json.length], Buffer.from(json)] }, [
      { name: 'a', bits: 32, dim: 1, labels: 'l' },
    ]);

  test('JSON that is all structure, in its header, its manifest or its labels', async () => {
    for (const json of ['['.repeat(2e6), `["\\\\",${'{},'.repeat(1e6)}0]`, `[${'0,'.repeat(2e6)}0]`]) {
      await overLimit(rawFile(json), 'JSON');
      await overLimit(rawFile({ __metadata__: { embag: json } }), 'JSON');
      const table = (await load(labelled(json))).table();
      refuses(() => table.labels, 'LIMIT', 'JSON');
    }
    await overLimit(rawFile(`{${'"a":{"b":[]},'.repeat(100_001)}`), 'header', 'limit is 100001');
  });

  test('but the same characters are fine in strings', async () => {
    const text = '\\"[{,'.repeat(5e5);
    const model = await load(
      save({ a: quantize([[1]], { labels: [text], features: [text] }) }, { metadata: { text } }),
    );
    assert.ok([model.metadata.text, model.table().labels[0], model.table().features[0]].every((kept) => kept === text));
  });

  test('and so is a label for each row of a long table', async () => {
    const labels = new Array(1_300_000).fill('');
    const model = await load(save({ a: quantize(new Float32Array(labels.length), { dim: 1, bits: 16, labels }) }));
    assert.equal(model.table().labels.length, labels.length);
  });

  test('many wide tables with no rows, which save refuses too', async () => {
    await overLimit(claim(257, [0, 65536]), 'columns');
    const wide = quantize([], { dim: 65536 });
    refuses(() => save(new Map(times(257, (i) => [`${i}`, wide]))), 'LIMIT', 'columns');
  });

  test('one mapping, or one list of labels, that many tables name', async () => {
    const sharing = (count, role) =>
      makeFile(
        { ...Object.fromEntries(times(count, (i) => [i, ONE_ROW])), shared: ['U8', [1e5], new Uint8Array(1e5)] },
        times(count, (i) => ({ name: `${i}`, bits: 32, dim: 1, [role]: 'shared' })),
      );
    assert.equal((await load(sharing(16, 'mapping'))).table('15').rows, 1e5);
    for (const role of ['mapping', 'labels']) await overLimit(sharing(100, role), 'counting each use');
  });

  test('a stream that claims terabytes of tables', () => overLimit(claim(1000, [1e6, 1000]), 'bytes'));
});

describe('a refusal comes before the work:', () => {
  test('too many labelled rows, from the header alone', () => {
    const end = 4 * (2 ** 24 + 1);
    const embag = JSON.stringify({ version: 1, tables: [{ name: 't0', bits: 32, dim: 1, labels: 'l' }] });
    const l = { dtype: 'U8', shape: [2], data_offsets: [end, end + 2] };
    return overLimit(claim(1, [2 ** 24 + 1, 1], { l, __metadata__: { embag } }), 'labels');
  });

  test('bad settings, before any row is read', () => {
    refuses(() => quantize([[Number.NaN]], { pooling: 'median' }), 'OPTION', 'pooling');
    refuses(() => fromPacked(new Uint8Array(4).fill(255), { dim: 1, bits: 32, labels: [] }), 'ARGUMENT', 'labels');
  });
});

describe('an EmbagError, rather than a crash or an error of the engine, answers', () => {
  test('a sparse shape', () => {
    const a = { dtype: 'U8', shape: new Array(2 ** 32 - 1), data: new Uint8Array(1) };
    refuses(() => save({}, { tensors: { a } }), 'ARGUMENT', 'shape');
  });

  test('more metadata than a string holds', () => {
    const text = 'x'.repeat(3e8);
    refuses(() => save({}, { metadata: { a: text, b: text } }), 'LIMIT', 'header');
  });

  test('more ids than an array holds', () => {
    const bags = new Array(1000).fill(new Uint8Array(2e6));
    refuses(() => jagged(new Map(times(1000, (key) => [`${key}`, bags]))), 'LIMIT');
  });

  test('more zero points than a plain array holds', () => {
    const options = { dim: 1, bits: 8, scales: [1], zeroPoints: new Uint8Array(2e8) };
    refuses(() => fromCodes(new Uint8Array(1), options), 'ARGUMENT', 'zeroPoints');
  });

  test('a source whose stream() gives no web stream', () =>
    assert.rejects(load({ stream: () => [] }), embagError('ARGUMENT', 'source')));
});

test('a model is frozen, so that reactive frameworks do not hide its private fields behind a Proxy', () => {
  assert.ok(Object.isFrozen(new Model({})));
});

test('a forgotten await does not save an empty file', () => {
  const loading = load(save({ a: quantize([[1]]) }));
  for (const use of [save, jagged, (tables) => new Model(tables)]) refuses(() => use(loading), 'ARGUMENT', 'Promise');
});

test('ids that change during a search do not hide rows from later ones', () => {
  const table = quantize(Float32Array.from(times(100, (id) => id)), { dim: 1, bits: 32 });
  let reads = 0;
  table.topK([1], 1, { exclude: Object.defineProperty([0], 0, { get: () => (reads++ ? 0 : 99) }) });
  assert.deepEqual([...table.topK([1], 1).ids], [99]);
});

test('the largest unsigned integer in a mapping is not taken for −1', () => {
  for (const mapping of [Uint32Array.of(0, 2 ** 32 - 1), BigUint64Array.of(0n, 2n ** 64n - 1n)]) {
    refuses(() => fromPacked(new Uint8Array(4), { dim: 1, bits: 32, mapping }), 'ID', 'mapping[1]');
  }
});

test('a mapping whose buffer was transferred away is empty, whatever its type', () => {
  for (const type of [Int32Array, Uint32Array, BigUint64Array]) {
    const mapping = new type(2);
    structuredClone(mapping.buffer, { transfer: [mapping.buffer] });
    assert.equal(fromPacked(new Uint8Array(4), { dim: 1, bits: 32, mapping }).rows, 0);
  }
});
