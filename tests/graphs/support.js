import { Model, quantize } from 'embag';

/** A graph whose output, `y`, is its last node. */
export const graphOf = (inputs, ...nodes) => ({
  inputs,
  nodes: nodes.with(-1, { ...nodes.at(-1), name: 'y' }),
  outputs: ['y'],
});

/** Inputs of one form. */
export const inputsOf = (names, form) => Object.fromEntries(names.map((name) => [name, form]));

/**
 * A small ranker whose results can be worked out by hand. Row r of its table is [r, 10 r], and its one output is
 * the sum of `price`, of the first column of `item` and of the second column of `seen`.
 */
export function smallRanker({ rows = 100, ...options } = {}) {
  const films = quantize(
    new Float32Array(2 * rows).map((_, i) => (i >> 1) * (i % 2 ? 10 : 1)),
    { dim: 2, bits: 32, ...options },
  );
  const graph = {
    inputs: { price: { shape: [null, 1] }, sparse: { dtype: 'jagged', keys: ['seen', 'item'] } },
    nodes: [
      { op: 'bag', name: 'seen', inputs: ['sparse'], key: 'seen', table: 'films' },
      { op: 'bag', name: 'item', inputs: ['sparse'], key: 'item', table: 'films' },
      { op: 'concat', inputs: ['price', 'seen', 'item'], axis: 1 },
      { op: 'linear', name: 'output', weight: { data: 'head' } },
    ],
    outputs: ['output'],
  };
  const head = { dtype: 'F32', shape: [1, 5], data: Float32Array.of(1, 0, 1, 1, 0) };
  return new Model({ films }, { tensors: { head }, graph });
}

/** One user with three candidates, and their scores. */
export const REQUEST = { price: [0.5], sparse: { seen: [[1, 2]], item: { values: [7, 8, 9] } } };
export const SCORES = Float32Array.of(37.5, 38.5, 39.5);
