// Rows of floats as callers give them, flat or nested.
import { Type } from '../../generated/bridge.js';
import { EmbagError, mustBe } from '../errors.js';
import { checkDim } from './formats.js';
import { floatList, floats, isNested, nested } from './inputs.js';

/** @import { Input } from './inputs.js' */
/** @import { Store } from './store.js' */

/** Plain arrays are converted this many values at a time, so that no second copy of them is held. */
const PIECE_VALUES = 1 << 15;

/**
 * @param {string} name
 * @param {number} length
 * @param {number} rowLength
 * @param {string} why
 */
export function countRows(name, length, rowLength, why) {
  if (length % rowLength !== 0) throw mustBe(`the length of ${name}`, `a multiple of ${rowLength} (${why})`, length);
  return length / rowLength;
}

/**
 * The weights' shape, and a way to read some rows of them.
 * @param {unknown} weights
 * @param {unknown} givenDim
 * @param {string} name
 * @returns {{ dim: number, storedRows: number, step: number, read: (first: number, end: number) => Input }}
 */
export function openWeights(weights, givenDim, name) {
  if (!isNested(weights)) {
    const list = floatList(weights, name);
    const dim = checkDim(givenDim);
    const storedRows = countRows(name, list.length, dim, 'dim');
    if (ArrayBuffer.isView(list)) {
      const values = floats(list, name);
      return { dim, storedRows, step: storedRows, read: () => values };
    }
    const read = (/** @type {number} */ first, /** @type {number} */ end) =>
      checkWhole(floats(list.slice(first * dim, end * dim), name), (end - first) * dim);
    return { dim, storedRows, step: Math.ceil(PIECE_VALUES / dim), read };
  }

  const dim = checkDim(givenDim === undefined ? floatList(weights[0], `${name}[0]`).length : givenDim);
  const read = (/** @type {number} */ first, /** @type {number} */ end) => {
    const rows = nested(Type.F32, weights.slice(first, end), name, (row) => `${name}[${first + row}]`);
    const wrong = rows.lengths.findIndex((length) => length !== dim);
    if (wrong < 0) return checkWhole(rows, (end - first) * dim);
    throw mustBe(`row ${first + wrong} of ${name}`, `${dim} numbers`, rows.given[wrong], undefined, {
      row: first + wrong,
    });
  };
  return { dim, storedRows: weights.length, step: Math.ceil(PIECE_VALUES / dim), read };
}

/** Rows that were never written would show another table's bytes. @param {Input} piece @param {number} length */
export function checkWhole(piece, length) {
  if (piece.length === length) return piece;
  throw new EmbagError('EMBAG_ARGUMENT', `${piece.name} changed its length while the call read its arguments`);
}

/** @param {ReturnType<typeof openWeights>} weights @param {Store} store @param {boolean} leastError */
export function packWeights({ storedRows, step, read }, store, leastError) {
  for (let first = 0; first < storedRows; first += step) {
    store.pack(read(first, Math.min(first + step, storedRows)), first, leastError);
  }
}
