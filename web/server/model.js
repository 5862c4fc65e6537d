// The file that is served: loading and checking it, noticing a new one, and freeing the old.
import { open, stat } from 'node:fs/promises';
import { setImmediate as pause, setTimeout as sleep } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { EmbagError, load, Model } from 'embag';
import { compile } from 'embag/ops';
import { attach, loadIndex } from 'embag/search';

/**
 * @import { SharedModel, Table } from 'embag'
 * @import { CompiledGraph } from 'embag/ops'
 * @import { Index, SharedIndex } from 'embag/search'
 * @typedef {SharedModel | SharedIndex} Handle
 * @typedef {{ model: Model, graphs: Map<string, CompiledGraph>, index?: Index }} Served an index, or tables and graphs
 */

/** Polling also sees what file events miss: a symbolic link that is swapped, or a network disk. */
const POLL_MS = 500;
const LABELS_AT_ONCE = 1024;
const MAX_HEADER_BYTES = 100e6;

setFlagsFromString('--expose-gc');
const gc = runInNewContext('gc');

/**
 * A shared model is freed only once every thread has collected it, which a quiet thread might not do for hours.
 * This waits a turn, so that the caller's variables are gone.
 */
export const collectGarbage = () => void setImmediate(gc);

/**
 * Gives undefined if the table has no labels.
 * @param {Table | Index} table
 * @param {Int32Array} ids
 */
export function labelsOf(table, ids) {
  try {
    return table.labelsOf(ids);
  } catch (error) {
    if (error instanceof EmbagError && error.code === 'EMBAG_NAME') return undefined;
    throw error;
  }
}

/**
 * Reads every label, since a bad one shows only then. It takes a few at a time, so that no string is kept for each row.
 * @param {Table | Index} table
 */
async function checkLabels(table) {
  for (let first = 0; first < table.rows; first += LABELS_AT_ONCE) {
    const ids = new Int32Array(Math.min(LABELS_AT_ONCE, table.rows - first)).map((_, i) => first + i);
    if (!labelsOf(table, ids)) return;
    await pause();
  }
}

/**
 * A safetensors file starts with a length and then that much JSON, whose metadata marks an index.
 * @param {string} path
 */
async function isIndex(path) {
  const file = await open(path);
  try {
    const { buffer: start } = await file.read(Buffer.alloc(8));
    const { buffer: header } = await file.read(Buffer.alloc(Math.min(start.readUInt32LE(), MAX_HEADER_BYTES)));
    return 'embag.index' in JSON.parse(header.toString()).__metadata__;
  } finally {
    await file.close();
  }
}

/** Loads and checks a file, so that a bad one fails here and not in the workers. @param {string} path */
async function loadHandle(path) {
  // If the header cannot be read, `load` says why.
  if (await isIndex(path).catch(() => false)) {
    const index = await loadIndex(path, { shared: true });
    await checkLabels(index);
    return index.share();
  }
  const model = await load(path, { shared: true });
  for (const name of model.names) await checkLabels(model.table(name));
  for (const graph of model.graphNames) compile(model, { graph }).dispose();
  return model.share();
}

/**
 * What a worker makes of the handle that it is sent.
 * @param {Handle} handle
 * @returns {Served}
 */
export function attachModel(handle) {
  if ('sharedIndex' in handle) return { model: new Model({}), graphs: new Map(), index: attach(handle) };
  const model = attach(handle);
  return { model, graphs: new Map(model.graphNames.map((graph) => [graph, compile(model, { graph })])) };
}

/** Changes whenever the file does. @param {string} path */
async function versionOf(path) {
  const stats = await stat(path, { bigint: true }).catch(() => undefined);
  return stats && `${stats.ino} ${stats.size} ${stats.mtimeNs} ${stats.ctimeNs}`;
}

/**
 * Passes the file to `serve` now, and again whenever a sound one replaces it. It rejects if the first does not load.
 * @param {string} path
 * @param {(handle: Handle) => void} serve
 */
export async function watchModel(path, serve) {
  let version = await versionOf(path);

  async function loadVersion() {
    try {
      const handle = await loadHandle(path);
      if ((await versionOf(path)) !== version) throw new Error('the file changed while it was being read');
      serve(handle);
    } finally {
      collectGarbage();
    }
  }

  async function poll() {
    for (;;) {
      await sleep(POLL_MS);
      const found = await versionOf(path);
      if (found === version) continue;
      version = found;
      await loadVersion().catch(({ message }) => console.error(`the service keeps the old model: ${message}`));
    }
  }

  await loadVersion();
  poll();
}
