// Runs every block of docs/shop.md in one folder, in order.
import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { linkedProject } from '../support/folders.js';
import { blocksOf } from '../support/markdown.js';
import { PYTHON, withoutChromium } from '../support/needs.js';
import { runBlocks, runnersIn } from './guides.js';

test('Similar products for a shop', async (t) => {
  const folder = linkedProject();
  const all = blocksOf('docs/shop.md');
  const blocks = withoutChromium()
    ? all.slice(
        0,
        all.findIndex(({ language }) => language === 'html'),
      )
    : all;
  for (const { code } of blocks) {
    const [, name] = /^\/\/ (\w+\.js)\n/.exec(code) ?? [];
    if (name) writeFileSync(join(folder, name), code);
  }
  await runBlocks(t, blocks, runnersIn(folder, PYTHON), (output, text) => assert.equal(output, text));
});
