import assert from 'node:assert/strict';
import { after, before, describe, test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { load } from 'embag';
import { open, openIndex } from 'embag/remote';
import { buildIndex } from 'embag/search';
import { embagError } from '../support/errors.js';
import { seeded } from '../support/random.js';
import { startS3, withoutS3 } from './s3.js';
import { assertSameBits, sample } from './support.js';

describe('an S3 server', { skip: withoutS3() }, () => {
  const labels = Array.from({ length: 20_000 }, (_, i) => `user ${i}`);
  const versions = [1, 2].map((seed) => sample(seed, labels.length, 64, { labels }));
  const [first] = versions;
  let s3;
  let signed;
  before(async () => {
    s3 = await startS3();
    signed = { fetch: (url, init) => s3.client.fetch(url, init) };
  });
  after(() => s3?.kill());

  /** Four callers pool until `disturb` ends. It gives the version of each result, or the code of its error. */
  async function underLoad(remote, disturb) {
    const random = seeded(1);
    const outcomes = [];
    let isOver = false;
    async function call() {
      const ids = random.ids(5, labels.length);
      const versionOf = (pooled) => versions.findIndex(({ table }) => isDeepStrictEqual(table.bag(ids), pooled));
      outcomes.push(await remote.bag(ids).then(versionOf, ({ code }) => code));
    }
    const callers = Array.from({ length: 4 }, async () => {
      while (!isOver) await Promise.all([call(), sleep(10)]);
    });
    await disturb().finally(() => (isOver = true));
    await Promise.all(callers);
    await call();
    return outcomes;
  }

  test('serves labels, rows and an index by a presigned URL and by a signing fetch, and to nobody else', async () => {
    const index = await buildIndex(first.table);
    const urls = [await s3.put('table', first.bytes), await s3.put('index', index.save())];
    for (const [[tableUrl, indexUrl], options] of [
      [await Promise.all(urls.map((url) => s3.presign(url)))],
      [urls, signed],
    ]) {
      const remote = (await open(tableUrl, options)).table();
      const taste = await remote.bag(await remote.idsOf(['user 7', 'user 19999']));
      assertSameBits(taste, first.table.bag([7, 19_999]));
      assert.deepEqual(
        await (await openIndex(indexUrl, options)).topK(taste, 10, { probes: Infinity }),
        index.topK(taste, 10, { probes: Infinity }),
      );
    }
    assertSameBits((await load(await s3.presign(urls[0]))).table().bag([7]), first.table.bag([7]));
    await assert.rejects(open(urls[0]), embagError('HTTP', '403'));
    await assert.rejects(open(await s3.presign(`${s3.bucket}/absent`)), embagError('HTTP', '404', /^(?!.*Signature)/));
  });

  test('a file that is replaced under load gives whole versions, and at last the newest', async () => {
    const url = await s3.put('replaced', first.bytes);
    const remote = (await open(await s3.presign(url), { retries: 8 })).table();
    const outcomes = await underLoad(remote, async () => {
      for (const number of [1, 0, 1]) await sleep(200).then(() => s3.put('replaced', versions[number].bytes));
      await sleep(300);
    });
    assert.deepEqual(
      outcomes.filter((outcome) => ![0, 1, 'EMBAG_CHANGED'].includes(outcome)),
      [],
    );
    assert.deepEqual([outcomes.includes(0), outcomes.at(-1)], [true, 1]);
  });

  test('with enough retries, no call fails while the server is killed and started again', async () => {
    const url = await s3.put('restarted', first.bytes);
    const remote = (await open(url, { ...signed, retries: 30 })).table();
    const outcomes = await underLoad(remote, async () => {
      await sleep(200).then(s3.kill);
      s3.start();
      await s3.insist(url);
    });
    assert.deepEqual([...new Set(outcomes)], [0]);
  });
});
