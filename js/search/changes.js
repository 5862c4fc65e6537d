// Index.add, set and upsert. All that can fail comes first, as for a table.
//
// Lists that grow too long are split: their rows are clustered, and then put in the nearest of all lists, old and new.
// That moves only entries. A row's codes stay as they are, so no other row's score ever changes.
import { MAX_LISTS } from '../../generated/search.js';
import { allocate, concatenate } from '../arguments.js';
import { changeable, commit, makeRoomFor } from '../tables/changes.js';
import { countUp, distinct, positionIn } from '../tables/ids.js';
import { withTemporaryStores } from '../tables/store.js';
import {
  asPoints,
  assign,
  coarseOf,
  defaultLists,
  KMeans,
  merge,
  pickRecords,
  SAMPLE_PER_LIST,
  spread,
} from './clustering.js';
import { encode, fitUnit, pointBytes, pointsOf, rotate, taggedFormat } from './codes.js';

/** @import { Input } from '../tables/arrays.js' */
/** @import { ChangeCall } from '../tables/changes.js' */
/** @import { Origin } from '../tables/kernels.js' */
/** @import { Vectors } from './build.js' */
/** @import { Centroids } from './clustering.js' */
/** @import { Space } from './codes.js' */
/** @import { InvertedFile } from './inverted-file.js' */

/**
 * Where new rows go. `lists` has two for each of them, and `movedLists` two for each id that a split moves.
 * @typedef {{ space: Space, centroids: Centroids, lists: Int32Array, moved: Int32Array, movedLists: Int32Array,
 *   regrouped: Int32Array }} Placement
 */

/** A list is split at this many times the size that a build would give it. */
const MAX_CROWDING = 2;
const NONE = new Int32Array(0);

/**
 * @param {Uint8Array} points
 * @param {Int32Array} chosen the points to cluster
 * @param {number} count of clusters
 * @param {Space} space
 */
function cluster(points, chosen, count, space) {
  const sampled = spread(Math.min(count * SAMPLE_PER_LIST, chosen.length), chosen.length).map((i) => chosen[i]);
  return KMeans.of(pickRecords(points, sampled, pointBytes(space.width)), count, space).finish();
}

/**
 * The two lists of each point.
 * @param {Centroids} centroids
 * @param {Uint8Array} points
 * @param {Space} space
 */
function listsOf(centroids, points, space) {
  const coarse = coarseOf(centroids.points, space, points.length / pointBytes(space.width));
  return assign(coarse, points, space.width, 2);
}

/**
 * How many entries each list gets.
 * @param {number} count of lists
 * @param {Int32Array[]} placements two lists for each row
 */
function countEntries(count, ...placements) {
  const counts = new Int32Array(count);
  for (const lists of placements) {
    for (let i = 0; i < lists.length; i++) if (i % 2 === 0 || lists[i] !== lists[i - 1]) counts[lists[i]]++;
  }
  return counts;
}

/**
 * An index with no rows takes its unit and its centroids from the first that come.
 * @param {InvertedFile} index
 * @param {[Input, Origin][]} pieces
 * @param {number} rows
 * @returns {Placement}
 */
function placeFirstRows({ info }, pieces, rows) {
  const space = { ...info.space, unit: 1 };
  const points = concatenate(pieces.map((piece) => pointsOf(space, ...piece)));
  space.unit = fitUnit(points, space.width);
  const count = defaultLists(rows, info.isRemote);
  const centroids = cluster(points, countUp(rows), count, space);
  const lists = listsOf(centroids, points, space);
  return { space, centroids, lists, moved: NONE, movedLists: NONE, regrouped: countUp(count) };
}

/**
 * @param {InvertedFile} index
 * @param {[Input, Origin][]} pieces
 * @param {Int32Array} ids ascending and distinct: those that get the new rows
 * @returns {Placement}
 */
function placeRows(index, pieces, ids) {
  const { info, count, groupedSizes, centroids: own } = index;
  const { space } = info;
  const points = concatenate(pieces.map((piece) => pointsOf(space, ...piece)));
  const lists = listsOf(own, points, space);

  const rows = index.store.liveRows + ids.length;
  const usualSize = (2 * rows) / defaultLists(rows, info.isRemote);
  const [added, sizes] = [countEntries(count, lists), index.view('sizes').slice()];
  // A list of equal rows is no shorter for being split, so it is tried again only once it has doubled.
  const isCrowded = (/** @type {number} */ list) =>
    sizes[list] + added[list] > Math.max(MAX_CROWDING * usualSize, 2 * (groupedSizes[list] ?? 0));
  const crowded = distinct(lists).filter(isCrowded);
  const crowd = crowded.reduce((sum, list) => sum + sizes[list] + added[list], 0);
  const newCount = Math.min(Math.round(crowd / usualSize), MAX_LISTS - count);
  if (newCount === 0) return { space, centroids: own, lists, moved: NONE, movedLists: NONE, regrouped: NONE };

  const moved = distinct(index.members(crowded, true).ids).filter((id) => positionIn(ids, id) < 0);
  const movedPoints = asPoints(index.decode(moved, { isRotated: true }), space.width);
  const newRows = lists.length / 2;
  const isInCrowd = (/** @type {number} */ i) => i >= newRows || isCrowded(lists[2 * i]) || isCrowded(lists[2 * i + 1]);
  const chosen = countUp(newRows + moved.length).filter(isInCrowd);
  const clusters = Math.min(newCount, chosen.length);
  const found = cluster(concatenate([points, movedPoints]), chosen, clusters, space);
  const anchored = index.view('anchored');
  const { centroids, places } = merge(own, found, space, (list) => sizes[list] + anchored[list] > 0);
  const [newLists, movedLists] = [points, movedPoints].map((some) => listsOf(centroids, some, space));
  return { space, centroids, lists: newLists, moved, movedLists, regrouped: Int32Array.from([...crowded, ...places]) };
}

/**
 * Gives some ids new rows, and returns them.
 * @param {InvertedFile} index
 * @param {ChangeCall} call
 * @param {Vectors} vectors
 */
export function change(index, call, vectors) {
  // Reading the rows can run the caller's code, so all are read before the index is used.
  const pieces = vectors.pieces.map(vectors.read);
  const store = changeable(index.store);
  const plan = call.plan(store, vectors.ids.length);
  const { ids } = plan;
  if (ids.length === 0) return ids;
  makeRoomFor(store, plan);

  const changed = distinct(ids);
  const placement =
    store.liveRows === 0 ? placeFirstRows(index, pieces, ids.length) : placeRows(index, pieces, changed);
  const { space, centroids, lists, moved, movedLists, regrouped } = placement;
  const { bits } = index.info;
  withTemporaryStores([{ ...taggedFormat(space, bits), storedRows: ids.length }], ([packed]) => {
    let first = 0;
    for (const [values, origin] of pieces) {
      const end = first + values.length / space.dim;
      const rows = allocate(Float32Array, (end - first) * space.width);
      rotate(space, values, { rows }, origin);
      const some = { rows, ids: ids.subarray(first, end), lists: lists.subarray(2 * first, 2 * end) };
      const bytes = encode({ space, bits, centroids: centroids.rows }, some, origin, call.leastError);
      packed.space(first, end - first).set(bytes);
      first = end;
    }
    const count = centroids.points.length / pointBytes(space.width);
    index.reserve(countEntries(count, lists, movedLists));
    if (centroids !== index.centroids) index.setCentroids(centroids, space);
    index.bind();
    commit(store, plan, packed, () => index.unlink(changed.subarray(0, changed.length - plan.addedIds)));
  });
  index.link(changed);
  if (regrouped.length === 0) return ids;
  index.unlink(moved);
  index.link(moved, movedLists);
  const sizes = index.view('sizes').slice();
  const grouped = sizes.map((/** @type {number} */ _, /** @type {number} */ list) => index.groupedSizes[list]);
  for (const list of regrouped) grouped[list] = sizes[list];
  index.groupedSizes = grouped;
  return ids;
}
