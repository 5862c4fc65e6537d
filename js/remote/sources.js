// Everything that `open` reads from.
import { asBytes } from '../arguments.js';
import { EmbagError, kindOf, mustBe } from '../errors.js';
import { ioError, isBlob, readBlob } from '../files/sources.js';
import { httpSource } from './http.js';
import { changed, wrongLength } from './reader.js';

/** @import { OpenOptions, RangeReader } from '../types/remote.js' */
/** @import { Source } from './reader.js' */

/**
 * A caller's `read` reports a change by throwing, and may then go on to the new version. So any failure of it, even
 * in a call that has been aborted, ends every reader made before.
 * @param {RangeReader} own
 * @param {number} [size]
 * @returns {Source}
 */
function ownSource(own, size) {
  let failures = 0;

  /** @param {number} offset @param {number} length */
  async function readOwn(offset, length) {
    try {
      return await own.read(offset, length);
    } catch (cause) {
      failures++;
      throw cause instanceof EmbagError ? cause : ioError(`read(${offset}, ${length}) failed`, cause);
    }
  }

  return () => {
    const failuresBefore = failures;
    return {
      size,
      get isStale() {
        return failures > failuresBefore;
      },
      async read(offset, length) {
        const result = await readOwn(offset, length);
        if (this.isStale) throw changed('another read of it threw');
        const bytes = asBytes(result);
        if (!bytes) throw mustBe('the result of read', 'a Uint8Array or an ArrayBuffer', result);
        if (bytes.length > length) throw wrongLength(bytes.length, offset, length);
        return bytes;
      },
    };
  };
}

/**
 * @param {any} source
 * @param {OpenOptions['fetch']} fetch
 * @returns {Source}
 */
export function sourceOf(source, fetch) {
  if (fetch !== undefined && typeof fetch !== 'function') throw mustBe('fetch', 'a function', fetch, 'EMBAG_OPTION');
  if (typeof source === 'string' || kindOf(source) === 'URL') return httpSource(String(source), fetch);
  if (fetch) throw new EmbagError('EMBAG_OPTION', 'the fetch option needs a URL as source');
  if (typeof source?.read === 'function') return ownSource(source);
  if (!isBlob(source)) {
    throw mustBe('source', 'a URL, a Blob or an object with read(offset, length)', source);
  }
  // A File throws once it has changed on disk.
  return ownSource({ read: (offset, length) => readBlob(source, offset, length) }, source.size);
}
