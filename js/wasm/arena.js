// An arena is one wasm memory: the modules' constants, their instances' scratch, and then room for blocks.
// heap.js decides which arena a block goes to.
import { CONSTANTS_END, RESERVED_BYTES } from '../../generated/bridge.js';
import { checkLimit } from '../arguments.js';
import { outOfMemory } from '../errors.js';
import { Instance } from './instance.js';

/** @import { WasmModule } from './module.js' */

// ---- Engines' limits
//
// What the heap must know of engines. Chromium allows about 125 live memories, and collects its garbage before it
// refuses one. Left alone, it lets gigabytes of unreachable memories pile up first. An empty memory takes a place among
// those 125, and nothing else.
//
// JavaScriptCore, in Safari and Bun, has eight fast memories, or three on a phone, and collects all of its garbage
// before it makes any other. It also takes a shared memory's maximum from the addresses that ArrayBuffers need.

/** Nothing shows those limits before they are met. Only this engine's errors have a `line`. */
export const isJavaScriptCore = 'line' in new Error();

const MAX_MEMORIES = 128;
const HEADROOM = 40;

/** Makes empty memories, and holds the last `held` of them meanwhile. @param {number} count @param {number} held */
function canMake(count, held) {
  const memories = [];
  try {
    for (let i = 0; i < count; i++) memories[i % held] = new WebAssembly.Memory({ initial: 0, maximum: 0 });
    return true;
  } catch {
    return false;
  }
}

/** Whether the engine has many more memories to give. */
export const hasHeadroom = () => canMake(HEADROOM, HEADROOM);

/** Has an engine that limits its memories collect the unreachable ones now. */
export const promptCollection = () => void canMake(MAX_MEMORIES, 1);

/** Old workerd has no FinalizationRegistry. There, only what is disposed of is reclaimed early. */
export const newRegistry = /** @template T @param {(held: T) => void} action */ (action) =>
  typeof FinalizationRegistry === 'function' ? new FinalizationRegistry(action) : undefined;

// ---- Free room

/** The unused ranges of one memory, in order, with neighbours merged. */
export class FreeList {
  #ranges;

  /** @param {number} start @param {number} end */
  constructor(start, end) {
    this.#ranges = [{ start, end }];
  }

  /** @param {number} size */
  fits(size) {
    return this.#ranges.some(({ start, end }) => end - start >= size);
  }

  /** Takes the lowest range that fits, which must exist, and returns its address. @param {number} size */
  take(size) {
    const index = this.#ranges.findIndex(({ start, end }) => end - start >= size);
    const range = this.#ranges[index];
    range.start += size;
    if (range.start === range.end) this.#ranges.splice(index, 1);
    return range.start - size;
  }

  /** @param {number} start @param {number} size */
  give(start, size) {
    const ranges = this.#ranges;
    let next = 0;
    for (let end = ranges.length; next < end; ) {
      const middle = (next + end) >>> 1;
      if (ranges[middle].start < start) next = middle + 1;
      else end = middle;
    }
    const freed = { start, end: start + size };
    if (ranges[next]?.start === freed.end) freed.end = ranges.splice(next, 1)[0].end;
    if (ranges[next - 1]?.end === start) ranges[next - 1].end = freed.end;
    else ranges.splice(next, 0, freed);
  }
}

// ---- A memory of one thread
//
// It never grows, so it declares only what it needs, and views of it never detach.

const PAGE_BYTES = 1 << 16;
export const LARGEST_ROOM = 2 ** 32 - PAGE_BYTES - RESERVED_BYTES;

const pagesFor = (/** @type {number} */ room) => Math.ceil((RESERVED_BYTES + room) / PAGE_BYTES);

/**
 * Where a block lies now. `registry` tells when the block is collected, and must live as long as it does.
 * @typedef {{ arena: Arena, address: number, size: number, registry?: FinalizationRegistry<Place>, isPinned: boolean }}
 *   Place
 */

export class Arena {
  /** By their modules' slots. @type {Instance[]} */
  #instances = [];
  #nextScratch = CONSTANTS_END;
  #free;
  /** @type {Set<Place>} */
  places = new Set();
  usedBytes = 0;
  isShared = false;
  /** How far blocks have ever reached. Pages beyond that were never touched, and take no real memory. */
  touchedBytes = 0;

  /**
   * @param {number} room
   * @param {boolean} isGeneral whether it takes blocks that are much smaller than itself
   * @param {(place: Place) => void} onCollected
   * @param {WebAssembly.Memory} [memory]
   */
  constructor(room, isGeneral, onCollected, memory) {
    this.memory = memory ?? new WebAssembly.Memory({ initial: pagesFor(room), maximum: pagesFor(room) });
    this.bytes = new Uint8Array(this.memory.buffer);
    this.room = room;
    this.isGeneral = isGeneral;
    this.#free = new FreeList(RESERVED_BYTES, this.bytes.length);
    /** Each arena has its own. One for all would reach every arena through its places, and none could be collected. */
    this.registry = newRegistry(onCollected);
  }

  /** The module's instance on this memory. @param {WasmModule} module */
  instanceOf(module) {
    return this.#instances[module.slot] ?? this.#instantiate(module);
  }

  /** @param {number} size */
  fits(size) {
    return this.#free.fits(size);
  }

  /** Finds room for a place, which must fit. @param {Place} place */
  add(place) {
    place.arena = this;
    place.address = this.#free.take(place.size);
    this.places.add(place);
    this.usedBytes += place.size;
    this.touchedBytes = Math.max(this.touchedBytes, place.address + place.size - RESERVED_BYTES);
  }

  /** @param {Place} place */
  remove(place) {
    this.#free.give(place.address, place.size);
    this.places.delete(place);
    this.usedBytes -= place.size;
  }

  /** @param {WasmModule} module */
  #instantiate(module) {
    this.#instances[module.slot] = new Instance(module, this.memory, this.#nextScratch);
    this.#nextScratch += module.scratchBytes;
    return this.#instances[module.slot];
  }
}

// ---- A shared memory
//
// A memory that several threads read. Each call needs scratch there that no other thread is using.
//
// A thread leases some at its first call, and gives it back when it next yields. So an idle thread holds none, and only
// one that is ended while it works takes its lease with it. The memory grows by one scratch whenever all are taken.

/** A memory's maximum has room for this many, and JavaScriptCore has few addresses to spare. */
const MAX_LEASES = isJavaScriptCore ? 100 : 1024;
/** The most that a scratch takes. */
const LEASE_BYTES = 40 * PAGE_BYTES;
const MAX_PAGES = 2 ** 32 / PAGE_BYTES;
/** This leaves room for the scratch of a hundred threads. */
export const LARGEST_SHARED_ROOM = LARGEST_ROOM - (256 << 20);

export class SharedArena extends Arena {
  isShared = true;
  /** By the number of their scratch. @type {Instance[]} */
  #instances = [];
  /** @type {Instance | undefined} */
  #leased;
  #number = 0;
  #isHeld = false;
  /** @type {ArrayBuffer[]} */
  ballast = [];

  /** @param {number} room */
  static create(room) {
    const initial = pagesFor(room);
    const leases = new Int32Array(new SharedArrayBuffer(8 * MAX_LEASES));
    leases[1] = CONSTANTS_END / PAGE_BYTES;
    // A maximum takes only addresses, but some engines have few.
    const wanted = Math.min(pagesFor(room + MAX_LEASES * LEASE_BYTES), MAX_PAGES);
    for (let maximum = wanted; ; maximum = (initial + maximum) >> 1) {
      try {
        return new SharedArena(new WebAssembly.Memory({ initial, maximum, shared: true }), leases);
      } catch (cause) {
        if (maximum === initial) throw outOfMemory(room, cause);
      }
    }
  }

  /**
   * @param {WebAssembly.Memory} memory
   * @param {Int32Array} leases for each scratch: whether it is taken, and its first page once it has one
   */
  constructor(memory, leases) {
    super(0, false, () => {}, memory);
    this.leases = leases;
  }

  /** It is this thread's until the thread yields. @param {WasmModule} module */
  instanceOf(module) {
    this.#leased ??= this.#lease(module);
    return this.#leased;
  }

  /**
   * This thread is done with a block. Others may still read it, so it goes only when the memory is collected.
   * @param {number} size
   */
  leave(size) {
    if (!this.#leased?.isRunning) this.#giveBack();
    try {
      // Node 20 does not count shared memory as a reason to collect. It counts this, which is never touched.
      this.ballast.push(new ArrayBuffer(size));
    } catch {}
  }

  #giveBack() {
    if (this.#isHeld) Atomics.store(this.leases, 2 * this.#number, 0);
    this.#isHeld = false;
    this.#leased = undefined;
  }

  /** @param {WasmModule} module */
  #lease(module) {
    const { leases, memory } = this;
    this.#giveBack();
    // The scratch that this thread had last is still in its cache.
    let number = this.#number;
    for (let next = 0; Atomics.exchange(leases, 2 * number, 1); number = next++) {
      checkLimit(next + 1, MAX_LEASES, 'the shared model', 'threads that are at work, or were ended at it');
    }
    this.#number = number;
    this.#isHeld = true;
    Promise.resolve().then(() => this.#giveBack());
    try {
      leases[2 * number + 1] ||= memory.grow(Math.ceil(module.scratchBytes / PAGE_BYTES));
      // This shows the thread what others have grown.
      if (!this.#instances[number]) memory.grow(0);
    } catch (cause) {
      throw outOfMemory(module.scratchBytes, cause);
    }
    this.#instances[number] ??= new Instance(module, memory, leases[2 * number + 1] * PAGE_BYTES, true);
    return this.#instances[number];
  }
}
