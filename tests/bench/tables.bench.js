// Many tables in a program that has many objects, where each new wasm memory can cost a collection. It is meant for Bun.
import { execFileSync } from 'node:child_process';
import { fromPacked } from 'embag';

const TABLES = 30;
const OBJECTS = 2e6;
const megabytes = Number(process.argv[2]);

if (megabytes) {
  globalThis.objects = Array.from({ length: OBJECTS }, (_, id) => ({ id, tags: [id] }));
  const bytes = new Uint8Array(megabytes * 1e6).fill(1);
  globalThis.gc();
  const start = performance.now();
  globalThis.tables = Array.from({ length: TABLES }, () => fromPacked(bytes, { dim: 1000, bits: 32 }));
  console.log(Math.round(performance.now() - start));
} else {
  for (const size of [3, 5, 10, 20]) {
    const measure = () => Number(execFileSync(process.execPath, ['--expose-gc', process.argv[1], `${size}`]));
    const [, median] = [measure(), measure(), measure()].sort((a, b) => a - b);
    console.log(`${TABLES} tables of ${size} MB: ${median} ms`);
  }
}
