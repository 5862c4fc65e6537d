// Usage: node --expose-gc soak.js [SECONDS]
// The command line packs a table of over 4 GiB, and an S3 server serves it while it is killed now and then. Every bag must
// be right, and memory must stay flat. It needs 15 GB of disk.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { closeSync, ftruncateSync, openSync, statSync, writeSync } from 'node:fs';
import { open as openFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { quantize } from 'embag';
import { open } from 'embag/remote';
import { temporaryFolder } from '../support/folders.js';
import { ROOT } from '../support/needs.js';
import { seeded } from '../support/random.js';
import { rawFile } from '../support/safetensors.js';
import { startS3 } from './s3.js';
import { assertSameBits } from './support.js';

const SECONDS = Number(process.argv[2] ?? 600);
const [ROWS, DIM] = [4_400_000, 1024];
/** Only every so many rows are written, so the input is a sparse file. */
const STEP = 100;
const PART_BYTES = 64 << 20;
const CALLERS = 8;
const MAX_GROWTH_MB = 30;

const random = seeded(1);
const floats = random.rows(ROWS / STEP, DIM);
const expected = quantize(floats, { dim: DIM });

function pack() {
  const [input, output] = ['floats', 'packed'].map((name) => join(temporaryFolder(), `${name}.safetensors`));
  const header = rawFile({ items: { dtype: 'F32', shape: [ROWS, DIM], data_offsets: [0, 4 * ROWS * DIM] } });
  const file = openSync(input, 'w');
  writeSync(file, header);
  ftruncateSync(file, header.length + 4 * ROWS * DIM);
  for (let row = 0; row < expected.rows; row++) {
    writeSync(file, floats, 4 * DIM * row, 4 * DIM, header.length + 4 * DIM * STEP * row);
  }
  closeSync(file);
  execFileSync(process.execPath, [join(ROOT, 'js/cli/main.js'), 'quantize', input, '-o', output, '--no-recall'], {
    stdio: 'inherit',
  });
  assert.ok(statSync(output).size > 2 ** 32);
  return output;
}

async function upload(s3, path) {
  const url = `${s3.bucket}/large`;
  const begun = await (await s3.insist(`${url}?uploads`, { method: 'POST' })).text();
  const [, id] = /<UploadId>(.*?)</.exec(begun);
  const parts = [];
  const { size } = statSync(path);
  const file = await openFile(path);
  for (let start = 0; start < size; start += PART_BYTES) {
    const { buffer: body } = await file.read(Buffer.alloc(Math.min(PART_BYTES, size - start)), { position: start });
    const number = parts.length + 1;
    const { headers } = await s3.insist(`${url}?partNumber=${number}&uploadId=${id}`, { method: 'PUT', body });
    parts.push(`<Part><PartNumber>${number}</PartNumber><ETag>${headers.get('etag')}</ETag></Part>`);
  }
  await file.close();
  const body = `<CompleteMultipartUpload>${parts.join('')}</CompleteMultipartUpload>`;
  await s3.insist(`${url}?uploadId=${id}`, { method: 'POST', body });
  return url;
}

const s3 = await startS3();
try {
  const url = await upload(s3, pack());
  const remote = (await open(await s3.presign(url, SECONDS + 3600), { retries: 15 })).table();
  let [bags, isOver] = [0, false];
  async function call() {
    for (; !isOver; bags++) {
      const rows = random.ids(20, expected.rows);
      assertSameBits(await remote.bag(rows.map((row) => row * STEP)), expected.bag(rows));
    }
  }
  const megabytes = [];
  async function watch() {
    for (let tenth = 1; tenth <= 10; tenth++) {
      await sleep(100 * SECONDS);
      globalThis.gc();
      const { heapUsed, external } = process.memoryUsage();
      megabytes.push(Math.round((heapUsed + external) / 1e6));
      if (tenth % 4 === 0) await s3.kill().then(s3.start);
    }
    isOver = true;
  }
  await Promise.all([watch(), ...Array.from({ length: CALLERS }, call)]);
  console.log(`${bags} bags of 20 were right, through two restarts. MB in use: ${megabytes.join(' ')}`);
  assert.ok(
    Math.max(...megabytes.slice(5)) < Math.max(...megabytes.slice(0, 5)) + MAX_GROWTH_MB,
    'memory keeps growing',
  );
} finally {
  await s3.kill();
}
