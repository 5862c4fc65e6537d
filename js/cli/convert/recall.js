// Measures how much of a sampled row's true top ten a search of the packed table finds.
// Few rows search, but each searches every piece of the table as it is packed. A search among only a sample of the rows
// would flatter a table with clusters, whose close neighbours the sample lacks.
import { asFloats, readPiece } from '../work/pieces.js';

/** @import { OutputTable } from './select.js' */
/** @import { Piece } from '../work/pieces.js' */
/** @import { Metric, Table } from '../../types/index.js' */

/** `trueScore` is the row's score before packing. @typedef {{ score: number, trueScore: number }} Neighbour */
/**
 * The best rows before packing and after, best first.
 * @typedef {{ best: Neighbour[], found: Neighbour[] }} Neighbours
 */
/**
 * `row` is the one that the query came from.
 * @typedef {Neighbours & { query: Float32Array, row: number, metric: Metric }} Search
 */

/**
 * The share of the true top ten that is found, with two standard errors.
 * @typedef {{ share: number, margin: number }} Estimate
 */
/** @typedef {{ dot: Estimate, cosine: Estimate, queries: number }} Recall */

const TOP = 10;
const [MIN_QUERIES, MAX_QUERIES] = [12, 256];
/** A small input gets more than the least queries, for up to this many multiplications in all. */
const AFFORDABLE_PRODUCTS = 5e8;
/** The calls that a query makes cost about as much as this many more values would. */
const VALUES_PER_TABLE = 2 ** 18;
const GOLDEN_RATIO = (1 + Math.sqrt(5)) / 2;

/**
 * Floats lose nothing and packed rows have no original. With one column or few rows, there is no search to speak of.
 * @param {OutputTable} table
 */
export const isWorthSearching = ({ bits, tensor, dim, storedRows }) =>
  bits < 32 && tensor.dtype !== 'U8' && dim > 1 && storedRows > TOP + 1;

/** How many queries each of these tables gets. @param {OutputTable[]} tables */
export function countQueries(tables) {
  const values = tables.reduce((sum, { dim, storedRows }) => sum + dim * storedRows + VALUES_PER_TABLE, 0);
  return Math.min(Math.max(Math.floor(AFFORDABLE_PRODUCTS / values), MIN_QUERIES), MAX_QUERIES);
}

/** Undefined for zeros, which are near nothing, and for what packing is about to refuse. @param {Float32Array} row */
function directionOf(row) {
  const length = Math.sqrt(row.reduce((sum, value) => sum + value * value, 0));
  return length > 0 && length < Infinity ? row.map((value) => value / length) : undefined;
}

/**
 * Searches for a row from each of some equal stretches of the table. A row of zeros gives way to the next in its
 * stretch.
 * @param {OutputTable} table
 * @param {Piece[]} pieces
 * @param {number} queryCount
 */
export function newSearches({ dim, storedRows }, pieces, queryCount) {
  const stretches = Math.min(queryCount, storedRows);
  const startOf = (/** @type {number} */ stretch) => Math.floor((stretch * storedRows) / stretches);
  // The place in a stretch varies, so that no pattern in the rows' order keeps step with it.
  const choiceIn = (/** @type {number} */ stretch) =>
    startOf(stretch) + Math.floor((((stretch + 1) * GOLDEN_RATIO) % 1) * (startOf(stretch + 1) - startOf(stretch)));

  /** @type {Search[]} */
  const searches = [];
  let stretch = 0;
  for (const piece of pieces) {
    const end = piece.firstRow + piece.rows;
    for (let values; stretch < stretches && choiceIn(stretch) < end; stretch++) {
      values ??= asFloats(readPiece(piece), piece.dtype);
      for (let row = choiceIn(stretch); row < Math.min(end, startOf(stretch + 1)); row++) {
        const at = (row - piece.firstRow) * dim;
        const query = directionOf(values.subarray(at, at + dim));
        if (!query) continue;
        // A cosine finds the rows' norms, which then speed up the other.
        searches.push(
          { query, row, metric: 'cosine', best: [], found: [] },
          { query, row, metric: 'dot', best: [], found: [] },
        );
        break;
      }
    }
  }
  return searches;
}

/**
 * The rows of a piece that are as good as those which a search has so far.
 * @param {Search} search
 * @param {Table} original the piece as float32
 * @param {Table} packed
 * @param {number} firstRow of the piece
 * @returns {Neighbours}
 */
export function searchPiece({ query, row, metric, best, found }, original, packed, firstRow) {
  const exclude = [row - firstRow].filter((id) => id >= 0 && id < original.rows);
  /** @param {Table} table @param {Neighbour[]} earlier */
  function neighboursIn(table, earlier) {
    const { ids, scores } = table.topK(query, TOP, { metric, exclude, minScore: earlier[TOP - 1]?.score });
    const trueScores = ids.length > 0 ? original.scores(query, { metric, ids }) : [];
    return Array.from(scores, (score, i) => ({ score, trueScore: trueScores[i] }));
  }
  return { best: neighboursIn(original, best), found: neighboursIn(packed, found) };
}

/**
 * Pieces must come in order, so that a tie goes to the earlier row on any number of threads.
 * @param {Search} search
 * @param {Neighbours} inPiece
 */
export function addNeighbours(search, inPiece) {
  for (const list of /** @type {const} */ (['best', 'found'])) {
    search[list] = [...search[list], ...inPiece[list]].sort((a, b) => b.score - a.score).slice(0, TOP);
  }
}

/** @param {number[]} values */
const meanOf = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

/** @param {Search[]} searches @returns {Estimate} */
function estimate(searches) {
  // A row that ties with the true tenth is as good as it.
  const shares = searches.map(
    ({ best, found }) => found.filter(({ trueScore }) => trueScore >= best[TOP - 1].trueScore).length / TOP,
  );
  const share = meanOf(shares);
  const variance = meanOf(shares.map((each) => (each - share) ** 2));
  const standardError = Math.sqrt(variance / Math.max(1, shares.length - 1));
  // Queries that all agree still leave one neighbour's worth of doubt.
  return { share, margin: Math.max(2 * standardError, 1 / (TOP * shares.length)) };
}

/** Null if no row searched. @param {Search[]} searches @returns {Recall | null} */
export function recallOf(searches) {
  const [dot, cosine] = ['dot', 'cosine'].map((metric) => searches.filter((search) => search.metric === metric));
  return dot.length > 0 ? { dot: estimate(dot), cosine: estimate(cosine), queries: dot.length } : null;
}
