// The two passes over an input's tensors: one that only measures, and one that writes the output.
import { writeAt } from '../disk.js';
import { PIECE_BYTES, piecesOf } from '../work/pieces.js';
import { isWorthSearching, queriesFor, RecallMeter } from './recall.js';
import { WIDTHS } from './widths.js';

/** @import { layOutTables } from '../../files/save.js' */
/** @import { SourceTensor } from '../formats/source.js' */
/** @import { Squares } from '../work/pack.js' */
/** @import { Workspace } from '../workspace.js' */
/** @import { Recall } from './recall.js' */
/** @import { OutputTable } from './select.js' */

/** The relative error: ‖original − unpacked‖ / ‖original‖. @param {Squares} sums */
const errorOf = ({ signal, noise }) => (noise === 0 ? 0 : Math.sqrt(noise / signal));

const noSquares = () => ({ signal: 0, noise: 0 });

/** @param {Squares} total @param {Squares} part */
function add(total, { signal, noise }) {
  total.signal += signal;
  total.noise += noise;
}

/**
 * Makes the tensors ready to read, and begins a step over them.
 * @param {string} step
 * @param {SourceTensor[]} tensors
 * @param {Workspace} workspace
 */
async function begin(step, tensors, { pool, progress }) {
  const total = tensors.reduce((sum, { byteLength }) => sum + byteLength, 0);
  pool.prepare(total / PIECE_BYTES);
  const places = [];
  for (const tensor of tensors) places.push(await tensor.locate());
  progress.start(step, total);
  return places;
}

/**
 * Each table's error at each of WIDTHS.
 * @param {OutputTable[]} tables
 * @param {boolean} leastError
 * @param {Workspace} workspace
 */
export async function measureErrors(tables, leastError, workspace) {
  const places = await begin(
    'measuring',
    tables.map(({ tensor }) => tensor),
    workspace,
  );
  function* tasks() {
    for (const [number, { name, tensor }] of tables.entries()) {
      for (const piece of piecesOf(tensor, places[number])) yield { piece, name, number, leastError, widths: WIDTHS };
    }
  }
  const totals = tables.map(() => WIDTHS.map(noSquares));
  for await (const { number, length, sums } of workspace.pool.map('measurePiece', tasks())) {
    for (const [i, part] of sums.entries()) add(totals[number][i], part);
    workspace.progress.advance(length);
  }
  return totals.map((sums) => sums.map(errorOf));
}

/**
 * Writes the file, and returns the error and the recall of each table.
 * @param {number} fd
 * @param {ReturnType<typeof layOutTables<OutputTable, SourceTensor>>} layout
 * @param {{ leastError: boolean, measuresRecall: boolean }} settings
 * @param {Workspace} workspace
 */
export async function writeTensors(fd, { header, tensors }, { leastError, measuresRecall }, workspace) {
  writeAt(fd, header, 0);
  /** @type {{ tensor: SourceTensor, start: number, table?: OutputTable }[]} */
  const parts = [];
  for (const { part, owner, start } of tensors) {
    if (part === 'mapping') writeAt(fd, /** @type {Int32Array} */ (owner.mapping), start);
    else if (part === 'rows') parts.push({ tensor: owner.tensor, start, table: owner });
    else if (part === 'tensor') parts.push({ tensor: owner, start });
    else if (part === 'field') writeAt(fd, owner(), start);
    else if (owner.labels) writeAt(fd, owner.labels.parts[part], start);
  }

  const places = await begin(
    'packing',
    parts.map(({ tensor }) => tensor),
    workspace,
  );
  const searched = new Set(
    parts.flatMap(({ table }) => (measuresRecall && table && isWorthSearching(table) ? table : [])),
  );
  const queryCount = queriesFor([...searched]);
  /** Only the tables that are being written have one. @type {Map<number, RecallMeter>} */
  const meters = new Map();
  function* tasks() {
    for (const [number, { tensor, start, table }] of parts.entries()) {
      if (table && searched.has(table)) meters.set(number, new RecallMeter(table, places[number], queryCount));
      const queries = meters.get(number)?.queries;
      const packing = table && { name: table.name, bits: table.bits, dim: table.dim, number, leastError, queries };
      for (const piece of piecesOf(tensor, places[number])) yield { piece, fd, start, table: packing };
    }
  }
  const totals = parts.map(noSquares);
  /** @type {(Recall | undefined)[]} */
  const recalls = [];
  for await (const { length, number = -1, sums, lists } of workspace.pool.map('writePiece', tasks())) {
    if (sums) add(totals[number], sums);
    const meter = meters.get(number);
    meter?.add(lists);
    if (meter?.isDone) {
      recalls[number] = meter.recall();
      meters.delete(number);
    }
    workspace.progress.advance(length);
  }
  return new Map(
    parts.map(({ table }, number) => [table, { error: errorOf(totals[number]), recall: recalls[number] }]),
  );
}
