// Gives each column its part, from the flags and the rules.
import { eitherNumber, isBlank, WHOLE } from './cells.js';
import { columnCalled, countDistinct, hasFractions, INDEX_NAME, isNumbering, namesKeys } from './column.js';
import { findColumn, findValueColumns } from './flags.js';
import { findLabel, isVaried } from './label.js';
import { findVector } from './vector.js';

/** @import { ReadOptions } from '../formats/source.js' */
/** @import { Column } from './column.js' */

/**
 * @typedef {object} Choice
 * @property {Column[]} vector one list, or a column for each value
 * @property {number} dim
 * @property {boolean} isByDefault no flag, list or series says that these are the vector
 * @property {Column | undefined} settled one that a flag calls values
 * @property {Column | undefined} label
 * @property {boolean} labelsAreIndex they are a data frame's index, which may only count the rows
 * @property {boolean} labelsOnlyOrder they are read only to see whether the rows are in the order of `--labels`
 * @property {Column[]} leftOut
 */

/** @param {Column} column */
const isEmpty = ({ kind, cells }) => kind !== 'list' && cells.every(isBlank);

/** @param {Column} column */
export const countsRows = ({ cells }) => cells.every((cell, row) => eitherNumber(cell) === row);

/**
 * Empty columns at the start, and pandas's indexes. It adds one each time that it saves what it has read.
 * @param {Column[]} columns
 */
function findMargin(columns) {
  const isMargin = (/** @type {Column} */ column) =>
    column.kind !== 'list' && (column.name === undefined ? isEmpty(column) : INDEX_NAME.test(column.name));
  const width = columns.findIndex((column, i) => !isMargin(column) || i === columns.length - 1);
  return columns.filter((column, i) => i < width || (column.name?.startsWith('__') && isMargin(column)));
}

/** With --labels, --label-column is for that file, unless it plainly fits this one. @param {Column[]} columns @param {ReadOptions} options */
function findNamedLabel(columns, { labelColumn, hasOtherLabels }) {
  if (labelColumn === undefined) return undefined;
  if (!hasOtherLabels) return findColumn(columns, '--label-column', labelColumn);
  const column = columnCalled(columns, labelColumn);
  const fits = column && !hasFractions(column) && !column.list && (column.place === 0 || !WHOLE.test(labelColumn));
  return fits ? column : undefined;
}

/**
 * The columns that could be the labels: text and keys, or failing those, what else may be ids.
 * @param {Column[]} rest those that are neither the vector nor a margin
 * @param {Column | undefined} index
 * @param {boolean} isBesideList
 * @param {(column: Column) => boolean} mayBeIds
 */
function findCandidates(rest, index, isBesideList, mayBeIds) {
  // Beside a list, a service repeats such fields as "object": "embedding".
  const isTelling = (/** @type {Column} */ column) =>
    !column.list && (isVaried(column) || (namesKeys(column.name) && countDistinct(column) > 1));
  const usable = rest.filter((column) => !isEmpty(column) && (!isBesideList || isTelling(column)));
  const keys = usable.filter(({ kind, name }) => kind !== 'number' || namesKeys(name));
  const indexIsKey = index && (!isNumbering(index) || isRivalOf(index, keys));
  if (indexIsKey) return [index, ...keys];
  const ids = keys.length > 0 ? keys : usable.filter(mayBeIds);
  return ids.length > 0 || !index ? ids : [index];
}

/** An index of ids gives way to text, but not to a column that may hold classes. @param {Column} index @param {Column[]} keys */
const isRivalOf = (index, keys) =>
  !countsRows(index) && keys.some(({ kind, place }) => kind === 'number' && place > index.place + 1);

/** The column that is likeliest to show that the rows are shuffled. @param {Column[]} keys */
export function findNumbering(keys) {
  const numberings = keys.filter((column) => !column.list && column.cells.length > 1 && isNumbering(column));
  const distinct = numberings.filter(
    (column) => column.name === 'index' || countDistinct(column) === column.cells.length,
  );
  // Ids run higher than the numbers of rows.
  const greatest = (/** @type {Column} */ { cells }) => cells.reduce((a, cell) => Math.max(a, eitherNumber(cell)), 0);
  const shuffled = distinct.filter(({ cells }) =>
    cells.some((cell, i) => eitherNumber(cell) < eitherNumber(cells[i - 1] ?? '')),
  );
  return (shuffled.length > 0 ? shuffled : distinct).sort((a, b) => greatest(a) - greatest(b)).at(0);
}

/**
 * @param {Column[]} columns
 * @param {ReadOptions} options
 * @returns {Choice}
 */
export function chooseColumns(columns, options) {
  const { firstColumn, valueColumns } = options;
  const given = valueColumns && findValueColumns(columns, valueColumns);
  const margin = findMargin(columns).filter((column) => !given?.includes(column));
  const index = margin.findLast((column) => !isEmpty(column));
  const named = findNamedLabel(columns, options);
  const inMargin = new Set(margin);
  const body = columns.filter((column) => !inMargin.has(column));
  // An index of text is the first column that the flag means.
  const first = index && !isNumbering(index) ? undefined : body[0];
  const flagged = firstColumn === 'labels' ? first : undefined;
  const settled = firstColumn === 'values' ? body[0] : undefined;

  const free = body.filter((column) => column !== named && column !== flagged);
  const chosen = options.transpose ? (given ?? free.filter(({ kind }) => kind === 'number')) : given;
  const { vector, isByDefault } = chosen?.length
    ? { vector: chosen.filter((column) => column !== named || chosen.length === 1), isByDefault: false }
    : findVector(free, firstColumn ? undefined : first, settled);
  const taken = new Set(vector);
  const rest = body.filter((column) => !taken.has(column));
  const [{ list }] = vector;

  /** @param {Column} column */
  const mayBeIds = (column) =>
    column === body[0] && !(list && column.name)
      ? given !== undefined || !hasFractions(column)
      : given !== undefined && !list && (!column.name || (!hasFractions(column) && isVaried(column)));
  // Services number the vectors of each reply.
  const counter = list && rest.find(({ name, kind }) => name === 'index' && kind === 'number');
  const anyIndex = index ?? (counter && countDistinct(counter) === counter.cells.length ? counter : undefined);
  const others = rest.filter((column) => column !== counter);
  const label = options.hasOtherLabels
    ? undefined
    : (named ?? flagged ?? findLabel(findCandidates(others, anyIndex, !!list, mayBeIds)));
  const labelsOnlyOrder = !!options.labels?.length && options.labelOrder !== 'file';
  const keys = rest.filter(
    (column) => column === flagged || column === named || namesKeys(column.name) || mayBeIds(column),
  );
  return {
    vector,
    dim: list?.length ?? vector.length,
    isByDefault,
    settled,
    label: labelsOnlyOrder ? findNumbering(index ? [index, ...keys] : keys) : label,
    labelsOnlyOrder,
    labelsAreIndex: !!label && label === anyIndex,
    leftOut: others.filter((column) => column !== label && (column.name || !isEmpty(column))),
  };
}
