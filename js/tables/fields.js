// A table's fields. Each is a column in a block of wasm memory, laid out as a file holds it but with room for more.
// Its strings are kept once each, as labels are, and the column has their numbers, the codes.
import * as abi from '../../generated/tables.js';
import { allocate, bytesOf, checkLimit, checkStrings, entriesOf, typedArrayName } from '../arguments.js';
import { damaged, EmbagError, mustBe, show, showList, within } from '../errors.js';
import { heap } from '../wasm/heap.js';
import { own } from '../wasm/instance.js';
import { CACHE_LINE, roundUp } from '../wasm/module.js';
import { countUp } from './ids.js';
import { tablesModule } from './kernels.js';
import { encodeLabels, Labels, MAX_LABELS } from './labels.js';

/** @import { FieldValue } from '../types/index.js' */
/** @import { Block, MemoryOptions } from '../wasm/heap.js' */
/** @import { LabelParts } from './labels.js' */

// ---- Columns, as callers give them

/** A field is of the kind 'null' until it gets its first value. @typedef {keyof typeof KINDS} Kind */
/**
 * A caller's values, with codes of their own.
 * @typedef {{ kind: Kind, rows: number, cells: any, items: Int32Array, strings: string[] }} Column
 */
/** @typedef {Map<string, Column>} Columns */

export const MAX_FIELDS = 256;
export const MAX_ITEMS = 2 ** 28;
/** An id has a cell of `width` elements. */
export const KINDS = {
  null: { number: abi.Kind.BOOLEAN, dtype: 'I8', type: Int8Array, width: 1, noun: 'nulls' },
  boolean: { number: abi.Kind.BOOLEAN, dtype: 'I8', type: Int8Array, width: 1, noun: 'booleans' },
  number: { number: abi.Kind.NUMBER, dtype: 'F64', type: Float64Array, width: 1, noun: 'numbers' },
  string: { number: abi.Kind.STRING, dtype: 'I32', type: Int32Array, width: 1, noun: 'strings' },
  list: { number: abi.Kind.LIST, dtype: 'I32', type: Int32Array, width: 2, noun: 'lists of strings' },
};
/** A cell of these bytes is null in every kind: NaN, or −1. */
const NULL_BYTE = 0xff;

export const hasStrings = (/** @type {Kind} */ kind) => kind === 'string' || kind === 'list';

/** @param {string} name */
export function checkFieldName(name) {
  if (!name.startsWith('$')) return name;
  throw mustBe("a field's name", 'one that does not start with $, as the operators of where do', name, 'EMBAG_NAME');
}

/** Undefined if no field can hold the value. @param {unknown} value @returns {Kind | undefined} */
function kindOfValue(value) {
  if (value === null || value === undefined) return 'null';
  if (typeof value === 'number') return Number.isNaN(value) ? undefined : 'number';
  if (typeof value === 'string') return 'string';
  if (typeof value === 'boolean') return 'boolean';
  return Array.isArray(value) && value.every((item) => typeof item === 'string') ? 'list' : undefined;
}

/** @param {any[]} values @param {Kind} kind @returns {Column} */
function encodeColumn(values, kind) {
  const { type, width } = KINDS[kind];
  /** @type {any} */
  const cells = allocate(/** @type {any} */ (type), values.length * width);
  bytesOf(cells).fill(NULL_BYTE);
  /** @type {Map<string, number>} */
  const codes = new Map();
  /** @param {string} string */
  function codeOf(string) {
    const code = codes.get(string) ?? codes.size;
    if (code < codes.size) return code;
    checkLimit(code + 1, MAX_LABELS, 'it', 'or more strings');
    codes.set(string, code);
    return code;
  }
  const itemCount = kind === 'list' ? values.reduce((sum, list) => sum + (list?.length ?? 0), 0) : 0;
  const items = allocate(Int32Array, checkLimit(itemCount, MAX_ITEMS, 'it', 'strings in its lists'));
  for (let i = 0, used = 0; i < values.length; i++) {
    const value = values[i];
    if (value === null || value === undefined) continue;
    if (kind === 'list') {
      cells[2 * i] = used;
      for (const item of value) items[used++] = codeOf(item);
      cells[2 * i + 1] = used;
    } else {
      cells[i] = kind === 'string' ? codeOf(value) : Number(value);
    }
  }
  return { kind, rows: values.length, cells, items, strings: [...codes.keys()] };
}

/** @param {any} given @param {string} name */
function readColumn(given, name) {
  if (!Array.isArray(given) && !typedArrayName(given)) throw mustBe(name, 'an array with a value for each row', given);
  /** @type {unknown[]} */
  const values = [];
  /** @type {Kind} */
  let kind = 'null';
  for (let position = 0; position < given.length; position++) {
    let value = given[position];
    if (Array.isArray(value)) value = [...value];
    else if (typeof value === 'bigint' && Number.isSafeInteger(Number(value))) value = Number(value);
    const found = kindOfValue(value);
    if (kind === 'null' && found) kind = found;
    if (found !== kind && found !== 'null') {
      const expected = found
        ? `null or one of its ${KINDS[kind].noun}`
        : 'a number, a boolean, a string, a list of strings or null';
      throw mustBe(`${name}[${position}]`, expected, value, undefined, { position });
    }
    values.push(value);
  }
  return within(name, () => encodeColumn(values, kind));
}

/** The option `fields`. @param {any} given @returns {Columns} */
export function readColumns(given = {}) {
  const entries = entriesOf(given, 'fields').filter(([, column]) => column !== undefined);
  checkLimit(entries.length, MAX_FIELDS, 'the table', 'fields');
  return new Map(entries.map(([name, column]) => [checkFieldName(name), readColumn(column, `field ${show(name)}`)]));
}

/**
 * Refuses columns that do not fit so many rows, or the fields that there are.
 * @param {Columns} columns
 * @param {number} count
 * @param {Fields} fields
 */
export function checkColumns(columns, count, fields = new Map()) {
  const added = [...columns.keys()].filter((name) => !fields.has(name));
  checkLimit(fields.size + added.length, MAX_FIELDS, 'the table', 'fields');
  for (const [name, { kind, rows }] of columns) {
    if (rows !== count) throw mustBe(`the length of field ${show(name)}`, `${count}, a value for each row`, rows);
    const held = fields.get(name)?.kind ?? 'null';
    if (kind !== held && kind !== 'null' && held !== 'null') {
      const message = `field ${show(name)} holds ${KINDS[held].noun}, but got ${KINDS[kind].noun}`;
      throw new EmbagError('EMBAG_ARGUMENT', message);
    }
  }
  return columns;
}

// ---- One field in memory

/** @typedef {Map<string, Field>} Fields */
/**
 * A field as a file holds it.
 * @typedef {{ kind: Kind, values: Uint8Array, items?: Uint8Array, strings?: LabelParts }} FieldParts
 */
/**
 * `packedBytes` is what its strings and items took when they were last all in use.
 * @typedef {{ kind: Kind, rows: number, itemCount: number, mostRows: number, mostItems: number, packedBytes: number }}
 *   FieldState
 */
/**
 * What a value must be: one of the `keys`, or from the first to the second. A key is a number as the column holds it.
 * @typedef {{ keys: Float64Array, isRange?: boolean, takesNull?: boolean, isNegated?: boolean }} KeyTest
 */

const NULL = -1;
const GROWTH = 1.5;
/** Strings and items that no id has any more are dropped once they may outweigh the others, the column and this. */
const MIN_GARBAGE = 4096;

const cellBytes = (/** @type {Kind} */ kind) => KINDS[kind].width * KINDS[kind].type.BYTES_PER_ELEMENT;

/**
 * Where the parts of an embag_field lie in a block, after its cells.
 * @param {Kind} kind
 * @param {number} rows
 * @param {number} itemCount
 */
export function layOutField(kind, rows, itemCount) {
  const signatures = roundUp(rows * cellBytes(kind) + abi.FIELD_SLACK, CACHE_LINE);
  const items = signatures + (kind === 'list' ? roundUp(4 * rows + abi.FIELD_SLACK, CACHE_LINE) : 0);
  return { signatures, items, size: items + 4 * itemCount + CACHE_LINE };
}

export class Field {
  /** Its numbers as a search adds them, once one has. @type {Float32Array | undefined} */
  #bias;
  /** Whether strings and items may be unused or out of order. */
  #isChanged = false;

  /**
   * It refuses codes and lists that lead nowhere, as a damaged file may have.
   * @param {FieldParts} parts
   * @param {MemoryOptions} [memoryOptions]
   */
  static from({ kind, values, items = new Uint8Array(), strings }, memoryOptions) {
    const [rows, itemCount] = [values.length / cellBytes(kind), items.length / 4];
    const layout = layOutField(kind, rows, itemCount);
    const [block] = heap.allocate([layout.size], memoryOptions);
    block.bytes().set(values);
    block.bytes(layout.items).set(items);
    const packedBytes = items.length + (strings?.labels.length ?? 0);
    const field = new Field({ kind, rows, itemCount, mostRows: rows, mostItems: itemCount, packedBytes }, block);
    try {
      field.strings = strings && Labels.from(strings, memoryOptions);
      field.#check();
    } catch (error) {
      field.free();
      throw error;
    }
    field.#sign();
    return field;
  }

  /** @param {Column} column */
  static of({ kind, cells, items, strings }) {
    const encoded = hasStrings(kind) ? encodeLabels(strings, []) : undefined;
    return Field.from({ kind, values: bytesOf(cells), items: bytesOf(items), strings: encoded });
  }

  /**
   * Takes over a block of cells, and the distinct strings that they refer to.
   * @param {FieldState} state
   * @param {Block} block
   * @param {Labels} [strings]
   */
  constructor(state, block, strings) {
    this.state = state;
    this.block = block;
    this.strings = strings;
  }

  get kind() {
    return this.state.kind;
  }

  /** Views of it as a file holds it, good until the next allocation. @returns {FieldParts} */
  get parts() {
    if (this.#isChanged) this.#repack();
    this.strings?.index();
    const { kind, rows, itemCount } = this.state;
    const items = kind === 'list' ? bytesOf(this.#items.subarray(0, itemCount)) : undefined;
    return { kind, values: this.block.bytes(0, rows * cellBytes(kind)), items, strings: this.strings?.parts };
  }

  /** A float for each id, and 0 for null. */
  get bias() {
    const { kind, rows } = this.state;
    if (this.#bias?.length !== rows) {
      const bias = allocate(Float32Array, rows);
      const cells = this.#cells;
      for (let id = 0; kind === 'number' && id < rows; id++) bias[id] = cells[id] || 0;
      this.#bias = bias;
    }
    return this.#bias;
  }

  /** @param {ArrayLike<number> & Iterable<number>} ids which must exist @returns {FieldValue[]} */
  valuesOf(ids) {
    const { kind, strings } = this;
    const [cells, items] = [this.#cells, this.#items];
    // Strings that come again and again are quicker to read all at once.
    const all = strings && strings.state.count <= ids.length / 2 ? strings.list : undefined;
    const stringOf = (/** @type {number} */ code) => all?.[code] ?? /** @type {Labels} */ (strings).labelsOf([code])[0];
    return Array.from(ids, (id) => {
      if (kind === 'number') return Number.isNaN(cells[id]) ? null : cells[id];
      if (cells[id * KINDS[kind].width] === NULL) return null;
      if (kind === 'list') return Array.from(items.subarray(cells[2 * id], cells[2 * id + 1]), stringOf);
      return kind === 'string' ? stringOf(cells[id]) : cells[id] === 1;
    });
  }

  /** The key of each id's value, or NaN for null. It must be no field of lists. @param {Int32Array} ids */
  keysAt(ids) {
    const cells = this.#cells;
    return Float64Array.from(ids, (id) => (this.kind !== 'number' && cells[id] === NULL ? Number.NaN : cells[id]));
  }

  /** The distinct keys of some values of its kind, ascending. A string that it lacks has none. @param {any[]} values */
  keysOf(values) {
    const distinct = [...new Set(values)];
    if (this.kind === 'null') return new Float64Array(0);
    if (!this.strings) return Float64Array.from(distinct, Number).sort();
    return Float64Array.from(this.#codesOf(distinct).filter((code) => code >= 0)).sort();
  }

  /**
   * Runs embag_filter.
   * @param {KeyTest} test
   * @param {{ ids: Int32Array | undefined, among: Uint8Array | undefined, out: Uint8Array, joins: boolean }} masks
   */
  filter({ keys, isRange = false, takesNull = false, isNegated = false }, { ids, among, out, joins }) {
    this.#kernels.run('filter', abi.writeFiltering, {
      field: this.#struct,
      ids: own(ids),
      keys: own(bytesOf(keys)),
      isRange,
      takesNull,
      isNegated,
      among: own(among),
      joins,
      out: own(out),
    });
  }

  /**
   * Does all that can fail of a change, and returns the rest. Until that is called, no value is different.
   * @param {number} rows how many ids the table will have
   * @param {Int32Array} ids
   * @param {Column} [column] their values, of its kind or all null
   */
  prepare(rows, ids, column) {
    const codes = column && hasStrings(column.kind) ? this.#addStrings(column.strings) : undefined;
    this.#reserve(rows, column?.items.length ?? 0);
    return () => {
      this.state.rows = rows;
      if (column?.kind === 'null') this.clear(ids);
      else if (column) this.#write(ids, column, /** @type {Int32Array} */ (codes));
    };
  }

  /** Makes some ids' values null. @param {Int32Array} ids */
  clear(ids) {
    const [bytes, size] = [this.block.bytes(), cellBytes(this.kind)];
    for (const id of ids) bytes.fill(NULL_BYTE, id * size, (id + 1) * size);
    this.#noteChange(ids);
  }

  free() {
    heap.free(this.block);
    if (this.strings) heap.free(this.strings.block);
  }

  get #kernels() {
    return this.block.arena.instanceOf(tablesModule);
  }

  /** @returns {any} */
  get #cells() {
    const { type, width } = KINDS[this.kind];
    const { arena, address } = this.block;
    return new type(/** @type {ArrayBuffer} */ (arena.bytes.buffer), address, this.state.mostRows * width);
  }

  get #items() {
    return new Int32Array(this.block.arena.bytes.buffer, this.#struct.items, this.state.mostItems);
  }

  /** The fields of an embag_field. */
  get #struct() {
    const { kind, rows, itemCount, mostRows, mostItems } = this.state;
    const { signatures, items } = layOutField(kind, mostRows, mostItems);
    const values = this.block.address;
    const stringCount = this.strings?.state.count ?? 0;
    return {
      kind: KINDS[kind].number,
      rows,
      values,
      items: values + items,
      signatures: values + signatures,
      itemCount,
      stringCount,
    };
  }

  #check() {
    const isSound =
      this.kind === 'null'
        ? this.parts.values.every((byte) => byte === NULL_BYTE)
        : this.#kernels.call('checkField', abi.writeField, this.#struct);
    if (!isSound) throw damaged(`its values are not ${KINDS[this.kind].noun}`);
  }

  /** @param {Int32Array} [ids] by default all, with the null cells that there is room to grow into */
  #sign(ids) {
    if (this.kind !== 'list') return;
    const field = { ...this.#struct, rows: this.state.mostRows };
    this.#kernels.run('signLists', abi.writeSigning, { field, ids: own(ids) });
  }

  /** @param {string[]} strings */
  #codesOf(strings) {
    const codes = /** @type {Labels} */ (this.strings).find(strings);
    if (!codes.includes(abi.AMBIGUOUS)) return codes;
    throw damaged('a field lists one of its strings twice');
  }

  /** The code of each string, which is added if it is new. @param {string[]} strings distinct */
  #addStrings(strings) {
    const { rows, itemCount, packedBytes } = this.state;
    const heldBytes = 4 * itemCount + (this.strings?.state.keyBytes ?? 0);
    if (heldBytes > 2 * packedBytes + 4 * rows + MIN_GARBAGE) this.#repack();

    const known = /** @type {Labels} */ (this.strings);
    const codes = this.#codesOf(strings);
    const added = strings.filter((_, i) => codes[i] === abi.UNKNOWN);
    let next = known.state.count;
    checkLimit(next + added.length, MAX_LABELS, 'it', 'strings');
    this.#isChanged = true;
    if (added.length > 0) known.add(added);
    return codes.map((code) => (code === abi.UNKNOWN ? next++ : code));
  }

  /** @param {number} rows in all @param {number} addedItems */
  #reserve(rows, addedItems) {
    const { state, block: old } = this;
    const items = checkLimit(state.itemCount + addedItems, MAX_ITEMS, 'it', 'strings in its lists');
    if (rows <= state.mostRows && items <= state.mostItems) return;
    const mostRows = rows <= state.mostRows ? state.mostRows : Math.ceil(GROWTH * rows);
    const mostItems = Math.ceil(GROWTH * items);
    const layout = layOutField(state.kind, mostRows, mostItems);
    const [block] = heap.allocate([layout.size]);
    block.bytes(0, layout.signatures).fill(NULL_BYTE);
    block.bytes().set(old.bytes(0, state.rows * cellBytes(state.kind)));
    block.bytes(layout.items).set(bytesOf(this.#items.subarray(0, state.itemCount)));
    heap.free(old);
    this.block = block;
    Object.assign(state, { mostRows, mostItems });
    this.#sign();
  }

  /**
   * Copies a column's cells to those of some ids.
   * @param {Int32Array} ids
   * @param {Column} column
   * @param {Int32Array} codes of the column's strings, if it has any
   */
  #write(ids, { kind, cells: given, items: givenItems }, codes) {
    const [cells, items, used] = [this.#cells, this.#items, this.state.itemCount];
    for (let i = 0; i < ids.length; i++) {
      if (kind === 'list') {
        const shift = given[2 * i] === NULL ? 0 : used;
        cells[2 * ids[i]] = given[2 * i] + shift;
        cells[2 * ids[i] + 1] = given[2 * i + 1] + shift;
      } else {
        cells[ids[i]] = kind === 'string' && given[i] !== NULL ? codes[given[i]] : given[i];
      }
    }
    for (let i = 0; i < givenItems.length; i++) items[used + i] = codes[givenItems[i]];
    this.state.itemCount += givenItems.length;
    this.#noteChange(ids);
  }

  /** @param {Int32Array} ids */
  #noteChange(ids) {
    this.#isChanged = hasStrings(this.kind);
    this.#sign(ids);
    const [bias, cells] = [this.#bias, this.#cells];
    if (bias && this.kind === 'number') for (const id of ids) bias[id] = cells[id] || 0;
  }

  /** Drops the strings and items that no id has. */
  #repack() {
    const ids = countUp(this.state.rows);
    const { state, block, strings } = Field.of(encodeColumn(this.valuesOf(ids), this.kind));
    this.free();
    Object.assign(this, { state, block, strings });
    this.#isChanged = false;
  }
}

// ---- All of a table's fields

/** @param {Columns} columns @returns {Fields} */
export const newFields = (columns) => new Map([...columns].map(([name, column]) => [name, Field.of(column)]));

/** @param {Fields} fields @returns {Fields} */
export const copyFields = (fields) => new Map([...fields].map(([name, field]) => [name, Field.from(field.parts)]));

/**
 * The field of that name, or an error that names the option which asked for it.
 * @template T
 * @param {ReadonlyMap<string, T>} fields
 * @param {string} name
 * @param {string} user
 */
export function fieldNamed(fields, name, user) {
  const field = fields.get(name);
  if (field) return field;
  const message = `${user} names the field ${show(name)}, but the table's fields are: ${showList([...fields.keys()])}`;
  throw new EmbagError('EMBAG_NAME', message);
}

/**
 * Does all that can fail of a change to some ids' fields, and returns the rest.
 * @param {Fields} fields
 * @param {number} rows how many ids the table will have
 * @param {Int32Array} ids
 * @param {Columns} columns checked
 */
export function prepareFields(fields, rows, ids, columns) {
  const changed = new Map(fields);
  for (const [name, { kind }] of columns) {
    const held = fields.get(name)?.kind;
    if (held === undefined || (held === 'null' && kind !== held)) changed.set(name, Field.of(encodeColumn([], kind)));
  }
  const writes = [...changed].map(([name, field]) =>
    within(`field ${show(name)}`, () => field.prepare(rows, ids, columns.get(name))),
  );
  return () => {
    for (const write of writes) write();
    for (const [name, field] of changed) {
      if (fields.get(name) !== field) fields.get(name)?.free();
      fields.set(name, field);
    }
  };
}

/** The second argument of `fieldsOf`. @param {unknown} names */
export const readFieldNames = (names) =>
  names === undefined ? undefined : checkStrings(Array.isArray(names) ? [...names] : names, 'names');

/**
 * Table.fieldsOf. A table with no rows knows no fields, and so refuses no name.
 * @param {{ fields: Fields, byteLength: number }} table
 * @param {Int32Array} ids checked
 * @param {readonly string[]} names
 */
export function valuesIn({ fields, byteLength }, ids, names = [...fields.keys()]) {
  const valuesOf = (/** @type {string} */ name) =>
    byteLength === 0 && ids.length === 0 ? [] : fieldNamed(fields, name, 'fieldsOf').valuesOf(ids);
  return Object.fromEntries(names.map((name) => [name, valuesOf(name)]));
}
