// What docs/graphs.md says of floats and ids, for one sample, in obvious float64. It shares nothing with the product.
// A value is `{ shape, data }`, with numbers or BigInts in a plain array. A list has the shape of its length.
import { pool, rowsOf } from '../support/reference.js';

export const countOf = (shape) => shape.reduce((count, size) => count * size, 1);

/** The value of this shape whose element at each index `element` gives. */
function build(shape, element) {
  const indexOf = (flat) => shape.map((size, axis) => Math.floor(flat / countOf(shape.slice(axis + 1))) % size);
  return { shape, data: Array.from({ length: countOf(shape) }, (_, flat) => element(indexOf(flat))) };
}

/** With broadcasting. */
function at({ shape, data }, index) {
  const own = index.slice(index.length - shape.length);
  return data[shape.reduce((flat, size, axis) => flat * size + (size === 1 ? 0 : own[axis]), 0)];
}

const range = (length) => [...new Array(length).keys()];
const total = (values) => values.reduce((sum, value) => sum + value);
const axisOf = ({ axis }, { shape }) => (axis < 0 ? shape.length + axis : axis - 1);

/** By its series with no alternating terms, which loses nothing to cancellation. */
function erf(x) {
  if (Math.abs(x) > 6) return Math.sign(x);
  let [sum, term] = [0, x];
  for (let n = 1; n < 200; n++) [sum, term] = [sum + term, (term * 2 * x * x) / (2 * n + 1)];
  return (2 / Math.sqrt(Math.PI)) * Math.exp(-x * x) * sum;
}

const remainder = (a, b) => ((a % b) + b) % b;

export const FORMULAS = {
  ...Object.fromEntries(['tanh', 'exp', 'log', 'sqrt', 'abs', 'floor', 'sin', 'cos'].map((name) => [name, Math[name]])),
  relu: (x) => Math.max(x, 0),
  sigmoid: (x) => 1 / (1 + Math.exp(-x)),
  erf,
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  div: (a, b) => (typeof a === 'bigint' ? (a - remainder(a, b)) / b : a / b),
  maximum: (a, b) => (a >= b || Number.isNaN(a) ? a : b),
  minimum: (a, b) => (a <= b || Number.isNaN(a) ? a : b),
  atan2: Math.atan2,
  remainder,
  xor: (a, b) => a ^ b,
  less: (a, b) => Number(a < b),
  equal: (a, b) => Number(a === b),
  where: (test, a, b) => (test === 0 ? b : a),
};

function elementwise(formula, operands) {
  const rank = Math.max(...operands.map(({ shape }) => shape.length));
  const shape = range(rank).map(
    (axis) => operands.map(({ shape }) => shape.at(axis - rank) ?? 1).find((size) => size !== 1) ?? 1,
  );
  return build(shape, (index) => {
    const value = formula(...operands.map((operand) => at(operand, index)));
    return typeof value === 'bigint' ? BigInt.asIntN(64, value) : value;
  });
}

function along(node, x, size, element) {
  const axis = axisOf(node, x);
  return build(x.shape.with(axis, size), (index) => element((i) => at(x, index.with(axis, i)), index[axis], index));
}

/** Each line of `x` along the axis becomes the `size` values that `change` gives for it. */
function byLine(node, x, change, size = x.shape[axisOf(node, x)]) {
  return along(node, x, size, (get, i, index) => change(range(x.shape[axisOf(node, x)]).map(get), index)[i]);
}

const reduction =
  (combine) =>
  (node, [x]) =>
    byLine(node, x, (line) => [combine(line)], 1);

/** NaN is the greatest. */
const compare = (a, b) => Number(Number.isNaN(a)) - Number(Number.isNaN(b)) || Number(a > b) - Number(a < b);

/** `weightOf(i)` is the row that gives output i. */
const times = (x, outputs, weightOf, biasOf = () => 0) =>
  build(
    [...x.shape.slice(0, -1), outputs],
    (index) =>
      total(Array.from(weightOf(index.at(-1)), (weight, k) => weight * at(x, index.with(-1, k)))) +
      biasOf(index.at(-1)),
  );

const NODES = {
  constant({ data, dtype }, _, model) {
    const tensor =
      typeof data === 'string'
        ? model.tensor(data)
        : { shape: [], data: [dtype === 'int64' ? BigInt(data) : Math.fround(data)] };
    return { shape: tensor.shape, data: [...tensor.data] };
  },
  cast: ({ dtype }, operands) =>
    elementwise((x) => (dtype === 'int64' ? BigInt(Math.trunc(Number(x))) : Number(x)), operands),
  embedding({ table }, [ids], model) {
    const rows = rowsOf(model.table(table));
    return build(
      [...ids.shape, rows[0].values.length],
      (index) => rows[at(ids, index.slice(0, -1))].values[index.at(-1)],
    );
  },
  bag({ table: name, mode, key }, [given, givenWeights], model) {
    const table = model.table(name);
    const [ids, weights] = key === undefined ? [given, givenWeights] : [given[key], given[key].weights];
    const bagOf = (value, index) => range(ids.shape.at(-1)).map((i) => at(value, index.with(-1, i)));
    const rows = rowsOf(table);
    return build([...ids.shape.slice(0, -1), table.dim], (index) => {
      const options = {
        mode: mode ?? table.pooling,
        paddingIndex: table.paddingIndex,
        weights: weights && bagOf(weights, index),
      };
      return pool(rows, table.dim, bagOf(ids, index), options).values[index.at(-1)];
    });
  },
  scores({ table }, [x], model) {
    const rows = rowsOf(model.table(table));
    return times(x, rows.length, (row) => rows[row].values);
  },
  linear({ weight, bias }, [x], model) {
    const { data, shape } = model.tensor(weight.data);
    const biases = bias && model.tensor(bias).data;
    return times(
      x,
      shape[0],
      (row) => data.subarray(row * shape[1], (row + 1) * shape[1]),
      (row) => biases?.[row] ?? 0,
    );
  },
  matmul: (_, [a, b]) =>
    build([...a.shape.slice(0, -1), b.shape.at(-1)], (index) =>
      total(range(a.shape.at(-1)).map((k) => at(a, index.with(-1, k)) * at(b, index.with(-2, k)))),
    ),
  sum: reduction(total),
  max: reduction((values) => values.reduce(FORMULAS.maximum)),
  argsort(node, [x]) {
    const sign = node.descending ? -1 : 1;
    const order = (line) => range(line.length).sort((a, b) => sign * compare(line[a], line[b]));
    return byLine(node, x, (line) => order(line).map(BigInt), node.count);
  },
  scatter: (node, [base, indices, values]) =>
    byLine(node, base, (line, index) => {
      const axis = axisOf(node, base);
      for (const pick of range(indices.shape[axis])) {
        const [place, value] = [indices, values].map((operand) => at(operand, index.with(axis, pick)));
        line[place] = node.accumulate ? line[place] + value : value;
      }
      return line;
    }),
  softmax: (node, [x]) =>
    byLine(node, x, (line) => {
      const peak = Math.max(...line);
      const powers = line.map((value) => Math.exp(value - peak));
      return powers.map((power) => (node.safe && peak === -Infinity ? 0 : power / total(powers)));
    }),
  normalize: ({ eps }, [x]) =>
    byLine({ axis: -1 }, x, (line) => {
      const centred = line.map((value) => value - total(line) / line.length);
      const variance = total(centred.map((value) => value ** 2)) / line.length;
      return centred.map((value) => value / Math.sqrt(variance + eps));
    }),
  take(node, [x, indices]) {
    return along(node, x, indices.shape[axisOf(node, x)], (get, _, index) => get(Number(at(indices, index))));
  },
  reshape: ({ shape }, [{ data }]) => ({ shape: shape.slice(1), data }),
  expand: ({ shape }, [x]) => build(shape.slice(1), (index) => at(x, index)),
  permute({ axes: all }, [x]) {
    const axes = all.slice(1).map((axis) => axis - 1);
    return build(
      axes.map((axis) => x.shape[axis]),
      (index) =>
        at(
          x,
          range(axes.length).map((axis) => index[axes.indexOf(axis)]),
        ),
    );
  },
  slice: (node, [x]) =>
    along(node, x, Math.ceil((node.end - node.start) / node.step), (get, i) => get(node.start + i * node.step)),
  unfold(node, [x]) {
    const axis = axisOf(node, x);
    const windows = Math.floor((x.shape[axis] - node.size) / node.step) + 1;
    return build([...x.shape.with(axis, windows), node.size], (index) =>
      at(x, index.slice(0, -1).with(axis, index[axis] * node.step + index.at(-1))),
    );
  },
  select: (node, [x]) => along(node, x, node.indices.length, (get, i) => get(node.indices[i])),
  concat(node, parts) {
    const axis = axisOf(node, parts[0]);
    const owners = parts.flatMap((part) => range(part.shape[axis]).map((i) => [part, i]));
    return along(node, parts[0], owners.length, (_, i, index) => at(owners[i][0], index.with(axis, owners[i][1])));
  },
};

export function evaluateNode(node, operands, model) {
  return node.op in FORMULAS ? elementwise(FORMULAS[node.op], operands) : NODES[node.op](node, operands, model);
}

/** Every value of a model's graph, by name. */
export function evaluate(model, sample) {
  const values = { ...sample };
  for (const node of model.graph.nodes) {
    const operands = (node.inputs ?? (node.input ? [node.input] : [])).map((name) => values[name]);
    values[node.name] = evaluateNode(node, operands, model);
  }
  return values;
}
