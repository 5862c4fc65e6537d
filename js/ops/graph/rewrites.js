// Rules that make a graph cheaper to run. Each can be read alone. layers.js and narrowing.js have the larger ones.
import { countOf, sameShape } from '../tensors.js';
import { constantResident } from './float-layer.js';
import { expanded, newNode, permuted, reshaped, unreshaped, withRank } from './node.js';

/** @import { Node, Rule } from './node.js' */

const TAKE_RELU = ['quantize', 'add', 'conv2d', 'linear'];
/** Unpacking this many of a table's floats costs about what a call to score it does. */
const FLOATS_PER_CALL = 8192;
const MOST_UNPACKED_FLOATS = 65536;

/**
 * Marks what depends only on constants and on inputs of one sample, and what is still raw features.
 * @param {(input: Node) => boolean} isShared
 * @returns {Rule}
 */
export const mark = (isShared) => (node) => {
  const isInput = node.op === 'input' || node.op === 'key';
  const [first] = node.inputs;
  const isMean = node.op === 'div' && !first.isRaw && unreshaped(first).op !== 'constant';
  const isTamed = node.table || isMean || ['linear', 'less', 'equal'].includes(node.op);
  const comesRaw =
    isInput || (node.op === 'cast' && first.dtype !== 'float32') || node.inputs.some(({ isRaw }) => isRaw);
  return {
    ...node,
    isShared: isInput ? isShared(node) : node.inputs.every((input) => input.isShared),
    isRaw: node.dtype === 'float32' && !isTamed && comesRaw,
  };
};

/**
 * The sizes and strides, from the fastest, of nested loops that would count out the indices. Nothing if there are none.
 * @param {Int32Array} indices
 */
function loopsThrough(indices) {
  const loops = [];
  for (let period = 1; period < indices.length; ) {
    const stride = indices[period] - indices[0];
    let size = 2;
    while (size * period < indices.length && indices[size * period] === indices[0] + size * stride) size++;
    const isRegular = indices.every(
      (index, i) => Math.floor(i / period) % size === 0 || index === indices[i - period] + stride,
    );
    if (!isRegular || stride < 0 || indices.length % (size * period)) return undefined;
    loops.push({ size, stride });
    period *= size;
  }
  return loops;
}

/** A selection that repeats its source is an expansion, which moves nothing. @param {Node} node */
function asExpansion(node) {
  const { inputs, axis, shape } = node;
  const loops = loopsThrough(node.indices)?.reverse();
  if (!loops || loops.length > 3 || node.indices[0] !== 0) return node;
  const sizes = loops.map(({ size, stride }) => (stride ? size : 1));
  const isInOrder = loops.every(({ stride }, i) => stride === 0 || stride === countOf(sizes.slice(i + 1)));
  if (!isInOrder || countOf(sizes) !== inputs[0].shape[axis]) return node;
  const around = (/** @type {number[]} */ middle) => [
    countOf(shape.slice(0, axis)),
    ...middle,
    countOf(shape.slice(axis + 1)),
  ];
  return reshaped(expanded(reshaped(inputs[0], around(sizes)), around(loops.map(({ size }) => size))), shape);
}

/** An element-wise node works on its operands as they lie, and its result is permuted instead. @param {Node} node */
function beforePermuting(node) {
  const { shape } = node;
  const large = node.inputs.filter(
    (input) => countOf(input.shape) === countOf(shape) && input.isShared === node.isShared,
  );
  const axes = large[0]?.axes;
  const areAlike = large.every(
    (input) => input.op === 'permute' && sameShape(input.axes, axes) && sameShape(input.shape, shape),
  );
  if (!axes || !areAlike) return node;
  const inverse = shape.map((_, axis) => axes.indexOf(axis));
  const inputs = node.inputs.map((input) => permuted(withRank(input, shape.length), inverse));
  return permuted({ ...node, inputs, shape: large[0].inputs[0].shape }, axes);
}

/** @param {number[]} shape */
const longSizes = (shape) => shape.filter((size) => size > 1);

/** Axes of size 1 are added or dropped before an expansion, where a take can see that its indices repeat. @param {Node} expansion @param {number[]} shape */
function reshapedExpansion(expansion, shape) {
  const source = withRank(expansion.inputs[0], expansion.shape.length);
  const sizes = source.shape.filter((_, axis) => expansion.shape[axis] > 1);
  const before = shape.map((size) => (size > 1 ? Number(sizes.shift()) : 1));
  return expanded(reshaped(source, before), shape);
}

/** Joins neighbouring views, and moves them out of the way of the other rules. @type {Rule} */
export function simplifyViews(node) {
  const [input] = node.inputs;
  if (node.op === 'reshape' && input.op === 'expand' && sameShape(longSizes(node.shape), longSizes(input.shape))) {
    return reshapedExpansion(input, node.shape);
  }
  if (node.op === 'reshape') return reshaped(input, node.shape);
  if (node.op === 'permute') return permuted(input, node.axes);
  if (node.op === 'expand') return expanded(input, node.shape);
  if (node.op === 'select') return asExpansion(node);
  return node.formula ? beforePermuting(node) : node;
}

/** The sum of some rows is a bag, which never writes them out. So is their product with a mask. @type {Rule} */
export function poolRows(node, isReadOnce) {
  const [mask, rows] = node.op === 'matmul' ? node.inputs : [undefined, node.inputs[0]];
  const lookup = node.op === 'sum' || mask ? unreshaped(rows) : undefined;
  if (lookup?.op !== 'embedding' || !isReadOnce(lookup) || lookup.isShared !== node.isShared) return node;
  const sumsRows = mask
    ? mask.shape.at(-2) === 1 && ['less', 'equal'].includes(unreshaped(mask).op)
    : node.axis === rows.shape.length - 2;
  if (!sumsRows || rows.shape.at(-1) !== lookup.table.dim) return node;
  const inputs = [lookup.inputs[0], ...(mask ? [mask] : [])].map((input) => reshaped(input, rows.shape.slice(0, -1)));
  return { ...lookup, op: 'bag', inputs, shape: node.shape, pooling: 'sum', keepsPadding: true };
}

/** A sum of products is a matrix product, if each factor repeats along an axis of the other. @type {Rule} */
export function multiplyMatrices(node, isReadOnce) {
  const [terms] = node.inputs;
  if (node.op !== 'sum' || terms.op !== 'mul' || node.dtype !== 'float32' || !isReadOnce(terms)) return node;
  const { shape } = terms;
  const factors = terms.inputs.map((input) => withRank(input.op === 'expand' ? input.inputs[0] : input, shape.length));
  if (factors.some((factor) => factor.shape[node.axis] === 1)) return node;
  const others = [...shape.keys()].filter((axis) => axis !== node.axis && shape[axis] > 1);
  const owned = factors.map((_, i) => others.filter((axis) => factors[1 - i].shape[axis] === 1));
  const common = others.filter((axis) => factors.every((factor) => factor.shape[axis] > 1));
  const isWhole = others.every((axis) => factors.some((factor) => factor.shape[axis] > 1));
  if (!isWhole || common.length === others.length) return node;

  // A product is quickest with long rows in its second factor, which is the one that owns the latest axis.
  const [first, second] = owned.map((axes) => axes.at(-1) ?? -1);
  const [left, right] = first > second ? [1, 0] : [0, 1];
  const sizeOf = (/** @type {number[]} */ axes) => countOf(axes.map((axis) => shape[axis]));
  const withRest = (/** @type {number[]} */ axes) => [
    ...axes,
    ...[...shape.keys()].filter((axis) => !axes.includes(axis)),
  ];
  /** @param {Node} factor @param {number[][]} groups */
  const asMatrices = (factor, groups) => reshaped(permuted(factor, withRest(groups.flat())), groups.map(sizeOf));
  const inputs = [
    asMatrices(factors[left], [common, owned[left], [node.axis]]),
    asMatrices(factors[right], [common, [node.axis], owned[right]]),
  ];
  const groups = [common, owned[left], owned[right]];
  const order = withRest(groups.flat());
  const result = reshaped(
    newNode('matmul', inputs, groups.map(sizeOf)),
    order.map((axis) => node.shape[axis]),
  );
  return permuted(
    result,
    shape.map((_, axis) => order.indexOf(axis)),
  );
}

/** A matrix product with one term in each sum is a product of elements. @type {Rule} */
export function multiplyElements(node) {
  return node.op === 'matmul' && node.inputs[0].shape.at(-1) === 1 ? { ...node, op: 'mul', formula: true } : node;
}

/** Many queries of a small table are one product with all its rows. @type {Rule} */
export function unpackSmallTables(node) {
  if (node.op !== 'scores') return node;
  const [rows, dim] = [Number(node.shape.at(-1)), node.table.dim];
  const queries = countOf(node.shape) / rows;
  if (rows * dim > Math.min(queries * FLOATS_PER_CALL, MOST_UNPACKED_FLOATS) || (node.isShared && queries === 1))
    return node;
  const resident = constantResident(BigInt64Array.from({ length: rows }, (_, id) => BigInt(id)));
  /** @type {Node} */
  const ids = {
    op: 'constant',
    inputs: [],
    shape: [rows],
    dtype: 'int64',
    owner: node.owner,
    isShared: true,
    resident,
  };
  const table = { ...node, op: 'embedding', inputs: [ids], shape: [rows, dim], isShared: true };
  const inputs = [reshaped(node.inputs[0], [queries, dim]), permuted(table, [1, 0])];
  return reshaped(newNode('matmul', inputs, [queries, rows]), node.shape);
}

/** Has the node before a ReLU apply it. @type {Rule} */
export function fuseRelus(node, isReadOnce) {
  if (node.op !== 'relu' || !isReadOnce(node.inputs[0])) return node;
  const input = unreshaped(node.inputs[0]);
  if (input.op === 'product') return reshaped({ ...input, relu: true }, node.shape);
  const takesRelu = input.encoding && TAKE_RELU.includes(input.op);
  return takesRelu ? reshaped({ ...input, encoding: node.encoding }, node.shape) : node;
}

/** A product and the sum that follows it take one pass. Each is still rounded. @type {Rule} */
export function fuseMultiplyAdds(node, isReadOnce) {
  if (node.op !== 'add' || node.dtype !== 'float32') return node;
  const isFree = (/** @type {Node} */ term) =>
    term.op === 'mul' && isReadOnce(term) && term.isShared === node.isShared && sameShape(term.shape, node.shape);
  const at = node.inputs.findIndex(isFree);
  return at < 0 ? node : { ...node, op: 'multiply_add', inputs: [...node.inputs[at].inputs, node.inputs[1 - at]] };
}
