// Runs every block of docs/shop.md in one folder, in order.
import { test } from 'node:test';
import { linkedProject } from '../support/folders.js';
import { blocksOf } from '../support/markdown.js';
import { PYTHON, withoutChromium } from '../support/needs.js';
import { runBlocks, runnersIn, saveBlocks } from './guides.js';

test('Similar products for a shop', async (t) => {
  const folder = linkedProject();
  const all = blocksOf('docs/shop.md');
  const page = all.findIndex(({ language }) => language === 'html');
  const blocks = withoutChromium() ? all.slice(0, page) : all;
  saveBlocks(folder, blocks);
  await runBlocks(t, blocks, runnersIn(folder, PYTHON));
});
