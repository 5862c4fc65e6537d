import assert from 'node:assert/strict';
import { getEventListeners } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { describe, test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { fromPacked, load, Model, quantize, save, saveStream } from 'embag';
import { embagError, refuses } from '../support/errors.js';
import { temporaryFolder } from '../support/folders.js';
import { SAMPLES, withoutSamples } from '../support/needs.js';
import { unaligned } from '../support/properties.js';
import { seeded } from '../support/random.js';
import { ALL_BITS, fromHalf } from '../support/reference.js';
import { makeFile, parseFile, rawFile } from '../support/safetensors.js';

const rejects = (source, options, code, ...parts) => assert.rejects(load(source, options), embagError(code, ...parts));
const summary = (table) => ({ ...table, labels: table.labels, packed: table.packed(), values: table.unpack() });
const drain = async (stream) => new Uint8Array(await new Response(stream).arrayBuffer());

const random = seeded(1);
const LABELS = ['', 'a\nb\0', '"\\', '\ufeff😀', '\ud800', '__proto__'];
const tables = new Map([
  ...ALL_BITS.map((bits) => [`${bits}`, quantize(random.rows(6, 7), { dim: 7, bits })]),
  [
    'a',
    quantize(random.rows(6, 3), {
      dim: 3,
      pooling: 'mean',
      paddingIndex: 0,
      labels: LABELS,
      features: ['x', 'y'],
    }).prune([1, 4]),
  ],
  ['a.mapping', quantize([], { dim: 2 })],
  ['__proto__', quantize(random.rows(30000, 40), { dim: 40 })],
]);
const extras = {
  tensors: { 'a.labels': { dtype: 'I64', shape: [1, 2], data: BigInt64Array.of(1n, -2n) } },
  metadata: { by: 'é' },
};
const bytes = save(tables, extras);

function assertWhole(model) {
  assert.deepEqual(model.names, [...tables.keys()]);
  for (const [name, table] of tables) assert.deepEqual(summary(model.table(name)), summary(table));
  assert.deepEqual([model.tensorNames, model.metadata], [['a.labels'], extras.metadata]);
  assert.deepEqual(model.tensor('a.labels'), extras.tensors['a.labels']);
}

describe('a saved model', () => {
  const folder = temporaryFolder();

  test('loads whole from every kind of source', async () => {
    const path = join(folder, 'a #1?.safetensors');
    writeFileSync(path, bytes);
    const inMemory = [
      unaligned(bytes),
      bytes.buffer,
      new Blob([bytes]),
      new Response(bytes),
      Promise.resolve(new Response(bytes)),
    ];
    for (const source of [
      ...inMemory,
      saveStream(tables, extras),
      path,
      pathToFileURL(path),
      pathToFileURL(path).href,
    ]) {
      assertWhole(await load(source));
    }
    await rejects(join(folder, 'missing'), {}, 'IO', 'missing', 'ENOENT');
    await rejects(folder, {}, 'IO', 'directory');
    for (const source of [undefined, 7, {}, Promise.resolve(7)]) await rejects(source, {}, 'ARGUMENT', 'source');
  });

  test('saves again as the same bytes, whole or streamed', async () => {
    const model = await load(bytes);
    model.tensor('a.labels').data.fill(0n);
    model.tensor('a.labels').shape.reverse();
    assert.deepEqual(save(model), bytes);
    assert.deepEqual(await drain(saveStream(model)), bytes);
  });

  test('saves again with new metadata in place of the old', async () => {
    const again = await load(save(await load(bytes), { metadata: { by: 'me' } }));
    assert.deepEqual(again.metadata, { by: 'me' });
  });

  test('finds a free name for a mapping, however many are taken', async () => {
    const a = tables.get('a');
    const model = await load(save({ a, 'a.mapping': a, 'a.mapping_': a }));
    assert.deepEqual(summary(model.table('a')), summary(a));
  });

  test('loads from a stream with empty chunks, but not from one of text', async () => {
    const streamOf = (...chunks) => Readable.toWeb(Readable.from(chunks));
    const empty = new Uint8Array(0);
    assertWhole(await load(streamOf(empty, empty, bytes)));
    await rejects(streamOf('text'), {}, 'ARGUMENT', 'chunk');
  });

  test('leaves no listener on a signal that did not fire', async () => {
    const { signal } = new AbortController();
    await load(new Response(bytes), { signal });
    assert.deepEqual(getEventListeners(signal, 'abort'), []);
  });

  test('is plain safetensors, with every tensor aligned', () => {
    const { header, start, data } = parseFile(bytes);
    assert.deepEqual(
      [header[4].dtype, header[4].shape, header[16].dtype, header[16].shape],
      ['U8', [6, 8], 'F16', [6, 7]],
    );
    assert.deepEqual(data('4'), tables.get('4').packed());
    const manifest = JSON.parse(header.__metadata__.embag);
    assert.deepEqual([manifest.version, manifest.tables[0]], [1, { name: '8', bits: 8, dim: 7 }]);
    assert.deepEqual([...new Int32Array(data(manifest.tables[5].mapping).buffer)], [-1, 0, -1, -1, 1, -1]);
    for (const [name, width] of [
      ['a.labels', 8],
      ['32', 4],
      ['16', 2],
    ])
      assert.equal((start + header[name].data_offsets[0]) % width, 0);
  });

  test('streams on after its table is disposed and its arrays are changed', async () => {
    const table = fromPacked(tables.get('__proto__').packed(), { dim: 40, bits: 8 });
    const tensors = { bias: { dtype: 'F32', shape: [1], data: Float32Array.of(1) } };
    const expected = save({ table }, { tensors });
    const stream = saveStream({ table }, { tensors });
    table.dispose();
    tensors.bias.data[0] = 2;
    const others = Array.from({ length: 20 }, () => quantize(new Float32Array(30000 * 40), { dim: 40 }));
    assert.deepEqual(await drain(stream), expected);
    for (const other of others) other.dispose();
  });

  test('is refused if its parts are wrong or their names collide', () => {
    const a = tables.get('8');
    const tensor = { dtype: 'F32', shape: [1], data: Float32Array.of(1) };
    refuses(() => save(a), 'ARGUMENT', 'needs a name');
    refuses(() => save({ a }, { tensors: { a: tensor } }), 'NAME', '"a"');
    refuses(() => save({ __metadata__: a }), 'NAME', '__metadata__');
    refuses(() => save({ a }, { metadata: { embag: '' } }), 'NAME', 'reserved');
    refuses(() => save({ a }, { metadata: { n: 1 } }), 'ARGUMENT', '"n"', 'string');
    refuses(() => save({ a }, { tensors: { b: { ...tensor, shape: [2] } } }), 'ARGUMENT', 'length 2');
    refuses(() => save({ a }, { tensors: { b: { ...tensor, dtype: 'I32' } } }), 'ARGUMENT', 'Int32Array');
    refuses(() => save(new Model({ a }), { meta: {} }), 'OPTION', 'meta');
  });
});

test('a manifest field that is null is absent', async () => {
  const entry = {
    name: 'a',
    bits: 8,
    dim: 1,
    pooling: null,
    paddingIndex: null,
    features: null,
    mapping: null,
    labels: null,
  };
  const table = (await load(makeFile({ a: ['U8', [1, 9], new Uint8Array(9)] }, [entry]))).table();
  assert.deepEqual(summary(table), summary(fromPacked(new Uint8Array(9), { dim: 1, bits: 8 })));
});

describe('a plain safetensors file', () => {
  const weights = random.rows(9000, 33);
  const dense = Float32Array.of(1, 2, 3, 4);
  const two = makeFile({
    odd: ['U8', [1], Uint8Array.of(7)],
    items: ['F32', [9000, 33], weights],
    dense: ['F32', [2, 2], dense],
  });

  test('gives each 2-D float tensor as a table', async () => {
    const model = await load(two);
    assert.deepEqual([model.names, model.tensorNames, model.table('items').bits], [['items', 'dense'], ['odd'], 32]);
    assert.deepEqual(model.table('items').unpack(), weights);
  });

  test('is quantized while it streams, from every float type', async () => {
    const halves = Uint16Array.from(random.ids(weights.length, 0x5000), (bits, i) => bits + (i % 2) * 0x8000);
    const brains = Uint16Array.from(new Uint32Array(weights.buffer), (bits) => bits >>> 16);
    const types = {
      F64: [Float64Array.from(weights), weights],
      F32: [weights, weights],
      F16: [halves, Float32Array.from(halves, fromHalf)],
      BF16: [brains, new Float32Array(Uint32Array.from(brains, (bits) => bits << 16).buffer)],
    };
    for (const [dtype, [data, floats]] of Object.entries(types)) {
      const file = makeFile({ items: [dtype, [9000, 33], data] });
      assert.deepEqual((await load(file)).table().unpack(), floats);
      for (const options of [...ALL_BITS.map((bits) => ({ bits })), { bits: 2, range: 'mse' }]) {
        assert.deepEqual(
          (await load(file, options)).table().packed(),
          quantize(floats, { dim: 33, ...options }).packed(),
        );
      }
      const broken = data.slice();
      broken[8999 * 33 + 2] = { F16: 0x7c00, BF16: 0xff80 }[dtype] ?? Number.NaN;
      for (const bits of [undefined, 4])
        await rejects(
          makeFile({ items: [dtype, [9000, 33], broken] }),
          { bits },
          'NOT_FINITE',
          'table "items"',
          'row 8999 ',
          /NaN/,
        );
    }
  });

  test('with several matrices needs `tables` beside `bits`, and leaves the others unchanged', async () => {
    await rejects(two, { bits: 4 }, 'OPTION', 'tables', '"items", "dense"');
    const model = await load(two, { bits: 4, tables: ['items'] });
    assert.deepEqual([model.names, model.table().bits], [['items'], 4]);
    assert.deepEqual(model.tensor('dense'), { dtype: 'F32', shape: [2, 2], data: dense });
    await rejects(two, { tables: ['item'] }, 'NAME', '"item"', '"items"');
    await rejects(two, { tables: ['odd'] }, 'ARGUMENT', 'matrix');
    await rejects(two, { tables: { items: { dim: 32 } } }, 'ARGUMENT', 'dim 32');
    await rejects(two, { tables: { items: { padding: 0 } } }, 'OPTION', 'padding');
  });

  test("lets the caller's own error through", async () => {
    const items = Object.defineProperty({}, 'bits', { enumerable: true, get: () => assert.fail('theirs') });
    await assert.rejects(load(two, { tables: { items } }), { name: 'AssertionError', message: 'theirs' });
  });

  test('gives raw rows and a mapping as `tables` describes them', async () => {
    const packed = tables.get('4').packed();
    const file = makeFile({
      raw: ['U8', [6, 8], packed],
      ids: ['I64', [3], BigInt64Array.of(5n, -1n, 5n)],
      floats: ['F32', [2], Float32Array.of(0, 1)],
      one: ['I32', [1], Int32Array.of(5)],
      none: ['I32', [1], Int32Array.of(0)],
    });
    const read = async (entry) => (await load(file, { tables: { raw: { dim: 7, bits: 4, ...entry } } })).table();
    const expected = fromPacked(packed, { dim: 7, bits: 4, mapping: [5, -1, 5], pooling: 'max' });
    assert.deepEqual(summary(await read({ mapping: 'ids', pooling: 'max' })), summary(expected));
    assert.deepEqual(summary(await read({ mapping: 'none' })), summary(tables.get('4')));
    await assert.rejects(read({ mapping: 'floats' }), embagError('ARGUMENT', 'vector of integers'));
    await assert.rejects(read({ mapping: 'one', paddingIndex: 1 }), embagError('ARGUMENT', 'paddingIndex'));
    await rejects(file, { tables: ['raw'] }, 'OPTION', 'dim', 'bits');
  });

  test('may list an empty tensor of any shape after the one whose offset it shares', async () => {
    const shape = [...new Array(20).fill(Number.MAX_SAFE_INTEGER), 0];
    const full = { dtype: 'U8', shape: [1], data_offsets: [0, 1] };
    const model = await load(rawFile({ full, empty: { dtype: 'U8', shape, data_offsets: [0, 0] } }, [7]));
    assert.deepEqual([[...model.tensor('full').data], model.tensor('empty').shape], [[7], shape]);
  });

  test('from model2vec loads as its notes say', { skip: withoutSamples() }, async () => {
    const half = (await load(join(SAMPLES, 'model2vec/float16.safetensors'))).table();
    assert.deepEqual([half.rows, half.dim, half.bits], [29528, 2, 16]);
    const path = join(SAMPLES, 'model2vec/three-tensors.safetensors');
    const model = await load(path, { bits: 8 });
    assert.deepEqual([model.table().rows, model.table().dim, model.tensorNames.length], [128, 64, 2]);
    for (const name of model.tensorNames)
      assert.deepEqual(new Uint8Array(model.tensor(name).data.buffer), parseFile(readFileSync(path)).data(name));
  });
});

describe('load names what is wrong with', () => {
  const row = ['U8', [1, 9], new Uint8Array(9)];
  const entry = { name: 'a', bits: 8, dim: 1 };
  const tensor = (start, end) => ({ dtype: 'U8', shape: [end - start], data_offsets: [start, end] });

  test('files of other kinds', async () => {
    const text = (string) => new TextEncoder().encode(string);
    await rejects(text('\n<!DOCTYPE html><html>'), {}, 'FORMAT', 'HTML');
    await rejects(text('version https://git-lfs.github.com/spec/v1\noid sha256:0\n'), {}, 'FORMAT', 'Git LFS');
    await rejects(text('PK\x03\x04 and more'), {}, 'FORMAT', 'zip');
    await rejects(Buffer.from('\x93NUMPY\x01\x00v\x00{', 'latin1'), {}, 'FORMAT', 'a .npy file');
    await rejects(text('{"error": "no"}'), {}, 'FORMAT', 'error');
  });

  test('a file cut anywhere, or one that goes on', async () => {
    const file = makeFile({ a: row }, [entry]);
    for (let length = 0; length < file.length; length++) {
      for (const source of [file.subarray(0, length), new Response(file.slice(0, length))])
        await rejects(source, {}, 'FORMAT', 'too short', `after ${length} of`);
    }
    for (const source of [Uint8Array.of(...file, 0), new Response(Uint8Array.of(...file, 0))])
      await rejects(source, {}, 'FORMAT', 'goes on');
  });

  test('a file of known size that is too short, before any row is read', () =>
    rejects(bytes.subarray(0, -1), { onProgress: assert.fail }, 'FORMAT', 'too short'));

  test('a broken container', async () => {
    await rejects(rawFile('{"a"'), {}, 'FORMAT', 'JSON');
    const latin1 = rawFile({ __metadata__: { by: '?' } }).map((byte, i) => (i >= 8 && byte === 0x3f ? 0xe9 : byte));
    await rejects(latin1, {}, 'FORMAT', 'UTF-8');
    await rejects(rawFile('[]'), {}, 'FORMAT', 'object');
    await rejects(rawFile({ a: tensor(0, 2), b: tensor(1, 3) }, [0, 0, 0]), {}, 'FORMAT', 'overlaps');
    await rejects(rawFile({ a: tensor(1, 2) }, [0, 0]), {}, 'FORMAT', 'gap');
    await rejects(rawFile({ a: { ...tensor(0, 1), shape: [2] } }, [0]), {}, 'FORMAT', 'data_offsets');
    await rejects(rawFile({ a: { ...tensor(0, 1), data_offsets: [0, 1, 2] } }, [0]), {}, 'FORMAT', 'data_offsets');
    await rejects(rawFile({ a: { ...tensor(0, 1), shape: [-1, -1] } }, [0]), {}, 'FORMAT', 'shape');
    await rejects(rawFile({ a: { ...tensor(0, 1), dtype: 'constructor' } }, [0]), {}, 'FORMAT', 'dtype');
    await rejects(rawFile({ __metadata__: { a: 1 } }), {}, 'FORMAT', 'metadata');
  });

  test('a broken or newer manifest', async () => {
    await rejects(makeFile({ a: row }, { version: 4, tables: 'anything' }), {}, 'VERSION', 'version 4');
    await rejects(makeFile({ a: row }, { tables: [entry] }), {}, 'FORMAT', 'version');
    await rejects(makeFile({ a: row }, [entry, entry]), {}, 'FORMAT', 'twice');
    await rejects(makeFile({ a: row }, [{ ...entry, dim: 2 }]), {}, 'FORMAT', 'table "a"', '10 wide');
    await rejects(makeFile({ a: row }, [{ ...entry, pooling: 'min' }]), {}, 'FORMAT', 'pooling');
    await rejects(makeFile({ a: row }, [{ ...entry, paddingIndex: 1 }]), {}, 'FORMAT', 'paddingIndex');
    await rejects(makeFile({ a: ['F32', [1, 1], new Float32Array(1)] }, [entry]), {}, 'FORMAT', 'U8');
    await rejects(makeFile({ a: row }, [{ ...entry, mapping: 'm' }]), {}, 'NAME', '"m"');
    await rejects(
      makeFile({ a: row, m: ['I32', [2], Int32Array.of(0, 1)] }, [{ ...entry, mapping: 'm' }]),
      {},
      'ID',
      'table "a"',
      'mapping[1]',
    );
    await rejects(makeFile({ a: row }, [entry]), { bits: 4 }, 'OPTION', 'already packed');
    // At 4 bits, rows of dim 7 and 8 are equally wide.
    await rejects(bytes, { tables: { 4: { dim: 8 } } }, 'OPTION', 'already packed');
  });

  test('its options', async () => {
    for (const options of [{ bit: 4 }, { bits: 3 }, { range: 'x' }, { signal: {} }, { onProgress: 1 }]) {
      await rejects(bytes, options, 'OPTION', Object.keys(options)[0]);
    }
  });
});
