// docs/limits.md lists these. They keep every offset in a kernel within 32 bits, and every scale's products normal.
import { checkLimit } from '../arguments.js';

export { MOST_AXES, MOST_DENSE_INPUTS } from '../../generated/ops.js';

export const MOST_VALUES = 2 ** 30;
export const MOST_SAMPLE_VALUES = 2 ** 28;
export const MOST_WEIGHTS = 2 ** 27;
/** For the output channels of a layer, and any list of scales. */
export const MOST_CHANNELS = 2 ** 20;
/** A float32 holds every index of an image this wide. */
export const LONGEST_SIDE = 2 ** 24;
/** For stride, padding and dilation. */
export const LONGEST_STEP = 4096;
export const MOST_NODES = 32768;
/** For a graph's inputs, its outputs, and any other list in it but the nodes. */
export const MOST_NAMES = 4096;
/** The operands of all nodes together. */
export const MOST_CONNECTIONS = 131072;
/** For the packed weights and the buffers of one layer or graph. */
export const MOST_BYTES = 2 ** 31;
export const LEAST_SCALE = 1e-30;
export const GREATEST_SCALE = 1e30;

/**
 * @param {number} bytes
 * @param {string} owner
 */
export const checkBytes = (bytes, owner) => checkLimit(bytes, MOST_BYTES, `${owner}: its working memory`, 'bytes');
