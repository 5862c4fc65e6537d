// `compile`, and the `run` of the graph that it returns.
import { checkChoice, checkOptions, DISPOSE, isRecord } from '../../arguments.js';
import { EmbagError, mustBe, show, showList, within } from '../../errors.js';
import { pick } from '../../models/contents.js';
import { contentsOf, Model } from '../../models/model.js';
import { checkApart, checkOut } from '../../tables/arrays.js';
import { checkApartFromBags } from '../../tables/lookups.js';
import { arrayOf, countOf, newResult, tensorOf } from '../tensors.js';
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

/** Whether the table of a `scores` node has more rows than its result has room for. */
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

/** All that `run` needs of a graph. @param {Graph} graph @param {boolean} inFloat32 */
const prepare = (graph, inFloat32) => ({
  graph,
  shapes: Object.fromEntries(graph.outputs.map(({ name, node }) => [name, [graph.batch, ...node.shape]])),
  scorers: graph.nodes.filter(({ op }) => op === 'scores'),
  readRequest: requestReader(graph),
  plans: new Plans(graph, inFloat32),
});

/**
 * Scores one request.
 * @param {ReturnType<typeof prepare>} prepared
 * @param {unknown} values
 * @param {unknown} options
 */
function run({ graph: { inputs, outputs }, scorers, readRequest, plans }, values, options) {
  const given = readOut(options, outputs);
  const request = readRequest(values);
  if (plans.allowsNan) {
    for (const { form, array } of inputs) if (form.dtype === 'float32') checkNumbers(request.arrays[array]);
  }
  plans.workspace.checkLive('compile');
  checkOuts(given, outputs, request);
  if (scorers.some(isOutgrown)) {
    throw new EmbagError('EMBAG_CHANGED', 'run: a table grew while the call read its arguments');
  }

  const { samples } = request;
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

/**
 * What users hold of a graph. Its functions need no `this`, so they can be passed around.
 * @param {() => Graph} read it is called again when a table has grown, since a `scores` node has a value for each row
 * @param {boolean} inFloat32
 * @returns {Api.CompiledGraph}
 */
export function compileGraph(read, inFloat32) {
  let prepared = prepare(read(), inFloat32);
  function current() {
    const { workspace } = prepared.plans;
    if (!workspace.isDisposed && prepared.scorers.some(isOutgrown)) {
      prepared = prepare(read(), inFloat32);
      workspace.dispose();
    }
    return prepared;
  }
  const dispose = () => prepared.plans.workspace.dispose();
  return {
    inputs: Object.fromEntries(prepared.graph.inputs.map(({ name, form }) => [name, JSON.parse(JSON.stringify(form))])),
    get shapes() {
      return current().shapes;
    },
    run: (values, options) => run(current(), values, options),
    dispose,
    [DISPOSE]: dispose,
  };
}

/**
 * Gives a function that reads one of a model's graphs.
 * @param {Model} model
 * @param {string | undefined} name
 * @param {string} owner
 */
export function graphReader(model, name, owner) {
  const contents = contentsOf(model);
  if (contents.graphs.size === 0)
    throw new EmbagError('EMBAG_ARGUMENT', `${owner}: the model has no graph. Export it with example_inputs or graphs`);
  const text = within(owner, () => pick(contents.graphs, name, 'graph'));
  const state = new StateDict(contents);
  return () => readGraph(JSON.parse(text), state);
}

/** @param {Public.Model | Api.Graph} source @param {Api.CompileOptions} [options] */
export function compile(source, options) {
  const { precision = 'int16', graph: name } = checkOptions(options, ['graph', 'precision'], 'compile');
  const inFloat32 = checkChoice(precision, PRECISIONS, 'compile: precision') === 'float32';
  if (source instanceof Model) return compileGraph(graphReader(source, name, 'compile'), inFloat32);
  if (typeof (/** @type {any} */ (source)?.then) === 'function')
    throw mustBe('compile: the model', 'awaited first', source);
  if (name !== undefined) throw mustBe('compile: graph', 'left out, unless a Model is compiled', name, 'EMBAG_OPTION');
  // It has no table that could grow, so it is read once, and not kept.
  const graph = readGraph(source, new StateDict());
  return compileGraph(() => graph, inFloat32);
}
