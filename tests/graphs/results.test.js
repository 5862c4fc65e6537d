// Graphs of floats and ids, against the float64 reference.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { Model, quantize } from 'embag';
import { compile } from 'embag/ops';
import fc from 'fast-check';
import { pick } from '../ops/support.js';
import { check, seeds } from '../support/properties.js';
import { seeded, times } from '../support/random.js';
import { assertClose } from '../support/reference.js';
import { randomModel, randomRequest } from './random.js';
import { evaluate, FORMULAS } from './reference.js';
import { graphOf, inputsOf } from './support.js';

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

const formula = (op, a) => compile(graphOf({ a: { shape: [null] } }, { op })).run({ a }).y;

test('each formula is within a few float32 steps, over all sizes', () => {
  const random = seeded(1);
  const sizes = Array.from({ length: 6000 }, (_, i) =>
    i % 2 ? 10 ** (82 * random.uniform() - 44) : 12 * random.uniform(),
  );
  const all = Float32Array.from([...sizes, 0, 10, 88.7, 89, 103, 105, Infinity].flatMap((size) => [size, -size]));
  for (const op of ['sigmoid', 'tanh', 'exp', 'log', 'sqrt', 'erf', 'floor', 'sin', 'cos']) {
    const isWave = op === 'sin' || op === 'cos';
    const a = all.filter((value) => !isWave || Math.abs(value) < 1e8);
    for (const [i, actual] of formula(op, a).entries()) {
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
  assert.deepEqual([...formula('sigmoid', a)], [0, 0, 0, 1, 1, 1]);
  for (const op of ['tanh', 'erf']) assert.deepEqual([...formula(op, a)], a.map(Math.sign));
});

test("integers wrap around, and divide as Python's do", () => {
  const edges = [0n, 1n, -1n, 7n, -7n, 3n, -3n, 2n ** 53n + 1n, 2n ** 63n - 1n, -(2n ** 63n)];
  const pairs = edges.flatMap((a) => edges.filter(Boolean).map((b) => [a, b]));
  const [a, b] = [0, 1].map((side) => pairs.map((pair) => pair[side]));
  const inputs = inputsOf(['a', 'b', 'wanted'], { shape: [null], dtype: 'int64' });
  for (const op of ['add', 'sub', 'mul', 'div', 'remainder', 'xor', 'maximum', 'minimum']) {
    const result = { op, inputs: ['a', 'b'], name: 'result' };
    const wanted = pairs.map((pair) => BigInt.asIntN(64, FORMULAS[op](...pair)));
    const { y } = compile(graphOf(inputs, result, { op: 'equal', inputs: ['result', 'wanted'] })).run({ a, b, wanted });
    const wrong = pairs.filter((_, i) => y[i] !== 1);
    assert.deepEqual(wrong, [], op);
  }
});

/** Holds a layer of 32 outputs to the bound. Its inputs are a table's rows, unless they are raw. */
function assertAccurate(x, data, { bias = new Float32Array(32), isRaw = false } = {}) {
  const [outputs, inputs] = [bias.length, data.length / bias.length];
  const tensors = {
    weight: { dtype: 'F32', shape: [outputs, inputs], data },
    bias: { dtype: 'F32', shape: [outputs], data: bias },
  };
  const layer = { op: 'linear', weight: { data: 'weight' }, bias: 'bias' };
  const graph = isRaw
    ? graphOf({ x: { shape: [null, inputs] } }, layer)
    : graphOf({ id: { shape: [null], dtype: 'int64' } }, { op: 'embedding', table: 'x' }, layer);
  const table = quantize(x, { dim: inputs, bits: 32 });
  const { y } = compile(new Model({ x: table }, { graph, tensors })).run(
    isRaw ? { x } : { id: times(table.rows, Number) },
  );
  const expected = Array.from(y, (_, i) => {
    const [row, output] = [Math.floor(i / outputs), i % outputs];
    const products = times(inputs, (k) => x[row * inputs + k] * data[output * inputs + k]);
    return products.reduce((sum, product) => sum + product, bias[output]);
  });
  const error = largest(expected.map((value, i) => value - y[i])) / largest(expected);
  assert.ok(error < 2e-3, `${error}`);
}

describe('a layer in fixed point keeps its accuracy', () => {
  const random = seeded(2);
  const scaled = (rows, sizeOf) => random.normals(rows * 100).map((value, i) => value * sizeOf(i % 100));

  test('on inputs whose sizes differ by 1e6', () => {
    const x = scaled(5, (column) => 10 ** ((column % 7) - 3));
    const weights = scaled(32, (column) => 10 ** (3 - (column % 7)));
    assertAccurate(x, weights);
  });

  test('on raw features with a large mean', () => {
    const weights = random.normals(32 * 100);
    const sumOfRow = (i) => weights.subarray(100 * i, 100 * i + 100).reduce((sum, weight) => sum + weight);
    const bias = Float32Array.from({ length: 32 }, (_, i) => -200 * sumOfRow(i));
    const x = random.normals(500).map((value) => value + 200);
    assertAccurate(x, weights, { bias, isRaw: true });
  });

  test('where every sum is as large as it can be', () => {
    for (const inputs of [4000, 4050, 4096, 65_536])
      assertAccurate(new Float32Array(inputs).fill(-3), new Float32Array(32 * inputs).fill(-2));
  });

  test('on huge and on tiny rows', () => {
    for (const size of [1e30, 1e-30]) {
      const x = scaled(5, () => size);
      assertAccurate(x, random.normals(3200));
    }
  });
});
