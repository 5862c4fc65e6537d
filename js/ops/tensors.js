// Tensors: their shapes, their data, and checks on both. A subject names an argument, as in "add: a".
import { Type } from '../../generated/bridge.js';
import { MOST_AXES } from '../../generated/ops.js';
import { allocate, checkLimit, isRecord, typedArrayName } from '../arguments.js';
import { mustBe } from '../errors.js';
import { hostArray } from '../wasm/instance.js';
import { checkEncoding } from './encodings.js';
import { MOST_VALUES } from './limits.js';

/** @import { QParams, QType } from '../types/ops.js' */
/**
 * @typedef {QType | 'float32'} DType
 * @typedef {Float32Array | Uint8Array | Int8Array} Data
 */

export const ARRAYS = { float32: Float32Array, quint8: Uint8Array, qint8: Int8Array };

/** @param {readonly number[]} shape */
export function countOf(shape) {
  let count = 1;
  for (const size of shape) count *= size;
  return count;
}

/** @param {readonly unknown[]} shape */
export const showShape = (shape) => `[${shape.map(String).join(', ')}]`;

/**
 * @param {readonly unknown[] | Int32Array} a
 * @param {readonly unknown[] | Int32Array} b
 */
export const sameShape = (a, b) => a.length === b.length && a.every((size, axis) => size === b[axis]);

/**
 * Returns a copy. Only the first axis, the batch, may be empty.
 * @param {unknown} value
 * @param {string} subject
 */
export function checkShape(value, subject) {
  if (!Array.isArray(value)) throw mustBe(subject, 'an array of sizes', value);
  const axes = checkLimit(value.length, MOST_AXES, subject, 'axes');
  /** @type {number[]} */
  const shape = [];
  for (let axis = 0; axis < axes; axis++) {
    const size = value[axis];
    if (!Number.isInteger(size) || size < (axis ? 1 : 0)) {
      throw mustBe(`${subject}[${axis}]`, axis ? 'a positive integer' : 'a positive integer or 0', size);
    }
    shape.push(size);
  }
  checkLimit(countOf(shape[0] ? shape : shape.slice(1)), MOST_VALUES, subject, 'values');
  return shape;
}

/**
 * @param {Data} data
 * @param {number[]} shape
 * @param {string} subject
 */
export function checkLength(data, shape, subject) {
  if (data.length !== countOf(shape)) {
    throw mustBe(subject, `of length ${countOf(shape)}, to fill the shape ${showShape(shape)}`, data);
  }
}

/**
 * @param {unknown} value
 * @param {string} subject
 */
export function checkFloats(value, subject) {
  if (typedArrayName(value) !== 'Float32Array') throw mustBe(subject, 'a Float32Array', value);
  return /** @type {Float32Array} */ (value);
}

/**
 * A tensor's data and shape. Its scale and zero point are returned unchecked.
 * @param {unknown} value
 * @param {string} subject
 */
export function checkCodes(value, subject) {
  if (!isRecord(value)) throw mustBe(subject, 'a quantized tensor { data, shape, scale, zeroPoint }', value);
  /** @type {Uint8Array | Int8Array} */
  const data = value.data;
  const name = typedArrayName(data);
  if (name !== 'Uint8Array' && name !== 'Int8Array') {
    throw mustBe(`${subject}.data`, 'a Uint8Array (quint8) or an Int8Array (qint8)', data);
  }
  const shape = checkShape(value.shape, `${subject}.shape`);
  checkLength(data, shape, `${subject}.data`);
  /** @type {QType} */
  const dtype = name === 'Int8Array' ? 'qint8' : 'quint8';
  return { data, shape, dtype, scale: value.scale, zeroPoint: value.zeroPoint };
}

/**
 * A tensor with one scale and one zero point.
 * @param {unknown} value
 * @param {string} subject
 */
export function checkTensor(value, subject) {
  const codes = checkCodes(value, subject);
  return { data: codes.data, shape: codes.shape, encoding: checkEncoding(codes, codes.dtype, `${subject}.`) };
}

/**
 * @param {DType} dtype
 * @param {number} length
 * @param {string} owner
 */
export function newResult(dtype, length, owner) {
  checkLimit(length, MOST_VALUES, `${owner}: the result`, 'values');
  return allocate(/** @type {new (length: number) => Data} */ (ARRAYS[dtype]), length);
}

/** For a kernel to read or write. @param {Data} data */
export function arrayOf(data) {
  const name = typedArrayName(data);
  return hostArray(name === 'Float32Array' ? Type.F32 : name === 'Int8Array' ? Type.I8 : Type.U8, data.length, data);
}

/**
 * @param {Data} data
 * @param {number[]} shape
 * @param {QParams} params
 */
export function tensorOf(data, shape, { scale, zeroPoint }) {
  return { data: /** @type {Uint8Array | Int8Array} */ (data), shape, scale, zeroPoint };
}

/**
 * The error for floats that hold a NaN.
 * @param {Data} data
 * @param {string} subject
 */
export function foundNaN(data, subject) {
  return mustBe(`${subject}[${data.findIndex(Number.isNaN)}]`, 'a number', NaN, 'EMBAG_NOT_FINITE');
}
