// The steps of the nodes on floats and integers.
import * as abi from '../../../generated/ops.js';
import { Mode } from '../../../generated/tables.js';
import { within } from '../../errors.js';
import { takesWeights } from '../../models/collection.js';
import { modeNumber } from '../../tables/lookups.js';
import { storeOf } from '../../tables/table.js';
import { reading, step } from '../program.js';
import { countOf } from '../tensors.js';
import { addressIn, staticDataOf } from '../workspace.js';
import {
  addressOf,
  bytesOf,
  coalescedStride,
  expand,
  isContiguous,
  permute,
  reshape,
  slice,
  stridesOf,
  unfold,
  viewAs,
} from './emitter.js';

/** @import { StaticData } from '../workspace.js' */
/** @import { Emitter, View } from './emitter.js' */
/** @import { Node } from './ir.js' */

/** @typedef {(emitter: Emitter, node: Node) => View} Lowering */

const COMMUTING = ['add', 'mul', 'multiply_add'];
/** A product of this many rows repays a copy that makes the rows of its second matrix contiguous. */
const MANY_ROWS = 16;

/** @param {View} view */
const tensorField = (view) => ({ data: addressOf(view), stride: view.sample });

/** @param {View[]} views */
const storagesOf = (views) => views.map(({ storage }) => storage);

/** @param {View} view @param {number} row */
const rowsOf = (view, row) => ({ data: addressOf(view), sample: view.sample, row });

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
  const rowStrides = expand(operands[0], node.shape).strides.filter((_, axis) => node.shape[axis] > 1);
  if (COMMUTING.includes(node.op) && rowStrides.at(-1) === 0) [operands[0], operands[1]] = [operands[1], operands[0]];
  return emitter.map(node, formulaOf(node), emitter.target(node), operands);
}

/** @type {Lowering} */
function reduction(emitter, node) {
  const [source, target] = [emitter.contiguous(node.inputs[0]), emitter.target(node)];
  const job = {
    source: tensorField(source),
    target: tensorField(target),
    axis: axisOf(source, node.axis, 1),
    takesMax: node.op === 'max',
  };
  return emitter.add(node, target, step(abi.Kernel.REDUCE, abi.writeReduction, job, storagesOf([source, target])));
}

/**
 * The fields of a Picking that its indices decide. If they are broadcast along the later axes, each moves a whole run.
 * @param {Emitter} emitter
 * @param {Node} node
 * @param {View} whole the side that has all of the axis
 */
function indexingOf(emitter, node, whole) {
  const given = node.inputs[1] && emitter.read(node.inputs[1]);
  const axis = axisOf(whole, node.axis, (given ?? node).shape[node.axis]);
  const isAfter = (/** @type {number} */ i) => i > node.axis;
  const repeats = !given || given.shape.every((size, i) => !isAfter(i) || size === 1 || given.strides[i] === 0);
  const runs = repeats ? { axis: { ...axis, inner: 1 }, run: axis.inner } : { axis, run: 1 };
  if (!given) return { ...runs, indices: { data: addressIn(node.staticData), stride: 0 }, storage: node.staticData };
  const shape = given.shape.map((size, i) => (repeats && isAfter(i) ? 1 : size));
  const indices = emitter.contiguous(node, { ...given, shape });
  return { ...runs, indices: tensorField(indices), storage: indices.storage };
}

/** @type {Lowering} */
function picking(emitter, node) {
  const source = emitter.contiguous(node.inputs[0]);
  const { storage, ...indexing } = indexingOf(emitter, node, source);
  const target = emitter.target(node);
  const job = { source: tensorField(source), target: tensorField(target), ...indexing, accumulates: false };
  const kernel = node.op === 'take' ? abi.Kernel.TAKE : abi.Kernel.SELECT;
  return emitter.add(node, target, step(kernel, abi.writePicking, job, [source.storage, target.storage, storage]));
}

/** @type {Lowering} */
function scatter(emitter, node) {
  const values = emitter.contiguous(node.inputs[2]);
  const target = emitter.copy(node, emitter.read(node.inputs[0]), emitter.target(node));
  const { storage, ...indexing } = indexingOf(emitter, node, target);
  const job = { source: tensorField(values), target: tensorField(target), ...indexing, accumulates: node.accumulate };
  return emitter.add(
    node,
    target,
    step(abi.Kernel.SCATTER, abi.writePicking, job, [values.storage, target.storage, storage]),
  );
}

/** @type {Lowering} */
function argsort(emitter, node) {
  const [source, target] = [emitter.contiguous(node.inputs[0]), emitter.target(node)];
  const axis = axisOf(source, node.axis, node.shape[node.axis]);
  const job = { source: tensorField(source), target: tensorField(target), axis, descends: node.descending };
  return emitter.add(node, target, step(abi.Kernel.SORT, abi.writeSorting, job, storagesOf([source, target])));
}

/** Softmax and normalization work on rows, so the axis changes places with the last. @type {Lowering} */
function scaleRows(emitter, node) {
  const { shape, axis, safe = false, eps = 0 } = node;
  const last = shape.length - 1;
  const swap = [...shape.keys()];
  [swap[axis], swap[last]] = [last, axis];
  const source = emitter.contiguous(node, permute(emitter.read(node.inputs[0]), swap));
  const target = reshape(emitter.target(node), source.shape);
  const size = shape[axis];
  const rows = countOf(shape) / size;
  const job = { source: rowsOf(source, size), target: rowsOf(target, size), rows, size, isSafe: safe, epsilon: eps };
  const kernel = node.op === 'softmax' ? abi.Kernel.SOFTMAX : abi.Kernel.NORMALIZE;
  return permute(emitter.add(node, target, step(kernel, abi.writeRowScaling, job, storagesOf([source, target]))), swap);
}

/** A view's last two axes as matrices, unless the axes before them are uneven. @param {View} view */
function matricesOf(view) {
  const { shape, strides } = view;
  const [row, column] = [-2, -1].map((axis) => (shape.at(axis) === 1 ? 1 : Number(strides.at(axis))));
  const matrix = coalescedStride(shape.slice(0, -2), strides.slice(0, -2));
  return matrix === undefined ? undefined : { data: addressOf(view), sample: view.sample, matrix, row, column };
}

/** @type {Lowering} */
function matmul(emitter, node) {
  let [a, b] = node.inputs.map((input) => emitter.read(input));
  const asIs = matricesOf(b);
  const [m, n] = node.shape.slice(-2);
  // The kernel needs contiguous rows in b, or else contiguous columns in b and contiguous rows in a. The first is
  // faster.
  const repaysCopy = n >= abi.PANEL && (m >= MANY_ROWS || (b.isShared && !a.isShared)) && a.storage !== b.storage;
  const isUsable = asIs?.column === 1 || (asIs?.row === 1 && !repaysCopy);
  if (!isUsable) b = emitter.copy(node, b);
  const right = /** @type {abi.MatricesFields} */ (matricesOf(b));
  const left = matricesOf(a);
  if (!left || (right.column !== 1 && left.column !== 1)) a = emitter.copy(node, a);

  const target = emitter.target(node);
  const job = {
    a: /** @type {abi.MatricesFields} */ (matricesOf(a)),
    b: right,
    target: rowsOf(target, n),
    addend: { data: 0, sample: 0, row: 0 },
    panel: abi.PANEL,
    matrices: countOf(node.shape) / (m * n),
    m,
    k: Number(a.shape.at(-1)),
    n,
    relu: false,
  };
  return emitter.add(node, target, step(abi.Kernel.MULTIPLY, abi.writeMultiplication, job, storagesOf([a, b, target])));
}

/**
 * A node as evenly spaced, contiguous rows.
 * @param {Emitter} emitter
 * @param {Node} node
 * @param {number} width
 */
function readRows(emitter, node, width) {
  const shape = [countOf(node.shape) / width, width];
  const view = viewAs(emitter.read(node), shape);
  return view && (view.strides[1] === 1 || width === 1) ? view : reshape(emitter.contiguous(node), shape);
}

/** Some columns of a linear layer, added to the product before them or else to the biases. @type {Lowering} */
function product(emitter, node) {
  const { layer, form, width: inputs, ranges, folded, relu = false } = node;
  const [rows, outputs] = node.shape;
  const { packed } = emitter.options;
  const weights = packed(layer, `${folded} ${form} ${JSON.stringify(ranges)}`, () =>
    layer.pack(form, ranges, node.scales),
  );
  const from = readRows(emitter, node.inputs[0], inputs);
  const before = node.inputs[1] && expand(emitter.read(node.inputs[1]), node.shape);
  const packBiases = () => staticDataOf(node.biases ?? new Float32Array(outputs));
  const biases = before?.storage ?? packed(layer, node.biases ? `${folded}` : 'zeros', packBiases);
  const view = emitter.target(node);
  const [source, target] = [rowsOf(from, from.strides[0]), rowsOf(view, outputs)];
  const addend = before
    ? rowsOf(before, before.strides[0])
    : { data: addressIn(/** @type {StaticData} */ (biases)), sample: 0, row: 0 };
  const uses = [from.storage, view.storage, weights, biases];

  if (form === abi.WeightForm.AS_ROWS || form === abi.WeightForm.AS_PANELS) {
    const [row, column] = form === abi.WeightForm.AS_ROWS ? [1, inputs] : [abi.PANEL, 1];
    const a = { ...source, matrix: 0, column: 1 };
    const b = { data: addressIn(weights), sample: 0, matrix: 0, row, column };
    const job = { a, b, target, addend, panel: abi.PANEL * inputs, matrices: 1, m: rows, k: inputs, n: outputs, relu };
    return emitter.add(node, view, step(abi.Kernel.MULTIPLY, abi.writeMultiplication, job, uses));
  }
  const { least = 0, greatest = 0 } = layer.int8 ?? {};
  const sizes = { rows, inputs, outputs, relu, isInt8: Boolean(layer.int8), least, greatest };
  const job = { source, target, addend, packed: addressIn(weights), ...sizes };
  return emitter.add(node, view, step(abi.Kernel.DENSE, abi.writeDense, job, uses));
}

/** @type {Lowering} */
function concat(emitter, node) {
  const whole = emitter.target(node);
  let start = 0;
  for (const input of node.inputs) {
    const [source, part] = [emitter.read(input), slice(whole, node.axis, start, input.shape)];
    const isThere =
      source.storage === part.storage && source.offset === part.offset && isContiguous(source) && isContiguous(part);
    if (!isThere) emitter.copy(node, source, part);
    start += input.shape[node.axis];
  }
  return whole;
}

// ---- The nodes that read tables

/**
 * Stands in a job for a table's number of rows. It is read each time that the job is written, as it is after a change.
 * @param {{ rows: number }} table
 * @returns {any}
 */
const rowCountOf = (table) => ({ valueOf: () => table.rows });

/** A job's TableLink. @param {Emitter} emitter @param {Node} node */
function linkOf(emitter, node) {
  const { table, tableTitle } = node;
  const address = { valueOf: () => storeOf(table, tableTitle).address };
  const isNear = { valueOf: () => Number(storeOf(table, tableTitle).block.arena === emitter.options.arena()) };
  return {
    number: emitter.tables.push(node) - 1,
    address,
    isNear: /** @type {any} */ (isNear),
    rows: rowCountOf(table),
    dim: table.dim,
  };
}

/**
 * A key's ids, or its weights.
 * @param {Emitter} emitter
 * @param {Node} key
 * @param {boolean} readsWeights
 */
function readKey(emitter, key, readsWeights) {
  const view = emitter.newView({ ...key, list: emitter.listOf(key) });
  const job = { target: addressOf(view), takesWeights: readsWeights };
  return emitter.add(key, view, step(abi.Kernel.READ_KEY, abi.writeKeyReading, job, [view.storage]));
}

/** The node's ids as int32, and their weights if it takes any. @param {Emitter} emitter @param {Node} node */
function operandsOf(emitter, node) {
  const [ids, weights] = node.inputs;
  if (ids.op === 'key') {
    const table = { weighted: node.table.weighted, pooling: node.pooling };
    const isWeighted = within(`${ids.subject}: ${node.tableTitle}`, () => takesWeights(table, ids.hasWeights));
    return isWeighted ? [readKey(emitter, ids, false), readKey(emitter, ids, true)] : [readKey(emitter, ids, false)];
  }
  const wide = emitter.whole(ids, node.isShared);
  const narrow = emitter.newView({ ...wide, dtype: 'int32' });
  const job = {
    source: wide.storage,
    target: addressOf(narrow),
    count: countOf(ids.shape),
    rows: rowCountOf(node.table),
  };
  emitter.add(node, narrow, step(abi.Kernel.CAST_IDS, abi.writeIdCast, job, storagesOf([wide, narrow])));
  return weights ? [narrow, emitter.whole(weights, node.isShared)] : [narrow];
}

/** An embedding is lowered as a bag of one for each id, with no padding id. @type {Lowering} */
function lookUp(emitter, node) {
  const isBag = node.op === 'bag';
  const skipsPadding = isBag && !node.keepsPadding;
  const [ids, weights] = operandsOf(emitter, node);
  const target = emitter.target(node);
  const job = {
    table: linkOf(emitter, node),
    mode: isBag ? modeNumber(node.pooling, false) : Mode.SUM,
    padding: skipsPadding ? (node.table.paddingIndex ?? -1) : -1,
    precise: emitter.options.inFloat32,
    ids: addressOf(ids),
    weights: weights ? addressOf(weights) : 0,
    list: ids.list ?? 0,
    bags: countOf(node.shape.slice(0, -1)),
    size: isBag ? (ids.shape.at(-1) ?? 1) : 1,
    target: tensorField(target),
  };
  const uses = storagesOf([ids, weights ?? ids, target]);
  return emitter.add(node, target, step(abi.Kernel.LOOK_UP, abi.writeLookup, job, uses));
}

/** @type {Lowering} */
function scores(emitter, node) {
  const [source, target] = [emitter.contiguous(node.inputs[0]), emitter.target(node)];
  const queries = countOf(node.shape.slice(0, -1));
  const job = { table: linkOf(emitter, node), source: tensorField(source), target: tensorField(target), queries };
  return emitter.add(node, target, step(abi.Kernel.SCORE, abi.writeRowScoring, job, storagesOf([source, target])));
}

/** @type {Record<string, Lowering>} */
export const LOWERINGS = {
  input(emitter, node) {
    const view = emitter.newView({ ...node, list: emitter.listOf(node) });
    const refusesNan = node.dtype === 'float32' && !emitter.options.allowsNan;
    return emitter.add(
      node,
      view,
      reading(node.array, /** @type {any} */ (view.storage), countOf(node.shape), refusesNan),
    );
  },
  constant: (_, { staticData, shape, dtype }) => {
    return { storage: staticData, offset: 0, sample: 0, shape, strides: stridesOf(shape), dtype, isShared: true };
  },
  reshape: (emitter, { inputs: [input], shape }) =>
    viewAs(emitter.read(input), shape) ?? reshape(emitter.contiguous(input), shape),
  expand: (emitter, node) => expand(emitter.read(node.inputs[0]), node.shape),
  permute: (emitter, node) => permute(emitter.read(node.inputs[0]), node.axes),
  slice: (emitter, node) => slice(emitter.read(node.inputs[0]), node.axis, node.start, node.shape, node.step),
  unfold: (emitter, node) => unfold(emitter.read(node.inputs[0]), node.axis, node.shape, node.step),
  concat,
  embedding: lookUp,
  bag: lookUp,
  scores,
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
