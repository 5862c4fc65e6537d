import code from '../../generated/ops-hex.js';
import { opsModule } from './kernels.js';

opsModule.code = code;

export * from './api.js';
