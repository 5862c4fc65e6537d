// How an index encodes a row: it is rotated, and stored as a tag and then the packed residual from a centroid.
import * as abi from '../../generated/search.js';
import { writePacking } from '../../generated/tables.js';
import { allocate, checkLimit } from '../arguments.js';
import { damaged, EmbagError } from '../errors.js';
import { explainRows } from '../tables/kernels.js';
import { withTemporaryStores } from '../tables/store.js';
import { own } from '../wasm/instance.js';
import { roundUp } from '../wasm/module.js';
import { kernelsAt, owned, run } from './kernels.js';

/** @import { Input } from '../tables/arrays.js' */
/** @import { Origin } from '../tables/kernels.js' */
/** @import { Store } from '../tables/store.js' */
/** @import { Metric } from '../types/index.js' */
/** @import { IndexBits } from '../types/search.js' */

// ---- The rotated space of src/search/search.h

/** The fields of an embag_space. @typedef {{ dim: number, width: number, cosine: boolean, unit: number }} Space */

/** The exponent field of a float near 16. Rows that long suit the float16 scales of their residuals. */
const TYPICAL_EXPONENT = 131;
const LARGEST_POWER = 100;
/** Sums and squares of longer ones could overflow. */
const LONGEST_POINT = 2 ** 50;

/**
 * @param {number} dim
 * @param {boolean} cosine
 * @returns {Space}
 */
export const newSpace = (dim, cosine, unit = 1) => ({
  dim: checkLimit(dim, abi.MAX_INDEX_DIM, 'a row of an index', 'columns'),
  width: roundUp(dim, 16),
  cosine,
  unit,
});

/** @type {(space: Space) => Metric} */
export const metricOf = ({ cosine }) => (cosine ? 'cosine' : 'dot');

export const pointBytes = (/** @type {number} */ width) => abi.Point.SIZE + 2 * width;

/**
 * Rotates rows, or the chosen ones, into the given arrays.
 * @param {Space} space
 * @param {Input} values
 * @param {{ chosen?: Int32Array, rows?: Float32Array, points?: Uint8Array }} arrays
 * @param {Origin} origin
 */
export function rotate(space, values, arrays, origin) {
  const fault = run('rotate', abi.writeRotation, { space, values, ...owned(arrays) });
  if (fault) throw explainRows(fault, { bits: 32, columns: space.dim }, origin);
}

/**
 * Rows, or the chosen ones, in the form that clustering needs.
 * @param {Space} space
 * @param {Input} values
 * @param {Origin} origin
 * @param {Int32Array} [chosen]
 */
export function pointsOf(space, values, origin, chosen) {
  const points = allocate(Uint8Array, (chosen?.length ?? values.length / space.dim) * pointBytes(space.width));
  rotate(space, values, { chosen, points }, origin);
  return points;
}

/**
 * Chooses a power of two as the unit, and applies it to the points, which had none.
 * @param {Uint8Array} points
 * @param {number} width
 */
export function fitUnit(points, width) {
  const floats = new Float32Array(points.buffer);
  // Engines differ in the last bit of a logarithm.
  const bits = new Int32Array(points.buffer);
  const stride = pointBytes(width) / 4;
  let [powers, count] = [0, 0];
  for (let at = 0; at < floats.length; at += stride) {
    if (floats[at] === 0) continue;
    powers += TYPICAL_EXPONENT - (bits[at] >> 23);
    count++;
  }
  const unit = 2 ** Math.max(-LARGEST_POWER, Math.min(Math.round(powers / count || 0), LARGEST_POWER));
  for (let at = 0; at < floats.length; at += stride) floats[at] = Math.min(floats[at] * unit, LONGEST_POINT);
  return unit;
}

// ---- Stored rows

/** A tag ends with its row's two lists. */
const LISTS_BYTES = 4;

/**
 * The shape of a table of such rows. A tag takes the place of its first columns.
 * @param {Space} space
 * @param {IndexBits} bits
 */
export const taggedFormat = ({ width }, bits, tagBytes = abi.TAG_BYTES) => ({
  bits,
  dim: width + (8 * tagBytes) / bits,
});

/**
 * @param {number} position
 * @param {Origin} origin
 */
function tooLong(position, { rowOf }) {
  const row = rowOf?.(position) ?? position;
  const message = `row ${row} is so much longer than the others that it overflows. Repair it, or search by cosine`;
  return new EmbagError('EMBAG_NOT_FINITE', message, { row });
}

/**
 * The bytes of some rows as a table holds them.
 * @param {{ space: Space, bits: IndexBits, centroids: Uint8Array }} index with the centroids' stored rows
 * @param {{ rows: Float32Array, ids: Int32Array, lists: Int32Array }} given rotated rows, each with an id and two lists
 * @param {Origin} origin
 */
export function encode({ space, bits, centroids }, given, origin, leastError = false) {
  return withTemporaryStores([{ ...taggedFormat(space, bits), storedRows: given.ids.length }], ([store]) => {
    const residuals = allocate(Float32Array, store.rows * store.dim);
    /** @param {string} kernel */
    function runOnRows(kernel) {
      const job = { table: store.address, ...owned({ ...given, centroids, residuals }) };
      const fault = kernelsAt(store).run(kernel, abi.writeEncoding, job);
      if (fault) throw tooLong(fault.position, origin);
    }
    runOnRows('subtract');
    const job = { table: store.address, first: 0, leastError, values: own(residuals) };
    const fault = store.kernels.run('pack', writePacking, job);
    if (fault) throw tooLong(fault.position, origin);
    runOnRows('tagRows');
    return store.space().slice();
  });
}

/**
 * Puts the codes that some ids have in a table back into their newly encoded rows, which keep only their lists.
 * @param {Uint8Array} bytes
 * @param {Int32Array} ids
 * @param {Store} store
 */
export function restoreCodes(bytes, ids, store) {
  const { rowBytes } = store;
  const [stored, mapping] = [store.space(), store.mapping()];
  for (const [i, id] of ids.entries()) {
    const from = (mapping[id] ?? id) * rowBytes;
    bytes.set(stored.subarray(from, from + abi.TAG_BYTES - LISTS_BYTES), i * rowBytes);
    bytes.set(stored.subarray(from + abi.TAG_BYTES, from + rowBytes), i * rowBytes + abi.TAG_BYTES);
  }
}

/**
 * Checks the tags of a whole index, or of some rows of a remote one.
 * @param {Store} store
 * @param {{ idCount: number, listCount: number, hasCopies: boolean }} index
 * @param {(row: number) => number} [rowOf] for some rows only: their numbers in the file
 * @returns {Int32Array} for a whole index, how many entries each list needs
 */
export function checkTags(store, index, rowOf) {
  const sizes = new Int32Array(rowOf ? 0 : index.listCount);
  const job = { ...index, rows: store.address, isWhole: !rowOf, sizes: rowOf ? undefined : own(sizes) };
  const fault = kernelsAt(store).run('checkTags', abi.writeTagCheck, job);
  if (!fault) return sizes;
  throw damaged(`stored row ${rowOf?.(fault.position) ?? fault.position} has a bad tag`);
}
