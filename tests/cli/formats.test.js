import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { describe, test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { embagError } from '../support/errors.js';
import { PYTHON, SAMPLES, withoutPyTorch, withoutSamples } from '../support/needs.js';
import { seeded } from '../support/random.js';
import { makeFile, parseFile } from '../support/safetensors.js';
import { bytesOf, convert, folderWith, npy, npyStrings, readBack, split, word2vec, zip } from './support.js';

const values = seeded(1).rows(3, 20);
const plain = npy('<f4', [3, 20], values);
const words = ['a', 'é', '😀'];
const expected = (labels) => ({ dim: 20, values: [...values], labels });
const rejects = (files, options, ...error) => assert.rejects(convert(files, options), embagError(...error));

describe('.npy', () => {
  test('every version, width, byte order and element order', async () => {
    const rows = 30_000;
    const many = seeded(2).rows(rows, 20);
    const columns = many.map((_, i) => many[(i % rows) * 20 + Math.floor(i / rows)]);
    const files = [
      npy('<f4', [rows, 20], many, { version: 2 }),
      npy('>f4', [rows, 20], bytesOf(many).swap32(), { version: 3 }),
      npy('<f8', [rows, 20], Float64Array.from(many)),
      npy('<f4', [rows, 20], columns, { fortran: true }),
      npy('>f8', [rows, 20], bytesOf(Float64Array.from(columns)).swap64(), { fortran: true }),
    ];
    for (const file of files) {
      assert.deepEqual((await convert({ 'A.NPY': file }, { bits: 32 })).model.table('A').unpack(), many);
    }
    const halves = npy('>f2', [1, 2], Buffer.from([0x3c, 0, 0xc1, 0]));
    assert.deepEqual((await readBack({ 'a.npy': halves })).values, [1, -2.5]);
  });

  test('what is no table is named', async () => {
    await rejects({ 'a.npy': plain.subarray(0, -1) }, {}, 'FORMAT', 'truncated');
    await rejects({ 'a.npy': Buffer.concat([plain, plain]) }, {}, 'FORMAT', 'goes on after');
    await rejects({ 'a.npy': npy('<f4', [3, 4, 5], values) }, {}, 'FORMAT', '3 dimensions');
    await rejects({ 'a.npy': npy('|b1', [3, 80], values) }, {}, 'FORMAT', 'BOOL', 'floats');
    await rejects({ 'a.npy': npy('<c8', [3, 10], values) }, {}, 'FORMAT', '"<c8"');
    await rejects({ 'a.npy': npy('|O', [3], values) }, {}, 'FORMAT', 'pickled');
    await rejects({ 'a.npy': npy('<f4', [3, 20], values, { version: 4 }) }, {}, 'FORMAT', 'version 4');
  });
});

describe('other arrays', () => {
  const integers = Array.from({ length: 60 }, (_, i) => (i * 37) % 101);
  const signed = integers.map((value) => value - 50);

  test('integers of every width, and spare axes', async () => {
    const arrays = [
      [npy('|i1', [3, 20], Int8Array.from(signed)), signed],
      [npy('|u1', [3, 1, 20], Uint8Array.from(integers)), integers],
      [npy('>i2', [3, 20], bytesOf(Int16Array.from(signed)).swap16()), signed],
      [npy('<u4', [1, 3, 20], Uint32Array.from(integers)), integers],
      [npy('<i8', [3, 20], BigInt64Array.from(signed, BigInt)), signed],
      [npy('<f4', [3, 20, 1, 1], values), [...values]],
    ];
    for (const [file, numbers] of arrays)
      assert.deepEqual(await readBack({ 'a.npy': file }), { ...expected(), values: numbers });
  });

  test('integers in many pieces, in either order', async () => {
    const [rows, dim] = [40_000, 30];
    const valueAt = (row, column) => 7 * row - 1000 * column;
    const inRows = Array.from({ length: rows * dim }, (_, i) => valueAt(Math.floor(i / dim), i % dim));
    const inColumns = Int16Array.from(inRows, (_, i) => valueAt(i % rows, Math.floor(i / rows)));
    const arrays = [
      [npy('<i8', [rows, dim], BigInt64Array.from(inRows, BigInt)), Float32Array.from(inRows)],
      [npy('<i2', [rows, dim], inColumns, { fortran: true }), Float32Array.from(Int16Array.from(inRows))],
    ];
    for (const [file, numbers] of arrays) {
      const { model } = await convert({ 'a.npy': file }, { bits: 32 });
      assert.deepEqual(model.table().unpack(), numbers);
    }
  });

  test('beside a matrix of floats, they are tables only when named', async () => {
    const files = {
      'a.safetensors': makeFile({
        n: ['I32', [3, 20], Int32Array.from(signed)],
        c: ['F32', [3, 1, 20], values],
        v: ['F32', [3, 20], values],
      }),
    };
    const { model } = await convert(files);
    assert.deepEqual([model.names, model.tensor('c').shape, model.tensor('n').dtype], [['v'], [3, 1, 20], 'I32']);
    assert.deepEqual((await readBack(files, { tables: ['n'] })).values, signed);
  });

  test('.fvecs', async () => {
    const many = seeded(4).rows(30_000, 20);
    const file = Buffer.concat(
      split(many, 20).flatMap((row) => [Int32Array.of(20), Float32Array.from(row)].map(bytesOf)),
    );
    assert.deepEqual((await convert({ 'a.fvecs': file }, { bits: 32 })).model.table().unpack(), many);
    await rejects({ 'a.fvecs': file.subarray(0, -4) }, {}, 'FORMAT', 'truncated');
    await rejects({ 'a.fvecs': file.with(84 * 29_000, 21) }, {}, 'FORMAT', 'row 29000');
  });
});

describe('sharded safetensors', () => {
  const indexOf = (shards) => JSON.stringify({ metadata: { total_size: 0 }, weight_map: shards });
  const files = {
    'model.safetensors.index.json': indexOf({ v: '2.safetensors', bias: '1.safetensors' }),
    '1.safetensors': makeFile({ bias: ['F32', [60], values] }),
    '2.safetensors': makeFile({ v: ['F32', [3, 20], values] }),
  };

  test('are read by their index', async () => {
    const { model } = await convert(files, { bits: 32 });
    assert.deepEqual([model.table('v').unpack(), model.tensor('bias').data], [values, values]);
  });

  test('faults', async () => {
    const withIndex = (shards) => ({ ...files, 'model.safetensors.index.json': indexOf(shards) });
    await rejects(withIndex({ v: '3.safetensors' }), {}, 'IO', '3.safetensors', 'no such file');
    await rejects(withIndex({ v: '1.safetensors' }), {}, 'FORMAT', 'no tensor "v"');
    await rejects(withIndex({ v: '../2.safetensors' }), {}, 'FORMAT', 'not a file in its folder');
    await rejects(withIndex({ v: 'pytorch_model-00001-of-00002.bin' }), {}, 'FORMAT', 'pickle');
    await rejects({ ...withIndex({ v: 'output' }), output: files['2.safetensors'] }, {}, 'IO', 'an input too');
  });
});

describe('.npz', () => {
  test('an array of strings labels the table, and other arrays are kept', async () => {
    const counts = npy('>i2', [2, 2], Buffer.from([0, 1, 0, 3, 0, 2, 0, 4]), { fortran: true });
    for (const deflate of [false, true]) {
      const { model } = await convert(
        { 'a.npz': zip({ 'w.npy': npyStrings(words), 'v.npy': plain, 'n.npy': counts }, { deflate }) },
        { bits: 32 },
      );
      assert.deepEqual([model.table('v').labels, model.table('v').unpack()], [words, values]);
      assert.deepEqual(model.tensor('n'), { dtype: 'I16', shape: [2, 2], data: Int16Array.of(1, 2, 3, 4) });
    }
  });

  test('an array that cannot be kept is never dropped in silence', async () => {
    const files = {
      'a.npz': zip({ 'v.npy': plain, 'w.npy': npyStrings(words), 'x.npy': npyStrings(['x', 'y', 'z']) }),
    };
    await rejects(files, {}, 'OPTION', '"w"', '--drop-others', '--labels');
    assert.deepEqual(await readBack(files, { labels: ['x'], dropOthers: true }), expected(['x', 'y', 'z']));
  });

  test('damage is noticed', async () => {
    const archive = zip({ 'v.npy': plain });
    await rejects({ 'a.npz': archive.with(200, archive[200] ^ 1) }, {}, 'FORMAT', 'checksum');
    await rejects({ 'a.npz': archive.subarray(0, -30) }, {}, 'FORMAT', 'damaged');
    await rejects({ 'a.xlsx': zip({ 'xl/workbook.xml': plain }) }, {}, 'FORMAT', 'no .npz', 'CSV');
  });
});

describe('word2vec binary', () => {
  test('with or without line feeds, gzipped or not, by any name', async () => {
    for (const file of [word2vec(words, 20, values), word2vec(words, 20, values, '')]) {
      for (const files of [{ 'a.BIN': file }, { a: file }, { 'a.bin.gz': gzipSync(file) }]) {
        assert.deepEqual(await readBack(files), expected(words));
      }
    }
    const text = `3 20\n${split(values, 20)
      .map((row, i) => `${words[i]} ${row.join(' ')}\n`)
      .join('')}`;
    assert.deepEqual(await readBack({ 'text.bin': text }), expected(words));
  });

  test('rows run on from block to block', async () => {
    const labels = Array.from({ length: 9000 }, (_, row) => `w${row}`);
    const many = seeded(3).rows(9000, 150);
    const table = (await convert({ 'a.bin': word2vec(labels, 150, many) }, { bits: 32 })).model.table();
    assert.deepEqual([table.labels, table.unpack()], [labels, many]);
  });

  test('a word that was cut inside a character is repaired, with a note', async () => {
    const { model, result } = await convert({
      'a.bin': word2vec(['год', Buffer.from('мир').subarray(0, -1), 'c'], 20, values),
    });
    assert.deepEqual(model.table().labels, ['год', 'ми', 'c']);
    assert.match(result.notes.join(), /repaired 1 label.* row 1/);
  });

  test('a space in a word is named, in any row', async () => {
    for (const afterRow of ['', '\n']) {
      for (const row of [0, 2]) {
        await rejects(
          { 'a.bin': word2vec(words.with(row, 'Mad Max'), 20, values, afterRow) },
          {},
          'FORMAT',
          `row ${row}`,
          'has a space',
        );
      }
    }
  });

  test('faults', async () => {
    const file = word2vec(words, 20, values);
    await rejects({ 'a.bin': file.subarray(0, -5) }, {}, 'FORMAT', 'after 2 of the 3 rows');
    await rejects({ 'a.bin': file.with(0, '2'.charCodeAt(0)) }, {}, 'FORMAT', 'goes on after');
    await rejects({ 'a.bin.gz': gzipSync(file).subarray(0, -9) }, {}, 'FORMAT', 'cut short');
    const latin = { 'a.bin': word2vec(['a', Buffer.of(0xe9), 'c'], 20, values) };
    await rejects(latin, {}, 'FORMAT', 'row 1', '--encoding');
    assert.deepEqual(await readBack(latin, { encoding: 'latin1' }), expected(['a', 'é', 'c']));
  });
});

describe('--labels', () => {
  const given = (name, contents) => readBack({ 'a.npy': plain, [name]: contents }, { labels: [name] });

  test('takes a .npy of strings', async () => {
    assert.deepEqual(await given('l.NPY', npyStrings(words)), expected(words));
    await assert.rejects(given('l.npy', npyStrings(['a'])), embagError('FORMAT', '1 labels', '3 rows'));
    await assert.rejects(given('l.npy', plain), embagError('FORMAT', 'astype(str)'));
  });

  test('says why an array of floats in the .npz will not do', () => {
    const files = { 'a.npz': zip({ 'v.npy': plain, 'ids.npy': npy('<f4', [3], Float32Array.of(7, 8, 9)) }) };
    return rejects(files, { labels: ['ids'] }, 'FORMAT', '--labels ids', 'astype(str)');
  });

  test("keeps neither a CSV's quotes nor its other columns in a label", async () => {
    const text = '"Up, Up"\r\n""\r\n"5"" nails"\r\n';
    assert.deepEqual(await given('l.csv', text), expected(['Up, Up', '', '5" nails']));
    assert.deepEqual(await given('l.txt', text), expected(['"Up, Up"', '""', '"5"" nails"']));
    assert.deepEqual(await given('l.csv', '0,a\n1,b\n2,c\n'), expected(['a', 'b', 'c']));
    await assert.rejects(given('l.csv', 'a\n"b\nc\n'), embagError('FORMAT', 'not closed'));
  });
});

test('a pickle is refused by its name or its contents, with the way to export it', async () => {
  const pickles = [
    { 'a.PT': plain },
    { 'a.pkl': plain },
    { 'a.bin': Buffer.of(0x80, 4, 0x95) },
    { 'a.bin': zip({ 'a/data.pkl': plain }) },
  ];
  for (const files of pickles) await rejects(files, {}, 'FORMAT', 'pickle', 'embag_export');
});

test('a safetensors file whose header length starts as a pickle does is read', async () => {
  const withNote = (note) => makeFile({ a: ['F32', [3, 20], values] }, undefined, { note });
  const file = withNote('x'.repeat(0x288 - parseFile(withNote('')).start));
  assert.deepEqual([...file.subarray(0, 2)], [0x80, 2]);
  assert.deepEqual(await readBack({ a: file }), expected(undefined));
});

test('what people have by mistake is named', async () => {
  await rejects({ 'a.npy': 'version https://git-lfs.github.com/spec/v1\n' }, {}, 'FORMAT', 'Git LFS');
  await rejects({ 'a.csv': '<!DOCTYPE html><title>404</title>' }, {}, 'FORMAT', 'HTML');
  await rejects({ 'a.bin': bytesOf(values) }, {}, 'FORMAT', 'no header');
  await rejects({ 'a.gguf': 'GGUF\x03\0\0\0' }, {}, 'FORMAT', 'GGUF', 'numpy.save');
  await rejects({ a: '\x08\x09\x12\x07pytorch' }, {}, 'FORMAT', 'ONNX', 'numpy.save');
  await rejects({ a: Buffer.from('\x89HDF\r\n\x1a\n', 'latin1') }, {}, 'FORMAT', 'HDF5', 'h5py');
});

test("NumPy's own files give PyTorch's own bytes", { skip: withoutPyTorch() }, async () => {
  const cwd = folderWith();
  const script = `
import numpy as np, torch
from safetensors.torch import save_file
w = torch.randn(50, 24, generator=torch.manual_seed(0)).bfloat16().half().float()
a = w.numpy()
save_file({"t": w.bfloat16()}, "bf16.safetensors")
np.save("half.npy", a.astype(">f2"))
np.save("fortran.npy", np.asfortranarray(a, np.float64))
np.savez("stored.npz", t=a, words=np.arange(50).astype(str))
np.savez_compressed("deflated.npz", t=a, words=np.arange(50).astype("S"), step=3)
np.savetxt("plain.txt", a)
torch.ops.quantized.embedding_bag_4bit_prepack(w).numpy().tofile("expected")`;
  execFileSync(PYTHON, ['-c', script], { cwd });
  const packed = new Uint8Array(readFileSync(join(cwd, 'expected')));
  for (const name of readdirSync(cwd).filter((name) => name !== 'expected')) {
    const table = (await convert({ [name]: readFileSync(join(cwd, name)) }, { bits: 4 })).model.table();
    assert.deepEqual([table.packed(), table.labels?.[49]], [packed, name.endsWith('npz') ? '49' : undefined], name);
  }
});

describe('real files', { skip: withoutSamples() }, () => {
  const sample = (...paths) =>
    Object.fromEntries(paths.map((path) => [basename(path), readFileSync(join(SAMPLES, path))]));
  const tables = [
    [['glove/glove-10000x100.npy', 'glove/words.txt'], 10000, 100, 'the', { labels: ['words.txt'] }],
    [['gensim/test_glove.txt'], 76, 50, 'the'],
    [['gensim/crime-and-punishment.vec'], 291, 5, 'и'],
    [['gensim/euclidean_vectors.bin'], 2747, 10, 'the'],
    [['gensim/pang_lee_polarity_fasttext.vec'], 1694, 100, '.', { encoding: 'latin1' }],
    [['gensim/word2vec_pre_kv_sep_py2.syn0.npy'], 9, 2],
    [['gensim/ldamodel_python_2_7.expElogbeta.npy'], 2, 12],
    [['model2vec/float16.safetensors'], 29528, 2],
    [['model2vec/three-tensors.safetensors'], 128, 64],
  ];
  for (const [paths, rows, dim, label, options] of tables) {
    test(paths[0], async () => {
      const table = (await convert(sample(...paths), options)).model.table();
      assert.deepEqual([table.rows, table.dim, table.labels?.[0]], [rows, dim, label]);
    });
  }

  test("model2vec's vectors are kept", async () => {
    const files = sample('model2vec/three-tensors.safetensors');
    const [before, after] = [Object.values(files)[0], (await convert(files)).bytes].map(parseFile);
    for (const name of ['weights', 'mapping']) assert.deepEqual(after.data(name), before.data(name));
  });

  test('refusals', async () => {
    await rejects(sample('gensim/pang_lee_polarity_fasttext.vec'), {}, 'FORMAT', '--encoding');
    await rejects(sample('gensim/lee_fasttext.bin'), {}, 'FORMAT', 'fastText model');
    await rejects(sample('numpy/win64python2.npy'), {}, 'FORMAT', 'one dimension is not a table');
    await rejects(sample('numpy/py3-objarr.npy'), {}, 'FORMAT', 'pickled');
  });
});
