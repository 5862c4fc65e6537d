// The ids of a call: checked, renumbered for a table of just their rows, or found from their labels.
import { Type } from '../../generated/bridge.js';
import { AMBIGUOUS, UNKNOWN, writeIdCopy } from '../../generated/tables.js';
import { allocate, checkChoice, checkInteger, checkOptions, isRecord } from '../arguments.js';
import { EmbagError, show, showList } from '../errors.js';
import { hostArray, resultOf } from '../wasm/instance.js';
import { input, integers, isNested, nested } from './arrays.js';
import { explainId, withKernels } from './kernels.js';
import { readLabels } from './labels.js';

/** @import { IdsOfOptions } from '../types/index.js' */
/** @import { Input } from './arrays.js' */
/** @import { LabelList } from './labels.js' */
/** @import { Store } from './store.js' */

/** In a mapping. */
export const PRUNED = -1;

/**
 * As in PyTorch, `[0]` alone means no mapping.
 * @param {number} length
 * @param {unknown} [first] leave it out to ask whether the length allows that
 */
export const meansNoMapping = (length, first = 0) => length === 1 && Number(first) === 0;

/**
 * A copy of integers that are at least `least` and below `rows`.
 * @param {Input} ids
 * @param {number} rows
 * @param {number} least
 * @param {(position: number) => number} [positionOf] as explainId takes it
 * @returns {Int32Array}
 */
export function copyIds(ids, rows, least = 0, positionOf = undefined) {
  const out = hostArray(Type.I32, ids.length);
  const fault = withKernels(0, (kernels) => kernels.run('copyIds', writeIdCopy, { ids, least, end: rows, out }));
  if (fault) throw explainId(fault, rows, least, positionOf);
  return resultOf(out);
}

/** The distinct values, ascending. @param {Int32Array} values */
export function distinct(values) {
  const sorted = allocate(Int32Array, values).sort();
  let count = 0;
  for (const value of sorted) if (count === 0 || value !== sorted[count - 1]) sorted[count++] = value;
  return sorted.subarray(0, count);
}

/** How many of some ascending values are below this one. @param {ArrayLike<number>} sorted @param {number} value */
export function lowerBound(sorted, value) {
  let low = 0;
  for (let high = sorted.length; low < high; ) {
    const middle = (low + high) >>> 1;
    if (sorted[middle] < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The value's position among ascending ones, or −1. @param {Int32Array} sorted @param {number} value */
export function positionIn(sorted, value) {
  const position = lowerBound(sorted, value);
  return sorted[position] === value ? position : -1;
}

/**
 * Where bags find their padding id among these, if it is there.
 * @param {Int32Array} wanted
 * @param {number | undefined} padding
 */
export function localPadding(wanted, padding = -1) {
  const position = positionIn(wanted, padding);
  return position < 0 ? undefined : position;
}

/**
 * The distinct ids that are `wanted`, and each id's place among those. `local` is `places` as an input.
 * @typedef {{ wanted: Int32Array, places: Int32Array, local: Input }} Renumbered
 */

/**
 * Checks the ids, and numbers them for a table of only their rows.
 * @param {Input} ids
 * @param {number} rows
 * @param {(position: number) => number} [positionOf] if they are a part of what their name stands for
 * @returns {Renumbered}
 */
export function renumber(ids, rows, positionOf) {
  const checked = copyIds(ids, rows, 0, positionOf);
  const wanted = distinct(checked);
  const places = checked.map((id) => positionIn(wanted, id));
  return { wanted, places, local: input(Type.I32, places, ids.name) };
}

export const countUp = (/** @type {number} */ count, first = 0) => allocate(Int32Array, count).map((_, i) => first + i);

/** Where each of some consecutive runs starts, and where the last ends. @param {Iterable<number>} lengths */
export function startsOf(lengths) {
  const starts = [0];
  for (const length of lengths) starts.push(starts[starts.length - 1] + length);
  return starts;
}

// ---- From labels to ids
//
// For Table.idsOf, and for the `{ labels, missing }` that may stand wherever ids are taken. A call is read first, and
// its labels are looked up once the table is at hand.

/** @typedef {ReturnType<typeof readIdsOfCall>} Lookup */
/** Gives the ids of a lookup. @typedef {(lookup: Lookup) => Int32Array | Int32Array[]} Finder */

const OPTIONS = ['missing'];
const KEYS = ['labels', 'missing'];
const CHOICES = ['throw', 'skip'];
/** To name the rows of an ambiguous label takes a string for every label. */
const MAX_LISTED = 1e5;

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
  if (store.rows === 0) return resolveIds(call, 0, (list) => allocate(Int32Array, list.length).fill(UNKNOWN));
  const labels = labelsIn(store, call.owner);
  return resolveIds(call, store.rows, (list) => labels.find(list), store.rows < MAX_LISTED ? labels : undefined);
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

/**
 * One list of ids, or of labels.
 * @param {unknown} given
 * @param {string} name
 * @param {string} [shifted] as for readKeys
 */
export function readIds(given, name, shifted) {
  if (!isKeys(given)) return integers(given, name);
  const keys = readKeys(given, name, shifted);
  if (keys.lengths) throw new EmbagError('EMBAG_ARGUMENT', `the labels of ${name} must be one flat list`);
  return keys;
}

/**
 * The input that some found ids make, in place of their labels'.
 * @param {Input} keys
 * @param {ReturnType<Finder>} found
 */
export const withIds = ({ name }, found) =>
  Array.isArray(found) ? nested(Type.I32, found, name) : integers(found, name);

/** An input's ids in a loaded table. @template {Input | undefined} T @param {T} given @param {Store} store */
export const idsIn = (given, store) =>
  /** @type {T} */ (given?.lookup ? withIds(given, idsOf(given.lookup, store)) : given);

/**
 * The rows that have a label, for a message.
 * @param {unknown} label
 * @param {{ list: readonly string[] }} [all]
 */
function nameRows(label, all) {
  if (!all) return 'several rows';
  return `rows ${showList(all.list.flatMap((other, id) => (other === `${label}` ? [id] : [])))}`;
}

/**
 * Finds each list's ids, and deals with the labels that have none or several.
 * @param {Lookup} call
 * @param {number} rows
 * @param {(list: LabelList, first: number) => Int32Array} find `first` is how many labels came before the list
 * @param {{ list: readonly string[] }} [all] every label, if they are at hand
 */
export function resolveIds({ missing, isFlat, nameOf, lists, maySkip }, rows, find, all) {
  if (typeof missing === 'number') checkInteger(missing, UNKNOWN, rows - 1, 'missing');
  let before = 0;
  const found = lists.map((list, i) => {
    const ids = find(list, before);
    before += ids.length;
    if (!ids.includes(UNKNOWN) && !ids.includes(AMBIGUOUS)) return ids;
    const at = ids.findIndex((id) => id === AMBIGUOUS || (id === UNKNOWN && missing === 'throw'));
    if (at >= 0) {
      const advice = maySkip ? ". Pass { missing: 'skip' } to leave such labels out" : '';
      const problem =
        ids[at] === AMBIGUOUS ? `is ambiguous: it is on ${nameRows(list[at], all)}` : `is on no row${advice}`;
      const position = before - ids.length + at;
      throw new EmbagError('EMBAG_NAME', `${nameOf(i)}[${at}], ${show(list[at])}, ${problem}`, { position });
    }
    return missing === 'skip' ? ids.filter((id) => id >= 0) : ids.map((id) => (id < 0 ? Number(missing) : id));
  });
  return isFlat ? found[0] : found;
}
