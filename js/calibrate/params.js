// Histogram.params: checks the options, and turns a method's choice into a scale and a zero point.
import { checkChoice, checkFlag, checkOptions } from '../arguments.js';
import { EmbagError, mustBe } from '../errors.js';
import { checkQType, LEAST_CODE } from '../ops/encodings.js';
import { GREATEST_SCALE } from '../ops/limits.js';
import { coveringCodes } from './codes.js';
import { leastDivergence } from './divergence.js';
import { leastSquaredError } from './squared-error.js';

/** @import * as Api from '../types/calibrate.js' */
/** @import { Distribution } from './codes.js' */

const OWNER = 'Histogram.params';
/** @type {Api.Method[]} */
export const METHODS = ['minmax', 'percentile', 'l2', 'kl'];
const DEFAULT_PERCENTILE = 99.99;

/**
 * The value that this share of all values lies below, taking those of a bin as evenly spread.
 * @param {Distribution} distribution
 * @param {number} share
 */
function quantile({ bins, zeros, count, max }, share) {
  const negative = bins.filter(({ start }) => start < 0);
  let left = share * count;
  for (const bin of [...negative, { count: zeros, start: 0, end: 0 }, ...bins.slice(negative.length)]) {
    if (left < bin.count) return bin.start + ((bin.end - bin.start) * left) / bin.count;
    left -= bin.count;
  }
  return max;
}

/**
 * @param {Distribution} distribution
 * @param {Api.ParamsOptions | undefined} options
 * @returns {Api.QParams}
 */
export function chooseParams(distribution, options) {
  const given = checkOptions(options, ['method', 'dtype', 'symmetric', 'reduceRange', 'percentile'], OWNER);
  const { method = 'l2', percentile = DEFAULT_PERCENTILE } = given;
  checkChoice(method, METHODS, `${OWNER}: method`);
  if (given.percentile !== undefined && method !== 'percentile') {
    throw new EmbagError(
      'EMBAG_OPTION',
      `${OWNER}: percentile is an option of the method "percentile", not "${method}"`,
    );
  }
  if (typeof percentile !== 'number' || !(percentile > 50 && percentile <= 100)) {
    throw mustBe(`${OWNER}: percentile`, 'a number above 50 and at most 100', percentile, 'EMBAG_OPTION');
  }
  const reduction = checkFlag(given.reduceRange, `${OWNER}: reduceRange`) ? 2 : 1;
  const leastCode = LEAST_CODE[checkQType(given.dtype, OWNER)] / reduction;
  const format = { steps: 256 / reduction - 1, symmetric: checkFlag(given.symmetric, `${OWNER}: symmetric`) };

  const { min, max } = distribution;
  const whole = coveringCodes(min, max, format);
  const choose = {
    minmax: () => whole,
    percentile() {
      const [low, high] = [1 - percentile / 100, percentile / 100].map((share) => quantile(distribution, share));
      // Where nearly all values are zero, the few others are all that there is to fit.
      return low === 0 && high === 0 ? whole : coveringCodes(low, high, format);
    },
    l2: () => leastSquaredError(distribution, format),
    kl: () => leastDivergence(distribution, format),
  };
  const { scale, zero } = choose[method]();
  if (scale > GREATEST_SCALE) {
    throw new EmbagError(
      'EMBAG_LIMIT',
      `${OWNER}: values from ${min} to ${max} need a scale over the limit, ${GREATEST_SCALE}`,
    );
  }
  return { scale, zeroPoint: leastCode + zero };
}
