// What a search returns, against the reference's reading of the saved file.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { fromPacked, quantize } from 'embag';
import { buildIndex } from 'embag/search';
import fc from 'fast-check';
import { refuses } from '../support/errors.js';
import { check, seeds } from '../support/properties.js';
import { seeded } from '../support/random.js';
import { CODE_BITS, norm, score } from '../support/reference.js';
import { readIndex, rotate, rowsIn, scoreLists, topical, toUnit } from './reference.js';

const metrics = fc.constantFrom('dot', 'cosine');

/** The results are the best k of the expected rows, but for the query's rounding to 16 bits. */
function assertBest({ ids, scores }, expected, k) {
  const bound = 3e-5 * Math.max(0, ...expected.map(({ size }) => size));
  const best = expected.toSorted((a, b) => b.score - a.score).slice(0, k);
  assert.deepEqual([ids.length, new Set(ids).size], [best.length, best.length]);
  for (const [i, id] of ids.entries()) {
    assert.ok(Math.abs(scores[i] - best[i].score) <= bound, `score ${i} is ${scores[i]}, not ${best[i].score}`);
    assert.ok(Math.abs(scores[i] - expected.find((row) => row.id === id).score) <= bound);
    assert.ok(i === 0 || scores[i] < scores[i - 1] || id > ids[i - 1]);
  }
}

test('scanning all lists gives the best rows of the file, under any rules', () =>
  check(
    fc.asyncProperty(seeds, fc.constantFrom(...CODE_BITS), metrics, async (seed, bits, metric) => {
      const random = seeded(seed);
      const [rows, dim, k] = [random.below(400), 1 + random.below(100), random.below(30)];
      const size = 10 ** (random.below(31) - 15);
      const vectors = random.rows(rows, dim).map((value) => value * size);
      const index = await buildIndex(vectors, { dim, bits, metric, lists: 1 + random.below(200) });
      const query = random.normals(dim);
      const all = scoreLists(readIndex(index.save()), query).flatMap((list) => list.rows);
      assert.deepEqual(
        all.map(({ id }) => id).sort((a, b) => a - b),
        [...Array(rows).keys()],
      );
      assertBest(index.topK(query, k, { probes: Infinity }), all, k);
      assertBest(index.topK(query, Infinity, { probes: 1 }), all, rows);

      const exclude = random.ids(random.below(rows), rows);
      const mask = Uint8Array.from({ length: rows }, () => random.below(3));
      const allowed = all.filter(({ id }) => mask[id] && !exclude.includes(id));
      const found = index.topK(query, k, { probes: index.lists, mask, exclude });
      assertBest(found, allowed, k);
      const minScore = found.scores[k >> 1] ?? 0;
      const { ids } = index.topK(query, k, { probes: index.lists, mask, exclude, minScore });
      assert.deepEqual(
        ids,
        found.ids.filter((_, i) => found.scores[i] >= minScore),
      );
      index.dispose();
    }),
    60,
  ));

test('a search with `probes` scans the most promising lists, and finds a row in either of its two', async () => {
  const rows = topical(seeded(1), 5020, 64, { sigma: 0.3 });
  const index = await buildIndex(rows.slice(20), { lists: 90 });
  const file = readIndex(index.save());
  let [found, throughSecond] = [0, 0];
  for (const [i, query] of rows.slice(0, 20).entries()) {
    const probes = 2 + i;
    const lists = scoreLists(file, query);
    const scanned = lists
      .filter(({ list }) => file.lists.some(({ rows }) => rows.some((row) => row.lists.includes(list))))
      .slice(0, probes)
      .map(({ list }) => list);
    const inReach = lists
      .flatMap((list) => list.rows)
      .filter((row) => row.lists.some((list) => scanned.includes(list)));
    assertBest(index.topK(query, inReach.length, { probes }), inReach, Infinity);
    throughSecond += inReach.filter((row) => !scanned.includes(row.lists[0])).length;

    const { ids } = index.topK(query, 10, { probes });
    const best = inReach.sort((a, b) => b.score - a.score).slice(0, 10);
    found += best.filter(({ id }) => ids.includes(id)).length;
  }
  assert.ok(throughSecond > 100);
  // The estimates may hide a row, but seldom do.
  assert.ok(found >= 197, `${found} of 200`);
});

test('`gather` gives the rows of the file, and nearly those that were given', async () => {
  for (const [bits, dim, metric, error] of [
    [8, 5, 'dot', 0.01],
    [4, 100, 'cosine', 0.12],
    [2, 64, 'dot', 0.4],
  ]) {
    const rows = topical(seeded(bits), 200, dim, { sigma: 1 });
    const index = await buildIndex(rows, { bits, metric });
    const { lists, width } = readIndex(index.save());
    let lost = 0;
    for (const { id, values } of lists.flatMap((list) => list.rows)) {
      const gathered = Array.from(index.gather([id]));
      const given = metric === 'cosine' ? toUnit(rows[id]) : Array.from(rows[id]);
      lost += norm(gathered.map((value, j) => value - given[j])) / norm(given) / rows.length;
      // The columns that fill the row up to its width are dropped.
      const along = score(rotate(gathered, width), values);
      assert.ok(Math.abs(along / norm(gathered) ** 2 - 1) < 1e-5);
    }
    assert.ok(lost < error, `${lost} at ${bits} bits`);
  }
});

test('it scans on until it has k rows, if k qualify', async () => {
  const rows = topical(seeded(2), 4000, 16);
  const index = await buildIndex(rows, { metric: 'cosine' });
  const farthest = [...rows.keys()].sort((a, b) => score(rows[a], rows[0]) - score(rows[b], rows[0])).slice(0, 12);
  const mask = Uint8Array.from(rows, (_, id) => farthest.includes(id));
  const exclude = [...rows.keys()].filter((id) => !mask[id]);
  for (const options of [{ mask }, { exclude }]) {
    for (const k of [10, 12, 50]) {
      const { ids } = index.topK(rows[0], k, { ...options, probes: 1 });
      assert.equal(ids.filter((id) => mask[id]).length, Math.min(k, 12));
    }
  }
  assert.equal(index.topK(rows[0], 3000, { probes: 1 }).ids.length, 3000);
  assert.equal(index.topK(rows[0], 5, { mask: new Uint8Array(4000) }).ids.length, 0);
});

test('a row loses no more than the best even grid does, and nothing along its centroid or its residual', async () => {
  const rows = topical(seeded(3), 300, 120, { shared: 3 });
  // One large column would ruin a grid without the rotation.
  for (const row of rows) row[7] *= 20;
  // The mean squared errors of Max (1960), for a normal distribution.
  for (const [bits, least] of [
    [8, 8.8e-5],
    [4, 0.01154],
    [2, 0.1188],
  ]) {
    const { lists, width } = readIndex((await buildIndex(rows, { bits, lists: 4 })).save());
    let shares = 0;
    for (const { centroid, rows: stored } of lists) {
      const axis = toUnit(centroid);
      for (const { id, values } of stored) {
        const exact = rotate(rows[id], width);
        const along = score(exact, axis);
        const residual = exact.map((value, j) => value - along * axis[j]);
        const error = values.map((value, j) => value - exact[j]);
        assert.ok(Math.abs(score(error, axis)) < 2e-3 * norm(residual));
        assert.ok(Math.abs(score(error, toUnit(residual))) < 2e-3 * norm(residual));
        shares += (norm(error) / norm(residual)) ** 2;
      }
    }
    // Making the error orthogonal raises it from e to e / (1 − e).
    assert.ok(shares / rows.length < (1.05 * least) / (1 - least), `${shares / rows.length} at ${bits} bits`);
  }
});

test("rerank returns the finer table's own scores, of the best rows", async () => {
  const random = seeded(4);
  const rows = topical(random, 3000, 32, { sigma: 0.3 });
  const rerank = quantize(rows, { bits: 32 });
  for (const metric of ['dot', 'cosine']) {
    const index = await buildIndex(rows, { bits: 2, metric });
    const mask = Uint8Array.from(rows, (_, id) => id % 3);
    let same = 0;
    for (const query of rows.slice(0, 20)) {
      const exact = rerank.topK(query, 10, { metric, mask, exclude: [1] });
      const options = { rerank, mask, exclude: [1], probes: Infinity };
      const { ids, scores } = index.topK(query, 10, options);
      assert.deepEqual(scores, rerank.scores(query, { metric, ids }));
      assert.deepEqual(index.topK(query, 10, { ...options, minScore: scores[3] }).ids, ids.slice(0, 4));
      same += ids.filter((id) => exact.ids.includes(id)).length;
    }
    assert.ok(same >= 198, `${same} of 200`);
  }
});

test('rerank adds the bias once, and refuses a table with other labels', async () => {
  const random = seeded(7);
  const rows = topical(random, 300, 16);
  const labels = rows.map((_, id) => `${id}`);
  const index = await buildIndex(rows, { labels });
  const finer = (labels) => quantize(rows, { bits: 32, labels });
  const bias = random.normals(300).map((value) => 30 * value);
  const expected = finer().topK(rows[0], 5, { bias });
  for (const same of [labels, labels.map(Number), undefined]) {
    assert.deepEqual(index.topK(rows[0], 5, { bias, rerank: finer(same) }), expected);
  }
  const swapped = labels.with(298, '299').with(299, '298');
  refuses(() => index.topK(rows[0], 1, { rerank: finer(swapped) }), 'ARGUMENT', 'id 298 is "298"', 'and "299"');

  const rerank = finer(labels);
  index.remove([7]);
  index.topK(rows[0], 1, { rerank });
  const long = rows[0].map((value) => 3 * value);
  index.add([long], { labels: ['one'] });
  rerank.add([long], { labels: ['another'] });
  refuses(() => index.topK(rows[0], 1, { rerank }), 'ARGUMENT', 'id 300 is "one"');
});

test('a zero query scores zeros, and a zero row scores about zero', async () => {
  const rows = rowsIn(seeded(5).rows(200, 8), 8);
  rows[3].fill(0);
  for (const metric of ['dot', 'cosine']) {
    const index = await buildIndex(rows, { metric });
    assert.deepEqual(index.topK(rows[3], 3, { probes: Infinity }), {
      ids: Int32Array.of(0, 1, 2),
      scores: new Float32Array(3),
    });
    const { ids, scores } = index.topK(rows[0], 200);
    assert.ok(Math.abs(scores[ids.indexOf(3)]) < 1e-6);
  }
});

test('more results than one ranking holds, and exclusions among many ids', async () => {
  const rows = 70_000;
  const index = await buildIndex(seeded(6).rows(rows, 2), { dim: 2, lists: 8 });
  const { ids, scores } = index.topK([1, 2], Infinity, { exclude: [5] });
  assert.deepEqual([new Set(ids).size, ids.includes(5)], [rows - 1, false]);
  assert.ok(scores.every((value, i) => i === 0 || value <= scores[i - 1]));

  const exclude = [...ids.subarray(0, 40_000)];
  assert.deepEqual(
    index.topK([1, 2], 3, { exclude: [5, ...exclude], probes: Infinity }).ids,
    ids.slice(40_000, 40_003),
  );

  const edge = 2 ** 22;
  const mapping = new Int32Array(edge + 10).fill(-1);
  for (const [row, id] of [3, edge - 1, edge, edge + 3].entries()) mapping[id] = row;
  const sparse = await buildIndex(
    fromPacked(quantize([1, 2, 3, 4], { dim: 1 }).packed(), { dim: 1, bits: 8, mapping }),
  );
  assert.deepEqual([...sparse.topK([1], 9, { exclude: [3, edge] }).ids], [edge + 3, edge - 1]);
});
