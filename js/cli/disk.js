// Reading and writing files by position, which any thread can do with the same descriptor.
import { readSync, writeSync } from 'node:fs';
import { bytesOf } from '../arguments.js';
import { EmbagError } from '../errors.js';
import { truncated } from '../files/safetensors.js';

/** A scratch file has no `path`. @typedef {{ fd: number, size: number, path?: string }} OpenFile */

export const BLOCK_BYTES = 1 << 20;

/** A path for a message: whole, since its end matters most. @param {string} path */
export const showPath = (path) => JSON.stringify(path);

/**
 * Words a refusal by the system. Any other error is left as it is.
 * @param {string} attempt such as "open it"
 * @param {unknown} cause
 */
export function systemError(attempt, cause) {
  const { errno, code, message } = /** @type {NodeJS.ErrnoException} */ (cause);
  if (errno === undefined) return cause;
  // As in "ENOENT: no such file or directory, open 'x'".
  const [, reason = code] = /^\w+: ([^,]+)/.exec(message) ?? [];
  return new EmbagError('EMBAG_IO', `could not ${attempt}: ${reason}`, { cause });
}

/**
 * @template T
 * @param {string} attempt
 * @param {() => T} action
 */
export function trying(attempt, action) {
  try {
    return action();
  } catch (cause) {
    throw systemError(attempt, cause);
  }
}

/**
 * Fills `into`.
 * @template {Uint8Array} T
 * @param {number} fd
 * @param {T} into
 * @param {number} position
 */
export function readInto(fd, into, position) {
  for (let done = 0; done < into.length; ) {
    const length = Math.min(into.length - done, 2 ** 30);
    const count = trying('read', () => readSync(fd, into, done, length, position + done));
    if (count === 0) throw truncated(position + done, position + into.length);
    done += count;
  }
  return into;
}

/**
 * Up to `length` bytes: fewer only at the file's end.
 * @param {OpenFile} file
 * @param {number} position
 * @param {number} length
 */
export const readAt = ({ fd, size }, position, length) =>
  readInto(fd, Buffer.allocUnsafeSlow(Math.max(0, Math.min(length, size - position))), position);

/** A stretch of a file, a block at a time. Each is valid until the next is taken. @param {OpenFile} file */
export function* blocksOf(file, start = 0, end = file.size) {
  const block = Buffer.allocUnsafeSlow(Math.min(BLOCK_BYTES, end - start));
  for (let at = start; at < end; at += BLOCK_BYTES) yield readInto(file.fd, block.subarray(0, end - at), at);
}

/**
 * Writes all of the view's bytes.
 * @param {number} fd
 * @param {ArrayBufferView} view
 * @param {number} position
 */
export function writeAt(fd, view, position) {
  const bytes = bytesOf(view);
  for (let done = 0; done < bytes.length; ) {
    done += trying("write to the output's disk", () =>
      writeSync(fd, bytes, done, bytes.length - done, position + done),
    );
  }
}

/** @param {OpenFile} file @param {ArrayBufferView} view */
export function append(file, view) {
  writeAt(file.fd, view, file.size);
  file.size += view.byteLength;
}
