// A Cloudflare Worker that pools a table and searches an index, both of which stay in R2, however large.
import { EmbagError, open, openIndex, r2Reader } from 'embag/remote';

/**
 * @import { R2Binding, RangeReader, RemoteIndex, RemoteModel } from 'embag/remote'
 * @typedef {{ BUCKET: R2Binding, MODEL_KEY: string, INDEX_KEY: string }} Env
 * @typedef {(env: Env, request: any) => Promise<object>} Route
 */

const MAX_BODY_BYTES = 64 << 10;
/** A Worker has 128 MB, and six connections for each request. */
const OPEN_OPTIONS = { cacheBytes: 24 << 20, concurrency: 6 };
const CALLERS_FAULTS = ['ARGUMENT', 'OPTION', 'ID', 'OFFSETS', 'NOT_FINITE', 'NAME', 'LIMIT'].map((c) => `EMBAG_${c}`);

// The free plan allows a request 1,000 reads of R2, and these limits keep within that.
/** An id costs a read, or two with a mapping. */
const MAX_IDS = 200;
/** A label costs about three more. */
const MAX_LABELS = 100;
/** A list costs one. A search without `probes` reads as many as it needs. */
const MAX_PROBES = 256;
/** The label of a result costs two. */
const MAX_K = 100;

// These are the open files, and not promises of them: a request that waits on another's promise can hang.
/** @type {RemoteModel | undefined} */
let model;
/** @type {RemoteIndex | undefined} */
let index;

/**
 * A file that does not open is never the caller's fault, so the error loses its code.
 * @template T
 * @param {(source: RangeReader, options: object) => Promise<T>} opener
 * @param {R2Binding} bucket
 * @param {string} key
 */
function openObject(opener, bucket, key) {
  return opener(r2Reader(bucket, key), OPEN_OPTIONS).catch((cause) => {
    throw new Error(`could not open ${key}: ${cause.message}`, { cause });
  });
}

/** For a table that is gone, or that has no labels. @param {any} error */
function ignoreUnknownName(error) {
  if (error.code !== 'EMBAG_NAME') throw error;
}

/**
 * embag itself refuses a count that is no number.
 * @param {unknown} count
 * @param {number} most
 * @param {string} name
 */
function checkCount(count, most, name) {
  if (typeof count === 'number' && count > most) {
    throw new EmbagError('EMBAG_LIMIT', `${name} is ${count}; the limit is ${most}`);
  }
}

/** @param {unknown} list flat or nested */
const lengthOf = (list) => (Array.isArray(list) ? Math.max(list.length, list.flat().length) : 0);

/**
 * @param {any} ids a list, or `{ labels }`
 * @param {string} name
 */
function checkIds(ids, name) {
  checkCount(lengthOf(ids), MAX_IDS, `the number of ${name}`);
  checkCount(lengthOf(ids?.labels), MAX_LABELS, 'the number of labels');
}

/** @param {Float32Array} values */
function finite(values) {
  if (values.every(Number.isFinite)) return Array.from(values);
  throw new EmbagError('EMBAG_NOT_FINITE', 'the result overflows float32: scale the numbers you sent down');
}

/** @type {Route} */
async function bag(env, { table: name, ids, labels, missing, ...options }) {
  model ??= await openObject(open, env.BUCKET, env.MODEL_KEY);
  // `table` knows the names in the version that was read last. A call for no rows moves on to a newer one.
  await model.table(model.names[0]).gather([]).catch(ignoreUnknownName);
  const table = model.table(name);
  const hasLabels = labels !== undefined || missing !== undefined;
  if (hasLabels && ids !== undefined)
    throw new EmbagError('EMBAG_OPTION', 'ids cannot be given with labels or missing');
  const bags = hasLabels ? { labels, missing } : ids;
  for (const list of [bags, options.offsets, options.lengths]) checkIds(list, 'ids or bags');
  const values = finite(await table.bag(bags, options));
  return { dim: table.dim, values };
}

/** @type {Route} */
async function topK(env, { query, k = 10, probes, ...options }) {
  checkCount(k, MAX_K, 'k');
  checkCount(probes, MAX_PROBES, 'probes');
  checkIds(options.exclude, 'excluded ids');
  checkIds(options.candidates, 'candidates');
  index ??= await openObject(openIndex, env.BUCKET, env.INDEX_KEY);
  const { ids, scores } = await index.topK(query, k, { ...options, probes });
  const labels = await index.labelsOf(ids).catch(ignoreUnknownName);
  return { ids: Array.from(ids), scores: finite(scores), labels };
}

/** @type {Record<string, Route | undefined>} */
const ROUTES = { 'POST /bag': bag, 'POST /topk': topK };

/** @type {(status: number, error: string, code?: string) => Response} */
const refuse = (status, error, code) => Response.json({ error, code }, { status });

/**
 * @param {Request} request
 * @param {Env} env
 */
async function answer(request, env) {
  const route = ROUTES[`${request.method} ${new URL(request.url).pathname}`];
  if (!route) return refuse(404, `the routes are ${Object.keys(ROUTES).join(' and ')}`);
  const length = request.headers.get('content-length');
  if (length === null) return refuse(411, 'the request must have a Content-Length');
  if (Number(length) > MAX_BODY_BYTES) return refuse(413, `the body is over the limit of ${MAX_BODY_BYTES} bytes`);

  const body = await request.json().catch(() => undefined);
  const isObject = typeof body === 'object' && body !== null && !Array.isArray(body);
  if (!isObject) return refuse(400, 'the body must be a JSON object');
  const reply = await route(env, body).catch((error) => {
    // The object was replaced, and the next call reads the new one.
    if (error.code === 'EMBAG_CHANGED') return route(env, body);
    throw error;
  });
  return Response.json(reply);
}

export default {
  /** @type {typeof answer} */
  fetch: (request, env) =>
    answer(request, env).catch((error) => {
      if (CALLERS_FAULTS.includes(error.code)) return refuse(400, error.message, error.code);
      console.error(error);
      return refuse(503, 'the model is not available');
    }),
};
