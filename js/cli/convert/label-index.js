// Reads a table's labels into wasm memory, and makes the index that the output holds beside them.
import { isUtf8 } from 'node:buffer';
import { checkLimit } from '../../arguments.js';
import { EmbagError } from '../../errors.js';
import { measureTensor } from '../../models/contents.js';
import { Labels, labelsSize, MAX_LABELS } from '../../tables/labels.js';
import { heap } from '../../wasm/heap.js';
import { bytesOf, readInto } from '../disk.js';
import { piecesOf, readPiece } from '../work/pieces.js';
// This gives the table kernels their code.
import '../../index.js';

/** @import { FoundLabels, SourceTensor } from '../formats/source.js' */
/** @import { Workspace } from '../workspace.js' */

/** @param {SourceTensor} tensor @param {Uint8Array} into @param {Workspace} workspace */
async function readIntegers(tensor, into, workspace) {
  const { type } = measureTensor(tensor.name, tensor);
  for (const piece of piecesOf(tensor, await tensor.locate())) {
    let bytes = readPiece(piece);
    if (type.BYTES_PER_ELEMENT < 8) {
      const narrow = new type(new Uint8Array(bytes).buffer);
      const wide = new BigInt64Array(narrow.length);
      for (let i = 0; i < wide.length; i++) wide[i] = BigInt(narrow[i]);
      bytes = /** @type {Buffer<ArrayBuffer>} */ (bytesOf(wide));
    }
    into.set(bytes, 8 * piece.firstRow);
    await workspace.advance(0);
  }
}

/** @param {SourceTensor} tensor @param {Uint8Array} into */
async function readJson(tensor, into) {
  const { fd, start } = await tensor.locate();
  // Indexing checks all else, but decodes nothing.
  if (!isUtf8(readInto(fd, into, start))) throw new EmbagError('EMBAG_FORMAT', 'labels must be JSON in UTF-8');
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
  await (isJson ? readJson : readIntegers)(tensor, labels.parts.labels, workspace);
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
