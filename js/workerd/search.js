// As index.js, for the module of indexes.
import './index.js';
import compiled from '../../generated/search.wasm';
import { searchModule } from '../search/kernels.js';

searchModule.code = compiled;

export * from '../search/api.js';
