// A model's graph. Here it is only JSON to be kept; embag/ops checks and runs it.
import { isRecord } from '../arguments.js';
import { EmbagError, mustBe } from '../errors.js';

/** @param {unknown} graph */
export function graphText(graph) {
  if (graph === undefined) return undefined;
  if (!isRecord(graph)) throw mustBe('graph', 'an object { inputs, nodes, outputs }', graph);
  /** @param {string} key @param {unknown} value */
  function check(key, value) {
    const isLost =
      ArrayBuffer.isView(value) || typeof value === 'bigint' || (typeof value === 'number' && !Number.isFinite(value));
    if (isLost) throw mustBe(`the graph's ${key}`, "JSON, or the name of one of the model's tensors", value);
    return value;
  }
  try {
    return JSON.stringify(graph, check);
  } catch (cause) {
    if (cause instanceof EmbagError) throw cause;
    throw new EmbagError('EMBAG_ARGUMENT', 'the graph must be JSON, but it is circular or nested too deeply', {
      cause,
    });
  }
}
