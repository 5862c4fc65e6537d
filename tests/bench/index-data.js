// The index benchmark's vectors, and what it keeps from one run to the next.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../support/needs.js';

export const K = 10;
const QUERIES = 500;
const SENTENCES = join(ROOT, '.cache/sentences');
const KEPT = join(SENTENCES, 'indexes');

/** The rows come from the start of a file of embed_texts.py, and the queries from its end. */
export const DATA_SETS = [
  { name: 'e5-100k', file: 'e5-384.bin', dim: 384, rows: 100_064 - QUERIES },
  { name: 'static-300k', file: 'static-256.bin', dim: 256, rows: 300_000 },
  { name: 'static-1M', file: 'static-256.bin', dim: 256, rows: 1_000_000 },
];

export function keptPath(name) {
  mkdirSync(KEPT, { recursive: true });
  return join(KEPT, name);
}

/** What `make` gave in an earlier run, or else gives now. */
export async function kept(name, make) {
  const path = keptPath(`${name}.json`);
  if (!existsSync(path)) writeFileSync(path, JSON.stringify(await make()));
  return JSON.parse(readFileSync(path, 'utf8'));
}

/** NumPy finds the true neighbours, by comparing each query with every row in float32. */
export async function loadData(set) {
  const { name, file, dim, rows } = set;
  const path = join(SENTENCES, file);
  const all = new Float32Array(readFileSync(path).buffer);
  const heldOut = all.subarray(-QUERIES * dim);
  const truth = await kept(`${name}-truth`, () => {
    const script = [join(ROOT, 'tests/bench/nearest.py'), path, dim, rows, QUERIES, K].map(String);
    return JSON.parse(execFileSync(join(ROOT, '.cache/oracle/bin/python'), script));
  });
  return {
    ...set,
    vectors: all.subarray(0, rows * dim),
    queries: Array.from({ length: QUERIES }, (_, i) => heldOut.slice(i * dim, (i + 1) * dim)),
    /** `found` has the ids for each query. */
    recallOf: (found) => found.flatMap((ids, i) => truth[i].filter((id) => ids.includes(id))).length / (K * QUERIES),
  };
}
