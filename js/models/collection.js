// Lookups across all of a model's tables: TorchRec's EmbeddingBagCollection and EmbeddingCollection.
import { Status, Type } from '../../generated/bridge.js';
import * as abi from '../../generated/tables.js';
import { checkDistinct, checkLimit } from '../arguments.js';
import { EmbagError, inContext, show, showList, within } from '../errors.js';
import { checkApartFromBags } from '../tables/bags.js';
import { explainBags } from '../tables/faults.js';
import { recycle } from '../tables/inputs.js';
import { modeNumber, writePoolingJob } from '../tables/pool.js';
import { checkResultLength, floatResult } from '../tables/results.js';
import { tablesEpoch } from '../tables/store.js';
import { storeOf } from '../tables/table.js';
import { hostArray, resultOf } from '../wasm/arrays.js';
import { numberKeys } from './jagged.js';

/** @import * as Public from '../types/index.js' */
/** @import { Store } from '../tables/store.js' */
/** @import { Fault, Writer } from '../wasm/instance.js' */
/** @import { Request } from './jagged.js' */

/** One table serving one key. @typedef {{ key: string, tableName: string, title: string, table: Public.Table, mode: number }} Feature */
/**
 * The features from `first` that one call serves, and the column at which they start.
 * @typedef {{ first: number, column: number, store: Store, features: abi.FeatureFields[] }} Portion
 */

/** @type {Writer<abi.SequencesFields & { features: abi.SequenceFields[] }>} */
function writeSequencesJob(to, at, job) {
  abi.writeSequences(to, at, job);
  for (const [i, feature] of job.features.entries()) {
    abi.writeSequence(to, at + abi.Sequences.features + i * abi.Sequence.SIZE, feature);
  }
}

/** Whether a table takes a request's weights. @param {Pick<Public.Table, 'weighted' | 'pooling'>} table @param {boolean} hasWeights */
export function takesWeights({ weighted, pooling }, hasWeights) {
  if (weighted && !hasWeights) throw new EmbagError('EMBAG_OPTION', 'it is weighted, so the input needs weights');
  const takes = hasWeights && weighted !== false;
  modeNumber(pooling, takes);
  return takes;
}

/** @template {{ features?: readonly string[], pooling: Public.Pooling }} T @param {Iterable<[string, T]>} tables */
export const featuresOf = (tables) =>
  [...tables].flatMap(([tableName, table]) =>
    (table.features?.length ? table.features : [tableName]).map((key) => {
      return { key, tableName, title: `table ${show(tableName)}`, table, mode: modeNumber(table.pooling, false) };
    }),
  );

export class Collection {
  /** @type {Feature[]} */
  #features;
  #outputKeys;
  #dims;
  #width;
  /**
   * Requests nearly always have the form of the one before.
   * @type {{ keys: readonly string[], hasWeights: boolean | undefined, epoch: number, portions: Portion[] } | undefined}
   */
  #lastPlan;

  /** @param {Feature[]} features */
  constructor(features) {
    this.#features = features;
    checkLimit(this.#features.length, abi.MAX_KEYS, 'the model', 'features');
    const servers = new Map();
    for (const { key } of this.#features) servers.set(key, (servers.get(key) ?? 0) + 1);
    const outputKeys = this.#features.map(({ key, tableName }) => (servers.get(key) > 1 ? `${key}@${tableName}` : key));
    this.#outputKeys = checkDistinct(outputKeys, "the model's output keys");
    this.#dims = this.#features.map(({ table }) => table.dim);
    this.#width = this.#dims.reduce((sum, dim) => sum + dim, 0);
  }

  /** @param {Request} request @param {Float32Array | undefined} given */
  bag(request, given) {
    const { bags } = request;
    const out = floatResult(given, bags.batch * this.#width);
    checkApartFromBags(given, bags);
    const portions = this.#plan(request.keys, bags.weights !== undefined);
    const jobs = portions.map(({ column, features }) => ({
      bags,
      out,
      keepsOut: given !== undefined && portions.length === 1,
      outStride: this.#width,
      outColumn: column,
      normalize: false,
      precise: false,
      featureCount: features.length,
      features,
    }));
    if (given && portions.length > 1) this.#run('checkPooling', writePoolingJob, jobs, portions, request);
    this.#run('pool', writePoolingJob, jobs, portions, request);
    recycle(bags.ids);
    return { keys: this.#outputKeys.slice(), dims: this.#dims.slice(), values: resultOf(out) };
  }

  /** @param {Request} request */
  gather(request) {
    const { bags } = request;
    const portions = this.#plan(request.keys, undefined);
    const jobs = portions.map(({ features }) => ({
      bags,
      featureCount: features.length,
      features: features.map(({ table, key }) => {
        return { table, key, values: hostArray(Type.F32, 0), lengths: hostArray(Type.I32, bags.batch) };
      }),
    }));
    this.#run('gatherBags', writeSequencesJob, jobs, portions, request);
    /** @type {[string, { values: Float32Array, lengths: Int32Array }][]} */
    const entries = [];
    for (const { features } of jobs) {
      for (const { values, lengths } of features) {
        entries.push([this.#outputKeys[entries.length], { values: resultOf(values), lengths: resultOf(lengths) }]);
      }
    }
    return Object.fromEntries(entries);
  }

  /**
   * One call serves neighbouring features that share a memory, as far as the kernels' limits allow.
   * @param {readonly string[]} keys
   * @param {boolean | undefined} hasWeights undefined if nothing is pooled
   */
  #plan(keys, hasWeights) {
    const last = this.#lastPlan;
    const epoch = tablesEpoch();
    const isAlike = last?.epoch === epoch && last.hasWeights === hasWeights && last.keys.length === keys.length;
    if (isAlike && last.keys.every((key, i) => key === keys[i])) return last.portions;

    const numbers = numberKeys(keys);
    /** @type {Portion[]} */
    const portions = [];
    let column = 0;
    for (const [first, { key, title, table, mode }] of this.#features.entries()) {
      const number = numbers.get(key);
      if (number === undefined) {
        throw new EmbagError(
          'EMBAG_NAME',
          `keys must include ${show(key)}, which ${title} serves, got ${showList(keys)}`,
        );
      }
      const weighted = hasWeights !== undefined && within(title, () => takesWeights(table, hasWeights));
      const store = storeOf(table, title);
      const { address, dim } = store;
      let portion = portions[portions.length - 1];
      const isFull = portion?.features.length === abi.MAX_FEATURES || column + dim > portion?.column + abi.MAX_WIDTH;
      if (portion?.store.block.arena !== store.block.arena || isFull) {
        portion = { first, column, store, features: [] };
        portions.push(portion);
      }
      portion.features.push({ table: address, key: number, mode, padding: table.paddingIndex ?? -1, weighted });
      column += dim;
    }
    this.#lastPlan = { keys, hasWeights, epoch, portions };
    return portions;
  }

  /**
   * @template Job
   * @param {string} kernel
   * @param {Writer<Job>} write
   * @param {Job[]} jobs one for each portion. Their structs start with the embag_bags
   * @param {Portion[]} portions
   * @param {Request} request
   */
  #run(kernel, write, jobs, portions, request) {
    for (let i = 0; i < jobs.length; i++) {
      const { first, store } = portions[i];
      const { kernels } = store;
      const fault = kernels.run(kernel, write, jobs[i]);
      if (fault) throw explainRequest(fault, request, this.#features[first + kernels.field(abi.Bags.faultFeature)]);
    }
  }
}

/**
 * @param {Fault} fault
 * @param {Request} request
 * @param {Feature} feature the one that the kernel had reached
 */
function explainRequest(fault, request, { key, table }) {
  if (fault.status === Status.TOO_LONG) within(`key ${show(key)}`, () => checkResultLength(fault.position * table.dim));
  if (fault.array === request.bags.bounds) return explainBound(fault, request);
  return inContext(`key ${show(key)}`, explainBags(fault, request.bags, table.rows));
}

/** For a fault in the lengths or the offsets. @param {Fault} fault @param {Request} request */
export function explainBound(fault, { keys, bags }) {
  const error = explainBags(fault, bags, 0);
  if (fault.status === Status.IDS_LEFT_OVER) return error;
  // An offset ends the bag before its own.
  const bag = bags.layout === abi.Layout.LENGTHS ? fault.position : Math.max(fault.position - 1, 0);
  return inContext(`key ${show(keys[Math.floor(bag / bags.batch) || 0])}`, error);
}
