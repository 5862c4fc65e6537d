import assert from 'node:assert/strict';
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { quantize } from 'embag';
import fc from 'fast-check';
import { percent, size } from '../../web/films/js/format.js';
import { recommend } from '../../web/films/js/recommend.js';
import { plainBags, plainQuery, query } from '../../web/films/js/timing.js';
import { ROOT } from '../support/needs.js';
import { seeded } from '../support/random.js';
import { catalogue, DATA, idOf, loadFilms, readJson, titleOf } from './support.js';

const recall = readJson(DATA, 'recall.json');
const films = await loadFilms(4);
const weights = films.unpack();
const { dim, rows } = films;

const anyPicks = fc.uniqueArray(fc.nat(rows - 1), { minLength: 1, maxLength: 8 });
const RUNS = { seed: 1, numRuns: 30 };
const CLOSE = 1e-5;

function dot(a, b) {
  let sum = 0;
  for (let column = 0; column < dim; column++) sum += weights[a * dim + column] * weights[b * dim + column];
  return sum;
}

test('the data is under 3 MB', () => {
  assert.ok(readdirSync(DATA).reduce((sum, name) => sum + statSync(join(DATA, name)).size, 0) < 3e6);
});

test('recall is at least 1.8 times that of popularity, and 4 bits keep 97% of it', () => {
  assert.ok(recall[32] >= 1.8 * recall.popular);
  assert.ok(recall[4] >= 0.97 * recall[32]);
});

for (const bits of [8, 4, 2]) {
  test(`the ${bits}-bit file is the float table, packed, with a row for each title`, async () => {
    const table = await loadFilms(bits);
    assert.equal(table.rows, catalogue.films.length);
    assert.deepEqual(table.packed(), quantize((await loadFilms(32)).unpack(), { dim, bits }).packed());
  });

  test(`a single pick leads to films like it at ${bits} bits, not to the usual hits`, async () => {
    const table = await loadFilms(bits);
    const kin = {
      'Toy Story': 'Toy Story 2',
      Alien: 'Aliens',
      'The Godfather': 'The Godfather: Part II',
      'Spirited Away': 'Princess Mononoke',
    };
    const titlesFor = (pick, count) => recommend(table, [idOf(pick)], count).map(({ id }) => titleOf(id));
    for (const [pick, expected] of Object.entries(kin)) assert.ok(titlesFor(pick, 3).includes(expected), pick);
    assert.ok(!titlesFor('Toy Story', 12).includes('The Shawshank Redemption'));
  });

  test(`the manual gives the ${bits}-bit size and recall`, async () => {
    const bytes = (await loadFilms(bits)).byteLength;
    const manual = readFileSync(join(ROOT, 'docs/performance.md'), 'utf8').replace(/ +/g, ' ');
    assert.ok(manual.includes(`| ${bits} bits | ${size(bytes)} | ${percent(recall[bits])} |`));
  });
}

test('recommendations are the best unpicked films of the genre, each with the pick that adds most to its score', () => {
  const property = fc.property(anyPicks, fc.constantFrom(undefined, ...catalogue.genres), (picks, genre) => {
    const share = (id, pick) => dot(id, pick) / Math.sqrt(dot(pick, pick));
    const score = (id) => picks.reduce((sum, pick) => sum + share(id, pick), 0) / picks.length;
    const allowed = catalogue.films
      .filter(({ id, genres }) => !picks.includes(id) && (!genre || genres.includes(genre)))
      .map(({ id }) => id);
    const best = allowed.map(score).sort((a, b) => b - a);

    const results = recommend(films, picks, 12, genre && { genres: genre });
    assert.equal(new Set(results.map(({ id }) => id)).size, 12);
    for (const [rank, { id, because }] of results.entries()) {
      assert.ok(allowed.includes(id) && picks.includes(because));
      assert.ok(Math.abs(score(id) - best[rank]) < CLOSE);
      assert.ok(picks.every((pick) => share(id, pick) < share(id, because) + CLOSE));
    }
  });
  fc.assert(property, RUNS);
});

test('both sides of the race compute the same answers', () => {
  const sameFilms = fc.property(anyPicks, (list) => {
    const picks = Int32Array.from(list);
    assert.deepEqual(plainQuery(weights, dim, picks, 10), query(films, picks));
  });
  fc.assert(sameFilms, RUNS);

  const ids = seeded(1).ids(60, rows);
  const [plain, ours] = [plainBags(weights, dim, ids, 20), films.bag(ids, { lengths: [20, 20, 20], mode: 'mean' })];
  assert.equal(plain.length, ours.length);
  assert.ok(plain.every((value, at) => Math.abs(value - ours[at]) < 1e-4));
});
