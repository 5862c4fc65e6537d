import { EmbagError } from '../errors.js';

const UNSAFE = /[\p{Cc}\p{Bidi_C}\p{Zl}\p{Zp}]/gu;
const UNITS = ['B', 'kB', 'MB', 'GB', 'TB'];

/** The text, with each character that a terminal would act on spelt as JSON spells it. @param {string} text */
export const printable = (text) => text.replace(UNSAFE, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`);

/** The word, in quotes if a shell needs them. @param {string} word */
export function shellWord(word) {
  if (/^[\p{L}\p{N}_./:=@+,-]+$/u.test(word)) return word;
  return process.platform === 'win32' ? `"${word.replaceAll('"', '\\"')}"` : `'${word.replaceAll("'", "'\\''")}'`;
}

/** @param {unknown} value */
export const asJson = (value) => JSON.stringify(value, null, 2).split('\n').map(printable).join('\n');

/** @param {number} bytes */
export function showBytes(bytes) {
  const rounded = Number(bytes.toPrecision(3));
  const power = UNITS.findLastIndex((_, i) => rounded >= 1000 ** i);
  return power <= 0 ? `${bytes} B` : `${rounded / 1000 ** power} ${UNITS[power]}`;
}

/** Rounded down, so that a share under 90% never shows as 90. @param {number} share */
export const percentOf = (share) => Math.floor(100 * share + 1e-9);

/** @param {number} share */
export const showPercent = (share) => `${(100 * share).toFixed(1)}%`;

/** @param {readonly number[]} shape */
export const showShape = (shape) => shape.join(' × ') || 'scalar';

/** @param {number} row */
export const showRow = (row) => `row ${row} (counting from 0)`;

/** @param {number} count @param {string} noun */
export const showCount = (count, noun) => `${count} ${noun}${count === 1 ? '' : 's'}`;

/**
 * Lines of aligned columns.
 * @param {string} alignments for each column, `<` or `>`
 * @param {(string | number)[][]} rows
 */
export function columns(alignments, rows) {
  const cells = rows.map((row) => row.map((cell) => printable(String(cell))));
  const widths = [...alignments].map((_, i) => cells.reduce((most, row) => Math.max(most, row[i].length), 0));
  const pad = (/** @type {string} */ cell, /** @type {number} */ i) =>
    alignments[i] === '>' ? cell.padStart(widths[i]) : cell.padEnd(widths[i]);
  return cells.map((row) => row.map(pad).join('  ').trimEnd());
}

/**
 * Columns under a heading and after a blank line, or nothing if there are no rows.
 * @param {string} alignments
 * @param {string[]} heading
 * @param {(string | number)[][]} rows
 */
export const section = (alignments, heading, rows) =>
  rows.length > 0 ? ['', ...columns(alignments, [heading, ...rows])] : [];

/** An error that a flag would settle. @param {string} question */
export const ask = (question) => new EmbagError('EMBAG_OPTION', question);

/**
 * Runs `action`, and names the file in an EmbagError that it throws.
 * @template T
 * @param {string} path
 * @param {() => Promise<T>} action
 */
export async function about(path, action) {
  try {
    return await action();
  } catch (error) {
    throw error instanceof EmbagError
      ? new EmbagError(error.code, `${path === '-' ? 'standard input' : path}: ${error.message}`)
      : error;
  }
}

/** An error that only another input would settle. @param {string} problem */
export const badInput = (problem) => new EmbagError('EMBAG_FORMAT', problem);
