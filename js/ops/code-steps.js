// The steps that move arrays in and out, and those of the int8 kernels in src/ops/ops.h.
import * as abi from '../../generated/ops.js';
import { Buffer } from './program.js';
import { addressIn } from './workspace.js';

/** @import { Writer } from '../wasm/instance.js' */
/** @import { Encoding } from './encodings.js' */
/** @import { LayerResult, Resize } from './operators.js' */
/** @import { Step } from './program.js' */
/** @import { Resident } from './workspace.js' */

/** @typedef {'quantize' | 'dequantize' | 'rearrange'} Conversion */

const CONVERSIONS = {
  quantize: abi.Kernel.QUANTIZE_CODES,
  dequantize: abi.Kernel.DEQUANTIZE_CODES,
  rearrange: abi.Kernel.REARRANGE_CODES,
};

/**
 * @template {object} Job
 * @param {number} kernel
 * @param {Writer<Job>} write
 * @param {Job} job
 * @param {(Buffer | Resident)[]} uses
 * @returns {Step}
 */
export const step = (kernel, write, job, uses) => ({ kernel, write, job, uses });

/** @param {number} array @param {Buffer} data @param {number} count */
export const reading = (array, data, count, refusesNan = false) =>
  step(abi.Kernel.READ, abi.writeTransfer, { array, data, count, refusesNan }, [data]);

/** @param {number} array @param {Buffer} data @param {number} count */
export const writing = (array, data, count) =>
  step(abi.Kernel.WRITE, abi.writeTransfer, { array, data, count, refusesNan: false }, [data]);

/** @param {Encoding} encoding */
const structOf = ({ scale, zeroPoint, dtype, relu }) => ({ scale, zeroPoint, isSigned: dtype === 'qint8', relu });

/**
 * @param {Conversion} kind
 * @param {Buffer[]} buffers
 * @param {number} rows
 * @param {number} columns
 * @param {Encoding} encoding
 */
export function conversion(kind, [source, target], rows, columns, encoding) {
  const job = { source, target, rows, columns, encoding: structOf(encoding) };
  return step(CONVERSIONS[kind], abi.writeConversion, job, [source, target]);
}

/** @param {Buffer[]} buffers @param {number} count @param {Encoding[]} encodings */
export function addition([a, b, target], count, encodings) {
  const [aEncoding, bEncoding, output] = encodings.map(structOf);
  const job = { a, b, target, count, aEncoding, bEncoding, output };
  return step(abi.Kernel.ADD_CODES, abi.writeAddition, job, [a, b, target]);
}

/** @param {Buffer[]} buffers @param {number} planes @param {number} channels @param {Resize[]} resizes */
export function upsampling([source, target], planes, channels, [y, x]) {
  const scratch = new Buffer(5 * x.to, false);
  const job = { source, target, scratch, planes, channels, y, x };
  return step(abi.Kernel.UPSAMPLE_CODES, abi.writeUpsampling, job, [source, target, scratch]);
}

/** @param {Buffer[]} buffers @param {Encoding} input @param {LayerResult} result */
export function convolution([source, target], input, { weights, slides: [y, x], encoding }) {
  const scratch = new Buffer(weights.scratchBytes, false);
  const [packed, scales, biases] = weights.sizes.map((_, part) => addressIn(weights, part));
  const form = { filter: weights.filter, y, x, input: structOf(input), output: structOf(encoding) };
  const job = { source, target, scratch, packed, scales, biases, ...form };
  return step(abi.Kernel.CONVOLVE_CODES, abi.writeConvolution, job, [source, target, scratch, weights]);
}
