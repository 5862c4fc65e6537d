import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { load } from 'embag';
import { Catalogue } from '../../web/films/js/catalogue.js';
import { recommend } from '../../web/films/js/recommend.js';
import { ROOT } from '../support/needs.js';

export const DATA = join(ROOT, 'web/films/data');

export const readJson = (...path) => JSON.parse(readFileSync(join(...path), 'utf8'));
export const loadFilms = async (bits, folder = DATA) => (await load(join(folder, `films-${bits}.safetensors`))).table();

export const catalogue = new Catalogue(readJson(DATA, 'films.json'), await loadFilms(4));
export const idOf = (title) => catalogue.films.find((film) => film.title === title).id;
export const titleOf = (id) => catalogue.films[id].title;

/** What the page should recommend for the picked titles. */
export async function expectedTitles(bits, ...picked) {
  return recommend(await loadFilms(bits), picked.map(idOf), 12).map(({ id }) => titleOf(id));
}
