// Table.bag. Its arguments are read whole before the table is used, since reading them can run the caller's code.
import { Feature, Mode, Pooling, writeFeature, writePooling } from '../../generated/tables.js';
import { checkChoice, checkFlag, checkOptions } from '../arguments.js';
import { resultOf } from '../wasm/arrays.js';
import { checkApartFromBags, conflict, flatBags, nestedBags } from './bags.js';
import { explainBags } from './faults.js';
import { integers, isNested } from './inputs.js';
import { withKernels } from './kernels.js';
import { floatResult } from './results.js';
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
  if (!isNested(ids)) {
    const bags = flatBags(integers(ids, 'ids'), offsets, lengths, weights, includeLastOffset);
    return { bags, out, mode, paddingIndex, normalize };
  }
  if (offsets !== undefined || lengths !== undefined) throw conflict('nested ids take neither offsets nor lengths');
  return { bags: nestedBags(ids, weights), out, mode, paddingIndex, normalize };
}

/**
 * The job that makes a call on a table.
 * @param {BagCall} call
 * @param {{ address: number, rows: number, dim: number }} table
 * @param {Pick<Settings, 'pooling' | 'paddingIndex'>} settings
 */
function poolingJob({ bags, out, mode, paddingIndex, normalize }, { address, rows, dim }, settings) {
  const weighted = bags.weights !== undefined;
  const result = floatResult(out, bags.batch * dim);
  checkApartFromBags(out, bags);
  const feature = {
    table: address,
    key: 0,
    mode: modeNumber(mode === undefined ? settings.pooling : mode, weighted),
    padding: checkPadding(paddingIndex, rows) ?? settings.paddingIndex ?? -1,
    weighted,
  };
  const keepsOut = out !== undefined;
  return { bags, out: result, keepsOut, outStride: dim, outColumn: 0, normalize, featureCount: 1, features: [feature] };
}

/**
 * @param {BagCall} call
 * @param {Store} store
 * @param {Pick<Settings, 'pooling' | 'paddingIndex'>} settings
 * @returns {Float32Array}
 */
export function pool(call, store, settings) {
  const job = poolingJob(call, store, settings);
  const fault = store.kernels.run('pool', writePoolingJob, job);
  if (fault) throw explainBags(fault, call.bags, store.rows);
  return resultOf(job.out);
}

/**
 * Refuses what `pool` would, but for the ids, with no table at hand.
 * @param {BagCall} call
 * @param {{ rows: number, dim: number }} shape
 * @param {Pick<Settings, 'pooling' | 'paddingIndex'>} settings
 */
export function checkBagCall(call, { rows, dim }, settings) {
  const job = poolingJob(call, { address: 0, rows, dim }, settings);
  const fault = withKernels(0, (kernels) => kernels.run('checkPooling', writePoolingJob, job));
  if (fault) throw explainBags(fault, call.bags, rows);
}
