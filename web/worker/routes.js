// What the Worker computes. The free plan allows a request 1,000 reads of R2, and the limits here keep within that.
import { EmbagError } from 'embag/remote';

/** @import { RemoteIndex, RemoteModel } from 'embag/remote' */

/** An id costs a read, or two with a mapping. */
const MOST_IDS = 200;
/** A label costs about three more. */
const MOST_LABELS = 100;
/** A list costs one. A search without `probes` reads as many as it needs. */
const MOST_PROBES = 256;
/** The label of a result costs two. */
const MOST_K = 100;

/** @param {unknown} list @param {number} most @param {string} name */
function checkLength(list, most, name) {
  if (Array.isArray(list) && Math.max(list.length, list.flat().length) > most) {
    throw new EmbagError('EMBAG_LIMIT', `there are too many ${name}; the limit is ${most}`);
  }
}

/** @param {any} ids a list, or `{ labels }` @param {string} name */
function checkIds(ids, name) {
  checkLength(ids, MOST_IDS, name);
  checkLength(ids?.labels, MOST_LABELS, 'labels');
}

/** @param {Float32Array} values */
function finite(values) {
  if (values.every(Number.isFinite)) return Array.from(values);
  throw new EmbagError('EMBAG_NOT_FINITE', 'the result overflows float32: scale the numbers you sent down');
}

/** @param {RemoteModel} model @param {any} request */
export async function bag(model, { table: name, ids, labels, missing, ...options }) {
  const table = model.table(name);
  const hasLabels = labels !== undefined || missing !== undefined;
  if (hasLabels && ids !== undefined)
    throw new EmbagError('EMBAG_OPTION', 'ids cannot be given with labels or missing');
  const bags = hasLabels ? { labels, missing } : ids;
  for (const list of [bags, options.offsets, options.lengths]) checkIds(list, 'ids or bags');
  const values = finite(await table.bag(bags, options));
  return { dim: table.dim, values };
}

/** @param {RemoteIndex} index @param {any} request */
export async function topK(index, { query, k = 10, probes, ...options }) {
  if (k > MOST_K) throw new EmbagError('EMBAG_LIMIT', `k is ${k}; the limit is ${MOST_K}`);
  if (probes > MOST_PROBES) throw new EmbagError('EMBAG_LIMIT', `probes is ${probes}; the limit is ${MOST_PROBES}`);
  checkIds(options.exclude, 'excluded ids');
  checkIds(options.candidates, 'candidates');
  const { ids, scores } = await index.topK(query, k, { ...options, probes });
  const labels = await index
    .labelsOf(ids)
    .catch((error) => (error.code === 'EMBAG_NAME' ? undefined : Promise.reject(error)));
  return { ids: Array.from(ids), scores: finite(scores), labels };
}
