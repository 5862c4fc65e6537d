// Chosen parts of one version of a file, from the cache or in few requests.
import { allocate, checkLimit } from '../arguments.js';
import { show } from '../errors.js';
import { MAX_TENSOR_BYTES } from '../files/safetensors.js';
import { measureTensor } from '../models/tensors.js';
import { RecordCache } from './cache.js';
import { wrongLength } from './reader.js';

/** @import { TensorInfo } from '../files/safetensors.js' */
/** @import { Reader } from './reader.js' */
/** @import { Joinable, Task } from './task.js' */

/** `records` has three numbers for each: its offset in the file, its size, and its place in the result. @typedef {{ start: number, end: number, records: number[] }} Range */

/** Reading past this many unwanted bytes costs less than another request. */
const WIDEST_GAP = 8 << 10;
const LONGEST_RANGE = 1 << 20;

/** @param {TensorInfo} tensor @param {Uint8Array} bytes @returns {any} */
const elementsOf = (tensor, { buffer }) => new (measureTensor(tensor.name, tensor).type)(buffer);

export class Records {
  #reader;
  /** @type {Joinable} */
  #reads = new Map();

  /** @param {Reader} reader @param {number} cacheBytes */
  constructor(reader, cacheBytes) {
    this.#reader = reader;
    this.cache = new RecordCache(cacheBytes);
  }

  /**
   * The elements of some rows of a matrix, or elements of a vector, one after another.
   * @param {TensorInfo} tensor
   * @param {ArrayLike<number>} firsts ascending and distinct
   * @param {Task} task
   * @param {(first: number) => number} [countOf] how many to read from each, if not one. The cache needs it to be the same in every call
   */
  async read(tensor, firsts, task, countOf) {
    // One row and the stretch that starts with it are different records.
    const keyOf = (/** @type {number} */ offset) => (countOf ? -offset : offset);
    const unit = tensor.byteLength / tensor.shape[0];
    let total = 0;
    for (let i = 0; i < firsts.length; i++) total += (countOf?.(firsts[i]) ?? 1) * unit;
    const bytes = allocate(Uint8Array, total);

    /** @type {Range[]} */
    const ranges = [];
    for (let i = 0, at = 0; i < firsts.length; i++) {
      const offset = tensor.start + firsts[i] * unit;
      const size = (countOf?.(firsts[i]) ?? 1) * unit;
      const cached = this.cache.get(keyOf(offset), size);
      if (cached) bytes.set(cached, at);
      else extend(ranges, offset, size, at);
      at += size;
    }

    // A long call asks for a few turns at a time, so that a short one need not wait for all of it.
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
