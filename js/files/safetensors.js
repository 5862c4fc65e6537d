// The safetensors container: a 64-bit header length, a JSON header, then every tensor's bytes with no gap.
import { checkLimit, isRecord } from '../arguments.js';
import { EmbagError, mustBe, show } from '../errors.js';
import { checkJsonSize, encodeText, parseJson } from '../json.js';
import { checkMetadata, DTYPES, isCount, measureTensor } from '../models/contents.js';

/**
 * `start` counts from the start of the file.
 * @typedef {{ name: string, dtype: string, shape: number[], start: number, byteLength: number }} TensorInfo
 */
/**
 * `tensors` is in the file's order.
 * @typedef {{ tensors: Map<string, TensorInfo>, metadata: Record<string, string>, dataStart: number, total: number }}
 *   Header
 */

/** A file starts with its header's length, and the header follows. */
export const LENGTH_BYTES = 8;
const SIGNATURE_BYTES = 256;
const MAX_HEADER_BYTES = 100_000_000;
const MAX_TENSORS = 100_000;
export const MAX_TENSOR_BYTES = 2 ** 32 - 1;
const METADATA_KEY = '__metadata__';

/** What people fetch or open by mistake, by its first bytes, a character for each. @type {[RegExp, string][]} */
const IMPOSTORS = [
  [/^(\xef\xbb\xbf)?\s*</, 'an HTML page. Check the address: the file may be missing'],
  [/^version https:\/\/git-lfs/, 'a Git LFS pointer. Run `git lfs pull`'],
  [/^PK/, 'a zip archive, such as a PyTorch pickle or .npz. Convert it with embag_export or `embag quantize`'],
  [/^.NUMPY/, 'a .npy file. Convert it with `embag quantize`'],
  [/^.\x8b/, 'a gzip file. Unpack it with gunzip, or serve it with the header `Content-Encoding: gzip`'],
  [/^(\(\xb5\/\xfd|BZh\d|\xfd7zXZ)/, 'a compressed file (zstd, bzip2 or xz). Unpack it first'],
  [/^GGUF/, 'a GGUF file. Load the safetensors file that it was made from'],
  [/^\x80.[\x8a\x95c}(\]]/s, 'a Python pickle. Load it in Python, and write it with embag_export'],
];

const malformed = (/** @type {string} */ problem) =>
  new EmbagError('EMBAG_FORMAT', `not a valid safetensors file: ${problem}`);

/**
 * @param {number} size
 * @param {number} needed
 */
export function truncated(size, needed) {
  return new EmbagError('EMBAG_FORMAT', `the file is too short (truncated): it ends after ${size} of ${needed} bytes`);
}

/**
 * Throws unless a file of `size` bytes is just what its header describes.
 * @param {number} size
 * @param {number} total
 */
export function checkSize(size, total) {
  if (size < total) throw truncated(size, total);
  if (size > total) throw malformed(`it goes on after its last tensor, which ends at byte ${total}`);
}

/**
 * @param {unknown} json
 * @param {number} dataStart
 * @returns {Header}
 */
function parseHeader(json, dataStart) {
  if (!isRecord(json)) throw mustBe('the header', 'an object', json);
  const names = Object.keys(json).filter((name) => name !== METADATA_KEY);
  checkLimit(names.length, MAX_TENSORS, 'the file', 'tensors');
  const tensors = names.map((name) => {
    const entry = json[name] ?? {};
    if (typeof entry.dtype === 'string' && !DTYPES.has(entry.dtype)) {
      const problem = `tensor ${show(name)} has the dtype ${show(entry.dtype)}, which this embag does not know`;
      throw new EmbagError('EMBAG_FORMAT', `${problem}. Upgrade embag, or save the file without it`);
    }
    const { byteLength } = measureTensor(name, entry);
    const offsets = entry.data_offsets;
    const isPair = Array.isArray(offsets) && offsets.length === 2 && offsets.every(isCount);
    if (!isPair || offsets[1] - offsets[0] !== byteLength) {
      throw malformed(`the data_offsets of tensor ${show(name)} must span its ${byteLength} bytes`);
    }
    return { name, dtype: entry.dtype, shape: entry.shape, start: dataStart + offsets[0], byteLength };
  });

  let total = dataStart;
  for (const { name, start, byteLength } of tensors.sort((a, b) => a.start - b.start || a.byteLength - b.byteLength)) {
    if (start < total) throw malformed(`tensor ${show(name)} overlaps another`);
    if (start > total) throw malformed(`tensor ${show(name)} follows a gap`);
    total += byteLength;
  }
  const metadata = checkMetadata(json[METADATA_KEY] ?? {});
  return { tensors: new Map(tensors.map((tensor) => [tensor.name, tensor])), metadata, dataStart, total };
}

/**
 * @param {(length: number) => Promise<Uint8Array>} read gives the file's next bytes: fewer only at its end
 * @returns {Promise<Header>}
 */
export async function readHeader(read) {
  const start = await read(LENGTH_BYTES);
  const length = start.reduceRight((sum, byte) => sum * 256 + byte, 0);
  const isPlausible = length <= MAX_HEADER_BYTES && start.length === LENGTH_BYTES;
  const text = await read(isPlausible ? length : SIGNATURE_BYTES);
  const first = String.fromCharCode(...start, ...text.subarray(0, SIGNATURE_BYTES));
  // The start of a gzip file can pass for a header's length.
  if (!isPlausible || /^\s*[^{\s]/.test(first.slice(LENGTH_BYTES))) {
    const impostor = IMPOSTORS.find(([pattern]) => pattern.test(first));
    if (impostor) throw new EmbagError('EMBAG_FORMAT', `this is not a safetensors file but ${impostor[1]}`);
  }
  if (start.length < LENGTH_BYTES) throw truncated(start.length, LENGTH_BYTES);
  if (!isPlausible) {
    const shown = show(first.slice(0, 24));
    throw malformed(`it starts ${shown}, which claims a header over the limit of ${MAX_HEADER_BYTES} bytes`);
  }
  const dataStart = LENGTH_BYTES + length;
  if (text.length < length) throw truncated(LENGTH_BYTES + text.length, dataStart);
  checkJsonSize(text, 'the header', MAX_TENSORS + 1);
  try {
    return parseHeader(parseJson(text, 'a safetensors header'), dataStart);
  } catch (error) {
    throw error instanceof EmbagError && error.code === 'EMBAG_ARGUMENT' ? malformed(error.message) : error;
  }
}

/**
 * Plans a file. Wider types go first and the header is padded, so that every tensor is aligned.
 * @template {{ name: string, dtype: string, shape: readonly number[] }} T
 * @param {T[]} tensors
 * @param {Record<string, string>} metadata
 * @returns {{ header: Uint8Array<ArrayBuffer>, tensors: (T & { start: number, byteLength: number })[], total: number }}
 */
export function layOutFile(tensors, metadata) {
  checkLimit(tensors.length, MAX_TENSORS, 'the file', 'tensors');
  const metadataLength = Object.values(metadata).reduce((sum, { length }) => sum + length, 0);
  checkLimit(metadataLength, MAX_HEADER_BYTES, 'the file', 'bytes of header');
  const sized = tensors.map((tensor) => ({ tensor, ...measureTensor(tensor.name, tensor) }));
  // A complex number is two elements of its array.
  const alignment = (/** @type {(typeof sized)[0]} */ { tensor, type }) =>
    type.BYTES_PER_ELEMENT * (tensor.dtype === 'C64' ? 2 : 1);
  sized.sort((a, b) => alignment(b) - alignment(a));

  /** @type {Map<string, unknown>} */
  const json = new Map([[METADATA_KEY, metadata]]);
  let end = 0;
  const placed = sized.map(({ tensor, byteLength }) => {
    const { name, dtype, shape } = tensor;
    if (json.has(name)) throw new EmbagError('EMBAG_NAME', `the name ${show(name)} is already taken in this file`);
    const start = end;
    end += byteLength;
    json.set(name, { dtype, shape, data_offsets: [start, end] });
    return { ...tensor, start, byteLength };
  });

  const text = encodeText(JSON.stringify(Object.fromEntries(json)));
  const length = Math.ceil(text.length / LENGTH_BYTES) * LENGTH_BYTES;
  checkLimit(length, MAX_HEADER_BYTES, 'the file', 'bytes of header');
  checkJsonSize(text, 'the header', MAX_TENSORS + 1);
  const header = new Uint8Array(LENGTH_BYTES + length).fill(' '.charCodeAt(0));
  new DataView(header.buffer).setBigUint64(0, BigInt(length), true);
  header.set(text, LENGTH_BYTES);
  for (const tensor of placed) tensor.start += header.length;
  return { header, tensors: placed, total: header.length + end };
}
