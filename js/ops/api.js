export { EmbagError } from '../errors.js';
export { add, conv2d, dequantize, linear, quantize, upsampleNearest2d } from './functions.js';
export { compile } from './graph/compile.js';
