// Fails if what a program imports, bundled, minified and gzipped with all its wasm, is over its limit.
import { gzipSync } from 'node:zlib';
import { buildSync } from 'esbuild';

const LIMITS = { embag: 72_000, 'embag/remote': 106_000, 'embag/search': 104_000, 'embag/ops': 155_000 };

for (const [name, limit] of Object.entries(LIMITS)) {
  const entries = [...new Set(['embag', name])];
  const contents = entries.map((entry, i) => `export * as entry${i} from '${entry}';`).join('\n');
  const { outputFiles } = buildSync({
    stdin: { contents, resolveDir: process.cwd() },
    bundle: true,
    minify: true,
    format: 'esm',
    write: false,
  });
  const size = gzipSync(outputFiles[0].contents).length;
  console.log(`${entries.join(' with ')} is ${size} bytes gzipped; the limit is ${limit}`);
  if (size > limit) process.exitCode = 1;
}
