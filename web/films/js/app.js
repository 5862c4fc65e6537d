// Starts the page, holds the visitor's choices, and redraws when they change.
import { Catalogue, queryOf, readBits, readChoices } from './catalogue.js';
import { fetchJson, WIDTHS, Widths } from './downloads.js';
import { count } from './format.js';
import { recommend } from './recommend.js';
import { FilmSearch } from './search.js';
import { byId, holdLinkedPanel, ignoreRepeatedPresses, radios } from './views/dom.js';
import { Colours, showCards, showPicks } from './views/films.js';
import { clearStatus, showFailure, showProgress, showToast } from './views/notices.js';
import { showFigures, showHeats, showSnippet, startRacePanel } from './views/panels.js';
import { startSearchBox } from './views/search-box.js';

/**
 * @import { Table } from 'embag'
 * @import { Choices, Film } from './catalogue.js'
 */

const CARDS = 12;

/**
 * @param {Catalogue} catalogue
 * @param {Widths} widths
 * @param {Table} table the one in use
 */
function startApp(catalogue, widths, table) {
  const { films } = catalogue;
  const { unknown, ...firstChoices } = readChoices(location.search, catalogue);
  /** @type {Choices} */
  let choices = firstChoices;
  /** Differs from the table's bits while another width loads. @type {number} */
  let wantedBits = table.bits;
  /** Empty until it has come. @type {Record<string, number>} */
  let recall = {};
  /** Built at the first search. @type {FilmSearch | undefined} */
  let search;
  /** Whether the last step in the history was made by arrowing through the genres. */
  let isArrowing = false;
  const colours = new Colours();

  const remove = (/** @type {Film} */ { id }) => choose({ picks: choices.picks.filter((other) => other !== id) });
  const checkGenre = radios(
    byId('genres'),
    ['', ...catalogue.genres].map((genre) => [genre, genre || 'All']),
    (genre, byKeyboard) => choose({ genre }, byKeyboard),
  );
  const checkBits = radios(
    byId('bits'),
    WIDTHS.map((bits) => [/** @type {number} */ (bits), `${bits} bits`]),
    switchTo,
  );

  /** @param {Film} film */
  function pick({ id, label }) {
    if (choices.picks.includes(id)) return showToast(`${label} is already among your picks`);
    choose({ picks: [...choices.picks, id] });
    showToast(`Added ${label} to your picks`);
  }

  /** With no picks, the most liked films give the visitor somewhere to start. */
  function cardsOf(/** @type {Choices} */ { picks, genre }) {
    const where = genre ? { genres: genre } : undefined;
    // With a query of zeros all films tie, and so come in the table's order.
    /** @type {{ id: number, because?: number }[]} */
    const results = picks.length
      ? recommend(table, picks, CARDS, where)
      : Array.from(table.topK(new Float32Array(table.dim), CARDS, { where }).ids, (id) => ({ id }));
    return results.map(({ id, because }) => ({
      film: films[id],
      row: table.gather([id]),
      because: because === undefined ? undefined : films[because],
    }));
  }

  function draw() {
    const picks = choices.picks.map((id) => films[id]);
    const cards = cardsOf(choices);
    const hues = colours.huesOf(choices.picks);
    showPicks(picks, hues, remove);
    showCards(cards, hues, pick);
    showFigures(table, widths.loaded, recall);
    checkGenre(choices.genre);
    checkBits(wantedBits);
    const heading = (picks.length ? 'Recommended for you' : 'Most liked') + (choices.genre && ` in ${choices.genre}`);
    byId('results-heading').textContent = heading;
    byId('no-results').hidden = cards.length > 0;
    const summary = cards.slice(0, 3).map(({ film }) => film.label);
    byId('announcement').textContent = `${heading}: ${summary.join(', ') || byId('no-results').textContent}`;
  }

  /** @param {Partial<Choices>} changes */
  function show(changes) {
    choices = { ...choices, ...changes };
    if (wantedBits === table.bits) clearStatus();
    showToast('');
    draw();
  }

  /**
   * Each choice is a step in the browser's history, for Back to undo. A run of arrow keys is one choice.
   * @param {Partial<Choices>} changes
   */
  function choose(changes, byArrow = false) {
    show(changes);
    const query = queryOf(choices, table.bits, catalogue);
    const addressed = queryOf(readChoices(location.search, catalogue), readBits(location.search), catalogue);
    if (query === addressed) return;
    if (byArrow && isArrowing) history.replaceState(null, '', query);
    else history.pushState(null, '', query);
    isArrowing = byArrow;
  }

  /** Follows Back and Forward. */
  function showAddress() {
    isArrowing = false;
    const { picks, genre } = readChoices(location.search, catalogue);
    show({ picks, genre });
    const bits = readBits(location.search);
    if (bits !== wantedBits) switchTo(bits);
  }

  /** The table in use stays until the next has come. @param {number} bits */
  async function switchTo(bits) {
    wantedBits = bits;
    if (!widths.loaded.has(bits)) showProgress(bits);
    try {
      const next = await widths.table(bits, showProgressIfWanted);
      if (wantedBits !== bits) return;
      table = next;
    } catch (error) {
      if (wantedBits !== bits) return;
      wantedBits = table.bits;
      checkBits(wantedBits);
      showFailure(`The ${bits}-bit table did not load`, /** @type {Error} */ (error).message, () => switchTo(bits));
      return;
    }
    choose({});
    await timeWidths();
  }

  /** @type {typeof showProgress} */
  function showProgressIfWanted(bits, loaded, total) {
    if (bits === wantedBits) showProgress(bits, loaded, total);
  }

  async function timeWidths() {
    await widths.time();
    showFigures(table, widths.loaded, recall);
  }

  /** The other widths follow the first view. One that fails stays blank, and says why when it is chosen. */
  async function completeChart() {
    await timeWidths();
    await Promise.allSettled(WIDTHS.map((bits) => widths.table(bits, showProgressIfWanted)));
    await timeWidths();
  }

  async function loadRecall() {
    // The recommendations do not need these figures, so without them the chart has blanks.
    recall = { ...(await fetchJson('data/recall.json').catch(() => ({}))) };
    showFigures(table, widths.loaded, recall);
  }

  startSearchBox((text) => {
    search ??= new FilmSearch(films);
    return search.find(text);
  }, pick);
  startRacePanel(() => table);
  addEventListener('popstate', showAddress);

  byId('search').setAttribute('placeholder', `Search ${count(films.length)} films`);
  for (const part of document.querySelectorAll('[inert]')) part.removeAttribute('inert');
  byId('app').classList.remove('waiting');
  clearStatus();
  draw();
  if (unknown.length) showFailure('Part of this link was left out', `No such film or genre: ${unknown.join(', ')}`);
  loadRecall();
  completeChart();
}

/** Fetches what the first view needs. */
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
