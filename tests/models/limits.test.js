// The limits of docs/limits.md on tables and models. Sparse and repeated arrays claim a size without taking it.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { fromPacked, jagged, Model, quantize } from 'embag';
import { refuses } from '../support/errors.js';
import { times } from '../support/random.js';

const MAX_KEYS = 16384;
const names = (count) => Array.from({ length: count }, (_, i) => `${i}`);
const oneIdEach = (keys) => ({ keys, values: new Int32Array(keys.length), lengths: keys.map(() => 1) });
const table = quantize([[7]], { bits: 32 });

test('a model takes 16,384 tables, features or keys, and no more', () => {
  const ofTables = (count) => new Model(new Map(names(count).map((name) => [name, table])));
  const input = oneIdEach(names(MAX_KEYS));
  assert.deepEqual(ofTables(MAX_KEYS).bag(input).values, new Float32Array(MAX_KEYS).fill(7));
  refuses(() => ofTables(MAX_KEYS + 1), 'LIMIT', '16385 tables');
  refuses(() => ofTables(1).bag(oneIdEach(names(MAX_KEYS + 1))), 'LIMIT', '16385 keys');
  const shared = quantize([[7]], { features: names(MAX_KEYS + 1) });
  refuses(() => new Model({ shared }).bag(input), 'LIMIT', '16385 features');
});

test('a call takes at most 2³¹ − 1 ids, and gives at most 2³² − 1 floats', () => {
  refuses(() => table.bag(new Array(2 ** 31)), 'LIMIT', 'ids', '2147483647');
  const wide = quantize(new Float32Array(65536), { dim: 65536 });
  const values = new Uint8Array(65536);
  refuses(() => wide.gather(values), 'LIMIT', '4294967296 floats');
  refuses(() => new Model({ wide }).gather({ keys: ['wide'], values, lengths: [65536] }), 'LIMIT', '4294967296 floats');
});

test('at most 2²⁴ rows have labels', () => {
  refuses(
    () => fromPacked(new Uint8Array(2 ** 25 + 2), { dim: 1, bits: 16, labels: new Int8Array(2 ** 24 + 1) }),
    'LIMIT',
    '16777216',
  );
});

test('more ids than an array holds are refused', () => {
  const bags = new Array(1000).fill(new Uint8Array(2e6));
  refuses(() => jagged(new Map(times(1000, (key) => [`${key}`, bags]))), 'LIMIT');
});
