import assert from 'node:assert/strict';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { Worker } from 'node:worker_threads';
import { attach, load, Model, quantize, save } from 'embag';
import { storeOf } from '../../js/tables/table.js';
import { embagError, refuses } from '../support/errors.js';
import { temporaryFolder } from '../support/folders.js';
import { seeded } from '../support/random.js';
import { makeFile } from '../support/safetensors.js';
import { runModule } from '../support/scripts.js';
import { compareThreads, sampleFile, workOn } from './work.js';

/** Gives the thread and its first message. */
async function start(job, given) {
  const worker = new Worker(new URL('thread.js', import.meta.url), { workerData: { job, ...given } });
  const [message] = await once(worker, 'message');
  return { worker, message };
}

const memoryOf = (model) => storeOf(model.table()).block.arena.memory;
const wideFile = () => save({ wide: quantize(seeded(1).rows(20_000, 64), { dim: 64 }) });
const ONES = new Float32Array(64).fill(1);

test('two threads use tables, labels and a graph at once, and leave them as they were', async () => {
  const { actual, expected, isWhole } = await compareThreads(
    async (given) => (await start('workBeside', given)).message,
  );
  assert.deepEqual(actual, expected);
  assert.ok(isWhole);
});

test('threads that are ended in the middle of a search harm no other', async () => {
  const file = wideFile();
  const expected = (await load(file)).table().topK(ONES, 10, { metric: 'cosine' });
  const model = await load(file, { shared: true });
  // The first is most likely ended while it finds the norms.
  for (let turn = 0; turn < 4; turn++)
    await (await start('searchForEver', { handle: model.share() })).worker.terminate();
  assert.deepEqual(model.table().topK(ONES, 10, { metric: 'cosine' }), expected);
  const { worker, message } = await start('searchAndWait', { handle: model.share() });
  await worker.terminate();
  assert.deepEqual(message, expected.ids);
});

test('threads that come and go take no more memory, and find the norms that others found', async () => {
  const model = await load(wideFile(), { shared: true });
  const size = memoryOf(model).buffer.byteLength;
  for (let turn = 0; turn < 3; turn++)
    await (await start('searchAndWait', { handle: model.share() })).worker.terminate();
  model.table().topK(ONES, 1);
  assert.equal(storeOf(model.table()).searchCache.known, 20_000);
  assert.equal(memoryOf(model).grow(0) * 65536, size);
});

test('a thread that attaches and disposes without ever yielding takes no more memory', async () => {
  const model = await load(wideFile(), { shared: true });
  const pages = memoryOf(model).grow(0);
  for (let turn = 0; turn < 20; turn++) {
    const attached = attach(model.share());
    attached.table().bag([turn]);
    attached.dispose();
  }
  assert.equal(memoryOf(model).grow(0), pages);
});

test('shared models that were disposed of do not pile up', () => {
  const growth = runModule(`import { load, quantize, save } from 'embag';
    const file = save({ t: quantize(new Float32Array(32e6), { dim: 64 }) });
    const before = process.memoryUsage.rss();
    for (let turn = 0; turn < 50; turn++) (await load(file, { shared: true })).dispose();
    console.log(process.memoryUsage.rss() - before);`);
  assert.ok(Number(growth) < 600e6, `${growth} bytes`);
});

test('attaching copies no rows, and disposing leaves the other models alone', async () => {
  const path = join(temporaryFolder(), 'model.safetensors');
  writeFileSync(path, sampleFile());
  const model = await load(path, { shared: true });
  const [expected, handle] = [workOn(await load(path), 1), structuredClone(model.share())];
  const [first, second] = [attach(handle), attach(handle)];
  const [own, theirs] = [model, first].map((each) => storeOf(each.table('named')).block.bytes());
  own[63] = 99;
  assert.equal(theirs[63], 99);
  for (const each of [model, first]) each.dispose();
  refuses(() => model.share(), 'DISPOSED');
  for (const each of [second, attach(handle), attach(second.share())]) assert.equal(workOn(each, 1), expected);
});

test('shared tables refuse changes, but may be pruned and put in other models', async () => {
  const table = (await load(save({ t: quantize([[1], [2]], { bits: 32, labels: [5, 6] }) }), { shared: true })).table();
  for (const change of [() => table.set([0], [3]), () => table.add([3], { labels: [7] }), () => table.remove([0])]) {
    refuses(change, 'OPTION', 'shared');
  }
  refuses(() => table.upsert([5], [3]), 'OPTION', 'shared');
  refuses(() => table.setFields([0], { n: [2] }), 'OPTION', 'shared');
  const pruned = table.prune([1]);
  pruned.add([3], { labels: [7] });
  const mixed = new Model({ table, pruned, other: quantize([[4]]) });
  assert.deepEqual([...mixed.bag({ keys: mixed.names, values: [0, 2, 0], lengths: [1, 1, 1] }).values], [1, 3, 4]);
  refuses(() => mixed.share(), 'OPTION', '"pruned"', 'shared: true');
  assert.deepEqual(attach(new Model({ renamed: table }).share()).table('renamed').labels, ['5', '6']);
});

test('labels that come without an index get one before they are shared', async () => {
  const json = Buffer.from('[ "\\u00e9" ]');
  const tensors = { t: ['F32', [1, 1], new Float32Array(1)], l: ['U8', [json.length], json] };
  const model = await load(makeFile(tensors, [{ name: 't', bits: 32, dim: 1, labels: 'l' }]), { shared: true });
  const table = attach(model.share()).table();
  assert.ok(storeOf(table).labels.state.isIndexed);
  assert.deepEqual(table.idsOf(['é']), Int32Array.of(0));
});

test('what is no handle is refused', async () => {
  const model = await load(wideFile(), { shared: true });
  for (const wrong of [undefined, {}, { sharedTables: [] }, model, JSON.parse(JSON.stringify(model.share()))]) {
    refuses(() => attach(wrong), 'ARGUMENT', 'model.share()');
  }
  await assert.rejects(load(wideFile(), { shared: 1 }), embagError('OPTION', 'shared'));
});
