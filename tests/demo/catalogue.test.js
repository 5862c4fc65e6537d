import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { queryOf, readBits, readChoices } from '../../web/films/js/catalogue.js';
import { Colours } from '../../web/films/js/views/films.js';
import { catalogue, idOf } from './support.js';

const anyId = fc.nat(catalogue.films.length - 1);

test('every film has a label of its own, with a year only where titles clash', () => {
  const labels = new Set(catalogue.films.map(({ label }) => label));
  assert.equal(labels.size, catalogue.films.length);
  for (const label of ['Titanic (1953)', 'Shall We Dance (1937)', 'Toy Story']) assert.ok(labels.has(label), label);
});

test('any choices survive the address', () => {
  const choices = fc.record({ picks: fc.uniqueArray(anyId), genre: fc.constantFrom('', ...catalogue.genres) });
  const property = fc.property(choices, fc.constantFrom(8, 4, 2), ({ picks, genre }, bits) => {
    const query = queryOf({ picks, genre }, bits, catalogue);
    assert.deepEqual(readChoices(query, catalogue), { picks, genre, unknown: [] });
    assert.equal(readBits(query), bits);
  });
  fc.assert(property, { seed: 1 });
});

test('an edited address keeps what it can, and names the rest', () => {
  assert.deepEqual(readChoices('?picks=1%2C+1214,,1,-1,constructor&genre=sci-fi&utm_source=x', catalogue), {
    picks: [idOf('Toy Story'), idOf('Alien')],
    genre: 'Sci-Fi',
    unknown: ['-1', 'constructor'],
  });
  assert.deepEqual(readChoices('?picks=&genre=Opera', catalogue), { picks: [], genre: '', unknown: ['Opera'] });
  assert.equal(readBits('?bits=3'), 4);
});

test('a pick keeps its hue while others come and go, and up to eight picks all differ', () => {
  const property = fc.property(fc.array(fc.uniqueArray(fc.nat(11), { maxLength: 8 })), (steps) => {
    const colours = new Colours();
    let before = new Map();
    for (const picks of steps) {
      const hues = colours.huesOf(picks);
      assert.equal(new Set(hues.values()).size, picks.length);
      for (const id of picks.filter((pick) => before.has(pick))) assert.equal(hues.get(id), before.get(id));
      before = hues;
    }
  });
  fc.assert(property, { seed: 1 });
});

test('a pick that returns has the hue that it had', () => {
  const colours = new Colours();
  const first = colours.huesOf([1, 2, 3]);
  colours.huesOf([]);
  assert.equal(colours.huesOf([3]).get(3), first.get(3));
});
