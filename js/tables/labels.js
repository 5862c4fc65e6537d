// A table's labels. They lie with their index in one block of wasm memory, as a file holds them but with room for more.
import { Type } from '../../generated/bridge.js';
import * as abi from '../../generated/tables.js';
import { allocate, checkLimit, checkStrings, typedArrayName } from '../arguments.js';
import { EmbagError, mustBe, needGlobal, within } from '../errors.js';
import { checkJsonSize, encodeText, MAX_JSON_VALUES, parseJson } from '../json.js';
import { heap } from '../wasm/heap.js';
import { hostArray, own } from '../wasm/instance.js';
import { roundUp } from '../wasm/module.js';
import { tablesModule } from './kernels.js';

/** @import { Block, MemoryOptions } from '../wasm/heap.js' */

// ---- Labels as callers give them, and their bytes

/** @typedef {string | number | bigint} Label */
/** @typedef {ArrayLike<Label> & Iterable<Label> & { slice(start: number, end: number): LabelList }} LabelList */
/** The dtype of a file's labels: JSON, or integers. @typedef {'U8' | 'I64' | 'U64'} Form */

export const MAX_LABELS = 2 ** 24;
export const MAX_LABEL_BYTES = 500_000_000;
/** In JSON: its quotes, and a comma. */
export const MIN_STRING_BYTES = 3;
/** @type {Record<string, any>} */
const INTEGER_ARRAYS = { I64: BigInt64Array, U64: BigUint64Array };
/** @type {Form[]} */
const INTEGER_FORMS = ['I64', 'U64'];
const DECIMAL = /^(0|-?[1-9]\d{0,19})$/;

/**
 * A list that no caller's code can change while it is used.
 * @param {any} given
 * @param {string} name
 * @returns {LabelList}
 */
export function readLabels(given, name) {
  // One that was transferred away is empty, but cannot be iterated.
  if (/^(Big)?(Int|Uint)/.test(typedArrayName(given) ?? '')) return given.length > 0 ? given : [];
  if (!Array.isArray(given)) throw mustBe(name, 'an array of strings or integers, or an integer typed array', given);
  const list = [];
  for (const label of given) {
    if (typeof label !== 'string' && typeof label !== 'bigint' && !Number.isSafeInteger(label)) {
      const position = list.length;
      throw mustBe(`${name}[${position}]`, 'a string, a safe integer or a BigInt', label, undefined, { position });
    }
    list.push(label);
  }
  return list;
}

/** @param {number} count @param {number} keyBytes */
function checkLimits(count, keyBytes) {
  checkLimit(count, MAX_LABELS, 'the table', 'rows with labels');
  checkLimit(keyBytes, MAX_LABEL_BYTES, 'the table', 'bytes of labels');
}

/** @template {ArrayLike<unknown>} T @param {T} list @param {number} rows */
export function checkCount(list, rows) {
  if (list.length === rows) return list;
  throw new EmbagError('EMBAG_ARGUMENT', `labels must have one label for each of the ${rows} rows, got ${list.length}`);
}

/**
 * Copies labels as integers, and lists the positions of those that the array cannot hold.
 * @template {BigInt64Array | BigUint64Array} T
 * @param {LabelList} list
 * @param {T} integers
 * @param {number[]} misfits
 */
function fillIntegers(list, integers, misfits) {
  for (let i = 0; i < integers.length; i++) {
    const label = list[i];
    const isInteger = typeof label !== 'string' || DECIMAL.test(label);
    const integer = isInteger ? BigInt(label) : undefined;
    integers[i] = integer ?? 0n;
    if (integers[i] !== integer) misfits.push(i);
  }
  return integers;
}

/** JSON keeps any string, even one with half a surrogate pair. @param {LabelList} list */
const jsonOf = (list) => JSON.stringify([...list].map(String));

/**
 * The labels in the first of some forms that holds them all, or else as JSON.
 * @param {LabelList} list
 * @param {Form[]} [forms] by default, integers are kept as such unless there is a string among them
 * @returns {{ form: Form, count: number, labels: Uint8Array, isStringified?: boolean }}
 */
export function encodeLabels(list, forms) {
  const count = list.length;
  const strings = Array.isArray(list) ? list.filter((label) => typeof label === 'string') : [];
  const leastBytes = strings.reduce((sum, label) => sum + label.length + MIN_STRING_BYTES, 0);
  checkLimits(count, leastBytes);
  const areAllIntegers = strings.length === 0 && count > 0;
  for (const form of forms ?? (areAllIntegers ? INTEGER_FORMS : [])) {
    /** @type {number[]} */
    const misfits = [];
    const { buffer } = fillIntegers(list, /** @type {any} */ (allocate(INTEGER_ARRAYS[form], count)), misfits);
    if (misfits.length === 0) return { form, count, labels: new Uint8Array(buffer) };
  }
  return { form: 'U8', count, labels: encodeText(jsonOf(list)), isStringified: true };
}

/** The option `labels`, encoded. @param {unknown} given @param {number} rows */
export const labelsForRows = (given, rows) => encodeLabels(checkCount(readLabels(given, 'labels'), rows));

/** Making these takes longer than a lookup does. @type {ArrayBuffer | undefined} */
let buffer;
/** @type {{ encoder: TextEncoder, bytes: Uint8Array } | undefined} */
let text;

/**
 * The keys of as many labels from `first` as embag_find_labels takes at once; or none, if the first is too long for it.
 * @param {LabelList} list
 * @param {number} first
 * @param {Form} form
 * @param {number[]} misfits gets the positions among them of those that no label of the form can equal
 */
function wantedKeys(list, first, form, misfits) {
  buffer ??= new ArrayBuffer(abi.MAX_WANTED_BYTES);
  for (let count = Math.min(list.length - first, abi.MAX_WANTED); ; count >>= 1) {
    const part = count < list.length ? list.slice(first, first + count) : list;
    if (form !== 'U8') {
      const type = INTEGER_ARRAYS[form];
      /** @type {any} */
      const integers = part instanceof type ? part : fillIntegers(part, new type(buffer, 0, count), misfits);
      return { wanted: hostArray(form === 'I64' ? Type.I64 : Type.U64, count, integers), count };
    }
    text ??= { encoder: new (needGlobal('TextEncoder'))(), bytes: new Uint8Array(buffer) };
    const json = jsonOf(part);
    const { read, written } = text.encoder.encodeInto(json, text.bytes);
    if (read === json.length) return { wanted: hostArray(Type.U8, written, text.bytes.subarray(0, written)), count };
    if (count === 1) return { wanted: undefined, count };
  }
}

// ---- Labels in memory

/**
 * Labels as a file holds them.
 * @typedef {{ form: Form, count: number, labels: Uint8Array, forgotten?: Uint8Array, index?: Uint8Array,
 *   isStringified?: boolean }} LabelParts
 */
/**
 * The index is made for `base` labels. `isOwn` says that it was made here and not read, and `isStringified` that the
 * JSON is known to be canonical, which is as JSON.stringify writes it.
 * @typedef {{ form: Form, count: number, keyBytes: number, base: number, isIndexed?: boolean, isOwn?: boolean,
 *   isStringified?: boolean, isChanged?: boolean }} LabelState
 */

/** An index takes this many times the labels that it was made for. */
const OVERFILL = 9 / 8;
const GROWTH = 1.5;
/** Labels of reused ids are merged into the block once they are this share of all, and this many. */
const MAX_REUSED_SHARE = 1 / 4;
const MIN_MERGED = 256;
const SLACK_BYTES = 16;
const [COMMA, OPENING_BRACKET, CLOSING_BRACKET] = [44, 91, 93];
const PARSED_AT_ONCE = 1024;
/** Copying this many bytes one by one is quicker than making a view of them. */
const SHORT_LABEL_BYTES = 48;
const { CHECKSUM, SEED, SLOTS } = abi.IndexWord;

export const slotCount = (/** @type {number} */ base) => 2 * base + 1;

/** The length of the index of so many labels. @param {Form} form @param {number} count */
export const indexWords = (form, count) => SLOTS + slotCount(count) + (form === 'U8' ? count + 1 : 0);

/** Where the parts of an embag_labels lie in the block, after the slots of its index. @param {number} base */
function layOut(base) {
  const capacity = Math.floor(base * OVERFILL);
  const starts = 4 * (SLOTS + slotCount(base));
  const duplicates = starts + 4 * (capacity + 1);
  const forgotten = duplicates + 4 * capacity;
  return { capacity, starts, duplicates, forgotten, keys: roundUp(forgotten + capacity, 8) };
}

/** @param {number} count @param {number} keyBytes */
export const labelsSize = (count, keyBytes) => layOut(count).keys + Math.ceil(keyBytes * OVERFILL) + SLACK_BYTES;

/** @param {Uint8Array} json a list of strings from a file @param {number} count how many it must have */
const parseList = (json, count) =>
  within('the file', () => checkCount(checkStrings(parseJson(json, 'labels'), 'labels'), count), 'EMBAG_FORMAT');

/**
 * The strings of some ids. They are parsed as one array, since each call of the parser costs more than a string does.
 * @param {Uint8Array} all the JSON of every label
 * @param {Int32Array} starts of each in that
 * @param {Int32Array | number[]} ids at least one
 */
function parseStrings(all, starts, ids) {
  let length = 1;
  for (const id of ids) length += starts[id + 1] - starts[id];
  const json = allocate(Uint8Array, length);
  let at = 1;
  for (const id of ids) {
    const [start, end] = [starts[id], starts[id + 1] - 1];
    if (end - start > SHORT_LABEL_BYTES) json.set(all.subarray(start, end), at);
    else for (let i = start; i < end; i++) json[at + i - start] = all[i];
    at += end - start;
    json[at++] = COMMA;
  }
  [json[0], json[at - 1]] = [OPENING_BRACKET, CLOSING_BRACKET];
  return parseList(json, ids.length);
}

export class Labels {
  /** @type {readonly string[] | undefined} */
  #list;
  /**
   * The block has no room in the place of a forgotten label, so one that takes that id waits here.
   * @type {Map<number, string>}
   */
  #reused = new Map();
  /** The same, from label to id. @type {Map<string, number>} */
  #reusedIds = new Map();
  #reusedBytes = 0;

  /**
   * @param {LabelParts} parts
   * @param {MemoryOptions} [memoryOptions]
   * @param {number} base how many labels to make room for
   * @param {number} keyRoom and how many bytes of them
   */
  static from(parts, memoryOptions, base = parts.count, keyRoom = parts.labels.length) {
    const { form, count, labels, forgotten = new Uint8Array(), index, isStringified } = parts;
    checkLimits(count, labels.length);
    const [block] = heap.allocate([labelsSize(base, keyRoom)], memoryOptions);
    const made = new Labels({ form, count, keyBytes: labels.length, base, isStringified }, block);
    block.bytes(made.layout.forgotten, made.layout.capacity).fill(0).set(forgotten);
    block.bytes(made.layout.keys).set(labels);
    if (index?.length === 4 * indexWords(form, base)) {
      block.bytes().set(index);
      made.state.isIndexed = made.#checksum() === made.#view(0, Int32Array)[CHECKSUM];
      made.state.isStringified ||= made.state.isIndexed;
    }
    // Threads that share them must find the index made.
    if (block.arena.isShared) made.index();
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
      const some = ids.slice(first, first + PARSED_AT_ONCE);
      for (const label of parseStrings(labels, starts, some)) found.push(reused.get(ids[found.length]) ?? label);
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
    if (this.#reused.size > Math.max(MAX_REUSED_SHARE * this.state.count, MIN_MERGED)) this.#rewrite();
    const reusedBytes = this.#reusedBytes + (reused.length > 0 ? encodeLabels(reused, []).labels.length : 0);
    checkLimits(0, this.state.keyBytes + reusedBytes);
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
    checkLimits(total, end + reusedBytes);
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

  /** @param {Int32Array} given ids, which must exist */
  forget(given) {
    this.index();
    const ids = own(given);
    while (!this.#call('forgetLabels', abi.writeForgetting, { ids, knowsDuplicates: this.state.isOwn })) {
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
    // Canonical JSON is the shortest, so it fits where the file's was.
    const canonical = encodeText(JSON.stringify(this.#parse()));
    this.block.bytes(this.layout.keys).set(canonical);
    Object.assign(this.state, { keyBytes: canonical.length, isStringified: true });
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
    const zeroed = () => all.map((label, id) => (forgotten[id] ? 0 : label));
    let encoded = this.state.form === 'U8' ? undefined : encodeLabels(zeroed(), INTEGER_FORMS);
    if (!encoded || encoded.form === 'U8') encoded = encodeLabels(all, []);
    this.#replace({ ...encoded, forgotten });
    this.#reused.clear();
    this.#reusedIds.clear();
    this.#reusedBytes = 0;
  }

  /**
   * Moves to a new block that holds these labels.
   * @param {LabelParts} parts
   * @param {number} [base]
   * @param {number} [keyRoom]
   */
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
    return parseList(labels.slice(), count);
  }

  /** Indexes the labels from `first` on, unless their JSON may not be canonical. @param {number} first */
  #build(first) {
    const { state } = this;
    const header = this.#view(0, Int32Array);
    if (!state.isIndexed) header[SEED] = 0;
    const outcome = this.#call('indexLabels', abi.writeIndexing, { first, isStringified: state.isStringified });
    state.keyBytes = this.block.arena.instanceOf(tablesModule).field(abi.Indexing.labels + abi.Labels.keyBytes);
    state.isIndexed = outcome !== abi.Indexed.NOT_CANONICAL;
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

  /**
   * Runs a kernel on these labels.
   * @param {string} kernel
   * @param {(to: any, at: number, job: any) => void} write
   * @param {any} job but for its labels
   */
  #call(kernel, write, job) {
    const { form, count, base, keyBytes } = this.state;
    const { arena, address: index } = this.block;
    const { duplicates, forgotten, keys } = this.layout;
    job.labels = {
      areIntegers: form !== 'U8',
      count,
      slotCount: slotCount(base),
      keyBytes,
      index,
      duplicates: index + duplicates,
      forgotten: index + forgotten,
      keys: index + keys,
    };
    return arena.instanceOf(tablesModule).call(kernel, write, job);
  }
}
