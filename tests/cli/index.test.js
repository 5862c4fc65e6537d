// `embag index`, and the other commands on the file that it writes.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { load, quantize, save } from 'embag';
import { buildIndex, loadIndex } from 'embag/search';
import { run } from '../../js/cli/commands/index.js';
import { randomFields } from '../catalogues/reference.js';
import { recallOf, topical, toUnit } from '../search/reference.js';
import { seeded } from '../support/random.js';
import { makeFile } from '../support/safetensors.js';
import { embag, embagHere, fails, folderWith, joined, npy, shell, word2vec, zip } from './support.js';
import { LABELS as FIXTURE_LABELS, ROWS as FIXTURE_ROWS, fixture } from './tables.js';

const random = seeded(15);
const [ROWS, DIM] = [2500, 20];
const rows = topical(random, ROWS, DIM, { sigma: 0.3 }).map((row) => Float32Array.from(row));
const flatten = (list) => Float32Array.from(list.flatMap((row) => [...row]));
const values = flatten(rows);
const labels = rows.map((_, id) => `word${id}`);
const npyOf = (list) => npy('<f4', [list.length, list[0].length], flatten(list));
const fortran = () =>
  npy('<f4', [ROWS, DIM], flatten([...rows[0]].map((_, j) => rows.map((row) => row[j]))), { fortran: true });

/** Indexes the first of the files with the real program, and compares the output with what the library saves. */
async function assertSameFile(files, flags, vectors, options) {
  const cwd = folderWith(files);
  const { status, stderr } = await embagHere(cwd, 'index', Object.keys(files)[0], '-o', 'out', ...flags);
  assert.equal(status, 0, stderr);
  const expected = (await buildIndex(vectors, options)).save();
  assert.ok(readFileSync(join(cwd, 'out')).equals(expected), 'the files differ');
  return stderr;
}

test('fields follow their rows through quantize and index, and inspect lists them', async () => {
  const fields = randomFields(seeded(1), ROWS);
  const table = quantize(rows, { bits: 32, labels, fields });
  const cwd = folderWith({ in: save({ items: table }) });
  assert.equal((await embagHere(cwd, 'quantize', 'in', '-o', 'table', '--bits', '4', '--name', 'goods')).status, 0);
  assert.equal((await embagHere(cwd, 'index', 'in', '-o', 'index')).status, 0);
  const model = await load(join(cwd, 'table'));
  assert.deepEqual(model.tensorNames, []);
  for (const items of [model.table('goods'), await loadIndex(join(cwd, 'index'))]) {
    assert.deepEqual(items.fieldsOf({ labels }), fields);
  }
  for (const file of ['table', 'index']) {
    const { stdout } = await embagHere(cwd, 'inspect', file);
    assert.match(stdout, /^price +(goods|the index) +numbers +20 kB$/m);
    assert.match(stdout, /^brand .* strings +13 /m);
  }
});

describe('the file is what buildIndex saves', () => {
  test('on any number of threads', async () => {
    // Enough for workers to start in time, and for several tasks of training. Equal rows tie across pieces.
    const many = seeded(1).rows(60_000, 24);
    many.copyWithin(24 * 40_000, 0, 24 * 20_000);
    const files = { 'in.npy': npy('<f4', [60_000, 24], many) };
    for (const threads of ['1', '3']) await assertSameFile(files, ['--threads', threads], many, { dim: 24 });
  });

  test('with each setting', async () => {
    const files = { 'in.npy': npyOf(rows) };
    await assertSameFile(files, ['--bits', '2', '--metric', 'cosine'], rows, { bits: 2, metric: 'cosine' });
    await assertSameFile(files, ['--bits', '8', '--lists', '7', '--remote'], rows, { bits: 8, lists: 7, remote: true });
  });

  test('from each format', async () => {
    const lines = rows.map((row, id) => [labels[id], ...row]);
    const bytes = Int8Array.from(values, (value) => 10 * value);
    await assertSameFile({ 'in.npy': fortran() }, [], rows);
    await assertSameFile({ 'in.npy': npy('<f8', [ROWS, DIM], Float64Array.from(values)) }, [], rows);
    await assertSameFile({ in: makeFile({ a: ['I8', [ROWS, DIM], bytes] }) }, [], Float32Array.from(bytes), {
      dim: DIM,
    });
    await assertSameFile({ 'in.bin': word2vec(labels, DIM, values) }, [], rows, { labels });
    await assertSameFile({ 'in.json': JSON.stringify(lines) }, [], rows, { labels });
    await assertSameFile({ 'in.parquet': fixture('columns.parquet') }, [], FIXTURE_ROWS, { labels: FIXTURE_LABELS });
    await assertSameFile({ 'in.csv.gz': gzipSync(joined(lines, ';')) }, ['--delimiter', ';'], rows, { labels });
  });

  test('with labels from a file', async () => {
    const keys = rows.map((_, id) => 2n ** 60n + BigInt(id));
    const files = { 'in.npy': npyOf(rows), 'keys.txt': keys.join('\n') };
    await assertSameFile(files, ['--labels', 'keys.txt'], rows, { labels: keys.map(String) });
    await assertSameFile(files, ['--labels', 'keys.txt', '--integer-labels'], rows, { labels: keys });
  });

  test('from a table, without its padding and its removed ids', async () => {
    const padded = quantize(rows, { bits: 16, paddingIndex: 2100 });
    const changed = quantize(rows, { bits: 4, labels, paddingIndex: 0 });
    changed.remove([5, 6, 2400]);
    const files = { in: save({ padded, changed }) };
    assert.equal(await assertSameFile(files, ['--table', 'padded'], padded), '');
    assert.match(await assertSameFile(files, ['--table', 'changed'], changed), /^note: .*packed at 4 bits already/);
  });

  test('with a mapping or padding that --table gives', async () => {
    const mapping = Int32Array.from({ length: 3000 }, () => random.below(ROWS + 1) - 1);
    const tables = { a: { mapping: 'ids' } };
    const plain = makeFile({ a: ['F32', [ROWS, DIM], values], ids: ['I32', [3000], mapping] });
    const files = { 'in.npz': zip({ 'a.npy': fortran(), 'ids.npy': npy('<i4', [3000], mapping) }) };
    await assertSameFile(files, ['--table', JSON.stringify(tables)], (await load(plain, { tables })).table());
    await assertSameFile(
      { 'in.bin': word2vec(labels, DIM, values) },
      ['--table', '{"in": {"paddingIndex": 9}}'],
      quantize(rows, { bits: 32, labels, paddingIndex: 9 }),
    );
  });

  test('with queries from a file or from the input', async () => {
    const queries = topical(random, 2300, DIM);
    const both = zip({ 'items.npy': npyOf(rows), 'users.npy': npyOf(queries) });
    await assertSameFile({ 'in.npy': npyOf(rows), 'q.npy': npyOf(queries) }, ['--queries', 'q.npy'], rows, { queries });
    await assertSameFile({ 'in.npz': both }, ['--table', 'items', '--queries', 'users'], rows, { queries });
  });

  test('for one row, and for zeros', async () => {
    for (const few of [[[1, 2]], Array(30).fill([0, 0])]) await assertSameFile({ 'in.npy': npyOf(few) }, [], few);
  });
});

test('it reports the recall at each number of probes', async () => {
  const queries = topical(random, 50, DIM);
  const cwd = folderWith({ 'in.npy': npyOf(rows), 'q.npy': npyOf(queries) });
  const output = join(cwd, 'out');
  const { searches, probes, bytes } = await run(join(cwd, 'in.npy'), { output, queries: join(cwd, 'q.npy') });
  const index = await loadIndex(output);
  assert.deepEqual([probes, bytes], [index.probes, readFileSync(output).length]);
  assert.ok(searches.length > 2);
  for (const { probes, isDefault, recall } of searches) {
    assert.ok(
      Math.abs(recall - recallOf(index, rows, queries, isDefault ? {} : { probes })) < 0.005,
      `at ${probes} probes`,
    );
  }
  const { stdout } = embag(cwd, 'index', 'in.npy', '-o', 'out', '--queries', 'q.npy');
  assert.match(stdout, /^Wrote out: [\d.]+ kB\n.*\nin +2500 × 20 +4 +dot /);
  assert.match(
    stdout,
    new RegExp(`^ *${probes} +${(100 * index.recall).toFixed(1)}% +[\\d.]+ ms +the default, on average$`, 'm'),
  );
});

test('it says what is wrong', async () => {
  const cwd = folderWith({
    'in.npy': npyOf(rows),
    'two.npz': zip({ 'a.npy': npyOf(rows), 'b.npy': npyOf(rows) }),
    'nan.npy': npy('<f4', [ROWS, DIM], values.with(2222 * DIM + 3, Number.NaN)),
    'narrow.npy': npyOf([[1, 2]]),
    'zeros.npy': npyOf([Array(DIM).fill(0)]),
    'wide.npy': npyOf([Array(8193).fill(1)]),
    'empty.npy': npy('<f4', [0, DIM], new Float32Array()),
  });
  const index = (input, ...flags) => embagHere(cwd, 'index', input, '-o', 'out', ...flags);
  fails(await index('two.npz'), /2 tables: "a", "b".* --table\n/);
  fails(await index('two.npz', '--table', 'c'), /"c".*"a", "b"/);
  fails(await index('nan.npy'), /nan.npy: row 2222 \(counting from 0\), column 3, must be a finite/);
  fails(await index('wide.npy'), /8193/);
  fails(await index('empty.npy'), /has no rows/);
  fails(await index('in.npy', '--queries', 'narrow.npy'), /--queries narrow.npy: .*dim 2, .* 20/);
  fails(await index('in.npy', '--queries', 'zeros.npy'), /--queries zeros.npy: .*all zeros/);
  fails(await index('in.npy', '--queries', 'two.npz'), /--queries two.npz: it has 2 tables/);
  fails(embag(cwd, 'index', 'in.npy', '-o', 'out', '--bits', '16'), /8, 4 or 2/, 2);
  fails(embag(cwd, 'index', 'two.npz', '-o', 'out', '--table', '{"a": {}, "b": {}}'), /one entry/, 2);
  fails(await embagHere(cwd, 'index', 'in.npy', '--queries', 'zeros.npy', '-o', 'zeros.npy'), /is an input too/);
});

describe('the other commands, given an index', async () => {
  const byDot = await buildIndex(rows, { bits: 8, labels });
  byDot.remove([7]);
  const byCosine = await buildIndex(rows, { bits: 8, metric: 'cosine' });
  const cwd = folderWith({
    dot: byDot.save(),
    cosine: byCosine.save(),
    cut: byCosine.save().subarray(0, -1),
    table: save({ rows: quantize(rows) }),
  });
  const json = async (...args) => JSON.parse((await embagHere(cwd, ...args, '--json')).stdout);

  /** The query is read back from 8-bit rows, so its scores differ a little. */
  function assertFinds({ results }, { ids, scores }) {
    assert.deepEqual(
      results.map(({ id }) => id),
      [...ids],
    );
    for (const [i, { score }] of results.entries()) assert.ok(Math.abs(score / scores[i] - 1) < 0.005, `score ${i}`);
  }

  test('similar searches for the mean of the rows', async () => {
    const mean = rows[3].map((value, j) => (value + rows[900][j]) / 2);
    const found = await json('similar', 'dot', 'word3', 'word900', '-k', '3');
    assertFinds(found, byDot.topK(mean, 3, { exclude: [3, 900] }));
    assert.deepEqual([found.metric, found.results[0].label], ['dot', labels[found.results[0].id]]);
    assert.deepEqual((await json('similar', 'dot', '3', '900', '--ids', '-k', '3')).results, found.results);
    assertFinds(
      await json('similar', 'cosine', '11', '-k', '3'),
      byCosine.topK(toUnit(rows[11]), 3, { exclude: [11] }),
    );
  });

  test('similar scans as many lists as --probes says', async () => {
    const idsAt = async (probes) =>
      (await json('similar', 'cosine', '11', '-k', '40', '--probes', `${probes}`)).results.map(({ id }) => id);
    const expectedAt = (probes) => byCosine.topK(rows[11], 40, { probes, exclude: [11] }).ids;
    assert.notDeepEqual(new Set(await idsAt(1)), new Set(await idsAt(1000)));
    for (const probes of [1, 1000]) assert.deepEqual(new Set(await idsAt(probes)), new Set(expectedAt(probes)));
  });

  test('similar says what is wrong', async () => {
    fails(await embagHere(cwd, 'similar', 'dot', 'Word3'), /Did you mean "word3"/);
    fails(await embagHere(cwd, 'similar', 'dot', '7', '--ids'), /nothing is near/);
    fails(await embagHere(cwd, 'similar', 'dot', 'word3', '--metric', 'cosine'), /only by dot/);
    fails(await embagHere(cwd, 'similar', 'dot', 'word3', '--table', 'rows'), /Leave out --table/);
    fails(await embagHere(cwd, 'similar', 'table', '3', '--probes', '2'), /--probes is for an index/);
    fails(await embagHere(cwd, 'similar', 'cut', '3'), /^error: cut: /);
  });

  test('inspect', async () => {
    const { lists, probes, recall, byteLength: bytes } = byDot;
    assert.deepEqual(await json('inspect', 'dot'), {
      file: 'dot',
      format: 'embag index',
      index: {
        rows: ROWS,
        storedRows: ROWS - 1,
        dim: DIM,
        bits: 8,
        bytes,
        metric: 'dot',
        lists,
        probes,
        recall,
        labels: true,
      },
      notes: [],
    });
    assert.match(embag(cwd, 'inspect', 'dot').stdout, /^2500 × 20 +8-bit .* dot .*% +labels, 2499 rows stored$/m);
  });

  test('quantize and index refuse it', async () => {
    for (const command of ['quantize', 'index'])
      fails(await embagHere(cwd, command, 'dot', '-o', 'out'), /dot: it is an index,/);
    fails(await embagHere(cwd, 'index', 'dot', '-o', 'out', '--table', 'rows'), /dot: it is an index,/);
  });
});

describe("quantize's advice works as it is printed", () => {
  /** Runs each suggested command, and loads what it wrote. */
  function follow(files, ...flags) {
    const cwd = folderWith(files);
    const { stdout } = embag(cwd, 'quantize', Object.keys(files)[0], '-o', 'out.safetensors', '--bits', '2', ...flags);
    const written = stdout.match(/^ {2}embag index .*/gm).map((command) => {
      const { stdout, stderr } = shell(cwd, command);
      assert.equal(stderr, '');
      return /^Wrote (.*): /.exec(stdout)[1];
    });
    return Promise.all(written.map((path) => loadIndex(join(cwd, path))));
  }

  test('for text with layout flags', async () => {
    const text = `junk\n${joined(
      rows.map((row, id) => [id + 100, ...row]),
      ';',
    )}`;
    const flags = [
      '--skip-lines',
      '1',
      '--no-header',
      '--delimiter',
      ';',
      '--first-column',
      'labels',
      '--integer-labels',
    ];
    const [index] = await follow({ "Ann's rows.csv": text }, ...flags, '--name', 'other');
    assert.deepEqual([index.rows, index.dim, index.bits, index.labelsOf([2])], [ROWS, DIM, 2, ['102']]);
  });

  test('for several tables, with labels and a mapping', async () => {
    const shape = [ROWS, DIM];
    const ids = Int32Array.from({ length: 3000 }, (_, id) => id % ROWS);
    const file = makeFile({ 'a/b': ['F32', shape, values], c: ['F32', shape, values], ids: ['I32', [3000], ids] });
    const flags = ['--tables', '{"a/b": {}, "c": {"mapping": "ids"}}', '--labels', 'a/b=words.txt'];
    const [first, second] = await follow({ in: file, 'words.txt': labels.join('\n') }, ...flags);
    assert.deepEqual([first.rows, first.labelsOf([2]), second.rows], [ROWS, ['word2'], 3000]);
  });
});
