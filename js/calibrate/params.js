// Histogram.params: the ways to choose a scale and a zero point for a distribution.
import { checkChoice, checkFlag, checkOptions } from '../arguments.js';
import { EmbagError, mustBe } from '../errors.js';
import { checkQType, MAX_SCALE, MIN_CODE, MIN_SCALE } from '../ops/tensors.js';

/** @import * as Api from '../types/calibrate.js' */

/**
 * @typedef {{ count: number, start: number, end: number }} Bin its values are taken as evenly spread
 * @typedef {{ bins: Bin[], width: number, zeros: number, count: number, min: number, max: number }} Distribution
 *   `bins` are those that hold a value, in order
 * @typedef {{ steps: number, symmetric: boolean }} Format the codes run from 0 to `steps`
 * @typedef {{ scale: number, zero: number }} Quantizer code q stands for scale · (q − zero)
 */

/** @param {number} scale */
const toScale = (scale) => Math.fround(Math.max(scale, MIN_SCALE));

/** @param {number} value */
function roundTiesToEven(value) {
  const nearest = Math.round(value);
  return nearest - value === 0.5 ? nearest - (nearest % 2) : nearest;
}

/**
 * The scale and zero point that cover a range and zero, as PyTorch's observers choose them.
 * @param {number} min
 * @param {number} max
 * @param {Format} format
 * @returns {Quantizer}
 */
function quantizerFor(min, max, { steps, symmetric }) {
  const below = Math.max(-min, 0);
  const above = Math.max(max, 0);
  const span = symmetric ? 2 * Math.max(below, above) : below + above;
  // Any scale holds zero exactly, and 1 is safe to multiply with others.
  const scale = span === 0 ? 1 : toScale(Math.min(Math.fround(span), 2 ** 129) / steps);
  return { scale, zero: symmetric ? (steps + 1) / 2 : Math.min(roundTiesToEven(Math.fround(below / scale)), steps) };
}

// ---- The method 'l2'

/** From one scale that is tried to the next. */
const SCALE_STEP = 0.997;
/** Past its minimum the error rises, though not steadily. So the search ends once it is this many times the best. */
const STOPPING_RATIO = 1.5;

/**
 * The squared error of quantizing, integrated from 0 to x, in units of the scale.
 * @param {number} x
 * @param {number} lowest the least step that has a code
 * @param {number} highest
 */
function errorUpTo(x, lowest, highest) {
  const step = Math.min(Math.max(Math.floor(x + 0.5), lowest), highest);
  const rest = x - step;
  return step / 12 + (rest * rest * rest) / 3;
}

/**
 * @param {Bin[]} bins
 * @param {Quantizer} quantizer
 * @param {number} steps
 */
function squaredError(bins, { scale, zero }, steps) {
  const unit = 1 / scale;
  let total = 0;
  for (const { count, start, end } of bins) {
    // A bin that is a single value is given a little width, to divide by.
    const from = start * unit;
    const to = Math.max(end * unit, from + 1e-6);
    total += (count * (errorUpTo(to, -zero, steps - zero) - errorUpTo(from, -zero, steps - zero))) / (to - from);
  }
  return total * scale * scale;
}

/**
 * Tries ever smaller scales, from one that clips nothing, and gives each its best zero point.
 * @param {Distribution} distribution
 * @param {Format} format
 * @returns {Quantizer}
 */
function leastSquaredError({ bins, min, max }, format) {
  const { steps, symmetric } = format;
  const whole = quantizerFor(min, max, format);
  /** @type {(scale: number, zero: number) => Quantizer & { error: number }} */
  const attempt = (scale, zero) => ({ scale, zero, error: squaredError(bins, { scale, zero }, steps) });

  let best = attempt(whole.scale, whole.zero);
  let current = best;
  for (let scale = toScale(whole.scale * (1 + 1 / steps)); ; scale = toScale(scale * SCALE_STEP)) {
    current = attempt(scale, current.zero);
    // The zero point moves only the clipping, whose error is convex in it.
    for (const direction of symmetric ? [] : [-1, 1]) {
      for (let zero = current.zero + direction; zero >= 0 && zero <= steps; zero += direction) {
        const next = attempt(scale, zero);
        if (next.error >= current.error) break;
        current = next;
      }
    }
    if (current.error < best.error) best = current;
    const clipsMuch = scale < whole.scale / 2 && current.error >= STOPPING_RATIO * best.error;
    if (clipsMuch || scale === toScale(scale * SCALE_STEP)) return best;
  }
}

// ---- The method 'kl': the least Kullback–Leibler divergence between the clipped histogram and its quantized form

/** From one threshold that is tried to the next. */
const THRESHOLD_STEP = 0.99;

/**
 * P is the histogram with each clipped tail added to the bin at its end. Q leaves the tails out, and spreads the count
 * of each code evenly over those of its bins that hold values. Q is not scaled up to make good the tails, or
 * clipping all but one bin would look perfect. The result is in proportion to the divergence.
 * @param {Bin[]} bins
 * @param {number} threshold
 * @param {number} scale
 */
function divergence(bins, threshold, scale) {
  const kept = bins.filter(({ start, end }) => start < threshold && end > -threshold);
  if (kept.length === 0) return Infinity;
  const p = kept.map(({ count }) => count);
  for (const { count, start, end } of bins) {
    if (end <= -threshold) p[0] += count;
    else if (start >= threshold) p[p.length - 1] += count;
  }

  const codeOf = (/** @type {number} */ i) => Math.round((kept[i].start + kept[i].end) / 2 / scale);
  let sum = 0;
  for (let first = 0, end = 0; first < kept.length; first = end) {
    let count = 0;
    for (; end < kept.length && codeOf(end) === codeOf(first); end++) count += kept[end].count;
    for (let i = first; i < end; i++) sum += p[i] * Math.log((p[i] * (end - first)) / count);
  }
  return sum;
}

/**
 * Tries ever smaller thresholds on the values' size, for as long as a code is wider than a bin.
 * @param {Distribution} distribution
 * @param {Format} format
 * @returns {Quantizer}
 */
function leastDivergence({ bins, width, min, max }, format) {
  let best = { quantizer: quantizerFor(min, max, format), divergence: Infinity };
  for (let threshold = Math.max(-min, max); ; threshold *= THRESHOLD_STEP) {
    const quantizer = quantizerFor(Math.max(min, -threshold), Math.min(max, threshold), format);
    if (quantizer.scale < width || threshold < width) return best.quantizer;
    const found = divergence(bins, threshold, quantizer.scale);
    if (found < best.divergence) best = { quantizer, divergence: found };
  }
}

// ---- Choosing a method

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
    const problem = `percentile is an option of the method "percentile", not "${method}"`;
    throw new EmbagError('EMBAG_OPTION', `${OWNER}: ${problem}`);
  }
  if (typeof percentile !== 'number' || !(percentile > 50 && percentile <= 100)) {
    throw mustBe(`${OWNER}: percentile`, 'a number above 50 and at most 100', percentile, 'EMBAG_OPTION');
  }
  const reduction = checkFlag(given.reduceRange, `${OWNER}: reduceRange`) ? 2 : 1;
  const leastCode = MIN_CODE[checkQType(given.dtype, OWNER)] / reduction;
  const format = { steps: 256 / reduction - 1, symmetric: checkFlag(given.symmetric, `${OWNER}: symmetric`) };

  const { min, max } = distribution;
  const whole = quantizerFor(min, max, format);
  const choose = {
    minmax: () => whole,
    percentile() {
      const [low, high] = [1 - percentile / 100, percentile / 100].map((share) => quantile(distribution, share));
      // Where nearly all values are zero, the few others are all that there is to fit.
      return low === 0 && high === 0 ? whole : quantizerFor(low, high, format);
    },
    l2: () => leastSquaredError(distribution, format),
    kl: () => leastDivergence(distribution, format),
  };
  const { scale, zero } = choose[method]();
  if (scale > MAX_SCALE) {
    const problem = `values from ${min} to ${max} need a scale over the limit, ${MAX_SCALE}`;
    throw new EmbagError('EMBAG_LIMIT', `${OWNER}: ${problem}`);
  }
  return { scale, zeroPoint: leastCode + zero };
}
