// The planner's second half: what the lowerings of all nodes share. It knows where each value lies, and collects steps.
import * as abi from '../../../generated/ops.js';
import { step } from '../code-steps.js';
import { Buffer, List, newReader } from '../program.js';
import { countOf } from '../tensors.js';
import { unreshaped } from './node.js';
import { bytesOf, isCompact, mappingOf, reshape, stridesOf } from './views.js';

/** @import { Step } from '../program.js' */
/** @import { Resident } from '../workspace.js' */
/** @import { Node } from './node.js' */
/** @import { View } from './views.js' */

/**
 * What a plan must know of a request. `isJoined` says that a key comes in one array with the others of its input.
 * `packed` gives the one resident for a layer and a key, made by `pack` if it is new.
 * @typedef {object} Setting
 * @property {(input: Node) => boolean} isShared
 * @property {(key: Node) => boolean} hasWeights
 * @property {(key: Node) => boolean} isJoined
 * @property {(layer: object, key: string, pack: () => Resident) => Resident} packed
 * @property {() => unknown} arena the memory that the program is linked in
 * @property {boolean} inFloat32
 * @property {boolean} allowsNan
 */

/** These can write their results with any stride between samples. */
const CAN_BE_PLACED = ['product', 'matmul', 'embedding', 'bag', 'scores', 'sum', 'max', 'select', 'take', 'concat'];

/** @param {Node['dtype']} dtype */
const copyFormula = (dtype) =>
  dtype === 'int64' ? abi.Formula.INTEGER_COPY : bytesOf(dtype) === 1 ? abi.Formula.COPY_BYTE : abi.Formula.COPY;

export class Emitter {
  /** @type {(Step & { node: Node })[]} */
  shared = [];
  /** @type {(Step & { node: Node })[]} */
  each = [];
  /** By their numbers in a request. @type {Map<number, List>} */
  lists = new Map();
  /** The tables that steps read, by the numbers that their jobs give them. @type {Node[]} */
  tables = [];
  /** @type {Map<Node, View>} */
  views = new Map();
  /** Images of codes that lie channels-last. @type {Map<Node, View>} */
  pixels = new Map();
  /** The concatenation that each of these is to be written into, and where. @type {Map<Node, { whole: Node, offset: number }>} */
  #places = new Map();
  /** @type {Map<Node, View>} */
  #targets = new Map();
  /** @type {Map<unknown, Buffer>} */
  #readers = new Map();
  #lower;

  /**
   * @param {Node[]} nodes
   * @param {Setting} setting
   * @param {(to: Emitter, node: Node) => View | undefined} lower emits a node's steps, and gives where it then lies
   */
  constructor(nodes, setting, lower) {
    this.setting = setting;
    this.#lower = lower;
    for (const whole of nodes) if (whole.op === 'concat') this.#placeParts(whole);
  }

  /** Where a node lies, after its steps if it has none yet. @param {Node} node @returns {View} */
  read(node) {
    const view = this.views.get(node) ?? /** @type {View} */ (this.#lower(this, node));
    this.views.set(node, view);
    return view;
  }

  /** A new buffer for values of this form. @param {Pick<View, 'shape' | 'dtype' | 'list'> & { isShared?: boolean }} form @returns {View} */
  newView({ shape, dtype, isShared = false, list }) {
    const count = countOf(shape);
    const home = new Buffer(bytesOf(dtype) * (list ? abi.MOST_LIST_VALUES : count), !isShared && !list);
    return {
      home,
      offset: 0,
      sample: isShared && !list ? 0 : count,
      shape,
      strides: stridesOf(shape),
      dtype,
      isShared,
      list,
    };
  }

  /** Where a node's step is to write: its part of a concatenation, or else a new buffer. @param {Node} node @returns {View} */
  target(node) {
    // A chain of concatenations may be too long for recursion.
    let [root, offset] = [node, 0];
    for (let place = this.#places.get(root); place; place = this.#places.get(root))
      [root, offset] = [place.whole, offset + place.offset];
    const whole = this.#targets.get(root) ?? this.newView({ ...root, list: this.listOf(root) });
    this.#targets.set(root, whole);
    return reshape({ ...whole, offset }, node.shape);
  }

  /** The list that divides a node's values, if it has one. @param {Node} node */
  listOf(node) {
    const { list: source } = node;
    if (source === undefined) return undefined;
    if (!this.lists.has(source)) {
      const group = node.op === 'key' && this.setting.isJoined(node) ? node.jagged : source;
      const reader = this.#readers.get(group) ?? newReader();
      this.#readers.set(group, reader);
      this.lists.set(source, new List(reader, source, Boolean(node.isShared)));
    }
    return this.lists.get(source);
  }

  /** @param {Node} node the one that it serves @param {View} target @param {Step} made */
  add(node, target, made) {
    (target.isShared ? this.shared : this.each).push({ ...made, list: target.list, node });
    return target;
  }

  /** @param {Node} node @param {number} formula @param {View} target @param {View[]} operands */
  map(node, formula, target, operands) {
    const uses = [target, ...operands].map(({ home }) => home);
    return this.add(
      node,
      target,
      step(abi.Kernel.MAP, abi.writeMapping, { formula, ...mappingOf(target, operands) }, uses),
    );
  }

  /** @param {Node} node @param {View} source @param {View} target */
  copy(node, source, target = this.newView(source)) {
    return this.map(node, copyFormula(source.dtype), target, [source]);
  }

  /** The node, with each sample in one piece. @param {Node} node */
  compact(node, view = this.read(node)) {
    return isCompact(view) ? view : this.copy(node, view);
  }

  /**
   * The node as a buffer of its own, with one sample after another.
   * @param {Node} node
   * @param {boolean | undefined} isShared false to have a shared value repeated for each sample
   * @returns {View & { home: Buffer }}
   */
  whole(node, isShared = node.isShared, view = this.read(node)) {
    const isEven = view.isShared ? isShared : view.sample === countOf(view.shape);
    const isWhole = isEven && view.offset === 0 && view.home instanceof Buffer && isCompact(view);
    return /** @type {any} */ (isWhole ? view : this.copy(node, view, this.newView({ ...view, isShared })));
  }

  /** @param {Node} whole */
  #placeParts(whole) {
    if (countOf(whole.shape.slice(0, whole.axis)) !== 1) return;
    let offset = 0;
    for (const input of whole.inputs) {
      const part = unreshaped(input);
      const isFree = !this.#places.has(part) && part.isShared === whole.isShared;
      if (isFree && (part.formula || CAN_BE_PLACED.includes(part.op))) this.#places.set(part, { whole, offset });
      offset += countOf(part.shape);
    }
  }
}
