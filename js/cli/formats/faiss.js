// FAISS's flat index: a header, and then the rows as little-endian float32.
import { EmbagError, show } from '../../errors.js';
import { checkSize } from '../../files/safetensors.js';
import { checkDim } from '../../tables/formats.js';
import { readAt } from '../disk.js';
import { sourceOf, sourceTensor } from './source.js';

/** The size of each type's header. The last is for other metrics than L2 and the dot product, which have an argument. */
const HEADER_BYTES = new Map([
  ['IxF2', 45],
  ['IxFI', 45],
  ['IxFl', 49],
]);

/** @type {import('./source.js').Reader} */
export async function read(file, name) {
  const head = Buffer.concat([readAt(file, 0, 16)], 16);
  const type = head.toString('latin1', 0, 4);
  const start = HEADER_BYTES.get(type);
  if (!start) {
    const advice = 'Save its vectors with numpy.save(path, index.reconstruct_n(0, index.ntotal))';
    throw new EmbagError('EMBAG_FORMAT', `it is a FAISS index of type ${show(type)}, and not a flat one. ${advice}`);
  }
  const [dim, rows] = [checkDim(head.readInt32LE(4)), Number(head.readBigUInt64LE(8))];
  checkSize(file.size, start + 4 * rows * dim);
  return sourceOf('faiss', [sourceTensor(name, 'F32', [rows, dim], () => ({ fd: file.fd, start }))]);
}
