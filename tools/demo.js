// `make demo`: measures the film table at each width, then serves the page.
import { readFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { load } from 'embag';
import { tablePath, WIDTHS } from '../web/films/js/downloads.js';
import { count, duration, percent, size } from '../web/films/js/format.js';
import { timeQueries } from '../web/films/js/timing.js';
import { assembleSite, PAGE, SITE, serveSite } from './demo-site.js';

/**
 * The length of the difference, as a share of the original's length.
 * @param {Float32Array} values
 * @param {Float32Array} original
 */
function relativeError(values, original) {
  const lost = original.reduce((sum, value, at) => sum + (values[at] - value) ** 2, 0);
  return Math.sqrt(lost / original.reduce((sum, value) => sum + value ** 2, 0));
}

async function printWidths() {
  const tables = await Promise.all(
    [32, ...WIDTHS].map(async (bits) => (await load(join(PAGE, tablePath(bits)))).table()),
  );
  const original = tables[0].unpack();
  const recall = JSON.parse(readFileSync(join(PAGE, 'data/recall.json'), 'utf8'));
  const micros = await timeQueries(tables);
  const rows = tables.map((table, index) => [
    `${table.bits}`,
    size(table.byteLength),
    percent(relativeError(table.unpack(), original)),
    duration(micros[index]),
    percent(recall[table.bits]),
  ]);

  console.log(`The film table: ${count(tables[0].rows)} rows of ${tables[0].dim} numbers, trained in PyTorch\n`);
  for (const cells of [['bits', 'size', 'error', 'query', 'recall@10'], ...rows]) {
    console.log(cells.map((cell, column) => cell.padStart(column ? 12 : 6)).join(''));
  }
  console.log('\nError is relative RMS. A query pools 5 films and finds the top 10. Recall is from training;');
  console.log('the rest was measured just now.\n');
}

const [port = '0'] = process.argv.slice(2);
await printWidths();
assembleSite(SITE);
try {
  const address = await serveSite(SITE, Number(port));
  console.log(`The site is in ${relative('.', SITE)}, ready to copy to any static host.`);
  console.log(`Open ${address} (Ctrl+C stops the server)`);
} catch (error) {
  console.error(`Cannot serve on port ${port}: ${/** @type {Error} */ (error).message}`);
  console.error('Choose another with `make demo PORT=8080`, or leave PORT out to take any free one.');
  process.exitCode = 1;
}
