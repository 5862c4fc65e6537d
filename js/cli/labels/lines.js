// A label on each line.
import { checkLimit } from '../../arguments.js';
import { EmbagError } from '../../errors.js';
import { decodeBlocks } from '../decode.js';
import { blocksOf } from '../disk.js';
import { LIMITS } from '../limits.js';
import { LabelWriter } from './writer.js';

/** @import { OpenFile } from '../disk.js' */

/** @param {number} count @param {number} rows */
export const wrongCount = (count, rows, advice = '') =>
  new EmbagError('EMBAG_FORMAT', `it has ${count} labels, but the table has ${rows} rows${advice}`);

/**
 * A file's lines, many at a time. A lone carriage return ends a line only in a file with no line feed.
 * @param {OpenFile} file
 * @param {string | undefined} encoding
 */
export function* linesOf(file, encoding) {
  let rest = '';
  let lineEnd;
  for (const text of decodeBlocks(blocksOf(file), encoding)) {
    lineEnd ??= text.includes('\n') || !text.includes('\r') ? /\r?\n/ : /\r/;
    const lines = (rest + text).split(lineEnd);
    rest = String(lines.pop());
    checkLimit(rest.length, LIMITS.lineBytes, 'a line', 'or more bytes');
    yield lines;
  }
  if (rest) yield [rest];
}

/**
 * A blank line, or one of spaces, is a label only where the count needs it to be.
 * @param {import('./files.js').LabelJob} job
 */
export async function readLines({ file, rows, options: { encoding }, workspace }) {
  let [all, filled, untilLastFilled, worded, untilLastWorded] = [0, 0, 0, 0, 0];
  for (const lines of linesOf(file, encoding)) {
    for (const line of lines) {
      all++;
      if (line) [filled, untilLastFilled] = [filled + 1, all];
      if (line.trim()) [worded, untilLastWorded] = [worded + 1, all];
    }
    await workspace.advance(0);
  }
  /** @type {[count: number, isLabel: (line: string) => unknown][]} */
  const readings = [
    [filled, (line) => line],
    [all, () => true],
    [untilLastFilled, () => true],
    [untilLastWorded, () => true],
    [worded, (line) => line.trim()],
  ];
  const [, isLabel] = readings.find(([count]) => count === rows) ?? [];
  if (!isLabel) {
    const ifShort = worded < rows ? '. Give a blank line to each row that has no label' : '';
    throw wrongCount(worded, rows, worded === rows + 1 ? '. If its first line is a heading, remove that' : ifShort);
  }
  const writer = new LabelWriter(workspace);
  for (const lines of linesOf(file, encoding)) {
    writer.add(lines.filter(isLabel).slice(0, rows - writer.count));
    await workspace.advance(0);
  }
  return writer;
}
