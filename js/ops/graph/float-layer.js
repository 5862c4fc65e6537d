// The weights of a linear layer on floats.
import { Type } from '../../../generated/bridge.js';
import { GRAPH_SLACK, MOST_DENSE_INPUTS, WeightForm, writeWeightPacking } from '../../../generated/ops.js';
import { allocate, checkInteger, checkLimit, isRecord, typedArrayName } from '../../arguments.js';
import { mustBe } from '../../errors.js';
import { heap } from '../../wasm/heap.js';
import { hostArray } from '../../wasm/instance.js';
import { checkChannelParams, checkEach, checkScale } from '../encodings.js';
import { dequantize } from '../functions.js';
import { kernelsAt } from '../kernels.js';
import { MOST_CHANNELS, MOST_WEIGHTS } from '../limits.js';
import { checkLength, checkShape, showShape } from '../tensors.js';
import { checkBias } from '../weights.js';
import { sum } from '../workspace.js';

/** @import { Resident } from '../workspace.js' */

/** An int8 layer's inputs have seven bits, which every processor's 8-bit dot product takes exactly. */
const GREATEST_INPUT_CODE = 127;

/** @param {Float32Array | Float64Array} data */
const floatArray = (data) => hostArray(Type.F32, data.length, data);

/** Values that a kernel reads as they are. @param {ArrayBufferView} data @returns {Resident} */
export function constantResident({ buffer, byteOffset, byteLength }) {
  const bytes = new Uint8Array(buffer, byteOffset, byteLength);
  return { sizes: [byteLength + GRAPH_SLACK], blocks: [], fill: ([block]) => block.bytes().set(bytes) };
}

/**
 * Neighbouring inputs of a product. Their weights are the sum of some of the layer's: `sources` has the first column and
 * the sign of each.
 * @typedef {{ width: number, sources: number[][] }} Stretch
 */

/** As WeightPacking takes them. @param {Stretch[]} stretches */
function columnsOf(stretches) {
  const columns = [];
  let input = 0;
  for (const { width, sources } of stretches) {
    for (const [start, sign] of sources) for (let i = 0; i < width; i++) columns.push(start + i, input + i, sign);
    input += width;
  }
  return Int32Array.from(columns);
}

export class FloatLayer {
  #owner;
  /** [outputs][inputs]. In an int8 layer they are whole, and `units` has their scales. */
  #weights;
  /** @type {{ multipliers: Float64Array, units: Float64Array, least: number, greatest: number } | undefined} */
  int8;

  /**
   * @param {Record<string, any>} given the node's fields, with names looked up
   * @param {string} owner
   */
  constructor({ weight, bias, inputScale, inputZeroPoint, inputGain }, owner) {
    if (!isRecord(weight)) throw mustBe(`${owner}: weight`, 'a tensor { data, shape }', weight);
    const shape = checkShape(weight.shape, `${owner}: weight.shape`);
    if (shape.length !== 2 || shape[0] === 0)
      throw mustBe(`${owner}: weight.shape`, '[outputs, inputs]', showShape(shape));
    this.outputs = checkLimit(shape[0], MOST_CHANNELS, `${owner}: weight`, 'outputs');
    this.inputs = checkLimit(shape[1], MOST_DENSE_INPUTS, `${owner}: weight`, 'inputs');
    checkLimit(shape[0] * shape[1], MOST_WEIGHTS, `${owner}: weight`, 'values');
    const { data } = weight;
    const kind = typedArrayName(data);
    const isInt8 = (inputScale ?? inputZeroPoint ?? inputGain) !== undefined;
    if (kind !== 'Int8Array' && (isInt8 || !kind?.startsWith('Float'))) {
      throw mustBe(
        `${owner}: weight.data`,
        isInt8 ? 'an Int8Array, since there is an inputScale' : 'floats or an Int8Array',
        data,
      );
    }
    checkLength(data, shape, `${owner}: weight.data`);
    this.#owner = owner;
    const biases = bias === undefined ? this.outputs : checkEach(bias, this.outputs, `${owner}: bias`, checkBias);
    this.biases = allocate(Float32Array, /** @type {any} */ (biases));

    if (kind !== 'Int8Array') {
      // The layer is packed anew for requests of a new form, when the caller's array may have changed.
      const copy = weight.isOwn ? data : allocate(Float32Array, data);
      this.#weights = () => copy;
      return;
    }
    const { scale, zeroPoint = 0 } = weight;
    const { scales, zeroPoints } = checkChannelParams({ scale, zeroPoint }, this.outputs, 'qint8', `${owner}: weight.`);
    const codes = { data: weight.isOwn ? data : allocate(Int8Array, data), shape };
    this.#weights = () => dequantize({ ...codes, scale: isInt8 ? 1 : scales, zeroPoint: Int32Array.from(zeroPoints) });
    if (!isInt8) return;
    if (zeroPoints.some((point) => point !== 0)) {
      throw mustBe(`${owner}: weight.zeroPoint`, '0, since there is an inputScale', zeroPoint);
    }
    const step = checkScale(inputScale, `${owner}: inputScale`);
    const gains =
      inputGain === undefined
        ? new Float64Array(this.inputs).fill(1)
        : checkEach(inputGain, this.inputs, `${owner}: inputGain`, checkScale);
    const zero = checkInteger(inputZeroPoint, 0, GREATEST_INPUT_CODE, `${owner}: inputZeroPoint`);
    this.int8 = {
      multipliers: gains.map((gain) => gain / step),
      units: scales.map((scale) => scale * step),
      least: -zero,
      greatest: GREATEST_INPUT_CODE - zero,
    };
  }

  /** The weights as floats. Those of an int8 layer are in its units. @returns {Float32Array} */
  get weights() {
    return this.#weights();
  }

  /**
   * Some columns of the weights, for a kernel.
   * @param {number} form a WeightForm
   * @param {Stretch[]} stretches
   * @param {Float32Array} [scales] a factor for each output
   * @returns {Resident}
   */
  pack(form, stretches, scales) {
    const chosen = columnsOf(stretches);
    const inputs = sum(stretches.map(({ width }) => width));
    const columns = hostArray(Type.I32, chosen.length, chosen);
    const job = { form, columns, scales: scales && floatArray(scales), inputs, outputs: this.outputs, packed: 0 };
    const bytes = heap.withBlock(0, (block) => kernelsAt(block).call('packedWeightBytes', writeWeightPacking, job));
    /** @type {Resident['fill']} */
    const fill = ([block]) => {
      const { weights, int8 } = this;
      const own = form === WeightForm.FOR_INT8_DENSE &&
        int8 && { multipliers: floatArray(int8.multipliers), units: floatArray(int8.units) };
      const fault = kernelsAt(block).run('packWeights', writeWeightPacking, {
        ...job,
        ...own,
        weights: floatArray(weights),
        packed: block.address,
      });
      if (!fault) return;
      const { position } = fault;
      throw mustBe(
        `${this.#owner}: weight.data[${position}]`,
        'a finite float32',
        weights[position],
        'EMBAG_NOT_FINITE',
        { position },
      );
    };
    return { sizes: [bytes + GRAPH_SLACK], blocks: [], fill };
  }
}
