// workerd compiles no bytes at run time, but gives an imported .wasm file as a compiled module.
import compiled from '../../generated/tables.wasm';
import { tablesModule } from '../tables/kernels.js';

tablesModule.code = compiled;

export * from '../api.js';
