// Gives the kernels their code, where wasm may be compiled from bytes.
import '../index.js';
import code from '../../generated/search-inlined.js';
import { searchModule } from './kernels.js';

searchModule.code = code;
