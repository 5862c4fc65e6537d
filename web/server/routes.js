// What the service computes. embag checks every value in a request, and its errors name the cause.
import { EmbagError } from 'embag';
import { dequantize } from 'embag/ops';
import { countSamples, readInputs, sampleSize } from './graph-inputs.js';
import { labelsOf } from './labels.js';

/** @import { Table } from 'embag' */
/** @import { Served } from './model.js' */

const MOST_FLOATS = 1 << 18;
const MOST_K = 10_000;
const MOST_SAMPLES = 10_000;

/** @param {Float32Array} values */
function finite(values) {
  // Several times quicker than Array.from.
  const numbers = new Array(values.length);
  for (let i = 0; i < values.length; i++) numbers[i] = values[i];
  if (numbers.every(Number.isFinite)) return numbers;
  throw new EmbagError('EMBAG_NOT_FINITE', 'the result overflows float32 or is NaN: scale the numbers you sent down');
}

/** An empty bag is three bytes to ask for and dim floats to answer. @param {Table} table @param {any} ids @param {any} options */
function checkBagCount({ dim }, ids, { offsets, lengths, includeLastOffset }) {
  const bags = Array.isArray(ids?.[0]) ? ids : (offsets ?? lengths);
  const count = Array.isArray(bags) ? bags.length - Number(includeLastOffset === true) : 1;
  const most = Math.floor(MOST_FLOATS / dim);
  if (count > most) throw new EmbagError('EMBAG_LIMIT', `there are ${count} bags; at dim ${dim} the limit is ${most}`);
}

/** @param {{ fieldNames: string[] }} table */
const fieldsIn = ({ fieldNames }) => (fieldNames.length > 0 ? fieldNames : undefined);

/** @param {Served} served */
export function describe({ model, graph, index }) {
  if (index) {
    const { rows, dim, bits, metric, lists, probes, recall } = index;
    return { index: { rows, dim, bits, metric, lists, probes, recall, fields: fieldsIn(index) } };
  }
  const tables = model.names.map((name) => {
    const { rows, dim, bits, pooling } = model.table(name);
    return { name, rows, dim, bits, pooling, fields: fieldsIn(model.table(name)) };
  });
  return { tables, metadata: model.metadata, graph: graph && { inputs: graph.inputs, shapes: graph.shapes } };
}

/** @param {Served} served @param {any} request */
export function bag({ model, index }, { table: name, ids, labels, missing, ...options }) {
  if (index) throw new EmbagError('EMBAG_NAME', 'the file is an index, which has no tables to pool');
  const table = model.table(name);
  checkBagCount(table, ids?.labels ?? ids ?? labels, options);
  const hasLabels = labels !== undefined || missing !== undefined;
  if (hasLabels && ids !== undefined)
    throw new EmbagError('EMBAG_OPTION', 'ids cannot be given with labels or missing');
  return { dim: table.dim, values: finite(table.bag(hasLabels ? { labels, missing } : ids, options)) };
}

/** @param {Served} served @param {any} request */
export function topK({ model, index }, { table: name, query, k = 10, ...options }) {
  const searched = index && name === undefined ? index : model.table(name);
  if (typeof k === 'number' && k > MOST_K) throw new EmbagError('EMBAG_LIMIT', `k is ${k}; the limit is ${MOST_K}`);
  const { ids, scores } = searched.topK(query, k, options);
  return { ids: Array.from(ids), scores: finite(scores), labels: labelsOf(searched, ids) };
}

/** @param {Served} served @param {any} request */
export function run({ model, graph }, request) {
  if (!graph) throw new EmbagError('EMBAG_NAME', 'the file has no graph. Export its model with example_inputs');
  const inputs = readInputs(model, request);
  const count = countSamples(graph, inputs);
  const floatsEach = Object.values(graph.shapes).reduce((sum, shape) => sum + sampleSize(shape), 0);
  const most = Math.min(MOST_SAMPLES, Math.floor(MOST_FLOATS / floatsEach));
  if (count > most) throw new EmbagError('EMBAG_LIMIT', `there are ${count} samples; this graph's limit is ${most}`);
  const outputs = Object.entries(graph.run(inputs));
  return Object.fromEntries(outputs.map(([name, out]) => [name, finite('data' in out ? dequantize(out) : out)]));
}
