import type { Model } from './index.js';
import type { GraphValues, QParams, QType } from './ops.js';

export { EmbagError, type ErrorCode } from './index.js';
export type { QParams, QType };

export type Method = 'minmax' | 'percentile' | 'l2' | 'kl';

export interface ParamsOptions {
  /** Default `'l2'`. */
  method?: Method;
  /** Default `'quint8'`. */
  dtype?: QType;
  /** Puts the zero point in the middle of the codes. */
  symmetric?: boolean;
  /** Uses seven bits: 0 to 127, or −64 to 63. */
  reduceRange?: boolean;
  /** For `'percentile'`: the range runs from the (100 − p)th percentile to the pth. Default 99.99. */
  percentile?: number;
}

export interface HistogramJSON {
  version: 1;
  /** Both are null until a value is added. */
  min: number | null;
  max: number | null;
  /** How many values were exactly zero. They are in no bin. */
  zeros: number;
  /** One for each bin. The bins' edges follow from `min`, `max` and their number. */
  counts: number[];
}

/** The distribution of all values added so far, in fixed memory. Their order and batching make no difference. */
export class Histogram {
  /** `bins` defaults to 2048. */
  constructor(options?: { bins?: number });
  /** Takes what `toJSON` gave, as an object. */
  static fromJSON(json: HistogramJSON): Histogram;
  readonly bins: number;
  /** How many values were added. */
  readonly count: number;

  /** NaN or an infinity is an error, which leaves the histogram as it was. */
  add(values: Float32Array): this;
  /** Adds the values of another histogram, which has as many bins. */
  merge(other: Histogram): this;
  /** Chooses a scale and zero point. */
  params(options?: ParamsOptions): QParams;
  toJSON(): HistogramJSON;
}

export interface QuantizeGraphOptions {
  /** The graph that the requests are for, if the model has several. The others are kept as they are. */
  graph?: string;
  /** The most that ‖y − ŷ‖ / ‖y‖ may be for any output, over all the requests. Default 0.02. */
  maxError?: number;
  /** How the range of each layer's inputs is chosen. Default `'minmax'`. */
  method?: Method;
}

/**
 * Runs sample requests, and returns a model in which as many linear layers are int8 as keep the error within
 * `maxError`. It shares the tables of the model that was given, so disposing of either disposes of those.
 */
export function quantizeGraph(model: Model, requests: readonly GraphValues[], options?: QuantizeGraphOptions): Model;
