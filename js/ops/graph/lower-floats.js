// The steps of the nodes on floats and integers.
import * as abi from '../../../generated/ops.js';
import { reading, step } from '../code-steps.js';
import { countOf } from '../tensors.js';
import { addressIn } from '../workspace.js';
import { constantResident } from './float-layer.js';
import {
  addressOf,
  bytesOf,
  expand,
  isCompact,
  joinedStride,
  permute,
  reshape,
  reshapeInPlace,
  slice,
  stridesOf,
  unfold,
} from './views.js';

/** @import { Resident } from '../workspace.js' */
/** @import { Emitter } from './emitter.js' */
/** @import { Node } from './node.js' */
/** @import { View } from './views.js' */

/** @typedef {(to: Emitter, node: Node) => View} Lowering */

const COMMUTING = ['add', 'mul', 'multiply_add'];
/** A product of this many rows repays a copy that puts the rows of its second matrix in one piece each. */
const MANY_ROWS = 16;

/** @param {View} view */
export const tensorOf = (view) => ({ data: addressOf(view), stride: view.sample });

/** @param {View[]} views */
export const homesOf = (views) => views.map(({ home }) => home);

/** @param {View} view @param {number} row */
const rowsOf = (view, row) => ({ data: addressOf(view), sample: view.sample, row });

/** @param {View} view the side that has all of the axis @param {number} axis @param {number} picks */
const axisOf = ({ shape, dtype }, axis, picks) => ({
  outer: countOf(shape.slice(0, axis)),
  size: shape[axis],
  inner: countOf(shape.slice(axis + 1)),
  picks,
  words: bytesOf(dtype) / 4,
});

/** @param {Node} node */
function formulaOf({ op, dtype, inputs }) {
  const from = inputs[inputs.length - 1].dtype;
  if (op === 'cast' && from !== dtype)
    return dtype === 'int64' ? abi.Formula.FLOAT_TO_INTEGER : abi.Formula.INTEGER_TO_FLOAT;
  const name = (from === 'int64' ? 'INTEGER_' : '') + (op === 'cast' ? 'COPY' : op.toUpperCase());
  return abi.Formula[/** @type {keyof typeof abi.Formula} */ (name)];
}

/** @type {Lowering} */
export function elementwise(to, node) {
  const operands = node.inputs.map((input) => to.read(input));
  // The kernel repeats the second operand along a row more cheaply than the first.
  const rowStrides = expand(operands[0], node.shape).strides.filter((_, axis) => node.shape[axis] > 1);
  if (COMMUTING.includes(node.op) && rowStrides.at(-1) === 0) [operands[0], operands[1]] = [operands[1], operands[0]];
  return to.map(node, formulaOf(node), to.target(node), operands);
}

/** @type {Lowering} */
function reduction(to, node) {
  const [source, target] = [to.compact(node.inputs[0]), to.target(node)];
  const job = {
    source: tensorOf(source),
    target: tensorOf(target),
    axis: axisOf(source, node.axis, 1),
    takesMax: node.op === 'max',
  };
  return to.add(node, target, step(abi.Kernel.REDUCE, abi.writeReduction, job, homesOf([source, target])));
}

/**
 * The fields of a Picking that its indices decide. Where they repeat along the axes after theirs, whole runs move.
 * @param {Emitter} to
 * @param {Node} node
 * @param {View} whole the side that has all of the axis
 */
function indexingOf(to, node, whole) {
  const given = node.inputs[1] && to.read(node.inputs[1]);
  const axis = axisOf(whole, node.axis, (given ?? node).shape[node.axis]);
  const isAfter = (/** @type {number} */ i) => i > node.axis;
  const repeats = !given || given.shape.every((size, i) => !isAfter(i) || size === 1 || given.strides[i] === 0);
  const runs = repeats ? { axis: { ...axis, inner: 1 }, run: axis.inner } : { axis, run: 1 };
  if (!given) return { ...runs, indices: { data: addressIn(node.resident), stride: 0 }, home: node.resident };
  const indices = to.compact(
    node,
    repeats ? { ...given, shape: given.shape.map((size, i) => (isAfter(i) ? 1 : size)) } : given,
  );
  return { ...runs, indices: tensorOf(indices), home: indices.home };
}

/** @type {Lowering} */
function picking(to, node) {
  const source = to.compact(node.inputs[0]);
  const { home, ...indexing } = indexingOf(to, node, source);
  const target = to.target(node);
  const job = { source: tensorOf(source), target: tensorOf(target), ...indexing, accumulates: false };
  const kernel = node.op === 'take' ? abi.Kernel.TAKE : abi.Kernel.SELECT;
  return to.add(node, target, step(kernel, abi.writePicking, job, [source.home, target.home, home]));
}

/** @type {Lowering} */
function scatter(to, node) {
  const values = to.compact(node.inputs[2]);
  const target = to.copy(node, to.read(node.inputs[0]), to.target(node));
  const { home, ...indexing } = indexingOf(to, node, target);
  const job = { source: tensorOf(values), target: tensorOf(target), ...indexing, accumulates: node.accumulate };
  return to.add(node, target, step(abi.Kernel.SCATTER, abi.writePicking, job, [values.home, target.home, home]));
}

/** @type {Lowering} */
function argsort(to, node) {
  const [source, target] = [to.compact(node.inputs[0]), to.target(node)];
  const axis = axisOf(source, node.axis, node.shape[node.axis]);
  const job = { source: tensorOf(source), target: tensorOf(target), axis, descends: node.descending };
  return to.add(node, target, step(abi.Kernel.SORT, abi.writeSorting, job, homesOf([source, target])));
}

/** Softmax and normalization work on rows, so the axis changes places with the last. @type {Lowering} */
function scaleRows(to, node) {
  const { shape, axis, safe = false, eps = 0 } = node;
  const last = shape.length - 1;
  const swap = shape.map((_, i) => (i === axis ? last : i === last ? axis : i));
  const source = to.compact(node, permute(to.read(node.inputs[0]), swap));
  const target = reshape(to.target(node), source.shape);
  const size = shape[axis];
  const job = {
    source: rowsOf(source, size),
    target: rowsOf(target, size),
    rows: countOf(shape) / size,
    size,
    isSafe: safe,
    epsilon: eps,
  };
  const kernel = node.op === 'softmax' ? abi.Kernel.SOFTMAX : abi.Kernel.NORMALIZE;
  return permute(to.add(node, target, step(kernel, abi.writeRowScaling, job, homesOf([source, target]))), swap);
}

/** A view's last two axes as matrices, unless the axes before them are uneven. @param {View} view */
function matricesOf(view) {
  const { shape, strides } = view;
  const [row, column] = [-2, -1].map((axis) => (shape.at(axis) === 1 ? 1 : Number(strides.at(axis))));
  const matrix = joinedStride(shape.slice(0, -2), strides.slice(0, -2));
  return matrix === undefined ? undefined : { data: addressOf(view), sample: view.sample, matrix, row, column };
}

/** @type {Lowering} */
function matmul(to, node) {
  let [a, b] = node.inputs.map((input) => to.read(input));
  const asIs = matricesOf(b);
  const [m, n] = node.shape.slice(-2);
  const repaysCopy = n >= abi.PANEL && (m >= MANY_ROWS || (b.isShared && !a.isShared)) && a.home !== b.home;
  if (asIs?.column !== 1 && (asIs?.row !== 1 || repaysCopy)) b = to.copy(node, b);
  const right = /** @type {abi.MatricesFields} */ (matricesOf(b));
  const left = matricesOf(a);
  if (!left || (right.column !== 1 && left.column !== 1)) a = to.copy(node, a);

  const target = to.target(node);
  const job = {
    a: /** @type {abi.MatricesFields} */ (matricesOf(a)),
    b: right,
    target: rowsOf(target, n),
    addend: { data: 0, sample: 0, row: 0 },
    ...{ panel: abi.PANEL, matrices: countOf(node.shape) / (m * n), m, k: Number(a.shape.at(-1)), n, relu: false },
  };
  return to.add(node, target, step(abi.Kernel.MULTIPLY, abi.writeMultiplication, job, homesOf([a, b, target])));
}

/** A node as evenly spaced rows, each in one piece. @param {Emitter} to @param {Node} node @param {number} width */
function readRows(to, node, width) {
  const shape = [countOf(node.shape) / width, width];
  const view = reshapeInPlace(to.read(node), shape);
  return view && (view.strides[1] === 1 || width === 1) ? view : reshape(to.compact(node), shape);
}

/** Some columns of a linear layer, added to the product before them or else to the biases. @type {Lowering} */
function product(to, node) {
  const { layer, form, width: inputs, columns, folded, relu = false } = node;
  const [rows, outputs] = node.shape;
  const { packed } = to.setting;
  const weights = packed(layer, `${folded} ${form} ${JSON.stringify(columns)}`, () =>
    layer.pack(form, columns, node.scales),
  );
  const from = readRows(to, node.inputs[0], inputs);
  const before = node.inputs[1] && expand(to.read(node.inputs[1]), node.shape);
  const biases =
    before?.home ??
    packed(layer, node.biases ? `${folded}` : 'zeros', () =>
      constantResident(node.biases ?? new Float32Array(outputs)),
    );
  const view = to.target(node);
  const [source, target] = [rowsOf(from, from.strides[0]), rowsOf(view, outputs)];
  const addend = before
    ? rowsOf(before, before.strides[0])
    : { data: addressIn(/** @type {Resident} */ (biases)), sample: 0, row: 0 };
  const uses = [from.home, view.home, weights, biases];

  if (form === abi.WeightForm.AS_ROWS || form === abi.WeightForm.AS_PANELS) {
    const [row, column] = form === abi.WeightForm.AS_ROWS ? [1, inputs] : [abi.PANEL, 1];
    const a = { ...source, matrix: 0, column: 1 };
    const b = { data: addressIn(weights), sample: 0, matrix: 0, row, column };
    const job = { a, b, target, addend, panel: abi.PANEL * inputs, matrices: 1, m: rows, k: inputs, n: outputs, relu };
    return to.add(node, view, step(abi.Kernel.MULTIPLY, abi.writeMultiplication, job, uses));
  }
  const { least = 0, greatest = 0 } = layer.int8 ?? {};
  const sizes = { rows, inputs, outputs, relu, isInt8: Boolean(layer.int8), least, greatest };
  const job = { source, target, addend, packed: addressIn(weights), ...sizes };
  return to.add(node, view, step(abi.Kernel.DENSE, abi.writeDense, job, uses));
}

/** @type {Lowering} */
function concat(to, node) {
  const whole = to.target(node);
  let start = 0;
  for (const input of node.inputs) {
    const [source, part] = [to.read(input), slice(whole, node.axis, start, input.shape)];
    const isThere = source.home === part.home && source.offset === part.offset && isCompact(source) && isCompact(part);
    if (!isThere) to.copy(node, source, part);
    start += input.shape[node.axis];
  }
  return whole;
}

/** @type {Record<string, Lowering>} */
export const ON_FLOATS = {
  input(to, node) {
    const view = to.newView({ ...node, list: to.listOf(node) });
    const refusesNan = node.dtype === 'float32' && !to.setting.allowsNan;
    return to.add(node, view, reading(node.array, /** @type {any} */ (view.home), countOf(node.shape), refusesNan));
  },
  constant: (_, { resident, shape, dtype }) => {
    return { home: resident, offset: 0, sample: 0, shape, strides: stridesOf(shape), dtype, isShared: true };
  },
  reshape: (to, { inputs: [input], shape }) =>
    reshapeInPlace(to.read(input), shape) ?? reshape(to.compact(input), shape),
  expand: (to, node) => expand(to.read(node.inputs[0]), node.shape),
  permute: (to, node) => permute(to.read(node.inputs[0]), node.axes),
  slice: (to, node) => slice(to.read(node.inputs[0]), node.axis, node.start, node.shape, node.step),
  unfold: (to, node) => unfold(to.read(node.inputs[0]), node.axis, node.shape, node.step),
  concat,
  sum: reduction,
  max: reduction,
  select: picking,
  take: picking,
  scatter,
  argsort,
  softmax: scaleRows,
  normalize: scaleRows,
  matmul,
  product,
};
