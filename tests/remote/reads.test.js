// What is read, how much at once, and what is kept.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { save } from 'embag';
import { EmbagError, open } from 'embag/remote';
import { embagError } from '../support/errors.js';
import { parseFile } from '../support/safetensors.js';
import { runModule } from '../support/scripts.js';
import { assertSameBits, recording, sample, spread } from './support.js';

const ROW = 72;
const { table: local, bytes } = sample(1, 20_000);
const { start } = parseFile(bytes);

/** The table, and a function that gives the reads that a call makes. */
async function watch(file, options) {
  const source = recording(file);
  const remote = (await open(source, options)).table();
  return async (method, ...args) => {
    source.reads.length = 0;
    await remote[method](...args);
    return source.reads;
  };
}

/** A source whose reads, once it is `held`, wait in `pending` for the test to settle them. */
function gated(file) {
  return {
    file,
    pending: [],
    read(offset, length) {
      const slice = () => this.file.subarray(offset, offset + length);
      if (!this.held) return slice();
      return new Promise((resolve, fail) => this.pending.push({ finish: () => resolve(slice()), fail }));
    },
  };
}

test('opening reads the header alone', async () => {
  const source = recording(bytes);
  await open(source);
  assert.deepEqual(source.reads.flat(), [0, 8, 8, start - 8]);
});

test('near rows share a request, of at most 1 MiB; repeats and padding are not read', async () => {
  const readsOf = await watch(bytes, { cacheBytes: 0 });
  assert.deepEqual(await readsOf('bag', [5000, 12, 10, 12, 900], { paddingIndex: 900 }), [
    [start + 10 * ROW, 3 * ROW],
    [start + 5000 * ROW, ROW],
  ]);
  const lengths = (await readsOf('gather', [...Array(20_000).keys()])).map(([, length]) => length);
  assert.deepEqual(lengths, [14_563 * ROW, 5437 * ROW]);
  assert.deepEqual(await readsOf('bag', []), []);
});

test('of a mapping, only the entries of the ids are read', async () => {
  const file = save({ items: local.prune([100, 15_000]) });
  const { header, start } = parseFile(file);
  const [mapping, rows] = ['items.mapping', 'items'].map((name) => start + header[name].data_offsets[0]);
  assert.deepEqual(await (await watch(file))('bag', [15_000, 7]), [
    [mapping + 4 * 7, 4],
    [mapping + 4 * 15_000, 4],
    [rows + ROW, ROW],
  ]);
});

test('the cache keeps the rows in use, and drops the others', async () => {
  const readsOf = await watch(bytes, { cacheBytes: 10_000 });
  await readsOf('bag', [1, 19_999]);
  for (const id of spread(90, 200)) assert.deepEqual(await readsOf('bag', [1, id]), [[start + id * ROW, ROW]]);
  assert.equal((await readsOf('bag', [19_999])).length, 1);
});

test('the cache takes no more memory than cacheBytes, even for rows of four bytes', () => {
  const script = `
    import { quantize, save } from 'embag';
    import { open } from 'embag/remote';
    const file = save({ t: quantize(new Float32Array(400_000), { dim: 1, bits: 32 }) });
    const read = (offset, length) => file.subarray(offset, offset + length);
    const table = (await open({ read }, { cacheBytes: 4e6 })).table();
    const used = () => (gc(), gc(), process.memoryUsage().heapUsed + process.memoryUsage().arrayBuffers);
    await table.bag([0]);
    const before = used();
    let most = 0;
    for (let first = 0; first < 400_000; first += 20_000) {
      await table.bag(Int32Array.from({ length: 20_000 }, (_, i) => first + i));
      most = Math.max(most, used() - before);
    }
    console.log(most);`;
  // A compiler on another thread would keep garbage alive for as long as it works.
  const most = Number(runModule(script, { flags: ['--expose-gc', '--single-threaded'] }));
  assert.ok(most > 1e6 && most < 4e6, `${most} bytes`);
});

test('calls reuse their wasm memory', async (t) => {
  const remote = (await open(recording(bytes))).table();
  const ids = [...Array(20_000).keys()];
  const call = () => Promise.all([remote.bag(ids), remote.gather(ids)]);
  await call();
  const { mock } = t.mock.method(WebAssembly, 'Memory');
  for (let i = 0; i < 10; i++) await call();
  assert.equal(mock.callCount(), 0);
});

test('all the calls of a model share one limit on requests', async () => {
  const source = gated(bytes);
  const remote = (await open(source, { concurrency: 3 })).table();
  source.held = true;
  const bags = [spread(5), spread(4, 5000), spread(3, 10_000)];
  const results = Promise.all(bags.map((ids) => remote.bag(ids)));
  for (let left = 12; left > 0; left--) {
    await nextTurn();
    assert.equal(source.pending.length, Math.min(left, 3));
    source.pending.pop().finish();
  }
  for (const [i, result] of (await results).entries()) assertSameBits(result, local.bag(bags[i]));
});

test('calls that wait take their turns in order', async () => {
  const source = recording(bytes);
  const remote = (await open(source, { concurrency: 1 })).table();
  source.reads.length = 0;
  await Promise.all([4, 1, 3, 2].map((id) => remote.bag([id])));
  assert.deepEqual(
    source.reads.map(([offset]) => (offset - start) / ROW),
    [4, 1, 3, 2],
  );
});

test('an abort ends its own call, running or waiting, and gives its turns to the others', async () => {
  const source = gated(bytes);
  const remote = (await open(source, { concurrency: 2 })).table();
  source.held = true;
  const controller = new AbortController();
  const { signal } = controller;
  const doomed = [remote.bag(spread(9), { signal }), remote.gather(spread(9, 50), { signal })];
  const spared = remote.bag([7]);
  await nextTurn();
  controller.abort();
  await Promise.all(doomed.map((call) => assert.rejects(call, { name: 'AbortError', code: 'EMBAG_ABORTED' })));
  await nextTurn();
  assert.equal(source.pending.length, 3);
  source.pending[2].finish();
  assertSameBits(await spared, local.bag([7]));
  await assert.rejects(remote.bag([7], { signal }), embagError('ABORTED'));
  await assert.rejects(open(source, { signal }), embagError('ABORTED'));
});

test('a call that has failed makes no more requests', async () => {
  const source = gated(bytes);
  const remote = (await open(source, { concurrency: 2 })).table();
  source.held = true;
  const call = remote.bag(spread(9));
  await nextTurn();
  source.file = bytes.subarray(0, start + 10);
  source.pending.shift().finish();
  await assert.rejects(call, embagError('IO', 'short', `${ROW} bytes from offset ${start}`, 'has 10'));
  const made = source.pending.length;
  await nextTurn();
  assert.equal(source.pending.length, made);
  assert.ok(made <= 2);
});

test("the signal of open has no hold on the model's calls", async () => {
  const controller = new AbortController();
  const model = await open(recording(bytes), { signal: controller.signal });
  controller.abort();
  assertSameBits(await model.table().bag([4]), local.bag([4]));
});

test('once read has thrown, even for an aborted call, nothing read before is mixed with what follows', async () => {
  const next = sample(2, 300, 16, { bits: 4 });
  const source = gated(bytes);
  const remote = (await open(source)).table();
  await remote.bag([1]);

  source.held = true;
  const controller = new AbortController();
  const calls = [remote.bag([250], { signal: controller.signal }), remote.bag([1, 2])];
  await nextTurn();
  controller.abort();
  await assert.rejects(calls[0], embagError('ABORTED'));
  source.pending[0].fail(new Error('replaced'));
  await nextTurn();
  Object.assign(source, { file: next.bytes, held: false });
  source.pending[1].finish();
  await assert.rejects(calls[1], embagError('CHANGED'));

  assertSameBits(await remote.bag([1, 2]), next.table.bag([1, 2]));
  assert.deepEqual([remote.rows, remote.dim, remote.bits], [300, 16, 4]);
});

test('the error of read is the cause, or is passed on if it is an EmbagError', async () => {
  const openThrowing = (error) => open({ read: () => Promise.reject(error) });
  const [plain, ours] = [new Error('no disk'), new EmbagError('EMBAG_CHANGED', 'new etag')];
  await assert.rejects(openThrowing(plain), { code: 'EMBAG_IO', message: /read\(0, 8\).*no disk/, cause: plain });
  await assert.rejects(openThrowing(ours), (error) => error === ours);
});
