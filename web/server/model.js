// What a file holds, as the routes use it: an index, or tables and perhaps graphs.
import { load, Model } from 'embag';
import { compile } from 'embag/ops';
import { attach, loadIndex } from 'embag/search';
import { checkLabels } from './labels.js';

/** @typedef {import('embag').SharedModel | import('embag/search').SharedIndex} Handle */
/**
 * @typedef {object} Served
 * @property {Model} model
 * @property {Map<string, import('embag/ops').CompiledGraph>} graphs
 * @property {import('embag/search').Index} [index]
 */

/** Loads and checks a file, so that a bad one fails here and not in the workers. @param {string} path @returns {Promise<Handle>} */
export async function loadModel(path) {
  const loaded = await load(path, { shared: true }).catch((error) => {
    if (error.message.endsWith('an index. Use loadIndex')) return loadIndex(path, { shared: true });
    throw error;
  });
  if (loaded instanceof Model) {
    for (const name of loaded.names) await checkLabels(loaded.table(name));
    for (const graph of loaded.graphNames) compile(loaded, { graph }).dispose();
  } else {
    await checkLabels(loaded);
  }
  return loaded.share();
}

/** @param {Handle} handle @returns {Served} */
export function attachModel(handle) {
  if ('sharedIndex' in handle) return { model: new Model({}), graphs: new Map(), index: attach(handle) };
  const model = attach(handle);
  return { model, graphs: new Map(model.graphNames.map((graph) => [graph, compile(model, { graph })])) };
}
