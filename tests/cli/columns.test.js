// Which columns of text are the vector and the labels.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import fc from 'fast-check';
import { readRecord, readRow } from '../../js/cli/text/records.js';
import { LineScanner } from '../../js/cli/work/kernels.js';
import { check, seeds } from '../support/properties.js';
import { seeded } from '../support/random.js';
import { joined, numeral, pick, split } from './support.js';
import { DIM, expected, fixture, IDS, LABELS, linesOf, ROWS, readerOf } from './tables.js';

const { read, notesOf, rejects } = readerOf('a.txt');
const series = ROWS[0].map((_, i) => `e${i}`);
const letters = [...'abcdefghijklmnop'];

describe('a vector in one cell', () => {
  const forms = {
    Python: [`text,embedding\n${linesOf((row, label) => `${label},"[${row.join(', ')}]"`)}`, LABELS],
    'a tuple, with no header': [linesOf((row, label) => `${label},"(${row.join(', ')})"`), LABELS],
    'strings in a list': [linesOf((row, label) => `${label},"['${row.join("', '")}']"`), LABELS],
    PyTorch: [linesOf((row, label) => `${label},"tensor([[${row.join(', ')}]], device='cuda:0')"`), LABELS],
    'NumPy, wrapped': [fixture('arrays.csv'), LABELS],
    "NumPy's scalars": [fixture('scalars.tsv'), LABELS],
    "NumPy's repr": [fixture('reprs.csv'), LABELS],
    PostgreSQL: [`id,price,rating,v\n${linesOf((row, _, id, i) => `${id},${i}.5,4.5,"{${row}}"`)}`, IDS],
    RecBole: [`ent_id:token\tent_emb:float_seq\n${linesOf((row, _, id) => `${id}\t${row.join(' ')}`)}`, IDS],
    'bare in quotes': [`id,n_tokens,v\n${linesOf((row, _, id, i) => `${id},${i},"${row}"`)}`, IDS],
    'pipes among semicolons': [linesOf((row, _, id) => `${id};${row.join('|')}`), IDS],
    'semicolons among commas': [linesOf((row, _, id) => `${id},${row.join(';')}`), IDS],
    'decimal commas': [linesOf((row, label) => `${label};${row.join(' ').replaceAll('.', ',')}`), LABELS],
    'brackets with no quotes': [linesOf((row, label) => `${label},[${row}]`), LABELS],
    'brackets after a space': [linesOf((row, _, id) => `w${id} [${row.join(' ')}]`), IDS.map((id) => `w${id}`)],
    'alone, under a title': [`Vectors\n\nembedding\n${linesOf((row) => `"[${row}]"`)}`, undefined],
    'before sparse remarks': [`v,id,remark\n${linesOf((row, _, id, i) => `"[${row}]",${id},${i ? '' : 'odd'}`)}`, IDS],
    'beside token ids': [
      `text,input_ids,v\n${linesOf((row, label) => `${label},"[${Array(99).fill(7)}]","[${row}]"`)}`,
      LABELS,
    ],
    "before pandas's index": [`v,text,\n${linesOf((row, label, _, i) => `"[${row}]",${label},${i}`)}`, LABELS],
    'beside only a count': [`n_tokens,v\n${linesOf((row, _, id) => `${id},"[${row}]"`)}`, undefined],
  };
  for (const [name, [contents, labels]] of Object.entries(forms)) {
    test(name, async () => {
      const text = String(contents);
      for (const variant of [text, `\ufeff\n${text}\n`, text.replaceAll('\n', '\r\n'), text.replaceAll('\n', '\r')]) {
        assert.deepEqual(await read(variant), expected(labels));
      }
    });
  }

  test('a bare quote is a word, and swallows no row', async () => {
    const labels = LABELS.with(2, '"').with(5, '5"');
    for (const print of [(row) => row.join(' '), (row) => `[${row}]`]) {
      assert.deepEqual(await read(linesOf((row, _, __, i) => `${labels[i]}\t${print(row)}`)), expected(labels));
    }
  });

  test('of whole numbers', async () => {
    const text = `name,n,v\n${linesOf((row, label, id) => `${label},${id},"[${row.map((value) => 8 * value)}]"`)}`;
    assert.deepEqual(
      (await read(text)).values,
      ROWS.flat().map((value) => 8 * value),
    );
  });

  test('a bad one is named by its line, even the first', async () => {
    const cells = [
      ['', 'FORMAT', 'got nothing'],
      ['"[]"', 'FORMAT', 'must be a list'],
      ['"[0.5, 1]"', 'FORMAT', 'list of 2 where 16'],
      ['"[0.5 1 ... 2 3]"', 'FORMAT', 'NumPy', 'left values out'],
      [`"[nan,${ROWS[0].slice(1)}]"`, 'NOT_FINITE', 'value 1 of column 2'],
    ];
    for (const [cell, ...error] of cells) {
      for (const at of [0, 5]) {
        const text = `text,v\n${linesOf((row, label, _, i) => `${label},${i === at ? cell : `"[${row}]"`}`)}`;
        await rejects(text, {}, ...error, `line ${at + 2}:`);
      }
    }
  });

  test('one that cannot be read never gives way to the numbers beside it', async () => {
    await rejects(
      `id,n,v\n${linesOf((row, _, id) => `${id},0.5,"[${row.slice(0, 9)}"`)}`,
      {},
      'FORMAT',
      '"v"',
      'not a whole list',
    );
  });

  test('two are a question', async () => {
    const text = `text,title,body\n${linesOf((row, label) => `${label},"[${ROWS[0]}]","[${row}]"`)}`;
    await rejects(text, {}, 'OPTION', '--value-columns title', '--value-columns body');
    assert.deepEqual(await read(text, { valueColumns: ['body'] }), expected(LABELS));
  });

  test('rows of several lines run on from stretch to stretch', async () => {
    const labels = Array.from(
      { length: 8000 },
      (_, row) => `${(row + 1) % 999 ? 'Text' : 'Paris,'} ${row}${(row + 1) % 333 ? ' ends.' : ''}\n"Next" line`,
    );
    const wrapped = (row) =>
      `"[${split(row, 4)
        .map((part) => part.join('  '))
        .join('\n ')}]"`;
    const text = labels.map((label, i) => `"${label.replaceAll('"', '""')}",${wrapped(ROWS[i % 12])}\n`).join('');
    const values = labels.flatMap((_, i) => ROWS[i % 12]);
    assert.deepEqual(await read(text), { dim: DIM, values, labels });
    await rejects(`${text}x,"[1]"\n`, {}, 'FORMAT', `line ${5 * labels.length + 1}:`);
  });

  test('the kernel takes a list as the full grammar reads it, in any spelling', () => {
    let taken = 0;
    const property = fc.property(seeds, (seed) => {
      const random = seeded(seed);
      const marks = pick(random, [
        ['[', ',', ']'],
        ['[', '', ']'],
        ['', '|', ''],
        ['[np.float32(', '),np.float32(', ')]'],
      ]);
      const blank = () => (marks[0].length > 1 ? '' : pick(random, ['', '', ' ', '   ', '\n ']));
      const numerals = Array.from({ length: 2 + random.below(6) }, () => numeral(random));
      const cell = marks[0] + numerals.map((text) => blank() + text).join(marks[1] || ' ') + marks[2];
      const list = { place: 1, length: numerals.length, marks };
      const syntax = { delimiter: ',', decimal: '.', lineEnd: 10, width: 2, others: [0], label: 0, list };
      const line = Buffer.from(`word,"${marks[0] ? cell : cell.replaceAll('\n', '')}"\n`);
      const scanner = new LineScanner(line.length, syntax);
      line.copy(scanner.text);
      const { rows, lines } = scanner.scan(0, 0);
      const values = Float32Array.from(numerals, Number);
      const [record, slow] = [readRecord(line, 0, syntax), new Float32Array(values.length)];
      readRow(record, syntax, slow, 0);
      assert.deepEqual(slow, values);
      if (rows > 0) assert.deepEqual([lines, scanner.values.slice(0, values.length)], [record.lines, values]);
      taken += rows;
    });
    check(property, 1000);
    assert.ok(taken > 100);
  });
});

describe('a column for each value', () => {
  const table = (header, line) => `${header ? `${header}\n` : ''}${linesOf((...row) => line(...row).join(','))}`;

  test('a numbered series is the vector, and a note names the rest', async () => {
    const text = table(['word', ...series.toSpliced(4, 0, 'year'), 'score'], (row, label) => [
      label,
      ...row.toSpliced(4, 0, 1999),
      0.5,
    ]);
    assert.deepEqual(await read(text), expected(LABELS));
    assert.deepEqual(await notesOf(text), [
      'took 16 columns, "e0" to "e15", as the vectors and column "word" as the labels, and left out "year", "score"',
    ]);
    assert.deepEqual(await notesOf(table(series, (row) => row)), []);
  });

  test('two series of different lengths are a question', () =>
    rejects(
      table([...series, 'pc1', 'pc2', 'pc3'], (row) => [...row, ...row.slice(-3)]),
      {},
      'OPTION',
      '1-16',
      '17-19',
      '1-19',
    ));

  test('a column that stands out is a question, wherever it is', async () => {
    const cases = [
      [undefined, 16, (i) => 1990 + i, 'whole numbers', '2-17'],
      [undefined, 5, (i) => i % 3, 'whole numbers', '2-6,8-18'],
      [undefined, 16, () => 2020, 'whole numbers', '2-17'],
      [undefined, 0, (i) => 1706.03762 + i, 'far larger', '3-18'],
      [['word', ...letters, 'score'], 16, (i) => i / 16, 'not named by a letter', '2-17'],
      [
        ['word', ...letters.map((letter) => letter + letter).toSpliced(3, 0, 'price')],
        3,
        (i) => 99.5 + i,
        'far larger',
        '2-4,6-18',
      ],
    ];
    for (const [header, at, strayOf, why, spans] of cases) {
      const text = table(header, (row, label, _, i) => [label, ...row.toSpliced(at, 0, strayOf(i))]);
      await rejects(text, {}, 'OPTION', why, `--value-columns ${spans},`);
    }
  });

  test('that goes for the whole file, and not only its start', async () => {
    const rows = Array.from({ length: 3000 }, (_, i) => [`w${i}`, ...ROWS[i % 12], Number(i > 2900)]);
    await rejects(joined(rows, ','), {}, 'OPTION', 'column 18', 'whole numbers');
    const sparse = rows.map((row, i) => row.with(-1, i < 2990 ? i % 2 : 0.5));
    assert.equal((await read(joined(sparse, ','))).dim, 17);
  });

  test('real vectors have large, dead and constant dimensions, and principal components', async () => {
    const changes = [
      (row) => row.with(7, 300 + row[7]),
      (row) => row.with(0, '0.0').with(5, 0),
      (row) => [...row, 1],
      (row) => row.map((value, i) => (value + (i ? 0 : 9)) / (i + 1) ** 1.5),
    ];
    for (const change of changes) {
      assert.deepEqual((await read(joined(ROWS.map(change), '\t'))).values, ROWS.flatMap(change).map(Math.fround));
    }
  });

  test('vectors in columns are a question', async () => {
    const words = LABELS.map((_, i) => `w${letters[i]}`).with(3, 'id');
    const columns = ROWS[0].map((_, i) => ROWS.map((row) => row[i]));
    for (const rows of [
      [words, ...columns],
      [['', ...words], ...columns.map((column, i) => [i, ...column])],
    ]) {
      await rejects(joined(rows, ','), {}, 'OPTION', '--transpose', '--no-transpose');
      assert.deepEqual(await read(joined(rows, ','), { transpose: true }), expected(words));
      assert.deepEqual((await read(joined(rows, ','), { transpose: false })).values, columns.flat());
    }
  });

  test('between spaces, labels may be phrases that end in whole numbers', async () => {
    const labels = LABELS.map((_, i) => ['Toy Story', 'Up', 'Apollo 13', 'The Big  Sleep', 'Mad Max'][i % 5]);
    const text = linesOf((row, _, __, i) => `${labels[i]} ${row.map((value) => value.toFixed(3)).join(' ')}`);
    for (const start of ['', '12 16\n']) assert.deepEqual(await read(start + text), expected(labels));
  });

  test('sparse rows are named', () => rejects('2 9\na 1:0.5 3:0.25\nb 2:0.5 9:1\n', {}, 'FORMAT', 'sparse'));
});

describe('labels that look like lists', () => {
  test('a row that two delimiters fit is a question', async () => {
    for (const [label, scale] of [
      [(i) => `${i}, 1, 7`, 1],
      [(i) => `a${i}, 1, 7`, 8],
    ]) {
      const text = linesOf((row, _, __, i) => [label(i), ...row.map((value) => value * scale)].join('|'));
      await rejects(text, {}, 'OPTION', "--delimiter '|'");
      const { dim, labels } = await read(text, { delimiter: '|' });
      assert.deepEqual([dim, labels], [DIM, ROWS.map((_, i) => label(i))]);
    }
    const spaced = linesOf((row, _, id) => `${id} ${row}`);
    await rejects(spaced, {}, 'OPTION', '--delimiter space');
    assert.deepEqual(await read(spaced, { delimiter: ' ' }), expected(IDS));
  });

  test('a list before only numbers is a question', async () => {
    for (const text of ['(0, 1, 2, 4)\t-4\t3\n(1, 1, 2, 4)\t2\t5\n', '[0, 2.5]\t0.5\t1.5\n[1, 2.5]\t2.5\t0.25\n']) {
      await rejects(text, {}, 'OPTION', '--value-columns 2-3');
      assert.equal((await read(text, { valueColumns: [[2, 3]] })).labels[0], text.split('\t')[0]);
    }
  });
});

test('a missing list is an error, and its row is never skipped', async () => {
  for (const missing of [0, 5]) {
    const alone = `embedding\n${linesOf((row, _, __, i) => (i === missing ? '""' : `"[${row}]"`))}`;
    await rejects(alone, {}, 'FORMAT', `line ${missing + 2}`, 'empty');
    const copied = linesOf((row, _, id, i) => `${id}\t${i === missing ? '\\N' : `{${row}}`}`);
    await rejects(copied, {}, 'FORMAT', `line ${missing + 1}`, 'must be a list');
  }
});

test("Python's print of a dict is no row of columns", async () => {
  await rejects("{'cat': [0.5, 1.5], 'dog': [0.25, 2.5]}\n", {}, 'FORMAT', 'only double quotes');
});

test('a header with an unusual name over the lists is shown in a note', async () => {
  const rows = linesOf((row, label) => `${label},"[${row}]"`);
  assert.match((await notesOf(`apple,failed\n${rows}`)).join(), /took line 1 as the header: "apple,failed"/);
  assert.deepEqual(await notesOf(`apple,failed\n${rows}`, { header: true }), []);
  assert.deepEqual(await notesOf(`text,embedding\n${rows}`), []);
});
