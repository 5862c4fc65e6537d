// What `embag inspect` shows of an index. The header has all of it.
import { EmbagError } from '../../errors.js';
import { planTables, vectorsOf } from '../../files/manifest.js';
import { describe, inIndex, TABLE_NAMES } from '../../search/file.js';
import { headerOf } from '../formats/source.js';

/** @import { Source } from '../formats/source.js' */

/** @param {Source} source */
export function describeIndex(source) {
  const { plans } = planTables(headerOf(source), { isIndex: true });
  const [table, centres] = TABLE_NAMES.map((name) => plans.find((plan) => plan.name === name));
  if (!table || !centres) throw new EmbagError('EMBAG_FORMAT', 'the index lacks its rows or its centres');
  const arePlain = plans.length === 2 && !centres.mapping;
  const { space, probes, recall, isRemote } = inIndex(() => describe(source.metadata, table, centres, arePlain));
  const { bits, storedRows, mapping, labels, fields } = table;
  const apart = vectorsOf(table).filter((tensor) => tensor !== mapping);
  const parts = [...source.tensors.values()].filter((tensor) => !apart.includes(tensor));
  return {
    rows: mapping?.shape[0] ?? storedRows,
    storedRows,
    dim: space.dim,
    bits,
    bytes: parts.reduce((sum, { byteLength }) => sum + byteLength, 0),
    metric: space.cosine ? 'cosine' : 'dot',
    lists: centres.storedRows,
    probes,
    recall,
    remote: isRemote || undefined,
    labels: labels !== undefined,
    integerLabels: labels && labels.dtype !== 'U8' ? true : undefined,
    fields,
  };
}
