// Table.gather and Table.bag. A call's arguments are read whole before the table is used, since reading them can run
// the caller's code.
import { Type } from '../../generated/bridge.js';
import {
  Feature,
  Layout,
  Mode,
  Pooling,
  SMALL_BAG,
  SMALL_DIM,
  SmallBag,
  writeFeature,
  writeLookup,
  writePooling,
} from '../../generated/tables.js';
import { allocate, checkChoice, checkFlag, checkOptions, isRecord, typedArrayName } from '../arguments.js';
import { EmbagError, mustBe } from '../errors.js';
import { hostArray, resultOf } from '../wasm/instance.js';
import {
  checkApart,
  checkOut,
  floatResult,
  floats,
  input,
  integers,
  isNested,
  nested,
  overlap,
  recycle,
} from './arrays.js';
import { checkPadding, DEFAULT_SETTINGS, MODES } from './formats.js';
import { idsIn, isKeys, localPadding, readKeys } from './ids.js';
import { explainBags, explainLookup, withKernels } from './kernels.js';

/** @import { FeatureFields, PoolingFields } from '../../generated/tables.js' */
/** @import { BagOptions } from '../types/index.js' */
/** @import { Writer } from '../wasm/instance.js' */
/** @import { Input } from './arrays.js' */
/** @import { Settings } from './formats.js' */
/** @import { Renumbered } from './ids.js' */
/** @import { Store } from './store.js' */

/**
 * @param {Input | undefined} ids every id, if absent
 * @param {Float32Array | undefined} given
 * @param {Store} store
 * @returns {Float32Array}
 */
export function gather(ids, given, { kernels, address: table, rows, dim }) {
  const out = floatResult(given, (ids?.length ?? rows) * dim);
  checkApart(given, ids);
  const fault = kernels.run('gather', writeLookup, { table, ids, out, keepsOut: given !== undefined });
  if (fault) throw explainLookup(fault, rows);
  return resultOf(out);
}

// ---- From the many ways of giving bags to the kernels' one

/**
 * The fields of an embag_bags.
 * @typedef {{ ids: Input, bounds: Input | undefined, weights: Input | undefined, layout: number, keys: number,
 *   batch: number, faultFeature: number }} Bags
 */

/** @param {string} message */
const conflict = (message) => new EmbagError('EMBAG_OPTION', message);

/**
 * @param {Input} ids
 * @param {Input | undefined} bounds
 * @param {Input | undefined} weights
 * @param {number} layout
 * @returns {Bags}
 */
function bagsOf(ids, bounds, weights, layout) {
  const batch = bounds === undefined ? 1 : Math.max(bounds.length - Number(layout === Layout.OFFSETS_AND_END), 0);
  return { ids, bounds, weights, layout, keys: 1, batch, faultFeature: 0 };
}

/**
 * @param {Input} ids
 * @param {unknown} offsets
 * @param {unknown} lengths
 * @param {unknown} givenWeights
 * @param {boolean} includeLastOffset
 */
export function flatBags(ids, offsets, lengths, givenWeights, includeLastOffset) {
  if (offsets !== undefined && lengths !== undefined) throw conflict('give offsets or lengths, not both');
  const weights = givenWeights === undefined ? undefined : floats(givenWeights, 'weights');
  if (weights && weights.length !== ids.length) {
    throw mustBe('weights', `one number for each of the ${ids.length} ids`, givenWeights);
  }
  if (lengths !== undefined) return bagsOf(ids, integers(lengths, 'lengths'), weights, Layout.LENGTHS);
  if (offsets === undefined) return bagsOf(ids, undefined, weights, Layout.ONE_BAG);
  const layout = includeLastOffset ? Layout.OFFSETS_AND_END : Layout.OFFSETS;
  return bagsOf(ids, integers(offsets, 'offsets'), weights, layout);
}

/** @param {Input} ids nested @param {unknown} givenWeights */
export function nestedBags(ids, givenWeights) {
  const lengths = /** @type {Int32Array} */ (ids.lengths);
  let weights;
  if (givenWeights !== undefined) {
    weights = isNested(givenWeights) ? nested(Type.F32, givenWeights, 'weights') : undefined;
    if (weights?.lengths.length !== lengths.length) {
      throw mustBe('weights', `nested as the ids are, in ${lengths.length} lists`, givenWeights);
    }
    const wrong = weights.lengths.findIndex((length, i) => length !== lengths[i]);
    if (wrong >= 0) {
      throw mustBe(`weights[${wrong}]`, `one number for each of the ${lengths[wrong]} ids`, weights.given[wrong]);
    }
  }
  return bagsOf(ids, input(Type.I32, lengths, 'lengths'), weights, Layout.LENGTHS);
}

/**
 * The bags, with the ids that were found for their labels. Skipping may have made them shorter.
 * @param {Bags} bags
 * @param {Input} ids
 */
export function withBagIds(bags, ids) {
  if (ids === bags.ids) return bags;
  return { ...bags, ids, bounds: ids.lengths ? input(Type.I32, ids.lengths, 'lengths') : bags.bounds };
}

/** @param {Float32Array | undefined} out @param {Bags} bags */
export function checkApartFromBags(out, { ids, bounds, weights }) {
  if (out === undefined) return;
  checkApart(out, ids);
  checkApart(out, bounds);
  checkApart(out, weights);
}

// ---- Pooling

/** @typedef {ReturnType<typeof readBagCall>} BagCall */

export const BAG_OPTIONS = [
  'out',
  'offsets',
  'lengths',
  'mode',
  'weights',
  'paddingIndex',
  'normalize',
  'includeLastOffset',
];

/** @type {Writer<PoolingFields & { features: FeatureFields[] }>} */
export function writePoolingJob(to, at, job) {
  writePooling(to, at, job);
  const { features } = job;
  for (let i = 0; i < features.length; i++) writeFeature(to, at + Pooling.features + i * Feature.SIZE, features[i]);
}

/**
 * The number of a mode, for embag_feature.
 * @param {unknown} mode
 * @param {boolean} weighted
 */
export function modeNumber(mode, weighted) {
  if (mode === 'sum') return Mode.SUM;
  if (mode === 'max' && weighted) throw conflict("weights cannot be used with 'max' pooling");
  return checkChoice(mode, MODES, 'mode') === 'mean' ? Mode.MEAN : Mode.MAX;
}

/**
 * @param {unknown} ids
 * @param {BagOptions | undefined} options
 * @param {readonly string[]} known
 */
export function readBagCall(ids, options, known = BAG_OPTIONS) {
  const given = checkOptions(options, known, 'bag');
  const { out, offsets, lengths, weights, mode, paddingIndex } = given;
  const normalize = checkFlag(given.normalize, 'normalize');
  const includeLastOffset = checkFlag(given.includeLastOffset, 'includeLastOffset');
  if (includeLastOffset && offsets === undefined) throw conflict('includeLastOffset needs offsets');
  const isDivided = offsets !== undefined || lengths !== undefined;
  const shifted = isDivided || weights !== undefined ? 'offsets, lengths and weights' : undefined;
  let list;
  if (isNested(ids)) list = nested(Type.I32, ids, 'ids');
  else if (isKeys(ids)) list = readKeys(ids, 'ids', shifted);
  else list = integers(ids, 'ids');
  if (list.lengths && isDivided) throw conflict('nested ids take neither offsets nor lengths');
  const bags = list.lengths ? nestedBags(list, weights) : flatBags(list, offsets, lengths, weights, includeLastOffset);
  return { bags, out, mode, paddingIndex, normalize };
}

/** Finds the ids of a call that gave labels. @param {BagCall} call @param {Store} store */
export function findBagIds(call, store) {
  call.bags = withBagIds(call.bags, idsIn(call.bags.ids, store));
  return call;
}

/**
 * Checks the rest of a call against a table, and gives its embag_feature.
 * @param {BagCall} call
 * @param {Pick<Store, 'address' | 'rows' | 'dim' | 'settings'>} table
 */
function featureOf({ bags, out, mode, paddingIndex }, { address, rows, dim, settings }) {
  const weighted = bags.weights !== undefined;
  checkOut(out, bags.batch * dim);
  checkApartFromBags(out, bags);
  return {
    table: address,
    key: 0,
    mode: modeNumber(mode === undefined ? settings.pooling : mode, weighted),
    padding: checkPadding(paddingIndex, rows) ?? settings.paddingIndex ?? -1,
    weighted,
  };
}

/**
 * The job that pools bags from one table.
 * @param {BagCall} call
 * @param {FeatureFields} feature
 * @param {number} dim
 */
function poolingJob({ bags, out, normalize }, feature, dim) {
  const result = hostArray(Type.F32, bags.batch * dim, out);
  const keepsOut = out !== undefined;
  return {
    bags,
    out: result,
    keepsOut,
    outStride: dim,
    outColumn: 0,
    normalize,
    precise: false,
    featureCount: 1,
    features: [feature],
  };
}

/** @param {BagCall} call @param {Store} store @returns {Float32Array} */
export function pool(call, store) {
  const job = poolingJob(call, featureOf(call, store), store.dim);
  const fault = store.kernels.run('pool', writePoolingJob, job);
  if (fault) throw explainBags(fault, call.bags, store.rows);
  recycle(call.bags.ids);
  return resultOf(job.out);
}

/**
 * Pools from a store of only the rows that the call names.
 * @param {BagCall} call
 * @param {Store} excerpt
 * @param {Renumbered} ids
 * @param {Settings} settings of the whole table
 */
export function poolExcerpt(call, excerpt, { wanted, local }, settings = DEFAULT_SETTINGS) {
  excerpt.settings = { ...settings, paddingIndex: localPadding(wanted, call.paddingIndex ?? settings.paddingIndex) };
  return pool({ ...call, bags: { ...call.bags, ids: local }, paddingIndex: undefined }, excerpt);
}

/**
 * Refuses what `pool` would, but for the ids, with no table at hand.
 * @param {BagCall} call
 * @param {{ rows: number, dim: number, settings?: Settings }} table
 */
export function checkBagCall(call, { rows, dim, settings = DEFAULT_SETTINGS }) {
  const job = poolingJob(call, featureOf(call, { address: 0, rows, dim, settings }), dim);
  const fault = withKernels(0, (kernels) => kernels.run('checkPooling', writePoolingJob, job));
  if (fault) throw explainBags(fault, call.bags, rows);
}

// ---- One short bag
//
// The commonest call has one short bag and no weights. Making the objects of a general call would take longer than
// pooling it, so this makes none. Whatever it declines, errors included, is left to `pool`.

const NO_OPTIONS = {};

/**
 * Whether offsets or lengths are absent, or one number that makes all ids one bag.
 * @param {any} list
 * @param {number} only
 */
const isWhole = (list, only) =>
  list === undefined ||
  ((Array.isArray(list) || typedArrayName(list) === 'Int32Array') && list.length === 1 && list[0] === only);

const asFloat = new Float32Array(1);
const asInteger = new Int32Array(asFloat.buffer);

/**
 * Whether `out` overlaps some integers. Asking an array for its buffer takes about as long as a short bag does. So this
 * first reads the place where they would meet through both arrays: if the bits differ, they are not one memory.
 * @param {Float32Array} out
 * @param {any} integers undefined, a plain array, or an Int32Array with no element whose bits are a NaN
 */
function overwrites(out, integers) {
  if (integers === undefined || Array.isArray(integers)) return false;
  const distance = (integers.byteOffset - out.byteOffset) / 4;
  if (distance >= out.length || -distance >= integers.length) return false;
  asFloat[0] = out[Math.max(distance, 0)];
  return asInteger[0] === integers[Math.max(-distance, 0)] && overlap(out, integers);
}

/**
 * @param {any} given the ids
 * @param {any} options
 * @param {Store | undefined} store
 * @returns {Float32Array | undefined}
 */
export function poolOneBag(given, options = NO_OPTIONS, store) {
  if (store === undefined || !isRecord(options)) return undefined;
  for (const name in options) {
    const isSimple = name === 'out' || name === 'mode' || name === 'offsets' || name === 'lengths';
    if (!isSimple && options[name] !== undefined) return undefined;
  }
  const { settings } = store;
  const { out, mode = settings.pooling, offsets, lengths } = options;
  // A class's getters are not listed above.
  const other = options.weights ?? options.paddingIndex ?? options.normalize ?? options.includeLastOffset;
  if (other !== undefined) return undefined;
  const isPlain = Array.isArray(given) && typeof given[0] === 'number';
  const count = isPlain || typedArrayName(given) === 'Int32Array' ? given.length : 0;
  if (count === 0 || count > SMALL_BAG) return undefined;
  if (!isWhole(offsets, 0) || !isWhole(lengths, count) || (offsets && lengths)) return undefined;
  const ids = isPlain ? integers(given, 'ids').data : given;

  // The caller's code has now run, and may have disposed of the table.
  if (store.block === undefined || store.dim > SMALL_DIM || ids.length !== count) return undefined;
  const { dim, kernels } = store;
  if (out !== undefined && (typedArrayName(out) !== 'Float32Array' || out.length !== dim)) return undefined;
  if (kernels.isRunning || (mode !== 'sum' && mode !== 'mean' && mode !== 'max')) return undefined;

  const { words, job } = kernels;
  words.set(ids, (job + SmallBag.ids) >>> 2);
  const number = mode === 'sum' ? Mode.SUM : mode === 'mean' ? Mode.MEAN : Mode.MAX;
  if (!kernels.exports.poolSmall(job, store.address, number, settings.paddingIndex ?? -1, count)) return undefined;
  const pooled = kernels.list(Type.F32, SmallBag.out, dim);
  if (out === undefined) return allocate(Float32Array, pooled);
  if (overwrites(out, given) || overwrites(out, offsets ?? lengths)) return undefined;
  out.set(pooled);
  return out;
}
