import assert from 'node:assert/strict';
import { test } from 'node:test';
import { fromPacked, load, quantize, save } from 'embag';
import { open } from 'embag/remote';
import fc from 'fast-check';
import { embagError, refuses } from '../support/errors.js';
import { check, FLOAT_FORMS, ID_FORMS, seeds } from '../support/properties.js';
import { seeded } from '../support/random.js';
import { ALL_BITS } from '../support/reference.js';
import { makeFile, parseFile, rawFile } from '../support/safetensors.js';
import { assertSameBits, openTable, recording, sample } from './support.js';

const { table: local, bytes } = sample(1);

function randomTable(random) {
  const choose = (list) => list[random.below(list.length)];
  const [storedRows, dim, bits] = [1 + random.below(300), 1 + random.below(70), choose(ALL_BITS)];
  const mapping = choose([undefined, random.ids(2 + random.below(400), storedRows + 1).map((row) => row - 1)]);
  const paddingIndex = choose([undefined, random.below(Math.min(mapping?.length ?? storedRows, 5))]);
  const packed = quantize(random.rows(storedRows, dim, 1.5), { dim, bits }).packed();
  return fromPacked(packed, { dim, bits, mapping, paddingIndex, pooling: choose(['sum', 'mean', 'max']) });
}

function randomCall(random, table) {
  const choose = (list) => list[random.below(list.length)];
  const limit = Math.min(table.rows, choose([1, 5, 1000]));
  const lengths = Array.from({ length: random.below(5) }, () => random.below(choose([3, 40, 700])));
  const bags = lengths.map((length) => [...random.ids(length, limit)]);
  const mode = choose([undefined, 'sum', 'mean', 'max']);
  const weighted = (mode ?? table.pooling) !== 'max' && choose([true, false]);
  const weights = weighted ? lengths.map((length) => [...random.normals(length)]) : undefined;
  const options = { mode, normalize: choose([true, false]), paddingIndex: choose([undefined, random.below(limit)]) };
  if (bags.length > 0 && choose([true, false])) {
    const lists = bags.map((bag) => choose(ID_FORMS)(bag));
    return [lists, { ...options, weights: weights?.map((list) => choose(FLOAT_FORMS)(list)) }];
  }
  const offsets = [0, ...lengths.map((_, i) => bags.slice(0, i + 1).flat().length)];
  const bounds = choose([{}, { lengths }, { offsets, includeLastOffset: true }, { offsets: offsets.slice(0, -1) }]);
  return [choose(ID_FORMS)(bags.flat()), { ...options, ...bounds, weights: weights?.flat() }];
}

test('any call gives the bits of the local table, whatever the cache holds', () =>
  check(
    fc.asyncProperty(seeds, fc.constantFrom(0, 600, 20_000, undefined), async (seed, cacheBytes) => {
      const random = seeded(seed);
      const table = randomTable(random);
      const remote = await openTable(save({ table }), { cacheBytes });
      for (const field of ['rows', 'dim', 'bits', 'byteLength', 'pooling', 'paddingIndex', 'features']) {
        assert.equal(remote[field], table[field]);
      }
      for (let i = 0; i < 4; i++) {
        const [ids, options] = randomCall(random, table);
        assertSameBits(await remote.bag(ids, options), table.bag(ids, options));
        const chosen = random.ids(random.below(30), table.rows);
        assertSameBits(await remote.gather(chosen), table.gather(chosen));
      }
    }),
    150,
  ));

test('takes Sets and out, and copies its inputs before it waits', async () => {
  const remote = await openTable(bytes);
  const out = new Float32Array(64);
  assert.equal(await remote.bag(new Set([3, 4]), { out }), out);
  assertSameBits(out, local.bag([3, 4]));
  assert.equal(await remote.gather([9], { out }), out);
  assertSameBits(out, local.gather([9]));

  const [ids, lengths, weights] = [Int32Array.of(5, 600, 7), Buffer.from([2, 1]), [1, 2, 3]];
  const expected = local.bag(ids, { lengths, weights });
  const pending = remote.bag(ids, { lengths, weights });
  for (const list of [ids, lengths, weights]) list.reverse();
  assertSameBits(await pending, expected);
});

test('a bad call gets the error of the local table, and makes no request', async () => {
  const source = recording(bytes);
  const remote = (await open(source)).table();
  source.reads.length = 0;
  const calls = [
    ...[2000, -1, 1.5, '7', null, 2 ** 32].map((id) => ['bag', [1500, 3, id]]),
    ['bag', [[1], [2, 2000]]],
    ['bag', BigInt64Array.of(1n, 2n ** 32n)],
    ['bag', [[1], 2]],
    ['bag', 'ids'],
    ['bag', [1, 2], { offsets: [0, 3] }],
    ['bag', [1, 2], { lengths: [1] }],
    ['bag', [1, 2], { weights: [1, Number.NaN] }],
    ['bag', [[1], [2]], { weights: [[1], []] }],
    ['bag', [1], { weights: [1], mode: 'max' }],
    ['bag', [1], { mode: 'median' }],
    ['bag', [1], { paddingIndex: 2000 }],
    ['bag', [1], { out: new Float32Array(3) }],
    ['gather', [1], { out: new Float32Array(3) }],
    ['gather', [5, 2000]],
    ['gather', [[1]]],
  ];
  for (const [method, ids, options] of calls) {
    const expected = await (async () => local[method](ids, options))().catch((error) => error);
    await assert.rejects(remote[method](ids, options), { code: expected.code, message: expected.message });
  }
  await assert.rejects(remote.bag([1], { per_sample_weights: [1] }), embagError('OPTION', 'per_sample_weights'));
  await assert.rejects(remote.gather([1], { signal: true }), embagError('OPTION', 'AbortSignal'));
  assert.deepEqual(source.reads, []);
});

test('open names a bad argument', async () => {
  const source = recording(bytes);
  await assert.rejects(open(bytes), embagError('ARGUMENT', 'source must be'));
  await assert.rejects(open('items.safetensors'), embagError('ARGUMENT', 'whole URL', '{ read }'));
  await assert.rejects(open(import.meta.url), embagError('ARGUMENT', '{ read }'));
  await assert.rejects(open(source, { cache: 1 }), embagError('OPTION', '"cache"'));
  await assert.rejects(open(source, { cacheBytes: -1 }), embagError('ARGUMENT', 'cacheBytes'));
  await assert.rejects(open(source, { concurrency: 0 }), embagError('ARGUMENT', 'concurrency'));
  await assert.rejects(open(source, { fetch }), embagError('OPTION', 'needs a URL'));
  await assert.rejects(open(source, { fetch: 1 }), embagError('OPTION', 'a function'));
  await assert.rejects(open({ read: () => 'text' }), embagError('ARGUMENT', 'result of read'));
  await assert.rejects(open({ read: () => bytes }), embagError('IO', 'too long'));
});

test('a model has names, metadata and tables by name, until it is disposed', async () => {
  const names = ['__proto__', '7', 'a.mapping', 'a'];
  const tables = new Map(names.map((name, i) => [name, sample(i, 10, 4).table.prune([1, 2])]));
  const model = await open(new Blob([save(tables, { metadata: { by: 'test' } })]));
  assert.deepEqual([model.names, model.metadata], [names, { by: 'test' }]);
  for (const [name, table] of tables) assertSameBits(await model.table(name).gather([0, 2]), table.gather([0, 2]));
  refuses(() => model.table(), 'NAME', 'needs a name');

  const table = model.table('a');
  const begun = table.gather([1]);
  model[Symbol.dispose]();
  model.dispose();
  assertSameBits(await begun, tables.get('a').gather([1]));
  await assert.rejects(table.bag([1]), embagError('DISPOSED'));
  refuses(() => model.table('a'), 'DISPOSED');
});

test('models and tables are frozen, since a reactive Proxy could not read their private fields', async () => {
  const model = await open(recording(sample(1).bytes));
  assert.ok(Object.isFrozen(model) && Object.isFrozen(model.table()));
});

test('reads plain safetensors files as load does', async () => {
  const floats = seeded(2).normals(40);
  const file = makeFile({
    f64: ['F64', [10, 4], Float64Array.from(floats)],
    f32: ['F32', [10, 4], floats],
    bf16: ['BF16', [10, 4], Uint16Array.from(new Uint32Array(floats.buffer), (bits) => bits >>> 16)],
    raw: ['U8', [10, 12], quantize(floats, { dim: 4 }).packed()],
    wide: ['I64', [10], BigInt64Array.of(9n, -1n, 3n, 3n, 0n, 0n, 0n, 0n, 0n, 1n)],
    none: ['I32', [1], Int32Array.of(0)],
  });
  const packedWith = (mapping) => ({ raw: { dim: 4, bits: 8, mapping } });
  for (const tables of [undefined, packedWith('wide'), packedWith('none'), { f32: { bits: 4 } }]) {
    const [model, remote] = [await load(file, { tables }), await open(recording(file), { tables })];
    assert.deepEqual(remote.names, model.names);
    for (const name of model.names) {
      assertSameBits(await remote.table(name).gather([9, 1, 2]), model.table(name).gather([9, 1, 2]));
    }
  }
});

test('a bad row or mapping entry is named by its number in the file, and is not kept', async () => {
  const weights = new Float32Array(400).fill(1);
  weights[4 * 77 + 2] = Number.NaN;
  const mapping = Int32Array.of(3, 77, 100, -2, 5);
  const file = makeFile({ t: ['F32', [100, 4], weights], m: ['I32', [5], mapping] });
  const remote = await openTable(file, { tables: { t: { mapping: 'm' } } });
  await assert.rejects(remote.bag([0, 1]), embagError('NOT_FINITE', 'table "t": row 77 '));
  await assert.rejects(remote.bag([0, 2]), embagError('ID', 'mapping[2]', 'to 99', 'got 100'));
  await assert.rejects(remote.gather([3]), embagError('ID', 'mapping[3]', 'got -2'));
  await assert.rejects(remote.bag([1]), embagError('NOT_FINITE'));

  file.fill(0, parseFile(file).start + 16 * 77, parseFile(file).start + 16 * 78);
  assert.deepEqual([...(await remote.bag([0, 1, 4]))], [2, 2, 2, 2]);
});

test('a padding index must be one of the ids, even under a mapping of one', async () => {
  const file = makeFile({ t: ['F32', [3, 1], new Float32Array(3)], m: ['I32', [1], Int32Array.of(2)] });
  await assert.rejects(
    openTable(file, { tables: { t: { mapping: 'm', paddingIndex: 1 } } }),
    embagError('ARGUMENT', 'paddingIndex'),
  );
});

test('a table may have 2³¹ − 1 rows, and no more', async () => {
  const openRows = (rows) => openTable(rawFile({ t: { dtype: 'F32', shape: [rows, 1], data_offsets: [0, 4 * rows] } }));
  assert.equal((await openRows(2 ** 31 - 1)).rows, 2 ** 31 - 1);
  await assert.rejects(openRows(2 ** 31), embagError('LIMIT', '2147483648 rows'));
});

test('scores and topK of chosen ids give the bits of the local table', () =>
  check(
    fc.asyncProperty(seeds, async (seed) => {
      const random = seeded(seed);
      const choose = (list) => list[random.below(list.length)];
      const table = randomTable(random);
      const remote = await openTable(save({ table }));
      const [query, ids] = [random.normals(table.dim), choose(ID_FORMS)(random.ids(random.below(80), table.rows))];
      const biases = random.normals(table.rows);
      const options = {
        metric: choose(['dot', 'cosine']),
        bias: choose([undefined, biases, quantize(biases, { dim: 1 })]),
      };
      assertSameBits(await remote.scores(query, { ...options, ids }), table.scores(query, { ...options, ids }));
      Object.assign(options, {
        candidates: ids,
        exclude: choose([undefined, random.ids(9, table.rows)]),
        mask: choose([undefined, Uint8Array.from(random.ids(table.rows, 2))]),
        minScore: choose([undefined, 0]),
      });
      const k = choose([1, 10, Infinity]);
      assert.deepEqual(await remote.topK(query, k, options), table.topK(query, k, options));
    }),
    200,
  ));

test('a bad search gets the error of the local table, and one of every row is refused', async () => {
  const remote = await openTable(bytes);
  const [query, bias] = [seeded(1).normals(64), new Float32Array(2000).fill(Number.NaN, 1500)];
  for (const [method, ...args] of [
    ['scores', [1], { ids: [1] }],
    ['scores', query, { ids: [1, 2000] }],
    ['scores', query, { ids: [1, 1700], bias }],
    ['scores', query, { ids: [1], bias: [1] }],
    ['scores', query, { ids: [1], out: new Float32Array(2) }],
    ['topK', query, 1, { candidates: [1], exclude: [-1] }],
    ['topK', query, 1, { candidates: [1], mask: new Uint8Array(1) }],
    ['topK', 'query', 1, { candidates: [1] }],
  ]) {
    const { code, message } = await (async () => local[method](...args))().catch((error) => error);
    await assert.rejects(remote[method](...args), { code, message });
  }
  await assert.rejects(remote.scores(query), embagError('OPTION', 'needs ids'));
  await assert.rejects(remote.topK(query, 1), embagError('OPTION', 'needs candidates', 'openIndex'));
});

test("a model's bag gives the bits of the loaded model", () =>
  check(
    fc.asyncProperty(seeds, async (seed) => {
      const random = seeded(seed);
      const choose = (list) => list[random.below(list.length)];
      const keys = ['unused', 'c', 'b', 'a'];
      const tableOf = (features, pooling) => {
        const options = { bits: choose(ALL_BITS), features, pooling, paddingIndex: choose([undefined, 2]) };
        return sample(random.below(99), 50 + random.below(400), 1 + random.below(20), {
          ...options,
          weighted: pooling === 'max' ? false : undefined,
        }).table;
      };
      const file = save({
        one: tableOf(['a', 'b'], 'sum'),
        two: tableOf(['b'], 'max').prune([1, 2, 3, 40]),
        c: tableOf(undefined, 'mean'),
      });
      const lengths = [...random.ids(keys.length * random.below(5), choose([1, 2, 9]))];
      const offsets = [0];
      for (const length of lengths) offsets.push(offsets.at(-1) + length);
      const values = choose(ID_FORMS)(random.ids(offsets.at(-1), choose([4, 50])));
      const input = {
        keys,
        values,
        ...choose([{ lengths }, { offsets }]),
        weights: choose([undefined, random.normals(values.length)]),
      };
      assert.deepEqual(await (await open(recording(file))).bag(input), (await load(file)).bag(input));
    }),
    150,
  ));

test("a model's bag names a bad input, and fills out", async () => {
  const file = save({ a: local, b: sample(2, 10, 4).table });
  const [loaded, remote] = [await load(file), await open(recording(file))];
  const input = { keys: ['a', 'b'], values: [1500, 3, 4], lengths: [1, 2] };
  const out = new Float32Array(68);
  assert.equal((await remote.bag(input, { out })).values, out);
  assertSameBits(out, loaded.bag(input).values);
  for (const change of [
    { values: [1, 3, 10] },
    { keys: ['a', 'c'] },
    { lengths: [1, 1] },
    { lengths: [4, -1] },
    { weights: [1, 1, Number.NaN] },
  ]) {
    const { code, message, position } = await (async () => loaded.bag({ ...input, ...change }))().catch(
      (error) => error,
    );
    await assert.rejects(remote.bag({ ...input, ...change }), (error) => {
      assert.deepEqual(
        [error.code, error.position, message.endsWith(error.message)],
        [code, position, true],
        error.message,
      );
      return true;
    });
  }
});

test("a model's other tensors are read whole, in pieces of at most 1 MiB", async () => {
  const tensors = {
    large: { dtype: 'F32', shape: [3, 200_000], data: seeded(1).normals(600_000) },
    scalar: { dtype: 'I64', shape: [], data: BigInt64Array.of(-7n) },
    empty: { dtype: 'U8', shape: [0], data: new Uint8Array(0) },
  };
  const source = recording(save({ items: sample(1, 2, 4, { labels: ['a', 'b'] }).table }, { tensors }));
  const model = await open(source);
  assert.deepEqual(model.tensorNames.sort(), Object.keys(tensors).sort());
  for (const [name, tensor] of Object.entries(tensors)) assert.deepEqual(await model.tensor(name), tensor);
  assert.ok(source.reads.every(([, length]) => length <= 1 << 20));
  await assert.rejects(model.tensor('items'), embagError('NAME', 'no tensor "items"'));
});
