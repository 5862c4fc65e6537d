import { launchChromium } from './chromium.js';
import { runInFirefox } from './firefox.js';
import { ROOT } from './needs.js';
import { files, serve } from './server.js';
import { runInWebKit } from './webkit.js';

async function inChromium(script, extra, headers) {
  const server = await serve(files(ROOT, extra, headers));
  const browser = await launchChromium();
  const page = await browser.newPage();
  await page.goto(server.url);
  return page.evaluate(script).finally(() => browser.close().then(server.close));
}

const reporting = (run) => (path, extra, headers) =>
  run(files(ROOT, extra, headers), path, { headers, timeout: 600_000 });

/** Each serves the project and the `extra` files, and returns what the default function of the module at `path` does. */
export const BROWSERS = {
  Chromium: (path, extra, headers) =>
    inChromium(`import('${path}').then((module) => module.default())`, extra, headers),
  'Chromium worker': (path, extra) =>
    inChromium(
      "new Promise((done) => { new Worker('/worker.js', { type: 'module' }).onmessage = ({ data }) => done(data); })",
      { ...extra, '/worker.js': `import run from '${path}'; postMessage(await run());` },
    ),
  Firefox: reporting(runInFirefox),
  WebKit: reporting(runInWebKit),
};
