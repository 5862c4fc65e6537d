// Fetches what the first view needs, and starts the page.
import { readBits } from './address.js';
import { startApp } from './app.js';
import { Catalogue } from './catalogue.js';
import { fetchJson } from './downloads.js';
import { holdLinkedPanel } from './views/linked-panel.js';
import { showHeats } from './views/race-panel.js';
import { ignoreRepeatedPresses } from './views/repeats.js';
import { showSnippet } from './views/snippet.js';
import { showFailure, showProgress } from './views/status.js';
import { Widths } from './widths.js';

async function loadFilms() {
  const bits = readBits(location.search);
  const widths = new Widths();
  let failed = false;

  showProgress(bits);
  try {
    const [rows, table] = await Promise.all([
      fetchJson('data/films.json'),
      widths.table(bits, (...progress) => failed || showProgress(...progress)),
    ]);
    startApp(new Catalogue(rows, table), widths, table);
  } catch (error) {
    failed = true;
    showFailure('The films did not load', /** @type {Error} */ (error).message, () => location.reload());
  }
}

ignoreRepeatedPresses();
showSnippet();
showHeats([]);
holdLinkedPanel();
loadFilms();
