// Every refusal names the operator and the argument, and comes before anything large is allocated.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { add, compile, conv2d, dequantize, linear, quantize, upsampleNearest2d } from 'embag/ops';
import { heap } from '../../js/wasm/heap.js';
import { refuses } from '../support/errors.js';
import { countOf } from './reference.js';

const P = { scale: 1, zeroPoint: 0 };
const codes = (...shape) => ({ data: new Uint8Array(countOf(shape)), shape, ...P });
const signed = (...shape) => ({ data: new Int8Array(countOf(shape)), shape, ...P });
const x = new Float32Array(4);
const image = codes(1, 2, 4, 4);
const filter = signed(4, 2, 3, 3);
const conv = (options, weight = filter) => conv2d(weight, { ...P, ...options });
const upsample = (options, q = image) => upsampleNearest2d(q, options);

const FLOAT = { shape: [null, 2, 4, 4] };
const CODES = { ...FLOAT, dtype: 'quint8', ...P };
const graph = (node, inputs = { q: CODES }) => compile({ inputs, nodes: [{ name: 'y', ...node }], outputs: ['y'] });
const RELU = { op: 'relu', input: 'q' };
const withInput = (fields) => graph(RELU, { q: { ...CODES, ...fields } });
const withParts = (parts) => compile({ inputs: { q: CODES }, nodes: [RELU], outputs: ['q'], ...parts });
const twoInputs = () => graph(RELU, { q: CODES, x: FLOAT });

const REFUSALS = {
  ARGUMENT: [
    [() => quantize([1], P), /^quantize: x must be a Float32Array, got an Array of length 1$/],
    [() => quantize(x), /^quantize: scale must be a number from 1e-30 to 1e\+30, got undefined$/],
    ...[0, -1, NaN, Infinity, 9e-31, 2e30, '1'].map((scale) => [
      () => quantize(x, { ...P, scale }),
      /^quantize: scale must/,
    ]),
    ...[-1, 256, 0.5, '0', undefined].map((zeroPoint) => [
      () => quantize(x, { ...P, zeroPoint }),
      /^quantize: zeroPoint must be an integer from 0 to 255/,
    ]),
    [
      () => quantize(x, { ...P, zeroPoint: 128, dtype: 'qint8' }),
      /zeroPoint must be an integer from -128 to 127, got 128/,
    ],
    [() => quantize(x, { ...P, shape: [5] }), /^quantize: x must be of length 5, to fill the shape \[5\]/],
    [() => quantize(x, { ...P, shape: 4 }), /^quantize: shape must be an array/],
    [() => quantize(x, { ...P, shape: [-2, -2] }), /^quantize: shape\[0\] must/],
    [() => quantize(x, { ...P, shape: [8, 0.5] }), /^quantize: shape\[1\] must be a positive integer, got 0.5/],
    [() => quantize(x, { ...P, scale: [1, 1] }), /^quantize: scale must be a list of 4 numbers/],
    [() => quantize(x, { ...P, scale: [1, 1, 0, 1] }), /^quantize: scale\[2\] must/],
    [() => dequantize(x), /^dequantize: q must be a quantized tensor/],
    [() => dequantize({ ...image, data: x }), /^dequantize: q.data must be a Uint8Array \(quint8\) or an Int8Array/],
    [() => dequantize({ ...image, shape: [3] }), /^dequantize: q.data must be of length 3/],
    [() => dequantize(codes(3, 0)), /^dequantize: q.shape\[1\] must be a positive integer, got 0/],
    [() => dequantize({ ...image, scale: 0 }), /^dequantize: q.scale must/],
    [() => add(codes(2, 3), codes(3, 2), P), /^add: a and b must have one shape, got \[2, 3\] and \[3, 2\]$/],
    [() => add(codes(2), codes(2, 1), P), /^add: a and b must have one shape/],
    [() => add(codes(2), signed(2), P), /^add: a and b must have one dtype, got quint8 and qint8$/],
    [() => add(image, { ...image, zeroPoint: -1 }, P), /^add: b.zeroPoint must/],
    [() => add({ ...image, scale: [1] }, image, P), /^add: a.scale must be a number/],
    [() => add(image, image, { zeroPoint: 0 }), /^add: scale must/],
    [
      () => upsample({ size: 2 }, codes(1, 4, 4)),
      /^upsampleNearest2d: the input must have the shape \[N, C, H, W\], got \[N, 4, 4\]/,
    ],
    [() => upsample({ size: [2, 0] }), /^upsampleNearest2d: size\[1\] must/],
    [() => upsample({ size: [2, 2, 2] }), /^upsampleNearest2d: size must be a number or \[height, width\]/],
    [() => upsample({ scaleFactor: -2 }), /^upsampleNearest2d: scaleFactor must/],
    [() => upsample({ scaleFactor: [1, 0.2] }), /^upsampleNearest2d: scaleFactor leaves nothing of an image of 4 × 4/],
    [() => conv({}, codes(4, 2, 3, 3)), /^conv2d: weight.data must be an Int8Array/],
    [
      () => conv({}, signed(4, 2)),
      /^conv2d: weight.shape must be \[outputs, inputs \/ groups, height, width\], got \[4, 2\]/,
    ],
    [() => conv({}, signed(0, 2, 1, 1)), /^conv2d: weight.shape must/],
    [() => conv({}, { ...filter, scale: [1, 1, 1] }), /^conv2d: weight.scale must be a list of 4/],
    [() => conv({}, { ...filter, zeroPoint: [0, 0, 0, 128] }), /^conv2d: weight.zeroPoint\[3\] must/],
    [() => conv({ bias: [1] }), /^conv2d: bias must be a list of 4/],
    [() => conv({ bias: [1, 1, '1', 1] }), /^conv2d: bias\[2\] must be a number/],
    [() => conv({ stride: 0 }), /^conv2d: stride must be an integer from 1 to 4096/],
    [() => conv({ padding: 'same' }), /^conv2d: padding must be an integer from 0 to 4096, got "same"/],
    [() => conv({ dilation: [1, 4097] }), /^conv2d: dilation\[1\] must/],
    [() => conv({ groups: 0 }), /^conv2d: groups must be an integer/],
    [() => conv({ groups: 3 }), /^conv2d: groups must be a divisor of the 4 output channels, got 3/],
    [() => conv({ scale: undefined }), /^conv2d: scale must/],
    [() => conv({ zeroPoint: 256 }), /^conv2d: zeroPoint must/],
    [
      () => conv({ zeroPoint: -1 }).run(image),
      /^conv2d: for a quint8 input, zeroPoint must be an integer from 0 to 255/,
    ],
    [() => conv().run(x), /^conv2d: input must be a quantized tensor/],
    [() => conv().run(codes(2, 4, 4)), /^conv2d: the input must have the shape \[N, C, H, W\]/],
    [() => conv({ groups: 2 }).run(image), /^conv2d: the input must have 4 channels, got the shape \[N, 2, 4, 4\]/],
    [() => conv().run(codes(1, 2, 2, 4)), /^conv2d: the input must have a height of at least 3/],
    [() => conv({ dilation: [1, 2] }).run(image), /^conv2d: the input must have a width of at least 5/],
    [
      () => conv({ scale: 1e-20 }, { ...filter, scale: [1, 1, 1e-20, 1] }).run({ ...image, scale: 1e-20 }),
      /^conv2d: input scale · weight.scale/,
    ],
    [
      () => conv({ scale: 1e-20 }, { ...filter, scale: [1, 1, 1e20, 1] }).run(image),
      /^conv2d: input scale · weight.scale/,
    ],
    [() => linear(filter, P), /^linear: weight.shape must be \[outputs, inputs\]/],
    [() => linear(signed(2, 3), P).run(image), /^linear: the input must have the shape \[N, ..., 3\]/],
    [() => linear(signed(2, 1), P).run(codes()), /^linear: the input must have the shape/],
    [() => compile(), /^compile: the graph must be/],
    [() => withParts({ inputs: {} }), /^compile: inputs must/],
    [() => withParts({ inputs: { q: null } }), /^compile: input "q" must be an object/],
    [() => withParts({ nodes: [] }), /^compile: nodes must/],
    [() => withParts({ nodes: [null] }), /^compile: nodes\[0\] must be an object/],
    [() => withParts({ outputs: 'q' }), /^compile: outputs must/],
    [() => withInput({ shape: [1, null] }), /^compile: input "q": shape\[1\] must/],
    [() => withInput({ scale: 0 }), /^compile: input "q": scale must/],
    [
      () => graph(RELU, { q: CODES, x: { shape: [2, 3] } }),
      /^compile: input "x": shape\[0\] must be null, the batch of/,
    ],
    [() => graph({ ...RELU, name: 7 }), /^compile: nodes\[0\].name must be a string/],
    [() => graph({ op: 'dequantize' }, { x: FLOAT }), /^compile: nodes\[0\] \(dequantize "y"\): the input is float/],
    [() => graph({ op: 'quantize', ...P }), /\(quantize "y"\): the input is already quantized/],
    [() => graph({ op: 'add', inputs: ['q'], ...P }), /\(add "y"\): inputs must be two names/],
    [() => graph({ op: 'conv2d', weight: filter, ...P, groups: 2 }), /\(conv2d "y"\): the input must have 4 channels/],
    [() => graph(RELU).run(x), /^run: the inputs must be an object with "q"/],
    [
      () => graph(RELU).run({ q: codes(1, 2, 2, 8) }),
      /^run: input "q" must have the shape \[N, 2, 4, 4\], got \[1, 2, 2, 8\]/,
    ],
    [() => withInput({ shape: [null] }).run({ q: codes() }), /^run: input "q" must have the shape \[N\], got \[\]/],
    [
      () => graph(RELU).run({ q: { ...image, scale: 2 } }),
      /must be quint8 with scale 1 and zeroPoint 0, got quint8 with scale 2/,
    ],
    [() => graph(RELU).run({ q: { ...image, zeroPoint: 2 } }), /^run: input "q" must be quint8/],
    [() => graph(RELU).run({ q: signed(1, 2, 4, 4) }), /^run: input "q" must be quint8/],
    [() => withInput({ shape: [2, 2, 4, 4] }).run({ q: image }), /^run: input "q": its batch must be 2, got 1/],
    [() => twoInputs().run({ q: image, x }), /^run: input "x" must be of a length that fills \[N, 2, 4, 4\]/],
    [
      () => twoInputs().run({ q: codes(3, 2, 4, 4), x: new Float32Array(64) }),
      /^run: input "x": its batch must be 1 or 3, as that of input "q" is, got 2/,
    ],
  ],
  OPTION: [
    [() => quantize(x, { ...P, zero_point: 1 }), /^quantize has no option "zero_point"/],
    [() => quantize(x, { ...P, dtype: 'int8' }), /^quantize: dtype must be one of "quint8", "qint8", got "int8"/],
    [() => add(image, image, { ...P, relu: 1 }), /^add: relu must be true or false/],
    [() => add(image, image, { ...P, alpha: 1 }), /^add has no option "alpha"/],
    [() => upsample({}), /^upsampleNearest2d takes either size or scaleFactor/],
    [() => upsample({ size: 2, scaleFactor: 2 }), /either size or scaleFactor/],
    [() => upsample({ scale_factor: 2 }), /has no option "scale_factor"/],
    [() => conv({ strides: 2 }), /^conv2d has no option "strides"/],
    [() => conv({ relu: 'yes' }), /^conv2d: relu must/],
    [() => linear(signed(2, 3), { ...P, groups: 1 }), /^linear has no option "groups"/],
    [() => withParts({ output: 'q' }), /^compile has no option "output"/],
    [() => withInput({ dtype: undefined }), /^compile: input "q" has no option "scale"/],
    [() => withInput({ dtype: 'uint8' }), /^compile: input "q": dtype must be one of/],
    [() => graph({ op: 'constructor' }), /^compile: nodes\[0\].op must be one of "quantize"/],
    [() => graph({ ...RELU, scale: 1 }), /\(relu "y"\) has no option "scale"/],
  ],
  NAME: [
    [() => graph({ ...RELU, name: 'q' }), /^compile: the name "q" is used twice/],
    [() => graph({ op: 'relu', input: 'y' }), /: input must be one of the names so far \("q"\), got "y"/],
    [() => graph({ op: 'relu' }, { q: CODES, r: CODES }), /: input must be one of the names so far \("q", "r"\)/],
    [() => graph({ ...RELU, name: '\u001b[2J' }), /^compile: outputs\[0\] must .*"\\u001b\[2J"/],
    [() => graph(RELU).run({ q: image, r: image }), /^run: the graph has no input "r"; it takes "q"/],
  ],
  NOT_FINITE: [NaN, Infinity, 1e39].map((value) => [
    () => conv({ bias: [0, value, 0, 0] }),
    /^conv2d: bias\[1\] must be a finite float32/,
  ]),
  LIMIT: [
    [() => quantize(x, { ...P, shape: Array(9).fill(1) }), /^quantize: shape has 9 axes; the limit is 8/],
    [() => quantize(x, { ...P, shape: [2 ** 15, 2 ** 15 + 1] }), /^quantize: shape has 1073774592 values/],
    [() => dequantize(codes(0, 2 ** 31)), /^dequantize: q.shape has 2147483648 values/],
    [() => upsample({ scaleFactor: 2 ** 23 }), /the result has 33554432 pixels along one side/],
    [() => upsample({ size: 2 ** 14 }), /the result has 536870912 values in one sample/],
    [() => upsample({ size: 2 ** 13 }, codes(9, 2, 1, 1)), /the result has 1207959552 values; the limit/],
    [() => conv({ padding: 4096 }).run(image), /^conv2d: the result has \d+ values in one sample/],
    [() => linear(signed(2 ** 14, 2 ** 13 + 1), P), /^linear: weight has 134234112 values/],
    [() => linear(signed(2 ** 20 + 1, 1), P), /^linear: weight.shape has 1048577 channels/],
    [() => linear(signed(1, 2 ** 27), P), /^linear: its working memory has \d+ bytes; the limit is 2147483648/],
    [
      () =>
        withParts({
          inputs: { q: { ...CODES, shape: [1, 2 ** 13] } },
          nodes: Array(17).fill({ op: 'linear', weight: signed(2 ** 13, 2 ** 13), ...P }),
        }),
      /^compile: its working memory/,
    ],
    [() => withParts({ nodes: Array(1e9) }), /^compile: nodes has 1000000000 entries; the limit is 32768/],
    [() => withInput({ shape: [null, 2 ** 29] }), /^compile: input "q" has 536870912 values in one sample/],
    [
      () => graph({ op: 'add', inputs: ['a', 'b'] }, { a: { shape: [1, 2 ** 28] }, b: { shape: [1, 2 ** 28] } }),
      /^compile: its working memory/,
    ],
  ],
};

for (const [code, refusals] of Object.entries(REFUSALS)) {
  test(code, (t) => {
    const allocate = t.mock.method(heap, 'allocate');
    for (const [action, message] of refusals) refuses(action, code, message);
    for (const call of allocate.mock.calls) assert.ok(Math.max(...call.arguments[0]) < 1 << 20);
  });
}

test('an error leaves a layer usable', () => {
  const layer = conv({ zeroPoint: 200 });
  for (let turn = 0; turn < 2; turn++) {
    assert.deepEqual(layer.run(image), {
      data: new Uint8Array(16).fill(200),
      shape: [1, 4, 2, 2],
      scale: 1,
      zeroPoint: 200,
    });
    refuses(() => layer.run(signed(1, 2, 4, 4)), 'ARGUMENT', /for a qint8 input/);
  }
});
