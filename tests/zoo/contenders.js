// One model of the zoo, in embag and in both onnxruntimes. Each gives a function that answers a request.
import { existsSync, readFileSync } from 'node:fs';
import { compile } from 'embag/ops';
import { openSession, RUNTIMES } from '../bench/onnx.js';

const ARRAYS = {
  int64: BigInt64Array,
  int32: Int32Array,
  bool: Uint8Array,
  float32: Float32Array,
  float64: Float64Array,
};

const typed = (dtype, data) => ARRAYS[dtype].from(data, dtype === 'int64' ? BigInt : Number);

/** Both sides get the same typed arrays. The inputs that all samples share are given to embag once. */
export function embagRunner(model, precision) {
  const graph = compile(model, { precision });
  return ({ samples, shared, inputs, outputs }) => {
    const given = Object.keys(graph.inputs).map((name) => {
      const { dtype, data } = inputs[name];
      return [name, typed(dtype, shared.includes(name) ? data.slice(0, data.length / samples) : data)];
    });
    const request = Object.fromEntries(given);
    const names = Object.keys(outputs).map((name) => (name in graph.shapes ? name : `${name}_`));
    return { run: () => graph.run(request), valuesOf: (results) => names.map((name) => results[name]) };
  };
}

/** By name. There are none if PyTorch could not write the model as ONNX, or if a runtime cannot open it. */
export async function peerRunners(path) {
  const peers = {};
  for (const name of existsSync(path) ? RUNTIMES : []) {
    const { session, Tensor } = await openSession(name, readFileSync(path)).catch(() => ({}));
    if (!session) continue;
    const prepare = ({ inputs }) => {
      const given = session.inputNames.map((input) => {
        const { dtype, shape, data } = inputs[input];
        return [input, new Tensor(dtype, typed(dtype, data), shape)];
      });
      const feeds = Object.fromEntries(given);
      return {
        run: () => session.run(feeds),
        valuesOf: (results) => session.outputNames.map((key) => results[key].data),
      };
    };
    peers[name] = { prepare, release: () => session.release() };
  }
  return peers;
}
