// Index files are untrusted: a spoiled one is refused, or gives an index that works.
import assert from 'node:assert/strict';
import { openIndex } from 'embag/remote';
import { buildIndex, loadIndex } from 'embag/search';
import { asVersion2 } from '../search/reference.js';
import { seeded } from '../support/random.js';
import { CODE_BITS } from '../support/reference.js';
import { parseFile, rawFile } from '../support/safetensors.js';
import { assertRefusal, attempt, fuzzBothWays } from './oracle.js';

const FILES = [];
for (const [i, bits] of CODE_BITS.entries()) {
  const labels = i ? Array.from({ length: 40 }, (_, id) => (i === 1 ? id : `row ${id}`)) : undefined;
  for (const remote of [false, true]) {
    const index = await buildIndex(seeded(i).rows(40, 5), { dim: 5, bits, lists: 4, labels, remote });
    index.remove([7]);
    FILES.push(index.save());
    if (!remote) FILES.push(asVersion2(index.save()));
  }
}

const NUMBERS = [0, 1, -1, 2, 4, 5, 8, 16, 17, 32, 39, 40, 0.5, 2 ** 31, 1e30, 1e-30, 1e300];
const VALUES = [...NUMBERS, null, undefined, '', 'cosine', 'starts', 'reaches', 'rows', 'rows.mapping', [], {}, true];
const WORDS = [0, 1, -1, 39, 40, 2 ** 31 - 1, -(2 ** 31), 0x7f800000, 0x7fc00000, 0x7f7fffff, 0x7e000000, 0x7bff7bff];

function spoil(random, bytes) {
  const pick = (list) => list[random.below(list.length)];
  const { header, start } = parseFile(bytes);
  const data = bytes.slice(start);
  const metadata = header.__metadata__;
  if (random.below(3)) {
    const [first, end] = header[pick(Object.keys(header).slice(1))].data_offsets;
    const at = first + 4 * random.below((end - first) >> 2);
    new DataView(data.buffer).setInt32(at, random.below(3) ? pick(WORDS) : random.below(2 ** 32), true);
  } else {
    const key = pick(['embag', 'embag.index']);
    const json = JSON.parse(metadata[key]);
    const target = json.tables ? pick(json.tables) : json;
    target[pick([...Object.keys(target), 'mapping', 'paddingIndex', 'remote'])] = pick(VALUES);
    metadata[key] = JSON.stringify(json);
  }
  return rawFile(header, data);
}

fuzzBothWays('spoiled index files', 600, async (random) => {
  let bytes = FILES[random.below(FILES.length)];
  for (let left = random.below(3); left >= 0; left--) bytes = spoil(random, bytes);
  await openIndex(new Blob([bytes]))
    .then(async (remote) => {
      const query = random.normals(remote.dim);
      await remote.topK(query, 30, { probes: 1, exclude: [0] });
      await remote.topK(query, 3, { candidates: [1, 7, 20] });
    })
    .catch(assertRefusal);
  const index = await loadIndex(bytes).catch(assertRefusal);
  if (!index) return false;
  const query = random.normals(index.dim);
  const { ids } = index.topK(query, Infinity);
  assert.deepEqual([ids.length, new Set(ids).size, ids.every((id) => id >= 0 && id < index.rows)], [39, 39, true]);
  index.topK(query, 3, { mask: new Uint8Array(index.rows).fill(1), exclude: [0] });
  assert.ok(index.topK(query, 30, { probes: 1 }).ids.every((id) => ids.includes(id)));
  index.scores(query);
  index.unpack();
  // Extreme numbers may be refused when they are used.
  attempt(() => index.labelsOf(ids));
  attempt(() => index.set(random.ids(200, 40), random.rows(200, index.dim)));
  attempt(() => index.add(query));
  attempt(() => index.add(query, { labels: ['new'] }));
  attempt(() => index.remove(ids.subarray(0, 9)));
  const copy = await attempt(() => loadIndex(index.save())).result;
  if (copy) assert.deepEqual(copy.topK(query, 5), index.topK(query, 5));
  index.dispose();
  copy?.dispose();
  return true;
});
