// The planner's first half: from a graph's nodes to the ones that are run. Each rewrite can be read alone.
import { WeightForm } from '../../../generated/ops.js';
import { countOf } from '../tensors.js';
import { reshaped, withAncestors } from './node.js';

/** @import { Node } from './node.js' */

/** Nodes in order, each after those that it reads, and the ones that are returned. @typedef {{ nodes: Node[], outputs: Node[] }} Flow */

/** With fewer outputs than this, rounding a layer's inputs costs more than it saves. */
export const FEWEST_FIXED_OUTPUTS = 8;
/** A longer row leaves each value so few steps that their rounding could pass the accuracy bound. */
const MOST_FIXED_INPUTS = 4096;
const DEEPEST_CONCAT = 8;
const MOST_PARTS = 256;
const TAKE_RELU = ['quantize', 'add', 'conv2d', 'linear'];

/**
 * A new flow, in which each node that is needed becomes what `change` gives. That gets a copy whose inputs are changed
 * already, and may `add` nodes to come before it.
 * @param {Flow} flow
 * @param {(node: Node, add: (node: Node) => Node, old: Node) => Node} change
 * @returns {Flow}
 */
function rewrite({ nodes, outputs }, change) {
  const needed = withAncestors(outputs);
  /** @type {Map<Node, Node>} */
  const changed = new Map();
  const changeOf = (/** @type {Node} */ node) => /** @type {Node} */ (changed.get(node));
  /** @type {Set<Node>} */
  const result = new Set();
  const add = (/** @type {Node} */ node) => result.add(node) && node;
  for (const node of nodes) {
    if (needed.has(node)) changed.set(node, add(change({ ...node, inputs: node.inputs.map(changeOf) }, add, node)));
  }
  return { nodes: [...result], outputs: outputs.map(changeOf) };
}

/**
 * Marks what depends only on constants and on inputs of one sample, and what is still raw features.
 * @param {Flow} flow
 * @param {(input: Node) => boolean} isShared
 */
export function mark(flow, isShared) {
  return rewrite(flow, (node) => {
    const isInput = node.op === 'input' || node.op === 'key';
    const isLearned = node.table || node.op === 'linear';
    node.isShared = isInput ? isShared(node) : node.inputs.every((input) => input.isShared);
    node.isRaw =
      node.dtype === 'float32' &&
      !isLearned &&
      (isInput || node.op === 'cast' || node.inputs.some((input) => input.isRaw));
    return node;
  });
}

/** The nodes whose columns, side by side, make this one's, if it is seen as `rows` rows. @param {Node} node @param {number} rows @returns {Node[]} */
function partsOf(node, rows, depth = 0) {
  const isJoined = node.op === 'reshape' || (node.op === 'concat' && countOf(node.shape.slice(0, node.axis)) === rows);
  if (!isJoined || depth === DEEPEST_CONCAT) return [node];
  const parts = node.inputs.flatMap((input) => partsOf(input, rows, depth + 1));
  return parts.length > MOST_PARTS ? [node] : parts;
}

/**
 * A layer's input columns in groups that are best multiplied apart, with the shared ones first.
 * @param {Node} node
 * @param {boolean} mayRound
 */
function groupColumns({ inputs: [input], layer }, mayRound) {
  const rows = countOf(input.shape) / layer.inputs;
  const parts = partsOf(input, rows).map((node) => ({ node, width: countOf(node.shape) / rows }));
  /** @type {{ parts: Node[], columns: number[], isExact: boolean }[]} */
  const groups = [true, false, true, false].map((isExact) => ({ parts: [], columns: [], isExact }));
  let column = 0;
  for (const { node, width } of parts) {
    // Raw features may differ little beside a large mean, as years do.
    const isExact = !layer.int8 && (!mayRound || node.isRaw);
    const group = groups[(node.isShared ? 0 : 2) + (isExact ? 0 : 1)];
    group.parts.push(reshaped(node, [rows, width]));
    for (let i = 0; i < width; i++) group.columns.push(column++);
  }
  return groups.filter((group) => group.parts.length > 0);
}

/**
 * Makes each linear layer on floats a chain of products, each of which adds to the one before. The part that reads
 * only the user's columns is then computed once.
 * @param {Flow} flow
 * @param {boolean} inFloat32
 */
export function splitLayers(flow, inFloat32) {
  return rewrite(flow, (node, add) => {
    const { layer, shape, dtype, owner } = node;
    if (!layer) return node;
    const mayRound = !inFloat32 && layer.outputs >= FEWEST_FIXED_OUTPUTS && layer.inputs <= MOST_FIXED_INPUTS;
    const groups = groupColumns(node, mayRound);
    const exactForm = layer.outputs < FEWEST_FIXED_OUTPUTS ? WeightForm.AS_ROWS : WeightForm.AS_COLUMNS;
    /** @type {Node[]} */
    let before = [];
    for (const { parts, columns, isExact } of groups) {
      const isShared = parts[0].isShared;
      let [source] = node.inputs;
      if (groups.length > 1) {
        parts.forEach(add);
        const joined = {
          op: 'concat',
          inputs: parts,
          axis: 1,
          shape: [parts[0].shape[0], columns.length],
          dtype,
          owner,
          isShared,
        };
        source = parts.length > 1 ? add(joined) : parts[0];
      }
      const form = isExact ? exactForm : layer.int8 ? WeightForm.FOR_INT8_DENSE : WeightForm.FOR_DENSE;
      const product = { op: 'product', inputs: [source, ...before], layer, index: node.index, columns, form };
      before = [add({ ...product, shape, dtype, owner, isShared })];
    }
    return before[0];
  });
}

/** Has the node before a ReLU apply it, unless something else reads that node. @param {Flow} flow */
export function fuseRelus(flow) {
  /** @type {Map<Node, number>} */
  const uses = new Map();
  for (const node of [...flow.outputs, ...[...withAncestors(flow.outputs)].flatMap(({ inputs }) => inputs)]) {
    uses.set(node, (uses.get(node) ?? 0) + 1);
  }
  return rewrite(flow, (node, _, old) => {
    const [input] = node.inputs;
    if (node.op !== 'relu' || uses.get(old.inputs[0]) !== 1 || old.inputs[0].op === 'relu') return node;
    if (input.op === 'product') return Object.assign(input, { relu: true });
    return input.encoding && TAKE_RELU.includes(input.op) ? Object.assign(input, { encoding: node.encoding }) : node;
  });
}
