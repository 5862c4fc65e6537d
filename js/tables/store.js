// A table in wasm memory. One block holds its embag_table, its rows, its mapping and its norms, with room for more.
import { Type } from '../../generated/bridge.js';
import * as abi from '../../generated/tables.js';
import { checkLimit } from '../arguments.js';
import { LARGEST_ROOM } from '../wasm/arena.js';
import { arrayAt, hostArray } from '../wasm/arrays.js';
import { heap } from '../wasm/heap.js';
import { CACHE_LINE, roundUp } from '../wasm/module.js';
import { LARGEST_SHARED_ROOM } from '../wasm/shared-arena.js';
import { explainId, explainRows } from './faults.js';
import { rowBytes } from './formats.js';
import { meansNoMapping, PRUNED } from './ids.js';
import { tablesModule } from './kernels.js';

/** @import { Bits } from '../types/index.js' */
/** @import { Fields } from './fields.js' */
/** @import { Labels } from './labels.js' */
/** @import { Block, Wishes } from '../wasm/heap.js' */
/** @import { Origin } from './faults.js' */
/** @import { Input } from './inputs.js' */
/** @import { SearchCache } from './search-cache.js' */

/** @typedef {{ bits: Bits, dim: number, storedRows: number, mappedIds?: number }} StoreShape */

/** A new model moves tables up to this size into one memory, and this much in all. Others cost it a call each. */
const LARGEST_MOVED = 16 << 20;
const MOST_MOVED = 96 << 20;

const align = (/** @type {number} */ size) => roundUp(size, CACHE_LINE);

/** A new table over this size has a memory of its own, where room to change costs only addresses until it is touched. */
const LEAST_ROOMY = 4 << 20;
const FIRST_GROWTH = 1 / 8;

/**
 * Where each part lies in the block. With a `share` there is room for changes, and to grow by that much. A table of
 * nearly 4 GiB gets less, or none, or not even room for its norms.
 * @param {StoreShape} shape
 * @param {number} share
 * @param {number} limit
 * @returns {{ data: number, mapping: number, norms: number, users: number, size: number, mostRows: number, mostIds: number }}
 */
export function layOut(shape, share, limit = LARGEST_ROOM) {
  const { bits, dim, storedRows, mappedIds = 0 } = shape;
  const bytes = rowBytes(bits, dim);
  const ids = Math.max(mappedIds, storedRows);
  // Growing takes time for each id too.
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
   * @param {Wishes} [wishes]
   */
  static create(shapes, wishes) {
    // An engine that cannot run the kernels says so before any memory is taken.
    tablesModule.compile(wishes?.shared);
    const layouts = shapes.map((shape) => {
      if (wishes?.shared) return layOut(shape, 0, LARGEST_SHARED_ROOM);
      return layOut(shape, shape.storedRows * rowBytes(shape.bits, shape.dim) > LEAST_ROOMY ? FIRST_GROWTH : 0);
    });
    return heap
      .allocate(
        layouts.map(({ size }) => size),
        wishes,
      )
      .map((block, i) => {
        const store = new Store(
          { ...shapes[i], rows: shapes[i].storedRows, isMapped: false, layout: layouts[i] },
          block,
        );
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
      return !store.#isInModel && store.block.size <= largest && total <= MOST_MOVED;
    });
    if (moved.some(({ block }) => block.arena !== moved[0].block.arena)) {
      heap.bringTogether(moved.map(({ block }) => block));
    }
    for (const store of distinct) store.#isInModel = true;
  }

  /**
   * @param {{ bits: Bits, dim: number, rows: number, storedRows: number, isMapped: boolean, layout: ReturnType<typeof layOut> }} state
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

  get byteLength() {
    return (this.usedRows ?? this.storedRows) * this.rowBytes;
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
    const listed = rows && hostArray(Type.I32, rows.length, rows);
    const out = hostArray(Type.U8, into.length, into);
    this.kernels.run('exportRows', abi.writeExport, { table: this.address, first, listed, out });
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
 * @param {Wishes} [wishes]
 */
export function withNewStore(shape, fill, wishes) {
  const [store] = Store.create([shape], wishes);
  try {
    return fill(store);
  } catch (error) {
    store.release();
    throw error;
  }
}
