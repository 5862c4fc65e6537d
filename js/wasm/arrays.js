// The arrays that kernels read and write: embag_array of src/bridge.h.
import { Type } from '../../generated/bridge.js';

/** @import { TensorData } from '../types/index.js' */

/**
 * @typedef {object} KernelArray
 * @property {number} type
 * @property {number} length
 * @property {TensorData | undefined} data its elements, in any array whose `set` converts them to the type. For a result
 *   that has none, it is made when the kernel first writes
 * @property {number} address where the elements lie in the kernel's memory instead, or 0
 */

/** What holds each type's elements or, where JavaScript has nothing, their bits. @type {Record<number, any>} */
export const ARRAY_OF = {
  [Type.U8]: Uint8Array,
  [Type.I8]: Int8Array,
  [Type.F16]: Uint16Array,
  [Type.BF16]: Uint16Array,
  [Type.F32]: Float32Array,
  [Type.I32]: Int32Array,
  [Type.U32]: Uint32Array,
  [Type.I64]: BigInt64Array,
  [Type.U64]: BigUint64Array,
};

/**
 * @param {number} type
 * @param {number} length
 * @param {TensorData} [data]
 * @returns {KernelArray}
 */
export const hostArray = (type, length, data) => ({ type, length, data, address: 0 });

/**
 * @param {number} type
 * @param {number} length
 * @param {number} address
 * @returns {KernelArray}
 */
export const arrayAt = (type, length, address) => ({ type, length, data: undefined, address });

/** The elements of a result. A kernel writes nothing if there are none. @param {KernelArray} array @returns {any} */
export const resultOf = ({ type, data }) => data ?? new ARRAY_OF[type](0);
