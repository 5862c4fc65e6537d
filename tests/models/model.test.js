import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { jagged, load, Model, quantize, save } from 'embag';
import fc from 'fast-check';
import { refuses } from '../support/errors.js';
import { check, ID_FORMS, seeds } from '../support/properties.js';
import { seeded } from '../support/random.js';
import { ALL_BITS, assertClose, assertVectors, asUnpacked, pool, rowsOf } from '../support/reference.js';
import { parseFile } from '../support/safetensors.js';

const KEYS = ['a', '__proto__', '7', 'extra'];
const exact = (rows, options) => quantize(rows, { bits: 32, ...options });

describe('Model.bag and Model.gather match the float64 reference', () => {
  function assertLookups({ seed, specs, batch, longest, weighted, useOffsets, asIds }) {
    const random = seeded(seed);
    const tables = specs.map((spec) => quantize(random.rows(6, spec.dim), spec));
    const model = new Model(new Map(tables.map((table, i) => [`t${i}`, table])));
    const keys = seed % 2 ? KEYS : KEYS.toReversed();
    const bags = keys.flatMap(() => Array.from({ length: batch }, () => [...random.ids(random.below(longest), 6)]));
    const weights =
      weighted && specs.every(({ pooling }) => pooling !== 'max')
        ? bags.map((bag) => [...random.normals(bag.length)])
        : undefined;
    const lengths = bags.map((bag) => bag.length);
    let end = 0;
    const bounds = useOffsets
      ? { offsets: asIds([0, ...lengths.map((length) => (end += length))]) }
      : { lengths: asIds(lengths) };
    const input = { keys, values: asIds(bags.flat()), ...bounds };

    const features = tables.flatMap((table, i) =>
      table.features.map((key) => ({ table, key, name: `t${i}`, rows: rowsOf(table) })),
    );
    const outputKeys = features.map(({ key, name }) =>
      features.filter((other) => other.key === key).length > 1 ? `${key}@${name}` : key,
    );
    const pooled = model.bag({ ...input, weights: weights?.flat() });
    assert.deepEqual([pooled.keys, pooled.dims], [outputKeys, features.map(({ table }) => table.dim)]);
    let at = 0;
    for (let sample = 0; sample < batch; sample++) {
      for (const { table, key, rows } of features) {
        const bag = keys.indexOf(key) * batch + sample;
        const { values, bound } = pool(rows, table.dim, bags[bag], {
          mode: table.pooling,
          paddingIndex: table.paddingIndex,
          weights: weights?.[bag],
        });
        assertClose(pooled.values.subarray(at, at + table.dim), values, bound);
        at += table.dim;
      }
    }
    assert.equal(pooled.values.length, at);

    const gathered = model.gather(input);
    assert.deepEqual(Object.keys(gathered).sort(), outputKeys.toSorted());
    for (const [f, { table, key, rows }] of features.entries()) {
      const own = bags.slice(keys.indexOf(key) * batch, (keys.indexOf(key) + 1) * batch);
      assert.deepEqual(
        gathered[outputKeys[f]].lengths,
        Int32Array.from(own, (bag) => bag.length),
      );
      assertVectors(gathered[outputKeys[f]].values, asUnpacked(own.flat().map((id) => rows[id])), table.dim);
    }
    model.dispose();
  }

  test('on tables that differ in bits, dim, pooling and features', () => {
    const spec = fc.record({
      bits: fc.constantFrom(...ALL_BITS),
      dim: fc.integer({ min: 1, max: 40 }),
      pooling: fc.constantFrom('sum', 'mean', 'sum', 'max'),
      paddingIndex: fc.constantFrom(undefined, 3),
      features: fc.shuffledSubarray(KEYS.slice(0, 3), { minLength: 1 }),
    });
    const cases = fc.record({
      seed: seeds,
      specs: fc.array(spec, { minLength: 1, maxLength: 4 }),
      batch: fc.constantFrom(0, 1, 1, 2, 5, 5, 33, 1100),
      longest: fc.constantFrom(1, 2, 9),
      weighted: fc.boolean(),
      useOffsets: fc.boolean(),
      asIds: fc.constantFrom(...ID_FORMS),
    });
    check(fc.property(cases, assertLookups), 80);
  });

  test('when one weight dwarfs the rest, beside another feature', () => {
    const table = quantize([[0, 1]], { features: ['a', 'b'] });
    const ids = new Array(200).fill(0);
    const weights = ids.map((_, i) => (i === 0 ? 1 : 1e-5));
    const { values } = new Model({ table }).bag({
      ...jagged({ a: [ids, ids], b: [ids, ids] }),
      weights: new Array(4).fill(weights).flat(),
    });
    assertVectors(values, new Array(4).fill(pool(rowsOf(table), 2, ids, { weights })), 2);
  });

  test('on samples too wide for one call', () => {
    const specs = [50001, 50002, 50003, 7].map((dim, i) => ({ dim, bits: 4, features: [KEYS[i]] }));
    assertLookups({ seed: 1, specs, batch: 3, longest: 3, weighted: true, asIds: ID_FORMS[1] });
  });
});

test('a small request on tables too large for the cache', () => {
  const counting = (step) =>
    exact(
      new Float32Array(2e6).map((_, id) => step * id),
      { dim: 1 },
    );
  const model = new Model({ a: counting(1), b: counting(2) });
  const bag = (values) => model.bag({ keys: ['extra', 'b', 'a'], values, lengths: [1, 0, 2, 0, 1, 1] }).values;
  assert.deepEqual([...bag([-1, 1, 1999999, 7, 8])], [7, 4e6, 8, 0]);
  refuses(() => bag([0, 1, 2 ** 30, 7, 8]), 'ID', 'key "b"', 'values[2]');
});

describe('Model', () => {
  const make = () =>
    new Model({
      users: exact([[1], [2]], { features: ['seen', 'liked'] }),
      items: exact(
        [
          [3, 4],
          [5, 6],
        ],
        { pooling: 'max' },
      ),
    });
  const input = jagged({ items: [[0], [0, 1]], liked: [[], [1]], seen: [[0, 1], new Set([0])] });

  test('jagged lays bags out key by key', () => {
    assert.deepEqual(input, {
      keys: ['items', 'liked', 'seen'],
      values: Int32Array.of(0, 0, 1, 1, 0, 1, 0),
      lengths: Int32Array.of(1, 2, 0, 1, 2, 1),
    });
    refuses(() => jagged({ a: [[1]], b: [] }), 'ARGUMENT', '"b"', '1 bags');
    refuses(() => jagged({ a: [], b: [[1]] }), 'ARGUMENT', '"b"', '0 bags');
    refuses(() => jagged({ a: [1] }), 'ARGUMENT', '"a"[0]');
    for (const id of [-1, 0.5, 2 ** 32, '1']) refuses(() => jagged({ a: [[0], [0, id]] }), 'ID', '"a"[1][1]', `${id}`);
  });

  test('pools in table order and then feature order, into `out` if given', () => {
    const out = new Float32Array(8);
    const result = make().bag(input, { out });
    assert.deepEqual(result, {
      keys: ['seen', 'liked', 'items'],
      dims: [1, 1, 2],
      values: Float32Array.of(3, 0, 3, 4, 1, 2, 5, 6),
    });
    assert.equal(result.values, out);
  });

  test('puts bags of one id each in their places', () => {
    const { values } = make().bag(jagged({ seen: [[0], [1]], liked: [[1], [0]], items: [[1], [0]] }));
    assert.deepEqual([...values], [1, 2, 5, 6, 2, 1, 3, 4]);
  });

  test('follows keys that change between calls', () => {
    const model = new Model({ a: exact([[1], [2]]), b: exact([[10], [20]]) });
    const request = { keys: ['a', 'b'], values: [0, 1], lengths: [1, 1] };
    assert.deepEqual([...model.bag(request).values], [1, 20]);
    request.keys.reverse();
    assert.deepEqual([...model.bag(request).values], [2, 10]);
    refuses(() => model.bag({ keys: ['b', 'a', 'a'], values: [], lengths: [] }), 'ARGUMENT', '"a" twice');
  });

  test('names the key in its errors', () => {
    const model = make();
    for (const method of ['bag', 'gather']) {
      const call = (change) => () => model[method]({ ...input, ...change });
      refuses(call({ values: [0, 0, 1, 2, 0, 1, 0] }), 'ID', 'key "liked"', 'values[3]', 'got 2');
      refuses(call({ lengths: [1, 2, 0, -1, 2, 1] }), 'OFFSETS', 'key "liked"', 'lengths[3]');
      refuses(call({ lengths: undefined, offsets: [0, 1, 3, 3, 2, 6, 7] }), 'OFFSETS', 'key "liked"', 'offsets[4]');
      refuses(call({ lengths: [1, 2, 0, 1, 2, 0] }), 'OFFSETS', 'all 7 ids');
      refuses(call({ lengths: [1, 2, 0, 1, 3] }), 'OFFSETS', '3 keys');
      refuses(call({ lengths: undefined }), 'OPTION', 'lengths or offsets');
      refuses(call({ keys: ['items', 'liked', 'other'] }), 'NAME', '"seen"', 'table "users"');
      refuses(call({ keys: ['items', 'seen', 'seen'] }), 'ARGUMENT', '"seen" twice');
      refuses(call({ stride: 2 }), 'OPTION', 'stride');
    }
    refuses(() => model.bag({ ...input, weights: new Float32Array(7) }), 'OPTION', 'table "items"', 'max');
    refuses(
      () => new Model({ a: exact([[1]]) }).bag({ keys: ['a'], values: [0], lengths: [1], weights: [Number.NaN] }),
      'NOT_FINITE',
      'key "a"',
    );
  });

  test('names the key of a bad id in a sample too wide for one call', () => {
    const wide = quantize(new Float32Array(65536), { dim: 65536, features: ['a', 'b', 'c'] });
    refuses(() => new Model({ wide }).bag(jagged({ a: [[0]], b: [[0]], c: [[1]] })), 'ID', 'key "c"');
  });

  test('gives lists that the caller may change', () => {
    const model = make();
    const { keys, dims } = model.bag(input);
    const expected = [keys.splice(0), dims.splice(0)];
    const again = model.bag(input);
    assert.deepEqual([again.keys, again.dims], expected);
  });

  test('refuses two results of one name', () => {
    const [x, y, z] = ['a', 'a', 'a@x'].map((key) => exact([[1]], { features: [key] }));
    refuses(() => new Model({ x, y, z }).gather(jagged({ a: [[0]], 'a@x': [[0]] })), 'ARGUMENT', '"a@x" twice');
  });

  test('finds tables by name', () => {
    const only = exact([[1]]);
    assert.equal(new Model({ only }).table(), only);
    assert.deepEqual(make().names, ['users', 'items']);
    refuses(() => make().table(), 'NAME', '"users", "items"');
    refuses(() => make().table('constructor'), 'NAME', '"constructor"');
    refuses(() => make().tensor('users'), 'NAME', 'none');
    refuses(() => new Model({ a: 1 }), 'ARGUMENT', 'table "a"');
    refuses(() => new Model(new Map([[7, only]])), 'ARGUMENT', 'keys of tables');
    const many = new Model(new Map(Array.from({ length: 25 }, (_, i) => [`${i}`, only])));
    refuses(() => many.table(), 'NAME', /"19" and 5 more$/);
    refuses(() => new Model([only]), 'ARGUMENT', 'object or a Map');
  });

  test('disposes of its tables, and notices one disposed by itself', () => {
    const model = make();
    const users = model.table('users');
    model.bag(input);
    model.table('items').dispose();
    refuses(() => model.bag(input), 'DISPOSED', 'table "items"');
    model[Symbol.dispose]();
    model.dispose();
    refuses(() => users.bag([0]), 'DISPOSED');
    refuses(() => model.table('users'), 'DISPOSED', 'model');
  });
});

describe('weighted', () => {
  const table = (options) => quantize([[1], [10]], { bits: 32, features: ['seen'], ...options });
  const input = { keys: ['seen'], values: [0, 1], lengths: [2] };

  test('says whether a table takes the weights of a request', () => {
    const model = new Model({
      usual: table(),
      yes: table({ weighted: true }),
      no: table({ weighted: false }),
      most: table({ weighted: false, pooling: 'max' }),
    });
    assert.deepEqual([...model.bag({ ...input, weights: [2, 3] }).values], [32, 32, 11, 10]);
    refuses(() => model.bag(input), 'OPTION', 'table "yes"', 'needs weights');
    refuses(() => table({ weighted: true, pooling: 'max' }), 'OPTION', 'max');
    refuses(() => table({ weighted: 1 }), 'OPTION', 'weighted');
  });

  test('is saved, in a file that says version 2', async () => {
    for (const weighted of [true, false, undefined]) {
      const file = save({ a: table({ weighted }) });
      assert.equal(JSON.parse(parseFile(file).header.__metadata__.embag).version, weighted === undefined ? 1 : 2);
      assert.equal((await load(file)).table().weighted, weighted);
    }
  });
});

test("gather's limit is on each feature's own result", () => {
  const model = new Model({ narrow: quantize([[1]]), wide: quantize(new Float32Array(65_536), { dim: 65_536 }) });
  const input = (lengths) => ({ keys: ['narrow', 'wide'], values: new Int32Array(70_001), lengths });
  const { narrow, wide } = model.gather(input([70_000, 1]));
  assert.deepEqual([narrow.values.length, wide.values.length], [70_000, 65_536]);
  refuses(() => model.gather(input([1, 70_000])), 'LIMIT', 'key "wide"', '4587520000 floats');
});
