// What searches keep of a table, to be faster: its rows' norms and, if most ids are pruned, the others.
import { Type } from '../../generated/bridge.js';
import { Listing, Table, writeCensus, writeMeasuring } from '../../generated/tables.js';
import { allocate } from '../arguments.js';
import { arrayAt, hostArray } from '../wasm/arrays.js';

/** @import { QuestionFields } from '../../generated/tables.js' */
/** @import { KernelArray } from '../wasm/arrays.js' */
/** @import { Input } from './inputs.js' */
/** @import { Store } from './store.js' */

/**
 * There is a norm for each of the `live` ids, or else for each id, and the first `known` are filled in. They lie in the
 * table's block, or `outside` if the table leaves no room there.
 * @typedef {{ live: KernelArray | undefined, known: number, outside: Float32Array | undefined }} SearchCache
 */

/** A cosine needs every norm at once. A search by dot product only gains speed from them, so each finds a share. */
const SEARCHES_TO_FIND_NORMS = 8;
/** Finding every norm pays off only if the ids that are asked for are a fair share of the table. */
const ROWS_PER_ID = 8;

/** Each change makes the list of live ids anew, so a table that changes needs more reason for one. @param {Store} store */
export const isMostlyPruned = ({ rows, storedRows, usedRows = storedRows, changes }) =>
  usedRows < rows / (changes ? 8 : 2);

/** @param {Store} store @returns {SearchCache} */
function newCache(store) {
  const { kernels, address: table, rows, layout } = store;
  const live = isMostlyPruned(store) ? hostArray(Type.I32, 0) : undefined;
  if (live) kernels.run('liveIds', writeCensus, { table, out: live });
  return { live, known: 0, outside: layout.norms ? undefined : allocate(Float32Array, rows) };
}

/** @param {Store} store @param {SearchCache} cache @param {number} first @param {number} count */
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
  const knownAt = (address + Table.knownNorms) >>> 2;
  if (isShared) cache.known = Math.max(cache.known, Atomics.load(kernels.words, knownAt));
  const { live, known } = cache;
  const total = live?.length ?? store.rows;
  const count = Math.min(total - known, Math.ceil(share * total));
  if (count === 0) return;
  const out = normsOf(store, cache, known, count);
  kernels.run('norms', writeMeasuring, { table: address, ids: live, first: known, out });
  cache.known += count;
  if (isShared) Atomics.store(kernels.words, knownAt, cache.known);
}

/**
 * The fields of an embag_question, with as much of the cache as serves it.
 * @param {{ ids: Input | undefined, query: Input, cosine: boolean, bias: Input | undefined }} call
 * @param {Store} store
 * @param {boolean} ranks whether only the best ids are wanted
 * @returns {QuestionFields}
 */
export function questionOf({ ids, query, cosine, bias }, store, ranks) {
  /** @type {QuestionFields} */
  const question = {
    table: store.address,
    ids,
    query,
    cosine,
    bias,
    listing: Listing.GIVEN_IDS,
    norms: undefined,
  };
  const ranksAll = ranks && !ids;
  if (!cosine && !ranksAll) return question;
  if (!ids || ids.length >= store.rows / ROWS_PER_ID) extendCache(store, cosine ? 1 : 1 / SEARCHES_TO_FIND_NORMS);
  const cache = store.searchCache;
  // The norms of live ids serve only a search of just those, and a cosine needs all or none.
  if (!cache || (cache.live ? !ranksAll : cosine && cache.known < store.rows)) return question;
  question.ids ??= cache.live;
  if (cache.live) question.listing = Listing.LIVE_IDS;
  question.norms = normsOf(store, cache, 0, cache.known);
  return question;
}
