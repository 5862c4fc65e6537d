// A tensor's bytes as a file holds them, and how to get plain rows from them a piece at a time.

import { DTYPES, widen } from '../../models/contents.js';
import { readInto } from '../disk.js';
import { badInput, showRow } from '../terminal.js';
import { SPACE } from '../text/stretches.js';

/** @import { Origin } from '../../tables/kernels.js' */

/** Whole rows that lie together. @typedef {{ start: number, length: number, rows: number }} Run */

/**
 * Where a tensor's bytes are. Without `runs`, they follow one another from `start`.
 * @typedef {object} Place
 * @property {number} fd
 * @property {number} start
 * @property {Run[]} [runs]
 * @property {'label' | 'dim'} [prefix] what each row of a run follows: a label and a space, or its dim as an int32
 * @property {string} [integers] the type that the file has, where the tensor is those as float32
 * @property {boolean} [isBigEndian]
 * @property {boolean} [isFortran] column after column
 */

/**
 * Enough for any thread to read some rows. `columnStride` is 0 unless the order is Fortran's.
 * @typedef {Run & Omit<Place, 'runs'> & { dtype: string, dim: number, firstRow: number, columnStride: number }} Piece
 */

export const PIECE_BYTES = 2 << 20;
export const DIM_BYTES = 4;
const TILE = 16;

/** @param {string} dtype */
export const elementBytes = (dtype) => Number(DTYPES.get(dtype)?.BYTES_PER_ELEMENT);

/** The bytes of an element in the file. @param {Pick<Piece, 'dtype' | 'integers'>} piece */
const storedSizeOf = ({ dtype, integers }) => elementBytes(integers ?? dtype);

/** A view of bytes, in the array that suits their type. @param {Uint8Array} bytes @param {string} dtype */
export function elementsOf({ buffer, byteOffset, length }, dtype) {
  const type = /** @type {Float32ArrayConstructor} */ (DTYPES.get(dtype));
  return new type(/** @type {ArrayBuffer} */ (buffer), byteOffset, length / type.BYTES_PER_ELEMENT);
}

/**
 * The pieces of a tensor. They depend on the input alone, so sums over them are the same on any number of threads.
 * @param {{ dtype: string, shape: number[], byteLength: number }} tensor
 * @param {Place} place
 * @param {number} [mostRows] for a tensor without runs
 * @returns {Generator<Piece>}
 */
export function* piecesOf({ dtype, shape, byteLength }, { runs, ...place }, mostRows = Infinity) {
  if (byteLength === 0) return;
  const size = elementBytes(dtype);
  const dim = shape.length === 2 && (runs || place.isFortran || shape[1] * size <= PIECE_BYTES) ? shape[1] : 1;
  const rows = byteLength / size / dim;
  const storedSize = storedSizeOf({ ...place, dtype });
  const common = { ...place, dtype, dim, columnStride: place.isFortran ? rows * storedSize : 0 };
  const step = Math.min(Math.ceil(PIECE_BYTES / (dim * size)), mostRows);
  for (let firstRow = 0, i = 0; firstRow < rows; i++) {
    const count = Math.min(step, rows - firstRow);
    const start = place.start + firstRow * storedSize * (place.isFortran ? 1 : dim);
    const run = runs?.[i] ?? { start, length: count * dim * storedSize, rows: count };
    yield { ...common, ...run, firstRow };
    firstRow += run.rows;
  }
}

/** A thread's reusable bytes. */
export class Reused {
  #bytes = Buffer.alloc(0);

  /** @param {number} length */
  take(length) {
    if (length > this.#bytes.length) this.#bytes = Buffer.allocUnsafeSlow(length + (length >> 2));
    return this.#bytes.subarray(0, length);
  }
}

const forRows = new Reused();
const forColumns = new Reused();

/**
 * The piece's rows, little-endian and one after another. They are valid until the next call.
 * @param {Piece} piece
 */
export function readPiece(piece) {
  const size = storedSizeOf(piece);
  let bytes = forRows.take(piece.length);
  if (piece.columnStride) readColumns(piece, size, bytes);
  else readInto(piece.fd, bytes, piece.start);
  if (piece.prefix) bytes = dropPrefixes(bytes, piece, piece.dim * size);
  if (piece.isBigEndian && size > 1) bytes = size === 2 ? bytes.swap16() : size === 4 ? bytes.swap32() : bytes.swap64();
  return piece.integers ? Buffer.from(floatsOfIntegers(bytes, piece.integers).buffer) : bytes;
}

/**
 * Some rows of a piece's tensor, as `readPiece` gives them. They may lie outside the piece unless it is a run.
 * @param {Piece} piece
 * @param {number} firstRow
 * @param {number} rows
 */
export function rowsOf(piece, firstRow, rows) {
  const size = storedSizeOf(piece);
  const [skipped, rowLength] = [firstRow - piece.firstRow, piece.dim * size];
  if (piece.prefix) return readPiece(piece).subarray(skipped * rowLength, (skipped + rows) * rowLength);
  const start = piece.start + skipped * (piece.columnStride ? size : rowLength);
  return readPiece({ ...piece, start, rows, length: rows * rowLength });
}

/** @param {Uint8Array} bytes @param {string} dtype */
function floatsOfIntegers(bytes, dtype) {
  if (elementBytes(dtype) < 8) return new Float32Array(elementsOf(bytes, dtype));
  // Reading the halves apart spares a BigInt for each.
  const [lows, highs] = [elementsOf(bytes, 'U32'), elementsOf(bytes, dtype === 'U64' ? 'U32' : 'I32')];
  const floats = new Float32Array(bytes.length / 8);
  for (let i = 0; i < floats.length; i++) floats[i] = highs[2 * i + 1] * 2 ** 32 + lows[2 * i];
  return floats;
}

/** A view of float32 bytes, or a converted copy of others. @param {Uint8Array} bytes @param {string} dtype */
export function asFloats(bytes, dtype) {
  if (dtype === 'I8') return floatsOfIntegers(bytes, dtype);
  const data = elementsOf(bytes, dtype);
  return dtype === 'F32' ? data : widen('', { dtype, shape: [data.length], data });
}

/** Rows of the input, in the command line's words. @param {(row: number) => number} rowOf @returns {Origin} */
export const originBy = (rowOf) => ({ rowOf, nameRow: showRow, nameBits: (bits) => `--bits ${bits}` });

/**
 * Moves the rows together, over the label or the dim before each.
 * @param {Buffer<ArrayBuffer>} bytes
 * @param {Piece} piece
 * @param {number} rowLength
 */
function dropPrefixes(bytes, { prefix, rows, dim, firstRow }, rowLength) {
  for (let row = 0, at = 0; row < rows; row++, at += rowLength) {
    if (prefix === 'label') while (at < bytes.length && bytes[at++] !== SPACE);
    else if (bytes.readInt32LE(at) === dim) at += DIM_BYTES;
    else throw badInput(`${showRow(firstRow + row)} does not have dim ${dim}, as the first does`);
    bytes.copyWithin(row * rowLength, at, at + rowLength);
  }
  return bytes.subarray(0, rows * rowLength);
}

/**
 * Reads rows that are stored column by column.
 * @param {Piece} piece
 * @param {number} size
 * @param {Buffer<ArrayBuffer>} into
 */
function readColumns({ fd, start, rows, dim, columnStride }, size, into) {
  const type = { 1: Uint8Array, 2: Uint16Array, 4: Int32Array }[size] ?? BigInt64Array;
  // Columns a power of two apart would fight over the same few lines of the cache.
  const spacing = rows + TILE;
  const columns = forColumns.take(TILE * spacing * size);
  const [from, to] = [columns, into].map(({ buffer, length }) => new type(buffer, 0, length / size));
  for (let first = 0; first < dim; first += TILE) {
    const count = Math.min(TILE, dim - first);
    for (let i = 0; i < count; i++) {
      readInto(
        fd,
        columns.subarray(i * spacing * size, (i * spacing + rows) * size),
        start + (first + i) * columnStride,
      );
    }
    transpose(from, spacing, to.subarray(first), dim, rows, count);
  }
}

/**
 * Copies a few columns into their rows, so that each line of the cache is written once.
 * @param {Record<number, number | bigint>} from
 * @param {number} spacing from one column to the next
 * @param {Record<number, number | bigint>} to
 * @param {number} dim
 * @param {number} rows
 * @param {number} count
 */
function transpose(from, spacing, to, dim, rows, count) {
  for (let row = 0; row < rows; row++) {
    for (let at = row * dim, end = at + count, source = row; at < end; at++, source += spacing) to[at] = from[source];
  }
}
