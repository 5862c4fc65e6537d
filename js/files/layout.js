// Where the parts of a model go in a file that is to be written.
import { EmbagError } from '../errors.js';
import { freeName } from '../models/names.js';
import { FORMATS, rowBytes } from '../tables/formats.js';
import { checkTotalDim, MANIFEST_KEY, manifestText } from './manifest.js';
import { layOutFile } from './safetensors.js';

/** @import { Bits } from '../types/index.js' */
/** @import { Settings } from '../tables/settings.js' */

/**
 * A table on its way into a file, with the sizes of its mapping and of its labels' JSON if it has them.
 * @typedef {{ name: string, bits: Bits, dim: number, storedRows: number, mappedIds?: number, labelBytes?: number }
 *   & Partial<Omit<Settings, 'labels'>>} TableOutline
 */

/**
 * Plans an embag file. Each of its tensors is some `part` of the table or other tensor that is its `owner`.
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
  /** @type {({ name: string, dtype: string, shape: readonly number[] } & ({ part: 'rows' | 'mapping' | 'labels', owner: T } | { part: 'tensor', owner: U }))[]} */
  const tensors = others.map((owner) => ({
    name: owner.name,
    dtype: owner.dtype,
    shape: owner.shape,
    part: 'tensor',
    owner,
  }));
  const taken = new Set([...tables, ...others].map(({ name }) => name));

  /** @param {T} owner @param {'mapping' | 'labels'} part @param {string} dtype @param {number | undefined} length */
  function addVector(owner, part, dtype, length) {
    if (length === undefined) return undefined;
    const name = freeName(`${owner.name}.${part}`, taken);
    taken.add(name);
    tensors.push({ name, dtype, shape: [length], part, owner });
    return name;
  }

  const entries = checkTotalDim(tables).map((owner) => {
    const { name, bits, dim, storedRows, pooling, paddingIndex, features, weighted } = owner;
    const shape = [storedRows, bits > 8 ? dim : rowBytes(bits, dim)];
    tensors.push({ name, dtype: FORMATS[bits].dtype, shape, part: 'rows', owner });
    const mapping = addVector(owner, 'mapping', 'I32', owner.mappedIds);
    const labels = addVector(owner, 'labels', 'U8', owner.labelBytes);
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
    };
  });
  return layOutFile(tensors, { ...metadata, [MANIFEST_KEY]: manifestText(entries, graph) });
}
