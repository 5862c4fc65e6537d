// A model's graphs. Here they are only JSON to be kept; embag/ops checks and runs them.
import { entriesOf, isRecord } from '../arguments.js';
import { EmbagError, mustBe, show } from '../errors.js';

/** Each graph as JSON, by its name. @typedef {ReadonlyMap<string, string>} Graphs */

/** The name of a graph that was given none. */
export const FORWARD = 'forward';

/** @param {unknown} graph @param {string} subject */
function graphText(graph, subject) {
  if (!isRecord(graph)) throw mustBe(subject, 'an object { inputs, nodes, outputs }', graph);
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

/** @param {{ graph?: unknown, graphs?: any }} given one graph, or some by name @returns {Graphs} */
export function graphTexts({ graph, graphs }) {
  if (graph === undefined) {
    const entries = graphs === undefined ? [] : entriesOf(graphs, 'graphs');
    return new Map(entries.map(([name, each]) => [name, graphText(each, `graph ${show(name)}`)]));
  }
  if (graphs !== undefined) throw new EmbagError('EMBAG_OPTION', 'give graph or graphs, not both');
  return new Map([[FORWARD, graphText(graph, 'graph')]]);
}

/** Copies, as plain data. @param {Graphs} graphs @returns {Record<string, any>} */
export const parseGraphs = (graphs) => Object.fromEntries([...graphs].map(([name, text]) => [name, JSON.parse(text)]));

/**
 * A graph that has no name of its own stands alone, where every version since 2 has it.
 * @template T
 * @param {[string, T][]} entries
 * @returns {{ graph?: T, graphs?: Record<string, T> }}
 */
export const asInManifest = (entries) =>
  entries.some(([name]) => name !== FORWARD) ? { graphs: Object.fromEntries(entries) } : { graph: entries[0]?.[1] };
