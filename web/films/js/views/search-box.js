// The search field and its list of matches.
import { count } from '../format.js';
import { byId, element } from './dom.js';

/**
 * @import { Film } from '../catalogue.js'
 * @import { Matches } from '../search.js'
 */

const MAX_MATCHES = 50;

/** The list scrolls, so this says how long it is. @param {Matches} matches */
function summaryOf({ films, exact }) {
  if (films.length === 0) return 'No title is like that. The ratings end in 2016.';
  if (!exact) return 'No exact match, and the ratings end in 2016. Did you mean:';
  if (films.length > MAX_MATCHES) return `${MAX_MATCHES} of ${count(films.length)} films. Type more to narrow them.`;
  return films.length === 1 ? '1 film' : `${films.length} films`;
}

/**
 * Makes the search field a combobox: arrows move through the matches, Enter picks one, and Escape closes them.
 * @param {(text: string) => Matches} search
 * @param {(film: Film) => void} onPick
 */
export function startSearchBox(search, onPick) {
  const input = /** @type {HTMLInputElement} */ (byId('search'));
  const list = byId('matches');
  /** @type {Film[]} */
  let matches = [];
  let active = 0;

  /** @param {string} text */
  function showMatches(text) {
    const found = text.trim() ? search(text) : undefined;
    matches = found?.films.slice(0, MAX_MATCHES) ?? [];
    list.replaceChildren(...matches.map(option));
    list.hidden = matches.length === 0;
    input.setAttribute('aria-expanded', `${!list.hidden}`);
    byId('match-summary').textContent = found ? summaryOf(found) : '';
    byId('popup').classList.toggle('open', Boolean(found));
    moveTo(0);
  }

  /**
   * @param {Film} film
   * @param {number} place
   */
  function option(film, place) {
    const year = element('span', {}, `${film.year}`);
    const item = element('div', { role: 'option', id: `match-${place}` }, film.title, ' ', year);
    item.addEventListener('pointermove', () => activate(place));
    item.addEventListener('click', () => pick(film));
    return item;
  }

  /** @param {number} place */
  function activate(place) {
    active = place;
    for (const [index, item] of [...list.children].entries()) item.setAttribute('aria-selected', `${index === place}`);
    if (list.hidden) input.removeAttribute('aria-activedescendant');
    else input.setAttribute('aria-activedescendant', `match-${place}`);
  }

  /** Brings the match into view too, as one under the pointer already is. @param {number} place */
  function moveTo(place) {
    activate(place);
    list.children[place]?.scrollIntoView({ block: 'nearest', behavior: 'instant' });
  }

  /** @param {Film} film */
  function pick(film) {
    input.value = '';
    showMatches('');
    onPick(film);
  }

  input.addEventListener('input', () => showMatches(input.value));
  input.addEventListener('focus', () => showMatches(input.value));
  input.addEventListener('blur', () => showMatches(''));
  // A press on a match must not blur the field, or the match would be gone before the click.
  byId('popup').addEventListener('mousedown', (event) => event.preventDefault());
  input.addEventListener('keydown', (event) => {
    if (event.isComposing) return;
    if (event.key === 'Escape') showMatches('');
    else if (event.key === 'ArrowDown' && list.hidden) showMatches(input.value);
    else if (list.hidden) return;
    else if (event.key === 'ArrowDown') moveTo((active + 1) % matches.length);
    else if (event.key === 'ArrowUp') moveTo((active + matches.length - 1) % matches.length);
    else if (event.key === 'Enter') pick(matches[active]);
    else return;
    event.preventDefault();
  });
}
