// Histogram: exact counts of the values that it has seen, on a grid that follows their range.
import { writeRangeSearch, writeTally } from '../../generated/ops.js';
import { checkInteger, checkLimit, checkOptions, isRecord } from '../arguments.js';
import { EmbagError, mustBe } from '../errors.js';
import { kernelsAt, view, write } from '../ops/kernels.js';
import { checkFloats } from '../ops/tensors.js';
import { PIECE_BYTES, scratchWorkspace } from '../ops/workspace.js';
import { chooseParams } from './params.js';

/** @import * as Api from '../types/calibrate.js' */
/** @import { Block } from '../wasm/heap.js' */

// ---- Where a histogram's bins lie.
//
// Their width is a power of two, and their edges are its multiples. When the range grows, whole bins join, so no count
// is ever split or guessed, and a histogram depends only on which values it has seen.

/** @typedef {{ width: number, first: number }} Grid bin i holds [first + i, first + i + 1) · width */

/** One on each side of zero. */
const MIN_BINS = 2;
const MAX_BINS = 65536;
/** The least normal float32. The kernel multiplies by its inverse. */
const MIN_WIDTH = 2 ** -126;

/**
 * The finest grid that holds the range and zero, since every quantized range holds zero.
 * @param {number} min
 * @param {number} max
 * @param {number} bins
 * @returns {Grid}
 */
function gridFor(min, max, bins) {
  for (let width = MIN_WIDTH; ; width *= 2) {
    const first = Math.floor(Math.min(min, 0) / width);
    if (Math.floor(Math.max(max, 0) / width) - first < bins) return { width, first };
  }
}

/**
 * @param {Grid} grid
 * @param {number} value
 */
const binOf = ({ width, first }, value) => Math.floor(value / width) - first;

/**
 * Adds counts on one grid to those on another, which is at least as coarse and as wide.
 * @param {Float64Array} counts
 * @param {Grid} from
 * @param {Float64Array} totals
 * @param {Grid} to
 */
function rebin(counts, from, totals, to) {
  for (let bin = 0; bin < counts.length; bin++) {
    if (counts[bin]) totals[binOf(to, (from.first + bin) * from.width)] += counts[bin];
  }
}

// ---- The two passes that the kernels make over a batch of values

const PIECE = PIECE_BYTES / Float32Array.BYTES_PER_ELEMENT;
/** Counts are int32 in the kernel, and are added to the totals before they could overflow. */
const TALLY_SPAN = 2 ** 20;

/** Room for a piece of the values, and for results. Both passes ask for the same, so the second cannot fail. */
const reserve = () => scratchWorkspace.reserve([PIECE_BYTES, 4 * (MAX_BINS + 1)], [], 'Histogram');

/**
 * Copies each piece of the values into a block, and yields its length.
 * @param {Float32Array} values
 * @param {Block} block
 */
function* piecesOf(values, block) {
  for (let start = 0; start < values.length; start += PIECE) {
    const piece = values.subarray(start, start + PIECE);
    write(block, 'float32', piece);
    yield piece.length;
  }
}

/**
 * The least and the greatest of the values, which must be finite.
 * @param {Float32Array} values
 * @param {string} subject
 */
function findRange(values, subject) {
  const [source, range] = reserve();
  write(range, 'float32', [Infinity, -Infinity]);
  for (const count of piecesOf(values, source)) {
    const job = { values: source.address, range: range.address, count };
    if (kernelsAt(source).run('widenRange', writeRangeSearch, job)) {
      const index = values.findIndex((value) => !Number.isFinite(value));
      throw mustBe(`${subject}[${index}]`, 'finite', values[index], 'EMBAG_NOT_FINITE');
    }
  }
  // Adding zero turns −0 into 0, which is what JSON would make of it.
  const [min, max] = view(range, 'float32', 2);
  return { min: min + 0, max: max + 0 };
}

/**
 * Adds the values, which must be on the grid, to its counts.
 * @param {Float32Array} values
 * @param {Grid} grid
 * @param {Float64Array} totals
 * @returns {number} how many were zero, and went in no bin
 */
function tally(values, { width, first }, totals) {
  const bins = totals.length;
  const [source, target] = reserve();
  const counts = view(target, 'int32', bins + 1);
  let zeros = 0;
  for (let start = 0; start < values.length; start += TALLY_SPAN) {
    counts.fill(0);
    for (const count of piecesOf(values.subarray(start, start + TALLY_SPAN), source)) {
      const job = { values: source.address, counts: target.address, count, bins };
      kernelsAt(source).run('tally', writeTally, { ...job, firstBin: first, binsPerUnit: 1 / width });
    }
    for (let bin = 0; bin < bins; bin++) totals[bin] += counts[bin];
    zeros += counts[bins];
  }
  return zeros;
}

// ---- JSON

const VERSION = 1;

const FROM_JSON = 'Histogram.fromJSON';

/** @type {(field: string, expected: string, value: unknown) => EmbagError} */
const malformed = (field, expected, value) => mustBe(`${FROM_JSON}: ${field}`, expected, value, 'EMBAG_FORMAT');

/** @type {(value: any, field: string) => number} */
function checkCount(value, field) {
  if (!Number.isSafeInteger(value) || value < 0) throw malformed(field, 'a count', value);
  return value;
}

/** @type {(value: any, field: string) => number} */
function checkBound(value, field) {
  if (!Number.isFinite(value) || Math.fround(value) !== value) throw malformed(field, 'a finite float32', value);
  return value + 0;
}

/**
 * Reads what `toJSON` wrote. It refuses counts that no values with this least and greatest could give.
 * @param {unknown} json
 */
function readJSON(json) {
  if (!isRecord(json)) throw malformed('its argument', 'the object that toJSON gave', json);
  const { version, counts: list } = json;
  if (Number.isInteger(version) && version > VERSION) {
    throw new EmbagError('EMBAG_VERSION', `${FROM_JSON}: this is version ${version}, and this embag reads ${VERSION}`);
  }
  if (version !== VERSION) throw malformed('version', String(VERSION), version);
  if (!Array.isArray(list) || list.length < MIN_BINS || list.length > MAX_BINS) {
    throw malformed('counts', `an array of ${MIN_BINS} to ${MAX_BINS} counts`, list);
  }
  const counts = Float64Array.from(list, (value, bin) => checkCount(value, `counts[${bin}]`));
  const zeros = checkCount(json.zeros, 'zeros');
  const total = counts.reduce((sum, each) => sum + each, zeros);
  const count = checkCount(total, 'the sum of the counts');
  if (count === 0 && json.min === null && json.max === null)
    return { counts, zeros, count, min: Infinity, max: -Infinity };

  const min = checkBound(json.min, 'min');
  const max = checkBound(json.max, 'max');
  if (max < min) throw malformed('max', `at least min, ${min}`, max);
  const grid = gridFor(min, max, counts.length);
  const isCounted = (/** @type {number} */ value) => (value === 0 ? zeros : counts[binOf(grid, value)]) > 0;
  // A zero is in no bin, so if it is the greatest value, the bin that starts there is empty.
  const [firstBin, lastBin] = [binOf(grid, min), binOf(grid, max) - (max === 0 ? 1 : 0)];
  const hasStrayZeros = zeros > 0 && (min > 0 || max < 0);
  const hasStrayCounts = counts.some((each, bin) => each > 0 && (bin < firstBin || bin > lastBin));
  if (!isCounted(min) || !isCounted(max) || hasStrayZeros || hasStrayCounts) {
    throw new EmbagError('EMBAG_FORMAT', `${FROM_JSON}: the counts do not fit values from ${min} to ${max}`);
  }
  return { counts, zeros, count, min, max };
}

// ---- The class

const DEFAULT_BINS = 2048;

export class Histogram {
  #counts;
  /** Zeros are counted apart: every range holds them exactly, and after a ReLU they would swamp their bin. */
  #zeros = 0;
  #count = 0;
  #min = Infinity;
  #max = -Infinity;
  #grid;

  /** @param {{ bins?: number }} [options] */
  constructor(options) {
    const { bins = DEFAULT_BINS } = checkOptions(options, ['bins'], 'Histogram');
    this.#counts = new Float64Array(checkInteger(bins, MIN_BINS, MAX_BINS, 'Histogram: bins'));
    this.#grid = gridFor(0, 0, bins);
    // Frameworks such as Vue wrap any other object in a Proxy, through which private fields cannot be read.
    Object.freeze(this);
  }

  /** @param {unknown} json */
  static fromJSON(json) {
    const { counts, zeros, count, min, max } = readJSON(json);
    const histogram = new Histogram({ bins: counts.length });
    histogram.#widen(min, max);
    histogram.#counts = counts;
    histogram.#zeros = zeros;
    histogram.#count = count;
    return histogram;
  }

  get bins() {
    return this.#counts.length;
  }

  get count() {
    return this.#count;
  }

  /** @param {Float32Array} values */
  add(values) {
    const subject = 'Histogram.add: values';
    const { min, max } = findRange(checkFloats(values, subject), subject);
    const count = this.#countWith(values.length);
    this.#widen(min, max);
    this.#zeros += tally(values, this.#grid, this.#counts);
    this.#count = count;
    return this;
  }

  /** @param {Histogram} other */
  merge(other) {
    if (Object(other) !== other || !(#counts in other)) throw mustBe('Histogram.merge: other', 'a Histogram', other);
    if (other.bins !== this.bins) throw mustBe('Histogram.merge: other.bins', String(this.bins), other.bins);
    this.#count = this.#countWith(other.#count);
    this.#widen(other.#min, other.#max);
    rebin(other.#counts, other.#grid, this.#counts, this.#grid);
    this.#zeros += other.#zeros;
    return this;
  }

  /** @param {Api.ParamsOptions} [options] */
  params(options) {
    if (this.#count === 0) {
      throw new EmbagError('EMBAG_ARGUMENT', 'Histogram.params: the histogram is empty. Add values first');
    }
    const { width, first } = this.#grid;
    const [min, max] = [this.#min, this.#max];
    const bins = Array.from(this.#counts, (count, bin) => ({
      count,
      start: Math.max((first + bin) * width, min),
      end: Math.min((first + bin + 1) * width, max),
    })).filter(({ count }) => count > 0);
    return chooseParams({ bins, width, zeros: this.#zeros, count: this.#count, min, max }, options);
  }

  /** @returns {Api.HistogramJSON} */
  toJSON() {
    const [min, max] = this.#count ? [this.#min, this.#max] : [null, null];
    return { version: VERSION, min, max, zeros: this.#zeros, counts: Array.from(this.#counts) };
  }

  /** @param {number} more */
  #countWith(more) {
    return checkLimit(this.#count + more, Number.MAX_SAFE_INTEGER, 'Histogram: the result', 'values');
  }

  /**
   * @param {number} min
   * @param {number} max
   */
  #widen(min, max) {
    if (min >= this.#min && max <= this.#max) return;
    this.#min = Math.min(this.#min, min);
    this.#max = Math.max(this.#max, max);
    const grid = gridFor(this.#min, this.#max, this.bins);
    const counts = new Float64Array(this.bins);
    rebin(this.#counts, this.#grid, counts, grid);
    this.#counts = counts;
    this.#grid = grid;
  }
}
