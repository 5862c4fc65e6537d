// The tasks that turn pages of a Parquet column into float32 on a scratch file, or into labels.
import { getMaxRepetitionLevel } from 'hyparquet/src/schema.js';
import { EmbagError, show, within } from '../../errors.js';
import { vectorOf } from '../columns/cells.js';
import { BLOCK_BYTES, writeAt } from '../disk.js';
import { batchOf } from '../labels/writer.js';
import { collectYoung } from '../work/garbage.js';
import { summarizeColumns } from '../work/kernels.js';
import { floatReader } from './floats.js';
import { decodePages, loadCodec, pageDecoder } from './pages.js';

/** @import { PageRun } from './pages.js' */

/** @typedef {ReturnType<ReturnType<typeof pageDecoder>>} DecodedPage */

/**
 * `first` counts the column's entries before these. Its floats go to `start` and on, `length` for each row.
 * @typedef {{ run: PageRun, name: string, first: number, length: number, fd: number, start: number,
 *   summaryColumn?: number }} ValueRun
 */

/** @param {unknown} value */
function textOf(value) {
  if (value instanceof Uint8Array) {
    const advice = 'Save them as text, such as hexadecimal, or choose another column with --label-column';
    throw new EmbagError('EMBAG_FORMAT', `the labels are bytes that are not text. ${advice}`);
  }
  return value instanceof Date ? String(value.toJSON()) : String(value ?? '');
}

/** A page's values as text, where a missing one is blank. @param {DecodedPage} page */
export function cellsOfPage({ count, data, definitionLevels, fullLevel }) {
  if (data.length === count) return Array.from(/** @type {unknown[]} */ (data), textOf);
  let next = 0;
  return Array.from(definitionLevels ?? [], (level) => (level === fullLevel ? textOf(data[next++]) : ''));
}

/** @param {PageRun} run */
export async function decodeLabels(run) {
  await loadCodec(run.codec);
  const pages = [];
  for (const page of decodePages(run)) pages.push(cellsOfPage(page));
  return batchOf(pages.flat());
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
    new EmbagError(
      'EMBAG_FORMAT',
      `row ${Math.floor((first + place) / length)} (counting from 0): its ${show(name)} ${problem}`,
    );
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

/** Lists that were saved as text. @param {ValueRun} task */
export async function decodeTextLists({ run, name, first, length, fd, start }) {
  await loadCodec(run.codec);
  let row = first;
  for (const page of decodePages(run)) {
    for (const cell of cellsOfPage(page)) {
      const vector = within(`row ${row} (counting from 0)`, () => vectorOf(cell, length, '.', `its ${show(name)}`));
      writeAt(fd, Float32Array.from(vector), start + 4 * length * row++);
    }
  }
  return { count: length * (row - first), summaryColumn: undefined, figures: [] };
}

/** @param {ValueRun} task */
export async function decodeValues(task) {
  const { run, first, length, fd, start, summaryColumn } = task;
  collectYoung();
  await loadCodec(run.codec);
  const [readQuickly, decode] = [floatReader(run, length), pageDecoder(run)];
  /** @type {Float32Array[]} */
  const figures = [];
  let at = first;
  for (const page of run.pages) {
    const values = readQuickly(page, at) ?? checkedFloats(decode(page), at, task);
    writeAt(fd, values, start + 4 * at);
    for (let i = 0; summaryColumn !== undefined && i < values.length; i += BLOCK_BYTES) {
      figures.push(summarizeColumns(values.subarray(i, i + BLOCK_BYTES), 1));
    }
    at += page.count;
  }
  return { count: at - first, summaryColumn, figures };
}
