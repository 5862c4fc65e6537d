// Judges results against the float64 reference, over the whole range of float32.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { EmbagError } from 'embag';
import fc from 'fast-check';
import { check, seeds } from '../support/properties.js';
import { seeded, times } from '../support/random.js';
import { asUnpacked, norm, pool, score } from '../support/reference.js';

export const LARGEST_FLOAT = 3.4028234663852886e38;
const MIN_FLOAT = 2 ** -149;

export const pick = (random, choices) => choices[random.below(choices.length)];

/** Passes an error only if it is an EmbagError that is safe to print. */
export function assertRefusal(error) {
  if (!(error instanceof EmbagError)) throw error;
  assert.match(error.code, /^EMBAG_[A-Z_]+$/);
  assert.doesNotMatch(error.message, /[\p{Cc}\p{Bidi_C}]/u);
  assert.ok(error.message.length < 5000, error.message.slice(0, 200));
}

/** `{ result }`, or `{ error }` if the action is refused. */
export function attempt(action) {
  try {
    return { result: action() };
  } catch (error) {
    assertRefusal(error);
    return { error };
  }
}

/** `judge(random)` tells whether its input was accepted. Both outcomes must occur, or the test would prove little. */
export function fuzzBothWays(name, runs, judge) {
  test(name, async () => {
    const outcomes = new Set();
    const property = fc.asyncProperty(seeds, async (seed) => void outcomes.add(await judge(seeded(seed))));
    await check(property, runs);
    assert.equal(outcomes.size, 2);
  });
}

/** Infinity is right only for what lies beyond float32, and NaN never is. */
function assertNear(actual, expected, bound, what) {
  const overflows = Math.abs(actual) === Infinity && Math.sign(actual) * expected + bound >= LARGEST_FLOAT;
  if (overflows || Math.abs(actual - expected) <= bound + MIN_FLOAT) return;
  assert.fail(`${what} is ${actual}, not within ${bound} of ${expected}`);
}

function assertVectors(actual, vectors, dim) {
  assert.equal(actual[Symbol.toStringTag], 'Float32Array');
  assert.equal(actual.length, vectors.length * dim);
  for (const [i, { values, bound }] of vectors.entries()) {
    for (let j = 0; j < dim; j++) assertNear(actual[i * dim + j], values[j], bound, `vector ${i}, column ${j},`);
  }
}

export const assertRows = (actual, rows, dim) => assertVectors(actual, asUnpacked(rows), dim);

/** `bags` are `{ ids, weights }`. */
export function assertBags(actual, rows, dim, bags, { mode, paddingIndex, normalize }) {
  const vectors = bags.map(({ ids, weights }) => {
    const { values, bound } = pool(rows, dim, ids, { mode, weights, paddingIndex });
    // A scale times its weight may vanish in float32, where the codes would have made up to 255 times more of it.
    const error = bound + 256 * ids.length * MIN_FLOAT;
    if (!normalize) return { values, bound: error };
    const length = norm(values);
    if (length === 0) return { values, bound: bound === 0 ? 0 : 1 };
    return { values: values.map((value) => value / length), bound: Math.min((2 * error * Math.sqrt(dim)) / length, 2) };
  });
  assertVectors(actual, vectors, dim);
}

/** Each id's score over the unpacked table, and how far from it a result may be. */
function scan(table, givenQuery, metric) {
  const query = Array.from(givenQuery, Math.fround);
  const unpacked = table.unpack();
  const rows = times(table.rows, (id) => unpacked.subarray(id * table.dim, (id + 1) * table.dim));
  const longest = rows.reduce((most, row) => Math.max(most, norm(row)), 0);
  // Products of rows near the least float32 lose their last bits.
  const underflow = 8 * table.dim ** 1.5 * MIN_FLOAT;
  const bound = metric === 'cosine' ? 1e-5 : norm(query) * (1e-5 * longest + underflow);
  return { exact: rows.map((row) => score(row, query, metric)), bound };
}

export function assertScores(actual, table, query, { metric, ids = times(table.rows, (id) => id) }) {
  const { exact, bound } = scan(table, query, metric);
  assert.equal(actual.length, ids.length);
  for (const [i, id] of ids.entries()) assertNear(actual[i], exact[id], bound, `the score of ${id}`);
}

export function assertTopK({ ids, scores }, table, rows, query, k, { metric, exclude = [], candidates }) {
  const { exact, bound } = scan(table, query, metric);
  const allowed = new Set(candidates ?? rows.keys());
  for (const id of [...exclude, table.paddingIndex]) allowed.delete(id);
  for (const id of allowed) if (rows[id].pruned) allowed.delete(id);
  const best = [...allowed].sort((a, b) => exact[b] - exact[a]).slice(0, k);

  assert.deepEqual([ids.length, scores.length], [best.length, best.length]);
  for (const [rank, id] of ids.entries()) {
    assert.ok(allowed.delete(id), `${id} is repeated or does not qualify`);
    assertNear(scores[rank], exact[id], bound, `the score of ${id}`);
    assertNear(exact[id], exact[best[rank]], bound, `the exact score at rank ${rank}`);
    assert.ok(rank === 0 || scores[rank] <= scores[rank - 1], `rank ${rank} is out of order`);
  }
}

/** Checks a table that was quantized from these floats: each value is within a step, and the format's own rounding. */
export function assertQuantized(table, floats, range) {
  const { bits, dim } = table;
  const unpacked = table.unpack();
  assert.equal(unpacked.length, floats.length);
  for (let start = 0; start < floats.length; start += dim) {
    const row = Array.from(floats.slice(start, start + dim), Math.fround);
    const [least, greatest] = [Math.min(...row), Math.max(...row)];
    const size = Math.max(-least, greatest);
    const rounding = bits === 32 ? 0 : bits === 8 ? 1e-6 * size + 1e-8 : 2e-3 * size + 1e-6;
    const step = bits > 8 ? 0 : (greatest - least) / (2 ** bits - 1);
    // The search for least error may move all of a row's error to one column.
    const bound = (step / 2 + rounding) * (range === 'mse' && bits <= 8 ? Math.sqrt(dim) : 1);
    for (const [j, value] of row.entries()) assertNear(unpacked[start + j], value, bound, `element ${start + j}`);
  }
}
