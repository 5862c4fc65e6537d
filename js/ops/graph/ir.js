// The nodes that a graph is read into, and what the planner's rules are built from.
import { countOf, sameShape } from '../tensors.js';
import { staticDataOf } from '../workspace.js';

/** @import { Encoding } from '../tensors.js' */

/**
 * A value of a graph. Its shape is that of one sample. Each `op` has fields of its own besides.
 * @typedef {object} NodeBase
 * @property {string} op
 * @property {Node[]} inputs
 * @property {number[]} shape
 * @property {'float32' | 'int64' | 'int32' | 'quint8' | 'qint8' | 'offsets' | 'jagged'} dtype
 * @property {string} owner what messages call it
 * @property {Encoding} [encoding] if it holds codes
 * @property {number} [list] if it has a list of values for each sample: which of a request's lists divides them
 * @property {boolean} [isShared] set by the planner, if one sample stands for all
 * @property {boolean} [isRaw] set by the planner, if it holds raw features, which a layer must not round
 * @property {boolean} [isElementwise] whether one formula gives each of its elements from those of its inputs
 * @typedef {NodeBase & Record<string, any>} Node
 */

/**
 * Nodes in order, each after those that it reads, and the ones that are returned.
 * @typedef {{ nodes: Node[], outputs: Node[] }} Subgraph
 */

/**
 * What a plan must know of how a request gives an input: whether one sample stands for all and, for a key, whether it
 * has weights and comes in one array with the other keys.
 * @typedef {{ isShared: boolean, hasWeights?: boolean, isJoined?: boolean }} InputForm
 */

/**
 * A rewrite rule. It returns the node's replacement, or the node, and modifies nothing.
 * @callback Rule
 * @param {Node} node with its inputs already replaced
 * @param {(input: Node) => boolean} isReadOnce whether it has no other reader, so that fusing it saves its work
 * @param {Node} old the node as it was before this pass
 * @param {(old: Node) => Node} replacementOf an earlier node
 * @returns {Node}
 */

/**
 * A new node, of its first input's type.
 * @param {string} op
 * @param {Node[]} inputs
 * @param {number[]} shape
 * @param {Partial<Node>} [fields]
 * @returns {Node}
 */
export function newNode(op, inputs, shape, fields) {
  const [{ dtype, encoding, owner }] = inputs;
  return { op, inputs, shape, dtype, encoding, owner, isShared: inputs.every(({ isShared }) => isShared), ...fields };
}

/**
 * A constant vector.
 * @param {Float32Array | BigInt64Array} data
 * @param {string} owner
 * @returns {Node}
 */
export function constantNode(data, owner) {
  const dtype = data instanceof BigInt64Array ? 'int64' : 'float32';
  return {
    op: 'constant',
    inputs: [],
    shape: [data.length],
    dtype,
    owner,
    isShared: true,
    staticData: staticDataOf(data),
  };
}

/**
 * The shape with another size on one axis.
 * @param {number[]} shape
 * @param {number} axis
 * @param {number} size
 */
export const withSize = (shape, axis, size) => shape.map((old, i) => (i === axis ? size : old));

/** The node that holds a node's values, through any reshaping. @param {Node} node */
export function unreshaped(node) {
  while (node.op === 'reshape') [node] = node.inputs;
  return node;
}

/** The same values in another shape. @param {Node} node @param {number[]} shape */
export function reshaped(node, shape) {
  const source = unreshaped(node);
  return sameShape(source.shape, shape) ? source : newNode('reshape', [source], shape);
}

/** With axes of size 1 in front, as broadcasting adds them. @param {Node} node @param {number} rank */
export const withRank = (node, rank) =>
  node.shape.length === rank ? node : reshaped(node, [...new Array(rank - node.shape.length).fill(1), ...node.shape]);

/**
 * The node with its axes in another order. If only axes of size 1 move, that is a reshape.
 * @param {Node} node
 * @param {number[]} axes
 * @returns {Node}
 */
export function permuted(node, axes) {
  if (node.op === 'permute') {
    const composed = axes.map((axis) => node.axes[axis]);
    return permuted(node.inputs[0], composed);
  }
  const shape = axes.map((axis) => node.shape[axis]);
  const long = axes.filter((axis) => node.shape[axis] > 1);
  const keepsOrder = long.every((axis, i) => i === 0 || axis > long[i - 1]);
  return keepsOrder ? reshaped(node, shape) : newNode('permute', [node], shape, { axes });
}

/** @param {Node} node @param {number[]} shape */
export function expanded(node, shape) {
  return countOf(node.shape) === countOf(shape) ? reshaped(node, shape) : newNode('expand', [node], shape);
}

/** The nodes that these depend on, themselves included. @param {Node[]} nodes */
export function withAncestors(nodes) {
  const found = new Set(nodes);
  for (const { inputs } of found) for (const input of inputs) found.add(input);
  return found;
}

/** The nodes that the outputs need, in order. @param {Subgraph} subgraph */
export function liveNodes({ nodes, outputs }) {
  const needed = withAncestors(outputs);
  return nodes.filter((node) => needed.has(node));
}

/** How often each node's values are read, in any shape. @param {Node[]} live @param {Node[]} outputs */
function countReads(live, outputs) {
  /** @type {Map<Node, number>} */
  const reads = new Map();
  const count = (/** @type {Node} */ node, more = 1) => reads.set(node, (reads.get(node) ?? 0) + more);
  for (const output of outputs) count(output);
  for (const node of [...live].reverse()) {
    for (const input of node.inputs) count(input, node.op === 'reshape' ? reads.get(node) : 1);
  }
  return reads;
}

/**
 * Applies a rule to each live node in order, and gives a new subgraph.
 * @param {Subgraph} subgraph
 * @param {Rule} rule
 * @returns {Subgraph}
 */
export function rewrite(subgraph, rule) {
  const live = liveNodes(subgraph);
  const reads = countReads(live, subgraph.outputs);
  const isReadOnce = (/** @type {Node} */ node) => (reads.get(unreshaped(node)) ?? 1) === 1;
  /** @type {Map<Node, Node>} */
  const replacements = new Map();
  const replacementOf = (/** @type {Node} */ old) => /** @type {Node} */ (replacements.get(old));
  /** @type {Set<Node>} */
  const nodes = new Set();
  /** Adds a node, after any that the rule made for it to read. @param {Node} node */
  function add(node) {
    if (nodes.has(node)) return;
    node.inputs.forEach(add);
    nodes.add(node);
  }

  for (const old of live) {
    const node = rule({ ...old, inputs: old.inputs.map(replacementOf) }, isReadOnce, old, replacementOf);
    if (old.op !== 'reshape') {
      // The replacement inherits the old node's readers.
      const source = unreshaped(node);
      reads.set(source, Math.max(reads.get(source) ?? 0, Number(reads.get(old))));
    }
    replacements.set(old, node);
    add(node);
  }
  return { nodes: [...nodes], outputs: subgraph.outputs.map(replacementOf) };
}
