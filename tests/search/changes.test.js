import assert from 'node:assert/strict';
import { test } from 'node:test';
import { buildIndex, loadIndex } from 'embag/search';
import fc from 'fast-check';
import { embagError, refuses } from '../support/errors.js';
import { check, seeds } from '../support/properties.js';
import { seeded } from '../support/random.js';
import { CODE_BITS, norm, score } from '../support/reference.js';
import { recallOf, rowsIn, topical } from './reference.js';

/** Of the two lengths' product. */
const ERRORS = { 8: 0.01, 4: 0.15, 2: 0.5 };

test('after any changes, a search finds just the live rows, and a saved copy gives the same bits', () =>
  check(
    fc.asyncProperty(seeds, fc.constantFrom(...CODE_BITS), async (seed, bits) => {
      const random = seeded(seed);
      const dim = 20 + random.below(30);
      const rows = rowsIn(random.rows(1 + random.below(600), dim), dim);
      const labelsFrom = (first) => rows.slice(first).map((_, i) => `row ${first + i}`);
      const index = await buildIndex(rows, {
        bits,
        labels: labelsFrom(0),
        lists: 1 + random.below(40),
        remote: seed % 2 === 0,
      });
      const live = new Set(rows.keys());
      for (let step = 0; step < 25; step++) {
        const count = random.below(random.below(5) ? 6 : 400);
        const change = random.below(3);
        if (change === 0) {
          const ids = random.ids(count, rows.length).filter((id) => live.has(id));
          const fresh = rowsIn(random.rows(ids.length, dim), dim);
          index.set(ids, fresh);
          for (const [i, id] of ids.entries()) rows[id] = fresh[i];
        } else if (change === 1) {
          const first = rows.length;
          rows.push(...rowsIn(random.rows(count, dim), dim));
          const ids = index.add(rows.slice(first), { labels: labelsFrom(first) });
          assert.deepEqual([...ids], [...rows.keys()].slice(first));
          for (const id of ids) live.add(id);
        } else {
          const ids = random.ids(count, rows.length);
          index.remove(ids);
          for (const id of ids) live.delete(id);
        }

        const query = Array.from(random.normals(dim));
        // With one probe, it must go through every list to find all rows.
        const { ids, scores } = index.topK(query, Infinity, { probes: 1 });
        assert.deepEqual([index.rows, [...ids].sort((a, b) => a - b)], [rows.length, [...live]]);
        for (const [i, id] of ids.entries()) {
          assert.ok(Math.abs(scores[i] - score(query, rows[id])) <= ERRORS[bits] * norm(query) * norm([...rows[id]]));
        }
        assert.deepEqual([...index.idsOf(labelsFrom(0), { missing: 'skip' })], [...live]);
        if (random.below(6)) continue;
        const options = { probes: 2 };
        const before = index.topK(query, 7, options);
        const copy = await loadIndex(index.save());
        assert.deepEqual([copy.topK(query, 7, options), { ...copy }], [before, { ...index }]);
        assert.deepEqual(
          copy.labelsOf(ids),
          Array.from(ids, (id) => `row ${id}`),
        );
      }
    }),
    20,
  ));

test('an added row goes to its nearest list, and is scored as a built one is', async () => {
  const rows = topical(seeded(1), 8000, 32);
  const index = await loadIndex((await buildIndex(rows, { metric: 'cosine' })).save());
  let twins = 0;
  for (const [id, row] of rows.slice(0, 100).entries()) {
    const [added] = index.add(row);
    const { ids, scores } = index.topK(row, 2);
    twins += ids[0] === id && ids[1] === added && scores[0] === scores[1];
  }
  assert.ok(twins >= 97, `${twins} of 100`);
});

test("an index that starts empty splits its lists as it grows, and no row's codes change", async () => {
  // Far from 1, so that the first rows must set the unit.
  const rows = topical(seeded(6), 6000, 32).map((row) => row.map((value) => 1e-12 * value));
  const index = await buildIndex([], { dim: 32 });
  index.add(rows[0]);
  index.add(rows.slice(1, 50));
  const early = index.unpack();
  for (let first = 50; first < rows.length; first += 119) index.add(rows.slice(first, first + 119));
  assert.deepEqual(index.unpack().subarray(0, early.length), early);
  const built = await buildIndex(rows);
  assert.ok(index.lists > built.lists / 3 && index.lists < 2 * built.lists, `${index.lists} lists`);
  const queries = rows.slice(0, 50);
  const [grownRecall, builtRecall] = [index, built].map((each) => recallOf(each, rows, queries, { probes: 12 }));
  assert.ok(grownRecall > builtRecall - 0.05, `${grownRecall} beside ${builtRecall}`);
});

test('equal rows are not split again and again, and the centroids of rows that are gone are used again', async () => {
  const random = seeded(7);
  const index = await buildIndex(topical(random, 2000, 16));
  const { lists } = index;
  for (let i = 0; i < 300; i++) index.add(Array(5).fill(Array(16).fill(3)));
  assert.ok(index.lists < 2 * lists, `${index.lists} lists, from ${lists}`);

  const counts = [];
  for (let generation = 0; generation < 24; generation++) {
    const [centre] = topical(random, 1, 16);
    const rows = Array.from({ length: index.rows }, () => centre.map((value) => 3 * value + random.normal()));
    index.set([...rows.keys()], rows);
    counts.push(index.lists);
  }
  assert.ok(counts[23] < 1.5 * counts[7], `${counts}`);
});

test('buildIndex groups an index again, with its ids, labels, settings and codes', async () => {
  const rows = topical(seeded(8), 3000, 24);
  const labels = rows.map((_, id) => `row ${id}`);
  const options = { bits: 8, metric: 'cosine', lists: 2, labels: labels.slice(0, 100) };
  const grown = await buildIndex(rows.slice(0, 100), options);
  grown.add(rows.slice(100), { labels: labels.slice(100) });
  grown.remove([3, 2999]);
  const index = await buildIndex(grown);
  assert.deepEqual([index.rows, index.bits, index.metric], [3000, 8, 'cosine']);
  assert.ok(index.lists >= 125);
  assert.deepEqual(index.unpack(), grown.unpack());
  assert.deepEqual(index.labels, labels.with(3, '').with(2999, ''));
  assert.ok(recallOf(index, rows, rows.slice(0, 30), {}, (id) => id !== 3 && id !== 2999) > 0.97);
  assert.equal(index.topK(rows[3], Infinity).ids.length, 2998);

  const other = await buildIndex(grown, { bits: 4, lists: 9, remote: true });
  assert.deepEqual([other.bits, other.lists, other.labels], [4, 9, index.labels]);
  assert.ok(recallOf(other, rows, rows.slice(0, 30), {}, (id) => id !== 3 && id !== 2999) > 0.85);

  const building = buildIndex(grown);
  grown.remove([4]);
  await assert.rejects(building, embagError('CHANGED'));
});

test('removed rows take no room in a file', async () => {
  const index = await buildIndex(seeded(2).rows(1000, 64), { dim: 64 });
  const [before, bytes] = [index.save().length, index.byteLength];
  index.remove([1, 2, 3]);
  const rowBytes = 14 + 32 + 4;
  assert.deepEqual([index.byteLength, index.save().length], [bytes - 3 * rowBytes, before - 3 * rowBytes]);
});

test('a change that fails changes nothing', async () => {
  const index = await buildIndex(seeded(3).rows(100, 2), { dim: 2, labels: [...Array(100).keys()] });
  const before = index.save();
  const addBeside = (row) => index.add([[900, 900], row], { labels: [101, 102] });
  refuses(() => index.add([[900, 900]]), 'OPTION', 'labels');
  refuses(() => index.add([[900, 900]], { labels: [1, 2] }), 'ARGUMENT', 'one label');
  refuses(() => addBeside([1, NaN]), 'NOT_FINITE', 'row 1 of rows');
  refuses(() => addBeside([1e20, 1]), 'NOT_FINITE', 'row 1', 'longer');
  refuses(() => index.add([1, 2, 3], { labels: [1] }), 'ARGUMENT', 'multiple of 2');
  const crowd = [...rowsIn(seeded(4).rows(2000, 2), 2), [1e20, 1]];
  refuses(() => index.add(crowd, { labels: crowd.map((_, i) => 100 + i) }), 'NOT_FINITE', 'row 2000', 'longer');
  refuses(() => index.set([1, 2], [1, 2, 1e20, 1]), 'NOT_FINITE', 'row 1', 'longer');
  refuses(() => index.remove([5, 100]), 'ID', 'ids[1]');
  assert.deepEqual(index.save(), before);
});

test('a change ends a stream that is saving the index', async () => {
  const index = await buildIndex(seeded(4).rows(100, 2), { dim: 2 });
  assert.deepEqual(new Uint8Array(await new Response(index.saveStream()).arrayBuffer()), index.save());
  for (const change of [() => index.remove([1]), () => index.add(seeded(5).rows(50, 2))]) {
    const stream = index.saveStream();
    change();
    await assert.rejects(loadIndex(stream), embagError('CHANGED'));
  }
});
