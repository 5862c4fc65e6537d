// A Model: named tables, tensors and graphs, on one thread or shared by several.
import { checkOptions, DISPOSE, entriesOf } from '../arguments.js';
import { EmbagError, mustBe, show } from '../errors.js';
import { OUT_OPTION } from '../tables/arrays.js';
import { Field } from '../tables/fields.js';
import { checkSettings } from '../tables/formats.js';
import { Labels } from '../tables/labels.js';
import { Store } from '../tables/store.js';
import { storeOf, Table } from '../tables/table.js';
import { SharedArena } from '../wasm/arena.js';
import { Block } from '../wasm/heap.js';
import { BAG_FIELDS, Collection, featuresOf, GATHER_FIELDS, readJagged } from './collection.js';
import {
  checkMetadata,
  checkTableCount,
  copyTensor,
  graphTexts,
  ownTensor,
  parseGraphs,
  pick,
  widen,
} from './contents.js';

/** @import * as Public from '../types/index.js' */
/** @import { Graphs } from './contents.js' */

/**
 * @typedef {object} Contents
 * @property {ReadonlyMap<string, Public.Table>} tables
 * @property {ReadonlyMap<string, Public.Tensor>} tensors
 * @property {Readonly<Record<string, string>>} metadata
 * @property {Graphs} graphs
 */

export const MODEL_OPTIONS = ['tensors', 'metadata', 'graph', 'graphs'];

/** What a live model holds, for those who must read it without a copy. @type {(model: Model) => Readonly<Contents>} */
export let contentsOf;

/** The tables by name, all of them live. @param {Public.Tables} tables */
export function checkTables(tables) {
  const entries = entriesOf(tables, 'tables');
  checkTableCount(entries.length);
  for (const [name, table] of entries) storeOf(table, `table ${show(name)}`);
  return new Map(entries);
}

/** js/types/index.d.ts documents the methods. @implements {Public.Model} */
export class Model {
  /** @type {Contents} */
  #contents;
  /** @type {Collection | undefined} */
  #collection;
  #disposed = false;

  static {
    contentsOf = (model) => model.#live();
  }

  /**
   * @param {Public.Tables} tables
   * @param {Public.ModelOptions} [options]
   */
  constructor(tables, options) {
    const { tensors = {}, metadata = {}, graph, graphs } = checkOptions(options, MODEL_OPTIONS, 'Model');
    this.#contents = {
      tensors: new Map(entriesOf(tensors, 'tensors').map(([name, tensor]) => [name, ownTensor(name, tensor)])),
      metadata: checkMetadata(metadata),
      graphs: graphTexts({ graph, graphs }),
      tables: checkTables(tables),
    };
    Store.bringTogether([...this.#contents.tables].map(([name, table]) => storeOf(table, name)));
    // Frameworks such as Vue wrap any other object in a Proxy, through which private fields cannot be read.
    Object.freeze(this);
  }

  get names() {
    return [...this.#contents.tables.keys()];
  }

  get tensorNames() {
    return [...this.#contents.tensors.keys()];
  }

  get metadata() {
    return { ...this.#contents.metadata };
  }

  get graphNames() {
    return [...this.#contents.graphs.keys()];
  }

  get graphs() {
    return parseGraphs(this.#contents.graphs);
  }

  get graph() {
    return this.#contents.graphs.size === 1 ? Object.values(this.graphs)[0] : undefined;
  }

  /** @type {Public.Model['table']} */
  table(name) {
    const { tables, tensors } = this.#live();
    return pick(tables, name, 'table', tensors);
  }

  /** @type {Public.Model['tensor']} */
  tensor(name) {
    const { tables, tensors } = this.#live();
    return copyTensor(pick(tensors, name, 'tensor', tables));
  }

  /** @type {Public.Model['floats']} */
  floats(name) {
    const { tables, tensors } = this.#live();
    // In a plain file, a dense layer's matrix is a table too.
    return tables.get(name)?.unpack() ?? widen(name, pick(tensors, name, 'tensor', tables));
  }

  /** @type {Public.Model['bag']} */
  bag(input, options) {
    const { out } = checkOptions(options, OUT_OPTION, 'Model.bag');
    const request = readJagged(input, BAG_FIELDS, 'Model.bag');
    return this.#lookups().bag(request, out);
  }

  /** @type {Public.Model['gather']} */
  gather(input) {
    const request = readJagged(input, GATHER_FIELDS, 'Model.gather');
    return this.#lookups().gather(request);
  }

  share() {
    return handleOf(this.#live());
  }

  dispose() {
    for (const table of this.#contents.tables.values()) table.dispose();
    this.#contents.tensors = new Map();
    this.#collection = undefined;
    this.#disposed = true;
  }

  [DISPOSE]() {
    this.dispose();
  }

  #live() {
    if (this.#disposed) throw new EmbagError('EMBAG_DISPOSED', 'the model has been disposed');
    return this.#contents;
  }

  #lookups() {
    const { tables } = this.#live();
    this.#collection ??= new Collection(featuresOf(tables));
    return this.#collection;
  }
}

/** @type {typeof Public.attach} */
export function attach(given) {
  const handle = /** @type {any} */ (given);
  const tables = tablesOf(handle);
  return new Model(tables, { ...handle.options, graphs: parseGraphs(handle.options.graphs) });
}

// ---- A model as plain data and shared memories, which structured cloning can carry to another thread

/** @param {Readonly<Contents>} contents */
function handleOf({ tables, ...options }) {
  /** @type {SharedArena[]} */
  const arenas = [];
  /** @param {{ block: Block }} owner */
  function placeOf({ block: { arena, address, size } }) {
    const shared = /** @type {SharedArena} */ (arena);
    if (!arenas.includes(shared)) arenas.push(shared);
    return { number: arenas.indexOf(shared), address, size };
  }
  /** @param {Labels | undefined} labels */
  const shareLabels = (labels) => labels && { ...labels.state, place: placeOf(labels) };
  const sharedTables = [...tables].map(([name, table]) => {
    const store = storeOf(table, `table ${show(name)}`);
    if (!store.block.arena.isShared) {
      const message = `table ${show(name)} is not in shared memory. Load it with { shared: true }`;
      throw new EmbagError('EMBAG_OPTION', message);
    }
    const { bits, dim, rows, storedRows, isMapped, layout, settings, labels, fields } = store;
    return {
      name,
      settings,
      store: { bits, dim, rows, storedRows, isMapped, layout, place: placeOf(store) },
      labels: shareLabels(labels),
      fields: [...fields].map(([name, field]) => ({
        name,
        state: field.state,
        place: placeOf(field),
        strings: shareLabels(field.strings),
      })),
    };
  });
  // Bun garbles any object that is named twice after a memory, so those come last and once.
  return { sharedTables, options, memories: arenas.map(({ leases, memory }) => ({ leases, memory })) };
}

/** @param {ReturnType<typeof handleOf>} handle */
function tablesOf(handle) {
  const { sharedTables: given, options, memories } = handle ?? {};
  if (!given || !options || !memories?.every?.(({ memory }) => memory instanceof WebAssembly.Memory)) {
    const expected = 'what model.share() gave, sent by postMessage or workerData (embag/search attaches an index)';
    throw mustBe('the handle', expected, handle);
  }
  const arenas = memories.map(({ memory, leases }) => new SharedArena(memory, leases));
  /** @param {(typeof given)[0]['store']['place']} place */
  const blockOf = ({ number, address, size }) => new Block({ arena: arenas[number], address, size, isPinned: true });
  /** @param {(typeof given)[0]['labels']} labels */
  const attachLabels = (labels) => labels && new Labels(labels, blockOf(labels.place));
  return new Map(
    given.map(({ name, settings, store: state, labels, fields }) => {
      const store = new Store(state, blockOf(state.place));
      store.labels = attachLabels(labels);
      for (const field of fields) {
        store.fields.set(field.name, new Field(field.state, blockOf(field.place), attachLabels(field.strings)));
      }
      return [name, new Table(store, checkSettings(settings, store.rows))];
    }),
  );
}
