import assert from 'node:assert/strict';
import { test } from 'node:test';
import fc from 'fast-check';
import { FilmSearch } from '../../web/films/js/search.js';
import { catalogue } from './support.js';

const search = new FilmSearch(catalogue.films);
const anyFilm = fc.constantFrom(...catalogue.films);
const RUNS = { seed: 1, numRuns: 100 };

const AS_MEANT = {
  'case, accents and punctuation': {
    '  TOY  story ': 'Toy Story',
    amélie: 'Amelie',
    nausicaa: 'Nausicaä of the Valley of the Wind',
    'schindler’s li': "Schindler's List",
    'wallace and gromit wrong': 'Wallace & Gromit: The Wrong Trousers',
    '(500)': '(500) Days of Summer',
    mash: 'M*A*S*H',
  },
  spaces: {
    spiderman: 'Spider-Man',
    'wall e': 'WALL·E',
    'ghost busters': 'Ghostbusters',
    rocky2: 'Rocky II',
    'the god father': 'The Godfather',
  },
  initials: {
    'e.t.': 'E.T. the Extra-Terrestrial',
    'e t': 'E.T. the Extra-Terrestrial',
    'a.i.': 'A.I. Artificial Intelligence',
    ai: 'A.I. Artificial Intelligence',
    'la confidential': 'L.A. Confidential',
  },
  articles: {
    'the titanic': 'Titanic (1997)',
    'the batman': 'Batman (1989)',
    'Matrix, The': 'The Matrix',
    'silence of lambs': 'The Silence of the Lambs',
    help: 'Help!',
    'the help': 'The Help',
  },
  numbers: {
    'godfather 2': 'The Godfather: Part II',
    'oceans 11': "Ocean's Eleven",
    'rocky 2': 'Rocky II',
    'toy story ii': 'Toy Story 2',
    'twelve angry men': '12 Angry Men (1957)',
    '6th sense': 'The Sixth Sense',
    'star wars episode i': 'Star Wars: Episode I - The Phantom Menace',
  },
  years: { 'godfather 1974': 'The Godfather: Part II', 'titanic (1953)': 'Titanic (1953)', 1984: '1984' },
  'other names': { se7en: 'Seven', 'sen to chihiro': 'Spirited Away' },
  'short titles, and starts of long ones': { up: 'Up', her: 'Her', m: 'M', god: 'The Godfather' },
};

const NEAREST = {
  typos: {
    'forest gump': 'Forrest Gump',
    'toy stroy': 'Toy Story',
    'the dark night': 'The Dark Knight',
    'citizen cane': 'Citizen Kane',
    alein: 'Alien',
    'teh matrix': 'The Matrix',
    'inglorious bastards': 'Inglourious Basterds',
    'raiders of the lost arc': 'Raiders of the Lost Ark',
    'shawsh redemption': 'The Shawshank Redemption',
  },
  'sequels and years that are not here': {
    'frozen 2': 'Frozen',
    'dune 2021': 'Dune (1984)',
    'rocky 1': 'Rocky',
    'die hard iii': 'Die Hard',
    'jurassic park ii': 'Jurassic Park',
    'forest gump 1995': 'Forrest Gump',
  },
};

for (const [kinds, exact] of [
  [AS_MEANT, true],
  [NEAREST, false],
]) {
  for (const [kind, searches] of Object.entries(kinds)) {
    test(`search ${exact ? 'finds the film' : 'offers the nearest film'}: ${kind}`, () => {
      for (const [text, label] of Object.entries(searches)) {
        const found = search.find(text);
        assert.deepEqual([found.films[0]?.label, found.exact], [label, exact], text);
      }
    });
  }
}

test('search claims no match for a film that is absent', () => {
  for (const text of ['barbie', 'tenet', 'get out', 'la la land', 'avengers endgame', 'toy zzz', '-toy -zzz']) {
    const { films, exact } = search.find(text);
    assert.ok(!exact && films.length > 0 && films.length <= 10, text);
  }
});

test('search finds nothing if no word is near a title, however long it is', () => {
  for (const text of ['parasite', '1917', '千と千尋', 'constructor', '', '  ', '.*', '\\', '"', 'a'.repeat(3000)])
    assert.deepEqual(search.find(text).films, [], text);
});

test("a film's label puts it first", () => {
  fc.assert(
    fc.property(anyFilm, (film) => search.find(film.label).films[0] === film),
    RUNS,
  );
});

test('a film stays among the matches while its title is typed', () => {
  const property = fc.property(anyFilm, fc.nat(), (film, at) => {
    const typed = film.title.slice(0, 2 + (at % film.title.length));
    // "Rocky II" is not the start of "Rocky III".
    fc.pre(!/ [IVX]+$/.test(typed));
    return search.find(typed).films.includes(film);
  });
  fc.assert(property, RUNS);
});

test('a letter that is swapped, lost, doubled or wrong leaves a film among the first three', () => {
  const slip = fc.constantFrom('$1$3$2', '$1$3', '$1$2$2$3', '$1q$3');
  const LONG_WORD = /([a-z]{2})([a-z])([a-z])(?=[a-z])/;
  const property = fc.property(anyFilm, slip, (film, mistake) => {
    fc.pre(LONG_WORD.test(film.title));
    return search.find(film.title.replace(LONG_WORD, mistake)).films.slice(0, 3).includes(film);
  });
  fc.assert(property, RUNS);
});
