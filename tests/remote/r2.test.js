// tests/examples/worker.test.js runs the reader on Cloudflare's simulator.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { open, r2Reader } from 'embag/remote';
import { embagError, refuses } from '../support/errors.js';
import { assertSameBits, bucketOf, sample } from './support.js';

test('a replaced object fails one call, and the next reads the new one', async () => {
  const [first, second] = [sample(1), sample(2)];
  const objects = { items: { etag: 'one', bytes: first.bytes } };
  const remote = (await open(r2Reader(bucketOf(objects), 'items'))).table();
  assertSameBits(await remote.bag([3]), first.table.bag([3]));
  objects.items = { etag: 'two', bytes: second.bytes };
  await assert.rejects(remote.bag([3, 900, 1800]), embagError('CHANGED', 'replaced'));
  assertSameBits(await remote.bag([3, 900, 1800]), second.table.bag([3, 900, 1800]));
});

test("only R2's passing errors are retried", async () => {
  for (const [code, expected] of [
    [10001, 2],
    [10043, 2],
    [10003, 1],
  ]) {
    let tries = 0;
    async function get() {
      tries++;
      throw new Error(`get: it failed (${code})`);
    }
    await assert.rejects(open(r2Reader({ get }, 'items'), { retries: 1 }), embagError('IO', `(${code})`));
    assert.equal(tries, expected);
  }
});

test('a missing binding, key or object is named', async () => {
  refuses(() => r2Reader(undefined, 'items'), 'ARGUMENT', 'an R2 binding');
  refuses(() => r2Reader(bucketOf({})), 'ARGUMENT', 'key must be');
  await assert.rejects(open(r2Reader(bucketOf({}), 'items')), embagError('IO', 'no object "items"'));
});
