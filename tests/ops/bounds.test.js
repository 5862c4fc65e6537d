// Holds the int8 kernels to the buffer sizes in src/ops/ops.h. Each step that the API runs is run again in a memory of
// noise, once for each of its buffers, with that buffer against the memory's end: one byte too far is a trap.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Histogram } from 'embag/calibrate';
import { compile } from 'embag/ops';
import { CONSTANTS_END } from '../../generated/bridge.js';
import { SLACK_BYTES as SLACK, Step, writeExecution, writeFilter, writeStep } from '../../generated/ops.js';
import { opsModule } from '../../js/ops/kernels.js';
import { Instance } from '../../js/wasm/instance.js';
import { seeded } from '../support/random.js';
import { evaluate, randomGraph } from './graphs.js';
import { alone, kernelOf, randomLayer, randomTensor, watchSteps } from './support.js';

const PAGE = 65536;
const GAP = 64;
const START = PAGE * Math.ceil((CONSTANTS_END + opsModule.scratchBytes) / PAGE);
const NOISE = Buffer.alloc(8 << 20, Uint8Array.from(seeded(5).ids(4099, 256)));

const memory = new WebAssembly.Memory({
  initial: (START + NOISE.length) / PAGE,
  maximum: (START + NOISE.length) / PAGE,
});
const kernels = new Instance(opsModule, memory, CONSTANTS_END);
const bytes = Buffer.from(memory.buffer);
// Bound now, so that the test does not watch its own calls.
const call = kernels.call.bind(kernels);

function runStep({ kernel, write }, fields, samples) {
  writeStep(kernels, START, { kernel, list: 0 });
  write(kernels, START + Step.job, fields);
  const each = { steps: START, stepCount: 1 };
  return call('execute', writeExecution, { shared: {}, each, samples, piece: samples, failure: {} });
}

const input = (size, slack = 0) => ({ size, slack, read: true });
const output = (size) => ({ size, slack: 0, written: true });
const scratch = (size, slack = 0) => ({ size, slack, scratch: true });
const counter = (size) => ({ size, slack: 0, read: true, scratch: true });

const conversion = (source, target) => ({ source, target });

/** Each kernel's buffers, from the other fields of its job. */
const BUFFERS = {
  QUANTIZE_CODES: ({ rows, columns }, n) => conversion(input(4 * n * rows * columns), output(n * rows * columns)),
  DEQUANTIZE_CODES: ({ rows, columns }, n) =>
    conversion(input(n * rows * columns, SLACK), output(4 * n * rows * columns)),
  REARRANGE_CODES: ({ rows, columns }, n) => conversion(input(n * rows * columns, SLACK), output(n * rows * columns)),
  ADD_CODES: ({ count }, n) => ({ a: input(n * count, SLACK), b: input(n * count, SLACK), target: output(n * count) }),
  UPSAMPLE_CODES: ({ planes, channels, y, x }, n) => ({
    source: input(n * planes * y.from * x.from * channels, SLACK),
    target: output(n * planes * y.to * x.to * channels),
    scratch: scratch(5 * x.to, SLACK),
  }),
  pack: ({ filter, filter: { groups, outputs, inputs, height, width } }) => ({
    codes: input(groups * outputs * inputs * height * width),
    zeroPoints: input(4 * groups * outputs),
    packed: output(call('packedBytes', writeFilter, filter)),
  }),
  CONVOLVE_CODES: ({ filter, filter: { groups, outputs, inputs }, y, x }, n) => ({
    source: input(n * y.from * x.from * groups * inputs, SLACK),
    target: output(n * y.to * x.to * groups * outputs),
    scratch: scratch(call('scratchBytes', writeFilter, filter)),
    packed: input(call('packedBytes', writeFilter, filter)),
    scales: input(4 * groups * outputs),
    biases: input(4 * groups * outputs),
  }),
  widenRange: ({ count }) => ({ values: input(4 * count), range: counter(8) }),
  tally: ({ count, bins }) => ({ values: input(4 * count), counts: counter(4 * (bins + 1)) }),
};

/** `run(fields)` calls the kernel. Operands are any codes, and the other buffers are as they are in `memory`. */
function replay(kernel, fields, samples, memory, run) {
  const named = Object.entries(BUFFERS[kernel](fields, samples));
  const buffers = named.map(([, buffer]) => buffer);
  for (const [name, buffer] of named) {
    const isOperand = ['source', 'a', 'b'].includes(name);
    const operand = () =>
      kernel === 'QUANTIZE_CODES'
        ? new Uint8Array(seeded(1).normals(buffer.size / 4).buffer)
        : NOISE.subarray(7, 7 + buffer.size);
    if (buffer.read)
      buffer.contents = isOperand ? operand() : new Uint8Array(memory.buffer, Number(fields[name]), buffer.size);
  }
  for (const last of buffers) {
    let start = bytes.length;
    for (const buffer of [last, ...buffers.filter((other) => other !== last)]) {
      buffer.address = start - buffer.size - buffer.slack;
      start = buffer.address - GAP;
    }
    NOISE.copy(bytes, start, 0, bytes.length - start);
    for (const { read, contents, address } of buffers) if (read) bytes.set(contents, address);
    const expected = Buffer.from(bytes.subarray(start));
    const addresses = Object.fromEntries(named.map(([name, { address }]) => [name, address]));
    assert.equal(run({ ...fields, ...addresses }), 0);
    for (const buffer of buffers) {
      const { written, scratch, address, size } = buffer;
      // The first run's result must come again, whatever lies around the buffers.
      if (written) buffer.contents ??= Buffer.from(bytes.subarray(address, address + size));
      if (written || scratch)
        expected.set(written ? buffer.contents : bytes.subarray(address, address + size), address - start);
    }
    assert.ok(
      expected.equals(bytes.subarray(start)),
      `${kernel}(${JSON.stringify(fields)}) gave another result, or wrote out of bounds`,
    );
  }
}

test('kernels keep within their buffers, and ignore what is around them', (t) => {
  const seen = new Set();
  watchSteps(t, (steps, samples) => {
    for (const step of steps.filter((step) => samples > 0 && kernelOf(step) in BUFFERS)) {
      seen.add(kernelOf(step));
      const weights = step.uses.find(({ blocks }) => blocks);
      replay(kernelOf(step), step.job, samples, weights?.blocks[0].arena.memory, (fields) =>
        runStep(step, fields, samples),
      );
    }
  });
  const watched = Instance.prototype.call;
  t.mock.method(Instance.prototype, 'call', function (kernel, write, fields) {
    const status = watched.call(this, kernel, write, fields);
    if (kernel in BUFFERS) {
      seen.add(kernel);
      replay(kernel, fields, 1, this.memory, (moved) => call(kernel, write, moved));
    }
    return status;
  });
  const random = seeded(4);
  for (let run = 0; run < 300; run++) {
    const { graph, inputs } = randomGraph(random);
    const compiled = compile(graph);
    compiled.run(inputs);
    compiled.dispose();
    evaluate(graph, inputs, alone);
  }
  function convolve(shape, weightShape) {
    const q = randomTensor(random, shape);
    const { weight, options } = randomLayer(random, q, weightShape);
    alone.conv2d(q, weight, options);
  }
  // Wider layers than the random graphs have.
  convolve([1, 131, 3, 3], [127, 131, 1, 1]);
  convolve([2, 27, 3, 4], [95, 27, 2, 3]);
  convolve([1, 5401, 3, 6], [63, 5401, 1, 1]);
  convolve([1, 65827, 1, 4], [3, 65827, 1, 1]);
  for (let count = 1; count < 10; count++) new Histogram({ bins: count + 1 }).add(random.normals(count));
  assert.deepEqual(seen, new Set(Object.keys(BUFFERS)));
});
