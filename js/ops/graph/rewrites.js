// Rules that make a graph cheaper to run. Each can be read alone, and planner.js lists them in order. Those for linear
// layers are in layers.js.
import { countOf, sameShape } from '../tensors.js';
import { constantNode, expanded, newNode, permuted, reshaped, unreshaped, withRank, withSize } from './ir.js';

/** @import { InputForm, Node, Rule } from './ir.js' */

const COMPARISONS = ['less', 'equal'];

/** The permutation that undoes this one. @param {number[]} axes */
const inverseOf = (axes) => axes.map((_, axis) => axes.indexOf(axis));

// ---- Annotating

/**
 * Whether a node holds raw features, such as prices or years: floats that come from an input, and that no table or
 * layer has yet brought to a learned range.
 * @param {Node} node
 */
function holdsRawFeatures({ op, dtype, inputs, table }) {
  if (dtype !== 'float32' || table || op === 'linear' || COMPARISONS.includes(op)) return false;
  const [first] = inputs;
  // A mean divides learned values by a length, which is raw.
  if (op === 'div' && !first.isRaw && unreshaped(first).op !== 'constant') return false;
  const isFromIntegers = op === 'cast' && first.dtype !== 'float32';
  return op === 'input' || isFromIntegers || inputs.some(({ isRaw }) => isRaw);
}

/**
 * Sets each node's `isShared` and `isRaw`, which the other rules read. An input takes the form that the request has.
 * @param {(input: Node) => InputForm} formOf
 * @returns {Rule}
 */
export const annotate = (formOf) => (node) => {
  const isInput = node.op === 'input' || node.op === 'key';
  const form = isInput ? formOf(node) : { isShared: node.inputs.every(({ isShared }) => isShared) };
  return { ...node, ...form, isRaw: holdsRawFeatures(node) };
};

// ---- Views

const MAX_REPEAT_AXES = 3;

/**
 * Two shapes, such that 0, 1, 2, … in the first, expanded to the second, are these indices. For 0 0 1 1 2 2 they are
 * [3, 1] and [3, 2]. Nothing if there are none.
 * @param {Int32Array} indices
 */
function findRepeats(indices) {
  /** @type {number[][]} */
  const [from, to] = [[], []];
  // From the innermost, each axis takes the run of indices so far, and repeats it or moves it on.
  for (let run = 1; run < indices.length; run = countOf(to)) {
    const stride = indices[run] === 0 ? 0 : countOf(from);
    let size = 2;
    while (indices[size * run] === size * stride) size++;
    const isRegular = indices.every((index, i) => i % (size * run) < run || index === indices[i - run] + stride);
    if (!isRegular || indices.length % (size * run) || to.length === MAX_REPEAT_AXES) return undefined;
    from.unshift(stride === 0 ? 1 : size);
    to.unshift(size);
  }
  return indices[0] === 0 ? { from, to } : undefined;
}

/**
 * A `select` that only repeats its input, as `repeat` gives, becomes an `expand`, which copies nothing.
 * @param {Node} node
 */
function selectToExpand(node) {
  const { inputs, axis, shape } = node;
  const repeats = findRepeats(node.indices);
  if (!repeats || countOf(repeats.from) !== inputs[0].shape[axis]) return node;
  const [outer, inner] = [countOf(shape.slice(0, axis)), countOf(shape.slice(axis + 1))];
  const source = reshaped(inputs[0], [outer, ...repeats.from, inner]);
  return reshaped(expanded(source, [outer, ...repeats.to, inner]), shape);
}

/** f(permute(x)) becomes permute(f(x)) for an element-wise f, which then reads x in order. @param {Node} node */
function sinkPermute(node) {
  const { shape, isShared } = node;
  // An operand that is broadcast is small, so its order matters little.
  const large = node.inputs.filter((input) => countOf(input.shape) === countOf(shape) && input.isShared === isShared);
  const axes = large[0]?.axes;
  const arePermutedAlike = large.every(
    (input) => input.op === 'permute' && sameShape(input.axes, axes) && sameShape(input.shape, shape),
  );
  if (!axes || !arePermutedAlike) return node;
  const inputs = node.inputs.map((input) => permuted(withRank(input, shape.length), inverseOf(axes)));
  return permuted({ ...node, inputs, shape: large[0].inputs[0].shape }, axes);
}

/** @param {number[]} shape */
const squeezed = (shape) => shape.filter((size) => size > 1);

/**
 * reshape(expand(x)) becomes expand(reshape(x)), if it only adds or drops axes of size 1. A `take` can then see that
 * its indices repeat. Any other reshape joins the one before it.
 * @param {Node} node
 */
function simplifyReshape({ inputs: [input], shape }) {
  if (input.op !== 'expand' || !sameShape(squeezed(shape), squeezed(input.shape))) return reshaped(input, shape);
  const source = withRank(input.inputs[0], input.shape.length);
  const sizes = source.shape.filter((_, axis) => input.shape[axis] > 1);
  const unexpanded = shape.map((size) => (size > 1 ? Number(sizes.shift()) : 1));
  return expanded(reshaped(source, unexpanded), shape);
}

/** Joins neighbouring views, and moves them out of the way of the other rules. @type {Rule} */
export function simplifyViews(node) {
  if (node.op === 'reshape') return simplifyReshape(node);
  if (node.op === 'permute') return permuted(node.inputs[0], node.axes);
  if (node.op === 'expand') return expanded(node.inputs[0], node.shape);
  if (node.op === 'select') return selectToExpand(node);
  return node.isElementwise ? sinkPermute(node) : node;
}

// ---- Sums and products

/** A matmul of [m, 1] and [1, n] becomes a broadcast multiplication. @type {Rule} */
export function outerProductToMul(node) {
  return node.op === 'matmul' && node.inputs[0].shape.at(-1) === 1 ? { ...node, op: 'mul', isElementwise: true } : node;
}

/** The axes of these groups, and then the shape's others. @param {number[][]} groups @param {number[]} shape */
const orderOf = (groups, shape) => [...new Set([...groups.flat(), ...shape.keys()])];

/**
 * The node with one axis for each group of its axes. Those in no group have size 1.
 * @param {Node} node
 * @param {number[][]} groups
 */
function grouped(node, groups) {
  const shape = groups.map((axes) => countOf(axes.map((axis) => node.shape[axis])));
  return reshaped(permuted(node, orderOf(groups, node.shape)), shape);
}

/**
 * Undoes `grouped`.
 * @param {Node} node
 * @param {number[][]} groups
 * @param {number[]} shape
 */
function ungrouped(node, groups, shape) {
  const order = orderOf(groups, shape);
  const sizes = order.map((axis) => shape[axis]);
  return permuted(reshaped(node, sizes), inverseOf(order));
}

/** sum(a · b) becomes a matmul, if a factor is broadcast along an axis of the other. @type {Rule} */
export function sumToMatmul(node, isReadOnce) {
  const [terms] = node.inputs;
  if (node.op !== 'sum' || terms.op !== 'mul' || node.dtype !== 'float32' || !isReadOnce(terms)) return node;
  const { shape, axis: summed } = node;
  let [a, b] = terms.inputs.map((input) => withRank(input.op === 'expand' ? input.inputs[0] : input, shape.length));
  if (a.shape[summed] === 1 || b.shape[summed] === 1) return node;

  // As in einsum, an axis of both factors counts matrices, one of a alone counts rows, and one of b alone columns.
  const kept = [...shape.keys()].filter((axis) => shape[axis] > 1);
  const matrices = kept.filter((axis) => a.shape[axis] > 1 && b.shape[axis] > 1);
  let rows = kept.filter((axis) => b.shape[axis] === 1);
  let columns = kept.filter((axis) => a.shape[axis] === 1);
  const hasAxisOfNeither = rows.some((axis) => columns.includes(axis));
  if (hasAxisOfNeither || matrices.length === kept.length) return node;
  // The kernel is quickest if the rows of b are contiguous, so b is the factor that has the latest axis.
  if ((rows.at(-1) ?? -1) > (columns.at(-1) ?? -1)) [a, b, rows, columns] = [b, a, columns, rows];

  const left = grouped(a, [matrices, rows, [summed]]);
  const right = grouped(b, [matrices, [summed], columns]);
  const product = newNode('matmul', [left, right], withSize(left.shape, 2, right.shape[2]));
  return ungrouped(product, [matrices, rows, columns], shape);
}

/** Whether a node adds up the rows of its last input: all of them, or those that a mask keeps. @param {Node} node */
function addsUpRows({ op, axis, inputs: [first] }) {
  if (op === 'sum') return axis === first.shape.length - 2;
  return op === 'matmul' && first.shape.at(-2) === 1 && COMPARISONS.includes(unreshaped(first).op);
}

/** sum(embedding(ids)) becomes a bag, which never writes the rows out. So does mask @ embedding(ids). @type {Rule} */
export function sumToBag(node, isReadOnce) {
  if (!addsUpRows(node)) return node;
  const [rows, ...masks] = [...node.inputs].reverse();
  const lookup = unreshaped(rows);
  const areWholeRows = lookup.op === 'embedding' && rows.shape.at(-1) === lookup.table.dim;
  if (!areWholeRows || !isReadOnce(lookup) || lookup.isShared !== node.isShared) return node;
  const inputs = [lookup.inputs[0], ...masks].map((input) => reshaped(input, rows.shape.slice(0, -1)));
  return { ...lookup, op: 'bag', inputs, shape: node.shape, pooling: 'sum', keepsPadding: true };
}

/** Unpacking this many of a table's floats costs about as much as one call of its `scores` kernel. */
const FLOATS_PER_CALL = 8192;
const MAX_UNPACKED_FLOATS = 65536;

/**
 * The `scores` of a small table become one matmul with its unpacked rows, which saves a call for each query.
 * @type {Rule}
 */
export function unpackSmallTables(node) {
  if (node.op !== 'scores') return node;
  const [rows, dim] = [Number(node.shape.at(-1)), node.table.dim];
  const queries = countOf(node.shape) / rows;
  const isSmall = rows * dim <= Math.min(queries * FLOATS_PER_CALL, MAX_UNPACKED_FLOATS);
  const isOneCall = node.isShared && queries === 1;
  if (!isSmall || isOneCall) return node;
  const allIds = BigInt64Array.from({ length: rows }, (_, id) => BigInt(id));
  const ids = constantNode(allIds, node.owner);
  const table = { ...node, op: 'embedding', inputs: [ids], shape: [rows, dim], isShared: true };
  const inputs = [reshaped(node.inputs[0], [queries, dim]), permuted(table, [1, 0])];
  return reshaped(newNode('matmul', inputs, [queries, rows]), node.shape);
}

// ---- Fusing

const INT8_OPS_WITH_RELU = ['quantize', 'add', 'conv2d', 'linear'];

/** A ReLU moves into the layer or the int8 operator before it. @type {Rule} */
export function fuseRelus(node, isReadOnce) {
  if (node.op !== 'relu' || !isReadOnce(node.inputs[0])) return node;
  const input = unreshaped(node.inputs[0]);
  if (input.op === 'product') return reshaped({ ...input, relu: true }, node.shape);
  const takesRelu = input.encoding && INT8_OPS_WITH_RELU.includes(input.op);
  return takesRelu ? reshaped({ ...input, encoding: node.encoding }, node.shape) : node;
}

/** a · b + c takes one pass. The product is still rounded, so the bits do not change. @type {Rule} */
export function fuseMultiplyAdds(node, isReadOnce) {
  if (node.op !== 'add' || node.dtype !== 'float32') return node;
  // A product that is shared or broadcast would be computed more often than before.
  const isFusable = (/** @type {Node} */ term) =>
    term.op === 'mul' && isReadOnce(term) && term.isShared === node.isShared && sameShape(term.shape, node.shape);
  const at = node.inputs.findIndex(isFusable);
  return at < 0 ? node : { ...node, op: 'multiply_add', inputs: [...node.inputs[at].inputs, node.inputs[1 - at]] };
}
