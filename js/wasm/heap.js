// Owns all wasm memory, and hands it out in blocks.
//
// A wasm memory never shrinks, but the engine collects one that nothing refers to, even inside a loop that never
// yields. So the heap keeps few references, and no WeakRef, which would hold its memory until the program yields. A
// block goes to one of these kinds of arena:
//
//   dedicated   for one allocation of over 4 MiB, and used again only for one of at least half its size
//   small       8 MiB, for any blocks that fit
//   large       160 MiB, for blocks of up to half that. Only in JavaScriptCore, where a memory can cost a collection
//   oversized   64 MiB or more, for any blocks, while the engine is close to its limit on the number of memories
//
// The last three are general. When an arena has become sparse, its last blocks are moved out so that it can be
// collected.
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

/**
 * @typedef {object} MemoryOptions
 * @property {Arena} [near] an arena to try first
 * @property {number} [spare] bytes to leave free beside the blocks
 * @property {boolean} [shared] whether threads share them
 */

const SMALL_ROOM = 8 << 20;
const LARGE_ROOM = 160 << 20;
const FIRST_OVERSIZED_ROOM = 64 << 20;
/** So that a dedicated arena can be used again for a slightly larger block. */
const ROOM_TO_GROW = 9 / 8;
const RECENT_ARENAS = 4;
/** An arena is sparse if its blocks fill at most this share of the pages that it has touched. */
const SPARSE_SHARE = 1 / 4;
/** Emptying it must give back this many bytes. */
const MIN_GAIN = 2 << 20;
/** From this many memories on, the heap checks now and then that more are to be had. */
const MANY_ARENAS = 48;
const ARENAS_BETWEEN_CHECKS = 16;
/** A collection is prompted when the memories made since the last prompt add up to this. */
const MAX_UNCOLLECTED = 160 << 20;
/**
 * A program that drops its tables soon seldom has this many arenas, and large ones would only hold its garbage longer.
 * So a second large arena is made only from this many on.
 */
const ARENAS_BEFORE_MORE_LARGE = 6;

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
const isLarge = (/** @type {Arena} */ { isGeneral, room }) => isGeneral && room === LARGE_ROOM;

/**
 * Whether an arena is of the right kind for an allocation.
 * @param {Arena} arena
 * @param {number} size
 * @param {boolean} mayBeLarge
 */
function suits(arena, size, mayBeLarge) {
  if (isLarge(arena)) return mayBeLarge;
  return arena.isGeneral || size >= arena.room / 2;
}

class Heap {
  /** Where room is looked for: the arenas that were made or freed into last, oldest first. @type {Set<Arena>} */
  #recent = new Set();
  /** Arenas that are waiting for #emptySparse. @type {Set<Arena>} */
  #sparse = new Set();
  /** The arenas that are not known to have been collected. */
  #arenaCount = 0;
  /** The room of the next oversized arena while memories are scarce, and otherwise 0. */
  #oversizedRoom = 0;
  #uncollectedBytes = 0;
  #arenasBeforeLarge = isJavaScriptCore ? 1 : Infinity;
  /** The large arenas that were made since finalizers last ran. Their garbage stays until finalizers run again. */
  #newLargeArenas = 0;
  #isCatchUpPlanned = false;
  /** Blocks that are not in their arena's registry yet: see #blockIn. @type {Map<Place, Block>} */
  #unregistered = new Map();
  /** How often blocks have moved. Addresses that were noted hold for as long as this does. */
  moves = 0;
  #whenCollected = newRegistry((/** @type {() => void} */ action) => action());

  /**
   * One block for each size. Neighbours in the list share a memory for as long as they fit in one.
   * @param {number[]} sizes in bytes
   * @param {MemoryOptions} [memoryOptions]
   */
  allocate(sizes, { near, spare = 0, shared = false } = {}) {
    if (this.#sparse.size > 0) this.#emptySparse();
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
        const mayUseNear = near !== undefined && near.usedBytes > 0 && near.isShared === shared;
        let arena = mayUseNear && near.fits(total) ? near : undefined;
        arena ??= shared ? SharedArena.create(room) : this.#arenaFor(room);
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
    if (!this.#unregistered.delete(place)) place.registry?.unregister(place);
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

  /**
   * Moves blocks into one memory, in which they must fit: that of the largest, if it has room.
   * @param {Block[]} blocks
   */
  bringTogether(blocks) {
    const places = blocks.map(({ place }) => place);
    const { arena } = places.reduce((largest, place) => (place.size > largest.size ? place : largest));
    const fits = arena.fits(sizeOf(places.filter((place) => place.arena !== arena)));
    this.#move(places, fits ? arena : undefined);
  }

  /** @param {Arena} arena @param {number} size */
  #blockIn(arena, size) {
    const place = { arena, address: 0, size, registry: arena.registry, isPinned: false };
    arena.add(place);
    const block = new Block(place);
    // JavaScriptCore holds a registry that has something to report, and so its arena, until the program yields. A
    // recent arena outlives collections, and its registry would soon have something. So its blocks are registered only
    // after a yield, or once the arena is no longer recent.
    if (isJavaScriptCore && this.#recent.has(arena)) {
      this.#unregistered.set(place, block);
      if (!this.#isCatchUpPlanned) this.#whenCollected?.register({}, this.#catchUp);
      this.#isCatchUpPlanned = true;
    } else {
      arena.registry?.register(block, place, place);
    }
    return block;
  }

  /** @param {(arena: Arena) => boolean} isDue */
  #registerBlocksOf(isDue) {
    // A new Map, since optimized code may keep an old iterator, and with it every block that passed through the old.
    const waiting = this.#unregistered;
    this.#unregistered = new Map();
    for (const [place, block] of waiting) {
      if (isDue(place.arena)) place.registry?.register(block, place, place);
      else this.#unregistered.set(place, block);
    }
  }

  /** Runs as a finalizer, and so after a yield. */
  #catchUp = () => {
    this.#registerBlocksOf(() => true);
    this.#newLargeArenas = 0;
    this.#isCatchUpPlanned = false;
  };

  /** @param {Place} place */
  #vacate = (place) => {
    place.arena.remove(place);
    this.#remember(place.arena);
    // A small arena is not emptied while it is recent, since new blocks will fill it again.
    if (place.arena.room > SMALL_ROOM) this.#noteIfSparse(place.arena);
  };

  /** @param {Place[]} places @param {Arena} target */
  #move(places, target = this.#arenaFor(sizeOf(places))) {
    this.moves++;
    for (const place of places.filter(({ arena }) => arena !== target)) {
      const { arena, address, size } = place;
      arena.remove(place);
      target.add(place);
      target.bytes.set(arena.bytes.subarray(address, address + size), place.address);
      this.#noteIfSparse(arena);
    }
  }

  /**
   * Notes an arena if it is sparse. It is emptied later, so that a model whose tables are freed one after another is
   * not moved halfway through.
   * @param {Arena} arena
   */
  #noteIfSparse(arena) {
    if (arena.usedBytes === 0 || arena.usedBytes > SPARSE_SHARE * arena.touchedBytes) return;
    if (this.#sparse.size === 0) Promise.resolve().then(() => this.#emptySparse());
    this.#sparse.add(arena);
  }

  #emptySparse() {
    for (const arena of this.#sparse) {
      const places = [...arena.places];
      const isWorthIt = places.length > 0 && arena.touchedBytes - arena.usedBytes >= MIN_GAIN;
      try {
        if (isWorthIt && !places.some(({ isPinned }) => isPinned)) {
          this.#recent.delete(arena);
          this.#move(places, this.#arenaFor(sizeOf(places), false));
        }
      } catch (error) {
        // With no memory to move to, they stay.
        if (!(error instanceof EmbagError)) throw error;
      } finally {
        this.#sparse.delete(arena);
      }
    }
  }

  /** Makes an arena the most recent. @param {Arena} arena */
  #remember(arena) {
    this.#recent.delete(arena);
    this.#recent.add(arena);
    // An empty arena saves the next table its page faults. Unless it is small, it is kept only until a collection.
    if (arena.room > SMALL_ROOM) this.#whenCollected?.register({}, this.#dropIdle);
    if (this.#recent.size <= RECENT_ARENAS) return;
    const [oldest] = this.#recent;
    this.#recent.delete(oldest);
    this.#noteIfSparse(oldest);
  }

  /** Lets go of the recent arenas that could keep much memory from being collected. */
  #dropIdle = () => {
    for (const arena of this.#recent) {
      const isActive = arena.isGeneral && arena.usedBytes > 0;
      if (arena.room > SMALL_ROOM && !isActive) this.#recent.delete(arena);
    }
  };

  /**
   * A recent arena that has room, or else a new one.
   * @param {number} size
   * @param {boolean} mayBeLarge false for the last blocks of a sparse arena, which would leave a large one as sparse
   */
  #arenaFor(size, mayBeLarge = size <= LARGE_ROOM / 2) {
    if (this.#oversizedRoom > 0) this.#collectIfDue(size);
    for (const arena of this.#recent) {
      if (!suits(arena, size, mayBeLarge)) continue;
      if (arena.fits(size)) return arena;
      // A full one may hold nothing but garbage.
      if (isLarge(arena)) this.#recent.delete(arena);
    }
    if (size > SMALL_ROOM / 2) this.#dropIdle();
    this.#registerBlocksOf((arena) => !this.#recent.has(arena));
    this.#collectIfDue(0);
    const isToBeLarge = mayBeLarge && this.#claimLarge(size);
    const arena = this.#newArena(size, isToBeLarge ? LARGE_ROOM : SMALL_ROOM);
    if (this.#oversizedRoom === 0) this.#uncollectedBytes += arena.room;
    this.#arenaCount++;
    this.#whenCollected?.register(arena, this.#countCollected);
    if (arena.isGeneral) this.#remember(arena);
    return arena;
  }

  /**
   * Prompts a collection if much has been allocated since the last.
   * @param {number} size to count from now on. An oversized arena counts block by block, and any other as a whole
   */
  #collectIfDue(size) {
    if (this.#uncollectedBytes >= MAX_UNCOLLECTED) {
      promptCollection();
      this.#uncollectedBytes = 0;
    }
    this.#uncollectedBytes += size;
  }

  /** Whether the next arena is to be a large one. @param {number} size of its first block */
  #claimLarge(size) {
    // Small blocks need new memories less often.
    const mostNewLargeArenas = size > SMALL_ROOM / 2 ? 2 : 1;
    if (this.#arenaCount < this.#arenasBeforeLarge || this.#newLargeArenas >= mostNewLargeArenas) return false;
    this.#arenasBeforeLarge = ARENAS_BEFORE_MORE_LARGE;
    this.#newLargeArenas++;
    return true;
  }

  #countCollected = () => void this.#arenaCount--;

  /**
   * @param {number} size of its first allocation
   * @param {number} usualRoom of a general arena
   */
  #newArena(size, usualRoom) {
    const isDue = this.#arenaCount >= MANY_ARENAS && this.#arenaCount % ARENAS_BETWEEN_CHECKS === 0;
    if (isDue || this.#oversizedRoom > 0) {
      const doubled = Math.min(Math.max(2 * this.#oversizedRoom, FIRST_OVERSIZED_ROOM), LARGEST_ROOM);
      this.#oversizedRoom = hasHeadroom() ? 0 : doubled;
    }
    const generalRoom = this.#oversizedRoom || (size <= usualRoom / 2 ? usualRoom : 0);
    const isGeneral = generalRoom > size;
    const wantedRoom = isGeneral ? generalRoom : Math.min(size * ROOM_TO_GROW, LARGEST_ROOM);
    let cause;
    // If the engine refuses that, it may still give just what is needed.
    for (const room of [wantedRoom, size]) {
      try {
        return new Arena(room, isGeneral && room > size, this.#vacate);
      } catch (refusal) {
        cause = refusal;
      }
    }
    throw outOfMemory(size, cause);
  }
}

export const heap = new Heap();
