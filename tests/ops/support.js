import assert from 'node:assert/strict';
import { add, conv2d, dequantize, linear, quantize, upsampleNearest2d } from 'embag/ops';
import { Kernel } from '../../generated/ops.js';
import { Program } from '../../js/ops/program.js';
import { countOf, reference } from './reference.js';

export const pick = (random, choices) => choices[random.below(choices.length)];
export const between = (random, least, most) => least + random.below(most - least + 1);

/** Uniform codes, with a scale that is no round number. */
export function randomTensor(random, shape, dtype = 'quint8') {
  const [Codes, least] = dtype === 'qint8' ? [Int8Array, -128] : [Uint8Array, 0];
  const data = new Codes(countOf(shape)).map(() => random.below(256));
  return { data, shape, scale: 0.01 + 0.05 * random.uniform(), zeroPoint: least + random.below(256) };
}

/** Weights, and options under which the output of `input` spreads over the codes rather than saturating. */
export function randomLayer(random, input, shape, { perChannel = false, ...options } = {}) {
  const forEach = (make) => (perChannel ? Array.from({ length: shape[0] }, make) : make());
  const weight = {
    data: randomTensor(random, shape, 'qint8').data,
    shape,
    scale: forEach(() => 0.005 + 0.005 * random.uniform()),
    zeroPoint: forEach(() => between(random, -3, 3)),
  };
  const scale = 1.5 * input.scale * Math.sqrt(countOf(shape.slice(1)));
  const zeroPoint = between(random, 100, 156) - (input.data instanceof Int8Array ? 128 : 0);
  const bias = random.normals(shape[0]).map((value) => 10 * scale * value);
  return { weight, options: { bias, scale, zeroPoint, ...options } };
}

/** Like deepEqual, but quick to fail on large arrays. */
export function assertSame(actual, expected, context = '') {
  const [ours, theirs] = [actual.data ?? actual, expected.data ?? expected];
  assert.equal(ours.constructor, theirs.constructor, context);
  assert.equal(ours.length, theirs.length, context);
  const index = ours.findIndex((value, i) => !Object.is(value, theirs[i]));
  assert.equal(index, -1, `${context}: at ${index}, got ${ours[index]} for ${theirs[index]}`);
  const formOf = (q) => ({ ...q, data: null, scale: Math.fround(q.scale) });
  if (expected.data) assert.deepEqual(formOf(actual), formOf(expected), context);
}

const runOnce = (define) => (input, weight, options) => {
  const layer = define(weight, options);
  try {
    return layer.run(input);
  } finally {
    layer.dispose();
  }
};

/** The operators called one by one, with the reference's signatures. */
export const alone = {
  quantize,
  dequantize,
  add,
  relu: reference.relu,
  upsampleNearest2d,
  conv2d: runOnce(conv2d),
  linear: runOnce(linear),
};

export function assertOutputs(actual, expected) {
  assert.deepEqual(Object.keys(actual), Object.keys(expected));
  for (const [name, value] of Object.entries(expected)) assertSame(actual[name], value, name);
}

/** For the rest of a test, tells `watch` of the steps of each program that has run, and of its samples. */
export function watchSteps(t, watch) {
  const { run } = Program.prototype;
  Program.prototype.run = function (workspace, request, ...rest) {
    const failure = run.call(this, workspace, request, ...rest);
    watch(this.steps, request.samples);
    return failure;
  };
  t.after(() => {
    Program.prototype.run = run;
  });
}

export const kernelOf = ({ kernel }) => Object.keys(Kernel).find((name) => Kernel[name] === kernel);
