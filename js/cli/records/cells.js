// What a cell holds: a number, a list of numbers, or text.

import { EmbagError, show } from '../../errors.js';
import { LIMITS } from '../limits.js';
import { badInput } from '../terminal.js';

/** Text as a file spells it, or a list that its format has already cut up. @typedef {string | Members} Cell */
/** @typedef {Float32Array | string[]} Members */

/**
 * `marks` are what stands before, between and after the members, less any blanks.
 * @typedef {{ members: string[], marks: string[] }} List
 */

export const WHOLE = /^\s*\d+\s*$/;
const NUMBERS = {
  '.': /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i,
  ',': /^[+-]?(\d+(,\d*)?|,\d+)(e[+-]?\d+)?$/i,
};
const NOT_FINITE = /^([+-]?(nan|inf|infinity)|na|n\/a|#n\/a|null|none)$/i;

const SEPARATORS = [',', ';', '|', ' '];
const LIST_START = /^(?:(?:[\w.]{1,20}\()?[[{(]\s*(?:[[(]\s*){0,2})?/;
/** With what NumPy and PyTorch add, such as ", dtype=float32)". */
const LIST_END = /^(?:[\]})]\s*){1,4}(?:,\s*\w+=.{1,200}\))?$/s;
/** One number as NumPy 2 and PyTorch print it, or as a Python string. */
const WRAPPED = /(np\.\w{1,12}\(|tensor\(|')([\w.+-]{1,100})([)'])/g;
const ELLIPSIS = '...';

/** @template T @param {T[]} items @param {(item: T) => unknown} test */
export const most = (items, test) => 2 * items.filter(test).length > items.length;

/** Of equals, the first. @template T @param {T[]} items */
export function commonest(items) {
  const counts = items.map((item) => items.filter((other) => other === item).length);
  return items[counts.indexOf(Math.max(...counts))];
}

/** NaN if the cell holds none. @param {string} cell @param {'.' | ','} decimal */
export function numberOf(cell, decimal) {
  const text = cell.trim();
  return NUMBERS[decimal].test(text) ? Number(text.replace(',', '.')) : Number.NaN;
}

/** The cell's number, with either decimal mark. @param {string | number} cell */
export const eitherNumber = (cell) => (typeof cell === 'number' ? cell : numberOf(cell.replace(',', '.'), '.'));

/** @param {string | number} cell */
export const isFraction = (cell) => Math.abs(eitherNumber(cell) % 1) > 0;

/** Whether the cell is meant as a value, if perhaps a bad one. @param {string} cell */
export function isValue(cell) {
  const text = cell.trim();
  return NUMBERS['.'].test(text) || NUMBERS[','].test(text) || NOT_FINITE.test(text);
}

/** @param {string} cell */
export const isBlank = (cell) => cell.trim() === '';

/** The numbers in brackets, or with a separator between them. @param {string} cell @returns {List | undefined} */
export function listOf(cell) {
  if (!/[\s,;|[{(]/.test(cell) || isValue(cell)) return undefined;
  let [prefix, suffix] = ['', ''];
  const text = cell.trim().replace(WRAPPED, (_, before, number, after) => {
    [prefix, suffix] = [before, after];
    return number;
  });
  const [start] = LIST_START.exec(text) ?? [''];
  const end = start ? text.search(/[\]})]/) : text.length;
  if (start && (end < 0 || !LIST_END.test(text.slice(end)))) return undefined;
  for (const separator of SEPARATORS) {
    const members = text
      .slice(start.length, end)
      .trim()
      .split(separator === ' ' ? /\s+/ : separator, LIMITS.columns);
    if (members.at(-1) === '') members.pop();
    if (members.length < (start ? 1 : 2)) continue;
    if (!members.every((member) => isValue(member) || member.trim() === ELLIPSIS)) continue;
    const marks = [start + prefix, suffix + separator + prefix, suffix + text.slice(end)];
    return { members, marks: marks.map((mark) => mark.replace(/\s/g, '')) };
  }
  return undefined;
}

/** @param {Cell} cell @returns {Members | undefined} */
export const membersOf = (cell) => (typeof cell === 'string' ? listOf(cell)?.members : cell);

/**
 * The float32 in a cell, or an error about `subject`.
 * @param {string} cell
 * @param {'.' | ','} decimal
 * @param {() => string} subject
 */
export function floatOf(cell, decimal, subject) {
  const value = Math.fround(numberOf(cell, decimal));
  if (Number.isFinite(value)) return value;
  const expected = `a finite float32${decimal === ',' ? ' with a decimal comma' : ''}`;
  const message = `${subject()} must be ${expected}, got ${isBlank(cell) ? 'nothing' : show(cell)}`;
  throw new EmbagError(isValue(cell) ? 'EMBAG_NOT_FINITE' : 'EMBAG_FORMAT', message);
}

/**
 * The vector in a cell.
 * @param {Cell} cell
 * @param {number} dim
 * @param {'.' | ','} decimal
 * @param {string} subject what to call the cell
 * @returns {ArrayLike<number>}
 */
export function vectorOf(cell, dim, decimal, subject) {
  if (cell instanceof Float32Array && cell.length === dim) return cell;
  const members = membersOf(cell);
  const refuse = (/** @type {string} */ problem) => badInput(`${subject} ${problem}`);
  if (!members) throw refuse(`must be a list of numbers, got ${isBlank(String(cell)) ? 'nothing' : show(cell)}`);
  const numerals = Array.from(/** @type {ArrayLike<unknown>} */ (members), (member) => String(member).trim());
  if (numerals.includes(ELLIPSIS)) {
    throw refuse(
      'has "..." where NumPy or PyTorch left values out. Save the file again, with .tolist() on each vector',
    );
  }
  if (numerals.length !== dim) throw refuse(`has a list of ${numerals.length} where ${dim} values are expected`);
  return numerals.map((numeral, i) => floatOf(numeral, decimal, () => `value ${i + 1} of ${subject}`));
}
