// The tasks that turn a piece of a tensor into bytes of the output.
import { EmbagError, show, within } from '../../errors.js';
import { DTYPES, tensorValues } from '../../models/contents.js';
import { checkSettings, rowBytes } from '../../tables/formats.js';
import { Store } from '../../tables/store.js';
import { Table } from '../../tables/table.js';
import { writeAt } from '../disk.js';
import { floatBuffers, NeighbourSearch, sumSquares } from './kernels.js';
import { elementBytes, Reused, readPiece } from './pieces.js';
import { originBy } from './rows.js';

/** @import { Bits } from '../../types/index.js' */
/** @import { Queries } from '../convert/recall.js' */
/** @import { Piece } from './pieces.js' */

/** Sums of squares: of the values, and of what packing changed in them. @typedef {{ signal: number, noise: number }} Squares */
/** A piece of the table with this name and number. @typedef {{ piece: Piece, name: string, number: number, leastError: boolean }} TablePiece */

/** Rows are packed, unpacked and compared this many values at a time, while they are still in the cache. */
const BATCH_VALUES = 1 << 15;
const forOutput = new Reused();

/**
 * Runs `action` with a way to get a table of each shape, which is freed afterwards.
 * @template T
 * @param {number} dim
 * @param {(tableOf: (bits: Bits, rows: number) => { store: Store, table: Table }) => T} action
 */
function withTables(dim, action) {
  /** @type {Map<string, { store: Store, table: Table }>} */
  const made = new Map();
  try {
    return action((bits, storedRows) => {
      const key = `${bits} ${storedRows}`;
      let entry = made.get(key);
      if (!entry) {
        const [store] = Store.create([{ bits, dim, storedRows }]);
        entry = { store, table: new Table(store, checkSettings({}, storedRows)) };
        made.set(key, entry);
      }
      return entry;
    });
  } finally {
    for (const { table } of made.values()) table.dispose();
  }
}

/** @param {number} firstRow */
const originAt = (firstRow) => originBy((row) => firstRow + row);

/**
 * Packs a piece at some widths, and measures each.
 * @param {TablePiece} task
 * @param {Bits[]} widths
 * @param {Uint8Array} [packed] takes the rows. Without it, a width that overflows has infinite noise instead of failing
 * @param {NeighbourSearch} [search] is shown the rows
 * @returns {Squares[]}
 */
function packRows({ piece, name, leastError }, widths, packed, search) {
  const { dim, dtype } = piece;
  const { buffer, byteOffset } = readPiece(piece);
  const type = /** @type {Float32ArrayConstructor} */ (DTYPES.get(dtype));
  const step = Math.ceil(BATCH_VALUES / dim);
  const sums = widths.map(() => ({ signal: 0, noise: 0 }));

  withTables(dim, (tableOf) => {
    for (let first = 0; first < piece.rows; first += step) {
      const rows = Math.min(step, piece.rows - first);
      const values = new type(buffer, byteOffset + first * dim * elementBytes(dtype), rows * dim);
      const [original, unpacked] = floatBuffers(values.length);
      /** @param {Bits} bits @param {Float32Array} out */
      const roundTrip = (bits, out) => {
        const { store, table } = tableOf(bits, rows);
        const origin = originAt(piece.firstRow + first);
        within(`table ${show(name)}`, () => store.pack(tensorValues(values, dtype), 0, leastError, origin));
        table.unpack({ out });
        return store;
      };
      if (values instanceof Uint16Array || !packed) roundTrip(32, original);
      else original.set(values);

      for (const [i, bits] of widths.entries()) {
        try {
          const store = roundTrip(bits, unpacked);
          if (packed) store.export(packed.subarray(first * store.rowBytes, (first + rows) * store.rowBytes), 0);
          sumSquares(values.length, sums[i]);
          search?.consider(piece.firstRow + first, rows);
        } catch (error) {
          if (packed || !(error instanceof EmbagError) || error.code !== 'EMBAG_NOT_FINITE') throw error;
          sums[i].noise = Infinity;
        }
      }
    }
  });
  return sums;
}

/** @param {TablePiece & { widths: Bits[] }} task */
export function measurePiece(task) {
  return { number: task.number, length: task.piece.length, sums: packRows(task, task.widths) };
}

/**
 * Writes a piece to its place in the tensor that starts at `start` in the output. Floats of a table are packed, rows
 * that are packed already are checked, and any other tensor is copied.
 * @param {{ piece: Piece, fd: number, start: number, table?: Omit<TablePiece, 'piece'> & { bits: Bits, dim: number, queries?: Queries } }} task
 * @returns {{ length: number, number?: number, sums?: Squares, lists?: Float64Array }}
 */
export function writePiece({ piece, fd, start, table }) {
  const { length, rows, firstRow } = piece;
  if (table && piece.dtype !== 'U8') {
    const size = rowBytes(table.bits, table.dim);
    const packed = forOutput.take(rows * size);
    const search = table.queries && new NeighbourSearch(table.queries, table.dim);
    const [sums] = packRows({ ...table, piece }, [table.bits], packed, search);
    writeAt(fd, packed, start + firstRow * size);
    return { length, number: table.number, sums, lists: search?.lists() };
  }

  const bytes = readPiece(piece);
  if (table) {
    withTables(table.dim, (tableOf) => {
      const { store } = tableOf(table.bits, rows);
      store.space().set(bytes);
      within(`table ${show(table.name)}`, () => store.admit(0, rows, originAt(firstRow)));
    });
  }
  writeAt(fd, bytes, start + firstRow * (bytes.length / rows));
  return { length };
}
