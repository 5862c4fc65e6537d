import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { quantize, save } from 'embag';
import { run as similar } from '../../js/cli/commands/similar.js';
import { Labels } from '../../js/tables/labels.js';
import { storeOf } from '../../js/tables/table.js';
import { embagError } from '../support/errors.js';
import { makeFile, parseFile } from '../support/safetensors.js';
import { bytesOf, convert, embag, folderWith, npy, npyStrings, word2vec, zip } from './support.js';

const values = Float32Array.of(1, 0, 0.5, 0.5, 0, 1);
const matrix = ['F32', [3, 2], values];
const plain = npy('<f4', [3, 2], values);
const SIGNED = ['-9223372036854775808', '9007199254740993', '9223372036854775807'];
const UNSIGNED = ['0', '9223372036854775808', '18446744073709551615'];
const rejects = (files, options, ...error) => assert.rejects(convert(files, options), embagError(...error));
const jsonTensor = (text) => ['U8', [Buffer.byteLength(text)], Buffer.from(text)];

/** Converts, and checks the first table's labels and their index. A label of '' is a forgotten one. */
async function assertLabels(files, options, dtype, labels, others = []) {
  const { model, bytes, result } = await convert(files, options);
  const table = model.table(model.names[0]);
  assert.equal(storeOf(table).labels.state.isIndexed, true);
  const { header, data } = parseFile(bytes);
  const { version, tables } = JSON.parse(header.__metadata__.embag);
  const stored = data(tables[0].labels);
  assert.deepEqual([header[tables[0].labels].dtype, version], [dtype, dtype === 'U8' && !labels.includes('') ? 1 : 2]);
  if (dtype === 'U8') assert.deepEqual(JSON.parse(Buffer.from(stored)), labels);
  else assert.deepEqual(new BigInt64Array(stored.buffer), BigInt64Array.from(labels, BigInt));
  assert.deepEqual([table.labels, model.tensorNames], [labels, others]);
  assert.deepEqual(
    [...table.idsOf(labels, { missing: 'skip' })],
    [...labels.keys()].filter((id) => labels[id]),
  );
  return result;
}

test('labels of every format get an index', async () => {
  const words = ['a', '"é\\', 'c'];
  for (const files of [
    { 'a.txt': 'a 0.5 1\n"é\\ 1 0.5\nc 1 1\n' },
    { 'a.bin': word2vec(words, 2, values) },
    { 'a.npz': zip({ 'v.npy': plain, 'w.npy': npyStrings(words) }) },
    {
      'a.safetensors': makeFile({ a: matrix, l: jsonTensor('["a", "\\"\\u00e9\\\\", "c"]') }, [
        { name: 'a', bits: 32, dim: 2, labels: 'l' },
      ]),
    },
  ]) {
    await assertLabels(files, {}, 'U8', words);
  }
});

describe('an array of integers', () => {
  const fromNpy = (ids) => [{ 'a.npy': plain, 'l.npy': ids }, { labels: ['l.npy'] }];
  const signed = BigInt64Array.from(SIGNED, BigInt);

  test('is exact at any width and in either byte order', async () => {
    for (const [descr, data, dtype, labels] of [
      ['<i8', signed, 'I64', SIGNED],
      ['>i8', bytesOf(signed).swap64(), 'I64', SIGNED],
      ['<u8', BigUint64Array.from(UNSIGNED, BigInt), 'U64', UNSIGNED],
      ['<u4', Uint32Array.of(0, 7, 2 ** 32 - 1), 'I64', ['0', '7', '4294967295']],
      ['>i2', Buffer.from([255, 254, 1, 0, 0, 3]), 'I64', ['-2', '256', '3']],
      ['|u1', Buffer.from('[1]'), 'I64', ['91', '49', '93']],
    ]) {
      await assertLabels(...fromNpy(npy(descr, [3], data)), dtype, labels);
    }
  });

  test('in the input gives the labels only when it is named', async () => {
    for (const files of [
      { 'a.npz': zip({ 'v.npy': plain, 'ids.npy': npy('<i8', [3], signed) }, { deflate: true }) },
      { 'a.safetensors': makeFile({ v: matrix, ids: ['I64', [3], signed] }) },
    ]) {
      await assertLabels(files, { labels: ['ids'] }, 'I64', SIGNED);
      await assertLabels(files, { labels: ['v=ids'] }, 'I64', SIGNED);
      const { model } = await convert(files);
      assert.deepEqual([model.table().labels, model.tensorNames], [undefined, ['ids']]);
    }
  });

  test('must be a vector with one for each row', async () => {
    await rejects(...fromNpy(npy('<i8', [2], signed.slice(1))), 'FORMAT', 'l.npy', '2 labels', '3 rows');
    await rejects(...fromNpy(npy('<i8', [3, 1], signed)), 'FORMAT', 'l.npy', '1-D');
    await rejects(...fromNpy(npy('|b1', [3], Buffer.alloc(3))), 'FORMAT', 'l.npy', 'integers');
  });
});

describe('integers in text', () => {
  const inputsOf = (labels) => [
    [{ 'a.npy': plain, 'l.txt': labels.join('\n') }, { labels: ['l.txt'] }],
    [{ 'a.npy': plain, 'l.json': JSON.stringify(labels) }, { labels: ['l.json'] }],
    [{ 'a.tsv': labels.map((label) => `${label}\t0.5\t1.5\n`).join('') }, { firstColumn: 'labels' }],
  ];

  test('are strings unless --integer-labels is given', async () => {
    for (const [dtype, labels] of Object.entries({ I64: SIGNED, U64: UNSIGNED })) {
      for (const [files, options] of [
        ...inputsOf(labels),
        [{ 'a.npy': plain, 'l.json': `[${labels}]` }, { labels: ['l.json'] }],
      ]) {
        await assertLabels(files, options, 'U8', labels);
        await assertLabels(files, { ...options, integerLabels: true }, dtype, labels);
      }
    }
  });

  test('stay strings, with a note, if one is spelled otherwise or does not fit', async () => {
    for (const odd of ['007', '+7', '1.0', '-0', '1e3', '7,8', '9223372036854775808', '-9223372036854775809']) {
      const labels = ['-1', odd, '2'];
      for (const [files, options] of inputsOf(labels).slice(0, 2)) {
        const { notes } = await assertLabels(files, { ...options, integerLabels: true }, 'U8', labels);
        assert.match(notes.join(), /stay strings/);
      }
    }
    const labels = ['1', '2', '18446744073709551616'];
    const [[files, options]] = inputsOf(labels);
    await assertLabels(files, { ...options, integerLabels: true }, 'U8', labels);
  });

  test('keep their spelling in a JSON list', () => {
    const files = { 'a.npy': plain, 'l.json': '["a\\" 1\\\\", 1.0, 123456789012345678901234]' };
    return assertLabels(files, { labels: ['l.json'] }, 'U8', ['a" 1\\', '1.0', '123456789012345678901234']);
  });
});

test('integers of many blocks and pieces', async () => {
  const rows = 530_000;
  const ids = Int32Array.from({ length: rows }, (_, id) => 7 * id - 1000);
  const table = { 'a.npy': npy('<f4', [rows, 1], new Float32Array(rows)) };
  for (const [name, contents] of Object.entries({ 'l.npy': npy('<i4', [rows], ids), 'l.txt': ids.join('\n') })) {
    const { bytes } = await convert({ ...table, [name]: contents }, { labels: [name], integerLabels: true });
    assert.ok(bytesOf(BigInt64Array.from(ids, BigInt)).equals(parseFile(bytes).data('a.labels')));
  }
});

/** A table whose second id is removed. */
function withRemoved(labels) {
  const table = quantize(values, { dim: 2, bits: 32, labels });
  table.remove([1]);
  return table;
}

describe('an embag file converted again', () => {
  const other = quantize(values, { dim: 2, bits: 32, labels: ['p', 'q', 'r'] });
  const fileOf = (labels) => ({ 'a.safetensors': save({ a: withRemoved(labels), other }), 'l.txt': '4\n5\n6\n' });

  test('keeps its labels and forgotten ids, and no old index', async () => {
    for (const options of [
      {},
      { tables: ['other'] },
      { tables: ['a'], name: 'b' },
      { tables: ['a'], dropOthers: true },
    ]) {
      await assertLabels(fileOf(UNSIGNED.map(BigInt)), options, 'U64', UNSIGNED.with(1, ''));
      await assertLabels(fileOf(['x', 'long', 'z']), options, 'U8', ['x', '', 'z']);
    }
    await assertLabels(fileOf(SIGNED), { integerLabels: true }, 'I64', SIGNED.with(1, ''));
  });

  test('gives no new label to a removed id, unless it has a row again', async () => {
    const options = { labels: ['a=l.txt'] };
    await assertLabels(fileOf([1, 2, 3]), options, 'U8', ['4', '', '6']);
    await assertLabels(fileOf(['x', 'y', 'z']), { ...options, integerLabels: true }, 'I64', ['4', '', '6']);
    // 0.2.0 wrote such a file after `set` of a removed id.
    const tensors = {
      a: matrix,
      l: ['I64', [3], BigInt64Array.of(1n, 0n, 3n)],
      f: ['U8', [3], Uint8Array.of(0, 1, 0)],
    };
    const tables = [{ name: 'a', bits: 32, dim: 2, labels: 'l', forgotten: 'f' }];
    const refilled = makeFile(tensors, { version: 2, tables });
    await assertLabels({ ...fileOf([1, 2, 3]), 'a.safetensors': refilled }, options, 'U8', ['4', '5', '6']);
  });

  test('is refused if its labels do not match its rows', async () => {
    const good = jsonTensor('["a","b","c"]');
    for (const [l, f, ...parts] of [
      [['I64', [2], new BigInt64Array(2)], undefined, '"l" has length 2', '3 rows'],
      [['U64', [4], new BigUint64Array(4)], undefined, '"l" has length 4'],
      [good, ['U8', [2], new Uint8Array(2)], '"f" has length 2'],
      [good, ['U8', [900], new Uint8Array(900)], '"f" has length 900'],
      [jsonTensor('["a","b"]'), undefined, 'table "a"', '3 rows, got 2'],
      [jsonTensor('[1,2,3]'), undefined, 'table "a"', 'labels'],
      [['U8', [13], good[2].with(2, 0xff)], undefined, 'UTF-8'],
    ]) {
      const tables = [{ name: 'a', bits: 32, dim: 2, labels: 'l', forgotten: f && 'f' }];
      const file = makeFile({ a: matrix, l, ...(f && { f }) }, { version: 2, tables });
      await rejects({ 'a.safetensors': file }, {}, 'FORMAT', 'a.safetensors: ', ...parts);
    }
  });
});

describe('inspect and similar', () => {
  const cwd = folderWith({
    ids: save({ a: withRemoved(UNSIGNED.map(BigInt)) }),
    words: save({ a: withRemoved(['x', 'y', 'z']), plain: quantize(values, { dim: 2 }) }),
  });

  test('inspect tells integers from strings, and lists no part of the labels as a tensor', () => {
    assert.match(embag(cwd, 'inspect', 'ids').stdout, /0 other tensors.* sum +integer labels/s);
    assert.match(embag(cwd, 'inspect', 'words').stdout, /0 other tensors.* sum +labels/s);
    assert.equal(JSON.parse(embag(cwd, 'inspect', 'ids', '--json').stdout).tables[0].integerLabels, true);
  });

  test('similar never lists all labels to find a result', async (t) => {
    const list = t.mock.getter(Labels.prototype, 'list');
    assert.deepEqual((await similar(`${cwd}/ids`, [UNSIGNED[2]], {})).results, [{ id: 0, label: '0', score: 0 }]);
    assert.deepEqual((await similar(`${cwd}/words`, ['x'], {})).results, [{ id: 2, label: 'z', score: 0 }]);
    assert.equal(list.mock.callCount(), 0);
  });

  test('similar finds no forgotten label, and no other spelling of an integer', async () => {
    for (const [file, label] of [
      ['ids', UNSIGNED[1]],
      ['ids', '00'],
      ['words', 'y'],
      ['words', ''],
    ]) {
      await assert.rejects(similar(`${cwd}/${file}`, [label], {}), embagError('NAME', 'no row has the label'));
    }
  });
});
