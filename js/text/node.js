// The entry point under Node, Deno and Bun, where `loadEncoder` also takes a folder's path.
import { openFile } from '../files/node-file.js';
import { loadEncoderFrom } from './encoder.js';

export * from './index.js';

/** @type {typeof import('../types/text.js').loadEncoder} */
export const loadEncoder = (folder, options) => loadEncoderFrom(folder, options, openFile);
