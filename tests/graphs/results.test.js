// Graphs of floats and ids, against the float64 reference.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Model, quantize } from 'embag';
import { compile } from 'embag/ops';
import fc from 'fast-check';
import { pick } from '../ops/support.js';
import { check, seeds } from '../support/properties.js';
import { seeded } from '../support/random.js';
import { assertClose } from '../support/reference.js';
import { randomModel, randomRequest } from './random.js';
import { evaluate, FORMULAS } from './reference.js';

const largest = (values) => values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);

test('random graphs give what the reference does, for requests of every form', () => {
  const property = fc.property(seeds, (seed) => {
    const random = seeded(seed);
    const model = randomModel(random);
    const graphs = [
      [compile(model), 2e-3],
      [compile(model, { precision: 'float32' }), 1e-5],
    ];
    for (const batch of [1, pick(random, [2, 3, 5, 9])]) {
      const { samples, request } = randomRequest(random, model.graph.inputs, batch);
      const expected = samples.map((sample) => evaluate(model, sample));
      for (const [graph, tolerance] of graphs) {
        for (const [name, actual] of Object.entries(graph.run(request))) {
          const values = expected.flatMap((each) => each[name].data);
          // A random output may be a small difference of values near 1.
          assertClose(actual, values, tolerance * Math.max(largest(values), 1), `${name}'s value`);
        }
      }
    }
    for (const [graph] of graphs) graph.dispose();
    model.dispose();
  });
  check(property, 300);
});

test("a sample's bits depend neither on the others nor on the piece that it falls in", () => {
  const property = fc.property(seeds, (seed) => {
    const random = seeded(seed);
    const model = randomModel(random);
    const graph = compile(model, { precision: pick(random, ['int16', 'float32']) });
    const { samples } = randomRequest(random, model.graph.inputs, 7);
    const run = (chosen) => {
      const lists = (pickValue) => chosen.map((sample) => pickValue(sample).data);
      const flat = (name) => [name, lists((sample) => sample[name]).flat()];
      return graph.run({
        ...Object.fromEntries(['x', 'y', 'id', 'ids'].map(flat)),
        list: lists(({ list }) => list),
        factors: lists(({ factors }) => factors),
        sparse: { seen: lists(({ sparse }) => sparse.seen), item: lists(({ sparse }) => sparse.item) },
      });
    };
    const alone = samples.map((sample) => run([sample]));
    const order = random.ids(601, samples.length);
    for (const [name, actual] of Object.entries(run(Array.from(order, (i) => samples[i])))) {
      assert.deepEqual(actual, Float32Array.from([...order].flatMap((i) => [...alone[i][name]])), name);
    }
    graph.dispose();
    model.dispose();
  });
  check(property, 25);
});

/** A graph of one node on inputs of one value a sample. */
function single(op, count, dtype, tail = []) {
  const names = ['a', 'b'].slice(0, count);
  const inputs = Object.fromEntries(names.map((name) => [name, { shape: [null], dtype }]));
  const nodes = [{ op, name: 'y', ...(count === 1 ? { input: 'a' } : { inputs: names }) }, ...tail];
  return compile({ inputs, nodes, outputs: [nodes.at(-1).name] });
}

test('each formula is within a few float32 steps, over all sizes', () => {
  const random = seeded(1);
  const sizes = Array.from({ length: 6000 }, (_, i) =>
    i % 2 ? 10 ** (82 * random.uniform() - 44) : 12 * random.uniform(),
  );
  const all = Float32Array.from([...sizes, 0, 10, 88.7, 89, 103, 105, Infinity].flatMap((size) => [size, -size]));
  for (const op of ['sigmoid', 'tanh', 'exp', 'log', 'sqrt', 'erf', 'floor', 'sin', 'cos']) {
    const isWave = op === 'sin' || op === 'cos';
    const a = all.filter((value) => !isWave || Math.abs(value) < 1e8);
    for (const [i, actual] of single(op, 1, 'float32').run({ a }).y.entries()) {
      const expected = Math.fround(FORMULAS[op](a[i]));
      const bound = 5e-7 * Math.abs(expected) + (isWave && Math.abs(a[i]) > 1 ? 2e-8 : 1e-38);
      assert.ok(
        Object.is(actual, expected) || Math.abs(actual - expected) <= bound,
        `${op}(${a[i]}) is ${expected}, not ${actual}`,
      );
    }
  }
});

test('formulas that level off reach their limits exactly, as masks need', () => {
  const a = [-Infinity, -1e9, -200, 200, 1e9, Infinity];
  assert.deepEqual([...single('sigmoid', 1, 'float32').run({ a }).y], [0, 0, 0, 1, 1, 1]);
  for (const op of ['tanh', 'erf']) assert.deepEqual([...single(op, 1, 'float32').run({ a }).y], a.map(Math.sign));
});

test("integers wrap around, and divide as Python's do", () => {
  const edges = [0n, 1n, -1n, 7n, -7n, 3n, -3n, 2n ** 53n + 1n, 2n ** 63n - 1n, -(2n ** 63n)];
  const pairs = edges.flatMap((a) => edges.filter(Boolean).map((b) => [a, b]));
  for (const op of ['add', 'sub', 'mul', 'div', 'remainder', 'xor', 'maximum', 'minimum']) {
    const inputs = Object.fromEntries(['a', 'b', 'wanted'].map((name) => [name, { shape: [null], dtype: 'int64' }]));
    const nodes = [
      { op, inputs: ['a', 'b'], name: 'result' },
      { op: 'equal', inputs: ['result', 'wanted'], name: 'y' },
    ];
    const wanted = pairs.map(([a, b]) => BigInt.asIntN(64, FORMULAS[op](a, b)));
    const { y } = compile({ inputs, nodes, outputs: ['y'] }).run({
      a: pairs.map(([a]) => a),
      b: pairs.map(([, b]) => b),
      wanted,
    });
    assert.deepEqual(
      pairs.filter((_, i) => y[i] !== 1),
      [],
      op,
    );
  }
});

/** The greatest error of a layer, as a share of its largest output. */
function layerError(x, data, [outputs, inputs], bias, isRaw = false) {
  const tensors = {
    weight: { dtype: 'F32', shape: [outputs, inputs], data },
    bias: { dtype: 'F32', shape: [outputs], data: Float32Array.from({ length: outputs }, (_, i) => bias?.[i] ?? 0) },
  };
  const nodes = [{ op: 'linear', name: 'y', weight: { data: 'weight' }, bias: 'bias' }];
  if (!isRaw) nodes.unshift({ op: 'embedding', input: 'id', table: 'x' });
  const form = isRaw ? { x: { shape: [null, inputs] } } : { id: { shape: [null], dtype: 'int64' } };
  const table = quantize(x, { dim: inputs, bits: 32 });
  const graph = compile(new Model({ x: table }, { graph: { inputs: form, nodes, outputs: ['y'] }, tensors }));
  const { y } = graph.run(isRaw ? { x } : { id: Array.from({ length: table.rows }, (_, id) => id) });
  const expected = Array.from(y, (_, i) => {
    const [row, output] = [Math.floor(i / outputs), i % outputs];
    const products = Array.from({ length: inputs }, (_, k) => x[row * inputs + k] * data[output * inputs + k]);
    return products.reduce((sum, product) => sum + product, bias?.[output] ?? 0);
  });
  return largest(expected.map((value, i) => value - y[i])) / largest(expected);
}

test('a layer in fixed point keeps its accuracy', async (t) => {
  const random = seeded(2);
  const scaled = (count, width, sizeOf) => random.normals(count * width).map((value, i) => value * sizeOf(i % width));
  const cases = {
    'on inputs whose sizes differ by 1e6': () => {
      const size = (column) => 10 ** ((column % 7) - 3);
      return layerError(
        scaled(5, 100, size),
        scaled(32, 100, (column) => 1 / size(column)),
        [32, 100],
      );
    },
    'on raw features with a large mean': () => {
      const weights = random.normals(32 * 100);
      const sumOfRow = (i) => weights.subarray(100 * i, 100 * i + 100).reduce((sum, weight) => sum + weight);
      const bias = Array.from({ length: 32 }, (_, i) => Math.fround(-200 * sumOfRow(i)));
      return layerError(
        random.normals(500).map((value) => value + 200),
        weights,
        [32, 100],
        bias,
        true,
      );
    },
    'where every sum is as large as it can be': () =>
      Math.max(
        ...[4000, 4050, 4096, 65_536].map((inputs) =>
          layerError(new Float32Array(inputs).fill(-3), new Float32Array(32 * inputs).fill(-2), [32, inputs]),
        ),
      ),
    'on huge and on tiny rows': () =>
      Math.max(
        ...[1e30, 1e-30].map((size) =>
          layerError(
            scaled(5, 100, () => size),
            random.normals(3200),
            [32, 100],
          ),
        ),
      ),
  };
  for (const [name, errorOf] of Object.entries(cases))
    await t.test(name, () => assert.ok(errorOf() < 2e-3, `${errorOf()}`));
});
