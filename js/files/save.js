import { allocate, checkOptions, entriesOf } from '../arguments.js';
import { EmbagError, needGlobal, show } from '../errors.js';
import { graphText } from '../models/graph.js';
import { checkTables, contentsOf, MODEL_OPTIONS, Model } from '../models/model.js';
import { checkMetadata, checkTensor, ownTensor } from '../models/tensors.js';
import { compact } from '../tables/prune.js';
import { settingsOf, storeOf, Table } from '../tables/table.js';
import { layOutTables } from './layout.js';

/** @import * as Public from '../types/index.js' */

/** The next `size` bytes of a file, which `fill` writes. @typedef {{ size: number, fill: (into: Uint8Array) => void }} Piece */

/** The stored rows that a file is to hold, in its order, and their mapping. @typedef {{ rows: Int32Array, mapping: Int32Array }} Arrangement */

const PIECE_BYTES = 1 << 20;

const bytesOf = (/** @type {ArrayBufferView} */ view) => new Uint8Array(view.buffer, view.byteOffset, view.byteLength);

/**
 * @param {Public.Tables | Public.Model} source
 * @param {Public.SaveOptions | undefined} options
 * @param {'save' | 'saveStream'} owner
 * @param {Map<Public.Table, Arrangement>} [arrangements] for tables that are not saved as they lie
 */
export function planFile(source, options, owner, arrangements) {
  const { tensors = {}, metadata = {}, graph } = checkOptions(options, MODEL_OPTIONS, owner);
  // A stream outlives this call, and the caller may change its arrays by then.
  const check = owner === 'saveStream' ? ownTensor : checkTensor;
  const added = new Map(entriesOf(tensors, 'tensors').map(([name, tensor]) => [name, check(name, tensor)]));
  const [addedMetadata, addedGraph] = [checkMetadata(metadata), graphText(graph)];
  if (source instanceof Table)
    throw new EmbagError('EMBAG_ARGUMENT', `a table needs a name in a file: ${owner}({ items: table })`);
  const own =
    source instanceof Model
      ? contentsOf(source)
      : { tables: checkTables(/** @type {Public.Tables} */ (source)), tensors: [], metadata: {}, graph: undefined };

  const tables = [...own.tables].map(([name, table]) => {
    const store = compact(storeOf(table, `table ${show(name)}`));
    const { bits, dim, labels, fields, changes } = store;
    const arrangement = arrangements?.get(table);
    const storedRows = arrangement?.rows.length ?? store.storedRows;
    const mappedIds = store.isMapped || arrangement ? store.rows : undefined;
    return {
      ...settingsOf(table),
      name,
      bits,
      dim,
      storedRows,
      mappedIds,
      labelOutline: labels?.forFile().outline,
      fields,
      store,
      arrangement,
      changes,
    };
  });
  const named = [...new Map([...own.tensors, ...added])].map(([name, tensor]) => ({ name, ...tensor }));
  return {
    ...layOutTables(tables, named, { ...own.metadata, ...addedMetadata }, addedGraph ?? own.graph),
    tables,
  };
}

/**
 * @param {ReturnType<typeof planFile>} file
 * @returns {Generator<Piece>}
 */
function* piecesOf({ header, tensors }) {
  yield { size: header.length, fill: (into) => into.set(header) };
  for (const { part, owner, byteLength } of tensors) {
    const unit = part === 'rows' ? owner.store.rowBytes : 1;
    const step = Math.ceil(PIECE_BYTES / unit) * unit;
    for (let start = 0; start < byteLength; start += step) {
      /** @param {Uint8Array} into */
      const fill = (into) => {
        /** @param {ArrayBufferView | undefined} whole */
        const copy = (whole) => into.set(bytesOf(/** @type {ArrayBufferView} */ (whole)).subarray(start, start + step));
        if (part === 'tensor') return copy(owner.data);
        if (part === 'field') return copy(owner());
        const { store, arrangement } = owner;
        if (part === 'mapping') return copy(arrangement?.mapping ?? store.mapping());
        if (part !== 'rows') return copy(store.labels?.parts[part]);
        return store.export(into, start / unit, arrangement?.rows.subarray(start / unit, (start + step) / unit));
      };
      yield { size: Math.min(step, byteLength - start), fill };
    }
  }
}

/** @param {ReturnType<typeof planFile>} file */
export function writeFile(file) {
  const bytes = allocate(Uint8Array, file.total);
  let at = 0;
  for (const { size, fill } of piecesOf(file)) {
    fill(bytes.subarray(at, at + size));
    at += size;
  }
  return bytes;
}

/** @param {ReturnType<typeof planFile>} file @returns {ReadableStream<Uint8Array>} */
export function streamFile(file) {
  const pieces = piecesOf(file);
  const Stream = needGlobal('ReadableStream');
  const held = file.tables;
  for (const { store } of held) store.retain();
  const release = () => {
    for (const { store } of held.splice(0)) store.release();
  };
  return new Stream({
    pull(controller) {
      const changed = held.find(({ store, changes }) => store.changes !== changes);
      if (changed) {
        release();
        throw new EmbagError('EMBAG_CHANGED', `table ${show(changed.name)} was changed while it was being saved`);
      }
      const { done, value } = pieces.next();
      if (done) {
        release();
        controller.close();
      } else {
        const bytes = allocate(Uint8Array, value.size);
        value.fill(bytes);
        controller.enqueue(bytes);
      }
    },
    cancel: release,
  });
}

/** @type {typeof Public.save} */
export const save = (tables, options) => writeFile(planFile(tables, options, 'save'));

/** @type {typeof Public.saveStream} */
export const saveStream = (tables, options) => streamFile(planFile(tables, options, 'saveStream'));
