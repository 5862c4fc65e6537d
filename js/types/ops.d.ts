/// <reference lib="esnext.disposable" />
import type { Graph, GraphInput, GraphShape } from './graph.js';
import type { Floats, IntegerArray, Integers, Jagged, Keys, Labels, Model } from './index.js';

export type { Graph, GraphInput, GraphNode, GraphShape } from './graph.js';
export { EmbagError, type ErrorCode } from './index.js';

export type QType = 'quint8' | 'qint8';

/** value = scale · (code − zeroPoint) */
export interface QParams {
  scale: number;
  zeroPoint: number;
}

/** Codes in row-major order; images are NCHW. A Uint8Array is quint8, and an Int8Array qint8. */
export interface QTensor<Data extends Uint8Array | Int8Array = Uint8Array | Int8Array> extends QParams {
  data: Data;
  shape: number[];
}

/** One scale and one zero point, or one of either for each index of the first axis. */
export interface ChannelParams {
  scale: number | Floats;
  zeroPoint: number | Integers;
}

export interface ChannelTensor<Data extends Uint8Array | Int8Array = Uint8Array | Int8Array> extends ChannelParams {
  data: Data;
  shape: readonly number[];
}

export type Weight = ChannelTensor<Int8Array>;

/** One number for both, or [height, width]. */
export type Pair = number | readonly [number, number];

export interface QuantizeOptions<Type extends QType = QType> {
  /** Default: one axis. */
  shape?: readonly number[];
  /** Default `'quint8'`. */
  dtype?: Type;
}

type DataOf<Type extends QType> = Type extends 'qint8' ? Int8Array : Uint8Array;

/** `torch.quantize_per_tensor`. Infinities saturate, and NaN is an error. */
export function quantize<Type extends QType = 'quint8'>(
  x: Float32Array,
  options: QuantizeOptions<Type> & QParams,
): QTensor<DataOf<Type>>;
/** `torch.quantize_per_channel` along the first axis, for weights. */
export function quantize<Type extends QType = 'quint8'>(
  x: Float32Array,
  options: QuantizeOptions<Type> & ChannelParams,
): ChannelTensor<DataOf<Type>>;

export function dequantize(q: ChannelTensor): Float32Array;

/** How an operator's result is quantized. Its dtype is that of the input. */
export interface OutputOptions extends QParams {
  relu?: boolean;
}

/** Adds two tensors of one shape and dtype. */
export function add(a: QTensor, b: QTensor, options: OutputOptions): QTensor;

export type UpsampleOptions = { size: Pair; scaleFactor?: undefined } | { scaleFactor: Pair; size?: undefined };

export function upsampleNearest2d(q: QTensor, options: UpsampleOptions): QTensor;

export interface LinearOptions extends OutputOptions {
  /** One float for each output channel. */
  bias?: Floats;
}

export interface Conv2dOptions extends LinearOptions {
  /** Default 1. */
  stride?: Pair;
  /** Real zeros on both sides. Default 0. */
  padding?: Pair;
  /** Default 1. */
  dilation?: Pair;
  /** Default 1. */
  groups?: number;
}

export interface Layer {
  run(q: QTensor): QTensor;
  /** Frees the layer's memory now. Twice is harmless; `run` afterwards throws. */
  dispose(): void;
  [Symbol.dispose](): void;
}

/** The weight is [outputs, inputs / groups, height, width], and the layer takes [N, inputs, H, W]. */
export function conv2d(weight: Weight, options: Conv2dOptions): Layer;
/** The weight is [outputs, inputs], and the layer takes [..., inputs]. */
export function linear(weight: Weight, options: LinearOptions): Layer;

/** Values that are flat, or nested as their shape is. */
export type Values = Floats | IntegerArray | readonly (number | bigint | boolean | Values)[];

interface Lookup {
  /** Needed only if it is unclear in which table the graph looks the input up. */
  table?: string;
  /** Takes a list for each sample, and fills it to the input's length with the table's padding id, or else 0. */
  pad?: 'left' | 'right';
}

/**
 * An input of ids, given by their labels or to be padded. `'skip'` may shorten a sample's list, but not drop a sample.
 */
export type GraphKeys = (Keys<Labels | readonly Labels[]> | { ids: Integers | readonly Integers[] }) & Lookup;

/** One key's ids: a list for each sample, or flat `values` with their `lengths`. Without those, one id a sample. */
export type KeyValues =
  readonly Integers[] | GraphKeys | { values: Integers | GraphKeys; lengths?: Integers; weights?: Floats };

/** An input named `a.b` may also be given as `{ a: { b } }`. One sample stands for every sample of the batch. */
export interface GraphValues {
  readonly [name: string]:
    | Values
    | GraphKeys
    | QTensor
    | Jagged
    | Readonly<Record<string, KeyValues>>
    | GraphValues
    | readonly GraphValues[]
    | undefined;
}

export interface RunOptions {
  /** Arrays to fill and return in place of fresh ones, by the outputs' names. */
  out?: Readonly<Record<string, Float32Array>>;
}

export interface CompiledGraph<Output = Float32Array | QTensor> {
  /** The form of each input. */
  readonly inputs: Readonly<Record<string, GraphInput>>;
  /** The shape of each output. */
  readonly shapes: Readonly<Record<string, GraphShape>>;
  /** Outputs of floats are flat Float32Arrays, and quantized ones QTensors. */
  run(inputs: GraphValues, options?: RunOptions): Record<string, Output>;
  /** Frees the graph's memory now, but not its model's. Twice is harmless; `run` afterwards throws. */
  dispose(): void;
  [Symbol.dispose](): void;
}

export interface CompileOptions {
  /** One of the model's `graphNames`. It may be left out if there is one graph. */
  graph?: string;
  /** How linear layers on floats are computed. Default `'int16'`, which is faster. */
  precision?: 'int16' | 'float32';
}

/** Checks an exported model's graph, packs its weights and plans its buffers. It reads the model's own tables. */
export function compile(model: Model, options?: CompileOptions): CompiledGraph<Float32Array>;
/** The same for a graph that holds its own arrays. It gives the same codes as its operators one by one. */
export function compile(graph: Graph, options?: CompileOptions): CompiledGraph;
