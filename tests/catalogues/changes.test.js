// A catalogue that is kept by its labels, through any history of changes.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { load, quantize, save, saveStream } from 'embag';
import { buildIndex } from 'embag/search';
import fc from 'fast-check';
import { storeOf } from '../../js/tables/table.js';
import { embagError, refuses } from '../support/errors.js';
import { check, seeds } from '../support/properties.js';
import { seeded, times } from '../support/random.js';
import { assertClose, norm } from '../support/reference.js';
import { CHANGEABLE } from './forms.js';
import { best, itemAt, NAMES, pick, randomAtMost, randomFields, randomWhere } from './reference.js';

const DIM = 6;
const ROW = [1, 2, 3, 4, 5, 6];

const LABEL_KINDS = [(n) => `sku ${n}`, (n) => n - 20, (n) => 2n ** 63n + BigInt(n), (n) => (n % 97 ? n : `x${n}`)];

/** `held` maps each label to `{ row, item }`. */
function assertHolds(items, held, random) {
  const labels = [...held.keys()];
  const ids = items.idsOf(labels);
  assert.deepEqual(items.labelsOf(ids), labels);
  assert.deepEqual(items.labels?.filter(Boolean).sort() ?? [], labels.toSorted());
  const [rows, fields] = [items.gather(ids), items.fieldsOf(ids)];
  for (const [i, { row, item }] of [...held.values()].entries()) {
    assertClose(rows.subarray(i * DIM, (i + 1) * DIM), row, 0.05 * norm(Array.from(row)));
    for (const name of NAMES) assert.deepEqual(itemAt(fields, i).get(name) ?? null, item.get(name) ?? null);
  }

  const names = items.fieldNames;
  const query = random.normals(DIM);
  const options = { where: randomWhere(random, names), atMost: randomAtMost(random, names) };
  const bias = names.includes('boost') && random.below(2) ? 'boost' : undefined;
  const scores = items.scores(query, { ids });
  const scored = [...held.values()].map(({ item }, i) => ({
    id: ids[i],
    score: Math.fround(scores[i] + ((bias && item.get(bias)) ?? 0)),
    item,
  }));
  assert.deepEqual(items.topK(query, 15, { ...options, bias }), best(scored, 15, options));
}

for (const [kind, form] of Object.entries(CHANGEABLE)) {
  describe(kind, () => {
    const sample = () =>
      form.make([ROW, ROW, ROW], { labels: ['a', 'b', 'c'], fields: { price: [1, 2, 3], brand: ['x', 'y', null] } });

    test('after any history, it holds what a Map holds', async () => {
      async function property(seed) {
        const random = seeded(seed);
        const labelOf = pick(random, LABEL_KINDS);
        const most = pick(random, [4, 200]);
        let items = await form.make([], { dim: DIM, labels: pick(random, [[], undefined]) });
        const held = new Map();
        let mostHeld = 0;
        let added = 0;
        for (let step = 0; step < 60; step++) {
          const change = pick(random, ['upsert', 'upsert', 'upsert', 'add', 'set', 'setFields', 'remove', 'remove']);
          // The labels in use drift, so that ids are freed and taken again.
          let labels = times(random.below(most), () => labelOf(random.below(2 * most) + ((step * most) >> 3)));
          if (change === 'add') labels = [...new Set(labels)].filter((label) => !held.has(`${label}`));
          if (change.startsWith('set')) labels = labels.filter((label) => held.has(`${label}`));
          const rows = times(labels.length, () => random.normals(DIM));
          const names = change === 'set' ? [] : NAMES.filter(() => random.below(2));
          const fields = randomFields(random, labels.length, names);

          if (change === 'upsert') assert.deepEqual(items.upsert(labels, rows, { fields }), items.idsOf(labels));
          if (change === 'add') added += items.add(rows, { labels, fields }).length;
          if (change === 'set') items.set({ labels }, rows);
          if (change === 'setFields') items.setFields({ labels }, fields);
          if (change === 'remove') items.remove({ labels, missing: 'skip' });
          for (const [i, label] of labels.map(String).entries()) {
            const { row, item = [] } = held.get(label) ?? {};
            const next = {
              row: change === 'setFields' ? row : rows[i],
              item: new Map([...item, ...itemAt(fields, i)]),
            };
            if (change === 'remove') held.delete(label);
            else held.set(label, next);
          }
          mostHeld = Math.max(mostHeld, held.size);
          assert.ok(items.rows <= mostHeld + added);

          if (random.below(25) === 0) items = await form.load(form.save(items));
          if (random.below(25) === 0)
            items = items.lists ? await buildIndex(items) : items.prune({ labels: [...held.keys()] });
          if (random.below(6) === 0) assertHolds(items, held, random);
        }
        assertHolds(await form.load(form.save(items)), held, random);
      }
      await check(fc.asyncProperty(seeds, property), 12);
    });

    test('a call that fails changes nothing', async () => {
      const items = await sample();
      items.remove({ labels: ['b'] });
      const before = form.save(items);
      const fields = { brand: ['new', 'newer'], colour: ['red', 'blue'] };
      const upsert = (more, rows = [ROW, ROW]) => items.upsert(['a', 'd'], rows, { fields: { ...fields, ...more } });
      for (const [call, ...expected] of [
        [() => items.add([ROW, ROW], { labels: ['d', 'a'], fields }), 'NAME', 'labels[1], "a"', 'upsert'],
        [() => items.add([ROW, ROW], { labels: [7, '7'], fields }), 'NAME', 'twice', 'upsert'],
        [() => items.set([0, 1], [ROW, ROW]), 'ID', 'ids[1]', 'removed', 'upsert'],
        [() => items.setFields([0, 1], fields), 'ID', 'removed'],
        [() => items.set({ labels: ['a'], missing: 'skip' }, ROW), 'OPTION', 'out of step'],
        [() => items.setFields({ labels: ['a'], missing: 'skip' }, {}), 'OPTION', 'out of step'],
        [() => items.setFields([0]), 'ARGUMENT', 'fields'],
        [() => items.remove({ labels: ['a', 'b'] }), 'NAME', '"b"'],
        [() => items.upsert(['a'], [ROW, ROW]), 'ARGUMENT', 'one label for each'],
        [() => upsert({}, [ROW, ROW.with(2, Number.NaN)]), 'NOT_FINITE', 'row 1'],
        [() => upsert({ price: ['1', '2'] }), 'ARGUMENT', '"price" holds numbers, but got strings'],
        [() => upsert({ price: [1] }), 'ARGUMENT', 'length of field "price"'],
        [() => upsert({ price: 1 }), 'ARGUMENT', 'an array'],
        [() => upsert({ size: [1, 'L'] }), 'ARGUMENT', 'field "size"[1]', 'numbers'],
        [() => upsert({ size: [1, Number.NaN] }), 'ARGUMENT', 'NaN'],
        [() => upsert({ size: [1n, 2n ** 60n] }), 'ARGUMENT', '[1]'],
        [() => upsert({ size: [['a'], ['b', 1]] }), 'ARGUMENT', 'a list of strings'],
        [() => upsert({ sold: [new Date(), null] }), 'ARGUMENT', 'a Date'],
        [() => upsert({ $or: [1, 2] }), 'NAME', '$'],
        [() => upsert(Object.fromEntries(times(254, (i) => [`f${i}`, [1, 2]]))), 'LIMIT', '256'],
      ]) {
        refuses(call, ...expected);
        assert.deepEqual(form.save(items), before);
      }
    });

    test('a field gets its kind from its first value, and any array of numbers will do', async () => {
      const items = await sample();
      items.setFields([0], { sale: [undefined], left: undefined });
      assert.deepEqual(items.fieldNames, ['price', 'brand', 'sale']);
      const count = (where) => items.topK(ROW, 3, { where }).ids.length;
      assert.deepEqual([count({ sale: null }), count({ sale: 'x' }), count({ sale: { $gt: 0 } })], [3, 0, 0]);
      items.setFields([1, 2], { sale: BigInt64Array.of(5n, -6n), price: Float32Array.of(0.5, 0.1) });
      assert.deepEqual(items.fieldsOf([0, 1, 2], ['sale', 'price']), {
        sale: [null, 5, -6],
        price: [1, 0.5, Math.fround(0.1)],
      });
    });

    test('a field of lists that a change brings is null in the other rows', async () => {
      const items = await sample();
      const found = (where) => items.labelsOf(items.topK(ROW, 9, { where }).ids).sort();
      items.setFields({ labels: ['b'] }, { tags: [['sale']] });
      assert.deepEqual([found({ tags: null }), found({ tags: 'sale' })], [['a', 'c'], ['b']]);
      items.upsert(['d'], [ROW], { fields: { sizes: [['L']] } });
      assert.deepEqual(found({ tags: { $ne: null } }), ['b']);
      assert.deepEqual(found({ sizes: null }), ['a', 'b', 'c']);
    });

    test('a saved file has nothing of what was removed or replaced', async () => {
      const items = await sample();
      items.upsert(['secret 1', 'c'], [ROW, ROW], {
        fields: { brand: ['secret 2', 'secret 3'], tags: [['secret 4'], []] },
      });
      items.remove({ labels: ['secret 1'] });
      items.setFields({ labels: ['c'] }, { brand: ['z'] });
      assert.ok(!Buffer.from(form.save(items)).includes('secret'));
    });

    test('at a constant size, it keeps its ids, its file and its memory', async () => {
      const [live, batch] = [1000, 250];
      const random = seeded(1);
      const items = await form.make([], { dim: DIM });
      function upsert(first, count) {
        const labels = times(count, (i) => `sku ${1e6 + first + i}`);
        const fields = { url: labels.map((label) => `/${label}`), tags: labels.map((label) => [label, 'all']) };
        items.upsert(labels, random.rows(count, DIM), { fields });
      }
      /** Of a table's blocks. */
      function memory() {
        if (items.lists) return 0;
        const store = storeOf(items, 'items');
        const parts = [store, store.labels, ...[...store.fields.values()].flatMap((field) => [field, field.strings])];
        return parts.reduce((sum, { block }) => sum + block.size, 0);
      }
      upsert(0, live);
      const [fileAtFirst, memoryAtFirst] = [form.save(items).length, memory()];
      for (let first = 0; first < 40 * live; first += batch) {
        items.remove({ labels: times(batch, (i) => `sku ${1e6 + first + i}`) });
        upsert(live + first, batch);
        assert.ok(memory() <= 4 * memoryAtFirst);
      }
      assert.equal(items.rows, live);
      assert.ok(form.save(items).length < 1.1 * fileAtFirst);
    });
  });
}

test('upsert takes the lowest free ids, so an index and its table for rerank stay in step', async () => {
  const labels = times(600, (i) => `sku ${i}`);
  const rows = seeded(1).rows(600, DIM);
  const index = await buildIndex(rows, { dim: DIM, labels });
  let table = quantize(rows, { dim: DIM, labels });
  for (const removed of [
    [[9], [3, 500], [7]],
    [times(300, (i) => 599 - i), [2]],
  ]) {
    for (const ids of removed) for (const items of [index, table]) items.remove(ids);
    table = (await load(save({ table }))).table();
    const lowest = removed.flat().sort((a, b) => a - b);
    const added = lowest.map((id) => `new ${removed.length} ${id}`);
    for (const items of [index, table])
      assert.deepEqual([...items.upsert(added, rows.slice(0, added.length * DIM))], lowest);
    assert.equal(index.topK(ROW, 5, { rerank: table }).ids.length, 5);
  }
});

test('upsert never gives a label the padding id, nor an id that keeps its label', () => {
  const items = quantize([1, 2, 3], { dim: 1, labels: ['pad', 'a', 'b'], paddingIndex: 0 }).prune([0, 1]);
  for (let turn = 0; turn < 2; turn++) items.remove([0]);
  assert.deepEqual([...items.upsert(['c', 'b'], [4, 5])], [3, 2]);
  items.remove([0, 1, 1]);
  items.remove([1]);
  assert.deepEqual([...items.upsert(['d', 'e'], [6, 7])], [1, 4]);
  assert.deepEqual(items.labelsOf(items.topK([1], 9).ids), ['e', 'd', 'b', 'c']);
});

test('a label that several rows have is no key to upsert by, until only one has it', async () => {
  const items = (await load(save({ items: quantize([1, 2], { dim: 1, labels: ['a', 'a'] }) }))).table();
  refuses(() => items.upsert(['a'], [3]), 'NAME', 'ambiguous', 'rows 0, 1');
  refuses(() => items.add([3], { labels: ['a'] }), 'NAME', 'upsert');
  items.remove([0]);
  assert.deepEqual([...items.upsert(['a'], [3])], [1]);
  refuses(() => quantize([1], { dim: 1 }).upsert(['a'], [3]), 'NAME', 'upsert needs a table with labels');
});

test('a change of fields ends a stream that is saving them', async () => {
  const items = quantize([1], { dim: 1, labels: ['a'], fields: { n: [1] } });
  const stream = saveStream({ items });
  items.setFields([0], { n: [2] });
  await assert.rejects(new Response(stream).arrayBuffer(), embagError('CHANGED'));
});
