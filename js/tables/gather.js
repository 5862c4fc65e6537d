// Table.gather and Table.unpack.
import { writeLookup } from '../../generated/tables.js';
import { resultOf } from '../wasm/arrays.js';
import { explainLookup } from './faults.js';
import { checkApart, floatResult } from './results.js';

/** @import { Input } from './inputs.js' */
/** @import { Store } from './store.js' */

/**
 * The fields of an embag_lookup that gives `width` floats for each id.
 * @param {Input | undefined} ids every id, if absent
 * @param {Float32Array | undefined} out
 * @param {{ address: number, rows: number }} table
 * @param {number} width
 */
export function lookupJob(ids, out, { address, rows }, width) {
  const result = floatResult(out, (ids?.length ?? rows) * width);
  checkApart(out, ids);
  return { table: address, ids, out: result, keepsOut: out !== undefined };
}

/**
 * @param {Input | undefined} ids
 * @param {Float32Array | undefined} out
 * @param {Store} store
 * @returns {Float32Array}
 */
export function gather(ids, out, store) {
  const job = lookupJob(ids, out, store, store.dim);
  const fault = store.kernels.run('gather', writeLookup, job);
  if (fault) throw explainLookup(fault, store.rows);
  return resultOf(job.out);
}
