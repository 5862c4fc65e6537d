// Each case runs in a process of its own, where memory can be measured.

import assert from 'node:assert/strict';
import { createWriteStream, statSync } from 'node:fs';
import { totalmem } from 'node:os';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { test } from 'node:test';
import { fromPacked, saveStream } from 'embag';
import { temporaryFolder } from '../support/folders.js';
import { skipUnless } from '../support/needs.js';
import { rawFile } from '../support/safetensors.js';
import { HABITS } from './habits.js';
import { growthOf, isolated, NODE } from './isolated.js';

const MB = 1e6;
/** The heap lets an idle memory go after any collection, so reuse can be counted only where it hears of none. */
const WITHOUT_FINALIZERS = [
  ...NODE,
  '--import=data:text/javascript,FinalizationRegistry.prototype.register = () => {}',
];
const withoutRoom = skipUnless(totalmem() > 12e9, '12 GB of memory');

for (const [name, { mostMegabytes }] of Object.entries(HABITS)) {
  test(`${name} stays within ${mostMegabytes} MB`, (t) => {
    const growth = growthOf(name);
    t.diagnostic(`grew by ${Math.round(growth / MB)} MB`);
    assert.ok(growth < mostMegabytes * MB, `grew by ${growth / MB} MB`);
  });
}

test('a table that is still loading is not moved from under its source', () => {
  const values = isolated(async ({ fromPacked, load, save }, { collect }) => {
    const table = (rows) => fromPacked(new Float32Array(rows).fill(7).buffer, { dim: 1, bits: 32 });
    const neighbour = table(4e5);
    const file = save({ small: table(100) });
    let sent = 0;
    async function pull(controller) {
      if (sent >= file.length) return controller.close();
      if (sent > file.length - 300) {
        // Its memory falls out of use, and has little else in it.
        neighbour.dispose();
        globalThis.others ??= Array.from({ length: 20 }, () => table(4e5));
        await collect();
      }
      controller.enqueue(file.slice(sent, sent + 100));
      sent += 100;
    }
    const model = await load(new ReadableStream({ pull }, { highWaterMark: 0 }));
    return [...new Set(model.table().unpack())];
  });
  assert.deepEqual(values, [7]);
});

test('1,000 live tables share a few memories, and each keeps its own rows', () => {
  const { memories, sums } = isolated(({ quantize }, { made }) => {
    const tables = Array.from({ length: 1000 }, (_, i) =>
      quantize(new Float32Array(50_000).fill(i), { dim: 50, bits: 32 }),
    );
    return { memories: made.count, sums: tables.map((table) => table.bag([0, 999])[49]) };
  });
  assert.ok(memories < 30, `${memories} memories`);
  assert.deepEqual(
    sums,
    Array.from({ length: 1000 }, (_, i) => 2 * i),
  );
});

test("a disposed table's memory is reused, as is that of a failed or aborted load", () => {
  async function scenario({ fromPacked, save, saveStream, load }, { made }) {
    const bytes = new Uint8Array(72 * 100_000);
    const first = fromPacked(bytes, { dim: 64, bits: 8 });
    const file = save({ first });
    first.dispose();
    const before = made.count;
    for (let i = 0; i < 8; i++) {
      const table = fromPacked(bytes, { dim: 64, bits: 8 });
      const stream = saveStream({ table });
      table.dispose();
      await (i % 2 ? stream.cancel() : new Response(stream).arrayBuffer());
      const controller = new AbortController();
      await load(file, { signal: controller.signal, onProgress: () => controller.abort() }).catch(() => {});
      await load(new Response(file.slice(0, 5000))).catch(() => {});
      try {
        fromPacked(bytes, { dim: 64, bits: 8, pooling: 'none' });
      } catch {}
    }
    return made.count - before;
  }
  assert.equal(isolated(scenario, null, WITHOUT_FINALIZERS), 0);
});

test('a search is not misled by what a disposed table left, and writes only in its own table', () => {
  const results = isolated(({ fromPacked }) => {
    const ones = (rows, mapping) => fromPacked(new Float32Array(rows).fill(1).buffer, { dim: 1, bits: 32, mapping });
    ones(5000).dispose();
    const [searched, neighbour] = [ones(1000, [0]), ones(1000)];
    return [searched.topK([1], Infinity, { metric: 'cosine' }).ids.length, ...neighbour.bag([0, 999])];
  });
  assert.deepEqual(results, [1000, 2]);
});

test('pruning gives back the room that it works in', () => {
  const memories = isolated(({ fromPacked }, { made }) => {
    const table = fromPacked(new Uint8Array(4e5), { dim: 1, bits: 32 });
    for (let i = 0; i < 20; i++) table.prune([0]).dispose();
    return made.count;
  });
  assert.equal(memories, 1);
});

test("a forgotten table's room is reused beside a live one", () => {
  const memories = isolated(async ({ fromPacked }, { made, collect }) => {
    const make = () => fromPacked(new Uint8Array(1e6), { dim: 1, bits: 32 });
    const live = make();
    for (let i = 0; i < 20; i++) {
      make();
      await collect();
    }
    return made.count + live.gather([0])[0];
  });
  assert.equal(memories, 1);
});

test("a disposed table's room is not freed again when it is collected", () => {
  const values = isolated(async ({ quantize }, { collect }) => {
    const make = (value) => quantize([[value]], { bits: 32 });
    make(1).dispose();
    const successor = make(2);
    await collect();
    return [make(3), successor].map((table) => table.unpack()[0]);
  });
  assert.deepEqual(values, [3, 2]);
});

test("a model's tables move into one memory, whole", () => {
  const { memories, values, seconds } = isolated(async ({ quantize, Model }) => {
    const { storeOf } = await import('./js/tables/table.js');
    const tables = Array.from({ length: 12 }, (_, i) =>
      quantize(new Float32Array(5e5).fill(i), { dim: 1, bits: 32 }).prune(
        new Int32Array(i % 2 ? 5e5 : 1).map((_, id) => id),
      ),
    );
    const model = new Model(new Map(tables.map((table, i) => [`${i}`, table])));
    const memories = new Set(tables.map((table) => storeOf(table).block.arena)).size;
    const ids = new Array(12).fill(0);
    const { values } = model.bag({ keys: model.names, values: ids, lengths: new Array(12).fill(1) });
    return { values: [...values], memories, seconds: tables.map((table) => table.gather([1])[0]) };
  });
  assert.deepEqual([memories, values], [1, Array.from({ length: 12 }, (_, i) => i)]);
  assert.deepEqual(seconds, [0, 1, 0, 3, 0, 5, 0, 7, 0, 9, 0, 11]);
});

test('running out of memory is an EmbagError, and other tables keep working', () => {
  const outcome = isolated(({ quantize, fromPacked }, { made }) => {
    const table = quantize([[1, 2]], { bits: 32 });
    made.refuse = true;
    try {
      return fromPacked(new Uint8Array(1e8), { dim: 1, bits: 32 });
    } catch (error) {
      return [error.name, error.code, ...table.bag([0, 0])];
    }
  });
  assert.deepEqual(outcome, ['EmbagError', 'EMBAG_MEMORY', 2, 4]);
});

test('a load that runs out of memory halfway gives back what it took', () => {
  const table = (i) => ({ dtype: 'F32', shape: [750_000, 1000], data_offsets: [3e9 * i, 3e9 * (i + 1)] });
  const headers = [{ a: table(0), b: table(1) }, { a: table(0) }].map((header) => [...rawFile(header)]);
  async function scenario({ load }, { made }, files) {
    // There is one more memory to be had, and each table needs one.
    Object.defineProperty(made, 'refuse', { get: () => made.count > 1 });
    const codeOf = (file) => load(new Response(Uint8Array.from(file))).catch(({ code }) => code);
    return [await codeOf(files[0]), await codeOf(files[1])];
  }
  // The second gets its memory, and then finds that the file has no rows.
  assert.deepEqual(isolated(scenario, headers, WITHOUT_FINALIZERS), ['EMBAG_MEMORY', 'EMBAG_FORMAT']);
});

test("an engine's own refusal of memory is an EmbagError too", () => {
  const scenario = ({ fromPacked }) => {
    try {
      return fromPacked(new Uint8Array(1e8), { dim: 1, bits: 32 });
    } catch (error) {
      return error.code;
    }
  };
  assert.equal(isolated(scenario, null, [...NODE, '--wasm-max-mem-pages=1000']), 'EMBAG_MEMORY');
});

test('a size past a limit is refused without taking memory', () => {
  const huge = (dtype, shape, size) => ({ a: { dtype, shape, data_offsets: [0, size] } });
  const headers = [
    huge('F32', [2 ** 24, 64], 2 ** 32),
    huge('F32', [1, 65537], 262148),
    huge('U8', [2 ** 40], 2 ** 40),
  ];
  const claims = [...headers.map((header) => [...rawFile(header)]), [1, 0xe1, 0xf5, 5, 0, 0, 0, 0, 123]];
  const { codes, growth, memories } = isolated(async ({ load }, { growth, made }, files) => {
    const codes = await Promise.all(
      files.map((file) => load(new Blob([Uint8Array.from(file)]).stream()).catch(({ code }) => code)),
    );
    return { codes, growth: growth(), memories: made.count };
  }, claims);
  assert.deepEqual([codes, memories], [['EMBAG_LIMIT', 'EMBAG_LIMIT', 'EMBAG_LIMIT', 'EMBAG_FORMAT'], 1]);
  assert.ok(growth < 50 * MB, `grew by ${growth / MB} MB`);
});

test('loading a 500 MB file grows the process by less than 1.15 times its size', async (t) => {
  const folder = temporaryFolder();
  const path = join(folder, 'large.safetensors');
  const table = fromPacked(new Uint8Array(72 * 7e6), { dim: 64, bits: 8 });
  await pipeline(saveStream({ table }), createWriteStream(path));
  table.dispose();
  const ratio =
    isolated(async ({ load }, { growth }, path) => (await load(path)) && growth(), path) / statSync(path).size;
  t.diagnostic(`grew by ${ratio.toFixed(3)} times the file`);
  assert.ok(ratio > 0.9 && ratio < 1.15, `grew by ${ratio} times the file`);
});

test('tables past 2 GiB work, in a model of more than 4 GiB', { skip: withoutRoom }, () => {
  const results = isolated(({ fromPacked, Model }) => {
    const rows = 2_200_000;
    const bytes = new Uint8Array(rows * 1008);
    bytes.set([3, 5], (rows - 1) * 1008);
    const [a, b] = [1, 2].map((bias) => {
      bytes.set(new Uint8Array(Float32Array.of(2, bias).buffer), rows * 1008 - 8);
      return fromPacked(bytes, { dim: 1000, bits: 8 });
    });
    const last = rows - 1;
    const { values } = new Model({ a, b }).bag({
      keys: ['b', 'a'],
      values: [last, last, last, 0, 0, last],
      lengths: [1, 2, 2, 1],
    });
    return [
      [...a.gather([last]).subarray(0, 3)],
      [0, 1000, 2000, 3000].map((at) => Math.round(values[at])),
      [...b.topK(a.gather([last]), 1).ids],
      [...a.prune([last]).packed().subarray(0, 2)],
    ];
  });
  assert.deepEqual(results, [[7, 11, 1], [0, 8, 7, 16], [2_199_999], [3, 5]]);
});

test('a table that leaves no room for the lengths of its rows can be searched', { skip: withoutRoom }, () => {
  const results = isolated(({ fromPacked }) => {
    const floats = new Float32Array(4_250_000 * 252);
    floats[floats.length - 1] = 3;
    const table = fromPacked(floats.buffer, { dim: 252, bits: 32 });
    const { ids, scores } = table.topK(new Float32Array(252).fill(2), 1);
    return [...ids, ...scores];
  });
  assert.deepEqual(results, [4_249_999, 6]);
});
