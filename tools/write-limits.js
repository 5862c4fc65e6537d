// Gives the exporter the limits of graphs, so that it refuses what `compile` would: node tools/write-limits.js
import { writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import * as limits from '../js/ops/limits.js';

export const LIMITS_FILE = new URL('exporter/embag_export/graphs/limits.py', import.meta.url);

export function limitsInPython() {
  const lines = Object.entries(limits)
    .filter(([name]) => name.startsWith('MOST_'))
    .map(([name, value]) => `${name} = ${value}\n`);
  return `"""Generated from js/ops/limits.js by tools/write-limits.js. Do not edit."""\n\n${lines.join('')}`;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) writeFileSync(LIMITS_FILE, limitsInPython());
