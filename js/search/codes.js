// Rows as an index stores them: a tag, and then the packed residual from a centroid.
import { TAG_BYTES, writeEncoding, writeTagCheck } from '../../generated/search.js';
import { writePacking } from '../../generated/tables.js';
import { allocate } from '../arguments.js';
import { EmbagError } from '../errors.js';
import { withNewStore } from '../tables/store.js';
import { kernelsAt, own, owned } from './kernels.js';

/** @import { Origin } from '../tables/faults.js' */
/** @import { Store } from '../tables/store.js' */
/** @import { IndexBits } from '../types/search.js' */
/** @import { Space } from './space.js' */

/** A tag ends with its row's two lists. */
const LISTS_BYTES = 4;

/**
 * The shape of a table of such rows. A tag takes the place of its first columns.
 * @param {Space} space
 * @param {IndexBits} bits
 */
export const taggedFormat = ({ width }, bits, tagBytes = TAG_BYTES) => ({ bits, dim: width + (8 * tagBytes) / bits });

/**
 * @param {number} position
 * @param {Origin} origin
 */
function tooLong(position, { rowOf }) {
  const row = rowOf?.(position) ?? position;
  const message = `row ${row} is so much longer than the others that it overflows. Repair it, or search by cosine`;
  return new EmbagError('EMBAG_NOT_FINITE', message, { row });
}

/**
 * The bytes of some rows as a table holds them.
 * @param {{ space: Space, bits: IndexBits, centroids: Uint8Array }} index with the centroids' stored rows
 * @param {{ rows: Float32Array, ids: Int32Array, lists: Int32Array }} given rotated rows, each with an id and two lists
 * @param {Origin} origin
 */
export function encode({ space, bits, centroids }, given, origin, leastError = false) {
  return withNewStore({ ...taggedFormat(space, bits), storedRows: given.ids.length }, (store) => {
    const residuals = allocate(Float32Array, store.rows * store.dim);
    /** @param {string} kernel */
    function runOnRows(kernel) {
      const job = { table: store.address, ...owned({ ...given, centroids, residuals }) };
      const fault = kernelsAt(store).run(kernel, writeEncoding, job);
      if (fault) throw tooLong(fault.position, origin);
    }
    runOnRows('subtract');
    const job = { table: store.address, first: 0, leastError, values: own(residuals) };
    const fault = store.kernels.run('pack', writePacking, job);
    if (fault) throw tooLong(fault.position, origin);
    runOnRows('tagRows');
    const bytes = store.space().slice();
    store.release();
    return bytes;
  });
}

/**
 * Puts the codes that some ids have in a table back into their newly encoded rows, which keep only their lists.
 * @param {Uint8Array} bytes
 * @param {Int32Array} ids
 * @param {Store} store
 */
export function restoreCodes(bytes, ids, store) {
  const { rowBytes } = store;
  const [stored, mapping] = [store.space(), store.mapping()];
  for (const [i, id] of ids.entries()) {
    const from = (mapping[id] ?? id) * rowBytes;
    bytes.set(stored.subarray(from, from + TAG_BYTES - LISTS_BYTES), i * rowBytes);
    bytes.set(stored.subarray(from + TAG_BYTES, from + rowBytes), i * rowBytes + TAG_BYTES);
  }
}

/**
 * Checks the tags of a whole index, or of some rows of a remote one.
 * @param {Store} store
 * @param {{ idCount: number, listCount: number, hasCopies: boolean }} index
 * @param {(row: number) => number} [rowOf] for some rows only: their numbers in the file
 * @returns {Int32Array | undefined} for a whole index, how many entries each list needs
 */
export function checkTags(store, index, rowOf) {
  const sizes = rowOf ? undefined : new Int32Array(index.listCount);
  const job = { ...index, rows: store.address, isWhole: !rowOf, sizes: own(sizes) };
  const fault = kernelsAt(store).run('checkTags', writeTagCheck, job);
  if (!fault) return sizes;
  const row = rowOf?.(fault.position) ?? fault.position;
  throw new EmbagError('EMBAG_FORMAT', `the file is damaged: stored row ${row} has a bad tag`);
}
