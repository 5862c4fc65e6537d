// A table of an input as the vectors of an index, and the threads as the runner of its build.
// The vectors stay in the file, and each task reads its own.
import '../../search/index.js';
import { isRecord } from '../../arguments.js';
import { TASKS } from '../../search/build.js';
import { floats } from '../../tables/arrays.js';
import { countUp, PRUNED } from '../../tables/ids.js';
import { gather } from '../../tables/lookups.js';
import { withTemporaryStores } from '../../tables/store.js';
import { showCount } from '../terminal.js';
import { collectAll, collectYoung } from '../work/garbage.js';
import { asFloats, elementBytes, originBy, piecesOf, Reused, readPiece, rowsOf } from '../work/pieces.js';

/** @import { OutputTable } from './select.js' */
/** @import { Piece } from '../work/pieces.js' */
/** @import { Workspace } from '../workspace.js' */
/** @import { Runner } from '../../search/build.js' */
/** @import { Bits } from '../../types/index.js' */

/**
 * Some of the vectors of an index, which `firstRow` and `rows` count.
 * @typedef {object} VectorPiece
 * @property {number} firstRow
 * @property {number} rows
 * @property {Piece} stored where they are in the file
 * @property {Int32Array} [listed] their rows in the tensor, unless they are all the rows of `stored`, in order
 * @property {{ bits: Bits, dim: number }} format for rows that are packed
 */

/** A task holds several padded float32 copies of its rows, so narrow rows too come only this many at a time. */
const MAX_PIECE_ROWS = 2048;
/** A build reads each piece twice. */
const TASKS_PER_PIECE = 2;

const forListed = new Reused();

/**
 * The ids that have a row, but for the padding, and pieces that hold their rows in that order.
 * @param {OutputTable} table
 */
export async function indexVectorsOf({ tensor, bits, dim, storedRows, mapping, paddingIndex }) {
  const idCount = mapping?.length ?? storedRows;
  const ids = countUp(idCount).filter((id) => mapping?.[id] !== PRUNED && id !== paddingIndex);
  const stretches = [...piecesOf(tensor, await tensor.locate(), MAX_PIECE_ROWS)];
  /** @type {VectorPiece[]} */
  const pieces = [];
  let firstRow = 0;
  /** @param {VectorPiece['stored']} stored @param {Int32Array} [listed] */
  function add(stored, listed) {
    const rows = listed?.length ?? stored.rows;
    if (rows > 0) pieces.push({ firstRow, rows, stored, listed, format: { bits, dim } });
    firstRow += rows;
  }

  if (mapping) {
    // Only formats whose rows are evenly spaced can hold a mapping, so the first piece leads to any row.
    const [start] = stretches;
    const rowsFrom = (/** @type {number} */ first) => ids.subarray(first, first + start.rows).map((id) => mapping[id]);
    while (firstRow < ids.length) add(start, rowsFrom(firstRow));
  } else {
    for (const stored of stretches) {
      const place = (paddingIndex ?? -1) - stored.firstRow;
      const hasPadding = place >= 0 && place < stored.rows;
      add(stored, hasPadding ? ids.slice(firstRow, firstRow + stored.rows - 1) : undefined);
    }
  }
  return { dim, ids, idCount, pieces };
}

/** @param {VectorPiece} piece */
const originOf = ({ stored, listed }) => originBy((row) => listed?.[row] ?? stored.firstRow + row);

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
function readVectors(piece) {
  const { stored, listed, rows, format } = piece;
  const bytes = listed ? readListed(stored, listed) : readPiece(stored);
  if (stored.dtype !== 'U8') return asFloats(bytes, stored.dtype);
  return withTemporaryStores([{ ...format, storedRows: rows }], ([store]) => {
    store.space().set(bytes);
    store.admit(0, rows, originOf(piece));
    return gather(undefined, undefined, store);
  });
}

/** @param {{ name: keyof typeof TASKS, task: { piece?: VectorPiece } }} input @returns {any} */
export function runIndexTask({ name, task }) {
  collectYoung();
  const run = /** @type {(...given: any[]) => unknown} */ (TASKS[name]);
  const { piece } = task;
  return piece ? run(task, floats(readVectors(piece), 'vectors'), originOf(piece)) : run(task);
}

/** @param {Uint8Array} bytes */
function sharedCopy(bytes) {
  const copy = new Uint8Array(new SharedArrayBuffer(bytes.length));
  copy.set(bytes);
  return copy;
}

/**
 * Makes tasks cheap to send. A message copies the whole buffer behind each view, so a part of a buffer is cut out
 * first, and bytes that task after task has, such as the centroids, move to shared memory.
 * @param {Iterable<object>} tasks
 * @returns {Generator<any>}
 */
function* forSending(tasks) {
  /** @type {WeakMap<Uint8Array, Uint8Array | undefined>} */
  const seen = new WeakMap();
  /** @param {unknown} value @returns {unknown} */
  function lighten(value) {
    if (value instanceof Uint8Array) {
      const shared = seen.has(value) ? (seen.get(value) ?? sharedCopy(value)) : undefined;
      seen.set(value, shared);
      return shared ?? (value.length < value.buffer.byteLength ? value.slice() : value);
    }
    if (ArrayBuffer.isView(value) || !isRecord(value)) return value;
    return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, lighten(field)]));
  }
  for (const task of tasks) yield lighten(task);
}

/** @param {Runner['vectors']} vectors @param {Workspace} workspace @returns {Runner} */
export function runnerOf(vectors, workspace) {
  const { pool, progress } = workspace;
  pool.prepare(TASKS_PER_PIECE * vectors.pieces.length);
  /** @type {number | undefined} */
  let reported;
  return {
    vectors,
    map(name, tasks) {
      // What the last step held, such as the training sample, must not add to this one.
      collectAll();
      function* inputs() {
        for (const task of forSending(tasks)) yield { name, task };
      }
      return pool.map(import.meta.url, runIndexTask, inputs());
    },
    async report(done, total) {
      if (reported === undefined) progress.start('indexing', total, showCount(vectors.ids.length, 'row'));
      const step = done - (reported ?? 0);
      reported = done;
      await workspace.advance(step);
    },
  };
}
