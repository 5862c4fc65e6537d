// The steps of the nodes on floats and integers.
import * as abi from '../../../generated/ops.js';
import { reading } from '../program.js';
import { countOf } from '../tensors.js';
import { staticDataOf } from '../workspace.js';
import { bytesOf, coalescedStride, View } from './emitter.js';
import { lookUp, scores } from './lookups.js';

/** @import { Buffer } from '../program.js' */
/** @import { StaticData } from '../workspace.js' */
/** @import { Emitter } from './emitter.js' */
/** @import { Node } from './ir.js' */

/** @typedef {(emitter: Emitter, node: Node) => View} Lowering */

// ---- Element by element

const COMMUTING = ['add', 'mul', 'multiply_add'];

/** @param {Node} node */
function formulaOf({ op, dtype, inputs }) {
  const from = inputs[inputs.length - 1].dtype;
  if (op === 'cast' && from !== dtype)
    return dtype === 'int64' ? abi.Formula.FLOAT_TO_INTEGER : abi.Formula.INTEGER_TO_FLOAT;
  const name = (from === 'int64' ? 'INTEGER_' : '') + (op === 'cast' ? 'COPY' : op.toUpperCase());
  return abi.Formula[/** @type {keyof typeof abi.Formula} */ (name)];
}

/** @type {Lowering} */
export function elementwise(emitter, node) {
  const operands = node.inputs.map((input) => emitter.read(input));
  // The kernel repeats the second operand along a row more cheaply than the first.
  const rowStrides = operands[0].expand(node.shape).strides.filter((_, axis) => node.shape[axis] > 1);
  if (COMMUTING.includes(node.op) && rowStrides.at(-1) === 0) [operands[0], operands[1]] = [operands[1], operands[0]];
  return emitter.map(node, formulaOf(node), emitter.target(node), operands);
}

// ---- Along an axis

/**
 * A job's Axis.
 * @param {View} view the side that has all of the axis
 * @param {number} axis
 * @param {number} picks
 */
const axisOf = ({ shape, dtype }, axis, picks) => ({
  outer: countOf(shape.slice(0, axis)),
  size: shape[axis],
  inner: countOf(shape.slice(axis + 1)),
  picks,
  words: bytesOf(dtype) / 4,
});

/** @type {Lowering} */
function reduceOrSort(emitter, node) {
  const [source, target] = [emitter.contiguous(node.inputs[0]), emitter.target(node)];
  const axis = axisOf(source, node.axis, node.shape[node.axis]);
  const job = { source: source.asTensor(), target: target.asTensor(), axis };
  return node.op === 'argsort'
    ? emitter.emit(node, target, abi.Kernel.SORT, abi.writeSorting, { ...job, descends: node.descending })
    : emitter.emit(node, target, abi.Kernel.REDUCE, abi.writeReduction, { ...job, takesMax: node.op === 'max' });
}

/**
 * The fields of a Picking that its indices decide. If they are broadcast along the later axes, each moves a whole run.
 * @param {Emitter} emitter
 * @param {Node} node
 * @param {View} whole the side that has all of the axis
 */
function indexingOf(emitter, node, whole) {
  const given = emitter.read(node.inputs[1]);
  const axis = axisOf(whole, node.axis, given.shape[node.axis]);
  const movesRuns = given.shape.every((size, i) => i <= node.axis || size === 1 || given.strides[i] === 0);
  if (!movesRuns) return { indices: emitter.contiguous(node, given).asTensor(), axis, run: 1 };
  const firstOfEachRun = given.slice({ shape: given.shape.map((size, i) => (i > node.axis ? 1 : size)) });
  return { indices: emitter.contiguous(node, firstOfEachRun).asTensor(), axis: { ...axis, inner: 1 }, run: axis.inner };
}

/** @type {Lowering} */
function take(emitter, node) {
  const source = emitter.contiguous(node.inputs[0]);
  const indexing = indexingOf(emitter, node, source);
  const target = emitter.target(node);
  const job = { source: source.asTensor(), target: target.asTensor(), ...indexing, accumulates: false };
  return emitter.emit(node, target, abi.Kernel.TAKE, abi.writePicking, job);
}

/** @type {Lowering} */
function scatter(emitter, node) {
  const values = emitter.contiguous(node.inputs[2]);
  const target = emitter.copy(node, emitter.read(node.inputs[0]), emitter.target(node));
  const indexing = indexingOf(emitter, node, target);
  const job = { source: values.asTensor(), target: target.asTensor(), ...indexing, accumulates: node.accumulate };
  return emitter.emit(node, target, abi.Kernel.SCATTER, abi.writePicking, job);
}

/** @type {Lowering} */
function select(emitter, node) {
  const [source, target] = [emitter.contiguous(node.inputs[0]), emitter.target(node)];
  const axis = axisOf(source, node.axis, node.indices.length);
  const indices = new View({ storage: node.staticData, shape: [axis.picks], dtype: 'int32' });
  const tensors = { source: source.asTensor(), target: target.asTensor(), indices: indices.asTensor() };
  const job = { ...tensors, axis: { ...axis, inner: 1 }, run: axis.inner, accumulates: false };
  return emitter.emit(node, target, abi.Kernel.SELECT, abi.writePicking, job);
}

/** Softmax and normalization work on rows, so the axis changes places with the last. @type {Lowering} */
function scaleRows(emitter, node) {
  const { shape, axis, safe = false, eps = 0 } = node;
  const last = shape.length - 1;
  const swap = [...shape.keys()];
  [swap[axis], swap[last]] = [last, axis];
  const source = emitter.contiguous(node, emitter.read(node.inputs[0]).permute(swap));
  const target = emitter.target(node).withShape(source.shape);
  const size = shape[axis];
  const rows = countOf(shape) / size;
  const job = { source: source.asRows(size), target: target.asRows(size), rows, size, isSafe: safe, epsilon: eps };
  const kernel = node.op === 'softmax' ? abi.Kernel.SOFTMAX : abi.Kernel.NORMALIZE;
  return emitter.emit(node, target, kernel, abi.writeRowScaling, job).permute(swap);
}

/** @type {Lowering} */
function concat(emitter, node) {
  const { axis } = node;
  const whole = emitter.target(node);
  let start = 0;
  for (const input of node.inputs) {
    const [source, part] = [emitter.read(input), whole.slice({ shape: input.shape, axis, start })];
    const startsThere = source.storage === part.storage && source.offset === part.offset;
    const isInPlace = startsThere && source.isContiguous && part.isContiguous;
    if (!isInPlace) emitter.copy(node, source, part);
    start += input.shape[axis];
  }
  return whole;
}

// ---- Products

/** A product of this many rows repays a copy that makes the rows of its second matrix contiguous. */
const MANY_ROWS = 16;

/** A view's last two axes as a job's Matrices, unless the axes before them are uneven. @param {View} view */
function matricesOf(view) {
  const { shape, strides } = view;
  const [row, column] = [-2, -1].map((axis) => (shape.at(axis) === 1 ? 1 : Number(strides.at(axis))));
  const matrix = coalescedStride(shape.slice(0, -2), strides.slice(0, -2));
  return matrix === undefined ? undefined : { data: view, sample: view.sample, matrix, row, column };
}

/** @type {Lowering} */
function matmul(emitter, node) {
  const [left, right] = node.inputs.map((input) => emitter.read(input));
  const copyOf = (/** @type {View} */ view) => /** @type {abi.MatricesFields} */ (matricesOf(emitter.copy(node, view)));
  const [m, n] = node.shape.slice(-2);
  // The kernel needs contiguous rows in b. It also takes contiguous columns in b and rows in a, but that is slower.
  const isReused = m >= MANY_ROWS || (right.isShared && !left.isShared);
  const repaysCopy = isReused && n >= abi.PANEL && left.storage !== right.storage;
  const [givenA, givenB] = [left, right].map(matricesOf);
  const b = givenB && (givenB.column === 1 || (givenB.row === 1 && !repaysCopy)) ? givenB : copyOf(right);
  const a = givenA && (givenA.column === 1 || b.column === 1) ? givenA : copyOf(left);

  const target = emitter.target(node);
  const sizes = { matrices: countOf(node.shape) / (m * n), m, k: Number(left.shape.at(-1)), n, panel: abi.PANEL };
  const job = { a, b, target: target.asRows(n), addend: { data: 0, sample: 0, row: 0 }, relu: false, ...sizes };
  return emitter.emit(node, target, abi.Kernel.MULTIPLY, abi.writeMultiplication, job);
}

/**
 * A node as evenly spaced, contiguous rows.
 * @param {Emitter} emitter
 * @param {Node} node
 * @param {number} width
 */
function readRows(emitter, node, width) {
  const shape = [countOf(node.shape) / width, width];
  const view = emitter.read(node).viewAs(shape);
  const rows = view && (view.strides[1] === 1 || width === 1) ? view : emitter.contiguous(node).withShape(shape);
  return rows.asRows(rows.strides[0]);
}

/** Some columns of a linear layer, added to the product before them or else to the biases. @type {Lowering} */
function product(emitter, node) {
  const { layer, form, width: inputs, ranges, scales, biases, folded, relu = false } = node;
  const [rows, outputs] = node.shape;
  /** @param {unknown[]} recipe all that decides the data @param {() => StaticData} pack */
  function packOnce(recipe, pack) {
    const key = JSON.stringify([layer.owner, ...recipe]);
    const storage = emitter.options.packed.get(key) ?? pack();
    emitter.options.packed.set(key, storage);
    return new View({ storage, shape: [outputs] });
  }
  const packed = packOnce([folded, form, ranges], () => layer.pack(form, ranges, scales));
  const source = readRows(emitter, node.inputs[0], inputs);
  const packBiases = () => packOnce(biases ? [folded] : [], () => staticDataOf(biases ?? new Float32Array(outputs)));
  const before = (node.inputs[1] ? emitter.read(node.inputs[1]) : packBiases()).expand(node.shape);
  const view = emitter.target(node);
  const result = { target: view.asRows(outputs), addend: before.asRows(before.strides[0]), relu };

  if (form === abi.WeightForm.AS_ROWS || form === abi.WeightForm.AS_PANELS) {
    const [row, column] = form === abi.WeightForm.AS_ROWS ? [1, inputs] : [abi.PANEL, 1];
    const a = { ...source, matrix: 0, column: 1 };
    const b = { data: packed, sample: 0, matrix: 0, row, column };
    const job = { a, b, ...result, panel: abi.PANEL * inputs, matrices: 1, m: rows, k: inputs, n: outputs };
    return emitter.emit(node, view, abi.Kernel.MULTIPLY, abi.writeMultiplication, job);
  }
  const { least = 0, greatest = 0 } = layer.int8 ?? {};
  const job = { source, packed, ...result, rows, inputs, outputs, isInt8: Boolean(layer.int8), least, greatest };
  return emitter.emit(node, view, abi.Kernel.DENSE, abi.writeDense, job);
}

/** @type {Record<string, Lowering>} */
export const LOWERINGS = {
  input(emitter, node) {
    const view = emitter.newView({ ...node, list: emitter.listOf(node) });
    const refusesNan = node.dtype === 'float32' && !emitter.options.allowsNan;
    const buffer = /** @type {Buffer} */ (view.storage);
    return emitter.add(node, view, reading(node.array, buffer, countOf(node.shape), refusesNan));
  },
  constant: (_, { staticData, shape, dtype }) => new View({ storage: staticData, shape, dtype }),
  reshape: (emitter, { inputs: [input], shape }) =>
    emitter.read(input).viewAs(shape) ?? emitter.contiguous(input).withShape(shape),
  expand: (emitter, { inputs, shape }) => emitter.read(inputs[0]).expand(shape),
  permute: (emitter, { inputs, axes }) => emitter.read(inputs[0]).permute(axes),
  slice: (emitter, node) => emitter.read(node.inputs[0]).slice(node),
  unfold(emitter, node) {
    // The windows start as a slice does, and a new last axis runs through each.
    const source = emitter.read(node.inputs[0]);
    return source.withShape(node.shape, [...source.slice(node).strides, source.strides[node.axis]]);
  },
  concat,
  embedding: lookUp,
  bag: lookUp,
  scores,
  sum: reduceOrSort,
  max: reduceOrSort,
  argsort: reduceOrSort,
  select,
  take,
  scatter,
  softmax: scaleRows,
  normalize: scaleRows,
  matmul,
  product,
};
