import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { assembleSite } from '../../tools/demo-site.js';
import { runInFirefox, withoutFirefox } from '../support/firefox.js';
import { temporaryFolder } from '../support/folders.js';
import { files } from '../support/server.js';
import { runInWebKit, withoutWebKit } from '../support/webkit.js';
import { expectedTitles } from './support.js';

async function assertPageWorks(runInBrowser) {
  const root = temporaryFolder();
  assembleSite(join(root, 'films'));
  const visit = readFileSync(new URL('visit.js', import.meta.url));
  assert.deepEqual(await runInBrowser(files(root, { '/visit.js': visit }), '/visit.js', { timeout: 120_000 }), {
    errors: [],
    inFirstView: [true, true],
    titles: await expectedTitles(4, 'Toy Story'),
    lastMatch: ['match-7', true],
    afterMatch: [['Toy Story', 'Forrest Gump'], 'Added Forrest Gump to your picks'],
    afterRemoval: ['Forrest Gump'],
    afterBack: ['Toy Story', 'Forrest Gump'],
    figures: ['106 kB', '88.9%'],
    speedIsAtTop: true,
  });
}

test('the film page works in Firefox', { skip: withoutFirefox() }, () => assertPageWorks(runInFirefox));
test('the film page works in WebKit', { skip: withoutWebKit() }, () => assertPageWorks(runInWebKit));
