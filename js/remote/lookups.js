// A remote table's lookups. Each reads its arguments, fetches the rows that they name, and makes the call of a loaded table.
// It keeps copies of the caller's arrays, which may change while it waits.
import { Status } from '../../generated/bridge.js';
import { checkOptions } from '../arguments.js';
import { EmbagError } from '../errors.js';
import { checkApartFromBags, withBagIds } from '../tables/bags.js';
import { explainLookup } from '../tables/faults.js';
import { biasOf, fieldsUsedBy } from '../tables/filters.js';
import { gather as gatherLoaded } from '../tables/gather.js';
import { copyIds, localPadding, renumber } from '../tables/ids.js';
import { detachAll, detached, floats } from '../tables/inputs.js';
import { readIds } from '../tables/keys.js';
import { BAG_OPTIONS, checkBagCall, pool, readBagCall } from '../tables/pool.js';
import { checkApart, checkOut } from '../tables/results.js';
import * as search from '../tables/search.js';
import { readBias } from '../tables/table.js';
import { readExcerpt, withStores } from './excerpt.js';
import { fetchFields, searchRemote } from './fields.js';
import { findIds } from './labels.js';

/** @import { Input } from '../tables/inputs.js' */
/** @import { Store } from '../tables/store.js' */
/** @import { Caller, Scope } from './handles.js' */

/** @typedef {ReturnType<typeof renumber>} Renumbered */
/** @typedef {{ query: Input, ids: Input | undefined, bias: Input | undefined, mask?: Input }} Choice */

/**
 * Runs a lookup on a table of just the rows of some ids.
 * @template T
 * @param {Scope} scope
 * @param {Input} ids
 * @param {Iterable<number>} skipped those whose rows are not needed
 * @param {(excerpt: Store, ids: Renumbered) => T} lookUp
 */
async function onExcerpt(scope, ids, skipped, lookUp) {
  const renumbered = renumber(ids, scope.plan.rows);
  const make = await readExcerpt(scope, renumbered.wanted, skipped);
  return withStores([make], ([excerpt]) => lookUp(excerpt, renumbered));
}

/** @param {Caller} makeCall @param {unknown} given @param {any} options */
export async function bag(makeCall, given, options) {
  const call = readBagCall(given, options, [...BAG_OPTIONS, 'signal']);
  checkApartFromBags(call.out, call.bags);
  const { ids } = detachAll(call.bags, ['ids', 'bounds', 'weights']);
  return makeCall(options?.signal, ids.lengths ? [...ids.given] : [given], async (scope) => {
    const { plan } = scope;
    const bags = withBagIds(call.bags, await findIds(ids, scope));
    checkBagCall({ ...call, bags }, plan, plan.settings);
    const padding = call.paddingIndex ?? plan.settings.paddingIndex ?? -1;
    return onExcerpt(scope, bags.ids, [padding], (excerpt, { wanted, local }) => {
      const paddingIndex = localPadding(wanted, padding);
      return pool({ ...call, bags: { ...bags, ids: local }, paddingIndex }, excerpt, {
        pooling: plan.settings.pooling,
      });
    });
  });
}

/** @param {Caller} makeCall @param {unknown} given @param {any} options */
export async function gather(makeCall, given, options) {
  const { signal, out } = checkOptions(options, ['out', 'signal'], 'gather');
  const listed = readIds(given, 'ids', 'the rows');
  checkApart(out, listed);
  const ids = detached(listed);
  return makeCall(signal, [given], async (scope) => {
    checkOut(out, ids.length * scope.plan.dim);
    return onExcerpt(scope, await findIds(ids, scope), [], (excerpt, { local }) => gatherLoaded(local, out, excerpt));
  });
}

/**
 * Copies the arrays of a `scores` or a `topK`. Of a bias or a mask, which have an element for each of maybe a billion ids,
 * only those of the chosen ids are kept, if they are known yet.
 * @param {Choice} call
 * @param {string} option the one that chooses ids
 */
function detachChoice(call, option) {
  const { ids } = detachAll(call, ['ids', 'query']);
  if (!ids) throw new EmbagError('EMBAG_OPTION', `a remote table needs ${option}. Or use openIndex`);
  /** @type {(array: any) => Input} */
  const chosenOf = (array) => ({
    ...array,
    data: Object.fromEntries(Array.from(/** @type {any} */ (ids.data), (id) => [id, array.data[id]])),
  });
  for (const name of /** @type {const} */ (['bias', 'mask']))
    call[name] &&= (ids.lookup ? detached : chosenOf)(call[name]);
}

/** The call for an excerpt. @template {Choice} T @param {T} call @param {Renumbered} renumbered @returns {T} */
function localCall(call, { wanted, local }) {
  const { bias } = call;
  if (!bias) return { ...call, ids: local };
  const own = Float32Array.from(wanted, (id) => Number(bias.data[id]));
  const position = wanted[own.findIndex((value) => !Number.isFinite(value))];
  if (position >= 0) throw explainLookup({ status: Status.NOT_FINITE, array: bias, position }, 0);
  return { ...call, ids: local, bias: floats(own, 'bias') };
}

/** @param {Caller} makeCall @param {any} query @param {any} options */
export async function scores(makeCall, query, options) {
  const { signal, ...rest } = checkOptions(options, [...search.SCORES_OPTIONS, 'signal'], 'scores');
  const call = search.readScoresCall(query, rest, query?.length, readBias);
  for (const array of [call.ids, call.query, call.bias]) checkApart(call.out, array);
  detachChoice(call, 'ids');
  return makeCall(signal, [rest.ids], async (scope) => {
    const listed = /** @type {Input} */ (call.ids);
    search.checkQuery(call.query, scope.plan.dim);
    search.checkOneEach(call.bias, scope.plan.rows);
    checkOut(call.out, listed.length);
    const [ids, fields] = await Promise.all([findIds(listed, scope), fetchFields(scope, fieldsUsedBy(call))]);
    const found = { ...call, bias: biasOf(call, fields) };
    return onExcerpt(scope, ids, [], (excerpt, renumbered) => search.scores(localCall(found, renumbered), excerpt));
  });
}

/** @param {Scope} scope @param {search.TopKCall} call */
function rankCandidates(scope, call) {
  const { rows, settings } = scope.plan;
  const { mask, excluded } = call;
  const ids = /** @type {Input} */ (call.ids);
  const masked = mask ? copyIds(ids, rows).filter((id) => !mask.data[id]) : [];
  const skipped = [...masked, ...(excluded ? copyIds(excluded, rows) : []), settings.paddingIndex ?? -1];
  return onExcerpt(scope, ids, skipped, (excerpt, renumbered) => {
    // The ids keep their order, so ties fall as they do in the whole table.
    const local = { ...localCall(call, renumbered), excluded: undefined, mask: undefined };
    const best = search.topK(local, excerpt, undefined);
    return { ...best, ids: best.ids.map((place) => renumbered.wanted[place]) };
  });
}

/** @param {Caller} makeCall @param {any} query @param {number} k @param {any} options */
export async function topK(makeCall, query, k, options) {
  const given = search.readTopKCall(query, k, options, query?.length, readBias, [...search.TOP_K_OPTIONS, 'signal']);
  detachChoice(detachAll(given, ['excluded']), 'candidates');
  const { signal, candidates, exclude } = options;
  return makeCall(signal, [candidates, exclude], (scope) => {
    search.checkQuery(given.query, scope.plan.dim);
    return searchRemote(given, scope, (call) => rankCandidates(scope, call));
  });
}
