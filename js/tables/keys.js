// From labels to ids: for Table.idsOf, and for the `{ labels, missing }` that may stand wherever ids are taken.
// As in pool.js, a call is read first and made afterwards.
import { Type } from '../../generated/bridge.js';
import { AMBIGUOUS, UNKNOWN } from '../../generated/tables.js';
import { allocate, checkChoice, checkInteger, checkOptions, isRecord } from '../arguments.js';
import { EmbagError, show, showList } from '../errors.js';
import { input, integers, isNested, nested } from './inputs.js';
import { readLabels } from './label-lists.js';

/** @import { IdsOfOptions } from '../types/index.js' */
/** @import { Input } from './inputs.js' */
/** @import { LabelList } from './label-lists.js' */
/** @import { Store } from './store.js' */

/** @typedef {ReturnType<typeof readIdsOfCall>} Lookup */
/** Gives the ids of a lookup. @typedef {(lookup: Lookup) => Int32Array | Int32Array[]} Finder */

const OPTIONS = ['missing'];
const KEYS = ['labels', 'missing'];
const CHOICES = ['throw', 'skip'];
/** To name the rows of an ambiguous label takes a string for every label. */
const MOST_LISTED = 1e5;

/** @template T @param {{ labels: T | undefined }} table @param {string} owner */
export function labelsIn({ labels }, owner) {
  if (labels) return labels;
  throw new EmbagError('EMBAG_NAME', `${owner} needs a table with labels, and this one has none`);
}

/** @param {unknown} given @param {IdsOfOptions | undefined} options */
export function readIdsOfCall(given, options, name = 'labels') {
  const { missing = 'throw' } = checkOptions(options, OPTIONS, 'idsOf');
  if (typeof missing !== 'number') checkChoice(missing, CHOICES, 'missing');
  const isFlat = !isNested(given);
  const nameOf = (/** @type {number} */ list) => (isFlat ? name : `${name}[${list}]`);
  const lists = isFlat ? [readLabels(given, name)] : Array.from(given, (list, i) => readLabels(list, nameOf(i)));
  return { missing, isFlat, nameOf, lists, owner: 'idsOf', maySkip: true };
}

/** @param {Lookup} call @param {Store} store */
export function idsOf(call, store) {
  // A table with no rows may yet get labels.
  if (store.rows === 0) return settleIds(call, 0, (list) => allocate(Int32Array, list.length).fill(UNKNOWN));
  const labels = labelsIn(store, call.owner);
  return settleIds(call, store.rows, (list) => labels.find(list), store.rows < MOST_LISTED && labels);
}

/** @param {unknown} value @returns {value is { labels: unknown, missing?: any }} */
export const isKeys = (value) => isRecord(value) && 'labels' in value;

/**
 * An input that has the shape of some labels, and no elements until `withIds` finds them.
 * @param {{ labels: unknown, missing?: any }} given
 * @param {string} name
 * @param {string} [shifted] what would be out of step if any were skipped
 * @returns {Input}
 */
export function readKeys(given, name, shifted) {
  const { labels, missing } = checkOptions(given, KEYS, name);
  if (missing === 'skip' && shifted) {
    throw new EmbagError('EMBAG_OPTION', `missing: 'skip' would put ${shifted} out of step with the labels`);
  }
  const lookup = readIdsOfCall(labels, { missing }, name === 'ids' ? 'labels' : `${name}.labels`);
  // A remote call looks them up later, when the caller's arrays may have changed.
  const lists = lookup.lists.map((list) => (Array.isArray(list) ? list : [...list]));
  return {
    ...input(Type.I32, new Int32Array(0), name, []),
    length: lists.reduce((sum, { length }) => sum + length, 0),
    lengths: lookup.isFlat ? undefined : Int32Array.from(lists, ({ length }) => length),
    lookup: { ...lookup, lists, owner: `{ labels } as ${name}`, maySkip: !shifted },
  };
}

/** One list of ids, or of labels. @param {unknown} given @param {string} name @param {string} [shifted] as for readKeys */
export function readIds(given, name, shifted) {
  if (!isKeys(given)) return integers(given, name);
  const keys = readKeys(given, name, shifted);
  if (keys.lengths) throw new EmbagError('EMBAG_ARGUMENT', `the labels of ${name} must be one flat list`);
  return keys;
}

/** The input that some found ids make, in place of their labels'. @param {Input} keys @param {ReturnType<Finder>} found */
export const withIds = ({ name }, found) =>
  Array.isArray(found) ? nested(Type.I32, found, name) : integers(found, name);

/** An input's ids in a loaded table. @template {Input | undefined} T @param {T} given @param {Store} store */
export const idsIn = (given, store) =>
  /** @type {T} */ (given?.lookup ? withIds(given, idsOf(given.lookup, store)) : given);

/**
 * Finds each list's ids, and deals with the labels that have none or several.
 * @param {Lookup} call
 * @param {number} rows
 * @param {(list: LabelList, first: number) => Int32Array} find `first` is how many labels came before the list
 * @param {{ list: readonly string[] } | false} [all] every label, if they are at hand
 */
export function settleIds({ missing, isFlat, nameOf, lists, maySkip }, rows, find, all) {
  if (typeof missing === 'number') checkInteger(missing, UNKNOWN, rows - 1, 'missing');
  let before = 0;
  const found = lists.map((list, i) => {
    const ids = find(list, before);
    before += ids.length;
    if (!ids.includes(UNKNOWN) && !ids.includes(AMBIGUOUS)) return ids;
    const at = ids.findIndex((id) => id < 0 && (id === AMBIGUOUS || missing === 'throw'));
    if (at >= 0) {
      const problem =
        ids[at] === AMBIGUOUS
          ? `is ambiguous: it is on ${all ? `rows ${showList(all.list.flatMap((label, id) => (label === `${list[at]}` ? id : [])))}` : 'several rows'}`
          : `is on no row${maySkip ? ". Pass { missing: 'skip' } to leave such labels out" : ''}`;
      throw new EmbagError('EMBAG_NAME', `${nameOf(i)}[${at}], ${show(list[at])}, ${problem}`, {
        position: before - ids.length + at,
      });
    }
    return missing === 'skip' ? ids.filter((id) => id >= 0) : ids.map((id) => (id < 0 ? Number(missing) : id));
  });
  return isFlat ? found[0] : found;
}
