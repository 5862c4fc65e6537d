// The rules for linear layers on floats. A `linear` node leaves here as `product` nodes, each for some of its columns.
import { WeightForm } from '../../../generated/ops.js';
import { countOf } from '../tensors.js';
import { sum } from '../workspace.js';
import { expanded, newNode, reshaped, unreshaped } from './ir.js';

/** @import { Node, Rule } from './ir.js' */
/** @import { ColumnRange, FloatLayer } from './weights.js' */

// ---- Folding constants

/** The most constants that one layer takes over, since each costs memory for every output. */
const MAX_FOLDS = 4;

/** Each operation with a constant, as a factor and a shift. @type {Record<string, (value: number) => number[]>} */
const AFFINE = {
  add: (value) => [1, value],
  sub: (value) => [1, -value],
  mul: (value) => [value, 0],
  div: (value) => [1 / value, 0],
};

/**
 * A layer takes over the constant scales and shifts of its outputs, such as those of a BatchNorm. Its node gets
 * `scales` and `biases`, and lists in `folded` where those came from.
 * @type {Rule}
 */
export function foldConstants(node, isReadOnce) {
  if (!Object.hasOwn(AFFINE, node.op) || node.dtype !== 'float32') return node;
  const isSwapped = ['add', 'mul'].includes(node.op) && unreshaped(node.inputs[0]).op === 'constant';
  const [input, operand] = isSwapped ? [...node.inputs].reverse() : node.inputs;
  const [linear, constant] = [input, operand].map(unreshaped);
  const { layer, folded = [] } = linear;
  const { data } = constant;
  if (!layer || layer.int8 || !data || folded.length === MAX_FOLDS || !isReadOnce(linear)) return node;
  const isPerOutput = [data.length, operand.shape.at(-1), input.shape.at(-1)].every((size) => size === layer.outputs);
  if (!isPerOutput && data.length > 1) return node;

  const changes = Array.from({ length: layer.outputs }, (_, i) => AFFINE[node.op](data[i % data.length]));
  const scales = Float32Array.from(changes, ([factor], i) => (linear.scales?.[i] ?? 1) * factor);
  const biases = Float32Array.from(
    changes,
    ([factor, shift], i) => (linear.biases ?? layer.biases)[i] * factor + shift,
  );
  const staysFinite = biases.every(Number.isFinite) && scales.every((scale) => Math.abs(scale) < 2 ** 32);
  if (!staysFinite) return node;
  return reshaped({ ...linear, scales, biases, folded: [...folded, `${node.op} ${constant.index}`] }, node.shape);
}

// ---- The terms of a layer: linear(concat(a, b)) is the sum of a product of a and a product of b

/** A part of a layer's input, with the weights that multiply it. @typedef {ColumnRange & { node: Node }} Term */

const MAX_CONCAT_DEPTH = 8;
const MAX_PARTS = 256;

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
  const [row] = own.inputs;
  if (own.op !== 'expand' || own.shape.at(-1) !== width) return own;
  return row.shape.at(-1) === width && countOf(row.shape) === width ? unreshaped(row) : own;
}

/**
 * @param {Node} input a layer's
 * @param {number} rows
 * @returns {Term[]}
 */
function termsOf(input, rows) {
  let end = 0;
  return partsOf(input, rows).map((part) => {
    const width = countOf(part.shape) / rows;
    end += width;
    return { node: unrepeated(part, width), width, sources: [{ start: end - width, sign: 1 }] };
  });
}

/**
 * Drops each term that is the sum or the difference of two earlier ones, and adds its weights to theirs. So DIN's
 * [q, k, q − k, q · k] has three terms.
 * @param {Term[]} terms
 */
function withoutSums(terms) {
  /** @type {Term[]} */
  const kept = [];
  for (const term of terms) {
    const { node, width } = term;
    /** @param {Node} operand */
    const termOf = (operand) =>
      operand.shape.at(-1) === width &&
      kept.find((other) => other.width === width && other.node === unrepeated(operand, width));
    const isSum = ['add', 'sub'].includes(node.op) && !node.isRaw;
    const [first, second] = isSum ? node.inputs.map(termOf) : [];
    if (first && second) {
      const [{ start }] = term.sources;
      first.sources.push({ start, sign: 1 });
      second.sources.push({ start, sign: node.op === 'sub' ? -1 : 1 });
    } else {
      kept.push(term);
    }
  }
  return kept;
}

// ---- Splitting a layer into products

/** Terms that one product multiplies. @typedef {{ terms: Term[], rows: number, isExact: boolean }} Group */

/** A layer with fewer outputs would not fill a vector, so each of them is a dot product instead. */
const MIN_PANEL_OUTPUTS = 4;
/** Rounding an input, or scaling an output, costs about what fixed point saves on this many multiply-adds. */
const ROUNDING_COST = 16;
/** A longer row leaves each value so few steps that their rounding could pass the accuracy bound. */
const MAX_FIXED_INPUTS = 4096;

/** @param {number} inputs @param {number} outputs */
const gainsByRounding = (inputs, outputs) => inputs * outputs > ROUNDING_COST * (inputs + outputs);

/**
 * Groups a layer's terms by how they are multiplied. Shared groups come first, so that their sum is shared too. Then
 * those of one row come before those of many, and the exact ones, in float32, before those in fixed point.
 * @param {Node} linear
 * @param {number} rows
 * @param {boolean} inFloat32
 */
function groupsOf({ inputs: [input], layer }, rows, inFloat32) {
  const mayRound = !inFloat32 && layer.inputs <= MAX_FIXED_INPUTS && gainsByRounding(layer.inputs, layer.outputs);
  const terms = termsOf(input, rows);
  /** @type {Group[]} */
  const groups = [];
  for (const term of layer.int8 ? terms : withoutSums(terms)) {
    const { shape, isShared, isRaw = false } = term.node;
    const hasOneRow = rows > 1 && countOf(shape) === term.width;
    // Raw features may differ little beside a large mean, as years do, and rounding would lose that.
    const isExact = !layer.int8 && (!mayRound || isRaw);
    const place = (isShared ? 0 : 4) + (hasOneRow ? 0 : 2) + (isExact ? 0 : 1);
    groups[place] ??= { terms: [], rows: hasOneRow ? 1 : rows, isExact };
    groups[place].terms.push(term);
  }
  return groups.filter(Boolean);
}

/**
 * The kernel's layout for some columns of a layer.
 * @param {FloatLayer} layer
 * @param {number} width
 * @param {boolean} isExact
 */
function weightFormOf({ int8, outputs }, width, isExact) {
  if (int8) return WeightForm.FOR_INT8_DENSE;
  if (!isExact && gainsByRounding(width, outputs)) return WeightForm.FOR_DENSE;
  return outputs < MIN_PANEL_OUTPUTS ? WeightForm.AS_ROWS : WeightForm.AS_PANELS;
}

/**
 * A group's columns, side by side.
 * @param {Node} input the layer's
 * @param {Group} group
 * @param {number} width
 */
function columnsOf(input, { terms, rows }, width) {
  if (rows * width === countOf(input.shape)) return input;
  const parts = terms.map((term) => reshaped(term.node, [rows, term.width]));
  return parts.length > 1 ? newNode('concat', parts, [rows, width], { axis: 1 }) : parts[0];
}

/**
 * A group's product, added to the product before it or else to the biases, if it is given either.
 * @param {Node} linear
 * @param {Group} group
 * @param {{ before?: Node, biases?: Float32Array }} addend
 */
function productOf({ inputs: [input], layer, owner, scales, folded }, group, { before, biases }) {
  const ranges = group.terms.map(({ width, sources }) => ({ width, sources }));
  const width = sum(ranges.map((range) => range.width));
  const source = columnsOf(input, group, width);
  const fields = {
    layer,
    owner,
    scales,
    folded,
    biases,
    ranges,
    width,
    form: weightFormOf(layer, width, group.isExact),
  };
  return newNode('product', before ? [source, before] : [source], [group.rows, layer.outputs], fields);
}

/**
 * Makes each layer a chain of products, each of which adds to the one before. What all samples share is then
 * multiplied once, and so is a row that repeats within a sample.
 * @param {boolean} inFloat32
 * @returns {Rule}
 */
export const splitLayers = (inFloat32) => (node) => {
  const { layer } = node;
  if (!layer) return node;
  const rows = countOf(node.shape) / layer.outputs;
  const [first, ...others] = groupsOf(node, rows, inFloat32);
  let total = productOf(node, first, { biases: node.biases ?? layer.biases });
  for (const group of others) {
    if (group.rows >= total.shape[0]) {
      total = productOf(node, group, { before: total });
    } else {
      // A product of one row cannot take an addend of many, so it is computed alone, and a broadcast adds it to each.
      total = newNode('add', [total, productOf(node, group, {})], total.shape, { isElementwise: true });
    }
  }
  return reshaped(expanded(total, [rows, layer.outputs]), node.shape);
};
