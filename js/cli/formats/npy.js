// NumPy's .npy, versions 1 to 3: a magic string, a Python dict that describes the array, then its bytes.
import { checkLimit } from '../../arguments.js';
import { show, within } from '../../errors.js';
import { truncated } from '../../files/safetensors.js';
import { LabelWriter } from '../convert/labels.js';
import { BLOCK_BYTES, readAt, readInto } from '../disk.js';
import { LIMITS } from '../limits.js';
import { badInput } from '../terminal.js';
import { decode } from '../text/stretches.js';
import { sourceOf, sourceTensor } from './source.js';

/** @import { OpenFile } from '../disk.js' */
/** @import { Misfit, Reader, SourceTensor } from './source.js' */
/** @import { Workspace } from '../workspace.js' */

/**
 * An array's bytes, header and all, whose first bytes are `head`.
 * @typedef {{ head: Buffer, size: number, locate: () => Promise<{ fd: number, start: number }> }} NpyBytes
 */

export const HEAD_BYTES = 12 + LIMITS.npyHeaderBytes;

const malformed = (/** @type {string} */ problem) => badInput(`not a valid .npy array: ${problem}`);

/** @param {Buffer} head */
function parseHeader(head) {
  if (head.toString('latin1', 0, 6) !== '\x93NUMPY') throw malformed('it does not start as one does');
  if (head.length < 12) throw truncated(head.length, 12);
  if (head[6] < 1 || head[6] > 3) throw malformed(`it has version ${head[6]}, and embag reads 1 to 3`);
  const textStart = head[6] === 1 ? 10 : 12;
  const length = head.readUIntLE(8, textStart - 8);
  checkLimit(length, LIMITS.npyHeaderBytes, 'its header', 'bytes');
  const dataStart = textStart + length;
  if (head.length < dataStart) throw truncated(head.length, dataStart);

  const text = head.toString('latin1', textStart, dataStart).replaceAll('"', "'").replace(/\s+/g, '');
  const descr = /'descr':(?:'([^']*)'|\[)/.exec(text);
  const order = /'fortran_order':(True|False)[,}]/.exec(text);
  // Python 2 wrote an L after a long integer.
  const sizes = /'shape':\(((?:\d{1,15}L?,){0,64}(?:\d{1,15}L?)?)\)/.exec(text);
  if (!descr || !order || !sizes) throw malformed(`its header is ${show(text)}`);
  const shape = (sizes[1].match(/\d+/g) ?? []).map(Number);
  const isFortran = order[1] === 'True' && shape.filter((size) => size > 1).length > 1;
  return { descr: descr[1] ?? 'records', isFortran, shape, dataStart };
}

/**
 * One string of an array: UTF-32 or bytes, padded with zeros.
 * @param {Buffer} bytes
 * @param {string} descr
 * @param {string | undefined} encoding
 */
function stringOf(bytes, descr, encoding) {
  let end = bytes.length;
  while (end > 0 && bytes[end - 1] === 0) end--;
  if (descr[1] === 'S') return decode(bytes.subarray(0, end), encoding);
  let text = '';
  for (let at = 0; at < end; at += 4) {
    const point = descr[0] === '>' ? bytes.readUInt32BE(at) : bytes.readUInt32LE(at);
    if (point > 0x10ffff) throw malformed('a string is not Unicode');
    text += String.fromCodePoint(point);
  }
  return text;
}

/**
 * @param {string} name
 * @param {NpyBytes} bytes
 * @param {string | undefined} encoding
 * @param {Workspace} workspace
 * @returns {SourceTensor | Misfit}
 */
export function describeArray(name, { head, size, locate }, encoding, workspace) {
  const { descr, isFortran, shape, dataStart } = parseHeader(head);
  if (/^.?O/.test(descr)) {
    const advice = 'Save numbers with .astype("float32"), and strings with .astype(str)';
    return { name, shape, problem: `holds pickled Python objects, which embag never opens. ${advice}` };
  }
  const [, order, kind, width] =
    /^([<>|=])(f(?=[248])|[iu](?=[1248])|b(?=1)|[US])((?<=[US])[1-9]\d*|\d)$/.exec(descr) ?? [];
  if (!kind)
    return { name, shape, problem: `holds ${show(descr)}, not plain numbers. Save it with .astype("float32")` };

  const itemBytes = Number(width) * (kind === 'U' ? 4 : 1);
  const total = dataStart + (shape.includes(0) ? 0 : shape.reduce((product, count) => product * count, itemBytes));
  if (size < total) throw truncated(size, total);
  if (size > total) throw malformed(`it goes on after its data, which ends at byte ${total}`);
  const locateData = async () => {
    const { fd, start } = await locate();
    return { fd, start: start + dataStart, isFortran, isBigEndian: order === '>' };
  };

  async function asLabels() {
    checkLimit(itemBytes, LIMITS.lineBytes, `each string of ${show(name)}`, 'bytes');
    const { fd, start } = await locateData();
    const writer = new LabelWriter(workspace);
    while (writer.count < shape[0]) {
      const length = Math.min(Math.ceil(BLOCK_BYTES / itemBytes), shape[0] - writer.count);
      const block = readInto(fd, Buffer.allocUnsafe(length * itemBytes), start + writer.count * itemBytes);
      const item = (/** @type {number} */ i) =>
        stringOf(block.subarray(i * itemBytes, (i + 1) * itemBytes), descr, encoding);
      writer.add(within(`array ${show(name)}`, () => Array.from({ length }, (_, i) => item(i))));
      await workspace.advance();
    }
    return writer.finish();
  }

  if (kind === 'U' || kind === 'S') {
    return { name, shape, problem: 'holds strings', asLabels: shape.length === 1 ? asLabels : undefined };
  }
  if (isFortran && (shape.length > 2 || shape[1] * itemBytes > LIMITS.lineBytes)) {
    return { name, shape, problem: 'is in Fortran order but is no table. Save it with np.ascontiguousarray' };
  }
  const dtype = kind === 'b' ? 'BOOL' : `${kind.toUpperCase()}${8 * itemBytes}`;
  return sourceTensor(name, dtype, shape, locateData);
}

/** The bytes of a whole .npy file. @param {OpenFile} file @returns {NpyBytes} */
export const wholeFile = (file) => ({
  head: readAt(file, 0, HEAD_BYTES),
  size: file.size,
  locate: async () => ({ fd: file.fd, start: 0 }),
});

/** @type {Reader} */
export async function readNpy(file, name, { encoding }, workspace) {
  const array = describeArray(name, wholeFile(file), encoding, workspace);
  if ('problem' in array) throw badInput(`the array ${array.problem}`);
  return sourceOf('npy', [array]);
}
