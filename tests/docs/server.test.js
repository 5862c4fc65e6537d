// Follows docs/server.md. tests/examples/worker.test.js runs its Worker.

import assert from 'node:assert/strict';
import { execSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { quantize, save } from 'embag';
import { open, openIndex } from 'embag/remote';
import { buildIndex } from 'embag/search';
import { documentedCommands, startService, withoutCurl } from '../examples/support.js';
import { recording } from '../remote/support.js';
import { linkedProject } from '../support/folders.js';
import { blocksOf } from '../support/markdown.js';
import { ROOT } from '../support/needs.js';
import { seeded } from '../support/random.js';

const GUIDE = 'docs/server.md';

test('the Node service answers the commands', { skip: withoutCurl() }, async (t) => {
  const cwd = linkedProject();
  const [prepare, start] = blocksOf(GUIDE).map(({ code }) => code.trim());
  execSync(`set -e\n${prepare}`, { cwd, stdio: 'pipe' });
  const service = await startService(process.execPath, [...start.split(' ').slice(1), '--port', '0'], cwd);
  t.after(service.stop);
  const [{ tables }, { values }, { labels }] = documentedCommands(GUIDE, 8080, service.url).map((command) =>
    JSON.parse(execSync(command)),
  );
  assert.deepEqual(
    [tables[0].rows, values.map((value) => value.toFixed(2)), labels],
    [3, ['0.50', '0.40', '0.30'], ['Aliens']],
  );
});

/** How many reads Cloudflare's free plan allows a request: from a URL, and from R2. */
const LIMITS = [50, 1000];

/** `call(source, count)` opens the file, with each of the two counts in the guide's row. */
async function assertFits(row, file, call) {
  const cells = readFileSync(join(ROOT, GUIDE), 'utf8')
    .split('\n')
    .find((line) => line.startsWith(`| ${row}`))
    .split('|');
  for (const [i, limit] of LIMITS.entries()) {
    const source = recording(file);
    await call(source, Number(/\d+/.exec(cells[2 + i])));
    assert.ok(source.reads.length <= limit, `${row}: ${source.reads.length} reads`);
  }
}

test('the bags fit the free plan, in a table so large that few reads are shared', async () => {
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

test('the search fits the free plan', async () => {
  const labels = Array.from({ length: 30_000 }, (_, id) => `item ${id}`);
  const built = await buildIndex(seeded(1).rows(labels.length, 32), { dim: 32, labels, remote: true });
  await assertFits('`topK`', built.save(), async (source, probes) => {
    const index = await openIndex(source);
    await index.labelsOf((await index.topK(seeded(2).normals(32), 10, { probes })).ids);
  });
});
