// Damages valid calls. The only outcomes allowed are the reference's result and an EmbagError.
// EMBAG_FUZZ_RUNS sets how many of each kind are tried, and EMBAG_FUZZ_SEED the first seed.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Histogram } from 'embag/calibrate';
import { compile, EmbagError, quantize } from 'embag/ops';
import { evaluate, randomGraph } from '../ops/graphs.js';
import { reference } from '../ops/reference.js';
import { alone, assertOutputs, assertSame, between, pick, randomLayer, randomTensor } from '../ops/support.js';
import { seeded } from '../support/random.js';

const RUNS = Number(process.env.EMBAG_FUZZ_RUNS ?? 1500);
const FIRST_SEED = Number(process.env.EMBAG_FUZZ_SEED ?? 1);

const ODDITIES = [
  ...[undefined, null, true, false],
  ...['', '1', 'a', 'n1', '__proto__', 'qint8', 'relu', 'add'],
  ...[1n, Symbol('odd'), () => 1],
  ...[0, -0, 1, 2, 3, -1, 0.5, 127, 128, 255, 256, -128, -129, 4097, 2 ** 31, 2 ** 32 + 1, 2 ** 53],
  ...[1e-30, 1e-45, 1e30, 3e38, 1e300, NaN, Infinity, -Infinity],
  ...[[], [1], [2, 2], [0, 1], [null], [[1]], Array(2), Array(2 ** 32 - 1)],
  ...[{}, Object.create(null), new Map(), new Set([1])],
  ...[new Uint8Array(1), new Int8Array(0), new Float32Array([NaN]), new Float64Array(2), new BigInt64Array(1)],
  ...[new ArrayBuffer(4), new DataView(new ArrayBuffer(4))],
];

/** A copy of a value with one part, at any depth, changed, dropped or added. */
function damage(random, value, isRoot = true) {
  if (typeof value === 'number' && random.below(2)) return pick(random, [value + 1, value - 1, value * 2, -value]);
  const isTree = typeof value === 'object' && value !== null && !ODDITIES.includes(value);
  if (!isTree || (!isRoot && random.below(10) === 0)) return pick(random, ODDITIES);
  if (ArrayBuffer.isView(value)) {
    const index = random.below(value.length);
    return random.below(2)
      ? value.subarray(1)
      : value.map((old, i) => (i === index ? pick(random, [NaN, -Infinity, 3e38, 0]) : old));
  }
  const entries = Object.entries(value);
  const index = random.below(entries.length);
  const way = isRoot ? 2 : random.below(12);
  if (way === 0) entries.splice(index, 1);
  else if (way === 1 || !entries.length)
    entries.push([pick(random, ['relu', 'size', 'dtype', 'x']), pick(random, ODDITIES)]);
  else entries[index][1] = damage(random, entries[index][1], false);
  return Array.isArray(value) ? entries.map(([, each]) => each) : Object.fromEntries(entries);
}

/** A damaged size or padding can be valid, and give more than the reference computes in good time. */
const isHuge = (result) =>
  [result, ...Object.values(result.length ? {} : result)].some((part) => (part?.data ?? part)?.length > 1 << 18);

/** `attempt` gets damaged arguments, and `verify` its result if it gave one. */
function fuzz(name, makeArguments, attempt, verify) {
  test(name, () => {
    let refused = 0;
    for (let seed = FIRST_SEED; seed < FIRST_SEED + RUNS; seed++) {
      const random = seeded(seed);
      let args = makeArguments(random);
      for (let left = between(random, 1, 2); left > 0; left--) args = damage(random, args);
      let result;
      try {
        result = attempt(...args);
        if (!isHuge(result)) verify(result, ...args);
      } catch (cause) {
        if (result !== undefined || !(cause instanceof EmbagError)) throw new Error(`seed ${seed}: ${cause.stack}`);
        assert.doesNotMatch(cause.message, /\p{Cc}|\[object/u);
        refused++;
      }
    }
    assert.ok(refused > 0 && refused < RUNS, 'both outcomes should occur');
  });
}

const tensorOf = (random, shape) => randomTensor(random, shape, pick(random, ['quint8', 'qint8']));
const imageOf = (random) => tensorOf(random, [between(random, 1, 2), pick(random, [2, 8]), 4, between(random, 3, 6)]);
const paramsOf = ({ scale, zeroPoint }) => ({ scale, zeroPoint });

function layerArguments(random, q, shape, extra) {
  const perChannel = random.below(2) === 0;
  const { weight, options } = randomLayer(random, q, shape, { perChannel, relu: false, ...extra });
  return [q, weight, options];
}

const ARGUMENTS = {
  quantize: (random) => [
    random.normals(18),
    { shape: [2, 9], scale: pick(random, [0.1, [0.1, 2]]), zeroPoint: 5, dtype: 'qint8' },
  ],
  dequantize: (random) => [imageOf(random)],
  add(random) {
    const a = imageOf(random);
    return [a, { ...a, data: a.data.toReversed() }, { ...paramsOf(a), relu: true }];
  },
  upsampleNearest2d: (random) => [imageOf(random), pick(random, [{ size: [5, 17] }, { scaleFactor: [1.5, 2] }])],
  conv2d(random) {
    const q = imageOf(random);
    const groups = pick(random, [1, 2]);
    const geometry = { groups, stride: [1, 1], padding: 1, dilation: 1 };
    return layerArguments(random, q, [2, q.shape[1] / groups, 3, 3], geometry);
  },
  linear: (random) => layerArguments(random, tensorOf(random, [3, 5]), [2, 5]),
};

for (const [op, makeArguments] of Object.entries(ARGUMENTS)) {
  fuzz(op, makeArguments, alone[op], (result, ...args) => {
    const expected = reference[op](...args);
    assertSame(result.data ?? result, expected.data ?? expected);
    assert.deepEqual(result.shape, expected.shape);
  });
}

fuzz(
  'compile',
  (random) => Object.values(randomGraph(random)),
  (graph, inputs) => {
    const compiled = compile(graph);
    try {
      return compiled.run(inputs);
    } finally {
      compiled.dispose();
    }
  },
  (outputs, graph, inputs) => assertOutputs(outputs, evaluate(graph, inputs)),
);

const valuesOf = (random) => {
  const [size, centre] = [10 ** between(random, -44, 30), pick(random, [0, 0, 3, -3])];
  return random.normals(between(random, 1, 30)).map((value) => (random.below(5) ? size * (value + centre) : 0));
};
const histogramOf = (random) => new Histogram({ bins: pick(random, [2, 3, 8, 300]) }).add(valuesOf(random));

/** The parameters must be ones that quantize takes. */
function verifyParams(params, options) {
  assert.equal(quantize(new Float32Array(1), { ...params, dtype: options?.dtype }).data[0], params.zeroPoint);
}

fuzz(
  'Histogram',
  (random) => [
    { bins: 300 },
    valuesOf(random),
    { method: pick(random, ['minmax', 'percentile', 'l2', 'kl']), dtype: 'qint8', symmetric: false },
  ],
  (size, values, options) => new Histogram(size).add(values).params(options),
  (params, _size, _values, options) => verifyParams(params, options),
);

fuzz(
  'Histogram.fromJSON',
  (random) => [histogramOf(random).toJSON()],
  Histogram.fromJSON,
  (histogram, { version, min, max, zeros, counts }) => {
    assert.equal(JSON.stringify(histogram), JSON.stringify({ version, min, max, zeros, counts }));
    // Widening must lose no count.
    const wider = new Histogram({ bins: histogram.bins }).add(Float32Array.of(-1e31, 1e31)).merge(histogram).toJSON();
    assert.equal(
      wider.counts.reduce((sum, count) => sum + count, wider.zeros),
      histogram.count + 2,
    );
    if (histogram.count === 0 || max - min > 1e32 || max > 1e32 || min < -1e32) return;
    for (const method of ['minmax', 'percentile', 'l2', 'kl']) verifyParams(histogram.params({ method }));
  },
);
