// An index in wasm memory: the table of its rows, that of its centroids, and a block with its lists. Kernels need all
// three in one memory. A remote index has only the centroids, and the size and reach of each list.
import * as abi from '../../generated/search.js';
import { allocate, checkLimit } from '../arguments.js';
import { EmbagError } from '../errors.js';
import { floatResult } from '../tables/arrays.js';
import { rowBytes } from '../tables/formats.js';
import { countUp, PRUNED } from '../tables/ids.js';
import { withNewStore } from '../tables/store.js';
import { storeOf, Table } from '../tables/table.js';
import { LARGEST_ROOM, LARGEST_SHARED_ROOM } from '../wasm/arena.js';
import { heap } from '../wasm/heap.js';
import { own, resultOf } from '../wasm/instance.js';
import { CACHE_LINE, roundUp } from '../wasm/module.js';
import { centroidsIn } from './clustering.js';
import { kernelsAt, owned } from './kernels.js';

/** @import { Store } from '../tables/store.js' */
/** @import * as Public from '../types/index.js' */
/** @import { IndexBits } from '../types/search.js' */
/** @import { Block, MemoryOptions } from '../wasm/heap.js' */
/** @import { Centroids } from './clustering.js' */
/** @import { Space } from './codes.js' */

/**
 * `isRemote` says that its file is laid out for `openIndex`, with each row in both of its lists.
 * @typedef {{ space: Space, bits: IndexBits, isRemote: boolean, probes: number, recall: number | undefined }} IndexInfo
 */
/** @typedef {ReturnType<typeof layOut>} Layout */

const LIST_ARRAYS = /** @type {const} */ (['firstBlocks', 'sizes', 'anchored', 'reaches', 'squares']);
/** A list, or the whole block, that runs out of room gets this many times what it needs. */
const LIST_GROWTH = 5 / 4;
const BLOCK_GROWTH = 3 / 2;
const LINKED_AT_ONCE = 1 << 14;

const blocksFor = (/** @type {number} */ entries) => Math.ceil(entries / abi.BLOCK_ENTRIES);
const total = (/** @type {Int32Array} */ counts) => counts.reduce((sum, count) => sum + count, 0);

/**
 * Where the parts of an embag_index lie in the block. The arrays of the lists come first.
 * @param {number} width
 * @param {number} lists
 * @param {number} mostBlocks of entries
 */
function layOut(width, lists, mostBlocks) {
  const mostLists = roundUp(lists, abi.BLOCK_ENTRIES);
  const blockBytes = abi.BLOCK_HEAD_BYTES + 2 * width;
  const mean = 4 * mostLists * LIST_ARRAYS.length;
  const centroidBlocks = mean + 4 * width;
  const blocks = roundUp(centroidBlocks + blocksFor(mostLists) * blockBytes, CACHE_LINE);
  return { mostLists, mostBlocks, blockBytes, mean, centroidBlocks, blocks, size: blocks + mostBlocks * blockBytes };
}

/**
 * The most that an index needs in the memory of its rows, besides them: its lists and its centroids.
 * @param {number} width
 * @param {number} lists
 * @param {number} rows
 */
export const roomForLists = (width, lists, rows) =>
  layOut(width, lists, blocksFor(2 * rows) + lists).size + (lists + CACHE_LINE) * (width + CACHE_LINE);

/** @param {Store} store @returns {MemoryOptions} */
export const beside = ({ block: { arena } }) => ({ near: arena, shared: arena.isShared });

/** The mapping of a table whose stored rows have these ids. @param {Int32Array} ids @param {number} idCount */
export function mappingOf(ids, idCount) {
  const mapping = allocate(Int32Array, idCount).fill(PRUNED);
  for (let row = 0; row < ids.length; row++) mapping[ids[row]] = row;
  return mapping;
}

/**
 * A table of centroids.
 * @param {Uint8Array} rows as it stores them
 * @param {number} width
 * @param {MemoryOptions} [memoryOptions]
 */
export function centroidTable(rows, width, memoryOptions) {
  /** @param {Store} store */
  function fill(store) {
    store.space().set(rows);
    return new Table(store);
  }
  return withNewStore({ bits: 8, dim: width, storedRows: rows.length / (width + 8) }, fill, memoryOptions);
}

export class InvertedFile {
  /** For each list, how many blocks of entries it has room for. */
  #capacities = new Int32Array(0);
  #usedBlocks = 0;
  /** @type {Centroids | undefined} */
  #centroids;
  /** @type {{ block: Block, layout: Layout } | undefined} */
  lists;
  /** How many entries all lists have. */
  entries = 0;
  /** Of the lists that have any. */
  meanSize = 0;
  /** For each list, its size when its rows were last grouped. @type {Int32Array} */
  groupedSizes = new Int32Array(0);

  /**
   * It takes the tables, and has no lists until `fill` or `describeLists` makes them.
   * @param {IndexInfo} info
   * @param {Public.Table} centroidTable
   * @param {Public.Table} [table] of the rows
   */
  constructor(info, centroidTable, table) {
    this.info = info;
    this.centroidTable = centroidTable;
    this.table = /** @type {Public.Table} */ (table);
  }

  get store() {
    return storeOf(this.table, 'the index');
  }

  get centroidStore() {
    return storeOf(this.centroidTable, 'the index');
  }

  get count() {
    return this.centroidTable.rows;
  }

  /** As changes need them. */
  get centroids() {
    this.#centroids ??= centroidsIn(this.centroidStore);
    return this.#centroids;
  }

  /** Of its tensors in a file, without the labels. */
  get byteLength() {
    const { table, centroidTable, count, info } = this;
    const storedBytes = info.isRemote ? this.entries * rowBytes(info.bits, table.dim) : table.byteLength;
    return storedBytes + 4 * table.rows + centroidTable.byteLength + 4 * (2 * count + 1);
  }

  /**
   * A view of one of the arrays of an embag_index, good until the block moves.
   * @param {(typeof LIST_ARRAYS)[number]} name
   * @returns {any}
   */
  view(name, length = this.count) {
    const { block, layout } = this.#live();
    const type = name === 'reaches' || name === 'squares' ? Float32Array : Int32Array;
    return new type(block.arena.bytes.buffer, block.address + 4 * layout.mostLists * LIST_ARRAYS.indexOf(name), length);
  }

  /**
   * Brings the parts into one memory, and gives its kernels and the fields of an embag_index. Both are good until the
   * next allocation.
   * @param {Store} rows for a remote index, those that were fetched
   */
  bind(rows = this.store) {
    const centroids = this.centroidStore;
    const { block, layout } = this.#live();
    if (block.arena !== rows.block.arena || block.arena !== centroids.block.arena) {
      bringTogether([rows.block, centroids.block, block]);
    }
    const { address } = block;
    const array = (/** @type {number} */ number) => address + 4 * layout.mostLists * number;
    const index = {
      space: this.info.space,
      rows: rows.address,
      centroids: centroids.address,
      firstBlocks: array(0),
      sizes: array(1),
      anchored: array(2),
      reaches: array(3),
      squares: array(4),
      mean: address + layout.mean,
      centroidBlocks: address + layout.centroidBlocks,
      blocks: this.table ? address + layout.blocks : 0,
    };
    return { kernels: kernelsAt(rows), index };
  }

  /**
   * Makes the lists from the rows, a few at a time.
   * @param {Int32Array} sizes as checkTags gives them
   * @param {(ids: number) => unknown} pause is awaited after so many ids
   */
  async fill(sizes, pause) {
    this.#layOut(sizes.map(blocksFor), 1);
    for (let first = 0; first < this.table.rows; first += LINKED_AT_ONCE) {
      const ids = countUp(Math.min(this.table.rows - first, LINKED_AT_ONCE), first);
      this.link(ids);
      await pause(ids.length);
    }
    this.groupedSizes = sizes;
    return this;
  }

  /**
   * Tells a remote index what its lists are like.
   * @param {{ starts: Int32Array, reaches: Float32Array }} lists
   */
  describeLists({ starts, reaches }) {
    this.#layOut(new Int32Array(this.count), 1);
    this.view('sizes').set(starts.subarray(1).map((end, list) => end - starts[list]));
    this.view('reaches').set(reaches);
    this.#countEntries();
  }

  /**
   * Makes room for more entries. No search can tell.
   * @param {Int32Array} added how many, for each list that there will be
   */
  reserve(added) {
    const { block, layout } = this.#live();
    const sizes = this.view('sizes');
    const needOf = (/** @type {number} */ list) => blocksFor((sizes[list] ?? 0) + added[list]);
    const roomFor = (/** @type {number} */ list) => Math.ceil(needOf(list) * LIST_GROWTH);
    const moved = [];
    for (let list = 0; list < added.length; list++) {
      if (added[list] > 0 && needOf(list) > (this.#capacities[list] ?? 0)) moved.push(list);
    }
    const usedBlocks = moved.reduce((used, list) => used + roomFor(list), this.#usedBlocks);
    if (added.length > layout.mostLists || usedBlocks > layout.mostBlocks) {
      this.#layOut(countUp(added.length).map(roomFor), BLOCK_GROWTH);
      return;
    }
    const firstBlocks = this.view('firstBlocks', layout.mostLists);
    for (const list of moved) {
      const entries = entriesIn({ block, layout }, firstBlocks[list], sizes[list] ?? 0);
      firstBlocks[list] = this.#place(list, roomFor(list), entries);
    }
  }

  /**
   * Replaces the centroids. Those that have any rows or entries must stay as they were.
   * @param {Centroids} centroids
   * @param {Space} space
   */
  setCentroids(centroids, space) {
    const table = centroidTable(centroids.rows, space.width, beside(this.store));
    bringTogether([this.store.block, storeOf(table, 'centroids').block, this.#live().block]);
    this.centroidTable.dispose();
    this.centroidTable = table;
    this.#centroids = centroids;
    this.info = { ...this.info, space };
    this.#describeCentroids();
  }

  /**
   * Gives some ids their entries, for which there must be room.
   * @param {Int32Array} ids distinct
   * @param {Int32Array} [lists] two for each, in place of those that it had
   */
  link(ids, lists) {
    this.#changeEntries('link', ids, lists);
  }

  /** @param {Int32Array} ids ascending and distinct */
  unlink(ids) {
    if (ids.length > 0) this.#changeEntries('unlink', ids);
  }

  /**
   * The ids in some lists, and where each list starts among them.
   * @param {Int32Array} lists
   * @param {boolean} hasCopies whether a row counts in its second list too
   */
  members(lists, hasCopies) {
    const sizes = this.view('sizes');
    const ids = allocate(Int32Array, total(lists.map((list) => sizes[list])));
    const starts = new Int32Array(lists.length + 1);
    const { kernels, index } = this.bind();
    kernels.run('members', abi.writeMembership, { index, hasCopies, ...owned({ lists, ids, starts }) });
    return { ids: ids.subarray(0, starts[lists.length]), starts };
  }

  /**
   * @param {Int32Array} ids checked
   * @param {{ isRotated?: boolean, out?: Float32Array }} [options]
   * @returns {Float32Array}
   */
  decode(ids, { isRotated = false, out: given } = {}) {
    const { dim, width } = this.info.space;
    const out = floatResult(given, ids.length * (isRotated ? width : dim));
    const { kernels, index } = this.bind();
    kernels.run('decode', abi.writeDecoding, { index, ids: own(ids), isRotated, out });
    return resultOf(out);
  }

  dispose() {
    this.table.dispose();
    this.centroidTable.dispose();
    if (this.lists) heap.free(this.lists.block);
    this.lists = this.#centroids = undefined;
  }

  #live() {
    if (!this.lists) throw new EmbagError('EMBAG_DISPOSED', 'the index has been disposed');
    return this.lists;
  }

  /** The stores of its tables, the largest first. */
  get #stores() {
    return this.table ? [this.store, this.centroidStore] : [this.centroidStore];
  }

  #describeCentroids() {
    const { kernels, index } = this.bind(this.#stores[0]);
    kernels.run('describeCentroids', abi.writeIndex, index);
  }

  /**
   * @param {string} kernel
   * @param {Int32Array} ids
   * @param {Int32Array} [lists]
   */
  #changeEntries(kernel, ids, lists) {
    const { kernels, index } = this.bind();
    kernels.run(kernel, abi.writeLinking, { index, ...owned({ ids, lists }) });
    this.#countEntries();
  }

  #countEntries() {
    let entries = 0;
    let filled = 0;
    const sizes = this.view('sizes');
    for (let list = 0; list < sizes.length; list++) {
      entries += sizes[list];
      if (sizes[list] > 0) filled++;
    }
    this.entries = entries;
    this.meanSize = entries / (filled || 1);
  }

  /**
   * Gives a list the next free blocks, and returns the first.
   * @param {number} list
   * @param {number} capacity
   * @param {Uint8Array} [entries] those that it has
   */
  #place(list, capacity, entries) {
    const first = this.#usedBlocks;
    if (entries) entriesIn(this.#live(), first, capacity * abi.BLOCK_ENTRIES).set(entries);
    this.#capacities[list] = capacity;
    this.#usedBlocks += capacity;
    return first;
  }

  /**
   * Moves the lists to a new block, with no gaps between them.
   * @param {Int32Array} capacities
   * @param {number} growth
   */
  #layOut(capacities, growth) {
    const [mostLists, mostBlocks] = [Math.max(capacities.length, this.count) * growth, total(capacities) * growth];
    const layout = layOut(this.info.space.width, Math.ceil(mostLists), Math.ceil(mostBlocks));
    const [block] = heap.allocate([layout.size], beside(this.#stores[0]));
    bringTogether([...this.#stores.map((store) => store.block), block]);
    const old = this.lists;
    const arrays = old && LIST_ARRAYS.map((name) => this.view(name));
    block.bytes(0, layout.blocks).fill(0);
    this.lists = { block, layout };
    this.#capacities = new Int32Array(layout.mostLists);
    this.#usedBlocks = 0;
    for (const [i, array] of arrays?.entries() ?? []) this.view(LIST_ARRAYS[i]).set(array);
    const [firstBlocks, sizes] = [this.view('firstBlocks', layout.mostLists), this.view('sizes', layout.mostLists)];
    for (const [list, capacity] of capacities.entries()) {
      firstBlocks[list] = this.#place(list, capacity, old && entriesIn(old, firstBlocks[list], sizes[list]));
    }
    if (old) heap.free(old.block);
    this.#describeCentroids();
  }
}

/**
 * The bytes of the blocks that hold so many entries.
 * @param {{ block: Block, layout: Layout }} lists
 * @param {number} firstBlock
 * @param {number} entries
 */
const entriesIn = ({ block, layout }, firstBlock, entries) =>
  block.bytes(layout.blocks + firstBlock * layout.blockBytes, blocksFor(entries) * layout.blockBytes);

/** @param {number} bytes of all parts of an index */
export const checkIndexSize = (bytes, limit = LARGEST_ROOM) => checkLimit(bytes, limit, 'the index', 'bytes in memory');

/** @param {Block[]} given */
function bringTogether(given) {
  const blocks = [...new Set(given)];
  if (blocks.every(({ arena }) => arena === blocks[0].arena)) return;
  const bytes = blocks.reduce((sum, { size }) => sum + size, 0);
  // Nothing in a shared memory can move, so parts that lie apart did not fit the room that there was.
  checkIndexSize(bytes, blocks[0].arena.isShared ? Math.min(LARGEST_SHARED_ROOM, bytes - 1) : LARGEST_ROOM);
  heap.bringTogether(blocks);
}
