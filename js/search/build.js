// Builds an index in four steps: train centroids on a sample, encode the rows, make the lists, and measure the result.
// Each of the first two reads the input once, a piece at a time, in tasks that a pool of threads may share.
import { MATCHES, MAX_BUILT_LISTS, MAX_LISTS, Match, writeMatching } from '../../generated/search.js';
import { allocate, checkInteger } from '../arguments.js';
import { floats, integers } from '../tables/arrays.js';
import { countUp, lowerBound } from '../tables/ids.js';
import { Labels } from '../tables/labels.js';
import { layOut, Store } from '../tables/store.js';
import { Table } from '../tables/table.js';
import {
  assign,
  coarseOf,
  defaultLists,
  KMeans,
  merge,
  pickRecords,
  pointsOfRound,
  SAMPLE_PER_LIST,
  spread,
  TRAINING_ROUNDS,
} from './clustering.js';
import {
  checkTags,
  encode,
  fitUnit,
  newSpace,
  pointBytes,
  pointsOf,
  restoreCodes,
  rotate,
  taggedFormat,
} from './codes.js';
import { beside, centroidTable, checkIndexSize, InvertedFile, mappingOf, roomForLists } from './inverted-file.js';
import { owned, run } from './kernels.js';
import { readSearchCall, searchLoaded } from './search.js';

/** @import { Input } from '../tables/arrays.js' */
/** @import { Fields } from '../tables/fields.js' */
/** @import { Origin } from '../tables/kernels.js' */
/** @import { LabelParts } from '../tables/labels.js' */
/** @import { IndexBits } from '../types/search.js' */
/** @import { Coarse } from './clustering.js' */
/** @import { Space } from './codes.js' */

// ---- Tasks, which any thread can do. One that needs a piece of the input is given its values

/**
 * @param {{ space: Space, sampled: Int32Array, asked: Int32Array }} task the rows to make points of, and those to copy
 * @param {Input} values
 * @param {Origin} origin
 */
function pickRows({ space, sampled, asked }, values, origin) {
  const { dim } = space;
  const data = /** @type {Float32Array} */ (values.data);
  const queries = Array.from(asked, (row) => Float32Array.from(data.subarray(row * dim, (row + 1) * dim)));
  return { points: pointsOf(space, values, origin, sampled), queries };
}

/** @param {{ coarse: Coarse, points: Uint8Array, width: number }} task */
const assignPoints = ({ coarse, points, width }) => assign(coarse, points, width, 1);

/**
 * The rows as the index stores them, and each query's truly best rows as embag_match structs.
 * @param {{ space: Space, bits: IndexBits, centroids: Uint8Array, coarse: Coarse, ids: Int32Array,
 *   queries: Uint8Array }} task with the centroids as stored rows, and the queries as points
 * @param {Input} values
 * @param {Origin} origin
 */
function encodeRows({ space, bits, centroids, coarse, ids, queries }, values, origin) {
  const { width } = space;
  const rows = allocate(Float32Array, ids.length * width);
  const points = allocate(Uint8Array, ids.length * pointBytes(width));
  rotate(space, values, { rows, points }, origin);
  const matches = new Uint8Array((queries.length / pointBytes(width)) * MATCHES * Match.SIZE);
  run('match', writeMatching, { width, ...owned({ queries, points, matches }) });
  const lists = assign(coarse, points, width, 2);
  return { bytes: encode({ space, bits, centroids }, { rows, ids, lists }, origin), matches };
}

export const TASKS = { pickRows, assignPoints, encodeRows };

// ---- Trials: how much of a sample query's true top ten a search finds, and in how many lists

/**
 * `own` is the query's id, if it is one of the rows.
 * @typedef {{ query: Float32Array, own: number[], best: Match[] }} Trial
 */
/** @typedef {{ id: number, score: number }} Match */
/** @typedef {{ found: number, wanted: number, lists: number }} Outcome */

export const MAX_TRIALS = 200;
/** Of the other matches, one may be the query's own row, and one shows whether the last is tied. */
const TOP = MATCHES - 2;

/**
 * Adds the best rows of a piece of the input to each trial's.
 * @param {Trial[]} trials
 * @param {Uint8Array} matches
 * @param {Int32Array} ids of the piece's rows
 */
function noteBest(trials, { buffer }, ids) {
  const [scores, rows] = [new Float32Array(buffer), new Int32Array(buffer)];
  for (const [trial, { best, own }] of trials.entries()) {
    for (let at = 2 * MATCHES * trial; at < 2 * MATCHES * (trial + 1); at += 2) {
      const [score, id] = [scores[at], ids[rows[at + 1]]];
      if (score <= (best[TOP]?.score ?? -Infinity)) break;
      if (id === own[0]) continue;
      best.push({ id, score });
      best.sort((a, b) => b.score - a.score).splice(TOP + 1);
    }
  }
}

/**
 * Rows that tie with the eleventh do not count, since any of them would do, unless all do. With no eleventh, there is
 * nothing to miss.
 * @param {InvertedFile} index
 * @param {Trial} trial
 * @param {number} [probes]
 * @returns {Outcome}
 */
export function runTrial(index, { query, own, best }, probes) {
  const searched = searchLoaded(readSearchCall(query, TOP, { exclude: own, probes }, query.length), index);
  const areAllTied = best[0]?.score === best[TOP]?.score;
  const wanted = areAllTied ? best.slice(0, TOP) : best.filter(({ score }) => score > best[TOP]?.score);
  const found = wanted.filter(({ id }) => searched.best.ids.includes(id));
  return { found: found.length, wanted: wanted.length, lists: searched.lists };
}

/**
 * The recall of some trials, if they had anything to find, and their mean number of lists.
 * @param {Outcome[]} outcomes
 */
export function summarize(outcomes) {
  const total = (/** @type {keyof Outcome} */ name) => outcomes.reduce((sum, outcome) => sum + outcome[name], 0);
  return {
    recall: total('wanted') > 0 ? total('found') / total('wanted') : undefined,
    probes: Math.round(total('lists') / outcomes.length) || 1,
  };
}

// ---- The build

/** @typedef {{ firstRow: number, rows: number }} Piece */
/**
 * `ids` has the id of each row, and `idCount` counts those without a row too. `fields` makes new ones.
 * @typedef {{ dim: number, ids: Int32Array, idCount: number, pieces: Piece[], labels?: () => LabelParts | undefined,
 *   fields?: () => Fields, read: (piece: Piece) => [Input, Origin] }} Vectors
 */

/** @template {keyof typeof TASKS} Name @typedef {Parameters<(typeof TASKS)[Name]>[0]} Task */
/** @template {keyof typeof TASKS} Name @typedef {ReturnType<(typeof TASKS)[Name]>} Result */

/**
 * The vectors, and what runs the tasks on them: this thread, or the command line's.
 * @typedef {object} Runner
 * @property {Omit<Vectors, 'read'>} vectors
 * @property {<Name extends keyof typeof TASKS>(name: Name, tasks: Iterable<Task<Name> & { piece?: Piece }>) =>
 *   AsyncIterable<Result<Name>>} map gives the results in order
 * @property {(done: number, total: number) => Promise<void> | void} report may throw, to end the build
 */

const MAX_SAMPLE_BYTES = 1 << 30;
/** More would slow the ranking of the lists. */
const MAX_ANCHORS_PER_LIST = 3;
const TASK_POINTS = 2048;
/** The time for each row or point, in proportion. */
const COSTS = { pickRows: 1, assignPoints: 4, encodeRows: 16, link: 1, trials: 1 };

/** Runs the tasks of a build, and reports its progress. */
class Progress {
  #done = 0;
  #total;

  /**
   * @param {Runner} runner
   * @param {number} points about how many will be assigned in training
   */
  constructor(runner, points) {
    this.runner = runner;
    const perRow = COSTS.pickRows + COSTS.encodeRows + COSTS.link + COSTS.trials;
    this.#total = 1 + points * COSTS.assignPoints + runner.vectors.ids.length * perRow;
  }

  /** @param {number} cost */
  advance(cost) {
    this.#done = Math.min(this.#done + cost, this.#total);
    return this.runner.report(Math.floor(this.#done), this.#total);
  }

  /**
   * Runs a task on each piece of the vectors, and gives each result with its piece.
   * @template {keyof typeof TASKS} Name
   * @param {Name} name
   * @param {(first: number, end: number) => Task<Name>} taskOf
   * @returns {AsyncGenerator<[Result<Name>, Piece]>}
   */
  async *pass(name, taskOf) {
    const { pieces } = this.runner.vectors;
    function* tasks() {
      for (const piece of pieces) yield { ...taskOf(piece.firstRow, piece.firstRow + piece.rows), piece };
    }
    let number = 0;
    for await (const result of this.runner.map(name, tasks())) {
      const piece = pieces[number++];
      yield [result, piece];
      await this.advance(COSTS[name] * piece.rows);
    }
  }
}

/**
 * The rows to train on.
 * @param {Space} space
 * @param {number} rows
 * @param {number} lists
 * @param {Int32Array} trialRows
 */
function chooseSample({ width }, rows, lists, trialRows) {
  const size = Math.min(lists * SAMPLE_PER_LIST, rows, Math.floor(MAX_SAMPLE_BYTES / pointBytes(width)));
  const sample = spread(size, rows);
  // A query that the centroids were trained on would flatter them.
  const heldOut = new Set(trialRows);
  return size > 2 * (lists + heldOut.size) ? sample.filter((row) => !heldOut.has(row)) : sample;
}

/**
 * Those of some ascending rows that lie from `first` to `end`, counted from `first`.
 * @type {(rows: Int32Array, first: number, end: number) => Int32Array}
 */
export const rowsWithin = (rows, first, end) =>
  rows.subarray(lowerBound(rows, first), lowerBound(rows, end)).map((row) => row - first);

/**
 * Reads the sample as points, and the trials' rows as they are.
 * @param {Progress} progress
 * @param {Space} space
 * @param {Int32Array} sample
 * @param {Int32Array} trialRows
 */
async function readSample(progress, space, sample, trialRows) {
  // With no rows, the one centroid is zeros.
  const points = allocate(Uint8Array, Math.max(sample.length, 1) * pointBytes(space.width));
  const picked = [];
  let filled = 0;
  const results = progress.pass('pickRows', (first, end) => ({
    space,
    sampled: rowsWithin(sample, first, end),
    asked: rowsWithin(trialRows, first, end),
  }));
  for await (const [result] of results) {
    points.set(result.points, filled);
    filled += result.points.length;
    picked.push(...result.queries);
  }
  return { points, picked };
}

/**
 * @param {Progress} progress
 * @param {Space} space
 * @param {Uint8Array} points
 * @param {number} count of the centroids
 */
async function train(progress, space, points, count) {
  const { width } = space;
  const pointCount = points.length / pointBytes(width);
  const step = TASK_POINTS * pointBytes(width);
  const parts = Array.from({ length: Math.ceil(points.length / step) }, (_, i) =>
    points.subarray(i * step, (i + 1) * step),
  );
  const kMeans = new KMeans(points, count, space);
  for (let round = 0; round < TRAINING_ROUNDS; round++) {
    const coarse = coarseOf(kMeans.nextMeans(), space, pointCount);
    const used = parts.map((part) => pointsOfRound(part, round, width, pointCount / count));
    const tasks = used.map((part) => ({ coarse, points: part, width }));
    let next = 0;
    for await (const lists of progress.runner.map('assignPoints', tasks)) {
      kMeans.add(used[next++], lists);
      await progress.advance(COSTS.assignPoints * lists.length);
    }
  }
  return kMeans.finish();
}

/**
 * Whether an index that is grouped again can keep its rows' codes, since packing them anew would lose as much again.
 * They need their anchors, which then stay beside the new centroids as empty lists.
 * @param {InvertedFile} earlier
 * @param {{ bits: IndexBits, cosine: boolean, lists?: number }} options
 * @param {number} count of the new centroids
 */
function canKeepCodes(earlier, { bits, cosine, lists }, count) {
  const { info, store } = earlier;
  if (info.bits !== bits || info.space.cosine !== cosine || lists !== undefined || store.liveRows === 0) return false;
  const anchors = earlier.view('anchored').filter(Boolean).length;
  return anchors <= MAX_ANCHORS_PER_LIST * count && anchors + count <= MAX_LISTS;
}

/**
 * The centroids of the index, and the coarse quantizer of those that rows may join.
 * @param {Progress} progress
 * @param {Space} space
 * @param {{ sample: Int32Array, trialRows: Int32Array, count: number }} plan
 * @param {InvertedFile} [source] whose anchors and unit are kept. Without one, this sets the space's unit
 */
async function findCentroids(progress, space, { sample, trialRows, count }, source) {
  const { points, picked } = await readSample(progress, space, sample, trialRows);
  if (!source) space.unit = fitUnit(points, space.width);
  const trained = await train(progress, space, points, count);
  const rowCount = progress.runner.vectors.ids.length;
  const { lists: order = countUp(count), ...coarse } = coarseOf(trained.points, space, rowCount);
  // In the order of their groups, lists that one search needs are often neighbours in the file, and share a request.
  const ordered = { rows: pickRecords(trained.rows, order, trained.rows.length / count), points: coarse.centroids };
  if (!source) return { centroids: ordered.rows, coarse, picked };
  const anchored = source.view('anchored').slice();
  const { centroids, places } = merge(source.centroids, ordered, space, (list) => anchored[list] > 0);
  return { centroids: centroids.rows, coarse: { ...coarse, lists: places }, picked };
}

/**
 * Fills the index's table, and notes each trial's truly best rows.
 * @param {Progress} progress
 * @param {InvertedFile} index
 * @param {{ centroids: Uint8Array, coarse: Coarse }} found
 * @param {Trial[]} trials
 * @param {InvertedFile} [source] whose codes are kept
 */
async function encodeAll(progress, { info: { space, bits }, store }, { centroids, coarse }, trials, source) {
  const { ids, idCount, labels, fields } = progress.runner.vectors;
  const values = floats(Float32Array.from(trials.flatMap(({ query }) => [...query])), 'queries');
  const queries = pointsOf({ ...space, cosine: true }, values, {});
  const task = { space, bits, centroids, coarse, queries };
  const results = progress.pass('encodeRows', (first, end) => ({ ...task, ids: ids.slice(first, end) }));
  for await (const [{ bytes, matches }, { firstRow, rows }] of results) {
    const own = ids.subarray(firstRow, firstRow + rows);
    if (source) restoreCodes(bytes, own, source.store);
    store.space(firstRow, rows).set(bytes);
    noteBest(trials, matches, own);
  }
  if (ids.length < idCount) store.setMapping(integers(mappingOf(ids, idCount), 'mapping'));
  const parts = labels?.();
  store.labels = parts && Labels.from(parts);
  if (fields) store.fields = fields();
}

/**
 * @param {Runner} runner
 * @param {{ bits: IndexBits, cosine: boolean, isRemote: boolean, lists?: number, queries?: Float32Array[],
 *   earlier?: InvertedFile }} options `earlier` is the index that the vectors are of, if any
 */
export async function build(runner, { bits, cosine, isRemote, lists, queries, earlier }) {
  const { dim, ids, idCount } = runner.vectors;
  const rows = ids.length;
  const asked = lists === undefined ? defaultLists(rows, isRemote) : checkInteger(lists, 1, MAX_BUILT_LISTS, 'lists');
  const count = Math.max(1, Math.min(asked, rows));
  const source = earlier && canKeepCodes(earlier, { bits, cosine, lists }, count) ? earlier : undefined;
  const space = newSpace(dim, cosine, source?.info.space.unit);
  const shape = { ...taggedFormat(space, bits), storedRows: rows, mappedIds: idCount };
  const spare = roomForLists(space.width, count + (source?.count ?? 0), rows);
  // An index that will not fit is refused before any work.
  checkIndexSize(layOut(shape, 0).size + spare);

  const trialRows = spread(queries ? 0 : Math.min(MAX_TRIALS, rows), rows, 0.5);
  const sample = chooseSample(space, rows, count, trialRows);
  const progress = new Progress(runner, 2 * sample.length);
  await progress.advance(0);
  const found = await findCentroids(progress, space, { sample, trialRows, count }, source);
  const trials = (queries ?? found.picked)
    .map((query, i) => ({ query, own: queries ? [] : [ids[trialRows[i]]], best: [] }))
    .filter(({ query }) => query.some(Boolean));

  const [store] = Store.create([shape], { spare });
  const info = { space, bits, isRemote, probes: 1, recall: undefined };
  const index = new InvertedFile(info, centroidTable(found.centroids, space.width, beside(store)), new Table(store));
  try {
    await encodeAll(progress, index, found, trials, source);
    const sizes = checkTags(store, { idCount, listCount: index.count, hasCopies: false });
    await index.fill(sizes, (linked) => progress.advance((COSTS.link * linked * rows) / idCount));
    const outcomes = [];
    for (const trial of trials) {
      outcomes.push(runTrial(index, trial));
      await progress.advance((COSTS.trials * rows) / trials.length);
    }
    Object.assign(info, summarize(outcomes));
    await progress.advance(Infinity);
    return { index, trials };
  } catch (error) {
    index.dispose();
    throw error;
  }
}
