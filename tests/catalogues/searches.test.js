// Labels in place of ids, fields and filters, in every form of a catalogue.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { quantize, save } from 'embag';
import { open, openIndex } from 'embag/remote';
import { buildIndex } from 'embag/search';
import fc from 'fast-check';
import { rangeReply, recording } from '../remote/support.js';
import { embagError, refuses } from '../support/errors.js';
import { withoutThreads } from '../support/needs.js';
import { check, seeds } from '../support/properties.js';
import { seeded, times } from '../support/random.js';
import { parseFile } from '../support/safetensors.js';
import { serve } from '../support/server.js';
import { FORMS } from './forms.js';
import { best, itemAt, NAMES, passes, pick, randomAtMost, randomFields, randomWhere } from './reference.js';

const DIM = 8;
const QUERY = seeded(2).normals(DIM);
const rejects = (action, ...expected) => assert.rejects(async () => action(), embagError(...expected));

for (const [form, make] of Object.entries(FORMS)) {
  /** Its labels are numbers, and none is its own id. A remote table ranks only candidates. */
  async function sample(rows) {
    const labels = times(rows, (id) => (id + 1) % rows);
    const fields = randomFields(seeded(3), rows);
    const [items, loaded = items] = await make(seeded(1).rows(rows, DIM), { dim: DIM, labels, fields });
    return { items, loaded, labels, fields, all: form === 'a remote table' ? { candidates: labels } : {} };
  }

  describe(form, { skip: form.includes('shared') && withoutThreads() }, () => {
    test('topK is a plain scan of the rows that pass', async () => {
      // More than one piece of the filter's kernel, for the forms that are quick.
      const rows = form.includes('remote') ? 501 : 8301;
      const { items, loaded, labels, fields, all } = await sample(rows);
      const held = times(rows, (id) => itemAt(fields, id));
      const property = async (seed) => {
        const random = seeded(seed);
        const query = random.normals(DIM);
        const k = pick(random, [0, 1, 10, 40]);
        const options = { where: randomWhere(random), atMost: random.below(2) ? randomAtMost(random) : undefined };
        const bias = random.below(3) ? undefined : 'boost';
        const mask = random.below(4) ? undefined : new Uint8Array(rows).map(() => 128 * random.below(2));
        const chosen = random.below(4) ? undefined : random.ids(pick(random, [30, 9000]), rows);
        const excluded = random.ids(random.below(50), rows);

        const scores = loaded.scores(query).map((score, id) => score + ((bias && fields.boost[id]) ?? 0));
        const ids = [...new Set(chosen ?? scores.keys())].filter((id) => mask?.[id] !== 0 && !excluded.includes(id));
        const keysOf = (some) => ({ labels: Array.from(some, (id) => labels[id]) });
        const found = await items.topK(query, k, {
          ...all,
          ...options,
          ...(chosen && { candidates: keysOf(chosen) }),
          exclude: keysOf(excluded),
          bias,
          mask,
          probes: items.lists && Infinity,
        });
        const scored = ids.map((id) => ({ id, score: scores[id], item: held[id] }));
        assert.deepEqual(found, best(scored, k, options));
      };
      await check(fc.asyncProperty(seeds, property), 60);
    });

    test('fields come back as they were given', async () => {
      const { items, fields } = await sample(200);
      assert.deepEqual(items.fieldNames, NAMES);
      assert.deepEqual(await items.fieldsOf([...Array(200).keys()]), fields);
      assert.deepEqual(await items.fieldsOf({ labels: ['8', 1n] }, ['tags']), {
        tags: [fields.tags[7], fields.tags[0]],
      });
      await rejects(() => items.fieldsOf([0], ['toString']), 'NAME', '"toString"', '"price"');
      await rejects(() => items.fieldsOf([200]), 'ID', 'ids[0]');
    });

    test('labels stand wherever ids do', async () => {
      const { items, all } = await sample(20);
      const gone = { labels: [3, 'gone', 5], missing: 'skip' };
      assert.deepEqual([...(await items.idsOf(gone.labels, { missing: -1 }))], [2, -1, 4]);
      assert.deepEqual(await items.labelsOf(gone), ['3', '5']);
      const left = await items.topK(QUERY, 20, { ...all, exclude: gone });
      assert.deepEqual([left.ids.length, left.ids.includes(2), left.ids.includes(3)], [18, false, true]);
      await rejects(
        () => items.topK(QUERY, 1, { candidates: { labels: [3, 'gone'] } }),
        'NAME',
        'candidates.labels[1]',
      );
      await rejects(() => items.topK(QUERY, 1, { candidates: { labels: [[3]] } }), 'ARGUMENT', 'flat');
      await rejects(() => items.labelsOf({ labels: [3], mising: 'skip' }), 'OPTION', '"mising"');
      await rejects(() => items.fieldsOf(gone), 'OPTION', 'out of step');
      if (form === 'a remote index') return;

      assert.deepEqual(await items.bag(gone), await items.bag([2, 4]));
      assert.deepEqual(await items.bag({ ...gone, labels: [['gone'], gone.labels] }), await items.bag([[], [2, 4]]));
      for (const options of [{ weights: [1, 2, 3] }, { offsets: [0, 2] }, { lengths: [1, 2] }]) {
        assert.deepEqual(await items.bag({ ...gone, missing: 9 }, options), await items.bag([2, 9, 4], options));
        await rejects(() => items.bag(gone, options), 'OPTION', 'out of step');
      }
      assert.deepEqual(await items.gather({ labels: Int32Array.of(5, 3) }), await items.gather([4, 2]));
      const bias = new Float32Array(20).map((_, id) => id);
      assert.deepEqual(
        await items.scores(QUERY, { ids: { labels: [5, 3] }, bias }),
        await items.scores(QUERY, { ids: [4, 2], bias }),
      );
      await rejects(() => items.gather(gone), 'OPTION', 'out of step');
      await rejects(() => items.scores(QUERY, { ids: gone }), 'OPTION', 'out of step');
    });

    test('a filter that cannot be meant is named', async () => {
      const { items, all } = await sample(20);
      for (const [options, ...expected] of [
        [{ where: { colour: 'red' } }, 'NAME', 'where', '"colour"', '"brand"'],
        [{ where: { $or: [{}, { colour: 'red' }] } }, 'NAME', '"colour"'],
        [{ where: { price: { $like: 1 } } }, 'ARGUMENT', '"$like"', '$gte'],
        [{ where: { $not: {} } }, 'ARGUMENT', '"$not"'],
        [{ where: { price: '5' } }, 'ARGUMENT', 'where["price"] has "5"', 'numbers'],
        [{ where: { price: { $lt: '5' } } }, 'ARGUMENT', 'where["price"].$lt', 'a number'],
        [{ where: { price: { $gt: null } } }, 'ARGUMENT', 'a number'],
        [{ where: { price: Number.NaN } }, 'ARGUMENT', 'NaN'],
        [{ where: { price: {} } }, 'ARGUMENT', 'an operator'],
        [{ where: { brand: undefined } }, 'ARGUMENT', 'undefined'],
        [{ where: { brand: { $gt: 1 } } }, 'ARGUMENT', 'compares numbers', 'strings'],
        [{ where: { tags: ['a', 'b'] } }, 'ARGUMENT', 'use $in'],
        [{ where: { inStock: { $in: [true, 1] } } }, 'ARGUMENT', 'has 1', 'booleans'],
        [{ where: { $and: {} } }, 'ARGUMENT', 'an array'],
        [{ where: 'price < 5' }, 'ARGUMENT', 'where must be'],
        [{ atMost: { tags: 1 } }, 'ARGUMENT', '"tags" holds lists'],
        [{ atMost: { brand: 1.5 } }, 'ARGUMENT', 'atMost["brand"]'],
        [{ atMost: { colour: 1 } }, 'NAME', 'atMost'],
        [{ bias: 'brand' }, 'ARGUMENT', 'bias needs numbers'],
        [{ bias: 'colour' }, 'NAME', 'bias'],
        [{ where: { inStock: true }, mask: new Uint8Array(3) }, 'ARGUMENT', 'mask'],
      ]) {
        await rejects(() => items.topK(QUERY, 3, { ...all, ...options }), ...expected);
      }
    });

    test('with no rows, it knows no labels or fields and finds nothing', async () => {
      const seen = { labels: ['a'], missing: 'skip' };
      const options = { where: { price: { $lt: 5 } }, atMost: { brand: 1 }, bias: 'boost', exclude: seen };
      for (const labels of [[], undefined]) {
        const [items] = await make([], { dim: DIM, labels });
        assert.equal((await items.topK(QUERY, 3, { ...options, candidates: [] })).ids.length, 0);
        assert.deepEqual([await items.fieldsOf([], ['price']), await items.labelsOf(seen)], [{ price: [] }, []]);
        if (items.scores) assert.equal((await items.scores(QUERY, { ids: [], bias: 'boost' })).length, 0);
        await rejects(() => items.topK(QUERY, 3, { where: { price: { $like: 5 } }, candidates: [] }), 'ARGUMENT');
      }
    });
  });
}

test('a where is refused past its limits, and answered at them', () => {
  const items = quantize([1, 2], { dim: 1, fields: { n: [1, 2] } });
  const nested = (depth) => (depth === 1 ? { n: 1 } : { $or: [nested(depth - 1)] });
  const loop = {};
  loop.$and = [loop];
  const many = (count) => ({ n: { $in: times(count, (i) => -i + 1) } });
  const wide = (count) => ({ $or: times(count, () => ({ n: 1 })) });
  for (const where of [nested(32), many(65_536), wide(1024)])
    assert.deepEqual([...items.topK([1], 2, { where }).ids], [0]);
  const huge = [{ n: { $in: Array(2 ** 31) } }, { $and: Array(2 ** 31).fill({}, 0, 5000) }];
  for (const where of [nested(33), loop, many(65_537), wide(2100), ...huge]) {
    refuses(() => items.topK([1], 2, { where }), 'LIMIT', 'where');
  }
});

test('atMost goes as far down the ranking as it must', () => {
  // Each brand's rows all beat the next brand's.
  const rows = Float32Array.from({ length: 20_000 }, (_, id) => -id);
  const items = quantize(rows, {
    dim: 1,
    bits: 32,
    fields: { brand: times(20_000, (id) => `${Math.floor(id / 1000)}`) },
  });
  const expected = times(40, (i) => 1000 * (i >> 1) + (i % 2));
  for (const k of [5, 40, Infinity]) {
    assert.deepEqual([...items.topK([1], k, { atMost: { brand: 2 } }).ids], expected.slice(0, k));
  }
});

test("an index's default search keeps to the filter and the quota, and finds the best", async () => {
  const random = seeded(4);
  const [rows, dim] = [20_000, 32];
  const fields = randomFields(random, rows, ['price', 'brand', '__proto__']);
  const index = await buildIndex(random.rows(rows, dim), { dim, fields });
  let hits = 0;
  for (let turn = 0; turn < 20; turn++) {
    const query = random.normals(dim);
    const options = { where: { price: { $lt: 1 + turn } }, atMost: { brand: 2 } };
    const { ids } = index.topK(query, 10, options);
    const brands = index.fieldsOf(ids).brand.filter((brand) => brand !== null);
    assert.ok(ids.length === 10 && ids.every((id) => passes(itemAt(fields, id), options.where)));
    assert.ok(brands.every((brand) => brands.filter((other) => other === brand).length <= 2));
    hits += index.topK(query, 10, { ...options, probes: Infinity }).ids.filter((id) => ids.includes(id)).length;
  }
  assert.ok(hits >= 190, `${hits} of 200`);
});

test('a remote file reads a field when it is first needed, and once', async () => {
  const fields = randomFields(seeded(1), 5000);
  const file = (await buildIndex(seeded(1).rows(5000, DIM), { dim: DIM, fields })).save();
  const source = recording(file);
  const index = await openIndex(source, { cacheBytes: 0 });
  const { header, start } = parseFile(file);
  const readsOf = (name) => source.reads.filter(([at]) => at === start + header[name].data_offsets[0]).length;
  const search = (price) => index.topK(QUERY, 3, { where: { price } });
  assert.equal(readsOf('rows.fields.price'), 0);
  await Promise.all([search(1), search(2)]);
  await search(3);
  assert.deepEqual([readsOf('rows.fields.price'), readsOf('rows.fields.brand')], [1, 0]);
});

test('a damaged field of a remote file is not kept, so a repaired one is found', async () => {
  const file = save({ items: quantize([1], { dim: 1, fields: { inStock: [true] } }) });
  const { header, start } = parseFile(file);
  const cell = start + header['items.fields.inStock'].data_offsets[0];
  const items = (await open(recording(file))).table();
  file[cell] = 7;
  await rejects(() => items.fieldsOf([0]), 'FORMAT', 'booleans');
  file[cell] = 1;
  assert.deepEqual(await items.fieldsOf([0]), { inStock: [true] });
});

test('a remote call finds its labels, its fields and its rows in one version of the file', async (t) => {
  const fileOf = (labels, rows, price) => save({ items: quantize(rows, { dim: 1, labels, fields: { price } }) });
  const versions = [fileOf(['a', 'b'], [1, 2], [10, 20]), fileOf(['b', 'a'], [4, 3], [40, 30])];
  const answers = new Set();
  // The file is replaced before each of the call's requests in turn.
  let [requests, replacedAt] = [0, Infinity];
  const { url, close } = await serve((request, response) => {
    const version = Number(++requests > replacedAt);
    const { status, headers, body } = rangeReply(versions[version], request.headers.range, `"${version}"`);
    response.writeHead(status, headers).end(body);
  });
  t.after(close);
  for (let turn = 0; turn < 12; turn++) {
    replacedAt = Infinity;
    const items = (await open(url, { cacheBytes: 0 })).table();
    replacedAt = requests + turn;
    const call = async () => (await items.scores([1], { ids: { labels: ['a'] }, bias: 'price' }))[0];
    answers.add(await call().catch((error) => embagError('CHANGED')(error) && call()));
  }
  assert.deepEqual([...answers], [33, 11]);
});
