import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import fc from 'fast-check';
import { check, seeds } from '../support/properties.js';
import { seeded } from '../support/random.js';
import { numeral, pick, split } from './support.js';
import { DIM, expected, fixture, IDS, LABELS, ROWS, readerOf } from './tables.js';

// Its contents alone must show that it is JSON.
const { read, notesOf, rejects } = readerOf('a');
const each = (make) => ROWS.map((row, i) => make(row, LABELS[i], i));
const byLabel = (make) => Object.fromEntries(each((row, label) => [label, make(row, label)]));
/** Keys for a map. */
const WORDS = IDS.map((id) => `é${id}`);
const MAP = Object.fromEntries(each((row, _, i) => [WORDS[i], row]));
const reply = (rows) => ({
  object: 'list',
  data: rows.map((embedding, index) => ({ object: 'embedding', index, embedding })),
  usage: { prompt_tokens: 8, total_tokens: 8 },
});
const asLines = (documents, indent) => documents.map((json) => `${JSON.stringify(json, null, indent)}\n`).join('');

/** As Python writes JSON. */
const escaped = (json) => json.replace(/[^ -~]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`);

describe('shapes', () => {
  /** Each has the documents of a file, and its labels. */
  const shapes = {
    'a list of vectors': [[ROWS]],
    'a vector on each line': [ROWS],
    '[N, 1, D]': [[each((row) => [row])]],
    'a map': [[MAP], WORDS],
    'a map on each line': [each((row, label) => ({ [label]: row })), LABELS],
    'a map of records': [[{ vectors: byLabel((values, id) => ({ id, values, metadata: { a: 'b' } })) }], LABELS],
    'a map beside a shape': [[{ shape: [12, 16], vectors: MAP }], WORDS],
    pairs: [[each((row, label) => [label, row])], LABELS],
    'a label and values': [[each((row, label) => [label, ...row])], LABELS],
    records: [
      [
        each((embedding, text, i) => ({
          embedding,
          text,
          score: i / 2,
          offsets: [
            [0, 1],
            [2, 3],
          ],
        })),
      ],
      LABELS,
    ],
    'a record on each line': [each((v, _, i) => ({ id: Number(IDS[i]), v })), IDS],
    'a field for each value': [
      each((row, name) => ({ name, year: 1999, ...Object.fromEntries(row.map((v, i) => [`e${i}`, v])) })),
      LABELS,
    ],
    'typed arrays': [each((row, id) => ({ id, v: Float32Array.from(row) })), LABELS],
    'lists in strings': [[each((row, id) => ({ id, embedding: `[${row}]` }))], LABELS],
    "OpenAI's reply": [[reply(ROWS)]],
    'a reply on each line': [[reply(ROWS.slice(0, 5)), reply(ROWS.slice(5))]],
    "OpenAI's batch": [
      each((row, label) => ({ custom_id: label, response: { status_code: 200, body: reply([row]) } })),
      LABELS,
    ],
    "Cohere's reply": [[{ id: 'x', embeddings: { float: ROWS }, texts: LABELS }], LABELS],
    "Gemini's reply": [[{ embeddings: each((values) => ({ values })) }]],
    "Chroma's columns": [[{ ids: IDS.map(Number), embeddings: ROWS, prices: each((row) => row[0]) }], IDS],
    ...Object.fromEntries(
      ['columns', 'index', 'split', 'table'].map((orient) => [
        `pandas's ${orient}`,
        [[JSON.parse(fixture(`${orient}.json.txt`))], LABELS],
      ]),
    ),
  };
  for (const [name, [documents, labels]] of Object.entries(shapes)) {
    test(name, async () => {
      const indented = asLines(documents, '\t');
      for (const text of [
        asLines(documents),
        `\ufeff\r\n${indented.replaceAll('\n', '\r\n\r\n')}`,
        indented.replaceAll('\n', '\r'),
      ]) {
        assert.deepEqual(await read(text), expected(labels));
      }
    });
  }
});

test('numbers in any spelling give the float32 that JavaScript reads, whatever the strings hold', () => {
  const property = fc.asyncProperty(
    seeds,
    fc.array(fc.string({ unit: 'binary' }), { minLength: 9, maxLength: 9 }),
    async (seed, strings) => {
      const random = seeded(seed);
      const dim = 2 + random.below(9);
      const numerals = Array.from({ length: 9 * dim }, (_, i) => (i === 0 ? '0.5' : numeral(random)));
      const labels = strings.map((text, i) => `${i}${text}${pick(random, ['', '[0.5, 1]', '\\', '"{', 'NaN'])}`);
      const blank = () => pick(random, ['', '', ' ', '\n', ' '.repeat(40)]);
      const records = split(numerals, dim).map(
        (row, i) =>
          `{"id":${(i % 2 ? escaped : String)(JSON.stringify(labels[i]))},"v":[${row.map((text) => blank() + text + blank())}]}`,
      );
      assert.deepEqual(await read(`[${records}]`), { dim, values: numerals.map(Math.fround), labels });
    },
  );
  return check(property, 40);
});

test('ids are never rounded, and NaN may stand beside a vector', async () => {
  const ids = IDS.map((id) => `9007199254740993${id}`);
  const records = each((row, _, i) => `{"id": ${ids[i]}, "score": NaN, "v": [${row}]}`).join('\n');
  for (const text of [records, `{"ids": [${ids}], "vectors": ${JSON.stringify(ROWS)}}`])
    assert.deepEqual(await read(text), expected(ids));
});

test('other encodings need --encoding', async () => {
  const text = JSON.stringify(MAP);
  for (const [encoding, bytes] of [
    ['latin1', Buffer.from(text, 'latin1')],
    ['utf-16le', Buffer.from(`\ufeff${text}`, 'utf16le')],
  ]) {
    await rejects(bytes, {}, 'FORMAT', '--encoding');
    assert.deepEqual(await read(bytes, { encoding }), expected(WORDS));
  }
});

test('notes say what was taken', async () => {
  assert.deepEqual(await notesOf(asLines([{ texts: LABELS, data: ROWS }])), [
    'took the rows under "data", and labels from "texts"',
  ]);
});

test('what is unclear is a question', async () => {
  const other = ROWS.toReversed();
  const cases = [
    [{ users: other, items: ROWS }, '--json-key items', { jsonKey: 'items' }],
    [{ users: MAP, items: MAP }, '--json-key items', { jsonKey: 'items' }, WORDS],
    [each((body, _, i) => ({ title: other[i], body })), '--value-columns body', { valueColumns: ['body'] }],
    [each((row, _, i) => [Number(IDS[i]), ...row]), '--value-columns 2-17', { valueColumns: [[2, 17]] }, IDS],
    [
      { urls: IDS.map((id) => `/${id}`), texts: LABELS, data: ROWS },
      '--label-column texts',
      { labelColumn: 'texts' },
      LABELS,
    ],
    [{ ...ROWS[0].map((_, i) => byLabel((row) => row[i])) }, '--transpose', { transpose: true }, LABELS],
  ];
  for (const [json, flag, options, labels] of cases) {
    await rejects(JSON.stringify(json), {}, 'OPTION', flag);
    assert.deepEqual(await read(JSON.stringify(json), options), expected(labels));
  }
});

test('what is bad is named', async () => {
  const lines = each((v, id) => JSON.stringify({ id, v }));
  const withLine = (line) => lines.with(7, line).join('\n');
  const cases = [
    [withLine('{"id": "x", "v": [0.5]}'), 'FORMAT', 'line 8', 'row 7', 'list of 1 where 16'],
    [withLine('{"id": "x", "v": null}'), 'FORMAT', 'row 7', '"v"', 'got nothing'],
    [withLine('{"id": "x"}'), 'FORMAT', 'row 7', '"v"'],
    [withLine(`{"v": [NaN,${ROWS[0].slice(1)}]}`), 'NOT_FINITE', 'row 7', 'value 1'],
    [withLine(`{"v": [1e39,${ROWS[0].slice(1)}]}`), 'NOT_FINITE', '"1e39"'],
    [withLine('{"v": [Infinity]}'), 'FORMAT', 'after line 7', 'Infinity'],
    [withLine('{"id": "x" "v": []}'), 'FORMAT', 'not valid JSON'],
    [lines.join('\n').slice(0, -9), 'FORMAT', 'truncated'],
    [asLines([reply(ROWS), { error: 'Too many requests' }]), 'FORMAT', 'has no rows'],
    [asLines(each((_, id, i) => ({ id, year: 1990 + i }))), 'OPTION', 'no list of numbers'],
    [JSON.stringify([ROWS, ROWS]), 'FORMAT', '3 dimensions'],
    ['{"a": "b"}', 'FORMAT', 'no list of numbers'],
    [
      asLines(each((_, id, i) => ({ id, n: i, embedding: 'QUJD'.repeat(30) }))),
      'FORMAT',
      '"embedding"',
      'not a whole list',
    ],
    [`{"a": ${'['.repeat(1e6)}`, 'LIMIT', 'nesting; the limit is 64'],
    [`{"a": "${'x'.repeat(2e7)}`, 'LIMIT', 'a string'],
    [`[[${Array(65_537).fill(0.5)}]]`, 'LIMIT', '65536'],
  ];
  for (const [text, ...error] of cases) await rejects(text, {}, ...error);
});

test('stretches that are cut inside strings keep their rows in order', async () => {
  const labels = Array.from({ length: 3500 }, (_, row) => `${row} ${'[0.5, 1] \\"} '.repeat(70)}`);
  const rows = labels.map((_, i) => ROWS[i % 12].with(0, i + 0.5));
  const table = { dim: DIM, values: rows.flat(), labels };
  assert.deepEqual(await read(asLines(rows.map((v, i) => ({ text: labels[i], v }))), { threads: 2 }), table);
  assert.deepEqual(await read(JSON.stringify({ texts: labels, rows }), { threads: 1 }), table);
});

test('a map beside the rows is their labels only if it has their keys', async () => {
  const names = (order) => `{${order.map((i) => `"${i}": "${LABELS[i]}"`)}}`;
  const file = (map) => `{"words": ${map}, "vectors": ${JSON.stringify(ROWS)}}`;
  const order = [...ROWS.keys()];
  assert.deepEqual(await read(file(names(order))), expected(LABELS));
  await rejects(file(names(order.toReversed())), {}, 'OPTION', '"words"', '--labels');
  const toIds = Object.fromEntries(each((_, label, i) => [label, i]));
  await rejects(JSON.stringify({ word_to_id: toIds, vectors: ROWS }), {}, 'OPTION', '--labels');
});

test('a list beside records takes the place of their index only if that counts the rows', async () => {
  const file = (indices) =>
    JSON.stringify({ texts: LABELS, data: indices.map((index, i) => ({ index, embedding: ROWS[i] })) });
  const [counted, ids] = [[...ROWS.keys()], ROWS.map((_, i) => 101 * (i + 1))];
  const shuffled = counted.toReversed();
  assert.deepEqual(await read(file(counted)), expected(LABELS));
  for (const indices of [shuffled, ids]) {
    for (const labelColumn of [undefined, 'index', '1'])
      assert.deepEqual(await read(file(indices), { labelColumn }), expected(indices.map(String)));
  }
  const named = { labelColumn: 'texts' };
  for (const indices of [counted, ids]) assert.deepEqual(await read(file(indices), named), expected(LABELS));
  await rejects(file(shuffled), named, 'OPTION', '"index"', '--label-order');
  assert.deepEqual(await read(file(shuffled), { ...named, labelOrder: 'file' }), expected(LABELS));
  assert.deepEqual(await read(file(shuffled), { ...named, labelOrder: 'number' }), {
    ...expected(LABELS),
    values: ROWS.toReversed().flat(),
  });
});

test('a frame with ids that was saved column by column is refused', async () => {
  const columns = { id: IDS.map(Number), x: each((row) => row[0]), y: each((row) => row[1]) };
  await rejects(JSON.stringify(columns), {}, 'FORMAT', 'orient="records"');
});

test('a record with two vectors among records with one is never an extra row', async () => {
  const lists = [[ROWS[0]], ROWS.slice(1, 3), ...ROWS.slice(3).map((row) => [row])];
  const records = lists.map((v, i) => ({ id: WORDS[i], v }));
  for (const text of [asLines(records), JSON.stringify(records)]) {
    await rejects(text, {}, 'OPTION', 'some have more', '--json-key v');
    assert.deepEqual(await read(text, { jsonKey: 'v' }), expected());
  }
  await rejects(asLines([records[1], records[0]]), {}, 'OPTION', '--json-key v');
  const bare = records.map(({ id, v }) => ({ id, v: v.length > 1 ? v : v[0] }));
  await rejects(asLines(bare), {}, 'FORMAT', 'row 1', 'several vectors');
  await rejects(asLines(lists.map(reply)), {}, 'OPTION', '--json-key data');
  for (const entries of [lists, lists.map((list) => (list.length > 1 ? list : list[0]))]) {
    const map = Object.fromEntries(entries.map((entry, i) => [WORDS[i], entry]));
    await rejects(JSON.stringify(map), {}, 'FORMAT', 'several vectors');
  }
});

test('batches of two vectors are not two columns', async () => {
  const batches = [0, 2, 4, 6, 8, 10].map((at) => ROWS.slice(at, at + 2));
  for (const json of [batches, { batches }, [...batches, [ROWS[0]]], batches.map((rows) => reply(rows).data)])
    await rejects(JSON.stringify(json), {}, 'FORMAT', '3 dimensions', 'an entry of its own');
  for (const documents of [batches, batches.map(reply)]) assert.deepEqual(await read(asLines(documents)), expected());
});

test('keys that are a numbered series are a question, if the lists are longer than there are keys', async () => {
  const frame = Object.fromEntries([0, 1, 2, 3].map((i) => [`e${i}`, each((row) => row[i])]));
  await rejects(JSON.stringify(frame), {}, 'OPTION', '"e0"', '--transpose', '--no-transpose');
  assert.deepEqual(await read(JSON.stringify(frame), { transpose: true }), {
    dim: 4,
    values: ROWS.flatMap((row) => row.slice(0, 4)),
    labels: undefined,
  });
  const scored = JSON.stringify({ ...frame, score: each((row) => row[0]) });
  for (const options of [{}, { transpose: true }]) await rejects(scored, options, 'OPTION', 'orient="records"');
  const named = (stem) => ROWS.map((_, i) => `${stem}${i}`);
  const mapOf = (stem) => JSON.stringify(Object.fromEntries(named(stem).map((key, i) => [key, ROWS[i]])));
  assert.deepEqual(await read(mapOf('dim_'), { transpose: false }), expected(named('dim_')));
  await rejects(mapOf('doc_'), {}, 'OPTION', '--no-transpose');
  const long = Object.fromEntries(Array.from({ length: DIM }, (_, i) => [`e${i}`, ROWS[i % 12]]));
  assert.deepEqual((await read(JSON.stringify(long))).labels, Object.keys(long));
  assert.deepEqual(await read(JSON.stringify({ ...ROWS })), expected([...ROWS.keys()].map(String)));
});
