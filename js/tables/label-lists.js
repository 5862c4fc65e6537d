// Labels as callers give them, and their bytes in the two forms that a table keeps.
import { Type } from '../../generated/bridge.js';
import { MAX_WANTED, MAX_WANTED_BYTES } from '../../generated/tables.js';
import { allocate, checkLimit, typedArrayName } from '../arguments.js';
import { EmbagError, mustBe, needGlobal } from '../errors.js';
import { encodeText } from '../json.js';
import { hostArray } from '../wasm/arrays.js';

/** @typedef {string | number | bigint} Label */
/** @typedef {ArrayLike<Label> & Iterable<Label> & { slice(start: number, end: number): LabelList }} LabelList */
/** The dtype of a file's labels: JSON, or integers. @typedef {'U8' | 'I64' | 'U64'} Form */

export const MAX_LABELS = 2 ** 24;
export const MAX_LABEL_BYTES = 500_000_000;
/** @type {Record<string, any>} */
export const INTEGER_ARRAYS = { I64: BigInt64Array, U64: BigUint64Array };
/** @type {Form[]} */
export const INTEGER_FORMS = ['I64', 'U64'];
const DECIMAL = /^(0|-?[1-9]\d{0,19})$/;

/** A list that no caller's code can change while it is used. @param {any} given @param {string} name @returns {LabelList} */
export function readLabels(given, name) {
  // One that was transferred away is empty, but cannot be iterated.
  if (typedArrayName(given)?.includes('nt')) return given.length > 0 ? given : [];
  if (!Array.isArray(given)) throw mustBe(name, 'an array of strings or integers, or an integer typed array', given);
  const list = [];
  for (const label of given) {
    if (typeof label !== 'string' && typeof label !== 'bigint' && !Number.isSafeInteger(label)) {
      const position = list.length;
      throw mustBe(`${name}[${position}]`, 'a string, a safe integer or a BigInt', label, undefined, { position });
    }
    list.push(label);
  }
  return list;
}

/** @param {number} count @param {number} keyBytes */
export function checkSize(count, keyBytes) {
  checkLimit(count, MAX_LABELS, 'the table', 'rows with labels');
  checkLimit(keyBytes, MAX_LABEL_BYTES, 'the table', 'bytes of labels');
}

/** @template {ArrayLike<unknown>} T @param {T} list @param {number} rows */
export function checkCount(list, rows) {
  if (list.length === rows) return list;
  throw new EmbagError('EMBAG_ARGUMENT', `labels must have one label for each of the ${rows} rows, got ${list.length}`);
}

/**
 * Copies labels as integers, and lists the positions of those that the array cannot hold.
 * @template {BigInt64Array | BigUint64Array} T
 * @param {LabelList} list
 * @param {T} integers
 * @param {number[]} misfits
 */
function fillIntegers(list, integers, misfits) {
  for (let i = 0; i < integers.length; i++) {
    const label = list[i];
    const integer =
      typeof label === 'bigint' ? label : typeof label === 'number' || DECIMAL.test(label) ? BigInt(label) : undefined;
    integers[i] = integer ?? 0n;
    if (integers[i] !== integer) misfits.push(i);
  }
  return integers;
}

/** JSON keeps any string, even one with half a surrogate pair. @param {LabelList} list */
const jsonOf = (list) => JSON.stringify([...list].map(String));

/**
 * The labels in the first of some forms that holds them all, or else as JSON.
 * @param {LabelList} list
 * @param {Form[]} [forms] by default, integers are kept as such unless there is a string among them
 * @returns {{ form: Form, count: number, labels: Uint8Array, isStringified?: boolean }}
 */
export function encodeLabels(list, forms) {
  const count = list.length;
  const strings = Array.isArray(list) ? list.filter((label) => typeof label === 'string') : [];
  checkSize(
    count,
    strings.reduce((sum, label) => sum + label.length + 3, 0),
  );
  for (const form of forms ?? (strings.length > 0 || count === 0 ? [] : INTEGER_FORMS)) {
    /** @type {number[]} */
    const misfits = [];
    const { buffer } = fillIntegers(list, /** @type {any} */ (allocate(INTEGER_ARRAYS[form], count)), misfits);
    if (misfits.length === 0) return { form, count, labels: new Uint8Array(buffer) };
  }
  return { form: 'U8', count, labels: encodeText(jsonOf(list)), isStringified: true };
}

/** Making these takes longer than a lookup does. @type {ArrayBuffer | undefined} */
let buffer;
/** @type {{ encoder: TextEncoder, bytes: Uint8Array } | undefined} */
let text;

/**
 * The keys of as many labels from `first` as embag_find_labels takes at once; or none, if the first is too long for it.
 * @param {LabelList} list
 * @param {number} first
 * @param {Form} form
 * @param {number[]} misfits gets the positions among them of those that no label of the form can equal
 */
export function wantedKeys(list, first, form, misfits) {
  buffer ??= new ArrayBuffer(MAX_WANTED_BYTES);
  for (let count = Math.min(list.length - first, MAX_WANTED); ; count >>= 1) {
    const part = count < list.length ? list.slice(first, first + count) : list;
    if (form !== 'U8') {
      const type = INTEGER_ARRAYS[form];
      const integers = part instanceof type ? part : fillIntegers(part, new type(buffer, 0, count), misfits);
      return {
        wanted: hostArray(form === 'I64' ? Type.I64 : Type.U64, count, /** @type {BigInt64Array} */ (integers)),
        count,
      };
    }
    text ??= { encoder: new (needGlobal('TextEncoder'))(), bytes: new Uint8Array(buffer) };
    const json = jsonOf(part);
    const { read, written } = text.encoder.encodeInto(json, text.bytes);
    if (read === json.length) return { wanted: hostArray(Type.U8, written, text.bytes.subarray(0, written)), count };
    if (count === 1) return { wanted: undefined, count };
  }
}
