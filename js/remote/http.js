// Ranges of a file on an HTTP server.
//
// Each reply's version is compared here. Asking the server to, with If-Match, would cost other origins a preflight.
import { allocate } from '../arguments.js';
import { EmbagError, show } from '../errors.js';
import { truncated } from '../files/safetensors.js';
import { httpError, ioError, openSource, showUrl } from '../files/sources.js';
import { changed, wrongLength } from './reader.js';

/** @import { OpenOptions } from '../types/remote.js' */
/** @import { Reader, Source } from './reader.js' */

/** @typedef {(range: string, signal: AbortSignal) => PromiseLike<Response>} FetchRange */

const OK = 200;
const PARTIAL_CONTENT = 206;
const RANGE_NOT_SATISFIABLE = 416;
const SECOND = 1000;
/** A browser's cache can answer with an old version, and lets only one request for a URL run at a time. */
const BROWSER_OPTIONS = /** @type {RequestInit} */ ('isSecureContext' in globalThis ? { cache: 'no-store' } : {});

/**
 * Whether the file was written this second and its version counts whole seconds, as Last-Modified and nginx's ETag
 * do. Its replacement could then pass for it.
 * @param {Headers} headers
 */
function isTooFresh(headers) {
  const modified = Date.parse(headers.get('last-modified') ?? '');
  const now = Date.parse(headers.get('date') ?? '') || Date.now();
  const countsSeconds = headers.get('etag')?.includes(`"${(modified / SECOND).toString(16)}-`) ?? true;
  return countsSeconds && Math.abs(now - modified) < SECOND;
}

/** Up to `limit` bytes of a body. @param {Response} response @param {number} limit */
async function readBody(response, limit) {
  const bytes = allocate(Uint8Array, limit);
  const body = await openSource(response, undefined);
  try {
    let filled = 0;
    for (let count = 1; count > 0 && filled < limit; filled += count) count = await body.read(bytes.subarray(filled));
    return bytes.subarray(0, filled);
  } finally {
    body.close();
  }
}

/** @implements {Reader} */
class HttpReader {
  isStale = false;
  /** @type {number | undefined} */
  size;
  /** @type {string | undefined} */
  #version;
  #url;
  #fetchRange;

  /** @param {string} url @param {FetchRange} fetchRange */
  constructor(url, fetchRange) {
    this.#url = url;
    this.#fetchRange = fetchRange;
  }

  /** @type {Reader['read']} */
  async read(offset, length, signal) {
    const wanted = Math.min(length, (this.size ?? Infinity) - offset);
    if (wanted <= 0) return new Uint8Array(0);
    const reply = await this.#request(offset, wanted, signal);
    if (offset > 0 || !isTooFresh(reply.headers)) return reply.bytes;

    // Once that second is over, no later file can have the same version.
    const fresh = this.#version;
    await new Promise((resolve) => setTimeout(resolve, SECOND));
    this.#version = this.size = undefined;
    const { headers, bytes } = await this.#request(offset, wanted, signal);
    if (this.#version !== fresh && isTooFresh(headers)) throw changed('it is still being written');
    return bytes;
  }

  /** @param {number} offset @param {number} length @param {AbortSignal} signal */
  async #request(offset, length, signal) {
    try {
      const response = await this.#fetchRange(`bytes=${offset}-${offset + length - 1}`, signal);
      const promised = this.#checkReply(response, offset, length);
      const most = promised ?? length;
      // One byte more shows a reply that is too long, without taking it all in.
      const bytes = await readBody(response, most + 1);
      if (bytes.length > most || bytes.length < (promised ?? 0)) throw wrongLength(bytes.length, offset, most);
      return { headers: response.headers, bytes };
    } catch (cause) {
      throw cause instanceof EmbagError ? cause : ioError(`could not fetch ${showUrl(this.#url)}`, cause);
    }
  }

  /**
   * Throws unless the reply is that range of the same version, and returns the length that its body must have. That is
   * unknown where CORS hides Content-Range.
   * @param {Response} response
   * @param {number} offset
   * @param {number} length
   */
  #checkReply(response, offset, length) {
    const { status, headers } = response;
    if (status === RANGE_NOT_SATISFIABLE && offset > 0) throw this.#changed('it is shorter');
    const isEmpty = status === RANGE_NOT_SATISFIABLE || (status === OK && headers.get('content-length') === '0');
    if (isEmpty && offset === 0) throw truncated(0, length);
    if (!response.ok) throw httpError(response);
    if (status !== PARTIAL_CONTENT) {
      const advice = headers.get('content-type')?.includes('html')
        ? 'It sent an HTML page: check the address'
        : 'Turn on ranges and turn off compression for the file, or use load';
      throw this.#unfit(`ignored the Range header, answering HTTP ${status} in place of 206. ${advice}`, status);
    }
    const encoding = headers.get('content-encoding') ?? 'identity';
    if (encoding !== 'identity') {
      throw this.#unfit(`compressed a range with ${show(encoding)}. Turn off compression for the file`);
    }

    const range = headers.get('content-range');
    const [, first, last, total] = /^bytes (\d+)-(\d+)\/(?:(\d+)|\*)$/i.exec(range ?? '') ?? [];
    this.#checkVersion(headers, total === undefined ? undefined : Number(total));
    if (range === null) return undefined;
    const end = Math.min(offset + length, this.size ?? Infinity);
    if (Number(first) === offset && Number(last) === end - 1) return end - offset;
    throw this.#unfit(`answered a request for bytes ${offset}-${end - 1} with ${show(range)}`);
  }

  /** @param {Headers} headers @param {number | undefined} size */
  #checkVersion(headers, size) {
    const version = headers.get('etag')?.replace(/^W\//, '') || headers.get('last-modified');
    if (!version) {
      throw this.#unfit(
        'sent neither ETag nor Last-Modified, so rows of two versions of the file could be mixed. ' +
          'Send one; for another origin, name ETag in Access-Control-Expose-Headers',
      );
    }
    this.#version ??= version;
    this.size ??= size;
    if (version !== this.#version)
      throw this.#changed(`its version was ${show(this.#version)} and is ${show(version)}`);
    if (size !== undefined && size !== this.size) throw this.#changed(`it had ${this.size} bytes and has ${size}`);
  }

  /** @param {string} evidence */
  #changed(evidence) {
    this.isStale = true;
    return changed(evidence);
  }

  /** @param {string} problem */
  #unfit(problem, status = PARTIAL_CONTENT) {
    return new EmbagError('EMBAG_HTTP', `the server of ${showUrl(this.#url)} ${problem}`, { status });
  }
}

/**
 * @param {string} address
 * @param {OpenOptions['fetch']} fetch
 * @returns {Source}
 */
export function httpSource(address, fetch) {
  let url = address;
  try {
    // Once, since a page's own address can change.
    url = new URL(address, globalThis.document?.baseURI ?? globalThis.location?.href).href;
  } catch (cause) {
    const message = `source must be a whole URL, got ${showUrl(address)}. For a file on disk, pass { read }`;
    if (!fetch) throw new EmbagError('EMBAG_ARGUMENT', message, { cause });
  }
  /** @type {FetchRange} */
  const fetchRange = (range, signal) =>
    (fetch ?? globalThis.fetch)(url, { ...BROWSER_OPTIONS, headers: { range, 'accept-encoding': 'identity' }, signal });
  return () => new HttpReader(url, fetchRange);
}
