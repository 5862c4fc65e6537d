import assert from 'node:assert/strict';
import { describe, test } from 'node:test';
import { skipUnless, withoutChromium } from '../support/needs.js';
import { HABITS } from './habits.js';
import { withPage } from './page.js';

describe('Chromium', { skip: withoutChromium() || skipUnless(process.platform === 'linux', 'Linux') }, () => {
  for (const [count, floats] of [
    [1000, 64_000],
    [700, 500_000],
    [200, 1_500_000],
  ]) {
    test(`allows few memories, but holds ${count} live tables of ${floats} floats, and has memories to spare`, () =>
      withPage(async (page) => {
        const values = await page.evaluate(
          async ([count, floats]) => {
            const { quantize } = await import('/js/index.js');
            const rows = new Float32Array(floats);
            const tables = Array.from({ length: count }, (_, i) =>
              quantize(rows.fill(i, -100), { dim: 100, bits: 32 }),
            );
            Array.from({ length: 10 }, () => new WebAssembly.Memory({ initial: 1 }));
            return tables.map((table) => table.gather([table.rows - 1])[0]);
          },
          [count, floats],
        );
        assert.deepEqual(values, [...new Array(count).keys()]);
      }));
  }

  for (const [name, { mostMegabytes, isAfterwards }] of Object.entries(HABITS)) {
    test(`${name} stays within ${mostMegabytes} MB`, (t) =>
      withPage(async (page, memory) => {
        await page.evaluate(async (name) => {
          const { prepare, run } = (await import('/tests/memory/habits.js')).HABITS[name];
          async function collect() {
            for (let i = 0; i < 3; i++) await new Promise((done) => setTimeout(done, 20, gc()));
          }
          const prepared = await prepare();
          await collect();
          globalThis.go = async () => {
            globalThis.kept = await run(prepared, collect);
          };
        }, name);
        memory.forgetPeak();
        const start = memory.now();
        await page.evaluate('go()');
        const megabytes = Math.round(((isAfterwards ? memory.now() : memory.peak()) - start) / 1e6);
        t.diagnostic(`grew by ${megabytes} MB`);
        assert.ok(megabytes < mostMegabytes, `grew by ${megabytes} MB`);
      }));
  }
});
