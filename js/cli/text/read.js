// Text of every kind: word2vec, GloVe, fastText, CSV and TSV. Its stretches are parsed on all cores, onto a scratch
// file of float32.
import { isUtf8 } from 'node:buffer';
import { EmbagError, show } from '../../errors.js';
import { batchOf, LabelWriter } from '../convert/labels.js';
import { BLOCK_BYTES, readInto, writeAt } from '../disk.js';
import { sourceOf } from '../formats/source.js';
import { isBlank } from '../records/cells.js';
import { tableOfRecords } from '../records/table.js';
import { badInput } from '../terminal.js';
import { LineScanner } from '../work/kernels.js';
import { findLayout } from './layout.js';
import { isEmptyCell, openQuote, readRecord, readRow } from './records.js';
import { readSample } from './sample.js';
import { decode, inUtf8, SPACE, stretchesOf } from './stretches.js';

/** @import { OpenFile } from '../disk.js' */
/** @import { Reader } from '../formats/source.js' */
/** @import { Layout } from './layout.js' */
/** @import { Run } from '../work/pieces.js' */
/** @import { Workspace } from '../workspace.js' */

/**
 * Whole lines of `fd`. `floatsSize` is the size of the scratch file, shared so that threads can claim room in it.
 * @typedef {{ fd: number, start: number, end: number, floatsFd: number, floatsSize: BigInt64Array }
 *   & Pick<Layout, 'syntax' | 'numberedHeader'>} Stretch
 */

/**
 * Lines count from 0 at the start of the stretch.
 * @typedef {object} Parsed
 * @property {Stretch} stretch
 * @property {number} stop where it stopped: before the end, a quoted field runs on into the next stretch
 * @property {number} lines before `stop`, or before the fault
 * @property {number} rows
 * @property {number} floatsStart
 * @property {ReturnType<typeof batchOf>} labels
 * @property {{ line: number, rowsBefore: number }} [gap] the first line that has only empty fields
 * @property {Pick<EmbagError, 'code' | 'message'>} [fault] what is wrong with the line after those `lines`
 */

/**
 * The line that repeats a header of numbers, or −1. The text is searched only if some row ends as the header does.
 * @param {Stretch} stretch
 * @param {Buffer} text
 * @param {Float32Array} values
 * @param {number} dim
 */
function findRepeatedHeader({ numberedHeader, syntax }, text, values, dim) {
  for (let at = dim - 1; numberedHeader && at < values.length; at += dim) {
    if (values[at] !== numberedHeader.lastName) continue;
    const lines = text.toString().split(String.fromCharCode(syntax.lineEnd));
    return lines.findIndex((line) => line.trim() === numberedHeader.text);
  }
  return -1;
}

/** @param {Stretch} stretch @returns {Parsed} */
export function parseLines(stretch) {
  const { syntax } = stretch;
  const dim = syntax.list?.length ?? syntax.width - syntax.others.length;
  const scanner = new LineScanner(stretch.end - stretch.start, syntax);
  const { text, values } = scanner;
  readInto(stretch.fd, text, stretch.start);
  /** @type {string[]} */
  const labels = [];
  let [at, lines, rows] = [0, 0, 0];
  let gap;
  let fault;
  try {
    for (let isFast = true; at < text.length; ) {
      if (isFast) {
        const plain = scanner.scan(at, dim * rows);
        // Going on record by record finds the line of a label that is not UTF-8.
        if (!isUtf8(plain.labels)) {
          isFast = false;
        } else if (plain.rows > 0) {
          for (const label of decode(plain.labels).split('\0').slice(0, -1)) labels.push(label);
          [at, lines, rows] = [plain.end, lines + plain.lines, rows + plain.rows];
          if (at === text.length) break;
        }
      }
      const record = readRecord(text, at, syntax);
      if (!record) break;
      if (!record.fields.every(isBlank)) labels.push(readRow(record, syntax, values, dim * rows++));
      else if (record.fields.length > 1 || isEmptyCell(record)) gap ??= { line: lines, rowsBefore: rows };
      at = record.end;
      lines += record.lines;
    }
    const repeated = findRepeatedHeader(stretch, text.subarray(0, at), values.subarray(0, dim * rows), dim);
    if (repeated >= 0) {
      lines = repeated;
      const advice = 'Delete it or, if it is a row of values, skip the header with --skip-lines and --no-header';
      throw badInput(`it repeats the header, as where files were joined. ${advice}`);
    }
  } catch (error) {
    if (!(error instanceof EmbagError)) throw error;
    fault = { code: error.code, message: error.message };
  }

  const floatsStart = Number(Atomics.add(stretch.floatsSize, 0, BigInt(4 * dim * rows)));
  writeAt(stretch.floatsFd, values.subarray(0, dim * rows), floatsStart);
  return { stretch, stop: stretch.start + at, lines, rows, floatsStart, labels: batchOf(labels), gap, fault };
}

/**
 * The end of a line that is likely to end a record too.
 * @param {Buffer} bytes
 * @param {number} lineEnd
 * @param {boolean} isWrapped
 */
function findRecordEnd(bytes, lineEnd, isWrapped) {
  let at = bytes.indexOf(lineEnd);
  // NumPy wraps a list over many lines, and indents all but the first.
  while (isWrapped && at >= 0 && bytes[at + 1] === SPACE) at = bytes.indexOf(lineEnd, at + 1);
  return at;
}

/** @param {number} line @param {Pick<EmbagError, 'code' | 'message'>} error */
const onLine = (line, { code, message }) => new EmbagError(code, `line ${line}: ${message}`);

/**
 * The parsed stretches in order, each with the number of its first line.
 * @param {OpenFile} file
 * @param {Layout} layout
 * @param {OpenFile} floats
 * @param {Workspace} workspace
 * @returns {AsyncGenerator<Parsed & { line: number }>}
 */
async function* parseAll(file, { syntax, first, numberedHeader }, floats, { pool, progress }) {
  const common = {
    fd: file.fd,
    syntax,
    numberedHeader,
    floatsFd: floats.fd,
    floatsSize: new BigInt64Array(new SharedArrayBuffer(8)),
  };
  const isWrapped = syntax.list !== undefined && /^\S.*[\r\n] /s.test(first.text);
  function* stretches() {
    for (const bounds of stretchesOf(file, first.start, (bytes) => findRecordEnd(bytes, syntax.lineEnd, isWrapped)))
      yield { ...common, ...bounds };
  }
  let { start, line } = first;
  progress.start('reading', file.size);
  for await (let parsed of pool.map(import.meta.url, parseLines, stretches())) {
    // A stretch that was cut inside a quoted field is parsed again from the start of that record.
    if (parsed.stretch.start !== start) parsed = parseLines({ ...parsed.stretch, start });
    if (parsed.fault) throw onLine(line + parsed.lines, parsed.fault);
    yield { ...parsed, line };
    progress.advance(parsed.stop - start);
    start = parsed.stop;
    line += parsed.lines;
  }
  if (start < file.size) throw onLine(line, openQuote());
}

/** @type {Reader} */
export async function readText(input, name, options, workspace) {
  workspace.pool.prepare(input.size / BLOCK_BYTES);
  const file = await inUtf8(input, options.encoding, workspace);
  const layout = findLayout(readSample(file, options), options);
  const { choice, declared, syntax, titles, doubtedHeader } = layout;
  const { dim } = choice;
  workspace.notes.push(...titles.map(({ line, text }) => `skipped line ${line} as a title: ${show(text)}`));
  if (doubtedHeader) {
    const { line, text } = doubtedHeader;
    workspace.notes.push(
      `took line ${line} as the header: ${show(text.trim())}. If it is a row, it has no vector and was left out`,
    );
  }

  const floats = workspace.scratch();
  const labels = syntax.label < 0 ? undefined : new LabelWriter(workspace);
  /** @type {Run[]} */
  const runs = [];
  let rows = 0;
  let gap;
  for await (const parsed of parseAll(file, layout, floats, workspace)) {
    gap ??= parsed.gap && { line: parsed.line + parsed.gap.line, rowsBefore: rows + parsed.gap.rowsBefore };
    if (parsed.rows === 0) continue;
    labels?.addBatch(parsed.labels);
    runs.push({ start: parsed.floatsStart, length: 4 * dim * parsed.rows, rows: parsed.rows });
    rows += parsed.rows;
    if (!labels && gap && gap.rowsBefore < rows) {
      const message =
        'its fields are all empty. Skipping it would change the ids of the rows below: delete it or fill it in';
      throw onLine(gap.line, { code: 'EMBAG_FORMAT', message });
    }
  }
  if (declared && declared.rows !== rows) {
    const hint = rows < declared.rows ? ', so it may be cut short (truncated)' : '';
    const advice = `If only that count is wrong, pass --skip-lines ${declared.line}`;
    const problem = `its first line declares ${declared.rows} rows, but it has ${rows}${hint}`;
    throw badInput(`${problem}. ${advice}`);
  }

  const place = { fd: floats.fd, start: 0, runs };
  return sourceOf('text', [await tableOfRecords(name, choice, { rows, place, keys: labels }, options, workspace)]);
}
