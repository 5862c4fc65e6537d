// A Cloudflare Worker that pools a table and searches an index, both of which stay in R2, however large.
import { open, openIndex, r2Reader } from 'embag/remote';
import { bag, topK } from './routes.js';

/** @import { R2Binding } from 'embag/remote' */

/** @typedef {{ BUCKET: R2Binding, MODEL_KEY: string, INDEX_KEY: string }} Env */
/** `file` is the open file, and not a promise of it: a request that waits on another's promise can hang. */
/** @typedef {{ key: 'MODEL_KEY' | 'INDEX_KEY', open: typeof open | typeof openIndex, compute: (file: any, request: object) => Promise<object>, file?: object }} Route */

const MOST_BODY_BYTES = 64 << 10;
/** A Worker has 128 MB, and six connections for each request. */
const OPEN_OPTIONS = { cacheBytes: 24 << 20, concurrency: 6 };
const CALLERS_FAULTS = ['ARGUMENT', 'OPTION', 'ID', 'OFFSETS', 'NOT_FINITE', 'NAME', 'LIMIT'].map((c) => `EMBAG_${c}`);

/** @type {Record<string, Route | undefined>} */
const ROUTES = {
  'POST /bag': { key: 'MODEL_KEY', open, compute: bag },
  'POST /topk': { key: 'INDEX_KEY', open: openIndex, compute: topK },
};

/** @param {Route} route @param {Env} env */
async function fileOf(route, env) {
  route.file ??= await route.open(r2Reader(env.BUCKET, env[route.key]), OPEN_OPTIONS).catch((cause) => {
    throw new Error(`could not open ${env[route.key]}: ${cause.message}`, { cause });
  });
  return route.file;
}

/** @param {Route} route @param {Env} env @param {object} request @returns {Promise<object>} */
async function compute(route, env, request, mayRetry = true) {
  const file = await fileOf(route, env);
  try {
    return await route.compute(file, request);
  } catch (/** @type {any} */ error) {
    if (error.code !== 'EMBAG_CHANGED' || !mayRetry) throw error;
    if (route.file === file) route.file = undefined;
    return compute(route, env, request, false);
  }
}

/** @param {number} status @param {string} error @param {string} [code] */
const refuse = (status, error, code) => Response.json({ error, code }, { status });

/** @param {Request} request @param {Env} env */
async function answer(request, env) {
  const route = ROUTES[`${request.method} ${new URL(request.url).pathname}`];
  if (!route) return refuse(404, `the routes are ${Object.keys(ROUTES).join(' and ')}`);
  const length = request.headers.get('content-length');
  if (length === null) return refuse(411, 'the request must have a Content-Length');
  if (Number(length) > MOST_BODY_BYTES) return refuse(413, `the body is over the limit of ${MOST_BODY_BYTES} bytes`);

  const body = await request.json().catch(() => undefined);
  if (body?.constructor !== Object) return refuse(400, 'the body must be a JSON object');
  return Response.json(await compute(route, env, body));
}

export default {
  /** @param {Request} request @param {Env} env */
  fetch: (request, env) =>
    answer(request, env).catch((error) => {
      if (CALLERS_FAULTS.includes(error.code)) return refuse(400, error.message, error.code);
      console.error(error);
      return refuse(503, 'the model is not available');
    }),
};
