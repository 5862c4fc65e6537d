// `make worker`: workerd and R2 in Miniflare, under Wrangler.
import assert from 'node:assert/strict';
import { execSync } from 'node:child_process';
import { statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, describe, test } from 'node:test';
import { load, save } from 'embag';
import { buildIndex } from 'embag/search';
import { bucketOf, sample } from '../remote/support.js';
import { NEWEST_NODE, run, tool, withoutRuntimes } from '../runtimes/support.js';
import { temporaryFolder } from '../support/folders.js';
import { ROOT } from '../support/needs.js';
import { seeded } from '../support/random.js';
import { assertRefusals, documentedCommands, startService, withoutCurl } from './support.js';

describe('make worker', { skip: withoutRuntimes() }, () => {
  const folder = temporaryFolder();
  let service;
  let table;
  before(async () => {
    // Other suites are using the tools, so they must not be installed anew.
    const keepTools = '--assume-old=tests/runtimes/node_modules/.package-lock.json';
    service = await startService('make', ['worker', keepTools, 'MODEL=', 'PORT=0', `WORKER_STATE=${folder}`]);
    const path = join(ROOT, '.cache/random-2000000.safetensors');
    assert.ok(statSync(path).size > 128 * 2 ** 20);
    table = (await load(path)).table();
  });
  after(() => service?.stop());

  function changeObject(verb, key, ...args) {
    const where = ['--config', 'web/worker/wrangler.jsonc', '--local', '--persist-to', folder];
    return run(ROOT, NEWEST_NODE, [
      tool('wrangler'),
      'r2',
      'object',
      verb,
      `embag/${key}.safetensors`,
      ...args,
      ...where,
    ]);
  }

  function upload(bytes, key = 'model') {
    writeFileSync(join(folder, 'upload'), bytes);
    return changeObject('put', key, '--file', join(folder, 'upload'));
  }

  async function assertPools(table, ids, options) {
    const values = [...table.bag(ids, options)];
    assert.deepEqual(await service.post('/bag', { ids, ...options }), { status: 200, dim: table.dim, values });
  }

  test('pools a table larger than its memory, for requests that arrive together from the start', async () => {
    const random = seeded(1);
    const ask = () => assertPools(table, [0, ...random.ids(18, table.rows), table.rows - 1], { mode: 'mean' });
    for (let round = 0; round < 2; round++) await Promise.all(Array.from({ length: 8 }, ask));
  });

  test('answers the command in the docs', { skip: !withoutRuntimes() && withoutCurl() }, () => {
    const [command] = documentedCommands('docs/server.md', 8787, service.url);
    assert.deepEqual(JSON.parse(execSync(command)).values, [...table.bag([0, 2], { mode: 'mean' })]);
  });

  test('names the cause of each refusal', async () => {
    await assertRefusals(service, '/bag', [
      [{ ids: [1, 2e6] }, 400, /ids\[1\].*got 2000000/],
      [{ ids: [1], table: 'users' }, 400, /no table "users"/],
      [{ ids: [1], signal: {} }, 400, /signal/],
      [{ ids: [1, 1, 1, 1], weights: [3e38, 3e38, 3e38, 3e38] }, 400, /overflows/],
      [{ ids: [new Array(201).fill(0)] }, 400, /limit is 200/],
      [{ labels: new Array(101).fill('a') }, 400, /limit is 100/],
      [{ labels: ['a'] }, 400, /needs a table with labels/],
      [{ ids: [], lengths: new Array(201).fill(0) }, 400, /limit is 200/],
      ['{"ids": [1', 400, /JSON object/],
      [' '.repeat(65_537), 413, /65536 bytes/],
    ]);
    await assertRefusals(service, '/other', [[{}, 404, /POST \/bag/]]);
  });

  test('takes labels, and searches an index', async () => {
    await assertRefusals(service, '/topk', [[{ query: [1] }, 503, /not available/]]);
    const labels = Array.from({ length: 2000 }, (_, i) => 2n ** 60n + BigInt(i));
    const { table, bytes } = sample(3, 2000, 64, { labels, fields: { shelf: labels.map((_, id) => id % 10) } });
    const index = await buildIndex(table);
    await upload(bytes);
    await upload(index.save(), 'index');

    const liked = [labels[7], labels[1500]].map(String);
    const query = [...table.bag([7, 1500])];
    assert.deepEqual((await service.post('/bag', { ids: [0, 1999] })).status, 200);
    assert.deepEqual(await service.post('/bag', { labels: [...liked, 'new'], missing: 'skip' }), {
      status: 200,
      dim: 64,
      values: query,
    });
    const { ids, scores } = index.topK(query, 5, { exclude: [7, 1500] });
    const expected = { status: 200, ids: [...ids], scores: [...scores], labels: index.labelsOf(ids) };
    assert.deepEqual(await service.post('/topk', { query, k: 5, exclude: { labels: liked } }), expected);
    const filtered = await service.post('/topk', { query, where: { shelf: { $lt: 3 } }, atMost: { shelf: 1 } });
    assert.deepEqual(filtered.ids.map((id) => id % 10).sort(), [0, 1, 2]);
    await assertRefusals(service, '/topk', [
      [{ query, candidates: { labels: new Array(101).fill('a') } }, 400, /limit is 100/],
      [{ query, k: 101 }, 400, /limit is 100/],
      [{ query, k: { toString: 1, valueOf: 1 } }, 400, /k must be an integer/],
      [{ query, probes: 257 }, 400, /limit is 256/],
      [{ query: [1] }, 400, /64 numbers/],
    ]);
  });

  test('moves to a new object whole, and outlives a short or missing one', async () => {
    const [first, second] = [sample(1), sample(2)];
    await upload(first.bytes);
    await assertPools(first.table, [0, 1000]);
    await upload(second.bytes);
    await assertPools(second.table, [0, 1001]);

    await upload(first.bytes.subarray(0, -10));
    await assertRefusals(service, '/bag', [[{ ids: [1999] }, 503, /not available/]]);
    await service.printed(/short \(truncated\)/g);
    await changeObject('delete', 'model');
    await assertRefusals(service, '/bag', [[{ ids: [1998] }, 503, /not available/]]);
    await service.printed(/no object "model.safetensors"/g);
    await upload(first.bytes);
    await assertPools(first.table, [0, 1999]);
  });
});

/** A Worker that has opened nothing yet, and a bucket whose `get` may be replaced. */
async function startWorker(objects) {
  const { default: worker } = await import(`../../web/worker/index.js?${Math.random()}`);
  const BUCKET = bucketOf(objects);
  async function post(path, request, headers = { 'content-length': '1' }) {
    const sent = new Request(`http://localhost${path}`, { method: 'POST', headers, body: JSON.stringify(request) });
    const response = await worker.fetch(sent, { BUCKET, MODEL_KEY: 'model', INDEX_KEY: 'index' });
    return { status: response.status, ...(await response.json()) };
  }
  return { BUCKET, post };
}

test('the Worker finds a new object within a minute, though every row is cached or its table is renamed', async (t) => {
  const [first, second] = [sample(1), sample(2)];
  let now = 0;
  t.mock.method(Date, 'now', () => now);
  const objects = { model: { etag: 'one', bytes: first.bytes } };
  const { post } = await startWorker(objects);
  assert.equal((await post('/bag', {}, {})).status, 411);
  assert.deepEqual((await post('/bag', { ids: [3] })).values, [...first.table.bag([3])]);
  [objects.model, now] = [{ etag: 'two', bytes: second.bytes }, 60_001];
  assert.deepEqual((await post('/bag', { ids: [3] })).values, [...second.table.bag([3])]);

  for (const table of ['renamed', undefined]) {
    objects.model = { etag: `${table}`, bytes: save({ [table ?? 'again']: first.table }) };
    now += 60_001;
    assert.deepEqual((await post('/bag', { table, ids: [3] })).values, [...first.table.bag([3])]);
  }
});

test('the Worker outlives a passing error of R2, and keeps its cache', async () => {
  const { table, bytes } = sample(1);
  const { BUCKET, post } = await startWorker({ model: { etag: 'one', bytes } });
  await post('/bag', { ids: [3] });
  const { get } = BUCKET;
  BUCKET.get = async () => {
    Object.assign(BUCKET, { get, reads: 0 });
    throw new Error('get: We encountered an internal error. Please try again. (10001)');
  };
  assert.deepEqual((await post('/bag', { ids: [3, 1500] })).values, [...table.bag([3, 1500])]);
  assert.equal(BUCKET.reads, 1);
});

test('a default search reads as many lists as it needs', async () => {
  const { table } = sample(2, 60_000, 32);
  const index = await buildIndex(table, { metric: 'cosine', remote: true });
  const { post } = await startWorker({ index: { etag: 'one', bytes: index.save() } });
  // Rows without clusters need most lists, which are more than a request may ask for by number.
  assert.ok(index.probes > 256);
  const query = seeded(3).normals(32);
  const { ids } = await post('/topk', { query: [...query], k: 100 });
  const best = index.topK(query, 100, { probes: Infinity }).ids;
  assert.ok(best.filter((id) => ids.includes(id)).length >= 97);
});

test('the largest requests keep within the 1,000 reads of the free plan', async () => {
  const labels = Array.from({ length: 300_000 }, (_, i) => `item ${i}`);
  const { table } = sample(1, labels.length, 16, { labels });
  const spread = (step) => labels.filter((_, i) => i % 3000 === step);
  const { BUCKET, post } = await startWorker({
    model: { etag: 'one', bytes: save({ items: table.prune([...labels.keys()].slice(1)) }) },
    index: { etag: 'one', bytes: (await buildIndex(table, { bits: 8, lists: 600 })).save() },
  });
  for (const [path, request] of [
    ['/bag', { labels: spread(1) }],
    ['/topk', { query: [...table.gather([5])], k: 100, probes: 256, exclude: { labels: spread(2) } }],
  ]) {
    BUCKET.reads = 0;
    assert.equal((await post(path, request)).status, 200);
    assert.ok(BUCKET.reads > 100 && BUCKET.reads < 1000, `${BUCKET.reads} reads`);
  }
});
