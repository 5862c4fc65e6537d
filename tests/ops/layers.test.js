// conv2d and linear against the formula, code for code, around every tile and every change of method.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { conv2d, linear } from 'embag/ops';
import { refuses } from '../support/errors.js';
import { seeded } from '../support/random.js';
import { countOf, reference } from './reference.js';
import { assertSame, randomLayer, randomTensor } from './support.js';

const random = seeded(1);
let turn = 0;

/** Takes turns at dtypes, ReLU and kinds of scale, so that each meets each. */
function check(operator, inputShape, weightShape, extra = {}) {
  turn++;
  const input = randomTensor(random, inputShape, turn % 3 ? 'quint8' : 'qint8');
  const variant = { relu: turn % 5 === 0, perChannel: turn % 2 === 0 };
  const { weight, options } = randomLayer(random, input, weightShape, { ...variant, ...extra });
  const layer = operator(weight, options);
  assertSame(
    layer.run(input),
    reference[operator.name](input, weight, options),
    JSON.stringify([inputShape, weightShape, extra]),
  );
  layer.dispose();
}

test('1×1 convolution, for every remainder of channels and pixels', () => {
  for (let size = 1; size <= 35; size++) {
    check(conv2d, [1, size, 3, 7], [9, size, 1, 1]);
    check(conv2d, [2, 5, 3, 3], [size, 5, 1, 1]);
    check(conv2d, [1, 18, 1, size], [17, 18, 1, 1]);
  }
  check(conv2d, [3, 20, 13, 11], [10, 20, 1, 1]);
});

test("3×3 convolution, on both sides of the least size for Winograd's schemes", () => {
  for (const inputs of [1, 3, 7, 8, 9, 15, 16, 17, 33]) {
    for (const padding of [0, 1, 2, [0, 3]]) {
      for (const sides of [
        [3, 3],
        [4, 7],
        [7, 6],
      ]) {
        for (const stride of [1, 2]) check(conv2d, [2, inputs, ...sides], [11, inputs, 3, 3], { padding, stride });
      }
    }
  }
  check(conv2d, [1, 8, 1, 1], [8, 8, 3, 3], { padding: 1 });
  check(conv2d, [3, 16, 25, 23], [20, 16, 3, 3], { padding: 1 });
  check(conv2d, [3, 32, 25, 23], [20, 16, 3, 3], { padding: 1, stride: 2, groups: 2 });
  check(conv2d, [2, 27, 6, 5], [30, 9, 3, 3], { padding: 1, groups: 3 });
});

test("wide layers, on both sides of the least size for Strassen's scheme", () => {
  for (const inputs of [96, 127, 128, 129, 192, 223, 250]) {
    for (const outputs of [63, 64, 95, 96, 97, 129]) check(conv2d, [1, inputs, 2, 3], [outputs, inputs, 1, 1]);
  }
  for (let pixels = 1; pixels <= 18; pixels++) check(conv2d, [1, 200, 1, pixels], [100, 200, 1, 1]);
  check(conv2d, [1, 5400, 5, 7], [64, 5400, 1, 1]);
  check(conv2d, [3, 192, 7, 7], [96, 192, 1, 1]);
  check(conv2d, [2, 25, 9, 8], [100, 25, 3, 3], { stride: [2, 1], padding: 1 });
  check(conv2d, [1, 18, 6, 7], [200, 9, 5, 5], { padding: 2, groups: 2 });
});

test('stride, padding, dilation and groups, each axis on its own', () => {
  for (const taps of [
    [1, 1],
    [3, 3],
    [2, 5],
    [4, 1],
  ]) {
    for (const stride of [1, 2, [3, 1], [1, 2]]) {
      for (const dilation of [1, [2, 1], [1, 2]]) {
        for (const padding of [0, [1, 2], 5]) {
          check(conv2d, [2, 9, 8, 11], [6, 9, ...taps], { stride, dilation, padding });
          check(conv2d, [1, 6, 8, 11], [9, 2, ...taps], { stride, dilation, padding, groups: 3 });
          check(conv2d, [2, 19, 8, 11], [19, 1, ...taps], { stride, dilation, padding, groups: 19 });
        }
      }
    }
  }
});

test('depthwise convolution, for every remainder of channels, and with a multiplier', () => {
  for (let groups = 1; groups <= 34; groups++)
    check(conv2d, [2, groups, 4, 5], [groups, 1, 3, 3], { padding: 1, groups });
  check(conv2d, [1, 16, 2, 2], [16, 1, 7, 7], { padding: 3, groups: 16 });
  check(conv2d, [1, 5, 6, 6], [15, 1, 3, 3], { groups: 5 });
});

test('linear, for every remainder of rows, inputs and outputs, and any rank', () => {
  for (let size = 1; size <= 19; size++) {
    check(linear, [size, 13], [10, 13]);
    check(linear, [5, size], [3, size]);
    check(linear, [1, 40], [size, 40]);
  }
  // Rows this long outgrow the kernel's own buffer.
  for (const inputs of [65816, 65817]) check(linear, [9, inputs], [3, inputs]);
  for (const rows of [[], [0], [2, 3], [2, 3, 4], [1500]]) check(linear, [...rows, 200], [7, 200]);
});

test('a batch that passes in several pieces', () => {
  check(conv2d, [40, 8, 20, 20], [4, 8, 3, 3]);
  check(conv2d, [3, 4, 200, 200], [2, 4, 1, 1]);
});

test('a layer follows changes of shape, scale, zero point and dtype', () => {
  const small = { ...randomTensor(random, [1, 8, 5, 5]), zeroPoint: 100 };
  const { weight, options } = randomLayer(random, small, [8, 8, 3, 3], { zeroPoint: 90 });
  const layer = conv2d(weight, options);
  const like = (shape, dtype) => ({ ...randomTensor(random, shape, dtype), scale: small.scale, zeroPoint: 100 });
  const others = [
    { ...small, scale: 2 * small.scale },
    { ...small, zeroPoint: 101 },
    like([1, 8, 5, 5], 'qint8'),
    like([1, 8, 5, 6]),
    like([9, 8, 5, 5]),
    like([1, 8, 150, 150]),
  ];
  for (const input of others.flatMap((other) => [small, other])) {
    assertSame(layer.run(input), reference.conv2d(input, weight, options));
  }
});

test('a layer keeps nothing of its arguments, and its results are its callers', () => {
  const input = randomTensor(random, [2, 30]);
  const { weight, options } = randomLayer(random, input, [5, 30], { perChannel: true });
  const expected = reference.linear(input, weight, options);
  const layer = linear(weight, options);
  for (const list of [weight.data, weight.shape, weight.scale, weight.zeroPoint, options.bias]) list.fill(1);
  options.scale = 1;
  const first = layer.run(input);
  assert.equal(first.data.buffer.byteLength, 10);
  first.shape.fill(0);
  first.data.fill(0);
  assertSame(layer.run(input), expected);
  assert.deepEqual(input.shape, [2, 30]);
});

/** Every input is 255 steps and every weight −255, so the sum is as large as this shape allows. */
function extreme(inputShape, weightShape) {
  const input = { data: new Uint8Array(countOf(inputShape)).fill(255), shape: inputShape, scale: 1, zeroPoint: 0 };
  const data = new Int8Array(countOf(weightShape)).fill(-128);
  return [input, { data, shape: weightShape, scale: 1, zeroPoint: 127 }, { scale: 2 ** 24, zeroPoint: 200 }];
}

test('the largest sums are exact in every method', () => {
  function assertExact(inputShape, weightShape, groups) {
    const [input, weight, options] = extreme(inputShape, weightShape);
    const sum = -255 * 255 * countOf(weightShape.slice(1));
    const { data } = conv2d(weight, { ...options, groups }).run(input);
    assert.deepEqual(new Set(data), new Set([200 + Math.round(sum / 2 ** 24)]), String(weightShape));
  }
  // Winograd's sums are four times as large: 917 inputs is the most that it can take.
  assertExact([1, 917, 4, 4], [1, 917, 3, 3]);
  assertExact([1, 918, 4, 4], [1, 918, 3, 3]);
  assertExact([1, 33025, 2, 2], [96, 33025, 1, 1]);
  assertExact([1, 33025, 1, 1], [1, 33025, 1, 1]);
  assertExact([1, 2, 1, 33025], [2, 1, 1, 33025], 2);
});

test('weights far above their zero point count as much as those far below', () => {
  const [input, weight, options] = extreme([1, 918, 4, 4], [1, 918, 3, 3]);
  const { data } = conv2d({ ...weight, data: weight.data.fill(127), zeroPoint: -128 }, options).run(input);
  assert.deepEqual([...data], Array(4).fill(200 + Math.round((255 * 255 * 918 * 9) / 2 ** 24)));
});

test('weights that could overflow int32 are refused, and as many smaller ones are not', () => {
  const [input, weight, options] = extreme([1, 33026], [2, 33026]);
  weight.data.fill(127, 0, 33026);
  refuses(() => linear(weight, options), 'LIMIT', /^linear: weight could overflow .* 8421504$/);
  // 33025 · 255 + 129 is the limit itself.
  weight.data[40000] = 127 - 130;
  refuses(() => linear(weight, options), 'LIMIT', /overflow/);
  weight.data[40000] = 127 - 129;
  assert.deepEqual(linear(weight, options).run(input).data, Uint8Array.of(200, 72));
});

test('a huge bias or a tiny scale saturates on the right side', () => {
  const input = { data: Uint8Array.of(9), shape: [1], scale: 1e-15, zeroPoint: 0 };
  const weight = { data: Int8Array.of(1, 1, 1, -1), shape: [4, 1], scale: 2e-15, zeroPoint: 0 };
  const run = (options) => Array.from(linear(weight, { zeroPoint: 7, ...options }).run(input).data);
  assert.deepEqual(run({ scale: 1, bias: [3e38, -3e38, 1e7, -1e7] }), [255, 0, 255, 0]);
  assert.deepEqual(run({ scale: 2e-30, bias: [1, -1, 0, 0] }), [255, 0, 16, 0]);
});
