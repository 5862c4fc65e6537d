// `embag index`.

import { show, showList } from '../../errors.js';
import { MANIFEST_KEY, planTables } from '../../files/manifest.js';
import { build, MAX_TRIALS, rowsWithin, runTrial, summarize } from '../../search/build.js';
import { spread } from '../../search/clustering.js';
import { newSpace } from '../../search/codes.js';
import { Index } from '../../search/index.js';
import { indexVectorsOf, runIndexTask, runnerOf } from '../convert/indexing.js';
import { checkNotIndex, labelFilesOf, matricesOf, selectTensors } from '../convert/select.js';
import { append } from '../disk.js';
import { openSource } from '../formats/open.js';
import { headerOf, withMatrices } from '../formats/source.js';
import { writeWhole } from '../output.js';
import { about, ask, badInput, columns, showBytes, showCount, showPercent, showShape } from '../terminal.js';
import { Workspace } from '../workspace.js';

/** @import { ReadOptions, Source } from '../formats/source.js' */
/** @import { LoadOptions, Metric } from '../../types/index.js' */
/** @import { IndexBits } from '../../types/search.js' */

/**
 * @typedef {ReadOptions & { output: string, table?: LoadOptions['tables'], labels?: string, integerLabels?: boolean,
 *   bits?: IndexBits, metric?: Metric, lists?: number, remote?: boolean, queries?: string }} IndexOptions
 */

/** The values of `probes` to try, as shares of the lists that a default search scans on average. */
const SHARES = [1 / 16, 1 / 8, 1 / 4, 1 / 2];

/** @param {number[]} values */
const medianOf = (values) => values.sort((a, b) => a - b)[values.length >> 1];

/**
 * The recall and the median time of the queries that measured the index. The last search is the default.
 * @param {Awaited<ReturnType<typeof build>>} built
 * @param {Workspace} workspace
 */
async function trySearches({ index, trials }, workspace) {
  if (index.info.recall === undefined) return [];
  const searches = [];
  for (const probes of [...new Set(SHARES.map((share) => Math.ceil(share * index.info.probes))), undefined]) {
    const outcomes = [];
    const times = [];
    for (const trial of trials) {
      const start = performance.now();
      outcomes.push(runTrial(index, trial, probes));
      times.push(performance.now() - start);
      await workspace.advance();
    }
    const { recall = 1 } = summarize(outcomes);
    const isDefault = probes === undefined;
    searches.push({ probes: probes ?? index.info.probes, isDefault, recall, milliseconds: medianOf(times) });
  }
  return searches;
}

/** The names of a source's tables, largest first unless the file lists them. @param {Source} source */
function tableNames(source) {
  checkNotIndex(source);
  const isEmbag = Object.hasOwn(source.metadata, MANIFEST_KEY);
  return (isEmbag ? planTables(headerOf(source), {}).plans : matricesOf(source)).map(({ name }) => name);
}

/**
 * The chosen table, or else the only one.
 * @param {Source} source
 * @param {Omit<IndexOptions, 'output'>} options
 * @param {Workspace} workspace
 * @param {string} advice for a source with several
 */
async function selectTable(source, { table, labels, bits: _, ...reading }, workspace, advice) {
  const names = table ? [] : tableNames(source);
  if (names.length > 1) throw ask(`it has ${names.length} tables: ${showList(names)}. ${advice}`);
  const options = { ...reading, tables: table, labels: labels === undefined ? [] : [labels], dropOthers: true };
  const [selected] = (await selectTensors(source, options, workspace)).tables;
  if (selected.storedRows === 0) throw badInput(`table ${show(selected.name)} has no rows`);
  return selected;
}

/**
 * The rows that `buildIndex` would take from the same queries.
 * @param {string} name of a table in the input, or else a file's path
 * @param {number} dim of the index
 * @param {Source} input
 * @param {IndexOptions} options
 * @param {Workspace} workspace
 */
async function sampleQueries(name, dim, input, options, workspace) {
  const { notes } = workspace;
  const earlierNotes = notes.length;
  const named = withMatrices(input, [name]);
  const isInInput = input.tensors.size > 1 && tableNames(named).includes(name);
  const reading = { ...options, format: undefined, table: undefined, labels: undefined, hasOtherLabels: true };
  const source = isInInput ? named : await openSource(name, reading, workspace);
  const chosen = { table: isInInput ? [name] : undefined };
  const table = await selectTable(source, chosen, workspace, 'A file of queries must have one');
  if (table.dim !== dim) throw badInput(`its rows have dim ${table.dim}, but those to index have ${dim}`);
  notes.push(...notes.splice(earlierNotes).map((note) => `--queries: ${note}`));

  const vectors = await indexVectorsOf(table);
  const sample = spread(Math.min(vectors.ids.length, MAX_TRIALS), vectors.ids.length);
  const queries = vectors.pieces.flatMap((piece) => {
    const asked = rowsWithin(sample, piece.firstRow, piece.firstRow + piece.rows);
    // Making points of the rows checks them.
    const task = { space: newSpace(dim, false), sampled: asked, asked, piece };
    return asked.length > 0 ? /** @type {Float32Array[]} */ (runIndexTask({ name: 'pickRows', task }).queries) : [];
  });
  if (queries.some((query) => query.some(Boolean))) return queries;
  throw badInput('its sampled rows are all zeros, which are near nothing');
}

/**
 * @param {string} input
 * @param {number} fd of the output
 * @param {IndexOptions} options
 * @param {Workspace} workspace
 */
async function writeIndex(input, fd, options, workspace) {
  const { bits = 4, metric = 'dot', lists, remote = false, queries: queriesFrom } = options;
  const source = await openSource(input, options, workspace);
  const table = await selectTable(source, options, workspace, 'Choose the one to index with --table');
  const queries =
    queriesFrom !== undefined
      ? await about(`--queries ${queriesFrom}`, () => sampleQueries(queriesFrom, table.dim, source, options, workspace))
      : undefined;
  if (table.tensor.dtype === 'U8' && table.bits < 8) {
    workspace.notes.push(
      `table ${show(table.name)} is packed at ${table.bits} bits already, and recall does not count what that lost. ` +
        'An index of the original floats finds more',
    );
  }

  const runner = runnerOf(await indexVectorsOf(table), workspace);
  const built = await build(runner, { bits, cosine: metric === 'cosine', isRemote: remote, lists, queries });
  // The build would have copied them.
  Object.assign(built.index.store, { labels: table.labels, fields: table.fields });
  const index = new Index(built.index);
  try {
    const searches = await trySearches(built, workspace);
    const file = { fd, size: 0 };
    for await (const bytes of index.saveStream()) {
      append(file, bytes);
      await workspace.advance();
    }
    return {
      output: options.output,
      bytes: file.size,
      table: table.name,
      rows: index.rows,
      dim: index.dim,
      bits,
      metric,
      lists: index.lists,
      labels: table.labels !== undefined,
      bytesBefore: table.tensor.byteLength,
      probes: index.probes,
      recall: index.recall,
      queries: built.trials.length,
      areQueriesGiven: queries !== undefined,
      searches,
      notes: workspace.notes,
    };
  } finally {
    index.dispose();
  }
}

/** @param {string} input @param {IndexOptions} options */
export function run(input, options) {
  const { output, labels = '', queries = '', threads } = options;
  return writeWhole(output, [input, queries, ...labelFilesOf([labels])], (fd, folder) =>
    Workspace.use(input, { folder, threads }, (workspace) => writeIndex(input, fd, options, workspace)),
  );
}

/** @param {Awaited<ReturnType<typeof run>>} result */
function formatSearches({ searches, queries, areQueriesGiven }) {
  if (searches.length === 0) return [];
  const sample = `${showCount(queries, 'sampled row')}${areQueriesGiven ? ' of --queries' : ''}`;
  return [
    '',
    `How much of the true top ten a search finds, for ${sample}:`,
    ...columns('>>><', [
      ['probes', 'recall', 'time', ''],
      ...searches.map(({ probes, isDefault, recall, milliseconds }) => [
        probes,
        showPercent(recall),
        `${milliseconds.toFixed(2)} ms`,
        isDefault ? 'the default, on average' : '',
      ]),
    ]),
  ];
}

/** @param {Awaited<ReturnType<typeof run>>} result */
export function format(result) {
  const { output, bytes, table, rows, dim, bits, metric, lists, bytesBefore, labels } = result;
  return [
    `Wrote ${output}: ${showBytes(bytes)}`,
    ...columns('<>><>><', [
      ['table', 'shape', 'bits', 'metric', 'lists', 'before', 'labels'],
      [table, showShape([rows, dim]), bits, metric, lists, showBytes(bytesBefore), labels ? 'yes' : 'no'],
    ]),
    ...formatSearches(result),
  ];
}
