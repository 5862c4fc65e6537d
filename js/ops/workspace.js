// The wasm memory of a layer or a compiled graph, and how long it lives.
import { GRAPH_SLACK } from '../../generated/ops.js';
import { EmbagError } from '../errors.js';
import { heap } from '../wasm/heap.js';
import { checkBytes, MAX_BYTES } from './tensors.js';

/** @import { Arena } from '../wasm/arena.js' */
/** @import { Block } from '../wasm/heap.js' */

/**
 * What stays in wasm memory from run to run, such as packed weights. `fill` is given blocks of its sizes.
 * @typedef {{ sizes: number[], blocks: Block[], fill: (blocks: Block[]) => void }} StaticData
 */

/** Large inputs pass through in pieces of about this size, which stay in the cache from step to step. */
export const PIECE_BYTES = 128 << 10;
const MAX_KEPT_BYTES = 2 << 20;

/** @param {number[]} sizes */
export const sum = (sizes) => sizes.reduce((total, size) => total + size, 0);

/** In a job, the address of one block of static data. @param {StaticData} staticData */
export const addressIn = (staticData, part = 0) => ({ valueOf: () => staticData.blocks[part].address });

/** Values that a kernel reads as they are. @param {ArrayBufferView} data @returns {StaticData} */
export function staticDataOf({ buffer, byteOffset, byteLength }) {
  const bytes = new Uint8Array(buffer, byteOffset, byteLength);
  return { sizes: [byteLength + GRAPH_SLACK], blocks: [], fill: ([block]) => block.bytes().set(bytes) };
}

/** Buffers to work in, and the static data that is used with them. A kernel sees one memory, so all are in one. */
export class Workspace {
  /** @type {Block[]} */
  #buffers = [];
  /** @type {Set<StaticData>} */
  #statics = new Set();
  staticBytes = 0;
  #preferredArena;
  /** The program whose steps the buffers hold now. @type {object | undefined} */
  linked;
  isDisposed = false;

  /** @param {() => Arena | undefined} preferredArena the memory to be in, if that has room */
  constructor(preferredArena = () => undefined) {
    this.#preferredArena = preferredArena;
  }

  /** Where the buffers lie. */
  get arena() {
    return this.#buffers[0]?.arena;
  }

  /**
   * A buffer of at least each size, with the static data beside them. They are good until the next call.
   * @param {number[]} sizes
   * @param {StaticData[]} statics
   * @param {string} owner
   */
  reserve(sizes, statics, owner) {
    this.linked = undefined;
    const buffers = this.#buffers;
    const fit = buffers.length >= sizes.length && sizes.every((size, i) => size <= buffers[i].size);
    if (fit && statics.every((staticData) => this.#statics.has(staticData))) return buffers;

    const added = [...new Set(statics)].filter((staticData) => !this.#statics.has(staticData));
    const keptBytes = this.staticBytes + sum(added.flatMap((staticData) => staticData.sizes));
    checkBytes(keptBytes + sum(sizes), owner);
    // No buffer shrinks, or two jobs that took turns would reallocate each time.
    const grown = buffers.map(({ size }) => size);
    for (const [i, size] of sizes.entries()) grown[i] = Math.max(grown[i] ?? 0, size);
    this.#freeBuffers();
    this.allocate(added, keptBytes + sum(grown) > MAX_BYTES ? sizes : grown);
    return this.#buffers;
  }

  /**
   * Allocates and fills new static data, and brings all blocks into one memory.
   * @param {StaticData[]} added
   * @param {number[]} bufferSizes
   */
  allocate(added, bufferSizes = []) {
    const [first] = this.#statics;
    const sizes = [...added.flatMap((staticData) => staticData.sizes), ...bufferSizes];
    const blocks = heap.allocate(sizes, { near: first?.blocks[0].arena ?? this.#preferredArena() });
    try {
      for (const staticData of added) {
        staticData.fill(blocks.slice(0, staticData.sizes.length));
        staticData.blocks = blocks.splice(0, staticData.sizes.length);
        this.#statics.add(staticData);
        this.staticBytes += sum(staticData.sizes);
      }
      const all = [...[...this.#statics].flatMap((staticData) => staticData.blocks), ...blocks];
      if (all.some(({ arena }) => arena !== all[0].arena)) heap.bringTogether(all);
    } catch (error) {
      for (const block of blocks) heap.free(block);
      throw error;
    }
    this.#buffers = blocks;
  }

  /** Frees all other static data. @param {Set<StaticData>} wanted */
  keepOnly(wanted) {
    for (const staticData of this.#statics) {
      if (wanted.has(staticData)) continue;
      this.#statics.delete(staticData);
      this.linked = undefined;
      this.staticBytes -= sum(staticData.sizes);
      for (const block of staticData.blocks.splice(0)) heap.free(block);
    }
  }

  /** Lets go of buffers that one unusually large job needed. */
  trim() {
    if (this.#buffers.some(({ size }) => size > MAX_KEPT_BYTES)) this.#freeBuffers();
  }

  /** Frees the buffers and the static data. */
  dispose() {
    this.isDisposed = true;
    this.#freeBuffers();
    this.keepOnly(new Set());
  }

  /** A run checks this once it has read its arguments, since their getters can dispose of it. @param {string} owner */
  checkLive(owner) {
    if (this.isDisposed) throw new EmbagError('EMBAG_DISPOSED', `${owner}: run was called after dispose`);
  }

  #freeBuffers() {
    this.linked = undefined;
    for (const block of this.#buffers.splice(0)) heap.free(block);
  }
}

/** For the operators that have no weights, and for histograms. */
export const scratchWorkspace = new Workspace();
