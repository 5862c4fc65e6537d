// The nodes that read tables: their steps, and the calls that those make to the tables' own kernels.
import { ArrayStruct, Type } from '../../../generated/bridge.js';
import * as abi from '../../../generated/ops.js';
import { Bags, Feature, Listing, Mode, Pooling, Question, Scoring, writeScoring } from '../../../generated/tables.js';
import { within } from '../../errors.js';
import { takesWeights } from '../../models/collection.js';
import { modeNumber, writePoolingJob } from '../../tables/lookups.js';
import { storeOf } from '../../tables/table.js';
import { ARRAY_OF, hostArray } from '../../wasm/instance.js';
import { countOf } from '../tensors.js';

/** @import { Store } from '../../tables/store.js' */
/** @import { Instance } from '../../wasm/instance.js' */
/** @import { Emitter } from './emitter.js' */
/** @import { Node } from './ir.js' */
/** @import { Lowering } from './lowering.js' */

/**
 * A field of a job that is read each time that the job is written, as it is after a table has changed or moved.
 * @param {() => number} read
 * @returns {any}
 */
const live = (read) => ({ valueOf: read });

/** A job's TableLink. @param {Emitter} emitter @param {Node} node */
function linkOf({ tables, options: { workspace } }, node) {
  const { table, tableTitle } = node;
  return {
    number: tables.push(node) - 1,
    address: live(() => storeOf(table, tableTitle).address),
    isNear: live(() => Number(storeOf(table, tableTitle).block.arena === workspace.arena)),
    rows: live(() => table.rows),
    dim: table.dim,
  };
}

/** A key's ids, and their weights if the node takes them. @param {Emitter} emitter @param {Node} node */
function readKey(emitter, { inputs: [key], table, tableTitle, pooling }) {
  /** @param {boolean} takesWeights */
  function read(takesWeights) {
    const target = emitter.newView({ ...key, list: emitter.listOf(key) });
    return emitter.emit(key, target, abi.Kernel.READ_KEY, abi.writeKeyReading, { target, takesWeights });
  }
  const settings = { weighted: table.weighted, pooling };
  const isWeighted = within(`${key.subject}: ${tableTitle}`, () => takesWeights(settings, key.hasWeights));
  return isWeighted ? [read(false), read(true)] : [read(false)];
}

/** Any other ids, as int32, and their weights if the node has any. @param {Emitter} emitter @param {Node} node */
function readIds(emitter, node) {
  const [ids, weights] = node.inputs;
  const source = emitter.whole(ids, node.isShared);
  const target = emitter.newView({ ...source, dtype: 'int32' });
  const job = { source, target, count: countOf(ids.shape), rows: live(() => node.table.rows) };
  emitter.emit(node, target, abi.Kernel.CAST_IDS, abi.writeIdCast, job);
  return weights ? [target, emitter.whole(weights, node.isShared)] : [target];
}

/** An embedding is lowered as a bag of one for each id, with no padding id. @type {Lowering} */
export function lookUp(emitter, node) {
  const isBag = node.op === 'bag';
  const skipsPadding = isBag && !node.keepsPadding;
  const [ids, weights] = node.inputs[0].op === 'key' ? readKey(emitter, node) : readIds(emitter, node);
  const target = emitter.target(node);
  return emitter.emit(node, target, abi.Kernel.LOOK_UP, abi.writeLookup, {
    table: linkOf(emitter, node),
    mode: isBag ? modeNumber(node.pooling, false) : Mode.SUM,
    padding: skipsPadding ? (node.table.paddingIndex ?? -1) : -1,
    precise: emitter.options.inFloat32,
    ids,
    weights: weights ?? 0,
    list: ids.list ?? 0,
    bags: countOf(node.shape.slice(0, -1)),
    size: isBag ? (ids.shape.at(-1) ?? 1) : 1,
    target: target.asTensor(),
  });
}

/** @type {Lowering} */
export function scores(emitter, node) {
  const [source, target] = [emitter.contiguous(node.inputs[0]), emitter.target(node)];
  const queries = countOf(node.shape.slice(0, -1));
  const job = { table: linkOf(emitter, node), source: source.asTensor(), target: target.asTensor(), queries };
  return emitter.emit(node, target, abi.Kernel.SCORE, abi.writeRowScoring, job);
}

// ---- Serving the executor's calls on tables

/**
 * A table in another memory than the graph's is called as JavaScript would call it, with views of the graph's buffers.
 * @param {Int32Array} words the graph's memory
 * @param {number} service
 * @param {Store} store
 * @param {number} job
 */
function callAcross(words, service, { kernels, address: table }, job) {
  const field = (/** @type {number} */ offset) => words[(job + offset) >>> 2];
  /** @param {number} at */
  function array(at) {
    const [type, length, data] = [ArrayStruct.type, ArrayStruct.length, ArrayStruct.data].map(
      (offset) => field(at + offset) >>> 0,
    );
    return type === Type.ABSENT ? undefined : hostArray(type, length, new ARRAY_OF[type](words.buffer, data, length));
  }
  if (service === abi.Service.SCORING) {
    const question = {
      table,
      query: array(Scoring.question + Question.query),
      cosine: false,
      listing: Listing.GIVEN_IDS,
      isRough: false,
    };
    return kernels.call('scores', writeScoring, { question, out: array(Scoring.out), keepsOut: false });
  }
  const [ids, bounds, weights] = [Bags.ids, Bags.bounds, Bags.weights].map((offset) => array(Pooling.bags + offset));
  const [mode, padding] = [Feature.mode, Feature.padding].map((offset) => field(Pooling.features + offset));
  return kernels.call('pool', writePoolingJob, {
    bags: {
      ids,
      bounds,
      weights,
      layout: field(Pooling.bags + Bags.layout),
      keys: 1,
      batch: field(Pooling.bags + Bags.batch),
      faultFeature: 0,
    },
    out: array(Pooling.out),
    precise: field(Pooling.precise),
    keepsOut: false,
    outStride: field(Pooling.outStride),
    outColumn: 0,
    normalize: false,
    featureCount: 1,
    features: [{ table, key: 0, mode, padding, weighted: weights !== undefined }],
  });
}

/** @param {Node[]} lookups by the numbers that their jobs give them @returns {Instance['serve']} */
export function serverOf(lookups) {
  const stores = lookups.map(({ table, tableTitle }) => storeOf(table, tableTitle));
  return (caller, service, number, job) => {
    const store = stores[number];
    const { kernels } = store;
    if (kernels.memory !== caller.memory) return callAcross(caller.words, service, store, job);
    return service === abi.Service.POOLING ? kernels.exports.pool(job) : kernels.exports.scores(job);
  };
}
