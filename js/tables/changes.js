// Table.set, add and remove. All that can fail comes first: new rows are packed apart from the table, and room is made.
import { Type_I32, Type_U8 } from '../../generated/bridge.js';
import * as abi from '../../generated/tables.js';
import { allocate } from '../arguments.js';
import { EmbagError, mustBe } from '../errors.js';
import { hostArray } from '../wasm/arrays.js';
import { heap } from '../wasm/heap.js';
import { wantsLeastError } from './formats.js';
import { copyIds } from './ids.js';
import { checkCount } from './label-lists.js';
import { compact } from './prune.js';
import { isMostlyPruned } from './search-cache.js';
import { layOut, withNewStore } from './store.js';
import { openWeights, packWeights } from './weights.js';

/** @import { Bits } from '../types/index.js' */
/** @import { Input } from './inputs.js' */
/** @import { LabelList } from './label-lists.js' */
/** @import { Store } from './store.js' */

/** A table that runs out of room gets this share more than it needs. */
const GROWTH = 1 / 2;

/**
 * Runs `action` with a store of the caller's rows.
 * @template T
 * @param {unknown} rows
 * @param {unknown} range
 * @param {{ bits: Bits, dim: number }} format
 * @param {(packed: Store) => T} action
 */
export function withPackedRows(rows, range, { bits, dim }, action) {
  const leastError = wantsLeastError(range);
  const weights = openWeights(rows, dim, 'rows');
  return withNewStore({ bits, dim, storedRows: weights.storedRows }, (packed) => {
    packWeights(weights, packed, leastError);
    const result = action(packed);
    packed.release();
    return result;
  });
}

/** @param {Store} store */
export function changeable(store) {
  if (!store.block.arena.isShared) return store;
  throw new EmbagError('EMBAG_OPTION', 'a shared table cannot be changed. Load it without { shared: true }');
}

/** Makes room for a mapping, and for more stored rows and ids. @param {Store} store @param {number} rows @param {number} ids */
export function makeRoom(store, rows, ids) {
  const { bits, dim, rowBytes, layout: old } = store;
  if (store.storedRows + rows <= old.mostRows && store.rows + ids <= old.mostIds) return;
  const { storedRows, block: oldBlock } = compact(store);
  const layout = layOut({ bits, dim, storedRows: storedRows + rows, mappedIds: store.rows + ids }, GROWTH);
  if (!layout.mostIds) throw new EmbagError('EMBAG_LIMIT', 'the table is too close to 4 GiB to be changed');
  const [block] = heap.allocate([layout.size], { near: oldBlock.arena });
  block.bytes().set(oldBlock.bytes(0, old.data + storedRows * rowBytes + abi.TABLE_SLACK));
  block.bytes(layout.mapping).set(oldBlock.bytes(old.mapping, store.mapping().byteLength));
  heap.free(oldBlock);
  heap.moves++;
  Object.assign(store, { block, layout, usedRows: undefined, searchCache: undefined }).writeStruct();
}

/** @param {Store} store @param {Int32Array} ids @param {Store} [packed] their rows, unless they are removed */
function apply(store, ids, packed) {
  const { kernels, address, layout, searchCache: cache } = store;
  const isMapped = store.isMapped || !packed;
  const keepsNorms = cache && !cache.live && !cache.outside;
  kernels.run('change', abi.writeChange, {
    table: address,
    ids: hostArray(Type_I32, ids.length, ids),
    rows: packed && hostArray(Type_U8, packed.byteLength, packed.space()),
    users: address + layout.users,
    usedRows: store.usedRows ?? 0,
    countsUsers: isMapped && store.usedRows === undefined,
    mappingOffset: layout.mapping,
    norms: address + layout.norms,
    knownNorms: keepsNorms ? cache.known : 0,
  });
  store.isMapped = isMapped;
  store.rows = kernels.words[(address + abi.Table_rows) >>> 2];
  store.storedRows = kernels.words[(address + abi.Table_storedRows) >>> 2];
  if (isMapped) store.usedRows = kernels.field(abi.Change_usedRows);
  if (!keepsNorms || isMostlyPruned(store)) store.searchCache = undefined;
  store.noteChange();
}

/** The ids of a `set` of so many rows, checked. @param {Store} store @param {Input} given @param {number} rows */
export function idsToSet(store, given, rows) {
  const ids = copyIds(given, store.rows);
  if (rows !== ids.length) throw mustBe('the number of rows', `${ids.length}, one for each id`, rows);
  return ids;
}

/** Only an id without a row of its own takes a new one. @param {Store} store @param {number} count of ids */
export function makeRoomToSet(store, count) {
  if (store.isMapped) makeRoom(store, Math.min(count, store.rows - (store.usedRows ?? 0)), 0);
}

/** @param {Store} store @param {Input} given @param {Store} packed */
export function set(store, given, packed) {
  const ids = idsToSet(store, given, packed.rows);
  if (ids.length === 0) return;
  makeRoomToSet(store, ids.length);
  apply(store, ids, packed);
}

/** @param {Store} store @param {LabelList | undefined} labels @param {number} rows how many are to be added */
export function checkAddedLabels(store, labels, rows) {
  if (!labels !== !store.labels) {
    throw new EmbagError(
      'EMBAG_OPTION',
      `the table has ${labels ? 'no labels, so add takes none' : 'labels, so add needs them'}`,
    );
  }
  if (labels) checkCount(labels, rows);
}

/** @param {Store} store @param {Store} packed @param {LabelList | undefined} labels */
export function add(store, packed, labels) {
  checkAddedLabels(store, labels, packed.rows);
  const ids = allocate(Int32Array, packed.rows).map((_, i) => store.rows + i);
  if (ids.length === 0) return ids;
  makeRoom(store, ids.length, ids.length);
  if (labels) store.labels?.add(labels);
  apply(store, ids, packed);
  return ids;
}

/** @param {Store} store @param {Input} given */
export function remove(store, given) {
  const ids = copyIds(given, store.rows);
  if (ids.length === 0) return;
  makeRoom(store, 0, 0);
  store.labels?.forget(ids);
  apply(store, ids);
}
