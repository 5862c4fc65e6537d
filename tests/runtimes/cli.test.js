// The command line under Bun, against itself under Node.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { folderWith, joined, MAIN, npy, split } from '../cli/support.js';
import { ROOT } from '../support/needs.js';
import { seeded } from '../support/random.js';
import { BUN, run, withoutRuntimes } from './support.js';

test('Bun writes the same files as Node, on several threads', { skip: withoutRuntimes() }, async () => {
  const [rows, dim] = [20_000, 256];
  const weights = seeded(1).rows(rows, dim);
  const some = split(weights.subarray(0, 100 * dim), dim);
  const folder = folderWith({
    'large.npy': npy('<f4', [rows, dim], weights),
    'words.csv': joined(
      some.map((row, id) => [`w${id}`, ...row]),
      ',',
    ),
    'rows.json': JSON.stringify(some),
    'rows.parquet': readFileSync(join(ROOT, 'tests/cli/fixtures/zstd.parquet')),
  });
  const lines = ['quantize large.npy', 'quantize rows.json', 'quantize rows.parquet', 'index words.csv'];
  const embag = (program, line) => run(folder, program, [MAIN, ...line.split(' ')]);
  for (const line of lines) {
    await embag(process.execPath, `${line} -o node --threads 2`);
    await embag(BUN, `${line} -o bun --threads 2`);
    assert.ok(readFileSync(join(folder, 'bun')).equals(readFileSync(join(folder, 'node'))), line);
  }
  for (const line of ['inspect bun', 'similar bun w7']) {
    assert.equal(await embag(BUN, line), await embag(process.execPath, line));
  }
});
