// Each claim here is far more than a test could allocate or read.
import assert from 'node:assert/strict';
import { closeSync, openSync, readSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { load } from 'embag';
import { run as inspect } from '../../js/cli/commands/inspect.js';
import { run } from '../../js/cli/commands/quantize.js';
import { writePiece } from '../../js/cli/convert/pack.js';
import { LIMITS } from '../../js/cli/limits.js';
import { embagError } from '../support/errors.js';
import { rawFile } from '../support/safetensors.js';
import { bytesOf, convert, folderWith, npy, shell, zip } from './support.js';

const one = Float32Array.of(1);
const table = npy('<f4', [1, 1], one);
const rejects = (files, ...error) => assert.rejects(convert(files), embagError(...error));

test('a line', async () => {
  const long = `${'x'.repeat(2 ** 21)} 0.5 1\n`;
  await rejects({ 'a.txt': long }, 'LIMIT', 'line 1', 'bytes; the limit is 2097152');
  await rejects({ 'a.txt': long.trimEnd().repeat(3) }, 'LIMIT', 'line 1');
  for (const ending of [long, long.trimEnd().repeat(4), `"${'x\n'.repeat(2 ** 22)}`]) {
    await rejects({ 'a.csv': `${'a,0.5,1\n'.repeat(1000)}${ending.replaceAll(' ', ',')}` }, 'LIMIT', 'line 1001');
  }
  assert.equal((await convert({ 'a.txt': long.slice(7) })).model.table().labels[0].length, 2 ** 21 - 7);
});

test('dim', async () => {
  const row = (dim) => `a${' 0.5'.repeat(dim)}\n`;
  assert.equal((await convert({ 'a.txt': row(65536).repeat(2) })).model.table().dim, 65536);
  const header = `word,${Array.from({ length: 20_000 }, (_, i) => `dim${i}`)}\n`;
  assert.equal(
    (await convert({ 'a.csv': header + row(20_000).replaceAll(' ', ',').repeat(2) })).model.table().dim,
    20_000,
  );
  await rejects({ 'a.txt': row(400_000) }, 'LIMIT', 'line 1', 'columns; the limit is 66536');
  await rejects({ 'a.txt': row(65537) }, 'LIMIT', '65536');
  await rejects({ 'a.bin': '1 999999999999\na \0\0\0\0' }, 'LIMIT', '65536');
  await rejects({ 'a.npy': npy('<f4', [0, 1e9], new Float32Array(0)) }, 'LIMIT', '65536');
});

test('titles', async () => {
  assert.equal((await convert({ 'a.txt': `${'title\n'.repeat(100)}a 0.5 1\n` })).model.table().rows, 1);
  await rejects({ 'a.txt': `${'title\n'.repeat(101)}a 0.5 1\n` }, 'LIMIT', '101 lines; the limit is 100');
});

test('sizes that headers claim', async () => {
  await rejects(
    { 'a.npy': Buffer.from('\x93NUMPY\x02\0\xff\xff\xff\xff{', 'latin1') },
    'LIMIT',
    'bytes; the limit is 65536',
  );
  await rejects({ 'a.npy': npy('<f4', [1e14, 1e14], one) }, 'FORMAT', 'truncated');
  await rejects({ 'a.bin': '999999999999 300\na \0\0\0\0' }, 'FORMAT', 'truncated');
  await rejects({ 'a.bin': `1 1\n${'x'.repeat(65537)} \0\0\0\0` }, 'LIMIT', 'row 0', 'bytes; the limit is 65536');
  await rejects({ 'a.txt': '999999999999 2\na 0.5 1\n' }, 'FORMAT', 'declares');
});

test('unzipped size', async () => {
  const members = Object.fromEntries(Array.from({ length: 40 }, (_, i) => [`${i}.npy`, table]));
  await rejects(
    { 'a.npz': zip(members, { deflate: true, claimedSize: 4e9 }) },
    'LIMIT',
    `unzipped; the limit is ${2 ** 37}`,
  );
  const bomb = Buffer.concat([table, bytesOf(new Uint8Array(1e7))]);
  const folder = folderWith({ 'a.npz': zip({ 'a.npy': bomb }, { deflate: true, claimedSize: table.length }) });
  assert.match(shell(folder, 'ulimit -f 100; embag quantize a.npz -o out').stderr, /does not match its size/);
});

test('a gzip file, which claims no size, is stopped as it grows past the limit', async (t) => {
  const { unzippedBytes } = LIMITS;
  t.after(() => Object.assign(LIMITS, { unzippedBytes }));
  const large = npy('<f4', [1000, 1000], new Float32Array(1e6));
  const files = { 'a.npy.gz': gzipSync(large) };
  LIMITS.unzippedBytes = large.length;
  assert.equal((await convert(files)).model.table().rows, 1000);
  LIMITS.unzippedBytes--;
  await rejects(files, 'LIMIT', `unzipped; the limit is ${large.length - 1}`);
});

test('arrays in an .npz', async () => {
  // Only zip64's record, and the locator that points to it, can count so many.
  const claiming = (count) => {
    const record = Uint32Array.of(0x06064b50, 44, 0, 0, 0, 0, count, 0, count, 0, 0, 0, 0, 0);
    const locator = Uint32Array.of(0x07064b50, 0, 0, 0, 1);
    return { 'a.npz': Buffer.concat([bytesOf(record), bytesOf(locator), zip({}).fill(0xff, 8, 20)]) };
  };
  await rejects(claiming(100_001), 'LIMIT', '100001 files; the limit is 100000');
  await rejects(claiming(100_000), 'FORMAT', 'damaged');
});

test('files of labels', async () => {
  const folder = folderWith({ 'a.npy': table, 'l.json': '', 'l.txt': '' });
  for (const name of ['l.json', 'l.txt']) {
    truncateSync(join(folder, name), 1e9);
    const options = { output: join(folder, 'out'), labels: [join(folder, name)] };
    await assert.rejects(run(join(folder, 'a.npy'), options), embagError('LIMIT', name));
  }
});

/** A file that takes no room on the disk: `start`, and then zeros. */
function sparse(name, start, zeros) {
  const path = join(folderWith({ [name]: start }), name);
  truncateSync(path, start.length + zeros);
  return path;
}

test('inspect says which tables load has no room for', async () => {
  const fileOf = (rows) => {
    const embag = JSON.stringify({ version: 1, tables: [{ name: 'a', bits: 32, dim: 256 }] });
    const a = { dtype: 'F32', shape: [rows, 256], data_offsets: [0, 1024 * rows] };
    return sparse('a.safetensors', rawFile({ a, __metadata__: { embag } }), 1024 * rows);
  };
  const [largest, larger] = [4_189_118, 4_189_119].map(fileOf);
  assert.deepEqual((await inspect(largest, {})).notes, []);
  assert.match((await inspect(larger, {})).notes.join(), /table "a" is too large for `load`.* embag\/remote/);
  await assert.rejects(load(larger), embagError('LIMIT', '4189119 rows'));
});

test('a piece is written in its place past 4 GiB', (t) => {
  const folder = folderWith({ input: bytesOf(one) });
  const [from, to] = [openSync(join(folder, 'input')), openSync(join(folder, 'output'), 'w+')];
  t.after(() => [from, to].map((fd) => closeSync(fd)));
  const firstRow = 2 ** 31 - 2;
  const piece = { fd: from, start: 0, length: 4, rows: 1, dtype: 'F32', dim: 1, firstRow, columnStride: 0 };
  writePiece({ piece, fd: to, start: 8, packing: { name: 'a', bits: 32, dim: 1 }, searches: [] });
  const written = new Float32Array(1);
  readSync(to, written, 0, 4, 8 + 4 * firstRow);
  assert.deepEqual(written, one);
});

test('rows', async () => {
  const input = sparse('a.npy', npy('<f2', [2 ** 31, 1], new Uint8Array(0)), 2 ** 32);
  await assert.rejects(run(input, { output: `${input}.out` }), embagError('LIMIT', '2147483648 rows'));
});
