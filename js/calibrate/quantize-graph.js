// quantizeGraph: makes as many of a model's linear layers int8 as sample requests allow.
import { checkChoice, checkOptions, isRecord } from '../arguments.js';
import { EmbagError, mustBe, within } from '../errors.js';
import { freeName } from '../models/contents.js';
import { contentsOf, Model } from '../models/model.js';
import { quantize } from '../ops/functions.js';
import { compile, compileGraph, graphReader } from '../ops/graph/compile.js';
import { constantNode, newNode } from '../ops/graph/ir.js';
import { isScale, MIN_SCALE, sameShape } from '../ops/tensors.js';
import { Histogram } from './histogram.js';
import { METHODS } from './params.js';

/** @import { Graph } from '../ops/graph/read.js' */
/** @import { FloatLayer } from '../ops/graph/weights.js' */
/** @import * as Api from '../types/calibrate.js' */
/** @import { GraphNode } from '../types/graph.js' */
/** @import { Tensor } from '../types/index.js' */
/** @import { GraphValues } from '../types/ops.js' */

/**
 * A float layer as it would be in int8. `index` is its place among the graph's nodes.
 * @typedef {{ index: number, tensors: Record<'data' | 'scale' | 'gain', Tensor>, inputScale: number,
 *   inputZeroPoint: number }} Candidate
 */

const OWNER = 'quantizeGraph';
/** A layer of fewer outputs would gain no speed, and its sums would take so few values that scores would tie. */
const MIN_OUTPUTS = 8;

// ---- One layer. The loops over its weights are a small graph of their own.

const MAX_CODE = 127;
/** A column of zeros still needs a gain. */
const MIN_COLUMN_LENGTH = 1e-12;

/** @type {GraphNode[]} */
const BALANCE = [
  { op: 'mul', inputs: ['weights', 'weights'] },
  { op: 'sum', axis: 1 },
  { op: 'sqrt', name: 'norms' },
  { op: 'constant', data: MIN_COLUMN_LENGTH, name: 'shortest' },
  { op: 'maximum', inputs: ['norms', 'shortest'], name: 'lengths' },
  { op: 'div', inputs: ['weights', 'lengths'], name: 'balanced' },
  { op: 'abs' },
  { op: 'max', axis: 2, name: 'peaks' },
];

/**
 * Moves the length of each column of weights to its input, so that one step suits inputs of any size, and then rounds
 * each row of what is left.
 * @param {FloatLayer} layer
 */
function roundWeights({ readWeights, outputs, inputs }) {
  const weights = readWeights();
  const form = { weights: { shape: [1, outputs, inputs] } };
  const graph = compile({ inputs: form, nodes: BALANCE, outputs: ['lengths', 'balanced', 'peaks'] });
  try {
    const { lengths, balanced, peaks } = /** @type {Record<string, Float32Array>} */ (graph.run({ weights }));
    const scale = peaks.map((peak) => Math.max(peak / MAX_CODE, 2 * MIN_SCALE));
    const { data } = quantize(balanced, { shape: [outputs, inputs], scale, zeroPoint: 0, dtype: 'qint8' });
    return { lengths, scale, data: /** @type {Int8Array} */ (data) };
  } finally {
    graph.dispose();
  }
}

// ---- The graph

/**
 * Gives `use` the outputs of each request in turn.
 * @template T
 * @param {Graph} graph
 * @param {readonly GraphValues[]} requests
 * @param {(outputs: Float32Array[], request: number) => T} use
 */
function runAll(graph, requests, use, inFloat32 = false) {
  const compiled = compileGraph(() => graph, inFloat32);
  try {
    const run = (/** @type {number} */ i) => /** @type {Float32Array[]} */ (Object.values(compiled.run(requests[i])));
    return requests.map((_, i) => within(`${OWNER}: requests[${i}]`, () => use(run(i), i)));
  } finally {
    compiled.dispose();
  }
}

/** @param {Model} model @param {string | undefined} name */
const read = (model, name) => graphReader(model, name, OWNER)();

/**
 * Each float layer as it would be in int8, with its inputs' range chosen from their histogram.
 * @param {Graph} graph
 * @param {readonly GraphValues[]} requests
 * @param {Api.Method} method
 * @returns {Candidate[]}
 */
function calibrate(graph, requests, method) {
  const layers = graph.nodes.filter(({ layer }) => layer && !layer.int8 && layer.outputs >= MIN_OUTPUTS);
  if (layers.length === 0) return [];
  const rounded = layers.map(({ layer }) => roundWeights(layer));
  // Each layer's input, times its gains, becomes an output.
  const gains = layers.map(({ owner }, i) => constantNode(rounded[i].lengths, owner));
  const probes = layers.map(({ inputs: [input], owner }, i) =>
    newNode('mul', [input, gains[i]], input.shape, { isElementwise: true, owner }),
  );
  const outputs = probes.map((node, i) => ({ name: `${i}`, subject: OWNER, node }));
  const histograms = layers.map(() => new Histogram());
  const collect = (/** @type {Float32Array[]} */ values) =>
    values.map((each, i) =>
      within(`the input of ${layers[i].owner.replace(/^compile: /, '')}`, () => histograms[i].add(each)),
    );
  runAll({ ...graph, nodes: [...graph.nodes, ...gains, ...probes], outputs }, requests, collect, true);

  return layers.flatMap(({ index, layer }, i) => {
    const { lengths, scale, data } = rounded[i];
    const { scale: step, zeroPoint } = histograms[i].params({ method, reduceRange: true });
    if (!lengths.every(isScale) || !scale.every(isScale)) return [];
    const tensors = {
      data: { dtype: 'I8', shape: [layer.outputs, layer.inputs], data },
      scale: { dtype: 'F32', shape: [layer.outputs], data: scale },
      gain: { dtype: 'F32', shape: [layer.inputs], data: lengths },
    };
    return [{ index, tensors, inputScale: step, inputZeroPoint: zeroPoint }];
  });
}

/** Every field of these nodes that could be the name of a tensor. @param {any[]} nodes @returns {Set<unknown>} */
const namedBy = (nodes) =>
  new Set(
    nodes
      .filter(isRecord)
      .flatMap(({ name, input, inputs, weight, ...rest }) => [rest, weight ?? {}].flatMap(Object.values)),
  );

/** @param {Tensor} a @param {Tensor} b */
const isSame = (a, b) =>
  a.dtype === b.dtype && sameShape(a.shape, b.shape) && a.data.every((value, i) => value === b.data[i]);

/**
 * A model on the same tables, in which these layers of one graph are int8.
 * @param {Model} model
 * @param {string} graphName
 * @param {Candidate[]} chosen
 */
function withLayers(model, graphName, chosen) {
  const { tables, tensors: own, metadata } = contentsOf(model);
  const { graphs } = model;
  const tensors = new Map(own);
  /** A weight that several nodes share is stored once. @param {string} wanted @param {Tensor} tensor */
  function store(wanted, tensor) {
    const holdsOther = (/** @type {Tensor | undefined} */ held) => held !== undefined && !isSame(held, tensor);
    const name = freeName(wanted, { has: (taken) => tables.has(taken) || holdsOther(tensors.get(taken)) });
    tensors.set(name, tensor);
    return name;
  }
  const nodes = /** @type {any[]} */ (graphs[graphName].nodes);
  const replaced = chosen.map(({ index }) => ({ weight: nodes[index].weight }));
  for (const { index, tensors: parts, ...rounding } of chosen) {
    const [data, scale, inputGain] = Object.entries(parts).map(([part, tensor]) =>
      store(`${nodes[index].weight.data}.int8.${part}`, tensor),
    );
    nodes[index] = { ...nodes[index], weight: { data, scale }, ...rounding, inputGain };
  }
  const named = namedBy(Object.values(graphs).flatMap((graph) => graph.nodes));
  for (const name of namedBy(replaced)) if (!named.has(name)) tensors.delete(String(name));
  return new Model(tables, { tensors, metadata, graphs });
}

/**
 * The greatest of the outputs' relative errors, ‖y − ŷ‖ / ‖y‖ over all requests.
 * @param {Graph} graph
 * @param {readonly GraphValues[]} requests
 * @param {Float32Array[][]} expected
 */
function errorOf(graph, requests, expected) {
  const sums = expected[0].map(() => ({ signal: 0, noise: 0 }));
  runAll(graph, requests, (outputs, request) => {
    for (const [i, exact] of expected[request].entries()) {
      for (const [at, value] of exact.entries()) {
        // A score that a mask made infinite is right only if it stays so.
        sums[i].signal += Number.isFinite(value) ? value ** 2 : 0;
        sums[i].noise += Object.is(value, outputs[i][at]) ? 0 : (value - outputs[i][at]) ** 2;
      }
    }
  });
  const worst = Math.max(...sums.map(({ signal, noise }) => (noise === 0 ? 0 : Math.sqrt(noise / signal))));
  return Number.isNaN(worst) ? Infinity : worst;
}

/** @type {typeof Api.quantizeGraph} */
export function quantizeGraph(model, given, options) {
  const checked = checkOptions(options, ['graph', 'maxError', 'method'], OWNER);
  // The other methods clip the largest activations, which in a ranker often belong to the best candidates.
  const { maxError = 0.02, method = 'minmax', graph: named } = checked;
  if (typeof maxError !== 'number' || !(maxError >= 0))
    throw mustBe(`${OWNER}: maxError`, 'a number from 0', maxError, 'EMBAG_OPTION');
  checkChoice(method, METHODS, `${OWNER}: method`);
  if (!(model instanceof Model)) throw mustBe(`${OWNER}: model`, 'a Model', model);
  if (!Array.isArray(given)) throw mustBe(`${OWNER}: requests`, 'an array of inputs to run', given);
  const requests = [...given];
  const graph = read(model, named);
  const name = named ?? model.graphNames[0];
  if (graph.outputs.some(({ node }) => node.encoding))
    throw new EmbagError('EMBAG_ARGUMENT', `${OWNER}: the outputs must be floats`);
  const expected = runAll(graph, requests, (outputs) => outputs, true);
  if (!expected.some(([first]) => first.length > 0))
    throw new EmbagError('EMBAG_ARGUMENT', `${OWNER}: requests has no sample`);

  const candidates = calibrate(graph, requests, method);
  const errorWith = (/** @type {Candidate[]} */ chosen) =>
    errorOf(read(withLayers(model, name, chosen), name), requests, expected);
  if (errorWith(candidates) <= maxError) return withLayers(model, name, candidates);

  // Errors roughly add up, so the layers that cost least alone are tried first.
  const costs = candidates.map((candidate) => ({ candidate, error: errorWith([candidate]) }));
  /** @type {Candidate[]} */
  const chosen = [];
  for (const { candidate } of costs.filter(({ error }) => error <= maxError).sort((a, b) => a.error - b.error)) {
    if (errorWith([...chosen, candidate]) <= maxError) chosen.push(candidate);
  }
  return withLayers(model, name, chosen);
}
