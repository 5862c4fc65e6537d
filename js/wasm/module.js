import { EmbagError } from '../errors.js';

export const CACHE_LINE = 64;

export const roundUp = (/** @type {number} */ size, /** @type {number} */ step) => Math.ceil(size / step) * step;

/** The smallest module that needs SIMD: one type, a function that takes a v128. */
const SIMD_PROBE = '0061736d0100000001050160017b00';

/** @param {string} hex */
function bytesOf(hex) {
  // The loop below costs 2 ms of start-up, since it runs before it is optimised.
  if ('fromHex' in Uint8Array) return /** @type {any} */ (Uint8Array).fromHex(hex);
  const digit = (/** @type {number} */ at) => (hex.charCodeAt(at) & 15) + (hex.charCodeAt(at) >> 6) * 9;
  const bytes = new Uint8Array(hex.length / 2);
  for (let i = 0; i < bytes.length; i++) bytes[i] = digit(2 * i) * 16 + digit(2 * i + 1);
  return bytes;
}

/** @param {unknown} cause */
function explainRefusal(cause) {
  const message =
    typeof WebAssembly === 'object' && WebAssembly.validate(bytesOf(SIMD_PROBE))
      ? `this engine refused to compile embag's wasm. A Content-Security-Policy must allow 'wasm-unsafe-eval' in script-src (${cause})`
      : 'embag needs WebAssembly with SIMD: Chrome 115, Firefox 93, Safari 16.4, Node 20 or later';
  return new EmbagError('EMBAG_ENGINE', message, { cause });
}

/** A wasm module from generated/, compiled on first use. */
export class WasmModule {
  /**
   * The entry point sets this: to the bytes in hex or, where those may not be compiled, to a module that it imported.
   * @type {string | WebAssembly.Module}
   */
  code = '';

  /** @param {{ slot: number, stackBytes: number, jobBytes: number }} layout */
  constructor({ slot, stackBytes, jobBytes }) {
    /** A small number that no other module has. */
    this.slot = slot;
    this.stackBytes = roundUp(stackBytes, CACHE_LINE);
    /** What an instance needs in a memory. */
    this.scratchBytes = this.stackBytes + roundUp(jobBytes, CACHE_LINE);
  }

  compile() {
    try {
      if (typeof this.code === 'string') this.code = new WebAssembly.Module(bytesOf(this.code));
    } catch (cause) {
      throw explainRefusal(cause);
    }
    return this.code;
  }
}
