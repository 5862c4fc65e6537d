// A remote table. Each call fetches the rows that it names into a small local table, an excerpt, and makes the call of
// a loaded table on that. A result's bits depend on its own rows alone, so they are the same.
import { Status } from '../../generated/bridge.js';
import { checkOptions } from '../arguments.js';
import { EmbagError, show, within } from '../errors.js';
import { pick, tensorValues } from '../models/contents.js';
import { checkApart, checkOut, detachAll, detached, floats, integers } from '../tables/arrays.js';
import { biasOf, fieldsUsedBy } from '../tables/filters.js';
import { copyIds, distinct, PRUNED, positionIn, readIds, renumber } from '../tables/ids.js';
import { explainLookup } from '../tables/kernels.js';
import * as lookups from '../tables/lookups.js';
import * as search from '../tables/search.js';
import { withTemporaryStores } from '../tables/store.js';
import { readBias } from '../tables/table.js';
import { callOn, fetchFields, RemoteCatalogue, searchRemote } from './catalogue.js';
import { findIds } from './labels.js';

/** @import { Input } from '../tables/arrays.js' */
/** @import { Renumbered } from '../tables/ids.js' */
/** @import { Store } from '../tables/store.js' */
/** @import * as Public from '../types/remote.js' */
/** @import { Scope } from './catalogue.js' */
/** @import { RemoteFile } from './file.js' */

/** js/types/remote.d.ts documents the methods. */
export class RemoteTable extends RemoteCatalogue {
  /** @param {RemoteFile} file @param {string | undefined} name */
  constructor(file, name) {
    let plan = pick(file.latest.tables, name, 'table');
    super(file, plan.name, () => {
      plan = file.latest.tables.get(plan.name) ?? plan;
      const { rows, dim, bits, tensor, settings } = plan;
      return { rows, dim, bits, byteLength: tensor.byteLength, ...settings };
    });
    Object.freeze(this);
  }

  /** @type {Public.RemoteTable['bag']} */
  async bag(ids, options) {
    const given = lookups.readBagCall(ids, options, [...lookups.BAG_OPTIONS, 'signal']);
    lookups.checkApartFromBags(given.out, given.bags);
    const { ids: listed } = detachAll(given.bags, ['ids', 'bounds', 'weights']);
    return callOn(this, options?.signal, listed.lengths ? [...listed.given] : [ids], async (scope) => {
      const { settings } = scope.plan;
      const call = { ...given, bags: lookups.withBagIds(given.bags, await findIds(listed, scope)) };
      lookups.checkBagCall(call, scope.plan);
      const padding = call.paddingIndex ?? settings.paddingIndex ?? -1;
      return onExcerpt(scope, call.bags.ids, [padding], (excerpt, renumbered) =>
        lookups.poolExcerpt(call, excerpt, renumbered, settings),
      );
    });
  }

  /** @type {Public.RemoteTable['gather']} */
  async gather(ids, options) {
    const { signal, out } = checkOptions(options, ['out', 'signal'], 'gather');
    const given = readIds(ids, 'ids', 'the rows');
    checkApart(out, given);
    const listed = detached(given);
    return callOn(this, signal, [ids], async (scope) => {
      checkOut(out, listed.length * scope.plan.dim);
      const found = await findIds(listed, scope);
      return onExcerpt(scope, found, [], (excerpt, { local }) => lookups.gather(local, out, excerpt));
    });
  }

  /** @type {Public.RemoteTable['scores']} */
  async scores(query, options) {
    const { signal, ...rest } = checkOptions(options, [...search.SCORES_OPTIONS, 'signal'], 'scores');
    const call = search.readScoresCall(query, rest, query?.length, readBias);
    for (const array of [call.ids, call.query, call.bias]) checkApart(call.out, array);
    const listed = detachChoice(call, 'ids');
    return callOn(this, signal, [rest.ids], async (scope) => {
      const { dim, rows } = scope.plan;
      search.checkQuery(call.query, dim);
      search.checkOneEach(call.bias, rows);
      checkOut(call.out, listed.length);
      // A table with no rows knows no fields.
      if (rows === 0) call.biasName = undefined;
      const [ids, fields] = await Promise.all([findIds(listed, scope), fetchFields(scope, fieldsUsedBy(call))]);
      call.bias = biasOf(call, fields);
      return onExcerpt(scope, ids, [], (excerpt, renumbered) => search.scores(localCall(call, renumbered), excerpt));
    });
  }

  /** @type {Public.RemoteTable['topK']} */
  async topK(query, k, options) {
    const given = search.readTopKCall(query, k, options, query?.length, readBias, [...search.TOP_K_OPTIONS, 'signal']);
    detachChoice(detachAll(given, ['excluded']), 'candidates');
    const { signal, candidates, exclude } = options;
    return callOn(this, signal, [candidates, exclude], (scope) => {
      search.checkQuery(given.query, scope.plan.dim);
      return searchRemote(given, scope, (call) => rankCandidates(scope, call));
    });
  }
}

// ---- Excerpts

/** @typedef {Pick<Scope, 'records' | 'plan' | 'task'>} Source */

/** @type {<T>(source: Source, action: () => T) => T} */
const checked = ({ records, plan }, action) => records.checked(() => within(`table ${show(plan.name)}`, action));

/**
 * Fetches the rows of some ids. It gives their `elements`, their `numbers` in the file, and a `mapping` from the place
 * of each id to that of its row.
 * @param {Source} source
 * @param {Int32Array} ids ascending and distinct
 * @param {Iterable<number>} skipped ids whose rows are not needed, which then act as pruned
 */
export async function readRows(source, ids, skipped) {
  const { records, plan, task } = source;
  const entries = plan.mapping && integers(await records.read(plan.mapping, ids, task), 'mapping');
  const rowOfId = entries
    ? checked(source, () => copyIds(entries, plan.storedRows, PRUNED, (position) => ids[position]))
    : ids.slice();
  // A typed array ignores a write at −1.
  for (const id of skipped) rowOfId[positionIn(ids, id)] = PRUNED;

  const found = distinct(rowOfId);
  const numbers = found[0] === PRUNED ? found.subarray(1) : found;
  const elements = await records.read(plan.tensor, numbers, task);
  return { elements, numbers, mapping: rowOfId.map((row) => positionIn(numbers, row)) };
}

/**
 * Fetches the rows of some ids, and gives the `shape` of their excerpt and a way to `fill` it. Its id i is `ids[i]`.
 * @param {Source} source
 * @param {Int32Array} ids
 * @param {Iterable<number>} skipped
 */
export async function readExcerpt(source, ids, skipped) {
  const { bits, dim, tensor, isPacked } = source.plan;
  const { elements, numbers, mapping } = await readRows(source, ids, skipped);
  const origin = { rowOf: (/** @type {number} */ row) => numbers[row] };
  const fill = (/** @type {Store} */ excerpt) =>
    checked(source, () => {
      if (isPacked) {
        excerpt.space().set(new Uint8Array(elements.buffer));
        excerpt.admit(0, numbers.length, origin);
      } else {
        excerpt.pack(tensorValues(elements, tensor.dtype), 0, false, origin);
      }
      excerpt.setMapping(integers(mapping, 'mapping'));
    });
  return { shape: { bits, dim, storedRows: numbers.length, mappedIds: ids.length }, fill };
}

/**
 * Runs a lookup on the excerpt of some ids.
 * @template T
 * @param {Scope} scope
 * @param {Input} ids
 * @param {Iterable<number>} skipped
 * @param {(excerpt: Store, ids: Renumbered) => T} lookUp
 */
async function onExcerpt(scope, ids, skipped, lookUp) {
  const renumbered = renumber(ids, scope.plan.rows);
  const { shape, fill } = await readExcerpt(scope, renumbered.wanted, skipped);
  return withTemporaryStores([shape], ([excerpt]) => {
    fill(excerpt);
    return lookUp(excerpt, renumbered);
  });
}

// ---- `scores` and `topK`, of chosen ids

/** @typedef {{ query: Input, ids: Input | undefined, bias: Input | undefined, mask?: Input }} Choice */

/**
 * Copies a call's arrays, and gives its ids. A bias or a mask has an element for each of maybe a billion ids, so only
 * those of the chosen ids are kept, if they are known yet.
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
  const copyOf = ids.lookup ? detached : chosenOf;
  call.bias &&= copyOf(call.bias);
  call.mask &&= copyOf(call.mask);
  return ids;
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

/** @param {Scope} scope @param {search.TopKCall} call */
function rankCandidates(scope, call) {
  const { rows, settings } = scope.plan;
  const { mask, excluded } = call;
  const ids = /** @type {Input} */ (call.ids);
  const masked = mask ? copyIds(ids, rows).filter((id) => !mask.data[id]) : [];
  const skipped = [...masked, ...(excluded ? copyIds(excluded, rows) : []), settings.paddingIndex ?? -1];
  return onExcerpt(scope, ids, skipped, (excerpt, renumbered) => {
    // The ids keep their order, so ties fall as they do in the whole table.
    const best = search.topK({ ...localCall(call, renumbered), excluded: undefined, mask: undefined }, excerpt);
    return { ...best, ids: best.ids.map((place) => renumbered.wanted[place]) };
  });
}
