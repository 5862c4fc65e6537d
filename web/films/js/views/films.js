// The picks and the recommendations. Each pick has a colour, which the films that it explains share.
import { byId, element, replaceItems } from './dom.js';

/**
 * @import { Film } from '../catalogue.js'
 * @typedef {{ film: Film, row: Float32Array, because?: Film }} Card
 */

const HUES = [285, 175, 25, 240, 70, 340, 135, 205];

/** Gives each pick a hue, which it keeps while others come and go. */
export class Colours {
  /** By film id. @type {Map<number, number>} */
  #current = new Map();
  /** Outlasts a pick, so that Back restores it as it was. @type {Map<number, number>} */
  #latest = new Map();

  /** The hue of each pick. A new pick takes one of the least used. @param {number[]} picks */
  huesOf(picks) {
    const hues = new Map([...this.#current].filter(([id]) => picks.includes(id)));
    for (const id of picks.filter((pick) => !hues.has(pick))) {
      const taken = [...hues.values()];
      const uses = (/** @type {number} */ hue) => taken.filter((other) => other === hue).length;
      const hue = HUES.reduce((best, next) => (uses(next) < uses(best) ? next : best), this.#latest.get(id) ?? HUES[0]);
      hues.set(id, hue);
      this.#latest.set(id, hue);
    }
    this.#current = hues;
    return hues;
  }
}

/** @param {number | undefined} hue */
const tint = (hue) => (hue === undefined ? '--chroma: 0.03' : `--hue: ${hue}`);

/** A cell for each value of the row, so that fewer bits show as fewer shades. @param {Float32Array} row */
function mosaic(row) {
  const [least, most] = [Math.min(...row), Math.max(...row)];
  const cells = Array.from(row, (value) => element('i', { style: `--level: ${(value - least) / (most - least)}` }));
  return element('span', { class: 'mosaic', 'aria-hidden': 'true' }, ...cells);
}

/** A word joiner keeps a line from breaking within Sci-Fi. @param {Film} film */
const facts = ({ year, genres }) => `${year} · ${genres.join(', ').replaceAll('-', '-\u2060')}`;

/**
 * @param {Film[]} picks
 * @param {Map<number, number>} hues by film id
 * @param {(film: Film) => void} onRemove
 */
export function showPicks(picks, hues, onRemove) {
  const items = picks.map((film) => {
    const button = element('button', { type: 'button', 'aria-label': `Remove ${film.label}` }, film.label);
    button.addEventListener('click', () => onRemove(film));
    return element('li', { class: 'tinted', style: tint(hues.get(film.id)) }, button);
  });
  replaceItems(byId('picks'), items, byId('search'));
}

/**
 * @param {Card[]} cards
 * @param {Map<number, number>} hues of the picks, by film id
 * @param {(film: Film) => void} onPick
 */
export function showCards(cards, hues, onPick) {
  const list = byId('results');
  const shown = new Set([...list.children].map((item) => item.getAttribute('data-key')));
  const items = cards.map(({ film, row, because }) => {
    const button = element(
      'button',
      { type: 'button', 'aria-describedby': 'card-hint' },
      mosaic(row),
      element('span', { class: 'title' }, film.title),
      element('span', { class: 'facts' }, facts(film)),
      because ? element('span', { class: 'because' }, 'Because of ', element('b', {}, because.label)) : '',
    );
    button.addEventListener('click', () => onPick(film));
    const key = `${film.key}`;
    const style = tint(because && hues.get(because.id));
    return element('li', { class: `tinted ${shown.has(key) ? '' : 'new'}`, style, 'data-key': key }, button);
  });
  replaceItems(list, items, document.querySelector('#genres :checked'));
}
