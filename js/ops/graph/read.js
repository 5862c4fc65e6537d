// Reads a graph, given as plain data, into checked nodes. It may come from the network, so nothing in it is trusted.
import { checkChoice, checkLimit, checkOptions, isRecord } from '../../arguments.js';
import { EmbagError, mustBe, show, showList } from '../../errors.js';
import { checkBytes, MOST_AXES, MOST_CONNECTIONS, MOST_NODES } from '../limits.js';
import { checkSample } from '../operators.js';
import { checkList, readDeclarations } from './declarations.js';
import { KINDS, ON_CODES } from './nodes.js';

/** @import { Holdings } from './holdings.js' */
/** @import { Node } from './node.js' */
/** @import { Kind } from './nodes.js' */

/** @typedef {ReturnType<typeof readGraph>} Graph */

const OPS = Object.keys(KINDS);

/** The values of a graph, by name. */
class Scope {
  /** @type {Node[]} */
  nodes = [];
  /** @type {Map<unknown, Node>} */
  #named = new Map();
  #keptBytes = 0;
  #connections = 0;

  /** @param {Node} node @param {unknown} name */
  add(node, name) {
    this.nodes.push(node);
    this.#keptBytes = checkBytes(this.#keptBytes + (node.keptBytes ?? 0), 'compile');
    this.#connections = checkLimit(
      this.#connections + node.inputs.length,
      MOST_CONNECTIONS,
      'compile: the graph',
      'operands',
    );
    if (this.#named.has(name)) throw new EmbagError('EMBAG_NAME', `compile: the name ${show(name)} is used twice`);
    if (name !== undefined) this.#named.set(name, node);
  }

  /** @param {unknown} name @param {string} subject */
  find(name, subject) {
    const node = this.#named.get(name);
    if (node) return node;
    throw mustBe(subject, `one of the names so far (${showList([...this.#named.keys()])})`, name, 'EMBAG_NAME');
  }

  /** @param {Record<string, unknown>} given @param {number[]} operands @param {string} owner */
  operandsOf({ input, inputs }, [least, most], owner) {
    if (most === 0) return [];
    if (most === 1) {
      const last = this.nodes[this.nodes.length - 1];
      const ambiguous = last.op === 'input' && this.nodes.length > 1;
      return [input === undefined && !ambiguous ? last : this.find(input, `${owner}: input`)];
    }
    if (!Array.isArray(inputs) || inputs.length < least || inputs.length > most) {
      const count = least === most ? ['two', 'three'][least - 2] : most === 2 ? 'one or two' : 'a list of';
      throw mustBe(`${owner}: inputs`, `${count} names`, inputs);
    }
    return checkList(inputs, `${owner}: inputs`).map((name, i) => this.find(name, `${owner}: inputs[${i}]`));
  }
}

/** @param {Kind} kind @param {Node[]} inputs @param {string} owner */
function checkOperands({ takes, lists }, inputs, owner) {
  const [first] = inputs;
  let problem;
  if (first && !takes.includes(first.dtype)) {
    problem = `must be ${takes.join(' or ')}, got ${first.dtype}`;
    if (first.dtype === 'float32' && takes[0] === 'quint8') problem = 'is float, and needs a quantize node first';
    if (first.encoding) problem = 'is already quantized, and needs a dequantize node first';
  } else if (!lists && inputs.some(({ list }) => list !== undefined)) {
    problem = 'has lists, which only a bag and the element-wise nodes can read';
  }
  if (problem) throw new EmbagError('EMBAG_ARGUMENT', `${owner}: the input ${problem}`);
}

/** @param {unknown} given @param {number} index @param {Scope} scope @param {Holdings} holdings */
function readNode(given, index, scope, holdings) {
  const place = `compile: nodes[${index}]`;
  if (!isRecord(given)) throw mustBe(place, 'an object with an op', given);
  const options = { ...given };
  const op = checkChoice(options.op, OPS, `${place}.op`);
  const { name } = options;
  if (name !== undefined && typeof name !== 'string') throw mustBe(`${place}.name`, 'a string', name);
  const owner = `${place} (${op}${name === undefined ? '' : ` ${show(name)}`})`;

  const { operands } = KINDS[op];
  const inputs = scope.operandsOf(options, operands, owner);
  // A scale for the result shows that codes were meant.
  const kind = ((inputs[0]?.encoding || options.scale !== undefined) && ON_CODES[op]) || KINDS[op];
  const operandField = operands[1] === 0 ? [] : [operands[1] === 1 ? 'input' : 'inputs'];
  checkOptions(options, ['op', 'name', ...operandField, ...kind.fields], owner);
  checkOperands(kind, inputs, owner);

  const { shape, dtype } = inputs[0] ?? {};
  const node = { op, inputs, shape, dtype, owner, index, ...kind.check(inputs, options, owner, holdings) };
  checkLimit(node.shape.length + 1, MOST_AXES, `${owner}: the result`, 'axes');
  checkSample(node.shape, `${owner}: the result`);
  scope.add(node, name);
}

/** @param {unknown} name @param {number} index @param {Scope} scope */
function readOutput(name, index, scope) {
  const subject = `compile: outputs[${index}]`;
  const node = scope.find(name, subject);
  if (node.list === undefined && (node.dtype === 'float32' || node.encoding))
    return { name: String(name), subject: `run: out[${show(name)}]`, node };
  throw new EmbagError('EMBAG_ARGUMENT', `${subject}, ${show(name)}, must hold floats or codes, and no lists`);
}

/** @param {unknown} graph @param {Holdings} holdings */
export function readGraph(graph, holdings) {
  if (!isRecord(graph)) throw mustBe('compile: the graph', 'a Model, or an object { inputs, nodes, outputs }', graph);
  const { inputs, nodes, outputs } = checkOptions(graph, ['inputs', 'nodes', 'outputs'], 'compile');
  const declared = readDeclarations(inputs);
  const scope = new Scope();
  for (const node of declared.inputs) scope.add(node, node.name);
  for (const [index, node] of checkList(nodes, 'compile: nodes', MOST_NODES).entries())
    readNode(node, index, scope, holdings);
  const keys = declared.inputs.flatMap((node) => [...(node.keys?.values() ?? [])]);
  return {
    ...declared,
    holdings,
    nodes: /** @type {Node[]} */ ([...keys, ...scope.nodes]),
    outputs: checkList(outputs, 'compile: outputs').map((name, i) => readOutput(name, i, scope)),
  };
}
