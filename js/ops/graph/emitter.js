// Where each value lies while nodes are lowered, and the steps so far.
import * as abi from '../../../generated/ops.js';
import { isRecord } from '../../arguments.js';
import { Buffer, List, newReader, step } from '../program.js';
import { countOf } from '../tensors.js';
import { unreshaped } from './ir.js';

/** @import { Writer } from '../../wasm/instance.js' */
/** @import { Step } from '../program.js' */
/** @import { StaticData, Workspace } from '../workspace.js' */
/** @import { InputForm, Node } from './ir.js' */

// ---- Views. Reshaping, permuting, slicing and expanding only make a new one.

/** @param {Node['dtype']} dtype */
export function bytesOf(dtype) {
  if (dtype === 'quint8' || dtype === 'qint8') return 1;
  return dtype === 'int64' ? 8 : 4;
}

/** The strides of a contiguous tensor. @param {number[]} shape */
const stridesOf = (shape) => shape.map((_, axis) => countOf(shape.slice(axis + 1)));

/**
 * The stride that steps through some axes as if they were one, if there is any.
 * @param {number[]} shape
 * @param {number[]} strides
 */
export function coalescedStride(shape, strides) {
  const axes = [...shape.keys()].filter((axis) => shape[axis] > 1);
  const isEven = axes.every((axis, i) => i === 0 || strides[axes[i - 1]] === strides[axis] * shape[axis]);
  if (!isEven) return undefined;
  return axes.length > 0 ? strides[axes[axes.length - 1]] : 1;
}

/**
 * Offsets and strides count elements. `sample` is the stride from one sample, or one value of a list, to the next.
 * @typedef {{ storage: Buffer | StaticData, offset?: number, sample?: number, shape: number[], strides?: number[],
 *   dtype?: Node['dtype'], isShared?: boolean, list?: List }} ViewFields
 */

/** In a job, a view stands for the address of its first element. */
export class View {
  /** The defaults are those of constant floats. @param {ViewFields} fields */
  constructor({ storage, offset = 0, sample = 0, shape, strides, dtype = 'float32', isShared = true, list }) {
    this.storage = storage;
    this.offset = offset;
    this.sample = sample;
    this.shape = shape;
    this.strides = strides ?? stridesOf(shape);
    this.dtype = dtype;
    this.isShared = isShared;
    this.list = list;
  }

  valueOf() {
    const { address } = this.storage instanceof Buffer ? this.storage : this.storage.blocks[0];
    return address + this.offset * bytesOf(this.dtype);
  }

  /** Whether each sample is contiguous. */
  get isContiguous() {
    return coalescedStride(this.shape, this.strides) === 1;
  }

  /** As a job's Tensor, if it is contiguous. */
  asTensor() {
    return { data: this, stride: this.sample };
  }

  /** As a job's FloatRows. @param {number} row the stride from one to the next */
  asRows(row) {
    return { data: this, sample: this.sample, row };
  }

  /**
   * The same storage in another shape, which is contiguous unless it has strides.
   * @param {number[]} shape
   * @param {number[]} [strides]
   */
  withShape(shape, strides, offset = this.offset) {
    return new View({ ...this, shape, strides, offset });
  }

  /** PyTorch's `view`: the same elements in another shape, unless no strides give that. @param {number[]} shape */
  viewAs(shape) {
    const own = this.shape.flatMap((size, axis) => (size > 1 ? [{ size, stride: this.strides[axis] }] : []));
    const strides = [];
    // From the last, each new axis takes its size out of a run of evenly spaced elements, which old axes lengthen.
    let run = { size: 1, stride: 1 };
    for (let axis = shape.length - 1; axis >= 0; axis--) {
      while (run.size % shape[axis]) {
        const next = /** @type {typeof run} */ (own.pop());
        if (run.size > 1 && next.stride !== run.size * run.stride) return undefined;
        run = run.size > 1 ? { size: run.size * next.size, stride: run.stride } : next;
      }
      strides[axis] = run.stride;
      run = { size: run.size / shape[axis], stride: run.stride * shape[axis] };
    }
    return this.withShape(shape, strides);
  }

  /** @param {number[]} shape */
  expand(shape) {
    const added = shape.length - this.shape.length;
    const strides = shape.map((_, axis) => (this.shape[axis - added] > 1 ? this.strides[axis - added] : 0));
    return this.withShape(shape, strides);
  }

  /** @param {number[]} axes */
  permute(axes) {
    const inOrder = (/** @type {number[]} */ list) => axes.map((axis) => list[axis]);
    return this.withShape(inOrder(this.shape), inOrder(this.strides));
  }

  /**
   * A part of one axis, whose size the new shape gives.
   * @param {{ shape: number[], axis?: number, start?: number, step?: number }} part
   */
  slice({ shape, axis = 0, start = 0, step = 1 }) {
    const strides = this.strides.map((stride, i) => (i === axis && shape[i] > 1 ? stride * step : stride));
    return this.withShape(shape, strides, this.offset + start * this.strides[axis]);
  }
}

// ---- Steps

/** All that the views in a job lie in. @param {object} job @param {Step['uses']} found */
function storagesIn(job, found = []) {
  for (const field of Object.values(job)) {
    if (field instanceof View) found.push(field.storage);
    else if (isRecord(field)) storagesIn(field, found);
  }
  return found;
}

/**
 * A Mapping's sizes and strides. Axes that every view steps through evenly are coalesced, so that inner loops are long.
 * @param {View} target
 * @param {View[]} operands
 */
function mappingOf(target, operands) {
  const views = [target, ...operands.map((view) => view.expand(target.shape))];
  const sizes = [1];
  const strides = views.map(({ sample }) => [sample]);
  const hasOneSample = target.isShared && !target.list;
  for (const [axis, size] of target.shape.entries()) {
    if (size === 1) continue;
    const last = sizes.length - 1;
    const replacesBatch = hasOneSample && sizes[last] === 1;
    const continuesLast = views.every((view, i) => strides[i][last] === view.strides[axis] * size);
    if (replacesBatch || continuesLast) sizes[last] *= size;
    else sizes.push(size);
    for (const [i, view] of views.entries()) strides[i][sizes.length - 1] = view.strides[axis];
  }
  const [result, a, b = a, c = a] = views.map((view, i) => {
    return { data: view, strides: strides[i].map((stride) => stride * bytesOf(view.dtype)) };
  });
  return { rank: sizes.length, sizes, target: result, a, b, c };
}

/**
 * @typedef {object} PlanOptions
 * @property {(input: Node) => InputForm} formOf
 * @property {Map<string, StaticData>} packed the weights and biases of products, which a graph's plans share
 * @property {Workspace} workspace the one that the program is linked in
 * @property {boolean} inFloat32
 * @property {boolean} allowsNan
 */

/** These can write their results with any stride between samples. */
const CAN_BE_PLACED = ['product', 'matmul', 'embedding', 'bag', 'scores', 'sum', 'max', 'select', 'take', 'concat'];

/** @param {Node['dtype']} dtype */
function copyFormula(dtype) {
  if (dtype === 'int64') return abi.Formula.INTEGER_COPY;
  return bytesOf(dtype) === 1 ? abi.Formula.COPY_BYTE : abi.Formula.COPY;
}

/** What the lowerings of all nodes share. It knows where each value lies, and collects the steps. */
export class Emitter {
  /** The steps that run once. @type {Step[]} */
  shared = [];
  /** Those that run on each piece of the batch. @type {Step[]} */
  each = [];
  /** By their numbers in a request. @type {Map<number, List>} */
  lists = new Map();
  /** The tables that steps read, by the numbers that their jobs give them. @type {Node[]} */
  tables = [];
  /** @type {Map<Node, View>} */
  views = new Map();
  /** Images of codes that lie channels-last. @type {Map<Node, View>} */
  channelsLast = new Map();
  /**
   * The concatenation that each of these is to be written into, and where.
   * @type {Map<Node, { whole: Node, offset: number }>}
   */
  #places = new Map();
  /** The buffers of nodes that are not placed in another. @type {Map<Node, View>} */
  #targets = new Map();
  /** Keys that come in one array have one reader. @type {Map<unknown, Buffer>} */
  #readers = new Map();
  #lower;

  /**
   * @param {Node[]} nodes
   * @param {PlanOptions} options
   * @param {(emitter: Emitter, node: Node) => View} lower emits a node's steps, and gives where it then lies
   */
  constructor(nodes, options, lower) {
    this.options = options;
    this.#lower = lower;
    for (const whole of nodes) if (whole.op === 'concat') this.#placeParts(whole);
  }

  /** Where a node lies. It is lowered first, if it has not been. @param {Node} node @returns {View} */
  read(node) {
    const view = this.views.get(node) ?? this.#lower(this, node);
    this.views.set(node, view);
    return view;
  }

  /** A new buffer for values of this form. @param {Pick<ViewFields, 'shape' | 'dtype' | 'isShared' | 'list'>} form */
  newView({ shape, dtype = 'float32', isShared = false, list }) {
    const count = countOf(shape);
    const storage = new Buffer(bytesOf(dtype) * (list ? abi.MAX_LIST_VALUES : count), !isShared && !list);
    const sample = isShared && !list ? 0 : count;
    return new View({ storage, sample, shape, dtype, isShared, list });
  }

  /** Where a node's step is to write: its part of a concatenation, or else a new buffer. @param {Node} node */
  target(node) {
    // A chain of concatenations may be too long for recursion.
    let [root, offset] = [node, 0];
    for (let place = this.#places.get(root); place; place = this.#places.get(root)) {
      root = place.whole;
      offset += place.offset;
    }
    const whole = this.#targets.get(root) ?? this.newView({ ...root, list: this.listOf(root) });
    this.#targets.set(root, whole);
    return whole.withShape(node.shape, undefined, offset);
  }

  /** The list that divides a node's values, if it has one. @param {Node} node */
  listOf(node) {
    const { list: source } = node;
    if (source === undefined) return undefined;
    if (!this.lists.has(source)) {
      const group = node.op === 'key' && node.isJoined ? node.jagged : source;
      const reader = this.#readers.get(group) ?? newReader();
      this.#readers.set(group, reader);
      this.lists.set(source, new List(reader, source, Boolean(node.isShared)));
    }
    return this.lists.get(source);
  }

  /**
   * Adds a step, and returns its target.
   * @param {Node} node
   * @param {View} target
   * @param {Step} made
   */
  add(node, target, made) {
    (target.isShared ? this.shared : this.each).push({ ...made, list: target.list, node });
    return target;
  }

  /**
   * Adds the step of a job that has views for its addresses, and returns its target.
   * @template {object} Job
   * @param {Node} node
   * @param {View} target
   * @param {number} kernel
   * @param {Writer<Job>} write
   * @param {Job} job
   */
  emit(node, target, kernel, write, job) {
    return this.add(node, target, step(kernel, write, job, storagesIn(job)));
  }

  /**
   * Adds an element-wise step.
   * @param {Node} node
   * @param {number} formula
   * @param {View} target
   * @param {View[]} operands
   */
  map(node, formula, target, operands) {
    return this.emit(node, target, abi.Kernel.MAP, abi.writeMapping, { formula, ...mappingOf(target, operands) });
  }

  /**
   * @param {Node} node
   * @param {View} source
   * @param {View} target
   */
  copy(node, source, target = this.newView(source)) {
    return this.map(node, copyFormula(source.dtype), target, [source]);
  }

  /** The node with each sample contiguous, which may take a copy. @param {Node} node */
  contiguous(node, view = this.read(node)) {
    return view.isContiguous ? view : this.copy(node, view);
  }

  /**
   * The node as a buffer of its own, with one sample after another.
   * @param {Node} node
   * @param {boolean | undefined} isShared false to have a shared value repeated for each sample
   * @returns {View & { storage: Buffer }}
   */
  whole(node, isShared = node.isShared, view = this.read(node)) {
    const hasWantedStride = view.isShared ? isShared : view.sample === countOf(view.shape);
    const isWhole = hasWantedStride && view.offset === 0 && view.storage instanceof Buffer && view.isContiguous;
    return /** @type {any} */ (isWhole ? view : this.copy(node, view, this.newView({ ...view, isShared })));
  }

  /** Has the parts of a concatenation write straight into it, where they can. @param {Node} whole */
  #placeParts(whole) {
    if (countOf(whole.shape.slice(0, whole.axis)) !== 1) return;
    let offset = 0;
    for (const input of whole.inputs) {
      const part = unreshaped(input);
      const isFree = !this.#places.has(part) && part.isShared === whole.isShared;
      if (isFree && (part.isElementwise || CAN_BE_PLACED.includes(part.op))) this.#places.set(part, { whole, offset });
      offset += countOf(part.shape);
    }
  }
}
