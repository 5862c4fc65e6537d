// What the reader makes of a graph, and the planner works on.

/** @import { Encoding } from '../encodings.js' */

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
 * @typedef {NodeBase & Record<string, any>} Node
 */

/** The same values in another shape. @param {Node} node @param {number[]} shape @returns {Node} */
export function reshaped(node, shape) {
  const { dtype, encoding, owner, isShared } = node;
  return { op: 'reshape', inputs: [node], shape, dtype, encoding, owner, isShared };
}

/** The node that holds a node's values, through any reshaping. @param {Node} node */
export function unreshaped(node) {
  while (node.op === 'reshape') [node] = node.inputs;
  return node;
}

/** The nodes that these depend on, themselves included. @param {Node[]} nodes */
export function withAncestors(nodes) {
  const found = new Set(nodes);
  for (const { inputs } of found) for (const input of inputs) found.add(input);
  return found;
}
