// A memory that several threads read. Each call needs scratch there that no other thread is using.
//
// A thread leases some at its first call, and gives it back when it next yields. So an idle thread holds none, and only
// one that is ended while it works takes its lease with it. The memory grows by one scratch whenever all are taken.
import { CONSTANTS_END } from '../../generated/bridge.js';
import { checkLimit } from '../arguments.js';
import { outOfMemory } from '../errors.js';
import { Arena, LARGEST_ROOM, PAGE_BYTES, pagesFor } from './arena.js';
import { isJavaScriptCore } from './engine.js';
import { Instance } from './instance.js';

/** @import { WasmModule } from './module.js' */

/** A memory's maximum has room for this many, and JavaScriptCore has few addresses to spare. */
const MOST_LEASES = isJavaScriptCore ? 100 : 1024;
/** The most that a scratch takes. */
const LEASE_BYTES = 40 * PAGE_BYTES;
const MOST_PAGES = 2 ** 32 / PAGE_BYTES;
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
    const leases = new Int32Array(new SharedArrayBuffer(8 * MOST_LEASES));
    leases[1] = CONSTANTS_END / PAGE_BYTES;
    // A maximum takes only addresses, but some engines have few.
    const wanted = Math.min(pagesFor(room + MOST_LEASES * LEASE_BYTES), MOST_PAGES);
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
      checkLimit(next + 1, MOST_LEASES, 'the shared model', 'threads that are at work, or were ended at it');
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
