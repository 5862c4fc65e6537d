// One table of an input, as the vectors of an index. They stay in the file, and each task reads its own.
import { EmbagError, show, showList } from '../../errors.js';
import { defaultTables, MANIFEST_KEY, planTables } from '../../files/manifest.js';
import { countUp, PRUNED } from '../../tables/ids.js';
import { checkNotIndex, selectTensors } from '../convert/select.js';
import { headerOf } from '../formats/source.js';
import { piecesOf } from '../work/pieces.js';

/** @import { IndexOptions } from '../commands/index.js' */
/** @import { OutputTable } from '../convert/select.js' */
/** @import { Source } from '../formats/source.js' */
/** @import { VectorPiece } from '../work/rows.js' */
/** @import { Workspace } from '../workspace.js' */

/** A task holds several padded float32 copies of its rows, so narrow rows too come only this many at a time. */
const MOST_PIECE_ROWS = 2048;

/** The names of a source's tables, largest first unless the file lists them. @param {Source} source */
export function tableNames(source) {
  checkNotIndex(source);
  const tables = Object.hasOwn(source.metadata, MANIFEST_KEY)
    ? planTables(headerOf(source), {}).plans
    : defaultTables(source.tensors).sort((a, b) => b.byteLength - a.byteLength);
  return tables.map(({ name }) => name);
}

/**
 * The chosen table, or else the only one.
 * @param {Source} source
 * @param {Omit<IndexOptions, 'output'>} options
 * @param {Workspace} workspace
 * @param {string} advice for a source with several
 */
export async function selectTable(source, { table, labels, bits: _, ...reading }, workspace, advice) {
  const names = table ? [] : tableNames(source);
  if (names.length > 1) {
    throw new EmbagError('EMBAG_OPTION', `it has ${names.length} tables: ${showList(names)}. ${advice}`);
  }
  const options = {
    ...reading,
    tables: table,
    labels: labels === undefined ? [] : [labels],
    dropOthers: true,
  };
  const [selected] = (await selectTensors(source, options, workspace)).tables;
  if (selected.storedRows === 0) throw new EmbagError('EMBAG_FORMAT', `table ${show(selected.name)} has no rows`);
  return selected;
}

/**
 * The ids that have a row, but for the padding, and pieces that hold their rows in that order.
 * @param {OutputTable} table
 */
export async function vectorsOf({ tensor, bits, dim, storedRows, mapping, paddingIndex }) {
  const idCount = mapping?.length ?? storedRows;
  const ids = countUp(idCount).filter((id) => mapping?.[id] !== PRUNED && id !== paddingIndex);
  const stretches = [...piecesOf(tensor, await tensor.locate(), MOST_PIECE_ROWS)];
  /** @type {VectorPiece[]} */
  const pieces = [];
  let firstRow = 0;
  /** @param {VectorPiece['stored']} stored @param {Int32Array} [listed] */
  function add(stored, listed) {
    const rows = listed?.length ?? stored.rows;
    if (rows > 0) pieces.push({ firstRow, rows, stored, listed, format: { bits, dim } });
    firstRow += rows;
  }

  if (mapping) {
    // Only formats whose rows are evenly spaced can hold a mapping, so the first piece leads to any row.
    const [start] = stretches;
    const rowsFrom = (/** @type {number} */ first) => ids.subarray(first, first + start.rows).map((id) => mapping[id]);
    while (firstRow < ids.length) add(start, rowsFrom(firstRow));
  } else {
    for (const stored of stretches) {
      const place = (paddingIndex ?? -1) - stored.firstRow;
      const hasPadding = place >= 0 && place < stored.rows;
      add(stored, hasPadding ? ids.slice(firstRow, firstRow + stored.rows - 1) : undefined);
    }
  }
  return { dim, ids, idCount, pieces };
}
