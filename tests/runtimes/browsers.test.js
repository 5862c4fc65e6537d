// With no configuration, each bundler's page gives the bits of Node, on the main thread and in a Worker.
import assert from 'node:assert/strict';
import { cp } from 'node:fs/promises';
import { join } from 'node:path';
import { after, before, describe, test } from 'node:test';
import { promisify } from 'node:util';
import { launchChromium } from '../support/chromium.js';
import { runInFirefox, withoutFirefox } from '../support/firefox.js';
import { blocksOf } from '../support/markdown.js';
import { withoutChromium } from '../support/needs.js';
import { files, serve } from '../support/server.js';
import { runInWebKit, withoutWebKit } from '../support/webkit.js';
import { bundlePage, useProject, withoutRuntimes } from './support.js';

describe('the tarball in a page', { skip: withoutRuntimes() || withoutChromium() }, () => {
  const project = useProject();
  let browser;
  before(async () => {
    browser = await launchChromium();
  });
  after(() => browser.close());

  const assertBothThreads = (result) => assert.deepEqual(result, { main: project.expected, worker: project.expected });

  async function visit(url, action = (modelUrl) => globalThis.runPage(modelUrl)) {
    const page = await browser.newPage();
    await page.goto(`${url}/index.html`);
    return page.evaluate(action, project.modelUrl).finally(() => page.close());
  }

  async function visitFiles(handler, action) {
    const site = await serve(handler);
    return visit(site.url, action).finally(site.close);
  }

  /** Vite's settings, which only say where things are and make a warning a failure. */
  async function viteSettings() {
    const { createLogger } = await import('vite');
    const customLogger = { ...createLogger('error'), warn: assert.fail, warnOnce: assert.fail };
    return { root: project.folder, customLogger, logLevel: 'warn', server: { host: '127.0.0.1', port: 0 } };
  }

  test("Vite's dev server", async (t) => {
    const { createServer } = await import('vite');
    const vite = await (await createServer(await viteSettings())).listen();
    t.after(() => vite.close());
    assertBothThreads(await visit(`http://127.0.0.1:${vite.httpServer.address().port}`));
  });

  test("Vite's build", async () => {
    // All the wasm modules in one page set off Vite's hint on size, which counts bytes before compression.
    await (await import('vite')).build({ ...(await viteSettings()), build: { chunkSizeWarningLimit: 1000 } });
    assertBothThreads(await visitFiles(files(join(project.folder, 'dist'))));
  });

  test('webpack', async () => {
    const { default: webpack } = await import('webpack');
    const path = join(project.folder, 'webpack');
    const settings = { mode: 'production', context: project.folder, entry: { page: './page.js' }, output: { path } };
    // webpack has such hints too.
    const { errors, warnings } = (await promisify(webpack)({ ...settings, performance: false })).toJson();
    assert.deepEqual([...errors, ...warnings], []);
    await cp(join(project.folder, 'index.html'), join(path, 'index.html'));
    assertBothThreads(await visitFiles(files(path)));
  });

  test("esbuild, under a Content-Security-Policy that adds only 'wasm-unsafe-eval'", async () => {
    const policy = `default-src 'none'; connect-src ${project.modelUrl}; script-src 'self' 'wasm-unsafe-eval'`;
    assertBothThreads(await visitFiles(files(await bundlePage(project), {}, { 'content-security-policy': policy })));
  });

  test('a policy without it gives an error that names it', async () => {
    const handler = files(await bundlePage(project), {}, { 'content-security-policy': "script-src 'self'" });
    await assert.rejects(visitFiles(handler), /must allow 'wasm-unsafe-eval' in script-src/);
  });

  test('no bundler, with the import map of the docs', async () => {
    const { code } = blocksOf('docs/deploy.md').find(({ language }) => language === 'html');
    const runPlain = async (modelUrl) => (await import('/job.js')).runJob(modelUrl);
    assert.deepEqual(await visitFiles(files(project.folder, { '/index.html': code }), runPlain), project.expected);
  });

  async function assertRunsIn(runInBrowser) {
    const start = `import './page.js'; export default () => runPage(${JSON.stringify(project.modelUrl)});`;
    assertBothThreads(await runInBrowser(files(await bundlePage(project), { '/start.js': start }), '/start.js'));
  }

  test('Firefox', { skip: withoutFirefox() }, () => assertRunsIn(runInFirefox));
  test('WebKit', { skip: withoutWebKit() }, () => assertRunsIn(runInWebKit));
});
