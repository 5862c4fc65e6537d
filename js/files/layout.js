// Where the parts of a model go in a file that is to be written.
import { EmbagError } from '../errors.js';
import { freeName } from '../models/names.js';
import { KINDS } from '../tables/fields.js';
import { FORMATS, rowBytes } from '../tables/formats.js';
import { indexWords } from '../tables/labels.js';
import { checkTotalDim, INDEX_KEY, MANIFEST_KEY, manifestText } from './manifest.js';
import { layOutFile } from './safetensors.js';

/** @import { Bits } from '../types/index.js' */
/** @import { Field, Fields } from '../tables/fields.js' */
/** @import { Form } from '../tables/label-lists.js' */
/** @import { Settings } from '../tables/settings.js' */

/**
 * A table on its way into a file, with the size of its mapping and the outline of its labels if it has them.
 * @typedef {{ name: string, bits: Bits, dim: number, storedRows: number, mappedIds?: number, labelOutline?: LabelOutline,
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
 * @param {string | undefined} graph as JSON
 */
export function layOutTables(tables, others, metadata, graph) {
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

  /** @param {T} owner @param {Vector} part @param {string} dtype @param {number | undefined} length */
  const addVector = (owner, part, dtype, length) =>
    length === undefined
      ? undefined
      : addTensor({ name: `${owner.name}.${part}`, dtype, shape: [length], part, owner });

  /** Gives its entry in the manifest. @param {string} table @param {string} name @param {Field} field */
  function addField(table, name, field) {
    const { kind, items, strings } = field.parts;
    const { dtype, width } = KINDS[kind];
    /** @param {string} suffix @param {string} dtype @param {number[]} shape @param {() => any} owner */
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
  const version = INDEX_KEY in metadata || entries.some(({ fields }) => fields) ? 3 : hasIntegerLabels ? 2 : 1;
  return layOutFile(tensors, { ...metadata, [MANIFEST_KEY]: manifestText(entries, graph, indexes, version) });
}
