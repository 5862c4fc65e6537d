// The two passes that the kernels make over a batch of values.
import { writeRangeSearch, writeTally } from '../../generated/ops.js';
import { mustBe } from '../errors.js';
import { kernelsAt, view, write } from '../ops/kernels.js';
import { PIECE_BYTES, sharedWorkspace } from '../ops/workspace.js';
import { MOST_BINS } from './grid.js';

/** @import { Block } from '../wasm/heap.js' */
/** @import { Grid } from './grid.js' */

const PIECE = PIECE_BYTES / Float32Array.BYTES_PER_ELEMENT;
/** Counts are int32 in the kernel, and are added to the totals before they could overflow. */
const TALLY_SPAN = 2 ** 20;

/** Room for a piece of the values, and for results. Both passes ask for the same, so the second cannot fail. */
const reserve = () => sharedWorkspace.reserve([PIECE_BYTES, 4 * (MOST_BINS + 1)], [], 'Histogram');

/**
 * Copies each piece of the values into a block, and yields its length.
 * @param {Float32Array} values
 * @param {Block} block
 */
function* piecesOf(values, block) {
  for (let start = 0; start < values.length; start += PIECE) {
    const piece = values.subarray(start, start + PIECE);
    write(block, 'float32', piece);
    yield piece.length;
  }
}

/**
 * The least and the greatest of the values, which must be finite.
 * @param {Float32Array} values
 * @param {string} subject
 */
export function findRange(values, subject) {
  const [source, range] = reserve();
  write(range, 'float32', [Infinity, -Infinity]);
  for (const count of piecesOf(values, source)) {
    const job = { values: source.address, range: range.address, count };
    if (kernelsAt(source).run('widenRange', writeRangeSearch, job)) {
      const index = values.findIndex((value) => !Number.isFinite(value));
      throw mustBe(`${subject}[${index}]`, 'finite', values[index], 'EMBAG_NOT_FINITE');
    }
  }
  // Adding zero turns −0 into 0, which is what JSON would make of it.
  const [min, max] = view(range, 'float32', 2);
  return { min: min + 0, max: max + 0 };
}

/**
 * Adds the values, which must be on the grid, to its counts.
 * @param {Float32Array} values
 * @param {Grid} grid
 * @param {Float64Array} totals
 * @returns {number} how many were zero, and went in no bin
 */
export function tally(values, { width, first }, totals) {
  const bins = totals.length;
  const [source, target] = reserve();
  const counts = view(target, 'int32', bins + 1);
  let zeros = 0;
  for (let start = 0; start < values.length; start += TALLY_SPAN) {
    counts.fill(0);
    for (const count of piecesOf(values.subarray(start, start + TALLY_SPAN), source)) {
      const job = { values: source.address, counts: target.address, count, bins };
      kernelsAt(source).run('tally', writeTally, { ...job, firstBin: first, binsPerUnit: 1 / width });
    }
    for (let bin = 0; bin < bins; bin++) totals[bin] += counts[bin];
    zeros += counts[bins];
  }
  return zeros;
}
