// Draws docs/images/speed.svg from the first table of docs/performance.md, so that the figures stand in one place.
import { readFileSync, writeFileSync } from 'node:fs';

const COLOURS = ['#5b45e0', '#e08a1e'];
const [INK, FAINT] = ['#222', '#e4e4e8'];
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
 * An SVG text element.
 * @param {number} x
 * @param {number} y
 * @param {string} words
 * @param {string} [attributes]
 */
const text = (x, y, words, attributes = '') => `<text x="${x}" y="${y}" ${attributes}>${words}</text>`;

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

const parts = [
  `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" font-family="sans-serif" font-size="13" fill="${INK}">`,
  // A white card of its own lets the chart be read on a dark page too.
  `<rect width="${WIDTH}" height="${height}" rx="8" fill="#fff"/>`,
  text(16, 26, "The peer's time ÷ embag's: right of 1× is a win", 'font-weight="bold"'),
  ...COLOURS.map((colour, peer) => text(LEVEL + 170 * peer, 26, `■ ${heading[3 + peer]}`, `fill="${colour}"`)),
  ...[0.25, 0.5, 1, 2, 4, 8, 16].flatMap((ratio) => [
    `<path d="M${xOf(ratio)} ${TOP - 6}V${height - 10}" stroke="${ratio === 1 ? INK : FAINT}"/>`,
    text(xOf(ratio), TOP - 12, `${ratio}×`, 'text-anchor="middle" font-size="11"'),
  ]),
  ...rows.map(([, work, , ...ratios], i) => {
    const y = TOP + i * LINE;
    return text(16, y + 14, work) + bar(ratios[0], 0, y) + bar(ratios[1], 1, y + (ratios[0] ? 10 : 5));
  }),
  '</svg>\n',
];
writeFileSync('docs/images/speed.svg', parts.join('\n'));
