// The centroids of the lists, found by k-means, and the lists that each row belongs in.
import * as abi from '../../generated/search.js';
import { allocate } from '../arguments.js';
import { floats } from '../tables/arrays.js';
import { countUp } from '../tables/ids.js';
import { gather } from '../tables/lookups.js';
import { withTemporaryStores } from '../tables/store.js';
import { pointBytes } from './codes.js';
import { owned, run, withCopy } from './kernels.js';

/** @import { Store } from '../tables/store.js' */
/** @import { Space } from './codes.js' */

/**
 * As the stored rows of an 8-bit table, and as points.
 * @typedef {{ rows: Uint8Array, points: Uint8Array }} Centroids
 */
/**
 * An embag_coarse. `lists`, if present, has the list of each of its centroids.
 * @typedef {{ centroids: Uint8Array, groups?: Uint8Array, starts?: Int32Array, lists?: Int32Array }} Coarse
 */

export const TRAINING_ROUNDS = 4;
export const SAMPLE_PER_LIST = 48;
const LISTS_PER_ROOT = 8;
/** Each list is a request, so a remote index has fewer. */
const REMOTE_LISTS_PER_ROOT = 3;
const MIN_ROWS_PER_LIST = 24;
/** With fewer centroids or points than this, grouping the centroids saves no time. */
const MIN_GROUPED = 512;
/** Training can do with a centroid that is nearly the nearest. */
const NEAR_GROUPS_IN_TRAINING = 4;
/** After each sum come its count and three zeros. */
const SUM_EXTRA = 4;

/**
 * @param {number} rows
 * @param {boolean} isRemote
 */
export function defaultLists(rows, isRemote) {
  const perRoot = isRemote ? REMOTE_LISTS_PER_ROOT : LISTS_PER_ROOT;
  return Math.ceil(Math.min(perRoot * Math.sqrt(rows), rows / MIN_ROWS_PER_LIST, abi.MAX_BUILT_LISTS));
}

/**
 * So many distinct numbers below `total`, in order: one from each equal stretch, and the same every time.
 * @param {number} count
 * @param {number} total
 */
export function spread(count, total, phase = 0) {
  const startOf = (/** @type {number} */ stretch) => Math.floor((stretch * total) / count);
  // Steps of the golden ratio fall in with no period that the rows may have.
  return new Int32Array(count).map((_, i) => startOf(i) + ((phase + 0.618034 * i) % 1) * (startOf(i + 1) - startOf(i)));
}

/**
 * The records of some numbers, in that order.
 * @param {Uint8Array} records
 * @param {Int32Array} numbers
 * @param {number} size of each
 */
export function pickRecords(records, numbers, size) {
  const picked = allocate(Uint8Array, numbers.length * size);
  for (let i = 0; i < numbers.length; i++) {
    picked.set(records.subarray(numbers[i] * size, (numbers[i] + 1) * size), i * size);
  }
  return picked;
}

/**
 * If there are enough points, each early round takes its own part of them, and only the last takes all. For the same
 * work, that gives better centroids than a smaller sample does.
 * @param {Uint8Array} points
 * @param {number} round
 * @param {number} width
 * @param {number} pointsPerCluster
 */
export function pointsOfRound(points, round, width, pointsPerCluster) {
  const earlyRounds = TRAINING_ROUNDS - 1;
  if (round === earlyRounds || pointsPerCluster < (2 / 3) * SAMPLE_PER_LIST) return points;
  const numbers = countUp(points.length / pointBytes(width)).filter((number) => number % earlyRounds === round);
  return pickRecords(points, numbers, pointBytes(width));
}

/**
 * The first list of each point, or its first and its second.
 * @param {Coarse} coarse
 * @param {Uint8Array} points
 * @param {number} width
 * @param {1 | 2} listsEach
 */
export function assign({ lists: numbers, ...coarse }, points, width, listsEach) {
  const lists = allocate(Int32Array, (listsEach * points.length) / pointBytes(width));
  const nearGroups = listsEach === 1 ? NEAR_GROUPS_IN_TRAINING : abi.MATCHES;
  const job = { coarse: owned(coarse), width, nearGroups, listsEach, ...owned({ points, lists }) };
  // With many points, the kernel reads the centroids so often that a copy in its own memory pays.
  withCopy(coarse.groups && coarse.centroids, (kernels, copy) => {
    job.coarse.centroids = copy ?? job.coarse.centroids;
    kernels.run('assign', abi.writeAssignment, job);
  });
  return numbers ? lists.map((position) => numbers[position]) : lists;
}

/**
 * @param {Uint8Array} centroids as points
 * @param {Space} space
 * @param {number} pointCount how many are to be assigned
 * @returns {Coarse}
 */
export function coarseOf(centroids, space, pointCount) {
  const { width } = space;
  const count = centroids.length / pointBytes(width);
  if (Math.min(count, pointCount) <= MIN_GROUPED) return { centroids };
  const groupCount = Math.min(Math.round(3 * Math.sqrt(count)), abi.MAX_GROUPS);
  const groups = KMeans.of(centroids, groupCount, space).nextMeans();
  const groupOf = assign({ centroids: groups }, centroids, width, 1);
  const lists = countUp(count).sort((a, b) => groupOf[a] - groupOf[b] || a - b);
  const starts = new Int32Array(groupCount + 1);
  for (const group of groupOf) starts[group + 1]++;
  for (let group = 0; group < groupCount; group++) starts[group + 1] += starts[group];
  return { centroids: pickRecords(centroids, lists, pointBytes(width)), groups, starts, lists };
}

/**
 * @param {Float32Array} rows rotated already
 * @param {number} width
 * @param {Float32Array} [sums] whose means first replace the rows
 * @param {number} [length] to give those means
 */
export function asPoints(rows, width, sums, length = 0) {
  const points = allocate(Uint8Array, (rows.length / width) * pointBytes(width));
  run('average', abi.writeAveraging, { width, length, ...owned({ sums, rows, points }) });
  return points;
}

/**
 * @param {Store} store
 * @returns {Centroids}
 */
export const centroidsIn = (store) => ({
  rows: store.space().slice(),
  points: asPoints(gather(undefined, undefined, store), store.dim),
});

/**
 * Some centroids with more, which first take the places of those that are not needed. `places` says where they went.
 * @param {Centroids} own
 * @param {Centroids} added
 * @param {Space} space
 * @param {(list: number) => boolean} isNeeded
 */
export function merge(own, added, { width }, isNeeded) {
  const [ownCount, addedCount] = [own, added].map(({ points }) => points.length / pointBytes(width));
  const free = countUp(ownCount + addedCount).filter((list) => list >= ownCount || !isNeeded(list));
  const places = free.subarray(0, addedCount);
  /** @param {keyof Centroids} form */
  function mergeAs(form) {
    const size = added[form].length / addedCount;
    const all = allocate(Uint8Array, Math.max(ownCount, places[addedCount - 1] + 1) * size);
    all.set(own[form]);
    for (const [i, list] of places.entries()) all.set(added[form].subarray(i * size, (i + 1) * size), list * size);
    return all;
  }
  return { centroids: { rows: mergeAs('rows'), points: mergeAs('points') }, places };
}

/** A build runs the rounds itself, so that other threads can find the nearest means. */
export class KMeans {
  #width;
  #length;
  #rows;
  #sums;

  /**
   * Runs the rounds on this thread.
   * @param {Uint8Array} points
   * @param {number} count
   * @param {Space} space
   */
  static of(points, count, space) {
    const kMeans = new KMeans(points, count, space);
    const pointCount = points.length / pointBytes(space.width);
    for (let round = 0; round < TRAINING_ROUNDS; round++) {
      const used = pointsOfRound(points, round, space.width, pointCount / count);
      kMeans.add(used, assign(coarseOf(kMeans.nextMeans(), space, pointCount), used, space.width, 1));
    }
    return kMeans;
  }

  /**
   * Starts with one point in each cluster, from all over the points.
   * @param {Uint8Array} points
   * @param {number} count
   * @param {Space} space
   */
  constructor(points, count, { width, cosine, unit }) {
    this.#width = width;
    // Short centroids would draw the rows that fit nowhere, and then rank too low for the queries that want them.
    this.#length = cosine ? unit : 0;
    this.#rows = allocate(Float32Array, count * width);
    this.#sums = allocate(Float32Array, count * (width + SUM_EXTRA));
    const lists = allocate(Int32Array, points.length / pointBytes(width)).fill(-1);
    for (const [list, point] of spread(count, lists.length).entries()) lists[point] = list;
    this.add(points, lists);
  }

  /**
   * @param {Uint8Array} points
   * @param {Int32Array} lists the cluster of each
   */
  add(points, lists) {
    run('addPoints', abi.writeSumming, { width: this.#width, ...owned({ points, lists, sums: this.#sums }) });
  }

  /** Ends a round, and gives the means as points. That of a cluster with no points stays where it was. */
  nextMeans() {
    const means = asPoints(this.#rows, this.#width, this.#sums, this.#length);
    this.#sums.fill(0);
    return means;
  }

  finish() {
    this.nextMeans();
    const shape = /** @type {const} */ ({ bits: 8, dim: this.#width, storedRows: this.#rows.length / this.#width });
    return withTemporaryStores([shape], ([store]) => {
      store.pack(floats(this.#rows, 'centroids'), 0, false);
      return centroidsIn(store);
    });
  }
}
