// The steps of the nodes that read tables.
import * as abi from '../../../generated/ops.js';
import { Mode } from '../../../generated/tables.js';
import { within } from '../../errors.js';
import { takesWeights } from '../../models/collection.js';
import { modeNumber } from '../../tables/lookups.js';
import { storeOf } from '../../tables/table.js';
import { step } from '../code-steps.js';
import { countOf } from '../tensors.js';
import { homesOf, tensorOf } from './lower-floats.js';
import { addressOf } from './views.js';

/** @import { Emitter } from './emitter.js' */
/** @import { Lowering } from './lower-floats.js' */
/** @import { Node } from './node.js' */

/** In a job, which is written again when a table changes. @param {{ rows: number }} table @returns {any} */
const rowCountOf = (table) => ({ valueOf: () => table.rows });

/** @param {Emitter} to @param {Node} node */
function linkOf(to, node) {
  const { table, tableTitle } = node;
  const address = { valueOf: () => storeOf(table, tableTitle).address };
  const isNear = { valueOf: () => Number(storeOf(table, tableTitle).block.arena === to.setting.arena()) };
  return {
    number: to.tables.push(node) - 1,
    address,
    isNear: /** @type {any} */ (isNear),
    rows: rowCountOf(table),
    dim: table.dim,
  };
}

/** A key's ids, or its weights. @param {Emitter} to @param {Node} key @param {boolean} readsWeights */
function readKey(to, key, readsWeights) {
  const view = to.newView({ ...key, list: to.listOf(key) });
  const job = { target: addressOf(view), takesWeights: readsWeights };
  return to.add(key, view, step(abi.Kernel.READ_KEY, abi.writeKeyReading, job, [view.home]));
}

/** The node's ids as int32, and their weights if it takes any. @param {Emitter} to @param {Node} node */
function operandsOf(to, node) {
  const [ids, weights] = node.inputs;
  if (ids.op === 'key') {
    const table = { weighted: node.table.weighted, pooling: node.pooling };
    const isWeighted = within(`${ids.subject}: ${node.tableTitle}`, () =>
      takesWeights(table, to.setting.hasWeights(ids)),
    );
    return (isWeighted ? [false, true] : [false]).map((takes) => readKey(to, ids, takes));
  }
  const wide = to.whole(ids, node.isShared);
  const narrow = to.newView({ ...wide, dtype: 'int32' });
  const job = { source: wide.home, target: addressOf(narrow), count: countOf(ids.shape), rows: rowCountOf(node.table) };
  to.add(node, narrow, step(abi.Kernel.NARROW, abi.writeNarrowing, job, homesOf([wide, narrow])));
  return weights ? [narrow, to.whole(weights, node.isShared)] : [narrow];
}

/** An embedding is a bag of each id, in which no id is padding. @type {Lowering} */
function lookUp(to, node) {
  const isBag = node.op === 'bag';
  const [ids, weights] = operandsOf(to, node);
  const target = to.target(node);
  const job = {
    table: linkOf(to, node),
    mode: isBag ? modeNumber(node.pooling, false) : Mode.SUM,
    padding: (isBag && !node.keepsPadding ? node.table.paddingIndex : undefined) ?? -1,
    precise: to.setting.inFloat32,
    ids: addressOf(ids),
    weights: weights ? addressOf(weights) : 0,
    list: ids.list ?? 0,
    bags: countOf(node.shape.slice(0, -1)),
    size: (isBag ? ids.shape.at(-1) : undefined) ?? 1,
    target: tensorOf(target),
  };
  const uses = homesOf([ids, weights ?? ids, target]);
  return to.add(node, target, step(abi.Kernel.LOOK_UP, abi.writeLookingUp, job, uses));
}

/** @type {Record<string, Lowering>} */
export const LOOKUPS = {
  embedding: lookUp,
  bag: lookUp,
  scores(to, node) {
    const [source, target] = [to.compact(node.inputs[0]), to.target(node)];
    const queries = countOf(node.shape.slice(0, -1));
    const job = { table: linkOf(to, node), source: tensorOf(source), target: tensorOf(target), queries };
    return to.add(node, target, step(abi.Kernel.SCORE, abi.writeRowScoring, job, homesOf([source, target])));
  },
};
