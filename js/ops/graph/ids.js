// Inputs of ids that are given as { labels } or { ids }: which table the labels belong to, and padding.
import { allocate, checkChoice, checkOptions, isRecord } from '../../arguments.js';
import { EmbagError, mustBe } from '../../errors.js';
import { idsOf, readIdsOfCall } from '../../tables/ids.js';
import { storeOf } from '../../tables/table.js';
import { showBatch } from '../operators.js';
import { withAncestors } from './node.js';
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

/**
 * The tables in which a graph looks up an input's own values, and whether another input has a value for each of those.
 * @param {Node} input
 * @param {Pick<Graph, 'inputs' | 'nodes'>} graph
 * @returns {{ tables: NamedTable[], hasPartner: boolean }}
 */
function findUses(input, { inputs, nodes }) {
  const holders = new Set([input]);
  const lookups = [];
  for (const node of nodes) {
    if (node.table && holders.has(node.inputs[0])) lookups.push(node);
    else if (passedOn(node).some((operand) => holders.has(operand))) holders.add(node);
  }
  const behindWeights = withAncestors(lookups.flatMap((lookup) => lookup.inputs.slice(1)));
  const isPartner = (/** @type {Node} */ other) =>
    behindWeights.has(other) || (input.list !== undefined && other.list === input.list);
  return {
    tables: [...new Map(lookups.map(({ table, tableTitle }) => [table, { table, tableTitle }])).values()],
    hasPartner: inputs.some((other) => other !== input && isPartner(other)),
  };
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
export function idsReader(graph) {
  /**
   * @param {unknown} given
   * @param {Node} input
   * @param {boolean} isWhole false for the `values` of a jagged input, which its lengths divide
   * @returns {unknown}
   */
  return (given, input, isWhole) => {
    if (!isRecord(given)) return given;
    const { labels, ids, missing, table, pad } = checkOptions(given, PROPERTIES, 'it');
    if ((labels === undefined) === (ids === undefined) || (ids !== undefined && missing !== undefined)) {
      throw new EmbagError('EMBAG_OPTION', 'it must have either labels, which may come with missing, or ids');
    }
    if (pad !== undefined) checkPadding(pad, labels ?? ids, input);
    input.uses ??= findUses(input, graph);
    const hasAnyLength = input.list !== undefined;
    const maySkip = isWhole && !input.uses.hasPartner && (hasAnyLength || pad !== undefined) && isLists(labels);
    if (missing === 'skip' && !maySkip) {
      throw new EmbagError(
        'EMBAG_OPTION',
        "missing: 'skip' would drop a sample or shift values. It needs a list for each sample, no weights, and pad " +
          'if the input has a fixed length. Give an id as missing, or leave unknown labels out first',
      );
    }
    const tables = table === undefined ? input.uses.tables : [graph.holdings.table(table, 'table')];
    let found = ids;
    if (labels !== undefined) {
      const lookup = readIdsOfCall(labels, { missing });
      lookup.maySkip = maySkip;
      found = idsOf(lookup, labelledStore(tables));
    }
    return pad === undefined || hasAnyLength ? found : padded(found, input.shape[0], pad, paddingId(tables));
  };
}
