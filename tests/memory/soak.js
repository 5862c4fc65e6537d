// Fails unless memory stays flat under long use. Only the habits force collections.
import assert from 'node:assert/strict';
import { withPage } from './page.js';
import { soak } from './soak-workload.js';

/** The loads add up to 3,600 MB, so even a tenth of them leaking would show. */
const MAX_GROWTH_MB = 150;

function assertFlat(engine, sizes) {
  const megabytes = sizes.map((size) => Math.round(size / 1e6));
  console.log(`${engine}, resident MB after each 100 loads: ${megabytes.join(' ')}`);
  assert.ok(
    Math.max(...megabytes.slice(5)) < Math.max(...megabytes.slice(0, 5)) + MAX_GROWTH_MB,
    `${engine} keeps growing`,
  );
}

const inNode = [];
await soak(() => inNode.push(process.memoryUsage.rss()));
assertFlat('Node', inNode);

await withPage(async (page, memory) => {
  const inChromium = [];
  await page.exposeFunction('checkpoint', () => inChromium.push(memory.now()));
  await page.evaluate("import('/tests/memory/soak-workload.js').then(({ soak }) => soak(checkpoint))");
  assertFlat('Chromium', inChromium);
});
