// A remote index. Its centroids are in memory, and each search fetches the lists that the kernel asks for.
import { MAX_LISTS } from '../../generated/search.js';
import { checkLimit, DISPOSE } from '../arguments.js';
import { pick } from '../models/contents.js';
import { checkTags, metricOf, taggedFormat } from '../search/codes.js';
import { checkLists, describe, inIndex, listAt, TABLE_NAMES, TENSOR_NAMES, upgradeTags } from '../search/file.js';
import { beside, centroidTable, InvertedFile } from '../search/inverted-file.js';
import * as search from '../search/search.js';
import { detachAll } from '../tables/arrays.js';
import { distinct, startsOf } from '../tables/ids.js';
import { checkQuery } from '../tables/search.js';
import { withTemporaryStores } from '../tables/store.js';
import { storeOf } from '../tables/table.js';
import { callOn, RemoteCatalogue, searchRemote } from './catalogue.js';
import { outlineLabels } from './labels.js';
import { readRows } from './table.js';

/** @import { Plan, Progress, SearchCall } from '../search/search.js' */
/** @import { Best } from '../tables/filters.js' */
/** @import { Store } from '../tables/store.js' */
/** @import * as Public from '../types/remote.js' */
/** @import { Scope } from './catalogue.js' */
/** @import { RemoteFile, Version } from './file.js' */
/** @import { Task } from './task.js' */

/**
 * What opening an index reads of it.
 * @typedef {{ index: InvertedFile, starts: Int32Array, hasOldTags: boolean, properties: Public.IndexFields }} Overview
 */
/**
 * Rows as the file holds them, and the number that each has there.
 * @typedef {{ bytes: Uint8Array, rowOf: (row: number) => number }} Fetched
 */

const OPTIONS = [...search.SEARCH_OPTIONS, 'signal'];

/** js/types/remote.d.ts documents the methods. */
export class RemoteIndex extends RemoteCatalogue {
  #file;

  /** @param {RemoteFile} file */
  constructor(file) {
    super(file, 'rows', () => overviewOf(file.latest).properties);
    this.#file = file;
    Object.freeze(this);
  }

  /** @type {Public.RemoteIndex['topK']} */
  async topK(query, k, options) {
    const given = search.readSearchCall(query, k, options, query?.length, OPTIONS);
    detachAll(given, ['query', 'excluded', 'ids', 'mask', 'bias']);
    const { signal, exclude, candidates } = options ?? {};
    return callOn(this, signal, [exclude, candidates], (scope) =>
      searchRemote(given, scope, async (call) => {
        const best = await searchInRounds(scope, call);
        if (call.rerank === undefined) return search.withoutLowScores(best, call.minScore);
        return rerank(scope, call, best.ids, signal);
      }),
    );
  }

  dispose() {
    this.#file.dispose();
  }

  [DISPOSE]() {
    this.dispose();
  }
}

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
  const index = new InvertedFile(info, centroidTable(packed, info.space.width));
  inIndex(() => index.centroidStore.admit());
  index.describeLists(lists);

  const { space, bits, probes, recall } = info;
  const metric = metricOf(space);
  const properties = { rows: plan.rows, dim: space.dim, bits, metric, lists: index.count, probes, recall };
  return { index, starts: lists.starts, hasOldTags, properties };
}

const overviewOf = (/** @type {Version} */ { overview }) => /** @type {Overview} */ (overview);

/**
 * Fetches the rows of those ids that have any, and puts the ids in the order of their rows.
 * @param {Scope} scope
 * @param {Int32Array} ids ascending and distinct
 * @returns {Promise<Fetched & { shortlist: Int32Array }>}
 */
async function readShortlist(scope, ids) {
  const { elements, numbers, mapping } = await readRows(scope, ids, []);
  const shortlist = new Int32Array(numbers.length);
  // A typed array ignores a write at −1.
  for (const [i, row] of mapping.entries()) shortlist[row] = ids[i];
  return { bytes: elements, rowOf: (row) => numbers[row], shortlist };
}

/**
 * Fetches the lists that a search wants, in its order.
 * @param {Scope} scope
 * @param {Progress} progress
 * @returns {Promise<Fetched & { progress: Progress }>}
 */
async function readLists(scope, progress) {
  const { records, plan, task } = scope;
  const { starts } = overviewOf(scope);
  const sizeAt = new Map(Array.from(progress.wanted, (list) => [starts[list], starts[list + 1] - starts[list]]));
  const firsts = [...sizeAt.keys()];
  const bytes = await records.read(plan.tensor, firsts, task, (first) => Number(sizeAt.get(first)));
  const ownStarts = startsOf(sizeAt.values());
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
  const { index, starts, hasOldTags, properties } = overviewOf(scope);
  const { info } = index;
  /** @param {Store[]} stores */
  function run([rows]) {
    scope.records.checked(() => {
      rows.space().set(hasOldTags ? upgradeTags(bytes, info, starts, rowOf) : bytes);
      rows.admit(0, rows.storedRows, { rowOf });
      checkTags(rows, { idCount: properties.rows, listCount: properties.lists, hasCopies: info.isRemote }, rowOf);
    });
    return search.runSearch(plan, index, { ...round, rows });
  }
  const shape = { ...taggedFormat(info.space, info.bits), storedRows: bytes.length / scope.plan.tensor.shape[1] };
  return withTemporaryStores([shape], run, beside(index.centroidStore));
}

/** @param {Scope} scope @param {SearchCall} call */
async function searchInRounds(scope, call) {
  const { index, properties } = overviewOf(scope);
  checkQuery(call.query, properties.dim);
  const plan = search.planSearch(call, index, properties.rows, index.info.isRemote);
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
  const { index, properties } = overviewOf(scope);
  const store = call.rerank instanceof RemoteCatalogue ? undefined : storeOf(call.rerank, 'rerank');
  search.checkShape(call.rerank, properties);
  const own = await outlineLabels(scope);
  const others = own && (store ? store.labels : await callOn(call.rerank, signal, [], outlineLabels));
  if (own && others && (own.checksum === undefined || own.checksum !== others.checksum)) {
    const ids = distinct(found);
    search.checkLabels(ids, await own.labelsOf(ids), await call.rerank.labelsOf(ids, { signal }));
  }
  return search.rankOnTable(call, index, found, store ? undefined : signal);
}
