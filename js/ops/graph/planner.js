// Turns checked nodes into a Program, for requests of one form. docs/architecture.md tells how.
import { writing } from '../code-steps.js';
import { Program } from '../program.js';
import { countOf } from '../tensors.js';
import { Emitter } from './emitter.js';
import { foldConstants, splitLayers } from './layers.js';
import { ON_CODES, readCodes } from './lower-codes.js';
import { elementwise, ON_FLOATS } from './lower-floats.js';
import { LOOKUPS } from './lower-lookups.js';
import { narrow } from './narrowing.js';
import { liveNodes, rewrite } from './node.js';
import {
  fuseMultiplyAdds,
  fuseRelus,
  mark,
  multiplyElements,
  multiplyMatrices,
  poolRows,
  simplifyViews,
  unpackSmallTables,
} from './rewrites.js';

/** @import { Setting } from './emitter.js' */
/** @import { Flow, Node } from './node.js' */

/** These wait for their first reader, so that they hold no buffer before they must. */
const WAITING = ['input', 'key', 'quantize'];

/** @param {Emitter} to @param {Node} node */
function lower(to, node) {
  if (node.op === 'quantize' || to.pixels.has(node)) return readCodes(to, node, 'planes');
  return (node.formula ? elementwise : (LOOKUPS[node.op] ?? ON_FLOATS[node.op]))(to, node);
}

/** Nodes are marked again wherever the rules before may have changed what is shared or raw. @param {Flow} flow @param {Setting} setting */
function optimize(flow, { isShared, inFloat32 }) {
  const tidying = [mark(isShared), simplifyViews];
  const products = [multiplyElements, multiplyMatrices, poolRows, unpackSmallTables];
  const layers = [foldConstants, mark(isShared), splitLayers(inFloat32)];
  const fusions = [fuseRelus, fuseMultiplyAdds];
  const narrowed = narrow(tidying.reduce(rewrite, flow));
  return [...tidying, ...products, ...layers, ...fusions].reduce(rewrite, narrowed);
}

/**
 * @param {Flow} flow which is not changed
 * @param {number} firstOutput the number of the first output among a run's arrays
 * @param {Setting} setting
 */
export function plan(flow, firstOutput, setting) {
  const optimized = optimize(flow, setting);
  const live = liveNodes(optimized);
  const to = new Emitter(live, setting, lower);
  for (const node of live) {
    if (node.inputs[0]?.encoding && node.op !== 'reshape') ON_CODES[node.op](to, node);
    else if (!WAITING.includes(node.op)) to.read(node);
  }
  for (const [i, node] of optimized.outputs.entries()) {
    const view = to.whole(node, false);
    to.add(node, view, writing(firstOutput + i, view.home, countOf(node.shape)));
  }
  const lists = [...to.lists.values()].sort((a, b) => a.source - b.source);
  return { program: new Program(to.shared, to.each, lists), tables: to.tables };
}
