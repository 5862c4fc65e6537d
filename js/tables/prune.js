// Dropping stored rows: into a new store, or in place.
import { Type } from '../../generated/bridge.js';
import { writeRenumbering } from '../../generated/tables.js';
import { hostArray, resultOf } from '../wasm/arrays.js';
import { explainId } from './faults.js';
import { copyFields } from './fields.js';
import { input } from './inputs.js';
import { withKernels } from './kernels.js';
import { Labels } from './labels.js';
import { withNewStore } from './store.js';

/** @import { Input } from './inputs.js' */
/** @import { Store } from './store.js' */

/** @param {Input | undefined} keep every id, if absent @param {Store} store */
function renumber(keep, store) {
  const { rows, storedRows } = store;
  const newMapping = hostArray(Type.I32, rows);
  const oldRows = hostArray(Type.I32, 0);
  const fault = withKernels(4 * (rows + storedRows), (kernels, work) => {
    const mapping = store.isMapped ? hostArray(Type.I32, rows, store.mapping()) : undefined;
    return kernels.run('renumber', writeRenumbering, { rows, storedRows, mapping, keep, work, newMapping, oldRows });
  });
  if (fault) throw explainId(fault, rows);
  /** No row moves up, so the target may be the store itself. @param {Store} target */
  function fill(target) {
    store.export(target.space(), 0, resultOf(oldRows));
    target.admit();
    target.setMapping(input(Type.I32, resultOf(newMapping), 'mapping'));
  }
  return { kept: oldRows.length, fill };
}

/**
 * A new store with only the rows of the ids in `keep`. Ids that shared a row still do.
 * @param {Input} keep
 * @param {Store} store
 */
export function prune(keep, store) {
  const { bits, dim, rows, labels } = store;
  const { kept, fill } = renumber(keep, store);
  return withNewStore({ bits, dim, storedRows: kept, mappedIds: rows }, (pruned) => {
    fill(pruned);
    pruned.labels = labels && Labels.from(labels.parts);
    pruned.fields = copyFields(store.fields);
    return pruned;
  });
}

/** Closes the gaps that changes have left among the stored rows. @param {Store} store */
export function compact(store) {
  if ((store.usedRows ?? store.storedRows) === store.storedRows) return store;
  const { kept, fill } = renumber(undefined, store);
  store.storedRows = kept;
  store.usedRows = undefined;
  fill(store);
  return store;
}
