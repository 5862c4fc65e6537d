// From the many ways of giving bags to the kernels' one.
import { Type } from '../../generated/bridge.js';
import { Layout } from '../../generated/tables.js';
import { EmbagError, mustBe } from '../errors.js';
import { floats, input, integers, isNested, nested } from './inputs.js';
import { checkApart } from './results.js';

/** @import { Input } from './inputs.js' */

/**
 * The fields of an embag_bags.
 * @typedef {{ ids: Input, bounds: Input | undefined, weights: Input | undefined, layout: number, keys: number,
 *   batch: number, faultFeature: number }} Bags
 */

/** @param {string} message */
export const conflict = (message) => new EmbagError('EMBAG_OPTION', message);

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
    if (wrong >= 0)
      throw mustBe(`weights[${wrong}]`, `one number for each of the ${lengths[wrong]} ids`, weights.given[wrong]);
  }
  return bagsOf(ids, input(Type.I32, lengths, 'lengths'), weights, Layout.LENGTHS);
}

/** The bags, with the ids that were found for their labels. Skipping may have made them shorter. @param {Bags} bags @param {Input} ids */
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
