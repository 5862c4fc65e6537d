// Owns all wasm memory.
//
// No memory ever shrinks, but the engine collects one that nothing holds, even inside a loop that never yields. So a
// large block gets a memory of its own, and small ones share small memories. When little is left in a memory, that
// moves out. Nothing here uses a WeakRef, which would hold its memory until the program yields.
import { checkLimit } from '../arguments.js';
import { EmbagError, outOfMemory } from '../errors.js';
import {
  Arena,
  hasHeadroom,
  isJavaScriptCore,
  LARGEST_ROOM,
  LARGEST_SHARED_ROOM,
  newRegistry,
  promptCollection,
  SharedArena,
} from './arena.js';
import { CACHE_LINE, roundUp } from './module.js';

/** @import { Place } from './arena.js' */

/** A memory to try first; bytes to leave free beside the blocks; whether threads share them. @typedef {{ near?: Arena, spare?: number, shared?: boolean }} Wishes */

const SMALL_ROOM = 8 << 20;
/** So that a large memory can be used again for a slightly larger block. */
const ROOM_TO_GROW = 9 / 8;
const RECENT_ARENAS = 4;
/** A memory is emptied once its blocks fill this share or less of what was touched, if that gives enough back. */
const SPARSE_SHARE = 1 / 4;
const LEAST_GAIN = 2 << 20;
/** From this many memories on, the heap checks now and then that more are to be had. */
const MANY_ARENAS = 48;
const ARENAS_BETWEEN_CHECKS = 16;
/** A collection is prompted when the memories made since the last prompt add up to this. */
const MOST_UNCOLLECTED = 160 << 20;
const FIRST_CROWDED_ROOM = 64 << 20;
/** In JavaScriptCore a new memory can cost a collection, so blocks of up to half this size lie together in a common one. */
const COMMON_ROOM = 160 << 20;
/** A program that forgets its tables seldom has this many memories. After one common memory, each gets its own again. */
const ARENAS_BEFORE_MORE_COMMON = 6;

/**
 * Bytes in one memory, aligned to a cache line and not cleared. They are freed by `heap.free`, or some time after this
 * object is collected. Unless pinned, they may move at any allocation or yield, together with their neighbours.
 */
export class Block {
  /** @param {Place} place */
  constructor(place) {
    this.place = place;
  }

  get arena() {
    return this.place.arena;
  }

  get address() {
    return this.place.address;
  }

  get size() {
    return this.place.size;
  }

  /** A view of some of the bytes, good until they move. */
  bytes(start = 0, length = this.size - start) {
    return this.arena.bytes.subarray(this.address + start, this.address + start + length);
  }
}

/**
 * Keeps blocks where they are until `action` has settled.
 * @template T
 * @param {Block[]} blocks
 * @param {() => Promise<T>} action
 */
export async function whilePinned(blocks, action) {
  for (const { place } of blocks) place.isPinned = true;
  try {
    return await action();
  } finally {
    for (const { place } of blocks) place.isPinned = false;
  }
}

const sizeOf = (/** @type {Place[]} */ places) => places.reduce((total, { size }) => total + size, 0);
const isCommon = (/** @type {Arena} */ { isForAny, room }) => isForAny && room === COMMON_ROOM;

class Heap {
  /** Where room is looked for: the arenas that were made or freed into last, oldest first. @type {Set<Arena>} */
  #recent = new Set();
  /** Those that may have become sparse. @type {Set<Arena>} */
  #thinned = new Set();
  /** At least as many as are live. */
  #arenaCount = 0;
  /** While memories are scarce, each new one is for any block, and is this large; otherwise 0. */
  #crowdedRoom = 0;
  #uncollectedBytes = 0;
  #arenasBeforeCommon = isJavaScriptCore ? 1 : Infinity;
  /** The common memories that were made since finalizers last ran. All that is forgotten in them stays until then. */
  #newCommonArenas = 0;
  #isCatchUpPlanned = false;
  /** Blocks that their arena's watcher does not know yet. @type {Map<Place, Block>} */
  #unwatched = new Map();
  /** How often blocks have moved. Addresses that were noted hold for as long as this does. */
  moves = 0;
  #whenCollected = newRegistry((/** @type {() => void} */ action) => action());

  /**
   * One block for each size. Neighbours in the list share a memory for as long as they fit in one.
   * @param {number[]} sizes in bytes
   * @param {Wishes} [wishes]
   */
  allocate(sizes, { near, spare = 0, shared = false } = {}) {
    if (this.#thinned.size > 0) this.#emptySparse();
    const largest = shared ? LARGEST_SHARED_ROOM : LARGEST_ROOM;
    const rounded = sizes.map((size) =>
      checkLimit(roundUp(size || 1, CACHE_LINE), largest, 'one block of wasm memory', 'bytes'),
    );
    /** @type {Block[]} */
    const blocks = [];
    try {
      for (let first = 0, end = 0; first < sizes.length; first = end) {
        let total = 0;
        while (end < sizes.length && total + rounded[end] <= largest) total += rounded[end++];
        const room = Math.min(total + spare, largest);
        const isNear = near?.usedBytes && near.isShared === shared && near.fits(total);
        const arena = isNear ? near : shared ? SharedArena.create(room) : this.#arenaFor(room);
        for (const size of rounded.slice(first, end)) blocks.push(this.#blockIn(arena, size));
      }
    } catch (error) {
      for (const block of blocks) this.free(block);
      throw error;
    }
    return blocks;
  }

  /** Call this at most once for a block. @param {Block} block */
  free({ place }) {
    if (!this.#unwatched.delete(place)) place.watcher?.unregister(place);
    if (place.arena instanceof SharedArena) place.arena.leave(place.size);
    else this.#vacate(place);
  }

  /**
   * Runs `action` with a block that is freed afterwards.
   * @template T
   * @param {number} size
   * @param {(block: Block) => T} action
   */
  withBlock(size, action) {
    const [block] = this.allocate([size]);
    try {
      return action(block);
    } finally {
      this.free(block);
    }
  }

  /** Moves blocks into one memory, in which they must fit: that of the largest, if it has room. @param {Block[]} blocks */
  bringTogether(blocks) {
    const places = blocks.map(({ place }) => place);
    const { arena } = places.reduce((largest, place) => (place.size > largest.size ? place : largest));
    const fits = arena.fits(sizeOf(places.filter((place) => place.arena !== arena)));
    this.#move(places, fits ? arena : undefined);
  }

  /** @param {Arena} arena @param {number} size */
  #blockIn(arena, size) {
    const place = { arena, address: 0, size, watcher: arena.watcher, isPinned: false };
    arena.add(place);
    const block = new Block(place);
    // JavaScriptCore holds a watcher that has something to report, and so its arena, until the program yields. A recent
    // arena outlives collections, so its blocks are watched only after a yield, or once it is no longer recent.
    if (isJavaScriptCore && this.#recent.has(arena)) {
      this.#unwatched.set(place, block);
      if (!this.#isCatchUpPlanned) this.#whenCollected?.register({}, this.#catchUp);
      this.#isCatchUpPlanned = true;
    } else {
      arena.watcher?.register(block, place, place);
    }
    return block;
  }

  /** @param {(arena: Arena) => boolean} isDue */
  #watchBlocksOf(isDue) {
    for (const [place, block] of this.#unwatched) {
      if (!isDue(place.arena)) continue;
      this.#unwatched.delete(place);
      place.watcher?.register(block, place, place);
    }
  }

  /** Runs as a finalizer, and so after a yield. */
  #catchUp = () => {
    this.#watchBlocksOf(() => true);
    this.#newCommonArenas = 0;
    this.#isCatchUpPlanned = false;
  };

  /** @param {Place} place */
  #vacate = (place) => {
    place.arena.remove(place);
    this.#remember(place.arena);
    // A small memory is worth its room for as long as new blocks go there.
    if (place.arena.room > SMALL_ROOM) this.#review(place.arena);
  };

  /** @param {Place[]} places @param {Arena} target */
  #move(places, target = this.#arenaFor(sizeOf(places))) {
    this.moves++;
    for (const place of places.filter(({ arena }) => arena !== target)) {
      const { arena, address, size } = place;
      arena.remove(place);
      target.add(place);
      target.bytes.set(arena.bytes.subarray(address, address + size), place.address);
      this.#review(arena);
    }
  }

  /** Puts off the check, so that a model whose tables go one after another is not moved halfway. @param {Arena} arena */
  #review(arena) {
    if (arena.usedBytes === 0 || arena.usedBytes > SPARSE_SHARE * arena.touchedBytes) return;
    if (this.#thinned.size === 0) Promise.resolve().then(() => this.#emptySparse());
    this.#thinned.add(arena);
  }

  #emptySparse() {
    for (const arena of this.#thinned) {
      const places = [...arena.places];
      const isWorthIt = places.length > 0 && arena.touchedBytes - arena.usedBytes >= LEAST_GAIN;
      try {
        if (isWorthIt && !places.some(({ isPinned }) => isPinned)) {
          this.#recent.delete(arena);
          this.#move(places, this.#arenaFor(sizeOf(places), false));
        }
      } catch (error) {
        // With no memory to move to, they stay.
        if (!(error instanceof EmbagError)) throw error;
      } finally {
        this.#thinned.delete(arena);
      }
    }
  }

  /** @param {Arena} arena */
  #remember(arena) {
    this.#recent.delete(arena);
    this.#recent.add(arena);
    // An empty memory saves the next table its page faults, but is kept only until the next collection.
    if (arena.room > SMALL_ROOM) this.#whenCollected?.register({}, this.#dropLarge);
    if (this.#recent.size <= RECENT_ARENAS) return;
    const [oldest] = this.#recent;
    this.#recent.delete(oldest);
    this.#review(oldest);
  }

  #dropLarge = () => {
    for (const arena of this.#recent) {
      if (arena.room > SMALL_ROOM && (!arena.isForAny || arena.usedBytes === 0)) this.#recent.delete(arena);
    }
  };

  /** @param {number} size @param {boolean} mayBeCommon false for what is left of a sparse memory: a common one would be no better */
  #arenaFor(size, mayBeCommon = size <= COMMON_ROOM / 2) {
    if (this.#crowdedRoom > 0) this.#collectIfDue(size);
    for (const arena of this.#recent) {
      const suits = isCommon(arena) ? mayBeCommon : arena.isForAny || size >= arena.room / 2;
      if (suits && arena.fits(size)) return arena;
      // A full one may hold nothing but forgotten blocks.
      if (suits && isCommon(arena)) this.#recent.delete(arena);
    }
    if (size > SMALL_ROOM / 2) this.#dropLarge();
    this.#watchBlocksOf((arena) => !this.#recent.has(arena));
    this.#collectIfDue(0);
    const arena = this.#newArena(size, mayBeCommon && this.#claimCommon(size) ? COMMON_ROOM : SMALL_ROOM);
    if (this.#crowdedRoom === 0) this.#uncollectedBytes += arena.room;
    this.#arenaCount++;
    this.#whenCollected?.register(arena, this.#countCollected);
    if (arena.isForAny) this.#remember(arena);
    return arena;
  }

  /** @param {number} size of a block that is about to be handed out, if its memory does not count as a whole */
  #collectIfDue(size) {
    if (this.#uncollectedBytes >= MOST_UNCOLLECTED) {
      promptCollection();
      this.#uncollectedBytes = 0;
    }
    this.#uncollectedBytes += size;
  }

  /** Whether the next memory is to be a common one. @param {number} size of its first block */
  #claimCommon(size) {
    // Small blocks need new memories less often.
    const mostNewCommonArenas = size > SMALL_ROOM / 2 ? 2 : 1;
    if (this.#arenaCount < this.#arenasBeforeCommon || this.#newCommonArenas >= mostNewCommonArenas) return false;
    this.#arenasBeforeCommon = ARENAS_BEFORE_MORE_COMMON;
    this.#newCommonArenas++;
    return true;
  }

  #countCollected = () => void this.#arenaCount--;

  /** @param {number} size @param {number} usualRoom of a memory for any block */
  #newArena(size, usualRoom) {
    const isDue = this.#arenaCount >= MANY_ARENAS && this.#arenaCount % ARENAS_BETWEEN_CHECKS === 0;
    if (isDue || this.#crowdedRoom > 0) {
      this.#crowdedRoom = hasHeadroom() ? 0 : Math.min(2 * this.#crowdedRoom || FIRST_CROWDED_ROOM, LARGEST_ROOM);
    }
    const roomForAny = this.#crowdedRoom || (size <= usualRoom / 2 ? usualRoom : 0);
    const isForAny = roomForAny > size;
    let cause;
    for (const room of [isForAny ? roomForAny : Math.min(size * ROOM_TO_GROW, LARGEST_ROOM), size]) {
      try {
        return new Arena(room, isForAny && room > size, this.#vacate);
      } catch (refusal) {
        cause = refusal;
      }
    }
    throw outOfMemory(size, cause);
  }
}

export const heap = new Heap();
