// RemoteModel.bag. Each feature gets a table of the rows that its key names, and those pool as a loaded model's do.
import { Layout } from '../../generated/tables.js';
import { checkOptions } from '../arguments.js';
import { show, within } from '../errors.js';
import { Collection, featuresOf } from '../models/collection.js';
import { BAG_FIELDS, numberKeys, readJagged } from '../models/jagged.js';
import { checkApartFromBags } from '../tables/bags.js';
import { copyIds, localPadding, renumber } from '../tables/ids.js';
import { detachAll, input, integers } from '../tables/inputs.js';
import { checkBagCall } from '../tables/pool.js';
import { Table } from '../tables/table.js';
import { readExcerpt, withStores } from './excerpt.js';

/** @import { Bags } from '../tables/bags.js' */
/** @import { Input } from '../tables/inputs.js' */
/** @import { Jagged } from '../types/index.js' */
/** @import { RemoteFile, Version } from './file.js' */
/** @import { Task } from './task.js' */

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

/** @param {RemoteFile} file @param {Jagged} given @param {any} options */
export async function bagFeatures(file, given, options) {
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
