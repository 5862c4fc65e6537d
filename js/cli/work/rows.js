// The rows of a piece as float32, whatever the file holds.
import { DTYPES, widen } from '../../models/contents.js';
import { gather } from '../../tables/lookups.js';
import { withNewStore } from '../../tables/store.js';
import { elementBytes, Reused, readPiece, rowsOf } from './pieces.js';

/** @import { Origin } from '../../tables/kernels.js' */
/** @import { Bits } from '../../types/index.js' */
/** @import { Piece } from './pieces.js' */

/**
 * Some of the vectors of an index, which `firstRow` and `rows` count.
 * @typedef {object} VectorPiece
 * @property {number} firstRow
 * @property {number} rows
 * @property {Piece} stored where they are in the file
 * @property {Int32Array} [listed] their rows in the tensor, unless they are all the rows of `stored`, in order
 * @property {{ bits: Bits, dim: number }} format for rows that are packed
 */

const forListed = new Reused();

/** Rows of the input, in the command line's words. @param {(row: number) => number} rowOf @returns {Origin} */
export const originBy = (rowOf) => ({
  rowOf,
  nameRow: (row) => `row ${row} (counting from 0)`,
  nameBits: (bits) => `--bits ${bits}`,
});

/** @param {VectorPiece} piece */
export const originOf = ({ stored, listed }) => originBy((row) => listed?.[row] ?? stored.firstRow + row);

/** A view of float32 bytes, or a converted copy of others. @param {Uint8Array} bytes @param {string} dtype */
export function asFloats({ buffer, byteOffset, length }, dtype) {
  const type = /** @type {Float32ArrayConstructor} */ (DTYPES.get(dtype));
  const data = new type(/** @type {ArrayBuffer} */ (buffer), byteOffset, length / elementBytes(dtype));
  if (dtype === 'F32') return data;
  return dtype === 'I8' ? new Float32Array(data) : widen('', { dtype, shape: [data.length], data });
}

/** Reads each stretch of neighbouring rows at once. @param {Piece} stored @param {Int32Array} listed */
function readListed(stored, listed) {
  const size = stored.dim * elementBytes(stored.dtype);
  const bytes = forListed.take(listed.length * size);
  for (let first = 0, end = 1; first < listed.length; first = end++) {
    while (listed[end] === listed[end - 1] + 1) end++;
    bytes.set(rowsOf(stored, listed[first], end - first), first * size);
  }
  return bytes;
}

/** They are valid until the next piece is read. @param {VectorPiece} piece */
export function readVectors(piece) {
  const { stored, listed, rows, format } = piece;
  const bytes = listed ? readListed(stored, listed) : readPiece(stored);
  if (stored.dtype !== 'U8') return asFloats(bytes, stored.dtype);
  return withNewStore({ ...format, storedRows: rows }, (store) => {
    store.space().set(bytes);
    store.admit(0, rows, originOf(piece));
    const values = gather(undefined, undefined, store);
    store.release();
    return values;
  });
}
