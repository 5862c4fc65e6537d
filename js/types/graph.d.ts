// The graph language. docs/graphs.md says what each node computes.
import type { Floats, Integers, Pooling, TensorData } from './index.js';
import type { Conv2dOptions, LinearOptions, OutputOptions, QParams, QType, UpsampleOptions, Weight } from './ops.js';

/** The first axis is the batch, and `null` there means any size. */
export type GraphShape = readonly (number | null)[];

export type GraphInput =
  | { shape: GraphShape; dtype?: 'float32' | 'int64' | 'bool'; offsets?: string; lengths?: string }
  | ({ shape: GraphShape; dtype: QType } & QParams)
  | { dtype: 'offsets'; includeLastOffset?: boolean }
  | { dtype: 'jagged'; keys: readonly string[] };

interface Unary {
  /** The name of an input or of an earlier node. Default: the node before, or for the first the only input. */
  input?: string;
}

/** In a model's graph, the name of one of its tensors stands for an array. */
interface NamedWeight {
  data: string;
  scale?: number | string;
  zeroPoint?: number | string;
}

type Layer<Options> = Omit<Options, 'bias'> & { weight: Weight | NamedWeight; bias?: Floats | string };

interface FloatLinear {
  weight: { data: Float32Array | Float64Array; shape: readonly number[] } | Weight | NamedWeight;
  bias?: Floats | string;
  /** With these two and int8 weights, inputs are rounded to codes from 0 to 127. */
  inputScale?: number;
  inputZeroPoint?: number;
  /** A factor for each input, applied before it is rounded. */
  inputGain?: Floats | string;
}

type Formula = 'relu' | 'sigmoid' | 'tanh' | 'exp' | 'log' | 'sqrt' | 'erf' | 'abs' | 'floor' | 'sin' | 'cos';
type Operation =
  'add' | 'sub' | 'mul' | 'div' | 'maximum' | 'minimum' | 'atan2' | 'remainder' | 'xor' | 'less' | 'equal';

export type GraphNode = { name?: string } & (
  | ({ op: 'embedding' | 'scores'; table: string } & Unary)
  | { op: 'bag'; inputs: readonly string[]; table: string; mode?: Pooling; key?: string }
  | ({ op: 'linear' } & FloatLinear & Unary)
  | ({ op: Formula | 'dequantize' | 'flatten' } & Unary)
  | { op: Operation | 'matmul'; inputs: readonly [string, string] }
  | { op: 'where'; inputs: readonly [string, string, string] }
  | ({ op: 'cast'; dtype: 'float32' | 'int64' } & Unary)
  | ({ op: 'sum' | 'max'; axis: number } & Unary)
  | { op: 'take'; inputs: readonly [string, string]; axis: number }
  | { op: 'scatter'; inputs: readonly [string, string, string]; axis: number; accumulate?: boolean }
  | ({ op: 'argsort'; axis: number; count?: number; descending?: boolean } & Unary)
  | ({ op: 'softmax'; axis: number; safe?: boolean } & Unary)
  | ({ op: 'normalize'; eps: number } & Unary)
  | { op: 'constant'; data: number | string | TensorData; shape?: readonly number[]; dtype?: 'float32' | 'int64' }
  | ({ op: 'reshape' | 'expand'; shape: GraphShape } & Unary)
  | ({ op: 'permute'; axes: readonly number[] } & Unary)
  | ({ op: 'slice'; axis: number; start: number; end: number; step?: number } & Unary)
  | ({ op: 'unfold'; axis: number; size: number; step?: number } & Unary)
  | ({ op: 'select'; axis: number; indices: Integers } & Unary)
  | { op: 'concat'; inputs: readonly string[]; axis: number }
  | ({ op: 'quantize'; dtype?: QType } & QParams & Unary)
  | ({ op: 'add'; inputs: readonly [string, string] } & OutputOptions)
  | ({ op: 'upsampleNearest2d' } & UpsampleOptions & Unary)
  | ({ op: 'conv2d' } & Layer<Conv2dOptions> & Unary)
  | ({ op: 'linear' } & Layer<LinearOptions> & Unary)
);

export interface Graph {
  inputs: Readonly<Record<string, GraphInput>>;
  nodes: readonly GraphNode[];
  /** The names of the nodes to return. */
  outputs: readonly string[];
}
