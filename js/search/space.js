// The rotated space of src/search/search.h, and rows in it.
import { MAX_INDEX_DIM, Point, writeRotation } from '../../generated/search.js';
import { allocate, checkLimit } from '../arguments.js';
import { explainRows } from '../tables/faults.js';
import { roundUp } from '../wasm/module.js';
import { owned, run } from './kernels.js';

/** @import { Origin } from '../tables/faults.js' */
/** @import { Input } from '../tables/inputs.js' */

/** The fields of an embag_space. @typedef {{ dim: number, width: number, cosine: boolean, unit: number }} Space */

/** The exponent field of a float near 16. Rows that long leave room both ways for the float16 scales of their residuals. */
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
  dim: checkLimit(dim, MAX_INDEX_DIM, 'a row of an index', 'columns'),
  width: roundUp(dim, 16),
  cosine,
  unit,
});

export const pointBytes = (/** @type {number} */ width) => Point.SIZE + 2 * width;

/**
 * Rotates rows, or the chosen ones, into the given arrays.
 * @param {Space} space
 * @param {Input} values
 * @param {{ chosen?: Int32Array, rows?: Float32Array, points?: Uint8Array }} arrays
 * @param {Origin} origin
 */
export function rotate(space, values, arrays, origin) {
  const fault = run('rotate', writeRotation, { space, values, ...owned(arrays) });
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
