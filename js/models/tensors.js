// A model's plain tensors and its metadata, as safetensors allows them.
import { allocate, checkOptions, isRecord, typedArrayName } from '../arguments.js';
import { mustBe, show, showList } from '../errors.js';

/** @import { Tensor, TensorData } from '../types/index.js' */

/** @typedef {{ new (from: any): TensorData, BYTES_PER_ELEMENT: number, name: string }} ArrayType */

/** The array that holds each type's elements or, where JavaScript has none, their bits. @type {Map<string, ArrayType>} */
export const DTYPES = new Map(
  Object.entries({
    F64: Float64Array,
    F32: Float32Array,
    F16: Uint16Array,
    BF16: Uint16Array,
    I64: BigInt64Array,
    U64: BigUint64Array,
    I32: Int32Array,
    U32: Uint32Array,
    I16: Int16Array,
    U16: Uint16Array,
    I8: Int8Array,
    U8: Uint8Array,
    BOOL: Uint8Array,
    C64: Float32Array,
    F8_E4M3: Uint8Array,
    F8_E5M2: Uint8Array,
    F8_E8M0: Uint8Array,
    F8_E4M3FNUZ: Uint8Array,
    F8_E5M2FNUZ: Uint8Array,
    F6_E2M3: Uint8Array,
    F6_E3M2: Uint8Array,
    F4: Uint8Array,
  }),
);

/** For the types whose element is not one element of their array. @type {Record<string, number | undefined>} */
const ODD_BITS = { C64: 64, F6_E2M3: 6, F6_E3M2: 6, F4: 4 };

/** @param {unknown} value */
export const isCount = (value) => Number.isSafeInteger(value) && Number(value) >= 0;

/**
 * The array type and size of a tensor.
 * @param {string} name
 * @param {{ dtype?: any, shape?: any }} tensor
 */
export function measureTensor(name, { dtype, shape }) {
  const type = DTYPES.get(dtype);
  if (!type) throw mustBe(`the dtype of tensor ${show(name)}`, `one of ${showList([...DTYPES.keys()])}`, dtype);
  if (!Array.isArray(shape) || shape.findIndex((size) => !isCount(size)) >= 0)
    throw mustBe(`the shape of tensor ${show(name)}`, 'a list of sizes', shape);
  const length = shape.includes(0) ? 0 : shape.reduce((product, size) => product * size, 1);
  const byteLength = (length * (ODD_BITS[dtype] ?? 8 * type.BYTES_PER_ELEMENT)) / 8;
  if (byteLength % 1) throw mustBe(`the elements of tensor ${show(name)}`, 'a whole number of bytes', byteLength);
  return { type, byteLength };
}

/** A checked tensor whose data no caller can reach, so that models share it and never copy it. */
export class OwnTensor {
  /** @param {string} dtype @param {number[]} shape @param {TensorData} data */
  constructor(dtype, shape, data) {
    this.dtype = dtype;
    this.shape = shape;
    this.data = data;
  }
}

/** @param {string} name @param {Tensor} tensor @returns {Tensor} */
export function checkTensor(name, tensor) {
  const { dtype, shape, data } = checkOptions(tensor, ['dtype', 'shape', 'data'], `tensor ${show(name)}`);
  const { type, byteLength } = measureTensor(name, { dtype, shape });
  if (typedArrayName(data) !== type.name || data?.byteLength !== byteLength) {
    const expected = `a ${type.name} of length ${byteLength / type.BYTES_PER_ELEMENT}`;
    throw mustBe(`the data of tensor ${show(name)}`, expected, data);
  }
  return { dtype: String(dtype), shape: [...(shape ?? [])], data };
}

/** @param {Tensor} tensor @returns {Tensor} */
export const copyTensor = ({ dtype, shape, data }) => ({
  dtype,
  shape: [...shape],
  data: allocate(/** @type {ArrayType} */ (DTYPES.get(dtype)), data),
});

/** @param {string} name @param {Tensor} tensor */
export function ownTensor(name, tensor) {
  if (tensor instanceof OwnTensor) return tensor;
  const { dtype, shape, data } = copyTensor(checkTensor(name, tensor));
  return new OwnTensor(dtype, shape, data);
}

/** Gives a copy. @param {unknown} metadata @returns {Record<string, string>} */
export function checkMetadata(metadata) {
  if (!isRecord(metadata)) throw mustBe('metadata', 'an object of strings', metadata);
  const entries = Object.entries(metadata);
  for (const [key, value] of entries) {
    if (typeof value !== 'string') throw mustBe(`metadata ${show(key)}`, 'a string', value);
  }
  return Object.fromEntries(entries);
}
