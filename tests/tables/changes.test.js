import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { fromPacked, load, Model, quantize, save, saveStream } from 'embag';
import { compile } from 'embag/ops';
import fc from 'fast-check';
import { tablesModule } from '../../js/tables/kernels.js';
import { storeOf } from '../../js/tables/table.js';
import { REQUEST, SCORES, smallRanker } from '../graphs/support.js';
import { embagError, refuses } from '../support/errors.js';
import { check, seeds } from '../support/properties.js';
import { seeded } from '../support/random.js';
import { ALL_BITS, rowBytes } from '../support/reference.js';
import { parseFile } from '../support/safetensors.js';

/** What a table should hold: for each id, its packed row or none, and its label or none. Ids may share a row. */
class Expected {
  constructor(format, rows, labels) {
    Object.assign(this, { format, rows, labels });
  }

  /** A table made from nothing but that. */
  afresh() {
    const stored = [...new Set(this.rows.filter(Boolean))];
    const mapping = this.rows.map((row) => stored.indexOf(row));
    return fromPacked(Buffer.concat(stored), { ...this.format, mapping });
  }

  assertHeldBy(table, random) {
    const fresh = this.afresh();
    assert.deepEqual([table.rows, table.unpack()], [this.rows.length, fresh.unpack()]);
    if (storeOf(table).changes > 0) assert.equal(table.byteLength, fresh.byteLength);
    const [query, ids] = [random.normals(table.dim), random.ids(table.rows && 12, table.rows)];
    assert.deepEqual(table.bag(ids, { mode: 'max' }), fresh.bag(ids, { mode: 'max' }));
    for (const metric of ['dot', 'cosine'])
      assert.deepEqual(table.topK(query, 3, { metric }), fresh.topK(query, 3, { metric }));
    if (!this.labels) return;
    assert.deepEqual(
      table.labelsOf([...this.labels.keys()]),
      this.labels.map((label) => `${label ?? ''}`),
    );
    const numbers = this.labels.map(Number);
    for (let label = 0; label < 40; label++) {
      const holders = [...numbers.keys()].filter((id) => numbers[id] === label);
      if (holders.length > 1) refuses(() => table.idsOf([label]), 'NAME', 'ambiguous');
      else assert.deepEqual([...table.idsOf([label], { missing: 'skip' })], holders);
    }
    fresh.dispose();
  }
}

test('after any sequence of changes, a table is as one made afresh', async () => {
  const steps = fc.array(fc.constantFrom('set', 'set', 'add', 'add', 'remove', 'remove', 'reload', 'pack', 'fail'), {
    minLength: 5,
    maxLength: 25,
  });
  const property = async (seed, bits, asLabel, isMapped, sequence) => {
    const random = seeded(seed);
    const format = { bits, dim: 1 + random.below(37) };
    const labelsFor = (count) => asLabel && Array.from(random.ids(count, 40), asLabel);
    function draw(count, range) {
      const values = random.rows(count, format.dim, 2);
      const packed = quantize(values, { ...format, range }).packed();
      const size = rowBytes(bits, format.dim);
      return { values, rows: Array.from({ length: count }, (_, i) => packed.slice(i * size, (i + 1) * size)) };
    }
    const { rows } = draw(random.below(12));
    const mapping = isMapped ? random.ids(2 + random.below(30), rows.length + 1).map((row) => row - 1) : undefined;
    const initial = mapping ? Array.from(mapping, (row) => rows[row]) : rows;
    const expected = new Expected(format, initial, labelsFor(initial.length));
    let table = fromPacked(Buffer.concat(rows), { ...format, mapping, labels: expected.labels });

    for (const step of sequence) {
      const isSettable = (id) => step === 'remove' || !expected.labels || expected.labels[id] !== undefined;
      const ids = random.ids(table.rows && random.below(6), table.rows).filter(isSettable);
      const range = random.below(4) ? undefined : 'mse';
      const drawn = draw(step === 'add' ? random.below(20) : ids.length, range);
      const held = new Set(expected.labels?.map(Number));
      const unused = [...Array(600).keys()].filter((label) => !held.has(label));
      const labels = asLabel && unused.slice(0, drawn.rows.length).map(asLabel);
      if (step === 'set') {
        table.set(ids, drawn.values, { range });
        for (const [i, id] of ids.entries()) expected.rows[id] = drawn.rows[i];
      } else if (step === 'add') {
        const first = table.rows;
        assert.deepEqual(
          [...table.add(drawn.values, { labels, range })],
          drawn.rows.map((_, i) => first + i),
        );
        expected.rows.push(...drawn.rows);
        expected.labels?.push(...labels);
      } else if (step === 'remove') {
        table.remove(ids);
        for (const id of ids) for (const list of [expected.rows, expected.labels ?? []]) list[id] = undefined;
      } else if (step === 'reload') {
        table = (await load(save({ table }))).table();
      } else if (step === 'pack') {
        assert.deepEqual(fromPacked(table.packed(), { ...format, mapping: table.mapping() }).unpack(), table.unpack());
      } else if (ids.length > 0) {
        refuses(() => table.set(ids, drawn.values.with(-1, Number.NaN)), 'NOT_FINITE');
        refuses(() => table.add(drawn.values.with(-1, Number.NaN), { labels }), 'NOT_FINITE');
        refuses(() => table.set(ids.with(-1, table.rows), drawn.values), 'ID');
        refuses(() => table.remove(ids.with(-1, -1)), 'ID');
      }
      expected.assertHeldBy(table, random);
    }
  };
  const labelKinds = fc.constantFrom(
    undefined,
    (label) => label,
    (label) => `${label}`,
  );
  await check(fc.asyncProperty(seeds, fc.constantFrom(...ALL_BITS), labelKinds, fc.boolean(), steps, property), 250);
});

describe('a change', () => {
  test('is seen by a search that skips rows by the norms that it knew', () => {
    const random = seeded(1);
    const table = quantize(random.rows(5000, 8), { dim: 8 });
    const query = random.normals(8);
    table.set([4000], new Float32Array(8));
    for (let i = 0; i < 9; i++) table.topK(query, 1);
    table.set(
      [4000],
      query.map((value) => 100 * value),
    );
    const [added] = table.add(query.map((value) => 50 * value));
    assert.deepEqual([...table.topK(query, 2).ids], [4000, added]);
  });

  test('is seen by every model that holds the table, also once it has moved', () => {
    const [items, users] = [quantize([[1]], { bits: 32 }), quantize([[5]], { bits: 32 })];
    const models = [new Model({ items, users }), new Model({ items })];
    const last = (model) =>
      model.bag({ keys: ['items', 'users'], values: [items.rows - 1, 0], lengths: [1, 1] }).values[0];
    assert.deepEqual(models.map(last), [1, 1]);
    items.add(new Float32Array(3_000_000).fill(2));
    assert.deepEqual(models.map(last), [2, 2]);
  });

  test('is seen by a compiled graph', () => {
    const model = smallRanker();
    const [ranker, films] = [compile(model), model.table()];
    assert.deepEqual(ranker.run(REQUEST).output, SCORES);
    const ask = (id) => ranker.run({ price: [0], sparse: { seen: [[]], item: [[id]] } }).output[0];
    refuses(() => ask(100), 'ID');
    films.add(new Float32Array(2_000_000).fill(3));
    films.set([7], [[70, 0]]);
    films.remove([8]);
    assert.deepEqual([7, 8, 9, 1_000_099].map(ask), [70, 0, 9, 3]);
  });

  test('is seen by a graph that takes ids in a tensor and scores the whole table', () => {
    const table = quantize([[2], [3]], { bits: 32 });
    const nodes = [
      { op: 'embedding', input: 'id', table: 'table' },
      { op: 'scores', name: 'y', table: 'table' },
    ];
    const graph = compile(
      new Model({ table }, { graph: { inputs: { id: { shape: [null], dtype: 'int64' } }, nodes, outputs: ['y'] } }),
    );
    assert.deepEqual([...graph.run({ id: [1] }).y], [6, 9]);
    table.add([[5]]);
    assert.deepEqual(
      [[...graph.run({ id: [2] }).y], graph.shapes.y],
      [
        [10, 15, 25],
        [null, 3],
      ],
    );
    graph.dispose();
    table.add([[5]]);
    refuses(() => graph.run({ id: [2] }), 'DISPOSED');
  });

  test('leaves alone a table that was pruned from this one', () => {
    const table = quantize([[1], [2]], { bits: 32, labels: ['a', 'b'] });
    const pruned = table.prune([0]);
    table.remove([0]);
    table.dispose();
    assert.deepEqual(
      [[...pruned.unpack()], [...pruned.idsOf(['a', 'b'])]],
      [
        [1, 0],
        [0, 1],
      ],
    );
  });

  test('ends a stream that is saving the table', async () => {
    const table = quantize(new Float32Array(1e6), { dim: 1, bits: 32 });
    const reader = saveStream({ table }).getReader();
    await reader.read();
    table.set([0], [1]);
    await assert.rejects(
      async () => {
        while (!(await reader.read()).done);
      },
      embagError('CHANGED', '"table"'),
    );
  });

  test('that is refused or empty leaves such a stream alone, as does another save', async () => {
    const table = quantize(
      new Float32Array(1e6).map((_, i) => i),
      { dim: 1, bits: 32, labels: new Int32Array(1e6).map((_, i) => i) },
    );
    table.remove([5]);
    const stream = saveStream({ table });
    refuses(() => table.add([1]), 'OPTION', 'needs them');
    table.remove([]);
    const file = save({ table });
    assert.ok(Buffer.from(await new Response(stream).arrayBuffer()).equals(file));
  });

  test('checks its arguments', () => {
    const table = quantize([[1, 2]], { bits: 4 });
    refuses(() => table.add([1, 2], { labels: ['a'] }), 'OPTION', 'no labels');
    refuses(() => quantize([[1]], { labels: ['a'] }).add([1, 2], { labels: ['b'] }), 'ARGUMENT', '2 rows', 'got 1');
    refuses(() => table.add([1, 2, 3]), 'ARGUMENT', 'rows', 'multiple of 2');
    refuses(() => table.add([[1, 2], [3]]), 'ARGUMENT', 'row 1 of rows');
    refuses(() => table.set([0, 0], [1, 2]), 'ARGUMENT', '2, one for each id');
    refuses(() => table.set([0], [0, 1e9]), 'NOT_FINITE', 'overflows');
    refuses(() => table.set([0], [1, 2], { range: 'best' }), 'OPTION', 'range');
    assert.throws(() => Object.assign(table, { rows: 5 }), TypeError);
    Object.freeze(table).add([3, 4]);
    assert.equal({ ...table }.rows, 2);
    const disposing = Object.defineProperty([1, 2], 1, { get: () => table.dispose() ?? 2 });
    refuses(() => table.add(disposing), 'DISPOSED');
  });
});

test('what was removed is not in the file', () => {
  for (const labels of [
    ['kept', 'secret'],
    [1n, 0x746572636573n],
  ]) {
    const table = quantize([1, 123456], { dim: 1, bits: 32, labels });
    const holds = (part) => Buffer.from(save({ table })).includes(part);
    const parts = ['secret', Buffer.from(Float32Array.of(123456).buffer)];
    assert.deepEqual(parts.map(holds), [true, true]);
    table.remove([1]);
    assert.deepEqual(parts.map(holds), [false, false]);
  }
  const table = quantize([1, 2, 3], { dim: 1, labels: ['a', 'of a telling length', 'b'] });
  table.remove([1]);
  assert.equal(`${Buffer.from(parseFile(save({ table })).data('table.labels'))}`, '["a","","b"]');
});

test('single changes copy no more than a few times the table in all, and what they free is used again', () => {
  const table = quantize([], { dim: 4, labels: [] });
  const store = storeOf(table);
  const blocks = new Set();
  for (let id = 0; id < 20_000; id++) {
    table.add([id, 1, 2, 3], { labels: [`item ${id}`] });
    if (id >= 100) table.remove([id - 100]);
    blocks.add(store.block).add(store.labels.block);
  }
  const allocated = [...blocks].reduce((sum, { size }) => sum + size, 0);
  assert.ok(allocated < 10 * (store.block.size + store.labels.block.size), `${allocated} bytes`);
  assert.ok(store.storedRows < 5000, `${store.storedRows} stored rows`);
  assert.deepEqual(
    [table.byteLength, table.idsOf(['item 19999', 'item 5'], { missing: 'skip' })],
    [1200, Int32Array.of(19_999)],
  );
});

test('a label may leave and come back, with no new index', (t) => {
  const table = quantize(new Float32Array(8000), { dim: 1, labels: Int32Array.from(Array(8000).keys()) });
  table.idsOf([]);
  const calls = t.mock.method(storeOf(table).labels.block.arena.instanceOf(tablesModule), 'call');
  for (let turn = 0; turn < 300; turn++) {
    table.remove(table.idsOf([7]));
    assert.deepEqual(table.add([0], { labels: [7] }), table.idsOf([7]));
  }
  const firsts = calls.mock.calls
    .filter((call) => call.arguments[0] === 'indexLabels')
    .map((call) => call.arguments[2].first);
  assert.deepEqual([firsts.length, firsts.includes(0)], [300, false]);
});
