// A request: reading the inputs of `run`, and naming the one at fault if the run fails.
import { Status, Type } from '../../../generated/bridge.js';
import { Kernel, MAX_LIST_VALUES } from '../../../generated/ops.js';
import { Layout } from '../../../generated/tables.js';
import { checkOptions, isRecord } from '../../arguments.js';
import { EmbagError, inContext, mustBe, show, showList, within } from '../../errors.js';
import { BAG_FIELDS, explainBound, numberKeys, readJagged } from '../../models/collection.js';
import { input, integers, isNested, nested } from '../../tables/arrays.js';
import { explainBags } from '../../tables/kernels.js';
import { flatBags, nestedBags } from '../../tables/lookups.js';
import { showBatch } from '../operators.js';
import { checkTensor, countOf, sameEncoding, sameShape, showShape } from '../tensors.js';
import { isLists, readValues, toIds, wrongElement } from './inputs.js';
import { unreshaped, withAncestors } from './ir.js';

/** @import { Bags } from '../../tables/lookups.js' */
/** @import { Input } from '../../tables/arrays.js' */
/** @import { Failure } from '../program.js' */
/** @import { Encoding } from '../tensors.js' */
/** @import { Node } from './ir.js' */
/** @import { Graph } from './read.js' */

/**
 * Where one of a request's lists comes from. If the bags are those of several `keys`, `key` is its number among them.
 * @typedef {{ bags: Bags, key: number, subject: string, listSubject?: string, keys?: readonly string[] }} Source
 */
/**
 * `counts` is the number of samples of each array.
 * @typedef {{ samples: number, arrays: Input[], counts: number[], sources: Source[] }} Request
 */

const KEY_FIELDS = ['values', 'lengths', 'weights'];

/** @param {Encoding} encoding */
const showEncoding = ({ dtype, scale, zeroPoint }) => `${dtype} with scale ${scale} and zeroPoint ${zeroPoint}`;

/**
 * A quantized input, which must be encoded as it was declared.
 * @param {unknown} value
 * @param {Node} declared
 * @param {Encoding} encoding
 */
function readCodes(value, { shape, subject }, encoding) {
  const tensor = checkTensor(value, subject);
  if (tensor.shape.length === 0 || !sameShape(tensor.shape.slice(1), shape)) {
    const problem = `must have the shape ${showBatch(shape)}, got ${showShape(tensor.shape)}`;
    throw new EmbagError('EMBAG_ARGUMENT', `${subject} ${problem}`);
  }
  if (!sameEncoding(tensor.encoding, encoding)) {
    const problem = `must be ${showEncoding(encoding)}, got ${showEncoding(tensor.encoding)}`;
    throw new EmbagError('EMBAG_ARGUMENT', `${subject} ${problem}`);
  }
  return input(encoding.dtype === 'qint8' ? Type.I8 : Type.U8, tensor.data, subject);
}

/**
 * The bags of one key of an object.
 * @param {unknown} given
 * @param {Node} key
 * @param {Graph} graph
 */
function readKey(given, key, graph) {
  let value = given;
  if (isRecord(given) && ('labels' in given || 'ids' in given)) {
    const ids = toIds(given, key, graph);
    value = isLists(ids) ? ids : { values: ids };
  }
  if (isLists(value)) return nestedBags(nested(Type.I32, value, 'ids'), undefined);
  if (!isRecord(value)) throw mustBe('it', 'a list of ids for each sample, or { values } with one id for each', value);
  const { values, lengths, weights } = checkOptions(value, KEY_FIELDS, 'it');
  const bags = flatBags(integers(toIds(values, key, graph, false), 'values'), undefined, lengths, weights, false);
  if (lengths === undefined) [bags.layout, bags.batch] = [Layout.ONE_ID_EACH, bags.ids.length];
  return bags;
}

/**
 * Fills in the source of each key.
 * @param {unknown} value
 * @param {Node} declared
 * @param {Source[]} sources
 * @param {Graph} graph
 */
function readKeys(value, declared, sources, graph) {
  // An error is put in the context of the key that is being read, or else of the input.
  let { subject } = declared;
  try {
    if (!isRecord(value))
      throw mustBe('it', `an object with ${showList(declared.form.keys)}, or { keys, values, lengths }`, value);
    const { keys: listed, values } = value;
    const isJoined = Array.isArray(listed) && !isNested(listed);
    const plain = isJoined && isRecord(values) ? { ...value, values: toIds(values, declared, graph, false) } : value;
    const joined = isJoined ? readJagged(/** @type {any} */ (plain), BAG_FIELDS, 'run') : undefined;
    // Requests nearly always list the same keys.
    if (joined && !(declared.lastKeys && sameShape(declared.lastKeys, joined.keys))) {
      [declared.numbers, declared.lastKeys] = [numberKeys(joined.keys), joined.keys];
    }
    for (const [name, node] of declared.keys) {
      const key = joined ? declared.numbers.get(name) : 0;
      if (key === undefined || !(joined || Object.hasOwn(value, name))) {
        const given = showList(joined?.keys ?? Object.keys(value));
        throw new EmbagError('EMBAG_NAME', `it must have the key ${show(name)}, got ${given}`);
      }
      subject = node.subject;
      const bags = joined?.bags ?? readKey(value[name], node, graph);
      sources[node.list] = { bags, key, subject, keys: joined?.keys };
      subject = declared.subject;
    }
  } catch (error) {
    throw error instanceof EmbagError ? inContext(subject, error) : error;
  }
}

/**
 * The bags that an input of offsets or lengths makes of its lists. Nested lists need neither.
 * @param {unknown} value
 * @param {Node} declared
 * @param {Input[]} arrays
 */
function readBags(value, { lists, subject, form }, arrays) {
  /** @type {Input[]} */
  const [ids, ...others] = lists.map((/** @type {Node} */ { array }) => arrays[array]);
  const { lengths } = ids;
  for (const other of others) {
    const isAlike = other.length === ids.length && sameShape(lengths ?? [], other.lengths ?? []);
    if (!isAlike) throw mustBe(other.name, `as long as ${ids.name.slice('run: '.length)}, list for list`, other.given);
  }
  if (lengths && value !== undefined) throw mustBe(subject, 'left out, since its lists are nested', value);
  if (!lengths && value === undefined && ids.length > 0)
    throw mustBe(subject, 'given, unless its lists are nested', value);
  const hasOffsets = form.dtype === 'offsets' && !lengths;
  const bags = hasOffsets
    ? flatBags(ids, value ?? [], undefined, undefined, form.includeLastOffset === true)
    : flatBags(ids, undefined, lengths ?? value ?? [], undefined, false);
  return { bags, key: 0, subject, listSubject: ids.name };
}

/**
 * An input's value. One that is named `a.b` may also be given as `{ a: { b } }`.
 * @param {Record<string, any>} values
 * @param {string} name
 */
function find(values, name) {
  if (Object.hasOwn(values, name)) return values[name];
  if (!name.includes('.')) return undefined;
  let holder = values;
  for (const part of name.split('.')) {
    if (Object(holder) !== holder || !Object.hasOwn(holder, part)) return undefined;
    holder = holder[part];
  }
  return holder;
}

/** Gives the function that reads the inputs of `run`. @param {Graph} graph */
export function requestReader(graph) {
  const { inputs, batch } = graph;
  const names = inputs.map(({ name }) => name);
  const known = new Set([...names, ...names.map((name) => name.split('.')[0])]);
  const tensors = inputs.filter(({ array, list }) => array !== undefined && list === undefined);
  const dividers = inputs.filter(({ lists }) => lists);

  /** @param {unknown} values @returns {Request} */
  return (values) => {
    if (!isRecord(values)) throw mustBe('run: the inputs', `an object with ${showList(names)}`, values);
    for (const name of Object.keys(values)) {
      if (!known.has(name))
        throw new EmbagError('EMBAG_NAME', `run: the graph has no input ${show(name)}; it takes ${showList(names)}`);
    }
    /** @type {Request} */
    const request = { samples: 1, arrays: [], counts: [], sources: [] };
    const { arrays, counts, sources } = request;
    for (const node of inputs) {
      const { name, array, encoding, list, shape } = node;
      if (node.keys) readKeys(find(values, name), node, sources, graph);
      if (array === undefined || node.lists) continue;
      let value = find(values, name);
      if (node.dtype === 'int64' && isRecord(value)) value = within(node.subject, () => toIds(value, node, graph));
      arrays[array] = encoding
        ? readCodes(value, node, encoding)
        : readValues(value, node.form.dtype, list === undefined ? shape : undefined, node.subject);
      counts[array] = arrays[array].length / countOf(shape);
    }
    for (const node of dividers) {
      const source = readBags(find(values, node.name), node, arrays);
      sources[node.lists[0].list] = source;
      if (node.array === undefined) continue;
      arrays[node.array] = readValues(source.bags.bounds?.data, 'int64', [], node.subject);
      counts[node.array] = source.bags.batch;
    }

    // One sample stands for all, and any other number is the batch.
    let [samples, first] = [1, ''];
    /** @param {number} count @param {string} subject */
    function agree(count, subject) {
      if (count === 1 || count === samples) return;
      if (samples !== 1)
        throw mustBe(`${subject}: its batch`, `1 or ${samples}, as that of ${first.slice('run: '.length)} is`, count);
      [samples, first] = [count, subject];
    }
    for (const { array, subject } of tensors) agree(counts[array], subject);
    for (const source of sources) if (source) agree(source.bags.batch, source.subject);
    if (batch !== null && samples !== batch)
      throw mustBe(`${first || tensors[0].subject}: its batch`, String(batch), samples);
    request.samples = samples;
    return request;
  };
}

// ---- Explaining a failed run: which input, key and position, if the value at fault is one of the request's

/** Names the inputs that a node depends on. @param {Node} node */
function originOf(node) {
  const names = [...withAncestors([node])].filter(({ op }) => op === 'input').map(({ name }) => name);
  return names.length > 0 ? `, computed from ${names.length > 1 ? 'inputs' : 'input'} ${showList(names)},` : '';
}

/** @param {Failure} failure @param {Request} request */
function explainList(failure, { sources }) {
  const { bags, subject, keys, listSubject } = sources[Number(failure.list?.source)];
  if (failure.status === Status.TOO_LONG) {
    const problem = `sample ${failure.first} has ${failure.value} ids; the limit is ${MAX_LIST_VALUES}`;
    return new EmbagError('EMBAG_LIMIT', `${listSubject ?? subject}: ${problem}`);
  }
  if (!keys) return inContext(subject, explainBags(failure, bags, 0));
  return inContext(subject.slice(0, subject.lastIndexOf(', key "')), explainBound(failure, { keys, bags }));
}

/**
 * A value that a node refused.
 * @param {Failure} failure
 * @param {Request} request
 * @param {Node} operand
 * @param {string} role
 * @param {string} expected
 */
function explainOperand({ status, first, index, value, listFirst }, { arrays, sources }, operand, role, expected) {
  const code = status === Status.BAD_ID ? 'EMBAG_ID' : 'EMBAG_NOT_FINITE';
  const source = unreshaped(operand);
  const count = countOf(source.shape);
  const isList = source.list !== undefined;
  // The kernel counts from the start of its piece, and a message from the start of the request.
  let position = first * count + index;
  if (isList) position = listFirst(Number(source.list)) + index;
  else if (source.isShared) position = index % count;
  if (source.op === 'input') return wrongElement(arrays[source.array], position, expected, code);
  if (source.op === 'key') {
    const { bags, subject } = sources[Number(source.list)];
    const values = /** @type {Input} */ (code === 'EMBAG_ID' ? bags.ids : bags.weights);
    return inContext(subject, wrongElement(values, position, expected, code));
  }
  const place = isList
    ? `at position ${position}`
    : `in sample ${Math.floor(position / count)}${count > 1 ? `, at position ${position % count}` : ''}`;
  const got = code === 'EMBAG_ID' ? `, got ${value}` : ', got another';
  return new EmbagError(code, `${role}${originOf(source)} must be ${expected}${got} ${place}`, { position });
}

/** @param {Failure} failure @param {Request} request */
export function explainFailure(failure, request) {
  const { step, status } = failure;
  if (!step) return explainList(failure, request);
  const node = /** @type {Node} */ (step.node);
  const title = node.owner.replace(/^compile/, 'run');
  if (step.kernel === Kernel.READ) return explainOperand(failure, request, node, '', 'a number');
  if (step.kernel === Kernel.TAKE || step.kernel === Kernel.SCATTER) {
    const size = node.inputs[0].shape[node.axis];
    return explainOperand(failure, request, node.inputs[1], `${title}: each index`, `an integer from 0 to ${size - 1}`);
  }
  if (status === Status.BAD_ID) {
    const { rows } = node.table;
    const expected = `an integer from 0 to ${rows - 1} (${node.tableTitle} has ${rows} rows)`;
    return explainOperand(failure, request, node.inputs[0], `${title}: each id`, expected);
  }
  if (step.kernel === Kernel.LOOK_UP) {
    const weights = node.inputs[node.inputs.length - 1];
    return explainOperand(failure, request, weights, `${title}: each weight`, 'a finite float32');
  }
  if (status === Status.DIVIDES_BY_ZERO) {
    return new EmbagError('EMBAG_ARGUMENT', `${title}: a divisor${originOf(node.inputs[1])} is 0`);
  }
  return new EmbagError('EMBAG_NOT_FINITE', `${title}: its input${originOf(node)} is not finite`);
}
