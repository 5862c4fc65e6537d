// A remote table's lookups. Each reads its arguments, fetches the rows that they name, and makes the call of a loaded table.
// It keeps copies of the caller's arrays, which may change while it waits.
import { Status_NOT_FINITE } from '../../generated/bridge.js';
import { checkOptions } from '../arguments.js';
import { EmbagError } from '../errors.js';
import { checkApartFromBags } from '../tables/bags.js';
import { explainLookup } from '../tables/faults.js';
import { gather as gatherLoaded } from '../tables/gather.js';
import { copyIds, localPadding, renumber } from '../tables/ids.js';
import { detachAll, detached, floats, integers } from '../tables/inputs.js';
import { BAG_OPTIONS, checkBagCall, pool, readBagCall } from '../tables/pool.js';
import { checkApart, checkOut } from '../tables/results.js';
import * as search from '../tables/search.js';
import { readBias } from '../tables/table.js';
import { readExcerpt, withStores } from './excerpt.js';

/** @import { Input } from '../tables/inputs.js' */
/** @import { Store } from '../tables/store.js' */
/** @import { RemotePlan } from './file.js' */
/** @import { Caller, Scope } from './handles.js' */

/**
 * @template T
 * @param {Input} ids
 * @param {(plan: RemotePlan) => Iterable<number> | void} check checks the rest of the call, and gives any ids that it skips
 * @param {(excerpt: Store, ids: ReturnType<typeof renumber>, plan: RemotePlan) => T} lookUp
 */
const onExcerpt = (ids, check, lookUp) => async (/** @type {Scope} */ scope) => {
  const { plan } = scope;
  const skipped = check(plan) ?? [];
  const renumbered = renumber(ids, plan.rows);
  const make = await readExcerpt(scope, renumbered.wanted, skipped);
  return withStores([make], ([excerpt]) => lookUp(excerpt, renumbered, plan));
};

/** @param {Caller} makeCall @param {unknown} given @param {any} options */
export async function bag(makeCall, given, options) {
  const call = readBagCall(given, options, [...BAG_OPTIONS, 'signal']);
  checkApartFromBags(call.out, call.bags);
  const bags = detachAll(call.bags, ['ids', 'bounds', 'weights']);
  const paddingOf = (/** @type {RemotePlan} */ plan) => call.paddingIndex ?? plan.settings.paddingIndex ?? -1;
  /** @param {RemotePlan} plan */
  function check(plan) {
    checkBagCall(call, plan, plan.settings);
    return [paddingOf(plan)];
  }
  const action = onExcerpt(bags.ids, check, (excerpt, { wanted, local }, plan) => {
    const paddingIndex = localPadding(wanted, paddingOf(plan));
    return pool({ ...call, bags: { ...bags, ids: local }, paddingIndex }, excerpt, { pooling: plan.settings.pooling });
  });
  return makeCall(options?.signal, bags.ids.lengths ? [...bags.ids.given] : [given], action);
}

/** @param {Caller} makeCall @param {unknown} given @param {any} options */
export async function gather(makeCall, given, options) {
  const { signal, out } = checkOptions(options, ['out', 'signal'], 'gather');
  const ids = integers(given, 'ids');
  checkApart(out, ids);
  const check = (/** @type {RemotePlan} */ plan) => checkOut(out, ids.length * plan.dim);
  const action = onExcerpt(detached(ids), check, (excerpt, { local }) => gatherLoaded(local, out, excerpt));
  return makeCall(signal, [given], action);
}

/**
 * The part that `scores` and `topK` have in common. Of an array with an element for each id, only those of the chosen ids are kept.
 * @param {{ query: Input, ids: Input | undefined, bias: Input | undefined }} call
 * @param {string} option the one that chooses ids
 */
function readChoice(call, option) {
  const { ids, query, bias } = detachAll(call, ['ids', 'query']);
  if (!ids) throw new EmbagError('EMBAG_OPTION', `a remote table needs ${option}. Or use openIndex`);
  /** @type {(array: Input) => number[]} */
  const chosenOf = ({ data }) => Array.from(/** @type {any} */ (ids.data), (id) => /** @type {any} */ (data)[id]);
  const biases = bias && chosenOf(bias);
  /** @param {ReturnType<typeof renumber>} renumbered */
  function localCall({ wanted, places, local }) {
    if (!biases) return { query, ids: local };
    const own = new Float32Array(wanted.length);
    for (const [i, place] of places.entries()) own[place] = biases[i];
    const position = wanted[own.findIndex((value) => !Number.isFinite(value))];
    if (position >= 0) throw explainLookup({ status: Status_NOT_FINITE, array: bias, position }, 0);
    return { query, ids: local, bias: floats(own, 'bias') };
  }
  return { ids, chosenOf, localCall };
}

/** @param {Caller} makeCall @param {any} query @param {any} options */
export async function scores(makeCall, query, options) {
  const { signal, ...rest } = checkOptions(options, [...search.SCORES_OPTIONS, 'signal'], 'scores');
  const call = search.readScoresCall(query, rest, query?.length, readBias);
  for (const array of [call.ids, call.query, call.bias]) checkApart(call.out, array);
  const { ids, localCall } = readChoice(call, 'ids');
  /** @param {RemotePlan} plan */
  function check({ dim, rows }) {
    search.checkQuery(call.query, dim);
    search.checkOneEach(call.bias, rows);
    checkOut(call.out, ids.length);
  }
  const action = onExcerpt(ids, check, (excerpt, renumbered) =>
    search.scores({ ...call, ...localCall(renumbered) }, excerpt),
  );
  return makeCall(signal, [rest.ids], action);
}

/** @param {Caller} makeCall @param {any} query @param {number} k @param {any} options */
export async function topK(makeCall, query, k, options) {
  const { signal, ...rest } = checkOptions(options, [...search.TOP_K_OPTIONS, 'signal'], 'topK');
  const call = detachAll(search.readTopKCall(query, k, rest, query?.length, readBias), ['excluded']);
  const { ids, chosenOf, localCall } = readChoice(call, 'candidates');
  const masked = call.mask ? chosenOf(call.mask).flatMap((byte, i) => (byte ? [] : Number(ids.data[i]))) : [];
  /** @param {RemotePlan} plan */
  function check({ dim, rows, settings }) {
    search.checkQuery(call.query, dim);
    search.checkTopKCall(call, rows);
    return [...masked, ...(call.excluded ? copyIds(call.excluded, rows) : []), settings.paddingIndex ?? -1];
  }
  const action = onExcerpt(ids, check, (excerpt, renumbered) => {
    // The ids keep their order, so ties fall as they do in the whole table.
    const best = search.topK(
      { ...call, ...localCall(renumbered), excluded: undefined, mask: undefined },
      excerpt,
      undefined,
    );
    return { ...best, ids: best.ids.map((place) => renumbered.wanted[place]) };
  });
  return makeCall(signal, [rest.candidates, rest.exclude], action);
}
