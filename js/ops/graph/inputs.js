// One input of a request: floats, ids or bools, flat or nested, or ids that are given by their labels.
import { Type } from '../../../generated/bridge.js';
import { allocate, checkChoice, checkOptions, isRecord, typedArrayName } from '../../arguments.js';
import { EmbagError, mustBe } from '../../errors.js';
import { elementOf, floats, input, integers, isNested, nested } from '../../tables/arrays.js';
import { idsOf, readIdsOfCall } from '../../tables/ids.js';
import { storeOf } from '../../tables/table.js';
import { showBatch } from '../operators.js';
import { countOf, isList } from '../tensors.js';
import { withAncestors } from './ir.js';

/** @import { Input } from '../../tables/arrays.js' */
/** @import { Table } from '../../types/index.js' */
/** @import { Node } from './ir.js' */
/** @import { Graph } from './read.js' */

/**
 * Whether it has a list for each sample, of which there may be none.
 * @param {unknown} value
 * @returns {value is readonly unknown[]}
 */
export const isLists = (value) => isNested(value) || (Array.isArray(value) && value.length === 0);

/**
 * The innermost lists of nested arrays, which must have the shape, and what each is called.
 * @param {readonly unknown[]} samples
 * @param {number[]} shape
 * @param {string} subject
 */
function innermostLists(samples, shape, subject) {
  /** As in `x[2][0]`, for the list of that number among all at that depth. @param {number} depth */
  const namer = (depth) => (/** @type {number} */ list) => {
    const sizes = [samples.length, ...shape.slice(0, depth)];
    const indices = sizes.map((size, axis) => Math.floor(list / countOf(sizes.slice(axis + 1))) % size);
    return `${subject}[${indices.join('][')}]`;
  };
  let lists = samples;
  for (const [depth, size] of shape.entries()) {
    const wrong = lists.findIndex((list) => !isList(list) || list.length !== size);
    if (wrong >= 0) throw mustBe(namer(depth)(wrong), `a list of ${size}, to fill ${showBatch(shape)}`, lists[wrong]);
    if (depth + 1 < shape.length) lists = lists.flatMap((list) => Array.from(/** @type {unknown[]} */ (list)));
  }
  return { lists, nameList: namer(shape.length - 1) };
}

/**
 * Calls `visit` with each element as the caller passed it.
 * @param {Input} from
 * @param {(value: any, position: number) => void} visit
 */
function forEachGiven({ given, lengths, length }, visit) {
  let position = 0;
  for (const [i, count] of (lengths ?? [length]).entries()) {
    const list = /** @type {ArrayLike<unknown>} */ (lengths ? given[i] : given);
    for (let at = 0; at < count; at++) visit(list[at], position++);
  }
}

/**
 * The error for one element, named as the caller passed it.
 * @param {Input} from
 * @param {number} position
 * @param {string} expected
 * @param {'EMBAG_ID' | 'EMBAG_NOT_FINITE'} [code]
 */
export function wrongElement(from, position, expected, code) {
  const { name, value } = elementOf(from, position);
  return mustBe(name, expected, value, code, { position });
}

/**
 * Reading ids puts a negative number in place of any that is no int32. If there is one, this reads them again as int64.
 * @param {Input} ids
 * @returns {Input}
 */
function withWideIntegers(ids) {
  const areAllInt32 = ids.type === Type.I32 && (ids.data === ids.given || !hasNegative(ids.data));
  if (areAllInt32 || ids.type === Type.I64) return ids;
  const data = allocate(BigInt64Array, ids.length);
  forEachGiven(ids, (value, position) => {
    const isExact = typeof value === 'bigint' ? BigInt.asIntN(64, value) === value : Number.isSafeInteger(value);
    if (!isExact)
      throw wrongElement(ids, position, 'an int64: a BigInt, or an integer that a number holds exactly', 'EMBAG_ID');
    data[position] = BigInt(value);
  });
  return { ...ids, type: Type.I64, data };
}

/** @param {ArrayLike<any>} values */
function hasNegative(values) {
  let bits = 0;
  for (let i = 0; i < values.length; i++) bits |= values[i];
  return bits < 0;
}

/** @param {Input} given @returns {Input} */
function boolsAsFloats(given) {
  const data = allocate(Float32Array, given.length);
  forEachGiven(given, (value, position) => {
    if (![false, true, 0, 1].includes(value)) throw wrongElement(given, position, 'true, false, 1 or 0');
    data[position] = Number(value);
  });
  return { ...given, type: Type.F32, data };
}

/**
 * Reading turns what is no number into NaN. A graph that allows NaN would take that, so it is refused here.
 * @param {Input} values
 */
export function checkNumbers(values) {
  if (values.data === values.given) return;
  forEachGiven(values, (value, position) => {
    if (typeof value !== 'number') throw wrongElement(values, position, 'a number');
  });
}

/**
 * @param {unknown} value
 * @param {'float32' | 'int64' | 'bool'} dtype
 * @param {number[] | undefined} shape of one sample, or nothing for lists of any lengths
 * @param {string} subject
 * @returns {Input}
 */
export function readValues(value, dtype, shape, subject) {
  const isFloat = dtype === 'float32';
  let read;
  if (isNested(value) && shape?.length !== 0) {
    const { lists, nameList } = shape ? innermostLists(value, shape, subject) : { lists: value, nameList: undefined };
    read = nested(isFloat ? Type.F32 : Type.I32, lists, subject, nameList);
  } else if (dtype === 'bool' && typedArrayName(value) === 'Float32Array') {
    read = input(Type.F32, /** @type {Float32Array} */ (value), subject);
  } else {
    read = isFloat ? floats(value, subject) : integers(value, subject);
  }
  if (shape && read.length % countOf(shape)) throw mustBe(subject, `of a length that fills ${showBatch(shape)}`, value);
  if (isFloat) return read;
  return dtype === 'bool' ? boolsAsFloats(read) : withWideIntegers(read);
}

// ---- Inputs of ids that are given as { labels } or { ids }: which table the labels belong to, and padding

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
 * @param {Graph} graph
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

/** The error for an input whose table cannot be told. @param {NamedTable[]} tables @param {string} problem */
function unclear(tables, problem) {
  const titles = tables.map(({ tableTitle }) => tableTitle).join(' and ');
  const where = titles ? `in ${titles}, ${problem}` : 'in no table, or changes it first';
  const advice = 'Give the name of the one that is meant as table';
  return new EmbagError('EMBAG_NAME', `the graph looks it up ${where}. ${advice}`);
}

/**
 * The store whose labels serve all these tables. One without labels, as of biases, need only have as many rows.
 * @param {NamedTable[]} tables
 */
function labelledStore(tables) {
  const stores = tables.map(({ table, tableTitle }) => storeOf(table, tableTitle));
  const [first, ...others] = stores.filter(({ labels }) => labels);
  if (!first) throw unclear(tables, 'where there are no labels');
  const checksum = others.length > 0 ? first.labels?.checksum : undefined;
  const haveSameLabels = others.every(({ labels }) => checksum !== undefined && labels?.checksum === checksum);
  if (haveSameLabels && stores.every(({ rows }) => rows === first.rows)) return first;
  throw unclear(tables, 'whose labels may differ');
}

/** @param {NamedTable[]} tables */
function paddingId(tables) {
  const ids = tables.map(({ table }) => table.paddingIndex).filter((id) => id !== undefined);
  if (ids.some((id) => id !== ids[0])) throw unclear(tables, 'whose padding ids differ');
  return ids[0] ?? 0;
}

/**
 * Checks that the input and its value can be padded.
 * @param {unknown} side
 * @param {unknown} lists
 * @param {Node} input
 */
function checkPadding(side, lists, { list, shape }) {
  checkChoice(side, SIDES, 'pad');
  if (list === undefined && shape.length !== 1)
    throw mustBe('pad', `left out, since the input is ${showBatch(shape)} and not a list for each sample`, side);
  if (!isLists(lists)) throw mustBe('what is padded', 'a list for each sample, such as [history]', lists);
}

/**
 * The lists as one flat array, each filled up to the length with the id.
 * @param {unknown} lists
 * @param {number} length
 * @param {unknown} side
 * @param {number} id
 */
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

/**
 * Turns what a request has for an input of ids into plain ids.
 * @param {unknown} given
 * @param {Node} input
 * @param {Graph} graph
 * @param {boolean} isWhole false for the `values` of a jagged input, which its lengths divide
 * @returns {unknown}
 */
export function toIds(given, input, graph, isWhole = true) {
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
  const tables = table === undefined ? input.uses.tables : [graph.state.table(table, 'table')];
  let found = ids;
  if (labels !== undefined) {
    const lookup = readIdsOfCall(labels, { missing });
    lookup.maySkip = maySkip;
    found = idsOf(lookup, labelledStore(tables));
  }
  return pad === undefined || hasAnyLength ? found : padded(found, input.shape[0], pad, paddingId(tables));
}
