/** @import { ErrorCode, ErrorDetails } from './types/index.js' */

/** The one error class of the package. `code` is stable; the message is for people. */
export class EmbagError extends Error {
  name = 'EmbagError';

  /**
   * @param {ErrorCode} code
   * @param {string} message
   * @param {ErrorDetails} [details]
   */
  constructor(code, message, { cause, row, position, status } = {}) {
    super(message, cause === undefined ? undefined : { cause });
    this.code = code;
    if (row !== undefined) this.row = row;
    if (position !== undefined) this.position = position;
    if (status !== undefined) this.status = status;
  }
}

const LONGEST_QUOTE = 80;
const LONGEST_LIST = 20;

/** `'Map'`, `'URL'` and the like, for values of any realm. @param {unknown} value */
export const kindOf = (value) => Object.prototype.toString.call(value).slice(8, -1);

/**
 * A value as a message shows it: short, with no character that a terminal would act on.
 * @param {unknown} value
 * @returns {string}
 */
export function show(value) {
  if (typeof value === 'string') {
    const quoted = JSON.stringify(value.length > LONGEST_QUOTE ? `${value.slice(0, LONGEST_QUOTE)}…` : value);
    return quoted.replace(/[\p{Cc}\p{Bidi_C}]/gu, (c) => `\\u${c.charCodeAt(0).toString(16).padStart(4, '0')}`);
  }
  if (typeof value === 'bigint') return `${value}n`;
  if (typeof value === 'symbol') return 'a symbol';
  if (Object(value) !== value) return String(value);
  const kind = kindOf(value);
  const { length } = /** @type {any} */ (Array.isArray(value) || ArrayBuffer.isView(value) ? value : {});
  return `${/^[AEIO]/.test(kind) ? 'an' : 'a'} ${kind}${length === undefined ? '' : ` of length ${length}`}`;
}

/** @param {readonly unknown[]} values */
export function showList(values) {
  const more = values.length > LONGEST_LIST ? ` and ${values.length - LONGEST_LIST} more` : '';
  return (values.slice(0, LONGEST_LIST).map(show).join(', ') || 'none') + more;
}

/**
 * The usual error: "`subject` must be `expected`, got `value`".
 * @param {string} subject
 * @param {string} expected
 * @param {unknown} value
 * @param {ErrorCode} [code]
 * @param {ErrorDetails} [details]
 */
export function mustBe(subject, expected, value, code = 'EMBAG_ARGUMENT', details = undefined) {
  return new EmbagError(code, `${subject} must be ${expected}, got ${show(value)}`, details);
}

export const damaged = (/** @type {string} */ problem) =>
  new EmbagError('EMBAG_FORMAT', `the file is damaged: ${problem}`);

/** @param {number} bytes @param {unknown} cause */
export const outOfMemory = (bytes, cause) =>
  new EmbagError('EMBAG_MEMORY', `out of memory: ${bytes} more bytes were needed. Dispose of unused tables`, {
    cause,
  });

/**
 * The error for a signal that has fired. It takes the name of the signal's reason, so that the usual test for
 * `'AbortError'` or `'TimeoutError'` holds.
 * @param {AbortSignal} signal
 */
export function aborted({ reason }) {
  const timedOut = reason?.name === 'TimeoutError';
  const message = `aborted by the signal${timedOut ? ': timed out' : ''}`;
  const error = new EmbagError('EMBAG_ABORTED', message, { cause: reason });
  error.name = timedOut ? 'TimeoutError' : 'AbortError';
  return error;
}

/** @param {AbortSignal | undefined} signal */
export function throwIfAborted(signal) {
  if (signal?.aborted) throw aborted(signal);
}

/**
 * Runs `action`, and puts `context` before the message of an EmbagError that it throws.
 * @template T
 * @param {string} context
 * @param {() => T} action
 * @param {ErrorCode} [code] in place of the codes for bad arguments, when the values came from a file
 */
export function within(context, action, code) {
  try {
    return action();
  } catch (error) {
    if (!(error instanceof EmbagError)) throw error;
    const blamesCaller = error.code === 'EMBAG_ARGUMENT' || error.code === 'EMBAG_OPTION';
    throw inContext(context, error, blamesCaller ? code : undefined);
  }
}

/** The error, with `context` before its message. @param {string} context @param {EmbagError} error */
export const inContext = (context, error, code = error.code) =>
  new EmbagError(code, `${context}: ${error.message}`, error);

/**
 * A standard global that some test environments lack, such as Jest's jsdom.
 * @template {'TextDecoder' | 'TextEncoder' | 'ReadableStream' | 'fetch'} Name
 * @param {Name} name
 */
export function needGlobal(name) {
  if (typeof globalThis[name] === 'function') return globalThis[name];
  const advice = "Under Jest's jsdom, copy Node's to globalThis in a setup file";
  throw new EmbagError('EMBAG_ENGINE', `this environment has no ${name}. ${advice}`);
}

/**
 * The promise's result, unless the signal fires first.
 * @template T
 * @param {PromiseLike<T>} promise
 * @param {AbortSignal | undefined} signal
 * @returns {Promise<T>}
 */
export function unlessAborted(promise, signal) {
  if (!signal) return Promise.resolve(promise);
  return new Promise((resolve, reject) => {
    const abort = () => reject(aborted(signal));
    if (signal.aborted) abort();
    signal.addEventListener('abort', abort);
    Promise.resolve(promise)
      .then(resolve, reject)
      .finally(() => signal.removeEventListener('abort', abort));
  });
}
