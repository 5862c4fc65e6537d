// A tensor's numbers, as floats.
import { Type } from '../../generated/bridge.js';
import { writeWidening } from '../../generated/tables.js';
import { allocate } from '../arguments.js';
import { EmbagError, show } from '../errors.js';
import { input } from '../tables/inputs.js';
import { withKernels } from '../tables/kernels.js';
import { floatResult } from '../tables/results.js';
import { hostArray, resultOf } from '../wasm/arrays.js';

/** @import { Tensor, TensorData } from '../types/index.js' */

/** What the kernels read each of these types as. @type {Record<string, number | undefined>} */
const KERNEL_TYPES = { F64: Type.F32, F32: Type.F32, F16: Type.F16, BF16: Type.BF16, I8: Type.I8 };

/**
 * A float of a sign, an exponent and a mantissa, with subnormals.
 * @param {number} exponentBits
 * @param {number} mantissaBits
 * @param {number} bias
 * @param {(code: number) => number | undefined} special gives the value of a code that is NaN or infinite
 */
function minifloat(exponentBits, mantissaBits, bias, special) {
  const [signBit, steps] = [1 << (exponentBits + mantissaBits), 1 << mantissaBits];
  return () =>
    Float32Array.from({ length: 2 * signBit }, (_, code) => {
      const exponent = (code % signBit) >> mantissaBits;
      const size = (Math.min(exponent, 1) + (code % steps) / steps) * 2 ** (Math.max(exponent, 1) - bias);
      return (special(code) ?? size) * (code < signBit ? 1 : -1);
    });
}

const nanForNegativeZero = (/** @type {number} */ code) => (code === 128 ? NaN : undefined);

/** The value of every code of each narrow type. @type {Record<string, (() => Float32Array) | undefined>} */
const PALETTES = {
  F8_E4M3: minifloat(4, 3, 7, (code) => (code % 128 === 127 ? NaN : undefined)),
  F8_E5M2: minifloat(5, 2, 15, (code) => (code % 128 < 124 ? undefined : code % 4 ? NaN : Infinity)),
  F8_E4M3FNUZ: minifloat(4, 3, 8, nanForNegativeZero),
  F8_E5M2FNUZ: minifloat(5, 2, 16, nanForNegativeZero),
  F8_E8M0: () => Float32Array.from({ length: 256 }, (_, code) => (code === 255 ? NaN : 2 ** (code - 127))),
  F4: minifloat(2, 1, 1, () => undefined),
};

/**
 * As the input of the packing kernel.
 * @param {TensorData} data in the array that DTYPES gives for the dtype
 * @param {string} dtype F64, F32, F16, BF16 or I8
 */
export const tensorValues = (data, dtype) => input(Number(KERNEL_TYPES[dtype]), data, 'weights');

/** A copy of a tensor of floats. @param {string} name @param {Tensor} tensor @returns {Float32Array} */
export function widen(name, { dtype, data }) {
  const type = KERNEL_TYPES[dtype];
  if (type === Type.F32) return allocate(Float32Array, /** @type {any} */ (data));
  const codes = PALETTES[dtype]?.();
  if (!codes && type !== Type.F16 && type !== Type.BF16) {
    // No framework writes 6-bit floats yet, and safetensors does not say in which order their bits lie.
    const why = dtype.startsWith('F6') ? 'whose packing is not standardised' : 'which is no type of float';
    throw new EmbagError('EMBAG_ARGUMENT', `tensor ${show(name)} holds ${dtype}, ${why}. Read it with tensor()`);
  }
  const values = hostArray(type ?? Type.U8, data.length, data);
  const palette = codes && hostArray(Type.F32, codes.length, codes);
  const out = floatResult(undefined, dtype === 'F4' ? 2 * data.length : data.length);
  withKernels(0, (kernels) => kernels.run('widen', writeWidening, { values, palette, out }));
  return resultOf(out);
}
