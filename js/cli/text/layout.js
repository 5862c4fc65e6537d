// Works out from a sample where a text file's rows start, after any titles and header, and how to read them.
import { checkLimit } from '../../arguments.js';
import { show } from '../../errors.js';
import { checkDim } from '../../tables/formats.js';
import { LIMITS } from '../limits.js';
import { commonest, eitherNumber, isBlank, isFraction, isValue, listOf, most, WHOLE } from '../records/cells.js';
import { chooseColumns, outnumbers } from '../records/choose.js';
import { describeColumns, hasFractions, INDEX_NAME, KEY_NAME } from '../records/columns.js';
import { ask, badInput } from '../terminal.js';
import { joinLabel } from './records.js';

/** @import { ReadOptions } from '../formats/source.js' */
/** @import { Choice } from '../records/choose.js' */
/** @import { Column } from '../records/columns.js' */
/** @import { Dialect } from './records.js' */
/** @import { Row } from './sample.js' */

/**
 * `first` is the place of the first row of data, and `above` that of the header or the counts.
 * @typedef {{ width: number, first: number, above?: number, counts?: { rows: number, dim: number, line: number } }}
 *   Start
 */

/**
 * What a row is made of.
 * @typedef {object} Fields
 * @property {'.' | ','} decimal
 * @property {number} width how many fields it has
 * @property {number[]} others the fields that are not values, in order
 * @property {number} label which of those is its label, or −1
 * @property {{ place: number, length: number, marks: string[] }} [list] the field that holds all of its values
 */

/**
 * @typedef {object} Layout
 * @property {Dialect & Fields} syntax
 * @property {Choice} choice
 * @property {Row} first the first row of data
 * @property {{ text: string, lastName: number } | undefined} numberedHeader one that would pass for a row if repeated
 * @property {{ rows: number, line: number } | undefined} declared by word2vec's first line
 * @property {Row[]} titles
 * @property {Row | undefined} doubtedHeader one that could be a row with a word in place of its list
 */

const VECTOR_NAME = /^(\w+[_.])?(v|emb|embed|embedding|vec|vector|feature|value)s?(:float_seq)?$/i;
const SPARSE_ENTRY = /(?<![^\s,;{"])\d+:-?\d[\d.e+-]*(?![^\s,;}"])/gi;
/** `numpy.savetxt` starts each line of its header with this. */
const COMMENT = /^# /;
/** word2vec's "rows dim". */
const COUNTS = /^\s*(\d+)[ \t]+(\d+)\s*$/;

/** @param {string[]} cells */
const listsIn = (cells) => cells.flatMap((cell) => listOf(cell) ?? []);

/** @param {Row[]} rows */
const startWithValues = (rows) => most(rows, ({ fields }) => isFraction(fields[0]));

/**
 * Between spaces, all that comes before a row's values is one label.
 * @param {Row[]} rows
 * @param {boolean} mayHavePhrases
 */
function usualWidth(rows, mayHavePhrases) {
  const numeric = rows.filter(({ fields }) => 2 * fields.filter(isValue).length >= fields.length);
  const counts = numeric.length > 1 && COUNTS.test(numeric[0].text) ? numeric[0] : undefined;
  const [body, filled] = [rows, numeric].map((some) => some.filter((row) => row !== counts));
  const width = commonest(filled.map(({ fields }) => fields.length));
  const labelled = body.filter(({ fields }) => !isValue(fields[0]) && isFraction(fields[fields.length - 1]));
  const hasHeader = rows.some(({ fields }) => fields.length === width && !fields.some(isFraction));
  if (mayHavePhrases && !hasHeader && 2 * labelled.length > body.length) {
    const widths = labelled.map(({ fields }) => fields.length - fields.findLastIndex((field) => !isValue(field)));
    return commonest(widths);
  }
  if (width) return width;
  const start = rows.length ? `: line ${rows[0].line} is ${show(rows[0].text)}` : '';
  throw badInput(`it has no rows of numbers${start}`);
}

/**
 * Whether the row is meant as data, if perhaps bad data: that must be refused, never skipped as a title.
 * @param {Row} row
 * @param {number} width
 */
function isData({ fields }, width) {
  const values = fields.filter(isValue);
  const isOnlyValues = fields.slice(1).every(isValue);
  return (
    values.length > 0 &&
    (2 * values.length >= width - 1 || ((isOnlyValues || fields.length === width) && values.some(isFraction)))
  );
}

/**
 * Whether a row of numbers names the columns 0, 1, 2…, as pandas does.
 * @param {Row} row
 * @param {Row[]} below
 * @param {Dialect} dialect
 */
function numbersColumns({ fields, line }, below, { delimiter }) {
  const [start, end] = [fields.findIndex(isValue), fields.findLastIndex(isValue) + 1];
  const cells = fields.slice(start, end);
  const names = cells.map(eitherNumber);
  // Frames that were put side by side each count from 0.
  const restarts = (/** @type {number} */ i) => names[i] === 0 && names[i - 1] > 1;
  if (!names.every((name, i) => Number.isInteger(name) && (name > (names[i - 1] ?? -1) || restarts(i)))) return false;
  const [from] = names;
  const counts = from <= 1 && names.every((name, i) => i === 0 || name === names[i - 1] + 1 || restarts(i));
  const keyCount = fields.length - names.length;
  const corner = fields[0].trim();
  const values = below.flatMap((row) => row.fields.slice(start, end));
  const unclear = () =>
    ask(`line ${line} could number the columns or be a row of values. Say which with --header or --no-header`);

  const isBare = cells.every((cell) => WHOLE.test(cell));
  if (isBare && counts && (INDEX_NAME.test(corner) || (keyCount > 1 && from === 0))) return true;
  // Written as floats are, or after a word and spaces, they are most often values.
  if (!isBare || (keyCount > 0 && delimiter === ' ')) {
    if (!(counts && from === 0 && names.length >= 3 && most(values, isFraction))) return false;
    if (INDEX_NAME.test(corner) || KEY_NAME.test(corner)) return true;
    throw unclear();
  }

  const standsOut = most(values, (field) => !/^\s*-?\d+\s*$/.test(field));
  if (counts && (KEY_NAME.test(corner) || (standsOut && names.length >= (from === 0 ? 3 : 8)))) return true;
  if (!(counts && from === 0) && !(standsOut && names.length >= 3)) return false;
  throw unclear();
}

/**
 * Where rows have a column for each value.
 * @param {Row[]} rows
 * @param {Dialect} dialect
 * @param {ReadOptions} options
 * @returns {Start}
 */
function startOfValues(rows, dialect, { header: hasHeader, valueColumns, labelColumn }) {
  const width = usualWidth(rows, dialect.delimiter === ' ' && !valueColumns && labelColumn === undefined);
  const countsOf = (/** @type {Row} */ { text }) =>
    ' \t'.includes(dialect.delimiter) && (width !== 2 || /\s1\s*$/.test(text)) && COUNTS.exec(text);
  const begins = (/** @type {Row} */ row) => isData(row, width) || countsOf(row);
  // Where rows have labels, "#" may be one.
  const uncommented = rows.filter(({ text }) => !COMMENT.test(text));
  const afterComments = startWithValues(uncommented) && uncommented.find(begins);
  let first = afterComments ? rows.indexOf(afterComments) : rows.findIndex(begins);
  if (hasHeader === false) return { width, first: 0 };

  const declared = countsOf(rows[first]);
  if (declared) {
    const counts = { rows: Number(declared[1]), dim: checkDim(Number(declared[2])), line: rows[first].line };
    const hasLabels = width !== counts.dim || rows.slice(first + 1).some(({ fields }) => !isValue(fields[0]));
    return { width: valueColumns ? width : counts.dim + Number(hasLabels), first: first + 1, above: first, counts };
  }

  // R leaves out the name of a first column of labels.
  const startsWithValues = startWithValues(rows.slice(first));
  const fits = (/** @type {Row | undefined} */ row) =>
    row?.fields.length === width || (row?.fields.length === width - 1 && !startsWithValues);
  const below = rows.slice(first + 1);
  // Columns with two levels of names have two rows of them, each with an empty corner.
  const isLevel = isBlank(rows[first].fields[0]) && most(below, ({ fields }) => !isBlank(fields[0]));
  const hasNamesAbove = rows[first - 1]?.fields.length === width && !isLevel;
  const isFlaggedHeader = isLevel || !fits(rows[first - 1]);
  const isNumberedHeader =
    !hasNamesAbove && (hasHeader ? isFlaggedHeader : numbersColumns(rows[first], below, dialect));
  if (isNumberedHeader) first++;
  if (fits(rows[first - 1])) return { width, first, above: first - 1 };

  // A last column that has a name and no values is missing, not just a delimiter too many.
  const names = rows[first - 1]?.fields ?? [];
  if (names.length > width && names.length === rows[first]?.text.split(dialect.delimiter).length) {
    throw badInput(`line ${rows[first].line}: column ${show(names[width])} has no value`);
  }
  return { width, first };
}

/**
 * Where rows have a list, the header is the first row with a name in its place.
 * @param {Row[]} rows
 * @param {ReadOptions} options
 * @returns {Start}
 */
function startOfLists(rows, { header: hasHeader }) {
  const listed = rows.filter(({ listPlace }) => listPlace >= 0);
  const place = commonest(listed.map(({ listPlace }) => listPlace));
  // The last fields of a row may be blank.
  const lengths = listed.filter(({ listPlace }) => listPlace === place).map(({ fields }) => fields.length);
  const width = Math.max(...lengths);
  const before = rows.slice(0, rows.indexOf(listed[0]));
  // PostgreSQL writes a missing list as \N.
  const isName = (/** @type {string} */ field = '') =>
    WHOLE.test(field) || !(isBlank(field) || isValue(field) || /^\s*[[{(]|\d\.\d|^\\N$/.test(field));
  const isHeader = (/** @type {Row} */ { fields, rawWidth }) => rawWidth >= width && isName(fields[place]);
  // In a single column, nothing else tells a title from the header.
  const above = hasHeader === false ? -1 : width > 1 ? before.findIndex(isHeader) : before.findLastIndex(isHeader);
  if (above >= 0) return { width: Math.max(before[above].fields.length, width), first: above + 1, above };
  const isTitle = (/** @type {Row} */ { fields, rawWidth }) => hasHeader !== false && rawWidth < width && fields[0];
  return { width, first: rows.findIndex((row, i) => i === before.length || !isTitle(row)) };
}

/**
 * Splits the sample into what comes before the data, and the data.
 * @param {Row[]} rows
 * @param {Dialect} dialect
 * @param {ReadOptions} options
 */
function findData(rows, dialect, options) {
  const listed = rows.filter(({ listPlace }) => listPlace >= 0);
  const hasLists =
    listed.length > 0 && listed.length >= rows.filter(({ fields }) => fields.some(isFraction)).length / 2;
  const { width, first, above, counts } = hasLists
    ? startOfLists(rows, options)
    : startOfValues(rows, dialect, options);
  checkLimit(above ?? first, LIMITS.titleLines, 'the text above its rows', 'lines');
  if (first === rows.length) throw badInput('it has a header but no rows');

  const padded = (/** @type {Row} */ row) =>
    hasLists && row.rawWidth >= width && row.fields.length < width
      ? { ...row, fields: Array.from({ length: width }, (_, i) => row.fields[i] ?? '') }
      : row;
  const headerRow = above === undefined || counts ? undefined : padded(rows[above]);
  const header = headerRow?.fields.map((field) => field.trim().replace(COMMENT, ''));
  if (header?.length === width - 1) header.unshift('');
  const titles = rows.slice(0, above ?? first);
  return { width, titles, header, headerRow, counts, data: rows.slice(first).map(padded) };
}

/** @param {Row[]} rows */
function checkNotSparse(rows) {
  const isSparse = (/** @type {Row} */ { text, fields }) =>
    (text.match(SPARSE_ENTRY)?.length ?? 0) > Math.max(1, fields.filter(isValue).length) && !fields.some(listOf);
  if (!most(rows, isSparse)) return;
  const problem = `its rows are sparse, as in ${show(rows.find(isSparse)?.text)}`;
  throw badInput(`${problem}. Write every value, zeros included, or save them with numpy.save`);
}

/** @param {string} mark */
const delimiterFlag = (mark) => `--delimiter ${{ ' ': 'space', '\t': 'tab' }[mark] ?? `'${mark}'`}`;

/**
 * With no header, quotes or brackets, "0,1,7|0.5|0.25" may be cut at either mark. A bare list is in doubt if
 * the numbers beside it may be the values, or its first member may end a label.
 * @param {Column[]} columns
 * @param {Row} row
 * @param {string} delimiter
 */
function checkOneDelimiter(columns, { text, line }, delimiter) {
  const numbers = columns.filter(({ kind, cells }) => kind === 'number' && !cells.every(isBlank));
  for (const { list, cells } of columns) {
    const isDoubted =
      list?.hasFractions || (list?.isEven && columns.length > 2 && outnumbers(list.length, numbers.length));
    const lists = isDoubted ? listsIn(cells) : [];
    if (lists.length === 0 || lists[0].marks[0] || text.includes(`"${cells[0]}"`)) continue;
    const separator = lists[0].marks[1] || ' ';
    const startsWithIds =
      !list?.hasFractions || lists.every(({ members }) => WHOLE.test(members[0]) && members.length > 1);
    const isBesideValues = numbers.length > 1 || numbers.some(hasFractions);
    if (!(isBesideValues || (startsWithIds && numbers.length > 0))) continue;
    const flags = [separator, delimiter].map(delimiterFlag).join(' or ');
    throw ask(
      `line ${line} could be cut into columns in two ways: ${show(text)}. Say what follows its label with ${flags}`,
    );
  }
}

/** Refuses rows such as "word:0.1,0.2", whose first value would pass for part of a label. @param {Column} column */
function checkEndsWithNoValue({ cells }) {
  const glueOf = (/** @type {string} */ cell) => /([\t ,;|:=[({])-?\d+\.\d+(e[+-]?\d+)?$/i.exec(cell.slice(-40))?.[1];
  if (!most(cells, glueOf)) return;
  const glue = commonest(cells.map(glueOf).filter((found) => found !== undefined));
  const ifValue = /[[({]/.test(glue) ? 'put each list in quotes' : `pass ${delimiterFlag(glue)}`;
  const advice = `If that is a value, ${ifValue}. If it is part of the label, pass --first-column labels`;
  throw ask(`its labels end with a number, as ${show(cells.find(glueOf))} does. ${advice}`);
}

/** @param {string[]} values @returns {'.' | ','} */
function findDecimal(values) {
  const withCommas = values.filter((value) => value.includes(',') && isValue(value));
  if (withCommas.length <= values.filter((value) => value.includes('.')).length) return '.';
  if (withCommas.some((value) => !/^\s*[+-]?[1-9]\d{0,2},\d{3}\s*$/.test(value))) return ',';
  throw ask(
    `the comma in ${show(withCommas[0])} could mark decimals or thousands. Pass --decimal , or remove such commas`,
  );
}

/**
 * Fields have no types, so text where values belong must count as a bad value, and not leave its column out.
 * @param {Column} column
 * @param {boolean} isFirst
 * @param {boolean} mayBeText
 * @returns {Column}
 */
function withKind(column, isFirst, mayBeText) {
  const { cells, kind } = column;
  if (kind === 'list') return column;
  const isText = isFirst
    ? !most(cells, isFraction) && cells.some((cell) => !isBlank(cell) && !isValue(cell))
    : kind === 'text' && mayBeText;
  return { ...column, kind: isText ? 'text' : 'number' };
}

/**
 * The columns of some rows of text.
 * @param {string[][]} table
 * @param {string[] | undefined} header
 * @param {boolean} isSpaced
 */
function describeFields(table, header, isSpaced) {
  const columns = describeColumns(table, header, table[0].length);
  const first = columns.findIndex(({ name, cells }) => name || (name === undefined && !cells.every(isBlank)));
  const mayBeText = columns.some(({ list }) => list) || (table.length > 1 && (!isSpaced || header !== undefined));
  return columns.map((column) => withKind(column, column.place <= first, mayBeText));
}

/** The flags that word2vec's first line stands for. @param {number} dim @param {number} width @returns {ReadOptions} */
const declaredFlags = (dim, width) => ({
  valueColumns: [[width - dim + 1, width]],
  labelColumn: width > dim ? '1' : undefined,
});

/**
 * @param {{ dialect: Dialect, rows: Row[] }} sample
 * @param {ReadOptions} options
 * @returns {Layout}
 */
export function findLayout({ dialect, rows }, options) {
  checkNotSparse(rows);
  const { width, titles, header, headerRow, counts, data } = findData(rows, dialect, options);
  const isSpaced = dialect.delimiter === ' ';
  const [first] = data;
  if (first.fields.length !== width && first.fields.every((field) => WHOLE.test(field)) && !header && !counts) {
    const advice = `If it only gives the table's size, pass --skip-lines ${first.line}`;
    throw ask(`line ${first.line}: ${show(first.text)} does not have the ${width} fields of a row. ${advice}`);
  }
  const fitted = data.map((row) => (isSpaced && !header ? joinLabel(row, width) : row.fields));
  const table = fitted.filter(({ length }) => length === width);
  if (table.length === 0 && !counts) throw badInput(`line ${first.line} does not match the header above it`);
  // Where no row fits word2vec's counts, the reader names the first.
  if (table.length === 0) table.push(Array(width).fill('0'));

  const columns = describeFields(table, header, isSpaced);
  const isSettled = header || counts || options.delimiter || options.valueColumns || dialect.delimiter === '\t';
  if (!isSettled) checkOneDelimiter(columns, first, dialect.delimiter);
  const isDeclared = counts && !options.valueColumns;
  const choice = chooseColumns(columns, { ...options, ...(isDeclared && declaredFlags(counts.dim, width)) }, false);
  const { vector, key: label } = choice;
  const [{ place, cells, list }] = vector;
  const isFlagged = options.firstColumn || options.valueColumns || counts || (label && options.labelColumn);
  if (place > 0 && !list && !isFlagged && columns[place - 1].kind === 'text') checkEndsWithNoValue(columns[place - 1]);

  const lists = list ? listsIn(cells) : [];
  const values = list ? lists.flatMap(({ members }) => members) : vector.flatMap((column) => column.cells);
  const taken = new Set(vector);
  const lastName = list ? Number.NaN : eitherNumber(vector.at(-1)?.name ?? '');
  const { name = '' } = vector[0];
  const isNamed = options.header || VECTOR_NAME.test(name) || options.valueColumns?.includes(name);
  return {
    syntax: {
      ...dialect,
      decimal: options.decimal ?? findDecimal(values),
      width,
      others: columns.filter((column) => !taken.has(column)).map((column) => column.place),
      label: label?.place ?? -1,
      list: list && { place, length: list.length, marks: lists[0].marks },
    },
    choice,
    first,
    numberedHeader: headerRow && lastName >= 0 ? { text: headerRow.text.trim(), lastName } : undefined,
    declared: counts,
    titles,
    doubtedHeader: list && !isNamed ? headerRow : undefined,
  };
}
