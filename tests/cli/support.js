// Inputs of every format, written with none of the product's code, and ways to run the command line on them.
import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { mock } from 'node:test';
import { crc32, deflateRawSync } from 'node:zlib';
import { load } from 'embag';
import { run } from '../../js/cli/commands/quantize.js';
import { runProgram } from '../../js/cli/program.js';
import { temporaryFolder } from '../support/folders.js';
import { ROOT } from '../support/needs.js';

export const MAIN = join(ROOT, 'js/cli/main.js');

/** A new folder with these files in it. */
export function folderWith(files = {}) {
  const folder = temporaryFolder();
  for (const [name, contents] of Object.entries(files)) writeFileSync(join(folder, name), contents);
  return folder;
}

/** Runs the real program in a folder. */
export const embag = (cwd, ...args) => spawnSync(process.execPath, [MAIN, ...args], { cwd, encoding: 'utf8' });

/** The same in this process, which is much quicker. One call may run at a time. */
export async function embagHere(cwd, ...args) {
  const printed = { log: '', error: '' };
  const mocks = Object.keys(printed).map((method) =>
    mock.method(console, method, (line) => {
      printed[method] += `${line}\n`;
    }),
  );
  const before = process.cwd();
  process.chdir(cwd);
  try {
    return { status: await runProgram(args), stdout: printed.log, stderr: printed.error };
  } finally {
    process.chdir(before);
    for (const method of mocks) method.mock.restore();
  }
}

/** Runs a script in a folder, where `embag` is the real program. */
export const shell = (cwd, script) =>
  spawnSync('sh', ['-ec', `embag() { "${process.execPath}" "${MAIN}" "$@"; }\n${script}`], { cwd, encoding: 'utf8' });

/** Asserts that the program printed only an error, with no stack. */
export function fails({ status, stdout, stderr }, pattern, expectedStatus = 1) {
  assert.deepEqual([status, stdout], [expectedStatus, '']);
  assert.match(stderr, pattern);
  assert.doesNotMatch(stderr, /^\s+at /m);
}

/** Quantizes the first of the files in this process. Options name other files by their bare names. */
export async function convert(files, options = {}) {
  const folder = folderWith(files);
  const output = join(folder, 'output');
  const labels = options.labels?.map((flag) => flag.replace(/[^=]+\.\w+$/, (name) => join(folder, name)));
  try {
    const result = await run(join(folder, Object.keys(files)[0]), { output, ...options, labels });
    const bytes = readFileSync(output);
    const model = await load(bytes).catch((error) => assert.fail(`the output does not load: ${error.message}`));
    return { result, bytes, model };
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** The input's one table as it was read: `{ dim, values, labels }`. */
export async function readBack(files, options) {
  const { model } = await convert(files, { bits: 32, ...options });
  const table = model.table();
  const read = { dim: table.dim, values: [...table.unpack()], labels: table.labels && [...table.labels] };
  model.dispose();
  return read;
}

export const bytesOf = (view) => Buffer.from(view.buffer.slice(view.byteOffset, view.byteOffset + view.byteLength));

export function npy(descr, shape, data, { fortran = false, version = 1 } = {}) {
  const sizes = shape.length === 1 ? `${shape},` : shape.join(', ');
  const text = `{'descr': '${descr}', 'fortran_order': ${fortran ? 'True' : 'False'}, 'shape': (${sizes}), }  \n`;
  const length = Buffer.alloc(version === 1 ? 2 : 4);
  length.writeUInt16LE(text.length);
  return Buffer.concat([
    Buffer.from([0x93, ...Buffer.from('NUMPY'), version, 0]),
    length,
    Buffer.from(text),
    bytesOf(data),
  ]);
}

export function npyStrings(strings) {
  const points = strings.map((text) => [...text].map((character) => character.codePointAt(0)));
  const width = Math.max(...points.map(({ length }) => length));
  const padded = points.flatMap((row) => [...row, ...Array(width - row.length).fill(0)]);
  return npy(`<U${width}`, [strings.length], Uint32Array.from(padded));
}

/** A zip archive. `claimedSize` replaces each file's true size. */
export function zip(files, { deflate = false, claimedSize } = {}) {
  const [halves, words] = [Uint16Array, Uint32Array].map(
    (type) =>
      (...values) =>
        bytesOf(type.from(values)),
  );
  const [bodies, directory] = [[], []];
  let offset = 0;
  for (const [name, data] of Object.entries(files)) {
    const stored = deflate ? deflateRawSync(data) : data;
    const sizes = words(crc32(data), stored.length, claimedSize ?? data.length);
    const common = [halves(20, 0x800, deflate ? 8 : 0, 0, 33), sizes, halves(Buffer.byteLength(name), 0)];
    directory.push(words(0x02014b50), halves(20), ...common, halves(0, 0, 0), words(0, offset), Buffer.from(name));
    bodies.push(Buffer.concat([words(0x04034b50), ...common, Buffer.from(name), stored]));
    offset += bodies.at(-1).length;
  }
  const listing = Buffer.concat(directory);
  const end = [words(0x06054b50), halves(0, 0, bodies.length, bodies.length), words(listing.length, offset), halves(0)];
  return Buffer.concat([...bodies, listing, ...end]);
}

export function word2vec(labels, dim, values, afterRow = '\n') {
  const rows = labels.map((label, row) => [label, ' ', bytesOf(values.subarray(row * dim, (row + 1) * dim)), afterRow]);
  return Buffer.concat([`${labels.length} ${dim}\n`, ...rows.flat()].map((part) => Buffer.from(part)));
}

/** Flat values as rows. */
export const split = (values, dim) =>
  Array.from({ length: values.length / dim }, (_, row) => [...values.slice(row * dim, (row + 1) * dim)]);

export const joined = (rows, delimiter, lineEnd = '\n') => rows.map((row) => row.join(delimiter) + lineEnd).join('');

export const pick = (random, choices) => choices[random.below(choices.length)];

/** A number as some program might print it, often all but halfway between two float32. */
export function numeral(random) {
  const near = Float32Array.of(random.normal() * 10 ** (random.below(4) ? random.below(6) - 4 : random.below(80) - 45));
  const next = new Float32Array(new Uint32Array(near.buffer).map((bits) => bits + 1).buffer);
  const value = pick(random, [near[0], near[0], (near[0] + next[0]) / 2, Math.round(near[0])]);
  const digits = 1 + random.below(24);
  return pick(random, [
    String(value),
    value.toFixed(digits),
    value.toPrecision(digits),
    value.toExponential(digits).toUpperCase(),
  ]);
}
