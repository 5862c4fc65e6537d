// A graph's programs. Which inputs have one sample decides what is computed once, so each form of request has its own.
import { tablesEpoch } from '../../tables/store.js';
import { storeOf } from '../../tables/table.js';
import { Workspace } from '../workspace.js';
import { plan } from './planner.js';
import { serverOf } from './tables.js';

/** @import { KernelArray } from '../../wasm/instance.js' */
/** @import { Resident } from '../workspace.js' */
/** @import { Node } from './node.js' */
/** @import { Graph } from './read.js' */
/** @import { Request } from './request.js' */

const MOST_PLANS = 256;
/** Each form of request may split a layer in its own way. Past this many bytes of weights, only a few plans are kept. */
const MOST_PACKED_BYTES = 256 << 20;
const FEWEST_PLANS = 8;
/** The bits of a form, which has one number for each array and then one for each list. */
const SHARED = 1;
const WEIGHTED = 2;
const JOINED = 4;

/** @typedef {ReturnType<typeof plan> & { form: Uint8Array, epoch?: number, serve?: ReturnType<typeof serverOf> }} Plan */

/**
 * A map's entry, which is made if it is new.
 * @template Key, Value
 * @param {Map<Key, Value>} map
 * @param {Key} key
 * @param {() => Value} make
 */
const entryOf = (map, key, make) => /** @type {Value} */ (map.get(key) ?? map.set(key, make()).get(key));

export class Plans {
  #graph;
  #inFloat32;
  /** @type {Plan[]} */
  #plans = [];
  /** By layer. Plans share these. @type {Map<object, Map<string, Resident>>} */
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
    // A graph that asks whether a value equals itself is looking for NaN, so it takes that for a missing value.
    this.allowsNan = graph.nodes.some(({ op, inputs: [a, b] }) => op === 'equal' && a === b && a.dtype === 'float32');

    // Planning for the plainest request packs every weight, and finds what is too large, before any request comes.
    for (const {
      table,
      inputs: [ids],
    } of lookups) {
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

  /** @param {Plan} chosen @param {Request} request @param {KernelArray[]} results */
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
    return length === MOST_PLANS || (length >= FEWEST_PLANS && this.workspace.residentBytes > MOST_PACKED_BYTES);
  }

  /** It is chosen by chance, so that no cycle of forms loses each plan just before its turn. */
  #forgetOne() {
    this.#plans.splice(Math.floor(Math.random() * this.#plans.length), 1);
    const used = new Set(this.#plans.flatMap(({ program }) => program.residents));
    this.workspace.keepOnly(used);
    for (const byKey of this.#packed.values()) {
      for (const [key, resident] of byKey) if (!used.has(resident)) byKey.delete(key);
    }
  }

  #find() {
    const form = this.#form;
    for (const known of this.#plans) {
      let same = 0;
      while (same < form.length && form[same] === known.form[same]) same++;
      if (same === form.length) return known;
    }
    while (this.#isFull()) this.#forgetOne();

    const { nodes, outputs, arrayCount } = this.#graph;
    const has =
      (/** @type {number} */ bit) =>
      (/** @type {Node} */ { list, array }) =>
        (form[list === undefined ? array : arrayCount + list] & bit) !== 0;
    const made = plan({ nodes, outputs: outputs.map(({ node }) => node) }, arrayCount, {
      isShared: has(SHARED),
      hasWeights: has(WEIGHTED),
      isJoined: has(JOINED),
      packed: (layer, key, pack) =>
        entryOf(
          entryOf(this.#packed, layer, () => new Map()),
          key,
          pack,
        ),
      arena: () => this.workspace.arena,
      inFloat32: this.#inFloat32,
      allowsNan: this.allowsNan,
    });
    this.#plans.unshift({ ...made, form: form.slice() });
    return this.#plans[0];
  }
}
