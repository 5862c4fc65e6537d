// Every parser of the command line, from valid files: the outcome must be the right table or an EmbagError.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { gzipSync } from 'node:zlib';
import { EmbagError } from 'embag';
import fc from 'fast-check';
import { isBlank } from '../../js/cli/records/cells.js';
import { readRecord, readRow } from '../../js/cli/text/records.js';
import { LineScanner } from '../../js/cli/work/kernels.js';
import { joined, npy, npyStrings, numeral, pick, readBack, split, word2vec, zip } from '../cli/support.js';
import { fixture } from '../cli/tables.js';
import { check, seeds } from '../support/properties.js';
import { seeded } from '../support/random.js';
import { makeFile } from '../support/safetensors.js';

const NOISE = [...Buffer.from('0159 \t\r\n,;."\'-+eE()\0'), 0x80, 0xff];

/** The bytes with a few changed, added, removed or repeated. */
function mutate(random, file) {
  let bytes = [...Buffer.from(file)];
  for (let count = 1 + random.below(3); count > 0; count--) {
    const at = random.below(bytes.length);
    const byte = random.below(4) ? pick(random, NOISE) : random.below(256);
    const edits = [
      [1, byte],
      [1, byte],
      [0, byte],
      [1],
      [random.below(bytes.length)],
      [0, ...bytes.slice(at, at + random.below(40))],
    ];
    bytes = bytes.toSpliced(at, ...pick(random, edits));
  }
  return Buffer.from(bytes);
}

const labels = ['the', 'é', 'a"b', '7', 'of'];
const values = seeded(1).rows(5, 4);
const rows = split(values, 4).map((row, i) => [labels[i], ...row]);
const array = npy('<f4', [5, 4], values);
const arrays = { 'v.npy': array, 'w.npy': npyStrings(labels) };
/** Each input's last file is the one to damage. A checksum covers those marked, so that they must read as they were. */
const INPUTS = {
  npy: [{ 'a.npy': array }],
  'npy in Fortran order': [{ 'a.npy': npy('>f8', [2, 5], new Float64Array(10), { fortran: true }) }],
  npz: [{ 'a.npz': zip(arrays) }, { isChecked: true }],
  'deflated npz': [{ 'a.npz': zip(arrays, { deflate: true }) }, { isChecked: true }],
  gzip: [{ 'a.gz': gzipSync(array) }, { isChecked: true }],
  safetensors: [{ 'a.safetensors': makeFile({ a: ['F32', [5, 4], values] }, [{ name: 'a', bits: 32, dim: 4 }]) }],
  'word2vec binary': [{ 'a.bin': word2vec(labels, 4, values) }],
  'word2vec text': [{ 'a.vec': `5 4\n${joined(rows, ' ')}` }],
  GloVe: [{ 'a.txt': 'a 0.5 1\nb -2 3.5\n' }],
  CSV: [
    {
      'a.csv': `Title\n,word,0,1,2,3\n${joined(
        rows.map((row, i) => [i, ...row]),
        ',',
        '\r\n',
      )}5,"x\n""",1,2,3,4\n`,
    },
  ],
  'short CSV': [{ 'a.csv': 'id;x\n1;0,5\n2;1,5\n' }],
  'lists in cells': [
    { 'a.csv': `word,v\n${rows.map(([word, ...row]) => `w${word.length},"[${row.join('\n ')}]"\n`).join('')}` },
  ],
  JSON: [{ 'a.json': JSON.stringify({ texts: labels, data: rows.map(([id, ...v]) => ({ id, v })) }) }],
  Parquet: [{ 'a.parquet': fixture('pages-1.parquet') }],
  'compressed Parquet': [{ 'a.parquet': fixture('zstd.parquet') }],
  'columns of labels': [{ 'a.npy': array, 'l.tsv': 'a\t3\nb\t0\nc\t1\nd\t4\ne\t2\n' }, { labels: ['l.tsv'] }],
  'lines of labels': [{ 'a.npy': array, 'l.txt': labels.join('\n') }, { labels: ['l.txt'] }],
  vocabulary: [
    {
      'a.npy': array,
      'l.json': '{"model":{"vocab":{"a":0,"b":1,"c":2,"d":3}},"added_tokens":[{"id":4,"content":"e"}]}',
    },
    { labels: ['l.json'] },
  ],
};

for (const [kind, [files, { isChecked, ...options } = {}]] of Object.entries(INPUTS)) {
  test(`damaged ${kind}`, async () => {
    const whole = await readBack(files, options);
    const [name, file] = Object.entries(files).at(-1);
    const property = fc.asyncProperty(seeds, async (seed) => {
      const read = await readBack({ ...files, [name]: mutate(seeded(seed), file) }, options).catch((error) => {
        if (!(error instanceof EmbagError)) throw error;
      });
      if (!read) return;
      assert.ok(read.values.every(Number.isFinite));
      if (read.labels) assert.equal(read.labels.length * read.dim, read.values.length);
      if (isChecked || options.labels) assert.deepEqual(read.values, whole.values);
    });
    await check(property, 60);
  });
}

test('text in any dialect gives the float32 that JavaScript reads', () => {
  const property = fc.asyncProperty(seeds, async (seed) => {
    const random = seeded(seed);
    const [delimiter, dim] = [pick(random, ' \t,;'), 2 + random.below(30)];
    const numerals = Array.from({ length: 30 * dim }, (_, i) => (i < dim ? '0.5' : numeral(random)));
    const names = Array.from({ length: 30 }, (_, row) => `w${row}${pick(random, ['', 'é', '"', '.5'])}`);
    const fields = split(
      numerals.map((text) => (delimiter === ';' ? text.replace('.', ',') : text)),
      dim,
    );
    const text = joined(
      fields.map((row, i) => [names[i], ...row]),
      delimiter,
      pick(random, ['\n', '\r\n', `${delimiter}\n`]),
    );
    assert.deepEqual(await readBack({ 'a.txt': text }, { valueColumns: [[2, dim + 1]] }), {
      dim,
      values: numerals.map(Math.fround),
      labels: names,
    });
  });
  return check(property, 60);
});

test('the kernel takes a line only as the full grammar reads it', () => {
  let taken = 0;
  const property = fc.property(seeds, (seed) => {
    const random = seeded(seed);
    const delimiter = pick(random, ' \t,;');
    const others = pick(random, delimiter === ' ' ? [[], [0], [2]] : [[], [0], [0, 1], [2]]);
    const syntax = {
      delimiter,
      decimal: pick(random, '..,'),
      lineEnd: 10,
      width: 3,
      others,
      label: others.at(-1) ?? -1,
    };
    const quote = pick(random, ['', '', '"']);
    const fields = [0, 1, 2].map(
      (column) =>
        quote +
        (others.includes(column)
          ? pick(random, ['ab', '', 'a""b', '""'])
          : numeral(random).replace('.', syntax.decimal)) +
        quote,
    );
    const clean = Buffer.from(`${fields.join(delimiter)}\n`);
    const line = random.below(3) ? mutate(random, clean).map((byte) => byte & 0x7f) : clean;

    const scanner = new LineScanner(line.indexOf(10) + 1 || line.length, syntax);
    line.copy(scanner.text);
    const { rows: count, end, labels } = scanner.scan(0, 0);
    if (count === 0) return;
    taken++;
    const record = readRecord(scanner.text, 0, syntax);
    const expected = new Float32Array(3 - others.length);
    const label = readRow(record, syntax, expected, 0);
    assert.ok(!record.fields.every(isBlank));
    assert.deepEqual(
      [end, `${labels}`, scanner.values.slice(0, expected.length)],
      [record.end, others.length ? `${label}\0` : '', expected],
    );
  });
  check(property, 10_000);
  assert.ok(taken > 0);
});
