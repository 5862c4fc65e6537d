import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { quantize } from 'embag';
import { buildIndex, Index } from 'embag/search';
import { embagError, refuses } from '../support/errors.js';
import { SAMPLES, withoutSamples } from '../support/needs.js';
import { seeded } from '../support/random.js';
import { npyFloats } from '../support/safetensors.js';
import { recallOf, rowsIn, topical } from './reference.js';

/** The index's own figure is measured on other queries, so the two agree only roughly. */
function assertRecall(index, rows, queries, least) {
  const recall = recallOf(index, rows, queries);
  assert.ok(recall >= least, `recall is ${recall}`);
  assert.ok(Math.abs(recall - index.recall) < 0.04, `recall is ${recall}, and the index says ${index.recall}`);
}

test('vectors that share a direction keep their neighbours with the defaults, at every width', async () => {
  const all = topical(seeded(1), 6100, 96, { shared: 3 });
  const [queries, rows] = [all.slice(0, 100), all.slice(100)];
  for (const [bits, least] of [
    [8, 0.94],
    [4, 0.87],
    [2, 0.7],
  ]) {
    const index = await buildIndex(rows, { bits, metric: 'cosine' });
    assertRecall(index, rows, queries, least);
    assert.ok(index.probes < index.lists / 2, `${index.probes} of ${index.lists} lists`);
  }
});

test("a recommender's factors are searched for another table's rows, and under a mask", async () => {
  const random = seeded(2);
  const rows = topical(random, 8000, 48, { sigma: 0.6 });
  const users = topical(random, 300, 48);
  const index = await buildIndex(rows, { queries: quantize(users.slice(100), { bits: 32 }) });
  assertRecall(index, rows, users.slice(0, 100), 0.9);
  const mask = Uint8Array.from(rows, () => random.below(20) === 0);
  assert.ok(recallOf(index, rows, users.slice(0, 50), { mask }, (id) => mask[id]) > 0.88);
});

test('`recall` is what default searches find, and `probes` about how many lists they scan', async () => {
  const all = topical(seeded(3), 12_050, 20);
  const [queries, rows] = [all.slice(0, 50), all.slice(50)];
  const index = await buildIndex(rows, { queries });
  assert.equal(index.recall, recallOf(index, rows, queries));
  assert.ok(Math.abs(index.recall - recallOf(index, rows, queries, { probes: index.probes })) < 0.01);
  assert.ok(index.probes < index.lists / 3);
});

test('GloVe words keep their neighbours', { skip: withoutSamples() }, async () => {
  const all = rowsIn(npyFloats(readFileSync(join(SAMPLES, 'glove/glove-10000x100.npy'))), 100);
  const [queries, rows] = [all.filter((_, i) => i % 100 === 0), all.filter((_, i) => i % 100)];
  for (const metric of ['dot', 'cosine']) assertRecall(await buildIndex(rows, { metric }), rows, queries, 0.9);
});

test('duplicates, zero rows and one huge cluster leave the other rows to be found', async () => {
  const random = seeded(4);
  const others = topical(random, 5000, 32);
  const [twin] = topical(random, 1, 32);
  const crowds = {
    duplicates: () => twin,
    zeros: () => new Float32Array(32),
    cluster: () => twin.map((value) => value + 1e-4 * random.normal()),
  };
  for (const [name, crowd] of Object.entries(crowds)) {
    for (const [metric, share] of [
      ['dot', 10],
      ['cosine', 10],
      ['dot', Infinity],
    ]) {
      const rows = others.map((row, id) => (id % share === 1 ? row : crowd()));
      const index = await buildIndex(rows, { metric });
      assert.equal(index.topK(twin, 10).ids.length, 10);
      const own = rows.filter((_, id) => id % share === 1).slice(0, 30);
      if (share === 10) assert.ok(recallOf(index, rows, own) > 0.85, name);
    }
  }
});

test('a row far longer than the others is found, though the sample missed it', async () => {
  const rows = topical(seeded(5), 4000, 16);
  rows[1234] = rows[1234].map((value) => 500 * value);
  const index = await buildIndex(rows, { lists: 20 });
  const across = rows[1234].map((value, j) => (j < 4 ? value : 0));
  assert.equal(index.topK(across, 1, { probes: 1 }).ids[0], 1234);
});

test('the smallest inputs, and the widest', async () => {
  for (const [count, dim] of [
    [0, 3],
    [1, 1],
    [2, 5],
    [10, 3],
    [9, 8192],
  ]) {
    const rows = rowsIn(seeded(6).rows(count, dim), dim);
    const index = await buildIndex(rows, { dim, metric: 'cosine', bits: 8 });
    assert.deepEqual(
      { ...index, byteLength: 0 },
      { rows: count, dim, bits: 8, metric: 'cosine', lists: 1, probes: 1, recall: undefined, byteLength: 0 },
    );
    for (const [id, row] of rows.entries()) assert.equal(index.topK(row, 1).ids[0], id);
    assert.deepEqual([...index.add([new Array(dim).fill(-1)])], [count]);
  }
  for (const lists of [1, 7, 50])
    assert.equal((await buildIndex(seeded(7).rows(50, 4), { dim: 4, lists })).lists, lists);
});

test('every form of the same input gives the same file', async () => {
  const flat = seeded(8).rows(4500, 10);
  const labels = Array.from({ length: 4500 }, (_, id) => `row ${id}`);
  const expected = (await buildIndex(flat, { dim: 10, labels })).save();
  for (const vectors of [flat, Float64Array.from(flat), [...flat], rowsIn(flat, 10)]) {
    assert.deepEqual((await buildIndex(vectors, { dim: 10, labels })).save(), expected);
  }
  assert.deepEqual((await buildIndex(quantize(flat, { dim: 10, bits: 32, labels }))).save(), expected);
});

test("a table's pruned, removed and padding ids are left out, and the others keep their numbers", async () => {
  const table = quantize(seeded(9).rows(6, 4), { dim: 4, paddingIndex: 0, labels: [...'abcdef'] }).prune([
    0, 1, 3, 4, 5,
  ]);
  table.remove([4]);
  const index = await buildIndex(table);
  assert.deepEqual([index.rows, index.labelsOf(index.topK([1, 1, 1, 1], 9).ids).sort()], [6, ['b', 'd', 'f']]);
  assert.deepEqual([...index.idsOf(['e', 'f'], { missing: 'skip' })], [5]);
});

test('a build reports its progress, lets timers run, and stops when told to', async () => {
  const vectors = seeded(10).rows(20_000, 32);
  const reports = [];
  let ticks = 0;
  const timer = setInterval(() => ticks++).unref();
  await buildIndex(vectors, { dim: 32, onProgress: (progress) => reports.push(progress) });
  clearInterval(timer);
  assert.ok(ticks > 1);
  assert.ok(
    reports.every(({ loaded, total }, i) => total === reports[0].total && loaded >= (reports[i - 1]?.loaded ?? 0)),
  );
  assert.equal(reports.at(-1).loaded, reports[0].total);

  for (const share of [0, 0.3, 0.8, 0.95]) {
    const controller = new AbortController();
    let late = 0;
    function onProgress({ loaded, total }) {
      late += controller.signal.aborted;
      if (loaded >= share * total) controller.abort();
    }
    await assert.rejects(
      buildIndex(vectors, { dim: 32, lists: 50, onProgress, signal: controller.signal }),
      embagError('ABORTED'),
    );
    assert.equal(late, 0);
  }
});

test('a table that changes or goes during a build ends it', async () => {
  for (const [code, action] of [
    ['CHANGED', (table) => table.remove([0])],
    ['DISPOSED', (table) => table.dispose()],
  ]) {
    const table = quantize(seeded(11).rows(100, 4), { dim: 4 });
    const building = buildIndex(table);
    action(table);
    await assert.rejects(building, embagError(code));
  }
});

test('bad arguments are named', async () => {
  const rows = seeded(12).rows(5000, 4);
  const spoiled = (value) => rows.with(4 * 4321 + 2, value);
  for (const [vectors, options, ...expected] of [
    [rows, { dim: undefined }, 'ARGUMENT', 'dim'],
    [rows, { dim: 3 }, 'ARGUMENT', 'multiple of 3'],
    [new Float32Array(8193), { dim: 8193 }, 'LIMIT', '8192'],
    [quantize([[1, 2]]), {}, 'ARGUMENT', 'dim 2'],
    [[[1, 2, 3, 4], [1]], {}, 'ARGUMENT', 'row 1 of vectors'],
    ['rows', {}, 'ARGUMENT', 'vectors'],
    [spoiled(NaN), { lists: 2 }, 'NOT_FINITE', 'row 4321 of vectors, column 2'],
    [spoiled(1e12), {}, 'NOT_FINITE', 'row 4321', 'longer'],
    [spoiled(3e38), { bits: 8 }, 'NOT_FINITE', 'row 4321', 'longer'],
    [rows, { bits: 16 }, 'OPTION', '8, 4, 2'],
    [rows, { metric: 'l2' }, 'OPTION', 'metric'],
    [rows, { lists: 0 }, 'ARGUMENT', 'lists'],
    [rows, { probes: 3 }, 'OPTION', 'probes'],
    [rows, { labels: ['a'] }, 'ARGUMENT', '5000 rows'],
    [rows, { queries: [[1, 2]] }, 'ARGUMENT', 'queries'],
    [rows, { queries: [] }, 'ARGUMENT', 'queries'],
    [rows, { queries: [0, 0, 0, 0] }, 'ARGUMENT', 'queries'],
    [rows, { queries: [1, 2, NaN, 4] }, 'NOT_FINITE', 'queries'],
    [rows, { remote: 1 }, 'OPTION', 'remote'],
    [rows, { onProgress: 1 }, 'OPTION', 'onProgress'],
    [rows, { signal: 1 }, 'OPTION', 'signal'],
  ]) {
    await assert.rejects(buildIndex(vectors, { dim: 4, ...options }), embagError(...expected));
  }

  const index = await buildIndex(rows, { dim: 4 });
  const query = [1, 2, 3, 4];
  refuses(() => new Index(), 'ARGUMENT', 'buildIndex');
  refuses(() => index.topK([1], 1), 'ARGUMENT', '4 numbers');
  refuses(() => index.topK([1, 2, Infinity, 4], 1), 'NOT_FINITE', 'query[2]');
  refuses(() => index.topK(query, -1), 'ARGUMENT', 'k');
  refuses(() => index.topK(query, 1, { probes: 0 }), 'ARGUMENT', 'probes');
  refuses(() => index.topK(query, 1, { metric: 'cosine' }), 'OPTION', 'metric', 'as the index was built');
  refuses(() => index.topK(query, 1, { exclude: [5000] }), 'ID', 'exclude[0]');
  refuses(() => index.topK(query, 1, { exclude: new Uint8Array(5000) }), 'ARGUMENT', 'mask');
  refuses(() => index.topK(query, 1, { mask: new Uint8Array(3) }), 'ARGUMENT', '5000');
  refuses(() => index.topK(query, 1, { rerank: rows }), 'ARGUMENT', 'a Table');
  refuses(() => index.topK(query, 1, { rerank: quantize([query]) }), 'ARGUMENT', '5000 × 4');
  refuses(() => index.idsOf(['a']), 'NAME', 'labels');
  index.dispose();
  index.dispose();
  for (const use of [
    () => index.topK(query, 1),
    () => index.save(),
    () => index.add([query]),
    () => index.labelsOf([0]),
  ]) {
    refuses(use, 'DISPOSED');
  }
});
