// Writes a model as a file, whole or as a stream.
import { allocate, bytesOf, checkOptions, entriesOf } from '../arguments.js';
import { EmbagError, needGlobal, show } from '../errors.js';
import { checkJsonSize, encodeText } from '../json.js';
import {
  asInManifest,
  checkMetadata,
  checkTensor,
  freeName,
  graphTexts,
  ownTensor,
  parseGraphs,
} from '../models/contents.js';
import { checkTables, contentsOf, MODEL_OPTIONS, Model } from '../models/model.js';
import { KINDS } from '../tables/fields.js';
import { FORMATS, rowBytes } from '../tables/formats.js';
import { indexWords } from '../tables/labels.js';
import { compact } from '../tables/store.js';
import { storeOf, Table } from '../tables/table.js';
import { roundUp } from '../wasm/module.js';
import { checkTotalDim, INDEX_KEY, MANIFEST_KEY } from './manifest.js';
import { layOutFile } from './safetensors.js';

/** @import { Graphs } from '../models/contents.js' */
/** @import { Field, Fields } from '../tables/fields.js' */
/** @import { Settings } from '../tables/formats.js' */
/** @import { Form } from '../tables/labels.js' */
/** @import * as Public from '../types/index.js' */

// ---- Where each part goes

/**
 * A table on its way into a file, with the size of its mapping and the outline of its labels if it has them.
 * @typedef {{ name: string, bits: Public.Bits, dim: number, storedRows: number, mappedIds?: number,
 *   labelOutline?: LabelOutline, fields?: Fields } & Partial<Settings>} TableOutline
 * @typedef {{ form: Form, count: number, keyBytes: number, hasForgotten: boolean }} LabelOutline
 * @typedef {'mapping' | 'labels' | 'forgotten' | 'index'} Vector
 * @typedef {{ name: string, dtype: string, shape: readonly number[] }} TensorOutline
 */

/**
 * Plans an embag file. Each of its tensors is some `part` of the table or other tensor that is its `owner`.
 * The owner of a field's tensor gives its bytes.
 * @template {TableOutline} T
 * @template {TensorOutline} U
 * @param {T[]} tables
 * @param {U[]} others
 * @param {Record<string, string>} metadata
 * @param {Graphs} graphs
 */
export function layOutTables(tables, others, metadata, graphs) {
  if (Object.hasOwn(metadata, MANIFEST_KEY)) {
    throw new EmbagError('EMBAG_NAME', `the metadata key "${MANIFEST_KEY}" is reserved`);
  }
  /**
   * @type {(TensorOutline & ({ part: 'rows' | Vector, owner: T } | { part: 'tensor', owner: U }
   *   | { part: 'field', owner: () => Uint8Array }))[]}
   */
  const tensors = [];
  for (const owner of others) {
    const { name, dtype, shape } = owner;
    tensors.push({ name, dtype, shape, part: 'tensor', owner });
  }
  const taken = new Set([...tables, ...others].map(({ name }) => name));

  /** @param {(typeof tensors)[number]} tensor which gets another name if its own is taken */
  function addTensor(tensor) {
    const name = freeName(tensor.name, taken);
    taken.add(name);
    tensors.push({ ...tensor, name });
    return name;
  }

  /** @type {(owner: T, part: Vector, dtype: string, length: number) => string} */
  const addVector = (owner, part, dtype, length) =>
    addTensor({ name: `${owner.name}.${part}`, dtype, shape: [length], part, owner });

  /**
   * Gives its entry in the manifest.
   * @param {string} table
   * @param {string} name
   * @param {Field} field
   */
  function addField(table, name, field) {
    const { kind, items, strings } = field.parts;
    const { dtype, width } = KINDS[kind];
    /** @type {(suffix: string, dtype: string, shape: number[], owner: () => any) => string} */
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

  /** The name of each table with labels, and that of their index. @type {[string, string][]} */
  const indexes = [];

  /** Gives their part of the table's entry. @param {T} owner @param {LabelOutline} outline */
  function addLabels(owner, { form, count, keyBytes, hasForgotten }) {
    const labels = addVector(owner, 'labels', form, form === 'U8' ? keyBytes : count);
    const forgotten = hasForgotten ? addVector(owner, 'forgotten', 'U8', count) : undefined;
    indexes.push([owner.name, addVector(owner, 'index', 'U32', indexWords(form, count))]);
    return { labels, forgotten };
  }

  const entries = checkTotalDim(tables).map((owner) => {
    const { name, bits, dim, storedRows, pooling, paddingIndex, features, weighted, mappedIds, labelOutline } = owner;
    const shape = [storedRows, bits > 8 ? dim : rowBytes(bits, dim)];
    tensors.push({ name, dtype: FORMATS[bits].dtype, shape, part: 'rows', owner });
    return {
      name,
      bits,
      dim,
      pooling: pooling === 'sum' ? undefined : pooling,
      paddingIndex,
      features,
      weighted,
      mapping: mappedIds === undefined ? undefined : addVector(owner, 'mapping', 'I32', mappedIds),
      ...(labelOutline && addLabels(owner, labelOutline)),
      fields: owner.fields?.size ? [...owner.fields].map(([own, field]) => addField(name, own, field)) : undefined,
    };
  });

  const { graph, graphs: named } = asInManifest(Object.entries(parseGraphs(graphs)));
  // A file says the oldest version whose readers understand all of it.
  const needsVersion3 = named || INDEX_KEY in metadata || entries.some(({ fields }) => fields);
  const manifest = JSON.stringify({
    version: needsVersion3 ? 3 : graph || tables.some(needsVersion2) ? 2 : 1,
    tables: entries,
    indexes: indexes.length > 0 ? Object.fromEntries(indexes) : undefined,
    graph,
    graphs: named,
  });
  checkJsonSize(encodeText(manifest), 'the manifest');
  return layOutFile(tensors, { ...metadata, [MANIFEST_KEY]: manifest });
}

/** @param {TableOutline} table */
const needsVersion2 = ({ weighted, labelOutline: labels }) =>
  weighted !== undefined || (labels !== undefined && (labels.hasForgotten || labels.form !== 'U8'));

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
  if (source instanceof Table) {
    throw new EmbagError('EMBAG_ARGUMENT', `a table needs a name in a file: ${owner}({ items: table })`);
  }
  const own =
    source instanceof Model
      ? contentsOf(source)
      : { tables: checkTables(/** @type {Public.Tables} */ (source)), tensors: [], metadata: {}, graphs: [] };

  const tables = [...own.tables].map(([name, table]) => {
    const store = compact(storeOf(table, `table ${show(name)}`));
    const { bits, dim, settings, labels, fields, changes } = store;
    const arrangement = arrangements?.get(table);
    const storedRows = arrangement?.rows.length ?? store.storedRows;
    const mappedIds = store.isMapped || arrangement ? store.rows : undefined;
    const labelOutline = labels?.forFile().outline;
    return { ...settings, name, bits, dim, storedRows, mappedIds, labelOutline, fields, store, arrangement, changes };
  });
  const named = [...new Map([...own.tensors, ...added])].map(([name, tensor]) => ({ name, ...tensor }));
  const allGraphs = new Map([...own.graphs, ...addedGraphs]);
  return { ...layOutTables(tables, named, { ...own.metadata, ...addedMetadata }, allGraphs), tables };
}

/** @typedef {ReturnType<typeof planFile>} FilePlan */

/**
 * Fills `into` with a tensor's bytes from `start` on. Views of wasm memory are made only now, since blocks move.
 * @param {FilePlan['tensors'][number]} tensor
 * @param {number} start
 * @param {Uint8Array} into
 */
function copyPiece({ part, owner }, start, into) {
  const end = start + into.length;
  const copy = (/** @type {any} */ whole) => into.set(bytesOf(whole).subarray(start, end));
  if (part === 'tensor') return copy(owner.data);
  if (part === 'field') return copy(owner());
  const { store, arrangement } = owner;
  if (part === 'mapping') return copy(arrangement?.mapping ?? store.mapping());
  if (part !== 'rows') return copy(store.labels?.parts[part]);
  const first = start / store.rowBytes;
  return store.export(into, first, arrangement?.rows.subarray(first, end / store.rowBytes));
}

/** @param {FilePlan} file @returns {Generator<Piece>} */
function* piecesOf({ header, tensors }) {
  yield { size: header.length, fill: (into) => into.set(header) };
  for (const tensor of tensors) {
    const step = roundUp(PIECE_BYTES, tensor.part === 'rows' ? tensor.owner.store.rowBytes : 1);
    for (let start = 0; start < tensor.byteLength; start += step) {
      yield { size: Math.min(step, tensor.byteLength - start), fill: (into) => copyPiece(tensor, start, into) };
    }
  }
}

/** @param {FilePlan} file */
export function writeFile(file) {
  const bytes = allocate(Uint8Array, file.total);
  let at = 0;
  for (const { size, fill } of piecesOf(file)) {
    fill(bytes.subarray(at, at + size));
    at += size;
  }
  return bytes;
}

/** @param {FilePlan} file @returns {ReadableStream<Uint8Array>} */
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
