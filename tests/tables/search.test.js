import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { fromCodes, fromPacked, fromTorchRec, quantize } from 'embag';
import fc from 'fast-check';
import { storeOf } from '../../js/tables/table.js';
import { rowsIn } from '../search/reference.js';
import { refuses } from '../support/errors.js';
import { check, FLOAT_FORMS, ID_FORMS, seeds } from '../support/properties.js';
import { seeded } from '../support/random.js';
import { ALL_BITS, assertClose, CODE_BITS, norm, score } from '../support/reference.js';

const METRICS = ['dot', 'cosine'];

/** Checks `scores` and `topK` against a float64 scan of the unpacked table. */
function assertSearches(table, query, k, { metric, exclude, candidates, pruned = [] }) {
  const unpacked = table.unpack();
  const [rows, asked] = [rowsIn(unpacked, table.dim), Array.from(query)];
  const exact = rows.map((row) => score(row, asked, metric));
  const bound =
    metric === 'cosine' ? 1e-5 : 1e-5 * norm(asked) * rows.reduce((most, row) => Math.max(most, norm(row)), 0);
  const all = table.scores(query, { metric });
  assertClose(all, exact, bound, 'score');

  const barred = new Set([...Array.from(exclude ?? [], Number), ...pruned, table.paddingIndex]);
  const eligible = [...new Set(Array.from(candidates ?? rows.keys(), Number))].filter((id) => !barred.has(id));
  const best = eligible.sort((a, b) => all[b] - all[a] || a - b).slice(0, k);
  const { ids, scores } = table.topK(query, k, { metric, exclude, candidates });
  assert.deepEqual(ids, Int32Array.from(best));
  assertClose(
    scores,
    best.map((id) => all[id]),
    0,
    'score',
  );
}

/** Each changes ordinary rows or the query, in place, into ones that would mislead a coarse pass. */
const TRAPS = {
  none() {},
  nearDuplicates: (weights, { length }) => weights.set(weights.map((value, i) => weights[i % length] + 1e-3 * value)),
  dominantQuery: (_, query) => query.set([query[0] * 300]),
  negativeScores(weights, query) {
    weights.set(weights.map(Math.abs));
    query.set(query.map((value) => -Math.abs(value)));
  },
  zeroRows: (weights, { length }) => weights.set(weights.map((value, i) => (Math.floor(i / length) % 3 ? 0 : value))),
  ties: (weights, { length }) => weights.set(weights.map((_, i) => weights[i % (3 * length)])),
  largeMean: (weights) => weights.set(weights.map((value) => value + 1000)),
  outlierColumn(weights, query) {
    for (let i = 0; i < weights.length; i += query.length) weights[i] += 300;
    query[0] += 300;
  },
  sharedDirection(weights, query) {
    weights.set(weights.map((value, i) => value + 20 * query[i % query.length]));
  },
  fewRowsLeft: (weights, { length }) => weights.fill(0, 3 * length),
  zeroQuery: (_, query) => query.fill(0),
  tinyQuery: (_, query) => query.set(query.map((value) => value * 1e-25)),
  hugeQuery: (_, query) => query.set(query.map((value) => value * 1e30)),
};

describe('topK and scores match a float64 scan', () => {
  test('at every width and dim', () => {
    const random = seeded(1);
    for (const bits of ALL_BITS) {
      for (let dim = 1; dim <= 140; dim++) {
        assertSearches(quantize(random.rows(30, dim), { dim, bits }), random.normals(dim), 3, {
          metric: METRICS[dim % 2],
        });
      }
    }
  });

  test('on misleading data, with every option', () => {
    const cases = fc.record({
      seed: seeds,
      bits: fc.constantFrom(...ALL_BITS),
      dim: fc.integer({ min: 1, max: 70 }),
      rows: fc.constantFrom(2, 9, 256, 257, 1100),
      k: fc.constantFrom(0, 1, 10, 100, 5000),
      trap: fc.constantFrom(...Object.keys(TRAPS)),
      metric: fc.constantFrom(...METRICS),
      excluded: fc.constantFrom(undefined, 0, 5, 900),
      chosen: fc.constantFrom(undefined, undefined, 0, 40, 5000),
      paddingIndex: fc.constantFrom(undefined, 1),
      pruning: fc.constantFrom(0, 0, 1, 9),
      asIds: fc.constantFrom(...ID_FORMS),
      asFloats: fc.constantFrom(...FLOAT_FORMS),
    });
    const property = ({
      seed,
      bits,
      dim,
      rows,
      k,
      trap,
      metric,
      excluded,
      chosen,
      paddingIndex,
      pruning,
      asIds,
      asFloats,
    }) => {
      const random = seeded(seed);
      const weights = random.rows(rows, dim);
      const query = random.normals(dim);
      TRAPS[trap](weights, query);
      // Nine pruned ids to each row make a search visit a list of the others.
      const ids = pruning ? rows * pruning + 1 : rows;
      const mapping = pruning ? random.ids(ids, 1.3 * ids).map((row) => (row < rows ? row : -1)) : undefined;
      const table = fromPacked(quantize(weights, { dim, bits }).packed(), { dim, bits, mapping, paddingIndex });
      const pruned = [...(mapping ?? []).keys()].filter((id) => mapping[id] < 0);
      const [exclude, candidates] = [excluded, chosen].map((count) =>
        count === undefined ? undefined : asIds(random.ids(count, ids)),
      );
      assertSearches(table, asFloats(query), k, { metric, exclude, candidates, pruned });
      // The first search must leave nothing behind.
      assertSearches(table, query, 10, { metric, pruned });
    };
    check(fc.property(cases, property), 300);
  });

  test('when rounding the query hides the best row as well as it can', () => {
    for (const bits of CODE_BITS) {
      // One query element sets the unit, and the rest round to nothing. Row 300 has the largest codes just there.
      const largest = 2 ** bits - 1;
      const codes = new Uint8Array(600 * 40).map((_, i) =>
        i % 40 === 0 ? 0 : largest * Number(Math.floor(i / 40) === 300 || i % 40 > 1),
      );
      const table = fromCodes(codes, { dim: 40, bits, scales: new Array(600).fill(1), biases: new Array(600).fill(0) });
      const query = new Float32Array(40).fill((0.4 * (largest + 2)) / 32767);
      query[0] = 1;
      assert.deepEqual([...table.topK(query, 1).ids], [300]);
    }
  });

  test('on rows too large or small to square in float32', () => {
    const random = seeded(2);
    const sizes = [1e-33, 1e-22, 1, 1e22, 1e36];
    const scales = Array.from({ length: 400 }, (_, row) => sizes[row % 5] / 255);
    const table = fromCodes(Uint8Array.from(random.ids(400 * 20, 256)), {
      dim: 20,
      bits: 8,
      scales,
      zeroPoints: new Int32Array(400).fill(128),
    });
    for (const metric of METRICS) assertSearches(table, random.normals(20), 20, { metric });
  });

  test('on the largest floats, with a query small enough for their scores to fit', () => {
    const table = quantize([3e38, 3e38, 3.3e38, 3.3e38], { dim: 2, bits: 32 });
    for (const size of [0.1, 0.15, 0.2]) assertSearches(table, [size, size], 1, { metric: 'dot' });
  });

  test('when the bytes after the last row were NaN', () => {
    const rows = Float32Array.of(1, 2, 3);
    const padded = new Uint8Array(Float32Array.of(...rows, Number.NaN).buffer);
    assertSearches(fromTorchRec(padded, { rows: 1, dim: 3, bits: 32 }), [1, 1, 1], 1, { metric: 'dot' });
    const earlier = quantize([[0]], { bits: 32 });
    storeOf(earlier).block.bytes().fill(0xff);
    earlier.dispose();
    assertSearches(fromPacked(rows.buffer, { dim: 3, bits: 32 }), [1, 1, 1], 1, { metric: 'dot' });
  });

  test('after a longer query was refused', () => {
    const [wide, narrow] = [32, 1].map((dim) => quantize(seeded(dim).rows(9, dim), { dim }));
    refuses(() => wide.scores(new Array(32).fill(Number.NaN)), 'NOT_FINITE');
    assertSearches(narrow, [1], 3, { metric: 'dot' });
  });

  test('on the longest rows, and on more results than the kernel ranks', () => {
    const random = seeded(3);
    for (const bits of [...CODE_BITS, 32]) {
      const weights = new Float32Array(5 * 65536).map((_, i) => (i % 65536 > Math.floor(i / 65536) * 900 ? 0.7 : 0));
      assertSearches(quantize(weights, { dim: 65536, bits }), new Float32Array(65536).fill(0.3), 1, { metric: 'dot' });
    }
    const table = quantize(random.rows(140000, 2), { dim: 2 });
    for (const k of [65536, 65537, Infinity]) assertSearches(table, [1, -2], k, { metric: 'dot', exclude: [7] });
  });
});

describe("topK's shortcuts lose no row", () => {
  /** A table finds its rows' lengths over its first searches by dot product, and from then on skips the short ones. */
  function searchOften(table, query) {
    for (let i = 0; i < 8; i++) table.topK(query, 1);
    return table;
  }

  /** Copies of one row. The search starts with the last, so row 0 comes first only if its bound reaches its score. */
  const copiesOf = (codes, bits, scale, bias) =>
    fromCodes(Buffer.alloc(520 * codes.length, Uint8Array.from(codes)), {
      dim: codes.length,
      bits,
      scales: new Float32Array(520).fill(scale),
      biases: new Float32Array(520).fill(bias),
    });

  test('that ties, when only float rounding lies between its bound and its score', () => {
    const property = (seed, bits, [scale, bias]) => {
      const random = seeded(seed);
      const codes = random.ids(1 + random.below(40), 2 ** bits);
      const table = copiesOf(codes, bits, scale * random.normal(), bias * random.normal());
      // Elements of one size round to integers with nothing left over.
      const size = random.normal();
      const query = Array.from(codes, () => (random.below(4) ? size : -size));
      for (const metric of METRICS) assert.deepEqual([...table.topK(query, 1, { metric }).ids], [0]);
      table.dispose();
    };
    const sizes = fc.constantFrom([1, 0], [1e-3, 1000], [1, 1], [1e-43, 1e-42]);
    check(fc.property(seeds, fc.constantFrom(...CODE_BITS), sizes, property), 200);
  });

  test('that ties, when it points along the query and so is only just long enough', () => {
    const random = seeded(4);
    for (let dim = 1; dim <= 40; dim++) {
      const table = copiesOf(random.ids(dim, 256), 8, random.normal(), random.normal());
      const query = table.gather([0]);
      assert.deepEqual([...searchOften(table, query).topK(query, 1).ids], [0]);
    }
  });

  test('while and after a table learns its lengths, with every option', () => {
    const random = seeded(5);
    for (const bits of [4, 32]) {
      const table = quantize(random.rows(2100, 3, 1).map(Math.abs), { dim: 3, bits });
      for (let i = 0; i < 10; i++) assertSearches(table, random.normals(3).map(Math.abs), 100, { metric: 'dot' });
      assertSearches(table, [-1, -2, -3], 10, { metric: 'dot' });
      assertSearches(table, [1, 2, 3], 10, { metric: 'dot', candidates: random.ids(1500, 2100) });
      assertSearches(table, [1, 2, 3], 10, { metric: 'cosine' });
    }
  });

  test('and find none past the end of a long table', () => {
    const query = new Array(8).fill(1);
    const weights = seeded(9).rows(35_400, 8);
    const table = quantize(
      weights.map((value) => 1e-3 * value),
      { dim: 8, bits: 32 },
    );
    assertSearches(searchOften(table, query), query, 10, { metric: 'dot' });
  });

  test('among candidates too few for the lengths to be worth finding', () => {
    const random = seeded(7);
    const table = quantize(random.rows(1000, 5), { dim: 5 });
    assertSearches(table, random.normals(5), 3, { metric: 'cosine', candidates: random.ids(100, 1000) });
  });

  test('that is too long or short for its length to be kept', () => {
    for (const size of [1e-20, 1e20]) {
      const weights = seeded(6).rows(1100, 4);
      const table = quantize(
        weights.map((value) => size * value),
        { dim: 4, bits: 32 },
      );
      assertSearches(searchOften(table, [1, 2, 3, 4]), [1, 2, 3, 4], 10, { metric: 'dot' });
    }
  });

  test('of a table that is scanned in four distant runs, whatever its data', () => {
    const random = seeded(8);
    for (const [bits, dim, trap] of [
      [8, 300, 'outlierColumn'],
      [4, 600, 'sharedDirection'],
      [2, 1200, 'fewRowsLeft'],
      [16, 150, 'none'],
    ]) {
      const [sample, query] = [random.normals(100_003), random.normals(dim)];
      const weights = new Float32Array(Buffer.alloc(4 * 28_001 * dim, new Uint8Array(sample.buffer)).buffer);
      TRAPS[trap](weights, query);
      const table = quantize(weights, { dim, bits });
      assert.ok(table.byteLength > 8 << 20);
      for (const metric of METRICS) {
        // In any other order than the table's, rows are scored one after another.
        const ids = [...new Array(table.rows).keys()].reverse();
        const all = table.scores(query, { metric, ids }).reverse();
        assertClose(table.scores(query, { metric }), all, 0, 'score');
        const best = ids.sort((a, b) => all[b] - all[a] || a - b).slice(0, 20);
        assert.deepEqual([...searchOften(table, query).topK(query, 20, { metric }).ids], best);
      }
      table.dispose();
    }
  });

  test('of a table that leaves no room for its norms', () => {
    const random = seeded(10);
    const whole = quantize(random.rows(5000, 9), { dim: 9, bits: 4 });
    for (const table of [whole.prune(random.ids(900, 5000)), whole]) {
      const pruned = [...storeOf(table).mapping().keys()].filter((id) => storeOf(table).mapping()[id] < 0);
      // As for a table of nearly 4 GiB.
      storeOf(table).layout.norms = 0;
      const query = random.normals(9);
      for (const metric of METRICS) {
        assertSearches(searchOften(table, query), query, 10, { metric, pruned });
        assertSearches(table, query, 10, { metric, pruned, candidates: random.ids(700, 5000) });
      }
      assert.ok(storeOf(table).searchCache.outside.some((norm) => norm > 0));
    }
  });

  test('of a table too large for the cache', () => {
    const [rows, best] = [4200, [511, 512, 2047, 4199]];
    for (const [dim, stored, mapping] of [
      [512, rows],
      [64, 10 * rows],
      [64, 10 * rows, Array.from({ length: 100 * rows }, (_, id) => Math.min(id, rows))],
    ]) {
      const values = new Float32Array(stored * dim).fill(1);
      for (const [rank, row] of best.entries()) values.fill(9 - rank, row * dim, (row + 1) * dim);
      const table = fromPacked(values.buffer, { dim, bits: 32, mapping });
      const query = new Float32Array(dim).fill(1);
      assert.deepEqual([...searchOften(table, query).topK(query, 4).ids], best);
      table.dispose();
    }
  });
});

describe('topK', () => {
  const table = quantize(
    [
      [1, 0],
      [3, 0],
      [0, 0],
      [3, 0],
      [-2, 0],
    ],
    { bits: 32 },
  );
  const top = (k, options) => [...table.topK([1, 0], k, options).ids];

  test('puts the best first, and ties in the order of their ids', () => {
    assert.deepEqual(table.topK([2, 0], 9), {
      ids: Int32Array.of(1, 3, 0, 2, 4),
      scores: Float32Array.of(6, 6, 2, 0, -4),
    });
    assert.deepEqual([...table.topK([2, 0], 9, { metric: 'cosine' }).scores], [1, 1, 1, 0, -1]);
  });

  test('lets a cosine that rounds to −0 tie with 0', () => {
    const upright = quantize([-1e-30, 1e30, 0, 1], { dim: 2, bits: 32 });
    assert.deepEqual([...upright.topK([1, 0], 2, { metric: 'cosine' }).ids], [0, 1]);
  });

  test('keeps cosines from −1 to 1, where acos takes them', () => {
    const random = seeded(8);
    for (let i = 0; i < 20; i++) {
      // Equal terms make float32 sums drift the furthest.
      const row = new Float32Array(1000).fill(random.normal());
      const { scores } = quantize([row, row.map((value) => -value)], { bits: 32 }).topK(row, 2, { metric: 'cosine' });
      assertClose(scores.map(Math.acos), [0, Math.PI], Math.acos(1 - 1e-5));
    }
  });

  test('counts a repeated candidate once, takes [] as none, and lets exclude win', () => {
    assert.deepEqual(top(3, { candidates: [4, 0, 4, 4] }), [0, 4]);
    assert.deepEqual(top(3, { candidates: [] }), []);
    assert.deepEqual(top(3, { candidates: new Set([1, 3]), exclude: new Set([1]) }), [3]);
  });

  test('checks its arguments, and works after a failure', () => {
    refuses(() => top(1, { exclude: [1, 5] }), 'ID', 'exclude[1]', 'got 5');
    refuses(() => top(1, { exclude: [3], candidates: [0, -1, ...new Array(600).fill(9)] }), 'ID', 'candidates[1]');
    refuses(() => table.topK([1, Number.NaN], 1), 'NOT_FINITE', 'query[1]');
    refuses(() => table.topK([1], 1), 'ARGUMENT', 'query', '2 numbers');
    for (const k of [-1, 1.5, '1', undefined]) refuses(() => top(k), 'ARGUMENT', 'k must');
    refuses(() => top(1, { metric: 'l2' }), 'OPTION', '"l2"');
    refuses(() => top(1, { filter: [] }), 'OPTION', 'filter');
    assert.deepEqual(top(2), [1, 3]);
  });

  test('scores follows the order of its ids, into `out` if given', () => {
    const out = new Float32Array(3);
    assert.equal(table.scores([1, 0], { ids: [4, 1, 4], out }), out);
    assert.deepEqual([...out], [-2, 3, -2]);
    refuses(() => table.scores([1, 0], { ids: [0, 5] }), 'ID', 'ids[1]');
    refuses(() => table.scores([Infinity, 0]), 'NOT_FINITE', 'query[0]');
  });
});

describe('a table of more ids than have marks at once', () => {
  const rows = 2 ** 22 + 5000;
  const edge = 2 ** 22;
  // Scores fall with the distance from the end of the first span, and those after it lose ties.
  const table = quantize(
    new Float32Array(rows).map((_, id) => -Math.abs(id - edge)),
    { dim: 1, bits: 32 },
  );

  test('excludes on both sides', () => {
    assert.deepEqual(
      [...table.topK([1], 3, { exclude: [edge, edge - 1, edge + 2] }).ids],
      [edge + 1, edge - 2, edge - 3],
    );
  });

  test('counts each candidate once, on both sides', () => {
    const candidates = [rows - 1, 7, edge + 7, 7, edge - 9, edge + 7, 8];
    assert.deepEqual([...table.topK([1], 9, { candidates, exclude: [8] }).ids], [edge + 7, edge - 9, rows - 1, 7]);
    refuses(() => table.topK([1], 9, { candidates: [0, rows] }), 'ID', 'candidates[1]');
  });
});

test('a ranking too long for one kernel is in order, whole or in part', () => {
  const values = Float32Array.from(seeded(9).ids(150_000, 1000));
  const table = quantize(values, { dim: 1, bits: 32 });
  const order = [...values.keys()].filter((id) => id !== 5).sort((a, b) => values[b] - values[a] || a - b);
  for (const k of [65_536, 65_537, 140_000, Infinity]) {
    const { ids, scores } = table.topK([3], k, { exclude: [5] });
    assert.deepEqual(ids, Int32Array.from(order.slice(0, k)));
    assert.deepEqual(
      scores,
      Float32Array.from(ids, (id) => 3 * values[id]),
    );
  }
});
