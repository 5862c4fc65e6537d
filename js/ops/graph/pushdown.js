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

/** @param {Node} picker */
const picksOf = ({ shape, axis }) => shape[axis];

/** The indices of a take, if they are only broadcast along its other axes. @param {Node} take @param {Node} given */
function indicesOf(take, given) {
  const source = given.op === 'expand' ? given.inputs[0] : given;
  const ownSize = source.shape.at(take.axis - take.shape.length) ?? 1;
  return ownSize === picksOf(take) && countOf(source.shape) === ownSize ? source : undefined;
}

/** @param {Node} node */
function isPicker(node) {
  const picksAlike = node.op === 'slice' || (node.op === 'take' && indicesOf(node, node.inputs[1]));
  return picksAlike && picksOf(node) < node.inputs[0].shape[node.axis];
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
  const isAlongOne = ['softmax', 'normalize', 'sum', 'max', 'concat', 'slice'].includes(op);
  return isAlongOne && node.axis !== axis ? inputs.map(() => axis) : undefined;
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

/** @param {Subgraph} subgraph */
export function pushDownPicks(subgraph) {
  const demands = findDemands(subgraph);
  /** @type {Map<Node, Node>} */
  const changed = new Map();

  /**
   * Applies a picker to an axis of another node.
   * @param {Node} source
   * @param {Node} picker
   * @param {number} axis
   */
  function pick(source, picker, axis) {
    const shape = withSize(source.shape, axis, picksOf(picker));
    const { start, step, owner } = picker;
    if (picker.op === 'slice') return newNode('slice', [source], shape, { axis, start, step });
    const indices = /** @type {Node} */ (changed.get(/** @type {Node} */ (indicesOf(picker, picker.inputs[1]))));
    const indexShape = shape.map((size, i) => (i === axis ? size : 1));
    return newNode('take', [source, expanded(reshaped(indices, indexShape), shape)], shape, { axis, owner });
  }

  /** @param {Node} node @param {Node} old */
  function narrowed(node, old) {
    const demand = demands.get(old);
    if (!demand) {
      // A picker whose input was narrowed has nothing left to do.
      return demands.get(old.inputs[0]) ? node.inputs[0] : node;
    }
    const { picker, axis } = demand;
    const axes = /** @type {number[]} */ (sourceAxes(old, axis));
    const inputs = node.inputs.map((input, i) =>
      axes[i] < 0 || demands.get(old.inputs[i]) ? input : pick(input, picker, axes[i]),
    );
    return { ...node, inputs, shape: withSize(node.shape, axis, picksOf(picker)) };
  }

  return rewrite(withIndicesFirst(subgraph, demands), (node, _, old) => {
    const replacement = narrowed(node, old);
    changed.set(old, replacement);
    return replacement;
  });
}
