// One suite for a Table and for an Index: the calls that they share mean the same, on the rows that each holds.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { quantize } from 'embag';
import { buildIndex, loadIndex } from 'embag/search';
import fc from 'fast-check';
import { refuses } from '../support/errors.js';
import { check, FLOAT_FORMS, ID_FORMS, seeds } from '../support/properties.js';
import { seeded } from '../support/random.js';
import { assertClose, norm, pool, score } from '../support/reference.js';
import { rowsIn } from './reference.js';

const KINDS = {
  'a table': async (rows, options) => quantize(rows, options),
  'an index': (rows, options) => buildIndex(rows, { ...options, bits: 8 }),
  'an index that was saved for openIndex': async (rows, options) =>
    loadIndex((await buildIndex(rows, { ...options, bits: 8, remote: true })).save()),
};

const DIM = 20;
const labelsFor = (count) => Array.from({ length: count }, (_, i) => `row ${i}`);
const maybe = (...values) => fc.constantFrom(undefined, ...values);

/** At 8 bits. */
function assertHolds(held, given) {
  assertClose(held, given, 0.02 * norm(Array.from(given)));
}

for (const [kind, make] of Object.entries(KINDS)) {
  describe(kind, () => {
    const sample = (count = 300) => make(seeded(1).rows(count, DIM), { dim: DIM, labels: labelsFor(count) });
    const QUERY = seeded(2).normals(DIM);

    test('gather, unpack, scores and bag agree on its rows, in every form of the arguments', async () => {
      const subject = await sample();
      subject.remove([5]);
      const rows = rowsIn(subject.unpack(), DIM).map((row) => Array.from(row));
      const given = rowsIn(seeded(1).rows(300, DIM), DIM).with(5, new Float32Array(DIM));
      for (const [id, row] of rows.entries()) assertHolds(row, given[id]);
      const ids = [7, 5, 299, 7];
      for (const form of ID_FORMS)
        assert.deepEqual(
          [...subject.gather(form(ids))],
          ids.flatMap((id) => rows[id]),
        );
      for (const form of FLOAT_FORMS) {
        const expected = ids.map((id) => score(rows[id], Array.from(QUERY)));
        assertClose(subject.scores(form(QUERY), { ids }), expected, 1e-3);
      }
      const decoded = rows.map((values) => ({ values, size: norm(values) }));
      for (const options of [{ mode: 'mean' }, { mode: 'max' }, { weights: [1, 2, 3, 4], paddingIndex: 299 }]) {
        assertClose(subject.bag(ids, options), pool(decoded, DIM, ids, options).values, 1e-2);
      }
      const out = new Float32Array(2 * DIM);
      for (const call of ['gather', 'bag']) {
        assert.equal(subject[call](call === 'bag' ? [[1], [2]] : [1, 2], { out: out.fill(0) }), out);
        assertClose(out, [...rows[1], ...rows[2]], 1e-3);
      }
    });

    test('topK is the scores, plus the bias, filtered and sorted', async () => {
      const rows = 4500;
      const subject = await sample(rows);
      const removed = seeded(3).ids(100, rows);
      subject.remove(removed);
      const cases = fc.record({
        seed: seeds,
        k: fc.constantFrom(0, 1, 10, 500, Infinity),
        biasSize: maybe(1e-3, 1, 100),
        biasIsTable: fc.boolean(),
        inStock: maybe(0, 0.01, 0.8),
        chosen: maybe(0, 700, 9000),
        excluded: maybe(50, 6000),
        leastRank: maybe(0, 5),
      });
      const property = ({ seed, k, biasSize, biasIsTable, inStock, chosen, excluded, leastRank }) => {
        const random = seeded(seed);
        const query = random.normals(DIM);
        const added = biasSize && random.normals(rows).map((value) => biasSize * value);
        const bias = added && biasIsTable ? quantize(added, { dim: 1, bits: 32 }) : added;
        const mask =
          inStock === undefined ? undefined : new Uint8Array(rows).map(() => 255 * (random.uniform() < inStock));
        const [candidates, exclude] = [chosen, excluded].map((count) =>
          count === undefined ? count : random.ids(count, rows),
        );

        const all = subject.scores(query).map((score, id) => score + (added?.[id] ?? 0));
        const barred = new Set([...removed, ...(exclude ?? [])]);
        const ranked = [...new Set(candidates ?? all.keys())]
          .filter((id) => mask?.[id] !== 0 && !barred.has(id))
          .sort((a, b) => all[b] - all[a] || a - b);
        const minScore = all[ranked[leastRank]];
        const ids = ranked.filter((id) => !(all[id] < minScore)).slice(0, k);
        const expected = { ids: Int32Array.from(ids), scores: Float32Array.from(ids, (id) => all[id]) };
        const options = { metric: 'dot', bias, mask, candidates, exclude, minScore };
        // An index scores every row if it is told to, or if few qualify.
        const probes = subject.lists && ranked.length > 700 ? Infinity : undefined;
        assert.deepEqual(subject.topK(query, k, { ...options, probes }), expected);
        const found = subject.topK(query, k, { ...options, minScore: undefined });
        const allowed = new Set(ranked);
        assert.equal(new Set(found.ids).size, Math.min(k, ranked.length));
        assert.ok(found.ids.every((id, i) => allowed.has(id) && found.scores[i] === all[id]));
      };
      check(fc.property(cases, property), 150);
    });

    test('a row that only its bias puts among the best is found', async () => {
      const subject = await sample(12_000);
      const worst = subject.topK(
        QUERY.map((value) => -value),
        3,
      ).ids;
      const bias = new Float32Array(12_000);
      for (const [i, id] of worst.entries()) bias[id] = 3000 - 1000 * i;
      assert.deepEqual(subject.topK(QUERY, 3, { bias }).ids, worst);
    });

    test('after any changes, it holds what a Map holds', () =>
      check(
        fc.asyncProperty(seeds, async (seed) => {
          const random = seeded(seed);
          const subject = await make([], { dim: DIM });
          const held = new Map();
          for (let step = 0; step < 20; step++) {
            const change = subject.rows === 0 ? 'add' : ['add', 'set', 'remove'][random.below(3)];
            const rows = rowsIn(random.rows(random.below(80), DIM), DIM);
            const ids = change === 'add' ? subject.add(rows) : random.ids(rows.length, subject.rows);
            if (change === 'set') subject.set(ids, rows);
            if (change === 'remove') subject.remove(ids);
            for (const [i, id] of ids.entries()) change === 'remove' ? held.delete(id) : held.set(id, rows[i]);
            const found = subject.topK(QUERY, Infinity, { probes: subject.lists && 1 }).ids;
            assert.deepEqual(
              [...found.sort()],
              [...held.keys()].sort((a, b) => a - b),
            );
          }
          for (const [id, row] of held) assertHolds(subject.gather([id]), row);
        }),
        15,
      ));

    test('bad arguments are named, and change nothing', async () => {
      const subject = await sample();
      const before = subject.unpack();
      const out = new Float32Array(2).fill(7);
      const bias = new Float32Array(300).with(9, Number.NaN);
      for (const [call, ...expected] of [
        [() => subject.gather([0, 300]), 'ID', 'ids[1]'],
        [() => subject.gather([0], { out }), 'ARGUMENT', 'length 20'],
        [() => subject.bag([[0], [1, -1]]), 'ID', 'ids[1][1]'],
        [() => subject.scores([1]), 'ARGUMENT', '20 numbers'],
        [() => subject.scores(QUERY, { ids: [1, 9], bias, out }), 'NOT_FINITE', 'bias[9]'],
        [() => subject.topK(QUERY.with(3, Infinity), 1), 'NOT_FINITE', 'query[3]'],
        [() => subject.topK(QUERY, 1, { bias }), 'NOT_FINITE', 'bias[9]'],
        [() => subject.topK(QUERY, 1, { bias, candidates: [9] }), 'NOT_FINITE', 'bias[9]'],
        [() => subject.topK(QUERY, 1, { bias: [1] }), 'ARGUMENT', '300, one for each id'],
        [() => subject.topK(QUERY, 1, { candidates: [1, 300] }), 'ID', 'candidates[1]'],
        [() => subject.topK(QUERY, 1, { candidates: new Uint8Array(300) }), 'ARGUMENT', 'mask'],
        [() => subject.topK(QUERY, 1, { exclude: [0.5] }), 'ID', 'exclude[0]'],
        [() => subject.set([300], QUERY), 'ID', 'ids[0]'],
        [() => subject.set([1, 2], QUERY), 'ARGUMENT', 'one for each id'],
        [() => subject.set([1, 2], [QUERY, QUERY.with(4, Number.NaN)]), 'NOT_FINITE', 'row 1 of rows, column 4'],
        [() => subject.add(QUERY), 'OPTION', 'labels'],
        [() => subject.remove([1, 300]), 'ID', 'ids[1]'],
      ]) {
        refuses(call, ...expected);
      }
      assert.deepEqual([subject.unpack(), [...out]], [before, [7, 7]]);

      subject.dispose();
      for (const call of ['gather', 'bag', 'labelsOf', 'remove']) refuses(() => subject[call]([0]), 'DISPOSED');
      for (const call of ['scores', 'add']) refuses(() => subject[call](QUERY), 'DISPOSED');
      refuses(() => subject.topK(QUERY, 1), 'DISPOSED');
      refuses(() => subject.set([0], QUERY), 'DISPOSED');
    });
  });
}
