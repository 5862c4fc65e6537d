// Inputs of ids that are given as { labels } or { ids }: which table the labels belong to, and padding.
import { allocate, checkChoice, checkOptions, isRecord } from '../../arguments.js';
import { EmbagError, mustBe } from '../../errors.js';
import { isNested } from '../../tables/inputs.js';
import { storeOf } from '../../tables/table.js';
import { showBatch } from '../operators.js';
import { readValues } from './values.js';

/** @import { Table } from '../../types/index.js' */
/** @import { Node } from './node.js' */
/** @import { Graph } from './read.js' */

/** @typedef {{ table: Table, tableTitle: string }} Lookup */

const FIELDS = ['labels', 'ids', 'missing', 'table', 'pad'];
const SIDES = ['left', 'right'];

/** @param {Node} node */
const firstOperand = ({ inputs }) => inputs.slice(0, 1);

/** The operands whose values each of these nodes passes on unchanged. @type {Record<string, (node: Node) => Node[]>} */
const PASSES_ON = {
  ...Object.fromEntries('reshape expand permute slice unfold select take'.split(' ').map((op) => [op, firstOperand])),
  concat: ({ inputs }) => inputs,
  where: ({ inputs }) => inputs.slice(1),
};

/** The tables in which a graph looks up an input's own values. @param {Node} input @param {Node[]} nodes @returns {Lookup[]} */
function findLookups(input, nodes) {
  const holders = new Set([input]);
  const lookups = new Map();
  for (const node of nodes) {
    const { op, table, tableTitle } = node;
    if (table && holders.has(node.inputs[0])) lookups.set(table, { table, tableTitle });
    else if (PASSES_ON[op]?.(node).some((operand) => holders.has(operand))) holders.add(node);
  }
  return [...lookups.values()];
}

/** @param {Lookup[]} lookups @param {string} problem */
function unclear(lookups, problem) {
  const titles = lookups.map(({ tableTitle }) => tableTitle).join(' and ');
  const where = titles ? `in ${titles}, ${problem}` : 'in no table, or changes it first';
  return new EmbagError('EMBAG_NAME', `the graph looks it up ${where}. Name the table that is meant, as \`table\``);
}

/** @param {Lookup} lookup */
const labelsOf = ({ table, tableTitle }) => storeOf(table, tableTitle).labels;

/** The table whose labels serve all of these. One without labels, such as one of biases, need only have as many rows. @param {Lookup[]} lookups */
function labelledTable(lookups) {
  const first = lookups.find(labelsOf);
  if (!first) throw unclear(lookups, 'where there are no labels');
  /** @param {Lookup} other */
  function isAlike(other) {
    if (other === first || !labelsOf(other)) return other.table.rows === first?.table.rows;
    const checksum = labelsOf(other)?.checksum;
    return checksum !== undefined && checksum === labelsOf(/** @type {Lookup} */ (first))?.checksum;
  }
  if (!lookups.every(isAlike)) throw unclear(lookups, 'whose labels may differ');
  return first.table;
}

/** @param {Lookup[]} lookups */
function paddingId(lookups) {
  const [id = 0, ...others] = lookups.flatMap(({ table }) => table.paddingIndex ?? []);
  if (others.some((other) => other !== id)) throw unclear(lookups, 'whose padding ids differ');
  return id;
}

/** @param {readonly unknown[]} lists @param {number} length @param {unknown} side @param {number} id */
function padded(lists, length, side, id) {
  const { data, lengths = [] } = readValues(lists, 'int64', undefined, 'ids');
  const long = lengths.findIndex((count) => count > length);
  if (long >= 0) {
    const problem = `sample ${long} has ${lengths[long]} ids, and the input has room for ${length}. Cut its list first`;
    throw new EmbagError('EMBAG_LIMIT', problem);
  }
  const isWide = data instanceof BigInt64Array;
  /** @type {any} */
  const filled = allocate(/** @type {any} */ (isWide ? BigInt64Array : Int32Array), lengths.length * length);
  filled.fill(isWide ? BigInt(id) : id);
  let start = 0;
  for (const [sample, count] of lengths.entries()) {
    filled.set(data.subarray(start, start + count), sample * length + (side === 'left' ? length - count : 0));
    start += count;
  }
  return filled;
}

/**
 * Gives a function that turns what a request has for an input of ids into plain ids. Its `isAlone` is false if other
 * arrays run beside the ids, which must then keep their places.
 * @param {Graph} graph
 */
export function idsReader({ nodes, holdings }) {
  /** @param {Record<string, any>} given @param {Node} input @param {boolean} isAlone */
  function read(given, input, isAlone) {
    const { labels, ids, missing, table, pad } = checkOptions(given, FIELDS, 'it');
    if ((labels === undefined) === (ids === undefined) || (ids !== undefined && missing !== undefined)) {
      throw new EmbagError('EMBAG_OPTION', 'it must have either labels, which may come with missing, or ids');
    }
    const lists = labels ?? ids;
    const hasAnyLength = input.list !== undefined;
    if (pad !== undefined) {
      checkChoice(pad, SIDES, 'pad');
      if (!hasAnyLength && input.shape.length !== 1)
        throw mustBe(
          'pad',
          `left out, since the input is ${showBatch(input.shape)} and not a list for each sample`,
          pad,
        );
      if (!isNested(lists) && !(Array.isArray(lists) && lists.length === 0))
        throw mustBe(labels ? 'labels' : 'ids', 'a list for each sample, such as [history], to be padded', lists);
    }
    const mayShorten = isAlone && (pad !== undefined || (hasAnyLength && (isNested(lists) || lists?.length === 0)));
    if (missing === 'skip' && !mayShorten) {
      const remedy = 'Give an id as missing, or leave unknown labels out first';
      const where = 'It needs a list for each sample, with no weights, and pad if the input has a fixed length';
      throw new EmbagError('EMBAG_OPTION', `missing: "skip" would drop a sample or shift values. ${where}. ${remedy}`);
    }
    input.lookups ??= findLookups(input, nodes);
    const lookups = table === undefined ? input.lookups : [holdings.table(table, 'it')];
    const found = ids ?? labelledTable(lookups).idsOf(labels, { missing });
    return pad === undefined || hasAnyLength ? found : padded(found, input.shape[0], pad, paddingId(lookups));
  }
  return (/** @type {unknown} */ value, /** @type {Node} */ input, /** @type {boolean} */ isAlone) =>
    isRecord(value) ? read(value, input, isAlone) : value;
}
