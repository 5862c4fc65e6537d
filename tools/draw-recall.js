// Draws docs/images/recall.svg from the curves that tests/bench/index.bench.js measured: a panel for each data set.
import { readFileSync } from 'node:fs';
import { COLOURS, FAINT, text, writeChart } from './draw-parts.js';

/** @typedef {{ recall: number, micros: number }} Point */
/** @typedef {{ rows: number, dim: number, curves: Record<string, { points: Point[] }> }} DataSet */

const [WIDTH, HEIGHT, LEFT, TOP, GAP, PLOT_HEIGHT] = [860, 400, 48, 96, 40, 270];
const RECALLS = [0.6, 0.7, 0.8, 0.9, 1];
const LIBRARIES = ['embag', 'zvec', 'usearch', 'hnswlib'];
/** @type {Record<string, string | undefined>} */
const DASHES = { 'embag 4-bit': '6 3', 'embag 2-bit': '2 3' };
const SMALL = 'font-size="11"';

/** @type {[string, DataSet][]} */
const sets = Object.entries(JSON.parse(readFileSync('.cache/index-curves.json', 'utf8')));
sets.sort(([, a], [, b]) => a.rows - b.rows);
const contenders = [...new Set(sets.flatMap(([, { curves }]) => Object.keys(curves)))];
const plotWidth = Math.floor((WIDTH - LEFT + GAP / 2) / sets.length) - GAP;

const libraryOf = (/** @type {string} */ contender) => LIBRARIES.indexOf(contender.split(' ')[0]);
const yOf = (/** @type {number} */ recall) => Math.round((PLOT_HEIGHT * (1 - recall)) / (1 - RECALLS[0]));
const showTime = (/** @type {number} */ micros) => (micros < 1000 ? `${micros} µs` : `${micros / 1000} ms`);

/**
 * A library has a colour, and embag's lines at fewer bits are dashed.
 * @param {string} contender
 * @param {number[][]} corners
 */
function line(contender, corners) {
  const pattern = DASHES[contender];
  const dashes = pattern ? ` stroke-dasharray="${pattern}"` : '';
  return `<path d="M${corners.join(' ')}" fill="none" stroke="${COLOURS[libraryOf(contender)]}" stroke-width="2"${dashes}/>`;
}

/** @param {string} contender @param {number[][]} corners */
const dots = (contender, corners) =>
  corners.map(([x, y]) => `<circle cx="${x}" cy="${y}" r="2.5" fill="${COLOURS[libraryOf(contender)]}"/>`).join('');

/** @param {[string, DataSet]} set @param {number} place */
function panel([name, { rows, dim, curves }], place) {
  const shown = Object.values(curves).flatMap(({ points }) => points.filter(({ recall }) => recall >= RECALLS[0]));
  const powers = shown.map(({ micros }) => Math.log10(micros));
  const [least, most] = [Math.min(...powers) - 0.15, Math.max(...powers) + 0.15];
  const xOf = (/** @type {number} */ micros) => Math.round((plotWidth * (Math.log10(micros) - least)) / (most - least));
  const ticks = [1, 10, 100, 1e3, 1e4, 1e5, 1e6].filter((micros) => xOf(micros) >= 0 && xOf(micros) <= plotWidth);
  return [
    `<g transform="translate(${LEFT + place * (plotWidth + GAP)} ${TOP})">`,
    text(0, -10, `${name.split('-')[0]}, ${rows.toLocaleString('en')} × ${dim}`),
    ...RECALLS.map((recall) => `<path d="M0 ${yOf(recall)}H${plotWidth}" stroke="${FAINT}"/>`),
    ...ticks.flatMap((micros) => [
      `<path d="M${xOf(micros)} 0V${PLOT_HEIGHT}" stroke="${FAINT}"/>`,
      text(xOf(micros), PLOT_HEIGHT + 18, showTime(micros), `text-anchor="middle" ${SMALL}`),
    ]),
    // An inner svg cuts off what lies below the lowest recall.
    `<svg width="${plotWidth}" height="${PLOT_HEIGHT}">`,
    ...Object.entries(curves).map(([contender, { points }]) => {
      const corners = points.map(({ micros, recall }) => [xOf(micros), yOf(recall)]);
      return line(contender, corners) + dots(contender, corners);
    }),
    '</svg></g>',
  ];
}

/** @param {string} contender @param {number} place */
function key(contender, place) {
  const x = 16 + 138 * place;
  const ends = [x, x + 29].map((end) => [end, 48]);
  return line(contender, ends) + text(x + 36, 52, contender);
}

contenders.sort((a, b) => libraryOf(a) - libraryOf(b) || b.localeCompare(a, 'en'));
writeChart('docs/images/recall.svg', WIDTH, HEIGHT, [
  text(16, 26, 'Recall@10 against the time of a query, on one thread: up and left is better', 'font-weight="bold"'),
  ...contenders.map(key),
  ...RECALLS.map((recall) => text(LEFT - 8, TOP + yOf(recall) + 4, recall.toFixed(1), `text-anchor="end" ${SMALL}`)),
  ...sets.flatMap(panel),
]);
