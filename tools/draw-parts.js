// What the charts in docs/images share.
import { writeFileSync } from 'node:fs';

export const COLOURS = ['#5b45e0', '#e08a1e', '#12876f', '#b03a68'];
export const [INK, FAINT] = ['#222', '#e4e4e8'];

/**
 * An SVG text element.
 * @param {number} x
 * @param {number} y
 * @param {string} words
 * @param {string} [attributes]
 */
export const text = (x, y, words, attributes = '') => `<text x="${x}" y="${y}" ${attributes}>${words}</text>`;

/**
 * A chart lies on a white card of its own, so that it reads on a dark page too.
 * @param {string} path
 * @param {number} width
 * @param {number} height
 * @param {string[]} shapes
 */
export function writeChart(path, width, height, shapes) {
  const parts = [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${width} ${height}" font-family="sans-serif" font-size="13" fill="${INK}">`,
    `<rect width="${width}" height="${height}" rx="8" fill="#fff"/>`,
    ...shapes,
    '</svg>\n',
  ];
  writeFileSync(path, parts.join('\n'));
}
