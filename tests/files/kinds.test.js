// Files and sources of the less usual kinds.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { fromPacked, load, Model, quantize, save } from 'embag';
import { open } from 'embag/remote';
import { embagError, refuses } from '../support/errors.js';
import { seeded } from '../support/random.js';
import { makeFile, parseFile, rawFile } from '../support/safetensors.js';

describe('an I8 matrix', () => {
  const integers = Int8Array.from({ length: 3 * 256 }, (_, i) => (i < 256 ? i - 128 : i < 512 ? 5 : i % 3));
  const matrix = ['I8', [3, 256], integers];
  const floats = ['F32', [1, 1], Float32Array.of(1)];

  test('is an exact 8-bit table, loaded or remote, and stays so through a file', async () => {
    const file = makeFile({ embeddings: matrix });
    const model = await load(file, { range: 'mse' });
    assert.equal(model.table().bits, 8);
    for (const table of [model.table(), (await load(save(model))).table(), (await open(new Blob([file]))).table()]) {
      assert.deepEqual(await table.gather([0, 1, 2]), Float32Array.from(integers));
    }
  });

  test('beside floats is a table only if it is named', async () => {
    const file = makeFile({ dense: matrix, floats });
    assert.deepEqual((await load(file)).names, ['floats']);
    assert.deepEqual((await load(file, { tables: ['dense'] })).table().unpack(), Float32Array.from(integers));
  });

  test('is packed to other bits as its values are', async () => {
    const table = (await load(makeFile({ matrix }), { bits: 4 })).table();
    assert.deepEqual(table.packed(), quantize(Float32Array.from(integers), { dim: 256, bits: 4 }).packed());
  });
});

describe('a tensor of a rare dtype', () => {
  const bytes = Uint8Array.of(0x10, 0x32, 0x54, 0x76, 0x98, 0xfa);
  const rare = {
    four: ['F4', [2, 6], bytes],
    six: ['F6_E2M3', [8], bytes],
    other: ['F6_E3M2', [8], bytes],
    eight: ['F8_E4M3FNUZ', [6], bytes],
    complex: ['C64', [1], Float32Array.of(1, 2)],
  };

  test('is kept, through load and save', async () => {
    const again = parseFile(save(await load(makeFile(rare))));
    for (const [name, [dtype, shape, data]] of Object.entries(rare)) {
      assert.deepEqual([again.header[name].dtype, again.header[name].shape], [dtype, shape]);
      assert.deepEqual(again.data(name), new Uint8Array(data.buffer));
    }
  });

  test('gives floats if it holds them', async () => {
    const model = await load(makeFile({ ...rare, layer: ['F16', [1, 1], Uint16Array.of(0x3e00)] }));
    // The values of E2M1, from the OCP Microscaling specification.
    assert.deepEqual([...model.floats('four')], [0, 0.5, 1, 1.5, 2, 3, 4, 6, -0, -0.5, -1, -6]);
    assert.deepEqual([...model.floats('layer')], [1.5]);
    refuses(() => model.floats('complex'), 'ARGUMENT', '"complex"', 'C64');
    refuses(() => model.floats('six'), 'ARGUMENT', 'F6_E2M3');
    refuses(() => model.floats('none'), 'NAME', '"none"');
  });

  test('that is newer than embag is called that', () =>
    assert.rejects(load(makeFile({ a: ['F3', [8], new Uint8Array(3)] })), embagError('FORMAT', '"F3"', /^tensor "a"/)));
});

test('a compressed file is called that, whatever its first bytes claim', async () => {
  const small = save({ a: quantize([[1]]) });
  const large = save({ a: quantize(seeded(1).normals(300_000), { dim: 1, bits: 32 }) });
  const stamped = gzipSync(small).fill(7, 4, 8);
  for (const file of [gzipSync(small), gzipSync(large), stamped]) {
    await assert.rejects(load(file), embagError('FORMAT', 'gzip'));
    await assert.rejects(open(new Blob([file])), embagError('FORMAT', 'gzip'));
  }
  await assert.rejects(load(Uint8Array.of(0x28, 0xb5, 0x2f, 0xfd, 1, 2, 3, 4, 5)), embagError('FORMAT', 'zstd'));
  // This header's length is the start of a gzip file.
  assert.deepEqual((await load(rawFile('{}'.padEnd(0x088b1f)))).names, []);
});

test('a load of bytes that are at hand lets timers run, and so can time out', async () => {
  const file = makeFile({ a: ['F32', [200_000, 64], new Float32Array(200_000 * 64).map((_, i) => i % 1001)] });
  for (const source of [() => file, () => new Blob([file]), () => new Response(file)]) {
    let last;
    const onProgress = (progress) => {
      last = progress;
    };
    const loading = load(source(), { bits: 4, range: 'mse', onProgress, signal: AbortSignal.timeout(1) });
    await assert.rejects(loading, { name: 'TimeoutError', code: 'EMBAG_ABORTED' });
    assert.ok(!last || last.loaded < last.total);
  }
});

test('so does a loop of short loads', async () => {
  const file = save({ a: fromPacked(new Uint8Array(1 << 20), { dim: 64, bits: 32 }) });
  let hasRun = false;
  setImmediate(() => {
    hasRun = true;
  });
  for (let turn = 0; turn < 100; turn++) (await load(file)).dispose();
  assert.ok(hasRun);
});

test('bytes that are reused or transferred during a load are refused', async () => {
  const changes = [(file) => file.fill(0, 1000), ({ buffer }) => structuredClone(buffer, { transfer: [buffer] })];
  for (const change of changes) {
    const file = makeFile({ a: ['F32', [100_000, 64], new Float32Array(6_400_000).fill(1.1)] });
    const own = new Uint8Array(file);
    const onProgress = ({ loaded }) => loaded > 1000 && own.length > 0 && change(own);
    await assert.rejects(load(own, { onProgress }), embagError('ARGUMENT', 'changed or transferred'));
  }
});

test('a model with no table says what it holds', async () => {
  const model = await load(makeFile({ codes: ['U8', [2, 4], new Uint8Array(8)] }));
  refuses(() => model.table(), 'NAME', 'none', 'also holds "codes"');
});

test("an HTTP error has the reply's status", () =>
  assert.rejects(load(new Response('', { status: 503 })), { code: 'EMBAG_HTTP', status: 503 }));

test('a model keeps copies of the tensors and the metadata that it is given', async () => {
  const [data, metadata] = [Float32Array.of(1, 2), { note: 'kept' }];
  const table = fromPacked(new Uint8Array(4), { dim: 1, bits: 32 });
  const model = new Model({ table }, { tensors: { bias: { dtype: 'F32', shape: [2], data } }, metadata });
  data.fill(0);
  metadata.note = 'changed';
  const again = await load(save(model));
  assert.deepEqual([[...again.floats('bias')], again.metadata], [[1, 2], { note: 'kept' }]);
});
