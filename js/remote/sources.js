// What every source of `open` gives, a reader of one version of a file, and the sources that are not HTTP.
import { asBytes } from '../arguments.js';
import { EmbagError, mustBe, show } from '../errors.js';
import { ioError, passing } from '../files/sources.js';

/** @import { RangeReader } from '../types/remote.js' */
/** @import { Task } from './task.js' */

/**
 * @typedef {object} VersionReader
 * @property {(offset: number, length: number, task: Task, isCheck?: boolean) => Promise<Uint8Array>} read gives bytes
 *   of the version that its first read saw, or throws. They are fewer than were asked for only at the file's end. With
 *   `isCheck`, it takes no short cut that an old version could still answer
 * @property {boolean} isStale whether that version may be gone
 * @property {number} seenAt when a read last began that showed the version to be the current one
 * @property {number} [size] of the file, once it is known
 * @property {(task: Task) => Promise<void>} [checkRanges] throws if the source's ranges are not what they claim to be
 */

/** Gives a new reader, of whichever version is there now. @typedef {() => VersionReader} NewReader */

/** @param {string} evidence */
export const changed = (evidence) =>
  new EmbagError('EMBAG_CHANGED', `the file has changed since it was opened: ${evidence}. Try again`);

/**
 * The error for a reply of `count` bytes where `length` were asked for.
 * @param {number} count
 * @param {number} offset
 * @param {number} length
 */
export function wrongLength(count, offset, length) {
  const problem = count < length ? `short (truncated): it has ${count}` : 'too long: it has more';
  return new EmbagError('EMBAG_IO', `the reply for ${length} bytes from offset ${offset} is ${problem}`);
}

// ---- A caller's own `read`

/**
 * A caller's `read` reports a change by throwing, and may then go on to the new version. So any failure of it that is
 * not retryable, even in a call that has been aborted, ends every reader made before.
 * @param {RangeReader} own
 * @param {number} [size]
 * @returns {NewReader}
 */
export function ownSource(own, size) {
  let failures = 0;

  /** @param {number} offset @param {number} length */
  async function readOwn(offset, length) {
    let result;
    try {
      result = await own.read(offset, length);
    } catch (/** @type {any} */ cause) {
      const error = cause instanceof EmbagError ? cause : ioError(`read(${offset}, ${length}) failed`, cause);
      if (cause?.retryable === true) throw passing(error, cause.retryAfter);
      failures++;
      throw error;
    }
    const bytes = asBytes(result);
    if (!bytes) throw mustBe('the result of read', 'a Uint8Array or an ArrayBuffer', result);
    if (bytes.length > length) throw wrongLength(bytes.length, offset, length);
    // A copy, since `read` may reuse its buffer.
    return new Uint8Array(bytes);
  }

  return () => {
    const failuresBefore = failures;
    return {
      size,
      seenAt: 0,
      get isStale() {
        return failures > failuresBefore;
      },
      read(offset, length, task) {
        return task.request(async () => {
          const now = Date.now();
          const bytes = await readOwn(offset, length);
          if (this.isStale) throw changed('another read failed');
          this.seenAt = now;
          return bytes;
        });
      },
    };
  };
}

// ---- An object in Cloudflare's R2, through a Worker's binding

/** R2's codes for an internal error and for being unavailable. workerd itself marks a lost connection as retryable. */
const PASSING = /\((10001|10043)\)/;

/** @type {typeof import('../types/remote.js').r2Reader} */
export function r2Reader(bucket, key) {
  if (typeof bucket?.get !== 'function') throw mustBe('bucket', 'an R2 binding, such as env.BUCKET', bucket);
  if (typeof key !== 'string') throw mustBe('key', 'a string', key);
  /** Of the version that is being read. @type {string | undefined} */
  let etag;

  /** @param {number} offset @param {number} length */
  async function read(offset, length) {
    const onlyIf = etag ? { etagMatches: etag } : undefined;
    const object = await bucket.get(key, { range: { offset, length }, onlyIf });
    etag ??= object?.etag;
    if (object?.arrayBuffer && object.etag === etag) return object.arrayBuffer();
    // The file is opened again after this error, so the next read may take whichever version it finds.
    etag = undefined;
    if (object) throw changed('the object has been replaced');
    throw new EmbagError('EMBAG_IO', `the bucket has no object ${show(key)}`);
  }

  /** @param {any} error */
  const mark = (error) => (PASSING.test(error?.message) ? passing(ioError('R2 failed', error)) : error);

  return { read: (offset, length) => read(offset, length).catch((error) => Promise.reject(mark(error))) };
}
