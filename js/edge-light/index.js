// Vercel's Edge Runtime compiles no bytes at run time, but gives a .wasm file imported this way as a compiled module.
import compiled from '../../generated/tables.wasm?module';
import { tablesModule } from '../tables/kernels.js';

tablesModule.code = compiled;

export * from '../api.js';
