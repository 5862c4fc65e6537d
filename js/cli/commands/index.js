// `embag index`.
import { show } from '../../errors.js';
import { build } from '../../search/build.js';
import { Index } from '../../search/index.js';
import { labelFilesOf } from '../convert/select.js';
import { append } from '../disk.js';
import { about } from '../errors.js';
import { openSource } from '../formats/open.js';
import { sampleQueries } from '../indexing/queries.js';
import { runnerOf } from '../indexing/runner.js';
import { trySearches } from '../indexing/searches.js';
import { selectTable, vectorsOf } from '../indexing/vectors.js';
import { writeWhole } from '../output.js';
import { columns, showBytes, showCount, showPercent, showShape } from '../terminal.js';
import { Workspace } from '../workspace.js';

/** @import { LoadOptions, Metric } from '../../types/index.js' */
/** @import { IndexBits } from '../../types/search.js' */
/** @import { ReadOptions } from '../formats/source.js' */

/**
 * @typedef {ReadOptions & { output: string, table?: LoadOptions['tables'], labels?: string, integerLabels?: boolean,
 *   bits?: IndexBits, metric?: Metric, lists?: number, remote?: boolean, queries?: string }} IndexOptions
 */

/**
 * @param {string} input
 * @param {number} fd of the output
 * @param {IndexOptions} options
 * @param {Workspace} workspace
 */
async function writeIndex(input, fd, options, workspace) {
  const { bits = 4, metric = 'dot', lists, remote = false } = options;
  const source = await openSource(input, options, workspace);
  const table = await selectTable(source, options, workspace, 'Choose the one to index with --table');
  const queries = await sampleQueries(table.dim, source, options, workspace);
  if (table.tensor.dtype === 'U8' && table.bits < 8) {
    workspace.notes.push(
      `table ${show(table.name)} is packed at ${table.bits} bits already, and recall does not count what that lost. ` +
        'An index of the original floats finds more',
    );
  }

  const runner = runnerOf(await vectorsOf(table), workspace);
  const built = await build(runner, { bits, cosine: metric === 'cosine', isRemote: remote, lists, queries });
  // The build would have copied them.
  Object.assign(built.index.store, { labels: table.labels, fields: table.fields });
  const index = new Index(built.index);
  try {
    const searches = await trySearches(built, workspace);
    const file = { fd, size: 0 };
    for await (const bytes of index.saveStream()) {
      append(file, bytes);
      await workspace.advance(0);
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
    Workspace.use(folder, threads, (workspace) => about(input, () => writeIndex(input, fd, options, workspace))),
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
