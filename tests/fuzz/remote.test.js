// Whatever the input, the file or the server, the outcome is the right result or an EmbagError.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { load, save } from 'embag';
import { open } from 'embag/remote';
import fc from 'fast-check';
import { assertSameBits, rangeReply, recording, sample } from '../remote/support.js';
import { check, seeds } from '../support/properties.js';
import { seeded } from '../support/random.js';
import { assertRefusal } from './oracle.js';

/** The result, or undefined for an EmbagError. */
const outcome = (action) => Promise.resolve().then(action).catch(assertRefusal);

test('any arguments are taken or refused as the local table does', async () => {
  const { table, bytes } = sample(1, 6, 3, { paddingIndex: 2 });
  const remote = (await open(recording(bytes))).table();
  const anything = fc.anything({
    withBigInt: true,
    withSet: true,
    withTypedArray: true,
    withSparseArray: true,
    maxDepth: 2,
  });
  const list = fc.array(fc.integer({ min: -1, max: 6 }), { maxLength: 3 });
  const value = fc.oneof(
    list,
    list,
    fc.array(list, { maxLength: 2 }),
    fc.constantFrom(true, 1, 'max', 'mean'),
    anything,
  );
  const names = fc.constantFrom(
    'offsets',
    'lengths',
    'weights',
    'mode',
    'paddingIndex',
    'normalize',
    'includeLastOffset',
  );
  const options = fc.oneof(fc.dictionary(names, value, { maxKeys: 2 }), fc.constantFrom(undefined, null, 1));
  await check(
    fc.asyncProperty(fc.constantFrom('bag', 'bag', 'gather'), value, options, async (method, ids, given) => {
      assert.deepEqual(await outcome(() => remote[method](ids, given)), await outcome(() => table[method](ids, given)));
    }),
    2000,
  );
});

test('a damaged file gives what load gives, or finite rows, or an error', () => {
  const file = save({ items: sample(1, 12, 5, { bits: 4, paddingIndex: 1 }).table.prune([0, 1, 5, 11]) });
  const edit = fc.tuple(fc.nat(file.length - 1), fc.oneof(fc.nat(255), fc.integer({ min: 48, max: 57 })));
  return check(
    fc.asyncProperty(fc.array(fc.noBias(edit), { maxLength: 2 }), fc.nat(30), async (edits, cut) => {
      const damaged = file.slice(0, cut > 3 ? undefined : -(cut ** 5) - 1);
      for (const [at, byte] of edits) damaged[at] = byte;
      const ids = [0, 1, 4, 11];
      const expected = await outcome(async () => (await load(damaged)).table().bag(ids));
      const actual = await outcome(async () => (await open(recording(damaged))).table().bag(ids));
      if (expected) assertSameBits(actual, expected);
      else assert.ok(actual?.every(Number.isFinite) ?? true);
    }),
    1000,
  );
});

const MISHAPS = [
  () => Promise.reject(new TypeError('fetch failed')),
  () => undefined,
  () => ({ ok: true }),
  ({ body, headers }, random) => new Response(body, { status: [200, 203, 404, 416, 500][random.below(5)], headers }),
  ({ body, headers }, random) => new Response(body.slice(0, random.below(body.length)), { status: 206, headers }),
  ({ body, headers }) => new Response(new Blob(['x', body]), { status: 206, headers }),
  ({ body }) => new Response(body, { status: 206 }),
  ({ headers }) => new Response(null, { status: 206, headers }),
  ({ body, headers }) => {
    const shifted = headers['content-range']?.replace(/\d+(?=[-/])/g, (at) => Number(at) + 1);
    return new Response(new Uint8Array(body.length), {
      status: 206,
      headers: { ...headers, 'content-range': shifted },
    });
  },
];

test('under a server that fails and swaps files at random, every result is of one version', () => {
  const versions = [sample(1, 600), sample(2, 600), sample(3, 600, 64, { bits: 4 })];
  return check(
    fc.asyncProperty(seeds, async (seed) => {
      const random = seeded(seed);
      let [version, risk] = [0, 0];
      async function fetch(_, { headers: { range } }) {
        for (let turns = random.below(30); turns > 0; turns--) await undefined;
        if (random.uniform() < risk) version = random.below(versions.length);
        const reply = rangeReply(versions[version].bytes, range, `"${version}"`);
        if (random.uniform() < risk) return MISHAPS[random.below(MISHAPS.length)](reply, random);
        return new Response(reply.body, reply);
      }
      const remote = (await open('items', { fetch, concurrency: 3, retries: 0, cacheBytes: 3000 })).table();
      async function call() {
        const ids = random.ids(4, 5).map((id) => id * 140 + random.below(2));
        const result = await outcome(() => remote.gather(ids));
        if (result) assert.ok(versions.some(({ table }) => table.gather(ids).every((value, i) => value === result[i])));
        return result;
      }
      risk = 0.1;
      for (let round = 0; round < 5; round++) await Promise.all([call(), call(), call()]);
      risk = 0;
      assert.ok((await call()) ?? (await call()));
    }),
    60,
  );
});
