// The topK of an index, loaded or remote: its arguments, the plan that they lead to, and the call of the kernel.
import { Type } from '../../generated/bridge.js';
import * as abi from '../../generated/search.js';
import { allocate, checkInteger } from '../arguments.js';
import { EmbagError, mustBe, show } from '../errors.js';
import { input } from '../tables/arrays.js';
import { copyIds, countUp, distinct } from '../tables/ids.js';
import { explainLookup } from '../tables/kernels.js';
import { newResults, ranked, readTopKCall, TOP_K_OPTIONS } from '../tables/search.js';
import { readBias, storeOf } from '../tables/table.js';
import { hostArray, own, resultOf } from '../wasm/instance.js';
import { metricOf } from './codes.js';
import { kernelsAt } from './kernels.js';

/** @import { Input } from '../tables/arrays.js' */
/** @import { Best } from '../tables/filters.js' */
/** @import { Labels } from '../tables/labels.js' */
/** @import { Store } from '../tables/store.js' */
/** @import { InvertedFile } from './inverted-file.js' */

/** @typedef {ReturnType<typeof readSearchCall>} SearchCall */
/** @typedef {ReturnType<typeof planSearch>} Plan */
/** How far a remote search has come. @typedef {{ scanned: number, saved?: Uint8Array, wanted: Int32Array }} Progress */

export const SEARCH_OPTIONS = [...TOP_K_OPTIONS, 'probes', 'rerank'];

/** The stopping rule watches at least this many of the best rows, since fewer would often mislead it. */
const MIN_WATCHED = 32;
/** A default search scans at least this many entries, and as many as this many lists of the mean size hold. */
const MIN_ENTRIES = 4000;
const MIN_LISTS = 24;
/** It scans this many times more where rows are in one list only. */
const SINGLE_LIST_EFFORT = 2;
/** Scoring this many rows, and a few more for each result, is about as quick as finding them through the lists. */
const FEW_ROWS = 2048;
const FEW_PER_RESULT = 4;
/** In standard errors of an estimate. Less begins to lose rows, and more only takes longer. */
const MARGIN = 1.7;
/** How many rows `rerank` scores for each that is asked for, and how many more. */
const RERANKED = { 8: 2, 4: 3, 2: 8 };
const MORE_RERANKED = 10;

/**
 * @param {unknown} query
 * @param {number} k
 * @param {any} options
 * @param {number} dim
 */
export function readSearchCall(query, k, options, dim, known = SEARCH_OPTIONS) {
  const call = readTopKCall(query, k, options, dim, readBias, known);
  const { metric, probes, rerank } = options ?? {};
  if (probes !== undefined && probes !== Infinity) checkInteger(probes, 1, 2 ** 31 - 1, 'probes');
  return Object.assign(call, { metric, probes, rerank });
}

/**
 * @param {unknown} metric as a call gives it
 * @param {InvertedFile} index
 */
export function checkMetric(metric, { info }) {
  const own = metricOf(info.space);
  if (metric !== undefined && metric !== own) {
    throw mustBe('metric', `'${own}', as the index was built`, metric, 'EMBAG_OPTION');
  }
}

/**
 * A call's candidates, exclusions and mask, with the lists that are too long for the kernel folded into the mask.
 * @param {SearchCall} call
 * @param {number} idCount
 * @param {number} few
 */
function filtersOf({ ids, excluded, mask }, idCount, few) {
  const candidates = ids && copyIds(ids, idCount);
  const hasManyCandidates = candidates !== undefined && candidates.length > few;
  const excludesMany = excluded !== undefined && excluded.length > Math.min(abi.MAX_EXCLUDED, idCount / 4);
  if (!hasManyCandidates && !excludesMany) return { candidates, excluded, mask };

  const given = /** @type {Uint8Array | undefined} */ (mask?.data);
  const folded = allocate(Uint8Array, idCount);
  if (hasManyCandidates) {
    for (const id of candidates) folded[id] = given?.[id] ?? 1;
  } else if (given) {
    folded.set(given);
  } else {
    folded.fill(1);
  }
  for (const id of excluded ? copyIds(excluded, idCount) : []) folded[id] = 0;
  return { candidates: hasManyCandidates ? undefined : candidates, mask: input(Type.U8, folded, 'mask') };
}

/**
 * The ids to score whichever lists they are in, the greatest bias of any other, and the share of ids that qualify.
 * @param {{ candidates?: Int32Array, mask?: Input }} filters
 * @param {Input | undefined} bias
 * @param {number} idCount
 * @param {number} few
 */
function shortlistOf({ candidates, mask }, bias, idCount, few) {
  if (candidates) return { ids: distinct(candidates), biasLimit: -Infinity, share: 1 };
  if (!mask && !bias) return { ids: undefined, biasLimit: 0, share: 1 };
  const [kernels, ids] = [kernelsAt(), hostArray(Type.I32, 0)];
  const job = { idCount, mask, bias, most: few, ids, unmasked: 0, biasLimit: 0 };
  const fault = kernels.run('shortlist', abi.writeShortlisting, job);
  if (fault) throw explainLookup(fault, idCount);
  const biasLimit = kernels.floats[(kernels.job + abi.Shortlisting.biasLimit) >>> 2];
  const share = kernels.field(abi.Shortlisting.unmasked) / idCount;
  return { ids: /** @type {Int32Array} */ (resultOf(ids)), biasLimit, share };
}

/**
 * @param {SearchCall} call
 * @param {InvertedFile} index
 * @param {number} idCount
 * @param {boolean} hasSecondLists whether most rows can be found in two lists
 */
export function planSearch(call, index, idCount, hasSecondLists) {
  const { query, bias, probes, rerank } = call;
  const { info, count, entries, meanSize } = index;
  checkMetric(call.metric, index);
  const wanted = Math.min(rerank && call.k > 0 ? RERANKED[info.bits] * call.k + MORE_RERANKED : call.k, idCount);
  const k = probes === undefined && wanted > 0 ? Math.max(wanted, MIN_WATCHED) : wanted;
  const few = Math.min(FEW_ROWS + FEW_PER_RESULT * k + (idCount >> 10), abi.MAX_SHORTLISTED);

  const filters = filtersOf(call, idCount, few);
  const { ids, biasLimit, share } = shortlistOf(filters, bias, idCount, few);
  const isSmall = entries <= (hasSecondLists ? 2 : 1) * few;
  const scoresAll = k > abi.MAX_PROBED_K || (probes === undefined ? isSmall : probes >= count);
  const needsShortlist = !scoresAll || biasLimit === -Infinity;

  // The fewer rows qualify, the further from the query the best of them lie.
  const effort = (hasSecondLists ? 1 : SINGLE_LIST_EFFORT) / Math.sqrt(share);
  return {
    wanted,
    shortlist: needsShortlist ? ids : undefined,
    job: {
      query,
      idCount,
      excluded: filters.excluded,
      mask: filters.mask,
      bias,
      biasLimit: needsShortlist ? biasLimit : Infinity,
      k,
      hasCopies: info.isRemote,
      effort: {
        probes: Math.min(probes ?? 0, count),
        leastEntries: Math.min(Math.max(MIN_ENTRIES, MIN_LISTS * meanSize) * effort, entries),
        listEntries: Math.ceil(2 * meanSize),
        margin: MARGIN,
        scoresAll,
      },
    },
  };
}

/**
 * Runs the kernel. For a remote index it may pause, and then gives the lists that are `wanted` in place of the `best`.
 * @param {Plan} plan
 * @param {InvertedFile} index
 * @param {{ shortlist?: Int32Array, rows?: Store, progress?: Progress }} round for a remote index, the rows that it has
 *   fetched: those of the shortlist, or of the lists that it last wanted
 * @returns {Progress & { best?: Best }}
 */
export function runSearch(plan, index, { shortlist, rows, progress }) {
  const { kernels, index: fields } = index.bind(rows);
  const results = newResults();
  const wanted = new Int32Array(rows ? index.count : 0);
  const job = Object.assign(plan.job, {
    index: fields,
    hasGaps: !rows && index.store.liveRows < index.store.storedRows,
    shortlist: own(shortlist),
    results,
    scanned: progress?.scanned ?? 0,
    fetched: progress?.wanted.length ?? 0,
    resumed: own(progress?.saved),
    saved: hostArray(Type.U8, 0),
    wanted: own(wanted),
    wantedCount: 0,
  });
  const fault = kernels.run('search', abi.writeIndexSearch, job);
  if (fault) throw explainLookup(fault, job.idCount);
  const scanned = kernels.field(abi.IndexSearch.scanned);
  const wantedCount = kernels.field(abi.IndexSearch.wantedCount);
  if (wantedCount > 0) return { scanned, saved: resultOf(job.saved), wanted: wanted.subarray(0, wantedCount) };
  return { scanned, wanted, best: firstOf(ranked(results, job.k, kernels, abi.IndexSearch.results), plan.wanted) };
}

/**
 * @param {SearchCall} call
 * @param {InvertedFile} index a loaded one
 * @returns {{ best: Best, lists: number }} before `rerank` or `minScore`, and how many lists it took
 */
export function searchLoaded(call, index) {
  const { rows, liveRows } = index.store;
  const hasSecondLists = index.entries >= 1.5 * liveRows;
  const plan = planSearch(call, index, rows, hasSecondLists);
  const { best, scanned } = runSearch(plan, index, plan);
  return { best: /** @type {Best} */ (best), lists: plan.job.effort.scoresAll ? index.count : scanned };
}

/** @type {(best: Best, count: number) => Best} */
const firstOf = (best, count) =>
  best.ids.length <= count ? best : { ids: best.ids.slice(0, count), scores: best.scores.slice(0, count) };

/** @type {(best: Best, minScore: number) => Best} */
export function withoutLowScores(best, minScore) {
  const end = minScore > -Infinity ? best.scores.findIndex((score) => score < minScore) : -1;
  return end < 0 ? best : firstOf(best, end);
}

// ---- `rerank`: the best few rows of a search are scored again on a finer table of the same rows

/**
 * For an index's store: each store whose labels were all found to agree, and how many changes both had had by then.
 * @type {WeakMap<Store, WeakMap<Store, number>>}
 */
const compared = new WeakMap();
const COMPARED_AT_ONCE = 1 << 16;

/**
 * @param {{ rows: number, dim: number }} table
 * @param {{ rows: number, dim: number }} index
 */
export function checkShape(table, { rows, dim }) {
  if (table.dim === dim && table.rows === rows) return;
  throw mustBe('the shape of rerank', `${rows} × ${dim}`, `${table.rows} × ${table.dim}`);
}

/**
 * An id that either has removed is blank there, and agrees with any label.
 * @param {Int32Array} ids
 * @param {string[]} own their labels in the index
 * @param {string[]} others and in the table
 */
export function checkLabels(ids, own, others) {
  const at = own.findIndex((label, i) => label !== others[i] && label && others[i]);
  if (at < 0) return;
  const problem = `id ${ids[at]} is ${show(own[at])} in the index and ${show(others[at])} in the table`;
  throw new EmbagError('EMBAG_ARGUMENT', `rerank must have the index's labels, in the same order, but ${problem}`);
}

/** @type {(own: Labels, others: Labels) => boolean} */
function haveSameBytes({ parts: own }, { parts: others }) {
  const [a, b] = [own.labels, others.labels];
  return own.form === others.form && a.length === b.length && a.every((byte, i) => byte === b[i]);
}

/**
 * All labels are compared at a pair's first search. Once either has changed, each search compares those that it found.
 * @param {Store} store of the index
 * @param {Store} finer
 * @param {Int32Array} found
 */
function compareLabels(store, finer, found) {
  const [own, others] = [store.labels, finer.labels];
  if (!own || !others) return;
  const compare = (/** @type {Int32Array} */ ids) => checkLabels(ids, own.labelsOf(ids), others.labelsOf(ids));
  const tables = compared.get(store) ?? new WeakMap();
  const changes = store.changes + finer.changes;
  if (tables.has(finer)) {
    if (tables.get(finer) !== changes) compare(found);
    return;
  }
  const count = haveSameBytes(own, others) ? 0 : store.rows;
  for (let first = 0; first < count; first += COMPARED_AT_ONCE) {
    compare(countUp(Math.min(count - first, COMPARED_AT_ONCE), first));
  }
  compared.set(store, tables.set(finer, changes));
}

/**
 * Has the call's table, loaded or remote, rank some ids.
 * @param {SearchCall} call
 * @param {InvertedFile} index
 * @param {Int32Array} candidates
 * @param {AbortSignal} [signal]
 */
export function rankOnTable({ query, k, bias, minScore, rerank: table }, { info }, candidates, signal) {
  const metric = metricOf(info.space);
  return table.topK(query.data, k, { candidates, metric, bias: bias?.data, minScore, signal });
}

/**
 * @param {SearchCall} call
 * @param {InvertedFile} index a loaded one
 * @param {Int32Array} found
 * @returns {Best}
 */
export function rerank(call, index, found) {
  const finer = storeOf(call.rerank, 'rerank');
  checkShape(finer, { rows: index.store.rows, dim: index.info.space.dim });
  compareLabels(index.store, finer, found);
  return rankOnTable(call, index, found);
}
