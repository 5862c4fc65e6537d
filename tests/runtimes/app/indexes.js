// Builds, searches and changes an index of each kind, and gives a digest of each result's bits.
import { digest, numbers } from './numbers.js';

const [ROWS, DIM, ADDED] = [2600, 50, 400];
// Enough that clustering groups the lists themselves, as it does for a large index.
const LISTS = 520;

/** Rows around 23 centres, of unequal lengths, so that lists and the metric both matter. */
function clusteredRows(count, seed) {
  const centres = numbers(23 * DIM, 20);
  const lengthAt = (i) => 1 + (Math.floor(i / DIM) % 5) / 4;
  return numbers(count * DIM, seed).map((value, i) => (value + centres[i % centres.length]) * lengthAt(i));
}

function searchResults(index, rerank) {
  const mask = Uint8Array.from(numbers(index.rows, 23), (value) => value > 0.7);
  const results = [24, 25, 26].flatMap((seed) => {
    const query = clusteredRows(1, seed);
    const best = index.topK(query, 10);
    const rules = [
      { probes: 1 },
      { probes: index.lists },
      { mask },
      { exclude: best.ids },
      { mask, exclude: best.ids },
      { bias: numbers(index.rows, 28) },
      { rerank },
    ];
    return [best, ...rules.map((options) => index.topK(query, 10, options))];
  });
  return digest(...results.flatMap(({ ids, scores }) => [ids, scores]));
}

async function indexResults({ quantize, buildIndex, loadIndex }, bits, metric) {
  const [rows, added] = [clusteredRows(ROWS, 21), clusteredRows(ADDED, 22)];
  const finer = quantize(rows, { dim: DIM, bits: 8 });
  const labels = Array.from({ length: ROWS + ADDED }, (_, id) => `é ${id}`);
  const options = {
    dim: DIM,
    bits,
    metric,
    lists: LISTS,
    labels: labels.slice(0, ROWS),
    queries: clusteredRows(8, 27),
  };
  const index = await buildIndex(rows, options);
  const { lists, probes, recall } = index;
  const built = { file: digest(index.save()), found: searchResults(index, finer) };

  finer.add(added);
  index.add(added, { labels: labels.slice(ROWS) });
  index.remove(index.idsOf(labels.filter((_, id) => id % 7 === 0)));
  const file = index.save();
  const changed = { file: digest(file), found: searchResults(index, finer) };
  return { lists, probes, recall, built, changed, loaded: searchResults(await loadIndex(file), finer) };
}

/** `build` has `quantize`, `buildIndex` and `loadIndex`, all from one copy of the package. */
export async function runIndexes(build) {
  const results = {};
  for (const bits of [8, 4, 2]) {
    for (const metric of ['dot', 'cosine']) results[`${bits} ${metric}`] = await indexResults(build, bits, metric);
  }
  return results;
}
