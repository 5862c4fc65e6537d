// The formats that are little more than rows of little-endian float32: FAISS's flat index, .fvecs and word2vec's.
import { isAscii, isUtf8 } from 'node:buffer';
import { checkLimit } from '../../arguments.js';
import { inContext, show } from '../../errors.js';
import { checkSize } from '../../files/safetensors.js';
import { checkDim } from '../../tables/formats.js';
import { LabelWriter } from '../convert/labels.js';
import { readAt, readInto } from '../disk.js';
import { LIMITS } from '../limits.js';
import { badInput, showCount, showRow } from '../terminal.js';
import { decode, LINE_FEED, notText, SPACE } from '../text/stretches.js';
import { DIM_BYTES, PIECE_BYTES } from '../work/pieces.js';
import { WORD2VEC_HEADER } from './open.js';
import { sourceOf, sourceTensor } from './source.js';

/** @import { Reader } from './source.js' */
/** @import { Run } from '../work/pieces.js' */

/**
 * The size of the header of each type of flat index. The last is for other metrics than L2 and the dot product, which
 * have an argument.
 */
const FAISS_HEADER_BYTES = new Map([
  ['IxF2', 45],
  ['IxFI', 45],
  ['IxFl', 49],
]);

/** In FAISS's flat index, the rows follow a header. @type {Reader} */
export async function readFaiss(file, name) {
  const head = Buffer.concat([readAt(file, 0, 16)], 16);
  const type = head.toString('latin1', 0, 4);
  const start = FAISS_HEADER_BYTES.get(type);
  if (!start) {
    const advice = 'Save its vectors with numpy.save(path, index.reconstruct_n(0, index.ntotal))';
    throw badInput(`it is a FAISS index of type ${show(type)}, and not a flat one. ${advice}`);
  }
  const [dim, rows] = [checkDim(head.readInt32LE(4)), Number(head.readBigUInt64LE(8))];
  checkSize(file.size, start + 4 * rows * dim);
  return sourceOf('faiss', [sourceTensor(name, 'F32', [rows, dim], () => ({ fd: file.fd, start }))]);
}

/** The format of search benchmarks: each row follows its dim as an int32. @type {Reader} */
export async function readFvecs(file, name) {
  const dim = file.size < DIM_BYTES ? 0 : readAt(file, 0, DIM_BYTES).readInt32LE();
  if (dim < 1) throw badInput('not a valid .fvecs file: it must start with the dim of its rows');
  const rowLength = DIM_BYTES + 4 * checkDim(dim);
  const rows = file.size / rowLength;
  if (rows % 1)
    throw badInput(`not a valid .fvecs file: it is cut short (truncated), or not all of its rows have dim ${dim}`);

  const step = Math.ceil(PIECE_BYTES / rowLength);
  const runs = Array.from({ length: Math.ceil(rows / step) }, (_, i) => {
    const count = Math.min(step, rows - i * step);
    return { start: i * step * rowLength, length: count * rowLength, rows: count };
  });
  return sourceOf('fvecs', [
    sourceTensor(name, 'F32', [rows, dim], () => ({ fd: file.fd, start: 0, runs, prefix: 'dim' })),
  ]);
}

const LONGEST_REST = 100;
const TESTED_BYTES = 128;

const malformed = (/** @type {string} */ problem) => badInput(`not a valid word2vec binary file: ${problem}`);

const labelOfRow = (/** @type {number} */ row) => `the label of ${showRow(row)}`;

/**
 * Whether some bytes read as numbers of the size that vectors have.
 * @param {Buffer} block
 * @param {number} start
 * @param {number} length
 */
function areLikelyValues(block, start, length) {
  for (let at = start; at + 4 <= Math.min(start + length, start + TESTED_BYTES, block.length); at += 4) {
    const size = Math.abs(block.readFloatLE(at));
    if (size !== 0 && !(size > 1e-12 && size < 1e6)) return false;
  }
  return true;
}

/**
 * A space in a word puts the rest of it before the values. They then make sense only from a later space on.
 * @param {Buffer} block
 * @param {number} start of the values, if the word has no space
 * @param {number} rowLength
 */
function findRestOfWord(block, start, rowLength) {
  for (let at = start; at < start + LONGEST_REST && block[at] >= SPACE; at++) {
    if (block[at] !== SPACE || !isUtf8(block.subarray(start, at))) continue;
    if (areLikelyValues(block, start, rowLength)) break;
    if (areLikelyValues(block, at + 1, rowLength)) return block.toString('utf8', start, at);
  }
  return undefined;
}

/**
 * Finds the whole rows at the start of `block`, and moves their labels there, each with its space.
 * @param {Buffer} block
 * @param {number} rowLength
 * @param {number} firstRow
 * @param {number} endRow
 */
function gatherLabels(block, rowLength, firstRow, endRow) {
  let [row, length, labelBytes] = [firstRow, 0, 0];
  for (; row < endRow; row++) {
    let start = length;
    if (block[start] === LINE_FEED) start++;
    let end = start;
    while (end < block.length && block[end] !== SPACE) end++;
    if (end - start > LIMITS.binaryLabelBytes)
      checkLimit(end - start, LIMITS.binaryLabelBytes, labelOfRow(row), 'or more bytes');
    if (end + 1 + rowLength > block.length) break;
    const rest = findRestOfWord(block, end + 1, rowLength);
    if (rest !== undefined) {
      const problem = `${labelOfRow(row)} has a space in it, before ${show(rest)}, and this format ends a word there`;
      throw malformed(`${problem}. Save it as text, or with the spaces replaced`);
    }
    while (start <= end) block[labelBytes++] = block[start++];
    length = end + 1 + rowLength;
  }
  return { rows: row - firstRow, length, labelBytes };
}

/** Decodes labels, and mends those that word2vec cut inside a character. */
class LabelDecoder {
  /** How many labels show that the file is in UTF-8. */
  #wide = 0;
  /** The rows of those that are not. @type {number[]} */
  #broken = [];
  #encoding;

  /** @param {string} encoding */
  constructor(encoding) {
    this.#encoding = encoding;
  }

  /** @param {Buffer} bytes labels that each end with a space @param {number} firstRow */
  decode(bytes, firstRow) {
    const isClean = this.#encoding !== 'utf-8' || isUtf8(bytes);
    const labels = isClean
      ? decode(bytes, this.#encoding).split(' ')
      : bytes
          .toString('latin1')
          .split(' ')
          .map((label, i) => this.#mend(Buffer.from(label, 'latin1'), firstRow + i));
    labels.pop();
    if (isAscii(bytes)) return labels;
    this.#wide += labels.filter((label) => /[^\0-\x7f]/.test(label) && !label.includes('\ufffd')).length;
    return labels;
  }

  /** @param {Buffer} bytes @param {number} row */
  #mend(bytes, row) {
    if (isUtf8(bytes)) return bytes.toString();
    this.#broken.push(row);
    // A stream holds back a character that is not whole.
    return new TextDecoder().decode(bytes, { stream: true });
  }

  /** Where most labels that are not ASCII are broken, the file is in another encoding. @param {string[]} notes */
  finish(notes) {
    const { length, 0: first } = this.#broken;
    if (length > this.#wide) throw inContext(labelOfRow(first), notText(this.#encoding));
    if (length > 0)
      notes.push(`repaired ${showCount(length, 'label')} with a broken character, first ${labelOfRow(first)}`);
  }
}

/** After a line of counts, each row follows its word and a space. @type {Reader} */
export async function readWord2vec(file, name, { encoding }, workspace) {
  const [header, ...counts] = WORD2VEC_HEADER.exec(readAt(file, 0, 64).toString('latin1')) ?? [];
  if (!header) throw malformed('its first line must give the number of rows and their dim');
  if (encoding?.startsWith('utf-16')) throw malformed(`its labels cannot be ${encoding}`);
  const [rows, dim] = [Number(counts[0]), checkDim(Number(counts[1]))];
  /** @param {string} where */
  const cutShort = (where) => malformed(`it is cut short (truncated) ${where} the ${rows} rows of its first line`);
  if (rows * (4 * dim + 1) > file.size) throw cutShort('and cannot hold');

  const labels = new LabelWriter(workspace);
  const buffer = Buffer.allocUnsafeSlow(Math.min(PIECE_BYTES, file.size));
  /** @type {Run[]} */
  const runs = [];
  const decoder = new LabelDecoder(encoding ?? 'utf-8');
  let start = header.length;
  workspace.progress.start('reading', file.size);
  while (labels.count < rows) {
    const block = readInto(file.fd, buffer.subarray(0, file.size - start), start);
    const found = gatherLabels(block, 4 * dim, labels.count, rows);
    labels.add(decoder.decode(block.subarray(0, found.labelBytes), labels.count));
    if (found.rows === 0) throw cutShort(`after ${labels.count} of`);
    runs.push({ start, length: found.length, rows: found.rows });
    start += found.length;
    await workspace.advance(found.length);
  }
  if (!/^\s{0,63}$/.test(readAt(file, start, 64).toString())) {
    throw malformed(`it goes on after the ${rows} rows of its first line`);
  }
  decoder.finish(workspace.notes);

  const tensor = sourceTensor(name, 'F32', [rows, dim], () => ({ fd: file.fd, start: 0, runs, prefix: 'label' }));
  return sourceOf('word2vec-binary', [{ ...tensor, labels: labels.finish() }]);
}
