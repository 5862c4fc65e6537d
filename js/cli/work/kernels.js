// The kernels of src/cli/cli.h, and their buffers. Pages that a thread never touches take no real memory.
import code from '../../../generated/cli-inlined.js';
import '../../index.js';
import {
  Column,
  Figure,
  Json,
  JsonVector,
  layout,
  Text,
  writeComparison,
  writeJson,
  writeRuns,
  writeSummary,
  writeText,
} from '../../../generated/cli.js';
import { MAX_DIM } from '../../../generated/tables.js';
import { EmbagError } from '../../errors.js';
import { heap } from '../../wasm/heap.js';
import { WasmModule } from '../../wasm/module.js';
import { LIMITS } from '../limits.js';

/** @import { Squares } from '../convert/pack.js' */
/** @import { Layout } from '../text/layout.js' */

/** A stretch, with the longest line at each end. */
const MAX_TEXT_BYTES = 3 * LIMITS.lineBytes;
const SLACK_BYTES = 64;
/** A mark that is cut to this length matches nothing, which only leaves its lines to JavaScript. */
const LONGEST_MARK = 1000;
/** How many values `sumSquares` takes at once. */
export const COMPARED_VALUES = MAX_DIM;

/** @param {number[]} sizes */
function reserve(sizes) {
  try {
    return heap.allocate(sizes.map((size) => size + SLACK_BYTES));
  } catch (cause) {
    throw new EmbagError('EMBAG_MEMORY', 'out of memory, or of address space. Fewer --threads need less', { cause });
  }
}

/** They last as long as the thread, and views of them are handed out. */
const buffers = reserve([
  2 * Float64Array.BYTES_PER_ELEMENT,
  4 * COMPARED_VALUES,
  4 * COMPARED_VALUES,
  LIMITS.lineBytes,
  MAX_TEXT_BYTES,
  MAX_TEXT_BYTES,
  2 * MAX_TEXT_BYTES + 4 * MAX_DIM,
  (JsonVector.SIZE * MAX_TEXT_BYTES) / 3,
  4 * Figure.FIGURES * LIMITS.columns,
]);
for (const { place } of buffers) place.isPinned = true;
const [SUMS, ORIGINAL, UNPACKED, COLUMNS, TEXT, LABELS, VALUES, VECTORS, FIGURES] = buffers.map((at) => at.address);

const cliModule = new WasmModule(layout);
cliModule.code = code;
const { arena } = buffers[0];
const kernels = arena.instanceOf(cliModule);
const { buffer } = arena.memory;
const bytes = Buffer.from(buffer);
const results = new Float64Array(buffer, SUMS, 2);

/** Where `sumSquares` finds the original values and the unpacked ones. @param {number} count */
export const floatBuffers = (count) => [ORIGINAL, UNPACKED].map((address) => new Float32Array(buffer, address, count));

/** @param {number} count @param {Squares} sums added to */
export function sumSquares(count, sums) {
  for (const address of [ORIGINAL, UNPACKED]) bytes.fill(0, address + 4 * count, address + 4 * count + 16);
  const job = { original: ORIGINAL, unpacked: UNPACKED, count: 4 * Math.ceil(count / 4), sums: SUMS };
  kernels.run('sumSquares', writeComparison, job);
  sums.signal += results[0];
  sums.noise += results[1];
}

/** Where the kernels find their text. @param {number} length */
export const textBuffer = (length) => bytes.subarray(TEXT, TEXT + length);

/** Parses the plain lines of `text`, which the caller fills, into `values`. One is usable at a time. */
export class LineScanner {
  #job;

  /** @param {number} length @param {Layout['syntax']} syntax */
  constructor(length, { width, others, label, list, delimiter, decimal, lineEnd }) {
    this.text = textBuffer(length);
    this.values = new Float32Array(buffer, VALUES, (length >> 1) + MAX_DIM);
    bytes.set([lineEnd, 0], TEXT + length);
    bytes.fill(list ? Column.LIST : Column.VALUE, COLUMNS, COLUMNS + width);
    for (const column of others) bytes[COLUMNS + column] = column === label ? Column.LABEL : Column.IGNORED;
    let free = COLUMNS + width;
    const [beforeValues, betweenValues, afterValues] = (list?.marks ?? ['', '', '']).map((mark) => {
      const address = free;
      free += bytes.write(`${mark.slice(0, LONGEST_MARK)}\0`, address);
      return address;
    });
    this.#job = {
      end: TEXT + length,
      labels: LABELS,
      columns: COLUMNS,
      width,
      delimiter: delimiter.charCodeAt(0),
      decimal: decimal.charCodeAt(0),
      lineEnd,
      longestLine: LIMITS.lineBytes,
      listLength: list?.length ?? 0,
      beforeValues,
      betweenValues,
      afterValues,
      rows: 0,
      lines: 0,
    };
  }

  /**
   * @param {number} start where a line starts in `text`
   * @param {number} firstValue where its values go
   * @returns the number of rows and of their lines, where they end, and their labels, each followed by a zero
   */
  scan(start, firstValue) {
    kernels.run('parseLines', writeText, { ...this.#job, at: TEXT + start, values: VALUES + 4 * firstValue });
    return {
      rows: kernels.field(Text.rows),
      lines: kernels.field(Text.lines),
      end: Math.min(kernels.field(Text.at) - TEXT, this.text.length),
      labels: bytes.subarray(LABELS, kernels.field(Text.labels)),
    };
  }
}

/** Copies of what embag_split_json gives. @param {Buffer} text from `textBuffer` @param {number} quoting */
export function splitJson({ length }, quoting) {
  bytes[TEXT + length] = 0;
  const job = { text: TEXT, length, quoting, rest: LABELS, values: VALUES, vectors: VECTORS, longestVector: MAX_DIM };
  kernels.run('splitJson', writeJson, job);
  return {
    quoting: kernels.field(Json.quoting),
    rest: new Uint8Array(buffer.slice(LABELS, kernels.field(Json.rest))),
    values: new Float32Array(buffer.slice(VALUES, kernels.field(Json.values))),
    vectors: new Uint32Array(buffer.slice(VECTORS, kernels.field(Json.vectors))),
  };
}

/** Each column's Figures. @param {Float32Array} values at most a piece's @param {number} dim */
export function summarizeColumns(values, dim) {
  new Float32Array(buffer, VALUES).set(values);
  kernels.run('summarizeColumns', writeSummary, { values: VALUES, rows: values.length / dim, dim, figures: FIGURES });
  return new Float32Array(buffer, FIGURES, dim * Figure.FIGURES).slice();
}

const NO_RUNS = {
  dictionary: LABELS,
  words: 0,
  values: VALUES,
  rowLength: 1,
  firstPlace: 0,
  firstLevel: 0,
  innerLevel: 0,
};

/**
 * Whether the runs fit the buffers, and the kernel took them.
 * @param {string} kernel
 * @param {Uint8Array} runs
 * @param {Partial<typeof NO_RUNS> & { width: number, count: number }} job
 */
function takeRuns(kernel, runs, job) {
  if (runs.length > MAX_TEXT_BYTES || !(job.width < 32)) return false;
  bytes.set(runs, TEXT);
  return !kernels.run(kernel, writeRuns, { ...NO_RUNS, ...job, start: TEXT, end: TEXT + runs.length });
}

/**
 * Whether Parquet's levels are those of whole rows of one length.
 * @param {Uint8Array} runs
 * @param {Parameters<typeof takeRuns>[2]} job
 */
export const areLevelsEven = (runs, job) => takeRuns('checkLevels', runs, job);

/**
 * The entries of a Parquet dictionary that some runs name, valid until the next call. Undefined if they are bad or
 * many.
 * @param {Uint8Array} runs
 * @param {number} width
 * @param {number} count
 * @param {Float32Array} dictionary
 */
export function lookUpRuns(runs, width, count, dictionary) {
  if (dictionary.byteLength > MAX_TEXT_BYTES || 2 * count > MAX_TEXT_BYTES) return undefined;
  new Float32Array(buffer, LABELS).set(dictionary);
  const isTaken = takeRuns('lookUpRuns', runs, { width, count, words: dictionary.length });
  return isTaken ? new Float32Array(buffer, VALUES, count) : undefined;
}
