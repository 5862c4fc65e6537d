// Several graphs in one model.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load, Model, quantize, save } from 'embag';
import { quantizeGraph } from 'embag/calibrate';
import { compile } from 'embag/ops';
import { embagError, refuses } from '../support/errors.js';
import { makeFile, parseFile } from '../support/safetensors.js';

/** Both graphs multiply an item's row by one weight, which repeats it 8 times. The second then doubles that. */
function twoGraphs(names = ['once', '__proto__']) {
  const inputs = { item: { shape: [null], dtype: 'int64' } };
  const nodes = [
    { op: 'embedding', table: 'items' },
    { op: 'linear', name: 'y', weight: { data: 'weight' } },
  ];
  const graphs = new Map([
    [names[0], { inputs, nodes, outputs: ['y'] }],
    [names[1], { inputs, nodes: [...nodes, { op: 'add', name: 'z', inputs: ['y', 'y'] }], outputs: ['z'] }],
  ]);
  const weight = { dtype: 'F32', shape: [8, 1], data: new Float32Array(8).fill(1) };
  return new Model({ items: quantize([[1], [3]], { bits: 32, labels: ['a', 'b'] }) }, { tensors: { weight }, graphs });
}

const REQUEST = { item: { labels: ['b'] } };
const manifestOf = (file) => JSON.parse(parseFile(file).header.__metadata__.embag);

function assertRunsBoth(model) {
  assert.deepEqual([model.graphNames, model.graph], [['once', '__proto__'], undefined]);
  const firstOf = (graph) => Math.round(Object.values(compile(model, { graph }).run(REQUEST))[0][0]);
  assert.deepEqual(model.graphNames.map(firstOf), [3, 6]);
}

test('all survive save and load, in a file that says version 3', async () => {
  const file = save(twoGraphs());
  assert.equal(manifestOf(file).version, 3);
  const model = await load(save(await load(file)));
  assert.deepEqual(model.graphs, twoGraphs().graphs);
  assertRunsBoth(model);
});

test('a graph without a name is called forward, and one graph needs no name', async () => {
  const model = twoGraphs();
  const { once } = model.graphs;
  const tensors = { weight: model.tensor('weight') };
  for (const [options, version, name] of [
    [{ graph: once }, 2, 'forward'],
    [{ graphs: { once } }, 3, 'once'],
  ]) {
    const file = save({ items: model.table() }, { tensors, ...options });
    const again = await load(file);
    assert.deepEqual([manifestOf(file).version, again.graphNames, again.graph], [version, [name], once]);
    for (const graph of [undefined, name]) assert.equal(compile(again, { graph }).run(REQUEST).y[0], 3);
  }
  assert.deepEqual(new Model({}).graphNames, []);
  assert.deepEqual((await load(save(model, { graphs: { more: once } }))).graphNames, ['once', '__proto__', 'more']);
});

test('quantizeGraph changes one graph, and a shared weight stays stored once', () => {
  const model = twoGraphs();
  const first = quantizeGraph(model, [REQUEST], { graph: 'once' });
  assert.notDeepEqual(first.graphs.once, model.graphs.once);
  assert.deepEqual(Object.values(first.graphs)[1], Object.values(model.graphs)[1]);
  const both = quantizeGraph(first, [REQUEST], { graph: '__proto__' });
  assert.deepEqual(both.tensorNames, ['weight.int8.data', 'weight.int8.scale', 'weight.int8.gain']);
  for (const each of [first, both]) assertRunsBoth(each);
});

test('a graph that is not there is an error that lists those that are', async () => {
  const model = twoGraphs(['user', 'rank']);
  refuses(() => compile(model), 'NAME', 'graph needs a name', '"user", "rank"');
  refuses(() => compile(model, { graph: 'toString' }), 'NAME', 'no graph "toString"', '"user", "rank"');
  refuses(() => quantizeGraph(model, [REQUEST]), 'NAME', 'quantizeGraph', '"user", "rank"');
  refuses(() => compile(model.graphs.user, { graph: 'user' }), 'OPTION', 'Model');
  refuses(() => new Model({}, { graph: {}, graphs: {} }), 'OPTION', 'not both');
  refuses(() => new Model({}, { graphs: { user: 7 } }), 'ARGUMENT', 'graph "user"');
  for (const graphs of [7, [], { user: null }]) {
    await assert.rejects(load(makeFile({}, { version: 3, tables: [], graphs })), embagError('FORMAT', 'graph'));
  }
});
