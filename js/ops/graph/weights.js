// A graph's weights: finding them by name, and packing those of its linear layers.
import { Type } from '../../../generated/bridge.js';
import { GRAPH_SLACK, MAX_DENSE_INPUTS, writeWeightPacking } from '../../../generated/ops.js';
import { allocate, checkInteger, checkLimit, isRecord, typedArrayName } from '../../arguments.js';
import { EmbagError, mustBe, show, within } from '../../errors.js';
import { pick, widen } from '../../models/contents.js';
import { storeOf } from '../../tables/table.js';
import { heap } from '../../wasm/heap.js';
import { hostArray } from '../../wasm/instance.js';
import { dequantize } from '../functions.js';
import { kernelsAt } from '../kernels.js';
import { checkBiases } from '../operators.js';
import {
  checkChannelParams,
  checkEach,
  checkLength,
  checkScale,
  checkShape,
  MAX_CHANNELS,
  MAX_WEIGHTS,
  showShape,
} from '../tensors.js';
import { sum } from '../workspace.js';

/** @import { Table, Tensor, TensorData } from '../../types/index.js' */
/** @import { StaticData } from '../workspace.js' */

/** What a graph's nodes may name: the tables and the tensors of its model. */
export class StateDict {
  #tables;
  #tensors;
  /** Each tensor is widened once, however many nodes name it. @type {Map<string, TensorData>} */
  #widened = new Map();
  /** By the fields that define them, so that nodes with the same weights share one. @type {Map<string, FloatLayer>} */
  layers = new Map();

  /** @param {{ tables: ReadonlyMap<string, Table>, tensors: ReadonlyMap<string, Tensor> }} [contents] */
  constructor({ tables, tensors } = { tables: new Map(), tensors: new Map() }) {
    this.#tables = tables;
    this.#tensors = tensors;
  }

  /** @param {unknown} name @param {string} owner */
  table(name, owner) {
    if (typeof name !== 'string') throw mustBe(`${owner}: table`, 'the name of a table', name);
    const table = within(owner, () => pick(this.#tables, name, 'table'));
    const tableTitle = `table ${show(name)}`;
    // This throws if the table has been disposed of.
    storeOf(table, tableTitle);
    return { table, tableTitle };
  }

  /**
   * If the value is a name, the data of that tensor, with floats as float32. Otherwise the value.
   * @param {any} value
   * @param {string} owner
   */
  array(value, owner) {
    if (typeof value !== 'string') return value;
    const tensor = within(owner, () => pick(this.#tensors, value, 'tensor'));
    if (/^([IU]\d|BOOL|F32)/.test(tensor.dtype)) return tensor.data;
    const widened = this.#widened.get(value) ?? within(owner, () => widen(value, tensor));
    this.#widened.set(value, widened);
    return widened;
  }

  /**
   * A `{ data, shape, scale, zeroPoint }` with its names looked up.
   * @param {unknown} given
   * @param {string} owner
   * @returns {any}
   */
  tensor(given, owner) {
    if (!isRecord(given)) return given;
    const { data: name, shape } = given;
    const [data, scale, zeroPoint] = [name, given.scale, given.zeroPoint].map((value) => this.array(value, owner));
    if (typeof name !== 'string') return { data, shape, scale, zeroPoint, isOwn: false };
    if (shape !== undefined) throw new EmbagError('EMBAG_OPTION', `${owner}: a tensor that is named has its own shape`);
    return { data, shape: this.#tensors.get(name)?.shape, scale, zeroPoint, isOwn: true };
  }

  /**
   * A node's constant, as float32 or int64.
   * @param {Record<string, unknown>} node
   * @param {'float32' | 'int64' | undefined} wanted
   * @param {string} owner
   * @returns {{ data: Float32Array | BigInt64Array, shape: number[], dtype: 'float32' | 'int64' }}
   */
  constant(node, wanted, owner) {
    const { data: given, shape: givenShape } = this.tensor(node, owner);
    const isNumber = typeof given === 'number' && Number.isFinite(given);
    const kind = typedArrayName(given);
    if (!isNumber && !kind) throw mustBe(`${owner}: data`, "a finite number, a typed array or a tensor's name", given);
    const isBool = typeof node.data === 'string' && this.#tensors.get(node.data)?.dtype === 'BOOL';
    const holdsIntegers = isNumber ? Number.isSafeInteger(given) : !kind?.startsWith('Float');
    const dtype = wanted ?? (holdsIntegers && !isNumber && !isBool ? 'int64' : 'float32');
    if (dtype === 'int64' && !holdsIntegers) throw mustBe(`${owner}: data`, 'integers, for the dtype "int64"', given);

    const values = isNumber ? [given] : given;
    const sample = givenShape ?? (isNumber ? [] : [values.length]);
    const [, ...shape] = checkShape(Array.isArray(sample) ? [1, ...sample] : sample, `${owner}: shape`);
    const array = /** @type {Float32ArrayConstructor} */ (dtype === 'int64' ? BigInt64Array : Float32Array);
    const convertsItself = kind !== undefined && kind.startsWith('Big') === (dtype === 'int64');
    const data = convertsItself
      ? allocate(array, values)
      : array.from(values, /** @type {any} */ (dtype === 'int64' ? BigInt : Number));
    return { data, shape, dtype };
  }
}

/** An int8 layer's inputs have seven bits, which every processor's 8-bit dot product takes exactly. */
const MAX_INPUT_CODE = 127;

/** @param {Float32Array | Float64Array} data */
const floatArray = (data) => hostArray(Type.F32, data.length, data);

/**
 * Neighbouring inputs of a product, whose weights are a signed sum of ranges of the layer's columns.
 * @typedef {{ width: number, sources: { start: number, sign: number }[] }} ColumnRange
 */

/** As WeightPacking takes them. @param {ColumnRange[]} ranges */
function columnsOf(ranges) {
  const columns = [];
  let input = 0;
  for (const { width, sources } of ranges) {
    for (const { start, sign } of sources) for (let i = 0; i < width; i++) columns.push(start + i, input + i, sign);
    input += width;
  }
  return Int32Array.from(columns);
}

/** The weights of a linear layer whose inputs and results are floats. */
export class FloatLayer {
  /**
   * Gives the weights as floats, [outputs][inputs]. Those of an int8 layer are its codes, and `units` has their scales.
   * @type {() => Float32Array}
   */
  readWeights;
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
    this.outputs = checkLimit(shape[0], MAX_CHANNELS, `${owner}: weight`, 'outputs');
    this.inputs = checkLimit(shape[1], MAX_DENSE_INPUTS, `${owner}: weight`, 'inputs');
    checkLimit(shape[0] * shape[1], MAX_WEIGHTS, `${owner}: weight`, 'values');
    const { data } = weight;
    const kind = typedArrayName(data);
    const isInt8 = (inputScale ?? inputZeroPoint ?? inputGain) !== undefined;
    if (kind !== 'Int8Array' && (isInt8 || !kind?.startsWith('Float'))) {
      const expected = isInt8 ? 'an Int8Array, since there is an inputScale' : 'floats or an Int8Array';
      throw mustBe(`${owner}: weight.data`, expected, data);
    }
    checkLength(data, shape, `${owner}: weight.data`);
    /** The first node that has these weights. No other layer has that owner. */
    this.owner = owner;
    this.biases = allocate(Float32Array, /** @type {any} */ (checkBiases(bias, this.outputs, owner)));

    if (kind !== 'Int8Array') {
      // The layer is packed anew for requests of a new form, when the caller's array may have changed.
      const copy = weight.isOwn ? data : allocate(Float32Array, data);
      this.readWeights = () => copy;
      return;
    }
    const { scale, zeroPoint = 0 } = weight;
    const { scales, zeroPoints } = checkChannelParams({ scale, zeroPoint }, this.outputs, 'qint8', `${owner}: weight.`);
    const codes = { data: weight.isOwn ? data : allocate(Int8Array, data), shape };
    this.readWeights = () =>
      dequantize({ ...codes, scale: isInt8 ? 1 : scales, zeroPoint: Int32Array.from(zeroPoints) });
    if (!isInt8) return;
    if (zeroPoints.some((point) => point !== 0)) {
      throw mustBe(`${owner}: weight.zeroPoint`, '0, since there is an inputScale', zeroPoint);
    }
    const step = checkScale(inputScale, `${owner}: inputScale`);
    const gains =
      inputGain === undefined
        ? new Float64Array(this.inputs).fill(1)
        : checkEach(inputGain, this.inputs, `${owner}: inputGain`, checkScale);
    const zero = checkInteger(inputZeroPoint, 0, MAX_INPUT_CODE, `${owner}: inputZeroPoint`);
    this.int8 = {
      multipliers: gains.map((gain) => gain / step),
      units: scales.map((scale) => scale * step),
      least: -zero,
      greatest: MAX_INPUT_CODE - zero,
    };
  }

  /**
   * Some columns of the weights, for a kernel.
   * @param {number} form a WeightForm
   * @param {ColumnRange[]} ranges
   * @param {Float32Array} [scales] a factor for each output
   * @returns {StaticData}
   */
  pack(form, ranges, scales) {
    const chosen = columnsOf(ranges);
    const inputs = sum(ranges.map(({ width }) => width));
    const columns = hostArray(Type.I32, chosen.length, chosen);
    const job = { form, columns, scales: scales && floatArray(scales), inputs, outputs: this.outputs, packed: 0 };
    const bytes = heap.withBlock(0, (block) => kernelsAt(block).call('packedWeightBytes', writeWeightPacking, job));
    /** @type {StaticData['fill']} */
    const fill = ([block]) => {
      const { int8 } = this;
      const weights = this.readWeights();
      const own = int8 && { multipliers: floatArray(int8.multipliers), units: floatArray(int8.units) };
      const fault = kernelsAt(block).run('packWeights', writeWeightPacking, {
        ...job,
        ...own,
        weights: floatArray(weights),
        packed: block.address,
      });
      if (!fault) return;
      const { position } = fault;
      const subject = `${this.owner}: weight.data[${position}]`;
      throw mustBe(subject, 'a finite float32', weights[position], 'EMBAG_NOT_FINITE', { position });
    };
    return { sizes: [bytes + GRAPH_SLACK], blocks: [], fill };
  }
}
