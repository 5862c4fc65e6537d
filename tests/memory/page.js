// A page of the checkout in Chromium, whose memory can be measured. It needs Linux.
import { readFileSync, writeFileSync } from 'node:fs';
import { launchChromium } from '../support/chromium.js';
import { ROOT } from '../support/needs.js';
import { files, serve } from '../support/server.js';

/** Runs `action(page, memory)` in a browser of its own. `memory` gives the page's resident bytes, now and at their peak. */
export async function withPage(action) {
  const server = await serve(files(ROOT));
  const browser = await launchChromium(['--js-flags=--expose-gc']);
  try {
    const session = await browser.newBrowserCDPSession();
    const page = await browser.newPage();
    await page.goto(server.url);
    const { processInfo } = await session.send('SystemInfo.getProcessInfo');
    const renderers = processInfo.filter(({ type }) => type === 'renderer').map(({ id }) => `/proc/${id}`);
    const read = (field) => () =>
      1024 *
      Math.max(...renderers.map((path) => new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`${path}/status`))[1]));
    const forgetPeak = () => renderers.map((path) => writeFileSync(`${path}/clear_refs`, '5'));
    return await action(page, { now: read('VmRSS'), peak: read('VmHWM'), forgetPeak });
  } finally {
    await browser.close();
    server.close();
  }
}
