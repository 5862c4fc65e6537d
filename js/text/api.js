import { loadEncoderFrom } from './encoder.js';

export { EmbagError } from '../errors.js';

/** @type {typeof import('../types/text.js').loadEncoder} */
export const loadEncoder = (folder, options) => loadEncoderFrom(folder, options);
