// Measures an index with sample queries: how much of the true top ten a search finds, and in how many lists.
import { MATCHES } from '../../generated/search.js';
import { readSearchCall, searchLoaded } from './search.js';

/** @import { InvertedFile } from './inverted-file.js' */

/** `own` is the query's id, if it is one of the rows. @typedef {{ query: Float32Array, own: number[], best: Match[] }} Trial */
/** @typedef {{ id: number, score: number }} Match */
/** @typedef {{ found: number, wanted: number, lists: number }} Outcome */

export const MOST_TRIALS = 200;
/** Of the other matches, one may be the query's own row, and one shows whether the last is tied. */
const TOP = MATCHES - 2;

/**
 * Adds the best rows of a piece of the input to each trial's.
 * @param {Trial[]} trials
 * @param {Uint8Array} matches
 * @param {Int32Array} ids of the piece's rows
 */
export function noteBest(trials, { buffer }, ids) {
  const [scores, rows] = [new Float32Array(buffer), new Int32Array(buffer)];
  for (const [trial, { best, own }] of trials.entries()) {
    for (let at = 2 * MATCHES * trial; at < 2 * MATCHES * (trial + 1); at += 2) {
      const [score, id] = [scores[at], ids[rows[at + 1]]];
      if (score <= (best[TOP]?.score ?? -Infinity)) break;
      if (id === own[0]) continue;
      best.push({ id, score });
      best.sort((a, b) => b.score - a.score).splice(TOP + 1);
    }
  }
}

/**
 * Rows that tie with the eleventh do not count, since any of them would do, unless all do. With no eleventh, there is
 * nothing to miss.
 * @param {InvertedFile} index
 * @param {Trial} trial
 * @param {number} [probes]
 * @returns {Outcome}
 */
export function runTrial(index, { query, own, best }, probes) {
  const searched = searchLoaded(readSearchCall(query, TOP, { exclude: own, probes }, query.length), index);
  const areAllTied = best[0]?.score === best[TOP]?.score;
  const wanted = areAllTied ? best.slice(0, TOP) : best.filter(({ score }) => score > best[TOP]?.score);
  const found = wanted.filter(({ id }) => searched.best.ids.includes(id));
  return { found: found.length, wanted: wanted.length, lists: searched.lists };
}

/**
 * The recall of some trials, if they had anything to find, and their mean number of lists.
 * @param {Outcome[]} outcomes
 */
export function summarize(outcomes) {
  const total = (/** @type {keyof Outcome} */ name) => outcomes.reduce((sum, outcome) => sum + outcome[name], 0);
  return {
    recall: total('wanted') > 0 ? total('found') / total('wanted') : undefined,
    probes: Math.round(total('lists') / outcomes.length) || 1,
  };
}
