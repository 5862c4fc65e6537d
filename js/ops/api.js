export { EmbagError } from '../errors.js';
export { add, dequantize, quantize, upsampleNearest2d } from './functions.js';
export { compile } from './graph/compile.js';
export { conv2d, linear } from './layer.js';
