import assert from 'node:assert/strict';
import { test } from 'node:test';
import { compile } from 'embag/ops';
import fc from 'fast-check';
import { refuses } from '../support/errors.js';
import { check, seeds } from '../support/properties.js';
import { seeded } from '../support/random.js';
import { evaluate, randomGraph } from './graphs.js';
import { alone, assertOutputs, kernelOf, randomLayer, randomTensor, watchSteps } from './support.js';

const random = seeded(3);
const PARAMS = { scale: 0.02, zeroPoint: 120 };

function layerNode(op, shape, extra) {
  const { weight, options } = randomLayer(random, PARAMS, shape, extra);
  return { op, weight, ...options };
}

test('a graph gives the codes of its operators one by one, and of the formulas', () => {
  const property = fc.property(seeds, (seed) => {
    const { graph, inputs } = randomGraph(seeded(seed));
    const compiled = compile(graph);
    const outputs = compiled.run(inputs);
    assertOutputs(outputs, evaluate(graph, inputs, alone));
    assertOutputs(outputs, evaluate(graph, inputs));
    assertOutputs(compiled.run(inputs), outputs);
    compiled.dispose();
  });
  check(property, 500);
});

test('float ends are transposed as they are converted, at every remainder', () => {
  for (const channels of [2, 3, 4, 5, 15, 16, 17, 33, 70]) {
    for (const width of [1, 2, 3, 5, 9, 15, 16, 17, 40, 67]) {
      const nodes = [
        { op: 'quantize', ...PARAMS },
        layerNode('conv2d', [channels, channels, 1, 1]),
        { op: 'dequantize', name: 'y' },
      ];
      const graph = { inputs: { x: { shape: [2, channels, 1, width] } }, nodes, outputs: ['y'] };
      const x = random.normals(2 * channels * width);
      const compiled = compile(graph);
      assertOutputs(compiled.run({ x }), evaluate(graph, { x }));
      x[x.length - 1] = NaN;
      refuses(() => compiled.run({ x }), 'NOT_FINITE', new RegExp(`^run: input "x"\\[${x.length - 1}\\]`));
      compiled.dispose();
    }
  }
});

const RESIDUAL = {
  inputs: { x: { shape: [null, 3, 6, 5] } },
  nodes: [
    { op: 'quantize', ...PARAMS },
    layerNode('conv2d', [8, 3, 3, 3], { padding: 1 }),
    { op: 'relu', name: 'stem' },
    { ...layerNode('conv2d', [8, 8, 3, 3], { padding: 1 }), name: 'body' },
    { op: 'add', inputs: ['stem', 'body'], scale: 0.3, zeroPoint: 100 },
    { op: 'relu' },
    { op: 'upsampleNearest2d', scaleFactor: 2, name: 'large' },
    { ...layerNode('conv2d', [5, 8, 1, 1]), name: 'unused' },
    { op: 'dequantize', input: 'large', name: 'y' },
  ],
  outputs: ['y'],
};

test('ReLUs, layouts and unused nodes cost no step, and buffers are reused', (t) => {
  const { run } = compile(RESIDUAL);
  let steps;
  watchSteps(t, (ran) => {
    steps = ran.slice(1, -1);
  });
  run({ x: random.normals(90) });
  assert.deepEqual(
    steps.map(kernelOf),
    ['QUANTIZE', 'CONVOLVE', 'CONVOLVE', 'ADD', 'UPSAMPLE', 'DEQUANTIZE'].map((name) => `${name}_CODES`),
  );
  assert.ok(new Set(steps.map(({ job }) => Number(job.source ?? job.a))).size <= 3);
});

test('any batch runs, in pieces if it is large', () => {
  const compiled = compile(RESIDUAL);
  assert.deepEqual(compiled.shapes, { y: [null, 8, 12, 10] });
  for (const batch of [1, 0, 15, 16, 17, 131, 2]) {
    const x = random.normals(90 * batch);
    assertOutputs(compiled.run({ x }), evaluate(RESIDUAL, { x }, alone));
  }
});

test('a ReLU is not fused into a value that something else reads', () => {
  const nodes = [
    { op: 'quantize', ...PARAMS, name: 'raw' },
    { op: 'relu', name: 'y' },
  ];
  const { run } = compile({ inputs: { x: { shape: [1, 2] } }, nodes, outputs: ['raw', 'y'] });
  const { raw, y } = run({ x: Float32Array.of(-1, 1) });
  assert.deepEqual([...raw.data, ...y.data], [70, 170, 120, 170]);
});

test('any string is a name', () => {
  const names = ['__proto__', 'constructor', '7', 'a.mapping', ''];
  for (const [i, name] of names.entries()) {
    const output = names[(i + 1) % names.length];
    const nodes = [{ op: 'quantize', input: name, name: output, scale: 1, zeroPoint: 0 }];
    const { run } = compile({ inputs: { [name]: { shape: [1] } }, nodes, outputs: [output] });
    const results = run({ [name]: Float32Array.of(4) });
    assert.deepEqual(Object.entries(results), [
      [output, { data: Uint8Array.of(4), shape: [1], scale: 1, zeroPoint: 0 }],
    ]);
    refuses(() => run({}), 'ARGUMENT', /a Float32Array or a Float64Array, got undefined$/);
  }
});

test('the graph is neither changed nor kept', () => {
  const graph = structuredClone(RESIDUAL);
  const compiled = compile(graph);
  assert.deepEqual(graph, RESIDUAL);
  graph.inputs.x.shape.fill(1);
  for (const node of graph.nodes) node.weight?.data.fill(0);
  compiled.shapes.y.fill(1);
  const x = random.normals(90);
  assertOutputs(compiled.run({ x }), evaluate(RESIDUAL, { x }));
});

test('a graph of as many outputs as the limit compiles', () => {
  const q = randomTensor(random, [1, 4]);
  const { scale, zeroPoint } = q;
  const nodes = Array.from({ length: 4096 }, (_, i) => ({ op: 'relu', name: String(i) }));
  const graph = {
    inputs: { q: { shape: [1, 4], dtype: 'quint8', scale, zeroPoint } },
    nodes,
    outputs: nodes.map(({ name }) => name),
  };
  assertOutputs(compile(graph).run({ q }), evaluate(graph, { q }));
});
