// `compile`, and the `run` of the graph that it returns.
import { checkChoice, checkOptions, DISPOSE, isRecord } from '../../arguments.js';
import { EmbagError, mustBe, show, showList, within } from '../../errors.js';
import { pick } from '../../models/contents.js';
import { contentsOf, Model } from '../../models/model.js';
import { checkApart, checkOut } from '../../tables/arrays.js';
import { checkApartFromBags } from '../../tables/lookups.js';
import { arrayOf, countOf, newResult, tensorOf } from '../tensors.js';
import { runner } from '../workspace.js';
import { checkNumbers } from './inputs.js';
import { Plans } from './planner.js';
import { readGraph } from './read.js';
import { explainFailure, requestReader } from './request.js';
import { StateDict } from './weights.js';

/** @import * as Public from '../../types/index.js' */
/** @import * as Api from '../../types/ops.js' */
/** @import { Node } from './ir.js' */
/** @import { Graph } from './read.js' */
/** @import { Request } from './request.js' */

const PRECISIONS = ['int16', 'float32'];
const RUN_OPTIONS = ['out'];

const scorersOf = (/** @type {Graph} */ { nodes }) => nodes.filter(({ op }) => op === 'scores');
const isOutgrown = (/** @type {Node} */ { shape, table }) => shape.at(-1) !== table.rows;

/**
 * The caller's array for each output, if it gave one.
 * @param {unknown} options
 * @param {Graph['outputs']} outputs
 * @returns {any[]}
 */
function readOut(options, outputs) {
  const { out } = checkOptions(/** @type {{ out?: unknown }} */ (options), RUN_OPTIONS, 'run');
  if (out === undefined) return [];
  const known = () => showList(outputs.filter(({ node }) => !node.encoding).map(({ name }) => name));
  if (!isRecord(out)) throw mustBe('run: out', `an object with a Float32Array for some of ${known()}`, out);
  for (const name of Object.keys(out)) {
    if (outputs.some((output) => output.name === name && !output.node.encoding)) continue;
    throw new EmbagError('EMBAG_NAME', `run: out has ${show(name)}, but the outputs of floats are ${known()}`);
  }
  return outputs.map(({ name }) => (Object.hasOwn(out, name) ? out[name] : undefined));
}

/**
 * Checks that the caller's arrays fit, and overlap neither an input nor each other.
 * @param {any[]} given
 * @param {Graph['outputs']} outputs
 * @param {Request} request
 */
function checkOuts(given, outputs, { samples, arrays, sources }) {
  for (const [i, out] of given.entries()) {
    if (out === undefined) continue;
    const { subject, node } = outputs[i];
    checkOut(out, samples * countOf(node.shape), subject);
    for (const array of arrays) checkApart(out, array);
    for (const source of sources) if (source) checkApartFromBags(out, source.bags);
    for (let other = 0; other < i; other++) {
      if (given[other]) checkApart(out, { given: given[other], name: 'another array of out', lengths: undefined });
    }
  }
}

/**
 * Compiles a graph that `readGraph` has checked.
 * @param {Graph} graph
 * @param {boolean} inFloat32
 * @returns {Api.CompiledGraph}
 */
export function compileRead(graph, inFloat32) {
  const { inputs, outputs, batch } = graph;
  const readRequest = requestReader(graph);
  const plans = new Plans(graph, inFloat32);
  const scorers = scorersOf(graph);

  /**
   * Scores one request.
   * @param {unknown} values
   * @param {unknown} options
   * @param {() => void} checkLive
   */
  function run(values, options, checkLive) {
    const given = readOut(options, outputs);
    const request = readRequest(values);
    if (plans.allowsNan) {
      for (const { form, array } of inputs) if (form.dtype === 'float32') checkNumbers(request.arrays[array]);
    }
    checkLive();
    checkOuts(given, outputs, request);

    const { samples } = request;
    if (scorers.some(isOutgrown)) {
      throw new EmbagError('EMBAG_CHANGED', 'run: a table grew while the call read its arguments');
    }
    const chosen = plans.planFor(request);
    // A run of several pieces can fail after it has written one, so it writes to new arrays, and is copied to `out`.
    const isOnePiece = samples === 1 || (samples <= chosen.program.piece && chosen.program.lists.length === 0);
    const results = outputs.map(({ node }, i) => {
      if (isOnePiece && given[i]) return given[i];
      return newResult(/** @type {any} */ (node.dtype), samples * countOf(node.shape), 'run');
    });
    const failure = plans.run(chosen, request, results.map(arrayOf));
    if (failure) throw explainFailure(failure, request);
    return Object.fromEntries(
      outputs.map(({ name, node: { shape, encoding } }, i) => {
        if (!isOnePiece) given[i]?.set(results[i]);
        return [name, encoding ? tensorOf(results[i], [samples, ...shape], encoding) : (given[i] ?? results[i])];
      }),
    );
  }

  return {
    inputs: Object.fromEntries(inputs.map(({ name, form }) => [name, JSON.parse(JSON.stringify(form))])),
    shapes: Object.fromEntries(outputs.map(({ name, node }) => [name, [batch, ...node.shape]])),
    ...runner(plans.workspace, 'compile', run),
  };
}

/**
 * One of a model's graphs, and what its nodes may name.
 * @param {Model} model
 * @param {string | undefined} name
 * @param {string} owner
 */
export function graphOf(model, name, owner) {
  const contents = contentsOf(model);
  if (contents.graphs.size === 0)
    throw new EmbagError('EMBAG_ARGUMENT', `${owner}: the model has no graph. Export it with example_inputs or graphs`);
  const text = within(owner, () => pick(contents.graphs, name, 'graph'));
  return { graph: JSON.parse(text), state: new StateDict(contents) };
}

/** @param {Public.Model | Api.Graph} source @param {Api.CompileOptions} [options] */
export function compile(source, options) {
  const { precision = 'int16', graph: name } = checkOptions(options, ['graph', 'precision'], 'compile');
  const inFloat32 = checkChoice(precision, PRECISIONS, 'compile: precision') === 'float32';
  if (typeof (/** @type {any} */ (source)?.then) === 'function')
    throw mustBe('compile: the model', 'awaited first', source);
  if (name !== undefined && !(source instanceof Model))
    throw mustBe('compile: graph', 'left out, unless a Model is compiled', name, 'EMBAG_OPTION');
  const { graph, state } =
    source instanceof Model ? graphOf(source, name, 'compile') : { graph: source, state: new StateDict() };
  return followingTables(() => readGraph(graph, state), inFloat32);
}

/**
 * A node that scores a whole table has a value for each row, so its graph is compiled again when the table has grown.
 * @param {() => Graph} read
 * @param {boolean} inFloat32
 * @returns {Api.CompiledGraph}
 */
function followingTables(read, inFloat32) {
  const first = read();
  let compiled = compileRead(first, inFloat32);
  let scorers = scorersOf(first);
  if (scorers.length === 0) return compiled;
  let isDisposed = false;
  function current() {
    if (isDisposed || !scorers.some(isOutgrown)) return compiled;
    const graph = read();
    const stale = compiled;
    compiled = compileRead(graph, inFloat32);
    scorers = scorersOf(graph);
    stale.dispose();
    return compiled;
  }
  function dispose() {
    isDisposed = true;
    compiled.dispose();
  }
  return {
    inputs: compiled.inputs,
    get shapes() {
      return current().shapes;
    },
    run: (values, options) => current().run(values, options),
    dispose,
    [DISPOSE]: dispose,
  };
}
