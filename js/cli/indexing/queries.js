// `--queries`: the sample of typical queries that an index is measured with.
import { EmbagError } from '../../errors.js';
import { MOST_TRIALS } from '../../search/build.js';
import { spread } from '../../search/clustering.js';
import { newSpace } from '../../search/codes.js';
import { about } from '../errors.js';
import { withMatrices } from '../formats/matrices.js';
import { openSource } from '../formats/open.js';
import { selectTable, tableNames, vectorsOf } from './vectors.js';

/** @import { IndexOptions } from '../commands/index.js' */
/** @import { Source } from '../formats/source.js' */
/** @import { Workspace } from '../workspace.js' */

/** @param {string} name @param {Source} input @param {IndexOptions} options @param {Workspace} workspace */
async function findTable(name, input, options, workspace) {
  const named = withMatrices(input, [name], workspace);
  const isInInput = input.tensors.size > 1 && tableNames(named).includes(name);
  const source = isInInput
    ? named
    : await openSource(
        name,
        { ...options, format: undefined, table: undefined, labels: undefined, hasOtherLabels: true },
        workspace,
      );
  return selectTable(source, { table: isInInput ? [name] : undefined }, workspace, 'A file of queries must have one');
}

/**
 * The rows that `buildIndex` would take from the same queries.
 * @param {string} name of a table in the input, or else a file's path
 * @param {number} dim
 * @param {Source} input
 * @param {IndexOptions} options
 * @param {Workspace} workspace
 */
async function sample(name, dim, input, options, workspace) {
  const table = await findTable(name, input, options, workspace);
  if (table.dim !== dim) {
    throw new EmbagError('EMBAG_FORMAT', `its rows have dim ${table.dim}, but those to index have ${dim}`);
  }
  const { ids, pieces } = await vectorsOf(table);
  const chosen = spread(Math.min(ids.length, MOST_TRIALS), ids.length);
  const space = newSpace(dim, false);
  const inputs = pieces.flatMap((piece) => {
    const asked = chosen.map((row) => row - piece.firstRow).filter((row) => row >= 0 && row < piece.rows);
    // Making points of the rows checks them.
    const task = { space, sampled: asked, asked, piece };
    return asked.length > 0 ? { name: /** @type {const} */ ('pickRows'), task } : [];
  });
  /** @type {Float32Array[]} */
  const queries = [];
  for await (const picked of workspace.pool.map('runIndexTask', inputs)) queries.push(...picked.queries);
  if (queries.some((query) => query.some(Boolean))) return queries;
  throw new EmbagError('EMBAG_FORMAT', 'its sampled rows are all zeros, which are near nothing');
}

/** None without the flag. @param {number} dim of the index @param {Source} input @param {IndexOptions} options @param {Workspace} workspace */
export async function sampleQueries(dim, input, options, workspace) {
  const { queries: name } = options;
  if (name === undefined) return undefined;
  const { notes } = workspace;
  const earlier = notes.length;
  const queries = await about(`--queries ${name}`, () => sample(name, dim, input, options, workspace));
  notes.push(...notes.splice(earlier).map((note) => `--queries: ${note}`));
  return queries;
}
