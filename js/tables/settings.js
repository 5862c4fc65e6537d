// What a table carries besides its rows, labels and fields.
import { checkChoice, checkDistinct, checkFlag, checkInteger, checkStrings } from '../arguments.js';
import { EmbagError } from '../errors.js';

/** @import { Pooling } from '../types/index.js' */

/** @typedef {{ pooling: Pooling, paddingIndex?: number, features?: readonly string[], weighted?: boolean }} Settings */

export const SETTING_NAMES = ['pooling', 'paddingIndex', 'labels', 'fields', 'features', 'weighted'];
/** @type {readonly Pooling[]} */
export const MODES = ['sum', 'mean', 'max'];

/** @param {unknown} paddingIndex @param {number} rows */
export const checkPadding = (paddingIndex, rows) =>
  paddingIndex === undefined ? undefined : checkInteger(paddingIndex, 0, rows - 1, 'paddingIndex');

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
    features:
      features === undefined
        ? undefined
        : Object.freeze([...checkDistinct(checkStrings(features, 'features'), 'features')]),
    weighted: /** @type {boolean | undefined} */ (weighted),
  };
}
