// Times queries on this device: one bit width against another, and embag against plain JavaScript.
import { quantize } from 'embag';
import { count } from './format.js';

/**
 * @import { Table } from 'embag'
 * @typedef {{ embag: number, plain: number }} Times in microseconds
 */

const ROUNDS = 9;
const ROUND_MS = 12;
const PICKS = 5;
const TOP = 10;
const BAGS = 1000;
const BAG_LENGTH = 20;
const MANY_ROWS = 100_000;

/** @param {number[]} values */
const median = (values) => values.sort((a, b) => a - b)[values.length >> 1];

/**
 * Each contender's median time for a call, in microseconds. A device's speed drifts, so they take turns in short
 * rounds, between which the page stays responsive. `turn` keeps rising, so that inputs can rotate.
 * @param {((turn: number) => unknown)[]} contenders
 */
async function timeInTurns(contenders) {
  const times = contenders.map(() => /** @type {number[]} */ ([]));
  let turn = 0;
  for (let round = 0; round < ROUNDS; round++) {
    for (const [index, run] of contenders.entries()) {
      await new Promise((resolve) => setTimeout(resolve));
      const [firstTurn, start] = [turn, performance.now()];
      let elapsed = 0;
      for (; elapsed < ROUND_MS; elapsed = performance.now() - start) run(turn++);
      times[index].push((1000 * elapsed) / (turn - firstTurn));
    }
  }
  return times.map(median);
}

/**
 * @param {number} count
 * @param {number} rows
 */
function randomIds(count, rows) {
  return Int32Array.from({ length: count }, () => Math.random() * rows);
}

/** Enough sets of picks that no contender gains by meeting the same one again. @param {number} rows */
function randomPicks(rows) {
  const sets = Array.from({ length: 256 }, () => randomIds(PICKS, rows));
  return (/** @type {number} */ turn) => sets[turn % sets.length];
}

/**
 * The query that is timed: pool the picks, and find the best other rows.
 * @param {Table} table
 * @param {Int32Array} picks
 */
export function query(table, picks) {
  return table.topK(table.bag(picks, { mode: 'mean' }), TOP, { exclude: picks }).ids;
}

/** The microseconds that a query takes on each of these tables, which have the same rows. @param {Table[]} tables */
export function timeQueries(tables) {
  const picksAt = randomPicks(tables[0].rows);
  return timeInTurns(tables.map((table) => (turn) => query(table, picksAt(turn))));
}

// The same work as embag's, as one would write it without a library: loops over a Float32Array.

/**
 * The mean row of each run of `length` ids.
 * @param {Float32Array} weights
 * @param {number} dim
 * @param {Int32Array} ids
 * @param {number} length
 */
export function plainBags(weights, dim, ids, length) {
  const means = new Float32Array((ids.length / length) * dim);
  for (let first = 0, out = 0; first < ids.length; first += length, out += dim) {
    for (let at = first; at < first + length; at++) {
      const start = ids[at] * dim;
      for (let column = 0; column < dim; column++) means[out + column] += weights[start + column];
    }
    for (let column = 0; column < dim; column++) means[out + column] /= length;
  }
  return means;
}

/**
 * The ids of the k best rows for the mean of the picks, without the picks themselves.
 * @param {Float32Array} weights
 * @param {number} dim
 * @param {Int32Array} picks
 * @param {number} k
 */
export function plainQuery(weights, dim, picks, k) {
  const taste = plainBags(weights, dim, picks, picks.length);
  const ids = new Int32Array(k);
  const scores = new Float64Array(k).fill(-Infinity);
  for (let id = 0, start = 0; start < weights.length; id++, start += dim) {
    let score = 0;
    for (let column = 0; column < dim; column++) score += taste[column] * weights[start + column];
    if (score <= scores[k - 1] || picks.includes(id)) continue;
    let rank = k - 1;
    for (; rank > 0 && scores[rank - 1] < score; rank--) {
      scores[rank] = scores[rank - 1];
      ids[rank] = ids[rank - 1];
    }
    scores[rank] = score;
    ids[rank] = id;
  }
  return ids;
}

// The race. Both sides get the same values, packed for one and as floats for the other.

/** @param {Table} table */
async function raceQuery(table) {
  const [weights, picksAt] = [table.unpack(), randomPicks(table.rows)];
  const [embag, plain] = await timeInTurns([
    (turn) => query(table, picksAt(turn)),
    (turn) => plainQuery(weights, table.dim, picksAt(turn), TOP),
  ]);
  return { embag, plain };
}

/** @param {Table} films */
async function raceBags(films) {
  const [weights, ids] = [films.unpack(), randomIds(BAGS * BAG_LENGTH, films.rows)];
  const lengths = new Int32Array(BAGS).fill(BAG_LENGTH);
  const [embag, plain] = await timeInTurns([
    () => films.bag(ids, { lengths, mode: 'mean' }),
    () => plainBags(weights, films.dim, ids, BAG_LENGTH),
  ]);
  return { embag, plain };
}

/** Each row of the large table is a blend of two films. @param {Table} films */
async function raceLargeQuery(films) {
  const blends = films.bag(randomIds(2 * MANY_ROWS, films.rows), { lengths: new Int32Array(MANY_ROWS).fill(2) });
  const large = quantize(blends, { dim: films.dim, bits: films.bits });
  try {
    return await raceQuery(large);
  } finally {
    large.dispose();
  }
}

/** @type {{ title: string, run: (films: Table) => Promise<Times> }[]} */
export const HEATS = [
  { title: `Find the top ${TOP} films`, run: raceQuery },
  { title: `Pool ${count(BAGS)} bags of ${BAG_LENGTH} films`, run: raceBags },
  { title: `Find the top ${TOP} of ${count(MANY_ROWS)} rows`, run: raceLargeQuery },
];
