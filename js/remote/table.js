// A remote table. Each call reads its arguments, fetches the rows that they name, and makes the call of a loaded table.
// It keeps copies of the caller's arrays, which may change while it waits.
import { Status } from '../../generated/bridge.js';
import { checkOptions } from '../arguments.js';
import { EmbagError, show, within } from '../errors.js';
import { readField } from '../files/manifest.js';
import { pick, tensorValues } from '../models/contents.js';
import { checkApart, checkOut, detachAll, detached, floats, integers } from '../tables/arrays.js';
import { fieldNamed, valuesIn } from '../tables/fields.js';
import { biasOf, fieldsUsedBy, filteredSearches } from '../tables/filters.js';
import { copyIds, distinct, localPadding, PRUNED, positionIn, readIds, renumber } from '../tables/ids.js';
import { explainLookup } from '../tables/kernels.js';
import {
  BAG_OPTIONS,
  checkApartFromBags,
  checkBagCall,
  gather as gatherLoaded,
  pool,
  readBagCall,
  withBagIds,
} from '../tables/lookups.js';
import * as search from '../tables/search.js';
import { checkTopKCall, usesFields } from '../tables/search.js';
import { withNewStore } from '../tables/store.js';
import { readBias, readFieldNames } from '../tables/table.js';
import { findIds, idsOf, labelsOf } from './labels.js';

/** @import { FieldPlan } from '../files/manifest.js' */
/** @import { Input } from '../tables/arrays.js' */
/** @import { Field, Fields } from '../tables/fields.js' */
/** @import { Best } from '../tables/filters.js' */
/** @import { TopKCall } from '../tables/search.js' */
/** @import { Store } from '../tables/store.js' */
/** @import { TensorData } from '../types/index.js' */
/** @import { RemoteTable, SignalOption } from '../types/remote.js' */
/** @import { RemoteFile, RemotePlan, Version } from './file.js' */
/** @import { Task } from './task.js' */

// ---- Excerpts
//
// An excerpt is a small local table of some ids. A result's bits depend on its own rows alone, so it gives the same.

/**
 * A store of some of a table's rows.
 * @param {RemotePlan} plan
 * @param {TensorData} rows
 * @param {(row: number) => number} [rowOf] gives their numbers in the file
 * @param {Int32Array} [mapping]
 */
export function storeFrom({ bits, dim, tensor, isPacked }, rows, rowOf, mapping) {
  const storedRows = rows.length / tensor.shape[1];
  return withNewStore({ bits, dim, storedRows, mappedIds: mapping?.length }, (store) => {
    if (isPacked) {
      store.space().set(new Uint8Array(rows.buffer));
      store.admit(0, storedRows, { rowOf });
    } else {
      store.pack(tensorValues(rows, tensor.dtype), 0, false, { rowOf });
    }
    if (mapping) store.setMapping(integers(mapping, 'mapping'));
    return store;
  });
}

/** @type {<T>(scope: Pick<Scope, 'records' | 'plan'>, action: () => T) => T} */
const checked = ({ records, plan }, action) => records.checked(() => within(`table ${show(plan.name)}`, action));

/**
 * The stored row of each id, or PRUNED.
 * @param {Pick<Scope, 'records' | 'plan' | 'task'>} scope
 * @param {Int32Array} ids ascending and distinct
 */
export async function readRowNumbers(scope, ids) {
  const { records, plan, task } = scope;
  if (!plan.mapping) return ids.slice();
  const entries = integers(await records.read(plan.mapping, ids, task), 'mapping');
  return checked(scope, () => copyIds(entries, plan.storedRows, PRUNED, (position) => ids[position]));
}

/**
 * Fetches the rows of some ids, and gives a function that makes a store whose id i is `ids[i]` of the remote table.
 * @param {Pick<Scope, 'records' | 'plan' | 'task'>} scope
 * @param {Int32Array} ids ascending and distinct
 * @param {Iterable<number>} skipped ids whose rows are not needed, which then act as pruned
 */
export async function readExcerpt(scope, ids, skipped) {
  const { records, plan, task } = scope;
  const rowOfId = await readRowNumbers(scope, ids);
  // A typed array ignores a write at −1.
  for (const id of skipped) rowOfId[positionIn(ids, id)] = PRUNED;

  const found = distinct(rowOfId);
  const rows = found[0] === PRUNED ? found.subarray(1) : found;
  const elements = await records.read(plan.tensor, rows, task);
  const mapping = rowOfId.map((row) => positionIn(rows, row));
  return () => checked(scope, () => storeFrom(plan, elements, (row) => rows[row], mapping));
}

/**
 * Makes stores that live only while `lookUp` runs.
 * @template T
 * @param {(() => Store)[]} makers
 * @param {(stores: Store[]) => T} lookUp
 */
export function withStores(makers, lookUp) {
  /** @type {Store[]} */
  const stores = [];
  try {
    for (const make of makers) stores.push(make());
    return lookUp(stores);
  } finally {
    for (const store of stores) store.release();
  }
}

// ---- Fields. Each is read whole, once for each version of the file, when a call first needs it

/** @param {Scope} scope @param {FieldPlan} plan @returns {Promise<Field>} */
async function fetchField({ records, fields, task }, plan) {
  if (!fields.has(plan)) {
    const contents = await Promise.all(plan.tensors.map((tensor) => records.readAll(tensor, task)));
    const bytes = contents.map(({ buffer }) => new Uint8Array(buffer));
    // Another call may have read it meanwhile.
    if (!fields.has(plan)) fields.set(plan, readField(plan, bytes));
  }
  return /** @type {Field} */ (fields.get(plan));
}

/**
 * @param {Scope} scope
 * @param {[name: string, user: string][]} used
 * @returns {Promise<Fields>}
 */
async function fetchFields(scope, used) {
  const plans = [...new Set(used.map(([name, user]) => fieldNamed(scope.plan.fields, name, user)))];
  const fields = await Promise.all(plans.map((plan) => fetchField(scope, plan)));
  return new Map(plans.map(({ name }, i) => [name, fields[i]]));
}

/**
 * `searchCatalogue`, for a remote table or index.
 * @template {TopKCall} T
 * @param {T} given
 * @param {Scope} scope
 * @param {(call: T) => Promise<Best>} search
 */
export async function searchRemote(given, scope, search) {
  const { rows, storedRows } = scope.plan;
  const hasFields = usesFields(given) && storedRows > 0;
  const [ids, excluded, fields] = await Promise.all([
    findIds(given.ids, scope),
    findIds(given.excluded, scope),
    fetchFields(scope, hasFields ? fieldsUsedBy(given) : []),
  ]);
  const call = { ...given, ids, excluded };
  checkTopKCall(call, rows);
  if (!hasFields) return search(call);
  const searches = filteredSearches(call, { rows, fields });
  let step = searches.next();
  while (!step.done) step = searches.next(await search(step.value));
  return step.value;
}

/**
 * `fieldsOf`, on a remote table or index.
 * @param {Caller} makeCall
 * @param {unknown} given
 * @param {unknown} names
 * @param {SignalOption | undefined} options
 */
async function fieldsOf(makeCall, given, names, options) {
  const { signal } = checkOptions(options, ['signal'], 'fieldsOf');
  const [listed, chosen] = [detached(readIds(given, 'ids', 'the values')), readFieldNames(names)];
  return makeCall(signal, [given], async (scope) => {
    const { plan } = scope;
    const ids = copyIds(await findIds(listed, scope), plan.rows);
    const all = chosen ?? [...plan.fields.keys()];
    const isEmpty = plan.storedRows === 0 && ids.length === 0;
    const fields = await fetchFields(scope, isEmpty ? [] : all.map((name) => [name, 'fieldsOf']));
    return valuesIn({ fields, byteLength: plan.tensor.byteLength }, ids, all);
  });
}

// ---- Calls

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

/**
 * `bag`, on an excerpt of the rows that it names.
 * @param {Caller} makeCall
 * @param {unknown} given
 * @param {any} options
 */
async function bag(makeCall, given, options) {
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

/**
 * `gather`, on an excerpt of the rows that it names.
 * @param {Caller} makeCall
 * @param {unknown} given
 * @param {any} options
 */
async function gather(makeCall, given, options) {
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
 * Copies the arrays of a `scores` or a `topK`. Of a bias or a mask, which have an element for each of maybe a billion
 * ids, only those of the chosen ids are kept, if they are known yet.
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

/**
 * `scores`, on an excerpt of the rows that it names.
 * @param {Caller} makeCall
 * @param {any} query
 * @param {any} options
 */
async function scores(makeCall, query, options) {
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

/**
 * `topK`, on an excerpt of its candidates.
 * @param {Caller} makeCall
 * @param {any} query
 * @param {number} k
 * @param {any} options
 */
async function topK(makeCall, query, k, options) {
  const given = search.readTopKCall(query, k, options, query?.length, readBias, [...search.TOP_K_OPTIONS, 'signal']);
  detachChoice(detachAll(given, ['excluded']), 'candidates');
  const { signal, candidates, exclude } = options;
  return makeCall(signal, [candidates, exclude], (scope) => {
    search.checkQuery(given.query, scope.plan.dim);
    return searchRemote(given, scope, (call) => rankCandidates(scope, call));
  });
}

// ---- The objects that users hold for a remote table or index

/** One table of one version of a file, for one call. @typedef {Version & { plan: RemotePlan, task: Task }} Scope */
/**
 * RemoteFile.call, on one table.
 * @typedef {<T>(signal: AbortSignal | undefined, given: unknown[], action: (scope: Scope) => Promise<T>) => Promise<T>}
 *   Caller
 */

/** @type {WeakMap<object, Caller>} */
const callers = new WeakMap();

/** How to make a call on a remote table or index; undefined for anything else. @param {any} handle */
export const callerOf = (handle) => callers.get(handle);

/**
 * @param {RemoteFile} file
 * @param {string} name of the table
 * @param {Record<string, (call: Caller, ...rest: any[]) => unknown>} own its methods, besides those for labels and
 *   fields
 * @param {() => Record<string, unknown>} fields as they are now
 * @returns {any}
 */
export function handleOf(file, name, own, fields) {
  /** @type {Caller} */
  const call = (signal, given, action) =>
    file.call(signal, given, (version, task) =>
      action({ ...version, plan: pick(version.tables, name, 'table'), task }),
    );
  const methods = /** @type {any} */ ({ ...own, idsOf, labelsOf, fieldsOf });
  for (const key of Reflect.ownKeys(methods)) methods[key] = methods[key].bind(undefined, call);
  const handle = Object.create(methods);
  for (const key in fields()) Object.defineProperty(handle, key, { enumerable: true, get: () => fields()[key] });
  Object.defineProperty(handle, 'fieldNames', { get: () => [...(file.latest.tables.get(name)?.fields.keys() ?? [])] });
  callers.set(handle, call);
  return Object.freeze(handle);
}

/** @param {RemoteFile} file @param {string | undefined} name @returns {RemoteTable} */
export function tableIn(file, name) {
  let plan = pick(file.latest.tables, name, 'table');
  return handleOf(file, plan.name, { bag, gather, scores, topK }, () => {
    plan = file.latest.tables.get(plan.name) ?? plan;
    const { rows, dim, bits, tensor, settings } = plan;
    return { rows, dim, bits, byteLength: tensor.byteLength, ...settings };
  });
}
