// A table's labels and their index, in one block of wasm memory, laid out as a file holds them but with room for more.
import { Type_I32 } from '../../generated/bridge.js';
import * as abi from '../../generated/tables.js';
import { allocate, checkStrings } from '../arguments.js';
import { within } from '../errors.js';
import { checkJsonSize, encodeText, MAX_JSON_VALUES, parseJson } from '../json.js';
import { hostArray } from '../wasm/arrays.js';
import { heap } from '../wasm/heap.js';
import { roundUp } from '../wasm/module.js';
import { tablesModule } from './kernels.js';
import { checkCount, checkSize, encodeLabels, INTEGER_ARRAYS, wantedKeys } from './label-lists.js';

/** @import { Block, Wishes } from '../wasm/heap.js' */
/** @import { Form, LabelList } from './label-lists.js' */

/**
 * Labels as a file holds them.
 * @typedef {{ form: Form, count: number, labels: Uint8Array, forgotten?: Uint8Array, index?: Uint8Array,
 *   isStringified?: boolean }} LabelParts
 */
/**
 * The index is made for `base` labels. `isOwn` says that it was made here and not read, and `isStringified` that the JSON
 * is known to be spelled as JSON.stringify spells it.
 * @typedef {{ form: Form, count: number, keyBytes: number, base: number, isIndexed?: boolean, isOwn?: boolean,
 *   isStringified?: boolean, isChanged?: boolean }} LabelState
 */

/** An index takes this many times the labels that it was made for. */
const OVERFILL = 9 / 8;
const GROWTH = 1.5;
const SLACK_BYTES = 16;
const COMMA = 44;
/** The words of an index before its slots. */
export const CHECKSUM = 0;
export const SEED = 1;
export const SLOTS = 2;

export const slotCount = (/** @type {number} */ base) => 2 * base + 1;

/** The length of the index of so many labels. @param {Form} form @param {number} count */
export const indexWords = (form, count) => SLOTS + slotCount(count) + (form === 'U8' ? count + 1 : 0);

/** Where the parts of an embag_labels lie in the block, after the slots of its index. @param {number} base */
function layOut(base) {
  const capacity = Math.floor(base * OVERFILL);
  const starts = 4 * (SLOTS + slotCount(base));
  const namesakes = starts + 4 * (capacity + 1);
  const forgotten = namesakes + 4 * capacity;
  return { capacity, starts, namesakes, forgotten, keys: roundUp(forgotten + capacity, 8) };
}

/** @param {number} count @param {number} keyBytes */
export const labelsSize = (count, keyBytes) => layOut(count).keys + Math.ceil(keyBytes * OVERFILL) + SLACK_BYTES;

export class Labels {
  /** @type {readonly string[] | undefined} */
  #list;

  /**
   * @param {LabelParts} parts
   * @param {Wishes} [wishes]
   * @param {number} base how many labels to make room for
   * @param {number} keyRoom and how many bytes of them
   */
  static from(
    { form, count, labels, forgotten = new Uint8Array(), index, isStringified },
    wishes,
    base = count,
    keyRoom = labels.length,
  ) {
    checkSize(count, labels.length);
    const [block] = heap.allocate([labelsSize(base, keyRoom)], wishes);
    const made = new Labels({ form, count, keyBytes: labels.length, base, isStringified }, block);
    block.bytes(made.layout.forgotten, made.layout.capacity).fill(0).set(forgotten);
    block.bytes(made.layout.keys).set(labels);
    if (index?.length === 4 * indexWords(form, base)) {
      block.bytes().set(index);
      made.state.isIndexed = made.#checksum() === made.#view(0, Int32Array)[CHECKSUM];
      made.state.isStringified ||= made.state.isIndexed;
    }
    return made;
  }

  /** @param {LabelState} state @param {Block} block */
  constructor(state, block) {
    this.state = state;
    this.layout = layOut(state.base);
    this.block = block;
  }

  /** Views, good until the block moves. The index is a file's only after `forFile`. */
  get parts() {
    const { form, count, keyBytes, isStringified } = this.state;
    const { block, layout } = this;
    const [index, forgotten] = [block.bytes(0, 4 * indexWords(form, count)), block.bytes(layout.forgotten, count)];
    return { form, count, labels: block.bytes(layout.keys, keyBytes), forgotten, index, isStringified };
  }

  /** What a file's header needs to know. */
  get outline() {
    return { ...this.state, hasForgotten: this.parts.forgotten.some(Boolean) };
  }

  /** The checksum that a file of them has, unless they have changed since it was found. */
  get checksum() {
    this.index();
    return this.state.isChanged ? undefined : this.#view(0, Uint32Array)[CHECKSUM];
  }

  /** All of them, kept until they change. @returns {readonly string[]} */
  get list() {
    this.#list ??= Object.freeze(
      this.state.form === 'U8' ? this.#parse() : this.labelsOf(Array(this.state.count).keys()),
    );
    return this.#list;
  }

  /** @param {Iterable<number>} ids which must exist @returns {string[]} */
  labelsOf(ids) {
    const { form, labels, forgotten } = this.parts;
    if (form !== 'U8') {
      const integers = this.#view(this.layout.keys, INTEGER_ARRAYS[form]);
      return Array.from(ids, (id) => (forgotten[id] ? '' : `${integers[id]}`));
    }
    this.index();
    const starts = this.#view(this.layout.starts, Int32Array);
    return Array.from(
      ids,
      (id) => this.#list?.[id] ?? `${parseJson(labels.slice(starts[id], starts[id + 1] - 1), 'labels')}`,
    );
  }

  /** The id of each label, or abi.UNKNOWN or abi.AMBIGUOUS. @param {LabelList} list */
  find(list) {
    this.index();
    const ids = allocate(Int32Array, list.length);
    for (let first = 0; first < list.length; ) {
      /** @type {number[]} */
      const misfits = [];
      const { wanted, count } = wantedKeys(list, first, this.state.form, misfits);
      const out = hostArray(Type_I32, count, count < ids.length ? ids.subarray(first, first + count) : ids);
      if (wanted) this.#call('findLabels', abi.writeFinding, { wanted, out });
      else ids[first] = this.#scanFor(`${list[first]}`);
      for (const position of misfits) ids[first + position] = abi.UNKNOWN;
      first += count;
    }
    return ids;
  }

  /** Adds labels or, if that fails, changes nothing. @param {LabelList} list */
  add(list) {
    this.index();
    const { form, count, keyBytes } = this.state;
    if (count === 0) return this.#replace(encodeLabels(list));
    const added = encodeLabels(list, form === 'U8' ? [] : [form]);
    if (added.form !== form) {
      // A forgotten integer is blank, which must not turn the others into strings.
      const unsigned = encodeLabels([...this.list.map((label) => label || 0), ...list], ['U64']);
      const all = unsigned.form === 'U64' ? unsigned : encodeLabels([...this.list, ...list], []);
      return this.#replace({ ...all, forgotten: this.parts.forgotten });
    }
    const total = count + list.length;
    const end = keyBytes + added.labels.length;
    checkSize(total, end);
    if (total > this.layout.capacity || this.layout.keys + end + SLACK_BYTES > this.block.size) {
      this.#replace(this.parts, Math.ceil(GROWTH * total), GROWTH * end);
      this.index();
    }
    // The opening bracket of the added JSON takes the place of the closing one, and becomes a comma.
    if (form === 'U8') added.labels[0] = COMMA;
    const start = this.state.keyBytes - Number(form === 'U8');
    this.block.bytes(this.layout.keys + start).set(added.labels);
    Object.assign(this.state, { count: total, keyBytes: start + added.labels.length, isChanged: true });
    this.#list = undefined;
    this.#build(count);
  }

  /** @param {Int32Array} given which must exist */
  forget(given) {
    this.index();
    const ids = hostArray(Type_I32, given.length, given);
    while (!this.#call('forgetLabels', abi.writeForgetting, { ids, hasNamesakes: this.state.isOwn })) {
      this.state.isIndexed = false;
      this.index();
    }
    this.state.isChanged = true;
    this.#list = undefined;
  }

  /** Makes the index, if there is none. */
  index() {
    if (this.state.isIndexed || this.#build(0)) return;
    // No spelling is shorter than this one, so it fits.
    const respelled = encodeText(JSON.stringify(this.#parse()));
    this.block.bytes(this.layout.keys).set(respelled);
    Object.assign(this.state, { keyBytes: respelled.length, isStringified: true });
    this.#build(0);
  }

  /** Makes `parts` what a file holds. */
  forFile() {
    if (this.state.isChanged) this.#replace({ ...this.parts, index: undefined });
    this.index();
    return this;
  }

  /** @param {LabelParts} parts @param {number} [base] @param {number} [keyRoom] */
  #replace(parts, base, keyRoom) {
    const { state, layout, block } = Labels.from(parts, undefined, base, keyRoom);
    heap.free(this.block);
    Object.assign(this, { state, layout, block });
    this.#list = undefined;
  }

  /** @param {string} label */
  #scanFor(label) {
    const id = label.length < this.state.keyBytes ? this.list.indexOf(label) : abi.UNKNOWN;
    return id >= 0 && this.list.includes(label, id + 1) ? abi.AMBIGUOUS : id;
  }

  #parse() {
    const { labels, count } = this.parts;
    checkJsonSize(labels, 'labels', Math.max(count, MAX_JSON_VALUES));
    // A page decodes no shared bytes.
    const read = () => checkCount(checkStrings(parseJson(labels.slice(), 'labels'), 'labels'), count);
    return within('the file', read, 'EMBAG_FORMAT');
  }

  /** Indexes the labels from `first` on, unless their JSON may be misspelled. @param {number} first */
  #build(first) {
    const { state } = this;
    const header = this.#view(0, Int32Array);
    if (!state.isIndexed) header[SEED] = 0;
    const outcome = this.#call('indexLabels', abi.writeIndexing, { first, isStringified: state.isStringified });
    state.keyBytes = this.block.arena.instanceOf(tablesModule).field(abi.Indexing_labels + abi.Labels_keyBytes);
    state.isIndexed = outcome !== abi.Indexed_MISSPELLED;
    if (outcome === abi.Indexed_CROWDED) {
      // Labels that collide by design cannot do so for a seed that nobody knows.
      header[SEED] = Math.random() * 2 ** 32;
      this.#build(0);
    } else if (first === 0) {
      state.isOwn = state.isStringified = state.isIndexed;
      header[CHECKSUM] = this.#checksum();
    }
    return state.isIndexed;
  }

  #checksum() {
    return this.#call('labelsChecksum', abi.writeIndexing, {});
  }

  /** @template T @param {number} offset @param {new (buffer: ArrayBufferLike, offset: number) => T} type */
  #view(offset, type) {
    return new type(this.block.arena.bytes.buffer, this.block.address + offset);
  }

  /** @param {string} kernel @param {(to: any, at: number, job: any) => void} write @param {any} job but for its labels */
  #call(kernel, write, job) {
    const { form, count, base, keyBytes } = this.state;
    const { arena, address: index } = this.block;
    const { namesakes, forgotten, keys } = this.layout;
    job.labels = {
      areIntegers: form !== 'U8',
      count,
      slotCount: slotCount(base),
      keyBytes,
      index,
      namesakes: index + namesakes,
      forgotten: index + forgotten,
      keys: index + keys,
    };
    return arena.instanceOf(tablesModule).call(kernel, write, job);
  }
}
