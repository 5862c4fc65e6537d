// What every format is read into.
import { measureTensor } from '../../models/contents.js';

/** @import { Header, TensorInfo } from '../../files/safetensors.js' */
/** @import { OpenFile } from '../disk.js' */
/** @import { Place } from '../work/pieces.js' */
/** @import { Workspace } from '../workspace.js' */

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
 * @property {keyof typeof import('./open.js').READERS} [format]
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

/** The source, as the library's planner takes it. @param {Source} source @returns {Header} */
export const headerOf = ({ tensors, metadata }) => ({ tensors, metadata, dataStart: 0, total: 0 });
