import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { load, quantize, save } from 'embag';
import { open } from 'embag/remote';
import { buildIndex, loadIndex } from 'embag/search';
import { embagError } from '../support/errors.js';
import { temporaryFolder } from '../support/folders.js';
import { seeded } from '../support/random.js';
import { parseFile, rawFile } from '../support/safetensors.js';
import { asVersion2, readIndex } from './reference.js';

const index = await buildIndex(seeded(1).rows(300, 12), {
  dim: 12,
  metric: 'cosine',
  labels: [...Array(300).keys()].map(String),
});
const file = index.save();
const QUERY = seeded(2).normals(12);

test('a saved index loads from a path, with its figures, labels and bits', async () => {
  const path = join(temporaryFolder(), 'index.safetensors');
  writeFileSync(path, file);
  let last;
  const loaded = await loadIndex(path, { onProgress: (progress) => (last = progress) });
  assert.deepEqual(last, { loaded: file.length, total: file.length });
  assert.deepEqual(
    [{ ...loaded }, loaded.topK(QUERY, 9), loaded.idsOf([7])],
    [{ ...index }, index.topK(QUERY, 9), Int32Array.of(7)],
  );
  assert.deepEqual(loaded.save(), file);
  await assert.rejects(loadIndex(path, { signal: AbortSignal.abort() }), embagError('ABORTED'));
  await assert.rejects(loadIndex(path, { bits: 4 }), embagError('OPTION', 'loadIndex'));
});

test('no reader of tables takes an index for one, the released one included', async () => {
  assert.equal(JSON.parse(parseFile(file).header.__metadata__.embag).version, 3);
  await assert.rejects(load(file), embagError('FORMAT', 'loadIndex'));
  await assert.rejects(open(new Blob([file])), embagError('FORMAT', 'loadIndex'));
  await assert.rejects(loadIndex(save({ a: quantize([[1]]) })), embagError('FORMAT', 'no index'));
});

test('damage is named', async () => {
  const { header, start } = parseFile(file);
  function withWord(tensor, at, word) {
    const bytes = file.slice();
    new DataView(bytes.buffer).setInt32(start + header[tensor].data_offsets[0] + at, word, true);
    return bytes;
  }
  function withFields(fields) {
    const about = JSON.stringify({ ...JSON.parse(header.__metadata__['embag.index']), ...fields });
    return rawFile({ ...header, __metadata__: { ...header.__metadata__, 'embag.index': about } }, file.subarray(start));
  }
  const firstId = new Int32Array(parseFile(file).data('rows').buffer)[0];
  const rowBytes = header.rows.shape[1];
  for (const [bytes, cause] of [
    [file.subarray(0, -1), 'truncated'],
    [withWord('rows', rowBytes, 300), 'stored row 1 has a bad tag'],
    [withWord('rows', 2 * rowBytes, firstId), 'stored row 2 has a bad tag'],
    [withWord('rows', 4, 0x7f800000), 'stored row 0 has a bad tag'],
    [withWord('rows', 8, 13), 'stored row 0 has a bad tag'],
    [withWord('rows', rowBytes + 10, 13 << 16), 'stored row 1 has a bad tag'],
    [withWord('rows.mapping', 4 * firstId, -1), 'stored row 0 has a bad tag'],
    [withWord('starts', 0, 1), 'starts'],
    [withWord('starts', 4, 301), 'starts'],
    [withWord('reaches', 0, -1), 'reaches'],
    [withFields({ dim: 17 }), 'the dim of rows'],
    [withFields({ metric: 'l2' }), 'metric'],
    [withFields({ unit: 0 }), 'unit'],
    [withFields({ recall: 2 }), 'recall'],
    [withFields({ probes: 0 }), 'probes'],
    [withFields({ remote: 'yes' }), 'remote'],
  ]) {
    await assert.rejects(loadIndex(bytes), embagError('FORMAT', cause));
  }
});

test('a file for openIndex has each row in both its lists, and loads as the same index', async () => {
  const built = await buildIndex(seeded(3).rows(3000, 12), { dim: 12, remote: true });
  const bytes = built.save();
  const stored = readIndex(bytes).lists.flatMap(({ rows }, list) => rows.map((row) => ({ ...row, list })));
  assert.equal(new Set(stored.map(({ id, list }) => `${id} ${list}`)).size, 6000);
  assert.ok(stored.every(({ lists, list }) => lists.includes(list)));
  const loaded = await loadIndex(bytes);
  assert.deepEqual([{ ...loaded }, loaded.topK(QUERY, 9), loaded.save()], [{ ...built }, built.topK(QUERY, 9), bytes]);
});

test('a file of version 2 gives the same rows, and takes changes', async () => {
  const loaded = await loadIndex(asVersion2(file));
  assert.deepEqual([loaded.unpack(), loaded.labels], [index.unpack(), index.labels]);
  assert.deepEqual(loaded.topK(QUERY, 300, { probes: 1 }), index.topK(QUERY, 300));
  loaded.add([QUERY], { labels: ['new'] });
  const copy = await loadIndex(loaded.save());
  assert.deepEqual(copy.labelsOf(copy.topK(QUERY, 1, { probes: 1 }).ids), ['new']);
});

test("in version 1, the key that marks an index is the user's own", async () => {
  const metadata = { embag: '{"version":1,"tables":[]}', 'embag.index': 'mine' };
  assert.deepEqual((await load(rawFile({ __metadata__: metadata }, new Uint8Array()))).metadata, {
    'embag.index': 'mine',
  });
});
