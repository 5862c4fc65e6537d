export { EmbagError } from '../errors.js';
export { Histogram } from './histogram.js';
