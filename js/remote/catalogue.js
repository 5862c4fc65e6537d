// What a remote table and a remote index have in common: labels and fields. Each call reads its arguments first, and
// keeps copies of the caller's arrays, which may change while it waits.
import { checkOptions } from '../arguments.js';
import { readField } from '../files/manifest.js';
import { pick } from '../models/contents.js';
import { detached } from '../tables/arrays.js';
import { fieldNamed, readFieldNames, valuesIn } from '../tables/fields.js';
import { fieldsUsedBy, filteredSearches } from '../tables/filters.js';
import { copyIds, readIds, readIdsOfCall, renumber } from '../tables/ids.js';
import { checkTopKCall, usesFields } from '../tables/search.js';
import { findIds, lookUp, openLabels } from './labels.js';

/** @import { FieldPlan } from '../files/manifest.js' */
/** @import { Field, Fields } from '../tables/fields.js' */
/** @import { Best } from '../tables/filters.js' */
/** @import { TopKCall } from '../tables/search.js' */
/** @import { IdsOfOptions } from '../types/index.js' */
/** @import { RemoteLabels, SignalOption } from '../types/remote.js' */
/** @import { RemoteFile, RemotePlan, Version } from './file.js' */
/** @import { Task } from './task.js' */

/** One table of one version of a file, for one call. @typedef {Version & { plan: RemotePlan, task: Task }} Scope */

/**
 * RemoteFile.call, on one table.
 * @type {<T>(catalogue: RemoteCatalogue, signal: AbortSignal | undefined, given: unknown[],
 *   action: (scope: Scope) => Promise<T>) => Promise<T>}
 */
export let callOn;

/** js/types/remote.d.ts documents the methods. */
export class RemoteCatalogue {
  #file;
  #name;

  static {
    callOn = (catalogue, signal, given, action) =>
      catalogue.#file.call(signal, given, (version, task) =>
        action({ plan: pick(version.tables, catalogue.#name, 'table'), task, ...version }),
      );
  }

  /**
   * @param {RemoteFile} file
   * @param {string} name of the table
   * @param {() => Record<string, unknown>} properties as the latest version of the file has them
   */
  constructor(file, name, properties) {
    this.#file = file;
    this.#name = name;
    for (const key in properties())
      Object.defineProperty(this, key, { enumerable: true, get: () => properties()[key] });
  }

  get fieldNames() {
    return [...(this.#file.latest.tables.get(this.#name)?.fields.keys() ?? [])];
  }

  /** @type {(labels: unknown, options?: IdsOfOptions & SignalOption) => Promise<any>} */
  async idsOf(labels, options) {
    const { signal, missing } = checkOptions(options, ['missing', 'signal'], 'idsOf');
    const call = readIdsOfCall(labels, { missing });
    const lists = call.lists.map((list) => [...list]);
    return callOn(this, signal, [], (scope) => lookUp({ ...call, lists }, scope));
  }

  /** @type {RemoteLabels['labelsOf']} */
  async labelsOf(ids, options) {
    const { signal } = checkOptions(options, ['signal'], 'labelsOf');
    const given = detached(readIds(ids, 'ids'));
    return callOn(this, signal, [ids], async (scope) => {
      const { wanted, places } = renumber(await findIds(given, scope), scope.plan.rows);
      const found = await openLabels(scope, 'labelsOf').labelsOf(wanted);
      return Array.from(places, (place) => found[place]);
    });
  }

  /** @type {RemoteLabels['fieldsOf']} */
  async fieldsOf(ids, names, options) {
    const { signal } = checkOptions(options, ['signal'], 'fieldsOf');
    const [given, chosen] = [detached(readIds(ids, 'ids', 'the values')), readFieldNames(names)];
    return callOn(this, signal, [ids], async (scope) => {
      const { plan } = scope;
      const checked = copyIds(await findIds(given, scope), plan.rows);
      const all = chosen ?? [...plan.fields.keys()];
      const isEmpty = plan.storedRows === 0 && checked.length === 0;
      const fields = await fetchFields(scope, isEmpty ? [] : all.map((name) => [name, 'fieldsOf']));
      return valuesIn({ fields, byteLength: plan.tensor.byteLength }, checked, all);
    });
  }
}

// ---- Fields. Each is read whole, once for each version of the file, when a call first needs it

/** @param {Scope} scope @param {FieldPlan} plan @returns {Promise<Field>} */
async function fetchField({ records, fields, task }, plan) {
  if (!fields.has(plan)) {
    const contents = await Promise.all(plan.tensors.map((tensor) => records.readAll(tensor, task)));
    const bytes = contents.map(({ buffer }) => new Uint8Array(buffer));
    // Another call may have read it meanwhile.
    if (!fields.has(plan)) records.checked(() => fields.set(plan, readField(plan, bytes)));
  }
  return /** @type {Field} */ (fields.get(plan));
}

/**
 * @param {Scope} scope
 * @param {[name: string, user: string][]} used
 * @returns {Promise<Fields>}
 */
export async function fetchFields(scope, used) {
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
