// The arrays that callers pass, as arrays that a kernel can read or fill.
//
// A plain array can run its owner's code whenever an element is read, so it is copied before the call uses any state.
// An element of the wrong kind becomes one that every kernel refuses, so that all are reported by one route.
import { Type } from '../../generated/bridge.js';
import { allocate, checkLimit, typedArrayName } from '../arguments.js';
import { EmbagError, kindOf, mustBe } from '../errors.js';
import { hostArray } from '../wasm/instance.js';
import { checkDim } from './formats.js';

/** @import { TensorData } from '../types/index.js' */
/** @import { KernelArray } from '../wasm/instance.js' */
/** @import { Lookup } from './ids.js' */
/** @import { Store } from './store.js' */

/** @typedef {readonly unknown[] | TensorData} List */

/**
 * `given` is what the caller passed as `name`. If that is nested, `lengths` and `nameList` tell of each of its lists.
 * Ids that were given as labels have a `lookup` in place of their elements.
 * @typedef {KernelArray & { data: TensorData, name: string, given: List, lengths: Int32Array | undefined,
 *   nameList: ((list: number) => string) | undefined, lookup?: Lookup }} Input
 */

export const MAX_IDS = 2 ** 31 - 1;
const MAX_FLOATS = 2 ** 32 - 1;
/** Stands for an element that is not a 32-bit integer. No kernel takes it, unlike −1, which means pruned. */
const NOT_AN_ID = -(2 ** 31);

/** Small copies are cut from a slab, since a buffer of their own costs more than a small call does. */
const SLAB_BYTES = 1 << 16;
const LARGEST_IN_SLAB = SLAB_BYTES / 16;
let slab = new ArrayBuffer(0);
let slabUsed = 0;
/** A larger copy's buffer, once its call is done with it: memory that is still cached is quicker to fill. */
const MAX_SPARE_BYTES = 1 << 20;
/** @type {ArrayBufferLike | undefined} */
let spare;

/**
 * @template {Int32Array | Float32Array} T
 * @param {new (buffer: any, offset?: number, length?: number) => T} array
 * @param {number} length
 */
function newCopy(array, length) {
  if (length > LARGEST_IN_SLAB) {
    const buffer = spare;
    spare = undefined;
    return buffer && buffer.byteLength >= 4 * length ? new array(buffer, 0, length) : allocate(array, length);
  }
  if (slabUsed + 4 * length > slab.byteLength) [slab, slabUsed] = [new ArrayBuffer(SLAB_BYTES), 0];
  slabUsed += 4 * length;
  return new array(slab, slabUsed - 4 * length, length);
}

/** @param {unknown} value */
function asId(value) {
  if (typeof value === 'number' && (value | 0) === value) return value;
  return typeof value === 'bigint' && BigInt.asIntN(32, value) === value ? Number(value) : NOT_AN_ID;
}

/**
 * Copies a plain array's ids.
 * @param {ArrayLike<unknown>} list
 * @param {number} count
 * @param {Int32Array} to
 * @param {number} at
 */
function copyIntegers(list, count, to, at) {
  let i = 0;
  // The engine checks both arrays anew at each turn, which costs as much as an element does.
  for (; i + 4 <= count; i += 4) {
    to[at + i] = asId(list[i]);
    to[at + i + 1] = asId(list[i + 1]);
    to[at + i + 2] = asId(list[i + 2]);
    to[at + i + 3] = asId(list[i + 3]);
  }
  for (; i < count; i++) to[at + i] = asId(list[i]);
}

/**
 * Copies a plain array's numbers. Anything else becomes NaN, which the kernels refuse.
 * @param {ArrayLike<unknown>} list
 * @param {number} count
 * @param {Float32Array} to
 * @param {number} at
 */
function copyFloats(list, count, to, at) {
  for (let i = 0; i < count; i++) {
    const value = list[i];
    to[at + i] = typeof value === 'number' ? value : Number.NaN;
  }
}

/** @param {unknown} value @returns {value is readonly unknown[]} */
export const isNested = (value) => Array.isArray(value) && typeof value[0] === 'object' && value[0] !== null;

/** The type that kernels read a typed array of integers as. @param {unknown} value */
function integerType(value) {
  const name = typedArrayName(value);
  if (name === 'Int32Array') return Type.I32;
  if (name === undefined || name.startsWith('Float')) return Type.ABSENT;
  if (name === 'BigInt64Array') return Type.I64;
  if (name === 'BigUint64Array') return Type.U64;
  return name === 'Uint32Array' ? Type.U32 : Type.I32;
}

/** @param {unknown} value @param {string} name @returns {List} */
export function integerList(value, name) {
  if (Array.isArray(value) || integerType(value)) return /** @type {List} */ (value);
  if (kindOf(value) === 'Set') return [.../** @type {Set<unknown>} */ (value)];
  throw mustBe(name, 'an array, an integer typed array or a Set', value);
}

/** @param {unknown} value @param {string} name @returns {List} */
function floatList(value, name) {
  if (Array.isArray(value) || typedArrayName(value)?.startsWith('Float')) return /** @type {List} */ (value);
  throw mustBe(name, 'an array, a Float32Array or a Float64Array', value);
}

/**
 * Refuses more elements than a kernel can count.
 * @param {number} type
 * @param {number} length
 * @param {string} name
 */
const checkLength = (type, length, name) =>
  checkLimit(length, type >= Type.I32 ? MAX_IDS : MAX_FLOATS, name, 'elements');

/**
 * @param {number} type
 * @param {TensorData} data
 * @param {string} name
 * @param {List} [given]
 * @returns {Input}
 */
export function input(type, data, name, given = data) {
  const length = checkLength(type, data.length, name);
  return { type, length, data, address: 0, name, given, lengths: undefined, nameList: undefined };
}

/** @param {unknown} value @param {string} name */
export function integers(value, name) {
  const type = integerType(value);
  if (type) return input(type, /** @type {TensorData} */ (value), name);
  const list = integerList(value, name);
  const data = newCopy(Int32Array, checkLength(Type.I32, list.length, name));
  copyIntegers(list, data.length, data, 0);
  return input(Type.I32, data, name, list);
}

/** @param {unknown} value @param {string} name */
export function floats(value, name) {
  const list = floatList(value, name);
  if (ArrayBuffer.isView(list)) return input(Type.F32, list, name);
  const data = newCopy(Float32Array, checkLength(Type.F32, list.length, name));
  copyFloats(list, data.length, data, 0);
  return input(Type.F32, data, name, list);
}

/**
 * Lists, read as if they were one.
 * @param {typeof Type.I32 | typeof Type.F32} type
 * @param {readonly unknown[]} given
 * @param {string} name
 * @param {(list: number) => string} nameList
 * @returns {Input & { lengths: Int32Array }}
 */
export function nested(type, given, name, nameList = (list) => `${name}[${list}]`) {
  const isFloat = type === Type.F32;
  const usual = isFloat ? 'Float32Array' : 'Int32Array';
  const isReady = (/** @type {unknown} */ list) => Array.isArray(list) || typedArrayName(list) === usual;
  /** @type {any[]} */
  const lists = [];
  const lengths = newCopy(Int32Array, checkLength(Type.I32, given.length, name));
  let total = 0;
  for (let i = 0; i < lengths.length; i++) {
    const list = given[i];
    lists.push(isReady(list) ? list : (isFloat ? floatList : integerList)(list, nameList(i)));
    const { length } = lists[i];
    total += length;
    lengths[i] = length;
  }

  /** @type {any} */
  const data = isFloat
    ? newCopy(Float32Array, checkLength(type, total, name))
    : newCopy(Int32Array, checkLength(type, total, name));
  for (let i = 0, at = 0; i < lengths.length; at += lengths[i++]) {
    const list = lists[i];
    const convertsItself = !Array.isArray(list) && typeof list[0] === 'number' && list.length === lengths[i];
    if (convertsItself) data.set(list, at);
    else if (isFloat) copyFloats(list, lengths[i], data, at);
    else copyIntegers(list, lengths[i], data, at);
  }
  return { type, length: total, data, address: 0, name, given: lists, lengths, nameList };
}

/** Says that a call is done with an input, and will not read its `data` again. @param {Input} from */
export function recycle({ length, data, given }) {
  if (length > LARGEST_IN_SLAB && data !== given && data.buffer.byteLength <= MAX_SPARE_BYTES) spare = data.buffer;
}

/** The input with elements that the caller can no longer change. @param {Input} from @returns {Input} */
export function detached(from) {
  if (from.data !== from.given) return from;
  const data = Uint8Array.prototype.slice.call(from.data);
  return input(from.type, data, from.name);
}

/**
 * Gives some of a call's arrays copies of their own.
 * @template {object} T
 * @param {T} call
 * @param {(keyof T)[]} names
 */
export function detachAll(call, names) {
  for (const name of names) call[name] &&= /** @type {any} */ (detached(/** @type {any} */ (call[name])));
  return call;
}

/** An element as the caller passed it, and its name. @param {Input} from @param {number} position */
export function elementOf({ given, name, lengths, nameList }, position) {
  if (!lengths || !nameList) return { value: given[position], name: `${name}[${position}]` };
  let list = 0;
  while (position >= lengths[list]) position -= lengths[list++];
  return { value: /** @type {List} */ (given[list])[position], name: `${nameList(list)}[${position}]` };
}

// ---- Rows of floats, flat or nested

/** Plain arrays are converted this many values at a time, so that no second copy of them is held. */
const PIECE_VALUES = 1 << 15;

/**
 * @param {string} name
 * @param {number} length
 * @param {number} rowLength
 * @param {string} why
 */
export function countRows(name, length, rowLength, why) {
  if (length % rowLength !== 0) throw mustBe(`the length of ${name}`, `a multiple of ${rowLength} (${why})`, length);
  return length / rowLength;
}

/**
 * The weights' shape, and a way to read some rows of them.
 * @param {unknown} weights
 * @param {unknown} givenDim
 * @param {string} name
 * @returns {{ dim: number, storedRows: number, step: number, read: (first: number, end: number) => Input }}
 */
export function openWeights(weights, givenDim, name) {
  if (!isNested(weights)) {
    const list = floatList(weights, name);
    const dim = checkDim(givenDim);
    const storedRows = countRows(name, list.length, dim, 'dim');
    if (ArrayBuffer.isView(list)) {
      const values = floats(list, name);
      return { dim, storedRows, step: storedRows, read: () => values };
    }
    const read = (/** @type {number} */ first, /** @type {number} */ end) =>
      checkWhole(floats(list.slice(first * dim, end * dim), name), (end - first) * dim);
    return { dim, storedRows, step: Math.ceil(PIECE_VALUES / dim), read };
  }

  const dim = checkDim(givenDim === undefined ? floatList(weights[0], `${name}[0]`).length : givenDim);
  const read = (/** @type {number} */ first, /** @type {number} */ end) => {
    const rows = nested(Type.F32, weights.slice(first, end), name, (row) => `${name}[${first + row}]`);
    const wrong = rows.lengths.findIndex((length) => length !== dim);
    if (wrong < 0) return checkWhole(rows, (end - first) * dim);
    const row = first + wrong;
    throw mustBe(`row ${row} of ${name}`, `${dim} numbers`, rows.given[wrong], undefined, { row });
  };
  return { dim, storedRows: weights.length, step: Math.ceil(PIECE_VALUES / dim), read };
}

/** Rows that were never written would show another table's bytes. @param {Input} piece @param {number} length */
export function checkWhole(piece, length) {
  if (piece.length === length) return piece;
  throw new EmbagError('EMBAG_ARGUMENT', `${piece.name} changed its length while the call read its arguments`);
}

/**
 * Packs all rows into a store, some at a time.
 * @param {ReturnType<typeof openWeights>} weights
 * @param {Store} store
 * @param {boolean} leastError
 */
export function packWeights({ storedRows, step, read }, store, leastError) {
  for (let first = 0; first < storedRows; first += step) {
    store.pack(read(first, Math.min(first + step, storedRows)), first, leastError);
  }
}

// ---- Results, in a fresh array or in the caller's

export const OUT_OPTION = ['out'];

export const checkResultLength = (/** @type {number} */ length) =>
  checkLimit(length, MAX_FLOATS, 'the result', 'floats');

/** @param {Float32Array | undefined} out @param {number} length */
export function checkOut(out, length, subject = 'out') {
  checkResultLength(length);
  if (out !== undefined && (typedArrayName(out) !== 'Float32Array' || out.length !== length)) {
    throw mustBe(subject, `a Float32Array of length ${length}`, out);
  }
}

/** @param {Float32Array | undefined} out @param {number} length */
export function floatResult(out, length) {
  checkOut(out, length);
  return hostArray(Type.F32, length, out);
}

/** @param {ArrayBufferView} a @param {unknown} b */
export function overlap(a, b) {
  if (!ArrayBuffer.isView(b)) return false;
  const { buffer } = a;
  if (buffer !== b.buffer && buffer instanceof ArrayBuffer) return false;
  const first = Math.max(a.byteOffset, b.byteOffset);
  if (first >= Math.min(a.byteOffset + a.byteLength, b.byteOffset + b.byteLength)) return false;
  if (buffer === b.buffer) return true;
  // Two SharedArrayBuffers may be one memory. JavaScript has no way to ask, so this flips a bit of `a` for a moment.
  const [written, read] = [buffer, b.buffer].map((each) => new Uint8Array(each, first, 1));
  const before = read[0];
  written[0] ^= 1;
  const isChanged = read[0] !== before;
  written[0] ^= 1;
  return isChanged;
}

/**
 * A result is written while the input is still being read.
 * @param {Float32Array | undefined} out
 * @param {Pick<Input, 'given' | 'name' | 'lengths'> | undefined} input
 */
export function checkApart(out, input) {
  if (input === undefined || !ArrayBuffer.isView(out)) return;
  const { given, name, lengths } = input;
  if (lengths ? given.some((list) => overlap(out, list)) : overlap(out, given)) {
    throw new EmbagError('EMBAG_ARGUMENT', `out must not overlap ${name}: give it an array of its own`);
  }
}
