// Splits text into records, and turns a record into a label and values. With records/cells.js this is the whole
// grammar. The kernel in src/cli only speeds up the lines that use the plain part of it.
import { parse } from 'csv-parse/sync';
import { checkLimit } from '../../arguments.js';
import { show } from '../../errors.js';
import { LIMITS } from '../limits.js';
import { floatOf, isBlank, isValue, listOf, most, vectorOf, WHOLE } from '../records/cells.js';
import { badInput, showCount } from '../terminal.js';
import { decode } from './stretches.js';

/** @import { Fields, Layout } from './layout.js' */

/**
 * A `delimiter` of ' ' stands for any run of spaces and tabs, and there quotes are ordinary characters.
 * @typedef {{ delimiter: string, lineEnd: number }} Dialect
 */

/**
 * `end` is where the next record starts.
 * @typedef {{ fields: string[], text: string, end: number, lines: number }} TextRecord
 */

const QUOTE = 34;
/** A quote that opens a list, which NumPy wraps over several lines. */
const QUOTED_LIST = /"(\w+\()?\[[\s[]*-?\d[^"\]]*$/;

/**
 * The fields of a line, taking no notice of quotes. It stops at the first that is over the limit.
 * @param {string} line
 * @param {string} delimiter
 */
export function splitPlainly(line, delimiter) {
  return delimiter === ' '
    ? line.split(/[ \t]+/, LIMITS.columns + 2).filter(Boolean)
    : line.split(delimiter, LIMITS.columns + 1);
}

/** Undefined if a quote is left open. @param {string} text @param {string} delimiter @returns {string[] | undefined} */
function splitQuoted(text, delimiter) {
  try {
    // Nothing in UTF-8 is this byte, so the text is one record.
    return parse(text, { delimiter, relax_quotes: true, record_delimiter: Buffer.from([0xff]) })[0];
  } catch {
    return undefined;
  }
}

/** Brackets hold a list together as quotes would. @param {string[]} fields @param {string} delimiter */
function joinLists(fields, delimiter) {
  /** @type {string[]} */
  const joined = [];
  let start = -1;
  for (const field of fields) {
    if (/^\s*(\w+\()?[[{]/.test(field)) start = joined.length;
    joined.push(field);
    if (start < 0 || !/[\]}]\)?$/.test(field.trimEnd())) continue;
    const list = joined.slice(start).join(delimiter);
    if (listOf(list)) joined.splice(start, Infinity, list);
    start = -1;
  }
  return joined;
}

/**
 * Vocabularies have a lone quote as a word, and tools that only join fields leave it bare.
 * @param {string[]} fields of a line with an open quote
 * @param {Dialect & Partial<Fields>} syntax a sample has only the dialect
 */
function isWholeRow(fields, { width = 2, list }) {
  if (fields.length < width) return false;
  if (list) return listOf(fields[list.place]) !== undefined;
  const last = fields.findLast((field) => !isBlank(field)) ?? '';
  return isValue(last) || listOf(last) !== undefined;
}

/**
 * The record at `start`, or undefined if the bytes end inside its quotes.
 * @param {Buffer} bytes whole lines
 * @param {number} start
 * @param {Dialect & Partial<Fields>} syntax
 * @returns {TextRecord | undefined}
 */
export function readRecord(bytes, start, syntax) {
  const { delimiter, lineEnd } = syntax;
  /** @param {number} from */
  function endOfLine(from) {
    const end = bytes.indexOf(lineEnd, from) + 1 || bytes.length;
    checkLimit(end - start, LIMITS.lineBytes, 'it', 'or more bytes');
    return end;
  }
  /** @param {number} end */
  const textUntil = (end) => decode(bytes.subarray(start, end)).replace(/\r{0,2}\n?$/, '');

  let end = endOfLine(start);
  let text = textUntil(end);
  const plain = splitPlainly(text, delimiter);
  checkLimit(plain.length, LIMITS.columns, 'it', 'or more columns');
  let fields = delimiter === ' ' || !text.includes('"') ? plain : splitQuoted(text, delimiter);
  if (!fields && !QUOTED_LIST.test(text) && isWholeRow(joinLists(plain, delimiter), syntax)) fields = plain;
  if (fields) return { fields: /[[{]/.test(text) ? joinLists(fields, delimiter) : fields, text, end, lines: 1 };

  let lines = 1;
  for (let at = start, isOpen = false; at < end || isOpen; at++) {
    if (at === bytes.length) return undefined;
    if (at === end) [end, lines] = [endOfLine(at), lines + 1];
    if (bytes[at] === QUOTE) isOpen = !isOpen;
  }
  text = textUntil(end);
  fields = splitQuoted(text, delimiter);
  if (!fields) throw openQuote();
  return { fields, text, end, lines };
}

/**
 * pandas writes a missing value in a single column so, where a blank line would be no row.
 * @param {TextRecord} record
 */
export const isEmptyCell = ({ text }) => text === '""';

export const openQuote = () => badInput('a quote opens there and is never closed');

/**
 * Between spaces, a label may be empty or have spaces of its own. Its words may be whole numbers, as in "Apollo 13",
 * where the values are written as fractions.
 * @param {Pick<TextRecord, 'fields' | 'text'>} record
 * @param {number} width
 */
export function joinLabel({ fields, text }, width) {
  if (fields.length === width - 1 && /^[ \t]/.test(text) && isValue(fields[0])) return ['', ...fields];
  const words = fields.slice(0, Math.max(fields.length - width + 1, 0));
  if (words.length < 2) return fields;
  const values = fields.slice(words.length);
  const numbers = words.slice(1).filter((word) => isValue(word) && /\d/.test(word));
  const areWords = numbers.every((word) => WHOLE.test(word)) && most(values, (value) => !/^-?\d+$/.test(value));
  if (numbers.length > 0 && !areWords) return fields;
  const end = words.reduce((at, word) => text.indexOf(word, at) + word.length, 0);
  return [text.slice(text.indexOf(words[0]), end), ...values];
}

/**
 * Writes the record's values into `values` from `at`, and returns its label.
 * @param {TextRecord} record
 * @param {Layout['syntax']} syntax
 * @param {Float32Array} values
 * @param {number} at
 */
export function readRow(record, { delimiter, decimal, width, others, label, list }, values, at) {
  const fields = delimiter === ' ' && others[0] === 0 && label <= 0 ? joinLabel(record, width) : record.fields;
  const filled = fields.findLastIndex((field) => !isBlank(field)) + 1;
  if (fields.length < width || filled > width) {
    const [ignored, noun] = list ? [0, 'field'] : [others.length, 'value'];
    const found = showCount(Math.max(filled - ignored, 0), noun);
    throw badInput(`it has ${found} where ${width - ignored} are expected: ${show(record.text)}`);
  }
  if (list) values.set(vectorOf(fields[list.place], list.length, decimal, `column ${list.place + 1}`), at);
  for (let column = 0, other = 0; column < width && !list; column++) {
    if (column === others[other]) other++;
    else values[at++] = floatOf(fields[column], decimal, () => `column ${column + 1}`);
  }
  return fields[label] ?? '';
}
