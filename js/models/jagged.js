// TorchRec's KeyedJaggedTensor: building one, and reading one.
import { Type } from '../../generated/bridge.js';
import { Layout, MAX_KEYS } from '../../generated/tables.js';
import { allocate, checkDistinct, checkLimit, checkOptions, checkStrings, entriesOf } from '../arguments.js';
import { EmbagError, mustBe, show } from '../errors.js';
import { flatBags } from '../tables/bags.js';
import { elementOf, integerList, integers, MAX_IDS, nested } from '../tables/inputs.js';

/** @import * as Public from '../types/index.js' */
/** @import { Bags } from '../tables/bags.js' */

/** @typedef {{ keys: readonly string[], bags: Bags }} Request */

export const GATHER_FIELDS = ['keys', 'values', 'lengths', 'offsets'];
export const BAG_FIELDS = [...GATHER_FIELDS, 'weights'];

/** @type {typeof Public.jagged} */
export function jagged(bags) {
  const entries = entriesOf(bags, 'the bags');
  const batch = entries[0]?.[1]?.length;
  const nameList = (/** @type {number} */ list) => `${show(entries[Math.floor(list / batch)][0])}[${list % batch}]`;
  const lists = [];
  for (const [key, own] of entries) {
    if (!Array.isArray(own)) throw mustBe(show(key), 'an array with one bag for each sample', own);
    if (own.length !== batch) throw mustBe(show(key), `${batch} bags, as ${show(entries[0][0])} has`, own);
    for (const list of own) lists.push(Array.isArray(list) ? list : integerList(list, nameList(lists.length)));
  }
  const ids = nested(Type.I32, lists, 'the bags', nameList);
  const position = ids.data.findIndex((id) => id < 0);
  if (position >= 0) {
    const { name, value } = elementOf(ids, position);
    throw mustBe(name, `an integer from 0 to ${MAX_IDS}`, value, 'EMBAG_ID', { position });
  }
  const [values, lengths] = [ids.data, ids.lengths].map((data) => allocate(Int32Array, /** @type {any} */ (data)));
  return { keys: entries.map(([key]) => key), values, lengths };
}

/**
 * @param {Public.Jagged} input
 * @param {readonly string[]} fields those that the method takes
 * @param {string} owner
 * @returns {Request}
 */
export function readJagged(input, fields, owner) {
  const { keys: given, values, offsets, lengths, weights } = checkOptions(input, fields, `the input of ${owner}`);
  if (Array.isArray(given)) checkLimit(given.length, MAX_KEYS, 'the input', 'keys');
  const keys = checkStrings(Array.isArray(given) ? given.slice() : given, 'keys');
  const bags = flatBags(integers(values, 'values'), offsets, lengths, weights, true);
  const { bounds, layout } = bags;
  if (!bounds) throw new EmbagError('EMBAG_OPTION', `the input of ${owner} needs lengths or offsets`);

  bags.keys = keys.length;
  bags.batch &&= bags.batch / keys.length;
  if (!Number.isInteger(bags.batch)) {
    const expected = `${keys.length} keys × the batch size${layout === Layout.LENGTHS ? '' : ' + 1'}`;
    throw mustBe(`the length of ${bounds.name}`, expected, bounds.length, 'EMBAG_OFFSETS');
  }
  return { keys, bags };
}

/** Each key's number. @param {readonly string[]} keys */
export const numberKeys = (keys) => new Map(checkDistinct(keys, 'keys').map((key, number) => [key, number]));
