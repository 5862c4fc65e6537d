// A small local table of some ids of a remote one. A bag's bits depend on its own rows alone, so it pools the same.
import { show, within } from '../errors.js';
import { tensorValues } from '../models/floats.js';
import { measureTensor } from '../models/tensors.js';
import { copyIds, PRUNED } from '../tables/ids.js';
import { integers } from '../tables/inputs.js';
import { withNewStore } from '../tables/store.js';
import { distinct, positionIn } from './ids.js';

/** @import { TensorInfo } from '../files/safetensors.js' */
/** @import { Store } from '../tables/store.js' */
/** @import { RemotePlan } from './file.js' */
/** @import { Records } from './records.js' */

/** @param {TensorInfo} tensor @param {Uint8Array} bytes */
const elementsOf = (tensor, { buffer }) => new (measureTensor(tensor.name, tensor).type)(buffer);

/**
 * @param {RemotePlan} plan
 * @param {Int32Array} rows their numbers in the file
 * @param {Uint8Array} bytes
 * @param {Int32Array} mapping
 */
function buildStore({ bits, dim, tensor, isPacked }, rows, bytes, mapping) {
  const origin = { rowOf: (/** @type {number} */ row) => rows[row] };
  return withNewStore({ bits, dim, storedRows: rows.length, mappedIds: mapping.length }, (store) => {
    if (isPacked) {
      store.space().set(bytes);
      store.admit(0, rows.length, origin);
    } else {
      store.pack(tensorValues(elementsOf(tensor, bytes), tensor.dtype), 0, false, origin);
    }
    store.setMapping(integers(mapping, 'mapping'));
    return store;
  });
}

/**
 * Fetches a table whose id i is `ids[i]` of the remote one, which lives only while `lookUp` runs.
 * @param {Records} records
 * @param {RemotePlan} plan
 * @param {Int32Array} ids ascending and distinct
 * @param {number | undefined} padding an id that bags skip, so that its row is not needed
 * @param {AbortSignal | undefined} signal
 * @param {(excerpt: Store, padding: number | undefined) => Float32Array} lookUp
 */
export async function withExcerpt(records, plan, ids, padding, signal, lookUp) {
  /** @template T @param {() => T} action */
  function checked(action) {
    try {
      return within(`table ${show(plan.name)}`, action);
    } catch (error) {
      // Were the bad bytes kept, no request would ever find that the file has been repaired.
      records.cache.clear();
      throw error;
    }
  }

  const entries = plan.mapping && elementsOf(plan.mapping, await records.read(plan.mapping, ids, signal));
  const rowOfId = entries
    ? checked(() => copyIds(integers(entries, 'mapping'), plan.storedRows, PRUNED, (position) => ids[position]))
    : ids.slice();
  const paddingPosition = positionIn(ids, padding ?? -1);
  if (paddingPosition >= 0) rowOfId[paddingPosition] = PRUNED;

  const found = distinct(rowOfId);
  const rows = found[0] === PRUNED ? found.subarray(1) : found;
  const bytes = await records.read(plan.tensor, rows, signal);
  const mapping = rowOfId.map((row) => positionIn(rows, row));
  const excerpt = checked(() => buildStore(plan, rows, bytes, mapping));
  try {
    return lookUp(excerpt, paddingPosition < 0 ? undefined : paddingPosition);
  } finally {
    excerpt.release();
  }
}
