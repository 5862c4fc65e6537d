// Tables that are made, moved, streamed and disposed in any order never come to share their bytes.
import assert from 'node:assert/strict';
import { test } from 'node:test';
import { fromPacked, load, Model, saveStream } from 'embag';
import fc from 'fast-check';
import { FreeList } from '../../js/wasm/arena.js';
import { check, seeds } from '../support/properties.js';
import { seeded, times } from '../support/random.js';
import { pick } from './oracle.js';

const FORMAT = { dim: 1, bits: 32 };

const assertHolds = (table, bytes) => assert.ok(bytes.equals(table.packed()), 'a table has changed');

test('tables keep their own bytes', () => {
  const property = fc.asyncProperty(seeds, async (seed) => {
    const random = seeded(seed);
    const live = new Map();
    const streams = [];
    const someTable = () => pick(random, [...live.keys()]);
    function make() {
      // A few are large enough to need a memory of their own.
      const rows = random.below(random.below(20) ? pick(random, [3, 40, 1000]) : 1.5e6);
      const bytes = Buffer.alloc(4 * rows, Uint8Array.from(random.ids(7, 127)));
      live.set(fromPacked(bytes, FORMAT), bytes);
    }
    function dispose(table = someTable()) {
      assertHolds(table, live.get(table));
      live.delete(table);
      table.dispose();
    }
    function stream(table = someTable()) {
      streams.push([saveStream({ table }), live.get(table)]);
    }
    const bringTogether = () => new Model(new Map(times(3, (i) => [`${i}`, someTable()])));
    const search = () => someTable().topK([1], 1, { metric: 'cosine' });

    for (let step = 0; step < 40; step++) {
      (live.size === 0 ? make : pick(random, [make, make, make, dispose, dispose, stream, bringTogether, search]))();
    }
    for (const [source, bytes] of streams) live.set((await load(source)).table(), bytes);
    for (const table of live.keys()) dispose(table);
  });
  return check(property, 20);
});

test('the free list gives the lowest gap that fits, as a map of every byte does', () => {
  const property = fc.property(seeds, (seed) => {
    const random = seeded(seed);
    const used = Buffer.alloc(600).fill(1, 0, 10);
    const list = new FreeList(10, used.length);
    const taken = [];
    for (let step = 0; step < 300; step++) {
      const size = 1 + random.below(pick(random, [3, 40]));
      const gap = used.indexOf(Buffer.alloc(size));
      assert.equal(list.fits(size), gap >= 0);
      if (gap >= 0 && random.below(3)) {
        assert.equal(list.take(size), gap);
        used.fill(1, gap, gap + size);
        taken.push([gap, size]);
      } else if (taken.length > 0) {
        const [[start, length]] = taken.splice(random.below(taken.length), 1);
        list.give(start, length);
        used.fill(0, start, start + length);
      }
    }
  });
  check(property, 100);
});
