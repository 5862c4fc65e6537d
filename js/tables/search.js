// Table.scores and Table.topK. As in lookups.js, a call is read first and made afterwards.
import { Type } from '../../generated/bridge.js';
import * as abi from '../../generated/tables.js';
import { allocate, checkChoice, checkOptions, typedArrayName } from '../arguments.js';
import { EmbagError, mustBe } from '../errors.js';
import { arrayAt, hostArray, resultOf } from '../wasm/instance.js';
import { checkApart, floatResult, floats, input, isNested, MAX_IDS } from './arrays.js';
import { biasOf, filteredSearches, readAtMost, readWhere } from './filters.js';
import { idsIn, readIds } from './ids.js';
import { explainLookup, withKernels } from './kernels.js';

/** @import { ScoresOptions, TopKOptions } from '../types/index.js' */
/** @import { Instance, KernelArray } from '../wasm/instance.js' */
/** @import { Input } from './arrays.js' */
/** @import { Best } from './filters.js' */
/** @import { Store } from './store.js' */

/** @typedef {ReturnType<typeof readScoresCall>} ScoresCall */
/** @typedef {ReturnType<typeof readTopKCall>} TopKCall */

const METRICS = ['dot', 'cosine'];
export const SCORES_OPTIONS = ['metric', 'ids', 'bias', 'out'];
export const TOP_K_OPTIONS = ['metric', 'exclude', 'candidates', 'bias', 'mask', 'minScore', 'where', 'atMost'];
const RANKING_BYTES = 16;
/** In a smaller table, a Uint8Array of zeros and ones may well be ids. */
const MIN_MASKED_ROWS = 9;

/** @param {unknown} metric */
export const isCosine = (metric = 'dot') => checkChoice(metric, METRICS, 'metric') === 'cosine';

/**
 * Reads an option of ids, if it was given.
 * @param {unknown} ids
 * @param {string} name
 * @param {string} [shifted]
 */
const optionalIds = (ids, name, shifted) => (ids === undefined ? undefined : readIds(ids, name, shifted));

/** @param {unknown} query @param {number} dim */
function readQuery(query, dim) {
  if (isNested(query)) {
    const message = `query must be one flat list of ${dim} numbers, but it is nested. Search for one query at a time`;
    throw new EmbagError('EMBAG_ARGUMENT', message);
  }
  return checkQuery(floats(query, 'query'), dim);
}

/** @param {Input} query @param {number} dim */
export function checkQuery(query, dim) {
  if (query.length !== dim) throw mustBe('query', `${dim} numbers, the table's dim`, query.given);
  return query;
}

/** @param {Input | undefined} array @param {number} rows */
export function checkOneEach(array, rows) {
  if (!array || array.length === rows) return;
  throw mustBe(`the length of ${array.name}`, `${rows}, one for each id`, array.length);
}

/** @param {Input | undefined} ids @param {number} rows */
function checkNoMask(ids, rows) {
  if (ids?.length !== rows || rows < MIN_MASKED_ROWS || typedArrayName(ids.given) !== 'Uint8Array') return;
  if (/** @type {Uint8Array} */ (ids.data).some((id) => id > 1)) return;
  throw new EmbagError(
    'EMBAG_ARGUMENT',
    `${ids.name} takes ids, but this looks like a mask. Pass it as mask, where 0 leaves an id out`,
  );
}

/**
 * @param {unknown} query
 * @param {ScoresOptions | undefined} options
 * @param {number} dim
 * @param {(bias: unknown) => Input} readBias
 */
export function readScoresCall(query, options, dim, readBias) {
  const { metric, ids, bias, out } = checkOptions(options, SCORES_OPTIONS, 'scores');
  return {
    query: readQuery(query, dim),
    ids: optionalIds(ids, 'ids', 'the scores'),
    out,
    cosine: isCosine(metric),
    bias: bias === undefined || typeof bias === 'string' ? undefined : readBias(bias),
    biasName: typeof bias === 'string' ? bias : undefined,
  };
}

/**
 * Finds what a call names in a loaded table or index: labels, and a field.
 * @param {ScoresCall} call
 * @param {Store} store
 */
export function findScored(call, store) {
  call.ids = idsIn(call.ids, store);
  if (store.rows > 0) call.bias = biasOf(call, store.fields);
  return call;
}

/** @param {ScoresCall} call @param {Store} store @returns {Float32Array} */
export function scores(call, store) {
  const { ids, query, bias } = call;
  checkOneEach(bias, store.rows);
  const out = floatResult(call.out, ids?.length ?? store.rows);
  for (const array of [ids, query, bias]) checkApart(call.out, array);
  const job = { question: questionOf(call, store, false), out, keepsOut: call.out !== undefined };
  const fault = store.kernels.run('scores', abi.writeScoring, job);
  if (fault) throw explainLookup(fault, store.rows);
  return resultOf(out);
}

/**
 * @param {unknown} query
 * @param {number} k
 * @param {TopKOptions | undefined} options
 * @param {number} dim
 * @param {(bias: unknown) => Input} readBias
 */
export function readTopKCall(query, k, options, dim, readBias, known = TOP_K_OPTIONS) {
  const {
    metric,
    exclude,
    candidates,
    bias,
    mask,
    minScore = -Infinity,
    where,
    atMost,
  } = checkOptions(options, known, 'topK');
  if (typeof minScore !== 'number' || Number.isNaN(minScore)) throw mustBe('minScore', 'a number', minScore);
  if (mask !== undefined && typedArrayName(mask) !== 'Uint8Array') throw mustBe('mask', 'a Uint8Array', mask);
  if (!(Number.isInteger(k) && k >= 0) && k !== Infinity) throw mustBe('k', 'an integer from 0', k);
  return {
    query: readQuery(query, dim),
    excluded: optionalIds(exclude, 'exclude'),
    ids: optionalIds(candidates, 'candidates'),
    k: Math.min(k, MAX_IDS),
    cosine: isCosine(metric),
    bias: bias === undefined || typeof bias === 'string' ? undefined : readBias(bias),
    biasName: typeof bias === 'string' ? bias : undefined,
    mask: mask && input(Type.U8, mask, 'mask'),
    minScore,
    where: where === undefined ? undefined : readWhere(where),
    atMost: atMost === undefined ? undefined : readAtMost(atMost),
  };
}

/** What can be checked of a call once the number of ids is known. @param {TopKCall} call @param {number} rows */
export function checkTopKCall({ ids, excluded, bias, mask }, rows) {
  checkOneEach(bias, rows);
  checkOneEach(mask, rows);
  checkNoMask(ids, rows);
  checkNoMask(excluded, rows);
}

/** @param {TopKCall} call */
export const usesFields = ({ where, atMost, biasName }) => (where ?? atMost ?? biasName) !== undefined;

/**
 * Makes a call on a loaded table or index, by searches that need know nothing of labels or fields.
 * @template {TopKCall} T
 * @param {T} call
 * @param {Store} store
 * @param {(call: T) => Best} search
 */
export function searchCatalogue(call, store, search) {
  call.ids = idsIn(call.ids, store);
  call.excluded = idsIn(call.excluded, store);
  checkTopKCall(call, store.rows);
  // A table with no rows knows no fields.
  if (!usesFields(call) || store.byteLength === 0) return search(call);
  const searches = filteredSearches(call, store);
  let step = searches.next();
  while (!step.done) step = searches.next(search(step.value));
  return step.value;
}

/** @param {TopKCall} call checked @param {Store} store */
export function topK(call, store) {
  const { excluded, mask, k, minScore } = call;
  const { kernels } = store;
  const results = newResults();
  const question = questionOf(call, store, true);
  const padding = store.settings.paddingIndex ?? -1;
  const takesLeast = Math.fround(minScore) >= minScore;
  const job = { question, excluded, mask, k, padding, leastScore: minScore, takesLeast, results };
  const fault = kernels.run('topK', abi.writeSearch, job);
  if (fault) throw explainLookup(fault, store.rows);
  return ranked(results, k, kernels, abi.Search.results);
}

/** The fields of an embag_results, for a kernel to fill. */
export const newResults = () => ({
  ids: hostArray(Type.I32, 0),
  scores: hostArray(Type.F32, 0),
  unranked: hostArray(Type.U64, 0),
  unrankedCount: 0,
  exponent: 0,
});

/**
 * The best k of what a search has just found. They are ranked here if they are more than a kernel's stack holds.
 * @param {ReturnType<typeof newResults>} results
 * @param {number} k
 * @param {Instance} searcher the kernels that made the search
 * @param {number} offset of the results in their job
 * @returns {Best}
 */
export function ranked(results, k, searcher, offset) {
  results.unrankedCount = searcher.field(offset + abi.Results.unrankedCount);
  results.exponent = searcher.field(offset + abi.Results.exponent);
  const count = Math.min(k, results.unrankedCount);
  if (count > 0) {
    withKernels(RANKING_BYTES * count, (kernels, work) =>
      kernels.run('rank', abi.writeRanking, { results, k: count, work }),
    );
  }
  return { ids: resultOf(results.ids), scores: resultOf(results.scores) };
}

// ---- What searches keep of a table: its rows' norms and, if most ids are pruned, a list of the others

/**
 * There is a norm for each of the `live` ids, or else for each id, and the first `known` are filled in. They lie in the
 * table's block, or `outside` if the table leaves no room there.
 * @typedef {{ live: KernelArray | undefined, known: number, outside: Float32Array | undefined }} SearchCache
 */

/** A cosine needs every norm at once. A search by dot product only gains speed from them, so each finds a share. */
const SEARCHES_TO_FIND_NORMS = 8;
/** Finding every norm pays off only if the ids that are asked for are a fair share of the table. */
const ROWS_PER_ID = 8;

/**
 * Each change makes the list of live ids anew, so a table that changes needs more reason for one.
 * @param {Store} store
 */
export const isMostlyPruned = ({ rows, liveRows, changes }) => liveRows < rows / (changes ? 8 : 2);

/** @param {Store} store @returns {SearchCache} */
function newCache(store) {
  const { kernels, address: table, rows, layout } = store;
  const live = isMostlyPruned(store) ? hostArray(Type.I32, 0) : undefined;
  if (live) kernels.run('liveIds', abi.writeCensus, { table, out: live });
  return { live, known: 0, outside: layout.norms ? undefined : allocate(Float32Array, rows) };
}

/**
 * The cached norms of some ids, wherever the cache keeps them.
 * @param {Store} store
 * @param {SearchCache} cache
 * @param {number} first
 * @param {number} count
 */
const normsOf = ({ address, layout }, { outside }, first, count) =>
  outside
    ? hostArray(Type.F32, count, outside.subarray(first, first + count))
    : arrayAt(Type.F32, count, address + layout.norms + 4 * first);

/** Finds the norms that are missing, up to a share of all. @param {Store} store @param {number} share */
function extendCache(store, share) {
  store.searchCache ??= newCache(store);
  const cache = store.searchCache;
  const { kernels, address, block } = store;
  // Threads take up each other's work. Two that find the same norms write the same bytes.
  const isShared = block.arena.isShared && !cache.outside;
  const knownAt = (address + abi.Table.knownNorms) >>> 2;
  if (isShared) cache.known = Math.max(cache.known, Atomics.load(kernels.words, knownAt));
  const { live, known } = cache;
  const total = live?.length ?? store.rows;
  const count = Math.min(total - known, Math.ceil(share * total));
  if (count === 0) return;
  const out = normsOf(store, cache, known, count);
  kernels.run('norms', abi.writeMeasuring, { table: address, ids: live, first: known, out });
  cache.known += count;
  if (isShared) Atomics.store(kernels.words, knownAt, cache.known);
}

/**
 * The fields of an embag_question, with as much of the cache as serves it.
 * @param {{ ids: Input | undefined, query: Input, cosine: boolean, bias: Input | undefined }} call
 * @param {Store} store
 * @param {boolean} ranks whether only the best ids are wanted
 * @returns {abi.QuestionFields}
 */
function questionOf({ ids, query, cosine, bias }, store, ranks) {
  /** @type {abi.QuestionFields} */
  const question = { table: store.address, ids, query, cosine, bias, listing: abi.Listing.GIVEN_IDS, norms: undefined };
  const ranksAll = ranks && !ids;
  if (!cosine && !ranksAll) return question;
  if (!ids || ids.length >= store.rows / ROWS_PER_ID) extendCache(store, cosine ? 1 : 1 / SEARCHES_TO_FIND_NORMS);
  const cache = store.searchCache;
  if (!cache) return question;
  // The norms of live ids serve only a search of just those.
  if (cache.live && !ranksAll) return question;
  // A cosine needs all norms or none.
  if (!cache.live && cosine && cache.known < store.rows) return question;
  question.ids ??= cache.live;
  if (cache.live) question.listing = abi.Listing.LIVE_IDS;
  question.norms = normsOf(store, cache, 0, cache.known);
  return question;
}
