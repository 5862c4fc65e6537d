// The rewrites of linear layers on floats.
import { WeightForm } from '../../../generated/ops.js';
import { countOf } from '../tensors.js';
import { sum } from '../workspace.js';
import { expanded, newNode, reshaped, unreshaped } from './node.js';

/** @import { FloatLayer, Stretch } from './float-layer.js' */
/** @import { Node, Rule } from './node.js' */

/** Fewer outputs do not fill a vector, so each is a dot product. */
const FEWEST_IN_PANELS = 4;
/** Rounding an input, or scaling an output, costs about what fixed point saves on this many multiply-adds. */
const ROUNDING_COST = 16;
/** A longer row leaves each value so few steps that their rounding could pass the accuracy bound. */
const MOST_FIXED_INPUTS = 4096;
/** Each takes memory for every output. */
const MOST_FOLDS = 4;
const DEEPEST_CONCAT = 8;
const MOST_PARTS = 256;

/** What each operation with a constant multiplies by, and then adds. @type {Record<string, (value: number) => number[]>} */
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
  if (folded.length > MOST_FOLDS) return node;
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

/** The nodes whose columns, side by side, make this one's, if it is seen as `rows` rows. @param {Node} node @param {number} rows @returns {Node[]} */
function partsOf(node, rows, depth = 0) {
  const isJoined = node.op === 'reshape' || (node.op === 'concat' && countOf(node.shape.slice(0, node.axis)) === rows);
  if (!isJoined || depth === DEEPEST_CONCAT) return [node];
  const parts = node.inputs.flatMap((input) => partsOf(input, rows, depth + 1));
  return parts.length > MOST_PARTS ? [node] : parts;
}

/** The node that holds the values of one that may be a single row, repeated. @param {Node} node @param {number} width */
function rowsOrRow(node, width) {
  const own = unreshaped(node);
  const repeatsRow = own.op === 'expand' && own.shape.at(-1) === width && own.inputs[0].shape.at(-1) === width;
  return repeatsRow && countOf(own.inputs[0].shape) === width ? unreshaped(own.inputs[0]) : own;
}

/** @typedef {Stretch & { node: Node }} Term */
/** @typedef {{ terms: Term[], rows: number, isExact: boolean }} Group */

/**
 * What a layer must multiply. A part that is the sum or difference of two others only changes their weights, as in
 * DIN's [q, k, q − k, q · k].
 * @param {Node} linear
 * @param {number} rows
 * @returns {Term[]}
 */
function termsOf({ inputs: [input], layer }, rows) {
  let column = 0;
  const terms = partsOf(input, rows).map((part) => {
    const width = countOf(part.shape) / rows;
    column += width;
    return { node: rowsOrRow(part, width), width, sources: [[column - width, 1]] };
  });
  /** @type {Term[]} */
  const kept = [];
  for (const term of terms) {
    const { node, width } = term;
    const isSum = ['add', 'sub'].includes(node.op) && !layer.int8 && !node.isRaw && node.shape.at(-1) === width;
    const termOf = (/** @type {Node} */ operand) =>
      operand.shape.at(-1) === width
        ? kept.find((other) => other.node === rowsOrRow(operand, width) && other.width === width)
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
 * The terms in groups that are best multiplied apart, with the cheapest first.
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
    const turn = (term.node.isShared ? 0 : 4) + (hasOneRow ? 0 : 2) + (isExact ? 0 : 1);
    groups[turn] ??= { terms: [], rows: hasOneRow ? 1 : rows, isExact };
    groups[turn].terms.push(term);
  }
  return groups.filter(Boolean);
}

/** @param {number} inputs @param {number} outputs */
const gainsByRounding = (inputs, outputs) => inputs * outputs > ROUNDING_COST * (inputs + outputs);

/** @param {FloatLayer} layer @param {number} width @param {boolean} isExact */
function formOf({ int8, outputs }, width, isExact) {
  if (int8) return WeightForm.FOR_INT8_DENSE;
  if (!isExact && gainsByRounding(width, outputs)) return WeightForm.FOR_DENSE;
  return outputs < FEWEST_IN_PANELS ? WeightForm.AS_ROWS : WeightForm.AS_PANELS;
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
  const mayRound = !inFloat32 && inputs <= MOST_FIXED_INPUTS && gainsByRounding(inputs, outputs);
  // Raw features may differ little beside a large mean, as years do.
  const groups = groupsOf(termsOf(node, rows), rows, (term) => !int8 && (!mayRound || term.node.isRaw));

  /** @param {Group} group @param {Node[]} before @param {Float32Array} [biases] */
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
    // One row cannot be added to many, so it starts from zeros and is then added to each.
    if (group.rows < total.shape[0])
      total = newNode('add', [total, productOf(group, [])], total.shape, { formula: true });
    else total = productOf(group, [total]);
  }
  return reshaped(expanded(total, [rows, outputs]), node.shape);
};
