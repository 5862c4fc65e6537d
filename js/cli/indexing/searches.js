// Tries a new index at a few values of `probes`, to show what a faster search than the default loses.
import { runTrial, summarize } from '../../search/build.js';

/** @import { build } from '../../search/build.js' */
/** @import { Workspace } from '../workspace.js' */

/** Of the lists that a default search scans on average. */
const SHARES = [1 / 16, 1 / 8, 1 / 4, 1 / 2];

/** @param {number[]} values */
const medianOf = (values) => values.sort((a, b) => a - b)[values.length >> 1];

/**
 * The recall and the median time of the queries that measured the index. The last search is the default.
 * @param {Awaited<ReturnType<typeof build>>} built
 * @param {Workspace} workspace
 */
export async function trySearches({ index, trials }, workspace) {
  if (index.info.recall === undefined) return [];
  const searches = [];
  for (const probes of [...new Set(SHARES.map((share) => Math.ceil(share * index.info.probes))), undefined]) {
    const outcomes = [];
    const times = [];
    for (const trial of trials) {
      const start = performance.now();
      outcomes.push(runTrial(index, trial, probes));
      times.push(performance.now() - start);
      await workspace.advance(0);
    }
    const { recall = 1 } = summarize(outcomes);
    const isDefault = probes === undefined;
    searches.push({ probes: probes ?? index.info.probes, isDefault, recall, milliseconds: medianOf(times) });
  }
  return searches;
}
