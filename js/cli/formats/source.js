// What every format is read into, and the arrays in it that are tables but for their form.

import { defaultTables, MANIFEST_KEY } from '../../files/manifest.js';
import { measureTensor } from '../../models/contents.js';

/** @import { OpenFile } from '../disk.js' */
/** @import { Place } from '../work/pieces.js' */
/** @import { Workspace } from '../workspace.js' */
/** @import { Header, TensorInfo } from '../../files/safetensors.js' */

/**
 * `locate` may have to unzip the tensor first, so it is called only for tensors that are used.
 * @typedef {TensorInfo & { locate: () => Place | Promise<Place>, labels?: SourceTensor }} SourceTensor
 */

/**
 * An array that safetensors cannot hold. One of strings can still be labels.
 * @typedef {{ name: string, shape: number[], problem: string, asLabels?: () => Promise<SourceTensor> }} Misfit
 */

/**
 * A table's labels on disk. The tensor holds JSON if `isJson`, and otherwise integers of any width.
 * @typedef {{ tensor: SourceTensor, isJson: boolean }} FoundLabels
 */

/**
 * An input, described as if it were a safetensors file.
 * @typedef {object} Source
 * @property {string} format
 * @property {Map<string, SourceTensor>} tensors
 * @property {Header['metadata']} metadata
 * @property {Misfit[]} misfits
 */

/**
 * The flags that say how to read an input.
 * @typedef {object} ReadOptions
 * @property {'safetensors' | 'sharded-safetensors' | 'npy' | 'npz' | 'word2vec-binary' | 'fvecs' | 'faiss' | 'parquet'
 *   | 'json' | 'text'} [format]
 * @property {string} [encoding]
 * @property {string} [delimiter]
 * @property {'.' | ','} [decimal]
 * @property {number} [skipLines]
 * @property {boolean} [header]
 * @property {'labels' | 'values'} [firstColumn]
 * @property {string} [labelColumn]
 * @property {(string | [number, number])[]} [valueColumns] names, and the first and last of some columns, from 1
 * @property {string} [rowColumn]
 * @property {string | string[]} [labels]
 * @property {'file' | 'number'} [labelOrder]
 * @property {boolean} [transpose]
 * @property {string} [jsonKey]
 * @property {boolean} [hasOtherLabels] so that the input's own are not wanted
 * @property {string} [output]
 * @property {number} [threads]
 */

/**
 * `name` is for the table of a format that has no names.
 * @typedef {(file: OpenFile, name: string, options: ReadOptions, workspace: Workspace) => Promise<Source>} Reader
 */

/**
 * @param {string} name
 * @param {string} dtype
 * @param {number[]} shape
 * @param {SourceTensor['locate']} locate
 * @returns {SourceTensor}
 */
export function sourceTensor(name, dtype, shape, locate) {
  return { name, dtype, shape, start: 0, byteLength: measureTensor(name, { dtype, shape }).byteLength, locate };
}

/**
 * @param {string} format
 * @param {SourceTensor[]} tensors
 * @param {Partial<Source>} [rest]
 * @returns {Source}
 */
export function sourceOf(format, tensors, rest) {
  return {
    format,
    tensors: new Map(tensors.map((tensor) => [tensor.name, tensor])),
    metadata: {},
    misfits: [],
    ...rest,
  };
}

/** @param {TensorInfo[]} tensors */
export const totalBytes = (tensors) => tensors.reduce((sum, { byteLength }) => sum + byteLength, 0);

/** The source, as the library's planner takes it. @param {Source} source @returns {Header} */
export const headerOf = ({ tensors, metadata }) => ({ tensors, metadata, dataStart: 0, total: 0 });

/** [N, 1, D] as [N, D]. @param {number[]} shape */
function matrixShape(shape) {
  if (shape.length <= 2) return shape;
  const sizes = shape.filter((size) => size !== 1);
  return sizes.length > 2 ? shape : [1, 1, ...sizes].slice(-2);
}

/**
 * The tensor as a matrix of floats, if it can be one.
 * @param {SourceTensor} tensor
 * @param {string} format
 * @returns {SourceTensor}
 */
function asMatrix(tensor, format) {
  const matrix = { ...tensor, shape: matrixShape(tensor.shape) };
  if (matrix.shape.length !== 2) return tensor;
  // Tables take I8 as it is, and in safetensors U8 is most likely packed rows.
  const isInteger = /^[IU](16|32|64)$/.test(tensor.dtype) || (tensor.dtype === 'U8' && format.startsWith('np'));
  if (!isInteger) return matrix;
  return sourceTensor(tensor.name, 'F32', matrix.shape, async () => ({
    ...(await tensor.locate()),
    integers: tensor.dtype,
  }));
}

/**
 * Makes tables of the arrays that the flags name, or of all that can be if the input has no other.
 * @param {Source} source
 * @param {unknown} chosen the value of --tables
 * @returns {Source}
 */
export function withMatrices(source, chosen) {
  if (Object.hasOwn(source.metadata, MANIFEST_KEY)) return source;
  const entries = Array.isArray(chosen) ? chosen.map((name) => [name, {}]) : Object.entries(chosen ?? {});
  // An entry that gives a dim describes packed rows.
  const names = new Set(entries.filter(([, entry]) => entry?.dim === undefined).map(([name]) => name));
  const takesAll = entries.length === 0 && defaultTables(source.tensors).length === 0;
  const tensors = [...source.tensors.values()];
  const matrices = tensors.map((tensor) =>
    takesAll || names.has(tensor.name) ? asMatrix(tensor, source.format) : tensor,
  );
  return { ...source, tensors: new Map(matrices.map((tensor) => [tensor.name, tensor])) };
}
