import '../index.js';
import code from '../../generated/search-inlined.js';
import { searchModule } from '../search/kernels.js';

searchModule.code = code;

export * from './api.js';
