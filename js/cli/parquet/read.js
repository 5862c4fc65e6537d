// Parquet, with a list column or a column for each value. Its pages are decoded on all cores.
import { getMaxRepetitionLevel } from 'hyparquet/src/schema.js';
import { checkLimit } from '../../arguments.js';
import { show, within } from '../../errors.js';
import { BATCH_LABELS, batchOf, LabelWriter } from '../convert/labels.js';
import { writeAt } from '../disk.js';
import { sourceOf } from '../formats/source.js';
import { LIMITS } from '../limits.js';
import { vectorOf } from '../records/cells.js';
import { chooseColumns } from '../records/choose.js';
import { hasFractions, showColumn } from '../records/columns.js';
import { chooseLabelColumn, labelsOfRecords, rowNumberOf, survey, wrongCount } from '../records/labels.js';
import { tableOfRecords } from '../records/table.js';
import { badInput, showRow } from '../terminal.js';
import { collectYoung } from '../work/garbage.js';
import { PIECE_BYTES } from '../work/pieces.js';
import { cellsOfPage, decodePages, decoding, floatReader, loadCodec, pageDecoder } from './pages.js';
import { readSchema } from './schema.js';

/** @import { Reader } from '../formats/source.js' */
/** @import { DecodedPage, PageRun } from './pages.js' */
/** @import { ParquetColumn } from './schema.js' */
/** @import { Column } from '../records/columns.js' */
/** @import { LabelJob } from '../records/labels.js' */
/** @import { Workspace } from '../workspace.js' */

/**
 * `first` counts the column's entries before these. Its floats go to `start` and on, `length` for each row.
 * @typedef {{ run: PageRun, name: string, first: number, length: number, fd: number, start: number }} ValueRun
 */

/** @param {PageRun} run */
export async function decodeLabels(run) {
  await loadCodec(run.codec);
  return batchOf(Array.from(decodePages(run), (page) => cellsOfPage(page)).flat());
}

/** The first value that is missing, or -1. @param {DecodedPage} page */
function findMissing({ count, data, definitionLevels, fullLevel }) {
  if (data.length !== count) return Math.max(definitionLevels?.findIndex((level) => level !== fullLevel) ?? 0, 0);
  return Array.isArray(data) ? data.indexOf(null) : -1;
}

/**
 * The values of any page, or the row at fault.
 * @param {DecodedPage} page
 * @param {number} first
 * @param {ValueRun} task
 */
function checkedFloats(page, first, { run, name, length }) {
  /** @param {number} place @param {string} problem */
  const refuse = (place, problem) =>
    badInput(`${showRow(Math.floor((first + place) / length))}: its ${show(name)} ${problem}`);
  const { data, repetitionLevels } = page;
  const inner = getMaxRepetitionLevel(run.schemaPath);
  const missing = findMissing(page);
  const uneven = repetitionLevels?.findIndex((level, i) => level !== ((first + i) % length === 0 ? 0 : inner)) ?? -1;
  if (missing >= 0 && (uneven < 0 || missing < uneven)) throw refuse(missing, 'is missing, or lacks a value');
  if (uneven >= 0) throw refuse(uneven - 1, `is not one list of ${length} values, as the first is`);
  const floats = new Float32Array(data.length);
  for (let i = 0; i < data.length; i++) floats[i] = Number(data[i]);
  return floats;
}

/** Writes lists that were saved as text, and returns how many values they have. @param {ValueRun} task */
export async function decodeTextLists({ run, name, first, length, fd, start }) {
  await loadCodec(run.codec);
  let row = first;
  for (const page of decodePages(run)) {
    for (const cell of cellsOfPage(page)) {
      const vector = within(showRow(row), () => vectorOf(cell, length, '.', `its ${show(name)}`));
      writeAt(fd, Float32Array.from(vector), start + 4 * length * row++);
    }
  }
  return length * (row - first);
}

/** The same for numbers. @param {ValueRun} task */
export async function decodeValues(task) {
  const { run, first, length, fd, start } = task;
  collectYoung();
  await loadCodec(run.codec);
  const [readQuickly, decode] = [floatReader(run, length), pageDecoder(run)];
  let at = first;
  for (const page of run.pages) {
    writeAt(fd, readQuickly(page, at) ?? checkedFloats(decode(page), at, task), start + 4 * at);
    at += page.count;
  }
  return at - first;
}

/** @param {Column} column @param {string} problem */
const badColumn = (column, problem) => badInput(`column ${showColumn(column)} ${problem}`);

/**
 * Reads a column as the labels, on all cores.
 * @param {ParquetColumn} column
 * @param {number} rows
 * @param {Workspace} workspace
 */
async function readLabelColumn(column, rows, workspace) {
  const writer = new LabelWriter(workspace);
  for await (const batch of workspace.pool.map(import.meta.url, decodeLabels, column.runs())) writer.addBatch(batch);
  if (writer.count !== rows) throw badColumn(column, `must have one label for each of the ${rows} rows`);
  return writer;
}

/**
 * The labels that a RangeIndex of pandas stands for.
 * @param {{ start: number, step: number }} range
 * @param {number} rows
 * @param {Workspace} workspace
 */
function labelsOfRange({ start, step }, rows, workspace) {
  const writer = new LabelWriter(workspace);
  for (let at = 0; at < rows; at += BATCH_LABELS) {
    writer.add(Array.from({ length: Math.min(BATCH_LABELS, rows - at) }, (_, i) => String(start + (at + i) * step)));
  }
  return writer;
}

/** @type {Reader} */
export async function readParquet(file, name, options, workspace) {
  workspace.pool.prepare(file.size / PIECE_BYTES);
  const { rows, columns, range } = await readSchema(file);
  const choice = chooseColumns(columns, options, true);
  const { dim, key } = choice;
  checkLimit(rows, LIMITS.rows, `table ${show(name)}`, 'rows');
  const vector = choice.vector.map(({ place }) => columns[place]);
  const text = vector.find(({ kind }) => kind === 'text');
  if (text) throw badColumn(text, 'does not hold numbers');

  const { fd } = workspace.scratch();
  const length = dim / vector.length;
  const areText = vector[0].kind === 'list' && vector[0].cells.length > 0;
  /** It is named only if no task names the row. @type {Column | undefined} */
  let unevenColumn;
  function* tasks() {
    for (const [i, column] of vector.entries()) {
      let first = 0;
      for (const run of column.runs()) {
        yield { run, name: String(column.name), first, length, fd, start: 4 * rows * i };
        first += run.pages.reduce((sum, { count }) => sum + count, 0);
      }
      if (first !== (areText ? rows : rows * length)) unevenColumn ??= column;
    }
  }
  workspace.progress.start('reading', 4 * rows * dim);
  for await (const count of workspace.pool.map(import.meta.url, areText ? decodeTextLists : decodeValues, tasks())) {
    workspace.progress.advance(4 * count);
  }
  if (unevenColumn) throw badColumn(unevenColumn, `must have ${length} values for each row, up to the last`);

  let keys = key && (await readLabelColumn(columns[key.place], rows, workspace));
  if (range) {
    const index = `pandas's index (${range.start}, ${range.start + range.step}…)`;
    const isLabels = !key && !options.hasOtherLabels && !options.transpose;
    workspace.notes.push(isLabels ? `took ${index} as the labels` : `left out ${index}`);
    if (isLabels) keys = labelsOfRange(range, rows, workspace);
  }
  const place = { fd, start: 0, isFortran: vector.length > 1 };
  return sourceOf('parquet', [await tableOfRecords(name, choice, { rows, place, keys }, options, workspace)]);
}

/**
 * Whether its first cells are different numbers of rows, out of order.
 * @param {ParquetColumn} column
 * @param {number} rows
 */
function mayGiveRows({ cells }, rows) {
  const numbers = cells.map((cell) => rowNumberOf(cell, rows + 1));
  const isShuffled = numbers.some((number, i) => number !== numbers[0] + i);
  return isShuffled && !numbers.includes(-1) && new Set(numbers).size === numbers.length;
}

/** @param {ParquetColumn} column */
function* cellsOf(column) {
  for (const run of column.runs()) for (const page of decodePages(run)) yield* cellsOfPage(page);
}

/**
 * Lists and fractions are left blank, as they are slow to read and no labels.
 * @param {ParquetColumn[]} columns
 * @param {number} rows
 */
function* recordsOf(columns, rows) {
  const isRead = (/** @type {ParquetColumn} */ column) =>
    column.cells.length > 0 && column.kind !== 'list' && !(column.kind === 'number' && hasFractions(column));
  const readers = columns.map((column) => (isRead(column) ? cellsOf(column) : undefined));
  for (let at = 0; at < rows; at += BATCH_LABELS) {
    const length = Math.min(BATCH_LABELS, rows - at);
    yield decoding(() => Array.from({ length }, () => readers.map((reader) => reader?.next().value ?? '')));
  }
}

/** @param {LabelJob} job */
export async function readLabels(job) {
  const { file, rows, options, workspace } = job;
  const schema = await readSchema(file);
  const flat = schema.columns.filter(({ kind }) => kind !== 'list');
  if (options.rowColumn !== undefined || (flat.length > 1 && flat.some((column) => mayGiveRows(column, rows)))) {
    const batches = () => recordsOf(schema.columns, schema.rows);
    const names = schema.columns.map(({ name }) => name);
    return labelsOfRecords(batches, names, await survey(batches, rows), job);
  }
  if (schema.rows !== rows) throw wrongCount(schema.rows, rows);
  const label = schema.columns[chooseLabelColumn(flat, schema.columns, options.labelColumn).place];
  if (schema.columns.length > 1) workspace.notes.push(`--labels: took the labels from column ${showColumn(label)}`);
  return readLabelColumn(label, rows, workspace);
}
