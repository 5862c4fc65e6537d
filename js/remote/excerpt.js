// A small local table of some ids of a remote one. A result's bits depend on its own rows alone, so it gives the same.
import { show, within } from '../errors.js';
import { tensorValues } from '../models/floats.js';
import { copyIds, distinct, PRUNED, positionIn } from '../tables/ids.js';
import { integers } from '../tables/inputs.js';
import { withNewStore } from '../tables/store.js';

/** @import { Store } from '../tables/store.js' */
/** @import { RemotePlan } from './file.js' */
/** @import { Scope } from './handles.js' */
/** @import { TensorData } from '../types/index.js' */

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

/** Makes stores that live only while `lookUp` runs. @template T @param {(() => Store)[]} makers @param {(stores: Store[]) => T} lookUp */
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
