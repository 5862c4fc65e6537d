// Runs Emscripten's programs: those beside the emcc given as EMCC, or else the pinned ones.
import { execFileSync } from 'node:child_process';
import { delimiter, join, resolve } from 'node:path';

const PINNED = '.cache/toolchain/bin';

/** @param {string} program @param {string[]} args */
function run(program, args) {
  const env = process.env.EMCC ? process.env : { ...process.env, PATH: resolve(PINNED) + delimiter + process.env.PATH };
  return execFileSync(program, args, {
    stdio: ['ignore', 'pipe', 'inherit'],
    env,
    encoding: 'utf8',
    maxBuffer: 2 ** 29,
  });
}

/** Gives what it prints. @param {string[]} args */
export function emcc(args) {
  if (!process.env.EMCC) execFileSync('make', ['--silent', `${PINNED}/emcc`], { stdio: 'inherit' });
  return run(process.env.EMCC || 'emcc', args);
}

/** A module in the text format. @param {string} path */
export function disassemble(path) {
  const root = run((process.env.EMCC || 'emcc').replace(/emcc$/, 'em-config'), ['BINARYEN_ROOT']).trim();
  return run(join(root, 'bin', 'wasm-dis'), ['--all-features', path]);
}
