// A remote table's fields. Each is read whole, once for each version of the file, when a call first needs it.
import { checkOptions } from '../arguments.js';
import { readField } from '../files/plans.js';
import { fieldNamed, valuesIn } from '../tables/fields.js';
import { fieldsUsedBy, filteredSearches } from '../tables/filters.js';
import { copyIds } from '../tables/ids.js';
import { detached } from '../tables/inputs.js';
import { readIds } from '../tables/keys.js';
import { checkTopKCall, usesFields } from '../tables/search.js';
import { readFieldNames } from '../tables/table.js';
import { findIds } from './labels.js';

/** @import { FieldPlan } from '../files/plans.js' */
/** @import { Field, Fields } from '../tables/fields.js' */
/** @import { Best } from '../tables/filters.js' */
/** @import { TopKCall } from '../tables/search.js' */
/** @import { SignalOption } from '../types/remote.js' */
/** @import { Caller, Scope } from './handles.js' */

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

/** @param {Caller} makeCall @param {unknown} given @param {unknown} names @param {SignalOption | undefined} options */
export async function fieldsOf(makeCall, given, names, options) {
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
