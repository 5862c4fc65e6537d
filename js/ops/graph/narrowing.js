// Computes only the places that are read. A sequence model often returns one position of its last layers, and the
// nodes that treat each position alike can then skip the others. Lookups and integers keep every place, and so every check.
import { countOf } from '../tensors.js';
import { expanded, liveNodes, newNode, reshaped, rewrite, withSize } from './node.js';

/** @import { Flow, Node } from './node.js' */

/** All that is wanted of a node is what `picker`, a slice or a take, would keep on its `axis`. @typedef {{ picker: Node, axis: number }} Demand */

/** @param {Node} picker */
const picksOf = ({ shape, axis }) => shape[axis];

/** The indices of a take, if they are the same at each place of its other axes. @param {Node} take @param {Node} given */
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
 * The axis of each input that a node's axis comes from, place by place, or −1 if each place needs all of that input.
 * Nothing if the node cannot compute some places alone.
 * @param {Node} node
 * @param {number} axis
 * @returns {number[] | undefined}
 */
function sourceAxes(node, axis) {
  const { op, inputs, shape } = node;
  if (node.dtype !== 'float32') return undefined;
  const fromEnd = axis - shape.length;
  if (node.formula || op === 'expand') {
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

/** The nodes of which every reader wants the same few places, and that can compute those alone. @param {Flow} flow */
function findDemands(flow) {
  /** Null stands for all places. @type {Map<Node, Demand | null>} */
  const demands = new Map(flow.outputs.map((output) => [output, null]));
  for (const node of liveNodes(flow).reverse()) {
    let demand = demands.get(node);
    // What all samples share is computed once, which beats computing a part for each.
    const losesSharing = node.isShared && demand?.picker.op === 'take' && !demand.picker.inputs[1].isShared;
    let axes = demand && !losesSharing ? sourceAxes(node, demand.axis) : undefined;
    // Some input must be picked from, so that a take's indices are still checked.
    if (!axes?.some((axis) => axis >= 0)) {
      demands.set(node, null);
      demand = isPicker(node) ? { picker: node, axis: node.axis } : null;
      axes = [node.axis];
    }
    for (const [i, input] of node.inputs.entries()) {
      const wanted = demand && axes[i] >= 0 ? { picker: demand.picker, axis: axes[i] } : null;
      const known = demands.has(input) ? demands.get(input) : wanted;
      demands.set(input, known?.picker === wanted?.picker && known?.axis === wanted?.axis ? wanted : null);
    }
  }
  return demands;
}

/** A flow in which each picker's indices come before the nodes that they will narrow. @param {Flow} flow @param {Map<Node, Demand | null>} demands @returns {Flow} */
function withIndicesFirst({ nodes, outputs }, demands) {
  /** Only narrowed nodes and its picker read a narrowed node, so each can wait for that picker. @type {Map<Node, Node[]>} */
  const waiting = new Map();
  const ordered = nodes.flatMap((node) => {
    const picker = demands.get(node)?.picker;
    if (!picker) return [...(waiting.get(node) ?? []), node];
    if (!waiting.get(picker)?.push(node)) waiting.set(picker, [node]);
    return [];
  });
  return { nodes: ordered, outputs };
}

/** @param {Flow} flow */
export function narrow(flow) {
  const demands = findDemands(flow);
  /** @type {Map<Node, Node>} */
  const changed = new Map();

  /** @param {Node} source @param {Node} picker @param {number} axis */
  function pick(source, picker, axis) {
    const shape = withSize(source.shape, axis, picksOf(picker));
    const { start, step, owner } = picker;
    if (picker.op === 'slice') return newNode('slice', [source], shape, { axis, start, step });
    const indices = /** @type {Node} */ (changed.get(/** @type {Node} */ (indicesOf(picker, picker.inputs[1]))));
    const spread = expanded(
      reshaped(
        indices,
        withSize(
          shape.map(() => 1),
          axis,
          picksOf(picker),
        ),
      ),
      shape,
    );
    return newNode('take', [source, spread], shape, { axis, owner });
  }

  /** @param {Node} node @param {Node} old */
  function narrowed(node, old) {
    const demand = demands.get(old);
    if (!demand) return old.inputs[0] && demands.get(old.inputs[0]) ? node.inputs[0] : node;
    const { picker, axis } = demand;
    const axes = /** @type {number[]} */ (sourceAxes(old, axis));
    const inputs = node.inputs.map((input, i) =>
      axes[i] < 0 || demands.get(old.inputs[i]) ? input : pick(input, picker, axes[i]),
    );
    return { ...node, inputs, shape: withSize(node.shape, axis, picksOf(picker)) };
  }

  return rewrite(
    withIndicesFirst(flow, demands),
    (node, _, old) => /** @type {Node} */ (changed.set(old, narrowed(node, old)).get(old)),
  );
}
