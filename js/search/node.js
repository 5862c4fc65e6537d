// The entry point under Node, Deno and Bun, where `loadIndex` also takes a file's path.
import { openFile } from '../files/node-file.js';
import { loadIndexFrom } from './search-index.js';

export * from './index.js';

/** @type {typeof import('../types/search.js').loadIndex} */
export const loadIndex = (source, options) => loadIndexFrom(source, options, openFile);
