export { EmbagError } from '../errors.js';
export { Histogram } from './histogram.js';
export { quantizeGraph } from './quantize-graph.js';
