import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { quantize, save } from 'embag';
import { compile } from 'embag/ops';
import { withinSize } from '../../js/cli/convert/widths.js';
import { embagError } from '../support/errors.js';
import { seeded } from '../support/random.js';
import { ALL_BITS, norm, rowBytes, rowsOf } from '../support/reference.js';
import { makeFile } from '../support/safetensors.js';
import { convert, embag, folderWith, npy, readBack } from './support.js';

const random = seeded(4);
const users = random.rows(201, 63);
/** One value in each row dwarfs the others, which few bits then lose. */
const items = random.rows(100, 64).map((value, i) => (i % 64 === 0 ? 6 * Math.sign(value) : value));
const checkpoint = {
  'model.safetensors': makeFile(
    {
      users: ['F32', [201, 63], users],
      items: ['F32', [100, 64], items],
      dense: ['F32', [2, 2], Float32Array.of(1, 2, 3, 4)],
      ids: ['I64', [3], BigInt64Array.of(99n, -1n, 0n)],
      wrong: ['I32', [2], Int32Array.of(0, 100)],
    },
    undefined,
    { format: 'pt' },
  ),
};
const tables = ['users', 'items'];
const rejects = (files, options, ...error) => assert.rejects(convert(files, options), embagError(...error));

function errorOf(table, weights) {
  const unpacked = rowsOf(table).flatMap(({ values }) => values);
  return norm(unpacked.map((value, i) => value - weights[i])) / norm([...weights]);
}

describe('choosing tables', () => {
  test('several matrices need --tables, and the rest is kept', async () => {
    await rejects(checkpoint, {}, 'OPTION', '--tables', '"users" (201 × 63)');
    await rejects(checkpoint, { tables: ['user'] }, 'NAME', '"user"', '"users"');
    const { model } = await convert(checkpoint, { tables, pooling: 'mean' });
    assert.deepEqual([model.names, model.metadata], [tables, { format: 'pt' }]);
    assert.deepEqual([model.table('items').bits, model.table('items').pooling], [8, 'mean']);
    assert.deepEqual(model.tensor('dense').data, Float32Array.of(1, 2, 3, 4));
    assert.deepEqual((await convert(checkpoint, { tables, dropOthers: true })).model.tensorNames, []);
  });

  test("an object gives each table the fields of load's entries", async () => {
    const entries = {
      users: {},
      items: { bits: 2, mapping: 'ids', pooling: 'max', paddingIndex: 2, features: ['seen'] },
    };
    const { model } = await convert(checkpoint, { tables: entries, bits: 4, pooling: 'mean' });
    const table = model.table('items');
    assert.deepEqual({ ...table }, { ...table, rows: 3, bits: 2, pooling: 'max', paddingIndex: 2, features: ['seen'] });
    assert.deepEqual(table.gather([0]), quantize(items, { dim: 64, bits: 2 }).gather([99]));
    assert.deepEqual([model.table('users').bits, model.tensorNames.includes('ids')], [4, false]);
    await rejects(checkpoint, { tables: { items: { mapping: 'wrong' } } }, 'ID', 'mapping[1]', '100');
  });

  test('an embag file keeps all that is not asked to change', async () => {
    const packed = quantize(users, { dim: 63, bits: 4, labels: Array.from({ length: 201 }, (_, i) => `u${i}`) }).prune([
      5, 7,
    ]);
    const floats = quantize(items, { dim: 64, bits: 32, pooling: 'mean' });
    const files = {
      'a.safetensors': save(
        new Map([
          ['__proto__', packed],
          ['7', floats],
        ]),
      ),
    };
    const { model } = await convert(files, { tables: ['7'], bits: 2 });
    const kept = model.table('__proto__');
    assert.deepEqual([model.names, kept.labels, kept.unpack()], [['__proto__', '7'], packed.labels, packed.unpack()]);
    assert.deepEqual([model.table('7').bits, model.table('7').pooling], [2, 'mean']);
    await rejects(files, { bits: 2 }, 'OPTION', 'already packed');
  });

  test('packed bytes are checked', async () => {
    const files = { 'a.safetensors': makeFile({ a: ['U8', [2, 12], Float32Array.of(0, 1, 0, 0, Number.NaN, 0)] }) };
    await rejects(files, { tables: { a: { bits: 8, dim: 4 } } }, 'NOT_FINITE', 'row 1');
  });

  test('--name renames one table', async () => {
    assert.deepEqual((await convert(checkpoint, { tables: ['users'], name: 'u' })).model.names, ['u']);
    await rejects(checkpoint, { tables, name: 'u' }, 'OPTION', '--name');
    await rejects(checkpoint, { tables: ['users'], name: 'dense' }, 'NAME', '"dense"');
  });
});

describe('bits and error', () => {
  test("rows are the library's, and the error is that of the rows written", async () => {
    for (const bits of ALL_BITS) {
      for (const range of ['minmax', 'mse']) {
        const { model, result } = await convert(checkpoint, { tables: ['users'], bits, range });
        const { error, recall: _, indexCommand: __, ...line } = result.tables[0];
        assert.deepEqual(model.table().packed(), quantize(users, { dim: 63, bits, range }).packed());
        assert.ok(Math.abs(error - errorOf(model.table(), users)) <= 1e-4 * error, `${bits} bits: ${error}`);
        const sizes = { bytesBefore: users.byteLength, bytesAfter: 201 * rowBytes(bits, 63) };
        assert.deepEqual(line, { name: 'users', rows: 201, dim: 63, bits, labels: false, ...sizes });
      }
    }
  });

  test('the error of a small table owes nothing to the one before it', async () => {
    const small = users.subarray(0, 5);
    const files = { 'a.safetensors': makeFile({ users: ['F32', [201, 63], users], small: ['F32', [1, 5], small] }) };
    const { model, result } = await convert(files, { tables: ['users', 'small'], bits: 2 });
    assert.ok(Math.abs(result.tables[1].error / errorOf(model.table('small'), small) - 1) < 1e-4);
  });

  test('the error does not depend on the scale, and is 0 for zeros', async () => {
    const errorAt = async (scale) =>
      (
        await convert({
          'a.npy': npy(
            '<f4',
            [100, 64],
            items.map((value) => value * scale),
          ),
        })
      ).result.tables[0].error;
    assert.ok(Math.abs((await errorAt(2 ** 100)) / (await errorAt(1)) - 1) < 1e-3);
    assert.equal(await errorAt(0), 0);
  });

  test('the error of long rows is right at sizes whose squares float32 cannot hold', async () => {
    for (const scale of [1e-25, 1, 1e25]) {
      const weights = users.map((value) => value * scale);
      const { result, model } = await convert({ 'a.npy': npy('<f4', [201, 63], weights) }, { bits: 8 });
      assert.ok(Math.abs(result.tables[0].error / errorOf(model.table(), weights) - 1) < 1e-4, `at ${scale}`);
    }
  });

  test('--max-error gives each table the fewest bits that meet it', async () => {
    const errors = [users, items].map((weights, i) => errorOf(quantize(weights, { dim: 63 + i, bits: 4 }), weights));
    const bitsAt = async (maxError) =>
      (await convert(checkpoint, { tables, maxError })).result.tables.map(({ bits }) => bits);
    assert.deepEqual(await bitsAt(errors[0] * 0.999), [8, 8]);
    assert.deepEqual(await bitsAt(errors[0] * 1.001), [4, 8]);
    assert.deepEqual(await bitsAt(errors[1] * 1.001), [4, 4]);
    assert.deepEqual(await bitsAt(0.9), [2, 2]);
    assert.deepEqual(await bitsAt(0.001), [16, 16]);
    assert.deepEqual(await bitsAt(0), [32, 32]);
  });

  test('--max-error passes over widths that overflow or are no smaller', async () => {
    const bitsOf = async (shape, weights) =>
      (await convert({ 'a.npy': npy('<f4', shape, weights) }, { maxError: 0.9 })).model.table().bits;
    assert.equal(
      await bitsOf(
        [100, 64],
        items.map((value) => value * 1e6),
      ),
      8,
    );
    assert.equal(await bitsOf([3200, 2], items), 16);
  });

  test('--max-size is met to the byte, and widens the worst table first', async () => {
    const sizeAt = async (...widths) =>
      (await convert(checkpoint, { tables: { users: { bits: widths[0] }, items: { bits: widths[1] } } })).bytes.length;
    for (const widths of [
      [2, 2],
      [4, 4],
      [4, 8],
      [8, 8],
      [16, 16],
      [32, 32],
    ]) {
      const maxSize = await sizeAt(...widths);
      assert.deepEqual(
        (await convert(checkpoint, { tables, maxSize })).result.tables.map(({ bits }) => bits),
        widths,
      );
      if (widths[0] === 2) await rejects(checkpoint, { tables, maxSize: maxSize - 1 }, 'OPTION', `${maxSize} bytes`);
      else assert.ok((await convert(checkpoint, { tables, maxSize: maxSize - 1 })).bytes.length < maxSize);
    }
  });
});

test('room goes to the most error, and the header counts', () => {
  const ladder = (...errors) => errors.map((error, i) => ({ bits: 2 << i, bytes: 200 << i, error }));
  const ladders = [ladder(0.1, 0.02, 0), ladder(0.9, 0.3, 0)];
  const withHeader = (bytesPerBit) => (widths) => (100 + bytesPerBit) * (widths[0] + widths[1]);
  assert.deepEqual(withinSize(ladders, 600, withHeader(0)), [2, 4]);
  assert.deepEqual(withinSize(ladders, 1000, withHeader(0)), [2, 8]);
  assert.deepEqual(withinSize(ladders, 1209, withHeader(1)), [2, 8]);
});

describe('a table of many pieces', () => {
  const [rows, dim] = [160_000, 64];
  const weights = new Float32Array(rows * dim).map((_, i) => users[i % users.length] + (i >> 6) / rows);
  const fileOf = (values) => ({ 'a.npy': npy('<f4', [rows, dim], values) });

  test('has the same bytes and error on any number of threads', async () => {
    const options = { bits: 4, range: 'mse' };
    const [one, three] = [
      await convert(fileOf(weights), { ...options, threads: 1 }),
      await convert(fileOf(weights), { ...options, threads: 3 }),
    ];
    assert.ok(one.bytes.equals(three.bytes));
    assert.deepEqual(one.result.tables, three.result.tables);
    assert.ok(Buffer.compare(three.model.table().packed(), quantize(weights, { dim, ...options }).packed()) === 0);
  });

  test('has its first bad row named by its number in the whole', async () => {
    const spoilt = (value) => fileOf(weights.with(150_001 * dim + 5, value).with(159_000 * dim, value));
    await rejects(spoilt(Number.NaN), { threads: 3 }, 'NOT_FINITE', 'row 150001 ', 'column 5');
    await rejects(spoilt(Infinity), { maxError: 0.1 }, 'NOT_FINITE', 'row 150001 ');
    await rejects(spoilt(-1e6), { bits: 4 }, 'NOT_FINITE', 'row 150001 ', '--bits 8');
  });
});

describe('--labels', () => {
  const table = { 'a.npy': npy('<f4', [3, 2], users.subarray(0, 6)) };
  const labelsFrom = async (name, text) => (await readBack({ ...table, [name]: text }, { labels: [name] })).labels;

  test('lines', async () => {
    for (const text of ['a\n"\n b', '\ufeffa\r\n"\r\n b\r\n', 'a\r"\r b\r', '\na\n\n"\n b\n\n']) {
      assert.deepEqual(await labelsFrom('l.txt', text), ['a', '"', ' b']);
    }
    assert.deepEqual(await labelsFrom('l.txt', 'a\n\nb\n\n'), ['a', '', 'b']);
    await assert.rejects(labelsFrom('l.txt', 'a\nb\n'), embagError('FORMAT', 'l.txt', '2 labels', '3 rows'));
    await assert.rejects(labelsFrom('l.txt', 'word\na\nb\nc\n'), embagError('FORMAT', '4 labels', 'heading'));
    await assert.rejects(labelsFrom('l.txt', Buffer.from('a\né\nb', 'latin1')), embagError('FORMAT', '--encoding'));
  });

  test('vocabularies', async () => {
    const added = '"added_tokens": [{"id": 2, "content": "7"}]';
    const texts = [
      '["__proto__", "model", "7"]',
      '{"7": 2, "model": 1, "__proto__": 0}',
      `{"model": {"vocab": {"model": 1, "__proto__": 0}}, ${added}}`,
      `{"model": {"vocab": [["__proto__", -1], ["model", -2]]}, ${added}}`,
    ];
    for (const text of texts) assert.deepEqual(await labelsFrom('v.JSON', text), ['__proto__', 'model', '7']);
    await assert.rejects(
      labelsFrom('v.json', '{"a": 0, "b": 1, "c": 3}'),
      embagError('FORMAT', '"c"', 'rows are 0 to 2'),
    );
    await assert.rejects(
      labelsFrom('v.json', '{"a": 0, "b": 1, "c": 2, "d": 2}'),
      embagError('FORMAT', 'both have id 2'),
    );
    await assert.rejects(labelsFrom('v.json', '["a"]'), embagError('FORMAT', '1 label'));
  });

  test('with several tables, each file names its own', async () => {
    const files = { ...checkpoint, 'l.txt': 'x\n'.repeat(100) };
    await rejects(files, { tables, labels: ['l.txt'] }, 'OPTION', 'TABLE=FILE');
    const { model } = await convert(files, { tables, labels: ['items=l.txt'] });
    assert.deepEqual([model.table('users').labels, model.table('items').labels.length], [undefined, 100]);
  });
});

describe('a whole model', () => {
  const graph = {
    inputs: { user: { shape: [null], dtype: 'int64' } },
    nodes: [
      { op: 'embedding', input: 'user', table: 'users' },
      { op: 'linear', name: 'score', weight: { data: 'layer' } },
    ],
    outputs: ['score'],
  };
  const tensors = { layer: { dtype: 'F32', shape: [1, 2], data: Float32Array.of(1, 10) } };
  const files = { 'ranker.safetensors': save({ users: quantize([[0, 255]], { bits: 32 }) }, { tensors, graph }) };

  test('keeps its graph, and still runs', async () => {
    const { model } = await convert(files, { bits: 8 });
    assert.deepEqual([model.table().bits, ...compile(model).run({ user: [0] }).score], [8, 2550]);
  });

  test('keeps the names that the graph reads, unless that is dropped', async () => {
    await rejects(files, { name: 'people' }, 'OPTION', '--name', 'graph');
    const { model } = await convert(files, { name: 'people', dropOthers: true });
    assert.deepEqual([model.names, model.graph], [['people'], undefined]);
  });

  test('keeps and shows several graphs', async () => {
    const users = quantize([[0, 255]], { bits: 32 });
    const several = { 'shop.safetensors': save({ users }, { tensors, graphs: { first: graph, second: graph } }) };
    const { model } = await convert(several, { bits: 8 });
    assert.deepEqual(model.graphs, { first: graph, second: graph });
    const folder = folderWith(several);
    const { stdout } = embag(folder, 'inspect', 'shop.safetensors');
    assert.match(stdout, /2 graphs\n.*^graph "first": 2 nodes$.*score.*^graph "second": 2 nodes$.*score/ms);
    const { graphs } = JSON.parse(embag(folder, 'inspect', 'shop.safetensors', '--json').stdout);
    assert.deepEqual([graphs.first.outputs, graphs.second.nodes], [['score'], 2]);
  });

  test('shows its inputs, outputs and layers', () => {
    const { stdout } = embag(folderWith(files), 'inspect', 'ranker.safetensors');
    for (const line of [/graph of 2 nodes/, /^user +int64 +N$/m, /^output\nscore$/m, /^linear +layer +1 × 2 +F32$/m])
      assert.match(stdout.replace(/^ +/gm, ''), line);
  });
});
