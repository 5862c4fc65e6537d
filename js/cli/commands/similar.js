// `embag similar`.
import { EmbagError, show, showList } from '../../errors.js';
import { loadFrom } from '../../files/load.js';
import { INDEX_KEY } from '../../files/manifest.js';
import { indexOf, roomForIndex } from '../../search/file.js';
import { Index } from '../../search/index.js';
import { storeOf } from '../../tables/table.js';
import { BLOCK_BYTES, readAt } from '../disk.js';
import { checkNotPickle, DETECTION_BYTES, detectFormat } from '../formats/open.js';
import { readSafetensors } from '../formats/safetensors.js';
import { ask, badInput, columns } from '../terminal.js';
import { Workspace } from '../workspace.js';

/** @import { Metric, Model, Table } from '../../types/index.js' */

/** @typedef {{ table?: string, count?: number, metric?: Metric, ids?: boolean, probes?: number }} SimilarOptions */

/** @param {string} path @param {Workspace} workspace */
async function loadModel(path, workspace) {
  checkNotPickle(path);
  const file = await workspace.open(path);
  if (detectFormat(readAt(file, 0, DETECTION_BYTES), '') !== 'safetensors') {
    throw badInput('it is not an embag file. Make one from it with `embag quantize`');
  }
  const { metadata } = await readSafetensors(file, '', {}, workspace);
  let position = 0;
  workspace.progress.start('loading', file.size);
  const stream = new ReadableStream({
    pull(controller) {
      const block = readAt(file, position, BLOCK_BYTES);
      position += block.length;
      workspace.progress.advance(block.length);
      return block.length > 0 ? controller.enqueue(block) : controller.close();
    },
  });
  return loadFrom(stream, {}, undefined, Object.hasOwn(metadata, INDEX_KEY) ? roomForIndex : undefined);
}

/** `table.labels` would make a string for each row. @param {Table} table */
const hasLabels = (table) => storeOf(table, 'table').labels !== undefined;

/** The name of the only table, or of the only one with labels. @param {Model} model */
function onlyTable(model) {
  const names = model.names.length === 1 ? model.names : model.names.filter((name) => hasLabels(model.table(name)));
  if (names.length === 1) return names[0];
  throw new EmbagError('EMBAG_NAME', `choose a table with --table; its tables are: ${showList(model.names)}`);
}

/** @param {readonly string[]} labels @param {string} label */
function ambiguous(labels, label) {
  const ids = showList(labels.flatMap((other, id) => (other === label ? id : [])));
  return new EmbagError('EMBAG_NAME', `${show(label)} is the label of rows ${ids}. Choose one with --ids`);
}

/** @param {readonly string[]} labels @param {string} label */
function unknown(labels, label) {
  const fold = (/** @type {string} */ text) => text.trim().normalize().toLowerCase();
  const folded = fold(label);
  // A forgotten label is empty, and no hint.
  const near = labels.filter((other) => other && fold(other).includes(folded)).sort((a, b) => a.length - b.length);
  const hint = near.length > 0 ? `. Did you mean ${near.slice(0, 5).map(show).join(' or ')}?` : '';
  return new EmbagError('EMBAG_NAME', `no row has the label ${show(label)}${hint}`);
}

/** @param {Table} table @param {string} label */
function idOfLabel(table, label) {
  let id;
  try {
    [id] = table.idsOf([label], { missing: 'skip' });
  } catch (error) {
    throw error instanceof EmbagError && error.code === 'EMBAG_NAME' ? ambiguous(table.labels ?? [], label) : error;
  }
  if (id === undefined) throw unknown(table.labels ?? [], label);
  return id;
}

/** @param {Table} table @param {string} text */
function idOfNumber(table, text) {
  const { rows } = table;
  if (/^\d+$/.test(text) && Number(text) < rows) return Number(text);
  const why = hasLabels(table) ? '' : 'the table has no labels (--labels adds them when the file is made), so ';
  throw new EmbagError('EMBAG_ID', `${why}${show(text)} must be an id from 0 to ${rows - 1}`);
}

/**
 * What is searched, and the table that has its ids and labels.
 * @typedef {{ name?: string, metric: Metric, searched: Table | Index, table: Table }} Searched
 */

/** @param {Model} model @param {SimilarOptions} options @returns {Searched} */
function openTable(model, { table: name = onlyTable(model), metric = 'cosine', probes }) {
  if (probes !== undefined)
    throw ask('--probes is for an index, and this is a file of tables. `embag index` builds one');
  const table = model.table(name);
  return { name, metric, searched: table, table };
}

/** @param {Model} model @param {SimilarOptions} options @returns {Promise<Searched>} */
async function openIndex(model, options) {
  if (options.table !== undefined) throw ask('it is an index, which has no tables to choose from. Leave out --table');
  const opened = await indexOf(model);
  const index = new Index(opened);
  const { metric } = index;
  if ((options.metric ?? metric) !== metric) {
    throw ask(`the index ranks only by ${metric}. Build another with \`embag index --metric ${options.metric}\``);
  }
  return { metric, searched: index, table: opened.table };
}

/**
 * Finds the rows nearest to the mean of some labels' rows.
 * @param {Model} model
 * @param {string[]} query
 * @param {SimilarOptions} options
 */
async function search(model, query, options) {
  const open = Object.hasOwn(model.metadata, INDEX_KEY) ? openIndex : openTable;
  const { name, metric, searched, table } = await open(model, options);
  const { probes, count = 10 } = options;
  const idOf = hasLabels(table) && !options.ids ? idOfLabel : idOfNumber;
  const given = query.map((text) => idOf(table, text));
  const mean = searched.bag(given, { mode: 'mean' });
  if (mean.every((value) => value === 0)) {
    throw new EmbagError('EMBAG_ARGUMENT', `nothing is near ${showList(query)}: the vector is zero, padding or pruned`);
  }
  const rules = { metric, exclude: given, probes };
  const { ids, scores } = searched.topK(mean, count, rules);
  const labels = hasLabels(table) ? table.labelsOf(ids) : undefined;
  const results = Array.from(ids, (id, i) => ({ id, label: labels?.[i], score: scores[i] }));
  return { table: name, metric, probes, query, results };
}

/**
 * Runs the command.
 * @param {string} file
 * @param {string[]} query
 * @param {SimilarOptions} options
 */
export function run(file, query, options) {
  return Workspace.use(file, {}, async (workspace) => search(await loadModel(file, workspace), query, options));
}

/** @param {Awaited<ReturnType<typeof run>>} result */
export function format({ metric, results }) {
  const isLabelled = results[0]?.label !== undefined;
  const rows = results.map(({ id, label, score }) => [score.toFixed(4), id, label ?? '']);
  return columns('>><', [[metric, 'id', isLabelled ? 'label' : ''], ...rows]);
}
