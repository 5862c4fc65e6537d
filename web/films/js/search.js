// Finds films by name: those with every word that was typed, in any of its spellings, or else the nearest.
import uFuzzy from '@leeoniya/ufuzzy';

/**
 * @import { Film } from './catalogue.js'
 * @typedef {{ films: Film[], exact: boolean }} Matches if not `exact`, no film has that name, and these are the nearest
 * @typedef {object} Name one spelling of a film's title, or of another name for it
 * @property {Film} film
 * @property {string} text
 * @property {string[]} words those of the text, and then the film's year
 * @property {boolean} isTitle
 * @property {boolean} asWritten
 */

const MAX_WORDS = 20;
/** uFuzzy's pattern grows with the square of a word's length. */
const LONGEST_TYPO_WORD = 30;
const MAX_NEAREST = 10;

/** Each lists the spellings of one number. */
const NUMBERS = [
  '1 one i,2 two ii,3 three iii,4 four iv,5 five v,6 six vi,7 seven vii,8 eight viii,9 nine ix,10 ten x',
  '11 eleven,12 twelve,13 thirteen,16 sixteen,20 twenty,30 thirty,40 forty,50 fifty,60 sixty',
  '1st first,2nd second,3rd third,4th fourth,5th fifth,6th sixth,7th seventh,9th ninth,13th thirteenth',
].flatMap((line) => line.split(',').map((number) => number.split(' ')));
const [DIGITS, WORD, ROMAN] = [0, 1, 2];
const NUMBERS_BY_WORD = new Map(NUMBERS.flatMap((number) => number.map((word) => [word, number])));

/** Words that people add to a title, or leave out of it. */
const FILLERS = new Set(['the', 'a', 'an', 'and', 'part', 'episode', 'vol', 'volume']);

/** Without case, accents, apostrophes or the dots between initials. @param {string} text */
const plain = (text) =>
  text
    .normalize('NFKD')
    .replace(/[\p{M}'’]/gu, '')
    .replace(/(?<=\b[a-z])\.(?=[a-z]\b)/gi, '')
    .replaceAll('&', ' and ')
    .toLowerCase();

/** @param {string} text @returns {string[]} */
export const wordsOf = (text) => plain(text).match(/[\p{L}\p{N}]+/gu) ?? [];

/** The words that are not fillers, or all of them if that leaves none. @param {string[]} words */
function keyWords(words) {
  const kept = words.filter((word) => !FILLERS.has(word));
  return kept.length ? kept : words;
}

/** @param {string} text */
const withoutArticle = (text) => text.replace(/^(the|an?) /, '');

/** @param {string} text */
const runTogether = (text) => withoutArticle(text).replaceAll(' ', '');

/** The name with its numbers in digits, in words and in Roman numerals. @param {string[]} words */
function renumbered(words) {
  const inStyle = (/** @type {number} */ style) => words.map((word) => NUMBERS_BY_WORD.get(word)?.[style] ?? word);
  // No title starts with a Roman numeral: the X of X-Men is a letter, and nobody calls Seven "VII".
  const withFirstWordKept = (/** @type {string[]} */ styled) => [words[0], ...styled.slice(1)];
  const arabic = [inStyle(DIGITS), inStyle(WORD)];
  return [...(/^[ivx]$/.test(words[0]) ? arabic.map(withFirstWordKept) : arabic), withFirstWordKept(inStyle(ROMAN))];
}

/**
 * "Spider-Man 2" gives "spider man 2" as written, and then "spiderman two", "spiderman2" and so on.
 * @param {string} name
 */
function spellingsOf(name) {
  const [apart, joined] = [wordsOf(name.replaceAll('.', ' ')), wordsOf(name.replace(/[-.·/*]/g, ''))];
  const spaced = [wordsOf(name), apart, joined, ...renumbered(apart), ...renumbered(joined)].map((words) =>
    words.join(' '),
  );
  // E.T. and A.I. are known by their initials alone.
  const initials = /^[A-Z]\.[A-Z]\./.test(name) ? [wordsOf(name)[0]] : [];
  return [...new Set([...spaced, ...spaced.map(runTogether), ...initials])];
}

const NUMERAL = /^(\d+|[ivx]+)$/;
const SEQUEL_NUMBER = /^(\d|[ivx]+)$/;

/**
 * Whether a name has every key word, in any order. The last may be unfinished.
 * @param {Name} name
 * @param {string[]} keys
 * @param {boolean} isSequel then the II of "jurassic park ii" is not the start of III, nor the 2 of "frozen 2" of 2013
 */
function hasKeys({ words }, keys, isSequel) {
  const last = keys[keys.length - 1];
  const finishesLast = (/** @type {string} */ word) =>
    word.startsWith(last) && !(isSequel && NUMERAL.test(word.slice(last.length)));
  return keys.every((key) => words.includes(key) || (key === last && words.some(finishesLast)));
}

/**
 * How well a name that has every key word fits what was typed.
 * @param {Name} name
 * @param {string} typed
 * @param {string[]} keys
 */
function fitOf({ film, text, words, isTitle, asWritten }, typed, keys) {
  const inWholeWords = keys.every((key) => words.includes(key));
  const withoutYear = keys.filter((key) => key !== `${film.year}` || text.includes(key));
  const isTheTitle = isTitle && asWritten && text === typed;
  const isAllOfName = inWholeWords && keyWords(text.split(' ')).length <= withoutYear.length;
  const startsName = text.startsWith(typed) || withoutArticle(text).startsWith(typed);
  const merits = [isTheTitle, isAllOfName, startsName, isTitle, keys.length > 1 && inWholeWords];
  // Each merit outweighs all that follow it.
  return merits.reduce((score, merit) => 2 * score + Number(merit), 0);
}

const AT_A_SPACE = 2;
/** Finds the start of a word, in which one letter may be wrong, added, lost or swapped. */
const WITH_A_TYPO = new uFuzzy({
  interLft: AT_A_SPACE,
  intraMode: 1,
  intraRules: () => ({ intraSlice: [0, Infinity], intraSub: 1, intraIns: 1, intraDel: 1, intraTrn: 1 }),
});

/** With a typo, a number or a very short word would be another one. @param {string} key */
const mayHaveTypo = (key) => key.length > 2 && key.length <= LONGEST_TYPO_WORD && !NUMERAL.test(key);

/**
 * The films of those names, each once and the best first. The sort is stable, so the more liked of two equals stays
 * ahead.
 * @param {{ name: Name, score: number }[]} scored
 */
const ranked = (scored) => [...new Set(scored.sort((a, b) => b.score - a.score).map(({ name }) => name.film))];

export class FilmSearch {
  /** @type {Name[]} */
  #names;

  /** @param {Film[]} films the most liked first */
  constructor(films) {
    this.#names = films.flatMap((film) =>
      [film.title, ...film.aliases].flatMap((name) =>
        spellingsOf(name).map((text, at) => {
          const words = [...text.split(' '), `${film.year}`];
          return { film, text, words, isTitle: name === film.title, asWritten: at === 0 };
        }),
      ),
    );
  }

  /** The best match comes first. @param {string} text @returns {Matches} */
  find(text) {
    const words = wordsOf(text).slice(0, MAX_WORDS);
    if (words.length === 0) return { films: [], exact: false };
    const keys = keyWords(words);
    const isSequel = keys.length > 1 && SEQUEL_NUMBER.test(keys[keys.length - 1]);
    for (const attempt of [words, [runTogether(words.join(' '))]]) {
      const films = this.#matching(attempt, isSequel);
      if (films.length > 0) return { films, exact: true };
    }
    return { films: this.#nearest(keys), exact: false };
  }

  /**
   * @param {string[]} words
   * @param {boolean} isSequel
   */
  #matching(words, isSequel) {
    const [typed, keys] = [words.join(' '), keyWords(words)];
    const names = this.#names.filter((name) => hasKeys(name, keys, isSequel));
    return ranked(names.map((name) => ({ name, score: fitOf(name, typed, keys) })));
  }

  /** A name scores a point for each letter of each key word that it has, less one for a typo. @param {string[]} keys */
  #nearest(keys) {
    const texts = this.#names.map(({ text }) => text);
    const points = texts.map(() => 0);
    for (const key of keys) {
      const withTypo = new Set(mayHaveTypo(key) ? WITH_A_TYPO.filter(texts, key) : []);
      for (const [at, { words }] of this.#names.entries()) {
        if (words.includes(key)) points[at] += key.length;
        else if (withTypo.has(at)) points[at] += key.length - 1;
      }
    }
    // The fraction puts the shorter of two names with the same points first.
    const scored = this.#names.map((name, at) => ({ name, score: points[at] + 1 / (1 + name.text.length) }));
    return ranked(scored.filter(({ score }) => score >= 1)).slice(0, MAX_NEAREST);
  }
}
