// `open` and `openIndex`, and the model that `open` gives.
import { Layout } from '../../generated/tables.js';
import { checkOptions, DISPOSE } from '../arguments.js';
import { show, within } from '../errors.js';
import { BAG_FIELDS, Collection, featuresOf, numberKeys, readJagged } from '../models/collection.js';
import { pick } from '../models/contents.js';
import { detachAll, input, integers } from '../tables/arrays.js';
import { copyIds, localPadding, renumber } from '../tables/ids.js';
import { checkApartFromBags, checkBagCall } from '../tables/lookups.js';
import { Table } from '../tables/table.js';
import { RemoteFile } from './file.js';
import { indexIn, readOverview } from './remote-index.js';
import { readExcerpt, tableIn, withStores } from './table.js';

/** @import { Input } from '../tables/arrays.js' */
/** @import { Bags } from '../tables/lookups.js' */
/** @import { Jagged } from '../types/index.js' */
/** @import * as Public from '../types/remote.js' */
/** @import { Version } from './file.js' */
/** @import { Task } from './task.js' */

export { EmbagError } from '../errors.js';
export { r2Reader } from './sources.js';

/** @type {typeof import('../types/remote.js').open} */
export async function open(source, options) {
  const file = new RemoteFile(source, options);
  return file.call(options?.signal, [], () => new RemoteModel(file));
}

/** @type {typeof import('../types/remote.js').openIndex} */
export async function openIndex(source, options) {
  const file = new RemoteFile(source, options, readOverview);
  return file.call(options?.signal, [], () => indexIn(file));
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
    return tableIn(this.#file, name);
  }

  /** @type {Public.RemoteModel['tensor']} */
  async tensor(name, options) {
    return this.#file.call(
      checkOptions(options, ['signal'], 'tensor').signal,
      [],
      async ({ records, tables, tensors }, task) => {
        const tensor = pick(tensors, name, 'tensor', tables);
        return {
          dtype: tensor.dtype,
          shape: [...tensor.shape],
          data: await records.readAll(tensor, task),
        };
      },
    );
  }

  /** @type {Public.RemoteModel['bag']} */
  bag(input, options) {
    return bagFeatures(this.#file, input, options);
  }

  dispose() {
    this.#file.dispose();
  }

  [DISPOSE]() {
    this.dispose();
  }
}

// ---- RemoteModel.bag. Each feature gets a table of the rows that its key names, and those pool as a loaded model's do

/** Checks the lengths or offsets, and gives where each key's ids start, and where the last end. @param {Bags} bags */
function keyStarts(bags) {
  const { ids, bounds, layout, keys, batch } = bags;
  checkBagCall(/** @type {any} */ ({ bags }), { rows: 1, dim: 1 }, { pooling: 'sum' });
  const offsets = [...copyIds(/** @type {Input} */ (bounds), ids.length + 1)];
  if (layout === Layout.LENGTHS) {
    offsets.unshift(0);
    for (let i = 1; i < offsets.length; i++) offsets[i] += offsets[i - 1];
  }
  return Array.from({ length: keys + 1 }, (_, key) => offsets[key * batch] ?? 0);
}

/**
 * `Model.bag`, on a remote model.
 * @param {RemoteFile} file
 * @param {Jagged} given
 * @param {any} options
 */
async function bagFeatures(file, given, options) {
  const { out, signal } = checkOptions(options, ['out', 'signal'], 'Model.bag');
  const { keys, bags } = readJagged(given, BAG_FIELDS, 'Model.bag');
  checkApartFromBags(out, bags);
  const values = bags.ids.given;
  const { ids } = detachAll(bags, ['ids', 'bounds', 'weights']);
  const [starts, numbers] = [keyStarts(bags), numberKeys(keys)];

  /** @param {Version} version @param {Task} task */
  async function action({ records, tables }, task) {
    const localIds = new Int32Array(ids.length);
    const features = featuresOf([...tables].map(([name, plan]) => [name, { ...plan.settings, plan }])).map(
      (feature) => {
        // The collection names a key that is missing.
        const number = numbers.get(feature.key) ?? keys.length;
        const [start, end] = [starts[number], starts[number + 1] ?? 0];
        const own = input(ids.type, ids.data.slice(start, end), ids.name, ids.given.slice(start, end));
        const { wanted, places } = within(`key ${show(feature.key)}`, () =>
          renumber(own, feature.table.plan.rows, (i) => start + i),
        );
        localIds.set(places, start);
        return { ...feature, wanted };
      },
    );
    const makers = await Promise.all(
      features.map(({ table, wanted }) =>
        readExcerpt({ records, plan: table.plan, task }, wanted, [table.paddingIndex ?? -1]),
      ),
    );
    return withStores(makers, (stores) => {
      const local = features.map(({ table, wanted, ...feature }, i) => ({
        ...feature,
        table: new Table(stores[i], { ...table, paddingIndex: localPadding(wanted, table.paddingIndex) }),
      }));
      return new Collection(local).bag({ keys, bags: { ...bags, ids: integers(localIds, ids.name) } }, out);
    });
  }
  return file.call(signal, [values], action);
}
