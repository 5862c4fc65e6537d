// The bridge to every module's kernels: the host's side of src/bridge.h.
import { ArrayStruct, Status, Type } from '../../generated/bridge.js';
import { allocate } from '../arguments.js';
import { EmbagError } from '../errors.js';

/** @import { TensorData } from '../types/index.js' */
/** @import { WasmModule } from './module.js' */

// ---- Arrays that kernels read and write: embag_array

/**
 * @typedef {object} KernelArray
 * @property {number} type
 * @property {number} length
 * @property {TensorData | undefined} data its elements, in any array whose `set` converts them to the type. For a
 *   result that has none, it is made when the kernel first writes
 * @property {number} address where the elements lie in the kernel's memory instead, or 0
 */

/** What holds each type's elements or, where JavaScript has nothing, their bits. @type {Record<number, any>} */
export const ARRAY_OF = {
  [Type.U8]: Uint8Array,
  [Type.I8]: Int8Array,
  [Type.F16]: Uint16Array,
  [Type.BF16]: Uint16Array,
  [Type.F32]: Float32Array,
  [Type.I32]: Int32Array,
  [Type.U32]: Uint32Array,
  [Type.I64]: BigInt64Array,
  [Type.U64]: BigUint64Array,
};

/**
 * @param {number} type
 * @param {number} length
 * @param {TensorData} [data]
 * @returns {KernelArray}
 */
export const hostArray = (type, length, data) => ({ type, length, data, address: 0 });

/**
 * @param {number} type
 * @param {number} length
 * @param {number} address
 * @returns {KernelArray}
 */
export const arrayAt = (type, length, address) => ({ type, length, data: undefined, address });

/**
 * An array of our own, for a kernel to read or fill.
 * @param {Float32Array | Int32Array | Uint8Array | undefined} data
 */
export function own(data) {
  if (data instanceof Float32Array) return hostArray(Type.F32, data.length, data);
  return data && hostArray(data instanceof Int32Array ? Type.I32 : Type.U8, data.length, data);
}

/** The elements of a result. A kernel writes nothing if there are none. @param {KernelArray} array @returns {any} */
export const resultOf = ({ type, data }) => data ?? new ARRAY_OF[type](0);

// ---- Calls

/**
 * Writes a struct's fields at an address. generated/ has one for each struct.
 * @template Fields
 * @typedef {(to: Instance, at: number, fields: Fields) => void} Writer
 */

/** @typedef {{ status: number, array: KernelArray | undefined, position: number }} Fault */

/** log2 of the size of an element of each type. @type {number[]} */
const ELEMENT_SHIFTS = [];
for (const [type, array] of Object.entries(ARRAY_OF)) ELEMENT_SHIFTS[Number(type)] = Math.log2(array.BYTES_PER_ELEMENT);

/** A module that runs on a memory, with scratch of its own there: a stack, and above it room for a job. */
export class Instance {
  /** The memory as each type's array, by the type's number. @type {TensorData[]} */
  #views = [];
  /** The arrays of the next call, or of the one in progress, by their handles. @type {(KernelArray | undefined)[]} */
  #arrays = [];
  #arrayCount = 0;
  /** Whether a call is in progress. */
  isRunning = false;
  /** The last piece of a result. Making a view costs more than pooling a small bag does. @type {TensorData} */
  #piece;
  #pieceType = 0;
  #pieceAddress = 0;
  /** @type {KernelArray | undefined} */
  #blamed;
  #blamedPosition = 0;
  /**
   * Answers host_call, with a status.
   * @type {((caller: Instance, service: number, subject: number, job: number) => number) | undefined}
   */
  serve;

  /**
   * @param {WasmModule} module
   * @param {WebAssembly.Memory} memory
   * @param {number} scratch the address of `module.scratchBytes`, aligned to 16
   */
  constructor(module, memory, scratch, isShared = false) {
    for (const [type, array] of Object.entries(ARRAY_OF)) this.#views[Number(type)] = new array(memory.buffer);
    this.words = /** @type {Int32Array} */ (this.#views[Type.I32]);
    this.floats = /** @type {Float32Array} */ (this.#views[Type.F32]);
    this.#piece = this.words;
    this.memory = memory;

    const host = { read: this.#read, pick: this.#pick, write: this.#write, blame: this.#blame, call: this.#callHost };
    const { exports } = new WebAssembly.Instance(module.compile(isShared), { env: { memory }, host });
    this.exports = /** @type {Record<string, (job: number, ...more: number[]) => number>} */ ({ ...exports });
    /** The address of the job. */
    this.job = scratch + module.stackBytes;
    this.#resetStack();
  }

  /**
   * Writes a job and calls a kernel.
   * @template Fields
   * @param {string} kernel
   * @param {Writer<Fields>} write
   * @param {Fields} fields
   * @returns {number} what the kernel does
   */
  call(kernel, write, fields) {
    // Only a subclass of a typed array can run code during a call.
    if (this.isRunning) throw new EmbagError('EMBAG_ARGUMENT', 'an array called embag while it was being read');
    const job = this.job;
    this.isRunning = true;
    try {
      write(this, job, fields);
      return this.exports[kernel](job);
    } catch (error) {
      // It may have been thrown past C frames, which cannot unwind themselves.
      this.#resetStack();
      throw error;
    } finally {
      while (this.#arrayCount > 0) this.#arrays[--this.#arrayCount] = undefined;
      this.isRunning = false;
    }
  }

  /**
   * The same for a kernel that returns a status. It gives the fault, if there is one.
   * @template Fields
   * @param {string} kernel
   * @param {Writer<Fields>} write
   * @param {Fields} fields
   * @returns {Fault | undefined}
   */
  run(kernel, write, fields) {
    const status = this.call(kernel, write, fields);
    if (status === Status.OK) return undefined;
    const fault = { status, array: this.#blamed, position: this.#blamedPosition };
    this.#blamed = undefined;
    return fault;
  }

  /** What the last kernel left in a field of its job, as an unsigned number. @param {number} offset */
  field(offset) {
    return this.words[(this.job + offset) >>> 2] >>> 0;
  }

  /** Writes an embag_array, for the call that is being made. @param {number} address @param {KernelArray} [array] */
  bind(address, array) {
    const { words } = this;
    const at = address >>> 2;
    words[at + ArrayStruct.type / 4] = array === undefined ? Type.ABSENT : array.type;
    if (array === undefined) return;
    if (array.data !== undefined && array.data.length !== array.length) {
      throw new EmbagError('EMBAG_ARGUMENT', 'an array was transferred or resized while the call read its arguments');
    }
    words[at + ArrayStruct.length / 4] = array.length;
    words[at + ArrayStruct.data / 4] = array.address;
    words[at + ArrayStruct.handle / 4] = this.#arrayCount;
    this.#arrays[this.#arrayCount++] = array;
  }

  /**
   * A view of a list in the job, good until the next call.
   * @param {number} type
   * @param {number} offset
   * @param {number} count
   */
  list(type, offset, count) {
    return this.#viewOf(type, this.job + offset, count);
  }

  /**
   * A view of wasm memory. The last is kept, since a kernel asks for the same one again and again.
   * @param {number} type
   * @param {number} address
   * @param {number} count
   * @returns {any}
   */
  #viewOf(type, address, count) {
    if (address !== this.#pieceAddress || type !== this.#pieceType || count !== this.#piece.length) {
      this.#piece = new ARRAY_OF[type](this.words.buffer, address >>> 0, count);
      this.#pieceType = type;
      this.#pieceAddress = address;
    }
    return this.#piece;
  }

  #resetStack() {
    this.exports._emscripten_stack_restore(this.job);
  }

  /** @param {number} struct the address of an embag_array */
  #arrayOf(struct) {
    return /** @type {KernelArray} */ (this.#arrays[this.words[(struct >>> 2) + ArrayStruct.handle / 4]]);
  }

  /**
   * host_read.
   * @param {number} struct
   * @param {number} first
   * @param {number} count
   * @param {number} address
   */
  #read = (struct, first, count, address) => {
    const { type, length, data } = /** @type {KernelArray & { data: any }} */ (this.#arrayOf(struct));
    const view = this.#views[type];
    const piece = count === length ? data : data.subarray(first >>> 0, (first >>> 0) + count);
    view.set(piece, address >>> ELEMENT_SHIFTS[type]);
  };

  /**
   * host_pick.
   * @param {number} struct
   * @param {number} places
   * @param {number} count
   * @param {number} address
   */
  #pick = (struct, places, count, address) => {
    const { type, data } = /** @type {KernelArray & { data: any }} */ (this.#arrayOf(struct));
    const { words } = this;
    const view = this.#views[type];
    const first = address >>> ELEMENT_SHIFTS[type];
    for (let i = 0; i < count; i++) view[first + i] = data[words[(places >>> 2) + i]];
  };

  /**
   * host_write.
   * @param {number} struct
   * @param {number} first
   * @param {number} count
   * @param {number} address
   */
  #write = (struct, first, count, address) => {
    const array = this.#arrayOf(struct);
    const { type } = array;
    const piece = this.#viewOf(type, address, count);
    if (array.data === undefined) {
      array.length = this.words[(struct >>> 2) + ArrayStruct.length / 4] >>> 0;
      array.data = allocate(ARRAY_OF[type], count === array.length ? piece : array.length);
      if (count === array.length) return;
    }
    /** @type {TensorData} */ (array.data).set(piece, first >>> 0);
  };

  /**
   * host_call.
   * @param {number} service
   * @param {number} subject
   * @param {number} job
   */
  #callHost = (service, subject, job) => this.serve?.(this, service, subject, job >>> 0);

  /** host_blame. @param {number} struct @param {number} position */
  #blame = (struct, position) => {
    this.#blamed = struct === 0 ? undefined : this.#arrayOf(struct);
    this.#blamedPosition = position >>> 0;
  };
}
