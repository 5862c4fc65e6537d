export { EmbagError } from '../errors.js';
export { compile } from './compile.js';
export { add, dequantize, quantize, upsampleNearest2d } from './functions.js';
export { conv2d, linear } from './layer.js';
