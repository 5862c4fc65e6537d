import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { quantize, save } from 'embag';
import { embagError } from '../support/errors.js';
import { seeded } from '../support/random.js';
import { rowsOf, score } from '../support/reference.js';
import { makeFile } from '../support/safetensors.js';
import { convert, embagHere, folderWith, joined, npy, split, word2vec } from './support.js';

const METRICS = ['dot', 'cosine'];
const random = seeded(12);
const fileOf = (weights, dim) => ({ 'rows.npy': npy('<f4', [weights.length / dim, dim], weights) });
const recallOf = async (files, options) => (await convert(files, options)).result.tables[0].recall;
const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

/** For each query, the share of its true top ten that the table finds. Without `queries`, every row but zeros is one. */
function sharesFound(weights, table, metric, queries) {
  const original = split(weights, table.dim);
  const unpacked = rowsOf(table).map(({ values }) => values);
  const filled = [...original.keys()].filter((id) => original[id].some((value) => value !== 0));
  return (queries ?? filled).map((query) => {
    const [truth, packed] = [original, unpacked].map((rows) => rows.map((row) => score(row, original[query], metric)));
    const others = [...original.keys()].filter((id) => id !== query);
    const [best, found] = [truth, packed].map((scores) => {
      const tenth =
        Float64Array.from(others, (i) => scores[i])
          .sort()
          .at(-10) ?? -Infinity;
      return others
        .filter((i) => scores[i] >= tenth)
        .sort((a, b) => scores[b] - scores[a])
        .slice(0, 10);
    });
    return found.filter((i) => truth[i] >= truth[best.at(-1)]).length / best.length;
  });
}

/** For a table so small that every row searches. */
async function assertExact(weights, dim, bits, tolerance = 1e-9) {
  const { result, model } = await convert(fileOf(weights, dim), { bits });
  const { recall } = result.tables[0];
  for (const metric of METRICS) {
    const shares = sharesFound(weights, model.table(), metric);
    const what = `${metric} at dim ${dim} and ${bits} bits: ${recall[metric].share}, not ${mean(shares)}`;
    assert.equal(recall.queries, shares.length);
    assert.ok(Math.abs(recall[metric].share - mean(shares)) < tolerance, what);
  }
  return recall;
}

describe('recall', () => {
  test('is that of a plain search in float64', async () => {
    for (const dim of [2, 3, 7, 8, 17, 64, 301]) {
      for (const bits of [16, 8, 4, 2]) await assertExact(random.rows(dim === 301 ? 120 : 70 + dim, dim), dim, bits);
    }
  });

  test('takes rows so long that few fit a batch', () => assertExact(random.rows(16, 16_001), 16_001, 2));

  test('joins the neighbours of several pieces', async () => {
    // The last row of every eighth stretch is the only one that can be sampled.
    const [stretches, stretch, dim] = [256, 64, 64];
    const weights = new Float32Array(stretches * stretch * dim);
    for (let i = 1; i <= stretches; i += 8) weights.set(random.rows(1, dim), (i * stretch - 1) * dim);
    await assertExact(weights, dim, 2);
  });

  test('tells apart rows that share a direction', async () => {
    const weights = random.normals(100 * 24).map((value, i) => (i % 24) + value / 4);
    // The cosines are so close that float32 can tie a tenth with an eleventh. That is allowed twice in 1,000.
    assert.ok((await assertExact(weights, 24, 4, 0.0025)).cosine.share < 0.9);
  });

  test('takes rows of any size', async () => {
    const weights = random.rows(60, 12);
    const scaled = (factorOf) => weights.map((value, i) => value * factorOf(Math.floor(i / 12)));
    await assertExact(
      scaled(() => 1e30),
      12,
      8,
    );
    await assertExact(
      scaled(() => 1e-30),
      12,
      4,
    );
    await assertExact(
      scaled((row) => (row % 2 ? 1e-41 : 1)),
      12,
      4,
    );
  });

  test('searches for no zeros, and takes any copy of a row for another', async () => {
    const rows = split(random.rows(30, 9), 9);
    const zeros = Array(9).fill(0);
    await assertExact(Float32Array.from(rows.flatMap((row) => [row, zeros, row, row]).flat()), 9, 2);
    await assertExact(Float32Array.from([rows.slice(0, 4), Array(20).fill(zeros)].flat(2)), 9, 2);
    const { dot, cosine } = await assertExact(Float32Array.from(Array(50).fill(rows[0]).flat()), 9, 2);
    assert.deepEqual([dot.share, cosine.share], [1, 1]);
  });

  test('sees the close neighbours of a large table, on any number of threads', async () => {
    const [rows, dim, clusters] = [100_000, 48, 1000];
    const centres = random.normals(clusters * dim);
    const weights = random.normals(rows * dim).map((value, i) => centres[i % centres.length] + value / 5);
    const { result, model } = await convert(fileOf(weights, dim), { bits: 4, threads: 1 });
    const { recall } = result.tables[0];
    const expected = mean(sharesFound(weights, model.table(), 'cosine', [...random.ids(8, rows)]));
    // Among a hundredth of the rows, the share is about 0.9.
    assert.ok(expected < 0.75 && Math.abs(recall.cosine.share - expected) < 0.1, `${recall.cosine.share}, ${expected}`);
    assert.ok(recall.cosine.margin > 0.005 && recall.cosine.margin < 0.05);
    assert.deepEqual(await recallOf(fileOf(weights, dim), { bits: 4, threads: 3 }), recall);
  });

  test('is the same from every format', async () => {
    const [rows, dim] = [300, 6];
    const bfloats = Uint16Array.from(new Uint32Array(random.rows(rows, dim).buffer), (bits) => bits >>> 16);
    const weights = new Float32Array(Uint32Array.from(bfloats, (bits) => bits << 16).buffer);
    const byColumn = weights.map((_, i) => weights[(i % rows) * dim + Math.floor(i / rows)]);
    const labels = Array.from({ length: rows }, (_, row) => `w${row}`);
    const expected = await recallOf(fileOf(weights, dim), { bits: 2 });
    const files = {
      'a.npy': npy('<f8', [rows, dim], Float64Array.from(weights)),
      'b.npy': npy('<f4', [rows, dim], byColumn, { fortran: true }),
      'c.safetensors': makeFile({ c: ['BF16', [rows, dim], bfloats] }),
      'd.bin': word2vec(labels, dim, weights),
      'e.csv': joined(split(weights, dim), ','),
    };
    for (const [name, bytes] of Object.entries(files)) {
      assert.deepEqual(await recallOf({ [name]: bytes }, { bits: 2 }), expected, name);
    }
  });

  test('is null where there is nothing to measure', async () => {
    const weights = random.rows(50, 4);
    const packed = { 'a.safetensors': save({ a: quantize(weights, { dim: 4 }) }) };
    assert.equal(await recallOf(fileOf(weights.slice(0, 11 * 4), 4)), null);
    assert.equal(await recallOf(fileOf(weights, 1)), null);
    assert.equal(await recallOf(fileOf(new Float32Array(200), 4)), null);
    assert.equal(await recallOf(fileOf(weights, 4), { bits: 32 }), null);
    assert.equal(await recallOf(packed), null);
  });

  test('is measured for a table of bytes too', async () => {
    const bytes = Int8Array.from(random.rows(50, 8), (value) => 30 * value);
    const asFloats = await recallOf(fileOf(Float32Array.from(bytes), 8), { bits: 4 });
    assert.deepEqual(await recallOf({ in: makeFile({ a: ['I8', [50, 8], bytes] }) }, { bits: 4 }), asFloats);
  });

  test('leaves a bad row to be named by packing', async () => {
    const weights = random.rows(50, 4).with(4 * 20, Number.NaN);
    await assert.rejects(convert(fileOf(weights, 4)), embagError('NOT_FINITE', 'row 20'));
  });

  test('is printed for each table, and points to an index under 90%', async () => {
    const tensors = { a: ['F32', [400, 32], random.rows(400, 32)], b: ['F32', [90, 16], random.rows(90, 16)] };
    const folder = folderWith({ 'in.safetensors': makeFile(tensors) });
    const print = async (...flags) =>
      (await embagHere(folder, 'quantize', 'in.safetensors', '-o', 'out', ...flags)).stdout;
    const fine = await print('--tables', 'a,b');
    assert.match(fine, /^a +9\d% ± \d +9\d% ± \d +256\nb .* 90\n$/m);
    assert.doesNotMatch(fine, /embag index/);
    assert.match(await print('--tables', '{"a": {}, "b": {"bits": 2}}'), /embag index/);
    assert.equal(await print('--tables', 'a,b', '--no-recall'), `${fine.split('\n\n')[0]}\n`);
    assert.equal(JSON.parse(await print('--tables', 'a,b', '--json')).tables[1].recall.queries, 90);
  });
});
