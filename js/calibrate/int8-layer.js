// One linear layer of a graph, in int8. The loops over its weights are small graphs of their own.
import { quantize } from '../ops/functions.js';
import { compile } from '../ops/graph/compile.js';
import { LEAST_SCALE } from '../ops/limits.js';

/** @import { FloatLayer } from '../ops/graph/float-layer.js' */
/** @import { GraphNode } from '../types/graph.js' */

const GREATEST_CODE = 127;
/** A column of zeros still needs a gain. */
const SHORTEST_COLUMN = 1e-12;

/** @type {GraphNode[]} */
const BALANCE = [
  { op: 'mul', inputs: ['weights', 'weights'] },
  { op: 'sum', axis: 1 },
  { op: 'sqrt', name: 'norms' },
  { op: 'constant', data: SHORTEST_COLUMN, name: 'shortest' },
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
export function roundWeights({ weights, outputs, inputs }) {
  const form = { weights: { shape: [1, outputs, inputs] } };
  const graph = compile({ inputs: form, nodes: BALANCE, outputs: ['lengths', 'balanced', 'peaks'] });
  try {
    const { lengths, balanced, peaks } = /** @type {Record<string, Float32Array>} */ (graph.run({ weights }));
    const scale = peaks.map((peak) => Math.max(peak / GREATEST_CODE, 2 * LEAST_SCALE));
    const { data } = quantize(balanced, { shape: [outputs, inputs], scale, zeroPoint: 0, dtype: 'qint8' });
    return { lengths, scale, data: /** @type {Int8Array} */ (data) };
  } finally {
    graph.dispose();
  }
}
