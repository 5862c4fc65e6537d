// A column of text, JSON or Parquet, as its first records show it, and how flags and messages name it.

import { show, showList } from '../../errors.js';
import { ask } from '../terminal.js';
import { commonest, eitherNumber, isBlank, isFraction, isValue, membersOf, most, WHOLE } from './cells.js';

/** @import { Cell } from './cells.js' */

/**
 * @typedef {object} Column
 * @property {number} place from 0
 * @property {string | undefined} name
 * @property {'list' | 'number' | 'text'} kind
 * @property {string[]} cells blank for lists that are not text
 * @property {{ length: number, isEven: boolean, hasFractions: boolean }} [list]
 */

/** How many records describe a column. */
export const SAMPLE_ROWS = 200;

/** What pandas calls its index. */
export const INDEX_NAME = /^(|unnamed: 0(\.\d+)?|__index_level_0__)$/i;
export const KEY_NAME =
  /^(id|ids|idx|index|key|label|name|word|token|term|item|user|node|entity|sku|row)$|[_ .-]id$|^id[_ ]|:token$/i;

/** Also as in "movieId". @param {string | undefined} name */
export const namesKeys = (name = '') => KEY_NAME.test(name) || /[a-z]I[dD]$/.test(name);

/** What the names of a numbered series share: "dim#" for "dim7". @param {Pick<Column, 'name'>} column */
export const stemOf = ({ name = '' }) => (/\d/.test(name) ? name.replace(/\d+/, '#') : undefined);

/** @param {Column} column */
export const hasFractions = ({ cells }) => most(cells, isFraction);

/** @param {Column} column */
export const countDistinct = ({ cells }) => new Set(cells).size;

/** Whether most of its cells differ, as labels do and classes do not. @param {Column} column */
export const isVaried = (column) => 2 * countDistinct(column) > column.cells.length;

/** @param {Column} column */
export const isUnique = (column) => countDistinct(column) === column.cells.length;

/** Whether it has only whole numbers from 0 up, as ids are. @param {Column} column */
export const isNumbering = ({ cells }) =>
  cells.map(eitherNumber).every((number) => Number.isInteger(number) && number >= 0);

/** @param {Cell[]} cells */
function describeLists(cells) {
  const lists = cells.map(membersOf).filter((members) => members !== undefined);
  if (2 * lists.length < cells.filter((cell) => cell.length > 0).length || lists.length === 0) return undefined;
  const length = commonest(lists.map((members) => members.length));
  return {
    length,
    isEven: most(lists, (members) => members.length === length),
    hasFractions: lists.some((members) => members.some(isFraction)),
  };
}

/**
 * @param {number} place
 * @param {string | undefined} name
 * @param {Cell[]} sample
 * @returns {Column}
 */
export function describeColumn(place, name, sample) {
  const cells = sample.map((cell) => (typeof cell === 'string' ? cell : ''));
  const list = describeLists(sample);
  const filled = cells.filter((cell) => !isBlank(cell));
  const isText = most(filled, (cell) => !isValue(cell));
  return { place, name, cells, list, kind: list ? 'list' : isText ? 'text' : 'number' };
}

/**
 * @param {Cell[][]} records the first few
 * @param {(string | undefined)[]} names
 * @param {number} width
 */
export function describeColumns(records, names = [], width = names.length) {
  const cellsAt = (/** @type {number} */ place) => records.map((cells) => cells[place] ?? '');
  return Array.from({ length: width }, (_, place) => describeColumn(place, names[place], cellsAt(place)));
}

/** @param {Column} column */
export const showColumn = ({ name, place }) => show(name || place + 1);

/** @param {Column[]} columns */
export const showColumns = (columns) => showList(columns.map(({ name, place }) => name || place + 1));

/** A column as a flag names it: by a name that a shell leaves alone, or else by number. @param {Column} column */
export const flagValueOf = ({ name = '', place }) => (/^[a-z_][\w.:]*$/i.test(name) ? name : String(place + 1));

/** The column with this name or number, if any. @param {Column[]} columns @param {string} wanted */
export function columnCalled(columns, wanted) {
  const meant = [columns.find(({ name }) => name === wanted), WHOLE.test(wanted) && columns[Number(wanted) - 1]];
  const found = meant.filter((column) => !!column);
  // pandas names its columns of values 0, 1, 2…, so "1" can be both a name and a number.
  return found.find((column) => !hasFractions(column)) ?? found.at(0);
}

/**
 * The column that a flag names, or an error that lists the choices.
 * @param {Column[]} columns
 * @param {string} flag
 * @param {string} wanted
 */
export function findColumn(columns, flag, wanted) {
  const column = columnCalled(columns, wanted);
  if (column) return column;
  const names = columns[0]?.name === undefined ? '' : `one of ${showColumns(columns)} or `;
  throw ask(`${flag} must be ${names}a number from 1 to ${columns.length}, got ${show(wanted)}`);
}

/** In the file's order. @param {Column[]} columns @param {(string | [number, number])[]} wanted names and spans */
export function findValueColumns(columns, wanted) {
  const found = wanted.flatMap((item) => {
    if (typeof item === 'string') return findColumn(columns, '--value-columns', item);
    if (item[1] > columns.length) {
      throw ask(`--value-columns ends at ${item[1]}, but the rows have ${columns.length} columns`);
    }
    return columns.slice(item[0] - 1, item[1]);
  });
  const list = found.find(({ kind }) => kind === 'list');
  if (list && found.length > 1) throw ask(`--value-columns must name a list alone, as in ${valueFlag([list])}`);
  return [...new Set(found)].sort((a, b) => a.place - b.place);
}

/** The flag that makes these columns the vector. @param {Column[]} columns */
export function valueFlag(columns) {
  if (columns[0].kind === 'list') return `--value-columns ${flagValueOf(columns[0])}`;
  const starts = columns.filter(({ place }, i) => columns[i - 1]?.place !== place - 1);
  const ends = columns.filter(({ place }, i) => columns[i + 1]?.place !== place + 1);
  const spans = starts.map((start, i) => [...new Set([start.place + 1, ends[i].place + 1])].join('-'));
  return `--value-columns ${spans.join(',')}`;
}
