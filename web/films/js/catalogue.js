// What the page knows of each film, and how its address names the visitor's choices.
import { WIDTHS } from './downloads.js';
import { wordsOf } from './search.js';

/**
 * `id` is the film's row in the table, and `key` its number in MovieLens. `label` is its title, with the year if
 * another film has the same title.
 * @typedef {{ id: number, key: number, title: string, label: string, aliases: string[], year: number, genres: string[]
 *   }} Film
 * @typedef {[key: number, title: string, year: number, aliases: string]} FilmRow
 * @typedef {{ picks: number[], genre: string }} Choices an empty genre means all
 */

/** What is known of each row of the table. The most liked films come first. */
export class Catalogue {
  #idsByKey;

  /**
   * @param {FilmRow[]} rows
   * @param {import('embag').Table} table which has their genres
   */
  constructor(rows, table) {
    const genres = /** @type {string[][]} */ (table.fieldsOf([...rows.keys()]).genres);
    // "Shall We Dance" and "Shall We Dance?" read as one title.
    const names = rows.map(([, title]) => wordsOf(title).join(' '));
    const uses = new Map();
    for (const name of names) uses.set(name, (uses.get(name) ?? 0) + 1);
    /** @type {Film[]} */
    this.films = rows.map(([key, title, year, aliases], id) => {
      const label = uses.get(names[id]) > 1 ? `${title} (${year})` : title;
      return { id, key, title, label, aliases: aliases ? aliases.split(' / ') : [], year, genres: genres[id] };
    });
    this.genres = [...new Set(genres.flat())].sort();
    this.#idsByKey = new Map(this.films.map(({ id, key }) => [String(key), id]));
  }

  /** @param {string} key */
  idOf(key) {
    return this.#idsByKey.get(key);
  }
}

// The choices live in the query string, as in ?picks=1,1214&genre=Comedy&bits=2.

/** Spirited Away, Alien and Rear Window, by their MovieLens numbers. */
const FIRST_PICKS = '5618,1214,904';
const FIRST_BITS = 4;

/** @param {string} query */
export function readBits(query) {
  const bits = Number(new URLSearchParams(query).get('bits'));
  return WIDTHS.find((width) => width === bits) ?? FIRST_BITS;
}

/**
 * @param {string} query
 * @param {Catalogue} catalogue
 * @returns {Choices & { unknown: string[] }} `unknown` is what the query names and the catalogue lacks
 */
export function readChoices(query, catalogue) {
  const fields = new URLSearchParams(query);
  const keys = [...new Set((fields.get('picks') ?? FIRST_PICKS).match(/[^,\s]+/g))];
  const genre = fields.get('genre') ?? '';
  const knownGenre = catalogue.genres.find((name) => name.toLowerCase() === genre.toLowerCase()) ?? '';
  return {
    picks: keys.flatMap((key) => catalogue.idOf(key) ?? []),
    genre: knownGenre,
    unknown: [...keys.filter((key) => catalogue.idOf(key) === undefined), ...(genre && !knownGenre ? [genre] : [])],
  };
}

/**
 * @param {Choices} choices
 * @param {number} bits
 * @param {Catalogue} catalogue
 */
export function queryOf({ picks, genre }, bits, catalogue) {
  const fields = [`picks=${picks.map((id) => catalogue.films[id].key)}`];
  if (genre) fields.push(`genre=${encodeURIComponent(genre)}`);
  if (bits !== FIRST_BITS) fields.push(`bits=${bits}`);
  return `?${fields.join('&')}`;
}
