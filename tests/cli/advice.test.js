// Whatever flags an error names, taking them gives a table that the file could mean, or another error.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { load } from 'embag';
import { ROOT } from '../support/needs.js';
import { npyFloats } from '../support/safetensors.js';
import { embagHere, fails, folderWith, split, word2vec } from './support.js';
import { IDS, LABELS, linesOf, ROWS, VALUES } from './tables.js';

const FLAG = /--(?:(?:no-)?(?:header|transpose)|encoding|[a-z-]+ (?:'.'|[\w.:,-]*\w))/g;

/** The tables at the ends of every chain of advice, each with the flags that led to it. */
async function follow(args, flags = []) {
  const output = join(folderWith(), 'out');
  const { status, stderr: message } = await embagHere('.', 'quantize', ...args, ...flags, '-o', output, '--bits', '32');
  assert.notEqual(status, 2, message);
  if (status === 0) {
    const table = (await load(output)).table();
    return [{ flags: flags.join(' '), rows: split(table.unpack(), table.dim), labels: table.labels }];
  }
  const tables = [];
  for (const advice of message.match(FLAG) ?? []) {
    const words = advice === '--encoding' ? [advice, 'latin1'] : advice.replaceAll("'", '').split(' ');
    if (!flags.includes(words[0])) tables.push(...(await follow(args, [...flags, ...words])));
  }
  return tables;
}

/** `denial` is advice by which a user says that the file means something else. With no rows, no table may come. */
async function assertAdvice(args, rows, labelChoices, denial) {
  const tables = (await follow(args)).filter(({ flags }) => !denial || !flags.includes(denial));
  assert.equal(tables.length > 0, rows !== undefined);
  for (const table of tables) {
    assert.deepEqual(table.rows, rows, table.flags);
    assert.ok(labelChoices.map(String).includes(String(table.labels)), `${table.flags}: ${table.labels}`);
  }
}

describe('files of our own', () => {
  const words = IDS.map((id) => `w${id}`);
  const spaced = linesOf((row, _, id) => `w${id} ${row.join(' ')}`);
  const cases = {
    'a wrong count': [`13 16\n${spaced}`, ROWS, [words]],
    'three counts': [`12 16 7200\n${spaced}`, ROWS, [words]],
    'ids first': [linesOf((row, _, id) => [id, ...row]), ROWS, [IDS], '--first-column values'],
    'a year last': [linesOf((row, label, id) => [label, ...row, `2${id}`]), ROWS, [LABELS], '2-18'],
    'a colon before the values': [
      linesOf((row, label) => `${label}:${row.map((value) => value.toFixed(3))}`),
      ROWS,
      [LABELS],
      '--first-column labels',
    ],
    'a space before the values': [
      linesOf((row, _, id) => `w${id} ${row.map((value) => value.toFixed(3))}`),
      ROWS,
      [words],
      '--first-column labels',
    ],
    'two texts': [`a,b,v\n${linesOf((row, label, id) => `${label},w${id},"[${row}]"`)}`, ROWS, [LABELS, words]],
    latin1: [
      Buffer.from(
        linesOf((row, label) => [label, ...row]),
        'latin1',
      ),
      ROWS,
      [LABELS],
    ],
    'a space in a binary word': [word2vec(words.with(4, 'Mad Max'), 16, Float32Array.from(VALUES), '')],
  };
  for (const [name, [contents, ...right]] of Object.entries(cases)) {
    test(name, () => assertAdvice([join(folderWith({ a: contents }), 'a')], ...right));
  }
});

/** Made-up files in the forms that public reports and repositories show. */
const path = (name) => join(ROOT, 'tests/cli/fixtures/in-the-wild', name);

test('files as other programs write them', async () => {
  const rows = split(npyFloats(readFileSync(path('v.npy'))), 4);
  const [fruit, ids] = ['apple,pear,plum,fig,kiwi,lime', '11,25,37,48,52,69'];
  const inputs = [
    ['list.csv np2-list.csv pg-price.csv dict2.json objrows.jsonl w2v-count.vec', fruit],
    ['ntok-vec.csv semi-pipe.csv pg-array.csv', ids],
    ['nested.json n1d.npy', undefined],
    ['transposed.csv', fruit, '--no-transpose'],
    ['arxiv.txt', '1706.03762,1810.04805,2005.14165,1301.3781,1409.0473,1512.03385', '1-5'],
    ['dl4j.txt', fruit.replace('apple', 'B64:YQ==')],
    ['w2v-titles.txt', 'Alien,Toy Story,Apollo 13,Up,Heat,Blade Runner 2049'],
    ['glove-phrases.txt', 'Toy Story,Star Wars,The Big Sleep,Up,Blue Velvet,Mad Max'],
  ];
  for (const [names, labels, denial] of inputs) {
    for (const name of names.split(' ')) await assertAdvice([path(name)], rows, [labels], denial);
  }
  for (const name of ['ppmi.txt', 'w2v-onespace.bin']) await assertAdvice([path(name)]);
  const labelFiles = [
    ['meta-multi-nohead.tsv meta-multi.tsv records.jsonl movies.csv ids.json', fruit, ids],
    ['entity2id.txt', 'pear,fig,lime,apple,kiwi,plum'],
    ['idx2id-perm.json', '3,0,5,1,4,2', '1,3,5,0,4,2'],
    ['tokenizer.json', 'apple,pear,plum,fig,,'],
    ['word_index.json', ',apple,pear,plum,fig,kiwi'],
  ];
  for (const [names, ...choices] of labelFiles) {
    for (const name of names.split(' ')) await assertAdvice([path('v.npy'), '--labels', path(name)], rows, choices);
  }
  const shapes = {
    'big.jsonl': [6, 6],
    'w2v-cut.bin': [3, 4],
    'nparr-wrap.csv': [6, 40],
    'zero-first.tsv': [4, 3],
    'i8.npy': [6, 4],
  };
  for (const [name, shape] of Object.entries(shapes)) {
    const tables = await follow([path(name)]);
    assert.deepEqual(
      tables.map((table) => [table.flags, table.rows.length, table.rows[0].length]),
      [['', ...shape]],
    );
  }
});

describe('files that invite a wrong reading', () => {
  const rows = split(npyFloats(readFileSync(path('rows.npy'))), 4);
  const trees = 'ash,birch,cedar,elm,fir,oak';
  const argsOf = (line) => line.split(' ').map((word) => (word.includes('.') ? path(word) : word));
  const quantize = (line) => embagHere(folderWith(), 'quantize', ...argsOf(line), '-o', 'out');
  const shuffled = [3, 0, 5, 1, 4, 2];

  const tables = {
    'decimal-ids.parquet --label-column id': [rows, rows.map((_, i) => 2n ** 60n + BigInt(i)).join()],
    'texts-beside-records.json': [rows, trees],
    'texts-index-list.json': [shuffled.map((row) => rows[row]), trees],
    'rows.npy --labels spaces-line.txt': [rows, trees],
    'flat.faiss': [rows, 'undefined'],
    'by-column-svd.json --transpose': [rows, 'undefined'],
    'split-shuffled.json --labels words.txt --label-order number': [rows, trees],
    'texts-index-list.json --labels words.txt --label-order number': [rows, trees],
  };
  for (const [line, expected] of Object.entries(tables)) {
    test(`${line} gives its table`, async () => {
      const found = (await follow(argsOf(line))).map((table) => [table.flags, table.rows, String(table.labels)]);
      assert.deepEqual(found, [['', ...expected]]);
    });
  }

  test('a column that cannot be read is no obstacle unless it is needed', async () => {
    const [table] = await follow(argsOf('interval.parquet'));
    assert.deepEqual([table.flags, table.rows], ['', rows]);
  });

  test('numbered keys are labels if there are more of them than a list has values', async () => {
    const [{ flags, rows, labels }] = await follow(argsOf('doc-keys.json'));
    assert.deepEqual([flags, rows[0].length, labels], ['', 3, ['D001', 'D002', 'D003', 'D004']]);
  });

  test('a unique id wins over a name, with a note', async () => {
    assert.deepEqual((await follow(argsOf('id-and-name.json')))[0].labels, ['t1', 't2']);
    assert.match((await quantize('id-and-name.json')).stderr, /column "id" as the labels, and left out "name"/);
  });

  const errors = {
    'binary-ids.parquet --label-column id': /bytes that are not text/,
    'rows.npy --labels short-labels.csv': /looks like a header, which leaves 5 labels/,
    'split-shuffled.json --labels words.txt': /--label-order file.*--label-order number/,
    'texts-index-list.json --labels words.txt': /--label-order file.*--label-order number/,
    'by-column-svd.json': /--transpose/,
    'spaced-word.bin': /has a space in it/,
    'pointer.csv': /pointer\.csv: it is a Git LFS pointer\./,
  };
  for (const [line, pattern] of Object.entries(errors)) {
    test(`${line} is refused by its cause`, async () => fails(await quantize(line), pattern));
  }

  test('another kind of FAISS index says how to convert it', async () => {
    const other = Buffer.concat([Buffer.from('IwFl'), readFileSync(path('flat.faiss')).subarray(4)]);
    fails(await embagHere(folderWith({ other }), 'inspect', 'other'), /"IwFl".*reconstruct_n/);
  });
});
