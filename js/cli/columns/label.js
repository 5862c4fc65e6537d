// The rules that say which of several columns is the labels. docs/cli.md lists them.
import { ask } from '../errors.js';
import { countDistinct, flagValueOf, KEY_NAME, showColumns } from './column.js';

/** @import { Column } from './column.js' */

/** Genres and classes repeat, and labels do not. @param {Column} column */
export const isVaried = (column) => 2 * countDistinct(column) > column.cells.length;

/** Numbers under "label" are most often classes. @param {Column} column */
const isNamedAsKey = ({ name = '', kind }) => KEY_NAME.test(name) && !(kind === 'number' && /^label$/i.test(name));

/** @param {Column} column */
const isUniqueId = (column) => /^id$/i.test(column.name ?? '') && countDistinct(column) === column.cells.length;

/** @param {Column[]} candidates @returns {Column | undefined} */
export function findLabel(candidates) {
  const distinct = [...new Map(candidates.map((column) => [JSON.stringify(column.cells), column])).values()];
  if (distinct.length < 2) return distinct[0];
  const evident = [isUniqueId, isNamedAsKey, isVaried]
    .map((rule) => distinct.filter(rule))
    .find(({ length }) => length === 1);
  if (evident) return evident[0];
  const flags = distinct.slice(0, 10).map((column) => `--label-column ${flagValueOf(column)}`);
  throw ask(`columns ${showColumns(distinct)} could each be the labels. Choose with ${flags.join(' or ')}`);
}
