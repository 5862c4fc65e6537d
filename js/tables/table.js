import { allocate, checkOptions, DISPOSE } from '../arguments.js';
import { EmbagError, mustBe } from '../errors.js';
import { add, changeable, remove, set, withPackedRows } from './changes.js';
import { gather } from './gather.js';
import { copyIds } from './ids.js';
import { floats, integers } from './inputs.js';
import { readLabels } from './label-lists.js';
import { idsOf, labelsIn, readIdsOfCall } from './label-lookups.js';
import { poolOneBag } from './one-bag.js';
import { pool, readBagCall } from './pool.js';
import { compact, prune } from './prune.js';
import { OUT_OPTION } from './results.js';
import { readScoresCall, readTopKCall, scores, topK } from './search.js';
import { Store } from './store.js';

/** @import * as Public from '../types/index.js' */
/** @import { Settings } from './settings.js' */

/**
 * A table's insides, for models and files. `storeOf` throws unless it is given a live table.
 * @type {(table: unknown, name: string) => Store}
 */
export let storeOf;
/** @type {(table: Public.Table) => Settings} */
export let settingsOf;

/**
 * Some properties follow changes, but are listed and copied with the others.
 * @param {object} object
 * @param {object} prototype which has their getters
 * @param {string[]} names
 */
export function freezeWithGetters(object, prototype, names) {
  for (const name of names) {
    Object.defineProperty(object, name, { ...Object.getOwnPropertyDescriptor(prototype, name), enumerable: true });
  }
  Object.freeze(object);
}

/** A table's rows are unpacked once, and again after a change. @param {unknown} bias */
export function readBias(bias) {
  if (!(bias instanceof Table)) return floats(bias, 'bias');
  const store = storeOf(bias, 'bias');
  if (store.dim !== 1) throw mustBe('the dim of bias', '1', store.dim);
  store.unpacked ??= gather(undefined, undefined, store);
  return floats(store.unpacked, 'bias');
}

/**
 * js/types/index.d.ts documents the methods. Each reads its arguments before it asks for the store, since a getter among
 * them may dispose of the table.
 * @implements {Public.Table}
 */
export class Table {
  /** @type {Store | undefined} */
  #store;
  #settings;
  /** The store, even once it is disposed of. @type {{ rows: number, byteLength: number }} */
  #size;

  static {
    storeOf = (table, name) => {
      if (!(table instanceof Table)) throw mustBe(name, 'a Table', table);
      return table.#live(name);
    };
    settingsOf = (table) => /** @type {Table} */ (table).#settings;
  }

  /**
   * @param {Store} store
   * @param {Settings} settings
   */
  constructor(store, settings) {
    if (!(store instanceof Store)) {
      throw new EmbagError(
        'EMBAG_ARGUMENT',
        'a Table is made by quantize, fromPacked, fromTorchRec, fromCodes or load',
      );
    }
    this.#store = store;
    this.#settings = settings;
    this.#size = store;
    this.dim = store.dim;
    this.bits = store.bits;
    this.pooling = settings.pooling;
    this.paddingIndex = settings.paddingIndex;
    this.features = settings.features;
    this.weighted = settings.weighted;
    freezeWithGetters(this, Table.prototype, ['rows', 'byteLength']);
  }

  get rows() {
    return this.#size.rows;
  }

  get byteLength() {
    return this.#size.byteLength;
  }

  get labels() {
    return this.#live().labels?.list;
  }

  /** @type {Public.Table['bag']} */
  bag(ids, options) {
    return (
      poolOneBag(ids, options, this.#store, this.#settings) ??
      pool(readBagCall(ids, options), this.#live(), this.#settings)
    );
  }

  /** @type {Public.Table['gather']} */
  gather(ids, options) {
    const { out } = checkOptions(options, OUT_OPTION, 'gather');
    return gather(integers(ids, 'ids'), out, this.#live());
  }

  /** @type {Public.Table['unpack']} */
  unpack(options) {
    return gather(undefined, checkOptions(options, OUT_OPTION, 'unpack').out, this.#live());
  }

  packed() {
    return compact(this.#live()).export(allocate(Uint8Array, this.byteLength), 0);
  }

  mapping() {
    const store = compact(this.#live());
    return store.isMapped ? allocate(Int32Array, store.mapping()) : undefined;
  }

  /** @type {Public.Table['topK']} */
  topK(query, k, options) {
    return topK(readTopKCall(query, k, options, this.dim, readBias), this.#live(), this.paddingIndex);
  }

  /** @type {Public.Table['scores']} */
  scores(query, options) {
    return scores(readScoresCall(query, options, this.dim, readBias), this.#live());
  }

  /** @param {unknown} labels @param {Public.IdsOfOptions} [options] @returns {any} */
  idsOf(labels, options) {
    return idsOf(readIdsOfCall(labels, options), this.#live());
  }

  /** @type {Public.Table['labelsOf']} */
  labelsOf(ids) {
    const given = integers(ids, 'ids');
    return labelsIn(this.#live(), 'labelsOf').labelsOf(copyIds(given, this.rows));
  }

  /** @type {Public.Table['set']} */
  set(ids, rows, options) {
    const { range } = checkOptions(options, ['range'], 'set');
    const given = integers(ids, 'ids');
    withPackedRows(rows, range, this, (packed) => set(changeable(this.#live()), given, packed));
  }

  /** @type {Public.Table['add']} */
  add(rows, options) {
    const { labels, range } = checkOptions(options, ['labels', 'range'], 'add');
    const list = labels === undefined ? undefined : readLabels(labels, 'labels');
    return withPackedRows(rows, range, this, (packed) => add(changeable(this.#live()), packed, list));
  }

  /** @type {Public.Table['remove']} */
  remove(ids) {
    const given = integers(ids, 'ids');
    remove(changeable(this.#live()), given);
  }

  /** @type {Public.Table['prune']} */
  prune(keep) {
    return new Table(prune(integers(keep, 'keep'), this.#live()), this.#settings);
  }

  dispose() {
    this.#store?.release();
    this.#store = undefined;
  }

  [DISPOSE]() {
    this.dispose();
  }

  #live(name = 'the table') {
    if (this.#store === undefined) throw new EmbagError('EMBAG_DISPOSED', `${name} has been disposed`);
    return this.#store;
  }
}
