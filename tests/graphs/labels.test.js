// Inputs of ids that are given by their labels, or are to be padded.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Model, quantize } from 'embag';
import { compile } from 'embag/ops';
import fc from 'fast-check';
import { refuses } from '../support/errors.js';
import { graphOf } from './support.js';

const LABELS = ['a', 'b', '007', '__proto__', '1'];
const LENGTH = 3;

/** Row r is [r], so a graph that returns its rows shows the ids that it was given. */
const tableOf = (options, rows = LABELS.length) => quantize([...Array(rows).keys()], { dim: 1, bits: 32, ...options });

/** Runs nodes on the inputs, and gives the last one's values. */
function runner(inputs, nodes, tables = { items: tableOf({ labels: LABELS }) }) {
  const graph = compile(new Model(tables, { graph: graphOf(inputs, ...nodes) }));
  return (request) => [...graph.run(request).y];
}

const ids = (...shape) => ({ dtype: 'int64', shape: [null, ...shape] });
const lookUp = (table, input = 'x') => ({ op: 'embedding', input, table, name: table });
const LISTS = { x: { ...ids(), offsets: 'starts' }, starts: { dtype: 'offsets' } };

test('histories are looked up, shortened and padded as by a plain loop', () => {
  const label = fc.constantFrom(...LABELS, 'gone', 1, 7);
  const property = fc.property(
    fc.array(fc.array(label, { maxLength: LENGTH + 1 }), { maxLength: 4 }),
    fc.constantFrom('skip', 2),
    fc.constantFrom('left', 'right'),
    fc.constantFrom(undefined, 4),
    (labels, missing, pad, paddingIndex) => {
      const run = runner({ x: ids(LENGTH) }, [lookUp('items')], { items: tableOf({ labels: LABELS, paddingIndex }) });
      const idOf = (each) => (LABELS.includes(`${each}`) ? LABELS.indexOf(`${each}`) : missing);
      const lists = labels.map((list) => list.map(idOf).filter((id) => id !== 'skip'));
      const long = lists.findIndex((list) => list.length > LENGTH);
      for (const x of [
        { labels, missing, pad },
        { ids: lists, pad },
        { ids: lists.map((list) => BigInt64Array.from(list, BigInt)), pad },
      ]) {
        if (long >= 0) {
          refuses(() => run({ x }), 'LIMIT', 'input "x"', `sample ${long} has 4 ids`);
          continue;
        }
        const fill = (list) => Array(LENGTH - list.length).fill(paddingIndex ?? 0);
        const expected = lists.flatMap((list) =>
          pad === 'left' ? [...fill(list), ...list] : [...list, ...fill(list)],
        );
        assert.deepEqual(run({ x }), expected);
      }
    },
  );
  fc.assert(property, { seed: 1, numRuns: 150 });
});

test('an unknown label is an error or a given row, and never drops a sample', () => {
  const run = runner({ x: ids() }, [lookUp('items')]);
  assert.deepEqual(run({ x: { labels: ['007', 1] } }), [2, 4]);
  assert.deepEqual(run({ x: { labels: ['gone', 'b'], missing: 3 } }), [3, 1]);
  assert.deepEqual(run({ x: { labels: [] } }), []);
  refuses(() => run({ x: { labels: ['b', 'gone'] } }), 'NAME', 'input "x"', 'labels[1], "gone"');
  refuses(() => run({ x: { labels: ['gone', 'b'], missing: 'skip' } }), 'OPTION', 'input "x"', 'skip');
  const rows = runner({ x: ids(2) }, [lookUp('items')]);
  assert.deepEqual(rows({ x: { labels: [['b', 'a']] } }), [1, 0]);
  refuses(() => rows({ x: { labels: [['b', 'gone', 'a']], missing: 'skip' } }), 'OPTION', 'input "x"', 'pad');
});

test('lists of any length may be shortened, unless other values run beside them', () => {
  const bag = { op: 'bag', inputs: ['x'], table: 'items' };
  const x = { labels: [['b', 'gone', '007'], ['gone'], []], missing: 'skip' };
  const run = runner(LISTS, [bag]);
  assert.deepEqual(run({ x }), [3, 0, 0]);
  assert.deepEqual(run({ x: { ...x, pad: 'left' } }), [3, 0, 0]);
  assert.deepEqual(run({ x: { labels: ['b', '007', '1'] }, starts: [0, 2] }), [3, 4]);
  refuses(() => run({ x: { labels: ['gone', 'b'], missing: 'skip' }, starts: [0, 1] }), 'OPTION', 'input "x"', 'skip');

  const weighted = runner({ ...LISTS, w: { shape: [null], offsets: 'starts' } }, [{ ...bag, inputs: ['x', 'w'] }]);
  assert.deepEqual(weighted({ x: { labels: [['b', '007']] }, w: [[10, 100]] }), [210]);
  refuses(() => weighted({ x, w: [[1, 2], [], []] }), 'OPTION', 'input "x"', 'skip');
  const fixed = runner({ x: ids(2), w: { shape: [null, 2] } }, [{ ...bag, inputs: ['x', 'w'] }]);
  const history = { labels: [['gone', 'b']], pad: 'right' };
  assert.deepEqual(fixed({ x: { ...history, missing: 0 }, w: [[10, 100]] }), [100]);
  refuses(() => fixed({ x: { ...history, missing: 'skip' }, w: [[10, 100]] }), 'OPTION', 'input "x"', 'skip');
});

test('the keys of a jagged input take labels', () => {
  const run = runner({ x: { dtype: 'jagged', keys: ['labels'] } }, [
    { op: 'bag', inputs: ['x'], key: 'labels', table: 'items' },
  ]);
  const of = (value) => run({ x: { labels: value } });
  assert.deepEqual(of({ labels: [['b', 'gone', '1'], []], missing: 'skip' }), [5, 0]);
  assert.deepEqual(of({ labels: ['b', '1'] }), [1, 4]);
  assert.deepEqual(of({ values: { labels: ['b', '1'] }, lengths: [2], weights: [10, 1] }), [14]);
  const values = { labels: ['b', '1'], table: 'items' };
  assert.deepEqual(run({ x: { keys: ['labels'], values, lengths: [2] } }), [5]);
  const flat = { labels: ['gone', 'b'], missing: 'skip' };
  for (const value of [flat, { values: flat, lengths: [1, 1] }])
    refuses(() => of(value), 'OPTION', 'key "labels"', 'skip');
});

test('the table is the one in which the graph looks the values up, unless that is unclear', () => {
  const tables = {
    items: tableOf({ labels: LABELS }),
    twin: tableOf({ labels: LABELS, paddingIndex: 1 }),
    biases: tableOf({ paddingIndex: 2 }),
    reversed: tableOf({ labels: [...LABELS].reverse() }),
    longer: tableOf({}, 9),
  };
  const beside = (other, first = 'items') =>
    runner({ x: ids(1) }, [lookUp(first), lookUp(other), { op: 'add', inputs: [first, other] }], tables);
  const x = { labels: [['b']] };
  for (const other of ['twin', 'biases']) assert.deepEqual(beside(other)({ x }), [2]);
  for (const other of ['reversed', 'longer']) {
    refuses(() => beside(other)({ x }), 'NAME', 'input "x"', `table "items" and table "${other}"`);
    assert.deepEqual(beside(other)({ x: { ...x, table: 'reversed' } }), [6]);
  }
  refuses(() => beside('longer', 'biases')({ x }), 'NAME', 'input "x"', 'no labels');
  refuses(() => beside('twin', 'biases')({ x: { ids: [[]], pad: 'left' } }), 'NAME', 'padding ids differ');
  refuses(() => beside('twin')({ x: { ...x, table: 'gone' } }), 'NAME', 'input "x"', 'no table "gone"');

  const after = (node) => runner({ x: ids(2) }, [{ ...node, name: 'moved' }, lookUp('items', 'moved')], tables);
  const pair = { labels: [['a', 'b']] };
  assert.deepEqual(after({ op: 'slice', axis: 1, start: 1, end: 2 })({ x: pair }), [1]);
  const doubled = after({ op: 'add', inputs: ['x', 'x'] });
  refuses(() => doubled({ x: pair }), 'NAME', 'input "x"', 'changes it first');
  assert.deepEqual(doubled({ x: { ...pair, table: 'items' } }), [0, 2]);
});

test('labels follow a table that changes', () => {
  const items = tableOf({ labels: LABELS });
  const run = runner({ x: ids() }, [lookUp('items')], { items });
  assert.deepEqual(run({ x: { labels: ['new'], missing: 0 } }), [0]);
  items.add([[9]], { labels: ['new'] });
  assert.deepEqual(run({ x: { labels: ['new'], missing: 0 } }), [9]);
});

test('a malformed input is named', () => {
  const run = runner({ x: ids(LENGTH), z: ids() }, [lookUp('items')]);
  const sound = { x: [[0, 1, 2]], z: [0] };
  for (const [x, code, words] of [
    [{}, 'OPTION', 'labels'],
    [{ labels: [['a']], ids: [[0]] }, 'OPTION', 'either'],
    [{ ids: [[0]], missing: 0 }, 'OPTION', 'missing'],
    [{ labels: [['a']], padding: 'left' }, 'OPTION', '"padding"'],
    [{ labels: [['a']], pad: true }, 'OPTION', 'pad'],
    [{ labels: ['a'], pad: 'left' }, 'ARGUMENT', 'a list for each sample'],
    [{ labels: [['a']] }, 'ARGUMENT', 'a list of 3'],
    [{ ids: [[0.5]], pad: 'left' }, 'ID', '0.5'],
    [{ ids: [[-1]], pad: 'right' }, 'ID', '-1'],
  ]) {
    refuses(() => run({ ...sound, x }), code, 'input "x"', words);
  }
  refuses(() => run({ ...sound, z: { ids: [[0]], pad: 'left' } }), 'ARGUMENT', 'input "z"', 'pad must be left out');
});
