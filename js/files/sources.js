// Everything that `load` reads from, behind one interface.
import { asBytes } from '../arguments.js';
import { EmbagError, kindOf, mustBe, needGlobal, show, throwIfAborted, unlessAborted } from '../errors.js';
import { truncated } from './safetensors.js';

/** @import { LoadOptions } from '../types/index.js' */

// ---- Trying again after a failure that can pass, which is an error with `retryable: true`

export const DEFAULT_RETRIES = 3;
const FIRST_WAIT_MS = 100;
const LONGEST_BACKOFF_MS = 4000;
/** A server that asks for more time than this is not waited for. */
const LONGEST_WAIT_MS = 60_000;

/** @template {Error} T @param {T} error @param {number} [retryAfter] the ms that the server asked for */
export const passing = (error, retryAfter) => Object.assign(error, { retryable: true, retryAfter });

/** @param {number} ms @param {AbortSignal | undefined} signal */
export function sleep(ms, signal) {
  /** @type {any} */
  let timer;
  const slept = new Promise((wake) => {
    timer = setTimeout(wake, ms);
  });
  return unlessAborted(slept, signal).finally(() => clearTimeout(timer));
}

/** @template T @param {() => Promise<T>} attempt @param {AbortSignal | undefined} signal */
export async function retrying(attempt, signal, retries = DEFAULT_RETRIES) {
  for (let backoff = FIRST_WAIT_MS; ; backoff = Math.min(2 * backoff, LONGEST_BACKOFF_MS)) {
    try {
      return await attempt();
    } catch (/** @type {any} */ error) {
      if (!error?.retryable || retries-- === 0 || error.retryAfter > LONGEST_WAIT_MS) throw error;
      // The jitter keeps clients that failed together from coming back together.
      await sleep(Math.max(error.retryAfter || 0, backoff) + Math.random() * backoff, signal);
    }
  }
}

// ---- Sources

/**
 * @typedef {object} ByteSource
 * @property {number} [size] if it is known for certain
 * @property {(into: Uint8Array) => Promise<number> | number} read gives how much of `into` it filled: 0 at the end
 * @property {() => unknown} close
 */

/**
 * Opens a file if the source names one.
 * @typedef {(source: string | URL) => Promise<ByteSource> | undefined} FileOpener
 */

const SAMPLED_BYTES = 256;
/** Its multiples spread evenly, and fall in step with no row's length. */
const GOLDEN = 0.618034;

/** An address for a message, without the parts that carry secrets. @param {string | URL} url */
export const showUrl = (url) =>
  show(
    String(url)
      .replace(/\/\/[^/]*@/, '//')
      .replace(/[?#].*/s, ''),
  );

/** Whether an HTTP status tells of a failure that can pass. @param {number} status */
export const isPassingStatus = (status) => [408, 429, 500, 502, 503, 504].includes(status);

/** The ms that a reply asks its client to wait, or 0. @param {Headers | undefined} headers */
function askedWait(headers) {
  // It is seconds, or a date.
  const after = headers?.get('retry-after');
  if (after) return Number(after) * 1000 || Date.parse(after) - Date.now() || 0;
  // This lists quotas, as `"name";r=REMAINING;t=SECONDS`. Only those that are used up hold the client back.
  const usedUp = (headers?.get('ratelimit') ?? '').split(',').filter((quota) => !/;\s*r=[1-9]/.test(quota));
  return 1000 * Math.max(0, ...usedUp.map((quota) => Number(/;\s*t=(\d+)/.exec(quota)?.[1] ?? 0)));
}

/** @param {Response} response */
export function httpError({ status, statusText, url, headers }) {
  const words = statusText.replace(/[^\w ]/g, '');
  const message = `the server answered HTTP ${status}${words && ` ${words}`}${url && ` for ${showUrl(url)}`}`;
  const error = new EmbagError('EMBAG_HTTP', message, { status });
  return isPassingStatus(status) ? passing(error, askedWait(headers)) : error;
}

/** @param {string | URL} url @param {unknown} cause */
export const fetchError = (url, cause) => passing(ioError(`could not fetch ${showUrl(url)}`, cause));

/** @param {string} action @param {any} cause */
export function ioError(action, cause) {
  const reason = String(cause?.cause?.message ?? cause?.message ?? cause).replace(/\w+:\/\/\S+/g, 'it');
  return new EmbagError('EMBAG_IO', `${action}: ${show(reason)}`, { cause });
}

/**
 * @param {Uint8Array} first
 * @param {() => Promise<Uint8Array | undefined> | undefined} next gives the next chunk, or nothing at the end
 * @returns {ByteSource['read']}
 */
function chunkReader(first, next) {
  let chunk = first;
  return async (into) => {
    while (chunk.length === 0) {
      const more = await next();
      if (!more) return 0;
      chunk = more;
    }
    const count = Math.min(chunk.length, into.length);
    into.set(chunk.subarray(0, count));
    chunk = chunk.subarray(count);
    return count;
  };
}

/**
 * Other work runs during a load, and may reuse or transfer the buffer. A few of its bytes tell.
 * @param {Uint8Array} bytes
 * @returns {ByteSource}
 */
function fromBytes(bytes) {
  const size = bytes.length;
  function fingerprint() {
    let hash = 0;
    for (let i = 0; i < SAMPLED_BYTES; i++) hash = (hash * 31 + bytes[Math.floor(((i * GOLDEN) % 1) * size)]) | 0;
    return hash;
  }
  const before = fingerprint();
  function end() {
    if (fingerprint() === before) return undefined;
    throw new EmbagError('EMBAG_ARGUMENT', 'source was changed or transferred while it was loading');
  }
  return { size, read: chunkReader(bytes, end), close() {} };
}

/**
 * @param {ReadableStream} stream
 * @param {AbortSignal | undefined} signal
 * @returns {ByteSource}
 */
function fromStream(stream, signal) {
  if (stream.locked) throw new EmbagError('EMBAG_ARGUMENT', 'source has already been read, or is being read');
  const reader = stream.getReader();
  async function next() {
    const { done, value } = await unlessAborted(reader.read(), signal);
    const chunk = asBytes(value);
    if (!done && !chunk) throw mustBe('each chunk of source', 'a Uint8Array', value);
    return chunk;
  }
  // A stream that has failed rejects the cancellation too, with an error that is already on its way.
  return { read: chunkReader(new Uint8Array(0), next), close: () => void reader.cancel().catch(() => {}) };
}

/** @param {unknown} source @returns {source is string | URL} */
export const isUrl = (source) => typeof source === 'string' || kindOf(source) === 'URL';

/** Any realm's, or a test environment's own. @param {any} source @returns {source is Blob} */
export const isBlob = (source) => typeof source?.slice === 'function' && typeof source.size === 'number';

/**
 * Older Blobs, such as jsdom's, can be read only by a FileReader.
 * @param {Blob} blob
 * @param {number} offset
 * @param {number} length
 * @returns {Promise<ArrayBuffer>}
 */
export function readBlob(blob, offset, length) {
  const slice = blob.slice(offset, offset + length);
  if (slice.arrayBuffer) return slice.arrayBuffer();
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(/** @type {ArrayBuffer} */ (reader.result));
    reader.onerror = () => reject(reader.error);
    reader.readAsArrayBuffer(slice);
  });
}

/** For a Blob that gives no stream. @param {Blob} blob @param {AbortSignal | undefined} signal @returns {ByteSource} */
function fromSlices(blob, signal) {
  let offset = 0;
  /** @param {Uint8Array} into */
  async function read(into) {
    const bytes = new Uint8Array(await unlessAborted(readBlob(blob, offset, into.length), signal));
    into.set(bytes);
    offset += bytes.length;
    return bytes.length;
  }
  return { size: blob.size, read, close() {} };
}

/**
 * @param {string | URL} url
 * @param {AbortSignal | undefined} signal
 * @returns {Promise<ByteSource>}
 */
async function fromUrl(url, signal) {
  // Bun 1.3 goes on downloading a body that is cancelled, until its request is aborted. No other fetch is given this
  // signal, since Node's refuses the kind that jsdom makes.
  const request = 'Bun' in globalThis ? new AbortController() : undefined;
  const reply = needGlobal('fetch')(url, { signal: request?.signal ?? signal });
  try {
    const response = reply.catch((cause) => Promise.reject(fetchError(url, cause)));
    const body = await openSource(response, signal);
    return { read: body.read, close: () => (request ? request.abort() : body.close()) };
  } catch (error) {
    request?.abort();
    throw error;
  }
}

/**
 * @param {any} source
 * @param {AbortSignal | undefined} signal
 * @param {FileOpener} [openFile]
 * @returns {Promise<ByteSource>}
 */
export async function openSource(source, signal, openFile) {
  if (isUrl(source)) return openFile?.(source) ?? retrying(() => fromUrl(source, signal), signal);
  if (typeof source?.then === 'function') {
    const failed = (/** @type {unknown} */ cause) =>
      Promise.reject(cause instanceof EmbagError ? cause : ioError('the promise given as source was rejected', cause));
    return openSource(await unlessAborted(source, signal).catch(failed), signal, openFile);
  }

  const bytes = asBytes(source);
  if (bytes) return fromBytes(bytes);
  const stream = typeof source?.stream === 'function' ? source.stream() : source;
  if (typeof stream?.getReader === 'function') return { ...fromStream(stream, signal), size: source.size };
  if (isBlob(source)) return fromSlices(source, signal);
  if (typeof source?.ok !== 'boolean') {
    throw mustBe('source', 'a URL, a Response, a Blob, a ReadableStream, an ArrayBuffer or a Uint8Array', source);
  }
  const body = await openSource(source.body ?? new Uint8Array(0), signal);
  if (source.ok) return body;
  body.close();
  throw httpError(source);
}

// ---- Reading one in order, while minding the signal, reporting progress and letting other work run

/** Rows are read, then checked or packed, this many bytes at a time. Each read of a file waits for another thread. */
export const PIECE_BYTES = 8 << 20;
const TURN_MS = 10;
/** A turn also ends after this many bytes, so that a loop of short loads lets other work run too. */
const TURN_BYTES = 4 * PIECE_BYTES;

let bytesThisTurn = 0;

/** Resolves once timers, input and painting have had their turn. A hidden page delays a timer by a second or more. */
export function nextTask() {
  return new Promise((resume) => {
    if (typeof MessageChannel !== 'function') return void setTimeout(resume);
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => resume(port1.close());
    port2.postMessage(0);
  });
}

/** Work on data that is at hand never has to wait, so it must stop on purpose now and then to let other work run. */
export class Turn {
  #start = Date.now();

  get isOver() {
    return Math.abs(Date.now() - this.#start) >= TURN_MS;
  }

  async next() {
    await nextTask();
    this.#start = Date.now();
  }
}

export class Reader {
  #source;
  #options;
  #turn = new Turn();
  loaded = 0;
  /** 0 until the header is read. */
  total = 0;

  /** @param {ByteSource} source @param {LoadOptions} options */
  constructor(source, options) {
    this.#source = source;
    this.#options = options;
  }

  /** Fills `into`, or as much of it as the source has left. @param {Uint8Array} into */
  async readSome(into) {
    let filled = 0;
    while (filled < into.length) {
      const count = await this.#readOnce(into.subarray(filled, filled + PIECE_BYTES));
      if (count === 0) break;
      filled += count;
      this.loaded += count;
      bytesThisTurn += count;
      if (this.loaded <= this.total) this.report();
    }
    return into.subarray(0, filled);
  }

  /** @param {ArrayBufferView} into */
  async read({ buffer, byteOffset, byteLength }) {
    const { length } = await this.readSome(new Uint8Array(buffer, byteOffset, byteLength));
    if (length < byteLength) throw truncated(this.loaded, this.total);
  }

  report() {
    this.#options.onProgress?.({ loaded: this.loaded, total: this.total });
  }

  /** @param {Uint8Array} into */
  async #readOnce(into) {
    if (bytesThisTurn >= TURN_BYTES || this.#turn.isOver) {
      bytesThisTurn = 0;
      await this.#turn.next();
    }
    throwIfAborted(this.#options.signal);
    try {
      return await this.#source.read(into);
    } catch (error) {
      if (error instanceof EmbagError) throw error;
      throw ioError(`the file was cut short (truncated) after ${this.loaded} of ${this.total || 'its'} bytes`, error);
    }
  }
}
