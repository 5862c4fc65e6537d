// What each width costs and keeps: the headline figures for the chosen one, and the chart of all.
import { duration, percent, size, times } from '../format.js';
import { WIDTHS } from '../widths.js';
import { barChart } from './bars.js';
import { byId, element } from './dom.js';

/**
 * @import { Table } from 'embag'
 * @import { Width } from '../widths.js'
 * @import { Bar } from './bars.js'
 */

/**
 * @param {Table} table the chosen one
 * @param {Map<number, Width>} loaded
 * @param {Record<string, number>} recall by bits, and for `popular`; any may be missing
 */
export function showFigures(table, loaded, recall) {
  const { micros } = /** @type {Width} */ (loaded.get(table.bits));
  const floatBytes = table.rows * table.dim * Float32Array.BYTES_PER_ELEMENT;
  const recallKept = recall[table.bits] / recall[32];

  byId('table-size').textContent = size(table.byteLength);
  byId('table-saving').textContent = `${times(floatBytes / table.byteLength)} smaller than float32`;
  byId('recall-kept').textContent = recallKept ? percent(recallKept) : '–';
  byId('query-time').textContent = micros ? duration(micros) : '–';

  /** @type {(measure: (bits: number) => number | undefined) => Bar[]} */
  const barsOf = (measure) =>
    WIDTHS.map((bits) => ({
      label: `${bits} bits`,
      value: measure(bits),
      kind: bits === table.bits ? 'chosen' : 'other',
    }));
  /** @type {(label: string, value: number) => Bar} */
  const baseline = (label, value) => ({ label, value, kind: 'baseline' });
  const caption = (/** @type {string} */ title, /** @type {string} */ note) => [title, element('small', {}, note)];

  const sizes = [...barsOf((bits) => loaded.get(bits)?.table.byteLength), baseline('float32', floatBytes)];
  const recalls = [...barsOf((bits) => recall[bits]), baseline('Popular', recall.popular)];
  const speeds = barsOf((bits) => loaded.get(bits)?.micros);
  byId('chart').replaceChildren(
    barChart(caption('Size', 'of all the rows'), sizes, size),
    barChart(caption('Recall@10', 'of held-out likes'), recalls, percent),
    barChart(caption('Time for a query', 'on this device'), speeds, duration),
  );
}
