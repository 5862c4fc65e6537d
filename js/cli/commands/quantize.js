// `embag quantize`.
import { format as formatPath, parse } from 'node:path';
import { MAX_INDEX_DIM } from '../../../generated/search.js';
import { layOutTables } from '../../files/save.js';
import { rowBytes, wantsLeastError } from '../../tables/formats.js';
import { measureErrors, writeTensors } from '../convert/pack.js';
import { labelFilesOf, selectTensors } from '../convert/select.js';
import { isLoadable, ladderOf, tooLargeToLoad, withinError, withinSize } from '../convert/widths.js';
import { openSource } from '../formats/open.js';
import { writeWhole } from '../output.js';
import { columns, percentOf, shellWord, showBytes, showCount, showShape } from '../terminal.js';
import { Workspace } from '../workspace.js';

/** @import { Estimate, Recall } from '../convert/recall.js' */
/** @import { OutputTable } from '../convert/select.js' */
/** @import { ReadOptions } from '../formats/source.js' */
/** @import { Bits, LoadOptions, Pooling, TableEntry } from '../../types/index.js' */

/**
 * @typedef {ReadOptions & Pick<LoadOptions, 'bits' | 'range' | 'tables'> & { output: string, pooling?: Pooling,
 *   maxError?: number, maxSize?: number, labels?: string[], integerLabels?: boolean, name?: string,
 *   dropOthers?: boolean, recall?: boolean }} QuantizeOptions
 */

/** The options that `embag index` needs to read an input as `quantize` did. */
const READING_OPTIONS = /** @type {const} */ ([
  'integerLabels',
  'format',
  'encoding',
  'decimal',
  'skipLines',
  'header',
  'firstColumn',
  'labelColumn',
  'rowColumn',
  'labelOrder',
  'transpose',
  'jsonKey',
]);
/** The percentage under which an index is suggested. */
const GOOD_RECALL = 90;

/** @param {Recall | null | undefined} recall */
const isPoor = (recall) => !!recall && percentOf(Math.min(recall.dot.share, recall.cosine.share)) < GOOD_RECALL;

/**
 * @param {string} input
 * @param {number} fd of the output
 * @param {QuantizeOptions} options
 * @param {Workspace} workspace
 */
async function convert(input, fd, options, workspace) {
  const { maxError, maxSize } = options;
  const leastError = wantsLeastError(options.range);
  const source = await openSource(input, options, workspace);
  const { tables, others, metadata, graphs } = await selectTensors(source, options, workspace);

  const free = tables.filter(({ isFree }) => isFree);
  /** @param {Bits[]} widths of the free tables */
  function layOut(widths) {
    for (const [i, bits] of widths.entries()) free[i].bits = bits;
    return layOutTables(tables, others, metadata, graphs);
  }
  let layout = layOut([]);
  if (maxError !== undefined || maxSize !== undefined) {
    const ladders = (await measureErrors(free, leastError, workspace)).map((errors, i) => ladderOf(free[i], errors));
    const fileSize = (/** @type {Bits[]} */ widths) => layOut(widths).total;
    layout = layOut(
      maxSize === undefined ? withinError(ladders, Number(maxError)) : withinSize(ladders, maxSize, fileSize),
    );
  }

  workspace.notes.push(...tables.filter((table) => !isLoadable(table)).map(({ name }) => tooLargeToLoad(name)));
  const measures = await writeTensors(fd, layout, { leastError, measuresRecall: options.recall !== false }, workspace);
  return {
    output: options.output,
    bytes: layout.total,
    tables: tables.map((table) => ({
      name: table.name,
      rows: table.mappedIds ?? table.storedRows,
      dim: table.dim,
      bits: table.bits,
      labels: table.labels !== undefined,
      bytesBefore: table.tensor.byteLength,
      bytesAfter: table.storedRows * rowBytes(table.bits, table.dim),
      .../** @type {{ error: number, recall: Recall | null }} */ (measures.get(table)),
      ...(isPoor(measures.get(table)?.recall) && {
        indexCommand: indexCommand(input, options, table, tables.length === 1),
      }),
    })),
    tensors: others.map(({ name, dtype, shape, byteLength }) => ({ name, dtype, shape, bytes: byteLength })),
    notes: workspace.notes,
  };
}

/** @param {string} input @param {QuantizeOptions} options */
export function run(input, options) {
  const { output, labels = [], threads } = options;
  return writeWhole(output, [input, ...labelFilesOf(labels)], (fd, folder) =>
    Workspace.use(input, { folder, threads }, (workspace) => convert(input, fd, options, workspace)),
  );
}

/** @param {Estimate} estimate */
const showEstimate = ({ share, margin }) => `${percentOf(share)}% ± ${Math.ceil(100 * margin - 1e-9)}`;

/** @param {Awaited<ReturnType<typeof run>>['tables']} tables */
function formatAdvice(tables) {
  if (!tables.some(({ recall }) => isPoor(recall))) return [];
  const advice = `Under ${GOOD_RECALL}%, a search misses many neighbours. To search such a table, use more bits`;
  const commands = tables.flatMap(({ indexCommand }) => (indexCommand ? `  ${indexCommand}` : []));
  return commands.length > 0 ? [`${advice}, or build an index:`, ...commands] : [`${advice}.`];
}

/** @param {Awaited<ReturnType<typeof run>>['tables']} tables */
function formatRecall(tables) {
  const measured = tables.flatMap(({ name, recall }) => (recall ? { name, ...recall } : []));
  if (measured.length === 0) return [];
  return [
    '',
    "How much of a sampled row's true top ten a search of the whole table still finds:",
    ...columns('<>>>', [
      ['table', 'by dot product', 'by cosine', 'rows sampled'],
      ...measured.map(({ name, dot, cosine, queries }) => [name, showEstimate(dot), showEstimate(cosine), queries]),
    ]),
    ...formatAdvice(tables),
  ];
}

/** @param {Awaited<ReturnType<typeof run>>} result */
export function format({ output, bytes, tables, tensors }) {
  const copied = tensors.reduce((sum, tensor) => sum + tensor.bytes, 0);
  const others = `, with ${showCount(tensors.length, 'other tensor')} unchanged (${showBytes(copied)})`;
  return [
    `Wrote ${output}: ${showBytes(bytes)}${tensors.length > 0 ? others : ''}`,
    ...columns('<>>>>><', [
      ['table', 'shape', 'bits', 'before', 'after', 'error', 'labels'],
      ...tables.map(({ name, rows, dim, bits, bytesBefore, bytesAfter, error, labels }) => [
        name,
        showShape([rows, dim]),
        bits,
        showBytes(bytesBefore),
        showBytes(bytesAfter),
        `${Number((100 * error).toPrecision(3))}%`,
        labels ? 'yes' : 'no',
      ]),
    ]),
    ...formatRecall(tables),
  ];
}

/** @param {string} output @param {string | undefined} table to tell several indexes apart */
function indexPath(output, table) {
  const { dir, name } = parse(output);
  const parts = [name, table?.replace(/[^\p{L}\p{N}_.-]/gu, '_'), 'index.safetensors'];
  return formatPath({ dir, base: parts.filter(Boolean).join('.') });
}

/**
 * The table's name, with whatever `--tables` said of its ids and labels.
 * @param {string} name
 * @param {QuantizeOptions} options
 */
function tableChoice(name, { tables = [] }) {
  const entries = /** @type {Record<string, TableEntry>} */ (Array.isArray(tables) ? {} : tables);
  const { mapping, labels, forgotten, paddingIndex } = entries[name] ?? {};
  const entry = JSON.stringify({ mapping, labels, forgotten, paddingIndex });
  return entry === '{}' && !/^\s*[[{]/.test(name) ? name : `{${JSON.stringify(name)}:${entry}}`;
}

/**
 * The `embag index` command that reads the same rows and labels from the same input. There is none for rows too wide to
 * index.
 * @param {string} input
 * @param {QuantizeOptions} options
 * @param {OutputTable} table
 * @param {boolean} isAlone whether the output has no other table
 */
function indexCommand(input, options, { tensor, name, dim, bits, labelsFrom }, isAlone) {
  if (dim > MAX_INDEX_DIM) return undefined;
  const flags = {
    bits: Math.min(bits, 8),
    table: options.tables || !isAlone ? tableChoice(tensor.name, options) : undefined,
    labels: labelsFrom,
    delimiter: options.delimiter === '\t' ? 'tab' : options.delimiter,
    valueColumns: options.valueColumns?.map((item) => [item].flat().join('-')).join(','),
    ...Object.fromEntries(READING_OPTIONS.map((option) => [option, options[option]])),
  };
  const words = Object.entries(flags).flatMap(([option, /** @type {unknown} */ value]) => {
    const flag = option.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`);
    if (typeof value === 'boolean') return value ? `--${flag}` : `--no-${flag}`;
    return value === undefined ? [] : [`--${flag}`, String(value)];
  });
  const output = indexPath(options.output, isAlone ? undefined : name);
  return ['embag', 'index', input.replace(/^-(?!$)/, './-'), '-o', output, ...words].map(shellWord).join(' ');
}
