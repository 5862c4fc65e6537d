// Changes to a table or an index: set, add, upsert, setFields and remove. All that can fail comes first. The call is
// read, its rows are packed apart from the table, a plan finds and checks its ids, and room is made.
import * as abi from '../../generated/tables.js';
import { checkOptions } from '../arguments.js';
import { EmbagError, mustBe, show } from '../errors.js';
import { heap } from '../wasm/heap.js';
import { own } from '../wasm/instance.js';
import { openWeights, packWeights } from './arrays.js';
import { checkColumns, prepareFields, readColumns } from './fields.js';
import { wantsLeastError } from './formats.js';
import {
  copyIds,
  countUp,
  distinct,
  idsIn,
  idsOf,
  labelsIn,
  lowerBound,
  PRUNED,
  readIds,
  readIdsOfCall,
} from './ids.js';
import { checkCount, encodeLabels, Labels, readLabels } from './labels.js';
import { isMostlyPruned } from './search.js';
import { compact, layOut, withTemporaryStores } from './store.js';

/** @import { Bits, ChangeOptions, Fields } from '../types/index.js' */
/** @import { Input } from './arrays.js' */
/** @import { Columns } from './fields.js' */
/** @import { LabelList } from './labels.js' */
/** @import { Store } from './store.js' */

/**
 * A change, checked. Each of its rows has one of the `ids`, of which `addedIds` are new, in order. Its `labels` are for
 * the `reusedIds` and then for the new ones.
 * @typedef {{ ids: Int32Array, addedIds: number, labels?: LabelList, reusedIds?: number[], columns?: Columns }} Plan
 */
/**
 * A call that has been read. `plan` is given the number of its rows.
 * @typedef {{ leastError: boolean, plan: (store: Store, count: number) => Plan }} ChangeCall
 */

/** A table that runs out of room gets this share more than it needs. */
const GROWTH = 1 / 2;
/** After a removal of more ids than this, the free ones are listed afresh. */
const MAX_INSERTED = 256;

/** @param {Store} store */
export function changeable(store) {
  if (!store.block.arena.isShared) return store;
  throw new EmbagError('EMBAG_OPTION', 'a shared table cannot be changed. Load it without { shared: true }');
}

/**
 * Makes room for a mapping, and for more stored rows and ids.
 * @param {Store} store
 * @param {number} rows
 * @param {number} ids
 */
function makeRoom(store, rows, ids) {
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

/**
 * Gives the ids these rows or, with none, removes theirs.
 * @param {Store} store
 * @param {Int32Array} ids
 * @param {Store} [packed] their rows, unless they are removed
 */
function apply(store, ids, packed) {
  const { kernels, address, layout, searchCache: cache } = store;
  const isMapped = store.isMapped || !packed;
  const keepsNorms = cache && !cache.live && !cache.outside;
  kernels.run('change', abi.writeChange, {
    table: address,
    ids: own(ids),
    rows: own(packed?.space()),
    users: address + layout.users,
    usedRows: store.usedRows ?? 0,
    countsUsers: isMapped && store.usedRows === undefined,
    mappingOffset: layout.mapping,
    norms: address + layout.norms,
    knownNorms: keepsNorms ? cache.known : 0,
  });
  store.isMapped = isMapped;
  store.rows = kernels.words[(address + abi.Table.rows) >>> 2];
  store.storedRows = kernels.words[(address + abi.Table.storedRows) >>> 2];
  if (isMapped) store.usedRows = kernels.field(abi.Change.usedRows);
  if (!keepsNorms || isMostlyPruned(store)) store.searchCache = undefined;
  store.noteChange();
}

// ---- Reading and planning

/**
 * The ids that a call changes, checked.
 * @param {Input} given
 * @param {Store} store
 * @param {string} owner
 */
function idsToChange(given, store, owner) {
  const { labels, rows } = store;
  const ids = copyIds(idsIn(given, store), rows);
  const position = labels ? ids.findIndex((id) => labels.isForgotten(id)) : -1;
  if (position < 0) return ids;
  const message = `ids[${position}], ${ids[position]}, was removed, and has no label for ${owner} to keep. Use upsert`;
  throw new EmbagError('EMBAG_ID', message, { position });
}

/** @param {unknown} given @param {ChangeOptions | undefined} options @returns {ChangeCall} */
export function readSetCall(given, options) {
  const { range } = checkOptions(options, ['range'], 'set');
  const listed = readIds(given, 'ids', 'the rows');
  /** @type {ChangeCall['plan']} */
  function plan(store, count) {
    const ids = idsToChange(listed, store, 'set');
    if (count !== ids.length) throw mustBe('the number of rows', `${ids.length}, one for each id`, count);
    return { ids, addedIds: 0 };
  }
  return { leastError: wantsLeastError(range), plan };
}

/** Refuses labels that the table has, or that come twice. @param {LabelList} labels @param {Store} store */
function checkNew(labels, store) {
  const found = store.labels?.find(labels);
  const seen = new Set();
  for (let position = 0; position < labels.length; position++) {
    const isThere = found !== undefined && found[position] !== abi.UNKNOWN;
    const isRepeated = seen.has(`${labels[position]}`);
    seen.add(`${labels[position]}`);
    if (!isThere && !isRepeated) continue;
    const problem = isThere ? 'is in the table already' : 'is given twice';
    const message = `labels[${position}], ${show(labels[position])}, ${problem}. To replace a label's row, use upsert`;
    throw new EmbagError('EMBAG_NAME', message, { position });
  }
}

/** @param {(ChangeOptions & { labels?: unknown, fields?: Fields }) | undefined} options @returns {ChangeCall} */
export function readAddCall(options) {
  const { labels: given, fields, range } = checkOptions(options, ['labels', 'fields', 'range'], 'add');
  const labels = given === undefined ? undefined : readLabels(given, 'labels');
  const columns = readColumns(fields);
  /** @type {ChangeCall['plan']} */
  function plan(store, count) {
    if (store.labels && !labels) throw new EmbagError('EMBAG_OPTION', 'the table has labels, so add needs them');
    if (!store.labels && labels && store.rows > 0) {
      throw new EmbagError('EMBAG_OPTION', 'the table has no labels, so add takes none');
    }
    if (labels) checkNew(checkCount(labels, count), store);
    const ids = countUp(count, store.rows);
    return { ids, addedIds: count, labels, columns: checkColumns(columns, count, store.fields) };
  }
  return { leastError: wantsLeastError(range), plan };
}

/**
 * The ids with neither a row nor a label, ascending. No search returns the padding id, so it is never free.
 * @param {Store} store
 */
function listFreeIds(store) {
  const { labels, settings } = store;
  const mapping = store.mapping();
  const ids = [];
  for (let id = 0; id < mapping.length; id++) {
    if (mapping[id] === PRUNED && id !== settings.paddingIndex && labels?.isForgotten(id)) ids.push(id);
  }
  return ids;
}

/** @param {unknown} given @param {(ChangeOptions & { fields?: Fields }) | undefined} options @returns {ChangeCall} */
export function readUpsertCall(given, options) {
  const { fields, range } = checkOptions(options, ['fields', 'range'], 'upsert');
  const labels = readLabels(given, 'labels');
  const columns = readColumns(fields);
  /** @type {ChangeCall['plan']} */
  function plan(store, count) {
    if (store.rows > 0) labelsIn(store, 'upsert');
    checkCount(labels, count);
    checkColumns(columns, count, store.fields);
    const ids = /** @type {Int32Array} */ (idsOf(readIdsOfCall(labels, { missing: abi.UNKNOWN }), store));
    store.freeIds ??= listFreeIds(store);
    const free = store.freeIds;
    /** @type {Map<string, number>} */
    const newIds = new Map();
    const newLabels = [];
    for (let i = 0; i < count; i++) {
      if (ids[i] !== abi.UNKNOWN) continue;
      const key = `${labels[i]}`;
      if (!newIds.has(key)) {
        const { size } = newIds;
        newIds.set(key, free[size] ?? store.rows + size - free.length);
        newLabels.push(labels[i]);
      }
      ids[i] = /** @type {number} */ (newIds.get(key));
    }
    const reusedIds = [...newIds.values()].slice(0, free.length);
    return { ids, addedIds: newIds.size - reusedIds.length, labels: newLabels, reusedIds, columns };
  }
  return { leastError: wantsLeastError(range), plan };
}

// ---- Making a change

/**
 * Carries out a plan, and returns its ids.
 * @param {Store} store
 * @param {Plan} plan
 * @param {Store} packed the rows
 * @param {() => void} [beforeWriting] is called once nothing can fail
 */
export function commit(store, plan, packed, beforeWriting) {
  const { ids, addedIds, labels = [], reusedIds = [], columns = new Map() } = plan;
  makeRoomFor(store, plan);
  // A stream that is saving the table must stop even if this fails, since fields may have been packed anew.
  store.noteChange();
  const writeFields = prepareFields(store.fields, store.rows + addedIds, ids, columns);
  if (labels.length > 0 && store.labels) store.labels.add(labels, reusedIds);
  else if (labels.length > 0) store.labels = Labels.from(encodeLabels(labels));

  beforeWriting?.();
  apply(store, ids, packed);
  writeFields();
  store.freeIds?.splice(0, reusedIds.length);
  return ids;
}

/** Only an id without a row of its own takes a new one. @param {Store} store @param {Plan} plan */
export function makeRoomFor(store, { ids, addedIds }) {
  const withoutRows = store.isMapped ? Math.min(ids.length - addedIds, store.rows - (store.usedRows ?? 0)) : 0;
  if (store.isMapped || addedIds > 0) makeRoom(store, withoutRows + addedIds, addedIds);
}

/**
 * Makes a change to a table.
 * @param {ChangeCall} call
 * @param {unknown} rows
 * @param {{ bits: Bits, dim: number }} format
 * @param {() => Store} getStore is called once the rows have been read
 */
export function change({ leastError, plan }, rows, { bits, dim }, getStore) {
  const weights = openWeights(rows, dim, 'rows');
  return withTemporaryStores([{ bits, dim, storedRows: weights.storedRows }], ([packed]) => {
    packWeights(weights, packed, leastError);
    const store = changeable(getStore());
    const planned = plan(store, packed.rows);
    if (packed.rows > 0) commit(store, planned, packed);
    return planned.ids;
  });
}

/**
 * Replaces the ids' values of some fields.
 * @param {Store} store
 * @param {Input} given
 * @param {Columns} columns
 */
export function setFields(store, given, columns) {
  const ids = idsToChange(given, store, 'setFields');
  checkColumns(columns, ids.length, store.fields);
  if (ids.length === 0) return;
  store.noteChange();
  prepareFields(store.fields, store.rows, ids, columns)();
}

/**
 * @param {Store} store
 * @param {Input} given
 * @param {(ids: Int32Array) => void} [beforeWriting] is called once nothing can fail
 */
export function remove(store, given, beforeWriting) {
  const ids = distinct(copyIds(idsIn(given, store), store.rows));
  if (ids.length === 0) return;
  makeRoom(store, 0, 0);
  store.labels?.forget(ids);

  beforeWriting?.(ids);
  apply(store, ids);
  for (const field of store.fields.values()) field.clear(ids);
  if (ids.length > MAX_INSERTED) store.freeIds = undefined;
  const { freeIds } = store;
  if (!freeIds) return;
  for (const id of ids) {
    const position = lowerBound(freeIds, id);
    if (id !== store.settings.paddingIndex && freeIds[position] !== id) freeIds.splice(position, 0, id);
  }
}
