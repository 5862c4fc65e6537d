import { wordsOf } from './spellings.js';

/**
 * `id` is the film's row in the table, and `key` its number in MovieLens. `label` is its title, with the year if
 * another film has the same title.
 * @typedef {{ id: number, key: number, title: string, label: string, aliases: string[], year: number, genres: string[] }} Film
 * @typedef {[key: number, title: string, year: number, aliases: string]} FilmRow
 */

/** What is known of each row of the table. The most liked films come first. */
export class Catalogue {
  #idsByKey;

  /** @param {FilmRow[]} rows @param {import('embag').Table} table which has their genres */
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
