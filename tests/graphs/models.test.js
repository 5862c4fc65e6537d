// A graph as part of a model: in files, and on its tables' memory.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { fromPacked, load, Model, quantize, save } from 'embag';
import { compile } from 'embag/ops';
import { embagError, refuses } from '../support/errors.js';
import { makeFile, parseFile, rawFile } from '../support/safetensors.js';
import { REQUEST, SCORES, smallRanker } from './support.js';

test('a graph survives save and load, in a file that says version 2', async () => {
  const model = smallRanker();
  const file = save(model);
  assert.equal(JSON.parse(parseFile(file).header.__metadata__.embag).version, 2);
  const again = await load(save(await load(file)));
  assert.deepEqual(again.graph, model.graph);
  assert.deepEqual(compile(again).run(REQUEST).output, SCORES);
  assert.deepEqual([...again.table().bag([1, 2])], [3, 30]);
});

test('what is no graph, or has none, is called that', async () => {
  refuses(() => compile(new Model({})), 'ARGUMENT', 'no graph', 'example_inputs');
  refuses(() => compile(load(save(smallRanker()))), 'ARGUMENT', 'awaited');
  refuses(() => compile(smallRanker().graph), 'NAME', 'no table "films"');
  refuses(() => compile(smallRanker(), { precision: 'half' }), 'OPTION', 'precision');
  refuses(() => new Model({}, { graph: { nodes: [{ data: new Float32Array(1) }] } }), 'ARGUMENT', "graph's data");
  await assert.rejects(load(makeFile({}, { version: 2, tables: [], graph: 7 })), embagError('FORMAT', 'graph'));
  const deep = `{"version":2,"tables":[],"graph":{"a":${'['.repeat(2e5)}${']'.repeat(2e5)}}}`;
  await assert.rejects(load(rawFile({ __metadata__: { embag: deep } })), embagError('FORMAT', 'nested'));
});

test('dense weights may be of 16 or 8 bits', () => {
  const inputs = { x: { shape: [null, 2] } };
  const tensors = {
    half: { dtype: 'F16', shape: [1, 2], data: Uint16Array.of(0x3e00, 0xc000) },
    codes: { dtype: 'I8', shape: [1, 2], data: Int8Array.of(4, -3) },
    scale: { dtype: 'F32', shape: [1], data: Float32Array.of(0.5) },
  };
  for (const weight of [{ data: 'half' }, { data: 'codes', scale: 'scale', zeroPoint: 1 }]) {
    const graph = { inputs, nodes: [{ op: 'linear', name: 'y', weight }], outputs: ['y'] };
    assert.deepEqual([...compile(new Model({}, { tensors, graph })).run({ x: [10, 1] }).y], [13]);
  }
});

test('a graph follows its tables when they move, and ends with them', () => {
  const source = smallRanker();
  const films = source.table().prune(new Int32Array(100).map((_, id) => id));
  const tensors = { head: source.tensor('head') };
  const graph = compile(new Model({ films }, { tensors, graph: source.graph }));
  assert.deepEqual(graph.run(REQUEST).output, SCORES);
  // These fill memory after memory and then go, so what is left of the first is moved out.
  const fillers = Array.from({ length: 24 }, () => fromPacked(new Uint8Array(1e6), { dim: 1, bits: 32 }));
  for (const filler of fillers) filler.dispose();
  quantize([[1]]);
  assert.deepEqual(graph.run(REQUEST).output, SCORES);
  films.dispose();
  refuses(() => graph.run(REQUEST), 'DISPOSED', 'table "films"');
});

test("tables in other memories than the graph's give the same results", () => {
  const rows = 3e6;
  const large = (factor) =>
    quantize(
      new Float32Array(2 * rows).map((_, i) => factor * (i % 1001)),
      { dim: 2, bits: 32, paddingIndex: 0 },
    );
  const nodes = ['a', 'b'].flatMap((table) => [
    { op: 'bag', name: `bag ${table}`, inputs: ['ids', 'by'], table, mode: 'mean' },
    { op: 'scores', name: `all ${table}`, table },
    { op: 'slice', name: `some ${table}`, axis: 1, start: 1, end: 2 },
  ]);
  nodes.push({ op: 'concat', name: 'y', axis: 1, inputs: ['bag a', 'bag b', 'some a', 'some b'] });
  const inputs = { ids: { shape: [null, 2], dtype: 'int64' }, by: { shape: [null, 2] } };
  const model = new Model({ a: large(1), b: large(2) }, { graph: { inputs, nodes, outputs: ['y'] } });
  const graph = compile(model);
  const { y } = graph.run({ ids: [1, 2, 0, 3], by: [[1, 2]] });
  assert.deepEqual([...y], [5, 6.5, 10, 13, 29.5, 118, 12, 14, 24, 28, 66, 264]);
  refuses(() => graph.run({ ids: [[1, 2]], by: [[1, Infinity]] }), 'NOT_FINITE', 'input "by"[0][1]');
  graph.dispose();
  model.dispose();
});
