// The int8 operators, called alone.
import { checkOptions, DISPOSE } from '../arguments.js';
import { mustBe } from '../errors.js';
import { plan } from './graph/planner.js';
import { checkAdd, checkUpsample, defineConv2d, defineLinear, OPTIONS } from './operators.js';
import { addition, Buffer, conversion, Program, reading, upsampling, writing } from './program.js';
import {
  arrayOf,
  checkChannelParams,
  checkCodes,
  checkEncoding,
  checkFloats,
  checkLength,
  checkQType,
  checkShape,
  checkTensor,
  countOf,
  isList,
  newResult,
  sameEncoding,
  sameShape,
  showShape,
  tensorOf,
} from './tensors.js';
import { scratchWorkspace, Workspace } from './workspace.js';

/** @import * as Api from '../types/ops.js' */
/** @import { Node } from './graph/ir.js' */
/** @import { Codes, LayerDefinition } from './operators.js' */
/** @import { Step } from './program.js' */
/** @import { Data, Encoding } from './tensors.js' */

// ---- Those without weights: each is a program of one step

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
 * Runs an element-wise step, with each value as a sample. The operator's program is kept, and only that step is
 * replaced.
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
    kept.program.replace(scratchWorkspace, tensors.length - 1, make(kept.buffers));
  } else {
    kept = programOf(tensors, samples, make);
    programs.set(owner, kept);
  }
  return !kept.program.run(scratchWorkspace, { samples, arrays: tensors.map(arrayOf) }, owner);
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
    if (!isSound) throw mustBe(`quantize: x[${source.findIndex(Number.isNaN)}]`, 'a number', NaN, 'EMBAG_NOT_FINITE');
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
    program.run(scratchWorkspace, { samples: planes, arrays: [data, result].map(arrayOf) }, owner);
    scratchWorkspace.trim();
  }
  return tensorOf(result, [shape[0], ...sample], encoding);
}

// ---- conv2d and linear, called alone: each is a graph of one node, planned again when its input changes form

/** @type {any} */
const PLAIN_REQUEST = { formOf: () => ({ isShared: false }) };

/** @param {Codes} a @param {Codes} b */
const sameForm = (a, b) => sameShape(a.shape, b.shape) && sameEncoding(a.encoding, b.encoding);

/**
 * @param {'conv2d' | 'linear'} op
 * @param {LayerDefinition} definition
 * @param {(shape: number[]) => number} batchAxes how many of an input's first axes count samples
 * @returns {Api.Layer}
 */
function layer(op, { weights, apply }, batchAxes) {
  const workspace = new Workspace();
  workspace.allocate([weights]);

  /** @param {Codes} form */
  function planFor(form) {
    const result = apply(form);
    /** @type {Node} */
    const input = { op: 'input', inputs: [], array: 0, dtype: form.encoding.dtype, owner: op, ...form };
    /** @type {Node} */
    const output = { ...input, op, inputs: [input], ...result };
    return { form, result, ...plan({ nodes: [input, output], outputs: [output] }, 1, PLAIN_REQUEST) };
  }

  /** @type {ReturnType<typeof planFor> | undefined} */
  let latest;
  /** @type {Api.Layer['run']} */
  function run(q) {
    const { data, shape, encoding } = checkTensor(q, `${op}: input`);
    workspace.checkLive(op);
    const batch = shape.splice(0, batchAxes(shape));
    const form = { shape, encoding };
    if (!latest || !sameForm(latest.form, form)) latest = planFor(form);
    const { result, program } = latest;
    const samples = countOf(batch);
    const codes = newResult(encoding.dtype, samples * countOf(result.shape), op);
    program.run(workspace, { samples, arrays: [arrayOf(data), arrayOf(codes)] }, op);
    return tensorOf(codes, batch.concat(result.shape), result.encoding);
  }
  const dispose = () => workspace.dispose();
  return { run, dispose, [DISPOSE]: dispose };
}

/** @type {typeof Api.conv2d} */
export function conv2d(weight, options) {
  return layer('conv2d', defineConv2d(weight, checkOptions(options, OPTIONS.conv2d, 'conv2d'), 'conv2d'), () => 1);
}

/** @type {typeof Api.linear} */
export function linear(weight, options) {
  const definition = defineLinear(weight, checkOptions(options, OPTIONS.linear, 'linear'), 'linear');
  return layer('linear', definition, (shape) => shape.length - 1);
}
