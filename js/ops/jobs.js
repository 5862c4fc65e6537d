// The jobs of src/ops/ops.h, but for the addresses of their buffers.
import * as abi from '../../generated/ops.js';

/** @import { Writer } from '../wasm/instance.js' */
/** @import { Encoding } from './encodings.js' */
/** @import { LayerResult, Resize } from './operators.js' */
/** @import { Weights } from './weights.js' */

/**
 * `buffers` names the fields that take addresses: its operands, its result, its scratch if any, and its weights if any.
 * @typedef {{ kernel: string, write: Writer<any>, fields: Record<string, unknown>, buffers: string[],
 *   scratchBytes: number, weights: Weights | undefined }} Job
 */

/**
 * @template {object} Fields
 * @template {keyof Fields & string} Buffer
 * @param {string} kernel
 * @param {Writer<Fields>} write
 * @param {Buffer[]} buffers
 * @param {Omit<Fields, Buffer>} fields
 * @param {Weights} [weights]
 * @returns {Job}
 */
function job(kernel, write, buffers, fields, scratchBytes = 0, weights = undefined) {
  return { kernel, write, fields, buffers, scratchBytes, weights };
}

/** @param {Encoding} encoding */
const structOf = ({ scale, zeroPoint, dtype, relu }) => ({ scale, zeroPoint, isSigned: dtype === 'qint8', relu });

/**
 * @param {'quantize' | 'dequantize' | 'rearrange'} kernel
 * @param {number} rows
 * @param {number} columns
 * @param {Encoding} encoding
 */
export const conversion = (kernel, rows, columns, encoding) =>
  job(kernel, abi.writeConversion, ['source', 'target'], { rows, columns, encoding: structOf(encoding) });

/**
 * @param {number} count
 * @param {Encoding} a
 * @param {Encoding} b
 * @param {Encoding} output
 */
export function addition(count, a, b, output) {
  const fields = { count, aEncoding: structOf(a), bEncoding: structOf(b), output: structOf(output) };
  return job('add', abi.writeAddition, ['a', 'b', 'target'], fields);
}

/**
 * @param {number} planes
 * @param {number} channels
 * @param {Resize[]} resizes
 */
export function upsampling(planes, channels, [y, x]) {
  const scratchBytes = 5 * x.to + abi.SLACK_BYTES;
  return job(
    'upsample',
    abi.writeUpsampling,
    ['source', 'target', 'scratch'],
    { planes, channels, y, x },
    scratchBytes,
  );
}

/**
 * @param {Encoding} input
 * @param {LayerResult} result
 */
export function convolution(input, { weights, slides: [y, x], encoding }) {
  const fields = { filter: weights.filter, y, x, input: structOf(input), output: structOf(encoding) };
  /** @type {('source' | 'target' | 'scratch' | 'packed' | 'scales' | 'biases')[]} */
  const buffers = ['source', 'target', 'scratch', 'packed', 'scales', 'biases'];
  return job('convolve', abi.writeConvolution, buffers, fields, weights.scratchBytes, weights);
}
