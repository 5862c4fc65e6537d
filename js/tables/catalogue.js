// What a Table and an Index have in common: labels, fields, and the reading of changes.
import { changeable, readAddCall, readSetCall, readUpsertCall, remove, setFields } from './changes.js';
import { readColumns, readFieldNames, valuesIn } from './fields.js';
import { copyIds, idsIn, idsOf, labelsIn, readIds, readIdsOfCall } from './ids.js';

/** @import { IdsOfOptions, Table } from '../types/index.js' */
/** @import { ChangeCall } from './changes.js' */
/** @import { Store } from './store.js' */

/**
 * How a table or an index keeps its rows.
 * @typedef {object} Storage
 * @property {() => Store} store throws once it has been disposed of
 * @property {(call: ChangeCall, rows: unknown) => Int32Array} change gives some ids new rows, and returns them
 * @property {(ids: Int32Array) => void} [beforeRemoving]
 */

/**
 * js/types/index.d.ts documents the methods. Each reads its arguments before it asks for the store, since a getter
 * among them may dispose of it.
 */
export class Catalogue {
  #storage;

  /** @param {Storage} storage */
  constructor(storage) {
    this.#storage = storage;
  }

  get labels() {
    return this.#storage.store().labels?.list;
  }

  get fieldNames() {
    return [...this.#storage.store().fields.keys()];
  }

  /** @type {(labels: unknown, options?: IdsOfOptions) => any} */
  idsOf(labels, options) {
    return idsOf(readIdsOfCall(labels, options), this.#storage.store());
  }

  /** @type {Table['labelsOf']} */
  labelsOf(ids) {
    const given = readIds(ids, 'ids');
    const store = this.#storage.store();
    // A table with no rows may yet get labels.
    const labels = store.rows > 0 ? labelsIn(store, 'labelsOf') : undefined;
    const checked = copyIds(idsIn(given, store), store.rows);
    return labels?.labelsOf(checked) ?? [];
  }

  /** @type {Table['fieldsOf']} */
  fieldsOf(ids, names) {
    const [given, chosen] = [readIds(ids, 'ids', 'the values'), readFieldNames(names)];
    const store = this.#storage.store();
    return valuesIn(store, copyIds(idsIn(given, store), store.rows), chosen);
  }

  /** @type {Table['set']} */
  set(ids, rows, options) {
    this.#storage.change(readSetCall(ids, options), rows);
  }

  /** @type {Table['add']} */
  add(rows, options) {
    return this.#storage.change(readAddCall(options), rows);
  }

  /** @type {Table['upsert']} */
  upsert(labels, rows, options) {
    return this.#storage.change(readUpsertCall(labels, options), rows);
  }

  /** @type {Table['setFields']} */
  setFields(ids, fields) {
    const [given, columns] = [readIds(ids, 'ids', 'the values'), readColumns(fields ?? null)];
    setFields(changeable(this.#storage.store()), given, columns);
  }

  /** @type {Table['remove']} */
  remove(ids) {
    const given = readIds(ids, 'ids');
    remove(changeable(this.#storage.store()), given, this.#storage.beforeRemoving);
  }
}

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
