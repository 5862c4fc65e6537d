import { allocate, checkOptions, checkStrings, DISPOSE } from '../arguments.js';
import { EmbagError, mustBe } from '../errors.js';
import { floats, OUT_OPTION } from './arrays.js';
import { change, changeable, readAddCall, readSetCall, readUpsertCall, remove, setFields } from './changes.js';
import { readColumns, valuesIn } from './fields.js';
import { copyIds, idsIn, idsOf, labelsIn, readIds, readIdsOfCall } from './ids.js';
import { findBagIds, gather, pool, poolOneBag, readBagCall } from './lookups.js';
import { findScored, readScoresCall, readTopKCall, scores, searchCatalogue, topK } from './search.js';
import { compact, prune, Store } from './store.js';

/** @import * as Public from '../types/index.js' */
/** @import { Settings } from './formats.js' */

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

/** The second argument of `fieldsOf`. @param {unknown} names */
export const readFieldNames = (names) =>
  names === undefined ? undefined : checkStrings(Array.isArray(names) ? [...names] : names, 'names');

/**
 * js/types/index.d.ts documents the methods. Each reads its arguments before it asks for the store, since a getter
 * among them may dispose of the table.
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

  get fieldNames() {
    return [...this.#live().fields.keys()];
  }

  /** @type {Public.Table['bag']} */
  bag(ids, options) {
    return (
      poolOneBag(ids, options, this.#store, this.#settings) ??
      pool(findBagIds(readBagCall(ids, options), this.#live()), this.#live(), this.#settings)
    );
  }

  /** @type {Public.Table['gather']} */
  gather(ids, options) {
    const { out } = checkOptions(options, OUT_OPTION, 'gather');
    return gather(idsIn(readIds(ids, 'ids', 'the rows'), this.#live()), out, this.#live());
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
    const call = readTopKCall(query, k, options, this.dim, readBias);
    const store = this.#live();
    return searchCatalogue(call, store, (plain) => topK(plain, store, this.paddingIndex));
  }

  /** @type {Public.Table['scores']} */
  scores(query, options) {
    return scores(findScored(readScoresCall(query, options, this.dim, readBias), this.#live()), this.#live());
  }

  /** @param {unknown} labels @param {Public.IdsOfOptions} [options] @returns {any} */
  idsOf(labels, options) {
    return idsOf(readIdsOfCall(labels, options), this.#live());
  }

  /** @type {Public.Table['labelsOf']} */
  labelsOf(ids) {
    const given = readIds(ids, 'ids');
    const store = this.#live();
    // A table with no rows may yet get labels.
    const labels = store.rows > 0 ? labelsIn(store, 'labelsOf') : undefined;
    const checked = copyIds(idsIn(given, store), store.rows);
    return labels?.labelsOf(checked) ?? [];
  }

  /** @type {Public.Table['fieldsOf']} */
  fieldsOf(ids, names) {
    const [given, chosen] = [readIds(ids, 'ids', 'the values'), readFieldNames(names)];
    const store = this.#live();
    return valuesIn(store, copyIds(idsIn(given, store), store.rows), chosen);
  }

  /** @type {Public.Table['set']} */
  set(ids, rows, options) {
    change(readSetCall(ids, options), rows, this, () => this.#live());
  }

  /** @type {Public.Table['add']} */
  add(rows, options) {
    return change(readAddCall(options), rows, this, () => this.#live());
  }

  /** @type {Public.Table['upsert']} */
  upsert(labels, rows, options) {
    return change(readUpsertCall(labels, options, this.paddingIndex), rows, this, () => this.#live());
  }

  /** @type {Public.Table['setFields']} */
  setFields(ids, fields) {
    const [given, columns] = [readIds(ids, 'ids', 'the values'), readColumns(fields ?? null)];
    setFields(changeable(this.#live()), given, columns);
  }

  /** @type {Public.Table['remove']} */
  remove(ids) {
    const given = readIds(ids, 'ids');
    remove(changeable(this.#live()), given, { paddingIndex: this.paddingIndex });
  }

  /** @type {Public.Table['prune']} */
  prune(keep) {
    return new Table(prune(idsIn(readIds(keep, 'keep'), this.#live()), this.#live()), this.#settings);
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
