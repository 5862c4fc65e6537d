import { loadIndexFrom } from './search-index.js';

export { EmbagError } from '../errors.js';
export { attach, buildIndex, Index } from './search-index.js';

/** @type {typeof import('../types/search.js').loadIndex} */
export const loadIndex = (source, options) => loadIndexFrom(source, options);
