// The operators that have no weights.
import { checkOptions } from '../arguments.js';
import { addition, conversion, reading, upsampling, writing } from './code-steps.js';
import { checkChannelParams, checkEncoding, checkQType, isList } from './encodings.js';
import { checkAdd, checkUpsample, OPTIONS } from './operators.js';
import { Buffer, Program } from './program.js';
import {
  arrayOf,
  checkCodes,
  checkFloats,
  checkLength,
  checkShape,
  checkTensor,
  foundNaN,
  newResult,
  showShape,
  tensorOf,
} from './tensors.js';
import { sharedWorkspace } from './workspace.js';

/** @import * as Api from '../types/ops.js' */
/** @import { Encoding } from './encodings.js' */
/** @import { Step } from './program.js' */
/** @import { Data } from './tensors.js' */

const QUANTIZE_OPTIONS = ['shape', ...OPTIONS.quantize];

/** @typedef {(buffers: Buffer[]) => Step} MakeStep */

/**
 * A program of one step, between the reading of its inputs and the writing of its output.
 * @param {Data[]} tensors its inputs and then its output
 * @param {number} samples
 * @param {MakeStep} make
 */
function programOf(tensors, samples, make) {
  const last = tensors.length - 1;
  const buffers = tensors.map(({ byteLength }) => new Buffer(byteLength / samples, true));
  const steps = buffers.map((buffer, i) => (i < last ? reading : writing)(i, buffer, tensors[i].length / samples));
  steps.splice(last, 0, make(buffers));
  return { buffers, program: new Program([], steps) };
}

/** By operator. @type {Map<string, ReturnType<typeof programOf>>} */
const programs = new Map();

/**
 * Runs a step whose samples are single values. Its buffers are always alike, so its program is kept.
 * @param {Data[]} tensors
 * @param {string} owner
 * @param {MakeStep} make
 * @returns {boolean} false if a NaN was to be quantized
 */
function runOnValues(tensors, owner, make) {
  const samples = tensors[0].length;
  if (samples === 0) return true;
  let kept = programs.get(owner);
  if (kept) {
    kept.program.replace(sharedWorkspace, tensors.length - 1, make(kept.buffers));
  } else {
    kept = programOf(tensors, samples, make);
    programs.set(owner, kept);
  }
  return !kept.program.run(sharedWorkspace, { samples, arrays: tensors.map(arrayOf) }, owner);
}

/**
 * Quantizes or dequantizes, with one encoding or with one for each index of the first axis.
 * @param {'quantize' | 'dequantize'} kernel
 * @param {Data} source
 * @param {{ shape: number[], dtype: Api.QType, scale: unknown, zeroPoint: unknown }} format
 * @param {string} prefix
 */
function convert(kernel, source, format, prefix) {
  const { dtype, shape } = format;
  /** @type {(encoding: Encoding, input: Data, output: Data) => void} */
  const run = (encoding, input, output) => {
    const isSound = runOnValues([input, output], kernel, (buffers) => conversion(kernel, buffers, 1, 1, encoding));
    if (!isSound) throw foundNaN(source, 'quantize: x');
  };

  const target = newResult(kernel === 'quantize' ? dtype : 'float32', source.length, kernel);
  if (!isList(format.scale) && !isList(format.zeroPoint)) {
    run(checkEncoding(format, dtype, prefix), source, target);
    return target;
  }
  const { scales, zeroPoints } = checkChannelParams(format, shape[0] ?? 1, dtype, prefix);
  const length = source.length / scales.length;
  for (const [i, scale] of scales.entries()) {
    const [input, output] = [source, target].map((data) => data.subarray(i * length, (i + 1) * length));
    run({ dtype, scale, zeroPoint: zeroPoints[i], relu: false }, input, output);
  }
  return target;
}

/** @param {unknown} value */
const copyOf = (value) => (isList(value) ? Array.from(value, Number) : value);

/**
 * @param {Float32Array} x
 * @param {Api.QuantizeOptions & Api.ChannelParams} options
 */
export function quantize(x, options) {
  checkFloats(x, 'quantize: x');
  const { shape: given = [x.length], dtype, scale, zeroPoint } = checkOptions(options, QUANTIZE_OPTIONS, 'quantize');
  const shape = checkShape(given, 'quantize: shape');
  checkLength(x, shape, 'quantize: x');
  const data = convert('quantize', x, { shape, dtype: checkQType(dtype, 'quantize'), scale, zeroPoint }, 'quantize: ');
  return { data, shape, scale: copyOf(scale), zeroPoint: copyOf(zeroPoint) };
}

/** @type {typeof Api.dequantize} */
export function dequantize(q) {
  const codes = checkCodes(q, 'dequantize: q');
  return /** @type {Float32Array} */ (convert('dequantize', codes.data, codes, 'dequantize: q.'));
}

/** @type {typeof Api.add} */
export function add(a, b, options) {
  const first = checkTensor(a, 'add: a');
  const second = checkTensor(b, 'add: b');
  const { shape, encoding } = checkAdd(first, second, checkOptions(options, OPTIONS.add, 'add'), 'add', showShape);
  const { dtype } = encoding;
  const sum = newResult(dtype, first.data.length, 'add');
  const encodings = [first.encoding, second.encoding, encoding];
  runOnValues([first.data, second.data, sum], 'add', (buffers) => addition(buffers, 1, encodings));
  return tensorOf(sum, shape, encoding);
}

/** @type {typeof Api.upsampleNearest2d} */
export function upsampleNearest2d(q, options) {
  const owner = 'upsampleNearest2d';
  const { data, shape, encoding } = checkTensor(q, `${owner}: q`);
  const chosen = checkOptions(options, OPTIONS.upsampleNearest2d, owner);
  const { shape: sample, resizes } = checkUpsample({ shape: shape.slice(1), encoding }, chosen, owner);
  const planes = shape[0] * shape[1];
  const result = newResult(encoding.dtype, planes * sample[1] * sample[2], owner);
  if (planes > 0) {
    const { program } = programOf([data, result], planes, (buffers) => upsampling(buffers, 1, 1, resizes));
    program.run(sharedWorkspace, { samples: planes, arrays: [data, result].map(arrayOf) }, owner);
    sharedWorkspace.trim();
  }
  return tensorOf(result, [shape[0], ...sample], encoding);
}
