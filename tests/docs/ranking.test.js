// Runs every block of docs/ranking.md in one folder, in order.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { IMPLICIT_PYTHON, withoutImplicit } from '../export/python.js';
import { linkedProject } from '../support/folders.js';
import { blocksOf } from '../support/markdown.js';
import { withoutChromium, withoutRatings } from '../support/needs.js';
import { runBlocks, runnersIn, saveBlocks } from './guides.js';

/** Training on other vector instructions gives another model. */
const TRAINING_TOLERANCE = 0.04;
/** How far embag's hit rate may be from that of the model that the same run trained. */
const QUANTIZING_TOLERANCE = 0.01;

/** Each line is a hit rate, and then whose it is. */
const ratesOf = (text) => new Map([...text.matchAll(/^(\S+) (.*)$/gm)].map(([, rate, name]) => [name, Number(rate)]));

function assertClose(name, rate, expected, tolerance) {
  assert.ok(Math.abs(rate - expected) <= tolerance, `${name}: ${rate} is not within ${tolerance} of ${expected}`);
}

/** The page must list ten comedies that the visitor has not seen, and some of those that the guide shows. */
function assertComedies(output, text, ratings) {
  const comedies = ratings.matchAll(/^\d+,"(.*)",(\d+),"[^"]*Comedy/gm);
  const allowed = new Set(Array.from(comedies, ([, title, year]) => `${title} (${year})`));
  for (const seen of ['Toy Story (1995)', 'Aladdin (1992)']) assert.ok(allowed.delete(seen));
  const lines = output.trim().split('\n');
  assert.equal(new Set(lines.filter((line) => allowed.has(line))).size, 10, output);
  assert.ok(lines.filter((line) => text.includes(line)).length >= 3, output);
}

test('Recommend films in a page', { skip: withoutImplicit() || withoutRatings() || withoutChromium() }, (t) => {
  const [folder, blocks] = [linkedProject(), blocksOf('docs/ranking.md')];
  saveBlocks(folder, blocks);
  let inPython;
  return runBlocks(t, blocks, runnersIn(folder, IMPLICIT_PYTHON), (output, text, language) => {
    if (language === 'html') return assertComedies(output, text, readFileSync(join(folder, 'ratings.csv'), 'utf8'));
    const [rates, promised] = [ratesOf(output), ratesOf(text)];
    assert.deepEqual([...rates.keys()], [...promised.keys()]);
    for (const [name, rate] of rates) assertClose(name, rate, promised.get(name), TRAINING_TOLERANCE);
    if (language === 'python') inPython = [...rates.values()].at(-1);
    else assertClose('embag', rates.get('embag'), inPython, QUANTIZING_TOLERANCE);
  });
});
