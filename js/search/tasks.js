// The work of a build, in pieces that any thread can do. A task that needs a piece of the input is given its values.
import { MATCHES, Match, writeMatching } from '../../generated/search.js';
import { allocate } from '../arguments.js';
import { assign } from './clustering.js';
import { encode } from './codes.js';
import { owned, run } from './kernels.js';
import { pointBytes, pointsOf, rotate } from './space.js';

/** @import { Origin } from '../tables/faults.js' */
/** @import { Input } from '../tables/inputs.js' */
/** @import { IndexBits } from '../types/search.js' */
/** @import { Guide } from './clustering.js' */
/** @import { Space } from './space.js' */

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

/** @param {{ guide: Guide, points: Uint8Array, width: number }} task */
const assignPoints = ({ guide, points, width }) => assign(guide, points, width, 1);

/**
 * The rows as the index stores them, and each query's truly best rows as embag_match structs.
 * @param {{ space: Space, bits: IndexBits, centroids: Uint8Array, guide: Guide, ids: Int32Array, queries: Uint8Array }}
 *   task with the centroids as stored rows, and the queries as points
 * @param {Input} values
 * @param {Origin} origin
 */
function encodeRows({ space, bits, centroids, guide, ids, queries }, values, origin) {
  const { width } = space;
  const rows = allocate(Float32Array, ids.length * width);
  const points = allocate(Uint8Array, ids.length * pointBytes(width));
  rotate(space, values, { rows, points }, origin);
  const matches = new Uint8Array((queries.length / pointBytes(width)) * MATCHES * Match.SIZE);
  run('match', writeMatching, { width, ...owned({ queries, points, matches }) });
  const lists = assign(guide, points, width, 2);
  return { bytes: encode({ space, bits, centroids }, { rows, ids, lists }, origin), matches };
}

export const TASKS = { pickRows, assignPoints, encodeRows };
