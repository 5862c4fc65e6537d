// The module that src/tables/embag.h specifies.
import { layout } from '../../generated/tables.js';
import { heap } from '../wasm/heap.js';
import { WasmModule } from '../wasm/module.js';

/** @import { Instance } from '../wasm/instance.js' */

export const tablesModule = new WasmModule(layout);

/**
 * For kernels that need no table: runs `action` with an instance, and the address of `size` bytes to work in.
 * @template T
 * @param {number} size
 * @param {(kernels: Instance, work: number) => T} action
 */
export const withKernels = (size, action) =>
  heap.withBlock(size, ({ arena, address }) => action(arena.instanceOf(tablesModule), address));
