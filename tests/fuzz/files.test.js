// `load` on spoiled copies of valid files. What it accepts must be what a bare reader finds there, and must work.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { load, quantize, save } from 'embag';
import { seeded, times } from '../support/random.js';
import { ALL_BITS, decodeRows, fromHalf } from '../support/reference.js';
import { makeFile, parseFile, rawFile } from '../support/safetensors.js';
import { anyValue, jsonValues, spoil } from './hostile.js';
import { assertQuantized, assertRefusal, attempt, fuzzBothWays, pick } from './oracle.js';
import { workOut } from './workout.js';

const weights = seeded(1).rows(4, 5);
const tableAt = (bits) =>
  quantize(weights, { dim: 5, bits, labels: ['a', 'b', 'c', 'é'], features: ['f'], paddingIndex: 3 });

const EMBAG_FILES = [
  readFileSync(new URL('../files/fixtures/version-1.safetensors', import.meta.url)),
  ...ALL_BITS.map((bits) => save({ a: tableAt(bits), b: tableAt(8).prune([0, 2]) }, { metadata: { note: 'n' } })),
];
const PLAIN_FILE = makeFile({
  a: ['F32', [4, 5], weights],
  b: ['F16', [2, 3], Uint16Array.of(0x3c00, 1, 0x8400, 0x7bff, 0, 0xc000)],
  c: ['BF16', [2, 2], Uint16Array.of(0x3f80, 0xc000, 0, 0x4120)],
  d: ['F64', [1, 3], Float64Array.of(0.1, -2, 3)],
  rows: ['U8', [4, 7], tableAt(4).packed()],
  map: ['I64', [3], BigInt64Array.of(3n, -1n, 0n)],
});
const plainOptions = () => ({
  bits: undefined,
  range: 'minmax',
  tables: { a: { bits: 4, pooling: 'max' }, b: {}, c: { bits: 8 }, d: {}, rows: { dim: 5, bits: 4, mapping: 'map' } },
});

const READERS = {
  F64: (bytes) => new Float64Array(bytes.buffer),
  F32: (bytes) => new Float32Array(bytes.buffer),
  F16: (bytes) => Array.from(new Uint16Array(bytes.buffer), fromHalf),
  BF16: (bytes) => new Float32Array(Uint32Array.from(new Uint16Array(bytes.buffer), (half) => half << 16).buffer),
  I64: (bytes) => Array.from(new BigInt64Array(bytes.buffer), Number),
  I32: (bytes) => new Int32Array(bytes.buffer),
  U8: (bytes) => bytes,
};

function judgeTable(random, table, file, name, { mapping, labels }, range) {
  const { bits, dim } = table;
  const read = (tensor) => READERS[file.header[tensor].dtype](file.data(tensor));
  const isPacked = file.header[name].dtype === { 16: 'F16', 32: 'F32' }[bits] || file.header[name].dtype === 'U8';
  if (!isPacked && mapping === undefined) assertQuantized(table, read(name), range);
  const ids = mapping === undefined || `${read(mapping)}` === '0' ? undefined : read(mapping);
  workOut(random, table, decodeRows(isPacked ? file.data(name) : table.packed(), bits, dim, ids));

  const { result: list, error } = attempt(() => table.labels);
  if (error) return;
  assert.deepEqual(list, labels === undefined ? undefined : JSON.parse(new TextDecoder().decode(file.data(labels))));
  assert.equal(list?.length ?? table.rows, table.rows);
}

/** The bytes as a buffer, whose size `load` knows, or as a stream of small chunks. */
function sourceOf(random, bytes) {
  if (random.below(2)) return bytes;
  const size = 1 + random.below(300);
  return ReadableStream.from(times(Math.ceil(bytes.length / size), (i) => bytes.subarray(i * size, (i + 1) * size)));
}

/** Returns whether the file loaded. */
async function judge(random, bytes, options) {
  const model = await load(sourceOf(random, bytes), options).catch(assertRefusal);
  if (!model) return false;
  const file = parseFile(bytes);
  const listed = JSON.parse(file.header.__metadata__?.embag ?? '{"tables": []}').tables;
  for (const name of model.names) {
    const given = Array.isArray(options?.tables) ? undefined : options?.tables?.[name];
    // In a manifest, null is absent.
    const { mapping, labels } = listed.find((candidate) => candidate.name === name) ?? {};
    const entry = { mapping: mapping ?? undefined, labels: labels ?? undefined, ...given };
    judgeTable(random, model.table(name), file, name, entry, options?.range);
  }
  for (const name of model.tensorNames)
    assert.deepEqual(new Uint8Array(model.tensor(name).data.buffer), file.data(name));

  // Saving indexes the labels, and so refuses bad ones.
  const { result: saved, error } = attempt(() => save(model));
  if (error) assert.ok(model.names.some((name) => attempt(() => model.table(name).labels).error));
  model.dispose();
  if (error) return true;
  const again = await load(saved);
  assert.deepEqual(save(again), saved);
  again.dispose();
  return true;
}

/** `spoiled(random)` gives `[bytes, options]`. */
const fuzz = (name, spoiled) => fuzzBothWays(name, 500, (random) => judge(random, ...spoiled(random)));

function spoilSome(random, structure, makeValue = () => pick(random, jsonValues())) {
  for (let faults = pick(random, [1, 1, 1, 2, 4]); faults > 0; faults--) spoil(random, structure, makeValue);
  return structure;
}

const someFile = (random) =>
  random.below(4) ? [pick(random, EMBAG_FILES)] : [PLAIN_FILE, pick(random, [undefined, plainOptions()])];

fuzz('bytes changed, added, dropped or cut off', (random) => {
  const [original, options] = someFile(random);
  const bytes = [...original];
  const from = pick(random, [0, parseFile(original).start]);
  for (let faults = 1 + random.below(3); faults > 0; faults--) {
    const at = from + random.below(bytes.length - from);
    const byte = pick(random, [0, 0x7c, 0x7f, 0x80, 0xff, 48 + random.below(10), random.below(256)]);
    if (random.below(8)) bytes[at] = byte;
    else bytes.splice(at, ...pick(random, [[1], [0, byte], [Infinity]]));
  }
  return [Uint8Array.from(bytes), options];
});

fuzz('a spoiled header', (random) => {
  const [original, options] = someFile(random);
  const { header, start } = parseFile(original);
  const [spoiled = null] = spoilSome(random, [header]);
  return [rawFile(JSON.stringify(spoiled), original.subarray(start)), options];
});

fuzz('a spoiled manifest', (random) => {
  const original = pick(random, EMBAG_FILES);
  const { header, start } = parseFile(original);
  const names = Object.keys(header);
  const makeValue = () => pick(random, random.below(3) ? jsonValues() : names);
  const [manifest = null] = spoilSome(random, [JSON.parse(header.__metadata__.embag)], makeValue);
  header.__metadata__.embag = JSON.stringify(manifest);
  return [rawFile(header, original.subarray(start))];
});

fuzz('spoiled options', (random) => {
  const [bytes, options] = pick(random, [
    [PLAIN_FILE, plainOptions()],
    [PLAIN_FILE, { bits: 2, range: 'mse', tables: ['a', 'c'] }],
    [
      pick(random, EMBAG_FILES.slice(1)),
      { bits: undefined, tables: { a: { pooling: 'mean', dim: 5 }, b: { bits: 8 } } },
    ],
  ]);
  return [bytes, spoilSome(random, [options], anyValue)[0]];
});
