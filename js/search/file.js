// An index's file, which docs/file-format.md describes: a model of two tables and two tensors. A loaded index and a
// remote one are checked, and brought up to date, by the same functions.
import { MAX_INDEX_DIM, MAX_LISTS, TAG_BYTES } from '../../generated/search.js';
import { allocate, checkChoice, checkFlag, checkInteger } from '../arguments.js';
import { mustBe, within } from '../errors.js';
import { INDEX_KEY } from '../files/manifest.js';
import { planFile } from '../files/save.js';
import { nextTask } from '../files/sources.js';
import { checkJsonSize, encodeText, parseJson } from '../json.js';
import { integers } from '../tables/arrays.js';
import { rowBytes } from '../tables/formats.js';
import { countUp, lowerBound } from '../tables/ids.js';
import { Labels } from '../tables/labels.js';
import { isCosine } from '../tables/search.js';
import { compact, withNewStore } from '../tables/store.js';
import { storeOf, Table } from '../tables/table.js';
import { checkTags, metricOf, newSpace, taggedFormat } from './codes.js';
import { beside, centroidTable, InvertedFile, mappingOf, roomForLists } from './inverted-file.js';

/** @import { TablePlan } from '../files/manifest.js' */
/** @import { Store } from '../tables/store.js' */
/** @import { Bits, Model, TensorData } from '../types/index.js' */
/** @import { IndexBits } from '../types/search.js' */
/** @import { IndexInfo } from './inverted-file.js' */

/** @typedef {{ bits: Bits, dim: number, storedRows: number }} Shape */

export const TABLE_NAMES = ['rows', 'centres'];
export const TENSOR_NAMES = ['starts', 'reaches'];
/** A tag of version 2 has only the id and the factor. */
const OLD_TAG_BYTES = 8;
const UPGRADED_AT_ONCE = 4096;

/** @type {(bits: unknown) => IndexBits} */
export const checkIndexBits = (bits) => checkChoice(bits, /** @type {const} */ ([8, 4, 2]), 'bits');

/** @type {<T>(action: () => T) => T} */
export const inIndex = (action) => within('the index', action, 'EMBAG_FORMAT');

/** @type {(holds: boolean, subject: string, expected: string, value: unknown) => void} */
function demand(holds, subject, expected, value) {
  if (!holds) throw mustBe(subject, expected, value);
}

/**
 * What a file's header says of its index, checked.
 * @param {Record<string, string>} metadata
 * @param {Shape} rows
 * @param {Shape} centroids
 * @param {boolean} arePlain whether those are all the tables, and the centroids have no mapping
 * @returns {IndexInfo & { hasOldTags: boolean }}
 */
export function describe(metadata, rows, centroids, arePlain) {
  const text = metadata[INDEX_KEY];
  checkJsonSize(encodeText(text), INDEX_KEY);
  const { dim, metric, unit, probes, recall, remote } = parseJson(text, INDEX_KEY) ?? {};
  demand(typeof unit === 'number' && unit >= 2 ** -100 && unit <= 2 ** 100, 'unit', 'from 2^-100 to 2^100', unit);
  const isRecall = recall === undefined || (typeof recall === 'number' && recall >= 0 && recall <= 1);
  demand(isRecall, 'recall', 'from 0 to 1', recall);
  const space = newSpace(checkInteger(dim, 1, MAX_INDEX_DIM, 'dim'), isCosine(metric ?? null), unit);

  const bits = checkIndexBits(rows.bits);
  const hasOldTags = rows.dim === taggedFormat(space, bits, OLD_TAG_BYTES).dim;
  const expected = taggedFormat(space, bits).dim;
  demand(hasOldTags || rows.dim === expected, 'the dim of rows', `${expected}`, rows.dim);
  demand(centroids.dim === space.width, 'the dim of centres', `${space.width}`, centroids.dim);
  checkInteger(centroids.storedRows, 1, MAX_LISTS, 'the number of centres');
  demand(arePlain && centroids.bits === 8, 'its tables', 'rows and plain 8-bit centres', 'others');
  const isRemote = checkFlag(remote, 'remote') && !hasOldTags;
  return { space, bits, isRemote, probes: checkInteger(probes, 1, MAX_LISTS, 'probes'), recall, hasOldTags };
}

/**
 * @param {TensorData[]} tensors
 * @param {number} count of lists
 * @param {number} storedRows
 */
export function checkLists([starts, reaches], count, storedRows) {
  const areStarts = starts instanceof Int32Array && starts.length === count + 1 && starts[count] === storedRows;
  const isInOrder = areStarts && starts.every((start, i) => (i ? start >= starts[i - 1] : start === 0));
  demand(isInOrder, 'starts', `${count + 1} I32 values in order, from 0 to ${storedRows}`, starts);
  const areReaches = reaches instanceof Float32Array && reaches.length === count && reaches.every(Number.isFinite);
  demand(areReaches, 'reaches', `${count} finite F32 values`, reaches);
  return /** @type {{ starts: Int32Array, reaches: Float32Array }} */ ({ starts, reaches });
}

/**
 * The list that a stored row lies in.
 * @param {ArrayLike<number>} starts
 * @param {number} row
 */
export const listAt = (starts, row) => lowerBound(starts, row + 1) - 1;

/**
 * Gives rows of version 2 the tags of today. The list that a row lies in is its anchor, and its only list.
 * @param {Uint8Array} bytes as the file holds them
 * @param {IndexInfo} info
 * @param {Int32Array} starts
 * @param {(row: number) => number} rowOf gives their numbers in the file
 */
export function upgradeTags(bytes, { space, bits }, starts, rowOf) {
  const rest = rowBytes(bits, space.width);
  const count = bytes.length / (OLD_TAG_BYTES + rest);
  const upgraded = allocate(Uint8Array, count * (TAG_BYTES + rest));
  const words = new Uint16Array(upgraded.buffer);
  // Each row in turn moves to its place from a copy at the end, which needs no view for each.
  const start = upgraded.length - bytes.length;
  upgraded.set(bytes, start);
  for (let row = 0; row < count; row++) {
    const from = start + row * (OLD_TAG_BYTES + rest);
    const to = row * (TAG_BYTES + rest);
    upgraded.copyWithin(to, from, from + OLD_TAG_BYTES);
    upgraded.copyWithin(to + TAG_BYTES, from + OLD_TAG_BYTES, from + OLD_TAG_BYTES + rest);
    words.fill(listAt(starts, rowOf(row)), (to + OLD_TAG_BYTES) / 2, (to + TAG_BYTES) / 2);
  }
  return upgraded;
}

/**
 * A copy of a loaded table of version 2, with the tags of today and room for the rest of its index.
 * @param {Store} old
 * @param {IndexInfo} info
 * @param {Int32Array} starts
 */
function upgradeTable(old, info, starts) {
  const { rows, storedRows, labels } = old;
  const spare = roomForLists(info.space.width, starts.length, storedRows) + 2 * (labels?.block.size ?? 0);
  /** @param {Store} store */
  function fill(store) {
    for (let first = 0; first < storedRows; first += UPGRADED_AT_ONCE) {
      const count = Math.min(storedRows - first, UPGRADED_AT_ONCE);
      const bytes = old.export(allocate(Uint8Array, count * old.rowBytes), first);
      store.space(first, count).set(upgradeTags(bytes, info, starts, (row) => first + row));
    }
    store.admit();
    if (old.isMapped) store.setMapping(integers(old.mapping().slice(), 'mapping'));
    store.labels = labels && Labels.from(labels.parts, beside(store));
    return new Table(store);
  }
  const shape = { ...taggedFormat(info.space, info.bits), storedRows, mappedIds: rows };
  return withNewStore(shape, fill, { shared: old.block.arena.isShared, spare });
}

/**
 * What `load` must leave free beside the tables.
 * @param {TablePlan[]} plans not checked yet
 */
export function roomForIndex(plans) {
  const [rows, centroids] = TABLE_NAMES.map((name) => plans.find((plan) => plan.name === name));
  if (!rows || !centroids) return 0;
  const liveRows = Math.min(rows.storedRows, rows.mapping?.shape[0] ?? Infinity);
  return roomForLists(centroids.dim, centroids.storedRows, liveRows);
}

/**
 * Checks a loaded file, and takes its tables.
 * @param {Model} model
 */
function takeTables(model) {
  const [table, centroids] = TABLE_NAMES.map((name) => model.table(name));
  const [store, centroidStore] = [storeOf(table, 'rows'), storeOf(centroids, 'centres')];
  const arePlain = model.names.length === 2 && !centroidStore.isMapped;
  const { hasOldTags, ...info } = describe(model.metadata, store, centroidStore, arePlain);
  const tensors = TENSOR_NAMES.map((name) => model.tensor(name).data);
  const { starts } = checkLists(tensors, centroids.rows, store.storedRows);
  if (!hasOldTags) return new InvertedFile(info, centroids, table);

  const upgraded = upgradeTable(store, info, starts);
  const copy = centroidTable(centroidStore.space().slice(), info.space.width, beside(storeOf(upgraded, 'rows')));
  model.dispose();
  return new InvertedFile(info, copy, upgraded);
}

/**
 * The index of a loaded file. It lets other work run while it makes its lists.
 * @param {Model} model which is disposed of if this fails
 * @param {() => void} [check] is called now and then, and may throw
 */
export async function indexOf(model, check) {
  /** @type {InvertedFile | undefined} */
  let index;
  try {
    index = inIndex(() => takeTables(model));
    const { store, count: listCount, info } = index;
    const sizes = inIndex(() => checkTags(store, { idCount: store.rows, listCount, hasCopies: info.isRemote }));
    if (info.isRemote && store.isMapped) {
      // No id leads to a row's second copy, so it counts as a gap.
      store.usedRows = 0;
      compact(store);
    }
    return await index.fill(sizes, () => nextTask().then(check));
  } catch (error) {
    index?.dispose();
    model.dispose();
    throw error;
  }
}

/**
 * The plan of an index's file. Its rows go in the order of their lists, so that a remote search reads each at once.
 * @param {InvertedFile} index
 * @param {'save' | 'saveStream'} owner
 */
export function planIndexFile(index, owner) {
  const { table, centroidTable, count, info } = index;
  const store = compact(index.store);
  const { ids, starts } = index.members(countUp(count), info.isRemote);
  const mapping = mappingOf(ids, store.rows);
  const storedRows = store.mapping();
  const rows = store.isMapped ? ids.map((id) => storedRows[id]) : ids;

  const tensors = {
    starts: { dtype: 'I32', shape: [count + 1], data: starts },
    reaches: { dtype: 'F32', shape: [count], data: index.view('reaches').slice() },
  };
  const { space, probes, recall, isRemote } = info;
  const { dim, unit } = space;
  const fields = { dim, metric: metricOf(space), unit, probes, recall, remote: isRemote || undefined };
  const options = { tensors, metadata: { [INDEX_KEY]: JSON.stringify(fields) } };
  return planFile({ rows: table, centres: centroidTable }, options, owner, new Map([[table, { rows, mapping }]]));
}
