// Builds small ONNX graphs, and runs them on one thread in either onnxruntime.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { ROOT } from '../support/needs.js';
import { timedAsync } from './measure.js';

export const requirePeer = createRequire(new URL('peers/', import.meta.url));
const { onnx } = requirePeer('onnx-proto');

const TYPES = { Float32Array: 1, Uint8Array: 2, Int8Array: 3, Int32Array: 6, BigInt64Array: 7 };

function attribute([name, value]) {
  const { INT, INTS, STRING } = onnx.AttributeProto.AttributeType;
  if (typeof value === 'string') return { name, type: STRING, s: Buffer.from(value) };
  return Array.isArray(value) ? { name, type: INTS, ints: value } : { name, type: INT, i: value };
}

/**
 * A model's bytes. `inputs` and `outputs` map names to typed array classes, `constants` maps names to `[data, dims]`,
 * and each node is `[operator, inputs, outputs, attributes?, domain?]`.
 */
export function buildModel({ inputs, outputs, constants, nodes }) {
  const declare = ([name, type]) => ({ name, type: { tensorType: { elemType: TYPES[type.name] } } });
  const initializer = Object.entries(constants).map(([name, [data, dims]]) => {
    return {
      name,
      dims,
      dataType: TYPES[data.constructor.name],
      rawData: new Uint8Array(data.buffer, data.byteOffset, data.byteLength),
    };
  });
  const node = nodes.map(([opType, input, output, attributes = {}, domain]) => {
    return { opType, input, output, domain, attribute: Object.entries(attributes).map(attribute) };
  });
  const graph = {
    name: 'bench',
    input: Object.entries(inputs).map(declare),
    output: Object.entries(outputs).map(declare),
    initializer,
    node,
  };
  const opsetImport = [{ version: 17 }, { domain: 'com.microsoft', version: 1 }];
  return onnx.ModelProto.encode({ irVersion: 8, opsetImport, graph }).finish();
}

/** Gather + ReduceSum on floats: `ids` [bags, length] give `pooled`. */
export function bagsModel(weights, dim) {
  return buildModel({
    inputs: { ids: Int32Array },
    outputs: { pooled: Float32Array },
    constants: { table: [weights, [weights.length / dim, dim]], axis: [BigInt64Array.of(1n), [1]] },
    nodes: [
      ['Gather', ['table', 'ids'], ['rows']],
      ['ReduceSum', ['rows', 'axis'], ['pooled'], { keepdims: 0 }],
    ],
  });
}

/** MatMul + TopK on floats: `query` [1, dim] gives `best` and `ids`. */
export function searchModel(weights, dim, k) {
  const rows = weights.length / dim;
  const columns = new Float32Array(weights.length);
  for (let i = 0; i < weights.length; i++) columns[(i % dim) * rows + Math.floor(i / dim)] = weights[i];
  return buildModel({
    inputs: { query: Float32Array },
    outputs: { best: Float32Array, ids: BigInt64Array },
    constants: { table: [columns, [dim, rows]], k: [BigInt64Array.of(BigInt(k)), [1]] },
    nodes: [
      ['MatMul', ['query', 'table'], ['scores']],
      ['TopK', ['scores', 'k'], ['best', 'ids']],
    ],
  });
}

export const RUNTIMES = ['onnxruntime-web', 'onnxruntime-node'];

/** A contender for each runtime. `feedsOf(Tensor)` makes the inputs that calls take in turn. */
export async function onnxContenders(model, feedsOf) {
  const contenders = {};
  const sessions = [];
  for (const name of RUNTIMES) {
    const { session, Tensor } = await openSession(name, model);
    const feeds = feedsOf(Tensor);
    contenders[name] = timedAsync((turn) => session.run(feeds[turn % feeds.length]));
    sessions.push(session);
  }
  return { contenders, release: () => Promise.all(sessions.map((session) => session.release())) };
}

/** `name` is 'onnxruntime-web' or 'onnxruntime-node'. */
export async function openSession(name, model) {
  // The two packages share one list of backends, in which 'cpu' belongs to whichever is loaded first.
  requirePeer('onnxruntime-node');
  const isNative = name === 'onnxruntime-node';
  const { env, InferenceSession, Tensor } = requirePeer(name);
  env.wasm.numThreads = 1;
  const session = await InferenceSession.create(model, {
    executionProviders: [isNative ? 'cpu' : 'wasm'],
    intraOpNumThreads: 1,
    interOpNumThreads: 1,
    logSeverityLevel: 3,
  });
  assert.equal(session.handler.constructor.name === 'OnnxruntimeSessionHandler', isNative, `${name}'s backend`);
  return { session, Tensor };
}

/** What a workload needs of Node, as page.js gives it in a browser. */
export const NODE = {
  read: (path) => readFileSync(join(ROOT, path)),
  async openSessions(bytes) {
    const sessions = {};
    for (const runtime of RUNTIMES) sessions[runtime] = await openSession(runtime, bytes);
    return sessions;
  },
};
