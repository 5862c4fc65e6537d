// Drives the page in Chromium. The site is served as a stranger would host it: by another server, under a sub-path.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { after, before, describe, test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { assembleSite } from '../../tools/demo-site.js';
import { launchChromium } from '../support/chromium.js';
import { temporaryFolder } from '../support/folders.js';
import { withoutChromium } from '../support/needs.js';
import { files, serve } from '../support/server.js';
import { catalogue, DATA, expectedTitles, idOf, readJson } from './support.js';

const SUB_PATH = 'some/one/films';
const TOY_STORY = '?picks=1';
const DESKTOP = { width: 1280, height: 720 };
const PHONE = { width: 390, height: 720 };

const titles = (page) => page.locator('#results .title').allTextContents();
const picks = (page) => page.locator('#picks button').allTextContents();
const ready = (page) => page.locator('#results li').first().waitFor();
const shows = (page, selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
const chart = (page, name) => page.locator('#chart').getByRole('table', { name }).locator('.value').allTextContents();
const choose = (page, name) => page.locator('[role=radiogroup] label', { hasText: name }).click();

const reply = (status, body) => (response) => response.writeHead(status).end(body);
const hues = (page) => page.locator('#picks li').evaluateAll((items) => items.map((item) => item.style.cssText));

/** Whether the whole element can be seen, with nothing over it. */
const isInView = (page, selector) =>
  page
    .locator(selector)
    .first()
    .evaluate((node) => {
      const { left, right, top, bottom } = node.getBoundingClientRect();
      const corners = [document.elementFromPoint(left + 9, top + 3), document.elementFromPoint(right - 9, bottom - 3)];
      return corners.every((corner) => node.contains(corner));
    });

/** Presses one spot, counting the presses as a browser does. Each is given its time, so a slow machine changes nothing. */
async function pressRepeatedly(page, selector, times, msApart) {
  const { x, y } = await page.locator(selector).first().boundingBox();
  const [input, start] = [await page.context().newCDPSession(page), Date.now()];
  for (let clickCount = 1; clickCount <= times; clickCount++) {
    const timestamp = (start + clickCount * msApart) / 1000;
    const press = { x: x + 20, y: y + 8, button: 'left', clickCount, timestamp };
    for (const type of ['mousePressed', 'mouseReleased'])
      await input.send('Input.dispatchMouseEvent', { type, ...press });
  }
}

/** Runs in the page, which times its tables at every visit. A fast stopwatch ends that sooner. */
function hurryTimings() {
  const now = performance.now.bind(performance);
  performance.now = () => 30 * now();
}

/** Runs in the page. `elapse` fires the timers that were set for so long, as if the time had passed. */
function holdLongTimers() {
  const [set, clear, held] = [setTimeout, clearTimeout, new Map()];
  globalThis.setTimeout = (run, ms) => {
    const id = set(ms >= 1000 ? () => {} : run, ms);
    if (ms >= 1000) held.set(id, { run, ms });
    return id;
  };
  globalThis.clearTimeout = (id) => held.delete(id) || clear(id);
  globalThis.elapse = (seconds) => {
    for (const [id, { run, ms }] of [...held]) if (ms <= 1000 * seconds && held.delete(id)) run();
  };
}
const elapse = (page, seconds) => page.evaluate((time) => globalThis.elapse(time), seconds);

describe('the film page', { skip: withoutChromium() }, () => {
  const root = temporaryFolder();
  let browser;
  let host;
  let tab;
  /** Whether the tab holds a page that has started, and met no trouble. */
  let isSound = false;
  /** Handlers that answer for the host, by the end of a file's path. */
  let answers = {};

  /** The browser keeps the scripts and styles from one test to the next, but never the data. */
  function answer(request, response) {
    const headers = { 'cache-control': /\.(js|css)$/.test(request.url) ? 'max-age=600' : 'no-store' };
    const usual = () => files(root, {}, headers)(request, response);
    const name = Object.keys(answers).find((end) => request.url.endsWith(end));
    return name ? answers[name](response, usual) : usual();
  }

  before(async () => {
    assembleSite(join(root, SUB_PATH));
    [browser, host] = await Promise.all([launchChromium(), serve(answer)]);
    // One tab serves every test, because each new one would start a process.
    tab = await browser.newPage({ hasTouch: true, permissions: ['clipboard-read', 'clipboard-write'] });
    for (const script of [hurryTimings, holdLongTimers]) await tab.addInitScript(script);
  });
  after(() => Promise.all([browser.close(), host.close()]));

  /** Sets the tab up for a test, which fails if a script throws. */
  async function prepare(t, { viewport = DESKTOP, motion = false }) {
    const errors = [];
    tab.on('pageerror', (error) => errors.push(error));
    t.after(() => {
      tab.removeAllListeners('pageerror');
      assert.deepEqual(errors, []);
    });
    await tab.setViewportSize(viewport);
    await tab.emulateMedia({ colorScheme: 'light', reducedMotion: motion ? 'no-preference' : 'reduce' });
  }

  /** Loads the page afresh. `routes` become the host's `answers`. */
  async function open(t, query = '', { routes = {}, url = `${host.url}/${SUB_PATH}/index.html`, ...options } = {}) {
    await prepare(t, options);
    if (Object.keys(routes).some((name) => name.endsWith('.js'))) {
      await (await tab.context().newCDPSession(tab)).send('Network.clearBrowserCache');
    }
    answers = routes;
    isSound = false;
    await tab.goto(url + query);
    return tab;
  }

  async function openReady(t, query, options = {}) {
    await ready(await open(t, query, options));
    isSound = !options.routes;
    return tab;
  }

  /** For a test that needs no fresh load: sends the page already there to the address, as Forward would. */
  async function visit(t, query, options = {}) {
    if (!isSound) return openReady(t, query, options);
    await prepare(t, options);
    await tab.evaluate((address) => {
      history.pushState(null, '', address);
      dispatchEvent(new PopStateEvent('popstate'));
      scrollTo(0, 0);
    }, query || '?');
    return tab;
  }

  test('the first view shows explained results, and needs nothing outside its folder', async (t) => {
    const requested = [];
    tab.on('request', (request) => requested.push(request.url()));
    const page = await openReady(t);
    t.after(() => tab.removeAllListeners('request'));
    const picked = await picks(page);
    assert.deepEqual(await titles(page), await expectedTitles(4, ...picked));
    assert.deepEqual(new Set(await page.locator('.because b').allTextContents()), new Set(picked));
    assert.ok(requested.some((url) => url.endsWith('/embag/js/index.js')));
    assert.deepEqual(
      requested.filter((url) => !url.startsWith(`${host.url}/${SUB_PATH}/`) && !url.startsWith('data:')),
      [],
    );
    assert.match(await page.innerText('footer'), /GroupLens.*no commercial use/s);
  });

  test('picks change the results, and live in the address', async (t) => {
    const page = await visit(t, '?picks=');
    assert.equal((await titles(page))[0], 'The Shawshank Redemption');
    await page.fill('#search', 'toy sto');
    await page.getByRole('option', { name: 'Toy Story 1995' }).click();
    assert.equal((await titles(page))[0], 'Toy Story 2');
    await page.locator('#results button').first().click();
    assert.equal(new URL(page.url()).search, '?picks=1,3114');

    await page.reload();
    await ready(page);
    assert.deepEqual(await titles(page), await expectedTitles(4, 'Toy Story', 'Toy Story 2'));
    await page.getByRole('button', { name: 'Remove Toy Story', exact: true }).click();
    assert.deepEqual(await picks(page), ['Toy Story 2']);
  });

  test('the matches are all listed or counted, and an absent film is called absent', async (t) => {
    const page = await visit(t, TOY_STORY);
    const searches = [
      ['harry potter', 8, /^8 films$/],
      ['the', 50, /^50 of \d+ films/],
      ['frozen 2', 10, /^No exact match, and the ratings end in 2016/],
      ['oppenheimer', 0, /^No title is like that/],
      [' ', 0, /^$/],
    ];
    for (const [text, matches, summary] of searches) {
      await page.fill('#search', text);
      assert.equal(await page.locator('[role=option]').count(), matches, text);
      assert.match(await page.textContent('#match-summary'), summary);
    }
  });

  test('Enter picks the nearest title, and not a later sequel', async (t) => {
    const page = await visit(t, '?picks=');
    for (const text of ['jurassic park ii', 'citizen cane']) {
      await page.fill('#search', text);
      await page.keyboard.press('Enter');
    }
    assert.deepEqual(await picks(page), ['Jurassic Park', 'Citizen Kane']);
  });

  test('three taps in one place, 350 ms apart, remove three picks', async (t) => {
    const page = await visit(t, '?picks=1,1214,904,608', { viewport: PHONE });
    await pressRepeatedly(page, '#picks button', 3, 350);
    assert.deepEqual(await picks(page), ['Fargo']);
  });

  test('a double click, or a held Enter, makes one change', async (t) => {
    const page = await visit(t, '?picks=1,1214');
    await page.fill('#search', 'fargo');
    await pressRepeatedly(page, '[role=option]', 2, 150);
    assert.deepEqual(await picks(page), ['Toy Story', 'Alien', 'Fargo']);
    assert.equal(await page.locator('#search:focus').count(), 1);
    await pressRepeatedly(page, '#picks button', 2, 150);
    assert.deepEqual(await picks(page), ['Alien', 'Fargo']);
    await pressRepeatedly(page, '#results button', 2, 150);
    assert.equal((await picks(page)).length, 3);
    for (let repeat = 0; repeat < 3; repeat++) await page.keyboard.down('Enter');
    await page.keyboard.up('Enter');
    assert.equal((await picks(page)).length, 4);
  });

  test('Back undoes one step at a time, and Forward does it again', async (t) => {
    const page = await visit(t, TOY_STORY);
    const view = async () => [page.url(), await picks(page), await hues(page), await titles(page)];
    const steps = [
      () => page.getByRole('link', { name: 'Code' }).click(),
      () => page.click('#results button'),
      () => page.click('#picks button'),
      () => choose(page, 'Western'),
      () => choose(page, '2 bits').then(() => page.waitForURL(/bits=2/)),
    ];
    const views = [];
    for (const step of steps) {
      views.push(await view());
      await step();
    }
    for (const earlier of views.toReversed()) {
      await page.goBack();
      assert.deepEqual(await view(), earlier);
    }
    for (const later of views.slice(1)) {
      await page.goForward();
      assert.deepEqual(await view(), later);
    }
  });

  test('arrowing through the genres is one step, and each click is another', async (t) => {
    const page = await visit(t, TOY_STORY);
    for (const genre of ['War', 'Action']) await choose(page, genre);
    for (let press = 0; press < 3; press++) await page.keyboard.press('ArrowRight');
    for (const genre of ['Children', 'Action', 'War', null]) {
      assert.equal(new URL(page.url()).searchParams.get('genre'), genre);
      if (genre) await page.goBack();
    }
  });

  test('years tell films of one title apart, and picks keep their colours', async (t) => {
    const keyOf = (label) => catalogue.films.find((film) => film.label === label).key;
    const labels = ['Titanic (1997)', 'Titanic (1953)', 'Gladiator (1992)'];
    const page = await visit(t, `?picks=${labels.map(keyOf)}`);
    assert.deepEqual(await picks(page), labels);
    const before = await hues(page);
    for (const label of labels.slice(0, 2)) await page.getByRole('button', { name: `Remove ${label}` }).click();
    assert.deepEqual(await hues(page), before.slice(2));
    assert.deepEqual(new Set(await page.locator('.because b').allTextContents()), new Set(['Gladiator (1992)']));
    assert.equal(await page.getAttribute('#results li', 'style'), await page.getAttribute('#picks li', 'style'));
  });

  test('a phone shows a result, the genre, the highlighted match and what a tap did', async (t) => {
    const page = await openReady(t, '?genre=Western', { viewport: PHONE });
    assert.ok(await isInView(page, '#results li'));
    assert.ok(await isInView(page, '#genres label:has(:checked)'));
    await page.fill('#search', 'star');
    for (const key of ['ArrowUp', 'ArrowUp', 'ArrowDown', 'ArrowDown']) {
      await page.keyboard.press(key);
      assert.ok(await isInView(page, '[aria-selected=true]'));
    }
    await page.keyboard.press('Escape');

    const last = (await titles(page)).at(-1);
    await page.locator('#results button').last().tap();
    assert.ok((await page.textContent('#toast')).startsWith(`Added ${last}`));
    const { y, height } = await page.locator('#toast').boundingBox();
    assert.ok(y >= 0 && y + height <= PHONE.height);
    await elapse(page, 3);
    assert.equal(await page.textContent('#toast'), '');
  });

  for (const [width, height] of [
    [375, 553],
    [844, 390],
    [667, 331],
  ]) {
    test(`at ${width} × ${height}, the first screen has the search and a recommended title`, async (t) => {
      const page = await visit(t, '', { viewport: { width, height } });
      for (const selector of ['h1', '#search', '#results .title']) assert.ok(await isInView(page, selector), selector);
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width);
    });
  }

  test('the page fits a narrow phone, in light and in dark', async (t) => {
    const page = await visit(t, '?picks=750,5618', { viewport: { width: 320, height: 640 } });
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 320);
    const red = (property) =>
      page.evaluate((name) => Number(getComputedStyle(document.body)[name].match(/\d+/)[0]), property);
    assert.ok((await red('backgroundColor')) > 200 && (await red('color')) < 50);
    await page.emulateMedia({ colorScheme: 'dark' });
    assert.ok((await red('backgroundColor')) < 50 && (await red('color')) > 200);
  });

  test('a narrow window shows every genre', async (t) => {
    const page = await visit(t, '', { viewport: { width: 720, height: 720 } });
    assert.ok(await isInView(page, '#genres label:last-child'));
    assert.ok(await page.locator('#genres').evaluate((row) => row.scrollWidth === row.clientWidth));
  });

  test('a genre filters the results', async (t) => {
    const page = await visit(t, TOY_STORY);
    await choose(page, 'Western');
    assert.equal(await page.locator('.facts', { hasText: 'Western' }).count(), 12);
    assert.equal(new URL(page.url()).search, '?picks=1&genre=Western');
    await choose(page, 'All');
    assert.deepEqual(await titles(page), await expectedTitles(4, 'Toy Story'));
  });

  test('a genre with no films left says so, and takes the focus', async (t) => {
    const [, ...keys] = catalogue.films.filter(({ genres }) => genres.includes('Western')).map(({ key }) => key);
    const page = await visit(t, `?picks=${keys}&genre=Western`);
    assert.ok(await page.isHidden('#no-results'));
    await page.click('#results button');
    assert.match(await page.innerText('#no-results:visible'), /picked every film of this genre/);
    assert.match(await page.textContent('#announcement'), /picked every film/);
    assert.equal(await page.getAttribute(':focus', 'value'), 'Western');
    await choose(page, 'All');
    assert.ok(await page.isHidden('#no-results'));
  });

  test('the switch changes the table, and the chart shows every width', async (t) => {
    const page = await visit(t, TOY_STORY);
    for (const [bits, size] of Object.entries({ 2: '106 kB', 8: '401 kB' })) {
      await choose(page, `${bits} bits`);
      await shows(page, '#table-size', size);
      assert.deepEqual(await titles(page), await expectedTitles(bits, 'Toy Story'));
      assert.equal(new URL(page.url()).searchParams.get('bits'), bits);
    }
    await page.locator('#chart:not(:has-text("–"))').waitFor();
    const recall = readJson(DATA, 'recall.json');
    const percents = [8, 4, 2, 'popular'].map((name) => `${(100 * recall[name]).toFixed(1)}%`);
    assert.deepEqual(await chart(page, 'Recall@10'), percents);
    assert.deepEqual(await chart(page, 'Size'), ['401 kB', '200 kB', '106 kB', '1,508 kB']);
    assert.match((await chart(page, 'Time for a query')).join(), /^([\d.]+ [µm]s,?){3}$/);
  });

  test('the keyboard alone does everything, and focus is never lost', async (t) => {
    const page = await openReady(t, '?picks=');
    const press = async (...keys) => {
      for (const key of keys) await page.keyboard.press(key);
    };
    const focusIsIn = async (selector) => assert.equal(await page.locator(`${selector}:focus-within`).count(), 1);

    await press('Tab', 'Tab', 'Tab');
    await page.keyboard.type('alien');
    await press('Escape', 'Enter');
    assert.deepEqual(await picks(page), []);
    await press('ArrowDown', 'ArrowDown', 'ArrowDown', 'ArrowUp', 'Enter');
    assert.deepEqual(await picks(page), ['Aliens']);

    await press('Tab', 'Tab', 'ArrowRight', 'Tab');
    const [first] = await titles(page);
    await press('Enter');
    assert.deepEqual(await picks(page), ['Aliens', first]);
    await focusIsIn('#results');

    await press(...Array(12).fill('Tab'), 'ArrowRight');
    await page.waitForURL(/genre=Action&bits=2/);

    await press(...Array(14).fill('Shift+Tab'), 'Enter');
    await focusIsIn('#picks');
    await press('Enter');
    assert.deepEqual(await picks(page), []);
    await focusIsIn('#search');
  });

  test('the button measures embag against plain JavaScript', async (t) => {
    const page = await visit(t);
    await page.getByRole('button', { name: 'Measure on this device' }).click();
    await shows(page, '#race-note', 'Medians');
    assert.equal(await page.locator('#heats strong', { hasText: /^[\d.]+× (faster|slower)$/ }).count(), 3);
    assert.equal(await page.locator('#heats .value', { hasText: /^[\d.]+ [µm]s$/ }).count(), 6);
  });

  test('the copied code runs as it is', async (t) => {
    const page = await visit(t, '');
    await page.getByRole('button', { name: 'Copy' }).click();
    await shows(page, '#copy', 'Copied');
    const code = await page.evaluate(() => navigator.clipboard.readText());
    assert.equal(code, await page.textContent('#snippet'));
    const use = `globalThis.best = recommend(films, [${idOf('Toy Story')}], 1)[0];`;
    await page.addScriptTag({ type: 'module', content: code + use });
    const best = await (await page.waitForFunction(() => globalThis.best)).jsonValue();
    assert.deepEqual(best, { id: idOf('Toy Story 2'), because: idOf('Toy Story') });
  });

  test('a link to a panel lands on it, though the films come later', async (t) => {
    let release;
    const released = new Promise((resolve) => (release = resolve));
    const routes = { 'films.json': (_, usual) => released.then(usual) };
    const page = await open(t, '?picks=904#speed', { routes, viewport: PHONE, motion: true });
    release();
    await ready(page);
    await page.waitForFunction(() => Math.abs(document.querySelector('#speed').getBoundingClientRect().top - 16) < 2);
    assert.ok(await isInView(page, '#speed-heading'));
  });

  test('loading shows how much has come, and says when it stops', async (t) => {
    const quarter = readFileSync(join(DATA, 'films-4.safetensors')).subarray(0, 63_000);
    const page = await open(t, '', { routes: { 'films-4.safetensors': (response) => response.write(quarter) } });
    await shows(page, '#progress', 'Loading the 4-bit table: 63 kB of 254 kB');
    assert.ok(Math.abs((await page.getAttribute('#progress-bar', 'value')) - 0.25) < 0.01);
    await elapse(page, 15);
    await shows(page, '#failure:visible', 'films-4.safetensors: nothing came for 15 seconds');
  });

  for (const [file, seconds] of Object.entries({ 'films.json': 15, 'js/app.js': 30 })) {
    test(`if ${file} never comes, the page says so and can try again`, async (t) => {
      let asked;
      const requested = new Promise((resolve) => (asked = resolve));
      const page = await open(t, TOY_STORY, { routes: { [file]: () => asked() } });
      await requested;
      await elapse(page, seconds);
      await shows(page, '#failure:visible', `${seconds} seconds`);
      answers = {};
      await page.click('#retry');
      await ready(page);
      assert.deepEqual(await picks(page), ['Toy Story']);
    });
  }

  test('without recall.json, only its figures are missing', async (t) => {
    const page = await openReady(t, TOY_STORY, {
      routes: { 'recall.json': reply(404) },
    });
    await shows(page, '#query-time', /\d/);
    assert.deepEqual(await titles(page), await expectedTitles(4, 'Toy Story'));
    assert.deepEqual([await page.textContent('#recall-kept'), ...(await chart(page, 'Recall@10'))], Array(5).fill('–'));
    assert.ok(await page.isHidden('#failure'));
  });

  const FAILURES = [
    ['a missing table', 'films-4.safetensors', reply(404), /404/],
    ['a web page in place of the table', 'films-4.safetensors', reply(200, '<!doctype html><p>Welcome'), /HTML/],
    ['missing titles', 'films.json', reply(500), /films\.json: HTTP 500/],
    ['a missing library', 'embag/js/index.js', reply(404), /did not start.*module/s],
  ];
  for (const [name, file, handler, message] of FAILURES) {
    test(`the page explains ${name}`, async (t) => {
      const page = await open(t, '', { routes: { [file]: handler } });
      assert.match(await page.getByRole('alert').innerText(), message);
      assert.ok(await page.isHidden('#progress'));
    });
  }

  test('opened as a file, the page says that it needs a server', async (t) => {
    const page = await open(t, '', { url: pathToFileURL(join(root, SUB_PATH, 'index.html')).href });
    assert.match(await page.getByRole('alert').innerText(), /Serve this folder over HTTP/);
  });

  test('a width that fails leaves the page working, and can be tried again', async (t) => {
    const page = await openReady(t, TOY_STORY, { routes: { 'films-2.safetensors': reply(404) } });
    await choose(page, '2 bits');
    await shows(page, '#failure:visible', 'The 2-bit table did not load');
    assert.ok(await page.getByRole('radio', { name: '4 bits' }).isChecked());
    assert.deepEqual(await titles(page), await expectedTitles(4, 'Toy Story'));

    answers = {};
    await page.click('#retry');
    await shows(page, '#table-size', '106 kB');
    assert.ok(await page.isHidden('#failure'));
  });

  test("a failed width's notice goes on returning to the width in use", async (t) => {
    const page = await openReady(t, TOY_STORY, { routes: { 'films-2.safetensors': reply(404) } });
    for (const goBack of [() => choose(page, '4 bits'), () => page.keyboard.press('ArrowLeft')]) {
      await choose(page, '2 bits');
      await shows(page, '#failure:visible', 'The 2-bit table did not load');
      await goBack();
      assert.ok(await page.isHidden('#failure'));
    }
  });

  test('a width that comes late does not undo a later choice', async (t) => {
    let release;
    const released = new Promise((resolve) => (release = resolve));
    const routes = { 'films-8.safetensors': (_, usual) => released.then(usual) };
    const page = await openReady(t, TOY_STORY, { routes });
    await choose(page, '8 bits');
    await shows(page, '#progress:visible', '8-bit');
    await choose(page, '2 bits');
    await shows(page, '#table-size', '106 kB');
    release();
    await shows(page, '#chart', '401 kB');
    assert.equal(await page.textContent('#table-size'), '106 kB');
    assert.ok(await page.isHidden('#progress'));
  });

  test('titles, and what the address says, stay text', async (t) => {
    const markup = '<img src=x> & "co"';
    const json = readJson(DATA, 'films.json').map(([key, , ...rest]) => [key, markup, ...rest]);
    const routes = { 'films.json': reply(200, JSON.stringify(json)) };
    const page = await openReady(t, `${TOY_STORY}&genre=${encodeURIComponent(markup)}`, { routes });
    await page.fill('#search', 'img');
    for (const selector of ['#picks button', '.title', '.because b', '[role=option]', '#failure-detail']) {
      assert.ok((await page.locator(selector).first().textContent()).includes(markup), selector);
    }
    await page.keyboard.press('ArrowDown');
    await page.keyboard.press('Enter');
    assert.ok((await page.textContent('#toast')).includes(markup));
    assert.equal(await page.locator('main img').count(), 0);
  });
});
