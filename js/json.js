// JSON from a file.

import { checkLimit } from './arguments.js';
import { EmbagError, needGlobal } from './errors.js';

/** Enough for the most tensors that a file may have, with five dimensions each. */
export const MAX_JSON_VALUES = 1_200_000;

const QUOTE = 34;
const COMMA = 44;
const BACKSLASH = 92;
const [OPENING_BRACKET, CLOSING_BRACKET, OPENING_BRACE, CLOSING_BRACE] = [91, 93, 123, 125];

/**
 * Refuses JSON with too many values before it is parsed, which can take 100 times its size and end the process.
 * @param {Uint8Array} json
 * @param {string} name
 * @param {number} mostEntries in its outermost array or object
 */
export function checkJsonSize(json, name, mostEntries = MAX_JSON_VALUES) {
  const mostValues = Math.max(mostEntries, MAX_JSON_VALUES);
  let [values, entries, depth] = [0, 0, 0];
  for (let i = 0; i < json.length && values <= mostValues && entries <= mostEntries; i++) {
    const byte = json[i];
    if (byte === QUOTE) {
      for (i++; i < json.length && json[i] !== QUOTE; i++) if (json[i] === BACKSLASH) i++;
    } else if (byte === CLOSING_BRACKET || byte === CLOSING_BRACE) {
      depth--;
    } else if (byte === OPENING_BRACKET || byte === OPENING_BRACE || byte === COMMA) {
      if (byte !== COMMA) depth++;
      values++;
      if (depth === 1) entries++;
    }
  }
  checkLimit(entries, mostEntries, name, 'or more JSON entries');
  checkLimit(values, mostValues, name, 'or more JSON values');
}

/** @type {TextDecoder | undefined} */
let decoder;

/**
 * @param {Uint8Array | string} text
 * @param {string} name what the text is, in a file
 * @returns {any}
 */
export function parseJson(text, name) {
  decoder ??= new (needGlobal('TextDecoder'))('utf-8', { fatal: true });
  try {
    return JSON.parse(typeof text === 'string' ? text : decoder.decode(text));
  } catch (cause) {
    throw new EmbagError('EMBAG_FORMAT', `${name} must be JSON in UTF-8`, { cause });
  }
}

/** @param {string} text */
export const encodeText = (text) => new (needGlobal('TextEncoder'))().encode(text);
