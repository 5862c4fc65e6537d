// Pushes a slice or a take down through the nodes before it, so that they compute only the positions that it keeps. A
// sequence model often returns one position of its last layers. Lookups and integers are left whole, so that every id
// is still checked.
import { countOf } from '../tensors.js';
import { expanded, liveNodes, newNode, reshaped, rewrite, withSize } from './ir.js';

/** @import { Node, Subgraph } from './ir.js' */

/**
 * Says that only the positions that `picker`, a slice or a take, keeps are read on `axis`.
 * @typedef {{ picker: Node, axis: number }} Demand
 */

/** Each position on their other axes is computed apart. */
const OPS_ALONG_AN_AXIS = ['softmax', 'normalize', 'sum', 'max', 'concat', 'slice'];

/** How many positions it keeps. @param {Node} picker */
const picksOf = ({ shape, axis }) => shape[axis];

/** The indices of a take before they were broadcast along its other axes. @param {Node} take */
const indicesOf = ({ inputs: [, indices] }) => (indices.op === 'expand' ? indices.inputs[0] : indices);

/** Whether a node keeps only some positions of one axis, the same ones all along the others. @param {Node} node */
function isPicker(node) {
  const { op, inputs, shape, axis } = node;
  if ((op !== 'slice' && op !== 'take') || picksOf(node) >= inputs[0].shape[axis]) return false;
  if (op === 'slice') return true;
  const indices = indicesOf(node);
  const sizeOnAxis = indices.shape.at(axis - shape.length) ?? 1;
  return sizeOnAxis === picksOf(node) && countOf(indices.shape) === sizeOnAxis;
}

/**
 * For each input, the axis that maps position by position onto this axis of the node, or −1 if every position needs all
 * of that input. Nothing if the node cannot compute some positions alone.
 * @param {Node} node
 * @param {number} axis
 * @returns {number[] | undefined}
 */
function sourceAxes(node, axis) {
  const { op, inputs, shape } = node;
  if (node.dtype !== 'float32') return undefined;
  const fromEnd = axis - shape.length;
  if (node.isElementwise || op === 'expand') {
    return inputs.map((input) => (input.shape.at(fromEnd) === shape[axis] ? input.shape.length + fromEnd : -1));
  }
  if (op === 'permute') return [node.axes[axis]];
  if (op === 'linear') return fromEnd < -1 ? [axis] : undefined;
  if (op === 'matmul') return fromEnd === -2 ? [axis, -1] : undefined;
  if (op === 'reshape') {
    const [own, before] = [inputs[0].shape, countOf(shape.slice(0, axis))];
    const found = own.findIndex((size, i) => size === shape[axis] && countOf(own.slice(0, i)) === before);
    return found < 0 ? undefined : [found];
  }
  return OPS_ALONG_AN_AXIS.includes(op) && node.axis !== axis ? inputs.map(() => axis) : undefined;
}

/**
 * The axes of its inputs to push a demand on to, unless the node must be computed whole.
 * @param {Node} node
 * @param {Demand} demand
 */
function pushableAxes(node, { picker, axis }) {
  // What all samples share is computed once, which beats computing a part of it for each.
  if (node.isShared && picker.op === 'take' && !picker.inputs[1].isShared) return undefined;
  const axes = sourceAxes(node, axis);
  // The take must reach some input, or its indices would go unchecked.
  return axes?.some((own) => own >= 0) ? axes : undefined;
}

/**
 * Gives a node a demand if all its readers want the same positions, and it can compute those alone.
 * @param {Subgraph} subgraph
 */
function findDemands(subgraph) {
  /** Null stands for all positions. @type {Map<Node, Demand | null>} */
  const demands = new Map(subgraph.outputs.map((output) => [output, null]));
  for (const node of liveNodes(subgraph).reverse()) {
    let demand = demands.get(node);
    let axes = demand && pushableAxes(node, demand);
    if (!axes) {
      // The node is computed whole, but may make a demand of its own.
      demands.set(node, null);
      demand = isPicker(node) ? { picker: node, axis: node.axis } : null;
      axes = [node.axis];
    }
    for (const [i, input] of node.inputs.entries()) {
      const wanted = demand && axes[i] >= 0 ? { picker: demand.picker, axis: axes[i] } : null;
      const known = demands.has(input) ? demands.get(input) : wanted;
      const readersAgree = known?.picker === wanted?.picker && known?.axis === wanted?.axis;
      demands.set(input, readersAgree ? wanted : null);
    }
  }
  return demands;
}

/**
 * A subgraph in which each picker's indices come before the nodes that they will narrow.
 * @param {Subgraph} subgraph
 * @param {Map<Node, Demand | null>} demands
 * @returns {Subgraph}
 */
function withIndicesFirst({ nodes, outputs }, demands) {
  /**
   * Only narrowed nodes and its picker read a narrowed node, so each can wait for that picker.
   * @type {Map<Node, Node[]>}
   */
  const waiting = new Map();
  const ordered = nodes.flatMap((node) => {
    const picker = demands.get(node)?.picker;
    if (!picker) return [...(waiting.get(node) ?? []), node];
    if (!waiting.has(picker)) waiting.set(picker, []);
    waiting.get(picker)?.push(node);
    return [];
  });
  return { nodes: ordered, outputs };
}

/**
 * The positions that a picker keeps, on an axis of another node.
 * @param {Node} source
 * @param {Demand} demand
 * @param {(old: Node) => Node} replacementOf
 */
function picked(source, { picker, axis }, replacementOf) {
  const { start, step, owner } = picker;
  const shape = withSize(source.shape, axis, picksOf(picker));
  if (picker.op === 'slice') return newNode('slice', [source], shape, { axis, start, step });
  const indexShape = shape.map((size, i) => (i === axis ? size : 1));
  const indices = reshaped(replacementOf(indicesOf(picker)), indexShape);
  return newNode('take', [source, expanded(indices, shape)], shape, { axis, owner });
}

/** @param {Subgraph} subgraph */
export function pushDownPicks(subgraph) {
  const demands = findDemands(subgraph);
  return rewrite(withIndicesFirst(subgraph, demands), (node, _, old, replacementOf) => {
    const isNarrowed = (/** @type {number} */ input) => Boolean(demands.get(old.inputs[input]));
    const demand = demands.get(old);
    // A picker whose input was narrowed has nothing left to do.
    if (!demand) return isNarrowed(0) ? node.inputs[0] : node;

    const { picker } = demand;
    const axes = /** @type {number[]} */ (sourceAxes(old, demand.axis));
    const inputs = node.inputs.map((input, i) =>
      axes[i] < 0 || isNarrowed(i) ? input : picked(input, { picker, axis: axes[i] }, replacementOf),
    );
    return { ...node, inputs, shape: withSize(node.shape, demand.axis, picksOf(picker)) };
  });
}
