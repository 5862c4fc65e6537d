// JSON and JSON Lines: a list of vectors, a map from label to vector, or records, under any wrapping keys.
import { checkLimit } from '../../arguments.js';
import { EmbagError, inContext, show, showList } from '../../errors.js';
import { checkDim } from '../../tables/formats.js';
import { LabelWriter } from '../convert/labels.js';
import { append, BLOCK_BYTES, readAt } from '../disk.js';
import { sourceOf } from '../formats/source.js';
import { LIMITS } from '../limits.js';
import { commonest, floatOf, isFraction, most, vectorOf } from '../records/cells.js';
import { chooseColumns, countsRows } from '../records/choose.js';
import {
  columnCalled,
  describeColumn,
  describeColumns,
  isNumbering,
  namesKeys,
  showColumn,
  stemOf,
} from '../records/columns.js';
import { mayBeTransposed, tableOfRecords } from '../records/table.js';
import { ask, badInput, showRow } from '../terminal.js';
import { inUtf8 } from '../text/stretches.js';
import { Outside, readList } from './outside.js';
import { cellsOf, columnName, countVectors, EACH, findShape, numbersOf, rowsNameOf, threeDimensions } from './shape.js';
import { forget, walk } from './walk.js';

/** @import { OpenFile } from '../disk.js' */
/** @import { ReadOptions, Reader } from '../formats/source.js' */
/** @import { Column } from '../records/columns.js' */
/** @import { ParsedRows } from '../records/table.js' */
/** @import { Shape, Step } from './shape.js' */
/** @import { Visit } from './walk.js' */
/** @import { Workspace } from '../workspace.js' */

/** The cell that holds a row's key in its map. */
const KEY = '#key';
/** pandas writes a frame of numbers column by column, which looks the same as row by row. */
const MAY_BE_COLUMNS = /^\W*\{\s*"[^"\d]*[01]"\s*:\s*\{\s*"[^"]*"\s*:\s*-?\d/;

/** The first level at which a value is off the path to the rows, or 0. @param {Visit} visit @param {Step[]} path */
function leavesPath({ key, stack }, path) {
  for (let depth = 1; depth <= path.length && depth <= stack.length; depth++) {
    const step = depth < stack.length ? stack[depth].key : key;
    if (path[depth - 1] !== EACH && path[depth - 1] !== step) return depth;
  }
  return 0;
}

/** Refuses a frame that was saved column by column, whose ids would pass for a vector. @param {Shape} shape */
function checkNoColumnOfIds({ rows, keys = [] }) {
  const hasFractions = (/** @type {any} */ row) => numbersOf(row)?.some(isFraction);
  const ids = keys.find((key, i) => namesKeys(key) && isIds(rows[i]));
  if (ids === undefined || !most(rows, hasFractions)) return;
  const advice = 'Save a record for each row, as to_json(orient="records") does';
  throw badInput(`it seems to be a frame saved column by column, with ids under ${show(ids)}. ${advice}`);
}

/** A vector of zeros may be whole too, but its members repeat. @param {unknown} list */
function isIds(list) {
  const members = typeof list === 'object' && list ? Object.values(list) : [];
  const areWhole = !members.some((member) => typeof member === 'object' || isFraction(String(member)));
  return members.length > 3 && areWhole && new Set(members).size === members.length;
}

/**
 * Keys such as e0, e1, e2… may name a frame's columns, which are seldom more than its rows.
 * @param {Shape} shape
 * @param {boolean} areListsLonger than there are keys
 * @param {ReadOptions} options
 */
function checkKeysAreNoSeries({ rows, keys = [], isOneMap }, areListsLonger, { transpose }) {
  if (!isOneMap || !(transpose ?? areListsLonger) || !most(rows, numbersOf)) return;
  const stem = commonest(keys.map((name) => stemOf({ name })));
  const series = keys.filter((name) => stem !== undefined && stem !== '#' && stemOf({ name }) === stem);
  // Sorted as text, a long series shows only some of its numbers.
  const numbers = new Set(series.map((name) => Number(/\d+/.exec(name))));
  if (2 * series.length <= keys.length || !(numbers.has(1) && (numbers.has(0) || numbers.has(2)))) return;
  const why = `its keys are a numbered series (${showList(series.slice(0, 3))}…)`;
  if (series.length < keys.length) {
    const advice = 'If it is a frame, save a record for each row, as to_json(orient="records") does';
    throw ask(`${why} and some others. ${advice}. If each key is a label, pass --no-transpose`);
  }
  if (!transpose) throw mayBeTransposed(why);
}

/** Which cells of a row to read. @param {Shape} shape @param {ReadOptions} options */
function planRows({ path, rows, keys }, options) {
  const spreadsVector = !!(options.firstColumn || options.valueColumns?.every(Array.isArray));
  const sample = rows.map((row) => cellsOf(row, spreadsVector));
  const names = [...new Set(sample.flatMap((cells) => [...cells.keys()]))];
  checkLimit(names.length, LIMITS.columns, 'a row', 'or more fields');
  const records = sample.map((cells) => names.map((name) => cells.get(name) ?? ''));
  const columns = describeColumns(records, names.map(columnName));
  if (keys) {
    const key = describeColumn(names.push(KEY) - 1, 'key', keys);
    columns.push({ ...key, kind: 'text', list: undefined });
  }
  // A list beside the rows may be what the flag names.
  const isWrapped = path.some((step) => step !== EACH);
  const { labelColumn } = options;
  const namesOutside = isWrapped && labelColumn !== undefined && !columnCalled(columns, labelColumn);
  const rowOptions = namesOutside ? { ...options, labelColumn: undefined, hasOtherLabels: true } : options;
  // Keys that count the rows give way to any other labels.
  const key = keys && columns[columns.length - 1];
  const isIndex = key && countsRows(key) && labelColumn === undefined;
  const choice = chooseColumns(isIndex ? columns.slice(0, -1) : columns, rowOptions, true);
  checkDim(choice.dim);
  const isForOrder = choice.role === 'order';
  if (isIndex && !options.hasOtherLabels) choice.key ??= key;
  // The sample has integer keys sorted, so it cannot show whether they are shuffled.
  if (key && isForOrder && isNumbering(key) && (isIndex || !choice.key)) choice.key = key;
  const hasOnlyIndex = !choice.key || choice.role === 'index' || (isIndex && choice.key === key);
  const wantsLabels = namesOutside || (labelColumn === undefined && hasOnlyIndex);
  const seeksLabels = isWrapped && !options.hasOtherLabels && wantsLabels;
  const seeksOrder = isWrapped && isForOrder && !choice.key;
  // As with --labels, the list need not be in the order of records that have numbers of their own.
  if (seeksLabels && namesOutside && choice.index && options.labelOrder !== 'file') {
    choice.key = choice.index;
    choice.role = 'order';
  }
  return { choice, names, spreadsVector, seeksLabels, seeksOrder };
}

/** Gathers rows, and writes them a block at a time. */
class RowWriter {
  rows = 0;
  #filled = 0;
  /** @type {string[]} */
  #newLabels = [];
  #plan;
  #block;
  #subject;

  /** @param {ReturnType<typeof planRows>} plan @param {Workspace} workspace */
  constructor(plan, workspace) {
    const { dim, key, vector } = plan.choice;
    this.#subject = vector[0].name ? `its ${show(vector[0].name)}` : 'its vector';
    this.#plan = plan;
    this.#block = new Float32Array(dim * Math.ceil(BLOCK_BYTES / 4 / dim));
    this.floats = workspace.scratch();
    this.keys = key && new LabelWriter(workspace);
  }

  /** @param {Visit} visit */
  add({ value, key }) {
    const { choice, names, spreadsVector } = this.#plan;
    const { vector, dim } = choice;
    const cells = cellsOf(value, spreadsVector).set(KEY, String(key));
    const cellOf = (/** @type {{ place: number }} */ { place }) => cells.get(names[place]) ?? '';
    if (vector[0].list) {
      // A list of several vectors gives no cell, and would be called missing.
      if (cellOf(vector[0]) === '') {
        const found = vector[0].name?.split('.').reduce((inner, step) => inner?.[step], value) ?? value;
        if (countVectors(found) > 1) throw threeDimensions();
      }
      this.#block.set(vectorOf(cellOf(vector[0]), dim, '.', this.#subject), this.#filled);
    } else {
      if (cells.has(`#${names.filter((name) => name !== KEY).length}`)) {
        throw badInput('it is longer than the rows before it');
      }
      for (const [i, column] of vector.entries()) {
        this.#block[this.#filled + i] = floatOf(String(cellOf(column)), '.', () => `field ${showColumn(column)}`);
      }
    }
    if (choice.key) this.#newLabels.push(String(cellOf(choice.key)));
    this.rows++;
    this.#filled += dim;
    if (this.#filled === this.#block.length) this.flush();
  }

  flush() {
    append(this.floats, this.#block.subarray(0, this.#filled));
    this.keys?.add(this.#newLabels.splice(0));
    this.#filled = 0;
  }
}

/**
 * Streams the file, and gives each value to the writer of rows or to what lies outside them.
 * @param {OpenFile} file
 * @param {Step[]} path
 * @param {RowWriter} writer
 * @param {Outside} outside
 * @param {Workspace} workspace
 */
async function readRows(file, path, writer, outside, workspace) {
  let [rowSize, rowsBefore] = [0, 0];
  /** @param {Visit} visit */
  function take(visit) {
    const depth = visit.stack.length;
    const offPath = leavesPath(visit, path);
    if (!offPath && depth > path.length) {
      rowSize += visit.value?.length ?? 1;
      return void checkLimit(rowSize, LIMITS.jsonRowSize, 'a row', 'or more values and characters');
    }
    if (offPath) outside.add(visit, offPath);
    else if (depth === path.length) {
      try {
        writer.add(visit);
        outside.rowKeys.add(visit.key);
      } catch (error) {
        const row = typeof visit.key === 'string' ? show(visit.key) : showRow(writer.rows);
        throw error instanceof EmbagError ? inContext(row, error) : error;
      }
      rowSize = 0;
    }
    if (depth === 0) {
      // Such as a service's error in place of its reply.
      if (writer.rows === rowsBefore) throw badInput('a document has no rows where the first has them');
      rowsBefore = writer.rows;
      outside.endDocument();
    }
    forget(visit);
  }
  await walk(file, workspace, take, () => void writer.flush());
  writer.flush();
}

/** @type {Reader} */
export async function readJson(input, name, options, workspace) {
  workspace.pool.prepare(input.size / BLOCK_BYTES);
  const file = await inUtf8(input, options.encoding, workspace);
  const shape = await findShape(file, options, workspace);
  checkNoColumnOfIds(shape);
  const plan = planRows(shape, options);
  const { choice } = plan;
  const [{ list, name: vectorName }] = choice.vector;
  if (options.transpose === undefined && !(list && vectorName) && MAY_BE_COLUMNS.test(`${readAt(file, 0, 1000)}`)) {
    throw mayBeTransposed('it is a map of maps of numbers, as pandas writes a frame column by column');
  }

  const writer = new RowWriter(plan, workspace);
  const rowsName = rowsNameOf(shape);
  const asksAbout = (/** @type {Float32Array} */ vector) =>
    options.jsonKey === undefined && (vector.some(isFraction) || list?.hasFractions === false);
  const outside = new Outside(rowsName, asksAbout);
  await readRows(file, shape.path, writer, outside, workspace);

  const { rows } = writer;
  checkKeysAreNoSeries(shape, choice.dim > rows, options);
  const isOutside = (/** @type {Visit} */ visit) => leavesPath(visit, shape.path) > 0;
  const cellsIn = (/** @type {Column | undefined} */ found) =>
    found && readList(file, found.name, rows, isOutside, workspace);
  /** @type {ParsedRows} */
  const parsed = { rows, place: { fd: writer.floats.fd, start: 0 }, keys: writer.keys };
  if (plan.seeksOrder) {
    choice.key = outside.findOrder(rows);
    parsed.keys = await cellsIn(choice.key);
  }
  const isIndexOfIds = choice.role === 'index' && !writer.keys?.onlyCount;
  const listed = plan.seeksLabels && !isIndexOfIds ? outside.findLabels(rows, options.labelColumn) : undefined;
  if (listed && choice.role === 'order') parsed.labels = await cellsIn(listed);
  else if (listed) {
    parsed.keys = await cellsIn(listed);
    choice.key = listed;
    choice.role = listed.name === 'index' ? 'index' : 'labels';
  }
  const withLabels = listed ? `, and labels from ${show(listed.name)}` : '';
  if (rowsName) workspace.notes.push(`took the rows under ${show(rowsName)}${withLabels}`);
  const mayHideIds = plan.names.join() === '' && !options.valueColumns;
  return sourceOf('json', [await tableOfRecords(name, choice, parsed, options, workspace, mayHideIds)]);
}
