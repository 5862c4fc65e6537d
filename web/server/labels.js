// The labels of a table, read without keeping a string for each row.
import { setImmediate as pause } from 'node:timers/promises';
import { EmbagError } from 'embag';

/** @typedef {import('embag').Table | import('embag/search').Index} Labelled */

const CHECKED_AT_ONCE = 1024;

/** Gives undefined if the table has no labels. @param {Labelled} table @param {Int32Array} ids */
export function labelsOf(table, ids) {
  try {
    return table.labelsOf(ids);
  } catch (error) {
    if (error instanceof EmbagError && error.code === 'EMBAG_NAME') return undefined;
    throw error;
  }
}

/** Reads every label, since a bad one shows only then. It pauses so that requests go on. @param {Labelled} table */
export async function checkLabels(table) {
  let first = 0;
  do {
    const ids = new Int32Array(Math.min(CHECKED_AT_ONCE, table.rows - first)).map((_, i) => first + i);
    if (!labelsOf(table, ids)) return;
    await pause();
    first += CHECKED_AT_ONCE;
  } while (first < table.rows);
}
