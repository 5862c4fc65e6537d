// Lookups across all of a model's tables: TorchRec's EmbeddingBagCollection and EmbeddingCollection.
import { Status, Type } from '../../generated/bridge.js';
import * as abi from '../../generated/tables.js';
import { allocate, checkDistinct, checkLimit, checkOptions, checkStrings, entriesOf } from '../arguments.js';
import { EmbagError, inContext, mustBe, show, showList, within } from '../errors.js';
import {
  checkResultLength,
  elementOf,
  floatResult,
  integerList,
  integers,
  MAX_IDS,
  nested,
  recycle,
} from '../tables/arrays.js';
import { explainBags } from '../tables/kernels.js';
import { checkApartFromBags, flatBags, modeNumber, writePoolingJob } from '../tables/lookups.js';
import { tablesEpoch } from '../tables/store.js';
import { storeOf } from '../tables/table.js';
import { hostArray, resultOf } from '../wasm/instance.js';

/** @import { Bags } from '../tables/lookups.js' */
/** @import { Store } from '../tables/store.js' */
/** @import * as Public from '../types/index.js' */
/** @import { Fault, Writer } from '../wasm/instance.js' */

// ---- Their input, a KeyedJaggedTensor

/** @typedef {{ keys: readonly string[], bags: Bags }} Request */

export const GATHER_FIELDS = ['keys', 'values', 'lengths', 'offsets'];
export const BAG_FIELDS = [...GATHER_FIELDS, 'weights'];

/** @type {typeof Public.jagged} */
export function jagged(bags) {
  const entries = entriesOf(bags, 'the bags');
  const batch = entries[0]?.[1]?.length;
  const nameList = (/** @type {number} */ list) => `${show(entries[Math.floor(list / batch)][0])}[${list % batch}]`;
  const lists = [];
  for (const [key, own] of entries) {
    if (!Array.isArray(own)) throw mustBe(show(key), 'an array with one bag for each sample', own);
    if (own.length !== batch) throw mustBe(show(key), `${batch} bags, as ${show(entries[0][0])} has`, own);
    for (const list of own) lists.push(Array.isArray(list) ? list : integerList(list, nameList(lists.length)));
  }
  const ids = nested(Type.I32, lists, 'the bags', nameList);
  const position = ids.data.findIndex((id) => id < 0);
  if (position >= 0) {
    const { name, value } = elementOf(ids, position);
    throw mustBe(name, `an integer from 0 to ${MAX_IDS}`, value, 'EMBAG_ID', { position });
  }
  const [values, lengths] = [ids.data, ids.lengths].map((data) => allocate(Int32Array, /** @type {any} */ (data)));
  return { keys: entries.map(([key]) => key), values, lengths };
}

/**
 * @param {Public.Jagged} input
 * @param {readonly string[]} fields those that the method takes
 * @param {string} owner
 * @returns {Request}
 */
export function readJagged(input, fields, owner) {
  const { keys: given, values, offsets, lengths, weights } = checkOptions(input, fields, `the input of ${owner}`);
  if (Array.isArray(given)) checkLimit(given.length, abi.MAX_KEYS, 'the input', 'keys');
  const keys = checkStrings(Array.isArray(given) ? given.slice() : given, 'keys');
  const bags = flatBags(integers(values, 'values'), offsets, lengths, weights, true);
  const { bounds, layout } = bags;
  if (!bounds) throw new EmbagError('EMBAG_OPTION', `the input of ${owner} needs lengths or offsets`);

  bags.keys = keys.length;
  bags.batch &&= bags.batch / keys.length;
  if (!Number.isInteger(bags.batch)) {
    const expected = `${keys.length} keys × the batch size${layout === abi.Layout.LENGTHS ? '' : ' + 1'}`;
    throw mustBe(`the length of ${bounds.name}`, expected, bounds.length, 'EMBAG_OFFSETS');
  }
  return { keys, bags };
}

/** Each key's number. @param {readonly string[]} keys */
export const numberKeys = (keys) => new Map(checkDistinct(keys, 'keys').map((key, number) => [key, number]));

// ---- Lookups

/**
 * One table serving one key.
 * @typedef {{ key: string, tableName: string, title: string, table: Public.Table, mode: number }} Feature
 */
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

/**
 * Whether a table takes a request's weights.
 * @param {Pick<Public.Table, 'weighted' | 'pooling'>} table
 * @param {boolean} hasWeights
 */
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
   * @type {{ keys: readonly string[], hasWeights?: boolean, epoch: number, portions: Portion[] } | undefined}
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
        const message = `keys must include ${show(key)}, which ${title} serves, got ${showList(keys)}`;
        throw new EmbagError('EMBAG_NAME', message);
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
