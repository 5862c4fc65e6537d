// Table.scores and Table.topK. As in pool.js, a call is read first and made afterwards.
import { Type } from '../../generated/bridge.js';
import { Results, Search, writeRanking, writeScoring, writeSearch } from '../../generated/tables.js';
import { checkChoice, checkOptions, typedArrayName } from '../arguments.js';
import { EmbagError, mustBe } from '../errors.js';
import { hostArray, resultOf } from '../wasm/arrays.js';
import { explainLookup } from './faults.js';
import { biasOf, filteredSearches, readAtMost, readWhere } from './filters.js';
import { floats, input, isNested, MAX_IDS } from './inputs.js';
import { withKernels } from './kernels.js';
import { idsIn, readIds } from './keys.js';
import { checkApart, floatResult } from './results.js';
import { questionOf } from './search-cache.js';

/** @import { ScoresOptions, TopKOptions } from '../types/index.js' */
/** @import { Instance } from '../wasm/instance.js' */
/** @import { Best } from './filters.js' */
/** @import { Input } from './inputs.js' */
/** @import { Store } from './store.js' */

/** @typedef {ReturnType<typeof readScoresCall>} ScoresCall */
/** @typedef {ReturnType<typeof readTopKCall>} TopKCall */

const METRICS = ['dot', 'cosine'];
export const SCORES_OPTIONS = ['metric', 'ids', 'bias', 'out'];
export const TOP_K_OPTIONS = ['metric', 'exclude', 'candidates', 'bias', 'mask', 'minScore', 'where', 'atMost'];
const RANKING_BYTES = 16;
/** In a smaller table, a Uint8Array of zeros and ones may well be ids. */
const LEAST_MASKED_ROWS = 9;

/** @param {unknown} metric */
export const isCosine = (metric = 'dot') => checkChoice(metric, METRICS, 'metric') === 'cosine';

/** @param {unknown} ids @param {string} name @param {string} [shifted] */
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
  if (array && array.length !== rows)
    throw mustBe(`the length of ${array.name}`, `${rows}, one for each id`, array.length);
}

/** @param {Input | undefined} ids @param {number} rows */
function checkNoMask(ids, rows) {
  if (ids?.length !== rows || rows < LEAST_MASKED_ROWS || typedArrayName(ids.given) !== 'Uint8Array') return;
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

/** Finds what a call names in a loaded table or index: labels, and a field. @param {ScoresCall} call @param {Store} store */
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
  const fault = store.kernels.run('scores', writeScoring, job);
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

/**
 * @param {TopKCall} call checked
 * @param {Store} store
 * @param {number | undefined} paddingIndex
 */
export function topK(call, store, paddingIndex) {
  const { excluded, mask, k, minScore } = call;
  const { kernels } = store;
  const results = newResults();
  const question = questionOf(call, store, true);
  const padding = paddingIndex ?? -1;
  const takesLeast = Math.fround(minScore) >= minScore;
  const job = { question, excluded, mask, k, padding, leastScore: minScore, takesLeast, results };
  const fault = kernels.run('topK', writeSearch, job);
  if (fault) throw explainLookup(fault, store.rows);
  return ranked(results, k, kernels, Search.results);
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
  results.unrankedCount = searcher.field(offset + Results.unrankedCount);
  results.exponent = searcher.field(offset + Results.exponent);
  const count = Math.min(k, results.unrankedCount);
  if (count > 0) {
    withKernels(RANKING_BYTES * count, (kernels, work) =>
      kernels.run('rank', writeRanking, { results, k: count, work }),
    );
  }
  return { ids: resultOf(results.ids), scores: resultOf(results.scores) };
}
