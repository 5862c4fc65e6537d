// The row formats, and the limits on a table's shape.
import { MAX_DIM } from '../../generated/tables.js';
import { checkChoice, checkInteger, checkLimit } from '../arguments.js';

/** @import { Bits } from '../types/index.js' */

/** For each width: the bytes of scale and bias after a row's codes, and its tensor's type in a file. */
export const FORMATS = {
  8: { trailerBytes: 8, dtype: 'U8' },
  4: { trailerBytes: 4, dtype: 'U8' },
  2: { trailerBytes: 4, dtype: 'U8' },
  16: { trailerBytes: 0, dtype: 'F16' },
  32: { trailerBytes: 0, dtype: 'F32' },
};

const ALL_BITS = /** @type {Bits[]} */ (Object.keys(FORMATS).map(Number));

/** @param {Bits} bits @param {number} dim */
export const codeBytes = (bits, dim) => Math.ceil((dim * bits) / 8);

/** @param {Bits} bits @param {number} dim */
export const rowBytes = (bits, dim) => codeBytes(bits, dim) + FORMATS[bits].trailerBytes;

/** @param {unknown} bits */
export const checkBits = (bits) => checkChoice(bits, ALL_BITS, 'bits');

/** Whether `range` asks for the least error. @param {unknown} range */
export const wantsLeastError = (range = 'minmax') => checkChoice(range, ['minmax', 'mse'], 'range') === 'mse';

/** @param {unknown} dim */
export function checkDim(dim) {
  if (Number.isInteger(dim)) checkLimit(Number(dim), MAX_DIM, 'dim: a row', 'columns');
  return checkInteger(dim, 1, MAX_DIM, 'dim');
}
