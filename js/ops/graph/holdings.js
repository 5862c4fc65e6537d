// What a graph's nodes may name: the tables and the tensors of its model.
import { allocate, isRecord, typedArrayName } from '../../arguments.js';
import { EmbagError, mustBe, show, within } from '../../errors.js';
import { pick, widen } from '../../models/contents.js';
import { storeOf } from '../../tables/table.js';
import { checkShape } from '../tensors.js';

/** @import { Table, Tensor, TensorData } from '../../types/index.js' */
/** @import { FloatLayer } from './float-layer.js' */

export class Holdings {
  #tables;
  #tensors;
  /** Each tensor is widened once, however many nodes name it. @type {Map<string, TensorData>} */
  #data = new Map();
  /** By the fields that define them. @type {Map<string, FloatLayer>} */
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
    storeOf(table, `table ${show(name)}`);
    return { table, tableTitle: `table ${show(name)}` };
  }

  /** The data of the tensor that a value names, with floats as float32; or else the value. @param {any} value @param {string} owner */
  array(value, owner) {
    if (typeof value !== 'string') return value;
    const tensor = within(owner, () => pick(this.#tensors, value, 'tensor'));
    const isFloat = !/^([IU]\d|BOOL|F32)/.test(tensor.dtype);
    if (!this.#data.has(value))
      this.#data.set(value, isFloat ? within(owner, () => widen(value, tensor)) : tensor.data);
    return this.#data.get(value);
  }

  /** A `{ data, shape, scale, zeroPoint }` with its names looked up. @param {unknown} given @param {string} owner @returns {any} */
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
    const [, ...shape] = checkShape(
      Array.isArray(givenShape) ? [1, ...givenShape] : (givenShape ?? (isNumber ? [1] : [1, values.length])),
      `${owner}: shape`,
    );
    const array = /** @type {Float32ArrayConstructor} */ (dtype === 'int64' ? BigInt64Array : Float32Array);
    const convertsItself = kind !== undefined && kind.startsWith('Big') === (dtype === 'int64');
    const data = convertsItself
      ? allocate(array, values)
      : array.from(values, /** @type {any} */ (dtype === 'int64' ? BigInt : Number));
    return { data, shape, dtype };
  }
}
