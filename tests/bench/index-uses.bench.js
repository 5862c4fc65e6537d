// An index as it is used: by a recommender, in a browser, from afar, while it grows, and beside an exact table.
import { join } from 'node:path';
import { load, quantize } from 'embag';
import { openIndex } from 'embag/remote';
import { buildIndex } from 'embag/search';
import { recording } from '../remote/support.js';
import { BROWSERS } from '../support/browsers.js';
import { ROOT } from '../support/needs.js';
import { seeded, times } from '../support/random.js';
import { DATA_SETS, K, loadData } from './index-data.js';
import { measureSearches } from './index-workload.js';
import { median, race, timed } from './measure.js';
import { digits, duration, heading, report, wanted } from './report.js';

const data = await loadData(DATA_SETS.find(({ name }) => name === 'static-300k'));
const { dim, vectors, queries } = data;
const build = (rows, options) => buildIndex(rows, { dim, metric: 'cosine', ...options });
const inTurn = (asked, search) => timed((turn) => search(asked[turn % asked.length]));

/** The share of what `truth` finds that `search` finds too. */
function shareFound(asked, search, truth) {
  const shares = asked.map((each) => {
    const [found, best] = [new Set(search(each).ids), truth(each).ids];
    return best.filter((id) => found.has(id)).length / best.length;
  });
  return (shares.reduce((sum, share) => sum + share) / shares.length).toFixed(3);
}

/** The README's example: the best k for the mean of a history, which is left out. */
async function recommend(name, exact, index, historyOf) {
  const users = times(100, historyOf).map((exclude) => ({ exclude, taste: exact.bag(exclude, { mode: 'mean' }) }));
  for (const k of [10, 500]) {
    const searchOf = (searched, options) => (user) =>
      searched.topK(user.taste, k, { exclude: user.exclude, ...options });
    const [search, truth] = [searchOf(index), searchOf(exact)];
    const recalls = [search, searchOf(index, { probes: Infinity })].map((each) => shareFound(users, each, truth));
    const { micros } = await race({ search: inTurn(users, search) });
    console.log(
      `${name}, top-${k}: recall ${recalls[0]}, and ${recalls[1]} of all lists, in ${duration(micros.search)}`,
    );
  }
}

const CASES = {
  async 'a recommendation'() {
    const random = seeded(1);
    const films = (await load(join(ROOT, 'web/films/data/films-32.safetensors'))).table();
    const sentences = quantize(vectors, { dim, bits: 32 });
    for (const [name, exact, index] of [
      ['film factors', films, await buildIndex(films)],
      ['sentences', sentences, await build(vectors)],
    ]) {
      const any = (count) => random.ids(count, exact.rows);
      const around = (id) => [...exact.topK(exact.gather([id]), 10).ids];
      await recommend(`${name}, ten rows at random`, exact, index, () => any(10));
      await recommend(`${name}, three tastes of ten rows`, exact, index, () => [...any(3)].flatMap(around));
    }
  },

  async engines() {
    const asked = new Uint8Array(Float32Array.from(queries.flatMap((query) => [...query])).buffer);
    const file = (await build(vectors)).save();
    const inBrowser = (name) => () =>
      BROWSERS[name]('/tests/bench/index-workload.js', { '/index': file, '/queries': asked });
    const engines = {
      Node: () => measureSearches(file, asked),
      Chromium: inBrowser('Chromium'),
      'Chromium worker': inBrowser('Chromium worker'),
    };
    for (const [engine, measure] of Object.entries(engines)) {
      const parts = Object.entries(await measure()).map(([name, micros]) => `${name} ${duration(micros)}`);
      console.log(`${engine}: ${parts.join(', ')}`);
    }
  },

  async 'reads of a remote search'() {
    for (const remote of [true, false]) {
      const file = (await build(vectors, { remote })).save();
      const source = recording(file);
      const index = await openIndex(source, { cacheBytes: 0 });
      for (const probes of [remote ? 24 : 128, undefined]) {
        const [found, requests, bytes] = [[], [], []];
        for (const query of queries) {
          source.reads.length = 0;
          found.push((await index.topK(query, K, { probes })).ids);
          requests.push(source.reads.length);
          bytes.push(source.reads.reduce((sum, [, length]) => sum + length, 0));
        }
        const cost = `medians of ${median(requests)} requests and ${digits(median(bytes) / 1e6)} MB`;
        const layout = `remote: ${remote}, ${digits(file.length / index.rows)} bytes a row`;
        console.log(`${layout}, ${probes ?? 'default'} probes: recall ${data.recallOf(found).toFixed(3)}, ${cost}`);
      }
    }
  },

  async 'beside a table'() {
    for (const rows of [1000, 3000, 10_000, 30_000, 100_000]) {
      const some = vectors.subarray(0, rows * dim);
      const [table, built, grown] = [quantize(some, { dim }), await build(some), await build([])];
      for (let first = 0; first < some.length; first += 100 * dim) grown.add(some.subarray(first, first + 100 * dim));
      const exact = quantize(some, { dim, bits: 32 });
      const searchOf = (searched) => (query) => searched.topK(query, K);
      const contenders = Object.entries({ table, built, grown }).map(([name, each]) => [
        name,
        inTurn(queries, searchOf(each)),
      ]);
      const raced = await race(Object.fromEntries(contenders));
      for (const [name, index] of Object.entries({ built, grown })) {
        const recall = shareFound(queries.slice(0, 200), searchOf(index), searchOf(exact));
        report(`${rows} rows, ${name}, recall ${recall}`, raced, ['table'], name);
      }
    }
  },
};

heading('Uses of an index');
for (const [name, run] of Object.entries(CASES)) if (wanted(name)) await run();
