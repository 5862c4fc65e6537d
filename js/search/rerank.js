// The option `rerank`: the best few rows of a search are scored again on a finer table of the same rows.
import { EmbagError, mustBe, show } from '../errors.js';
import { storeOf } from '../tables/table.js';
import { countUp } from './vectors.js';

/** @import { Best } from '../tables/filters.js' */
/** @import { Labels } from '../tables/labels.js' */
/** @import { Store } from '../tables/store.js' */
/** @import { InvertedFile } from './inverted-file.js' */
/** @import { SearchCall } from './search.js' */

/**
 * For the table of an index: each table whose labels were all found to agree, and the changes that both had had by then.
 * @type {WeakMap<Store, WeakMap<Store, number>>}
 */
const compared = new WeakMap();
const COMPARED_AT_ONCE = 1 << 16;

/**
 * @param {{ rows: number, dim: number }} table
 * @param {{ rows: number, dim: number }} index
 */
export function checkShape(table, { rows, dim }) {
  if (table.dim === dim && table.rows === rows) return;
  throw mustBe('the shape of rerank', `${rows} × ${dim}`, `${table.rows} × ${table.dim}`);
}

/**
 * An id that either has removed is blank there, and agrees with any label.
 * @param {Int32Array} ids
 * @param {string[]} own their labels in the index
 * @param {string[]} others and in the table
 */
export function checkLabels(ids, own, others) {
  const at = own.findIndex((label, i) => label !== others[i] && label && others[i]);
  if (at < 0) return;
  const problem = `id ${ids[at]} is ${show(own[at])} in the index and ${show(others[at])} in the table`;
  throw new EmbagError('EMBAG_ARGUMENT', `rerank must have the index's labels, in the same order, but ${problem}`);
}

/** @type {(own: Labels, others: Labels) => boolean} */
function haveSameBytes({ parts: own }, { parts: others }) {
  const [a, b] = [own.labels, others.labels];
  return own.form === others.form && a.length === b.length && a.every((byte, i) => byte === b[i]);
}

/**
 * All labels are compared at a pair's first search. Once either has changed, each search compares those that it found.
 * @param {Store} store of the index
 * @param {Store} finer
 * @param {Int32Array} found
 */
function compareLabels(store, finer, found) {
  const [own, others] = [store.labels, finer.labels];
  if (!own || !others) return;
  const compare = (/** @type {Int32Array} */ ids) => checkLabels(ids, own.labelsOf(ids), others.labelsOf(ids));
  const tables = compared.get(store) ?? new WeakMap();
  const changes = store.changes + finer.changes;
  if (tables.has(finer)) {
    if (tables.get(finer) !== changes) compare(found);
    return;
  }
  const count = haveSameBytes(own, others) ? 0 : store.rows;
  for (let first = 0; first < count; first += COMPARED_AT_ONCE) {
    compare(countUp(Math.min(count - first, COMPARED_AT_ONCE), first));
  }
  compared.set(store, tables.set(finer, changes));
}

/**
 * Has the call's table, loaded or remote, rank some ids.
 * @param {SearchCall} call
 * @param {InvertedFile} index
 * @param {Int32Array} candidates
 * @param {AbortSignal} [signal]
 */
export function rankOnTable({ query, k, bias, minScore, rerank: table }, { about }, candidates, signal) {
  const metric = about.space.cosine ? 'cosine' : 'dot';
  return table.topK(query.data, k, { candidates, metric, bias: bias?.data, minScore, signal });
}

/**
 * @param {SearchCall} call
 * @param {InvertedFile} index a loaded one
 * @param {Int32Array} found
 * @returns {Best}
 */
export function rerank(call, index, found) {
  const finer = storeOf(call.rerank, 'rerank');
  checkShape(finer, { rows: index.store.rows, dim: index.about.space.dim });
  compareLabels(index.store, finer, found);
  return rankOnTable(call, index, found);
}
