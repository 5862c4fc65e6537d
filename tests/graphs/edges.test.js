// What random graphs avoid: NaN, infinities, ties, great lengths, limits and indices out of range.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { compile } from 'embag/ops';
import fc from 'fast-check';
import { between, pick } from '../ops/support.js';
import { refuses } from '../support/errors.js';
import { check, seeds } from '../support/properties.js';
import { seeded } from '../support/random.js';
import { evaluateNode } from './reference.js';
import { graphOf, inputsOf } from './support.js';

const SPECIAL = [NaN, -Infinity, Infinity, 0, -0, 1, -1, 1e-45, -3e38];

/** Runs nodes on rows of one size. Its first node looks for NaN, so that the inputs may have some. */
function runOn(values, size, ...nodes) {
  const inputs = inputsOf(Object.keys(values), { shape: [null, size] });
  const graph = compile(graphOf(inputs, { op: 'equal', inputs: ['x', 'x'] }, ...nodes));
  const { y } = graph.run(values);
  graph.dispose();
  return [...y];
}

const AS_FLOATS = { op: 'cast', dtype: 'float32' };

function assertNear(actual, expected, what) {
  for (const [i, value] of expected.entries()) {
    const isNear =
      Object.is(actual[i], value) || (value !== 0 && Math.abs(actual[i] - value) <= 1e-6 * Math.abs(value) + 1e-37);
    assert.ok(isNear, `${what}: value ${i} is ${value}, not ${actual[i]}`);
  }
}

test('argsort puts NaN above all, and keeps ties in order, at any length', () => {
  const property = fc.property(seeds, (seed) => {
    const random = seeded(seed);
    const size = between(random, 1, 120);
    const x = random.normals(size).map((value) => (random.below(2) ? pick(random, SPECIAL) : value));
    const node = { op: 'argsort', input: 'x', axis: 1, count: between(random, 1, size), descending: !random.below(2) };
    const { data } = evaluateNode(node, [{ shape: [size], data: [...x] }]);
    assert.deepEqual(runOn({ x }, size, node, AS_FLOATS), data.map(Number));
  });
  check(property, 100);

  const x = seeded(1).normals(200_000).map(Math.round);
  const order = [...x.keys()].sort((a, b) => x[b] - x[a]);
  assert.deepEqual(runOn({ x }, x.length, { op: 'argsort', input: 'x', axis: 1, descending: true }, AS_FLOATS), order);
});

test('the greatest value is a NaN that the graph computed, as in PyTorch', () => {
  const argmax = { op: 'argsort', axis: 1, count: 1, descending: true };
  assert.deepEqual(runOn({ x: [1, -1, 3, 2] }, 4, { op: 'log', input: 'x' }, argmax, AS_FLOATS), [1]);
});

test('softmax and normalize treat NaN and infinities as their formulas do', () => {
  const nodes = [
    { op: 'softmax', axis: 1 },
    { op: 'softmax', axis: 1, safe: true },
    { op: 'normalize', eps: 0 },
  ];
  const rows = [[-Infinity], [NaN], [Infinity]].flatMap(([odd]) => [
    [odd],
    [odd, odd],
    [1, odd, 2, 3, 4],
    [1, 2, 3, 4, odd],
  ]);
  for (const node of nodes) {
    for (const x of [...rows, [3e38, 3e38], [1000, 1001]]) {
      const { data } = evaluateNode(node, [{ shape: [x.length], data: x }]);
      assertNear(runOn({ x }, x.length, { ...node, input: 'x' }), data, `${JSON.stringify(node)} of ${x}`);
    }
  }
});

test('a row of equal values is normalized to zeros, however small eps is', () => {
  for (const size of [3, 50, 64, 769]) {
    const x = new Float32Array(size).fill(0.7);
    assert.deepEqual(runOn({ x }, size, { op: 'normalize', input: 'x', eps: 1e-12 }), new Array(size).fill(0));
  }
});

test('atan2 is right in every quadrant, and on its edges', () => {
  const values = Float32Array.from([...SPECIAL, ...seeded(2).normals(100)]);
  const [y, x] = [0, 1].map((side) => [...values].flatMap((a) => Array.from(values, (b) => [a, b][side])));
  const expected = y.map((value, i) => Math.fround(Math.atan2(value, x[i])));
  assertNear(runOn({ x, up: y }, 1, { op: 'atan2', inputs: ['up', 'x'] }), expected, 'atan2');
});

test('a take checks its indices, even if the nodes before it compute only what it picks', () => {
  const inputs = { x: { shape: [null, 1, 2] }, at: { shape: [null], dtype: 'int64' } };
  const nodes = [
    { op: 'expand', input: 'x', shape: [null, 3, 2] },
    { op: 'abs', name: 'rows' },
    { op: 'expand', name: 'indices', input: 'at', shape: [null, 1, 2] },
    { op: 'take', name: 'y', inputs: ['rows', 'indices'], axis: 1 },
  ];
  const { run } = compile({ inputs, nodes, outputs: ['y'] });
  assert.deepEqual([...run({ x: [-1, 2, 3, -4], at: [2, 0] }).y], [1, 2, 3, 4]);
  refuses(() => run({ x: [-1, 2, 3, -4], at: [2, 3] }), 'ID', 'from 0 to 2', 'got 3 in sample 1');
});

test('scatter refuses an index out of range', () => {
  const inputs = { x: { shape: [null, 3] }, at: { shape: [null, 2], dtype: 'int64' }, values: { shape: [null, 2] } };
  const { run } = compile(graphOf(inputs, { op: 'scatter', inputs: ['x', 'at', 'values'], axis: 1 }));
  const request = { x: [1, 2, 3], values: [7, 8] };
  assert.deepEqual([...run({ ...request, at: [2, 2, 1, 0] }).y], [1, 2, 8, 8, 7, 3]);
  for (const wrong of [3, -1, 2 ** 32]) {
    refuses(() => run({ ...request, at: [0, 1, 2, wrong] }), 'ID', 'input "at"[3]', 'from 0 to 2');
  }
});

test('a graph past a limit is refused before it takes memory', () => {
  const tooMuch = (words, size, ...nodes) =>
    refuses(() => compile(graphOf({ x: { shape: [null, size] } }, ...nodes)), 'LIMIT', words);
  const huge = (name) => [
    { op: 'expand', input: 'x', shape: [null, 2 ** 28] },
    { op: 'exp', name },
  ];
  tooMuch('values in one sample', 1, { op: 'expand', shape: [null, 2 ** 15, 2 ** 14] });
  tooMuch('axes', 1, { op: 'reshape', shape: [null, ...new Array(8).fill(1)] });
  tooMuch('operands', 1, ...new Array(33).fill({ op: 'concat', axis: 1, inputs: new Array(4096).fill('x') }));
  tooMuch('working memory', 1, ...huge('a'), ...huge('b'), { op: 'add', inputs: ['a', 'b'] });
  tooMuch('65537 inputs', 65_537, { op: 'linear', weight: { data: new Float32Array(65_537), shape: [1, 65_537] } });
});

test('long chains of any kind compile and run', () => {
  const links = [
    { op: 'reshape', shape: [null, 1] },
    { op: 'abs' },
    { op: 'concat', axis: 1 },
    { op: 'linear', weight: { data: Float32Array.of(1), shape: [1, 1] } },
  ];
  for (const link of links) {
    const operand = (i) => (link.op === 'concat' ? { inputs: [`${i}`] } : { input: `${i}` });
    const nodes = Array.from({ length: 4096 }, (_, i) => ({ ...link, ...operand(i), name: `${i + 1}` }));
    const graph = compile({ inputs: { 0: { shape: [null, 1] } }, nodes, outputs: ['4096'] });
    assert.deepEqual([...graph.run({ 0: [3, 4] })[4096]], [3, 4]);
    graph.dispose();
  }
});
