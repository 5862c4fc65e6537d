// The module that src/search/search.h specifies. It never runs at the same time as the tables' module, so it borrows
// that one's scratch, in a shared memory too.
import { Type } from '../../generated/bridge.js';
import { layout } from '../../generated/search.js';
import { layout as tablesLayout } from '../../generated/tables.js';
import { tablesModule, withKernels } from '../tables/kernels.js';
import { arrayAt, Instance, own } from '../wasm/instance.js';
import { WasmModule } from '../wasm/module.js';

/** @import { Store } from '../tables/store.js' */
/** @import { KernelArray, Writer } from '../wasm/instance.js' */

export const searchModule = new WasmModule({ ...tablesLayout, slot: layout.slot });

/** @type {WeakMap<Instance, Instance>} */
const borrowers = new WeakMap();

/** @param {Instance} lender @param {boolean} [isShared] */
function borrowerOf(lender, isShared) {
  let kernels = borrowers.get(lender);
  if (!kernels) {
    kernels = new Instance(searchModule, lender.memory, lender.job - tablesModule.stackBytes, isShared);
    Object.defineProperty(kernels, 'isRunning', {
      get: () => lender.isRunning,
      set: (isRunning) => Object.assign(lender, { isRunning }),
    });
    borrowers.set(lender, kernels);
  }
  return kernels;
}

/**
 * The instance that runs on a table's memory; with no table, one for jobs whose arrays are all with the host.
 * @param {Store} [store]
 */
export const kernelsAt = (store) =>
  store ? borrowerOf(store.kernels, store.block.arena.isShared) : withKernels(0, (lender) => borrowerOf(lender));

/**
 * Runs a kernel whose arrays are all with the host.
 * @template Fields
 * @param {string} kernel
 * @param {Writer<Fields>} write
 * @param {Fields} job
 */
export const run = (kernel, write, job) => kernelsAt().run(kernel, write, job);

/**
 * Runs `action` with an instance, and a copy in its memory of any bytes that are given.
 * @param {Uint8Array | undefined} bytes
 * @param {(kernels: Instance, copy: KernelArray | undefined) => void} action
 */
export const withCopy = (bytes, action) =>
  withKernels(bytes?.length ?? 0, (lender, address) => {
    if (bytes) new Uint8Array(lender.memory.buffer, address).set(bytes);
    action(borrowerOf(lender), bytes && arrayAt(Type.U8, bytes.length, address));
  });

/**
 * `own`, for each of a job's arrays.
 * @template {string} Name
 * @param {Partial<Record<Name, Parameters<typeof own>[0]>>} arrays
 */
export const owned = (arrays) =>
  /** @type {Record<Name, ReturnType<typeof own>>} */ (
    Object.fromEntries(Object.entries(arrays).map(([name, data]) => [name, own(/** @type {any} */ (data))]))
  );
