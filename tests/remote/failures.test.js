// Hosts that fail now and then, stall, redirect or replace their files.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { load } from 'embag';
import { open } from 'embag/remote';
import { embagError } from '../support/errors.js';
import { seeded } from '../support/random.js';
import { serve } from '../support/server.js';
import { assertSameBits, rangeReply, ranges, readsDuring, recording, sample, spread } from './support.js';

const { table: local, bytes } = sample(1, 20_000);
const next = sample(2, 20_000);

/** A server whose `handler` can be replaced, and which keeps its `requests`. */
async function startHost(t, handler = ranges(bytes)) {
  const host = { handler, requests: [] };
  const server = await serve((request, response) => {
    host.requests.push(request);
    host.handler(request, response);
  });
  t.after(server.close);
  return Object.assign(host, { url: `${server.url}/items` });
}

const answering = (status, headers) => (_, response) => response.writeHead(status, headers).end();

/** Uses each handler once, and the last for ever. */
const inTurn =
  (...handlers) =>
  (request, response) =>
    (handlers.length > 1 ? handlers.shift() : handlers[0])(request, response);

function useClock(t) {
  const clock = { now: 1e12 };
  t.mock.method(Date, 'now', () => clock.now);
  return clock;
}

test('every bag succeeds though some replies are 503, 429, resets or cut short', async (t) => {
  const random = seeded(1);
  const failures = [
    answering(503),
    answering(429),
    (request) => request.socket.destroy(),
    (request, response) => {
      const { headers, body } = rangeReply(bytes, request.headers.range);
      response.writeHead(206, headers).write(body.subarray(0, 4), () => response.destroy());
    },
  ];
  let failed = 0;
  const host = await startHost(t, (...args) =>
    (random.uniform() < 0.03 ? failures[failed++ % 4] : ranges(bytes))(...args),
  );
  const remote = (await open(host.url, { cacheBytes: 0 })).table();
  const bags = Array.from({ length: 10 }, () => random.ids(100, local.rows));
  for (const [i, pooled] of (await Promise.all(bags.map((ids) => remote.bag(ids)))).entries()) {
    assertSameBits(pooled, local.bag(bags[i]));
  }
  assert.ok(failed >= 8, `${failed} failures`);
});

test('retries back off, and end after their number; a failure that cannot pass is not retried', async (t) => {
  const times = [];
  const host = await startHost(t, (...args) => {
    times.push(performance.now());
    answering(500)(...args);
  });
  await assert.rejects(open(host.url, { retries: 2 }), { code: 'EMBAG_HTTP', status: 500, retryable: true });
  assert.ok(times.length === 3 && times[1] - times[0] > 95 && times[2] - times[1] > 195, `${times}`);

  const longWaits = [answering(503, { 'retry-after': '3600' }), answering(429, { ratelimit: '"resolvers";r=0;t=240' })];
  for (const handler of [answering(404), answering(403), answering(501), ...longWaits]) {
    Object.assign(host, { handler, requests: [] });
    await assert.rejects(open(host.url), embagError('HTTP'));
    await assert.rejects(load(host.url), embagError('HTTP'));
    assert.equal(host.requests.length, 2);
  }
});

test('open and load honour Retry-After, as seconds or as a date, and RateLimit; an abort ends the wait', async (t) => {
  const whole = (_, response) => response.end(bytes);
  const waits = [
    () => ({ 'retry-after': '1', ratelimit: '"day";r=0;t=3600' }),
    () => ({ 'retry-after': new Date(Date.now() + 2000).toUTCString() }),
    () => ({ ratelimit: '"resolvers";r=0;t=1' }),
    () => ({ ratelimit: '"day";r=70;t=3600, "burst"; t=1; r=0' }),
  ].flatMap((headers) =>
    [open, load].map(async (begin) => {
      const refusal = (...args) => answering(429, headers())(...args);
      const { url } = await startHost(t, inTurn(refusal, begin === open ? ranges(bytes) : whole));
      const start = performance.now();
      assertSameBits(await (await begin(url)).table().bag([3]), local.bag([3]));
      assert.ok(performance.now() - start > 950);
    }),
  );
  await Promise.all(waits);
  const { url } = await startHost(t, answering(503, { 'retry-after': '50' }));
  for (const begin of [open, load])
    await assert.rejects(begin(url, { signal: AbortSignal.timeout(200) }), embagError('ABORTED'));
});

test('load tries again after a reset', async (t) => {
  const { url } = await startHost(
    t,
    inTurn(
      (request) => request.socket.destroy(),
      (_, response) => response.end(bytes),
    ),
  );
  assertSameBits((await load(url)).table().bag([3]), local.bag([3]));
});

test('requests that stall, before or in their reply, time out and are made again', async (t) => {
  const host = await startHost(t);
  const remote = (await open(host.url, { timeout: 500, retries: 20 })).table();
  const stallInBody = (request, response) =>
    response.writeHead(206, rangeReply(bytes, request.headers.range).headers).write('x');
  host.handler = inTurn(...Array(8).fill(() => {}), ...Array(8).fill(stallInBody), ranges(bytes));
  const results = await Promise.all([remote.bag(spread(16)), remote.bag([77])]);
  assertSameBits(results[0], local.bag(spread(16)));
  assertSameBits(results[1], local.bag([77]));

  const never = { read: () => new Promise(() => {}) };
  await assert.rejects(open(never, { timeout: 5, retries: 0 }), embagError('IO', 'timed out after 5 ms'));
});

test('cached rows are of a version that was seen within maxAge, at the cost of one small read', async (t) => {
  const clock = useClock(t);
  const host = await startHost(t);
  const remote = (await open(host.url, { maxAge: 1000 })).table();
  await remote.bag([3]);
  host.requests = [];
  clock.now += 1000;
  await Promise.all([remote.bag([3]), remote.gather([3])]);
  assert.deepEqual(
    host.requests.map(({ headers }) => headers.range),
    ['bytes=0-0'],
  );

  host.handler = ranges(next.bytes, { etag: '"two"' });
  clock.now += 999;
  assertSameBits(await remote.bag([3]), local.bag([3]));
  clock.now += 1;
  assertSameBits(await remote.bag([3]), next.table.bag([3]));

  host.handler = answering(404);
  clock.now += 1000;
  await assert.rejects(remote.bag([3]), embagError('HTTP', '404'));
});

test("a reader's retryable error is retried, and disturbs neither other calls nor the cache", async () => {
  const source = recording(bytes);
  const remote = (await open(source)).table();
  await remote.bag([3]);
  const { read } = source;
  source.read = () => {
    source.read = read;
    throw Object.assign(new Error('busy'), { retryable: true });
  };
  const reads = await readsDuring(source, async () => {
    const results = await Promise.all([remote.bag([3, 900]), remote.bag([5000])]);
    assertSameBits(results[0], local.bag([3, 900]));
    assertSameBits(results[1], local.bag([5000]));
  });
  assert.equal(reads.length, 2);
});

test('calls at once for the same rows share their requests, with or without a cache', async (t) => {
  const host = await startHost(t);
  for (const cacheBytes of [undefined, 0]) {
    const remote = (await open(host.url, { cacheBytes })).table();
    host.requests = [];
    const results = await Promise.all(Array.from({ length: 100 }, () => remote.bag(spread(20))));
    for (const pooled of results) assertSameBits(pooled, local.bag(spread(20)));
    assert.equal(host.requests.length, 20);
  }
});

test('a shared request outlives the call that began it, which then leaves its out alone', async (t) => {
  const host = await startHost(t);
  const remote = (await open(host.url)).table();
  const [controller, out] = [new AbortController(), new Float32Array(64)];
  host.handler = (...args) => {
    controller.abort();
    sleep(20).then(() => ranges(bytes)(...args));
  };
  host.requests = [];
  const [first, second] = [remote.bag([3], { signal: controller.signal, out }), remote.bag([3])];
  await assert.rejects(first, embagError('ABORTED'));
  assertSameBits(await second, local.bag([3]));
  assert.deepEqual([host.requests.length, out.some(Boolean)], [1, false]);
});

test('immutable files need no version, and replicas may disagree on it', async (t) => {
  const clock = useClock(t);
  const replicas = await startHost(t, (...args) => ranges(bytes, { etag: `"${Math.random()}"` })(...args));
  const unversioned = await startHost(t, ranges(bytes, { etag: '' }));
  for (const host of [replicas, unversioned]) {
    await assert.rejects(open(host.url), /immutable: true/);
    const remote = (await open(host.url, { immutable: true })).table();
    assertSameBits(await remote.bag(spread(5)), local.bag(spread(5)));
    host.requests = [];
    clock.now += 1e9;
    await remote.bag(spread(5));
    assert.equal(host.requests.length, 0);
  }
});

test('the rest of a short range is fetched, whether or not Content-Range can be seen', async (t) => {
  for (const isHidden of [false, true]) {
    const { url } = await startHost(t, (request, response) => {
      const [first, last] = request.headers.range.match(/\d+/g).map(Number);
      const { headers, body } = rangeReply(bytes, `${first}-${Math.min(last, first + 49)}`);
      response.writeHead(206, isHidden ? { etag: headers.etag } : headers).end(body);
    });
    assertSameBits(await (await open(url)).table().bag([3, 5, 19_999]), local.bag([3, 5, 19_999]));
  }
});

test('a host that shifts its ranges is refused by name', async (t) => {
  const shifts = [
    (first) => (first ? -4 : 0),
    (first) => (first ? 4 : 0),
    () => 4,
    () => -4,
    (first) => (first ? -1 : 0),
  ];
  const padded = Buffer.concat([Buffer.from('junk'), bytes]);
  for (const shiftAt of shifts) {
    const { url } = await startHost(t, (request, response) => {
      const { headers, body } = rangeReply(bytes, request.headers.range);
      const first = Number(request.headers.range.match(/\d+/));
      response.writeHead(206, headers).end(padded.subarray(4 + first + shiftAt(first)).subarray(0, body.length));
    });
    await assert.rejects(open(url), embagError('HTTP', 'shifts ranges'));
  }
});

/** A host that redirects to a store. An address names its file and the `key` that signed it, and perhaps a range. */
async function startSigner(t, { signsRange = false, isSingleUse = false } = {}) {
  const state = { key: 1, file: 0, used: new Set() };
  const store = await startHost(t, (request, response) => {
    const { key, file, range } = Object.fromEntries(new URL(request.url, 'http://store').searchParams);
    const isUsed = isSingleUse && state.used.size === state.used.add(request.url).size;
    const isValid = Number(key) === state.key && (!range || range === request.headers.range) && !isUsed;
    if (!isValid) return answering(403)(request, response);
    if (!request.headers.range) return response.end(bytes);
    ranges([bytes, next.bytes][file], { etag: `"${file}"` })(request, response);
  });
  const signer = await startHost(t, (request, response) => {
    const range = (signsRange && request.headers.range) || '';
    const location = `${store.url}?key=${state.key}&file=${state.file}&range=${range}&n=${signer.requests.length}`;
    answering(302, { location })(request, response);
  });
  return { state, store, signer };
}

for (const signsRange of [false, true]) {
  test(`a redirect is resolved once, and again when it expires${signsRange ? ', though it signs ranges' : ''}`, async (t) => {
    const { state, signer } = await startSigner(t, { signsRange });
    const remote = (await open(signer.url)).table();
    assertSameBits(await remote.bag(spread(40)), local.bag(spread(40)));
    assert.equal(signer.requests.length, signsRange ? 2 : 1);
    state.key++;
    assertSameBits(await remote.bag(spread(40, 50)), local.bag(spread(40, 50)));
    assert.equal(signer.requests.length, signsRange ? 3 : 2);
  });
}

test('a redirect that moves to another file is found within maxAge, though the old address still works', async (t) => {
  const clock = useClock(t);
  const { state, signer } = await startSigner(t);
  const remote = (await open(signer.url)).table();
  state.file = 1;
  for (const id of spread(3)) {
    clock.now += 19_999;
    assertSameBits(await remote.bag([id]), local.bag([id]));
  }
  clock.now += 3;
  assertSameBits(await remote.bag([0, 9000]), next.table.bag([0, 9000]));
});

test('addresses that work only once are given up', async (t) => {
  const { store, signer } = await startSigner(t, { isSingleUse: true });
  const remote = (await open(signer.url)).table();
  store.requests = [];
  assertSameBits(await remote.bag(spread(10)), local.bag(spread(10)));
  assert.ok(store.requests.length < 45 && signer.requests.length < 25);
});

test('resets at the address do not turn the remembered redirect off for good', async (t) => {
  const { store, signer } = await startSigner(t);
  const remote = (await open(signer.url, { cacheBytes: 0, concurrency: 1, immutable: true })).table();
  const [sound, reset] = [store.handler, (request) => request.socket.destroy()];
  store.handler = inTurn(reset, sound, reset, sound);
  await remote.bag(spread(60));
  signer.requests = [];
  assertSameBits(await remote.bag(spread(60)), local.bag(spread(60)));
  assert.equal(signer.requests.length, 0);
});

test('an address that stalls or fails is left for the one that the URL now gives', async (t) => {
  for (const failure of [() => {}, answering(503)]) {
    const mirrors = [
      await startHost(t),
      await startHost(t, (request, response) =>
        request.headers.range ? ranges(bytes)(request, response) : response.end(),
      ),
    ];
    const redirectTo = ({ url }) => answering(302, { location: url });
    const signer = await startHost(t, redirectTo(mirrors[0]));
    const remote = (await open(signer.url, { timeout: 300, retries: 8 })).table();
    mirrors[0].handler = failure;
    // The first renewal stalls too, while calls that overlap keep waiting for it.
    signer.handler = inTurn(() => {}, redirectTo(mirrors[1]));
    const calls = [0, 1, 2].map((i) => sleep(100 * i).then(() => remote.bag([500 * i])));
    for (const [i, pooled] of (await Promise.all(calls)).entries()) assertSameBits(pooled, local.bag([500 * i]));
  }
});

test('a slow reply that keeps coming outlasts the timeout', async (t) => {
  const { url } = await startHost(t, async (request, response) => {
    const { headers, body } = rangeReply(bytes, request.headers.range);
    response.writeHead(206, headers);
    for (let at = 0; at < body.length; at += 1 << 16)
      await sleep(at && 100).then(() => response.write(body.subarray(at, at + (1 << 16))));
    response.end();
  });
  const ids = [...Array(14_000).keys()];
  assertSameBits(await (await open(url, { timeout: 1000, retries: 0 })).table().bag(ids), local.bag(ids));
});

test('a call does not rely on a check that began more than maxAge before it', async (t) => {
  const clock = useClock(t);
  const host = await startHost(t);
  const remote = (await open(host.url, { maxAge: 50 })).table();
  await remote.bag([3]);
  clock.now += 50;
  let late;
  host.handler = (...args) => {
    host.handler = ranges(next.bytes, { etag: '"two"' });
    clock.now += 700;
    late = remote.bag([3]);
    ranges(bytes)(...args);
  };
  assertSameBits(await remote.bag([3]), local.bag([3]));
  assertSameBits(await late, next.table.bag([3]));
});

test('the credentials that fetch adds do not follow a redirect to another origin', async (t) => {
  const { store, signer } = await startSigner(t);
  const signed = (url, init) => fetch(url, { ...init, headers: { ...init.headers, authorization: 'Bearer secret' } });
  assertSameBits(await (await open(signer.url, { fetch: signed })).table().bag(spread(9)), local.bag(spread(9)));
  const tokensAt = ({ requests }) => requests.map(({ headers }) => headers.authorization).filter(Boolean);
  assert.deepEqual([tokensAt(signer), tokensAt(store)], [['Bearer secret'], []]);
});

test('bad options are named', async () => {
  for (const options of [{ retries: -1 }, { timeout: 0 }, { maxAge: '1' }, { maxAge: Number.NaN }, { immutable: 1 }]) {
    await assert.rejects(open(recording(bytes), options), new RegExp(`${Object.keys(options)} must be`));
  }
  await open(recording(bytes), { timeout: Infinity, maxAge: Infinity });
});
