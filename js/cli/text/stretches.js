// Decodes files of text, and cuts them into stretches for the threads to parse.
import { append, BLOCK_BYTES, blocksOf, readAt } from '../disk.js';
import { LIMITS } from '../limits.js';
import { badInput } from '../terminal.js';

/** @import { OpenFile } from '../disk.js' */
/** @import { Workspace } from '../workspace.js' */

const SEARCH_BYTES = 1 << 14;
export const BYTE_ORDER_MARK = Buffer.from('\ufeff');
export const [LINE_FEED, CARRIAGE_RETURN, SPACE] = [10, 13, 32];

/** @type {Map<string, TextDecoder>} */
const decoders = new Map();

/** @param {string} encoding */
export const notText = (encoding) =>
  badInput(`it is not ${encoding} text. Name its encoding with --encoding, such as latin1 or utf-16le`);

/**
 * @param {Uint8Array} bytes whole characters. A byte-order mark among them is kept
 * @param {string} [encoding]
 */
export function decode(bytes, encoding = 'utf-8') {
  const decoder = decoders.get(encoding) ?? new TextDecoder(encoding, { fatal: true, ignoreBOM: true });
  decoders.set(encoding, decoder);
  try {
    return decoder.decode(bytes);
  } catch {
    throw notText(encoding);
  }
}

/**
 * The text of a whole file, without its byte-order mark.
 * @param {Iterable<Uint8Array>} blocks
 * @param {string} [encoding]
 */
export function* decodeBlocks(blocks, encoding = 'utf-8') {
  const decoder = new TextDecoder(encoding, { fatal: true });
  /** @param {Uint8Array} [block] */
  const next = (block) => {
    try {
      return decoder.decode(block, { stream: block !== undefined });
    } catch {
      throw notText(encoding);
    }
  };
  for (const block of blocks) yield next(block);
  yield next();
}

/**
 * The file, or a copy of it in UTF-8.
 * @param {OpenFile} file
 * @param {string | undefined} encoding
 * @param {Workspace} workspace
 */
export async function inUtf8(file, encoding, workspace) {
  if ((encoding ?? 'utf-8') === 'utf-8') return file;
  const copy = workspace.scratch();
  workspace.progress.start('decoding', file.size);
  for (const text of decodeBlocks(blocksOf(file), encoding)) {
    append(copy, Buffer.from(text));
    await workspace.advance(BLOCK_BYTES);
  }
  return copy;
}

/**
 * Where no good place comes within the length of the longest line, it cuts anywhere.
 * @param {OpenFile} file
 * @param {number} start
 * @param {(bytes: Buffer) => number} findLast a byte that may end a stretch, or −1
 */
export function* stretchesOf(file, start, findLast) {
  while (start < file.size) {
    let end = start + BLOCK_BYTES;
    for (let found = 0; !found && end < Math.min(file.size, start + BLOCK_BYTES + LIMITS.lineBytes + 1); ) {
      found = findLast(readAt(file, end, SEARCH_BYTES)) + 1;
      end += found || SEARCH_BYTES;
    }
    yield { start, end: Math.min(end, file.size) };
    start = end;
  }
}
