// Against what real PyTorch computed; see make_fixtures.py.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { fromPacked, load, Model, quantize } from 'embag';
import { assertVectors, CODE_BITS, decodeRows, pool, rowsOf, squaredError } from '../support/reference.js';

const model = await load(new URL('fixtures/rows.safetensors', import.meta.url));
const data = (name) => model.tensor(name).data;
const cases = new Set(model.names.map((name) => name.split('/')[0]));

for (const name of cases) {
  const [weights, ids, offsets, factors, mapping] = ['weights', 'ids', 'offsets', 'factors', 'mapping'].map((part) =>
    data(`${name}/${part}`),
  );
  const { dim } = model.table(`${name}/8`);

  test(`${name} rows pack to PyTorch's bytes`, () => {
    for (const bits of CODE_BITS)
      assert.deepEqual(quantize(weights, { dim, bits }).packed(), model.table(`${name}/${bits}`).packed());
    assert.deepEqual(new Uint16Array(quantize(weights, { dim, bits: 16 }).packed().buffer), data(`${name}/half`));
  });

  test(`${name} rows unpack and pool to PyTorch's values`, () => {
    for (const bits of CODE_BITS) {
      const table = model.table(`${name}/${bits}`);
      const theirs = (result, i) => data(`${name}/${bits}/${result}`).subarray(i * dim, (i + 1) * dim);
      const unpacked = rowsOf(table).map(({ size }, i) => ({ values: theirs('unpacked', i), bound: 2.5e-7 * size }));
      assertVectors(table.unpack(), unpacked, dim);

      const results = {
        sum: {},
        weighted: { weights: factors },
        pruned: {},
        mean: { mode: 'mean', paddingIndex: 1 },
        max: { mode: 'max', paddingIndex: 1 },
      };
      for (const [result, options] of Object.entries(results)) {
        const map = result === 'pruned' ? mapping : undefined;
        const rows = decodeRows(table.packed(), bits, dim, map);
        const expected = Array.from(offsets, (start, i) => {
          const own = (all) => all?.subarray(start, offsets[i + 1]);
          return {
            values: theirs(result, i),
            bound: pool(rows, dim, own(ids), { ...options, weights: own(options.weights) }).bound,
          };
        });
        assertVectors(
          fromPacked(table.packed(), { dim, bits, mapping: map }).bag(ids, { offsets, ...options }),
          expected,
          dim,
        );
      }
    }
  });
}

test('the fixtures hold subnormal and negative scales', () => {
  const halves = new Uint16Array(model.table('constant/4').packed().buffer);
  const scales = halves.filter((_, i) => i % 7 === 5);
  assert.ok(scales.some((bits) => bits & 0x8000) && scales.some((bits) => (bits & 0x7c00) === 0));
});

for (const name of ['normal', 'heavy']) {
  test(`range 'mse' on ${name} rows has no more error than PyTorch's search at 4 bits, and 0.8 of it at 2`, () => {
    const weights = data(`greedy/${name}`);
    const [four, two] = [4, 2].map(
      (bits, i) =>
        squaredError(quantize(weights, { dim: 64, bits, range: 'mse' }), weights) / data(`greedy/${name}/errors`)[i],
    );
    assert.ok(four <= 1 && two <= 0.8, `the ratios of squared error are ${four} and ${two}`);
  });
}

test("floats() gives PyTorch's value for the codes of each narrow type, infinities and NaN included", async () => {
  const narrow = await load(new URL('fixtures/narrow.safetensors', import.meta.url));
  const names = narrow.tensorNames.filter((name) => narrow.tensorNames.includes(`${name}/values`));
  assert.equal(names.length, 7);
  for (const dtype of names) {
    const typed = new Model({}, { tensors: { codes: { ...narrow.tensor(dtype), dtype } } });
    assert.deepEqual([...typed.floats('codes')], [...narrow.tensor(`${dtype}/values`).data], dtype);
  }
  assert.deepEqual(narrow.tensor('complex'), { dtype: 'C64', shape: [2], data: Float32Array.of(1, 2, 3, -4) });
});
