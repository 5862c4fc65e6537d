// What lies outside the rows of a JSON file: other vectors, which are a question, and lists that may be the labels.

import { showList } from '../../errors.js';
import { LabelWriter } from '../convert/labels.js';
import { isFraction } from '../records/cells.js';
import { findLabel, findNumbering, isKey } from '../records/choose.js';
import { describeColumn, findColumn, SAMPLE_ROWS } from '../records/columns.js';
import { ask, shellWord } from '../terminal.js';
import { isContainer, nameOf } from './shape.js';
import { forget, walk } from './walk.js';

/** @import { OpenFile } from '../disk.js' */
/** @import { Visit } from './walk.js' */
/** @import { Workspace } from '../workspace.js' */

const MAX_LISTS = 100;

/** The cells that a value adds to a list. pandas writes each column as a map from its index. @param {Visit} visit */
function listedCells(visit) {
  const { value, stack } = visit;
  if (value instanceof Float32Array) return { name: nameOf(visit), cells: Array.from(value, String) };
  return isContainer(value) || stack.length < 2 ? undefined : { name: nameOf({ stack }), cells: [String(value ?? '')] };
}

/** A digest of some keys in their order, so that two maps can be compared without keeping either. */
class KeyOrder {
  digest = 0;
  count = 0;
  /** Whether they are those of a map, and not one field of many records. */
  isMap = false;
  /** @type {unknown} */
  #first;

  /** A member of a list has its place for a key. @param {Visit['key']} key */
  add(key) {
    if (this.count === 0) this.#first = key;
    this.isMap ||= typeof key === 'string' && key !== this.#first;
    const text = `${typeof key === 'string' ? key : this.count},`;
    for (let i = 0; i < text.length; i++) this.digest = Math.imul(this.digest ^ text.charCodeAt(i), 16777619);
    this.count++;
  }
}

export class Outside {
  rowKeys = new KeyOrder();
  /** @type {Map<string, { count: number, sample: string[], keys: KeyOrder }>} */
  #lists = new Map();
  /** How many vectors each branch of this document has. @type {Map<string, number>} */
  #vectors = new Map();
  #rowsName;
  #asksAbout;

  /** @param {string} rowsName @param {(vector: Float32Array) => boolean} asksAbout */
  constructor(rowsName, asksAbout) {
    this.#rowsName = rowsName;
    this.#asksAbout = asksAbout;
  }

  /** @param {Visit} visit @param {number} depth of the key at which it leaves the path to the rows */
  add(visit, depth) {
    const { value, stack } = visit;
    if (value instanceof Float32Array && stack.length > depth && this.#asksAbout(value)) {
      const branch = nameOf({ stack: stack.slice(0, depth + 1) });
      this.#vectors.set(branch, (this.#vectors.get(branch) ?? 0) + 1);
      if (this.#vectors.get(branch) === 2) {
        const flags = [this.#rowsName, branch].map((name) => `--json-key ${shellWord(name)}`);
        throw ask(`it has vectors under both ${showList([this.#rowsName, branch])}. Choose with ${flags.join(' or ')}`);
      }
    }
    const listed = listedCells(visit);
    if (!listed || (!this.#lists.has(listed.name) && this.#lists.size === MAX_LISTS)) return;
    const list = this.#lists.get(listed.name) ?? { count: 0, sample: [], keys: new KeyOrder() };
    this.#lists.set(listed.name, list);
    list.keys.add(value instanceof Float32Array ? undefined : visit.key);
    list.count += listed.cells.length;
    list.sample.push(...listed.cells.slice(0, SAMPLE_ROWS - list.sample.length));
  }

  endDocument() {
    if (this.#vectors.size > 0) this.#vectors.clear();
  }

  /** The lists with an entry for each row, and those of them that could name the rows. @param {number} rows */
  #columns(rows) {
    const columns = [...this.#lists]
      .filter(([, { count }]) => count === rows)
      .map(([name, { sample }], place) => describeColumn(place, name, sample));
    const keys = columns.filter(
      (column) => isKey(column) && (column.kind === 'number' ? !column.cells.some(isFraction) : rows > 1),
    );
    return { columns, keys };
  }

  /** The list that may show `--labels` the order of the rows. @param {number} rows */
  findOrder(rows) {
    return findNumbering(this.#columns(rows).keys);
  }

  /** @param {number} rows @param {string | undefined} wanted by --label-column */
  findLabels(rows, wanted) {
    const { columns, keys } = this.#columns(rows);
    // An index of numbers gives way to any other labels, as it does among a record's fields.
    const others = keys.filter(({ name, kind }) => name !== 'index' || kind !== 'number');
    const label = wanted === undefined ? findLabel(others, keys) : findColumn(columns, '--label-column', wanted);
    const name = label?.name ?? '';
    const order = label && this.#lists.get(name)?.keys;
    if (order?.isMap && order.digest !== this.rowKeys.digest) {
      const advice = 'Save the labels in a file of their own, and pass it with --labels';
      throw ask(`the keys under ${showList([name])} are not those of the rows, in their order. ${advice}`);
    }
    return label;
  }
}

/**
 * Reads the file again, for a list that `findLabels` or `findOrder` chose.
 * @param {OpenFile} file
 * @param {string | undefined} name
 * @param {number} rows
 * @param {(visit: Visit) => boolean} isOutside
 * @param {Workspace} workspace
 */
export async function readList(file, name, rows, isOutside, workspace) {
  const writer = new LabelWriter(workspace);
  /** @type {string[][]} */
  const parts = [];
  /** @param {Visit} visit */
  function take(visit) {
    const listed = isOutside(visit) ? listedCells(visit) : undefined;
    if (listed && listed.name === name) parts.push(listed.cells);
    forget(visit);
  }
  await walk(file, workspace, take, () => {
    writer.add(parts.splice(0).flat());
    return writer.count === rows;
  });
  return writer;
}
