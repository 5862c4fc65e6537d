import { heap } from '../wasm/heap.js';
import { checkBytes, MOST_BYTES } from './limits.js';

/** @import { Block } from '../wasm/heap.js' */

/** Large inputs pass through in pieces of about this size, which stay in the cache from step to step. */
export const PIECE_BYTES = 128 << 10;
const MOST_KEPT_BYTES = 2 << 20;

/** @param {number[]} sizes */
export const sum = (sizes) => sizes.reduce((total, size) => total + size, 0);

/**
 * Buffers to work in, and the packed weights that are used with them. A kernel sees one memory, so all of these are
 * in one, and when the buffers grow, the weights move with them.
 */
export class Workspace {
  /** @type {Block[]} */
  #blocks = [];
  #residents;

  /** @param {{ blocks: Block[] }[]} residents */
  constructor(residents = []) {
    this.#residents = residents;
  }

  /**
   * A buffer of at least each size. They are good until the next call.
   * @param {number[]} sizes
   * @param {string} owner
   */
  reserve(sizes, owner) {
    const blocks = this.#blocks;
    if (blocks.length >= sizes.length && sizes.every((size, i) => size <= blocks[i].size)) return blocks;

    const keptSizes = this.#residents.flatMap((resident) => resident.blocks.map(({ size }) => size));
    checkBytes(sum(keptSizes) + sum(sizes), owner);
    // No buffer shrinks, or two jobs that took turns would reallocate each time.
    const grown = blocks.map(({ size }) => size);
    for (const [i, size] of sizes.entries()) grown[i] = Math.max(grown[i] ?? 0, size);
    const wanted = sum(keptSizes) + sum(grown) > MOST_BYTES ? sizes : grown;

    this.#freeBuffers();
    const fresh = heap.allocate([...keptSizes, ...wanted]);
    let next = 0;
    for (const resident of this.#residents) resident.blocks = resident.blocks.map((old) => move(old, fresh[next++]));
    this.#blocks = fresh.slice(next);
    return this.#blocks;
  }

  /** Lets go of buffers that one unusually large job needed. */
  trim() {
    if (this.#blocks.some(({ size }) => size > MOST_KEPT_BYTES)) this.#freeBuffers();
  }

  /** Frees the buffers and the weights. */
  dispose() {
    this.#freeBuffers();
    for (const resident of this.#residents) for (const block of resident.blocks.splice(0)) heap.free(block);
  }

  #freeBuffers() {
    for (const block of this.#blocks.splice(0)) heap.free(block);
  }
}

/**
 * @param {Block} from
 * @param {Block} to
 */
function move(from, to) {
  to.bytes().set(from.bytes());
  heap.free(from);
  return to;
}

/** For everything that has no weights. */
export const sharedWorkspace = new Workspace();
