// `embag quantize`.
import { layOutTables } from '../../files/save.js';
import { rowBytes, wantsLeastError } from '../../tables/formats.js';
import { indexCommand } from '../convert/index-advice.js';
import { measureErrors, writeTensors } from '../convert/passes.js';
import { labelFilesOf, selectTensors } from '../convert/select.js';
import { isLoadable, tooLargeToLoad } from '../convert/table-size.js';
import { ladderOf, withinError, withinSize } from '../convert/widths.js';
import { about } from '../errors.js';
import { openSource } from '../formats/open.js';
import { writeWhole } from '../output.js';
import { columns, percentOf, showBytes, showCount, showShape } from '../terminal.js';
import { Workspace } from '../workspace.js';

/** @import { Bits, LoadOptions, Pooling } from '../../types/index.js' */
/** @import { Estimate, Recall } from '../convert/recall.js' */
/** @import { ReadOptions } from '../formats/source.js' */

/**
 * @typedef {ReadOptions & Pick<LoadOptions, 'bits' | 'range' | 'tables'> & { output: string, pooling?: Pooling,
 *   maxError?: number, maxSize?: number, labels?: string[], integerLabels?: boolean, name?: string,
 *   dropOthers?: boolean, recall?: boolean }} QuantizeOptions
 */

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
      error: Number(measures.get(table)?.error),
      recall: measures.get(table)?.recall ?? null,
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
  return writeWhole(options.output, [input, ...labelFilesOf(options.labels ?? [])], (fd, folder) =>
    Workspace.use(folder, options.threads, (workspace) => about(input, () => convert(input, fd, options, workspace))),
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
