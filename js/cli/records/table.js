// Makes a table of the records that a reader has parsed, after the checks that need every row.
import { Figure } from '../../../generated/cli.js';
import { entriesOfList, LabelWriter } from '../convert/labels.js';
import { writeAt } from '../disk.js';
import { sourceTensor } from '../formats/source.js';
import { ask, badInput } from '../terminal.js';
import { summarizeColumns } from '../work/kernels.js';
import { asFloats, piecesOf, readPiece } from '../work/pieces.js';
import { most } from './cells.js';
import { oddOnesOut } from './choose.js';
import { describeColumns, showColumn, showColumns, stemOf } from './columns.js';
import { numberingOf, rowNumberOf } from './labels.js';

/** @import { ReadOptions, SourceTensor } from '../formats/source.js' */
/** @import { Choice } from './choose.js' */
/** @import { Column } from './columns.js' */
/** @import { Piece, Place } from '../work/pieces.js' */
/** @import { Workspace } from '../workspace.js' */

/**
 * Rows of float32 on a scratch file, and the cells of the choice's key.
 * @typedef {object} ParsedRows
 * @property {number} rows
 * @property {Place} place
 * @property {LabelWriter} [keys] the cells of the chosen key
 * @property {LabelWriter} [labels] from outside the records, if their key only shows the order
 */

/** In fewer rows, a column of values may well be whole or large by chance. */
const MIN_ROWS = 4;
/** The first principal component is seldom this many times the second. */
const GAP = 8;
/** So many words over no more rows than a vector has values are likelier to be labels than features. */
const [MANY_WORDS, LARGEST_USUAL_DIM] = [10, 8192];

/** @param {Piece} piece */
export const summarizePiece = (piece) => summarizeColumns(asFloats(readPiece(piece), 'F32'), piece.dim);

/** Each column's figures, which src/cli/cli.h describes. @param {Piece[]} pieces @param {Workspace} workspace */
async function summarize(pieces, { pool }) {
  const columns = Array.from({ length: pieces[0].dim }, () => ({
    least: Infinity,
    greatest: -Infinity,
    size: 0,
    fraction: 0,
  }));
  for await (const figures of pool.map(import.meta.url, summarizePiece, pieces)) {
    for (const [i, column] of columns.entries()) {
      const at = i * Figure.FIGURES;
      column.least = Math.min(column.least, figures[at + Figure.LEAST]);
      column.greatest = Math.max(column.greatest, figures[at + Figure.GREATEST]);
      column.size += figures[at + Figure.SIZE];
      column.fraction = Math.max(column.fraction, figures[at + Figure.FRACTION]);
    }
  }
  return columns;
}

/** The size from which a few columns dwarf all the others, or Infinity. @param {number[]} sizes */
function findDwarfingSize(sizes) {
  const sorted = sizes.filter((size) => size > 0).sort((a, b) => b - a);
  return sorted.findLast((size, i) => 3 * (i + 1) <= sorted.length && size > GAP * sorted[i + 1]) ?? Infinity;
}

/**
 * Asks about columns that stand out from the rest, as years, prices and ids do.
 * @param {Choice} choice
 * @param {Awaited<ReturnType<typeof summarize>>} figures
 * @param {number} rows
 */
function checkNoneStandsOut({ vector, settled }, figures, rows) {
  const isList = vector[0].list !== undefined;
  const columns = isList ? describeColumns([], [], figures.length) : vector;
  const inUse = figures.filter(({ size }) => size > 0);
  const areFractions = most(inUse, ({ fraction }) => fraction > 0);
  const dwarfingSize = findDwarfingSize(figures.map(({ size }) => size));
  const isDwarfed = (/** @type {{ size: number }} */ { size }) => size < dwarfingSize;
  const [start, end] = [figures.findIndex(isDwarfed), figures.findLastIndex(isDwarfed)];
  const reasons = figures.map(({ least, greatest, size, fraction }, i) => {
    const isConstant = least === greatest;
    // A constant 0 or 1 is a dead unit or a bias.
    if (columns[i] === settled || (isConstant && Math.abs(least) <= 1)) return undefined;
    const isLarge = size >= dwarfingSize;
    const isWhole = fraction === 0 && areFractions;
    if (isWhole && (isLarge || (!isConstant && rows >= MIN_ROWS))) return 'has only whole numbers';
    // Transformers have a few very large dimensions, but not with names of their own, and seldom at an end.
    const isSetApart = i < start || i > end || columns[i].name !== undefined;
    return isLarge && isSetApart && !isList && rows >= MIN_ROWS ? 'is far larger than the others' : undefined;
  });
  const reason = reasons.find(Boolean);
  const odd = columns.filter((_, i) => reasons[i]);
  if (reason) throw oddOnesOut(odd, columns, reason);
}

/** @param {string} why */
export const mayBeTransposed = (why) =>
  ask(`${why}, so each column could be a vector. Pass --transpose if it is, or --no-transpose if each row is one`);

/** @param {Choice} choice @param {number} rows */
function checkNotTransposed({ vector }, rows) {
  const areWords = most(vector, (column) => Number(column.name?.length) > 1 && !stemOf(column));
  if (areWords && (vector.length > rows || (vector.length >= MANY_WORDS && rows <= LARGEST_USUAL_DIM))) {
    throw mayBeTransposed(`its rows have no labels, and its columns are named ${showColumns(vector.slice(0, 3))}…`);
  }
}

/**
 * Copies the rows to a scratch file, one after another or each to its own place.
 * @param {Piece[]} pieces
 * @param {Int32Array | undefined} places
 * @param {Workspace} workspace
 */
async function copyRows(pieces, places, workspace) {
  const { fd } = workspace.scratch();
  for (const piece of pieces) {
    const [bytes, rowBytes] = [readPiece(piece), 4 * piece.dim];
    if (!places) writeAt(fd, bytes, piece.firstRow * rowBytes);
    for (let row = 0; places && row < piece.rows; row++) {
      writeAt(fd, bytes.subarray(row * rowBytes, (row + 1) * rowBytes), places[piece.firstRow + row] * rowBytes);
    }
    await workspace.advance();
  }
  return { fd, start: 0 };
}

/**
 * Where each row must move for `--labels` to fit, if the rows have numbers of their own and are not in that order.
 * @param {Column} column
 * @param {LabelWriter} cells all of that column's
 * @param {ReadOptions} options
 */
async function findPlaces(column, cells, { labelOrder }) {
  const rows = cells.count;
  const numbers = new Int32Array(rows);
  let row = 0;
  for await (const entries of entriesOfList(cells.finish())) {
    for (const entry of entries) numbers[row++] = rowNumberOf(entry, rows + 1);
    if (row > rows) return undefined;
  }
  // A service counts from 0 again in each reply.
  const isNext = (/** @type {number} */ number, /** @type {number} */ i) =>
    number === numbers[i - 1] + 1 || (number === numbers[0] && number === 0) || (i === 0 && number === 1);
  if (numbers.includes(-1) || numbers.every(isNext)) return undefined;
  const numbering = numberingOf(numbers, rows);
  if (numbering && labelOrder === 'number') return numbers.map((number) => number - numbering.base);
  const problem = `its rows are not in the order of their numbers in column ${showColumn(column)}`;
  const ifInOrder = 'If the labels are in the order of the file, pass --label-order file';
  if (numbering)
    throw ask(`${problem}. ${ifInOrder}. If they are in the order of those numbers, pass --label-order number`);
  // Other numbers that repeat are classes or ids.
  if (column.name !== 'index' || !numbers.includes(0)) return undefined;
  throw ask(`${problem}, which repeat or have gaps. ${ifInOrder}. If not, sort the rows as the labels are`);
}

/** @param {Choice} choice @param {boolean} hasLabels */
function describeChoice({ vector, key, leftOut }, hasLabels) {
  const [first, last] = [vector[0], vector[vector.length - 1]].map(showColumn);
  const values = vector.length > 1 ? `${vector.length} columns, ${first} to ${last},` : `column ${first}`;
  const labels = key && hasLabels ? ` and column ${showColumn(key)} as the labels` : '';
  return `took ${values} as the vectors${labels}, and left out ${showColumns(leftOut)}`;
}

/**
 * @param {string} name
 * @param {Choice} choice
 * @param {ParsedRows} parsed
 * @param {ReadOptions} options
 * @param {Workspace} workspace
 * @param {boolean} [mayHideIds] whether the rows are bare lists, which may be those of a frame, ids and all
 * @returns {Promise<SourceTensor>}
 */
export async function tableOfRecords(name, choice, parsed, options, workspace, mayHideIds) {
  const { rows, place, keys } = parsed;
  if (rows === 0) throw badInput('it has no rows');
  const { vector, dim, key, role, isByDefault, leftOut } = choice;
  const areKeysLabels = role === 'labels' || (role === 'index' && !keys?.onlyCount);
  const labels = areKeysLabels ? keys : parsed.labels;
  if (leftOut.length > 0) workspace.notes.push(describeChoice(choice, areKeysLabels));
  const tensor = sourceTensor(name, 'F32', [rows, dim], () => place);
  const pieces = [...piecesOf(tensor, place)];

  if (options.transpose) {
    const names = vector[0].name === undefined || vector[0].list ? undefined : vector.map(({ name = '' }) => name);
    // Rows in order are the columns of an array in Fortran's order.
    const columns = { ...(await copyRows(pieces, undefined, workspace)), isFortran: true };
    return {
      ...sourceTensor(name, 'F32', [dim, rows], () => columns),
      labels: names && LabelWriter.of(names, workspace).finish(),
    };
  }
  const isOnlyValues = isByDefault && !labels && leftOut.length === 0;
  if (isOnlyValues && options.transpose === undefined) checkNotTransposed(choice, rows);
  if (isByDefault || mayHideIds) checkNoneStandsOut(choice, await summarize(pieces, workspace), rows);
  const mayBeShuffled = role === 'order' && key && keys && !keys.onlyCount;
  const places = mayBeShuffled && (await findPlaces(key, keys, options));
  const ordered = places ? await copyRows(pieces, places, workspace) : place;
  return { ...tensor, locate: () => ordered, labels: labels?.finish() };
}
