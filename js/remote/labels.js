// A remote table's labels, found through their index. docs/file-format.md describes it.
import { AMBIGUOUS, FINGERPRINT_SHIFT, IndexWord, MAX_PROBES, REPEATED, UNKNOWN } from '../../generated/tables.js';
import { damaged } from '../errors.js';
import { parseJson } from '../json.js';
import { distinct, labelsIn, positionIn, resolveIds, startsOf, withIds } from '../tables/ids.js';
import { withKernels } from '../tables/kernels.js';
import { encodeLabels, indexWords, Labels, slotCount } from '../tables/labels.js';
import { heap } from '../wasm/heap.js';

/** @import { TensorInfo } from '../files/safetensors.js' */
/** @import { Input } from '../tables/arrays.js' */
/** @import { Lookup } from '../tables/ids.js' */
/** @import { Form, Label } from '../tables/labels.js' */
/** @import { Scope } from './catalogue.js' */

const { CHECKSUM, SEED, SLOTS } = IndexWord;

/**
 * The word of the index from which a label is looked for, and its fingerprint. One that the form cannot hold gets any.
 * @param {Label} label
 * @param {{ form: Form, seed: number, slots: number }} index
 */
function locate(label, { form, seed, slots }) {
  const { labels } = encodeLabels([label], form === 'U8' ? [] : [form]);
  const key = form === 'U8' ? labels.subarray(1, -1) : labels;
  const located = withKernels(key.length + 8, ({ memory, exports }, address) => {
    new Uint8Array(memory.buffer, address).set(key);
    return exports.locateLabel(address, key.length, seed, slots) >>> 0;
  });
  return { home: SLOTS + (located % 2 ** FINGERPRINT_SHIFT), fingerprint: located >>> FINGERPRINT_SHIFT };
}

const idIn = (/** @type {number} */ slot) => (slot % REPEATED) - 1;

/**
 * Reads the labels of a table.
 * @param {Scope} scope
 * @param {string} owner
 * @returns {{ labelsOf(ids: Int32Array): Promise<string[]>, find(list: Label[]): Promise<Int32Array> }} as `Labels` has
 *   them, but the ids must be ascending and distinct
 */
export function openLabels({ records, plan, task }, owner) {
  const { rows, forgotten } = plan;
  // A table with no rows may yet get labels.
  if (rows === 0) return { labelsOf: async () => [], find: async (list) => new Int32Array(list.length).fill(UNKNOWN) };
  const index = /** @type {TensorInfo} */ (plan.index);
  const labels = labelsIn(plan, owner);
  const form = /** @type {Form} */ (labels.dtype);
  const count = slotCount(rows);

  /** A file without an index gives no way to read less. @template T @param {(all: Labels) => T} action */
  async function withAll(action) {
    const { buffer } = await records.readAll(labels, task);
    const blanks = forgotten && (await records.readAll(forgotten, task));
    const all = Labels.from({ form, count: rows, labels: new Uint8Array(buffer), forgotten: blanks });
    try {
      return records.checked(() => action(all));
    } finally {
      heap.free(all.block);
    }
  }
  if (index?.shape[0] !== indexWords(form, rows) || index.shape.length !== 1) {
    return { labelsOf: (ids) => withAll((all) => all.labelsOf(ids)), find: (list) => withAll((all) => all.find(list)) };
  }

  /** @param {Int32Array} ids */
  async function labelsOf(ids) {
    if (form !== 'U8') {
      const [keys, blanks] = await Promise.all(
        [labels, forgotten].map((tensor) => tensor && records.read(tensor, ids, task)),
      );
      return Array.from(keys, (key, i) => (blanks?.[i] ? '' : `${key}`));
    }
    const edgesAt = ids.map((id) => SLOTS + count + id);
    const edges = await records.read(index, edgesAt, task, () => 2);
    const sizes = new Map();
    for (let i = 0; i < edges.length; i += 2) {
      const [start, end] = [edges[i], edges[i + 1] - 1];
      if (start < edges[i - 1] || end <= start || end >= labels.byteLength) {
        records.cache.clear();
        throw damaged('its labels have a bad index');
      }
      sizes.set(start, end - start);
    }
    const text = await records.read(labels, [...sizes.keys()], task, (start) => sizes.get(start));
    const starts = startsOf(sizes.values());
    const parse = (/** @type {number} */ i) => `${parseJson(text.subarray(starts[i], starts[i + 1]), 'labels')}`;
    return records.checked(() => Array.from(ids.keys(), parse));
  }

  /**
   * For each label, the slots from its home to the next free one that have its fingerprint.
   * @param {Label[]} list
   * @param {number} seed
   */
  async function slotsOf(list, seed) {
    const places = list.map((label) => locate(label, { form, seed, slots: count }));
    const countOf = (/** @type {number} */ first) => Math.min(MAX_PROBES, SLOTS + count - first);
    // Probing goes round from the last slot to the first.
    const wrapped = places.flatMap(({ home }) => (countOf(home) < MAX_PROBES ? [SLOTS, home] : home));
    const firsts = distinct(Int32Array.from(wrapped));
    const words = await records.read(index, firsts, task, countOf);
    const starts = startsOf(firsts.map(countOf));
    const windows = new Map(Array.from(firsts, (first, i) => [first, words.subarray(starts[i], starts[i + 1])]));
    return places.map(({ home, fingerprint }) => {
      const slots = [];
      const own = windows.get(home);
      for (let probe = 0; probe < MAX_PROBES; probe++) {
        const slot = own[probe] ?? windows.get(SLOTS)[probe - own.length];
        if (!slot) break;
        const isId = idIn(slot) >= 0 && idIn(slot) < rows;
        if (isId && slot >>> FINGERPRINT_SHIFT === fingerprint) slots.push(slot);
      }
      return slots;
    });
  }

  /** @param {Label[]} list @returns {Promise<Int32Array>} */
  async function find(list, seed = 0) {
    const ids = new Int32Array(list.length).fill(UNKNOWN);
    const slots = await slotsOf(list, seed);
    // A fingerprint says only that the label may be in its slot. Nearly always, the first such slot is the one.
    for (let open = [...list.keys()]; ; ) {
      open = open.filter((i) => ids[i] === UNKNOWN && slots[i].length > 0);
      if (open.length === 0) break;
      const wanted = distinct(Int32Array.from(open, (i) => idIn(slots[i][0])));
      const found = await labelsOf(wanted);
      for (const i of open) {
        const slot = slots[i].shift();
        if (found[positionIn(wanted, idIn(slot))] === `${list[i]}`) ids[i] = slot & REPEATED ? AMBIGUOUS : idIn(slot);
      }
    }
    // The seed is 0 unless labels collided, and a label that is found is right whatever the seed.
    const [other] = !seed && ids.includes(UNKNOWN) ? await records.read(index, [SEED], task) : [];
    return other ? find(list, other) : ids;
  }
  return { labelsOf, find };
}

/**
 * What it takes to compare a table's labels with another's, if it has any.
 * @param {Scope} scope
 */
export async function outlineLabels(scope) {
  const { labels, index } = scope.plan;
  if (!labels) return undefined;
  const [checksum] = index?.byteLength ? await scope.records.read(index, [CHECKSUM], scope.task) : [];
  return { checksum, labelsOf: openLabels(scope, 'rerank').labelsOf };
}

/** @param {Lookup} lookup @param {Scope} scope */
export async function lookUp(lookup, scope) {
  const ids = await openLabels(scope, lookup.owner).find(lookup.lists.flatMap((list) => [...list]));
  return resolveIds(lookup, scope.plan.rows, (list, first) => ids.slice(first, first + list.length));
}

/**
 * An input's ids, in the version of the file that its call reads.
 * @template {Input | undefined} T
 * @param {T} given
 * @param {Scope} scope
 */
export const findIds = async (given, scope) =>
  /** @type {T} */ (given?.lookup ? withIds(given, await lookUp(given.lookup, scope)) : given);
