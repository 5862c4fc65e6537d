// Checks on arguments, shared by every entry point.
import { EmbagError, kindOf, mustBe, show, showList } from './errors.js';

/** Where an engine has no `Symbol.dispose`, compilers of `using` look for this one. @type {typeof Symbol.dispose} */
export const DISPOSE = Symbol.dispose ?? Symbol.for('Symbol.dispose');

const NO_OPTIONS = Object.freeze({});

/** @type {(this: unknown) => string | undefined} */
// @ts-expect-error: every engine has this getter.
const typedArrayTag = Object.getOwnPropertyDescriptor(
  Object.getPrototypeOf(Int8Array.prototype),
  Symbol.toStringTag,
).get;

/**
 * `'Float32Array'` and the like, or undefined for anything but a typed array. Unlike `instanceof`, this also knows
 * arrays from another realm, such as an iframe or a test runner's sandbox.
 * @param {unknown} value
 */
export function typedArrayName(value) {
  return typedArrayTag.call(value);
}

/**
 * Whether the value is an object of named fields, rather than a list, a Map or a primitive.
 * @param {unknown} value
 * @returns {value is Record<string, any>}
 */
export function isRecord(value) {
  return typeof value === 'object' && value !== null && !(Symbol.iterator in value);
}

/**
 * Returns the options, or none if they are absent. A misspelt option is an error, never ignored.
 * @template {object} T
 * @param {T | undefined} options
 * @param {readonly string[]} known
 * @param {string} owner the function that takes them
 * @returns {Partial<T>}
 */
export function checkOptions(options, known, owner) {
  if (options === undefined) return NO_OPTIONS;
  if (!isRecord(options)) throw mustBe(`the options of ${owner}`, 'an object', options, 'EMBAG_OPTION');
  for (const name in options) {
    if (!known.includes(name) && options[name] !== undefined) {
      throw new EmbagError('EMBAG_OPTION', `${owner} has no option ${show(name)}; it takes ${known.join(', ')}`);
    }
  }
  return options;
}

/**
 * @template T
 * @param {unknown} value
 * @param {readonly T[]} choices
 * @param {string} name
 * @returns {T}
 */
export function checkChoice(value, choices, name) {
  const choice = /** @type {T} */ (value);
  if (!choices.includes(choice)) throw mustBe(name, `one of ${showList(choices)}`, value, 'EMBAG_OPTION');
  return choice;
}

/**
 * An option that is true, false or absent (false).
 * @param {unknown} value
 * @param {string} name
 */
export function checkFlag(value, name) {
  if (value !== undefined && typeof value !== 'boolean') throw mustBe(name, 'true or false', value, 'EMBAG_OPTION');
  return value === true;
}

/**
 * @param {unknown} value
 * @param {number} least
 * @param {number} most
 * @param {string} name
 * @returns {number}
 */
export function checkInteger(value, least, most, name) {
  if (typeof value === 'number' && Number.isInteger(value) && value >= least && value <= most) return value;
  throw mustBe(name, `an integer from ${least} to ${most}`, value);
}

/**
 * @param {number} count
 * @param {number} limit
 * @param {string} subject
 * @param {string} unit
 */
export function checkLimit(count, limit, subject, unit) {
  if (count > limit) throw new EmbagError('EMBAG_LIMIT', `${subject} has ${count} ${unit}; the limit is ${limit}`);
  return count;
}

/**
 * A typed array of a size that the caller chose: zeros, or a copy.
 * @template {ArrayBufferView} T
 * @param {new (from: any) => T} type
 * @param {number | T} from
 */
export function allocate(type, from) {
  try {
    return new type(from);
  } catch (cause) {
    const wanted = typeof from === 'number' ? `${from} elements` : show(from);
    throw new EmbagError('EMBAG_MEMORY', `out of memory for ${wanted}`, { cause });
  }
}

/** The bytes of one of our own arrays. @param {ArrayBufferView} view */
export const bytesOf = (view) => new Uint8Array(view.buffer, view.byteOffset, view.byteLength);

/** A view of a caller's bytes, or undefined if they are something else. @param {unknown} value */
export function asBytes(value) {
  if (typedArrayName(value) === 'Uint8Array') return /** @type {Uint8Array} */ (value);
  const isBuffer = kindOf(value).endsWith('ArrayBuffer');
  // A buffer that was transferred away has no bytes, and cannot be viewed.
  const buffer = /** @type {ArrayBuffer} */ (value);
  return isBuffer ? new Uint8Array(buffer.byteLength ? buffer : []) : undefined;
}

/**
 * An array of strings.
 * @param {unknown} value
 * @param {string} name
 * @returns {readonly string[]}
 */
export function checkStrings(value, name) {
  if (!Array.isArray(value)) throw mustBe(name, 'an array of strings', value);
  const wrong = value.findIndex((element) => typeof element !== 'string');
  if (wrong >= 0) throw mustBe(`${name}[${wrong}]`, 'a string', value[wrong], undefined, { position: wrong });
  return value;
}

/** Whether an object, of any realm, is an instance of no class. @param {object} value */
function isPlain(value) {
  const prototype = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

/**
 * The entries of a Map or of an object.
 * @template T
 * @param {ReadonlyMap<string, T> | Readonly<Record<string, T>>} value
 * @param {string} name
 * @returns {[string, T][]}
 */
export function entriesOf(value, name) {
  // A promise whose `await` was forgotten must not pass for an empty object.
  if (isRecord(value) && isPlain(value)) return Object.entries(value);
  if (kindOf(value) !== 'Map') throw mustBe(name, 'an object or a Map', value);
  const map = /** @type {Map<string, T>} */ (value);
  checkStrings([...map.keys()], `the keys of ${name}`);
  return [...map];
}

/** @param {unknown} signal */
export function checkSignal(signal) {
  const { addEventListener, aborted } = /** @type {Partial<AbortSignal>} */ (signal ?? {});
  if (signal !== undefined && (typeof addEventListener !== 'function' || typeof aborted !== 'boolean')) {
    throw mustBe('signal', 'an AbortSignal', signal, 'EMBAG_OPTION');
  }
}

/** @param {unknown} value @param {string} name */
export function checkCallback(value, name) {
  if (value !== undefined && typeof value !== 'function') throw mustBe(name, 'a function', value, 'EMBAG_OPTION');
}

/** @param {readonly string[]} names @param {string} what */
export function checkDistinct(names, what) {
  const seen = new Set();
  for (const name of names) {
    if (seen.has(name)) throw new EmbagError('EMBAG_ARGUMENT', `${what} must be distinct, got ${show(name)} twice`);
    seen.add(name);
  }
  return names;
}

/** @param {Uint8Array[]} pieces */
export function concatenate(pieces) {
  const length = pieces.reduce((sum, piece) => sum + piece.length, 0);
  const whole = allocate(Uint8Array, length);
  let at = 0;
  for (const piece of pieces) {
    whole.set(piece, at);
    at += piece.length;
  }
  return whole;
}
