// A default search finds nearly all that scoring every row finds, whatever the data, the call and the history.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { openIndex } from 'embag/remote';
import { buildIndex, loadIndex } from 'embag/search';
import { seeded, times } from '../support/random.js';
import { clusters, factors, noise, repeated, topics } from './families.js';
import { asVersion2, rowsIn } from './reference.js';

const [ROWS, DIM] = [40_000, 48];
const MIN_SHARE = 0.95;

/** A row that ties with the last of the best counts as one of them. `searched` is the index, or a copy of it. */
async function assertFindsMost(index, query, ks, optionsFor = () => ({}), searched = index) {
  // The best rows for the greatest k start with those for every other, so one scan of all rows serves each query.
  const trials = times(60, (i) => {
    const asked = query();
    const options = optionsFor(asked);
    const own = i < 12 ? ks : ks.filter((k) => k <= 10);
    return { asked, options, own, ranking: index.topK(asked, Math.max(...own), { ...options, probes: Infinity }) };
  });
  for (const k of ks) {
    let [found, wanted] = [0, 0];
    for (const { asked, options, ranking } of trials.filter(({ own }) => own.includes(k))) {
      const best = ranking.scores.subarray(0, k);
      const { scores } = await searched.topK(asked, k, options);
      found += scores.filter((score) => score >= best.at(-1)).length;
      wanted += best.length;
    }
    assert.ok(found >= MIN_SHARE * wanted, `${found} of ${wanted} at k = ${k}`);
  }
}

for (const [family, metric] of [
  [factors, 'dot'],
  [clusters, 'cosine'],
  [topics, 'cosine'],
  [repeated, 'cosine'],
  [noise, 'dot'],
]) {
  describe(`${family.name}, by ${metric}`, async () => {
    const random = seeded(1);
    const data = family(random, ROWS, DIM);
    const index = await buildIndex(data.rows, { dim: DIM, metric });
    const spread = Math.hypot(...index.scores(data.query(), { ids: random.ids(400, ROWS) })) / 20;
    const always = (options) => () => options;
    const calls = {
      'with no options': undefined,
      'with the best 100 excluded': (query) => ({ exclude: index.topK(query, 100, { probes: Infinity }).ids }),
      'under a mask of chance': always({ mask: Uint8Array.from(data.topics, () => random.below(10) === 0) }),
      'under a mask of topics': always({ mask: Uint8Array.from(data.topics, (topic) => topic % 4 === 1) }),
      'among candidates': always({ candidates: random.ids(ROWS / 4, ROWS) }),
      'with a bias on every row': always({ bias: random.normals(ROWS).map((value) => spread * value) }),
      'with a boost for some rows': always({
        bias: Float32Array.from(data.topics, () => (random.below(10) ? 0 : 3 * spread)),
      }),
    };
    for (const [name, optionsFor] of Object.entries(calls)) {
      test(name, () => assertFindsMost(index, data.query, [1, 10, 100, 1000], optionsFor));
    }
  });
}

describe('in other forms', async () => {
  const { rows, query } = factors(seeded(2), ROWS, DIM);
  const index = await buildIndex(rows, { dim: DIM });
  const opened = (bytes) => openIndex(new Blob([bytes]));
  const history = (asked) => ({ exclude: index.topK(asked, 100, { probes: Infinity }).ids });

  test('it scans a small part of the lists', () => assert.ok(index.probes < index.lists / 5, `${index.probes}`));

  test('remote', async () => {
    await assertFindsMost(index, query, [10, 500], history, await opened(index.save()));
    const forRemote = await buildIndex(rows, { dim: DIM, remote: true });
    await assertFindsMost(forRemote, query, [10, 500], history, await opened(forRemote.save()));
  });

  test('from a file of version 2, loaded and remote', async () => {
    const bytes = asVersion2(index.save());
    for (const old of [await loadIndex(bytes), await opened(bytes)]) {
      await assertFindsMost(index, query, [10, 500], history, old);
    }
  });
});

describe('after changes', () => {
  test('long rows that are added and removed again leave no trace, in a file either', async () => {
    const random = seeded(3);
    const { rows, query } = factors(random, ROWS, DIM);
    const index = await buildIndex(rows, { dim: DIM });
    const queries = times(30, query);
    const search = (each) => queries.map((asked) => each.topK(asked, 10, { probes: 8 }));
    const before = search(index);
    const ids = index.add(random.normals(10 * DIM).map((value) => 100 * value));
    await assertFindsMost(index, query, [10, 100], () => ({ exclude: ids }));
    index.remove(ids);
    assert.deepEqual([search(index), search(await loadIndex(index.save()))], [before, before]);
  });

  test('doubled with rows of new topics', async () => {
    const [old, fresh] = [4, 5].map((seed) => topics(seeded(seed), ROWS / 2, DIM));
    const index = await buildIndex(old.rows, { dim: DIM, metric: 'cosine' });
    for (const batch of rowsIn(fresh.rows, 500 * DIM)) index.add(batch);
    for (const { query } of [old, fresh]) await assertFindsMost(index, query, [1, 10, 100]);
  });

  test('grown from nothing', async () => {
    const { rows, query } = factors(seeded(6), ROWS, DIM);
    const index = await buildIndex([], { dim: DIM });
    for (const batch of rowsIn(rows, 100 * DIM)) index.add(batch);
    await assertFindsMost(index, query, [1, 10, 500]);
  });
});
