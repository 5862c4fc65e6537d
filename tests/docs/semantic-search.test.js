// Follows docs/semantic-search.md on a small site, and uses its page in Chromium.
import assert from 'node:assert/strict';
import { execFileSync, spawn } from 'node:child_process';
import { cpSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { after, before, describe, test } from 'node:test';
import { launchChromium } from '../support/chromium.js';
import { linkedProject } from '../support/folders.js';
import { blocksOf } from '../support/markdown.js';
import { ROOT, withoutChromium } from '../support/needs.js';
import { files, serve } from '../support/server.js';
import { ENGLISH_MODEL } from '../text/support.js';
import { saveBlocks } from './guides.js';

const MARKUP = 'The wizard and the dragon <img src=x> travel to the <b>castle</b>';
const PAGES = {
  'docs/ocean.md': `---
summary: front matter is no part of any passage
---
# The ocean
> A shark will hunt
> fish near [the beach](beach.md).

\`\`\`sh
# neither a heading nor a passage, since it is code
\`\`\`

## Pirates & ships

- The pirate ship will sail to a **secret** island.
  1. The crew will find _gold_
     in the deep_water.
`,
  'docs/more/tall tales.md': `# Magic <i>tales</i>\r\n\r\n${MARKUP}\r\n\r\nToo short.\r\n`,
  'docs/kitchen.md': '| Dish | How |\n| --- | --- |\n| soup | cook it with bread and cheese |\n',
};

const blocks = blocksOf('docs/semantic-search.md');
const [setUp, build, serveSite] = blocks.filter(({ language }) => language === 'sh').map(({ code }) => code);

/** A project with the pages, and with each file that the guide says to save. */
function projectOfGuide() {
  const folder = linkedProject();
  saveBlocks(folder, [...Object.entries(PAGES).map(([file, code]) => ({ file, code })), ...blocks]);

  // These stand in for the two commands that need the network.
  const [install, download] = setUp.split('\n');
  assert.equal(install, 'npm install @huggingface/tokenizers esbuild');
  symlinkSync(join(ROOT, 'node_modules/.bin/esbuild'), join(folder, 'node_modules/.bin/esbuild'));
  const [, names, target] = /^hf download \S+ (.*) --local-dir (\S+)$/.exec(download);
  for (const name of names.split(' ')) cpSync(join(ENGLISH_MODEL, name), join(folder, target, name));
  return folder;
}

const statusIs = (page, text) => page.getByRole('status').filter({ hasText: text }).waitFor();
const resultsOn = (page) =>
  page.$$eval('li', (items) =>
    items.map(({ children: [link, passage] }) => [link.textContent, link.pathname + link.hash, passage.textContent]),
  );

async function ask(page, question) {
  await page.getByRole('searchbox').fill('');
  await statusIs(page, 'Type a question');
  await page.getByRole('searchbox').fill(question);
  await statusIs(page, /closest|Nothing/);
  return resultsOn(page);
}

describe('Search a static site by meaning', { skip: withoutChromium() }, () => {
  let folder;
  let printed;
  let browser;
  before(async () => {
    folder = projectOfGuide();
    const env = { ...process.env, npm_config_offline: 'true', npm_config_update_notifier: 'false' };
    printed = execFileSync('sh', ['-ec', build], { cwd: folder, env, encoding: 'utf8', stdio: 'pipe' });
    browser = await launchChromium();
  });
  after(() => browser?.close());

  async function open(t, url) {
    const page = await browser.newPage();
    t.after(() => page.close());
    await page.goto(url);
    return page;
  }

  /** Opens the page under the subpath /site. A request for a file in `hooks` is first given to its hook. */
  async function visit(t, hooks = {}) {
    const server = await serve(async (request, response) => {
      await hooks[request.url.replace('/site/search/', '')]?.(response);
      if (!response.writableEnded) await files(folder)(request, response);
    });
    t.after(server.close);
    return open(t, `${server.url}/site/search/index.html`);
  }

  test("the guide's server gives a page that finds each passage, and links to its section", async (t) => {
    assert.equal(printed, 'Indexed 5 passages\n');
    const [, program, ...args] = serveSite.trim().replace(':8000', ':0').split(' ');
    const server = spawn(join(folder, 'node_modules/.bin', program), args, { cwd: folder });
    // esbuild serves until its input ends.
    t.after(() => server.stdin.end());
    let url;
    for await (const line of createInterface(server.stderr)) {
      url = /http:\/\/[\d.:]+/.exec(line)?.[0];
      if (url) break;
    }

    const page = await open(t, `${url}/search/`);
    const best = {
      'shark beach': ['The ocean', '/ocean.html#the-ocean', 'A shark will hunt fish near the beach.'],
      'secret island': [
        'Pirates & ships',
        '/ocean.html#pirates--ships',
        'The pirate ship will sail to a secret island.',
      ],
      'deep gold': ['Pirates & ships', '/ocean.html#pirates--ships', 'The crew will find gold in the deep_water.'],
      'cheese soup': ['kitchen.md', '/kitchen.html', 'soup — cook it with bread and cheese'],
    };
    for (const [question, passage] of Object.entries(best)) assert.deepEqual((await ask(page, question))[0], passage);
    assert.deepEqual(await ask(page, '🦈'), []);
  });

  test('markup in a passage is shown as text', async (t) => {
    const page = await visit(t);
    const [best] = await ask(page, 'wizard dragon castle');
    assert.deepEqual(best, ['Magic <i>tales</i>', '/site/more/tall%20tales.html#magic-italesi', MARKUP]);
    assert.equal(await page.locator('li :is(img, b, i)').count(), 0);
  });

  test('loading is shown, and of the questions typed meanwhile only the last is answered', async (t) => {
    let release;
    const released = new Promise((resolve) => {
      release = resolve;
    });
    const page = await visit(t, { 'model/model.safetensors': () => released });
    await page.evaluate(() => {
      globalThis.shown = [];
      const note = (changes) => globalThis.shown.push(...changes.map(({ addedNodes }) => addedNodes[0]?.textContent));
      new MutationObserver(note).observe(document.body, { childList: true, subtree: true });
    });
    for (const question of ['shark beach', 'cheese soup']) await page.getByRole('searchbox').fill(question);
    assert.match(await page.getByRole('status').textContent(), /^Loading/);
    release();
    await statusIs(page, 'closest');

    const shown = await page.evaluate(() => globalThis.shown);
    assert.ok(shown.includes('Loading… 100%'), String(shown));
    assert.deepEqual(
      shown.filter((text) => !/^Loading… \d+%$/.test(text)),
      ['The closest passages:', 'kitchen.mdsoup — cook it with bread and cheese'],
    );
  });

  for (const name of ['worker.js', 'index.safetensors', 'model/model.safetensors']) {
    test(`a missing ${name} is named`, async (t) => {
      const page = await visit(t, { [name]: (response) => response.writeHead(404).end() });
      await statusIs(page, 'Search failed');
      const message = await page.getByRole('status').textContent();
      assert.ok(message.includes(name), message);
    });
  }
});
