// A remote index. Its centroids are in memory, and each search fetches the lists that the kernel asks for.
import { MAX_LISTS } from '../../generated/search.js';
import { allocate, checkLimit, DISPOSE } from '../arguments.js';
import { pick } from '../models/contents.js';
import { checkTags, metricOf, taggedFormat } from '../search/codes.js';
import { checkLists, describe, inIndex, listAt, TABLE_NAMES, TENSOR_NAMES, upgradeTags } from '../search/file.js';
import { beside, InvertedFile, tableOf } from '../search/inverted-file.js';
import {
  checkLabels,
  checkShape,
  planSearch,
  rankOnTable,
  readSearchCall,
  runSearch,
  SEARCH_OPTIONS,
  withoutLowScores,
} from '../search/search.js';
import { detachAll } from '../tables/arrays.js';
import { distinct, PRUNED, positionIn } from '../tables/ids.js';
import { checkQuery } from '../tables/search.js';
import { withNewStore } from '../tables/store.js';
import { storeOf } from '../tables/table.js';
import { outlineLabels } from './labels.js';
import { callerOf, handleOf, readRowNumbers, searchRemote, storeFrom, withStores } from './table.js';

/** @import { Plan, Progress, SearchCall } from '../search/search.js' */
/** @import { Best } from '../tables/filters.js' */
/** @import { Store } from '../tables/store.js' */
/** @import * as Public from '../types/remote.js' */
/** @import { RemoteFile, Version } from './file.js' */
/** @import { Caller, Scope } from './table.js' */
/** @import { Task } from './task.js' */

/** @typedef {{ index: InvertedFile, starts: Int32Array, hasOldTags: boolean, fields: Public.IndexFields }} Overview */
/**
 * Rows as the file holds them, and the number that each has there.
 * @typedef {{ bytes: Uint8Array, rowOf: (row: number) => number }} Fetched
 */

const OPTIONS = [...SEARCH_OPTIONS, 'signal'];

/**
 * @param {Version} version
 * @param {Task} task
 * @returns {Promise<Overview>}
 */
export async function readOverview({ records, tables, tensors, metadata }, task) {
  const [plan, centroids] = TABLE_NAMES.map((name) => pick(tables, name, 'table'));
  const arePlain = tables.size === 2 && !centroids.mapping;
  const { hasOldTags, ...info } = inIndex(() => describe(metadata, plan, centroids, arePlain));
  const parts = [centroids.tensor, ...TENSOR_NAMES.map((name) => pick(tensors, name, 'tensor'))];
  for (const { byteLength, name } of parts.slice(1)) checkLimit(byteLength, 4 * MAX_LISTS + 4, name, 'bytes');
  const [packed, ...vectors] = await Promise.all(parts.map((tensor) => records.readAll(tensor, task)));
  const lists = inIndex(() => checkLists(vectors, centroids.rows, plan.storedRows));
  const index = new InvertedFile(info, tableOf(inIndex(() => storeFrom(centroids, packed)))).describeLists(lists);

  const { space, bits, probes, recall } = info;
  const fields = { rows: plan.rows, dim: space.dim, bits, metric: metricOf(space), lists: index.count, probes, recall };
  return { index, starts: lists.starts, hasOldTags, fields };
}

const overviewOf = (/** @type {Version} */ { overview }) => /** @type {Overview} */ (overview);

/**
 * Fetches the rows of those ids that have any, and puts the ids in the order of their rows.
 * @param {Scope} scope
 * @param {Int32Array} ids ascending and distinct
 * @returns {Promise<Fetched & { shortlist: Int32Array }>}
 */
async function readShortlist(scope, ids) {
  const rowOfId = await readRowNumbers(scope, ids);
  const rows = distinct(rowOfId).filter((row) => row !== PRUNED);
  const shortlist = new Int32Array(rows.length);
  // A typed array ignores a write at −1.
  for (const [i, row] of rowOfId.entries()) shortlist[positionIn(rows, row)] = ids[i];
  return { bytes: await scope.records.read(scope.plan.tensor, rows, scope.task), rowOf: (row) => rows[row], shortlist };
}

/**
 * Fetches the lists that a search wants, and puts them in its order.
 * @param {Scope} scope
 * @param {Progress} progress
 * @returns {Promise<Fetched & { progress: Progress }>}
 */
async function readLists(scope, progress) {
  const { records, plan, task } = scope;
  const { starts } = overviewOf(scope);
  const rowBytes = plan.tensor.shape[1];
  const sizeAt = new Map(Array.from(progress.wanted, (list) => [starts[list], starts[list + 1] - starts[list]]));
  const sizeOf = (/** @type {number} */ first) => /** @type {number} */ (sizeAt.get(first));
  const firsts = [...sizeAt.keys()];
  const inFileOrder = distinct(Int32Array.from(firsts));
  const read = await records.read(plan.tensor, inFileOrder, task, sizeOf);

  const places = new Map();
  let place = 0;
  for (const first of firsts) {
    places.set(first, place);
    place += sizeOf(first);
  }
  const bytes = allocate(Uint8Array, read.length);
  let at = 0;
  for (const first of inFileOrder) {
    const size = sizeOf(first);
    bytes.set(read.subarray(at * rowBytes, (at + size) * rowBytes), places.get(first) * rowBytes);
    at += size;
  }
  const ownStarts = Int32Array.from(places.values());
  /** @param {number} row */
  function rowOf(row) {
    const list = listAt(ownStarts, row);
    return firsts[list] + row - ownStarts[list];
  }
  return { bytes, rowOf, progress };
}

/**
 * Runs the kernel on fetched rows, once they are checked.
 * @param {Scope} scope
 * @param {Plan} plan
 * @param {Fetched & { shortlist?: Int32Array, progress?: Progress }} fetched
 */
function searchFetched(scope, plan, { bytes, rowOf, ...round }) {
  const { index, starts, hasOldTags, fields } = overviewOf(scope);
  const { info, centroidTable } = index;
  /** @param {Store} store */
  function fill(store) {
    store.space().set(hasOldTags ? upgradeTags(bytes, info, starts, rowOf) : bytes);
    store.admit(0, store.storedRows, { rowOf });
    checkTags(store, { idCount: fields.rows, listCount: fields.lists, hasCopies: info.isRemote }, rowOf);
    return store;
  }
  const shape = { ...taggedFormat(info.space, info.bits), storedRows: bytes.length / scope.plan.tensor.shape[1] };
  const make = () =>
    scope.records.checked(() => withNewStore(shape, fill, beside(storeOf(centroidTable, 'the index'))));
  return withStores([make], ([rows]) => runSearch(plan, index, { ...round, rows }));
}

/**
 * @param {Scope} scope
 * @param {SearchCall} call
 */
async function search(scope, call) {
  const { index, fields } = overviewOf(scope);
  checkQuery(call.query, fields.dim);
  const plan = planSearch(call, index, fields.rows, index.info.isRemote);
  let progress = searchFetched(scope, plan, await readShortlist(scope, plan.shortlist ?? new Int32Array(0)));
  while (!progress.best) progress = searchFetched(scope, plan, await readLists(scope, progress));
  return progress.best;
}

/**
 * Labels with the same checksum are the same. Otherwise those that a search found are compared, since all are too many
 * to read.
 * @param {Scope} scope
 * @param {SearchCall} call
 * @param {Int32Array} found
 * @param {AbortSignal | undefined} signal
 * @returns {Promise<Best>}
 */
async function rerank(scope, call, found, signal) {
  const { index, fields } = overviewOf(scope);
  const makeCall = callerOf(call.rerank);
  const store = makeCall ? undefined : storeOf(call.rerank, 'rerank');
  checkShape(call.rerank, fields);
  const own = await outlineLabels(scope);
  const others = own && (store ? store.labels : await makeCall?.(signal, [], outlineLabels));
  if (own && others && (own.checksum === undefined || own.checksum !== others.checksum)) {
    const ids = distinct(found);
    checkLabels(ids, await own.labelsOf(ids), await call.rerank.labelsOf(ids, { signal }));
  }
  return rankOnTable(call, index, found, store ? undefined : signal);
}

/** @type {(makeCall: Caller, query: any, k: number, options: any) => Promise<Best>} */
async function topK(makeCall, query, k, options) {
  const given = readSearchCall(query, k, options, query?.length, OPTIONS);
  detachAll(given, ['query', 'excluded', 'ids', 'mask', 'bias']);
  const { signal, exclude, candidates } = options ?? {};
  return makeCall(signal, [exclude, candidates], (scope) =>
    searchRemote(given, scope, async (call) => {
      const best = await search(scope, call);
      return call.rerank === undefined ? withoutLowScores(best, call.minScore) : rerank(scope, call, best.ids, signal);
    }),
  );
}

/**
 * @param {RemoteFile} file
 * @returns {Public.RemoteIndex}
 */
export function indexIn(file) {
  const dispose = () => file.dispose();
  return handleOf(file, 'rows', { topK, dispose, [DISPOSE]: dispose }, () => overviewOf(file.latest).fields);
}
