// Table.bag. Its arguments are read whole before the table is used, since reading them can run the caller's code.
import { Type } from '../../generated/bridge.js';
import { Feature, Mode, Pooling, writeFeature, writePooling } from '../../generated/tables.js';
import { checkChoice, checkFlag, checkOptions } from '../arguments.js';
import { hostArray, resultOf } from '../wasm/arrays.js';
import { checkApartFromBags, conflict, flatBags, nestedBags, withBagIds } from './bags.js';
import { explainBags } from './faults.js';
import { integers, isNested, nested, recycle } from './inputs.js';
import { withKernels } from './kernels.js';
import { idsIn, isKeys, readKeys } from './keys.js';
import { checkOut } from './results.js';
import { checkPadding, MODES } from './settings.js';

/** @import { FeatureFields, PoolingFields } from '../../generated/tables.js' */
/** @import { BagOptions } from '../types/index.js' */
/** @import { Writer } from '../wasm/instance.js' */
/** @import { Settings } from './settings.js' */
/** @import { Store } from './store.js' */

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
  const list = isNested(ids)
    ? nested(Type.I32, ids, 'ids')
    : isKeys(ids)
      ? readKeys(ids, 'ids', shifted)
      : integers(ids, 'ids');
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
 * @param {{ address: number, rows: number, dim: number }} table
 * @param {Pick<Settings, 'pooling' | 'paddingIndex'>} settings
 */
function featureOf({ bags, out, mode, paddingIndex }, { address, rows, dim }, settings) {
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

/** @param {BagCall} call @param {FeatureFields} feature @param {number} dim */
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

/**
 * @param {BagCall} call
 * @param {Store} store
 * @param {Pick<Settings, 'pooling' | 'paddingIndex'>} settings
 * @returns {Float32Array}
 */
export function pool(call, store, settings) {
  const job = poolingJob(call, featureOf(call, store, settings), store.dim);
  const fault = store.kernels.run('pool', writePoolingJob, job);
  if (fault) throw explainBags(fault, call.bags, store.rows);
  recycle(call.bags.ids);
  return resultOf(job.out);
}

/**
 * Refuses what `pool` would, but for the ids, with no table at hand.
 * @param {BagCall} call
 * @param {{ rows: number, dim: number }} shape
 * @param {Pick<Settings, 'pooling' | 'paddingIndex'>} settings
 */
export function checkBagCall(call, { rows, dim }, settings) {
  const job = poolingJob(call, featureOf(call, { address: 0, rows, dim }, settings), dim);
  const fault = withKernels(0, (kernels) => kernels.run('checkPooling', writePoolingJob, job));
  if (fault) throw explainBags(fault, call.bags, rows);
}
