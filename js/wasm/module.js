import { EmbagError } from '../errors.js';

/**
 * A module's builds, as tools/build/inline.js writes them. They differ in a few functions, and share the others.
 * @typedef {object} Inlined
 * @property {string[]} parts sections and functions, in hex
 * @property {number[][]} builds the parts of the plain build, and then of the relaxed one if there is one
 * @property {number} flagsAt the byte that says whether the imported memory is shared
 */

const SHARED_FLAG = 2;

export const CACHE_LINE = 64;

export const roundUp = (/** @type {number} */ size, /** @type {number} */ step) => Math.ceil(size / step) * step;

/**
 * The bytes of one build.
 * @param {Inlined} inlined
 * @param {boolean} isRelaxed
 * @param {boolean} [isShared]
 */
export function decodeBuild({ parts, builds, flagsAt }, isRelaxed, isShared) {
  const build = builds[isRelaxed ? builds.length - 1 : 0];
  const hex = build.map((part) => parts[part]).join('');
  const bytes = new Uint8Array(hex.length / 2);
  for (let i = 0; i < bytes.length; i++) {
    const high = hex.charCodeAt(2 * i);
    const low = hex.charCodeAt(2 * i + 1);
    // '0' is 48, and 'a' is 97. A call for each byte would add 2 ms to start-up.
    bytes[i] = 16 * (high - (high < 97 ? 48 : 87)) + low - (low < 97 ? 48 : 87);
  }
  if (isShared) bytes[flagsAt] |= SHARED_FLAG;
  return bytes;
}

/** Whether the engine takes a module of one function, from a v128 to a v128. @param {number[]} instructions */
function accepts(instructions) {
  const body = [0, ...instructions, 11];
  const header = [0, 97, 115, 109, 1, 0, 0, 0, 1, 6, 1, 96, 1, 123, 1, 123, 3, 2, 1, 0];
  return WebAssembly.validate(Uint8Array.of(...header, 10, body.length + 2, 1, body.length, ...body));
}

const GET_VECTOR = [32, 0];
const RELAXED_DOT = [...GET_VECTOR, ...GET_VECTOR, ...GET_VECTOR, 253, 147, 2];

/** @param {unknown} cause */
function explainRefusal(cause) {
  const message =
    typeof WebAssembly === 'object' && accepts(GET_VECTOR)
      ? `this engine refused to compile embag's wasm. A Content-Security-Policy must allow 'wasm-unsafe-eval' in script-src (${cause})`
      : 'embag needs WebAssembly with SIMD: Chrome 115, Firefox 93, Safari 16.4, Node 20 or later';
  return new EmbagError('EMBAG_ENGINE', message, { cause });
}

/**
 * Why threads cannot share memory here, if they cannot.
 * @param {boolean} isImported whether the wasm came as a module
 */
function obstacleToSharing(isImported) {
  if (isImported) return 'This runtime has no threads';
  if (globalThis.SharedArrayBuffer) return undefined;
  if (globalThis.crossOriginIsolated !== false) return 'This engine has no SharedArrayBuffer';
  const headers = 'the headers Cross-Origin-Opener-Policy: same-origin and Cross-Origin-Embedder-Policy: require-corp';
  return `A page needs ${globalThis.isSecureContext ? '' : 'HTTPS or localhost, with '}${headers}`;
}

/** A wasm module from generated/, compiled on first use. */
export class WasmModule {
  /**
   * The entry point sets this: to its inlined builds or, where bytes may not be compiled, to a module that it imported.
   * @type {Inlined | WebAssembly.Module}
   */
  code = {};
  /** For plain memories, and for shared ones. @type {WebAssembly.Module[]} */
  #compiled = [];

  /** @param {{ slot: number, stackBytes: number, jobBytes: number }} layout */
  constructor({ slot, stackBytes, jobBytes }) {
    /** A small number that no other module has. */
    this.slot = slot;
    this.stackBytes = roundUp(stackBytes, CACHE_LINE);
    /** What an instance needs in a memory. */
    this.scratchBytes = this.stackBytes + roundUp(jobBytes, CACHE_LINE);
  }

  compile(isShared = false) {
    const { code } = this;
    const obstacle = isShared && obstacleToSharing(!('parts' in code));
    if (obstacle) throw new EmbagError('EMBAG_ENGINE', `memory cannot be shared here. ${obstacle}`);
    if (!('parts' in code)) return code;
    try {
      this.#compiled[Number(isShared)] ??= new WebAssembly.Module(decodeBuild(code, accepts(RELAXED_DOT), isShared));
    } catch (cause) {
      throw explainRefusal(cause);
    }
    return this.#compiled[Number(isShared)];
  }
}
