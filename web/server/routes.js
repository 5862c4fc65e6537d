// What the service computes. embag checks every value in a request, and its errors name the cause.
import { EmbagError } from 'embag';
import { dequantize } from 'embag/ops';
import { labelsOf } from './model.js';

/**
 * @import { Model, Table } from 'embag'
 * @import { CompiledGraph, GraphInput, GraphShape } from 'embag/ops'
 * @import { Served } from './model.js'
 * @typedef {(served: Served, request: any) => object} Route
 */

const MAX_FLOATS = 1 << 18;
const MAX_K = 10_000;
const MAX_SAMPLES = 10_000;
const DEEPEST = 16;
const DECIMAL = /^-?\d{1,20}$/;

/** @param {Float32Array} values */
function finite(values) {
  // Several times quicker than Array.from.
  const numbers = new Array(values.length);
  for (let i = 0; i < values.length; i++) numbers[i] = values[i];
  if (numbers.every(Number.isFinite)) return numbers;
  throw new EmbagError('EMBAG_NOT_FINITE', 'the result overflows float32 or is NaN: scale the numbers you sent down');
}

/**
 * An empty bag is three bytes to ask for and dim floats to answer.
 * @param {Table} table
 * @param {any} ids
 * @param {any} options
 */
function checkBagCount({ dim }, ids, { offsets, lengths, includeLastOffset }) {
  const bags = Array.isArray(ids?.[0]) ? ids : (offsets ?? lengths);
  const count = Array.isArray(bags) ? bags.length - Number(includeLastOffset === true) : 1;
  const most = Math.floor(MAX_FLOATS / dim);
  if (count > most) throw new EmbagError('EMBAG_LIMIT', `there are ${count} bags; at dim ${dim} the limit is ${most}`);
}

/** @param {{ fieldNames: string[] }} table */
const fieldsIn = ({ fieldNames }) => (fieldNames.length > 0 ? fieldNames : undefined);

/** @type {Route} */
function describe({ model, graphs, index }) {
  if (index) {
    const { rows, dim, bits, metric, lists, probes, recall } = index;
    return { index: { rows, dim, bits, metric, lists, probes, recall, fields: fieldsIn(index) } };
  }
  const tables = model.names.map((name) => {
    const { rows, dim, bits, pooling } = model.table(name);
    return { name, rows, dim, bits, pooling, fields: fieldsIn(model.table(name)) };
  });
  const forms = [...graphs].map(([name, { inputs, shapes }]) => [name, { inputs, shapes }]);
  const described = forms.length > 1 ? { graphs: Object.fromEntries(forms) } : { graph: forms[0]?.[1] };
  return { tables, metadata: model.metadata, ...described };
}

/** @type {Route} */
function bag({ model, index }, { table: name, ids, labels, missing, ...options }) {
  if (index) throw new EmbagError('EMBAG_NAME', 'the file is an index, which has no tables to pool');
  const table = model.table(name);
  checkBagCount(table, ids?.labels ?? ids ?? labels, options);
  const hasLabels = labels !== undefined || missing !== undefined;
  if (hasLabels && ids !== undefined)
    throw new EmbagError('EMBAG_OPTION', 'ids cannot be given with labels or missing');
  return { dim: table.dim, values: finite(table.bag(hasLabels ? { labels, missing } : ids, options)) };
}

/** @type {Route} */
function topK({ model, index }, { table: name, query, k = 10, ...options }) {
  const searched = index && name === undefined ? index : model.table(name);
  if (typeof k === 'number' && k > MAX_K) throw new EmbagError('EMBAG_LIMIT', `k is ${k}; the limit is ${MAX_K}`);
  const { ids, scores } = searched.topK(query, k, options);
  return { ids: Array.from(ids), scores: finite(scores), labels: labelsOf(searched, ids) };
}

/** A KeyedJaggedTensor lists its keys. @param {any} value */
const hasKeyNames = (value) => Array.isArray(value?.keys) && typeof value.keys[0] === 'string';

/**
 * JSON has no BigInt, so each string of digits in a list becomes one. Labels and the names of keys stay text.
 * @param {Model} model
 * @param {any} value
 * @returns {any}
 */
function readInputs(model, value, depth = 0) {
  if (typeof value !== 'object' || value === null) return value;
  if (depth > DEEPEST) throw new EmbagError('EMBAG_LIMIT', `the inputs are nested more than ${DEEPEST} deep`);
  if (Array.isArray(value)) return value.map((item) => readItem(model, item, depth + 1));
  const entries = Object.entries(value).map(([name, field]) => {
    const isText = (name === 'labels' && depth > 0) || (name === 'keys' && hasKeyNames(value));
    return [name, isText ? field : readInputs(model, field, depth + 1)];
  });
  return Object.fromEntries(entries);
}

/**
 * @param {Model} model
 * @param {any} item of a list
 * @param {number} depth
 */
function readItem(model, item, depth) {
  if (typeof item === 'string' && DECIMAL.test(item)) return BigInt(item);
  if (typeof item?.table !== 'string') return readInputs(model, item, depth);
  // `run` looks up the labels of a whole input, but not those of one sample among others.
  const { table, labels, ...options } = item;
  return model.table(table).idsOf(labels, options);
}

/** @param {any} value @returns {value is ArrayLike<unknown>} */
const isList = (value) => Array.isArray(value) || ArrayBuffer.isView(value);
/** The list in `{ labels }` or `{ ids }`, or else the value. @param {any} value */
const listIn = (value) => value?.labels ?? value?.ids ?? value;
/** @param {unknown} value */
const lengthOf = (value) => (isList(value) ? value.length : 0);

/** @param {GraphShape} shape */
const sampleSize = (shape) => shape.slice(1).reduce((/** @type {number} */ size, n) => size * Number(n), 1);

/**
 * How many samples one input has. A malformed value may count as none, since `run` refuses it.
 * @param {GraphInput} form
 * @param {any} value
 */
function samplesOf(form, value) {
  if (form.dtype === 'offsets') return lengthOf(value) - Number(form.includeLastOffset === true);
  if (form.dtype === 'jagged') {
    if (hasKeyNames(value)) return (lengthOf(value.lengths) || lengthOf(value.offsets) - 1) / value.keys.length;
    const bags = form.keys.map((key) => listIn(value?.[key]));
    const counts = bags.map((given) => lengthOf(isList(given) ? given : (given?.lengths ?? listIn(given?.values))));
    return Math.max(...counts);
  }
  const list = listIn(value);
  if (isList(list?.[0])) return list.length;
  return 'offsets' in form || 'lengths' in form ? 0 : lengthOf(list) / sampleSize(form.shape);
}

/**
 * The size of the batch, which must be known before the work is done.
 * @param {CompiledGraph} graph
 * @param {any} inputs
 */
function countSamples(graph, inputs) {
  const find = (/** @type {string} */ name) => inputs[name] ?? name.split('.').reduce((at, part) => at?.[part], inputs);
  return Math.ceil(Math.max(1, ...Object.entries(graph.inputs).map(([name, form]) => samplesOf(form, find(name)))));
}

/**
 * The graph of that name, or the only one.
 * @param {Served['graphs']} graphs
 * @param {string} [name]
 */
function graphNamed(graphs, name) {
  const names = [...graphs.keys()];
  if (names.length === 0)
    throw new EmbagError('EMBAG_NAME', 'the file has no graph. Export its model with example_inputs');
  const graph = name === undefined ? names.length === 1 && graphs.get(names[0]) : graphs.get(name);
  if (graph) return graph;
  throw new EmbagError('EMBAG_NAME', `graph must be one of ${JSON.stringify(names)}, got ${JSON.stringify(name)}`);
}

/** No input is a string, so a graph may have one that is named `graph`. @type {Route} */
function run({ model, graphs }, request) {
  const { graph: name, ...others } = request;
  const isNamed = typeof name === 'string';
  const graph = graphNamed(graphs, isNamed ? name : undefined);
  const inputs = readInputs(model, isNamed ? others : request);
  const count = countSamples(graph, inputs);
  const floatsEach = Object.values(graph.shapes).reduce((sum, shape) => sum + sampleSize(shape), 0);
  const most = Math.min(MAX_SAMPLES, Math.floor(MAX_FLOATS / floatsEach));
  if (count > most) throw new EmbagError('EMBAG_LIMIT', `there are ${count} samples; this graph's limit is ${most}`);
  const outputs = Object.entries(graph.run(inputs));
  return Object.fromEntries(outputs.map(([name, out]) => [name, finite('data' in out ? dequantize(out) : out)]));
}

/** @type {Record<string, Route>} */
export const ROUTES = { 'GET /': describe, 'POST /bag': bag, 'POST /topk': topK, 'POST /run': run };
