// As index.js, for the operators' module.
import compiled from '../../generated/ops.wasm?module';
import { opsModule } from '../ops/kernels.js';

opsModule.code = compiled;

export * from '../ops/api.js';
