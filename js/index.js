// The entry point wherever wasm may be compiled from bytes. api.js has no wasm, so that other entry points carry none
// twice.
import code from '../generated/tables-inlined.js';
import { tablesModule } from './tables/kernels.js';

tablesModule.code = code;

export * from './api.js';
