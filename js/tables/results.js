// Float results, in a fresh array or in the caller's.
import { Type } from '../../generated/bridge.js';
import { checkLimit, typedArrayName } from '../arguments.js';
import { EmbagError, mustBe } from '../errors.js';
import { hostArray } from '../wasm/arrays.js';
import { MAX_FLOATS } from './inputs.js';

/** @import { Input } from './inputs.js' */

export const OUT_OPTION = ['out'];

export const checkResultLength = (/** @type {number} */ length) =>
  checkLimit(length, MAX_FLOATS, 'the result', 'floats');

/** @param {Float32Array | undefined} out @param {number} length */
export function checkOut(out, length, subject = 'out') {
  checkResultLength(length);
  if (out !== undefined && (typedArrayName(out) !== 'Float32Array' || out.length !== length)) {
    throw mustBe(subject, `a Float32Array of length ${length}`, out);
  }
}

/** @param {Float32Array | undefined} out @param {number} length */
export function floatResult(out, length) {
  checkOut(out, length);
  return hostArray(Type.F32, length, out);
}

/** @param {ArrayBufferView} a @param {unknown} b */
function overlap(a, b) {
  if (!ArrayBuffer.isView(b)) return false;
  const { buffer } = a;
  if (buffer !== b.buffer && buffer instanceof ArrayBuffer) return false;
  const first = Math.max(a.byteOffset, b.byteOffset);
  if (first >= Math.min(a.byteOffset + a.byteLength, b.byteOffset + b.byteLength)) return false;
  // Two SharedArrayBuffers may be one memory, and only a write tells.
  const [written, read] = [buffer, b.buffer].map((each) => new Uint8Array(each, first, 1));
  const before = read[0];
  written[0] ^= 1;
  const isChanged = read[0] !== before;
  written[0] ^= 1;
  return isChanged;
}

/**
 * A result is written while the input is still being read.
 * @param {Float32Array | undefined} out
 * @param {Pick<Input, 'given' | 'name' | 'lengths'> | undefined} input
 */
export function checkApart(out, input) {
  if (input === undefined || !ArrayBuffer.isView(out)) return;
  const { given, name, lengths } = input;
  if (lengths ? given.some((list) => overlap(out, list)) : overlap(out, given)) {
    throw new EmbagError('EMBAG_ARGUMENT', `out must not overlap ${name}: give it an array of its own`);
  }
}
