// How much stack a module can use: its heaviest chain of calls. No kernel recurses, or sizes a frame as it runs.
import { disassemble } from './toolchain.js';

/** A frame may be moved down this far, to align it. */
const ALIGNMENT_BYTES = 64;
/** The one global is the stack pointer. A function reads it, perhaps copies it, and subtracts its frame's size. */
const FRAME = /\(global.get \S+\)(?:[\s()]|(?:local|global)\.\w+ \$[\w$]+|i32\.(?:and|sub|add))*\(i32.const -?(\d+)\)/g;

/** @param {string} text @param {RegExp} pattern */
const captures = (text, pattern) => [...text.matchAll(pattern)].map(([, captured]) => captured);

/** The parameters and results that a function's first line, or a type's, declares. @param {string} line */
const signatureOf = (line) => captures(line.split('\n')[0], /\b(result|[if]32|[if]64|v128)\b/g).join();

/** @param {string} path of a .wasm file */
export function measureStack(path) {
  const [preamble, ...texts] = disassemble(path).split(/^ \(func /m);
  const bodies = new Map(texts.map((text) => [text.slice(0, text.search(/\s/)), text.slice(text.search(/\s/))]));
  const types = new Map(
    [...preamble.matchAll(/^ \(type (\S+) (.*)/gm)].map(([, name, rest]) => [name, signatureOf(rest)]),
  );
  const addressed = captures(preamble, /^ \(elem \S+ \(i32.const \d+\) (.*)\)/gm).flatMap((names) => names.split(' '));

  /** @param {string} body */
  function frameOf(body) {
    const sizes = captures(body, FRAME).map(Number);
    if (body.includes('global.set') && sizes.length < captures(body, /(global.get)/g).length) {
      throw new Error(`${path} has a stack frame whose size is no constant`);
    }
    return sizes.reduce((sum, size) => sum + size + ALIGNMENT_BYTES, 0);
  }

  /** @type {Map<string, number>} */
  const depths = new Map();
  /** @param {string} name @param {string[]} callers @returns {number} */
  function depthOf(name, callers) {
    const body = bodies.get(name) ?? '';
    const indirect = captures(body, /\(call_indirect (?:\S+ )?\(type (\S+)\)/g).flatMap((type) =>
      addressed.filter((other) => signatureOf(bodies.get(other) ?? '') === types.get(type)),
    );
    if (callers.includes(name)) throw new Error(`${path} may recurse: ${[...callers, name].join(' → ')}`);
    if (!depths.has(name)) {
      const callees = [...new Set([...captures(body, /\(call ([^\s)]+)/g), ...indirect])];
      depths.set(name, frameOf(body) + Math.max(0, ...callees.map((callee) => depthOf(callee, [...callers, name]))));
    }
    return Number(depths.get(name));
  }
  return Math.max(...[...bodies.keys()].map((name) => depthOf(name, [])));
}
