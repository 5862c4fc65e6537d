import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { fromCodes, fromPacked, quantize } from 'embag';
import fc from 'fast-check';
import { refuses } from '../support/errors.js';
import { check, FLOAT_FORMS, ID_FORMS, seeds } from '../support/properties.js';
import { seeded } from '../support/random.js';
import {
  ALL_BITS,
  assertClose,
  assertVectors,
  CODE_BITS,
  decodeRows,
  norm,
  pool,
  rowsOf,
} from '../support/reference.js';

const MODES = ['sum', 'mean', 'max'];

function offsetsOf(bags) {
  const offsets = [0];
  for (const { length } of bags) offsets.push(offsets.at(-1) + length);
  return offsets;
}

function assertPools(table, bags, options = {}, rows = rowsOf(table)) {
  const expected = bags.map((bag, i) => pool(rows, table.dim, bag, { ...options, weights: options.weights?.[i] }));
  assertVectors(table.bag(bags, options), expected, table.dim);
}

describe('bag matches the float64 reference', () => {
  test('at every width, mode and dim from 1 past two tiles', () => {
    const random = seeded(1);
    for (const bits of ALL_BITS) {
      for (let dim = 1; dim <= 100; dim++) {
        const table = quantize(random.rows(12, dim), { dim, bits });
        const bags = [0, 1, 2, 7, 0, 8, 9, 21].map((length) => random.ids(length, 12));
        for (const mode of MODES) assertPools(table, bags, { mode });
        table.dispose();
      }
    }
  });

  test('with every option and form of input', () => {
    const cases = fc.record({
      seed: seeds,
      bits: fc.constantFrom(...ALL_BITS),
      dim: fc.integer({ min: 1, max: 80 }),
      lengths: fc.array(fc.oneof(fc.nat(3), fc.nat(40), fc.integer({ min: 250, max: 600 })), {
        minLength: 1,
        maxLength: 12,
      }),
      sigma: fc.constantFrom(0, 0.5, 2),
      mode: fc.constantFrom(...MODES),
      paddingIndex: fc.constantFrom(undefined, 0, 5),
      weighted: fc.boolean(),
      mapped: fc.boolean(),
      layout: fc.constantFrom('nested', 'lengths', 'offsets', 'includeLastOffset'),
      asIds: fc.constantFrom(...ID_FORMS),
      asFloats: fc.constantFrom(...FLOAT_FORMS),
    });
    const property = ({
      seed,
      bits,
      dim,
      lengths,
      sigma,
      mode,
      paddingIndex,
      weighted,
      mapped,
      layout,
      asIds,
      asFloats,
    }) => {
      const random = seeded(seed);
      const whole = quantize(
        random.rows(20, dim, sigma).map((value) => Math.max(-3e4, Math.min(value, 3e4))),
        { dim, bits },
      );
      const mapping = mapped ? random.ids(20, 21).map((row) => row - 1) : undefined;
      const table = fromPacked(whole.packed(), { dim, bits, mapping });
      const bags = lengths.map((length) => Array.from(random.ids(length, 20)));
      const weights =
        weighted && mode !== 'max' ? lengths.map((length) => Array.from(random.rows(length, 1, sigma))) : undefined;

      const flatWeights = weights && asFloats(weights.flat());
      const options = {
        nested: { weights: weights?.map(asFloats) },
        lengths: { lengths: asIds(lengths), weights: flatWeights },
        offsets: { offsets: asIds(offsetsOf(bags).slice(0, -1)), weights: flatWeights },
        includeLastOffset: { offsets: asIds(offsetsOf(bags)), includeLastOffset: true, weights: flatWeights },
      }[layout];
      const actual = table.bag(layout === 'nested' ? bags.map(asIds) : asIds(bags.flat()), {
        mode,
        paddingIndex,
        ...options,
      });

      const rows = decodeRows(whole.packed(), bits, dim, mapping);
      assertVectors(
        actual,
        bags.map((bag, i) => pool(rows, dim, bag, { mode, paddingIndex, weights: weights?.[i] })),
        dim,
      );
      // A bag's bits owe nothing to the rest of its batch.
      const alone = table.bag(bags.at(-1), { mode, paddingIndex, weights: weights?.at(-1) });
      assert.deepEqual(alone, actual.slice(-dim));
      whole.dispose();
      table.dispose();
    };
    check(fc.property(cases, property), 400);
  });

  test('on batches that pass through in many pieces', () => {
    const random = seeded(2);
    for (const [bits, dim, count, longest] of [
      [8, 3, 3000, 12],
      [4, 70, 700, 40],
      [32, 5000, 40, 3],
      [8, 65536, 5, 3],
    ]) {
      const table = quantize(random.rows(6, dim), { dim, bits });
      const bags = Array.from({ length: count }, () => random.ids(random.below(longest), 6));
      const weights = bags.map((bag) => random.normals(bag.length));
      assertPools(table, bags, { weights, paddingIndex: 2, mode: 'mean' });
      const flat = BigInt64Array.from(
        bags.flatMap((bag) => [...bag]),
        BigInt,
      );
      assert.deepEqual(table.bag(flat, { offsets: offsetsOf(bags).slice(0, -1) }), table.bag(bags));
    }
  });

  test('on a million ids, where a float32 sum would drift', () => {
    for (const bits of ALL_BITS) {
      const table = quantize([[0.1, 0.7, 1.3]], { bits });
      const [{ values, size }] = rowsOf(table);
      assertClose(
        table.bag(new Uint8Array(1e6)),
        values.map((value) => 1e6 * value),
        1e-4 * 1e6 * size,
      );
    }
  });

  test('when every multiplier rounds the same way, and every code is the largest', () => {
    for (const bits of CODE_BITS) {
      for (const small of [0.49, 1.49, 100.49, 1000.49, 4000.49, 6000.49, 32767]) {
        const scales = [1, small / 32767];
        const table = fromCodes(new Uint8Array(2 * 37).fill(2 ** bits - 1), {
          dim: 37,
          bits,
          scales: [1, 1],
          biases: [0, 0],
        });
        for (const length of [2, 7, 30, 256, 257, 2000]) {
          const bag = Array.from({ length }, (_, i) => (i === 1 ? 0 : 1));
          for (const mode of ['sum', 'mean'])
            assertPools(table, [bag, bag], { mode, weights: [bag, bag].map((ids) => ids.map((id) => scales[id])) });
        }
      }
    }
  });

  test('when only a part of the sum overflows float32', () => {
    assertPools(quantize([[-7e37, 1.3e38]]), [[0, 0]]);
    assertPools(quantize([[1, 3e38]], { bits: 32 }), [[0, 0]], { mode: 'mean' });
  });

  test('on small rows beside rows of zeros, whose scale of 1 says nothing of their size', () => {
    const random = seeded(9);
    for (const bits of CODE_BITS) {
      const codes = Uint8Array.from(random.ids(4 * 20, 2 ** bits)).fill(0, 0, 20);
      const table = fromCodes(codes, { dim: 20, bits, scales: [1, 1e-4, 2e-4, 3e-5], biases: [0, -2e-4, 1e-4, 0] });
      const rows = rowsOf(table).map((row, id) => (id === 0 ? { ...row, size: 0 } : row));
      const bags = [[1, 0], [0, 0, 0], [1, 2, 3, 0, 0, 0, 0, 0, 0, 0], random.ids(300, 4)];
      for (const weights of [undefined, bags.map((bag) => random.normals(bag.length))])
        assertPools(table, bags, { weights }, rows);
    }
  });

  test('on numbers whose products overflow or vanish in float32', () => {
    for (const bits of [8, 32]) {
      const huge = quantize(
        [
          [1e38, -1e38, 3e37],
          [1, 2, 3],
        ],
        { bits },
      );
      assertPools(huge, [[1], [0, 0, 0, 0, 0, 0, 0, 0], [1, 1]], { mode: 'mean' });
      assertPools(huge, [[0, 0, 1]], { weights: [[1e30, -1e30, 1]] });
      assert.deepEqual([...huge.bag([0, 0, 0, 0])].slice(0, 2), [Infinity, -Infinity]);
      assertClose([norm(huge.bag([0, 0, 0, 0], { normalize: true }))], [1], 1e-6);
      assertPools(
        quantize(
          [
            [1, 2, 3],
            [-3, 0, 1],
          ],
          { bits },
        ),
        [[0, 1, 1]],
        { weights: [[1e-36, 2e-37, -1e-37]] },
      );
    }
  });
});

describe('bag', () => {
  const table = quantize(
    [
      [1, 2],
      [3, 4],
      [-5, -6],
      [7, 8],
    ],
    { bits: 32 },
  );
  const bag = (ids, options) => [...table.bag(ids, options)];

  test('takes flat ids as one bag, and nested ids as one bag each', () => {
    assert.deepEqual(bag([0, 1]), [4, 6]);
    assert.deepEqual(bag(new Set([0, 1])), [4, 6]);
    assert.deepEqual(bag([]), [0, 0]);
    assert.deepEqual(bag([[0], [], new Set([1, 3])]), [1, 2, 0, 0, 10, 12]);
  });

  test("defaults to the table's pooling and padding", () => {
    const mean = quantize(
      [
        [1, 2],
        [3, 4],
        [5, 9],
      ],
      { bits: 32, pooling: 'mean', paddingIndex: 2 },
    );
    assert.deepEqual([...mean.bag([0, 2, 1])], [2, 3]);
    assert.deepEqual([...mean.bag([0, 2, 1], { mode: 'sum', paddingIndex: 0 })], [8, 13]);
    assert.deepEqual([...mean.bag([0, 2, 1], { mode: undefined, paddingIndex: undefined, other: undefined })], [2, 3]);
  });

  test('gives zeros for an empty bag or only padding, and nothing for no bags', () => {
    for (const bits of ALL_BITS) {
      const some = quantize([[-1, -2, -3]], { bits });
      for (const mode of MODES) {
        assert.deepEqual(some.bag([[], [0], new Int32Array(300)], { mode, paddingIndex: 0 }), new Float32Array(9));
        assert.deepEqual(some.bag([], { mode, offsets: [] }), new Float32Array(0));
        assert.deepEqual(some.bag([], { mode, lengths: [] }), new Float32Array(0));
        assert.deepEqual(some.bag([], { mode, offsets: [], includeLastOffset: true }), new Float32Array(0));
        assert.deepEqual(some.bag([], { mode, offsets: [0], includeLastOffset: true }), new Float32Array(0));
      }
    }
  });

  test('leaves a long stretch of padding out of a maximum', () => {
    assert.deepEqual(bag([...new Array(600).fill(0), 2], { mode: 'max', paddingIndex: 0 }), [-5, -6]);
  });

  test('keeps the sign of a zero, alone or beside a longer bag', () => {
    const zero = quantize([[-0]], { bits: 32 });
    assert.deepEqual([...zero.bag([0]), ...zero.bag([[0], [0, 0]])], [-0, -0, -0]);
  });

  test('divides a weighted mean by the count', () => {
    assert.deepEqual(bag([0, 1], { mode: 'mean', weights: [10, 2] }), [8, 14]);
  });

  test('scales each bag to unit length, and leaves zeros as they are', () => {
    assertClose(bag([[1], [], [0, 0]], { normalize: true }), [0.6, 0.8, 0, 0, 0.2 ** 0.5, 0.8 ** 0.5], 1e-7);
    for (const bits of ALL_BITS) {
      const zeros = quantize([[0, 0, 0, 0, 0]], { bits });
      for (const length of [1, 3, 300]) {
        assertClose(zeros.bag(new Int32Array(length), { normalize: true, mode: 'mean' }), [0, 0, 0, 0, 0], 0);
      }
    }
  });

  test('scales every bag of a long batch, and a sum too small for float32', () => {
    const expected = new Array(3000).fill([0.6, 0.8]).flat();
    assertClose(bag(new Array(3000).fill([1]), { normalize: true }), expected, 1e-7);
    const ids = new Int32Array(300);
    const weights = new Float32Array(300).fill(2 ** -135, 0, 1);
    assertClose(quantize([[0.3, 0.4]]).bag(ids, { weights, normalize: true }), [0.6, 0.8], 1e-6);
  });

  test('fills and returns `out`, and otherwise a fresh array that owns its buffer', () => {
    const buffer = new Float32Array([9, 9, 9, 9]);
    const out = buffer.subarray(1, 3);
    assert.equal(table.bag([0, 1], { out }), out);
    assert.deepEqual([...buffer], [9, 4, 6, 9]);
    const first = table.bag([0]);
    table.bag([1]);
    assert.deepEqual([...first], [1, 2]);
    assert.equal(first.buffer.byteLength, 8);
    refuses(() => table.bag([0], { out: buffer }), 'ARGUMENT', 'out', 'length 2', 'length 4');
    refuses(() => table.bag([0], { out: new Float64Array(2) }), 'ARGUMENT', 'Float64Array');
  });

  test('names a bad id as it was passed, with its position', () => {
    for (const [id, shown] of [
      [-1, '-1'],
      [4, '4'],
      [1.5, '1.5'],
      [2 ** 32, '4294967296'],
      [Number.NaN, 'NaN'],
      ['1', '"1"'],
      [null, 'null'],
      [undefined, 'undefined'],
      [4n, '4n'],
      [2n ** 64n + 1n, '18446744073709551617n'],
      [true, 'true'],
    ]) {
      refuses(() => table.bag([0, 1, id]), 'ID', 'ids[2]', '0 to 3', `got ${shown}`);
      refuses(() => table.bag([[0], [], [1, id]]), 'ID', 'ids[2][1]', `got ${shown}`);
    }
    for (const id of [2n ** 32n, 2n ** 32n + 1n, -(2n ** 32n), -1n]) {
      refuses(() => table.bag(BigInt64Array.of(0n, id)), 'ID', 'ids[1]', `${id}n`);
      refuses(() => table.bag([BigInt64Array.of(0n, id)]), 'ID', 'ids[0][1]', `${id}n`);
    }
    refuses(() => table.bag(Uint32Array.of(2 ** 32 - 1)), 'ID', '4294967295');
    for (const position of [0, 3, 255, 256, 4096, 9999]) {
      const ids = new Int32Array(10000);
      ids[position] = 4;
      refuses(() => table.bag(ids), 'ID', `ids[${position}]`);
      refuses(() => table.bag(ids, { lengths: new Int32Array(1000).fill(10) }), 'ID', `ids[${position}]`);
    }
    for (const ids of [undefined, 1, '01', new Float32Array(1), {}]) refuses(() => table.bag(ids), 'ARGUMENT', 'ids');
    assert.deepEqual(bag([0, 1]), [4, 6]);
  });

  test('refuses offsets and lengths that do not cover exactly the ids', () => {
    const ids = [0, 1, 2];
    refuses(() => table.bag(ids, { offsets: [1, 2] }), 'OFFSETS', 'offsets[0] must be 0, got 1');
    refuses(() => table.bag(ids, { offsets: [0, 2, 1] }), 'OFFSETS', 'offsets[2]', 'got 1');
    refuses(() => table.bag(ids, { offsets: [0, 4] }), 'OFFSETS', 'offsets[1]', 'got 4');
    refuses(() => table.bag(ids, { offsets: [0, 0.5] }), 'OFFSETS', 'got 0.5');
    refuses(() => table.bag(ids, { offsets: [] }), 'OFFSETS', 'all 3 ids');
    refuses(() => table.bag(ids, { offsets: [0, 2], includeLastOffset: true }), 'OFFSETS', 'all 3 ids', 'after 2');
    refuses(() => table.bag(ids, { offsets: [0], includeLastOffset: true }), 'OFFSETS', 'all 3 ids');
    refuses(() => table.bag(ids, { lengths: [1, 1] }), 'OFFSETS', 'lengths', 'after 2');
    refuses(() => table.bag(ids, { lengths: [2, 2] }), 'OFFSETS', 'lengths[1]');
    refuses(() => table.bag(ids, { lengths: [-1, 4] }), 'OFFSETS', 'lengths[0]', '-1');
    refuses(() => table.bag(ids, { lengths: BigInt64Array.of(2n ** 32n + 3n) }), 'OFFSETS', '4294967299n');
    refuses(() => table.bag(ids, { lengths: [3], offsets: [0] }), 'OPTION', 'not both');
    refuses(() => table.bag([ids], { lengths: [3] }), 'OPTION', 'nested');
    refuses(() => table.bag(ids, { includeLastOffset: true }), 'OPTION', 'needs offsets');
  });

  test('refuses weights that are not one finite number for each id', () => {
    for (const weight of [Number.NaN, Infinity, 1e39, '1', null]) {
      refuses(() => table.bag([0, 1], { weights: [1, weight] }), 'NOT_FINITE', 'weights[1]', `${weight}`);
    }
    refuses(() => table.bag([[0], [1]], { weights: [[1], [Number.NaN]] }), 'NOT_FINITE', 'weights[1][0]');
    const weights = new Float32Array(5000).fill(Infinity, 4999);
    refuses(() => table.bag(new Int32Array(5000), { weights }), 'NOT_FINITE', 'weights[4999]');
    refuses(() => table.bag([0, 1], { weights: [1] }), 'ARGUMENT', 'weights', '2 ids');
    refuses(() => table.bag([[0], [1]], { weights: [1, 1] }), 'ARGUMENT', 'nested');
    refuses(() => table.bag([[0], [1]], { weights: [[1], [1], [1]] }), 'ARGUMENT', 'in 2 lists');
    refuses(() => table.bag([[0], [1]], { weights: [[1, 1], []] }), 'ARGUMENT', 'weights[0]');
    refuses(() => table.bag([0], { weights: [1], mode: 'max' }), 'OPTION', 'max');
  });

  test('refuses unknown options and values', () => {
    refuses(() => table.bag([0], { per_sample_weights: [1] }), 'OPTION', 'per_sample_weights');
    refuses(() => table.bag([0], { mode: 'avg' }), 'OPTION', 'mode', '"avg"');
    refuses(() => table.bag([0], { mode: null }), 'OPTION', 'mode');
    refuses(() => table.bag([0], { normalize: 1 }), 'OPTION', 'normalize');
    refuses(() => table.bag([0], [0]), 'OPTION', 'options');
    for (const paddingIndex of [-1, 4, 0.5])
      refuses(() => table.bag([0], { paddingIndex }), 'ARGUMENT', 'paddingIndex');
  });
});
