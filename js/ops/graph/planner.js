// Turns checked nodes into a Program for each form of request, and keeps those. docs/architecture.md tells how.
import { tablesEpoch } from '../../tables/store.js';
import { storeOf } from '../../tables/table.js';
import { Program, writing } from '../program.js';
import { countOf } from '../tensors.js';
import { Workspace } from '../workspace.js';
import { Emitter } from './emitter.js';
import { liveNodes, rewrite } from './ir.js';
import { foldConstants, splitLayers } from './layers.js';
import { serverOf } from './lookups.js';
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

/** @import { Instance, KernelArray } from '../../wasm/instance.js' */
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
/** Each form of request may split a layer its own way. Past this many bytes of weights, few plans are kept. */
const MAX_PACKED_BYTES = 256 << 20;
const MIN_PLANS = 8;
/** A request's form has these flags for each of its arrays, and then for each of its lists. */
const SHARED = 1;
const WEIGHTED = 2;
const JOINED = 4;

/** @typedef {ReturnType<typeof plan> & { form: Uint8Array, epoch?: number, serve?: Instance['serve'] }} Plan */

/** Which inputs have one sample decides what is computed once, so each form of request has a plan of its own. */
export class Plans {
  #graph;
  #inFloat32;
  /** @type {Plan[]} */
  #plans = [];
  /** @type {Map<string, StaticData>} */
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
      chosen.serve = serverOf(chosen.tables);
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
    for (const [key, staticData] of this.#packed) if (!used.has(staticData)) this.#packed.delete(key);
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
      packed: this.#packed,
      workspace: this.workspace,
      inFloat32: this.#inFloat32,
      allowsNan: this.allowsNan,
    });
    this.#plans.unshift({ ...made, form: form.slice() });
    return this.#plans[0];
  }
}
