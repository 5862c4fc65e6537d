// Builds each sanitized module whose sources have changed, with the emcc on the PATH.
import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { measureStack } from '../../tools/build/stack.js';
import { SANITIZED } from './modules.js';

async function build({ name, path, sources, compile, link }) {
  console.error(`Building ${name} with sanitizers`);
  mkdirSync(dirname(path), { recursive: true });
  const cwd = mkdtempSync(`${path}-`);
  const emcc = (...args) => promisify(execFile)('emcc', args, { cwd });
  try {
    // Given the sanitizers' flags while linking, emcc would add its own runtime.
    await emcc('-c', ...compile, ...sources.map((source) => resolve(source)));
    await emcc(...readdirSync(cwd), ...link, '-o', 'module.wasm');
    writeFileSync(`${path}.stack`, String(measureStack(join(cwd, 'module.wasm'))));
    renameSync(join(cwd, 'module.wasm'), path);
  } finally {
    rmSync(cwd, { recursive: true });
  }
}

await Promise.all(SANITIZED.filter(({ path }) => !existsSync(path)).map(build));
