// A file's URL, and the address that it redirects to, which is used for as long as it works.
import { EmbagError } from '../errors.js';
import { isPassingStatus, showUrl } from '../files/sources.js';

/** @import { OpenOptions } from '../types/remote.js' */
/** @import { Joinable, Task } from './task.js' */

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
  throw new EmbagError(
    'EMBAG_ARGUMENT',
    `source must be a whole URL of a server, got ${showUrl(url)}. For a file on disk, pass { read }`,
  );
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

  /** @param {string} url @param {Task} task @param {string | undefined} range */
  async #send(url, { signal }, range) {
    // The caller's fetch may add credentials, which a redirect does not carry to another origin.
    const own = originOf(url) === originOf(this.url) && this.#fetch;
    // Only Bun and workerd need telling. Node names the encoding again, which would break a signature of the headers.
    const headers = { ...(range && { range }), ...(!own && { 'accept-encoding': 'identity' }) };
    return (own || fetch)(url, { ...BROWSER_OPTIONS, headers, signal });
  }
}
