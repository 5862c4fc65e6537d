// Serves the executor's calls on tables.
import { ArrayStruct, Type } from '../../../generated/bridge.js';
import { Service } from '../../../generated/ops.js';
import { Bags, Feature, Listing, Pooling, Question, Scoring, writeScoring } from '../../../generated/tables.js';
import { writePoolingJob } from '../../tables/lookups.js';
import { ARRAY_OF, hostArray } from '../../wasm/instance.js';

/** @import { Store } from '../../tables/store.js' */
/** @import { Instance } from '../../wasm/instance.js' */

/**
 * A table in another memory than the graph's is called as JavaScript would call it, with views of the graph's buffers.
 * @param {Int32Array} words the graph's memory
 * @param {number} service
 * @param {Store} store
 * @param {number} job
 */
function callAcross(words, service, { kernels, address: table }, job) {
  const field = (/** @type {number} */ offset) => words[(job + offset) >>> 2];
  /** @param {number} at */
  function array(at) {
    const [type, length, data] = [ArrayStruct.type, ArrayStruct.length, ArrayStruct.data].map(
      (offset) => field(at + offset) >>> 0,
    );
    return type === Type.ABSENT ? undefined : hostArray(type, length, new ARRAY_OF[type](words.buffer, data, length));
  }
  if (service === Service.SCORING) {
    const question = {
      table,
      query: array(Scoring.question + Question.query),
      cosine: false,
      listing: Listing.GIVEN_IDS,
      isRough: false,
    };
    return kernels.call('scores', writeScoring, { question, out: array(Scoring.out), keepsOut: false });
  }
  const [ids, bounds, weights] = [Bags.ids, Bags.bounds, Bags.weights].map((offset) => array(Pooling.bags + offset));
  const [mode, padding] = [Feature.mode, Feature.padding].map((offset) => field(Pooling.features + offset));
  return kernels.call('pool', writePoolingJob, {
    bags: {
      ids,
      bounds,
      weights,
      layout: field(Pooling.bags + Bags.layout),
      keys: 1,
      batch: field(Pooling.bags + Bags.batch),
      faultFeature: 0,
    },
    out: array(Pooling.out),
    precise: field(Pooling.precise),
    ...{ keepsOut: false, outStride: field(Pooling.outStride), outColumn: 0, normalize: false, featureCount: 1 },
    features: [{ table, key: 0, mode, padding, weighted: weights !== undefined }],
  });
}

/** @param {Store[]} stores by the numbers that a program's jobs give them @returns {NonNullable<Instance['serve']>} */
export const serverOf = (stores) => (caller, service, number, job) => {
  const store = stores[number];
  const { kernels } = store;
  if (kernels.memory !== caller.memory) return callAcross(caller.words, service, store, job);
  return service === Service.POOLING ? kernels.exports.pool(job) : kernels.exports.scores(job);
};
