// The vectors that a caller gives, as pieces for tasks on this thread.
import { EmbagError } from '../errors.js';
import { copyFields } from '../tables/fields.js';
import { PRUNED } from '../tables/ids.js';
import { floats } from '../tables/inputs.js';
import { storeOf, Table } from '../tables/table.js';
import { checkWhole, openWeights } from '../tables/weights.js';

/** @import { Origin } from '../tables/faults.js' */
/** @import { Fields } from '../tables/fields.js' */
/** @import { Input } from '../tables/inputs.js' */
/** @import { LabelParts } from '../tables/labels.js' */
/** @import * as Public from '../types/index.js' */

/** @typedef {{ firstRow: number, rows: number }} Piece */
/**
 * `ids` has the id of each row, and `idCount` counts those without a row too. `fields` makes new ones.
 * @typedef {{ dim: number, ids: Int32Array, idCount: number, pieces: Piece[], labels?: () => LabelParts | undefined,
 *   fields?: () => Fields, read: (piece: Piece) => [Input, Origin] }} Vectors
 */

const PIECE_FLOATS = 1 << 19;
const MOST_PIECE_ROWS = 2048;

export const countUp = (/** @type {number} */ count, first = 0) => new Int32Array(count).map((_, i) => first + i);

/**
 * So many distinct numbers below `total`, in order: one from each equal stretch, and the same every time.
 * @param {number} count
 * @param {number} total
 */
export function spread(count, total, phase = 0) {
  const startOf = (/** @type {number} */ stretch) => Math.floor((stretch * total) / count);
  // Steps of the golden ratio fall in with no period that the rows may have.
  return new Int32Array(count).map((_, i) => startOf(i) + ((phase + 0.618034 * i) % 1) * (startOf(i + 1) - startOf(i)));
}

/**
 * @param {Public.Table} table which has the ids and the labels
 * @param {Pick<Public.Table, 'dim' | 'gather'>} owner gives the rows: the table, or the index that it belongs to
 * @param {string} name
 */
function openStored(table, owner, name) {
  const store = storeOf(table, name);
  const { changes } = store;
  const mapping = store.mapping();
  const ids = countUp(table.rows).filter((id) => mapping[id] !== PRUNED && id !== table.paddingIndex);
  function unchanged() {
    if (storeOf(table, name).changes === changes) return store;
    throw new EmbagError('EMBAG_CHANGED', `${name} was changed while its index was being built`);
  }
  /** @type {(first: number, end: number) => Input} */
  const read = (first, end) => unchanged() && floats(owner.gather(ids.subarray(first, end)), name);
  const labels = () => unchanged().labels?.parts;
  return { dim: owner.dim, ids, idCount: table.rows, read, labels, fields: () => copyFields(unchanged().fields) };
}

/**
 * @param {any} given
 * @param {unknown} givenDim
 * @param {string} name
 */
function openFloats(given, givenDim, name) {
  const { dim, storedRows, read } = openWeights(given, givenDim, name);
  /** @type {(first: number, end: number) => Input} */
  const view = (first, end) => checkWhole(floats(given.subarray(first * dim, end * dim), name), (end - first) * dim);
  return { dim, ids: countUp(storedRows), idCount: storedRows, read: ArrayBuffer.isView(given) ? view : read };
}

/**
 * @param {any} given
 * @param {unknown} givenDim
 * @param {string} name
 * @param {Public.Table} [table] that of `given`, if it is an index
 * @returns {Vectors}
 */
export function openVectors(given, givenDim, name, table = given instanceof Table ? given : undefined) {
  const opened = table ? openStored(table, given, name) : openFloats(given, givenDim, name);
  const { dim, ids, read } = opened;
  if ((givenDim ?? dim) !== dim) throw new EmbagError('EMBAG_ARGUMENT', `${name} has dim ${dim}, not ${givenDim}`);
  const step = Math.min(Math.ceil(PIECE_FLOATS / dim), MOST_PIECE_ROWS);
  const pieces = Array.from({ length: Math.ceil(ids.length / step) }, (_, i) => ({
    firstRow: i * step,
    rows: Math.min(step, ids.length - i * step),
  }));
  return {
    ...opened,
    pieces,
    read: ({ firstRow, rows }) => [read(firstRow, firstRow + rows), { rowOf: (row) => ids[firstRow + row] }],
  };
}
