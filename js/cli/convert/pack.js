// The two passes over an input's tensors, a piece at a time: one that only measures, and one that writes the output.

import { EmbagError, show, within } from '../../errors.js';
import { tensorValues } from '../../models/contents.js';
import { checkSettings } from '../../tables/formats.js';
import { countUp } from '../../tables/ids.js';
import { Store } from '../../tables/store.js';
import { storeOf, Table } from '../../tables/table.js';
import { writeAt } from '../disk.js';
import { COMPARED_VALUES, floatBuffers, sumSquares } from '../work/kernels.js';
import { elementsOf, originBy, PIECE_BYTES, piecesOf, Reused, readPiece } from '../work/pieces.js';
import { addNeighbours, countQueries, isWorthSearching, newSearches, recallOf, searchPiece } from './recall.js';
import { WIDTHS } from './widths.js';

/** @import { Search } from './recall.js' */
/** @import { OutputTable } from './select.js' */
/** @import { SourceTensor } from '../formats/source.js' */
/** @import { Piece } from '../work/pieces.js' */
/** @import { Workspace } from '../workspace.js' */
/** @import { layOutTables } from '../../files/save.js' */
/** @import { Bits } from '../../types/index.js' */

/**
 * Sums of squares: of the values, and of what packing changed in them.
 * @typedef {{ signal: number, noise: number }} Squares
 */
/**
 * `part` is the place of the piece's tensor among those of its pass.
 * @typedef {{ piece: Piece, part: number }} PieceTask
 */
/** @typedef {Pick<OutputTable, 'name' | 'bits' | 'dim'> & { leastError: boolean }} Packing */

const forPacked = new Reused();

/** The relative error: ‖original − unpacked‖ / ‖original‖. @param {Squares} sums */
const errorOf = ({ signal, noise }) => (noise === 0 ? 0 : Math.sqrt(noise / signal));

const noSquares = () => ({ signal: 0, noise: 0 });

/** @param {Squares} total @param {Squares} part */
function addSquares(total, { signal, noise }) {
  total.signal += signal;
  total.noise += noise;
}

/** A piece of a table, and the tables that are made of it. */
class PieceTables {
  /** @type {Map<Bits, Table>} */
  #tables = new Map();
  #bytes;
  #piece;
  #packing;

  /** @param {Piece} piece @param {Packing} packing */
  constructor(piece, packing) {
    this.#bytes = readPiece(piece);
    this.#piece = piece;
    this.#packing = packing;
  }

  /** Packs the rows or, if they are packed already, checks them. @param {Bits} bits */
  at(bits) {
    const made = this.#tables.get(bits);
    if (made) return made;
    const { dtype, rows, firstRow } = this.#piece;
    const { name, dim, leastError } = this.#packing;
    const [store] = Store.create([{ bits, dim, storedRows: rows }]);
    const table = new Table(store, checkSettings({}, rows));
    this.#tables.set(bits, table);
    const origin = originBy((row) => firstRow + row);
    within(`table ${show(name)}`, () => {
      if (dtype !== 'U8') return store.pack(tensorValues(elementsOf(this.#bytes, dtype), dtype), 0, leastError, origin);
      store.space().set(this.#bytes);
      store.admit(0, rows, origin);
    });
    return table;
  }

  /**
   * Compares the rows with their packed form, a few at a time, while they are still in the cache.
   * @param {Bits} bits
   */
  squaresAt(bits) {
    const { dtype, rows, dim } = this.#piece;
    const sums = noSquares();
    if (dtype === 'U8') return sums;
    const floats = dtype === 'F32' ? elementsOf(this.#bytes, dtype) : undefined;
    const step = Math.floor(COMPARED_VALUES / dim);
    const all = countUp(rows);
    for (let first = 0; first < rows; first += step) {
      const ids = all.subarray(first, first + step);
      const [original, unpacked] = floatBuffers(ids.length * dim);
      if (floats) original.set(floats.subarray(first * dim, (first + step) * dim));
      else this.at(32).gather(ids, { out: original });
      this.at(bits).gather(ids, { out: unpacked });
      sumSquares(original.length, sums);
    }
    return sums;
  }

  dispose() {
    for (const table of this.#tables.values()) table.dispose();
  }
}

/**
 * The squares at each of WIDTHS. A width that overflows has infinite noise.
 * @param {PieceTask & { packing: Packing }} task
 */
export function measurePiece({ piece, part, packing }) {
  const tables = new PieceTables(piece, packing);
  try {
    const sums = WIDTHS.map((bits) => {
      try {
        return tables.squaresAt(bits);
      } catch (error) {
        if (bits === 32 || !(error instanceof EmbagError) || error.code !== 'EMBAG_NOT_FINITE') throw error;
        return { signal: 0, noise: Infinity };
      }
    });
    return { part, length: piece.length, sums };
  } finally {
    tables.dispose();
  }
}

/**
 * Writes a piece to its place in the tensor that starts at `start` in the output. With no `packing`, it is copied.
 * @param {PieceTask & { fd: number, start: number, packing?: Packing, searches: Search[] }} task
 */
export function writePiece({ piece, part, fd, start, packing, searches }) {
  const { length, rows, firstRow } = piece;
  const write = (/** @type {Uint8Array} */ bytes) => writeAt(fd, bytes, start + firstRow * (bytes.length / rows));
  if (!packing) {
    write(readPiece(piece));
    return { part, length, sums: noSquares(), neighbours: [] };
  }
  const tables = new PieceTables(piece, packing);
  try {
    const packed = tables.at(packing.bits);
    const store = storeOf(packed, 'table');
    write(store.export(forPacked.take(store.byteLength), 0));
    const sums = tables.squaresAt(packing.bits);
    const neighbours = searches.map((search) => searchPiece(search, tables.at(32), packed, firstRow));
    return { part, length, sums, neighbours };
  } finally {
    tables.dispose();
  }
}

/**
 * Makes the tensors ready to read, and begins a step over their pieces.
 * @param {string} step
 * @param {{ tensor: SourceTensor, dim?: number }[]} parts
 * @param {Workspace} workspace
 */
async function begin(step, parts, { pool, progress }) {
  const total = parts.reduce((sum, { tensor }) => sum + tensor.byteLength, 0);
  pool.prepare(total / PIECE_BYTES);
  const pieces = [];
  for (const { tensor, dim } of parts) {
    // A piece of a table must be small as float32 too.
    pieces.push([...piecesOf(tensor, await tensor.locate(), dim && Math.ceil(PIECE_BYTES / 4 / dim))]);
  }
  progress.start(step, total);
  return pieces;
}

/** @param {OutputTable} table @param {boolean} leastError @returns {Packing} */
const packingOf = ({ name, bits, dim }, leastError) => ({ name, bits, dim, leastError });

/**
 * Each table's error at each of WIDTHS.
 * @param {OutputTable[]} tables
 * @param {boolean} leastError
 * @param {Workspace} workspace
 */
export async function measureErrors(tables, leastError, workspace) {
  const pieces = await begin('measuring', tables, workspace);
  const tasks = tables.flatMap((table, part) =>
    pieces[part].map((piece) => ({ piece, part, packing: packingOf(table, leastError) })),
  );
  const totals = tables.map(() => WIDTHS.map(noSquares));
  for await (const { part, length, sums } of workspace.pool.map(import.meta.url, measurePiece, tasks)) {
    for (const [width, squares] of sums.entries()) addSquares(totals[part][width], squares);
    workspace.progress.advance(length);
  }
  return totals.map((sums) => sums.map(errorOf));
}

/**
 * Writes the file, and returns the error and the recall of each table.
 * @param {number} fd
 * @param {ReturnType<typeof layOutTables<OutputTable, SourceTensor>>} layout
 * @param {{ leastError: boolean, measuresRecall: boolean }} settings
 * @param {Workspace} workspace
 */
export async function writeTensors(fd, { header, tensors }, { leastError, measuresRecall }, workspace) {
  writeAt(fd, header, 0);
  /** @type {{ tensor: SourceTensor, start: number, table?: OutputTable, dim?: number }[]} */
  const parts = [];
  for (const { part, owner, start } of tensors) {
    if (part === 'mapping') writeAt(fd, /** @type {Int32Array} */ (owner.mapping), start);
    else if (part === 'rows') parts.push({ tensor: owner.tensor, start, table: owner, dim: owner.dim });
    else if (part === 'tensor') parts.push({ tensor: owner, start });
    else if (part === 'field') writeAt(fd, owner(), start);
    else if (owner.labels) writeAt(fd, owner.labels.parts[part], start);
  }

  const pieces = await begin('packing', parts, workspace);
  const searched = parts.map(({ table }) => (measuresRecall && table && isWorthSearching(table) ? table : undefined));
  const queryCount = countQueries(searched.filter((table) => table !== undefined));
  const searches = searched.map((table, part) => (table ? newSearches(table, pieces[part], queryCount) : []));
  const tasks = parts.flatMap(({ start, table }, part) => {
    const packing = table && packingOf(table, leastError);
    return pieces[part].map((piece) => ({ piece, part, fd, start, packing, searches: searches[part] }));
  });
  const totals = parts.map(noSquares);
  for await (const { part, length, sums, neighbours } of workspace.pool.map(import.meta.url, writePiece, tasks)) {
    addSquares(totals[part], sums);
    for (const [i, inPiece] of neighbours.entries()) addNeighbours(searches[part][i], inPiece);
    workspace.progress.advance(length);
  }
  return new Map(
    parts.map(({ table }, part) => [table, { error: errorOf(totals[part]), recall: recallOf(searches[part]) }]),
  );
}
