// Labels on their way to the output: a JSON list on disk, which may become integers, and then an index in wasm memory.
import '../../index.js';
import { isUtf8 } from 'node:buffer';
import { bytesOf, checkLimit } from '../../arguments.js';
import { Labels, labelsSize, MAX_LABEL_BYTES, MAX_LABELS } from '../../tables/labels.js';
import { heap } from '../../wasm/heap.js';
import { append, BLOCK_BYTES, blocksOf } from '../disk.js';
import { sourceTensor } from '../formats/source.js';
import { badInput, showRow } from '../terminal.js';
import { elementBytes, elementsOf, piecesOf, readPiece } from '../work/pieces.js';

/** @import { FoundLabels, SourceTensor } from '../formats/source.js' */
/** @import { Workspace } from '../workspace.js' */

export const BATCH_LABELS = 4096;
/** An integer in its one decimal spelling. */
const INTEGER = /^(0|-?[1-9]\d{0,19})$/;

/**
 * Some labels as they stand in a JSON list. `countsFrom` is n if they are n, n + 1, n + 2…, or else −1.
 * @param {readonly string[]} labels
 */
export function batchOf(labels) {
  const from = Number(labels[0]);
  const countsFrom = labels.every((label, i) => label === String(from + i)) ? from : -1;
  return { json: JSON.stringify(labels).slice(1, -1), count: labels.length, countsFrom };
}

/** Builds the tensor that holds a table's labels, on disk, since they can outgrow memory. */
export class LabelWriter {
  count = 0;
  /** Whether the labels are 0, 1, 2… */
  onlyCount = true;
  #file;

  /** @param {Workspace} workspace */
  constructor(workspace) {
    this.#file = workspace.scratch();
    append(this.#file, Buffer.from('['));
  }

  /** @param {readonly string[]} labels @param {Workspace} workspace */
  static of(labels, workspace) {
    const writer = new LabelWriter(workspace);
    for (let at = 0; at < labels.length; at += BATCH_LABELS) writer.add(labels.slice(at, at + BATCH_LABELS));
    return writer;
  }

  /** @param {readonly string[]} labels */
  add(labels) {
    this.addBatch(batchOf(labels));
  }

  /** @param {ReturnType<typeof batchOf>} batch */
  addBatch({ json, count, countsFrom }) {
    if (count === 0) return;
    this.onlyCount &&= countsFrom === this.count;
    append(this.#file, Buffer.from(this.count > 0 ? `,${json}` : json));
    this.count += count;
    checkLimit(this.count, MAX_LABELS, 'the table', 'or more labels');
    checkLimit(this.#file.size + ']'.length, MAX_LABEL_BYTES, 'the text of the labels', 'or more bytes');
  }

  /** @returns {SourceTensor} */
  finish() {
    append(this.#file, Buffer.from(']'));
    const { fd, size } = this.#file;
    return { name: 'labels', dtype: 'U8', shape: [size], start: 0, byteLength: size, locate: () => ({ fd, start: 0 }) };
  }
}

/**
 * The entries of a JSON list of integers in quotes, a block at a time. Other labels come out garbled, but never as
 * integers.
 * @param {SourceTensor} json
 */
export async function* entriesOfList({ locate, byteLength }) {
  const { fd, start } = await locate();
  const unquote = (/** @type {string} */ entry) => /^[\s[]*"(.*)"[\s\]]*$/.exec(entry)?.[1] ?? '';
  let rest = '';
  for (const block of blocksOf({ fd, size: start + byteLength }, start)) {
    const entries = (rest + block.toString('latin1')).split(',');
    rest = String(entries.pop()).slice(0, BLOCK_BYTES);
    yield entries.map(unquote);
  }
  yield [unquote(rest)];
}

/**
 * The labels as an I64 or U64 tensor, or else why they cannot be one.
 * @param {SourceTensor} json
 * @param {number} rows
 * @param {Uint8Array | undefined} forgotten a byte for each id. Such a label becomes 0
 * @param {Workspace} workspace
 * @returns {Promise<SourceTensor | { problem: string }>}
 */
export async function toIntegers(json, rows, forgotten, workspace) {
  const file = workspace.scratch();
  let [row, least, most] = [0, 0n, 0n];
  for await (const entries of entriesOfList(json)) {
    // The two types have the same bits for any integer that they can hold.
    const integers = new BigInt64Array(entries.length);
    for (let i = 0; i < entries.length; i++, row++) {
      if (forgotten?.[row]) continue;
      if (!INTEGER.test(entries[i])) return { problem: `that of ${showRow(row)} is not a plain 64-bit integer` };
      const integer = BigInt(entries[i]);
      if (integer < least) least = integer;
      if (integer > most) most = integer;
      integers[i] = integer;
    }
    append(file, integers);
    await workspace.advance();
  }
  if (row !== rows) return { problem: `they are not ${rows} integers` };
  const dtype = least >= -(2n ** 63n) && most < 2n ** 63n ? 'I64' : least >= 0n && most < 2n ** 64n && 'U64';
  if (!dtype) return { problem: 'neither I64 nor U64 holds them all' };
  return sourceTensor('labels', dtype, [rows], () => ({ fd: file.fd, start: 0 }));
}

/**
 * Labels with no index yet. They are read straight into their block, since `Labels.from` would need a second copy.
 * @param {FoundLabels} found
 * @param {number} count
 * @param {Workspace} workspace
 */
export async function loadLabels({ tensor, isJson }, count, workspace) {
  checkLimit(count, MAX_LABELS, 'the table', 'rows with labels');
  const form = isJson ? 'U8' : tensor.dtype === 'U64' ? 'U64' : 'I64';
  const keyBytes = isJson ? tensor.byteLength : 8 * count;
  const [block] = heap.allocate([labelsSize(count, keyBytes)]);
  const labels = new Labels({ form, count, keyBytes, base: count }, block);
  labels.parts.forgotten.fill(0);
  const into = labels.parts.labels;
  for (const piece of piecesOf(tensor, await tensor.locate())) {
    const bytes = readPiece(piece);
    const isNarrow = tensor.dtype !== form;
    const stored = isNarrow ? bytesOf(BigInt64Array.from(elementsOf(bytes, tensor.dtype), BigInt)) : bytes;
    into.set(stored, piece.firstRow * elementBytes(form));
    await workspace.advance();
  }
  // Indexing checks all else, but decodes nothing.
  if (isJson && !isUtf8(into)) throw badInput('labels must be JSON in UTF-8');
  return labels;
}

/**
 * @param {Labels} labels from `loadLabels`
 * @param {Uint8Array | undefined} forgotten a byte for each id
 * @param {boolean} areBlank whether the forgotten labels are written as "" or 0 already
 */
export function indexLabels(labels, forgotten, areBlank) {
  if (forgotten && areBlank) labels.parts.forgotten.set(forgotten);
  else if (forgotten) labels.forget(Int32Array.from(forgotten.keys()).filter((id) => forgotten[id]));
  return labels.forFile();
}
