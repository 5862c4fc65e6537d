// What describes a table: its row format, its shape and its settings.
import { MAX_DIM } from '../../generated/tables.js';
import { checkChoice, checkDistinct, checkFlag, checkInteger, checkLimit, checkStrings } from '../arguments.js';
import { EmbagError } from '../errors.js';

/** @import { Bits, Pooling } from '../types/index.js' */

/** For each width: the bytes of scale and bias after a row's codes, and its tensor's type in a file. */
export const FORMATS = {
  8: { trailerBytes: 8, dtype: 'U8' },
  4: { trailerBytes: 4, dtype: 'U8' },
  2: { trailerBytes: 4, dtype: 'U8' },
  16: { trailerBytes: 0, dtype: 'F16' },
  32: { trailerBytes: 0, dtype: 'F32' },
};

const ALL_BITS = /** @type {Bits[]} */ (Object.keys(FORMATS).map(Number));

/** @param {Bits} bits @param {number} dim */
export const codeBytes = (bits, dim) => Math.ceil((dim * bits) / 8);

/** @param {Bits} bits @param {number} dim */
export const rowBytes = (bits, dim) => codeBytes(bits, dim) + FORMATS[bits].trailerBytes;

/** @param {unknown} bits */
export const checkBits = (bits) => checkChoice(bits, ALL_BITS, 'bits');

/** Whether `range` asks for the least error. @param {unknown} range */
export const wantsLeastError = (range = 'minmax') => checkChoice(range, ['minmax', 'mse'], 'range') === 'mse';

/** @param {unknown} dim */
export function checkDim(dim) {
  if (Number.isInteger(dim)) checkLimit(Number(dim), MAX_DIM, 'dim: a row', 'columns');
  return checkInteger(dim, 1, MAX_DIM, 'dim');
}

// ---- Settings: what a table carries besides its rows, labels and fields

/** @typedef {{ pooling: Pooling, paddingIndex?: number, features?: readonly string[], weighted?: boolean }} Settings */

export const SETTING_NAMES = ['pooling', 'paddingIndex', 'labels', 'fields', 'features', 'weighted'];
/** @type {readonly Pooling[]} */
export const MODES = ['sum', 'mean', 'max'];

/** @param {unknown} paddingIndex @param {number} rows */
export const checkPadding = (paddingIndex, rows) =>
  paddingIndex === undefined ? undefined : checkInteger(paddingIndex, 0, rows - 1, 'paddingIndex');

/** @param {unknown} given */
const readFeatures = (given) => Object.freeze([...checkDistinct(checkStrings(given, 'features'), 'features')]);

/**
 * @param {{ pooling?: unknown, paddingIndex?: unknown, features?: unknown, weighted?: unknown }} options
 * @param {number} rows
 * @returns {Settings}
 */
export function checkSettings({ pooling = 'sum', paddingIndex, features, weighted }, rows) {
  if (checkFlag(weighted, 'weighted') && pooling === 'max') {
    throw new EmbagError('EMBAG_OPTION', "a weighted table cannot have 'max' pooling, which takes no weights");
  }
  return {
    pooling: checkChoice(pooling, MODES, 'pooling'),
    paddingIndex: checkPadding(paddingIndex, rows),
    features: features === undefined ? undefined : readFeatures(features),
    weighted: /** @type {boolean | undefined} */ (weighted),
  };
}

export const DEFAULT_SETTINGS = checkSettings({}, 0);
