// Fields as callers give them, a column of values each, and the cells that those become.
import * as abi from '../../generated/tables.js';
import { allocate, bytesOf, checkLimit, entriesOf, typedArrayName } from '../arguments.js';
import { EmbagError, mustBe, show, within } from '../errors.js';
import { MAX_LABELS } from './label-lists.js';

/** @import { Fields } from './fields.js' */

/** A field is of the kind 'null' until it gets its first value. @typedef {keyof typeof KINDS} Kind */
/** A caller's values, with codes of their own. @typedef {{ kind: Kind, rows: number, cells: any, items: Int32Array, strings: string[] }} Column */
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
export const NULL_BYTE = 0xff;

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
export function encodeColumn(values, kind) {
  const { type, width } = KINDS[kind];
  /** @type {any} */
  const cells = allocate(/** @type {any} */ (type), values.length * width);
  bytesOf(cells).fill(NULL_BYTE);
  /** @type {Map<string, number>} */
  const codes = new Map();
  /** @param {string} string */
  const codeOf = (string) =>
    codes.get(string) ??
    codes.set(string, checkLimit(codes.size + 1, MAX_LABELS, 'it', 'or more strings') - 1).size - 1;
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
    const own = kindOfValue(value);
    if (kind === 'null' && own) kind = own;
    if (own !== kind && own !== 'null') {
      const expected = own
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

/** Refuses columns that do not fit so many rows, or the fields that there are. @param {Columns} columns @param {number} count @param {Fields} fields */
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
