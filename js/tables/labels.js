// A table's labels and their index, in one block of wasm memory, laid out as a file holds them but with room for more.
import { Type } from '../../generated/bridge.js';
import * as abi from '../../generated/tables.js';
import { allocate, checkStrings } from '../arguments.js';
import { within } from '../errors.js';
import { checkJsonSize, encodeText, MAX_JSON_VALUES, parseJson } from '../json.js';
import { hostArray } from '../wasm/arrays.js';
import { heap } from '../wasm/heap.js';
import { roundUp } from '../wasm/module.js';
import { tablesModule } from './kernels.js';
import { checkCount, checkSize, encodeLabels, INTEGER_ARRAYS, INTEGER_FORMS, wantedKeys } from './label-lists.js';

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
/** Labels of reused ids are merged into the block once they are this share of all, and this many. */
const MOST_REUSED_SHARE = 1 / 4;
const LEAST_MERGED = 256;
const SLACK_BYTES = 16;
const [COMMA, OPENING_BRACKET, CLOSING_BRACKET] = [44, 91, 93];
const PARSED_AT_ONCE = 1024;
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

/** Strings in JSON are parsed as one array, since each call of the parser costs more than a string does. @param {Uint8Array[]} pieces */
function parseStrings(pieces) {
  const json = allocate(Uint8Array, 1 + pieces.reduce((sum, { length }) => sum + length + 1, 0)).fill(COMMA);
  let at = 1;
  for (const piece of pieces) {
    json.set(piece, at);
    at += piece.length + 1;
  }
  [json[0], json[at - 1]] = [OPENING_BRACKET, CLOSING_BRACKET];
  const read = () => checkCount(checkStrings(parseJson(json, 'labels'), 'labels'), pieces.length);
  return within('the file', read, 'EMBAG_FORMAT');
}

export class Labels {
  /** @type {readonly string[] | undefined} */
  #list;
  /** The block has no room in the place of a forgotten label, so one that takes that id waits here. @type {Map<number, string>} */
  #reused = new Map();
  /** The same, from label to id. @type {Map<string, number>} */
  #reusedIds = new Map();
  #reusedBytes = 0;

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
    if (this.#reused.size > 0) this.#rewrite();
    return this.#parts;
  }

  /** Without the labels of reused ids. */
  get #parts() {
    const { form, count, keyBytes, isStringified } = this.state;
    const { block, layout } = this;
    const [index, forgotten] = [block.bytes(0, 4 * indexWords(form, count)), block.bytes(layout.forgotten, count)];
    return { form, count, labels: block.bytes(layout.keys, keyBytes), forgotten, index, isStringified };
  }

  /** What a file's header needs to know. */
  get outline() {
    const hasForgotten = this.parts.forgotten.some(Boolean);
    return { ...this.state, hasForgotten };
  }

  /** The checksum that a file of them has, unless they have changed since it was found. */
  get checksum() {
    this.index();
    return this.state.isChanged ? undefined : this.#view(0, Uint32Array)[CHECKSUM];
  }

  /** All of them, kept until they change. @returns {readonly string[]} */
  get list() {
    this.#list ??= Object.freeze(
      this.state.form === 'U8'
        ? this.#parse().map((label, id) => this.#reused.get(id) ?? label)
        : this.labelsOf([...Array(this.state.count).keys()]),
    );
    return this.#list;
  }

  /** Whether an id has lost its label. @param {number} id which must exist */
  isForgotten(id) {
    const { arena, address } = this.block;
    return arena.bytes[address + this.layout.forgotten + id] !== 0 && !this.#reused.has(id);
  }

  /** @param {Int32Array | number[]} ids which must exist @returns {string[]} */
  labelsOf(ids) {
    const { form, labels, forgotten } = this.#parts;
    const reused = this.#reused;
    if (form !== 'U8') {
      const integers = this.#view(this.layout.keys, INTEGER_ARRAYS[form]);
      return Array.from(ids, (id) => (forgotten[id] ? (reused.get(id) ?? '') : `${integers[id]}`));
    }
    const all = this.#list;
    if (all) return Array.from(ids, (id) => all[id]);
    this.index();
    const starts = this.#view(this.layout.starts, Int32Array);
    /** @type {string[]} */
    const found = [];
    for (let first = 0; first < ids.length; first += PARSED_AT_ONCE) {
      const pieces = [];
      for (const id of ids.slice(first, first + PARSED_AT_ONCE))
        pieces.push(labels.subarray(starts[id], starts[id + 1] - 1));
      for (const label of parseStrings(pieces)) found.push(reused.get(ids[found.length]) ?? label);
    }
    return found;
  }

  /** The id of each label, or abi.UNKNOWN or abi.AMBIGUOUS. @param {LabelList} list */
  find(list) {
    this.index();
    const ids = allocate(Int32Array, list.length);
    for (let first = 0; first < list.length; ) {
      /** @type {number[]} */
      const misfits = [];
      const { wanted, count } = wantedKeys(list, first, this.state.form, misfits);
      const out = hostArray(Type.I32, count, count < ids.length ? ids.subarray(first, first + count) : ids);
      if (wanted) this.#call('findLabels', abi.writeFinding, { wanted, out });
      else ids[first] = this.#scanFor(`${list[first]}`);
      for (const position of misfits) ids[first + position] = abi.UNKNOWN;
      first += count;
    }
    if (this.#reused.size === 0) return ids;
    return ids.map((id, i) => (id === abi.UNKNOWN ? (this.#reusedIds.get(`${list[i]}`) ?? id) : id));
  }

  /**
   * Adds labels or, if that fails, changes nothing.
   * @param {LabelList} list
   * @param {number[]} reusedIds forgotten ids for the first of them. The others get new ones
   */
  add(list, reusedIds = []) {
    const reused = reusedIds.map((_, i) => `${list[i]}`);
    if (this.#reused.size > Math.max(MOST_REUSED_SHARE * this.state.count, LEAST_MERGED)) this.#rewrite();
    const reusedBytes = this.#reusedBytes + (reused.length > 0 ? encodeLabels(reused, []).labels.length : 0);
    checkSize(0, this.state.keyBytes + reusedBytes);
    if (list.length > reused.length) this.#append(list.slice(reused.length, list.length), reusedBytes);
    for (const [i, id] of reusedIds.entries()) {
      this.#reused.set(id, reused[i]);
      this.#reusedIds.set(reused[i], id);
      this.state.isChanged = true;
    }
    this.#reusedBytes = reusedBytes;
    this.#list = undefined;
  }

  /** @param {LabelList} list @param {number} reusedBytes which count towards the limit */
  #append(list, reusedBytes) {
    this.index();
    const { form, count, keyBytes } = this.state;
    if (count === 0) return this.#replace(encodeLabels(list));
    const added = encodeLabels(list, form === 'U8' ? [] : [form]);
    if (added.form !== form) return this.#rewrite(list);
    const total = count + list.length;
    const end = keyBytes + added.labels.length;
    checkSize(total, end + reusedBytes);
    if (total > this.layout.capacity || this.layout.keys + end + SLACK_BYTES > this.block.size) {
      this.#replace(this.#parts, Math.ceil(GROWTH * total), GROWTH * end);
      this.index();
    }
    // The opening bracket of the added JSON takes the place of the closing one, and becomes a comma.
    if (form === 'U8') added.labels[0] = COMMA;
    const start = this.state.keyBytes - Number(form === 'U8');
    this.block.bytes(this.layout.keys + start).set(added.labels);
    Object.assign(this.state, { count: total, keyBytes: start + added.labels.length, isChanged: true });
    this.#build(count);
  }

  /** @param {Int32Array} given which must exist */
  forget(given) {
    this.index();
    const ids = hostArray(Type.I32, given.length, given);
    while (!this.#call('forgetLabels', abi.writeForgetting, { ids, hasNamesakes: this.state.isOwn })) {
      this.state.isIndexed = false;
      this.index();
    }
    for (const id of this.#reused.size > 0 ? given : []) {
      this.#reusedIds.delete(/** @type {string} */ (this.#reused.get(id)));
      this.#reused.delete(id);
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

  /** Makes a new block of all the labels and some more, in a form that holds them. @param {LabelList} added */
  #rewrite(added = []) {
    const forgotten = this.#parts.forgotten.map((flag, id) => flag && Number(this.isForgotten(id)));
    const all = [...this.list, ...added];
    // A forgotten integer is blank, which must not turn the others into strings.
    const integers =
      this.state.form !== 'U8' &&
      encodeLabels(
        all.map((label, id) => (forgotten[id] ? 0 : label)),
        INTEGER_FORMS,
      );
    this.#replace({ ...(integers && integers.form !== 'U8' ? integers : encodeLabels(all, [])), forgotten });
    this.#reused.clear();
    this.#reusedIds.clear();
    this.#reusedBytes = 0;
  }

  /** @param {LabelParts} parts @param {number} [base] @param {number} [keyRoom] */
  #replace(parts, base, keyRoom) {
    const { state, layout, block } = Labels.from(parts, undefined, base, keyRoom);
    heap.free(this.block);
    Object.assign(this, { state, layout, block });
    this.#list = undefined;
  }

  /** For a label that is too long for the kernel. Few others have its length. @param {string} label */
  #scanFor(label) {
    if (label.length > this.state.keyBytes) return abi.UNKNOWN;
    const size = encodeText(JSON.stringify(label)).length + 1;
    const starts = this.#view(this.layout.starts, Int32Array);
    const ids = [];
    for (let id = 0; id < this.state.count; id++) {
      if (starts[id + 1] - starts[id] === size && this.labelsOf([id])[0] === label) ids.push(id);
    }
    return ids.length > 1 ? abi.AMBIGUOUS : (ids[0] ?? abi.UNKNOWN);
  }

  #parse() {
    const { labels, count } = this.#parts;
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
    state.keyBytes = this.block.arena.instanceOf(tablesModule).field(abi.Indexing.labels + abi.Labels.keyBytes);
    state.isIndexed = outcome !== abi.Indexed.MISSPELLED;
    if (outcome === abi.Indexed.CROWDED) {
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
