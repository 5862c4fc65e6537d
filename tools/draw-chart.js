// Draws docs/images/speed.svg from the first table of docs/performance.md, so that the figures stand in one place.
import { readFileSync } from 'node:fs';
import { COLOURS, FAINT, INK, text, writeChart } from './draw-parts.js';

const [WIDTH, LINE, TOP] = [860, 26, 64];
/** Where a ratio of 1 lies, and the width of a doubling. */
const [LEVEL, DOUBLING] = [440, 88];

const [table] = readFileSync('docs/performance.md', 'utf8').match(/(^\|.*\n)+/m) ?? [''];
const [heading, , ...rows] = table
  .trim()
  .split('\n')
  .map((line) => line.split('|').map((cell) => cell.trim().replaceAll('`', '')));
const height = TOP + rows.length * LINE + 12;
const xOf = (/** @type {number} */ ratio) => Math.round(LEVEL + DOUBLING * Math.log2(ratio));

/**
 * The bar for one ratio of the table.
 * @param {string} cell
 * @param {number} peer
 * @param {number} y
 */
function bar(cell, peer, y) {
  if (!cell) return '';
  const end = xOf(Number.parseFloat(cell));
  const shape = `<rect x="${Math.min(end, LEVEL)}" y="${y}" width="${Math.abs(end - LEVEL)}" height="9" fill="${COLOURS[peer]}"/>`;
  return (
    shape +
    text(end + (end < LEVEL ? -4 : 4), y + 8, cell, `font-size="10" text-anchor="${end < LEVEL ? 'end' : 'start'}"`)
  );
}

writeChart('docs/images/speed.svg', WIDTH, height, [
  text(16, 26, "The peer's time ÷ embag's: right of 1× is a win", 'font-weight="bold"'),
  ...COLOURS.slice(0, 2).map((colour, peer) =>
    text(LEVEL + 170 * peer, 26, `■ ${heading[3 + peer]}`, `fill="${colour}"`),
  ),
  ...[0.25, 0.5, 1, 2, 4, 8, 16].flatMap((ratio) => [
    `<path d="M${xOf(ratio)} ${TOP - 6}V${height - 10}" stroke="${ratio === 1 ? INK : FAINT}"/>`,
    text(xOf(ratio), TOP - 12, `${ratio}×`, 'text-anchor="middle" font-size="11"'),
  ]),
  ...rows.map(([, work, , ...ratios], i) => {
    const y = TOP + i * LINE;
    return text(16, y + 14, work) + bar(ratios[0], 0, y) + bar(ratios[1], 1, y + (ratios[0] ? 10 : 5));
  }),
]);
