// A module hook that puts the sanitized builds in place of those in generated/.
import { readFileSync } from 'node:fs';
import { SANITIZED, stackBytesOf } from './modules.js';

export async function load(url, context, next) {
  const [, name, isHex] = /\/generated\/(\w+)(-hex)?\.js$/.exec(url) ?? [];
  const module = SANITIZED.find((other) => other.name === name);
  if (!module) return next(url, context);
  const source = isHex
    ? `export default '${readFileSync(module.path, 'hex')}';`
    : readFileSync(new URL(url), 'utf8').replace(/stackBytes: \d+/, `stackBytes: ${stackBytesOf(module)}`);
  return { format: 'module', source, shortCircuit: true };
}
