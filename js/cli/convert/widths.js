// Chooses each table's bits from its measured error, and tells which tables are too large to load.

import { EmbagError, show } from '../../errors.js';
import { rowBytes } from '../../tables/formats.js';
import { layOut } from '../../tables/store.js';
import { ask, showBytes } from '../terminal.js';

/** @import { OutputTable } from './select.js' */
/** @import { StoreShape } from '../../tables/store.js' */
/** @import { Bits } from '../../types/index.js' */

/** @typedef {{ bits: Bits, bytes: number, error: number }} Rung */

/** Of widths that tie in size and error, the earlier wins. @type {Bits[]} */
export const WIDTHS = [32, 16, 8, 4, 2];

/**
 * The widths worth having, from the smallest: each is larger than the one before and has less error. At a small dim
 * that is not the order of the bits, since a quantized row carries a scale and a bias. The last has no error.
 * @param {Pick<OutputTable, 'dim' | 'storedRows'>} table
 * @param {number[]} errors for each of WIDTHS
 */
export function ladderOf({ dim, storedRows }, errors) {
  const rungs = WIDTHS.map((bits, i) => ({ bits, bytes: storedRows * rowBytes(bits, dim), error: errors[i] }));
  rungs.sort((a, b) => a.bytes - b.bytes || a.error - b.error);
  return rungs.filter(({ error }, i) => error < Math.min(...rungs.slice(0, i).map((rung) => rung.error)));
}

/** @param {Rung[][]} ladders @param {number} maxError */
export const withinError = (ladders, maxError) =>
  ladders.map((ladder) => /** @type {Rung} */ (ladder.find(({ error }) => error <= maxError)).bits);

/**
 * Starts every table at its smallest, then keeps widening the one with the most error among those that still can.
 * @param {Rung[][]} ladders
 * @param {number} maxSize
 * @param {(widths: Bits[]) => number} fileSize
 */
export function withinSize(ladders, maxSize, fileSize) {
  const levels = ladders.map(() => 0);
  const widths = () => ladders.map((ladder, i) => ladder[levels[i]].bits);
  let size = fileSize(widths());
  if (size > maxSize) {
    const smallest = `the smallest file possible takes ${size} bytes (${showBytes(size)}), over --max-size`;
    throw ask(`${smallest}. If it has other tensors, --drop-others leaves them out`);
  }

  const steps = ladders.flatMap((ladder, table) =>
    ladder
      .slice(0, -1)
      .map(({ bytes, error }, level) => ({ table, level, error, cost: ladder[level + 1].bytes - bytes })),
  );
  const taken = [];
  for (const { table, level, cost } of steps.sort((a, b) => b.error - a.error)) {
    if (levels[table] !== level || size + cost > maxSize) continue;
    levels[table]++;
    size += cost;
    taken.push(table);
  }
  // The header grows by a few digits too.
  for (let over = fileSize(widths()) - maxSize; over > 0; over = fileSize(widths()) - maxSize) {
    while (over > 0 && taken.length > 0) {
      const table = Number(taken.pop());
      over -= ladders[table][levels[table]].bytes - ladders[table][--levels[table]].bytes;
    }
  }
  return widths();
}

/** Asks the code that would refuse it. @param {StoreShape} shape */
export function isLoadable(shape) {
  try {
    layOut(shape, 0);
    return true;
  } catch (error) {
    if (error instanceof EmbagError) return false;
    throw error;
  }
}

/** @param {string} name */
export const tooLargeToLoad = (name) =>
  `table ${show(name)} is too large for \`load\`, which has room for a little under 4 GiB. ` +
  'Read it with embag/remote, or use fewer bits';
