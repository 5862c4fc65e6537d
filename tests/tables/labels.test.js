import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { load, quantize, save } from 'embag';
import fc from 'fast-check';
import { refuses } from '../support/errors.js';
import { check } from '../support/properties.js';
import { parseFile } from '../support/safetensors.js';

const labelled = (labels) => quantize(new Float32Array(labels.length), { dim: 1, labels });
const reloaded = async (table) => (await load(save({ table }))).table();

describe('labels', () => {
  const labels = ['__proto__', 'twice', '7', 'twice', ''];
  const table = labelled(labels);

  test('find their ids, and ids their labels', () => {
    assert.deepEqual(table.labels, labels);
    assert.deepEqual(table.idsOf(['', '7', '__proto__', 7, 7n]), Int32Array.of(4, 2, 0, 2, 2));
    assert.deepEqual(table.idsOf(Uint8Array.of(7)), Int32Array.of(2));
    assert.deepEqual(labelled(labels).labelsOf([4, 1, 0]), ['', 'twice', '__proto__']);
  });

  test('that are missing may be skipped, or stand for an id', () => {
    assert.deepEqual(table.idsOf(['constructor', '7'], { missing: 'skip' }), Int32Array.of(2));
    assert.deepEqual(table.idsOf(['constructor', '7'], { missing: 0 }), Int32Array.of(0, 2));
    for (const missing of [-2, 5, 0.5]) refuses(() => table.idsOf([], { missing }), 'ARGUMENT', 'missing');
    refuses(() => table.idsOf([], { missing: 'zero' }), 'OPTION', 'missing');
  });

  test('in nested lists give an array for each', () => {
    const found = table.idsOf([['7', 'no'], [], BigInt64Array.of(7n)], { missing: 'skip' });
    assert.deepEqual(found, [Int32Array.of(2), new Int32Array(), Int32Array.of(2)]);
    assert.throws(() => table.idsOf([['7', ''], ['no']]), { message: /^labels\[1\]\[0\], "no"/, position: 2 });
  });

  test('and features are frozen copies', () => {
    const names = ['a'];
    const named = quantize([[1]], { labels: names, features: names });
    names[0] = 'b';
    assert.deepEqual([named.labels, named.features], [['a'], ['a']]);
    assert.ok(Object.isFrozen(named.labels) && Object.isFrozen(named.features));
  });

  test('that are missing, ambiguous or of another kind are errors', () => {
    refuses(() => table.idsOf(['7', 'constructor']), 'NAME', 'labels[1]', '"constructor"', "missing: 'skip'");
    for (const missing of ['skip', 0]) refuses(() => table.idsOf(['twice'], { missing }), 'NAME', 'rows 1, 3');
    refuses(() => table.idsOf(['\u001b[2J\u009b']), 'NAME', '\\u001b[2J\\u009b');
    // 2^53 may be a rounded 2^53 + 1.
    for (const wrong of [7.5, 2 ** 53, null, true]) refuses(() => table.idsOf(['7', wrong]), 'ARGUMENT', 'labels[1]');
    for (const wrong of ['7', Float32Array.of(7)]) refuses(() => table.idsOf(wrong), 'ARGUMENT', 'array of strings');
    refuses(() => table.labelsOf([5]), 'ID', 'ids[0]');
    refuses(() => quantize([[1]]).idsOf(['a']), 'NAME', 'has none');
    refuses(() => quantize([[1]]).labelsOf([0]), 'NAME', 'has none');
    refuses(() => quantize([[1]], { labels: ['a', 'b'] }), 'ARGUMENT', '1 rows', 'got 2');
  });

  test('of any text are found as a Map finds them, also after saving', async () => {
    const awkward = fc.constantFrom('"', '\\', ',', ']', ' ', '\0', '\n', '\ud800', '\udc00', '😀', 'é', 'a');
    const texts = fc.uniqueArray(fc.string({ unit: awkward, maxLength: 20 }), { maxLength: 60 });
    const property = async (known, others) => {
      const asked = [...others, ...known];
      const expected = Int32Array.from(asked, (label) => known.indexOf(label)).filter((id) => id >= 0);
      for (const each of [labelled(known), await reloaded(labelled(known))]) {
        assert.deepEqual(each.idsOf(asked, { missing: 'skip' }), expected);
        assert.deepEqual(each.labelsOf([...known.keys()]), known);
        assert.deepEqual(each.labels, known);
      }
    };
    await check(fc.asyncProperty(texts, texts, property), 200);
  });

  test('are found in lists of any length, and at any length', () => {
    const many = Array.from({ length: 10_000 }, (_, id) =>
      `${id}`.padEnd(id % 2000 ? 300 : 2 ** 20 * (id / 4000), '.'),
    );
    assert.deepEqual(labelled(many).idsOf(many), Int32Array.from(many.keys()));
    const long = 'x'.repeat(2 ** 20);
    assert.deepEqual(table.idsOf([long, '7'], { missing: 'skip' }), Int32Array.of(2));
    refuses(() => labelled([long, long]).idsOf([long]), 'NAME', 'rows 0, 1');
  });
});

describe('integer labels', () => {
  const [LEAST, MOST] = [-(2n ** 63n), 2n ** 64n - 1n];

  test('mean their decimal spelling, and no other', async () => {
    const table = labelled([7, 0n, -1, LEAST]);
    for (const each of [table, await reloaded(table)]) {
      assert.deepEqual(each.labels, ['7', '0', '-1', '-9223372036854775808']);
      assert.deepEqual(each.idsOf([7, 7n, '7', '-1', -0, `${LEAST}`]), Int32Array.of(0, 0, 0, 2, 1, 3));
      const others = ['07', '+7', '7.0', ' 7', '7\n', '0x7', '', '-0', 'seven', MOST, 2n ** 64n + 7n, -LEAST];
      assert.deepEqual(each.idsOf(others, { missing: 'skip' }), new Int32Array());
      assert.deepEqual(each.idsOf(BigUint64Array.of(MOST, 7n), { missing: 1 }), Int32Array.of(1, 0));
    }
  });

  test('take the narrowest form that holds them all, and a wider one when they must', async () => {
    const dtypeOf = (table) => parseFile(save({ table })).header['table.labels'].dtype;
    assert.deepEqual([Uint8Array.of(1), [-1], [1, MOST], [-1, MOST], [1, '2']].map(labelled).map(dtypeOf), [
      'I64',
      'I64',
      'U64',
      'U8',
      'U8',
    ]);
    const table = labelled([1]);
    const expected = ['1'];
    for (const [label, dtype] of [
      ['2', 'I64'],
      [MOST, 'U64'],
      [-1, 'U8'],
      ['x', 'U8'],
    ]) {
      table.add([0], { labels: [label] });
      expected.push(`${label}`);
      assert.equal(dtypeOf(table), dtype);
      assert.deepEqual((await reloaded(table)).idsOf(expected), Int32Array.from(expected.keys()));
    }
  });

  test('stay integers in a table that starts empty, and beside a forgotten one', () => {
    const table = labelled(new BigUint64Array(0));
    table.add([0, 0], { labels: [5n, 6n] });
    table.remove([0]);
    table.add([0], { labels: [MOST] });
    assert.deepEqual(table.labels, ['', '6', `${MOST}`]);
    assert.equal(parseFile(save({ table })).header['table.labels'].dtype, 'U64');
  });

  test('take under 18 bytes each in a file, index included, and are all found', async () => {
    const keys = new BigUint64Array(100_000).map((_, i) => BigInt(i) * 0x9e3779b97f4a7c15n);
    const table = labelled(keys);
    assert.ok(save({ table }).length - table.byteLength < 18 * keys.length);
    assert.deepEqual((await reloaded(table)).idsOf(keys), Int32Array.from(keys.keys()));
  });
});
