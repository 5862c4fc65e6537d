// Chosen parts of one version of a file, its records, from the cache or in few requests.
import { allocate, checkLimit } from '../arguments.js';
import { show } from '../errors.js';
import { MAX_TENSOR_BYTES } from '../files/safetensors.js';
import { measureTensor } from '../models/contents.js';
import { countUp, startsOf } from '../tables/ids.js';
import { wrongLength } from './sources.js';

/** @import { TensorInfo } from '../files/safetensors.js' */
/** @import { VersionReader } from './sources.js' */
/** @import { Joinable, Task } from './task.js' */

// ---- The cache
//
// An array for each record would cost several times a row's own size, so records are packed into pages. They are
// dropped a generation at a time: when the young one is full it becomes the old one, and a hit there is copied back.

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

class RecordCache {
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

// ---- Reading

/**
 * `records` has three numbers for each: its offset in the file, its size, and its place in the result.
 * @typedef {{ start: number, end: number, records: number[] }} Range
 */

/** Reading past this many unwanted bytes costs less than another request. */
const WIDEST_GAP = 8 << 10;
const LONGEST_RANGE = 1 << 20;

/** @param {TensorInfo} tensor @param {Uint8Array} bytes @returns {any} */
const elementsOf = (tensor, { buffer }) => new (measureTensor(tensor.name, tensor).type)(buffer);

export class Records {
  #reader;
  /** @type {Joinable} */
  #reads = new Map();

  /** @param {VersionReader} reader @param {number} cacheBytes */
  constructor(reader, cacheBytes) {
    this.#reader = reader;
    this.cache = new RecordCache(cacheBytes);
  }

  /**
   * The elements of some rows of a matrix, or elements of a vector, one after another.
   * @param {TensorInfo} tensor
   * @param {ArrayLike<number>} firsts ascending, unless there is a `countOf`
   * @param {Task} task
   * @param {(first: number) => number} [countOf] how many to read from each, if not one. The cache needs it to be the
   *   same in every call
   */
  async read(tensor, firsts, task, countOf) {
    // One row and the stretch that starts with it are different records.
    const keyOf = (/** @type {number} */ offset) => (countOf ? -offset : offset);
    const unit = tensor.byteLength / tensor.shape[0];
    const places = startsOf(Array.from(firsts, (first) => (countOf?.(first) ?? 1) * unit));
    const bytes = allocate(Uint8Array, places[firsts.length]);

    const inFileOrder = countUp(firsts.length);
    if (countOf) inFileOrder.sort((a, b) => firsts[a] - firsts[b]);
    /** @type {Range[]} */
    const ranges = [];
    for (const i of inFileOrder) {
      const offset = tensor.start + firsts[i] * unit;
      const size = places[i + 1] - places[i];
      const cached = this.cache.get(keyOf(offset), size);
      if (cached) bytes.set(cached, places[i]);
      else extend(ranges, offset, size, places[i]);
    }

    // A long call queues a few requests at a time, so that a short one need not wait for all of it.
    const queue = ranges.values();
    const runLane = async () => {
      for (const { start, end, records } of queue) {
        const reply = await task.join(this.#reads, `${start}-${end}`, (own) =>
          this.#reader.read(start, end - start, own),
        );
        if (reply.length !== end - start) throw wrongLength(reply.length, start, end - start);
        for (let i = 0; i < records.length; i += 3) {
          const [offset, size, at] = [records[i], records[i + 1], records[i + 2]];
          const record = reply.subarray(offset - start, offset - start + size);
          bytes.set(record, at);
          if (!this.cache.get(keyOf(offset), size)) this.cache.add(keyOf(offset), record);
        }
      }
    };
    if (ranges.length > 0) await Promise.all(ranges.slice(0, task.policy.concurrency).map(runLane));
    return elementsOf(tensor, bytes);
  }

  /** All of a tensor, in pieces that each arrive within the timeout. @param {TensorInfo} tensor @param {Task} task */
  async readAll(tensor, task) {
    const byteLength = checkLimit(tensor.byteLength, MAX_TENSOR_BYTES, `tensor ${show(tensor.name)}`, 'bytes');
    const firsts = Array.from({ length: Math.ceil(byteLength / LONGEST_RANGE) }, (_, i) => i * LONGEST_RANGE);
    const countOf = (/** @type {number} */ first) => Math.min(byteLength - first, LONGEST_RANGE);
    return elementsOf(tensor, await this.read({ ...tensor, dtype: 'U8', shape: [byteLength] }, firsts, task, countOf));
  }

  /**
   * Runs something that checks bytes that were read. Were bad ones kept, no request would find the file repaired.
   * @template T
   * @param {() => T} action
   */
  checked(action) {
    try {
      return action();
    } catch (error) {
      this.cache.clear();
      throw error;
    }
  }
}

/**
 * Adds a record to the last range if it is near enough, or else as a range of its own.
 * @param {Range[]} ranges
 * @param {number} start
 * @param {number} size
 * @param {number} at
 */
function extend(ranges, start, size, at) {
  const end = start + size;
  const last = ranges.at(-1);
  if (last && start - last.end <= WIDEST_GAP && end - last.start <= LONGEST_RANGE) {
    last.end = Math.max(last.end, end);
    last.records.push(start, size, at);
  } else {
    ranges.push({ start, end, records: [start, size, at] });
  }
}
