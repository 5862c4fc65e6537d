// Ids and mappings apart from any table: checked, and renumbered for a table of just the rows that they name.
import { Type } from '../../generated/bridge.js';
import { writeIdCopy } from '../../generated/tables.js';
import { allocate } from '../arguments.js';
import { hostArray, resultOf } from '../wasm/arrays.js';
import { explainId } from './faults.js';
import { input } from './inputs.js';
import { withKernels } from './kernels.js';

/** @import { Input } from './inputs.js' */

/** In a mapping. */
export const PRUNED = -1;

/**
 * As in PyTorch, `[0]` alone means no mapping.
 * @param {number} length
 * @param {unknown} [first] leave it out to ask whether the length allows that
 */
export const meansNoMapping = (length, first = 0) => length === 1 && Number(first) === 0;

/**
 * A copy of integers that are at least `least` and below `rows`.
 * @param {Input} ids
 * @param {number} rows
 * @param {number} least
 * @param {(position: number) => number} [positionOf] as explainId takes it
 * @returns {Int32Array}
 */
export function copyIds(ids, rows, least = 0, positionOf = undefined) {
  const out = hostArray(Type.I32, ids.length);
  const fault = withKernels(0, (kernels) => kernels.run('copyIds', writeIdCopy, { ids, least, end: rows, out }));
  if (fault) throw explainId(fault, rows, least, positionOf);
  return resultOf(out);
}

/** The distinct values, ascending. @param {Int32Array} values */
export function distinct(values) {
  const sorted = allocate(Int32Array, values).sort();
  let count = 0;
  for (const value of sorted) if (count === 0 || value !== sorted[count - 1]) sorted[count++] = value;
  return sorted.subarray(0, count);
}

/** How many of some ascending values are below this one. @param {ArrayLike<number>} sorted @param {number} value */
export function lowerBound(sorted, value) {
  let low = 0;
  for (let high = sorted.length; low < high; ) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The value's position among ascending ones, or −1. @param {Int32Array} sorted @param {number} value */
export function positionIn(sorted, value) {
  const position = lowerBound(sorted, value);
  return sorted[position] === value ? position : -1;
}

/** Where bags find their padding id among these, if it is there. @param {Int32Array} wanted @param {number | undefined} padding */
export function localPadding(wanted, padding = -1) {
  const position = positionIn(wanted, padding);
  return position < 0 ? undefined : position;
}

/**
 * Checks the ids. It gives the distinct ones, and the place of each id among those: `local` is `places` as an input.
 * @param {Input} ids
 * @param {number} rows
 * @param {(position: number) => number} [positionOf] if they are a part of what their name stands for
 */
export function renumber(ids, rows, positionOf) {
  const checked = copyIds(ids, rows, 0, positionOf);
  const wanted = distinct(checked);
  const places = checked.map((id) => positionIn(wanted, id));
  return { wanted, places, local: input(Type.I32, places, ids.name) };
}
