// What `run` takes, and how it words a bad request.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { jagged, Model, quantize } from 'embag';
import { compile } from 'embag/ops';
import { FloatLayer } from '../../js/ops/graph/weights.js';
import { refuses } from '../support/errors.js';
import { graphOf, inputsOf, REQUEST, SCORES, smallRanker } from './support.js';

const ranker = compile(smallRanker());
const withKeys = (keys) => ({ ...REQUEST, sparse: { ...REQUEST.sparse, ...keys } });
const table = quantize([[0], [1], [2]], { bits: 32 });
const compiled = (inputs, ...nodes) => compile(new Model({ table }, { graph: graphOf(inputs, ...nodes) }));

describe('a request', () => {
  test('gives its keys in any of their forms', () => {
    const full = jagged({ extra: [[], [], [999]], item: [[7], [8], [9]], seen: [[1, 2], [3], [2, 1]] });
    const { lengths, ...rest } = full;
    const offsets = Array.from({ length: 10 }, (_, i) => lengths.subarray(0, i).reduce((a, b) => a + b, 0));
    const forms = [
      full,
      { ...rest, offsets },
      { seen: { values: Uint8Array.of(1, 2), lengths: [2] }, item: [[7n], Int32Array.of(8), new Set([9])], extra: 1 },
      { seen: { values: [1, 1], lengths: [2], weights: [1, 2] }, item: { values: BigUint64Array.of(7n, 8n, 9n) } },
    ];
    for (const sparse of forms) assert.deepEqual(ranker.run({ price: [[0.5], [0.5], [0.5]], sparse }).output, SCORES);
  });

  test('may take turns among many forms and pack no weight again, or have more forms than plans are kept', (t) => {
    const names = Array.from({ length: 10 }, (_, i) => `x${i}`);
    const joined = { op: 'concat', inputs: names, axis: 1 };
    const layer = { op: 'linear', weight: { data: Float32Array.from(names.keys()), shape: [1, 10] } };
    const graph = compile(graphOf(inputsOf(names, { shape: [null, 1] }), joined, layer));
    function runForms(count) {
      for (let form = 0; form < count; form++) {
        const request = Object.fromEntries(names.map((name, i) => [name, i < 9 && (form >> i) & 1 ? [1] : [1, 1]]));
        assert.deepEqual([...graph.run(request).y], [45, 45]);
      }
    }
    runForms(100);
    const pack = t.mock.method(FloatLayer.prototype, 'pack');
    runForms(100);
    assert.equal(pack.mock.callCount(), 0);
    runForms(1024);
    assert.ok(pack.mock.callCount() > 0);
  });

  test('may have no samples, and any of its inputs and keys once', () => {
    assert.equal(ranker.run(withKeys({ item: [] })).output.length, 0);
    for (let form = 0; form < 64; form++) {
      const repeated = (bit, value) => new Array(form & bit ? 1 : 3).fill(value);
      const seen = { values: repeated(1, 3), weights: form & 2 ? repeated(1, 1) : undefined };
      const item = { values: [7, 8, 9], weights: form & 4 ? [1, 1, 1] : undefined };
      assert.deepEqual(ranker.run({ price: repeated(8, 0.5), sparse: { seen, item } }).output, SCORES);
    }
  });

  test('may have lists that fill the buffers, but no sample more', () => {
    const ones = (count) => new Int32Array(count).fill(1);
    const lengths = [40_000, 1, 65_536, 0, 30_000];
    const { output } = ranker.run({ price: [0], sparse: { item: [[0]], seen: lengths.map(ones) } });
    assert.deepEqual(
      output,
      Float32Array.from(lengths, (length) => 10 * length),
    );
    refuses(
      () => ranker.run(withKeys({ seen: [[], [], ones(65_537)] })),
      'LIMIT',
      'key "seen"',
      'sample 2 has 65537 ids',
    );
  });

  test('gives weights exactly if its table is weighted', () => {
    const sparse = { seen: { values: [3], weights: [2] }, item: { values: [7], weights: [3] } };
    assert.deepEqual([...compile(smallRanker({ weighted: false })).run({ price: [0], sparse }).output], [37]);
    const weighted = compile(smallRanker({ weighted: true }));
    assert.deepEqual([...weighted.run({ price: [0], sparse }).output], [81]);
    refuses(() => weighted.run(REQUEST), 'OPTION', 'key "seen"', 'needs weights');
  });

  test('gives truths, nested names and integers of any size', () => {
    const inputs = { 'user.ids.0': { shape: [null, 2], dtype: 'int64' }, mask: { shape: [null, 2], dtype: 'bool' } };
    const graph = compiled(
      inputs,
      { op: 'constant', name: 'size', data: 1000, dtype: 'int64' },
      { op: 'remainder', inputs: ['user.ids.0', 'size'] },
      { op: 'cast', name: 'digits', dtype: 'float32' },
      { op: 'mul', inputs: ['digits', 'mask'] },
    );
    assert.deepEqual(graph.inputs, inputs);
    const run = (ids, mask = [[true, true]]) => [...graph.run({ user: { ids: [ids] }, mask }).y];
    const largest = [2 ** 53 - 1, 2n ** 63n - 1n];
    const both = [true, 1];
    assert.deepEqual(run([largest, [-1, 5]], [both, [1, false]]), [991, 807, 999, 0]);
    assert.deepEqual(run(Uint32Array.of(2 ** 32 - 1, 2)), [295, 2]);
    assert.deepEqual(run([Uint32Array.of(2 ** 32 - 1, 2)], Uint8Array.of(1, 0)), [295, 0]);
    refuses(() => run([[1, 2 ** 53]]), 'ID', 'input "user.ids.0"[0][1]', 'BigInt');
    refuses(() => run(BigUint64Array.of(0n, 2n ** 63n)), 'ID', 'input "user.ids.0"[1]');
    refuses(() => run([[1, 2]], [[true, 2]]), 'ARGUMENT', 'input "mask"[0][1]');
    refuses(() => run([[1, 2], [3]]), 'ARGUMENT', 'input "user.ids.0"[1] must be a list of 2');
  });

  test('may divide its lists by lengths, which nodes can read too', () => {
    const graph = compiled(
      { ids: { shape: [null], dtype: 'int64', lengths: 'counts' }, counts: { shape: [null], dtype: 'int64' } },
      { op: 'bag', name: 'sum', inputs: ['ids'], table: 'table' },
      { op: 'cast', name: 'count', input: 'counts', dtype: 'float32' },
      { op: 'sub', inputs: ['sum', 'count'] },
    );
    assert.deepEqual([...graph.run({ ids: [2, 2, 2, 0], counts: [3, 0, 1] }).y], [3, 0, -1]);
    assert.deepEqual([...graph.run({ ids: [[2, 2, 2], [], [0]] }).y], [3, 0, -1]);
    refuses(() => graph.run({ ids: [2, 2], counts: [3] }), 'OFFSETS', 'input "counts"');
    refuses(() => graph.run({ ids: [2, 2] }), 'ARGUMENT', 'input "counts"', 'unless its lists are nested');
    const divided = (fields) => () =>
      compiled({ ids: { shape: [null], ...fields }, x: { shape: [null] } }, { op: 'abs' });
    refuses(divided({ lengths: 'x' }), 'NAME', 'one int64 for each sample');
    refuses(divided({ dtype: 'int64', lengths: 'ids' }), 'NAME', 'one int64 for each sample');
  });

  test('has NaN only if the graph looks for it', () => {
    refuses(() => ranker.run({ ...REQUEST, price: [[1], [NaN], [1]] }), 'NOT_FINITE', 'input "price"[1][0]');
    const graph = compiled(
      { x: { shape: [null] } },
      { op: 'equal', name: 'present', inputs: ['x', 'x'] },
      { op: 'constant', name: 'usual', data: 5 },
      { op: 'where', inputs: ['present', 'x', 'usual'] },
    );
    assert.deepEqual([...graph.run({ x: [1, NaN] }).y], [1, 5]);
    refuses(() => graph.run({ x: [1, '2'] }), 'ARGUMENT', 'input "x"[1]');
  });

  test('may dispose of the graph or run it, from a getter', () => {
    const graph = compile(smallRanker());
    const meddling = (effect) => ({
      sparse: REQUEST.sparse,
      get price() {
        return [effect(), [0.5]][1];
      },
    });
    assert.deepEqual(graph.run(meddling(() => graph.run(withKeys({ item: [[1]] })))).output, SCORES);
    refuses(() => graph.run(meddling(graph.dispose)), 'DISPOSED');
  });
});

describe('`out`', () => {
  test('is filled and returned', () => {
    const output = new Float32Array(3);
    assert.equal(ranker.run(REQUEST, { out: { output } }).output, output);
    assert.deepEqual(output, SCORES);
  });

  test('must fit, and overlap nothing', () => {
    const output = new Float32Array(3);
    refuses(() => ranker.run(REQUEST, { out: output }), 'ARGUMENT', 'out', '"output"');
    refuses(() => ranker.run(REQUEST, { out: { score: output } }), 'NAME', '"score"', '"output"');
    refuses(
      () => ranker.run(REQUEST, { out: { output: output.subarray(1) } }),
      'ARGUMENT',
      'out["output"]',
      'length 3',
    );
    refuses(() => ranker.run({ ...REQUEST, price: output }, { out: { output } }), 'ARGUMENT', 'overlap');
  });

  test('is left as it was by a run that fails in a later piece', () => {
    const [values, output] = [new Int32Array(5000).fill(100, -1), new Float32Array(5000).fill(9)];
    refuses(() => ranker.run(withKeys({ item: { values } }), { out: { output } }), 'ID', 'key "item"', 'values[4999]');
    assert.deepEqual(new Set(output), new Set([9]));
  });
});

describe('a bad request names', () => {
  test('its key and position', () => {
    const joined = (changes) => ({
      price: [0],
      sparse: { keys: ['seen', 'item'], values: [1, 2, 3], lengths: [2, 1], ...changes },
    });
    for (const [request, code, ...parts] of [
      [
        withKeys({ seen: [[1], [], [2, 100]] }),
        'ID',
        'input "sparse", key "seen": ids[2][1]',
        '0 to 99',
        'table "films"',
        'got 100',
      ],
      [withKeys({ seen: [[1, 1.5]] }), 'ID', 'key "seen": ids[0][1]', 'got 1.5'],
      [withKeys({ seen: { values: [1, 2], lengths: [2], weights: [1, NaN] } }), 'NOT_FINITE', 'key "seen": weights[1]'],
      [withKeys({ seen: { values: [1, 2], lengths: [3] } }), 'OFFSETS', 'key "seen": lengths[0]'],
      [withKeys({ seen: { values: [1, 2], lengths: [1] } }), 'OFFSETS', 'key "seen"', 'cover all 2 ids'],
      [withKeys({ seen: [1, 2] }), 'ARGUMENT', 'key "seen"', 'a list of ids for each sample'],
      [withKeys({ seen: [[1], [2]] }), 'ARGUMENT', 'key "item": its batch must be 1 or 2', 'key "seen"'],
      [{ ...REQUEST, sparse: { seen: [[1]] } }, 'NAME', 'input "sparse"', 'key "item"'],
      [{ sparse: REQUEST.sparse }, 'ARGUMENT', 'input "price"', 'got undefined'],
      [joined({ values: [1, 2, -1] }), 'ID', 'key "item": values[2]'],
      [joined({ lengths: [2, 2] }), 'OFFSETS', 'input "sparse": key "item": lengths[1]'],
      [joined({ keys: ['seen', 'film'] }), 'NAME', 'key "item"', '"film"'],
    ]) {
      refuses(() => ranker.run(request), code, ...parts);
    }
    assert.deepEqual(ranker.run(REQUEST).output, SCORES);
  });

  test('its input and position, in any piece', () => {
    const graph = compiled({ ids: { shape: [null, 2], dtype: 'int64' } }, { op: 'embedding', table: 'table' });
    const ids = new BigInt64Array(100_000).fill(2n ** 40n, -1);
    assert.throws(() => graph.run({ ids }), {
      code: 'EMBAG_ID',
      position: 99_999,
      message: /"ids"\[99999\].*1099511627776n/,
    });
  });

  test('its list, or its offsets', () => {
    const inputs = {
      ids: { shape: [null], dtype: 'int64', offsets: 'at' },
      by: { shape: [null], offsets: 'at' },
      at: { dtype: 'offsets', includeLastOffset: true },
    };
    const graph = compiled(inputs, { op: 'bag', inputs: ['ids', 'by'], table: 'table' });
    const run = (changes) => graph.run({ ids: [1, 2, 2], by: [1, 1, 3], at: [0, 2, 3], ...changes });
    assert.deepEqual([...run({}).y], [3, 6]);
    refuses(() => run({ ids: [1, 2, 3] }), 'ID', 'input "ids"[2]');
    refuses(() => run({ by: [1, Infinity, 3] }), 'NOT_FINITE', 'input "by"[1]');
    refuses(() => run({ by: [1, 1] }), 'ARGUMENT', 'input "by"', 'input "ids"');
    refuses(() => run({ by: [[1], [1, 3]] }), 'ARGUMENT', 'input "by"');
    refuses(() => run({ at: [0, 4, 3] }), 'OFFSETS', 'input "at"', 'offsets[1]');
    refuses(() => run({ at: undefined }), 'ARGUMENT', 'input "at" must be given');
  });

  test('the node and the inputs of a value that was computed', () => {
    const inputs = { a: { shape: [null, 1], dtype: 'int64' }, b: { shape: [null, 1], dtype: 'int64' } };
    const quotient = { op: 'div', name: 'quotient', inputs: ['a', 'b'] };
    const lookUp = compiled(inputs, quotient, { op: 'embedding', table: 'table' });
    refuses(() => lookUp.run({ a: [2, 9], b: [1] }), 'ID', '(embedding "y")', 'inputs "a", "b"', 'got 9 in sample 1');
    refuses(() => lookUp.run({ a: [2], b: [0] }), 'ARGUMENT', '(div "quotient")', 'input "b"', 'is 0');
    const take = compiled(inputs, { op: 'take', inputs: ['a', 'b'], axis: 1 }, { op: 'cast', dtype: 'float32' });
    for (const wrong of [-1, 1])
      refuses(() => take.run({ a: [2], b: [0, wrong] }), 'ID', 'input "b"[1]', 'from 0 to 0');
  });
});
