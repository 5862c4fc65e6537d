// Races this checkout against the commit in .cache/against, on the work of docs/performance.md.
import { seeded } from '../support/random.js';
import { race, timed, timedAsync } from './measure.js';
import { heading, report, wanted } from './report.js';
import { bagSets, floatRows, queries } from './workloads.js';

const importAll = async (root) => ({
  ...(await import(`${root}/js/index.js`)),
  ...(await import(`${root}/js/remote/index.js`)),
  ops: await import(`${root}/js/ops/index.js`),
});
const [ours, theirs] = [await importAll('../..'), await importAll('../../.cache/against')];

/** `prepare(embag)` gives the function to time. Inputs are made once, by `setUp`. */
async function compare(name, setUp, time = timed) {
  if (!wanted(name)) return;
  const prepare = setUp();
  report(name, await race({ embag: time(await prepare(ours)), before: time(await prepare(theirs)) }, 21), ['before']);
}

const inTurn = (items, use) => (turn) => use(items[turn % items.length]);
const BATCH = { rows: 1e4, dim: 64, bags: 512, shortest: 30, longest: 30, bits: 8 };
const ONE = { bags: 1, shortest: 20, longest: 20 };
const toLists = ({ ids, offsets }) =>
  Array.from(offsets, (start, i) => Array.from(ids.subarray(start, offsets[i + 1])));

function bags(name, changes, { into, mode, idsOf } = {}) {
  return compare(name, () => {
    const shape = { ...BATCH, ...changes };
    const [rows, out] = [floatRows(shape.rows, shape.dim), into && new Float32Array(shape.bags * shape.dim)];
    const calls = bagSets(shape).map((set) => {
      const ids = idsOf?.(set) ?? set.ids;
      const offsets = shape.bags > 1 && idsOf !== toLists ? set.offsets : undefined;
      return [ids, { offsets, out, mode, weights: set.weights }];
    });
    return ({ quantize }) => {
      const table = quantize(rows, { dim: shape.dim, bits: shape.bits });
      return inTurn(calls, ([ids, options]) => table.bag(ids, options));
    };
  });
}

function onTable(name, rows, bits, use, time) {
  const setUp = () => {
    const weights = floatRows(rows, 128);
    return (embag) => use(embag.quantize(weights, { dim: 128, bits }), embag, weights);
  };
  return compare(name, setUp, time);
}

heading('Against the commit');
await bags('one bag', ONE);
await bags('one bag, into out', ONE, { into: true });
await bags('one bag, plain array', ONE, { into: true, idsOf: ({ ids }) => Array.from(ids) });
for (const bits of [8, 4, 2, 16, 32]) await bags(`bags in L2, ${bits}-bit`, { bits });
for (const bits of [8, 4]) await bags(`bags in L3, ${bits}-bit`, { bits, rows: 1e5, dim: 128 });
await bags('bags in DRAM', { rows: 4e6 });
for (const dim of [16, 100, 512]) await bags(`bags of dim ${dim}, into out`, { dim }, { into: true });
for (const size of [1, 5]) await bags(`bags of ${size}, into out`, { shortest: size, longest: size }, { into: true });
await bags('bags of 1,000', { bags: 16, shortest: 1000, longest: 1000 });
await bags('bags, weighted', { weighted: true });
await bags('bags, max', {}, { mode: 'max' });
await bags('bags, plain array', { sets: 16 }, { idsOf: ({ ids }) => Array.from(ids) });
await bags('bags, nested arrays', { sets: 16 }, { idsOf: toLists });

const asked = queries(128);
const some = seeded(2).ids(1000, 1e5);
for (const [name, rows, bits, k, options] of [
  ['top-10 of 10k', 1e4, 8, 10],
  ['top-10 of 100k', 1e5, 8, 10],
  ['top-10 of 100k, 4-bit', 1e5, 4, 10],
  ['top-10 of 100k, 32-bit', 1e5, 32, 10],
  ['top-10 of 1M', 1e6, 8, 10],
  ['top-10 by cosine', 1e5, 8, 10, { metric: 'cosine' }],
  ['top-10 excluding 1,000', 1e5, 8, 10, { exclude: some }],
  ['top-10 of 1,000 candidates', 1e5, 8, 10, { candidates: some }],
  ['top-1,000', 1e5, 8, 1000],
  ['all of 100k, ranked', 1e5, 8, Infinity],
]) {
  await onTable(name, rows, bits, (table) => inTurn(asked, (query) => table.topK(query, k, options)));
}
for (const metric of ['dot', 'cosine']) {
  await onTable(`scores by ${metric}`, 1e5, 8, (table) => inTurn(asked, (query) => table.scores(query, { metric })));
}
await onTable('gather 512', 1e5, 8, (table) => () => table.gather(some.subarray(0, 512)));
await onTable('unpack', 1e5, 8, (table) => () => table.unpack());
for (const [rows, bits, range] of [
  [1e5, 8],
  [1e5, 4],
  [2e3, 4, 'mse'],
]) {
  await onTable(`pack, ${bits}-bit ${range ?? ''}`, rows, bits, (_, { quantize }, weights) => {
    return () => quantize(weights, { dim: 128, bits, range }).dispose();
  });
}
await onTable(
  'save',
  5e5,
  8,
  (table, { save }) =>
    () =>
      save({ table }),
);
const loading = (table, { load, save }) => inTurn([save({ table })], async (file) => (await load(file)).dispose());
await onTable('load from bytes', 5e5, 8, loading, timedAsync);
async function remoteBags(table, { open, save }) {
  const remote = (await open(new Blob([save({ table })]))).table();
  return () => remote.bag(some.subarray(0, 20));
}
await onTable('remote bag, cached', 1e5, 8, remoteBags, timedAsync);

for (const [rows, batch, size, method, into] of [
  [1e4, 1, 1, 'bag'],
  [1e4, 1, 20, 'bag'],
  [1e4, 512, 1, 'bag'],
  [1e4, 512, 1, 'bag', true],
  [1e4, 512, 20, 'bag'],
  [1e4, 1, 1, 'gather'],
]) {
  await compare(`26 tables, ${method} of ${batch} × ${size}${into ? ', into out' : ''}`, () => {
    const keys = Array.from({ length: 26 }, (_, i) => `feature${i}`);
    const weights = floatRows(rows, 64);
    const sets = bagSets({ rows, bags: 26 * batch, shortest: size, longest: size });
    const inputs = sets.map(({ ids, lengths }) => ({ keys, values: ids, lengths }));
    const options = into && { out: new Float32Array(26 * 64 * batch) };
    return ({ Model, quantize }) => {
      const model = new Model(new Map(keys.map((key) => [key, quantize(weights, { dim: 64 })])));
      return inTurn(inputs, (input) => model[method](input, options));
    };
  });
}

const PARAMS = { scale: 0.05, zeroPoint: 3 };
const codes = (Codes, shape) => ({
  data: Codes.from(
    seeded(3).ids(
      shape.reduce((a, b) => a * b),
      99,
    ),
  ),
  shape,
  ...PARAMS,
});
for (const [op, input, weight] of [
  ['linear', [1, 128], [64, 128]],
  ['linear', [256, 512], [256, 512]],
  ['conv2d', [1, 64, 28, 28], [64, 64, 3, 3]],
  ['conv2d', [1, 256, 14, 14], [256, 256, 1, 1]],
]) {
  await compare(`${op} of ${input.join(' × ')}`, () => ({ ops }) => {
    const [layer, q] = [ops[op](codes(Int8Array, weight), PARAMS), codes(Uint8Array, input)];
    return () => layer.run(q);
  });
}
for (const count of [100, 2 ** 20]) {
  const [q, x] = [codes(Uint8Array, [count]), seeded(4).normals(count)];
  await compare(
    `quantize ${count}`,
    () =>
      ({ ops }) =>
      () =>
        ops.quantize(x, PARAMS),
  );
  await compare(
    `add ${count}`,
    () =>
      ({ ops }) =>
      () =>
        ops.add(q, q, PARAMS),
  );
}
