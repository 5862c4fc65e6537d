// Records of a file, by a number that tells where they are.
//
// An array for each record would cost several times a row's own size, so records are packed into pages. They are
// dropped a generation at a time: when the young one is full it becomes the old one, and a hit there is copied back.
import { allocate } from '../arguments.js';

const PAGE_BYTES = 1 << 16;
/** An upper estimate of an entry in a Map, with its share of the Map's spare room. */
const ENTRY_BYTES = 80;

class Generation {
  /** A place is its page's number · PAGE_BYTES + where it starts there. @type {Map<number, number>} */
  #places = new Map();
  /** @type {Uint8Array[]} */
  #pages = [];
  #freeInPage = 0;
  #pageBytes;
  #budget;

  /** @param {number} budget in bytes */
  constructor(budget) {
    this.#budget = budget;
    this.#pageBytes = Math.min(PAGE_BYTES, Math.floor(budget / 16));
  }

  /** @param {number} key @param {number} length */
  get(key, length) {
    const place = this.#places.get(key);
    if (place === undefined) return undefined;
    const start = place % PAGE_BYTES;
    return this.#pages[(place - start) / PAGE_BYTES].subarray(start, start + length);
  }

  /** Copies a record in, and returns whether it fitted. @param {number} key @param {Uint8Array} record */
  add(key, record) {
    const newPageBytes = record.length > this.#freeInPage ? Math.max(this.#pageBytes, record.length) : 0;
    if (newPageBytes + ENTRY_BYTES > this.#budget) return false;
    if (newPageBytes > 0) {
      this.#pages.push(allocate(Uint8Array, newPageBytes));
      this.#freeInPage = newPageBytes;
    }
    const last = this.#pages.length - 1;
    const start = this.#pages[last].length - this.#freeInPage;
    this.#pages[last].set(record, start);
    this.#places.set(key, last * PAGE_BYTES + start);
    this.#freeInPage -= record.length;
    this.#budget -= newPageBytes + ENTRY_BYTES;
    return true;
  }
}

export class RecordCache {
  #half;
  #young;
  #old;

  /** @param {number} bytes */
  constructor(bytes) {
    this.#half = bytes / 2;
    this.#young = new Generation(this.#half);
    this.#old = new Generation(0);
  }

  /** A view of the record, if it is here. @param {number} key @param {number} length */
  get(key, length) {
    const young = this.#young.get(key, length);
    if (young) return young;
    const old = this.#old.get(key, length);
    if (old) this.add(key, old);
    return old;
  }

  /** @param {number} key @param {Uint8Array} record */
  add(key, record) {
    if (this.#young.add(key, record)) return;
    const next = new Generation(this.#half);
    if (next.add(key, record)) [this.#old, this.#young] = [this.#young, next];
  }

  clear() {
    this.#young = new Generation(this.#half);
    this.#old = new Generation(0);
  }
}
