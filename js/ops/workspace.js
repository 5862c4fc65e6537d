import { heap } from '../wasm/heap.js';
import { checkBytes, MOST_BYTES } from './limits.js';

/** @import { Arena } from '../wasm/arena.js' */
/** @import { Block } from '../wasm/heap.js' */

/**
 * What stays in wasm memory from run to run, such as packed weights. `fill` is given blocks of its sizes.
 * @typedef {{ sizes: number[], blocks: Block[], fill: (blocks: Block[]) => void }} Resident
 */

/** Large inputs pass through in pieces of about this size, which stay in the cache from step to step. */
export const PIECE_BYTES = 128 << 10;
const MOST_KEPT_BYTES = 2 << 20;

/** @param {number[]} sizes */
export const sum = (sizes) => sizes.reduce((total, size) => total + size, 0);

/** In a job, the address of one of a resident's blocks. @param {Resident} resident */
export const addressIn = (resident, part = 0) => ({ valueOf: () => resident.blocks[part].address });

/** Buffers to work in, and the residents that are used with them. A kernel sees one memory, so all of these are in one. */
export class Workspace {
  /** @type {Block[]} */
  #buffers = [];
  /** @type {Set<Resident>} */
  #residents = new Set();
  residentBytes = 0;
  #home;
  /** Whoever last wrote addresses into the buffers. @type {object | undefined} */
  user;

  /** @param {() => Arena | undefined} home the memory to be in, if that has room */
  constructor(home = () => undefined) {
    this.#home = home;
  }

  /** Where the buffers lie. */
  get arena() {
    return this.#buffers[0]?.arena;
  }

  /**
   * A buffer of at least each size, with the residents beside them. They are good until the next call.
   * @param {number[]} sizes
   * @param {Resident[]} residents
   * @param {string} owner
   */
  reserve(sizes, residents, owner) {
    this.user = undefined;
    const buffers = this.#buffers;
    const fit = buffers.length >= sizes.length && sizes.every((size, i) => size <= buffers[i].size);
    if (fit && residents.every((resident) => this.#residents.has(resident))) return buffers;

    const added = [...new Set(residents)].filter((resident) => !this.#residents.has(resident));
    const keptBytes = this.residentBytes + sum(added.flatMap((resident) => resident.sizes));
    checkBytes(keptBytes + sum(sizes), owner);
    // No buffer shrinks, or two jobs that took turns would reallocate each time.
    const grown = buffers.map(({ size }) => size);
    for (const [i, size] of sizes.entries()) grown[i] = Math.max(grown[i] ?? 0, size);
    this.#freeBuffers();
    this.settle(added, keptBytes + sum(grown) > MOST_BYTES ? sizes : grown);
    return this.#buffers;
  }

  /**
   * Gives new residents their blocks, and brings all together.
   * @param {Resident[]} added
   * @param {number[]} bufferSizes
   */
  settle(added, bufferSizes = []) {
    const [first] = this.#residents;
    const sizes = [...added.flatMap((resident) => resident.sizes), ...bufferSizes];
    const blocks = heap.allocate(sizes, { near: first?.blocks[0].arena ?? this.#home() });
    try {
      for (const resident of added) {
        resident.fill(blocks.slice(0, resident.sizes.length));
        resident.blocks = blocks.splice(0, resident.sizes.length);
        this.#residents.add(resident);
        this.residentBytes += sum(resident.sizes);
      }
      const all = [...[...this.#residents].flatMap((resident) => resident.blocks), ...blocks];
      if (all.some(({ arena }) => arena !== all[0].arena)) heap.bringTogether(all);
    } catch (error) {
      for (const block of blocks) heap.free(block);
      throw error;
    }
    this.#buffers = blocks;
  }

  /** Frees the other residents. @param {Set<Resident>} wanted */
  keepOnly(wanted) {
    for (const resident of this.#residents) {
      if (wanted.has(resident)) continue;
      this.#residents.delete(resident);
      this.user = undefined;
      this.residentBytes -= sum(resident.sizes);
      for (const block of resident.blocks.splice(0)) heap.free(block);
    }
  }

  /** Lets go of buffers that one unusually large job needed. */
  trim() {
    if (this.#buffers.some(({ size }) => size > MOST_KEPT_BYTES)) this.#freeBuffers();
  }

  /** Frees the buffers and the residents. */
  dispose() {
    this.#freeBuffers();
    this.keepOnly(new Set());
  }

  #freeBuffers() {
    this.user = undefined;
    for (const block of this.#buffers.splice(0)) heap.free(block);
  }
}

/** For everything that has no weights. */
export const sharedWorkspace = new Workspace();
