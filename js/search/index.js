import '../index.js';
import code from '../../generated/search-inlined.js';
import { searchModule } from './kernels.js';

searchModule.code = code;

export * from './api.js';
