// conv2d and linear, called alone: each is a graph of one node, planned again when its input changes form.
import { checkOptions } from '../arguments.js';
import { sameEncoding } from './encodings.js';
import { plan } from './graph/planner.js';
import { defineConv2d, defineLinear, OPTIONS } from './operators.js';
import { runner } from './runner.js';
import { arrayOf, checkTensor, countOf, newResult, sameShape, tensorOf } from './tensors.js';
import { Workspace } from './workspace.js';

/** @import * as Api from '../types/ops.js' */
/** @import { Codes, LayerDefinition } from './operators.js' */
/** @import { Node } from './graph/node.js' */

/** @type {any} */
const PLAIN_REQUEST = { isShared: () => false };

/**
 * @param {Codes} a
 * @param {Codes} b
 */
const sameForm = (a, b) => sameShape(a.shape, b.shape) && sameEncoding(a.encoding, b.encoding);

/**
 * @param {'conv2d' | 'linear'} op
 * @param {LayerDefinition} definition
 * @param {(shape: number[]) => number} batchAxes how many of an input's first axes count samples
 * @returns {Api.Layer}
 */
function layer(op, { weights, apply }, batchAxes) {
  const workspace = new Workspace();
  workspace.settle([weights]);

  /** @param {Codes} form */
  function planFor(form) {
    const result = apply(form);
    /** @type {Node} */
    const input = { op: 'input', inputs: [], array: 0, dtype: form.encoding.dtype, owner: op, ...form };
    /** @type {Node} */
    const output = { ...input, op, inputs: [input], ...result };
    return { form, result, ...plan({ nodes: [input, output], outputs: [output] }, 1, PLAIN_REQUEST) };
  }

  /** @type {ReturnType<typeof planFor> | undefined} */
  let latest;
  return runner(workspace, op, (q, _, checkLive) => {
    const { data, shape, encoding } = checkTensor(q, `${op}: input`);
    checkLive();
    const batch = shape.splice(0, batchAxes(shape));
    const form = { shape, encoding };
    if (!latest || !sameForm(latest.form, form)) latest = planFor(form);
    const { result, program } = latest;
    const samples = countOf(batch);
    const codes = newResult(encoding.dtype, samples * countOf(result.shape), op);
    program.run(workspace, { samples, arrays: [arrayOf(data), arrayOf(codes)] }, op);
    return tensorOf(codes, batch.concat(result.shape), result.encoding);
  });
}

/** @type {typeof Api.conv2d} */
export function conv2d(weight, options) {
  return layer('conv2d', defineConv2d(weight, checkOptions(options, OPTIONS.conv2d, 'conv2d'), 'conv2d'), () => 1);
}

/** @type {typeof Api.linear} */
export function linear(weight, options) {
  const definition = defineLinear(weight, checkOptions(options, OPTIONS.linear, 'linear'), 'linear');
  return layer('linear', definition, (shape) => shape.length - 1);
}
