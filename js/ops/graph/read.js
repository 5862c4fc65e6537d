// Reads and checks a graph: its inputs, nodes and outputs. Nothing later trusts the file.
import {
  checkChoice,
  checkDistinct,
  checkFlag,
  checkLimit,
  checkOptions,
  checkStrings,
  isRecord,
} from '../../arguments.js';
import { EmbagError, mustBe, show, showList } from '../../errors.js';
import { checkSample, mismatch } from '../operators.js';
import {
  checkBytes,
  checkEncoding,
  checkShape,
  MAX_AXES,
  MAX_NAMES,
  MAX_NODES,
  MAX_OPERANDS,
  QTYPES,
  sameShape,
} from '../tensors.js';
import { INT8_SCHEMAS, SCHEMAS } from './schemas.js';

/** @import { Node } from './ir.js' */
/** @import { Schema } from './schemas.js' */
/** @import { StateDict } from './weights.js' */

// ---- Inputs

/**
 * An input's node also has its `name`, the `subject` that messages of `run` give it, and `form`, a copy of what
 * declared it. A tensor or a list has `array`, its number among a request's arrays. A jagged input has a node in `keys`
 * for each key, and offsets or lengths have the inputs that they divide in `lists`.
 * @typedef {{ inputs: Node[], batch: number | null, arrayCount: number, listCount: number }} Declarations
 */

/** @type {Record<string, string[]>} */
const INPUT_FIELDS = {
  float32: ['shape', 'offsets', 'lengths'],
  int64: ['shape', 'offsets', 'lengths'],
  bool: ['shape'],
  ...Object.fromEntries(QTYPES.map((dtype) => [dtype, ['shape', 'scale', 'zeroPoint']])),
  offsets: ['includeLastOffset'],
  jagged: ['keys'],
};

/**
 * Returns a copy.
 * @param {unknown} value
 * @param {string} subject
 * @returns {unknown[]}
 */
function checkList(value, subject, most = MAX_NAMES) {
  if (!Array.isArray(value) || value.length === 0) throw mustBe(subject, 'an array that is not empty', value);
  checkLimit(value.length, most, subject, 'entries');
  return Array.from(value);
}

/**
 * An input's node.
 * @param {string} name
 * @param {unknown} given
 * @returns {Node}
 */
function readInput(name, given) {
  const owner = `compile: input ${show(name)}`;
  if (!isRecord(given)) throw mustBe(owner, 'an object with a shape', given);
  const { dtype: declared = 'float32' } = given;
  const dtype = checkChoice(declared, Object.keys(INPUT_FIELDS), `${owner}: dtype`);
  /** @type {Record<string, any>} */
  const form = { ...checkOptions(given, ['dtype', ...INPUT_FIELDS[dtype]], owner), dtype };
  const subject = `run: input ${show(name)}`;
  const held = dtype === 'bool' ? 'float32' : form.dtype;
  /** @type {Node} */
  const node = { op: 'input', inputs: [], shape: [], dtype: held, owner, name, subject, form };
  if (dtype === 'offsets') checkFlag(form.includeLastOffset, `${owner}: includeLastOffset`);
  if (dtype === 'jagged') {
    form.keys = checkStrings(checkList(form.keys, `${owner}: keys`), `${owner}: keys`);
    checkDistinct(form.keys, `${owner}: keys`);
  }
  if (!INPUT_FIELDS[dtype].includes('shape')) return node;

  form.shape = checkList(form.shape, `${owner}: shape`);
  const [, ...shape] = checkShape(form.shape[0] === null ? [1, ...form.shape.slice(1)] : form.shape, `${owner}: shape`);
  node.shape = checkSample(shape, owner);
  if (INPUT_FIELDS[dtype].includes('scale')) node.encoding = checkEncoding(form, form.dtype, `${owner}: `);
  return node;
}

/**
 * The node of one key of a jagged input.
 * @param {Node} jagged
 * @param {string} key
 * @param {number} list
 * @returns {Node}
 */
function keyNode(jagged, key, list) {
  const subject = `${jagged.subject}, key ${show(key)}`;
  return { op: 'key', inputs: [], shape: [], dtype: 'int32', owner: jagged.owner, subject, list, jagged };
}

/** @param {Record<string, unknown>} form */
const hasLists = ({ offsets, lengths }) => offsets !== undefined || lengths !== undefined;

/** The input that divides another into lists. @param {Node} node @param {Map<unknown, Node>} byName */
function findDivider({ form, owner }, byName) {
  const hasOffsets = form.offsets !== undefined;
  if (hasOffsets && form.lengths !== undefined) {
    throw mustBe(`${owner}: lengths`, 'absent, since it has offsets', form.lengths);
  }
  const [field, expected] = hasOffsets ? ['offsets', 'offsets'] : ['lengths', 'one int64 for each sample'];
  const divider = byName.get(form[field]);
  const holdsLengths = divider?.dtype === 'int64' && divider.shape.length === 0 && !hasLists(divider.form);
  const canDivide = hasOffsets ? divider?.dtype === 'offsets' : holdsLengths;
  if (!divider || !canDivide) {
    throw mustBe(`${owner}: ${field}`, `the name of an input of ${expected}`, form[field], 'EMBAG_NAME');
  }
  if (!sameShape(form.shape, [null])) throw mustBe(`${owner}: shape`, `[null], since it has ${field}`, form.shape);
  return divider;
}

/** @param {unknown} given @returns {Declarations} */
function readDeclarations(given) {
  const entries = isRecord(given) ? Object.entries(given) : [];
  if (entries.length === 0) throw mustBe('compile: inputs', 'an object that names at least one input', given);
  checkLimit(entries.length, MAX_NAMES, 'compile: inputs', 'entries');
  const inputs = entries.map(([name, form]) => readInput(name, form));
  const byName = new Map(inputs.map((node) => [node.name, node]));

  let [arrayCount, listCount] = [0, 0];
  for (const node of inputs) {
    if (node.form.shape) node.array = arrayCount++;
    if (node.dtype !== 'jagged') continue;
    checkLimit(listCount + node.form.keys.length, MAX_NAMES, 'compile: inputs', 'keys and offsets');
    node.keys = new Map(node.form.keys.map((/** @type {string} */ key) => [key, keyNode(node, key, listCount++)]));
  }

  const tensors = inputs.filter(({ form }) => form.shape && !hasLists(form));
  const batch = tensors[0]?.form.shape[0] ?? null;
  for (const { form, owner } of tensors) {
    if (form.shape[0] !== batch)
      throw mustBe(`${owner}: shape[0]`, `${batch}, the batch of the first input`, form.shape[0]);
  }
  for (const node of inputs.filter(({ form }) => hasLists(form))) {
    const divider = findDivider(node, byName);
    divider.lists ??= [];
    node.list = divider.lists[0]?.list ?? listCount++;
    divider.lists.push(node);
  }
  return { inputs, batch, arrayCount, listCount };
}

// ---- Nodes and outputs

/** @typedef {ReturnType<typeof readGraph>} Graph */

const OPS = Object.keys(SCHEMAS);
/** @type {Record<string, string>} */
const OPERAND_COUNTS = { '1-2': 'one or two', '2-2': 'two', '3-3': 'three' };

/** The values of a graph, by name. */
class Scope {
  /** @type {Node[]} */
  nodes = [];
  /** @type {Map<unknown, Node>} */
  #named = new Map();
  #keptBytes = 0;
  #operands = 0;

  /** @param {Node} node @param {unknown} name */
  add(node, name) {
    this.nodes.push(node);
    this.#keptBytes = checkBytes(this.#keptBytes + (node.keptBytes ?? 0), 'compile');
    this.#operands = checkLimit(this.#operands + node.inputs.length, MAX_OPERANDS, 'compile: the graph', 'operands');
    if (this.#named.has(name)) throw new EmbagError('EMBAG_NAME', `compile: the name ${show(name)} is used twice`);
    if (name !== undefined) this.#named.set(name, node);
  }

  /** @param {unknown} name @param {string} subject */
  find(name, subject) {
    const node = this.#named.get(name);
    if (node) return node;
    throw mustBe(subject, `one of the names so far (${showList([...this.#named.keys()])})`, name, 'EMBAG_NAME');
  }

  /**
   * The nodes that a node names. With one operand and no name, it reads the node before.
   * @param {Record<string, unknown>} given
   * @param {number[]} operands
   * @param {string} owner
   */
  operandsOf({ input, inputs }, [least, most], owner) {
    if (most === 0) return [];
    if (most === 1) {
      const last = this.nodes[this.nodes.length - 1];
      // A first node must say which of several inputs it reads.
      const isAmbiguous = last.op === 'input' && this.nodes.length > 1;
      return [input === undefined && !isAmbiguous ? last : this.find(input, `${owner}: input`)];
    }
    if (!Array.isArray(inputs) || inputs.length < least || inputs.length > most) {
      throw mustBe(`${owner}: inputs`, `${OPERAND_COUNTS[`${least}-${most}`] ?? 'a list of'} names`, inputs);
    }
    return checkList(inputs, `${owner}: inputs`).map((name, i) => this.find(name, `${owner}: inputs[${i}]`));
  }
}

/**
 * Checks what a node reads against its schema.
 * @param {Schema} schema
 * @param {Node[]} inputs
 * @param {string} owner
 */
function checkOperands({ takes, lists }, inputs, owner) {
  const [first] = inputs;
  if (first && !takes.includes(first.dtype)) {
    if (first.encoding) throw mismatch(owner, 'the input is already quantized, and needs a dequantize node first');
    if (first.dtype === 'float32' && takes === QTYPES)
      throw mismatch(owner, 'the input is float, and needs a quantize node first');
    throw mismatch(owner, `the input must be ${takes.join(' or ')}, got ${first.dtype}`);
  }
  if (!lists && inputs.some(({ list }) => list !== undefined))
    throw mismatch(owner, 'the input has lists, which only a bag and the element-wise nodes can read');
}

/**
 * Checks a node, and adds it to the scope.
 * @param {unknown} given
 * @param {number} index
 * @param {Scope} scope
 * @param {StateDict} state
 */
function readNode(given, index, scope, state) {
  const place = `compile: nodes[${index}]`;
  if (!isRecord(given)) throw mustBe(place, 'an object with an op', given);
  const options = { ...given };
  const op = checkChoice(options.op, OPS, `${place}.op`);
  const { name } = options;
  if (name !== undefined && typeof name !== 'string') throw mustBe(`${place}.name`, 'a string', name);
  const owner = `${place} (${op}${name === undefined ? '' : ` ${show(name)}`})`;

  const { operands } = SCHEMAS[op];
  const inputs = scope.operandsOf(options, operands, owner);
  // A scale for the result shows that codes were meant, even if the input holds none.
  const isInt8 = inputs[0]?.encoding !== undefined || options.scale !== undefined;
  const schema = (isInt8 && INT8_SCHEMAS[op]) || SCHEMAS[op];
  const operandField = inputs.length === 0 ? [] : [operands[1] === 1 ? 'input' : 'inputs'];
  checkOptions(options, ['op', 'name', ...operandField, ...schema.fields], owner);
  checkOperands(schema, inputs, owner);

  const { shape, dtype } = inputs[0] ?? {};
  const node = { op, inputs, shape, dtype, owner, index, ...schema.check(inputs, options, owner, state) };
  checkLimit(node.shape.length + 1, MAX_AXES, `${owner}: the result`, 'axes');
  checkSample(node.shape, `${owner}: the result`);
  scope.add(node, name);
}

/**
 * An output, with what messages of `run` call it.
 * @param {unknown} name
 * @param {number} index
 * @param {Scope} scope
 */
function readOutput(name, index, scope) {
  const subject = `compile: outputs[${index}]`;
  const node = scope.find(name, subject);
  if (node.list === undefined && (node.dtype === 'float32' || node.encoding))
    return { name: String(name), subject: `run: out[${show(name)}]`, node };
  throw new EmbagError('EMBAG_ARGUMENT', `${subject}, ${show(name)}, must hold floats or codes, and no lists`);
}

/** @param {unknown} graph @param {StateDict} state */
export function readGraph(graph, state) {
  if (!isRecord(graph)) throw mustBe('compile: the graph', 'a Model, or an object { inputs, nodes, outputs }', graph);
  const { inputs, nodes, outputs } = checkOptions(graph, ['inputs', 'nodes', 'outputs'], 'compile');
  const declared = readDeclarations(inputs);
  const scope = new Scope();
  for (const node of declared.inputs) scope.add(node, node.name);
  for (const [index, node] of checkList(nodes, 'compile: nodes', MAX_NODES).entries())
    readNode(node, index, scope, state);
  const keys = declared.inputs.flatMap((node) => [...(node.keys?.values() ?? [])]);
  return {
    ...declared,
    state,
    nodes: /** @type {Node[]} */ ([...keys, ...scope.nodes]),
    outputs: checkList(outputs, 'compile: outputs').map((name, i) => readOutput(name, i, scope)),
  };
}
