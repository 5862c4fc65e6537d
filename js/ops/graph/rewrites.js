// Rules that make a graph cheaper to run. Each can be read alone, and planner.js lists them in order.
import { WeightForm } from '../../../generated/ops.js';
import { countOf, sameShape } from '../tensors.js';
import { sum } from '../workspace.js';
import { constantNode, expanded, newNode, permuted, reshaped, unreshaped, withRank } from './ir.js';

/** @import { Node, Rule } from './ir.js' */
/** @import { ColumnRange, FloatLayer } from './weights.js' */

const INT8_OPS_WITH_RELU = ['quantize', 'add', 'conv2d', 'linear'];
/** Unpacking this many of a table's floats costs about as much as one call of its `scores` kernel. */
const FLOATS_PER_CALL = 8192;
const MAX_UNPACKED_FLOATS = 65536;

/**
 * Whether a node holds raw features, such as prices or years: floats that come from an input, and that no table or
 * layer has yet brought to a learned range.
 * @param {Node} node
 */
function holdsRawFeatures({ op, dtype, inputs, table }) {
  if (dtype !== 'float32' || table || ['linear', 'less', 'equal'].includes(op)) return false;
  const [first] = inputs;
  // A mean divides learned values by a length, which is raw.
  if (op === 'div' && !first.isRaw && unreshaped(first).op !== 'constant') return false;
  const isFromIntegers = op === 'cast' && first.dtype !== 'float32';
  return op === 'input' || isFromIntegers || inputs.some(({ isRaw }) => isRaw);
}

/**
 * Sets each node's `isShared` and `isRaw`, which the other rules read.
 * @param {(input: Node) => boolean} isShared whether the request gives one sample of an input for all
 * @returns {Rule}
 */
export const annotate = (isShared) => (node) => {
  const isInput = node.op === 'input' || node.op === 'key';
  return {
    ...node,
    isShared: isInput ? isShared(node) : node.inputs.every((input) => input.isShared),
    isRaw: holdsRawFeatures(node),
  };
};

/**
 * Nested loops that would give these indices, innermost first, each as a size and a stride. Nothing if no loops would.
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

/**
 * A `select` that only repeats its source, as `repeat` gives, becomes an `expand`, which copies nothing.
 * @param {Node} node
 */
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

/** f(permute(x)) becomes permute(f(x)) for an element-wise f, which then reads x in order. @param {Node} node */
function sinkPermute(node) {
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

/**
 * reshape(expand(x)) becomes expand(reshape(x)), if it only adds or drops axes of size 1. A `take` can then see that
 * its indices repeat.
 * @param {Node} expansion
 * @param {number[]} shape
 */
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
  return node.isElementwise ? sinkPermute(node) : node;
}

/** sum(embedding(ids)) becomes a bag, which never writes the rows out. So does mask @ embedding(ids). @type {Rule} */
export function sumToBag(node, isReadOnce) {
  if (node.op !== 'sum' && node.op !== 'matmul') return node;
  const [mask, rows] = node.op === 'matmul' ? node.inputs : [undefined, node.inputs[0]];
  const lookup = unreshaped(rows);
  if (lookup.op !== 'embedding' || !isReadOnce(lookup) || lookup.isShared !== node.isShared) return node;
  const sumsRows = mask
    ? mask.shape.at(-2) === 1 && ['less', 'equal'].includes(unreshaped(mask).op)
    : node.axis === rows.shape.length - 2;
  if (!sumsRows || rows.shape.at(-1) !== lookup.table.dim) return node;
  const inputs = [lookup.inputs[0], ...(mask ? [mask] : [])].map((input) => reshaped(input, rows.shape.slice(0, -1)));
  return { ...lookup, op: 'bag', inputs, shape: node.shape, pooling: 'sum', keepsPadding: true };
}

/** sum(a · b) becomes a matmul, if a factor is broadcast along an axis of the other. @type {Rule} */
export function sumToMatmul(node, isReadOnce) {
  const [terms] = node.inputs;
  if (node.op !== 'sum' || terms.op !== 'mul' || node.dtype !== 'float32' || !isReadOnce(terms)) return node;
  const { shape } = terms;
  const factors = terms.inputs.map((input) => withRank(input.op === 'expand' ? input.inputs[0] : input, shape.length));
  if (factors.some((factor) => factor.shape[node.axis] === 1)) return node;
  // Each other axis belongs to one factor, and gives the result rows or columns, or to both, and counts matrices.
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

/** A matmul of [m, 1] and [1, n] becomes a broadcast multiplication. @type {Rule} */
export function outerProductToMul(node) {
  return node.op === 'matmul' && node.inputs[0].shape.at(-1) === 1 ? { ...node, op: 'mul', isElementwise: true } : node;
}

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
  const isFree = (/** @type {Node} */ term) =>
    term.op === 'mul' && isReadOnce(term) && term.isShared === node.isShared && sameShape(term.shape, node.shape);
  const at = node.inputs.findIndex(isFree);
  return at < 0 ? node : { ...node, op: 'multiply_add', inputs: [...node.inputs[at].inputs, node.inputs[1 - at]] };
}

// ---- Linear layers on floats

/** A layer with fewer outputs would not fill a vector, so each of them is a dot product instead. */
const MIN_PANEL_OUTPUTS = 4;
/** Rounding an input, or scaling an output, costs about what fixed point saves on this many multiply-adds. */
const ROUNDING_COST = 16;
/** A longer row leaves each value so few steps that their rounding could pass the accuracy bound. */
const MAX_FIXED_INPUTS = 4096;
/** The most constants that one layer takes over, since each costs memory for every output. */
const MAX_FOLDS = 4;
const MAX_CONCAT_DEPTH = 8;
const MAX_PARTS = 256;

/** Each operation with a constant, as a factor and a shift. @type {Record<string, (value: number) => number[]>} */
const AFFINE = {
  add: (value) => [1, value],
  sub: (value) => [1, -value],
  mul: (value) => [value, 0],
  div: (value) => [1 / value, 0],
};

/** A layer takes over the constant scales and shifts of its outputs, such as those of a BatchNorm. @type {Rule} */
export function foldConstants(node, isReadOnce) {
  if (!Object.hasOwn(AFFINE, node.op) || node.dtype !== 'float32') return node;
  const isSwapped = ['add', 'mul'].includes(node.op) && unreshaped(node.inputs[0]).op === 'constant';
  const [input, operand] = isSwapped ? [...node.inputs].reverse() : node.inputs;
  const [linear, constant] = [input, operand].map(unreshaped);
  if (!linear.layer || linear.layer.int8 || !constant.data || !isReadOnce(linear)) return node;
  const { outputs } = linear.layer;
  const folded = [...(linear.folded ?? []), `${node.op} ${constant.index}`];
  if (folded.length > MAX_FOLDS) return node;
  const { data } = constant;
  const isByOutput = data.length === outputs && operand.shape.at(-1) === outputs && input.shape.at(-1) === outputs;
  if (!(isByOutput || data.length === 1) || countOf(node.shape) !== countOf(input.shape)) return node;

  const changes = Array.from({ length: outputs }, (_, i) => AFFINE[node.op](data[i % data.length]));
  const scales = Float32Array.from(changes, ([factor], i) => (linear.scales?.[i] ?? 1) * factor);
  const biases = Float32Array.from(
    changes,
    ([factor, shift], i) => (linear.biases ?? linear.layer.biases)[i] * factor + shift,
  );
  const staysFinite = biases.every(Number.isFinite) && scales.every((scale) => Math.abs(scale) < 2 ** 32);
  return staysFinite ? reshaped({ ...linear, scales, biases, folded }, node.shape) : node;
}

/**
 * Takes a concatenation apart: the nodes whose columns lie side by side in this one, seen as `rows` rows.
 * @param {Node} node
 * @param {number} rows
 * @returns {Node[]}
 */
function partsOf(node, rows, depth = 0) {
  const isJoined = node.op === 'reshape' || (node.op === 'concat' && countOf(node.shape.slice(0, node.axis)) === rows);
  if (!isJoined || depth === MAX_CONCAT_DEPTH) return [node];
  const parts = node.inputs.flatMap((input) => partsOf(input, rows, depth + 1));
  return parts.length > MAX_PARTS ? [node] : parts;
}

/**
 * If a node only repeats one row, the node that holds that row. Otherwise the node itself.
 * @param {Node} node
 * @param {number} width
 */
function unrepeated(node, width) {
  const own = unreshaped(node);
  const repeatsRow = own.op === 'expand' && own.shape.at(-1) === width && own.inputs[0].shape.at(-1) === width;
  return repeatsRow && countOf(own.inputs[0].shape) === width ? unreshaped(own.inputs[0]) : own;
}

/** A part of a layer's input, with the weights that multiply it. @typedef {ColumnRange & { node: Node }} Term */
/**
 * Terms that one product multiplies. `isExact` keeps it in float32.
 * @typedef {{ terms: Term[], rows: number, isExact: boolean }} Group
 */

/**
 * The parts of a layer's input. One that is the sum or difference of two earlier ones is dropped, and its weights are
 * added to theirs. So DIN's [q, k, q − k, q · k] has three terms.
 * @param {Node} linear
 * @param {number} rows
 * @returns {Term[]}
 */
function termsOf({ inputs: [input], layer }, rows) {
  let column = 0;
  const terms = partsOf(input, rows).map((part) => {
    const width = countOf(part.shape) / rows;
    column += width;
    return { node: unrepeated(part, width), width, sources: [[column - width, 1]] };
  });
  /** @type {Term[]} */
  const kept = [];
  for (const term of terms) {
    const { node, width } = term;
    const isSum = ['add', 'sub'].includes(node.op) && !layer.int8 && !node.isRaw && node.shape.at(-1) === width;
    const termOf = (/** @type {Node} */ operand) =>
      operand.shape.at(-1) === width
        ? kept.find((other) => other.node === unrepeated(operand, width) && other.width === width)
        : undefined;
    const [first, second] = isSum ? node.inputs.map(termOf) : [];
    if (first && second) {
      const [[start]] = term.sources;
      first.sources.push([start, 1]);
      second.sources.push([start, node.op === 'sub' ? -1 : 1]);
    } else kept.push(term);
  }
  return kept;
}

/**
 * Groups the terms that can be multiplied together. Shared groups come first, so that their sum is shared too. Then
 * those of one row come before those of many, and those in float32 before those in fixed point.
 * @param {Term[]} terms
 * @param {number} rows
 * @param {(term: Term) => boolean} needsFloats
 */
function groupsOf(terms, rows, needsFloats) {
  /** @type {Group[]} */
  const groups = [];
  for (const term of terms) {
    const hasOneRow = rows > 1 && countOf(term.node.shape) === term.width;
    const isExact = needsFloats(term);
    const rank = (term.node.isShared ? 0 : 4) + (hasOneRow ? 0 : 2) + (isExact ? 0 : 1);
    groups[rank] ??= { terms: [], rows: hasOneRow ? 1 : rows, isExact };
    groups[rank].terms.push(term);
  }
  return groups.filter(Boolean);
}

/** @param {number} inputs @param {number} outputs */
const gainsByRounding = (inputs, outputs) => inputs * outputs > ROUNDING_COST * (inputs + outputs);

/**
 * The kernel's layout for some columns of a layer.
 * @param {FloatLayer} layer
 * @param {number} width
 * @param {boolean} isExact
 */
function formOf({ int8, outputs }, width, isExact) {
  if (int8) return WeightForm.FOR_INT8_DENSE;
  if (!isExact && gainsByRounding(width, outputs)) return WeightForm.FOR_DENSE;
  return outputs < MIN_PANEL_OUTPUTS ? WeightForm.AS_ROWS : WeightForm.AS_PANELS;
}

/** A group's columns, side by side. @param {Group} group @param {number} total */
function joined({ terms, rows }, total) {
  const parts = terms.map(({ node, width }) => reshaped(node, [rows, width]));
  return parts.length > 1 ? newNode('concat', parts, [rows, total], { axis: 1 }) : parts[0];
}

/**
 * Makes each layer a chain of products, each of which adds to the one before. What all samples share is then
 * multiplied once, and so is a row that repeats within a sample.
 * @param {boolean} inFloat32
 * @returns {Rule}
 */
export const splitLayers = (inFloat32) => (node) => {
  const { layer, owner, scales, folded } = node;
  if (!layer) return node;
  const { inputs, outputs, int8 } = layer;
  const rows = countOf(node.shape) / outputs;
  const mayRound = !inFloat32 && inputs <= MAX_FIXED_INPUTS && gainsByRounding(inputs, outputs);
  // Raw features stay in float32. They may differ little beside a large mean, as years do, and rounding would lose
  // that.
  const groups = groupsOf(termsOf(node, rows), rows, (term) => !int8 && (!mayRound || Boolean(term.node.isRaw)));

  /**
   * A group's product, added to the one before or else to the biases.
   * @param {Group} group
   * @param {Node[]} before
   * @param {Float32Array} [biases]
   */
  function productOf(group, before, biases) {
    const width = sum(group.terms.map((term) => term.width));
    const source = width === inputs && group.rows === rows ? node.inputs[0] : joined(group, width);
    const form = formOf(layer, width, group.isExact);
    const columns = group.terms.map((term) => ({ width: term.width, sources: term.sources }));
    const fields = { layer, owner, scales, folded, form, width, columns, biases };
    return newNode('product', [source, ...before], [group.rows, outputs], fields);
  }

  let total = productOf(groups[0], [], node.biases ?? layer.biases);
  for (const group of groups.slice(1)) {
    if (group.rows >= total.shape[0]) {
      total = productOf(group, [total]);
    } else {
      // A product of one row cannot take an addend of many, so it is computed alone, and a broadcast adds it to each.
      total = newNode('add', [total, productOf(group, [])], total.shape, { isElementwise: true });
    }
  }
  return reshaped(expanded(total, [rows, outputs]), node.shape);
};
