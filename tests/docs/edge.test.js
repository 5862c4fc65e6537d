// The calls that docs/edge.md says fit the free plan. tests/examples/worker.test.js runs its Worker.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { quantize, save } from 'embag';
import { open, openIndex } from 'embag/remote';
import { buildIndex } from 'embag/search';
import { recording } from '../remote/support.js';
import { ROOT } from '../support/needs.js';
import { seeded } from '../support/random.js';

const GUIDE = readFileSync(join(ROOT, 'docs/edge.md'), 'utf8');
const LIMITS = [50, 1000];

/** `call(source, count)` opens the file, with each of the two counts in the guide's row. */
async function assertFits(row, file, call) {
  const cells = GUIDE.split('\n')
    .find((line) => line.startsWith(`| ${row}`))
    .split('|');
  for (const [i, limit] of LIMITS.entries()) {
    const source = recording(file);
    await call(source, Number(/\d+/.exec(cells[2 + i])));
    assert.ok(source.reads.length <= limit, `${row}: ${source.reads.length} reads`);
  }
}

test('the bags fit, in a table so large that few reads are shared', async () => {
  const rows = 400_000;
  const zeros = new Float32Array(rows * 4);
  const fileOf = (labelOf) =>
    save({ t: quantize(zeros, { dim: 4, labels: Array.from({ length: rows }, (_, id) => labelOf(id)) }) });
  for (const [kind, labelOf] of [
    ['integer', (id) => 7 * id],
    ['string', (id) => `item ${id}`],
  ]) {
    const file = fileOf(labelOf);
    await assertFits('`bag` of ids', file, async (source, count) =>
      (await open(source)).table().bag(seeded(1).ids(count, rows)),
    );
    await assertFits(`\`bag\` of ${kind} labels`, file, async (source, count) => {
      const table = (await open(source)).table();
      await table.bag(await table.idsOf(Array.from(seeded(1).ids(count, rows), labelOf)));
    });
  }
});

test('the search fits', async () => {
  const labels = Array.from({ length: 30_000 }, (_, id) => `item ${id}`);
  const built = await buildIndex(seeded(1).rows(labels.length, 32), { dim: 32, labels, remote: true });
  await assertFits('`topK`', built.save(), async (source, probes) => {
    const index = await openIndex(source);
    await index.labelsOf((await index.topK(seeded(2).normals(32), 10, { probes })).ids);
  });
});
