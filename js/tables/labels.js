import { checkLimit, checkStrings } from '../arguments.js';
import { EmbagError, show, showList, within } from '../errors.js';
import { checkJsonSize, encodeText, MAX_JSON_VALUES, parseJson } from '../json.js';

/** The most that a JavaScript Map holds. */
export const MAX_LABELS = 2 ** 24;
export const MAX_LABEL_BYTES = 500_000_000;
const AMBIGUOUS = -1;

/** A table's labels. Those from a file stay bytes until they are first used. */
export class Labels {
  /** @type {readonly string[]} */
  #list = [];
  /** @type {Uint8Array | undefined} */
  #json;
  /** @type {Map<string, number> | undefined} */
  #ids;
  #rows;

  /**
   * @param {{ list: unknown } | { json: Uint8Array }} from
   * @param {number} rows
   */
  constructor(from, rows) {
    checkLimit(rows, MAX_LABELS, 'the table', 'rows with labels');
    this.#rows = rows;
    if ('json' in from) this.#json = from.json;
    else this.#list = this.#check(from.list);
  }

  get list() {
    const json = this.#json;
    if (json) {
      checkJsonSize(json, 'labels', Math.max(this.#rows, MAX_JSON_VALUES));
      this.#list = within('the file', () => this.#check(parseJson(json, 'labels')), 'EMBAG_FORMAT');
      this.#json = undefined;
    }
    return this.#list;
  }

  /** As a file holds them. JSON keeps any string, even one with half a surrogate pair. */
  get json() {
    if (this.#json) return this.#json;
    const fits = this.list.reduce((sum, label) => sum + label.length + 3, 0) <= MAX_LABEL_BYTES;
    const json = fits && encodeText(JSON.stringify(this.#list));
    if (json && json.length <= MAX_LABEL_BYTES) return json;
    throw new EmbagError('EMBAG_LIMIT', `the labels are over the limit of ${MAX_LABEL_BYTES} bytes`);
  }

  /**
   * @param {readonly string[]} labels
   * @param {boolean} skipMissing
   */
  idsOf(labels, skipMissing) {
    this.#ids ??= this.#index();
    const ids = new Int32Array(labels.length);
    let found = 0;
    for (let i = 0; i < labels.length; i++) {
      const id = this.#ids.get(labels[i]);
      if (id === undefined && skipMissing) continue;
      if (id === undefined || id === AMBIGUOUS) throw this.#unknown(labels[i], i, id === AMBIGUOUS);
      ids[found++] = id;
    }
    return found === ids.length ? ids : ids.slice(0, found);
  }

  /** @param {unknown} value */
  #check(value) {
    const list = checkStrings(value, 'labels');
    if (list.length === this.#rows) return Object.freeze([...list]);
    throw new EmbagError(
      'EMBAG_ARGUMENT',
      `labels must have one string for each of the ${this.#rows} rows, got ${list.length}`,
    );
  }

  #index() {
    const { list } = this;
    const ids = new Map();
    for (let id = 0; id < list.length; id++) {
      const known = ids.size;
      if (ids.set(list[id], id).size === known) ids.set(list[id], AMBIGUOUS);
    }
    return ids;
  }

  /** @param {string} label @param {number} position @param {boolean} isAmbiguous */
  #unknown(label, position, isAmbiguous) {
    const problem = isAmbiguous
      ? `is ambiguous: it is on rows ${showList([...this.list.keys()].filter((id) => this.list[id] === label))}`
      : "is on no row. Pass { missing: 'skip' } to leave such labels out";
    return new EmbagError('EMBAG_NAME', `labels[${position}], ${show(label)}, ${problem}`, { position });
  }
}
