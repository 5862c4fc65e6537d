// The graph language of docs/graphs.md: a schema for each op, which checks a node and gives the form of its result.
import { checkChoice, checkFlag, checkInteger, checkLimit } from '../../arguments.js';
import { mustBe, show, showList, within } from '../../errors.js';
import { modeNumber } from '../../tables/lookups.js';
import { checkAdd, checkUpsample, defineConv2d, defineLinear, mismatch, OPTIONS, showBatch } from '../operators.js';
import {
  checkEncoding,
  checkLength,
  checkQType,
  checkShape,
  countOf,
  isList,
  MAX_CHANNELS,
  QTYPES,
  sameShape,
} from '../tensors.js';
import { staticDataOf, sum } from '../workspace.js';
import { withSize } from './ir.js';
import { FloatLayer } from './weights.js';

/** @import { Options } from '../operators.js' */
/** @import { Node } from './ir.js' */
/** @import { StateDict } from './weights.js' */

/**
 * `operands` is the least and the most that it reads. `takes` is what the first of them may hold, and `lists` whether
 * they may be lists. `check` gives the result's fields: its shape and dtype are the first operand's unless it says so.
 * @typedef {{ operands: number[], takes: string[], lists?: boolean, fields: string[],
 *   check: (inputs: any[], options: Options, owner: string, state: StateDict) => Partial<Node> }} Schema
 */

const FLOAT = ['float32'];
/** @type {('float32' | 'int64')[]} */
const NUMBERS = ['float32', 'int64'];
/** A node that shares another's weights may still keep this many floats for each output, from folded constants. */
const SHARED_LAYER_FLOATS = 8;

/** @param {Node[]} nodes */
const showShapes = (nodes) => nodes.map(({ shape }) => showBatch(shape)).join(' and ');

/** Returns that type. @param {Node[]} nodes @param {string} owner */
function checkOneType([first, ...others], owner) {
  const other = others.find(({ dtype }) => dtype !== first.dtype);
  if (other) throw mismatch(owner, `the operands must have one type, got ${first.dtype} and ${other.dtype}`);
  return first.dtype;
}

/**
 * Takes an axis as PyTorch numbers it, and gives it as an axis of one sample.
 * @param {unknown} axis
 * @param {Node} node
 * @param {string} owner
 */
function checkAxis(axis, { shape }, owner) {
  if (Number.isInteger(axis) && axis !== 0 && Math.abs(Number(axis)) <= shape.length) {
    return Number(axis) < 0 ? shape.length + Number(axis) : Number(axis) - 1;
  }
  throw mustBe(`${owner}: axis`, `an axis of ${showBatch(shape)} other than the batch`, axis);
}

/** @param {unknown} given @param {string} owner */
function checkSampleShape(given, owner) {
  if (!Array.isArray(given) || given[0] !== null)
    throw mustBe(`${owner}: shape`, 'a list of sizes that starts with null', given);
  return checkShape([1, ...given.slice(1, 9)], `${owner}: shape`).slice(1);
}

/** @param {Node[]} nodes @param {string} owner */
function broadcast(nodes, owner) {
  const list = nodes.find((node) => node.list !== undefined)?.list;
  if (list !== undefined) {
    if (nodes.every((node) => node.list === list || (node.op === 'constant' && countOf(node.shape) === 1)))
      return { shape: [], list };
    throw mismatch(owner, 'lists combine only with lists of the same offsets, and with single constants');
  }
  const shape = new Array(Math.max(...nodes.map((node) => node.shape.length))).fill(1);
  for (const node of nodes) {
    for (const [i, size] of node.shape.entries()) {
      const axis = shape.length - node.shape.length + i;
      if (size !== 1 && shape[axis] !== 1 && size !== shape[axis])
        throw mismatch(owner, `${showShapes(nodes)} do not broadcast`);
      shape[axis] = Math.max(shape[axis], size);
    }
  }
  return { shape };
}

/** @typedef {(takes: string[], fields: string[], check: Schema['check']) => Schema} MakeSchema */

/** @param {number} count @returns {MakeSchema} */
const withOperands = (count) => (takes, fields, check) => ({ operands: [count, count], takes, fields, check });
const [nullary, unary, binary, ternary] = [0, 1, 2, 3].map(withOperands);

/**
 * The schema of an element-wise node.
 * @param {MakeSchema} arity
 * @param {string[]} takes
 * @param {(inputs: Node[], owner: string, options: Options) => Node['dtype']} checkTypes gives the result's type
 * @param {string[]} fields
 * @returns {Schema}
 */
function elementwise(arity, takes, checkTypes = checkOneType, fields = []) {
  const schema = arity(takes, fields, (inputs, options, owner) => {
    return { dtype: checkTypes(inputs, owner, options), ...broadcast(inputs, owner), isElementwise: true };
  });
  return { ...schema, lists: true };
}

const comparison = elementwise(binary, NUMBERS, (inputs, owner) => {
  checkOneType(inputs, owner);
  return 'float32';
});

const reduction = unary(NUMBERS, ['axis'], ([input], options, owner) => {
  const axis = checkAxis(options.axis, input, owner);
  return { axis, shape: withSize(input.shape, axis, 1) };
});

/**
 * Checks the indices of a take or a scatter.
 * @param {Node} indices
 * @param {Node} indexed
 * @param {number} axis
 * @param {string} owner
 */
function checkIndices(indices, indexed, axis, owner) {
  if (indices.dtype === 'int64' && sameShape(withSize(indexed.shape, axis, indices.shape[axis]), indices.shape)) return;
  const rule = "the indices must be int64, with the source's sizes on other axes";
  throw mismatch(owner, `${rule}, got ${showShapes([indexed, indices])}`);
}

/**
 * A step past the end of the axis is cut down to its size.
 * @param {unknown} step
 * @param {number} size of the axis
 * @param {string} owner
 */
const checkStep = (step, size, owner) =>
  step === undefined ? 1 : Math.min(checkInteger(step, 1, Number.MAX_SAFE_INTEGER, `${owner}: step`), size);

/** @type {Schema['check']} */
function checkBag([given, weights], { table: name, mode, key }, owner, state) {
  const { table, tableTitle } = state.table(name, owner);
  const isJagged = given.dtype === 'jagged';
  if (isJagged ? !given.keys.has(key) : key !== undefined) {
    const expected = isJagged ? `one of ${showList(given.form.keys)}` : 'absent, since the ids are not jagged';
    throw mustBe(`${owner}: key`, expected, key, 'EMBAG_NAME');
  }
  const ids = isJagged ? given.keys.get(key) : given;
  if (ids.list === undefined && ids.shape.length === 0)
    throw mismatch(owner, 'the ids need an axis to pool, got the shape [N]');
  if (weights) {
    if (isJagged) throw mismatch(owner, 'a jagged input brings its own weights');
    const matchIds = weights.list === ids.list && sameShape(weights.shape, ids.shape);
    if (weights.dtype !== 'float32' || !matchIds) throw mismatch(owner, 'the weights must be a float for each id');
  }
  const takesWeights = weights !== undefined && table.weighted !== false;
  if (table.weighted && !weights && !isJagged) throw mismatch(owner, `${tableTitle} is weighted, so it needs weights`);
  const pooling = mode === undefined ? table.pooling : mode;
  within(owner, () => modeNumber(pooling, takesWeights));
  const shape = [...ids.shape.slice(0, -1), table.dim];
  return { inputs: takesWeights ? [ids, weights] : [ids], table, tableTitle, pooling, shape, dtype: 'float32' };
}

/** @type {Schema['check']} */
function checkFloatLinear([input], { weight, bias, inputScale, inputZeroPoint, inputGain }, owner, state) {
  const tensor = state.tensor(weight, owner);
  const arrays = { bias: state.array(bias, owner), inputGain: state.array(inputGain, owner) };
  // The steps of an unrolled loop name the same tensors, and share one layer.
  const key = tensor?.isOwn && JSON.stringify([weight, bias, inputScale, inputZeroPoint, inputGain]);
  const known = state.layers.get(key);
  const layer = known ?? new FloatLayer({ weight: tensor, inputScale, inputZeroPoint, ...arrays }, owner);
  if (key) state.layers.set(key, layer);
  if (input.shape.at(-1) !== layer.inputs) {
    throw mismatch(owner, `the input must have the shape [N, ..., ${layer.inputs}], got ${showBatch(input.shape)}`);
  }
  return {
    layer,
    shape: [...input.shape.slice(0, -1), layer.outputs],
    keptBytes: 4 * layer.outputs * (known ? SHARED_LAYER_FLOATS : layer.inputs),
  };
}

/** @param {typeof defineLinear} define @param {string[]} fields */
const codeLayer = (define, fields) =>
  unary(QTYPES, ['weight', ...fields], ([input], options, owner, state) => {
    const named = { ...options, bias: state.array(options.bias, owner) };
    const result = define(state.tensor(options.weight, owner), named, owner).apply(input);
    return { ...result, keptBytes: sum(result.weights.sizes) };
  });

/** For operands that hold codes. @type {Record<string, Schema>} */
export const INT8_SCHEMAS = {
  dequantize: unary(QTYPES, [], () => ({ dtype: 'float32' })),
  relu: unary(QTYPES, [], ([{ encoding }]) => ({ encoding: { ...encoding, relu: true } })),
  add: binary(QTYPES, OPTIONS.add, ([a, b], options, owner) => {
    if (!b.encoding) throw mismatch(owner, 'the input is float, and needs a quantize node first');
    return checkAdd(a, b, options, owner, showBatch);
  }),
  upsampleNearest2d: unary(QTYPES, OPTIONS.upsampleNearest2d, ([input], options, owner) =>
    checkUpsample(input, options, owner),
  ),
  conv2d: codeLayer(defineConv2d, OPTIONS.conv2d),
  linear: codeLayer(defineLinear, OPTIONS.linear),
};

/** @param {string} names @param {Schema} schema */
const each = (names, schema) => Object.fromEntries(names.split(' ').map((name) => [name, schema]));

/** @type {Record<string, Schema>} */
export const SCHEMAS = {
  quantize: unary(FLOAT, OPTIONS.quantize, (_, options, owner) => {
    const encoding = checkEncoding(options, checkQType(options.dtype, owner), `${owner}: `);
    return { encoding, dtype: encoding.dtype };
  }),
  ...INT8_SCHEMAS,

  embedding: unary(['int64'], ['table'], ([ids], options, owner, state) => {
    const named = state.table(options.table, owner);
    return { ...named, shape: [...ids.shape, named.table.dim], dtype: 'float32' };
  }),
  bag: { operands: [1, 2], takes: ['int64', 'jagged'], lists: true, fields: ['table', 'mode', 'key'], check: checkBag },
  scores: unary(FLOAT, ['table'], ([input], options, owner, state) => {
    const { table, tableTitle } = state.table(options.table, owner);
    if (input.shape.at(-1) !== table.dim || table.rows === 0) {
      const held = `${table.rows} rows of dim ${table.dim}`;
      throw mismatch(owner, `${tableTitle} has ${held}, and the input is ${showBatch(input.shape)}`);
    }
    return { table, tableTitle, shape: [...input.shape.slice(0, -1), table.rows] };
  }),

  linear: unary(FLOAT, ['weight', 'bias', 'inputScale', 'inputZeroPoint', 'inputGain'], checkFloatLinear),
  matmul: binary(FLOAT, [], ([a, b], _, owner) => {
    checkOneType([a, b], owner);
    const fit = a.shape.length >= 2 && sameShape([...a.shape.slice(0, -2), a.shape.at(-1)], b.shape.slice(0, -1));
    if (!fit) throw mismatch(owner, `${showShapes([a, b])} are not [N, ..., m, k] and [N, ..., k, n]`);
    return { shape: [...a.shape.slice(0, -1), b.shape.at(-1)] };
  }),

  ...each('relu sigmoid tanh exp log sqrt erf abs floor sin cos', elementwise(unary, FLOAT)),
  ...each('add sub mul div maximum minimum', elementwise(binary, NUMBERS)),
  atan2: elementwise(binary, FLOAT),
  ...each('remainder xor', elementwise(binary, ['int64'])),
  ...each('less equal', comparison),
  where: elementwise(ternary, FLOAT, ([, ...choices], owner) => {
    const dtype = checkOneType(choices, owner);
    if (dtype === 'float32' || dtype === 'int64') return dtype;
    throw mismatch(owner, `it cannot choose between ${dtype}`);
  }),
  cast: elementwise(unary, NUMBERS, (_, owner, { dtype }) => checkChoice(dtype, NUMBERS, `${owner}: dtype`), ['dtype']),

  ...each('sum max', reduction),
  take: binary(NUMBERS, ['axis'], ([source, indices], options, owner) => {
    const axis = checkAxis(options.axis, source, owner);
    checkIndices(indices, source, axis, owner);
    return { axis, shape: indices.shape };
  }),
  scatter: ternary(NUMBERS, ['axis', 'accumulate'], ([base, indices, values], options, owner) => {
    const axis = checkAxis(options.axis, base, owner);
    checkIndices(indices, base, axis, owner);
    checkOneType([base, values], owner);
    if (!sameShape(values.shape, indices.shape)) {
      throw mismatch(owner, `the indices and the values must have one shape, got ${showShapes([indices, values])}`);
    }
    return { axis, accumulate: checkFlag(options.accumulate, `${owner}: accumulate`) };
  }),
  argsort: unary(NUMBERS, ['axis', 'count', 'descending'], ([input], options, owner) => {
    const axis = checkAxis(options.axis, input, owner);
    const size = input.shape[axis];
    const count = options.count === undefined ? size : checkInteger(options.count, 1, size, `${owner}: count`);
    const descending = checkFlag(options.descending, `${owner}: descending`);
    return { axis, descending, shape: withSize(input.shape, axis, count), dtype: 'int64' };
  }),
  softmax: unary(FLOAT, ['axis', 'safe'], ([input], { axis, safe }, owner) => ({
    axis: checkAxis(axis, input, owner),
    safe: checkFlag(safe, `${owner}: safe`),
  })),
  normalize: unary(FLOAT, ['eps'], ([input], { eps }, owner) => {
    if (typeof eps !== 'number' || eps < 0 || !Number.isFinite(Math.fround(eps))) {
      throw mustBe(`${owner}: eps`, 'a finite float32 that is not negative', eps);
    }
    if (input.shape.length === 0) throw mismatch(owner, 'the input needs an axis to normalize, got the shape [N]');
    return { axis: input.shape.length - 1, eps };
  }),

  constant: nullary([], ['data', 'shape', 'dtype'], (_, options, owner, state) => {
    const wanted = options.dtype === undefined ? undefined : checkChoice(options.dtype, NUMBERS, `${owner}: dtype`);
    const { data, shape, dtype } = state.constant(options, wanted, owner);
    checkLength(data, shape, `${owner}: data`);
    return { shape, dtype, data, staticData: staticDataOf(data), keptBytes: data.byteLength };
  }),
  reshape: unary([...NUMBERS, ...QTYPES], ['shape'], ([input], options, owner) => {
    const shape = checkSampleShape(options.shape, owner);
    if (countOf(shape) !== countOf(input.shape))
      throw mismatch(owner, `${showBatch(input.shape)} does not fill ${showBatch(shape)}`);
    return { shape, encoding: input.encoding };
  }),
  flatten: unary([...NUMBERS, ...QTYPES], [], ([{ shape, encoding }]) => ({
    op: 'reshape',
    shape: [countOf(shape)],
    encoding,
  })),
  expand: unary(NUMBERS, ['shape'], ([input], options, owner) => {
    const shape = checkSampleShape(options.shape, owner);
    if (sameShape(broadcast([input, { ...input, shape }], owner).shape, shape)) return { shape };
    throw mismatch(owner, `${showBatch(input.shape)} does not broadcast to ${showBatch(shape)}`);
  }),
  permute: unary(NUMBERS, ['axes'], ([input], { axes: given }, owner) => {
    const isWhole = Array.isArray(given) && given.length === input.shape.length + 1 && given[0] === 0;
    const axes = isWhole ? Array.from(given.slice(1), (axis) => checkAxis(axis, input, owner)) : [];
    if (isWhole && new Set(axes).size === axes.length) return { axes, shape: axes.map((axis) => input.shape[axis]) };
    throw mustBe(`${owner}: axes`, `0 and then each other axis of ${showBatch(input.shape)} once`, given);
  }),
  slice: unary(NUMBERS, ['axis', 'start', 'end', 'step'], ([input], options, owner) => {
    const axis = checkAxis(options.axis, input, owner);
    const size = input.shape[axis];
    const start = checkInteger(options.start, 0, size - 1, `${owner}: start`);
    const end = checkInteger(options.end, start + 1, size, `${owner}: end`);
    const step = checkStep(options.step, size, owner);
    return { axis, start, step, shape: withSize(input.shape, axis, Math.ceil((end - start) / step)) };
  }),
  unfold: unary(NUMBERS, ['axis', 'size', 'step'], ([input], options, owner) => {
    const axis = checkAxis(options.axis, input, owner);
    const length = input.shape[axis];
    const size = checkInteger(options.size, 1, length, `${owner}: size`);
    const step = checkStep(options.step, length, owner);
    return { axis, step, shape: [...withSize(input.shape, axis, Math.floor((length - size) / step) + 1), size] };
  }),
  select: unary(NUMBERS, ['axis', 'indices'], ([input], { axis: given, indices: list }, owner) => {
    const axis = checkAxis(given, input, owner);
    if (!isList(list) || list.length === 0) throw mustBe(`${owner}: indices`, 'a list that is not empty', list);
    const indices = new Int32Array(checkLimit(list.length, MAX_CHANNELS, `${owner}: indices`, 'entries'));
    for (let i = 0; i < indices.length; i++)
      indices[i] = checkInteger(list[i], 0, input.shape[axis] - 1, `${owner}: indices[${i}]`);
    const shape = withSize(input.shape, axis, indices.length);
    return { axis, shape, indices, staticData: staticDataOf(indices), keptBytes: indices.byteLength };
  }),
  concat: {
    operands: [1, Infinity],
    takes: NUMBERS,
    fields: ['axis'],
    check(inputs, options, owner) {
      checkOneType(inputs, owner);
      const axis = checkAxis(options.axis, inputs[0], owner);
      const others = withSize(inputs[0].shape, axis, 0);
      const odd = inputs.find(({ shape }) => !sameShape(withSize(shape, axis, 0), others));
      if (odd)
        throw mismatch(owner, `${showShapes([inputs[0], odd])} differ on another axis than ${show(options.axis)}`);
      return { axis, shape: withSize(others, axis, sum(inputs.map(({ shape }) => shape[axis]))) };
    },
  },
};
