// `open` and `openIndex`, and the model that `open` gives.
import { Layout } from '../../generated/tables.js';
import { checkOptions, DISPOSE } from '../arguments.js';
import { show, within } from '../errors.js';
import { BAG_FIELDS, Collection, featuresOf, numberKeys, readJagged } from '../models/collection.js';
import { pick } from '../models/contents.js';
import { detachAll, input, integers } from '../tables/arrays.js';
import { copyIds, localPadding, renumber, startsOf } from '../tables/ids.js';
import { checkApartFromBags, checkBagCall } from '../tables/lookups.js';
import { withTemporaryStores } from '../tables/store.js';
import { Table } from '../tables/table.js';
import { RemoteFile } from './file.js';
import { RemoteIndex, readOverview } from './remote-index.js';
import { RemoteTable, readExcerpt } from './table.js';

/** @import { Request } from '../models/collection.js' */
/** @import { Input } from '../tables/arrays.js' */
/** @import * as Public from '../types/remote.js' */
/** @import { Version } from './file.js' */
/** @import { Task } from './task.js' */

export { EmbagError } from '../errors.js';
export { r2Reader } from './sources.js';

/** @type {typeof Public.open} */
export async function open(source, options) {
  const file = new RemoteFile(source, options);
  return file.call(options?.signal, [], () => new RemoteModel(file));
}

/** @type {typeof Public.openIndex} */
export async function openIndex(source, options) {
  const file = new RemoteFile(source, options, readOverview);
  return file.call(options?.signal, [], () => /** @type {any} */ (new RemoteIndex(file)));
}

/** js/types/remote.d.ts documents the methods. @implements {Public.RemoteModel} */
class RemoteModel {
  #file;

  /** @param {RemoteFile} file */
  constructor(file) {
    this.#file = file;
    // As Model is, so that no reactive framework wraps it in a Proxy.
    Object.freeze(this);
  }

  get names() {
    return [...this.#file.latest.tables.keys()];
  }

  get tensorNames() {
    return [...this.#file.latest.tensors.keys()];
  }

  get metadata() {
    return { ...this.#file.latest.metadata };
  }

  /** @type {Public.RemoteModel['table']} */
  table(name) {
    this.#file.checkLive();
    return /** @type {any} */ (new RemoteTable(this.#file, name));
  }

  /** @type {Public.RemoteModel['tensor']} */
  async tensor(name, options) {
    const { signal } = checkOptions(options, ['signal'], 'tensor');
    return this.#file.call(signal, [], async ({ records, tables, tensors }, task) => {
      const tensor = pick(tensors, name, 'tensor', tables);
      return { dtype: tensor.dtype, shape: [...tensor.shape], data: await records.readAll(tensor, task) };
    });
  }

  /** @type {Public.RemoteModel['bag']} */
  async bag(input, options) {
    const { out, signal } = checkOptions(options, ['out', 'signal'], 'Model.bag');
    const request = readJagged(input, BAG_FIELDS, 'Model.bag');
    checkApartFromBags(out, request.bags);
    const values = request.bags.ids.given;
    detachAll(request.bags, ['ids', 'bounds', 'weights']);
    const ranges = rangesOfKeys(request);
    return this.#file.call(signal, [values], (version, task) => poolFeatures(version, task, request, ranges, out));
  }

  dispose() {
    this.#file.dispose();
  }

  [DISPOSE]() {
    this.dispose();
  }
}

// ---- RemoteModel.bag. Each feature gets a table of the rows that its key names, and those pool as a loaded model's do

/** Checks the lengths or offsets, and gives where each key's ids start and end. @param {Request} request */
function rangesOfKeys({ keys, bags }) {
  const { ids, bounds, layout, batch } = bags;
  checkBagCall(/** @type {any} */ ({ bags }), { rows: 1, dim: 1 });
  const checked = copyIds(/** @type {Input} */ (bounds), ids.length + 1);
  const offsets = layout === Layout.LENGTHS ? startsOf(checked) : checked;
  const startOf = (/** @type {number} */ number) => offsets[number * batch] ?? 0;
  return new Map([...numberKeys(keys)].map(([key, number]) => [key, [startOf(number), startOf(number + 1)]]));
}

/**
 * @param {Version} version
 * @param {Task} task
 * @param {Request} request
 * @param {Map<string, number[]>} ranges
 * @param {Float32Array | undefined} out
 */
async function poolFeatures({ records, tables }, task, { keys, bags }, ranges, out) {
  const { ids } = bags;
  const features = featuresOf([...tables].map(([name, plan]) => [name, { ...plan.settings, plan }]));
  const localIds = new Int32Array(ids.length);
  const wanted = features.map(({ key, table }) => {
    // The collection names a key that is missing.
    const [start, end] = ranges.get(key) ?? [0, 0];
    const own = input(ids.type, ids.data.slice(start, end), ids.name, ids.given.slice(start, end));
    const renumbered = within(`key ${show(key)}`, () => renumber(own, table.plan.rows, (i) => start + i));
    localIds.set(renumbered.places, start);
    return renumbered.wanted;
  });
  const excerpts = await Promise.all(
    features.map(({ table: { plan, paddingIndex = -1 } }, i) =>
      readExcerpt({ records, plan, task }, wanted[i], [paddingIndex]),
    ),
  );
  const shapes = excerpts.map(({ shape }) => shape);
  return withTemporaryStores(shapes, (stores) => {
    const local = features.map(({ table, ...feature }, i) => {
      excerpts[i].fill(stores[i]);
      const paddingIndex = localPadding(wanted[i], table.paddingIndex);
      return { ...feature, table: new Table(stores[i], { ...table.plan.settings, paddingIndex }) };
    });
    return new Collection(local).bag({ keys, bags: { ...bags, ids: integers(localIds, ids.name) } }, out);
  });
}
