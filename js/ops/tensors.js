// Tensors: their limits, encodings, shapes and data, and the checks on those.
// A subject names an argument, as in "add: a".
import { Type } from '../../generated/bridge.js';
import { MAX_AXES, MAX_DENSE_INPUTS } from '../../generated/ops.js';
import { allocate, checkChoice, checkInteger, checkLimit, isRecord, typedArrayName } from '../arguments.js';
import { mustBe } from '../errors.js';
import { hostArray } from '../wasm/instance.js';

/** @import { QParams, QType } from '../types/ops.js' */

// ---- The limits of docs/limits.md. They keep a kernel's offsets within 32 bits, and products of scales normal.

export { MAX_AXES, MAX_DENSE_INPUTS };

const MAX_VALUES = 2 ** 30;
export const MAX_SAMPLE_VALUES = 2 ** 28;
export const MAX_WEIGHTS = 2 ** 27;
/** For the output channels of a layer, and any list of scales. */
export const MAX_CHANNELS = 2 ** 20;
/** A float32 holds every index of an image this wide. */
export const MAX_SIDE = 2 ** 24;
/** For stride, padding and dilation. */
export const MAX_STEP = 4096;
export const MAX_NODES = 32768;
/** For a graph's inputs, its outputs, and any other list in it but the nodes. */
export const MAX_NAMES = 4096;
/** The operands of all nodes together. */
export const MAX_OPERANDS = 131072;
/** For the packed weights and the buffers of one layer or graph. */
export const MAX_BYTES = 2 ** 31;
export const MIN_SCALE = 1e-30;
export const MAX_SCALE = 1e30;

/**
 * @param {number} bytes
 * @param {string} owner
 */
export const checkBytes = (bytes, owner) => checkLimit(bytes, MAX_BYTES, `${owner}: its working memory`, 'bytes');

// ---- How codes stand for numbers: checks on dtypes, scales and zero points, for a whole tensor or for each channel

/** @typedef {QParams & { dtype: QType, relu: boolean }} Encoding */

/** @type {QType[]} */
export const QTYPES = ['quint8', 'qint8'];
export const MIN_CODE = { quint8: 0, qint8: -128 };

/**
 * Scales are the same if they are as float32.
 * @param {Encoding} a
 * @param {Encoding} b
 */
export const sameEncoding = (a, b) =>
  a.dtype === b.dtype && Math.fround(a.scale) === Math.fround(b.scale) && a.zeroPoint === b.zeroPoint;

/**
 * @param {unknown} dtype
 * @param {string} owner
 */
export const checkQType = (dtype, owner) =>
  dtype === undefined ? 'quint8' : checkChoice(dtype, QTYPES, `${owner}: dtype`);

/** @param {number} scale */
export const isScale = (scale) => scale >= MIN_SCALE && scale <= MAX_SCALE;

/**
 * @param {unknown} value
 * @param {string} subject
 */
export function checkScale(value, subject) {
  if (typeof value === 'number' && isScale(value)) return value;
  throw mustBe(subject, `a number from ${MIN_SCALE} to ${MAX_SCALE}`, value);
}

/**
 * @param {unknown} value
 * @param {QType} dtype
 * @param {string} subject
 */
function checkZeroPoint(value, dtype, subject) {
  return checkInteger(value, MIN_CODE[dtype], MIN_CODE[dtype] + 255, subject);
}

/**
 * @param {{ scale?: unknown, zeroPoint?: unknown }} params
 * @param {QType} dtype
 * @param {string} prefix what comes before a field's name, as in "add: a."
 * @returns {Encoding}
 */
export function checkEncoding(params, dtype, prefix, relu = false) {
  const scale = checkScale(params.scale, `${prefix}scale`);
  return { dtype, scale, zeroPoint: checkZeroPoint(params.zeroPoint, dtype, `${prefix}zeroPoint`), relu };
}

/**
 * @param {unknown} value
 * @returns {value is ArrayLike<unknown>}
 */
export const isList = (value) => Array.isArray(value) || typedArrayName(value) !== undefined;

/**
 * Checks each element of a list with one for each channel.
 * @param {unknown} list
 * @param {number} channels
 * @param {string} subject
 * @param {(value: unknown, subject: string) => number} check
 */
export function checkEach(list, channels, subject, check) {
  if (!isList(list) || list.length !== channels) {
    throw mustBe(subject, `a list of ${channels} numbers, one for each channel`, list);
  }
  const checked = allocate(Float64Array, channels);
  for (let i = 0; i < channels; i++) checked[i] = check(list[i], `${subject}[${i}]`);
  return checked;
}

/**
 * A scale and a zero point for each channel. Either may be given once for all.
 * @param {{ scale?: unknown, zeroPoint?: unknown }} params
 * @param {number} channels
 * @param {QType} dtype
 * @param {string} prefix
 */
export function checkChannelParams({ scale, zeroPoint }, channels, dtype, prefix) {
  checkLimit(channels, MAX_CHANNELS, `${prefix}shape`, 'channels');
  /** @type {(given: unknown, subject: string, check: (value: unknown, subject: string) => number) => Float64Array} */
  const spread = (given, subject, check) => {
    if (isList(given)) return checkEach(given, channels, subject, check);
    return allocate(Float64Array, channels).fill(check(given, subject));
  };
  return {
    scales: spread(scale, `${prefix}scale`, checkScale),
    // PyTorch keeps these as int64.
    zeroPoints: spread(zeroPoint, `${prefix}zeroPoint`, (value, subject) =>
      checkZeroPoint(isList(zeroPoint) && typeof value === 'bigint' ? Number(value) : value, dtype, subject),
    ),
  };
}

// ---- Shapes and data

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
  const axes = checkLimit(value.length, MAX_AXES, subject, 'axes');
  /** @type {number[]} */
  const shape = [];
  for (let axis = 0; axis < axes; axis++) {
    const size = value[axis];
    if (!Number.isInteger(size) || size < (axis ? 1 : 0)) {
      throw mustBe(`${subject}[${axis}]`, axis ? 'a positive integer' : 'a positive integer or 0', size);
    }
    shape.push(size);
  }
  checkLimit(countOf(shape[0] ? shape : shape.slice(1)), MAX_VALUES, subject, 'values');
  return shape;
}

/**
 * @param {{ length: number }} data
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
  checkLimit(length, MAX_VALUES, `${owner}: the result`, 'values');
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
