// The first records of a text file, and the dialect that they are in.
import { checkLimit } from '../../arguments.js';
import { EmbagError, within } from '../../errors.js';
import { readAt } from '../disk.js';
import { LIMITS } from '../limits.js';
import { isBlank, isFraction, isValue, listOf, most } from '../records/cells.js';
import { outnumbers } from '../records/choose.js';
import { SAMPLE_ROWS } from '../records/columns.js';
import { isEmptyCell, openQuote, readRecord, splitPlainly } from './records.js';
import { BYTE_ORDER_MARK, CARRIAGE_RETURN, LINE_FEED, notText } from './stretches.js';

/** @import { OpenFile } from '../disk.js' */
/** @import { ReadOptions } from '../formats/source.js' */
/** @import { Dialect } from './records.js' */

/**
 * A record that is not blank.
 * @typedef {object} Row
 * @property {string[]} fields less any blank last ones
 * @property {number} rawWidth with those
 * @property {number} listPlace the field whose list has more numbers than the rest of the row, or −1
 * @property {string} text
 * @property {number} start its first byte
 * @property {number} line
 */

/** In order of preference, where several fit equally. */
const DELIMITERS = ['\t', ';', ',', '|', ' '];
/** Wide rows are slow to examine, so the sample ends at the first of these sizes that it reaches. */
const ENOUGH = [
  { rows: SAMPLE_ROWS, numbers: 0 },
  { rows: 8, numbers: 10_000 },
  { rows: 2, numbers: 100_000 },
];
/** Enough to pass some titles and try a delimiter. */
const TRIAL_BYTES = 1 << 14;

/** The longest list among the fields, if it outnumbers the other values. @param {string[]} fields */
function findList(fields) {
  const lists = fields.map(listOf);
  const lengths = lists.map((list) => list?.members.length ?? 0);
  const length = lengths.reduce((longest, other) => Math.max(longest, other), 0);
  const place = lengths.indexOf(length);
  const list = lists[place];
  const rivals = fields.filter(isFraction).length;
  const isLongEnough = list?.members.some(isFraction)
    ? length >= rivals
    : outnumbers(length, fields.filter(isValue).length);
  return list && isLongEnough ? { place, list } : { place: -1, list: undefined };
}

/**
 * Whether the delimiter sets apart a whole list. A wrong one leaves an id in it, as ";" would in "11;0.5;0.25", or
 * pairs the halves of numbers with decimal commas.
 * @param {import('./records.js').TextRecord} record
 * @param {string} delimiter
 */
function setsListApart({ fields, text }, delimiter) {
  const { place, list } = findList(fields);
  if (!list || fields.filter(isValue).length > list.members.length) return false;
  const { members, marks } = list;
  if (marks[0] || text.includes(`"${fields[place]}"`)) return true;
  if (fields.filter((field) => !isBlank(field)).length < 2) return false;
  const [, separator] = marks;
  if (delimiter === '\t') return true;
  if (delimiter === ' ' || text.includes('\t')) return false;
  const isSeparatorElsewhere = fields.some((field, i) => i !== place && /\d/.test(field) && field.includes(separator));
  if ((separator && isSeparatorElsewhere) || isValue(fields[place + 1] ?? '')) return false;
  if (members.some(isFraction)) return /[.,]/.test(members[0]);
  const isFiner = delimiter !== '|' && DELIMITERS.indexOf(separator || ' ') > DELIMITERS.indexOf(delimiter);
  return isFiner && members.length > 2;
}

/** @param {Buffer} bytes @param {Dialect} dialect */
function hasLists(bytes, dialect) {
  const records = [];
  try {
    for (let at = 0; at < bytes.length && records.length < SAMPLE_ROWS && (at < TRIAL_BYTES || records.length < 4); ) {
      const record = readRecord(bytes, at, dialect);
      if (!record) break;
      if (/\d/.test(record.text)) records.push(record);
      at = record.end;
    }
  } catch (error) {
    // The delimiter is wrong, or the reader will name the line.
    if (!(error instanceof EmbagError)) throw error;
  }
  const tried = records.slice(records.length >> 1).slice(-5);
  return most(tried, (record) => setsListApart(record, dialect.delimiter));
}

/**
 * The first delimiter that sets a list apart or cuts most lines mostly into numbers, or else finds the most numbers.
 * @param {Buffer} bytes
 * @param {number} lineEnd
 */
function findDelimiter(bytes, lineEnd) {
  const isWord2vec = /^\s*\d+ \d+ *[\r\n]/.test(bytes.toString('latin1', 0, 64));
  const present = DELIMITERS.filter((delimiter) => delimiter === ',' || bytes.includes(delimiter));
  const ofLists = isWord2vec ? undefined : present.find((delimiter) => hasLists(bytes, { delimiter, lineEnd }));
  if (ofLists) return ofLists;

  /** The ends of lines, where values are, from as far past any titles as the sample goes. @type {string[]} */
  let lines = [];
  for (let start = 0, end = 0; start < bytes.length && lines.length < SAMPLE_ROWS; start = end) {
    end = bytes.indexOf(lineEnd, start) + 1 || bytes.length;
    const line = bytes.toString('latin1', Math.max(start, end - 500), end);
    if (/\d/.test(line)) lines.push(line.replaceAll('"', '').trimEnd());
  }
  lines = lines.slice(-20);
  const cuts = DELIMITERS.map((delimiter) =>
    lines.map((line) => splitPlainly(line, delimiter).filter((field) => !isBlank(field))),
  );
  /** @param {string[]} fields */
  const isRow = (fields) =>
    fields.length > 1 &&
    (isValue(fields[fields.length - 1]) || most(fields, isValue)) &&
    2 * fields.filter(isValue).length >= fields.length;
  const counts = cuts.map((rows) => rows.flat().filter(isValue).length);
  return DELIMITERS.find((_, i) => most(cuts[i], isRow)) ?? DELIMITERS[counts.indexOf(Math.max(...counts))];
}

/**
 * @param {OpenFile} file in UTF-8
 * @param {ReadOptions} options
 * @returns {{ dialect: Dialect, rows: Row[] }}
 */
export function readSample(file, { delimiter, skipLines = 0 }) {
  const head = readAt(file, 0, 2 * LIMITS.lineBytes);
  const lineEnd = head.includes(LINE_FEED) ? LINE_FEED : CARRIAGE_RETURN;
  const isWhole = head.length === file.size;
  const bytes = isWhole ? head : head.subarray(0, head.lastIndexOf(lineEnd) + 1);
  let start = head.subarray(0, 3).equals(BYTE_ORDER_MARK) ? 3 : 0;
  let line = 1;
  for (; line <= skipLines && start < bytes.length; line++) start = bytes.indexOf(lineEnd, start) + 1 || bytes.length;

  const dialect = { lineEnd, delimiter: delimiter ?? findDelimiter(bytes.subarray(start), lineEnd) };
  /** @type {Row[]} */
  const rows = [];
  let numberCount = 0;
  while (start < bytes.length && !ENOUGH.some((size) => rows.length >= size.rows && numberCount >= size.numbers)) {
    const record = within(`line ${line}`, () => {
      const found = readRecord(bytes, start, dialect);
      if (!found && (isWhole || rows.length === 0)) throw openQuote();
      // UTF-16 with no byte-order mark passes for UTF-8 in which every other character is NUL.
      const isUtf16 = found && rows.length === 0 && /(\0.){3}/.test(found.text) && !found.text.includes('\0\0\0');
      if (isUtf16) throw notText('utf-8');
      return found;
    });
    if (!record) break;
    const filled = record.fields.findLastIndex((field) => !isBlank(field)) + 1;
    const fields = record.fields.slice(0, isEmptyCell(record) && rows.length > 0 ? 1 : filled);
    const { place: listPlace, list } = findList(fields);
    if (fields.length > 0)
      rows.push({ fields, rawWidth: record.fields.length, listPlace, text: record.text, start, line });
    numberCount += fields.length + (list?.members.length ?? 0);
    start = record.end;
    line += record.lines;
  }
  if (start === bytes.length) checkLimit(head.length - start, LIMITS.lineBytes, `line ${line}`, 'or more bytes');
  return { dialect, rows };
}
