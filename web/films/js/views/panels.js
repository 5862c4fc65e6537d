// The panels about embag itself: the figures for each bit width, the race and the code.
import { tablePath, WIDTHS } from '../downloads.js';
import { duration, percent, size, times } from '../format.js';
import { recommend } from '../recommend.js';
import { HEATS } from '../timing.js';
import { byId, element } from './dom.js';

/**
 * @import { Table } from 'embag'
 * @import { Width } from '../downloads.js'
 * @import { Times } from '../timing.js'
 */

/**
 * `kind` is the bar's class. A bar without a value is not measured yet.
 * @typedef {{ label: string, value?: number, kind: 'chosen' | 'other' | 'baseline' }} Bar
 */

/**
 * A bar chart from zero, which is also a table for those who cannot see it.
 * @param {(Node | string)[]} caption
 * @param {Bar[]} bars
 * @param {(value: number) => string} format
 */
function barChart(caption, bars, format) {
  const longest = Math.max(...bars.map(({ value = 0 }) => value));
  const rows = bars.map(({ label, value, kind }) =>
    element(
      'tr',
      { class: kind },
      element('th', { scope: 'row' }, label),
      element('td', { class: 'track', 'aria-hidden': 'true', style: `--share: ${value ? value / longest : 0}` }),
      element('td', { class: 'value' }, value === undefined ? '–' : format(value)),
    ),
  );
  return element('table', { class: 'bars' }, element('caption', {}, ...caption), element('tbody', {}, ...rows));
}

/**
 * What each width costs and keeps: the headline figures for the chosen one, and the chart of all.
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

/** @param {Times} result */
function verdict({ embag, plain }) {
  return embag <= plain ? `${times(plain / embag)} faster` : `${times(embag / plain)} slower`;
}

/** @param {Times[]} results of the heats run so far */
export function showHeats(results) {
  const charts = HEATS.map(({ title }, heat) => {
    const result = results.at(heat);
    return barChart(
      [title, element('strong', {}, result ? verdict(result) : '')],
      [
        { label: 'embag', value: result?.embag, kind: 'chosen' },
        { label: 'Plain JS', value: result?.plain, kind: 'other' },
      ],
      duration,
    );
  });
  byId('heats').replaceChildren(...charts);
}

/** @param {() => Table} chosenTable */
export function startRacePanel(chosenTable) {
  const [button, note] = [byId('race'), byId('race-note')];
  button.addEventListener('click', async () => {
    // Unlike `disabled`, this leaves the keyboard's focus on the button.
    if (button.getAttribute('aria-disabled')) return;
    button.setAttribute('aria-disabled', 'true');
    note.textContent = 'Measuring…';
    const table = chosenTable();
    /** @type {Times[]} */
    const results = [];
    try {
      for (const { run } of HEATS) {
        showHeats(results);
        results.push(await run(table));
      }
      showHeats(results);
      note.textContent = `Medians, at ${table.bits} bits.`;
    } catch (error) {
      note.textContent = `The measurement stopped. ${error}`;
    }
    button.removeAttribute('aria-disabled');
  });
}

/** The function that the page really runs, so that the listing cannot drift from it. */
const SOURCE = `import { load } from 'embag';

const films = (await load('${tablePath(4)}')).table();

${recommend}
`;

/** Splitting on this gives plain text and then each kind of token, over and over. */
const TOKEN = /(\/\/.*)|('.*?')|\b(import|from(?= ')|const|await|function|return)\b|\b(load|bag|topK|gather)(?=\()/;
const KINDS = ['plain', 'comment', 'string', 'keyword', 'call'];

export function showSnippet() {
  const spans = SOURCE.split(TOKEN).map((text, at) =>
    text ? element('span', { class: KINDS[at % KINDS.length] }, text) : '',
  );
  byId('snippet').replaceChildren(...spans);

  const button = byId('copy');
  button.addEventListener('click', async () => {
    try {
      await navigator.clipboard.writeText(SOURCE);
      button.textContent = 'Copied';
    } catch {
      // Pages served over plain HTTP have no clipboard.
      getSelection()?.selectAllChildren(byId('snippet'));
      button.textContent = 'Selected';
    }
  });
  button.addEventListener('blur', () => button.replaceChildren('Copy'));
}
