// A catalogue as plain objects, and random fields and filters for it. It shares nothing with the library.
import { times } from '../support/random.js';

const equals = (held, value) => (Array.isArray(held) ? held.includes(value) : held === value);

const OPERATORS = {
  $eq: equals,
  $ne: (held, value) => !equals(held, value),
  $in: (held, values) => values.some((value) => equals(held, value)),
  $nin: (held, values) => !values.some((value) => equals(held, value)),
  $lt: (held, value) => held !== null && held < value,
  $lte: (held, value) => held !== null && held <= value,
  $gt: (held, value) => held !== null && held > value,
  $gte: (held, value) => held !== null && held >= value,
};

/** `item` is a Map from a field's name to its value. */
export function passes(item, where = {}) {
  return Object.entries(where).every(([name, wanted]) => {
    if (name === '$and') return wanted.every((part) => passes(item, part));
    if (name === '$or') return wanted.some((part) => passes(item, part));
    const operations = typeof wanted === 'object' && wanted !== null ? wanted : { $eq: wanted };
    return Object.entries(operations).every(([operator, value]) => OPERATORS[operator](item.get(name) ?? null, value));
  });
}

/** `rows` are `{ id, score, item }`. */
export function best(rows, k, { where, atMost = {} }) {
  const kept = [];
  for (const row of rows.filter(({ item }) => passes(item, where)).sort((a, b) => b.score - a.score || a.id - b.id)) {
    const fits = Object.entries(atMost).every(([name, most]) => {
      const value = row.item.get(name) ?? null;
      return value === null || kept.filter(({ item }) => item.get(name) === value).length < most;
    });
    if (fits && kept.length < k) kept.push(row);
  }
  return { ids: Int32Array.from(kept, ({ id }) => id), scores: Float32Array.from(kept, ({ score }) => score) };
}

export const pick = (random, list) => list[random.below(list.length)];

const ODD_STRINGS = ['', '__proto__', 'constructor', 'é', '"', '\ud800', '$in', '1'];
const ODD_NUMBERS = [0, -0, 19.99, 0.1 + 0.2, 0.3, 2 ** 53, Number.MIN_VALUE, -Number.MAX_VALUE, Infinity, -Infinity];
const someString = (count) => (random) => (random.below(5) ? `s${random.below(count)}` : pick(random, ODD_STRINGS));

/** How to make one value of each field, or of a list's items. */
const MAKERS = new Map([
  ['price', (random) => (random.below(4) ? random.below(60) / 2 : pick(random, ODD_NUMBERS))],
  ['boost', (random) => random.below(8) / 4],
  ['inStock', (random) => random.below(2) === 0],
  ['brand', someString(5)],
  ['__proto__', someString(400)],
  ['tags', someString(30)],
]);
export const NAMES = [...MAKERS.keys()];

function randomValue(random, name) {
  const make = () => MAKERS.get(name)(random);
  if (random.below(8) === 0) return null;
  return name === 'tags' ? times(pick(random, [0, 1, 2, 3, 4, 5, 9]), make) : make();
}

export const randomFields = (random, count, names = NAMES) =>
  Object.fromEntries(names.map((name) => [name, times(count, () => randomValue(random, name))]));

function randomComparison(random, name) {
  const make = () => (random.below(10) ? MAKERS.get(name)(random) : null);
  if (random.below(4) === 0) return make();
  const operators = Object.keys(OPERATORS).slice(0, name === 'price' || name === 'boost' ? 8 : 4);
  return Object.fromEntries(
    times(1 + random.below(2), () => pick(random, operators)).map((operator) => {
      if (operator.endsWith('in')) return [operator, times(pick(random, [0, 1, 3, 12, 13, 100]), make)];
      return [operator, operator === '$eq' || operator === '$ne' ? make() : MAKERS.get(name)(random)];
    }),
  );
}

export function randomWhere(random, names = NAMES, depth = 3) {
  return Object.fromEntries(
    times(pick(random, [0, 1, 1, 1, 2, 2]), () => {
      if (names.length > 0 && (depth === 0 || random.below(3))) {
        const name = pick(random, names);
        return [name, randomComparison(random, name)];
      }
      const parts = times(depth && random.below(4), () => randomWhere(random, names, depth - 1));
      return [pick(random, ['$and', '$or', '$or']), parts];
    }),
  );
}

export const randomAtMost = (random, names = NAMES) =>
  Object.fromEntries(
    names.filter((name) => name !== 'tags' && random.below(4) === 0).map((name) => [name, random.below(4)]),
  );

/** The Map of one row of some columns. */
export const itemAt = (fields, row) => new Map(Object.entries(fields).map(([name, values]) => [name, values[row]]));
