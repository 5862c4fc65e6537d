// Turns checked nodes into a Program for each form of request, and keeps those. docs/architecture.md tells how.
import { ArrayStruct, Type } from '../../../generated/bridge.js';
import { Service } from '../../../generated/ops.js';
import { Bags, Feature, Listing, Pooling, Question, Scoring, writeScoring } from '../../../generated/tables.js';
import { writePoolingJob } from '../../tables/lookups.js';
import { tablesEpoch } from '../../tables/store.js';
import { storeOf } from '../../tables/table.js';
import { ARRAY_OF, hostArray } from '../../wasm/instance.js';
import { Program, writing } from '../program.js';
import { countOf } from '../tensors.js';
import { Workspace } from '../workspace.js';
import { Emitter } from './emitter.js';
import { liveNodes, rewrite } from './ir.js';
import { foldConstants, splitLayers } from './layers.js';
import { elementwise, LOWERINGS } from './lowering.js';
import { INT8_LOWERINGS, readCodes } from './lowering-int8.js';
import { pushDownPicks } from './pushdown.js';
import {
  annotate,
  fuseMultiplyAdds,
  fuseRelus,
  outerProductToMul,
  simplifyViews,
  sumToBag,
  sumToMatmul,
  unpackSmallTables,
} from './rewrites.js';

/** @import { Store } from '../../tables/store.js' */
/** @import { KernelArray } from '../../wasm/instance.js' */
/** @import { Instance } from '../../wasm/instance.js' */
/** @import { StaticData } from '../workspace.js' */
/** @import { PlanOptions } from './emitter.js' */
/** @import { Node, Subgraph } from './ir.js' */
/** @import { Graph } from './read.js' */
/** @import { Request } from './request.js' */

/** These are lowered only when a node reads them, so that they hold no buffer before they must. */
const LAZY_OPS = ['input', 'key', 'quantize'];

/** @param {Emitter} emitter @param {Node} node */
function lower(emitter, node) {
  if (node.op === 'quantize' || emitter.channelsLast.has(node)) return readCodes(emitter, node, 'nchw');
  return node.isElementwise ? elementwise(emitter, node) : LOWERINGS[node.op](emitter, node);
}

/**
 * Applies the rules in order. Nodes are annotated again wherever a rule may have changed what is shared or raw.
 * @param {Subgraph} subgraph
 * @param {PlanOptions} options
 */
function optimize(subgraph, { formOf, inFloat32 }) {
  const beforePushDown = [annotate(formOf), simplifyViews];
  const afterPushDown = [
    annotate(formOf),
    simplifyViews,
    outerProductToMul,
    sumToMatmul,
    sumToBag,
    unpackSmallTables,
    foldConstants,
    annotate(formOf),
    splitLayers(inFloat32),
    fuseRelus,
    fuseMultiplyAdds,
  ];
  return afterPushDown.reduce(rewrite, pushDownPicks(beforePushDown.reduce(rewrite, subgraph)));
}

/**
 * The program for one form of request, and the lookups whose tables it reads.
 * @param {Subgraph} subgraph which is not changed
 * @param {number} firstOutput the number of the first output among a run's arrays
 * @param {PlanOptions} options
 */
export function plan(subgraph, firstOutput, options) {
  const optimized = optimize(subgraph, options);
  const live = liveNodes(optimized);
  const emitter = new Emitter(live, options, lower);
  for (const node of live) {
    const computesOnCodes = node.inputs[0]?.encoding && node.op !== 'reshape';
    if (computesOnCodes) INT8_LOWERINGS[node.op](emitter, node);
    else if (!LAZY_OPS.includes(node.op)) emitter.read(node);
  }
  for (const [i, node] of optimized.outputs.entries()) {
    const view = emitter.whole(node, false);
    emitter.add(node, view, writing(firstOutput + i, view.storage, countOf(node.shape)));
  }
  const lists = [...emitter.lists.values()].sort((a, b) => a.source - b.source);
  return { program: new Program(emitter.shared, emitter.each, lists), tables: emitter.tables };
}

// ---- A graph's plans

const MAX_PLANS = 256;
/**
 * Each form of request may split a layer in its own way. Past this many bytes of weights, only a few plans are kept.
 */
const MAX_PACKED_BYTES = 256 << 20;
const MIN_PLANS = 8;
/** A request's form has these flags for each of its arrays, and then for each of its lists. */
const SHARED = 1;
const WEIGHTED = 2;
const JOINED = 4;

/**
 * @typedef {ReturnType<typeof plan> & { form: Uint8Array, epoch?: number, serve?: ReturnType<typeof serverOf> }} Plan
 */

/** Which inputs have one sample decides what is computed once, so each form of request has a plan of its own. */
export class Plans {
  #graph;
  #inFloat32;
  /** @type {Plan[]} */
  #plans = [];
  /** By layer. Plans share these. @type {Map<object, Map<string, StaticData>>} */
  #packed = new Map();
  #form;

  /** @param {Graph} graph @param {boolean} inFloat32 */
  constructor(graph, inFloat32) {
    this.#graph = graph;
    this.#inFloat32 = inFloat32;
    this.#form = new Uint8Array(graph.arrayCount + graph.listCount);
    const lookups = graph.nodes.filter(({ table }) => table);
    const [largest] = [...lookups].sort((a, b) => b.table.byteLength - a.table.byteLength);
    this.workspace = new Workspace(() => largest && storeOf(largest.table, largest.tableTitle).block.arena);
    // A graph that asks whether a value equals itself is looking for NaN, so its inputs may hold NaN.
    this.allowsNan = graph.nodes.some(({ op, inputs: [a, b] }) => op === 'equal' && a === b && a.dtype === 'float32');

    // Planning for the plainest request packs every weight, and finds what is too large, before any request comes.
    for (const { table, inputs } of lookups) {
      const [ids] = inputs;
      if (ids.op === 'key') this.#form[graph.arrayCount + Number(ids.list)] |= JOINED | (table.weighted ? WEIGHTED : 0);
    }
    try {
      this.#find().program.link(this.workspace, graph.batch ?? Infinity, 'compile');
    } catch (error) {
      this.workspace.dispose();
      throw error;
    }
  }

  /** The plan for a request. @param {Request} request */
  planFor({ samples, counts, sources }) {
    const form = this.#form;
    const { arrayCount, listCount } = this.#graph;
    for (let i = 0; i < arrayCount; i++) form[i] = counts[i] === 1 && samples > 1 ? SHARED : 0;
    for (let i = 0; i < listCount; i++) {
      const source = sources[i];
      if (!source) continue;
      const { batch, weights } = source.bags;
      form[arrayCount + i] =
        (batch === 1 && samples > 1 ? SHARED : 0) | (weights ? WEIGHTED : 0) | (source.keys ? JOINED : 0);
    }
    return this.#find();
  }

  /**
   * Runs a plan, and gives its failure if it has one.
   * @param {Plan} chosen
   * @param {Request} request
   * @param {KernelArray[]} results
   */
  run(chosen, { samples, arrays, sources }, results) {
    if (chosen.epoch !== tablesEpoch()) {
      chosen.serve = serverOf(chosen.tables.map(({ table, tableTitle }) => storeOf(table, tableTitle)));
      chosen.epoch = tablesEpoch();
    }
    const { program, serve } = chosen;
    program.link(this.workspace, this.#graph.batch ?? Infinity, 'run');
    return program.run(this.workspace, { samples, arrays: [...arrays, ...results], sources }, 'run', serve);
  }

  #isFull() {
    const { length } = this.#plans;
    return length === MAX_PLANS || (length >= MIN_PLANS && this.workspace.staticBytes > MAX_PACKED_BYTES);
  }

  /** Evicts a plan at random. Evicting the oldest would miss every time, on forms that take turns. */
  #evictOne() {
    this.#plans.splice(Math.floor(Math.random() * this.#plans.length), 1);
    const used = new Set(this.#plans.flatMap(({ program }) => program.statics));
    this.workspace.keepOnly(used);
    for (const byKey of this.#packed.values()) {
      for (const [key, staticData] of byKey) if (!used.has(staticData)) byKey.delete(key);
    }
  }

  /** @type {PlanOptions['packed']} */
  #packOnce(layer, key, pack) {
    const byKey = this.#packed.get(layer) ?? new Map();
    this.#packed.set(layer, byKey);
    if (!byKey.has(key)) byKey.set(key, pack());
    return byKey.get(key);
  }

  /** The plan for the current form, which is made if it is new. */
  #find() {
    const form = this.#form;
    for (const known of this.#plans) {
      let same = 0;
      while (same < form.length && form[same] === known.form[same]) same++;
      if (same === form.length) return known;
    }
    while (this.#isFull()) this.#evictOne();

    const { nodes, outputs, arrayCount } = this.#graph;
    const made = plan({ nodes, outputs: outputs.map(({ node }) => node) }, arrayCount, {
      formOf({ list, array }) {
        const flags = form[list === undefined ? array : arrayCount + list];
        return { isShared: (flags & SHARED) > 0, hasWeights: (flags & WEIGHTED) > 0, isJoined: (flags & JOINED) > 0 };
      },
      packed: (layer, key, pack) => this.#packOnce(layer, key, pack),
      arena: () => this.workspace.arena,
      inFloat32: this.#inFloat32,
      allowsNan: this.allowsNan,
    });
    this.#plans.unshift({ ...made, form: form.slice() });
    return this.#plans[0];
  }
}

// ---- Serves the executor's calls on tables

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
  if (service === Service.SCORING) {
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

/** @param {Store[]} stores by the numbers that a program's jobs give them @returns {NonNullable<Instance['serve']>} */
const serverOf = (stores) => (caller, service, number, job) => {
  const store = stores[number];
  const { kernels } = store;
  if (kernels.memory !== caller.memory) return callAcross(caller.words, service, store, job);
  return service === Service.POOLING ? kernels.exports.pool(job) : kernels.exports.scores(job);
};
