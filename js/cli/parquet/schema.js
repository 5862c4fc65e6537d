// A Parquet file's columns, from its footer and its first pages.
import { parquetMetadata, parquetSchema } from 'hyparquet';
import { getMaxRepetitionLevel, getTreePath } from 'hyparquet/src/schema.js';
import { checkLimit } from '../../arguments.js';
import { readAt } from '../disk.js';
import { LIMITS } from '../limits.js';
import { isFraction } from '../records/cells.js';
import { describeColumn, SAMPLE_ROWS } from '../records/columns.js';
import { badInput } from '../terminal.js';
import { cellsOfPage, decodePages, decoding, loadCodec, pageRunsOf } from './pages.js';

/** @import { ColumnMetaData, FileMetaData, SchemaElement, SchemaTree } from 'hyparquet' */
/** @import { OpenFile } from '../disk.js' */
/** @import { PageRun } from './pages.js' */
/** @import { Column } from '../records/columns.js' */

/** @typedef {Column & { runs: () => Generator<PageRun> }} ParquetColumn */

/** The length of the footer, and "PAR1". */
const TRAILER_BYTES = 8;

/** @param {OpenFile} file */
function readFooter(file) {
  const trailer = readAt(file, Math.max(file.size - TRAILER_BYTES, 0), TRAILER_BYTES);
  if (trailer.toString('latin1', 4) !== 'PAR1') {
    throw badInput('it does not end as a Parquet file does: it is cut short (truncated), or encrypted');
  }
  const length = checkLimit(trailer.readUInt32LE(), LIMITS.parquetFooterBytes, 'its footer', 'bytes') + TRAILER_BYTES;
  return parquetMetadata(readAt(file, Math.max(file.size - length, 0), length), { geoparquet: false });
}

/** @param {SchemaElement} element */
function holdsNumbers({ type, logical_type: logical, converted_type: converted }) {
  if (logical) return ['INTEGER', 'DECIMAL', 'FLOAT16'].includes(logical.type);
  return converted ? /^(DECIMAL|U?INT_)/.test(converted) : /^(INT32|INT64|FLOAT|DOUBLE)$/.test(type ?? '');
}

/** The levels that only make a list have names that no one uses. @param {SchemaTree[]} schemaPath */
function nameOf(schemaPath) {
  const list = schemaPath.findIndex(({ element }) => element.converted_type === 'LIST');
  const inner = schemaPath.slice(list + 1).filter(({ element }) => !/^(list|element|item|array)$/.test(element.name));
  const named = list < 0 ? schemaPath.slice(1) : [...schemaPath.slice(1, list + 1), ...inner];
  return named.map(({ element }) => element.name).join('.');
}

/**
 * Describes a column of lists by its first row and its first page.
 * @param {Generator<PageRun>} runs
 * @param {number} values in all
 * @param {number} rows
 */
function describeList(runs, values, rows) {
  const sample = [];
  let length = 0;
  // A row can run on from one page to the next.
  search: for (const run of runs) {
    for (const { data, repetitionLevels = new Uint8Array(0) } of decodePages(run)) {
      if (sample.length === 0) sample.push(...Array.from(data.slice(0, 10_000), Number));
      const end = repetitionLevels.indexOf(0, length === 0 ? 1 : 0);
      length += end < 0 ? repetitionLevels.length : end;
      if (end >= 0) break search;
    }
  }
  return { length, isEven: values === rows * length, hasFractions: sample.some(isFraction) };
}

/**
 * Bytes that are not text give none, so their column is left out unless a flag names it.
 * @param {Generator<PageRun>} runs
 */
function firstCells(runs) {
  const cells = [];
  for (const run of runs) {
    for (const page of decodePages(run)) {
      if (page.data.slice(0, SAMPLE_ROWS).some((value) => value instanceof Uint8Array)) return [];
      cells.push(...cellsOfPage(page, SAMPLE_ROWS));
      if (cells.length >= SAMPLE_ROWS) return cells;
    }
  }
  return cells;
}

/**
 * @param {OpenFile} file
 * @param {ColumnMetaData[]} chunks one for each row group
 * @param {SchemaTree[]} treePath
 * @param {number} place
 * @param {number} rows
 * @returns {ParquetColumn}
 */
function describe(file, chunks, treePath, place, rows) {
  // Every task is sent a copy.
  const schemaPath = treePath.map((level) => ({ ...level, children: [] }));
  function* runs() {
    for (const chunk of chunks) yield* pageRunsOf(file, chunk, schemaPath);
  }
  const isNumeric = holdsNumbers(schemaPath[schemaPath.length - 1].element);
  const common = { place, name: nameOf(schemaPath), runs };
  if (getMaxRepetitionLevel(schemaPath) > 0) {
    const values = chunks.reduce((sum, chunk) => sum + Number(chunk.num_values), 0);
    const list = isNumeric ? describeList(runs(), values, rows) : undefined;
    return { ...common, cells: [], kind: list ? 'list' : 'text', list };
  }
  if (!isNumeric) {
    const column = describeColumn(place, common.name, firstCells(runs()));
    return { ...common, ...column, kind: column.list ? 'list' : 'text' };
  }
  /** @type {string[] | undefined} */
  let cells;
  return {
    ...common,
    kind: 'number',
    // The rules look at few of the columns.
    get cells() {
      cells ??= firstCells(runs());
      return cells;
    },
  };
}

/**
 * pandas keeps a RangeIndex in the footer, with no column. One that only counts the rows says nothing.
 * @param {FileMetaData} metadata
 * @param {number} rows
 * @returns {{ start: number, step: number } | undefined}
 */
function findRange({ key_value_metadata: entries }, rows) {
  try {
    const [{ start, stop, step }] = JSON.parse(entries?.find(({ key }) => key === 'pandas')?.value ?? '').index_columns;
    // A table that was cut after it left pandas keeps the old range.
    const fits = [start, stop, step].every(Number.isSafeInteger) && Math.ceil((stop - start) / step) === rows;
    return fits && (start !== 0 || step !== 1) ? { start, step } : undefined;
  } catch {
    return undefined;
  }
}

/** @param {OpenFile} file */
export async function readSchema(file) {
  const metadata = decoding(() => readFooter(file));
  const codecs = metadata.row_groups.flatMap(({ columns }) => columns.flatMap((chunk) => chunk.meta_data?.codec ?? []));
  for (const codec of new Set(codecs)) await loadCodec(codec);
  return decoding(() => {
    const groups = metadata.row_groups.filter(({ num_rows }) => num_rows > 0);
    if (groups.length === 0) throw badInput('it has no rows');
    const rows = groups.reduce((sum, { num_rows }) => sum + Number(num_rows), 0);
    const tree = parquetSchema(metadata);
    checkLimit(groups[0].columns.length, LIMITS.columns, 'it', 'columns');
    const columns = groups[0].columns.map((_, place) => {
      const chunks = groups.map((group) => /** @type {ColumnMetaData} */ (group.columns[place].meta_data));
      return describe(file, chunks, getTreePath(tree, chunks[0].path_in_schema), place, rows);
    });
    return { rows, columns, range: findRange(metadata, rows) };
  });
}
