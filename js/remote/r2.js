// Ranges of an object in Cloudflare's R2, through a Worker's binding.
import { EmbagError, mustBe, show } from '../errors.js';
import { passing } from '../files/retries.js';
import { ioError } from '../files/sources.js';
import { changed } from './reader.js';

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
