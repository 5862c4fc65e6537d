// A graph comes from the network. Whatever is changed in one, it runs or gets an EmbagError, and never harms a table.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { EmbagError, Model } from 'embag';
import { compile } from 'embag/ops';
import fc from 'fast-check';
import { randomModel, randomRequest } from '../graphs/random.js';
import { pick } from '../ops/support.js';
import { refuses } from '../support/errors.js';
import { check, seeds } from '../support/properties.js';
import { seeded } from '../support/random.js';

const ODD = [
  0,
  1,
  2,
  3,
  -1,
  -2,
  9,
  0.5,
  2 ** 31,
  2 ** 32 + 1,
  1e300,
  null,
  true,
  '',
  'int64',
  'bool',
  'offsets',
  '__proto__',
  [],
  [null],
  [0, 0],
  {},
];

/** Each `[holder, key]` in some JSON. */
const placesIn = (value) =>
  Object.keys(value).flatMap((key) => [
    [value, key],
    ...(value[key] && typeof value[key] === 'object' ? placesIn(value[key]) : []),
  ]);

function mutate(random, graph) {
  const places = placesIn(graph);
  const [holder, key] = pick(random, places);
  const alike = places.filter(([, other]) => other === key || random.below(50) === 0);
  const [otherHolder, otherKey] = pick(random, alike);
  const changes = [
    () => pick(random, ODD),
    () => otherHolder[otherKey],
    () => otherHolder[otherKey],
    () => (typeof holder[key] === 'number' ? holder[key] + pick(random, [-1, 1]) : undefined),
    () => pick(random, Object.keys(graph.inputs ?? {})),
  ];
  holder[key] = structuredClone(pick(random, changes)());
}

test('a changed graph runs or is refused', () => {
  const outcomes = { ran: 0, refused: 0 };
  const property = fc.property(seeds, (seed) => {
    const random = seeded(seed);
    const model = randomModel(random);
    const tables = Object.fromEntries(model.names.map((name) => [name, model.table(name)]));
    const tensors = Object.fromEntries(model.tensorNames.map((name) => [name, model.tensor(name)]));
    const before = Object.values(tables).map((table) => table.packed());
    const { request } = randomRequest(random, model.graph.inputs, 3);
    for (let turn = 0; turn < 20; turn++) {
      const { graph } = model;
      for (let left = random.below(2); left >= 0; left--) mutate(random, graph);
      let compiled;
      try {
        compiled = compile(new Model(tables, { tensors, graph }));
        compiled.run(request);
        outcomes.ran++;
      } catch (error) {
        assert.ok(error instanceof EmbagError, `${error.stack}\n${JSON.stringify(graph)}`);
        outcomes.refused++;
      }
      compiled?.dispose();
    }
    assert.deepEqual(
      Object.values(tables).map((table) => table.packed()),
      before,
    );
    model.dispose();
  });
  check(property, 150);
  assert.ok(outcomes.ran > 100 && outcomes.refused > 100, JSON.stringify(outcomes));
});

test('a graph past a limit is refused before it takes memory', () => {
  const graphOf = (shape, ...nodes) => ({
    inputs: { x: { shape: [null, ...shape] } },
    nodes: nodes.with(-1, { ...nodes.at(-1), name: 'y' }),
    outputs: ['y'],
  });
  const wide = { op: 'concat', axis: 1, inputs: new Array(4096).fill('x') };
  const huge = (name) => [
    { op: 'expand', input: 'x', shape: [null, 2 ** 28] },
    { op: 'exp', name },
  ];
  for (const [graph, ...parts] of [
    [graphOf([1], { op: 'expand', shape: [null, 2 ** 15, 2 ** 14] }), 'values in one sample'],
    [graphOf([1], { op: 'reshape', shape: [null, ...new Array(8).fill(1)] }), 'axes'],
    [graphOf([1], ...new Array(33).fill(wide)), 'operands'],
    [graphOf([1], ...huge('a'), ...huge('b'), { op: 'add', inputs: ['a', 'b'] }), 'working memory'],
    [
      graphOf([65_537], { op: 'linear', weight: { data: new Float32Array(65_537), shape: [1, 65_537] } }),
      '65537 inputs',
    ],
  ]) {
    refuses(() => compile(graph), 'LIMIT', ...parts);
  }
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
