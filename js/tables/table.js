import { allocate, checkOptions, DISPOSE } from '../arguments.js';
import { EmbagError, mustBe } from '../errors.js';
import { floats, OUT_OPTION } from './arrays.js';
import { Catalogue, freezeWithGetters } from './catalogue.js';
import { change } from './changes.js';
import { DEFAULT_SETTINGS } from './formats.js';
import { idsIn, readIds } from './ids.js';
import { findBagIds, gather, pool, poolOneBag, readBagCall } from './lookups.js';
import { findScored, readScoresCall, readTopKCall, scores, searchCatalogue, topK } from './search.js';
import { compact, prune, Store } from './store.js';

/** @import * as Public from '../types/index.js' */

/**
 * A table's insides, for models and files. `storeOf` throws unless it is given a live table.
 * @type {(table: unknown, name: string) => Store}
 */
export let storeOf;

/** A table's rows are unpacked once, and again after a change. @param {unknown} bias */
export function readBias(bias) {
  if (!(bias instanceof Table)) return floats(bias, 'bias');
  const store = storeOf(bias, 'bias');
  if (store.dim !== 1) throw mustBe('the dim of bias', '1', store.dim);
  store.unpacked ??= gather(undefined, undefined, store);
  return floats(store.unpacked, 'bias');
}

/** @implements {Public.Table} */
export class Table extends Catalogue {
  /** @type {Store | undefined} */
  #store;
  /** The store, even once it is disposed of. @type {{ rows: number, byteLength: number }} */
  #size;

  static {
    storeOf = (table, name) => {
      if (!(table instanceof Table)) throw mustBe(name, 'a Table', table);
      return table.#live(name);
    };
  }

  /** @param {Store} store */
  constructor(store, settings = DEFAULT_SETTINGS) {
    if (!(store instanceof Store)) {
      const message = 'a Table is made by quantize, fromPacked, fromTorchRec, fromCodes or load';
      throw new EmbagError('EMBAG_ARGUMENT', message);
    }
    const live = () => this.#live();
    super({ store: live, change: (call, rows) => change(call, rows, this, live) });
    store.settings = settings;
    this.#store = store;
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

  /** @type {Public.Table['bag']} */
  bag(ids, options) {
    return (
      poolOneBag(ids, options, this.#store) ?? pool(findBagIds(readBagCall(ids, options), this.#live()), this.#live())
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
    return searchCatalogue(call, store, (plain) => topK(plain, store));
  }

  /** @type {Public.Table['scores']} */
  scores(query, options) {
    return scores(findScored(readScoresCall(query, options, this.dim, readBias), this.#live()), this.#live());
  }

  /** @type {Public.Table['prune']} */
  prune(keep) {
    const given = readIds(keep, 'keep');
    const store = this.#live();
    return new Table(prune(idsIn(given, store), store), store.settings);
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
