import assert from 'node:assert/strict';
import { test } from 'node:test';
import { compile, conv2d, linear, quantize, upsampleNearest2d } from 'embag/ops';
import { ARRAYS } from '../../js/ops/tensors.js';
import { heap } from '../../js/wasm/heap.js';
import { refuses } from '../support/errors.js';
import { seeded } from '../support/random.js';
import { reference } from './reference.js';
import { assertSame, randomLayer, randomTensor } from './support.js';

const random = seeded(5);
const image = randomTensor(random, [1, 8, 4, 4]);
const { weight, options } = randomLayer(random, image, [8, 8, 3, 3]);
const expected = reference.conv2d(image, weight, options);
const conv = { op: 'conv2d', weight, ...options };
const graphOf = (nodes, shape = image.shape) => ({
  inputs: { q: { shape, dtype: 'quint8', scale: image.scale, zeroPoint: image.zeroPoint } },
  nodes: [...nodes, { op: 'relu', name: 'y' }],
  outputs: ['y'],
});

/** The blocks that are taken from now on and not given back. */
function trackBlocks(t) {
  // The shared workspace keeps its buffers.
  quantize(new Float32Array(1), { scale: 1, zeroPoint: 0 });
  const allocate = t.mock.method(heap, 'allocate');
  const free = t.mock.method(heap, 'free');
  return () => {
    const freed = free.mock.calls.map((call) => call.arguments[0]);
    assert.equal(new Set(freed).size, freed.length, 'a block was freed twice');
    return allocate.mock.calls.flatMap((call) => call.result ?? []).filter((block) => !freed.includes(block));
  };
}

function refuseNewMemories(t) {
  t.mock.method(WebAssembly, 'Memory', function refuse() {
    throw new RangeError('could not allocate memory');
  });
}

test('dispose frees everything, twice is harmless, and run afterwards throws', (t) => {
  const held = trackBlocks(t);
  for (const [runner, input] of [
    [conv2d(weight, options), image],
    [compile(graphOf([conv])), { q: image }],
  ]) {
    runner.run(input);
    assert.notEqual(held().length, 0);
    runner[Symbol.dispose]();
    runner.dispose();
    refuses(() => runner.run(input), 'DISPOSED', /run was called after dispose$/);
  }
  assert.equal(held().length, 0);
});

test('a graph that fails to compile holds nothing', (t) => {
  const held = trackBlocks(t);
  const overflowing = { data: new Int8Array(40_000).fill(-128), shape: [1, 40_000], scale: 1, zeroPoint: 127 };
  const tail = [
    { op: 'upsampleNearest2d', size: [50, 100] },
    { op: 'flatten' },
    { op: 'linear', weight: overflowing, scale: 1, zeroPoint: 0 },
  ];
  refuses(() => compile(graphOf([conv, ...tail])), 'LIMIT', /^compile: nodes\[3\] \(linear\): weight could overflow/);
  refuseNewMemories(t);
  refuses(() => compile(graphOf([conv], [1, 8, 4000, 4000])), 'MEMORY', /out of memory/);
  assert.equal(held().length, 0);
});

test('running out of memory is an error, after which a layer still works', (t) => {
  const layer = conv2d(weight, options);
  assertSame(layer.run(image), expected);
  refuseNewMemories(t);
  const large = { ...image, data: new Uint8Array(8 * 4000 * 4000), shape: [1, 8, 4000, 4000] };
  refuses(() => layer.run(large), 'MEMORY', /out of memory/);
  const wide = { ...weight, data: new Int8Array(1 << 26), shape: [1 << 13, 1 << 13] };
  refuses(() => linear(wide, { scale: 1, zeroPoint: 0 }), 'MEMORY', /out of memory/);
  assertSame(layer.run(image), expected);

  t.mock.method(ARRAYS, 'quint8', function refuse() {
    throw new RangeError('Array buffer allocation failed');
  });
  refuses(() => layer.run(image), 'MEMORY', /out of memory/);
});

test('working memory does not grow with the batch, nor stay after one large image', (t) => {
  const held = trackBlocks(t);
  const bytes = () => held().reduce((total, { size }) => total + size, 0);
  const layer = conv2d(weight, options);
  layer.run({ ...image, data: new Uint8Array(40_000 * 128), shape: [40_000, 8, 4, 4] });
  quantize(new Float32Array(1 << 22), { scale: 1, zeroPoint: 0 });
  assert.ok(bytes() < 1 << 20);
  upsampleNearest2d(randomTensor(random, [1, 1, 2, 2]), { size: 3000 });
  assert.ok(bytes() < 1 << 20);
});

test('a thousand layers live at once', () => {
  const layers = Array.from({ length: 1000 }, () => conv2d(weight, options));
  for (const layer of [...layers, ...layers]) assertSame(layer.run(image), expected);
  for (const layer of layers) layer.dispose();
});

test('buffers past 2 GiB in a memory work', (t) => {
  const allocate = heap.allocate.bind(heap);
  t.mock.method(heap, 'allocate', (sizes) => {
    const [filler, ...blocks] = allocate([2 ** 31, ...sizes]);
    t.after(() => heap.free(filler));
    return blocks;
  });
  assertSame(conv2d(weight, options).run(image), expected);
});
