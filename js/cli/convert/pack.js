// The two passes over an input's tensors, a piece at a time: one that only measures, and one that writes the output.

import { EmbagError, show, within } from '../../errors.js';
import { tensorValues } from '../../models/contents.js';
import { countUp } from '../../tables/ids.js';
import { Store } from '../../tables/store.js';
import { storeOf, Table } from '../../tables/table.js';
import { writeAt } from '../disk.js';
import { totalBytes } from '../formats/source.js';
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
    const table = new Table(store);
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
 * @param {{ piece: Piece, packing: Packing }} task
 */
export function measurePiece({ piece, packing }) {
  const tables = new PieceTables(piece, packing);
  try {
    return WIDTHS.map((bits) => {
      try {
        return tables.squaresAt(bits);
      } catch (error) {
        if (bits === 32 || !(error instanceof EmbagError) || error.code !== 'EMBAG_NOT_FINITE') throw error;
        return { signal: 0, noise: Infinity };
      }
    });
  } finally {
    tables.dispose();
  }
}

/**
 * Writes a piece to its place in the tensor that starts at `start` in the output. With no `packing`, it is copied.
 * @param {{ piece: Piece, fd: number, start: number, packing?: Packing, searches: Search[] }} task
 */
export function writePiece({ piece, fd, start, packing, searches }) {
  const { rows, firstRow } = piece;
  const write = (/** @type {Uint8Array} */ bytes) => writeAt(fd, bytes, start + firstRow * (bytes.length / rows));
  if (!packing) {
    write(readPiece(piece));
    return { sums: noSquares(), neighbours: [] };
  }
  const tables = new PieceTables(piece, packing);
  try {
    const packed = tables.at(packing.bits);
    const store = storeOf(packed, 'table');
    write(store.export(forPacked.take(store.byteLength), 0));
    const sums = tables.squaresAt(packing.bits);
    const neighbours = searches.map((search) => searchPiece(search, tables.at(32), packed, firstRow));
    return { sums, neighbours };
  } finally {
    tables.dispose();
  }
}

/**
 * Makes the tensors ready to read, and cuts each into pieces.
 * @param {{ tensor: SourceTensor, dim?: number }[]} parts
 * @param {Workspace} workspace
 */
async function cutUp(parts, { pool }) {
  pool.prepare(totalBytes(parts.map(({ tensor }) => tensor)) / PIECE_BYTES);
  const pieces = [];
  for (const { tensor, dim } of parts) {
    // A piece of a table must be small as float32 too.
    pieces.push([...piecesOf(tensor, await tensor.locate(), dim && Math.ceil(PIECE_BYTES / 4 / dim))]);
  }
  return pieces;
}

/**
 * Runs a task on each piece of each tensor, and gives each result with the place of its tensor.
 * @template {{ piece: Piece }} Input
 * @template Result
 * @param {string} step
 * @param {(input: Input) => Result} task
 * @param {Input[][]} inputs
 * @param {Workspace} workspace
 * @returns {AsyncGenerator<[part: number, result: Result]>}
 */
async function* runPass(step, task, inputs, { pool, progress }) {
  const all = inputs.flat();
  const parts = inputs.flatMap((ofPart, part) => ofPart.map(() => part));
  progress.start(
    step,
    all.reduce((sum, { piece }) => sum + piece.length, 0),
  );
  let done = 0;
  for await (const result of pool.map(import.meta.url, task, all)) {
    progress.advance(all[done].piece.length);
    yield [parts[done++], result];
  }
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
  const pieces = await cutUp(tables, workspace);
  const tasks = tables.map((table, part) =>
    pieces[part].map((piece) => ({ piece, packing: packingOf(table, leastError) })),
  );
  const totals = tables.map(() => WIDTHS.map(noSquares));
  for await (const [part, sums] of runPass('measuring', measurePiece, tasks, workspace)) {
    for (const [width, squares] of sums.entries()) addSquares(totals[part][width], squares);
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

  const pieces = await cutUp(parts, workspace);
  const searched = parts.map(({ table }) => (measuresRecall && table && isWorthSearching(table) ? table : undefined));
  const queryCount = countQueries(searched.filter((table) => table !== undefined));
  const searches = searched.map((table, part) => (table ? newSearches(table, pieces[part], queryCount) : []));
  const tasks = parts.map(({ start, table }, part) => {
    const packing = table && packingOf(table, leastError);
    return pieces[part].map((piece) => ({ piece, fd, start, packing, searches: searches[part] }));
  });
  const totals = parts.map(noSquares);
  for await (const [part, { sums, neighbours }] of runPass('packing', writePiece, tasks, workspace)) {
    addSquares(totals[part], sums);
    for (const [i, inPiece] of neighbours.entries()) addNeighbours(searches[part][i], inPiece);
  }
  return new Map(
    parts.map(({ table }, part) => [table, { error: errorOf(totals[part]), recall: recallOf(searches[part]) }]),
  );
}
