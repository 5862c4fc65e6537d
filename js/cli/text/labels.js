// Labels in text: each line whole, or a column of CSV or TSV, with or without a header.
import { Readable } from 'node:stream';
import { CsvError, parse } from 'csv-parse';
import { checkLimit } from '../../arguments.js';
import { EmbagError, show, showList } from '../../errors.js';
import { BATCH_LABELS, LabelWriter } from '../convert/labels.js';
import { blocksOf } from '../disk.js';
import { LIMITS } from '../limits.js';
import { isBlank, isValue, most, WHOLE } from '../records/cells.js';
import { namesKeys } from '../records/columns.js';
import { labelsOfRecords, numberingOf, survey, withoutHeader, wrongCount } from '../records/labels.js';
import { ask, badInput } from '../terminal.js';
import { decodeBlocks } from './stretches.js';

/** @import { Options } from 'csv-parse' */
/** @import { OpenFile } from '../disk.js' */
/** @import { Batches, LabelJob, Survey } from '../records/labels.js' */

const USUAL_NAME = /^(0|title|text|sentence|url|path|file(name)?|(id|label|name|word|token|title|item)s)$/i;

/** @param {string} cell */
const isUsualName = (cell) => namesKeys(cell.trim()) || USUAL_NAME.test(cell.trim());

/** A comma, unless every line has as many of another delimiter. @param {string[]} lines */
function findCsvDelimiter(lines) {
  const text = lines.join('\n').replace(/"[^"]*"/g, '');
  const unquoted = text.split('\n').filter(Boolean);
  if (unquoted.length < 2) return ',';
  // Labels may have bars of their own, so only a header shows that they are delimiters.
  const mayBeBars = !unquoted[0].includes(',') && unquoted[0].split('|').some(isUsualName);
  const isEven = (/** @type {string} */ delimiter) => {
    const widths = new Set(unquoted.map((line) => line.split(delimiter).length));
    return widths.size === 1 && !widths.has(1);
  };
  return ['\t', ';', ...(mayBeBars ? ['|'] : [])].find(isEven) ?? ',';
}

/** Undefined if the lines have no columns. @param {string[]} lines @param {string} extension */
function findDelimiter(lines, extension) {
  if (extension === '.csv') return findCsvDelimiter(lines);
  const body = WHOLE.test(lines[0] ?? '') ? lines.slice(1) : lines;
  const hasTab = (/** @type {string} */ line) => line.includes('\t');
  if (most(body, hasTab) && (extension === '.tsv' || body.every(hasTab))) return '\t';
  const words = new Set(body.map((line) => /^(\S+) \d+$/.exec(line)?.[1]));
  const areNumberedWords = body.length > 1 && words.size === body.length && !words.has(undefined);
  return areNumberedWords ? ' ' : undefined;
}

/**
 * The file's records in a dialect, a batch at a time.
 * @param {LabelJob} job
 * @param {Options} dialect
 * @param {number} skipped records
 * @returns {Batches}
 */
function recordsOf({ file, options, workspace }, dialect, skipped) {
  return async function* () {
    const parser = parse({
      ...dialect,
      record_delimiter: ['\r\n', '\n', '\r'],
      relax_quotes: true,
      relax_column_count: true,
      max_record_size: LIMITS.lineBytes,
      from: skipped + 1,
    });
    const text = Readable.from(decodeBlocks(blocksOf(file), options.encoding), { highWaterMark: 1 });
    text.on('error', (error) => parser.destroy(error)).pipe(parser);
    let batch = [];
    let width = 0;
    try {
      for await (const record of parser) {
        // Spreadsheets write an empty row as its delimiters.
        width ||= record.every(isBlank) ? 0 : record.length;
        if ((record.length > 1 || width > 1) && record.every(isBlank)) continue;
        if (batch.push(record) < BATCH_LABELS) continue;
        yield batch;
        batch = [];
        await workspace.advance();
      }
    } catch (error) {
      if (!(error instanceof CsvError)) throw error;
      if (error.code === 'CSV_MAX_RECORD_SIZE')
        throw new EmbagError('EMBAG_LIMIT', `a record is over ${LIMITS.lineBytes} bytes`);
      throw badInput('a quote is not closed. To take each line whole, name the file .txt');
    } finally {
      text.destroy();
    }
    yield batch;
  };
}

/**
 * Whether the first record names the columns, or counts the others as OpenKE's does.
 * @param {string[][]} sample
 * @param {boolean} isSpare whether there is one record more than there are rows
 */
function startsWithHeader([first, ...below], isSpare) {
  if (below.length === 0) return false;
  if (first.length === 1 && below[0].length > 1) return true;
  const isOverNumbers = (/** @type {string} */ cell, /** @type {number} */ place) =>
    !isValue(cell) && below.every((record) => isValue(record[place] ?? ''));
  const isUsual = (/** @type {string} */ cell, /** @type {number} */ place) =>
    isUsualName(cell) && !(cell === '0' && isValue(below[0][place] ?? '') && first.length > 1);
  const countsFromZero = first.join() === '0' && below[0][0] === '1';
  if (isSpare) return first.some(isOverNumbers) || (first.some(isUsual) && !countsFromZero);
  // A vocabulary may well start with "word".
  if (first.length === 1) return false;
  return first.every(isUsual) || (below.length > 1 && first.some(isOverNumbers) && first.some(isUsual));
}

/**
 * Asks where the count of records and the look of the first disagree.
 * @param {Survey} whole
 * @param {LabelJob} job
 */
function decideHeader({ count, sample }, { rows, options: { header } }) {
  const [first] = sample;
  if (count < rows) return startsWithHeader(sample, false);
  if (count > rows) {
    if (header !== undefined || startsWithHeader(sample, true)) return header ?? true;
    throw ask(`${wrongCount(count, rows).message}. If its first line (${showList(first)}) is a header, pass --header`);
  }
  if (header === false) return false;
  if (startsWithHeader(sample, false)) return true;
  if (!first.some(isUsualName) || first.some(isValue)) return false;
  const problem = `its first line (${showList(first)}) looks like a header, which leaves ${count - 1} labels for ${rows} rows`;
  throw ask(`${problem}. Add the missing line or, if the first is no header, pass --no-header`);
}

/**
 * Reads the file in one dialect, if that gives a count that could be right.
 * @param {LabelJob} job
 * @param {Options} dialect
 */
async function plan(job, dialect) {
  const { rows } = job;
  const whole = await survey(recordsOf(job, dialect, 0), rows);
  const { count, sample } = whole;
  if (count === 0) throw wrongCount(count, rows);
  if (count > rows + 1) throw wrongCount(count, rows, '. Delete any lines that are neither labels nor the header');
  const hasHeader = decideHeader(whole, job);
  const batches = recordsOf(job, dialect, Number(hasHeader));
  const surveyed = hasHeader ? withoutHeader(whole) : whole;
  const hasRowNumbers = [...surveyed.numbers.values()].some((numbers) => numberingOf(numbers, rows));
  if (surveyed.count !== rows && !hasRowNumbers) throw wrongCount(surveyed.count, rows);
  const widths = new Set(surveyed.sample.map(({ length }) => length));
  if (widths.size > 1 && dialect.delimiter === ',') {
    const widest = surveyed.sample.find(({ length }) => length === Math.max(...widths)) ?? [];
    const advice = 'Put labels with commas in quotes, or name the file .txt to take each line whole';
    throw badInput(`its lines differ in their columns, as ${showList(widest)} shows. ${advice}`);
  }
  return { batches, surveyed, header: hasHeader ? sample[0] : undefined };
}

/**
 * If neither dialect fits, the error is that of the usual one.
 * @param {LabelJob} job
 * @param {Options} usual
 * @param {Options} other
 */
function planEither(job, usual, other) {
  return plan(job, usual).catch((error) => {
    if (error.code !== 'EMBAG_FORMAT') throw error;
    return plan(job, other).catch(() => Promise.reject(error));
  });
}

/** Undefined if the lines have no columns, and so are the labels. @param {LabelJob} job @param {string} extension */
async function readDelimited(job, extension) {
  const [lines = []] = linesOf(job.file, job.options.encoding);
  const delimiter = findDelimiter(lines.filter(Boolean).slice(0, 1000), extension);
  const isTable = delimiter !== undefined && delimiter !== ' ';
  if (!delimiter && !(extension === '.tsv' && isUsualName(lines.find(Boolean) ?? ''))) return undefined;

  // Quotes in TSV may be only words, and in a single column a blank line may be a label.
  const usual = { delimiter: delimiter ?? '\t', skip_empty_lines: true, ...(!isTable && { quote: false }) };
  const other = delimiter === '\t' ? { ...usual, quote: false } : { ...usual, skip_empty_lines: false };
  let planned;
  try {
    planned = await planEither(job, usual, other);
  } catch (error) {
    const mayBeLines = !isTable && error instanceof EmbagError && (error.code !== 'EMBAG_OPTION' || delimiter === ' ');
    if (mayBeLines) return undefined;
    throw error;
  }
  const { batches, surveyed, header } = planned;
  // After a space, a number is part of the label unless the numbers are those of the rows.
  const numbersRows = surveyed.count === job.rows && numberingOf(surveyed.numbers.get(1) ?? [-1], job.rows)?.base === 0;
  if (delimiter === ' ' && !numbersRows) return undefined;
  if (header) job.workspace.notes.push(`--labels: skipped ${show(header.join(delimiter))} as a header`);
  const names = header?.length === surveyed.sample[0].length ? header.map((name) => name.trim()) : undefined;
  return labelsOfRecords(batches, names, surveyed, job);
}

/**
 * A file's lines, many at a time. A lone carriage return ends a line only in a file with no line feed.
 * @param {OpenFile} file
 * @param {string | undefined} encoding
 */
function* linesOf(file, encoding) {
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
 * @param {LabelJob} job
 */
async function readLines({ file, rows, options: { encoding }, workspace }) {
  let [all, filled, untilLastFilled, worded, untilLastWorded] = [0, 0, 0, 0, 0];
  for (const lines of linesOf(file, encoding)) {
    for (const line of lines) {
      all++;
      if (line) [filled, untilLastFilled] = [filled + 1, all];
      if (line.trim()) [worded, untilLastWorded] = [worded + 1, all];
    }
    await workspace.advance();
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
    await workspace.advance();
  }
  return writer;
}

/** @param {LabelJob} job @param {string} extension */
export async function readLabels(job, extension) {
  return (await readDelimited(job, extension)) ?? readLines(job);
}
