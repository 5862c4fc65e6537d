// JavaScriptCore's limits on memories, which Bun shares with Safari.
import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { BUN, withoutRuntimes } from '../runtimes/support.js';
import { HABITS } from './habits.js';
import { growthOf, isolated } from './isolated.js';

const COMMAND = [BUN, '--no-install'];

describe('Bun', { skip: withoutRuntimes() }, () => {
  // Each memory past the engine's fast ones costs a full collection. A phone has three, and other machines eight.
  for (const [megabytes, mostMemories] of [
    [3, 3],
    [5, 3],
    [10, 8],
  ]) {
    test(`30 tables of ${megabytes} MB take at most ${mostMemories} memories`, () => {
      const scenario = ({ fromPacked }, { made }, megabytes) => {
        const floats = new Float32Array(megabytes * 250_000);
        const tables = Array.from({ length: 30 }, (_, i) => fromPacked(floats.fill(i).buffer, { dim: 1000, bits: 32 }));
        return { memories: made.count, values: tables.map((table) => table.gather([table.rows - 1])[0]) };
      };
      const { memories, values } = isolated(scenario, megabytes, COMMAND);
      assert.ok(memories <= mostMemories, `${memories} memories`);
      assert.deepEqual(values, [...new Array(30).keys()]);
    });
  }

  test('a large table that comes and goes beside a small one does not take a new memory each time', () => {
    const scenario = ({ fromPacked }, { made }) => {
      const make = (bytes) => fromPacked(new Uint8Array(bytes), { dim: 1, bits: 32 });
      const kept = [make(4e6), make(4e6), make(1e6)];
      for (let turn = 0; turn < 20; turn++) make(3e7).dispose();
      return made.count + kept[2].gather([0])[0];
    };
    const memories = isolated(scenario, null, COMMAND);
    assert.ok(memories <= 6, `${memories} memories`);
  });

  test('60 shared models leave addresses for ArrayBuffers, and each has room for 100 threads', () => {
    async function scenario({ attach, load, quantize, save }) {
      const file = save({ t: quantize([[7]]) });
      const models = [];
      for (let i = 0; i < 60; i++) models.push(await load(file, { shared: true }));
      // Until this yields, each attached model holds scratch of its own, as a thread at work does.
      const values = [];
      try {
        for (;;) values.push(attach(models[59].share()).table().bag([0])[0]);
      } catch ({ code }) {
        return { values, code, spare: new ArrayBuffer(2 ** 31).byteLength };
      }
    }
    const expected = { values: new Array(100).fill(7), code: 'EMBAG_LIMIT', spare: 2 ** 31 };
    assert.deepEqual(isolated(scenario, null, COMMAND), expected);
  });

  // The others measure what is left at the end, or have no block that would lie in a large arena.
  for (const name of [
    'keeping every 40th of 1,600 tables',
    'forgetting 250 loads',
    'the same, beside 100 tables that are kept',
    'forgetting 200 tables without ever yielding',
  ]) {
    test(`${name} stays within ${HABITS[name].mostMegabytes} MB`, (t) => {
      // This engine collects on other threads, and a busy machine can hold those back. So the best of three runs counts.
      const runs = [];
      const isWithin = () => Math.min(...runs) < HABITS[name].mostMegabytes;
      while (runs.length < 3 && !isWithin()) runs.push(Math.round(growthOf(name, COMMAND) / 1e6));
      t.diagnostic(`grew by ${runs.join(', ')} MB`);
      assert.ok(isWithin(), `grew by ${runs.join(', ')} MB`);
    });
  }
});
