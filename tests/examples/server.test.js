import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { after, before, describe, test } from 'node:test';
import { Model, quantize, save } from 'embag';
import { compile } from 'embag/ops';
import { buildIndex } from 'embag/search';
import fc from 'fast-check';
import { sample } from '../remote/support.js';
import { ROOT } from '../support/needs.js';
import { check } from '../support/properties.js';
import { seeded } from '../support/random.js';
import { folder, publish, startServer } from './server-support.js';
import { assertRefusals, startService } from './support.js';

const labels = Array.from({ length: 2000 }, (_, id) => `film ${id}`);
const fields = { year: labels.map((_, id) => 1900 + (id % 100)), studio: labels.map((_, id) => `studio ${id % 3}`) };
const first = sample(1, 2000, 64, { labels, fields });
/** Neighbours among these are one number to JSON. */
const keys = Array.from({ length: 2000 }, (_, id) => 2n ** 62n + BigInt(id));

/** Any JSON in some of the named fields of a sound request gets a result or a 400. */
function checkAnyJson(service, path, sound, names) {
  const list = fc.array(fc.integer({ min: -1, max: 3 }), { maxLength: 3 });
  const inner = fc.constantFrom('table', 'labels', 'missing', 'keys', 'values', 'lengths', 'offsets', 'seen');
  const plain = fc.oneof(list, fc.array(list), fc.jsonValue(), fc.constantFrom('items', 'skip', ['seen']));
  const value = fc.oneof(plain, fc.dictionary(inner, plain, { maxKeys: 3 }));
  const fields = fc.dictionary(fc.constantFrom('__proto__', ...names.split(' ')), value, { maxKeys: 2 });
  return check(
    fc.asyncProperty(fields, async (body) => {
      const { status, code } = await service.post(path, { ...sound, ...body });
      assert.ok(status === 200 || (status === 400 && code.startsWith('EMBAG_')));
    }),
    150,
  );
}

describe('make server', () => {
  let service;
  before(async () => {
    service = await startService('make', ['server', `MODEL=${publish('films', first.bytes)}`, 'PORT=0']);
  });
  after(() => service.stop());

  test('listens on loopback with a worker for each core, and describes the model', async () => {
    assert.ok(service.output.includes(`with ${availableParallelism()} workers`));
    const tables = [{ name: 'items', rows: 2000, dim: 64, bits: 8, pooling: 'sum', fields: ['year', 'studio'] }];
    assert.deepEqual(await (await fetch(service.url)).json(), { tables, metadata: {} });
  });

  test('pools and searches as the table does', async () => {
    const options = { lengths: [1, 2], weights: [1, 2, 0.5], mode: 'mean' };
    const values = [...first.table.bag([5, 6, 7], options)];
    const pooled = await service.post('/bag', { table: 'items', ids: [5, 6, 7], ...options });
    assert.deepEqual(pooled, { status: 200, dim: 64, values });

    const query = values.slice(0, 64);
    const { ids, scores } = first.table.topK(query, 3, { metric: 'cosine', exclude: [5] });
    assert.deepEqual(await service.post('/topk', { query, k: 3, metric: 'cosine', exclude: [5] }), {
      status: 200,
      ids: [...ids],
      scores: [...scores],
      labels: [...ids].map((id) => `film ${id}`),
    });
  });

  test('takes labels in place of ids', async () => {
    const nested = await service.post('/bag', { labels: [['film 5', 'unknown'], ['film 7']], missing: 'skip' });
    assert.deepEqual(nested.values, [...first.table.bag([[5], [7]])]);
    const flat = await service.post('/bag', { labels: ['film 5', 'unknown'], missing: 0, lengths: [1, 1] });
    assert.deepEqual(flat.values, [...first.table.bag([[5], [0]])]);

    const found = await service.post('/topk', {
      query: flat.values.slice(0, 64),
      candidates: { labels: ['film 5', 'film 6'] },
      exclude: { labels: ['film 5', 'unknown'], missing: 'skip' },
    });
    assert.deepEqual(found.labels, ['film 6']);
  });

  test('filters by fields', async () => {
    const request = { query: new Array(64).fill(1), where: { year: { $gte: 1990 } }, atMost: { studio: 2 } };
    const { ids } = await service.post('/topk', request);
    assert.ok(ids.every((id) => fields.year[id] >= 1990));
    assert.deepEqual(ids.map((id) => id % 3).sort(), [0, 0, 1, 1, 2, 2]);
    await assertRefusals(service, '/topk', [[{ ...request, where: { yaer: 1 } }, 400, /"yaer"/]]);
  });

  test('names the cause of each refusal', async () => {
    const query = new Array(64).fill(1);
    await assertRefusals(service, '/bag', [
      [{ ids: [1, 2000] }, 400, /ids\[1\].*got 2000/],
      [{ ids: [1], table: '__proto__' }, 400, /no table "__proto__"/],
      [{ ids: [1], per_sample_weights: [1] }, 400, /per_sample_weights/],
      [{ ids: [1, 1, 1, 1], weights: [3e38, 3e38, 3e38, 3e38] }, 400, /overflows/],
      [{ ids: new Array(4097).fill([]) }, 400, /4097 bags.*4096/],
      [{ ids: [], lengths: new Array(4097).fill(0) }, 400, /4097 bags/],
      [{ ids: new Array(4097).fill([]), includeLastOffset: true }, 400, /includeLastOffset|bags/],
      [{ labels: ['film 1', 'unknown'] }, 400, /labels\[1\], "unknown", is on no row/],
      [{ labels: ['film 1'], ids: [1] }, 400, /ids cannot be given with labels/],
      [{ labels: ['unknown', 'film 1'], offsets: [0, 1], missing: 'skip' }, 400, /out of step/],
      [{ labels: new Array(4097).fill([]) }, 400, /4097 bags/],
      ['{"ids": [1', 400, /must be JSON/],
      ['null', 400, /JSON object/],
      [`{"ids": [1]${' '.repeat(1 << 20)}}`, 413, /1048576 bytes/],
    ]);
    await assertRefusals(service, '/topk', [
      [{ query: [1] }, 400, /query must be 64 numbers/],
      [{ query, k: 10_001 }, 400, /limit is 10000/],
    ]);
    await assertRefusals(service, '/run', [[{}, 400, /no graph/]]);
    await assertRefusals(service, '/other', [[{}, 404, /POST \/bag/]]);
  });

  test('gives any JSON a result or a 400', async () => {
    await checkAnyJson(service, '/bag', { ids: [1, 2] }, 'table ids offsets lengths weights mode out');
    await checkAnyJson(service, '/bag', { labels: ['film 1'] }, 'labels missing lengths weights');
    await checkAnyJson(
      service,
      '/topk',
      { query: new Array(64).fill(1) },
      'table query k exclude candidates bias mask where atMost',
    );
  });

  test('says so when it cannot start', () => {
    const cases = [
      [[], /usage/],
      [['films', '--host', ''], /usage/],
      [['absent'], /could not open "absent"/],
      [['films', '--port', new URL(service.url).port], /EADDRINUSE/],
    ];
    for (const [args, pattern] of cases) {
      const { status, stderr } = spawnSync(process.execPath, [join(ROOT, 'web/server/main.js'), ...args], {
        cwd: folder,
        timeout: 20_000,
      });
      assert.equal(status, 1);
      assert.match(String(stderr), pattern);
    }
  });
});

test('searches an index, whose 64-bit keys are strings', async (t) => {
  const index = await buildIndex(first.table, { labels: keys, lists: 16 });
  const service = await startServer(publish('index', index.save()), 1);
  t.after(service.stop);
  const { rows, dim, bits, metric, lists, probes, recall } = index;
  assert.deepEqual(await (await fetch(service.url)).json(), {
    index: { rows, dim, bits, metric, lists, probes, recall, fields: ['year', 'studio'] },
  });

  const query = seeded(3).normals(64);
  const [best] = index.topK(query, 1, { probes: 2 }).ids;
  const { ids, scores } = index.topK(query, 3, { probes: 2, exclude: [best] });
  const request = { query: [...query], k: 3, probes: 2, exclude: { labels: [String(keys[best])] } };
  assert.deepEqual(await service.post('/topk', request), {
    status: 200,
    ids: [...ids],
    scores: [...scores],
    labels: [...ids].map((id) => String(keys[id])),
  });
  await assertRefusals(service, '/topk', [
    [{ ...request, exclude: { labels: [2 ** 62] } }, 400, /labels\[0\].*send those as strings/],
    [{ ...request, k: 10_001 }, 400, /limit is 10000/],
    [{ ...request, table: 'items' }, 400, /no table "items"/],
  ]);
  await assertRefusals(service, '/bag', [[{ ids: [1] }, 400, /is an index/]]);
});

describe('a file with a graph', () => {
  const graph = {
    inputs: {
      user: { shape: [null], dtype: 'int64' },
      'context.dense': { shape: [null, 2] },
      sparse: { dtype: 'jagged', keys: ['seen', '7'] },
      tags: { shape: [null], dtype: 'int64', offsets: 'starts' },
      starts: { dtype: 'offsets' },
    },
    nodes: [
      { op: 'constant', name: 'rows', data: 2000, dtype: 'int64' },
      { op: 'remainder', inputs: ['user', 'rows'] },
      { op: 'embedding', name: 'hashed', table: 'items' },
      { op: 'bag', name: 'seen', inputs: ['sparse'], key: 'seen', table: 'items' },
      { op: 'bag', name: 'seven', inputs: ['sparse'], key: '7', table: 'items' },
      { op: 'bag', name: 'tagged', inputs: ['tags'], table: 'items' },
      { op: 'concat', name: 'output', inputs: ['hashed', 'context.dense', 'seen', 'seven', 'tagged'], axis: 1 },
      { op: 'quantize', name: 'codes', input: 'context.dense', scale: 0.5, zeroPoint: 0 },
    ],
    outputs: ['output', 'codes'],
  };
  const model = new Model({ items: sample(1, 2000, 64, { labels: keys }).table }, { graph });
  const compiled = compile(model);
  const sound = { user: [1], context: { dense: [1, 2] }, sparse: { seen: [[1, 2]], 7: [[3]] }, tags: [[4]] };
  let service;
  before(async () => {
    service = await startServer(publish('graph', save(model)), 1);
  });
  after(() => service.stop());

  test('describes it', async () => {
    const { inputs, shapes } = compiled;
    assert.deepEqual((await (await fetch(service.url)).json()).graph, { inputs, shapes });
  });

  test('runs it on 64-bit integers and on labels', async () => {
    const { output } = compiled.run({ ...sound, user: [keys[1]], sparse: { seen: [[1, 2]], 7: { values: [8, 9] } } });
    const outputs = { output: [...output], codes: [1, 2, 1, 2] };
    const labelled = (...ids) => ({ table: 'items', labels: ids.map((id) => String(keys[id])) });
    for (const sparse of [
      { seen: [labelled(1, 2)], 7: { values: labelled(8, 9) } },
      { keys: ['7', 'seen'], values: labelled(8, 9, 1, 2, 1, 2), lengths: [1, 1, 2, 2] },
    ]) {
      const inputs = { ...sound, user: [String(keys[1])], sparse };
      assert.deepEqual(await service.post('/run', inputs), { status: 200, ...outputs });
    }
  });

  test('limits the batch, whichever input gives it', async () => {
    const most = Math.floor(2 ** 18 / 260);
    const many = (count, value) => new Array(count).fill(value);
    for (const batchOf of [
      (count) => ({ user: many(count, 1) }),
      (count) => ({ user: { table: 'items', labels: many(count, 'unknown'), missing: 0 } }),
      (count) => ({ tags: { labels: many(count, []) } }),
      (count) => ({ tags: { ids: many(count, []), pad: 'left' } }),
      (count) => ({ sparse: { seen: { labels: many(count, []) }, 7: [[]] } }),
      (count) => ({ sparse: { seen: { values: { labels: many(count, ''), missing: 0 } }, 7: [[]] } }),
      (count) => ({ context: { dense: many(2 * count, 1) } }),
      (count) => ({ context: undefined, 'context.dense': many(count, [1, 2]) }),
      (count) => ({ tags: many(count, []) }),
      (count) => ({ tags: many(5000, 1), starts: many(count, 0) }),
      (count) => ({ sparse: { seen: many(count, []), 7: [[]] } }),
      (count) => ({ sparse: { seen: { values: many(count, 1) }, 7: [[]] } }),
      (count) => ({ sparse: { seen: { values: [], lengths: many(count, 0) }, 7: [[]] } }),
      (count) => ({ sparse: { keys: ['seen', '7'], values: [], lengths: many(2 * count, 0) } }),
      (count) => ({ sparse: { keys: ['seen', '7'], values: [], offsets: many(2 * count + 1, 0) } }),
    ]) {
      assert.equal((await service.post('/run', { ...sound, ...batchOf(most) })).codes?.length, 2 * most, `${batchOf}`);
      await assertRefusals(service, '/run', [[{ ...sound, ...batchOf(most + 1) }, 400, /1009 samples.*limit is 1008/]]);
    }
  });

  test('names the cause of each refusal', () =>
    assertRefusals(service, '/run', [
      [{ ...sound, user: [2 ** 62] }, 400, /user.*send those as strings/],
      [{ ...sound, user: ['12 monkeys'] }, 400, /user.*"12 monkeys"/],
      [{ ...sound, user: { table: 'users', labels: [1] } }, 400, /no table "users"/],
      [{ ...sound, age: [1] }, 400, /no input "age"/],
      [`{"user": ${'['.repeat(1e5)}${']'.repeat(1e5)}}`, 400, /nested more than 16 deep/],
    ]));

  test('gives any JSON a result or a 400', () =>
    checkAnyJson(service, '/run', sound, 'user context context.dense sparse tags starts table'));
});

test('runs any of several graphs, with labels as text and never a sample dropped', async (t) => {
  const films = quantize([[0], [1], [2]], { bits: 32, labels: ['a', 'b', '007'] });
  const ids = (...shape) => ({ shape: [null, ...shape], dtype: 'int64' });
  const rows = { op: 'embedding', name: 'rows', input: 'film', table: 'films' };
  const graphs = {
    user: { inputs: { film: ids(3) }, nodes: [rows], outputs: ['rows'] },
    rank: {
      inputs: { film: ids(), price: { shape: [null, 1] } },
      nodes: [rows, { op: 'add', name: 'score', inputs: ['rows', 'price'] }],
      outputs: ['score'],
    },
  };
  const service = await startServer(publish('graphs', save({ films }, { graphs })), 1);
  t.after(service.stop);
  assert.deepEqual(Object.keys((await (await fetch(service.url)).json()).graphs), ['user', 'rank']);

  const history = { labels: [['007', 'gone', 'b']], missing: 'skip', pad: 'left' };
  assert.deepEqual(await service.post('/run', { graph: 'user', film: history }), { status: 200, rows: [0, 2, 1] });
  const request = { graph: 'rank', film: { labels: ['007', 'b'] }, price: [100, 200] };
  assert.deepEqual(await service.post('/run', request), { status: 200, score: [102, 201] });
  await assertRefusals(service, '/run', [
    [{ ...request, film: { table: 'films', labels: ['gone', 'b'], missing: 'skip' } }, 400, /"film".*drop a sample/],
    [{ ...request, graph: undefined }, 400, /one of \["user","rank"\]/],
    [{ ...request, graph: 'constructor' }, 400, /got "constructor"/],
  ]);
  await checkAnyJson(service, '/run', request, 'graph film price');
});
