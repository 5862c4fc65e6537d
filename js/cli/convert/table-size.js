// Tables that a file can hold and `load` cannot.
import { checkLimit } from '../../arguments.js';
import { EmbagError, show } from '../../errors.js';
import { MAX_IDS } from '../../tables/arrays.js';
import { layOut } from '../../tables/store.js';

/** @import { StoreShape } from '../../tables/store.js' */

/** Asks the code that would refuse it. @param {StoreShape} shape */
export function isLoadable(shape) {
  try {
    layOut(shape, 0);
    return true;
  } catch (error) {
    if (error instanceof EmbagError) return false;
    throw error;
  }
}

/** @param {string} name */
export const tooLargeToLoad = (name) =>
  `table ${show(name)} is too large for \`load\`, which has room for a little under 4 GiB. ` +
  'Read it with embag/remote, or use fewer bits';

/** Refuses more rows than any reader takes. @param {string} name @param {number} rows */
export const checkRows = (name, rows) => checkLimit(rows, MAX_IDS, `table ${show(name)}`, 'rows');
