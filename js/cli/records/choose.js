// Chooses the vector and the labels among some columns, by the flags and by the rules of docs/cli.md. Where none fits,
// it asks.

import { show, showList } from '../../errors.js';
import { checkDim } from '../../tables/formats.js';
import { ask, badInput } from '../terminal.js';
import { eitherNumber, isBlank, most, WHOLE } from './cells.js';
import {
  columnCalled,
  countDistinct,
  findColumn,
  findValueColumns,
  flagValueOf,
  hasFractions,
  INDEX_NAME,
  isNumbering,
  isUnique,
  isVaried,
  KEY_NAME,
  namesKeys,
  showColumn,
  showColumns,
  stemOf,
  valueFlag,
} from './columns.js';

/** @import { ReadOptions } from '../formats/source.js' */
/** @import { Column } from './columns.js' */

/**
 * @typedef {object} Choice
 * @property {Column[]} vector one list, or a column for each value
 * @property {number} dim
 * @property {boolean} isByDefault no flag, list or series says that these are the vector
 * @property {Column | undefined} settled one that a flag calls values
 * @property {Column | undefined} index pandas's, or the numbers that a service gives its vectors
 * @property {Column | undefined} key the one other column that is read
 * @property {'labels' | 'index' | 'order'} role of the key. An index is the labels unless it only counts the rows.
 *   With `--labels`, the key only shows whether the rows are in order
 * @property {Column[]} leftOut
 */

const MIN_SERIES = 3;
/** Longer text under a name such as "embedding" is a vector in some encoding. */
const LONGEST_WORD = 40;

/** @param {Column[][]} choices @param {string} subject */
const whichVector = (choices, subject) =>
  ask(`${subject} could each be the vector. Choose with ${choices.slice(0, 10).map(valueFlag).join(' or ')}`);

/**
 * Asks whether some columns belong with the others.
 * @param {Column[]} odd
 * @param {Column[]} all
 * @param {string} why
 */
export function oddOnesOut(odd, all, why) {
  const strays = new Set(odd);
  const [without, within] = [all.filter((column) => !strays.has(column)), all].map(valueFlag);
  const more = odd.length > 1 ? `, and so could ${showColumns(odd.slice(1))}` : '';
  return ask(
    `column ${showColumn(odd[0])} ${why}, so it could be no part of the vectors${more}. ` +
      `Keep it out of them with ${without}, or in them with ${within}`,
  );
}

/** @param {Column} column */
const isWhole = ({ cells }) => cells.every((cell) => isBlank(cell) || Number.isInteger(eitherNumber(cell)));

/**
 * Whether a list of whole numbers is long enough to be no date, pair of ids or set of tags.
 * @param {number} length
 * @param {number} others columns of numbers
 */
export const outnumbers = (length, others) => others === 0 || length > Math.max(others, 3);

/** Rule 1: a list. @param {Column[]} columns @param {Column[]} numbers */
function findList(columns, numbers) {
  const ofFractions = columns.filter(({ list }) => list?.hasFractions);
  const ofIntegers = columns.filter(({ list }) => list?.isEven && outnumbers(list.length, numbers.length));
  const lists = ofFractions.length > 0 ? ofFractions : ofIntegers;
  if (lists.length === 0) return undefined;
  const length = Number(lists[0].list?.length);
  // Before nothing but numbers, a list may be a label, as "(3, 1, 4, 1)" is.
  const mayBeLabel =
    lists[0] === columns[0] &&
    numbers.length > 0 &&
    numbers.length === columns.length - 1 &&
    (ofFractions.length === 0 || numbers.length >= length);
  const fractions = numbers.filter(hasFractions).length;
  const isOutweighed = ofFractions.length === 0 ? fractions > 1 : fractions > length || numbers.length > 2 * length;
  const isRivalled = mayBeLabel || isOutweighed;
  if (lists.length === 1 && !isRivalled) return lists;
  const choices = [...lists.map((list) => [list]), ...(isRivalled ? [numbers] : [])];
  throw whichVector(
    choices,
    `the lists in columns ${showColumns(lists)}${isRivalled ? ' and the columns of numbers' : ''}`,
  );
}

/** Rule 2: a numbered series of names. @param {Column[]} numbers */
function findSeries(numbers) {
  /** @type {Map<string | undefined, Column[]>} */
  const byStem = new Map(numbers.map((column) => [stemOf(column), []]));
  for (const column of numbers) byStem.get(stemOf(column))?.push(column);
  byStem.delete(undefined);
  const all = [...byStem.values()].sort((a, b) => b.length - a.length);
  const followsIds = all[0]?.length === numbers.length - 1 && !all[0].includes(numbers[0]) && isWhole(numbers[0]);
  if (followsIds) return all[0];

  const series = all.filter(({ length }) => length >= MIN_SERIES);
  const numbered = series.flat().length;
  // Among many words, a few look numbered by chance.
  if (4 * numbered < numbers.length || numbered === 0) return undefined;
  const isMost = 2 * series[0].length > numbers.length;
  if (isMost && series.length === 1) return series[0];
  if (!isMost && numbered === numbers.length) return undefined;
  throw whichVector([...series, numbers], `the series from ${showColumn(series[0][0])}, and all the numbers together,`);
}

/** Whether a first column of numbers could as well be ids. @param {Column} column */
function looksLikeIds(column) {
  const { cells } = column;
  return isNumbering(column) && (countDistinct(column) > 1 || (cells.length === 1 && WHOLE.test(cells[0])));
}

/**
 * Refuses text that holds more of a vector than the numbers beside it do.
 * @param {Column[]} columns
 * @param {number} dim
 */
function checkNoHiddenVector(columns, dim) {
  const holdsMore = (/** @type {string} */ cell) => cell.split(/\d\.\d/, dim + 3).length > Math.max(dim + 1, 3);
  const isEncoded = (/** @type {Column} */ { name = '', cells }) =>
    /embeddings?$/i.test(name) && most(cells, ({ length }) => length > LONGEST_WORD);
  const hiding = columns.find(
    (column) => column.kind === 'text' && (most(column.cells, holdsMore) || isEncoded(column)),
  );
  if (!hiding) return;
  const problem = `seems to hold vectors, but ${show(hiding.cells[0])} is not a whole list of numbers`;
  throw badInput(`column ${showColumn(hiding)} ${problem}. Save each as [0.5, -0.25]`);
}

/**
 * `isByDefault` says that rule 3 took every column of numbers, which the whole file has yet to bear out.
 * @param {Column[]} columns those that are neither an index nor named as the labels
 * @param {Column | undefined} doubted the first of them, unless something says what it holds
 * @param {Column | undefined} settled one that a flag calls values
 */
function findVector(columns, doubted, settled) {
  const numeric = columns.filter((column) => column.kind === 'number' || column === settled);
  const numbers = numeric.filter((column) => column === settled || !(namesKeys(column.name) && isWhole(column)));
  const list = findList(columns, numbers);
  if (list) return { vector: list, isByDefault: false };
  const series = findSeries(numbers);
  if (series) return { vector: settled ? [...new Set([settled, ...series])] : series, isByDefault: false };

  checkNoHiddenVector(columns, numbers.length);
  const vector = numbers.length > 0 ? numbers : numeric.slice(-1).filter(() => columns.length === 1);
  if (vector.length === 0) throw badInput('it has no list of numbers, and no column of values');
  const startsInDoubt = doubted && vector[0] === doubted && columns.length > 1 && !stemOf(doubted);
  if (startsInDoubt && looksLikeIds(doubted)) {
    throw ask(
      `its first column (${showList(doubted.cells.slice(0, 3))}…) could be ids or values. ` +
        'Say which with --first-column labels or --first-column values',
    );
  }
  const words = vector.filter((column) => column !== settled && !/^[a-z]$/i.test(column.name ?? ''));
  if (words.length > 0 && vector.length - words.length >= Math.max(MIN_SERIES, words.length + 1)) {
    throw oddOnesOut(words, vector, 'is not named by a letter as the others are');
  }
  return { vector, isByDefault: true };
}

/**
 * Where several columns could be the labels, the first of these that only one passes.
 * @type {((column: Column) => boolean)[]}
 */
const LABEL_RULES = [
  (column) => /^id$/i.test(column.name ?? '') && isUnique(column),
  // Numbers under "label" are most often classes.
  ({ name = '', kind }) => KEY_NAME.test(name) && !(kind === 'number' && /^label$/i.test(name)),
  isVaried,
];

/**
 * @param {Column[][]} candidates the first group that has any is the one to choose from
 * @returns {Column | undefined}
 */
export function findLabel(...candidates) {
  const columns = candidates.find(({ length }) => length > 0) ?? [];
  const distinct = [...new Map(columns.map((column) => [JSON.stringify(column.cells), column])).values()];
  if (distinct.length < 2) return distinct[0];
  const evident = LABEL_RULES.map((rule) => distinct.filter(rule)).find(({ length }) => length === 1);
  if (evident) return evident[0];
  const flags = distinct.slice(0, 10).map((column) => `--label-column ${flagValueOf(column)}`);
  throw ask(`columns ${showColumns(distinct)} could each be the labels. Choose with ${flags.join(' or ')}`);
}

/** @param {Column} column */
const isEmpty = ({ kind, cells }) => kind !== 'list' && cells.every(isBlank);

/** Text, or numbers under a name such as "id". @param {Column} column */
export const isKey = (column) => !isEmpty(column) && (column.kind !== 'number' || namesKeys(column.name));

/** @param {Column} column */
export const countsRows = ({ cells }) => cells.every((cell, row) => eitherNumber(cell) === row);

/** The column that is likeliest to show that the rows are shuffled. @param {Column[]} keys */
export function findNumbering(keys) {
  const numberings = keys.filter(
    (column) =>
      !column.list && column.cells.length > 1 && isNumbering(column) && (column.name === 'index' || isUnique(column)),
  );
  const numbersIn = (/** @type {Column} */ { cells }) => cells.map(eitherNumber);
  const shuffled = numberings.filter((column) => numbersIn(column).some((number, i, all) => number < all[i - 1]));
  // Ids run higher than the numbers of rows.
  const greatest = (/** @type {Column} */ column) => Math.max(...numbersIn(column));
  return (shuffled.length > 0 ? shuffled : numberings).sort((a, b) => greatest(a) - greatest(b)).at(0);
}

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

/**
 * With --labels, --label-column is for that file, unless it plainly fits this one.
 * @param {Column[]} columns
 * @param {ReadOptions} options
 */
function findNamedLabel(columns, { labelColumn, hasOtherLabels }) {
  if (labelColumn === undefined) return undefined;
  if (!hasOtherLabels) return findColumn(columns, '--label-column', labelColumn);
  const column = columnCalled(columns, labelColumn);
  const fits = column && !hasFractions(column) && !column.list && (column.place === 0 || !WHOLE.test(labelColumn));
  return fits ? column : undefined;
}

/**
 * The labels among the columns beside the vector: a key, or else what may be ids, or else the index.
 * @param {Column[]} rest
 * @param {Column | undefined} index
 * @param {boolean} isBesideList
 * @param {(column: Column) => boolean} mayBeIds
 */
function findOwnLabel(rest, index, isBesideList, mayBeIds) {
  // Beside a list, a service repeats such fields as "object": "embedding".
  const isTelling = (/** @type {Column} */ column) =>
    isVaried(column) || (namesKeys(column.name) && countDistinct(column) > 1);
  const usable = rest.filter((column) => !isEmpty(column) && (!isBesideList || (!column.list && isTelling(column))));
  const keys = usable.filter(isKey);
  if (!index) return findLabel(keys, usable.filter(mayBeIds));
  // An index of ids gives way to text, but not to a later column of numbers, which may hold classes.
  const hasClasses = keys.some(({ kind, place }) => kind === 'number' && place > index.place + 1);
  const isIndexKey = !isNumbering(index) || (hasClasses && !countsRows(index));
  return isIndexKey ? findLabel([index, ...keys]) : findLabel(keys, usable.filter(mayBeIds), [index]);
}

/**
 * @param {Column[]} columns
 * @param {ReadOptions} options
 * @param {boolean} isTyped as JSON and Parquet are. There a lone number is a year or a price, and no vector
 * @returns {Choice}
 */
export function chooseColumns(columns, options, isTyped) {
  const { firstColumn, valueColumns, transpose } = options;
  const given = valueColumns && findValueColumns(columns, valueColumns);
  const margin = new Set(findMargin(columns).filter((column) => !given?.includes(column)));
  const frameIndex = [...margin].findLast((column) => !isEmpty(column));
  const body = columns.filter((column) => !margin.has(column));
  // An index of text is the first column that the flag means.
  const first = frameIndex && !isNumbering(frameIndex) ? undefined : body[0];
  const named = findNamedLabel(columns, options);
  const flagged = [named, firstColumn === 'labels' ? first : undefined].filter((column) => column !== undefined);
  const settled = firstColumn === 'values' ? body[0] : undefined;

  const free = body.filter((column) => !flagged.includes(column));
  const chosen = given ?? free.filter(({ kind }) => transpose && kind === 'number');
  const { vector, isByDefault } =
    chosen.length > 0
      ? { vector: chosen.filter((column) => column !== named || chosen.length === 1), isByDefault: false }
      : findVector(free, firstColumn ? undefined : first, settled);
  const [{ list }] = vector;
  if (isTyped && isByDefault && vector.length === 1) {
    throw ask(
      `it has no list of numbers. If its vectors are only column ${showColumn(vector[0])}, pass ${valueFlag(vector)}`,
    );
  }
  const dim = list?.length ?? vector.length;
  checkDim(transpose ? 1 : dim);

  /**
   * Numbers with no telling name are ids if they come first, or if a flag has set them apart.
   * @param {Column} column
   */
  function mayBeIds(column) {
    const isNamedBesideList = list && column.name;
    if (column === body[0] && !isNamedBesideList) return given !== undefined || !hasFractions(column);
    if (given === undefined || list) return false;
    return !column.name || (!hasFractions(column) && isVaried(column));
  }
  const taken = new Set(vector);
  const rest = body.filter((column) => !taken.has(column));
  // Services number the vectors of each reply.
  const counter = list && rest.find(({ name, kind }) => name === 'index' && kind === 'number');
  const index = frameIndex ?? (counter && isUnique(counter) ? counter : undefined);
  const others = rest.filter((column) => column !== counter);
  const label = options.hasOtherLabels ? undefined : (flagged[0] ?? findOwnLabel(others, index, !!list, mayBeIds));
  const leftOut = others.filter((column) => column !== label && (column.name || !isEmpty(column)));
  const choice = { vector, dim, isByDefault, settled, index, leftOut };
  if (!options.labels?.length || options.labelOrder === 'file') {
    return { ...choice, key: label, role: label && label === index ? 'index' : 'labels' };
  }
  const keys = rest.filter((column) => flagged.includes(column) || namesKeys(column.name) || mayBeIds(column));
  return { ...choice, key: findNumbering(frameIndex ? [frameIndex, ...keys] : keys), role: 'order' };
}
