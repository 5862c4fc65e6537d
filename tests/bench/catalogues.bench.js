// Filters beside ready masks and hand-made ones, and a catalogue after millions of changes beside a new one.
import { quantize, save } from 'embag';
import { buildIndex } from 'embag/search';
import { seeded, times } from '../support/random.js';
import { race, timed } from './measure.js';
import { duration, heading, report, wanted } from './report.js';

const DIM = 64;
const GENRES = times(20, (i) => `genre ${i}`);
const random = seeded(1);

/** Rows in 200 clusters, of unequal lengths. */
function clusteredRows(count, topics = random.normals(200 * DIM)) {
  const rows = random.rows(count, DIM, 0.25);
  for (let row = 0; row < count; row++) {
    const topic = DIM * random.below(200);
    for (let column = 0; column < DIM; column++) rows[row * DIM + column] += topics[topic + column];
  }
  return rows;
}

const queriesAmong = (rows) => times(64, (i) => rows.slice(i * DIM, (i + 1) * DIM));

/** The same values as fields, and as the typed arrays that one would keep by hand. */
function columnsOf(count) {
  const price = Float64Array.from({ length: count }, () => random.below(10_000) / 100);
  const inStock = new Uint8Array(count).map(() => random.uniform() < 0.8);
  const brand = new Uint16Array(count).map(() => random.below(20));
  const lists = times(count, () => times(1 + random.below(4), () => random.below(GENRES.length)));
  const genreBits = Int32Array.from(lists, (list) => list.reduce((bits, genre) => bits | (1 << genre), 0));
  const fields = {
    price,
    inStock: Array.from(inStock, Boolean),
    brand: Array.from(brand, (code) => `brand ${code}`),
    genres: lists.map((list) => list.map((genre) => GENRES[genre])),
  };
  return { price, inStock, brand, genreBits, fields };
}

/** Each differs from one turn to the next. */
const FILTERS = {
  'a flag and a price, 30%': {
    where: (turn) => ({ inStock: true, price: { $lt: 30 + (turn % 16) } }),
    fill(mask, { inStock, price }, turn) {
      const most = 30 + (turn % 16);
      for (let id = 0; id < mask.length; id++) mask[id] = inStock[id] && price[id] < most ? 1 : 0;
    },
  },
  'a brand and a price, 2%': {
    where: (turn) => ({ brand: `brand ${turn % 16}`, price: { $lt: 30 + (turn % 16) } }),
    fill(mask, { brand, price }, turn) {
      const [code, most] = [turn % 16, 30 + (turn % 16)];
      for (let id = 0; id < mask.length; id++) mask[id] = brand[id] === code && price[id] < most ? 1 : 0;
    },
  },
  'a genre in a list and a flag, 10%': {
    where: (turn) => ({ genres: GENRES[turn % 16], inStock: true }),
    fill(mask, { genreBits, inStock }, turn) {
      const bit = 1 << (turn % 16);
      for (let id = 0; id < mask.length; id++) mask[id] = genreBits[id] & bit && inStock[id] ? 1 : 0;
    },
  },
};

async function timeFilters(kind, items, queries, columns) {
  const search = (turn, options) => items.topK(queries[turn % 64], 10, options);
  for (const [name, { where, fill }] of Object.entries(FILTERS)) {
    const masks = times(16, () => new Uint8Array(items.rows));
    for (const [turn, mask] of masks.entries()) fill(mask, columns, turn);
    const own = new Uint8Array(items.rows);
    const result = await race({
      embag: timed((turn) => search(turn, { where: where(turn) })),
      'ready mask': timed((turn) => search(turn, { mask: masks[turn % 16] })),
      'plain loop': timed((turn) => fill(own, columns, turn) ?? search(turn, { mask: own })),
    });
    report(`${kind} of ${items.rows}: ${name}`, result, ['ready mask', 'plain loop']);
  }
  const result = await race({
    embag: timed((turn) => search(turn, { atMost: { brand: 2 } })),
    'no quota': timed((turn) => search(turn)),
  });
  report(`${kind} of ${items.rows}: at most 2 of a brand`, result, ['no quota']);
}

/** Each change removes an item at random, and upserts one with a new label and a new string. */
async function timeChurn(kind, make, fileOf) {
  const [live, batch, changes] = [10_000, 100, 3e6];
  const topics = random.normals(200 * DIM);
  const pool = clusteredRows(200_000, topics);
  const rowsOf = (numbers) => numbers.map((n) => pool.subarray((n % 200_000) * DIM, ((n % 200_000) + 1) * DIM));
  const labelsOf = (numbers) => numbers.map((n) => `sku ${n}`);
  const fieldsOf = (numbers) => ({ url: numbers.map((n) => `/item/${n}`), price: numbers.map((n) => n % 100) });
  const afresh = (numbers) => make(rowsOf(numbers), { labels: labelsOf(numbers), fields: fieldsOf(numbers) });
  const held = times(live, (n) => n);
  const items = await afresh(held);

  const start = performance.now();
  for (let next = live; next < live + changes; next += batch) {
    const places = [...new Set(random.ids(batch, live))];
    const numbers = places.map((_, i) => next + i);
    items.remove({ labels: labelsOf(places.map((place) => held[place])) });
    items.upsert(labelsOf(numbers), rowsOf(numbers), { fields: fieldsOf(numbers) });
    for (const [i, place] of places.entries()) held[place] = numbers[i];
  }
  const each = (1000 * (performance.now() - start)) / changes;

  const [fresh, queries] = [await afresh(held), queriesAmong(pool)];
  const result = await race({
    embag: timed((turn) => items.topK(queries[turn % 64], 10)),
    'a new one': timed((turn) => fresh.topK(queries[turn % 64], 10)),
  });
  report(`${kind} after ${changes} removals and upserts`, result, ['a new one']);
  console.log(
    `  ${duration(each)} for each pair; ${fileOf(items).length} bytes, and a new one ${fileOf(fresh).length}`,
  );
}

heading('Catalogues');
const KINDS = {
  table: [quantize, (items) => save({ items })],
  index: [buildIndex, (index) => index.save()],
};
for (const count of [50_000, 1e6]) {
  for (const [kind, [make]] of Object.entries(KINDS)) {
    if (!wanted(`filters, ${kind} of ${count}`)) continue;
    const [rows, columns] = [clusteredRows(count), columnsOf(count)];
    await timeFilters(kind, await make(rows, { dim: DIM, fields: columns.fields }), queriesAmong(rows), columns);
  }
}
for (const [kind, ways] of Object.entries(KINDS)) if (wanted(`churn, ${kind}`)) await timeChurn(kind, ...ways);
