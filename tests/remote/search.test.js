// A remote index.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { quantize, save } from 'embag';
import { EmbagError, open, openIndex } from 'embag/remote';
import { buildIndex } from 'embag/search';
import fc from 'fast-check';
import { topics } from '../search/families.js';
import { embagError } from '../support/errors.js';
import { check, seeds } from '../support/properties.js';
import { seeded } from '../support/random.js';
import { parseFile } from '../support/safetensors.js';
import { serve } from '../support/server.js';
import { ranges, readsDuring, recording, sample } from './support.js';

const DIM = 48;
const labels = Array.from({ length: 20_000 }, (_, i) => `item ${i}`);
const vectors = topics(seeded(1), labels.length, DIM);
const index = await buildIndex(vectors.rows, { dim: DIM, labels, remote: true });
const file = index.save();
const QUERY = vectors.query();

test('a search that scores every row gives the bits of the loaded index', () =>
  check(
    fc.asyncProperty(seeds, async (seed) => {
      const random = seeded(seed);
      const choose = (list) => list[random.below(list.length)];
      const [rows, dim] = [choose([1, 2, 30, 900]), 1 + random.below(70)];
      const vectors = random.rows(rows, dim, 1);
      const loaded = await buildIndex(vectors, {
        dim,
        bits: choose([8, 4, 2]),
        metric: choose(['dot', 'cosine']),
        remote: choose([true, false]),
      });
      loaded.remove(random.ids(choose([0, 1, rows >> 1]), rows));
      const remote = await openIndex(recording(loaded.save()), { cacheBytes: choose([0, 5000, undefined]) });
      const { byteLength: _, ...fields } = loaded;
      assert.deepEqual({ ...remote }, fields);
      for (let i = 0; i < 4; i++) {
        const [query, k] = [random.normals(dim), choose([0, 1, 10, 200, Infinity])];
        const options = {
          probes: choose([undefined, Infinity]),
          exclude: choose([undefined, random.ids(5, rows)]),
          mask: choose([undefined, Uint8Array.from({ length: rows }, () => random.below(10) === 0)]),
          bias: choose([undefined, random.normals(rows)]),
          candidates: choose([undefined, undefined, random.ids(20, rows)]),
          minScore: choose([undefined, 0]),
          rerank: choose([undefined, quantize(vectors, { dim })]),
        };
        assert.deepEqual(await remote.topK(query, k, options), loaded.topK(query, k, options));
      }
    }),
    60,
  ));

/** Makes a source's reads wait until `answer()`. `started` settles once they have had time to begin. */
function hold(source) {
  const { read } = source;
  const answered = new Promise((resolve) => (source.answer = resolve));
  source.started = new Promise((resolve) => setTimeout(resolve));
  source.read = (...range) => {
    const bytes = read.apply(source, range);
    return answered.then(() => bytes);
  };
}

test('a search that takes several rounds ends where the loaded one does, and gives no row twice', async () => {
  const remote = await openIndex(recording(file), { cacheBytes: 0 });
  const mask = Uint8Array.from(vectors.topics, (topic) => topic % 3);
  const bias = seeded(5).normals(labels.length);
  for (const [k, options] of [[10], [700], [50, { mask }], [50, { bias }], [17_000], [5000, { probes: 1 }]]) {
    const query = vectors.query();
    const { ids, scores } = await remote.topK(query, k, options);
    assert.deepEqual([new Set(ids).size, scores], [k, index.scores(query, { ids, bias: options?.bias })]);
    const loaded = new Set(index.topK(query, k, options).ids);
    assert.ok(ids.filter((id) => loaded.has(id)).length >= 0.98 * k);
  }
});

test('it reranks on a remote table, unless that has other labels', async () => {
  const remote = await openIndex(recording(file));
  const finer = (labels) => quantize(vectors.rows, { dim: DIM, labels });
  const opened = async (table) => (await open(recording(save({ table })))).table();
  const expected = index.topK(QUERY, 5, { rerank: finer(labels) });
  for (const rerank of [finer(labels), await opened(finer(labels)), await opened(finer())]) {
    for (const signal of [undefined, new AbortController().signal]) {
      assert.deepEqual(await remote.topK(QUERY, 5, { rerank, signal }), expected);
    }
  }
  const reversed = finer(labels.toReversed());
  for (const rerank of [reversed, await opened(reversed)]) {
    await assert.rejects(remote.topK(QUERY, 5, { rerank }), embagError('ARGUMENT', "the index's labels"));
  }
  await assert.rejects(remote.topK(QUERY, 5, { rerank: {} }), embagError('ARGUMENT', 'rerank must be a Table'));
});

test('a search makes at most one read for each list, all at once, and none once they are cached', async () => {
  const source = recording(file);
  const remote = await openIndex(source);
  assert.ok(source.reads.reduce((sum, [, length]) => sum + length, 0) < file.length / 10);
  let atOnce;
  hold(source);
  const reads = await readsDuring(source, async () => {
    const found = remote.topK(QUERY, 10, { probes: 40 });
    await source.started;
    atOnce = source.reads.length;
    source.answer();
    assert.deepEqual(await found, index.topK(QUERY, 10, { probes: 40 }));
  });
  assert.ok(reads.length > 10 && reads.length <= 40 && atOnce === reads.length, `${atOnce} of ${reads.length}`);
  assert.deepEqual(await readsDuring(source, () => remote.topK(QUERY, 10, { probes: 40 })), []);
});

test('it has labels, copies its inputs, names bad ones, and can be disposed of', async () => {
  const remote = await openIndex(new Blob([file]));
  assert.deepEqual([[...(await remote.idsOf(['item 77']))], await remote.labelsOf([5])], [[77], ['item 5']]);
  const [query, mask] = [QUERY.slice(), new Uint8Array(index.rows).fill(1, 5000)];
  const [expected, found] = [index, remote].map((each) => each.topK(query, 5, { mask }));
  for (const array of [query, mask]) array.reverse();
  assert.deepEqual(await found, expected);

  for (const call of [
    [[1], 1],
    [QUERY, -1],
    [QUERY, 1, { probes: 0 }],
    [QUERY, 1, { exclude: [20_000] }],
    [QUERY, 1, { mask: new Uint8Array(2) }],
    [QUERY.map(() => Number.NaN), 1],
  ]) {
    const { code, message } = await (async () => index.topK(...call))().catch((error) => error);
    await assert.rejects(remote.topK(...call), { code, message });
  }
  await assert.rejects(openIndex(recording(sample(1).bytes)), embagError('FORMAT', 'no index'));
  await assert.rejects(openIndex(recording(file), { tables: [] }), embagError('OPTION', 'openIndex'));
  remote.dispose();
  await assert.rejects(remote.topK(QUERY, 1), embagError('DISPOSED'));
});

test('it follows a file that is replaced by one of another shape', async (t) => {
  const other = await buildIndex(seeded(3).rows(500, 20), { dim: 20, bits: 8 });
  let handler = ranges(file);
  const server = await serve((...args) => handler(...args));
  t.after(server.close);
  const remote = await openIndex(server.url, { maxAge: 0 });
  const { ids } = await remote.topK(QUERY, 3);
  handler = ranges(other.save(), { etag: '"two"' });
  const query = QUERY.slice(0, 20);
  assert.deepEqual([await remote.topK(query, 3), remote.dim], [other.topK(query, 3), 20]);
  await assert.rejects(remote.labelsOf(ids), embagError('CHANGED'));
});

test('a damaged file gives ids within its range, or an error', async () => {
  const small = (await buildIndex(seeded(4).rows(60, 8), { dim: 8, lists: 3, remote: true })).save();
  const { start } = parseFile(small);
  const place = fc.oneof(fc.nat(small.length - 1), fc.integer({ min: start, max: small.length - 1 }));
  await check(
    fc.asyncProperty(
      fc.array(fc.noBias(fc.tuple(place, fc.nat(255))), { minLength: 1, maxLength: 3 }),
      async (edits) => {
        const damaged = small.slice();
        for (const [at, byte] of edits) damaged[at] = byte;
        const search = (remote) => remote.topK(QUERY.slice(0, 8), 60, { exclude: [1] });
        const found = await openIndex(recording(damaged))
          .then(search)
          .catch((error) => error);
        if (!(found instanceof EmbagError)) assert.ok(found.ids.every((id) => id >= 0 && id < 60));
      },
    ),
    1000,
  );
});

test('a bad id, factor or list in a tag is named by its row in the file', async () => {
  const { header, start } = parseFile(file);
  const [rows, rowBytes] = header.rows.shape;
  for (const [offset, value] of [
    [0, rows],
    [4, 0x7fc00000],
    [8, index.lists],
    [10, index.lists << 16],
  ]) {
    const damaged = file.slice();
    new DataView(damaged.buffer).setUint32(start + header.rows.data_offsets[0] + 777 * rowBytes + offset, value, true);
    const remote = await openIndex(recording(damaged));
    await assert.rejects(remote.topK(QUERY, 1, { probes: Infinity }), embagError('FORMAT', 'stored row 777'));
  }
});
