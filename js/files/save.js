// Writes a model as a file, whole or as a stream.
import { allocate, bytesOf, checkOptions, entriesOf } from '../arguments.js';
import { EmbagError, needGlobal, show } from '../errors.js';
import { checkMetadata, checkTensor, freeName, graphTexts, ownTensor } from '../models/contents.js';
import { checkTables, contentsOf, MODEL_OPTIONS, Model } from '../models/model.js';
import { KINDS } from '../tables/fields.js';
import { FORMATS, rowBytes } from '../tables/formats.js';
import { indexWords } from '../tables/labels.js';
import { compact } from '../tables/store.js';
import { storeOf, Table } from '../tables/table.js';
import { checkTotalDim, INDEX_KEY, MANIFEST_KEY, manifestText } from './manifest.js';
import { layOutFile } from './safetensors.js';

/** @import { Graphs } from '../models/contents.js' */
/** @import { Field, Fields } from '../tables/fields.js' */
/** @import { Settings } from '../tables/formats.js' */
/** @import { Form } from '../tables/labels.js' */
/** @import * as Public from '../types/index.js' */
/** @import { Bits } from '../types/index.js' */

// ---- Where each part goes

/**
 * A table on its way into a file, with the size of its mapping and the outline of its labels if it has them.
 * @typedef {{ name: string, bits: Bits, dim: number, storedRows: number, mappedIds?: number, labelOutline?:
 *   LabelOutline,
 *   fields?: Fields } & Partial<Settings>} TableOutline
 * @typedef {{ form: Form, count: number, keyBytes: number, hasForgotten: boolean }} LabelOutline
 * @typedef {'mapping' | 'labels' | 'forgotten' | 'index'} Vector
 */

/**
 * Plans an embag file. Each of its tensors is some `part` of the table or other tensor that is its `owner`.
 * The owner of a field's tensor gives its bytes.
 * @template {TableOutline} T
 * @template {{ name: string, dtype: string, shape: readonly number[] }} U
 * @param {T[]} tables
 * @param {U[]} others
 * @param {Record<string, string>} metadata
 * @param {Graphs} graphs
 */
export function layOutTables(tables, others, metadata, graphs) {
  if (Object.hasOwn(metadata, MANIFEST_KEY))
    throw new EmbagError('EMBAG_NAME', `the metadata key "${MANIFEST_KEY}" is reserved`);
  /** @type {({ name: string, dtype: string, shape: readonly number[] } & ({ part: 'rows' | Vector, owner: T } | { part: 'tensor', owner: U }
   *   | { part: 'field', owner: () => Uint8Array }))[]} */
  const tensors = others.map((owner) => ({
    name: owner.name,
    dtype: owner.dtype,
    shape: owner.shape,
    part: 'tensor',
    owner,
  }));
  const taken = new Set([...tables, ...others].map(({ name }) => name));

  /** @param {(typeof tensors)[number]} tensor which gets another name if its own is taken */
  function addTensor(tensor) {
    const name = freeName(tensor.name, taken);
    taken.add(name);
    tensors.push({ ...tensor, name });
    return name;
  }

  /**
   * Adds one of a table's vectors, if the table has it.
   * @param {T} owner
   * @param {Vector} part
   * @param {string} dtype
   * @param {number | undefined} length
   */
  const addVector = (owner, part, dtype, length) =>
    length === undefined
      ? undefined
      : addTensor({ name: `${owner.name}.${part}`, dtype, shape: [length], part, owner });

  /**
   * Gives its entry in the manifest.
   * @param {string} table
   * @param {string} name
   * @param {Field} field
   */
  function addField(table, name, field) {
    const { kind, items, strings } = field.parts;
    const { dtype, width } = KINDS[kind];
    /**
     * Adds one of the field's tensors.
     * @param {string} suffix
     * @param {string} dtype
     * @param {number[]} shape
     * @param {() => any} owner
     */
    const add = (suffix, dtype, shape, owner) =>
      addTensor({ name: `${table}.fields.${name}${suffix}`, dtype, shape, part: 'field', owner });
    return {
      name,
      kind,
      values: add('', dtype, width === 1 ? [field.state.rows] : [field.state.rows, width], () => field.parts.values),
      strings: strings && add('.strings', 'U8', [strings.labels.length], () => field.parts.strings?.labels),
      stringCount: strings?.count,
      items: items && add('.items', 'I32', [items.length / 4], () => field.parts.items),
    };
  }

  /** @type {[string, string][]} */
  const indexes = [];
  const entries = checkTotalDim(tables).map((owner) => {
    const { name, bits, dim, storedRows, pooling, paddingIndex, features, weighted, labelOutline } = owner;
    const shape = [storedRows, bits > 8 ? dim : rowBytes(bits, dim)];
    tensors.push({ name, dtype: FORMATS[bits].dtype, shape, part: 'rows', owner });
    const mapping = addVector(owner, 'mapping', 'I32', owner.mappedIds);
    let labels;
    let forgotten;
    if (labelOutline) {
      const { form, count, keyBytes, hasForgotten } = labelOutline;
      labels = addVector(owner, 'labels', form, form === 'U8' ? keyBytes : count);
      forgotten = addVector(owner, 'forgotten', 'U8', hasForgotten ? count : undefined);
      indexes.push([name, `${addVector(owner, 'index', 'U32', indexWords(form, count))}`]);
    }
    return {
      name,
      bits,
      dim,
      pooling: pooling === 'sum' ? undefined : pooling,
      paddingIndex,
      features,
      weighted,
      mapping,
      labels,
      forgotten,
      fields: owner.fields?.size ? [...owner.fields].map(([own, field]) => addField(name, own, field)) : undefined,
    };
  });
  const hasIntegerLabels = tables.some(({ labelOutline }) => labelOutline && labelOutline.form !== 'U8');
  const needsVersion3 = INDEX_KEY in metadata || entries.some(({ fields }) => fields);
  const version = Math.max(needsVersion3 ? 3 : 1, hasIntegerLabels ? 2 : 1);
  return layOutFile(tensors, { ...metadata, [MANIFEST_KEY]: manifestText(entries, graphs, indexes, version) });
}

// ---- Writing

/**
 * The next `size` bytes of a file, which `fill` writes.
 * @typedef {{ size: number, fill: (into: Uint8Array) => void }} Piece
 */

/**
 * The stored rows that a file is to hold, in its order, and their mapping.
 * @typedef {{ rows: Int32Array, mapping: Int32Array }} Arrangement
 */

const PIECE_BYTES = 1 << 20;

/**
 * @param {Public.Tables | Public.Model} source
 * @param {Public.SaveOptions | undefined} options
 * @param {'save' | 'saveStream'} owner
 * @param {Map<Public.Table, Arrangement>} [arrangements] for tables that are not saved as they lie
 */
export function planFile(source, options, owner, arrangements) {
  const { tensors = {}, metadata = {}, graph, graphs } = checkOptions(options, MODEL_OPTIONS, owner);
  // A stream outlives this call, and the caller may change its arrays by then.
  const check = owner === 'saveStream' ? ownTensor : checkTensor;
  const added = new Map(entriesOf(tensors, 'tensors').map(([name, tensor]) => [name, check(name, tensor)]));
  const [addedMetadata, addedGraphs] = [checkMetadata(metadata), graphTexts({ graph, graphs })];
  if (source instanceof Table)
    throw new EmbagError('EMBAG_ARGUMENT', `a table needs a name in a file: ${owner}({ items: table })`);
  const own =
    source instanceof Model
      ? contentsOf(source)
      : { tables: checkTables(/** @type {Public.Tables} */ (source)), tensors: [], metadata: {}, graphs: [] };

  const tables = [...own.tables].map(([name, table]) => {
    const store = compact(storeOf(table, `table ${show(name)}`));
    const { bits, dim, labels, fields, changes } = store;
    const arrangement = arrangements?.get(table);
    const storedRows = arrangement?.rows.length ?? store.storedRows;
    const mappedIds = store.isMapped || arrangement ? store.rows : undefined;
    return {
      ...store.settings,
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
    ...layOutTables(tables, named, { ...own.metadata, ...addedMetadata }, new Map([...own.graphs, ...addedGraphs])),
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
