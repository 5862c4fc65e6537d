// Arrays that are tables but for their form: those of integers, and those with spare axes of length 1.
import { defaultTables, MANIFEST_KEY } from '../../files/manifest.js';
import { measureTensor } from '../../models/contents.js';
import { append } from '../disk.js';
import { piecesOf, readPiece } from '../work/pieces.js';
import { sourceTensor } from './source.js';

/** @import { Workspace } from '../workspace.js' */
/** @import { Source, SourceTensor } from './source.js' */

/** [N, 1, D] as [N, D]. @param {number[]} shape */
function matrixShape(shape) {
  if (shape.length <= 2) return shape;
  const sizes = shape.filter((size) => size !== 1);
  return sizes.length > 2 ? shape : [1, 1, ...sizes].slice(-2);
}

/** @param {SourceTensor} tensor @param {Workspace} workspace */
async function toFloats(tensor, workspace) {
  const { type } = measureTensor(tensor.name, tensor);
  const place = await tensor.locate();
  const floats = workspace.scratch();
  workspace.progress.start('converting', tensor.byteLength);
  for (const piece of piecesOf(tensor, place)) {
    const { buffer, length } = readPiece(piece);
    const integers = new /** @type {Int32ArrayConstructor} */ (type)(buffer, 0, length / type.BYTES_PER_ELEMENT);
    append(floats, type.BYTES_PER_ELEMENT === 8 ? fromWords(integers, tensor.dtype) : new Float32Array(integers));
    await workspace.advance(length);
  }
  return { fd: floats.fd, start: 0 };
}

/** 64-bit integers, with no BigInt for each. @param {ArrayBufferView & { length: number }} integers @param {string} dtype */
function fromWords({ buffer, length }, dtype) {
  const [lows, highs] = [Uint32Array, dtype === 'U64' ? Uint32Array : Int32Array].map(
    (type) => new type(/** @type {ArrayBuffer} */ (buffer), 0, 2 * length),
  );
  const floats = new Float32Array(length);
  for (let i = 0; i < length; i++) floats[i] = highs[2 * i + 1] * 2 ** 32 + lows[2 * i];
  return floats;
}

/** @param {SourceTensor} tensor @param {string} format @param {Workspace} workspace @returns {SourceTensor} */
function asMatrix(tensor, format, workspace) {
  const matrix = { ...tensor, shape: matrixShape(tensor.shape) };
  if (matrix.shape.length !== 2) return tensor;
  // Tables take I8 as it is, and in safetensors U8 is most likely packed rows.
  const isInteger = /^[IU](16|32|64)$/.test(tensor.dtype) || (tensor.dtype === 'U8' && format.startsWith('np'));
  if (!isInteger) return matrix;
  /** @type {ReturnType<typeof toFloats> | undefined} */
  let place;
  return sourceTensor(tensor.name, 'F32', matrix.shape, () => (place ??= toFloats(matrix, workspace)));
}

/**
 * Makes tables of the arrays that the flags name, or of all that can be if the input has no other.
 * @param {Source} source
 * @param {unknown} chosen the value of --tables
 * @param {Workspace} workspace
 * @returns {Source}
 */
export function withMatrices(source, chosen, workspace) {
  if (Object.hasOwn(source.metadata, MANIFEST_KEY)) return source;
  const entries = Array.isArray(chosen) ? chosen.map((name) => [name, {}]) : Object.entries(chosen ?? {});
  // An entry that gives a dim describes packed rows.
  const names = new Set(entries.filter(([, entry]) => entry?.dim === undefined).map(([name]) => name));
  const takesAll = entries.length === 0 && defaultTables(source.tensors).length === 0;
  const tensors = [...source.tensors.values()];
  const matrices = tensors.map((tensor) =>
    takesAll || names.has(tensor.name) ? asMatrix(tensor, source.format, workspace) : tensor,
  );
  return { ...source, tensors: new Map(matrices.map((tensor) => [tensor.name, tensor])) };
}
