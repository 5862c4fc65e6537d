// A call's ids, renumbered for a table of just the rows that they name.
import { Type } from '../../generated/bridge.js';
import { allocate } from '../arguments.js';
import { copyIds } from '../tables/ids.js';
import { input } from '../tables/inputs.js';

/** @import { Input } from '../tables/inputs.js' */

/** The distinct values, ascending. @param {Int32Array} values */
export function distinct(values) {
  const sorted = allocate(Int32Array, values).sort();
  let count = 0;
  for (const value of sorted) if (count === 0 || value !== sorted[count - 1]) sorted[count++] = value;
  return sorted.subarray(0, count);
}

/** The value's position among ascending ones, or −1. @param {Int32Array} sorted @param {number} value */
export function positionIn(sorted, value) {
  let low = 0;
  for (let high = sorted.length; low < high; ) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] < value) low = middle + 1;
    else high = middle;
  }
  return sorted[low] === value ? low : -1;
}

/**
 * Checks the ids. It gives the distinct ones, and as `local` the place of each id among those.
 * @param {Input} ids
 * @param {number} rows
 */
export function renumber(ids, rows) {
  const checked = copyIds(ids, rows);
  const wanted = distinct(checked);
  const places = checked.map((id) => positionIn(wanted, id));
  return { wanted, local: input(Type.I32, places, ids.name) };
}
