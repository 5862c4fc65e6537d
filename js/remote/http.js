// Ranges of a file on an HTTP server.
//
// Each reply's version is compared here. Asking the server to, with If-Match, would cost other origins a preflight.
import { allocate } from '../arguments.js';
import { EmbagError, show } from '../errors.js';
import { LENGTH_BYTES, truncated } from '../files/safetensors.js';
import { fetchError, httpError, isPassingStatus, openSource, passing, showUrl, sleep } from '../files/sources.js';
import { changed, wrongLength } from './sources.js';

/** @import { OpenOptions } from '../types/remote.js' */
/** @import { VersionReader } from './sources.js' */
/** @import { Joinable, Task } from './task.js' */

// ---- A file's URL, and the address that it redirects to, which is used for as long as it works

/** A browser's cache can answer with an old version, and lets only one request for a URL run at a time. */
const BROWSER_OPTIONS = /** @type {RequestInit} */ ('isSecureContext' in globalThis ? { cache: 'no-store' } : {});

/** When a new target fails too, so many requests go by way of the URL. */
const PAUSE = 50;

const originOf = (/** @type {string} */ url) => url.split('/', 3).join('/');

/** A page's own address can change, so this is done once. @param {string} url @param {OpenOptions['fetch']} fetch */
export function wholeUrl(url, fetch) {
  try {
    url = new URL(url, globalThis.document?.baseURI ?? globalThis.location?.href).href;
    if (!url.startsWith('file:')) return url;
  } catch {}
  if (fetch) return url;
  const message = `source must be a whole URL of a server, got ${showUrl(url)}. For a file on disk, pass { read }`;
  throw new EmbagError('EMBAG_ARGUMENT', message);
}

export class Address {
  #fetch;
  /** Where the URL led. @type {string | undefined} */
  #target;
  /** Whether the target has failed since it was found. */
  #isDoubted = false;
  /** How many more requests do without the target. */
  #pause = 0;
  /** @type {Joinable} */
  #renewals = new Map();

  /** @param {string} url @param {OpenOptions['fetch']} fetch */
  constructor(url, fetch) {
    this.url = url;
    this.#fetch = fetch;
  }

  /**
   * Gives the reply, and whether it came by way of the URL itself.
   * @param {Task} task
   * @param {string} range
   * @param {boolean} mayUseTarget
   * @returns {Promise<[Response, boolean]>}
   */
  async get(task, range, mayUseTarget) {
    for (let tries = 0; mayUseTarget && this.#pause-- <= 0; tries++) {
      if (this.#isDoubted) await task.join(this.#renewals, 0, this.#renew);
      const target = this.#target;
      if (!target) break;
      // To a page, an expired address can look like a failure of the network.
      const response = await this.#send(target, task, range).catch(() => undefined);
      if (response?.ok) return [response, false];
      const { aborted, reason } = task.signal;
      if (target === this.#target && (!aborted || reason?.retryable)) this.#isDoubted = true;
      if (aborted) throw reason;
      if (response && isPassingStatus(response.status)) return [response, false];
      task.dropReplies();
      if (tries > 0) this.#pause = PAUSE;
    }
    return [await this.#resolve(task, range), true];
  }

  /** It asks for no range, since the address could be signed for that range alone. @param {Task} task */
  #renew = (task) => task.timed((attempt) => this.#resolve(attempt, undefined).then(() => attempt.dropReplies()));

  /** @param {Task} task @param {string | undefined} range */
  async #resolve(task, range) {
    const response = await this.#send(this.url, task, range);
    this.#target = response.ok && response.redirected ? response.url : undefined;
    this.#isDoubted = false;
    return response;
  }

  /**
   * Makes one request.
   * @param {string} url
   * @param {Task} task
   * @param {string | undefined} range
   */
  async #send(url, { signal }, range) {
    // The caller's fetch may add credentials, which a redirect does not carry to another origin.
    const own = originOf(url) === originOf(this.url) && this.#fetch;
    // Only Bun and workerd need telling. Node names the encoding again, which would break a signature of the headers.
    const headers = { ...(range && { range }), ...(!own && { 'accept-encoding': 'identity' }) };
    return (own || fetch)(url, { ...BROWSER_OPTIONS, headers, signal });
  }
}

// ---- Reading one version

const OK = 200;
const PARTIAL_CONTENT = 206;
const RANGE_NOT_SATISFIABLE = 416;
const SECOND = 1000;
/** A slow link is not a stalled one, so each so many bytes earn a request its timeout again. */
const PROGRESS_BYTES = 1 << 16;
const COMPARED_BYTES = 32;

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

/**
 * Fills `into` from a body, as far as that goes, and gives how far.
 * @param {Response} response
 * @param {Uint8Array} into
 * @param {Task} attempt
 */
async function readBody(response, into, attempt) {
  const body = await openSource(response, undefined);
  try {
    let filled = 0;
    for (let count = 1; count > 0 && filled < into.length; filled += count) {
      count = await body.read(into.subarray(filled));
      if ((filled % PROGRESS_BYTES) + count >= PROGRESS_BYTES) attempt.restartTimer?.();
    }
    return filled;
  } finally {
    body.close();
  }
}

/** @implements {VersionReader} */
export class HttpReader {
  isStale = false;
  seenAt = 0;
  /** @type {number | undefined} */
  size;
  /** @type {string | undefined} */
  #version;
  #isTooFresh = false;
  #address;
  #immutable;

  /** @param {Address} address @param {boolean} immutable */
  constructor(address, immutable) {
    this.#address = address;
    this.#immutable = immutable;
  }

  /** @type {VersionReader['read']} */
  async read(offset, length, task, isCheck) {
    const bytes = await this.#readWhole(offset, length, task, isCheck);
    if (!this.#isTooFresh) return bytes;

    // Once that second is over, no later file can have the same version.
    const fresh = this.#version;
    await sleep(SECOND, task.signal);
    this.#version = this.size = undefined;
    const again = await this.#readWhole(offset, length, task, true);
    if (this.#version !== fresh && this.#isTooFresh) throw changed('it is still being written');
    this.#isTooFresh = false;
    return again;
  }

  /** Some caches shift the bytes of a range, and still label it as the one that was asked for. @param {Task} task */
  async checkRanges(task) {
    const start = String.fromCharCode(...(await this.read(0, COMPARED_BYTES, task)));
    const header = String.fromCharCode(...(await this.read(LENGTH_BYTES, COMPARED_BYTES - LENGTH_BYTES, task)));
    // A header follows a length whose last bytes are zeros.
    const found = start.indexOf('\0\0{"');
    if (header !== start.slice(LENGTH_BYTES) || (found >= 0 && found + 2 !== LENGTH_BYTES)) {
      throw this.#unfit('shifts ranges by some bytes. Change the host, or use load');
    }
  }

  /** A server may send less than was asked for. @type {VersionReader['read']} */
  async #readWhole(offset, length, task, isCheck = false) {
    const wanted = () => Math.min(length, (this.size ?? Infinity) - offset);
    // One byte more shows a reply that is too long, without taking it all in.
    const bytes = allocate(Uint8Array, Math.max(wanted(), 0) + 1);
    let filled = 0;
    for (let count = 1; count > 0 && filled < wanted(); filled += count) {
      const into = bytes.subarray(filled, wanted() + 1);
      count = await task.request((attempt) => this.#request(offset + filled, into, attempt, isCheck));
    }
    return bytes.subarray(0, filled);
  }

  /**
   * Reads one range into a buffer, and checks the reply.
   * @param {number} offset
   * @param {Uint8Array} into
   * @param {Task} task
   * @param {boolean} isCheck
   */
  async #request(offset, into, task, isCheck) {
    const now = Date.now();
    const length = into.length - 1;
    try {
      const [response, isDirect] = await this.#address.get(task, `bytes=${offset}-${offset + length - 1}`, !isCheck);
      const promised = this.#checkReply(response, offset, length);
      const most = promised ?? length;
      const count = await readBody(response, into.subarray(0, most + 1), task);
      if (count > most) throw wrongLength(count, offset, most);
      if (count < (promised ?? 0)) throw passing(wrongLength(count, offset, most));
      if (isDirect) this.seenAt = now;
      return count;
    } catch (cause) {
      throw cause instanceof EmbagError ? cause : fetchError(this.#address.url, cause);
    }
  }

  /**
   * Throws unless the reply is the start of that range of the same version, and returns the length that its body must
   * have. That is unknown where CORS hides Content-Range.
   * @param {Response} response
   * @param {number} offset
   * @param {number} length
   */
  #checkReply(response, offset, length) {
    const { status, headers } = response;
    if (status === RANGE_NOT_SATISFIABLE && offset > 0) throw this.#changed('it is too short (truncated)');
    const isEmpty = status === RANGE_NOT_SATISFIABLE || (status === OK && headers.get('content-length') === '0');
    if (isEmpty && offset === 0) throw truncated(0, length);
    if (!response.ok) throw httpError(response);
    if (status !== PARTIAL_CONTENT) {
      const advice = headers.get('content-type')?.includes('html')
        ? 'It sent an HTML page. Check the address'
        : 'Turn on ranges and turn off compression, or use load';
      throw this.#unfit(`ignored the Range header, answering HTTP ${status} in place of 206. ${advice}`, status);
    }
    const encoding = headers.get('content-encoding') ?? 'identity';
    if (encoding !== 'identity') {
      throw this.#unfit(`compressed a range with ${show(encoding)}. Turn off compression, or use load`);
    }

    if (!this.#immutable) this.#checkVersion(headers);
    const range = headers.get('content-range');
    if (range === null) return undefined;
    const [, first, last, size] = (/^bytes (\d+)-(\d+)\/(?:(\d+)|\*)$/i.exec(range) ?? []).map(Number);
    this.size ??= size || undefined;
    if (size && size !== this.size) throw this.#changed(`it had ${this.size} bytes and has ${size}`);
    if (first === offset && last >= first && last < offset + length) return last + 1 - first;
    throw this.#unfit(`answered a request for bytes ${offset}-${offset + length - 1} with ${show(range)}`);
  }

  /** @param {Headers} headers */
  #checkVersion(headers) {
    const version = headers.get('etag')?.replace(/^W\//, '') || headers.get('last-modified');
    const advice = 'If the file never changes, pass immutable: true';
    if (!version) {
      throw this.#unfit(
        'sent neither ETag nor Last-Modified, so a new version would go unnoticed. ' +
          `Send one; for another origin, name ETag in Access-Control-Expose-Headers. ${advice}`,
      );
    }
    if (!this.#version) [this.#version, this.#isTooFresh] = [version, isTooFresh(headers)];
    if (version !== this.#version) {
      throw this.#changed(`its version was ${show(this.#version)} and is ${show(version)}. ${advice}`);
    }
  }

  /** @param {string} evidence */
  #changed(evidence) {
    this.isStale = true;
    return changed(evidence);
  }

  /** @param {string} problem */
  #unfit(problem, status = PARTIAL_CONTENT) {
    return new EmbagError('EMBAG_HTTP', `the server of ${showUrl(this.#address.url)} ${problem}`, { status });
  }
}
