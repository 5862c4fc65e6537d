// Ten million lookups and a thousand loads, half of them disposed and half forgotten, with one of the habits after each
// hundred loads. Runs in Node and in a browser.
import { load, quantize, save } from '../../js/index.js';
import { seeded } from '../support/random.js';
import { HABITS } from './habits.js';

const LOADS = 1000;
const LOOKUPS_PER_LOAD = 10_000;

/** Calls `checkpoint` after each tenth of the work. */
export async function soak(checkpoint) {
  const random = seeded(1);
  const table = quantize(random.rows(50_000, 64), { dim: 64 });
  const file = save({ table });
  const bags = Array.from({ length: 100 }, () => random.ids(20, table.rows));
  const expected = bags.map((bag) => table.bag(bag)[63]);
  const habits = Object.values(HABITS);

  for (let turn = 1; turn <= LOADS; turn++) {
    const model = await load(file);
    for (let i = 0; i < LOOKUPS_PER_LOAD; i++) {
      if (model.table().bag(bags[i % 100])[63] !== expected[i % 100]) throw new Error(`load ${turn} pools differently`);
    }
    if (turn % 2) model.dispose();
    await new Promise((resume) => setTimeout(resume));
    if (turn % (LOADS / 10) > 0) continue;
    await checkpoint();
    await practise(habits[(turn / (LOADS / 10)) % habits.length]);
  }
}

async function collect() {
  for (let i = 0; i < 3; i++) await new Promise((done) => setTimeout(done, 20, gc()));
}

/** All that a habit keeps is forgotten afterwards. */
async function practise({ prepare, run }) {
  await run(await prepare(), collect);
  setTimeout(collect);
}
