// Random models with a graph, and requests for them. Values stay near 1, and only exact ones meet a comparison.
import { Model, quantize } from 'embag';
import { between, pick } from '../ops/support.js';
import { times } from '../support/random.js';
import { countOf, evaluateNode } from './reference.js';

const ROWS = 11;
const LARGEST = 400;
const shuffled = (random, list) =>
  list
    .map((item) => [random.uniform(), item])
    .sort(([a], [b]) => a - b)
    .map(([, item]) => item);

function declare(random) {
  const size = () => pick(random, [1, 2, 3, 4, 7, 8, 9]);
  return {
    x: { shape: [null, pick(random, [1, 5, 13, 70])] },
    y: { shape: [null, size(), size()] },
    id: { shape: [null], dtype: 'int64' },
    ids: { shape: [null, size(), size()], dtype: 'int64' },
    list: { shape: [null], dtype: 'int64', offsets: 'starts' },
    factors: { shape: [null], offsets: 'starts' },
    starts: { dtype: 'offsets' },
    sparse: { dtype: 'jagged', keys: ['seen', 'item'] },
  };
}

/** One sample of every input, as the reference takes them. */
export function randomSample(random, inputs) {
  const tensor = (shape, make) => ({ shape, data: times(countOf(shape), make) });
  const float = () => Math.fround(random.normal());
  const row = () => BigInt(random.below(ROWS));
  const hash = () => BigInt(random.below(2 ** 32) - 2 ** 31) << BigInt(pick(random, [0, 32]));
  const length = random.below(6);
  return {
    x: tensor(inputs.x.shape.slice(1), float),
    y: tensor(inputs.y.shape.slice(1), float),
    id: tensor([], row),
    ids: tensor(inputs.ids.shape.slice(1), hash),
    list: tensor([length], hash),
    factors: tensor([length], float),
    sparse: { seen: tensor([random.below(6)], row), item: tensor([1], row) },
  };
}

class Builder {
  nodes = [];
  tensors = {};

  constructor(random, tables, sample) {
    Object.assign(this, { random, tables, values: { ...sample } });
    this.floats = ['x', 'y'];
  }

  add(op, operands, fields = {}) {
    const name = `n${this.nodes.length}`;
    const node = {
      op,
      name,
      ...(Array.isArray(operands) ? { inputs: operands } : operands && { input: operands }),
      ...fields,
    };
    const holdings = { table: (table) => this.tables[table], tensor: (tensor) => this.tensors[tensor] };
    this.values[name] = evaluateNode(
      node,
      [operands ?? []].flat().map((operand) => this.values[operand]),
      holdings,
    );
    this.nodes.push(node);
    return name;
  }

  shapeOf(name) {
    return this.values[name].shape;
  }

  tensor(shape, size = 1) {
    const name = `t${Object.keys(this.tensors).length}`;
    this.tensors[name] = {
      dtype: 'F32',
      shape,
      data: this.random.normals(countOf(shape)).map((value) => size * value),
    };
    return name;
  }

  number(data, dtype) {
    return this.add('constant', undefined, { data, dtype });
  }

  /** Some float value, brought to a shape. */
  fitted(shape) {
    const { random } = this;
    if (random.below(5) === 0) return this.add('constant', undefined, { data: this.tensor(shape) });
    const source = pick(random, this.floats);
    if (String(this.shapeOf(source)) === String(shape)) return source;
    return this.sampled(source, shape);
  }

  /** Some of a value's elements, in a shape. */
  sampled(source, shape) {
    const count = countOf(this.shapeOf(source));
    const flat = this.add('reshape', source, { shape: [null, count] });
    const chosen = this.add('select', flat, {
      axis: 1,
      indices: times(countOf(shape), () => this.random.below(count)),
    });
    return this.add('reshape', chosen, { shape: [null, ...shape] });
  }

  flag() {
    return this.random.below(2) === 1;
  }

  /** A few indices into one axis of a shape, for each place on its other axes. */
  indices(shape, axis) {
    const wanted = shape.with(axis, between(this.random, 1, 3));
    return this.sampled(this.hashed('ids', shape[axis]), wanted);
  }

  /** Ids below `limit`, hashed from an input of any integers. */
  hashed(name, limit) {
    const op = pick(this.random, ['add', 'sub', 'mul', 'div', 'xor', 'maximum', 'minimum']);
    const mixed = this.add(op, [name, this.number(pick(this.random, [-1, -7, 2654435761]), 'int64')]);
    return this.add('remainder', [mixed, this.number(limit, 'int64')]);
  }
}

const someAxis = ({ random }, shape) => {
  const axis = random.below(shape.length);
  return [axis, random.below(2) ? axis + 1 : axis - shape.length];
};

const someTable = ({ random }) => ({ table: pick(random, ['a', 'b']) });

/** Each adds nodes that read `x`, or new ones from the inputs, and gives the name of a value of floats. */
const MOVES = {
  formula: (to, x) => to.add(pick(to.random, ['relu', 'relu', 'sigmoid', 'tanh', 'erf', 'abs', 'sin', 'cos']), x),
  positive(to, x) {
    const positive = to.add('add', [to.add('abs', x), to.number(1)]);
    const op = pick(to.random, ['log', 'sqrt', 'div', 'atan2', 'exp']);
    return op === 'div' || op === 'atan2'
      ? to.add(op, [x, positive])
      : to.add(op, op === 'exp' ? to.add('tanh', x) : positive);
  },
  binary(to, x, shape) {
    const other = to.fitted(
      shape.slice(to.random.below(shape.length + 1)).map((size) => (to.random.below(3) ? size : 1)),
    );
    return to.add(pick(to.random, ['add', 'sub', 'mul', 'maximum', 'minimum']), shuffled(to.random, [x, other]));
  },
  masked(to) {
    const [source, bound] = to.random.below(2)
      ? [to.add('floor', 'y'), to.number(0)]
      : [to.hashed('ids', 3), to.number(1, 'int64')];
    const test = to.add(pick(to.random, ['less', 'equal']), [source, bound]);
    if (to.random.below(2)) return to.add('where', [test, to.fitted(to.shapeOf(test)), to.number(-2)]);
    const whole = to.add('cast', source, { dtype: 'int64' });
    return to.add('cast', to.add('where', [test, to.number(2, 'int64'), whole]), { dtype: 'float32' });
  },
  embedding: (to) => to.add('embedding', to.random.below(2) ? 'id' : to.hashed('ids', ROWS), someTable(to)),
  bag(to) {
    const [ids, weights] = to.random.below(2)
      ? [to.hashed('list', ROWS), to.add('tanh', 'factors')]
      : [to.hashed('ids', ROWS), to.fitted(to.shapeOf('ids'))];
    const mode = pick(to.random, [undefined, 'sum', 'mean', 'max']);
    return to.add('bag', mode === 'max' || to.random.below(2) ? [ids] : [ids, weights], { ...someTable(to), mode });
  },
  key: (to) => to.add('bag', ['sparse'], { ...someTable(to), key: pick(to.random, ['seen', 'item']) }),
  scores: (to) => to.add('scores', to.fitted([between(to.random, 1, 2), to.tables.a.dim]), { table: 'a' }),
  linear(to, x, shape, outputs = pick(to.random, [1, 3, 4, 8, 9, 21, 40])) {
    const inputs = shape.at(-1);
    const weight = { data: to.tensor([outputs, inputs], inputs ** -0.5) };
    const result = to.add('linear', x, { weight, bias: to.random.below(3) ? to.tensor([outputs]) : undefined });
    return to.random.below(2) ? result : to.add('relu', result);
  },
  joinedLinear(to, x, shape) {
    const joined = MOVES.concat(to, x, shape, shape.length - 1);
    return MOVES.linear(to, joined, to.shapeOf(joined));
  },
  wideLinear(to, _, shape) {
    const wide = [...shape.slice(0, -1).slice(-1), pick(to.random, [33, 64, 70])];
    return MOVES.linear(to, to.fitted(wide), wide, pick(to.random, [35, 40, 61]));
  },
  batchNorm(to, x, shape) {
    let value = MOVES.linear(to, x, shape);
    if (shape.length === 2 && to.flag()) value = to.add('permute', value, { axes: [0, 2, 1] });
    for (let left = between(to.random, 1, 6); left > 0; left--) {
      const own = to.shapeOf(value);
      const long = to.random.below(own.length + 1);
      const data = to.tensor(own.map((size, axis) => (axis === long ? size : 1)));
      for (const [i, each] of to.tensors[data].data.entries()) to.tensors[data].data[i] = 1 + Math.tanh(each) / 4;
      const operands = [value, to.add('constant', undefined, { data })];
      const op = pick(to.random, ['add', 'sub', 'mul', 'div']);
      value = to.add(op, op === 'div' ? operands : shuffled(to.random, operands));
    }
    return value;
  },
  targetAttention(to) {
    const [places, width] = [between(to.random, 1, 4), pick(to.random, [1, 3, 20])];
    const tamed = (shape) => MOVES.linear(to, to.fitted(shape), shape, width);
    const [query, keys] = [tamed([1, width]), tamed([places, width])];
    const queries = to.add('expand', query, { shape: [null, places, width] });
    const pair = () => shuffled(to.random, [pick(to.random, [query, queries]), keys]);
    const parts = [queries, keys, to.add(pick(to.random, ['add', 'sub']), pair()), to.add('mul', pair())];
    const chosen = (to.flag() ? parts : shuffled(to.random, parts)).slice(0, between(to.random, 1, 4));
    return MOVES.linear(to, to.add('concat', chosen, { axis: 2 }), [places, chosen.length * width]);
  },
  sumOfProducts(to) {
    const shape = times(between(to.random, 1, 4), () => between(to.random, 1, 4));
    const factor = () => to.fitted(shape.map((size) => (to.random.below(3) ? size : 1)));
    const terms = to.add('mul', [factor(), factor()]);
    return to.add('tanh', to.add('sum', terms, { axis: someAxis(to, shape)[1] }));
  },
  pooled(to) {
    const rows = to.add('embedding', to.hashed('ids', ROWS), someTable(to));
    if (to.flag()) return to.add('sum', rows, { axis: 2 });
    const [bags, size] = to.shapeOf('ids');
    const mask = to.add('less', [to.hashed('ids', 3), to.number(2, 'int64')]);
    return to.add('matmul', [to.add('reshape', mask, { shape: [null, bags, 1, size] }), rows]);
  },
  onePlace(to, x, shape) {
    const [own, axis] = someAxis(to, shape);
    const place = to.add('remainder', ['id', to.number(shape[own], 'int64')]);
    return to.add('take', [x, to.add('expand', place, { shape: [null, ...shape.with(own, 1)] })], { axis });
  },
  repeat(to, x, shape) {
    const [own, axis] = someAxis(to, shape);
    const [each, whole] = [between(to.random, 1, 2), between(to.random, 1, 2)];
    const indices = times(shape[own] * each * whole, (i) => Math.floor(i / each) % shape[own]);
    return to.add('select', x, { axis, indices });
  },
  matmul(to, x, shape) {
    if (shape.length < 2) return x;
    const turned = (name) =>
      to.add('permute', name, { axes: [...times(shape.length - 1, (i) => i), shape.length, shape.length - 1] });
    const [lead, k, n] = [shape.slice(0, -2), shape.at(-1), pick(to.random, [1, 3, 4, 9, 35])];
    const other = pick(to.random, [
      () => turned(x),
      () => to.fitted([...lead, k, n]),
      () => turned(to.fitted([...lead, n, k])),
    ])();
    return to.add('tanh', to.add('mul', [to.add('matmul', [x, other]), to.number(1 / k)]));
  },
  reduce(to, x, shape) {
    const [own, axis] = someAxis(to, shape);
    return to.random.below(2)
      ? to.add('max', x, { axis })
      : to.add('div', [to.add('sum', x, { axis }), to.number(shape[own])]);
  },
  reduceIntegers(to) {
    const [, axis] = someAxis(to, to.shapeOf('ids'));
    const reduced = to.add(pick(to.random, ['sum', 'max']), to.hashed('ids', 3), { axis });
    return to.add('tanh', to.add('cast', reduced, { dtype: 'float32' }));
  },
  take(to, x, shape) {
    const [own, axis] = someAxis(to, shape);
    return to.add('take', [x, to.indices(shape, own)], { axis });
  },
  scatter(to, x, shape) {
    const [own, axis] = someAxis(to, shape);
    const indices = to.indices(shape, own);
    return to.add('scatter', [x, indices, to.fitted(to.shapeOf(indices))], { axis, accumulate: to.flag() });
  },
  oneHot(to) {
    const zeros = to.add('expand', to.number(0, 'int64'), { shape: [null, ...to.shapeOf('ids'), 4] });
    const indices = to.add('reshape', to.hashed('ids', 4), { shape: [null, ...to.shapeOf('ids'), 1] });
    const ones = to.add('expand', to.number(1, 'int64'), { shape: [null, ...to.shapeOf(indices)] });
    const marked = to.add('scatter', [zeros, indices, ones], { axis: -1, accumulate: to.flag() });
    return to.add('cast', marked, { dtype: 'float32' });
  },
  argsort(to) {
    const keys = pick(to.random, [() => 'y', () => to.add('floor', 'y'), () => 'ids', () => to.hashed('ids', 3)])();
    const shape = to.shapeOf(keys);
    const [own, axis] = someAxis(to, shape);
    const count = to.flag() ? between(to.random, 1, shape[own]) : undefined;
    const values = to.fitted(shape);
    return to.add('take', [values, to.add('argsort', keys, { axis, count, descending: to.flag() })], { axis });
  },
  softmax: (to, x, shape) => to.add('softmax', x, { axis: someAxis(to, shape)[1], safe: to.flag() }),
  normalize: (to, x) => to.add('normalize', x, { eps: 0.5 }),
  unfold(to, x, shape) {
    if (shape.length > 3) return x;
    const [own, axis] = someAxis(to, shape);
    return to.add('unfold', x, { axis, size: between(to.random, 1, shape[own]), step: between(to.random, 1, 3) });
  },
  reshape: (to, x, shape) =>
    to.add('reshape', x, {
      shape: [null, ...pick(to.random, [[countOf(shape)], [1, countOf(shape)], shape.toReversed()])],
    }),
  expand: (to, x, shape) =>
    to.add('expand', x, {
      shape: [null, ...(shape.length < 3 ? [2] : []), ...shape.map((size) => (size === 1 ? 3 : size))],
    }),
  permute(to, x, shape) {
    const axes = times(shape.length, (i) => i + 1);
    return to.add('permute', x, { axes: [0, ...shuffled(to.random, axes)] });
  },
  slice(to, x, shape) {
    const [own, axis] = someAxis(to, shape);
    const start = to.random.below(shape[own]);
    const end = between(to.random, start + 1, shape[own]);
    return to.add('slice', x, { axis, start, end, step: between(to.random, 1, 3) });
  },
  concat(to, x, shape, own = to.random.below(shape.length)) {
    const fits = to.floats.filter(
      (name) => String(to.shapeOf(name).map((size, axis) => axis === own || size)) === String(shape.with(own, true)),
    );
    const part = () =>
      to.random.below(2) ? pick(to.random, fits) : to.fitted(shape.with(own, between(to.random, 1, 9)));
    return to.add('concat', shuffled(to.random, [x, ...times(to.random.below(4), part)]), { axis: own + 1 });
  },
};

export function randomModel(random) {
  const table = (options) => {
    const dim = pick(random, [1, 4, 9, 20]);
    return quantize(random.normals(ROWS * dim), { dim, bits: pick(random, [8, 4, 16, 32]), ...options });
  };
  const tables = { a: table({}), b: table({ pooling: 'mean', paddingIndex: 2 }) };
  const inputs = declare(random);
  const to = new Builder(random, tables, randomSample(random, inputs));
  for (let left = between(random, 1, 12); left > 0; left--) {
    const x = random.below(3) ? to.floats.at(-1) : pick(random, to.floats);
    const made = MOVES[pick(random, Object.keys(MOVES))](to, x, to.shapeOf(x));
    if (countOf(to.shapeOf(made)) <= LARGEST && made !== x) to.floats.push(made);
  }
  if (to.flag())
    to.floats.push(MOVES[pick(random, ['onePlace', 'slice'])](to, to.floats.at(-1), to.shapeOf(to.floats.at(-1))));
  to.floats.push(to.add('reshape', to.floats.at(-1), { shape: [null, ...to.shapeOf(to.floats.at(-1))] }));
  const outputs = to.floats.filter((name) => name === to.floats.at(-1) || random.below(4) === 0);
  return new Model(tables, { tensors: to.tensors, graph: { inputs, nodes: to.nodes, outputs } });
}

/** Samples in which some inputs are the first one's throughout, and the inputs of `run` that say the same. */
export function randomRequest(random, inputs, batch) {
  const samples = times(batch, () => randomSample(random, inputs));
  const isJoined = random.below(3) === 0;
  const given = (holderOf, ...names) => {
    if (isJoined || random.below(2)) return samples.map(holderOf);
    for (const sample of samples) for (const name of names) holderOf(sample)[name] = holderOf(samples[0])[name];
    return [holderOf(samples[0])];
  };
  const lists = (name, holders = given((sample) => sample, name)) => holders.map((holder) => holder[name].data);
  const withLists = given((sample) => sample, 'list', 'factors');
  const [list, factors] = [lists('list', withLists), lists('factors', withLists)];
  const starts = list.map((_, i) => list.slice(0, i).flat().length);
  const listsOfKey = (key) => given(({ sparse }) => sparse, key).map((sparse) => sparse[key].data);
  const [seen, item] = ['seen', 'item'].map(listsOfKey);
  const both = [...item, ...seen];
  const request = {
    x: lists('x'),
    y: Float32Array.from(lists('y').flat()),
    id: samples.map(({ id }) => Number(id.data[0])),
    ids: BigInt64Array.from(lists('ids').flat()),
    ...(random.below(2) ? { list, factors } : { list: list.flat(), factors: factors.flat(), starts }),
    sparse: isJoined
      ? { keys: ['item', 'seen'], values: both.flat(), lengths: both.map(({ length }) => length) }
      : { seen, item: { values: item.flat() } },
  };
  return { samples, request };
}
