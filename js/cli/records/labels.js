// Labels from one column of some records, in their order or in that of a column of row numbers.

import { show } from '../../errors.js';
import { LabelWriter } from '../convert/labels.js';
import { ask, badInput, showCount } from '../terminal.js';
import { findLabel, isKey } from './choose.js';
import {
  describeColumns,
  findColumn,
  flagValueOf,
  isVaried,
  namesKeys,
  SAMPLE_ROWS,
  showColumn,
  showColumns,
} from './columns.js';

/** @import { OpenFile } from '../disk.js' */
/** @import { ReadOptions } from '../formats/source.js' */
/** @import { Column } from './columns.js' */
/** @import { Workspace } from '../workspace.js' */

/**
 * `rows` is how many labels there must be.
 * @typedef {{ file: OpenFile, rows: number, options: ReadOptions, workspace: Workspace }} LabelJob
 */
/**
 * Gives all the records each time that it is called.
 * @typedef {() => Iterable<string[][]> | AsyncIterable<string[][]>} Batches
 */
/**
 * `numbers` has the cells of each column that holds only numbers of rows.
 * @typedef {{ count: number, sample: string[][], numbers: Map<number, number[]> }} Survey
 */

/** @param {number} count @param {number} rows */
export const wrongCount = (count, rows, advice = '') =>
  badInput(`it has ${count} labels, but the table has ${rows} rows${advice}`);

/** The number in the cell if a table has that row, or else −1. @param {unknown} cell @param {number} rows */
export const rowNumberOf = (cell, rows) =>
  /^(0|[1-9]\d*)(\.0)?$/.test(String(cell).trim()) && Number(cell) < rows ? Number(cell) : -1;

/**
 * Undefined unless these are the numbers of different rows. They count from 0 or, if they name every row, perhaps from
 * 1.
 * @param {number[] | Int32Array} numbers each up to `rows`, or −1
 * @param {number} rows
 */
export function numberingOf(numbers, rows) {
  const seen = new Uint8Array(rows + 1);
  if (numbers.some((number) => number < 0 || seen[number]++)) return undefined;
  const base = seen[rows];
  if (base === 1 && (seen[0] || numbers.length !== rows)) return undefined;
  return { base, isInOrder: numbers.every((number, i) => number === numbers[0] + i) };
}

/** @param {Batches} batches @param {number} rows @returns {Promise<Survey>} */
export async function survey(batches, rows) {
  /** @type {Survey} */
  const found = { count: 0, sample: [], numbers: new Map() };
  const { sample, numbers } = found;
  for await (const records of batches()) {
    for (const record of records) {
      // The first record may be a header, so the second begins each column again.
      for (const place of found.count < 2 ? record.keys() : []) {
        const earlier = sample.map((first) => rowNumberOf(first[place], rows + 1));
        numbers.set(place, earlier);
      }
      for (const [place, column] of numbers) {
        const number = rowNumberOf(record[place], rows + 1);
        if (number < 0) numbers.delete(place);
        else column.push(number);
      }
      if (found.count++ < SAMPLE_ROWS) sample.push(record);
    }
  }
  return found;
}

/** @param {Survey} whole @returns {Survey} */
export const withoutHeader = ({ count, sample, numbers }) => ({
  count: count - 1,
  sample: sample.slice(1),
  numbers: new Map([...numbers].map(([place, column]) => [place, column.slice(1)])),
});

/**
 * Rows that no pair names get an empty label, as a vocabulary is often shorter than its table.
 * @param {Iterable<[label: string, row: unknown]>} pairs
 * @param {LabelJob} job
 */
export function placeLabels(pairs, { rows, workspace }) {
  /** @type {(string | undefined)[]} */
  const labels = Array(rows).fill(undefined);
  for (const [label, cell] of pairs) {
    const row = rowNumberOf(cell, rows);
    if (row < 0)
      throw badInput(`it pairs ${show(label)} with ${show(cell)}, but the table's rows are 0 to ${rows - 1}`);
    if ((labels[row] ?? label) !== label) throw badInput(`${show(labels[row])} and ${show(label)} both have id ${row}`);
    labels[row] = label;
  }
  const missing = labels.filter((label) => label === undefined).length;
  if (missing === rows && rows > 0) throw badInput('it has no labels');
  if (missing > 0) {
    const first = labels.indexOf(undefined);
    workspace.notes.push(
      `--labels names no label for ${showCount(missing, 'row')}, from row ${first}, so each has an empty one`,
    );
  }
  const filled = labels.map((label) => label ?? '');
  return LabelWriter.of(filled, workspace);
}

/**
 * The column that --label-column names, or else the likeliest.
 * @param {Column[]} columns those that could be
 * @param {Column[]} all
 * @param {string | undefined} wanted
 */
export function chooseLabelColumn(columns, all, wanted) {
  if (wanted !== undefined && all.length > 1) return findColumn(all, '--label-column', wanted);
  const keys = columns.filter((column) => isKey(column) && !column.list);
  const named = columns.filter(({ name }) => name !== '');
  return findLabel(keys, named, columns) ?? all[0];
}

/**
 * @param {Batches} batches
 * @param {(string | undefined)[] | undefined} names
 * @param {Survey} surveyed
 * @param {LabelJob} job
 */
export async function labelsOfRecords(batches, names, { count, sample, numbers }, job) {
  const { rows, options, workspace } = job;
  if (count === 0 || count > rows) throw wrongCount(count, rows);
  const all = describeColumns(sample, names, (names ?? sample[0]).length);
  const numberings = all.map(({ place }) => numberingOf(numbers.get(place) ?? [-1], rows));
  // Two columns with no names pair labels with rows.
  const isMap = all.length === 2 && all[0].name === undefined;

  // A column that numbers the rows is the labels only if nothing else can be.
  const hasRival = isMap || all.some((column) => column.kind === 'text' && isVaried(column));
  const candidates = all.filter((column) => {
    const numbering = numberings[column.place];
    if (numbering) return !hasRival && namesKeys(column.name) && !numbering.isInOrder;
    return column.name !== undefined || isVaried(column);
  });
  const label = chooseLabelColumn(candidates.length > 0 ? candidates : all, all, options.labelColumn);

  function chooseRowColumn() {
    const { rowColumn } = options;
    if (all.length === 1 || rowColumn === 'none') return undefined;
    if (rowColumn !== undefined) return findColumn(all, '--row-column', rowColumn);
    const isComplete = count === rows;
    const telling = all.filter(
      ({ place }) => place !== label.place && numberings[place] && !(isComplete && numberings[place].isInOrder),
    );
    if (telling.length === 0 || (isMap && numberings[telling[0].place]?.base === 0)) return telling.at(0);
    // Shuffled numbers may as well be the index of a shuffled frame.
    const values = [...telling.map(flagValueOf), ...(isComplete ? ['none'] : [])];
    const flags = values.map((value) => `--row-column ${value}`);
    const otherwise = isComplete ? ', or the labels could be in order as they are' : '';
    throw ask(
      `column ${showColumns(telling)} could give each label's row${otherwise}. Say so with ${flags.join(' or ')}`,
    );
  }
  const row = chooseRowColumn();
  if (!row && count !== rows) throw wrongCount(count, rows);
  const placing = row ? `, and their rows from column ${showColumn(row)}` : '';
  if (all.length > 1) workspace.notes.push(`--labels: took the labels from column ${showColumn(label)}${placing}`);

  const labelOf = (/** @type {string[]} */ record) => record[label.place] ?? '';
  if (!row) {
    const writer = new LabelWriter(workspace);
    for await (const records of batches()) writer.add(records.map(labelOf));
    return writer;
  }
  const isFromOne = numberings[row.place]?.base === 1;
  /** @type {[string, unknown][]} */
  const pairs = [];
  for await (const records of batches()) {
    for (const record of records)
      pairs.push([labelOf(record), isFromOne ? Number(record[row.place]) - 1 : record[row.place]]);
  }
  return placeLabels(pairs, job);
}
