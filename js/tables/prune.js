import { Type } from '../../generated/bridge.js';
import { writeRenumbering } from '../../generated/tables.js';
import { hostArray, resultOf } from '../wasm/arrays.js';
import { explainId } from './faults.js';
import { input } from './inputs.js';
import { withKernels } from './kernels.js';
import { withNewStore } from './store.js';

/** @import { Input } from './inputs.js' */
/** @import { Store } from './store.js' */

/**
 * A new store with only the rows of the ids in `keep`. Ids that shared a row still do.
 * @param {Input} keep
 * @param {Store} store
 */
export function prune(keep, store) {
  const { bits, dim, rows, storedRows } = store;
  const newMapping = hostArray(Type.I32, rows);
  const oldRows = hostArray(Type.I32, 0);
  const fault = withKernels(4 * (rows + storedRows), (kernels, work) => {
    const mapping = store.isMapped ? hostArray(Type.I32, rows, store.mapping()) : undefined;
    return kernels.run('renumber', writeRenumbering, { rows, storedRows, mapping, keep, work, newMapping, oldRows });
  });
  if (fault) throw explainId(fault, rows);

  return withNewStore({ bits, dim, storedRows: oldRows.length, mappedIds: rows }, (pruned) => {
    store.export(pruned.space(), 0, resultOf(oldRows));
    pruned.admit();
    pruned.setMapping(input(Type.I32, resultOf(newMapping), 'mapping'));
    return pruned;
  });
}
