// A table in wasm memory. One block holds its embag_table, its rows, its mapping and its norms, with room for more.
import { Type } from '../../generated/bridge.js';
import * as abi from '../../generated/tables.js';
import { checkLimit } from '../arguments.js';
import { LARGEST_ROOM, LARGEST_SHARED_ROOM } from '../wasm/arena.js';
import { heap } from '../wasm/heap.js';
import { arrayAt, hostArray, own, resultOf } from '../wasm/instance.js';
import { CACHE_LINE, roundUp } from '../wasm/module.js';
import { input } from './arrays.js';
import { copyFields } from './fields.js';
import { DEFAULT_SETTINGS, rowBytes } from './formats.js';
import { meansNoMapping, PRUNED } from './ids.js';
import { explainId, explainRows, tablesModule, withKernels } from './kernels.js';
import { Labels } from './labels.js';

/** @import { Bits } from '../types/index.js' */
/** @import { Block, MemoryOptions } from '../wasm/heap.js' */
/** @import { Input } from './arrays.js' */
/** @import { Fields } from './fields.js' */
/** @import { Origin } from './kernels.js' */
/** @import { SearchCache } from './search.js' */

/** @typedef {{ bits: Bits, dim: number, storedRows: number, mappedIds?: number }} StoreShape */
/**
 * Where each part lies in the block. Unless there is room for changes, `mostRows` and `mostIds` are 0.
 * @typedef {Record<'data' | 'mapping' | 'norms' | 'users' | 'size' | 'mostRows' | 'mostIds', number>} Layout
 */

/** A new model moves tables up to this size into one memory, and this much in all. Others cost it a call each. */
const LARGEST_MOVED = 16 << 20;
const MAX_MOVED = 96 << 20;

const align = (/** @type {number} */ size) => roundUp(size, CACHE_LINE);

/** A larger new table has a memory of its own, where room to change costs only addresses until it is touched. */
const MIN_ROOMY = 4 << 20;
const FIRST_GROWTH = 1 / 8;

/**
 * A table of nearly 4 GiB gets less room than it asks for, or none, or not even room for its norms.
 * @param {StoreShape} shape
 * @param {number} share by which it may grow, or 0 for no room to change
 * @returns {Layout}
 */
export function layOut(shape, share, limit = LARGEST_ROOM) {
  const { bits, dim, storedRows, mappedIds = 0 } = shape;
  const bytes = rowBytes(bits, dim);
  const ids = Math.max(mappedIds, storedRows);
  // Growing copies the mapping too, so its bytes count as so many more rows.
  const spare = Math.ceil(share * (storedRows + (4 * ids) / bytes));
  const [mostRows, mostIds] = share ? [storedRows + spare, ids + spare] : [0, 0];
  const data = align(abi.Table.SIZE) + align(bytes);
  const mapping = data + align((storedRows + spare) * bytes + abi.TABLE_SLACK);
  const norms = mapping + align(4 * (mostIds || mappedIds));
  const users = norms + align(4 * (ids + spare));
  const size = users + align(4 * mostRows);
  if (size <= limit) return { data, mapping, norms, users, size, mostRows, mostIds };
  if (share) return layOut(shape, spare > 1 ? share / 4 : 0, limit);
  checkLimit(norms, limit, `a table of ${mappedIds || storedRows} rows of dim ${dim} at ${bits} bits`, 'bytes');
  return { data, mapping, norms: 0, users: 0, size: norms, mostRows, mostIds };
}

let events = 0;

/** A number that changes whenever a table moves, changes or is disposed of, for those who keep its address or size. */
export const tablesEpoch = () => heap.moves + events;

export class Store {
  /** The table, and each stream that is saving it. */
  #holders = 1;
  #isInModel = false;
  settings = DEFAULT_SETTINGS;
  /** Searches make it, and writes clear it. @type {SearchCache | undefined} */
  searchCache;
  /** The rows of a table that serves as a bias, until it changes. @type {Float32Array | undefined} */
  unpacked;
  /** @type {Labels | undefined} */
  labels;
  /** @type {Fields} */
  fields = new Map();
  /** That of the last filtered search. @type {Uint8Array | undefined} */
  mask;
  /** The ids with neither a row nor a label, ascending, once an upsert has listed them. @type {number[] | undefined} */
  freeIds;
  /** How many stored rows belong to an id, once changes have counted them. @type {number | undefined} */
  usedRows;
  changes = 0;

  /**
   * Empty stores, in as few memories as fit.
   * @param {StoreShape[]} shapes
   * @param {MemoryOptions} [memoryOptions]
   */
  static create(shapes, memoryOptions) {
    // An engine that cannot run the kernels says so before any memory is taken.
    tablesModule.compile(memoryOptions?.shared);
    const layouts = shapes.map((shape) => {
      if (memoryOptions?.shared) return layOut(shape, 0, LARGEST_SHARED_ROOM);
      return layOut(shape, shape.storedRows * rowBytes(shape.bits, shape.dim) > MIN_ROOMY ? FIRST_GROWTH : 0);
    });
    const sizes = layouts.map(({ size }) => size);
    return heap.allocate(sizes, memoryOptions).map((block, i) => {
      const { bits, dim, storedRows } = shapes[i];
      const store = new Store({ bits, dim, rows: storedRows, storedRows, isMapped: false, layout: layouts[i] }, block);
      // This clears the zero row, which follows the struct.
      block.bytes(0, store.layout.data).fill(0);
      block.bytes(store.layout.data + store.byteLength, abi.TABLE_SLACK).fill(0);
      store.writeStruct();
      return store;
    });
  }

  /**
   * Moves a new model's small tables into one memory, where one call serves them all. A table that another model has
   * stays where it is, and so does one that outweighs the rest.
   * @param {Store[]} stores
   */
  static bringTogether(stores) {
    const distinct = [...new Set(stores)]
      .filter(({ block }) => !block.arena.isShared)
      .sort((a, b) => a.block.size - b.block.size);
    const largest = Math.min(LARGEST_MOVED, distinct.reduce((sum, { block }) => sum + block.size, 0) * 0.75);
    let total = 0;
    const moved = distinct.filter((store) => {
      total += store.#isInModel ? 0 : store.block.size;
      return !store.#isInModel && store.block.size <= largest && total <= MAX_MOVED;
    });
    if (moved.some(({ block }) => block.arena !== moved[0].block.arena)) {
      heap.bringTogether(moved.map(({ block }) => block));
    }
    for (const store of distinct) store.#isInModel = true;
  }

  /**
   * @param {{ bits: Bits, dim: number, rows: number, storedRows: number, isMapped: boolean, layout: Layout }} state
   * @param {Block} block
   */
  constructor({ bits, dim, rows, storedRows, isMapped, layout }, block) {
    this.bits = bits;
    this.dim = dim;
    this.rows = rows;
    this.storedRows = storedRows;
    this.isMapped = isMapped;
    this.rowBytes = rowBytes(bits, dim);
    this.layout = layout;
    this.block = block;
  }

  /** The stored rows, without the gaps that changes have left. */
  get liveRows() {
    return this.usedRows ?? this.storedRows;
  }

  get byteLength() {
    return this.liveRows * this.rowBytes;
  }

  /** Of the embag_table. It is good until the block moves. */
  get address() {
    return this.block.address;
  }

  /** The instance that runs on the table's memory. */
  get kernels() {
    return this.block.arena.instanceOf(tablesModule);
  }

  /** The memory of some stored rows, to fill with PyTorch's bytes and then `admit`. */
  space(first = 0, count = this.storedRows) {
    return this.block.bytes(this.layout.data + first * this.rowBytes, count * this.rowBytes);
  }

  /** @param {Origin} [origin] */
  admit(first = 0, count = this.storedRows, origin = undefined) {
    this.searchCache = undefined;
    const fault = this.kernels.run('admit', abi.writeAdmission, { table: this.address, first, count });
    if (fault) throw explainRows(fault, this, origin);
  }

  /**
   * Packs whole rows, from row `first` on.
   * @param {Input} values
   * @param {number} first
   * @param {boolean} leastError
   * @param {Origin} [origin]
   */
  pack(values, first, leastError, origin) {
    this.searchCache = undefined;
    const fault = this.kernels.run('pack', abi.writePacking, { table: this.address, first, leastError, values });
    if (fault) throw explainRows(fault, { bits: this.bits, first, columns: this.dim }, origin);
  }

  /**
   * Fills `into` with PyTorch's bytes of the stored rows from `first`, or of those listed.
   * @param {Uint8Array} into
   * @param {number} first
   * @param {Int32Array} [rows]
   */
  export(into, first, rows) {
    this.kernels.run('exportRows', abi.writeExport, { table: this.address, first, listed: own(rows), out: own(into) });
    return into;
  }

  /** @param {Input} mapping of the length that the store was made for */
  setMapping(mapping) {
    this.isMapped = !meansNoMapping(mapping.length, mapping.data[0]);
    if (this.isMapped) {
      const out = arrayAt(Type.I32, mapping.length, this.address + this.layout.mapping);
      const job = { ids: mapping, least: PRUNED, end: this.storedRows, out };
      const fault = this.kernels.run('copyIds', abi.writeIdCopy, job);
      if (fault) throw explainId(fault, this.storedRows, PRUNED);
      this.rows = mapping.length;
    }
    this.writeStruct();
  }

  /** A view of the mapping, good until the block moves. */
  mapping() {
    const length = this.isMapped ? this.rows : 0;
    return new Int32Array(this.block.arena.bytes.buffer, this.address + this.layout.mapping, length);
  }

  noteChange() {
    events++;
    this.changes++;
    this.unpacked = undefined;
  }

  retain() {
    this.#holders++;
  }

  release() {
    events++;
    if (--this.#holders > 0) return;
    heap.free(this.block);
    if (this.labels) heap.free(this.labels.block);
    for (const field of this.fields.values()) field.free();
    this.fields.clear();
    // Whatever still has the store, such as a model's plan, must neither hold nor reach its memory.
    this.block = /** @type {never} */ (undefined);
    this.searchCache = this.unpacked = this.labels = this.mask = this.freeIds = undefined;
  }

  writeStruct() {
    const { bits, dim, rows, storedRows, rowBytes, layout } = this;
    const offsets = { dataOffset: layout.data, mappingOffset: this.isMapped ? layout.mapping : 0 };
    abi.writeTable(this.kernels, this.address, { bits, dim, rows, storedRows, rowBytes, ...offsets, knownNorms: 0 });
  }
}

/**
 * A new store that `fill` has filled. If that throws, the store is freed.
 * @template T
 * @param {StoreShape} shape
 * @param {(store: Store) => T} fill
 * @param {MemoryOptions} [memoryOptions]
 */
export function withNewStore(shape, fill, memoryOptions) {
  const [store] = Store.create([shape], memoryOptions);
  try {
    return fill(store);
  } catch (error) {
    store.release();
    throw error;
  }
}

/**
 * Runs `action` on new stores, which are freed afterwards.
 * @template T
 * @param {StoreShape[]} shapes
 * @param {(stores: Store[]) => T} action
 * @param {MemoryOptions} [memoryOptions]
 */
export function withTemporaryStores(shapes, action, memoryOptions) {
  /** @type {Store[]} */
  const stores = [];
  try {
    for (const shape of shapes) stores.push(Store.create([shape], memoryOptions)[0]);
    return action(stores);
  } finally {
    for (const store of stores) store.release();
  }
}

// ---- Dropping stored rows: into a new store, or in place

/** @param {Input | undefined} keep every id, if absent @param {Store} store */
function planPruning(keep, store) {
  const { rows, storedRows } = store;
  const newMapping = hostArray(Type.I32, rows);
  const oldRows = hostArray(Type.I32, 0);
  const fault = withKernels(4 * (rows + storedRows), (kernels, work) => {
    const mapping = store.isMapped ? hostArray(Type.I32, rows, store.mapping()) : undefined;
    return kernels.run('renumber', abi.writeRenumbering, {
      rows,
      storedRows,
      mapping,
      keep,
      work,
      newMapping,
      oldRows,
    });
  });
  if (fault) throw explainId(fault, rows);
  /** No row moves up, so the target may be the store itself. @param {Store} target */
  function fill(target) {
    store.export(target.space(), 0, resultOf(oldRows));
    target.admit();
    target.setMapping(input(Type.I32, resultOf(newMapping), 'mapping'));
  }
  return { kept: oldRows.length, fill };
}

/**
 * A new store with only the rows of the ids in `keep`. Ids that shared a row still do.
 * @param {Input} keep
 * @param {Store} store
 */
export function prune(keep, store) {
  const { bits, dim, rows, labels } = store;
  const { kept, fill } = planPruning(keep, store);
  return withNewStore({ bits, dim, storedRows: kept, mappedIds: rows }, (pruned) => {
    fill(pruned);
    pruned.labels = labels && Labels.from(labels.parts);
    pruned.fields = copyFields(store.fields);
    return pruned;
  });
}

/** Closes the gaps that changes have left among the stored rows. @param {Store} store */
export function compact(store) {
  if (store.liveRows === store.storedRows) return store;
  const { kept, fill } = planPruning(undefined, store);
  store.storedRows = kept;
  store.usedRows = undefined;
  fill(store);
  return store;
}
