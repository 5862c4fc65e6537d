// Inputs of ids that are given as { labels } or { ids }: which table the labels belong to, and padding.
import { allocate, checkChoice, checkOptions, isRecord } from '../../arguments.js';
import { EmbagError, mustBe } from '../../errors.js';
import { idsOf, readIdsOfCall } from '../../tables/keys.js';
import { storeOf } from '../../tables/table.js';
import { showBatch } from '../operators.js';
import { isLists, readValues } from './values.js';

/** @import { Table } from '../../types/index.js' */
/** @import { Node } from './node.js' */
/** @import { Graph } from './read.js' */

/** @typedef {{ table: Table, tableTitle: string }} NamedTable */

const PROPERTIES = ['labels', 'ids', 'missing', 'table', 'pad'];
const SIDES = ['left', 'right'];
const ARRANGING = ['reshape', 'expand', 'permute', 'slice', 'unfold', 'select', 'take'];

/** The operands whose values a node passes on unchanged. @param {Node} node */
function passedOn({ op, inputs }) {
  if (op === 'concat') return inputs;
  if (op === 'where') return inputs.slice(1);
  return ARRANGING.includes(op) ? inputs.slice(0, 1) : [];
}

/** The tables in which a graph looks up an input's own values. @param {Node} input @param {Node[]} nodes @returns {NamedTable[]} */
function findTables(input, nodes) {
  const holders = new Set([input]);
  const found = new Map();
  for (const node of nodes) {
    const { table, tableTitle } = node;
    if (table && holders.has(node.inputs[0])) found.set(table, { table, tableTitle });
    else if (passedOn(node).some((operand) => holders.has(operand))) holders.add(node);
  }
  return [...found.values()];
}

/** @param {NamedTable[]} tables @param {string} problem */
function unclear(tables, problem) {
  const titles = tables.map(({ tableTitle }) => tableTitle).join(' and ');
  const where = titles ? `in ${titles}, ${problem}` : 'in no table, or changes it first';
  return new EmbagError(
    'EMBAG_NAME',
    `the graph looks it up ${where}. Give the name of the one that is meant as table`,
  );
}

/** The store whose labels serve all these tables. One without labels, such as one of biases, need only have as many rows. @param {NamedTable[]} tables */
function labelledStore(tables) {
  const stores = tables.map(({ table, tableTitle }) => storeOf(table, tableTitle));
  const [first, ...others] = stores.filter(({ labels }) => labels);
  if (!first) throw unclear(tables, 'where there are no labels');
  const haveSameLabels = others.every(({ labels }) => {
    return labels?.checksum !== undefined && labels.checksum === first.labels?.checksum;
  });
  if (haveSameLabels && stores.every(({ rows }) => rows === first.rows)) return first;
  throw unclear(tables, 'whose labels may differ');
}

/** @param {NamedTable[]} tables */
function paddingId(tables) {
  const ids = tables.map(({ table }) => table.paddingIndex).filter((id) => id !== undefined);
  if (ids.some((id) => id !== ids[0])) throw unclear(tables, 'whose padding ids differ');
  return ids[0] ?? 0;
}

/** @param {unknown} side @param {unknown} lists @param {Node} input */
function checkPadding(side, lists, { list, shape }) {
  checkChoice(side, SIDES, 'pad');
  if (list === undefined && shape.length !== 1)
    throw mustBe('pad', `left out, since the input is ${showBatch(shape)} and not a list for each sample`, side);
  if (!isLists(lists)) throw mustBe('what is padded', 'a list for each sample, such as [history]', lists);
}

/** @param {unknown} lists @param {number} length @param {unknown} side @param {number} id */
function padded(lists, length, side, id) {
  const { data, lengths = new Int32Array() } = readValues(lists, 'int64', undefined, 'ids');
  const long = lengths.findIndex((count) => count > length);
  if (long >= 0) {
    const problem = `sample ${long} has ${lengths[long]} ids, and the input has room for ${length}. Cut its list first`;
    throw new EmbagError('EMBAG_LIMIT', problem);
  }
  const size = lengths.length * length;
  /** @type {any} */
  const filled =
    data instanceof BigInt64Array
      ? allocate(BigInt64Array, size).fill(BigInt(id))
      : allocate(Int32Array, size).fill(id);
  let start = 0;
  for (const [sample, count] of lengths.entries()) {
    filled.set(data.subarray(start, start + count), sample * length + (side === 'left' ? length - count : 0));
    start += count;
  }
  return filled;
}

/** Gives a function that turns what a request has for an input of ids into plain ids. @param {Graph} graph */
export function idsReader({ nodes, holdings }) {
  /**
   * @param {unknown} given
   * @param {Node} input
   * @param {boolean} isAlone false if another array, such as one of weights, relies on the ids' positions
   * @returns {unknown}
   */
  return (given, input, isAlone) => {
    if (!isRecord(given)) return given;
    const { labels, ids, missing, table, pad } = checkOptions(given, PROPERTIES, 'it');
    if ((labels === undefined) === (ids === undefined) || (ids !== undefined && missing !== undefined)) {
      throw new EmbagError('EMBAG_OPTION', 'it must have either labels, which may come with missing, or ids');
    }
    if (pad !== undefined) checkPadding(pad, labels ?? ids, input);
    const hasAnyLength = input.list !== undefined;
    const maySkip = isAlone && (hasAnyLength || pad !== undefined) && isLists(labels);
    if (missing === 'skip' && !maySkip) {
      throw new EmbagError(
        'EMBAG_OPTION',
        "missing: 'skip' would drop a sample or shift values. It needs a list for each sample, no weights, and pad " +
          'if the input has a fixed length. Give an id as missing, or leave unknown labels out first',
      );
    }
    input.tables ??= findTables(input, nodes);
    const tables = table === undefined ? input.tables : [holdings.table(table, 'table')];
    let found = ids;
    if (labels !== undefined) {
      const lookup = readIdsOfCall(labels, { missing });
      lookup.maySkip = maySkip;
      found = idsOf(lookup, labelledStore(tables));
    }
    return pad === undefined || hasAnyLength ? found : padded(found, input.shape[0], pad, paddingId(tables));
  };
}
