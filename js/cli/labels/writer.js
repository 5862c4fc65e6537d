// Labels on their way to the output.
import { checkLimit } from '../../arguments.js';
import { MAX_LABEL_BYTES, MAX_LABELS } from '../../tables/labels.js';
import { append } from '../disk.js';

/** @import { SourceTensor } from '../formats/source.js' */
/** @import { Workspace } from '../workspace.js' */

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
