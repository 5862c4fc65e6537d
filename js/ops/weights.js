import { writeFilter, writePacking } from '../../generated/ops.js';
import { allocate, checkLimit } from '../arguments.js';
import { EmbagError, mustBe } from '../errors.js';
import { heap } from '../wasm/heap.js';
import { checkChannelParams, checkEach, isScale } from './encodings.js';
import { kernelsAt, write } from './kernels.js';
import { checkBytes, GREATEST_SCALE, LEAST_SCALE, MOST_WEIGHTS } from './limits.js';
import { checkCodes, showShape } from './tensors.js';
import { sum } from './workspace.js';

/** @import { Block } from '../wasm/heap.js' */
/** @typedef {{ data: Uint8Array | Int8Array, scales: Float64Array, zeroPoints: Float64Array, biases: Float64Array }} Unpacked */

/** @type {(value: unknown, subject: string) => number} */
export function checkBias(value, subject) {
  if (typeof value !== 'number') throw mustBe(subject, 'a number', value);
  if (!Number.isFinite(Math.fround(value))) throw mustBe(subject, 'a finite float32', value, 'EMBAG_NOT_FINITE');
  return value;
}

/** The weights and biases of a layer: checked when made, and copied into wasm memory by `fill`. */
export class Weights {
  /** The packed weights, their scales and the biases. @type {Block[]} */
  blocks = [];
  #owner;
  /** @type {Unpacked | undefined} */
  #unpacked;
  #belongsToModel;
  #scaleRange = [Infinity, 0];

  /**
   * @param {unknown} weight
   * @param {unknown} bias
   * @param {{ axes: string[], groups: number, stride: number }} form
   * @param {string} owner
   */
  constructor(weight, bias, { axes, groups, stride }, owner) {
    const tensor = checkCodes(weight, `${owner}: weight`);
    const { data, shape, dtype } = tensor;
    if (dtype !== 'qint8') throw mustBe(`${owner}: weight.data`, 'an Int8Array (qint8)', data);
    if (shape.length !== axes.length || shape[0] === 0) {
      const message = `${owner}: weight.shape must be ${showShape(axes)}, got ${showShape(shape)}`;
      throw new EmbagError('EMBAG_ARGUMENT', message);
    }
    checkLimit(data.length, MOST_WEIGHTS, `${owner}: weight`, 'values');
    const [outputs, inputs, height = 1, width = 1] = shape;
    if (outputs % groups) throw mustBe(`${owner}: groups`, `a divisor of the ${outputs} output channels`, groups);

    const { scales, zeroPoints } = checkChannelParams(tensor, outputs, dtype, `${owner}: weight.`);
    const biases =
      bias === undefined ? allocate(Float64Array, outputs) : checkEach(bias, outputs, `${owner}: bias`, checkBias);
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
  }

  /**
   * The kernel multiplies and divides the three scales, and what comes out must be a scale too.
   * @param {number} inputScale
   * @param {number} outputScale
   */
  checkScales(inputScale, outputScale) {
    for (const scale of this.#scaleRange) {
      if (isScale(inputScale * scale) && isScale((inputScale * scale) / outputScale)) continue;
      const rule = `input scale · weight.scale, and that ÷ scale, must be from ${LEAST_SCALE} to ${GREATEST_SCALE}`;
      throw new EmbagError('EMBAG_ARGUMENT', `${this.#owner}: ${rule}, got ${inputScale} · ${scale} ÷ ${outputScale}`);
    }
  }

  /** A model's codes can be filled in again. A caller's are let go of, since they may change. @param {Block[]} blocks */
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
