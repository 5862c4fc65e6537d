// What each operator accepts, and the shape and encoding of its result. Called alone or in a graph, it is checked here.
import { writeFilter, writePacking } from '../../generated/ops.js';
import { allocate, checkFlag, checkInteger, checkLimit } from '../arguments.js';
import { EmbagError, mustBe } from '../errors.js';
import { heap } from '../wasm/heap.js';
import { kernelsAt, write } from './kernels.js';
import {
  checkBytes,
  checkChannelParams,
  checkCodes,
  checkEach,
  checkEncoding,
  checkScale,
  countOf,
  isScale,
  MAX_CHANNELS,
  MAX_SAMPLE_VALUES,
  MAX_SCALE,
  MAX_SIDE,
  MAX_STEP,
  MAX_WEIGHTS,
  MIN_SCALE,
  sameShape,
  showShape,
} from './tensors.js';
import { sum } from './workspace.js';

/** @import { Block } from '../wasm/heap.js' */
/** @import { Encoding } from './tensors.js' */

/**
 * @typedef {Record<string, unknown>} Options
 * @typedef {{ shape: number[], encoding: Encoding }} Codes the shape is that of one sample
 * @typedef {{ from: number, to: number, ratio: number }} Resize
 * @typedef {{ from: number, to: number, stride: number, padding: number, dilation: number }} ConvAxis
 * @typedef {Codes & { weights: Weights, convAxes: ConvAxis[] }} LayerResult
 * @typedef {{ weights: Weights, apply: (input: Codes) => LayerResult }} LayerDefinition
 */

const OUTPUT_OPTIONS = ['scale', 'zeroPoint', 'relu'];

export const OPTIONS = {
  quantize: ['scale', 'zeroPoint', 'dtype'],
  add: OUTPUT_OPTIONS,
  upsampleNearest2d: ['size', 'scaleFactor'],
  conv2d: ['bias', 'stride', 'padding', 'dilation', 'groups', ...OUTPUT_OPTIONS],
  linear: ['bias', ...OUTPUT_OPTIONS],
};

/** @param {string} owner @param {string} problem */
export const mismatch = (owner, problem) => new EmbagError('EMBAG_ARGUMENT', `${owner}: ${problem}`);

/** @param {number[]} sampleShape */
export const showBatch = (sampleShape) => showShape(['N', ...sampleShape]);

/**
 * @param {number[]} shape
 * @param {string} subject
 */
export function checkSample(shape, subject) {
  checkLimit(countOf(shape), MAX_SAMPLE_VALUES, subject, 'values in one sample');
  return shape;
}

/**
 * @param {number[]} shape
 * @param {string} subject
 */
function checkImage(shape, subject) {
  if (shape.length !== 3)
    throw new EmbagError('EMBAG_ARGUMENT', `${subject} must have the shape [N, C, H, W], got ${showBatch(shape)}`);
  checkLimit(Math.max(shape[1], shape[2]), MAX_SIDE, subject, 'pixels along one side');
  return checkSample(shape, subject);
}

/**
 * One number for both axes, or [height, width].
 * @param {unknown} value
 * @param {string} subject
 * @param {(value: unknown, subject: string) => number} check
 */
function checkPair(value, subject, check) {
  if (!Array.isArray(value)) return Array(2).fill(check(value, subject));
  if (value.length !== 2) throw mustBe(subject, 'a number or [height, width]', value);
  return [check(value[0], `${subject}[0]`), check(value[1], `${subject}[1]`)];
}

/**
 * @param {unknown} value
 * @param {number} least which is also the default
 * @param {string} subject
 */
function checkSteps(value, least, subject) {
  return checkPair(value === undefined ? least : value, subject, (step, name) =>
    checkInteger(step, least, MAX_STEP, name),
  );
}

/**
 * @param {Codes} a
 * @param {Codes} b
 * @param {Options} options
 * @param {string} owner
 * @param {(shape: number[]) => string} show
 * @returns {Codes}
 */
export function checkAdd(a, b, options, owner, show) {
  const { dtype } = a.encoding;
  if (!sameShape(a.shape, b.shape)) {
    throw mismatch(owner, `a and b must have one shape, got ${show(a.shape)} and ${show(b.shape)}`);
  }
  if (b.encoding.dtype !== dtype) {
    throw mismatch(owner, `a and b must have one dtype, got ${dtype} and ${b.encoding.dtype}`);
  }
  const relu = checkFlag(options.relu, `${owner}: relu`);
  return { shape: a.shape, encoding: checkEncoding(options, dtype, `${owner}: `, relu) };
}

/**
 * @param {Codes} input
 * @param {Options} options
 * @param {string} owner
 * @returns {Codes & { resizes: Resize[] }}
 */
export function checkUpsample(input, { size, scaleFactor }, owner) {
  const [channels, ...from] = checkImage(input.shape, `${owner}: the input`);
  if ((size === undefined) === (scaleFactor === undefined)) {
    throw new EmbagError('EMBAG_OPTION', `${owner} takes either size or scaleFactor`);
  }
  const factors = size === undefined && checkPair(scaleFactor, `${owner}: scaleFactor`, checkScale);
  const to = factors
    ? from.map((length, axis) => Math.floor(length * factors[axis]))
    : checkPair(size, `${owner}: size`, (value, subject) => checkInteger(value, 1, MAX_SIDE, subject));
  if (to.includes(0)) throw mismatch(owner, `scaleFactor leaves nothing of an image of ${from.join(' × ')}`);
  // PyTorch steps by the factor that was given, not by the sizes, unless neither size changes.
  const byFactor = factors && !sameShape(from, to);
  const resizes = from.map((length, axis) => ({
    from: length,
    to: to[axis],
    ratio: byFactor ? 1 / factors[axis] : length / to[axis],
  }));
  const shape = checkImage([channels, ...to], `${owner}: the result`);
  return { shape, encoding: { ...input.encoding, relu: false }, resizes };
}

/**
 * @param {unknown} weight
 * @param {Options} options
 * @param {string} owner
 * @returns {LayerDefinition}
 */
export function defineConv2d(weight, options, owner) {
  const strides = checkSteps(options.stride, 1, `${owner}: stride`);
  const paddings = checkSteps(options.padding, 0, `${owner}: padding`);
  const dilations = checkSteps(options.dilation, 1, `${owner}: dilation`);
  const groups = options.groups === undefined ? 1 : checkInteger(options.groups, 1, MAX_CHANNELS, `${owner}: groups`);
  const axes = ['outputs', 'inputs / groups', 'height', 'width'];
  const evenStride = strides[0] === strides[1] && Math.max(...dilations) === 1 ? strides[0] : 0;
  const weights = new Weights(weight, options, { axes, groups, stride: evenStride }, owner);

  /** @param {Codes} input */
  function apply(input) {
    const [channels, ...sides] = checkImage(input.shape, `${owner}: the input`);
    if (channels !== weights.inputs) {
      throw mismatch(owner, `the input must have ${weights.inputs} channels, got the shape ${showBatch(input.shape)}`);
    }
    const convAxes = sides.map((from, axis) => {
      const [stride, padding, dilation] = [strides[axis], paddings[axis], dilations[axis]];
      const span = (weights.taps[axis] - 1) * dilation + 1;
      if (from + 2 * padding < span) {
        const least = `a ${axis ? 'width' : 'height'} of at least ${span - 2 * padding}`;
        throw mismatch(owner, `the input must have ${least}, got the shape ${showBatch(input.shape)}`);
      }
      return { from, to: Math.floor((from + 2 * padding - span) / stride) + 1, stride, padding, dilation };
    });
    const shape = checkImage([weights.outputs, convAxes[0].to, convAxes[1].to], `${owner}: the result`);
    return { shape, encoding: weights.encodingFor(input.encoding), weights, convAxes };
  }
  return { weights, apply };
}

/**
 * @param {unknown} weight
 * @param {Options} options
 * @param {string} owner
 * @returns {LayerDefinition}
 */
export function defineLinear(weight, options, owner) {
  const weights = new Weights(weight, options, { axes: ['outputs', 'inputs'], groups: 1, stride: 1 }, owner);

  /** @param {Codes} input */
  function apply(input) {
    if (input.shape.at(-1) !== weights.inputs) {
      throw mismatch(owner, `the input must have the shape [N, ..., ${weights.inputs}], got ${showBatch(input.shape)}`);
    }
    const rows = input.shape.slice(0, -1);
    const shape = checkSample([...rows, weights.outputs], `${owner}: the result`);
    // The kernel takes the rows as one line of pixels.
    const convAxes = [1, countOf(rows)].map((size) => ({ from: size, to: size, stride: 1, padding: 0, dilation: 1 }));
    return { shape, encoding: weights.encodingFor(input.encoding), weights, convAxes };
  }
  return { weights, apply };
}

// ---- Weights

/** @typedef {Record<'scales' | 'zeroPoints' | 'biases', Float64Array> & { data: Uint8Array | Int8Array }} Unpacked */

/** @type {(value: unknown, subject: string) => number} */
function checkBias(value, subject) {
  if (typeof value !== 'number') throw mustBe(subject, 'a number', value);
  if (!Number.isFinite(Math.fround(value))) throw mustBe(subject, 'a finite float32', value, 'EMBAG_NOT_FINITE');
  return value;
}

/** @type {(bias: unknown, outputs: number, owner: string) => Float64Array} */
export const checkBiases = (bias, outputs, owner) =>
  bias === undefined ? allocate(Float64Array, outputs) : checkEach(bias, outputs, `${owner}: bias`, checkBias);

/** The weights, biases and scales of a layer on codes: checked when made, and copied into wasm memory by `fill`. */
class Weights {
  /** The packed weights, their scales and the biases. @type {Block[]} */
  blocks = [];
  #owner;
  /** @type {Unpacked | undefined} */
  #unpacked;
  #belongsToModel;
  #scaleRange = [Infinity, 0];
  #output;

  /**
   * @param {unknown} weight
   * @param {Options} options
   * @param {{ axes: string[], groups: number, stride: number }} form
   * @param {string} owner
   */
  constructor(weight, options, { axes, groups, stride }, owner) {
    const tensor = checkCodes(weight, `${owner}: weight`);
    const { data, shape, dtype } = tensor;
    if (dtype !== 'qint8') throw mustBe(`${owner}: weight.data`, 'an Int8Array (qint8)', data);
    if (shape.length !== axes.length || shape[0] === 0) {
      throw mismatch(owner, `weight.shape must be ${showShape(axes)}, got ${showShape(shape)}`);
    }
    checkLimit(data.length, MAX_WEIGHTS, `${owner}: weight`, 'values');
    const [outputs, inputs, height = 1, width = 1] = shape;
    if (outputs % groups) throw mustBe(`${owner}: groups`, `a divisor of the ${outputs} output channels`, groups);

    const { scales, zeroPoints } = checkChannelParams(tensor, outputs, dtype, `${owner}: weight.`);
    const biases = checkBiases(options.bias, outputs, owner);
    let largestWeight = 0;
    for (let i = 0; i < outputs; i++) {
      largestWeight = Math.max(largestWeight, 127 - zeroPoints[i], zeroPoints[i] + 128);
      this.#scaleRange[0] = Math.min(this.#scaleRange[0], scales[i]);
      this.#scaleRange[1] = Math.max(this.#scaleRange[1], scales[i]);
    }

    this.#owner = owner;
    this.#belongsToModel = /** @type {{ isOwn?: boolean }} */ (weight).isOwn === true;
    this.#unpacked = { data, scales, zeroPoints, biases };
    this.inputs = inputs * groups;
    this.outputs = outputs;
    this.taps = [height, width];
    const isLinear = axes.length === 2;
    this.filter = { groups, outputs: outputs / groups, inputs, height, width, stride, isLinear, largestWeight };
    /** @param {string} kernel */
    const ask = (kernel) => heap.withBlock(0, (block) => kernelsAt(block).call(kernel, writeFilter, this.filter));
    this.scratchBytes = ask('scratchBytes');
    this.sizes = [ask('packedBytes'), 4 * outputs, 4 * outputs];
    checkBytes(sum(this.sizes), owner);
    this.#output = {
      scale: checkScale(options.scale, `${owner}: scale`),
      zeroPoint: checkInteger(options.zeroPoint, -128, 255, `${owner}: zeroPoint`),
      relu: checkFlag(options.relu, `${owner}: relu`),
    };
  }

  /** The result has the dtype of the input, which is known only now. @param {Encoding} input */
  encodingFor({ dtype, scale: inputScale }) {
    const { scale: outputScale, relu } = this.#output;
    // The kernel multiplies and divides the three scales, and what comes out must be a scale too.
    for (const scale of this.#scaleRange) {
      if (isScale(inputScale * scale) && isScale((inputScale * scale) / outputScale)) continue;
      const rule = `input scale · weight.scale, and that ÷ scale, must be from ${MIN_SCALE} to ${MAX_SCALE}`;
      throw mismatch(this.#owner, `${rule}, got ${inputScale} · ${scale} ÷ ${outputScale}`);
    }
    return checkEncoding(this.#output, dtype, `${this.#owner}: for a ${dtype} input, `, relu);
  }

  /**
   * Packs the weights into their blocks. A model's can be packed again. A caller's are dropped, since they may change.
   * @param {Block[]} blocks
   */
  fill(blocks) {
    const { data, scales, zeroPoints, biases } = /** @type {Unpacked} */ (this.#unpacked);
    if (!this.#belongsToModel) this.#unpacked = undefined;
    const [packed, scaleBlock, biasBlock] = blocks;
    write(scaleBlock, 'float32', scales);
    write(biasBlock, 'float32', biases);
    // The kernel needs the codes in its own memory, and the weights' may have no room for them.
    const work = heap.allocate([this.sizes[0], data.length, 4 * this.outputs]);
    write(work[1], 'qint8', data);
    write(work[2], 'int32', zeroPoints);
    const [target, codes, points] = work.map(({ address }) => address);
    const job = { codes, zeroPoints: points, packed: target, filter: this.filter };
    const fault = kernelsAt(work[0]).run('pack', writePacking, job);
    packed.bytes().set(work[0].bytes(0, this.sizes[0]));
    for (const block of work) heap.free(block);
    if (fault) {
      const rule = `in each output channel, the sum of |code − zeroPoint| must be at most ${Math.floor(2 ** 31 / 255)}`;
      throw new EmbagError('EMBAG_LIMIT', `${this.#owner}: weight could overflow the int32 sums: ${rule}`);
    }
  }
}
