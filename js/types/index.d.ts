/// <reference lib="esnext.disposable" />
import type { Graph } from './graph.js';

export type IntegerArray =
  | Int8Array
  | Uint8Array
  | Uint8ClampedArray
  | Int16Array
  | Uint16Array
  | Int32Array
  | Uint32Array
  | BigInt64Array
  | BigUint64Array;

/** Row numbers, from 0. */
export type Ids = Integers | ReadonlySet<number | bigint>;
export type Integers = readonly (number | bigint)[] | IntegerArray;
/** An integer means its decimal spelling: 7, 7n and '7' are one label. */
export type Labels = readonly (string | number | bigint)[] | IntegerArray;
/** Labels, which stand wherever ids are taken. Only `bag` takes nested ones. */
export interface Keys<List = Labels> extends IdsOfOptions {
  labels: List;
}
export type FieldValue = number | boolean | string | readonly string[] | null;
/** A column for each field, with a value for each row. `undefined` is null. */
export type Fields = Readonly<Record<string, readonly (FieldValue | undefined)[] | TensorData>>;
export type Floats = readonly number[] | Float32Array | Float64Array;

/** 8, 4 and 2 are PyTorch's quantized rows; 16 and 32 are plain floats. */
export type Bits = 8 | 4 | 2 | 16 | 32;
export type Pooling = 'sum' | 'mean' | 'max';
/** `'minmax'` gives PyTorch's bytes exactly; `'mse'` searches each row for the range with the least error. */
export type Range = 'minmax' | 'mse';
export type Metric = 'dot' | 'cosine';

export type ErrorCode =
  | 'EMBAG_ARGUMENT'
  | 'EMBAG_OPTION'
  | 'EMBAG_ID'
  | 'EMBAG_OFFSETS'
  | 'EMBAG_NOT_FINITE'
  | 'EMBAG_NAME'
  | 'EMBAG_DISPOSED'
  | 'EMBAG_FORMAT'
  | 'EMBAG_VERSION'
  | 'EMBAG_HTTP'
  | 'EMBAG_IO'
  | 'EMBAG_CHANGED'
  | 'EMBAG_ABORTED'
  | 'EMBAG_LIMIT'
  | 'EMBAG_MEMORY'
  | 'EMBAG_ENGINE';

export interface ErrorDetails {
  cause?: unknown;
  row?: number;
  position?: number;
  status?: number;
}

export class EmbagError extends Error {
  constructor(code: ErrorCode, message: string, details?: ErrorDetails);
  readonly code: ErrorCode;
  /** The row of the table that is at fault. */
  readonly row?: number;
  /** Where the faulty element lies in its argument. Nested lists count as one long list. */
  readonly position?: number;
  /** The HTTP status of the reply. */
  readonly status?: number;
  /** True if a request failed in a way that can pass, and embag's own retries are used up. */
  readonly retryable?: boolean;
}

export interface TableOptions {
  /** The default `mode` of `bag`. Default `'sum'`. */
  pooling?: Pooling;
  /** The default `paddingIndex` of `bag`. `topK` never returns this row. */
  paddingIndex?: number;
  /** One for each id. */
  labels?: Labels;
  /** Values to filter by, or to keep beside the rows. */
  fields?: Fields;
  /** The keys that this table serves in `Model.bag`. Default: its name. */
  features?: readonly string[];
  /**
   * Whether `Model.bag` requires weights for this table (true) or ignores them (false). Default: it applies any given.
   */
  weighted?: boolean;
}

export interface QuantizeOptions extends TableOptions {
  /** Required unless the weights are nested. */
  dim?: number;
  /** Default 8. */
  bits?: Bits;
  /** Default `'minmax'`. */
  range?: Range;
}

export interface PackedOptions extends TableOptions {
  dim: number;
  bits: Bits;
  /** id → stored row, or −1 for a pruned id. `[0]` alone means no mapping. */
  mapping?: Integers;
}

export interface TorchRecOptions extends TableOptions {
  rows: number;
  dim: number;
  bits: Bits;
}

export interface CodesOptions extends TableOptions {
  dim: number;
  bits: 8 | 4 | 2;
  /** One for each row. */
  scales: Floats;
  /** value = scale · code + bias. Give this or `zeroPoints`. */
  biases?: Floats;
  /** value = scale · (code − zeroPoint). */
  zeroPoints?: Floats | IntegerArray;
}

/** Packs float rows. */
export function quantize(weights: Floats | readonly Floats[], options?: QuantizeOptions): Table;
/** Copies rows in the layout of PyTorch's `embedding_bag_{byte,4bit,2bit}_prepack`. */
export function fromPacked(bytes: Uint8Array | ArrayBuffer, options: PackedOptions): Table;
/** Converts TorchRec's fused rows, padded or not, exactly. */
export function fromTorchRec(bytes: Uint8Array | ArrayBuffer, options: TorchRecOptions): Table;
/** Packs rows given as one code a byte. */
export function fromCodes(codes: Uint8Array, options: CodesOptions): Table;

export interface OutOption {
  /** Filled and returned in place of a fresh array. It must have exactly the result's length, and overlap no input. */
  out?: Float32Array;
}

export interface BagOptions extends OutOption {
  /** Where each bag starts in flat ids. */
  offsets?: Integers;
  /** How many of the flat ids each bag has. */
  lengths?: Integers;
  /** Whether `offsets` ends with the number of ids. */
  includeLastOffset?: boolean;
  /** Default: the table's `pooling`. */
  mode?: Pooling;
  /** One for each id, nested if the ids are. */
  weights?: Floats | readonly Floats[];
  /** An id that is skipped, and left out of the mean's divisor. Default: the table's. */
  paddingIndex?: number;
  /** Scales each bag to unit length. Zeros stay zeros. */
  normalize?: boolean;
}

export type WhereValue = number | boolean | string | null;

/** All that are given must hold. A list equals any string in it, and null equals only null. */
export interface Comparison {
  $eq?: WhereValue;
  $ne?: WhereValue;
  $in?: readonly WhereValue[];
  $nin?: readonly WhereValue[];
  $lt?: number;
  $lte?: number;
  $gt?: number;
  $gte?: number;
}

/** A value or a comparison for each of some fields, all of which must hold. */
export interface Where {
  $and?: readonly Where[];
  $or?: readonly Where[];
  [field: string]: WhereValue | Comparison | readonly Where[] | undefined;
}

export interface TopKOptions {
  /** Default `'dot'`. */
  metric?: Metric;
  /** Never returned, even if among the candidates. */
  exclude?: Ids | Keys;
  /** The only ids to consider. Default: every row. */
  candidates?: Ids | Keys;
  /**
   * Added to each id's score before ranking: a float for each id, a table of dim 1, or the name of a field of numbers.
   */
  bias?: Floats | Table | string;
  /** A byte for each id, where 0 leaves it out. */
  mask?: Uint8Array;
  /** Lower scores are dropped. */
  minScore?: number;
  /** Only rows whose fields pass are ranked. */
  where?: Where;
  /** For each of some fields, the most results that may share a value. Null is not counted. */
  atMost?: Readonly<Record<string, number>>;
}

export interface ScoresOptions extends OutOption {
  /** Default `'dot'`. */
  metric?: Metric;
  /** Default: every row. */
  ids?: Ids | Keys;
  /** As for `topK`: it has a float for each id of the table, whatever `ids` are. */
  bias?: TopKOptions['bias'];
}

export interface IdsOfOptions {
  /** What an unknown label gives: an error (default), nothing, or this id. `idsOf` also takes −1. */
  missing?: 'throw' | 'skip' | number;
}

export interface ChangeOptions {
  /** Default `'minmax'`. */
  range?: Range;
}

export class Table {
  private constructor();
  /** How many ids there are, pruned ones included. */
  readonly rows: number;
  readonly dim: number;
  readonly bits: Bits;
  /** The size of `packed()`. */
  readonly byteLength: number;
  readonly pooling: Pooling;
  readonly paddingIndex: number | undefined;
  /** A string for each id, made on first use and again after a change. A removed id has `''`. */
  readonly labels: readonly string[] | undefined;
  readonly fieldNames: string[];
  readonly features: readonly string[] | undefined;
  readonly weighted: boolean | undefined;

  /** Pools each bag of ids into one vector, as `nn.EmbeddingBag` does. The result is bags × dim. */
  bag(ids: Ids | readonly Ids[] | Keys<Labels | readonly Labels[]>, options?: BagOptions): Float32Array;
  /** The rows of the ids, as `nn.Embedding` gives them. */
  gather(ids: Ids | Keys, options?: OutOption): Float32Array;
  /** Every row: rows × dim. */
  unpack(options?: OutOption): Float32Array;
  /** A copy of the stored rows, in PyTorch's layout. */
  packed(): Uint8Array;
  /** Each id's row in `packed()`, or −1 if it has none; undefined if each id is its own row. */
  mapping(): Int32Array | undefined;
  /** The k best rows for the query, exactly: best first, ties to the lower id. */
  topK(query: Floats, k: number, options?: TopKOptions): { ids: Int32Array; scores: Float32Array };
  /** The query's score against each id, in their order. */
  scores(query: Floats, options?: ScoresOptions): Float32Array;
  /** The id of each label. A label on several rows is an error. */
  idsOf(labels: Labels, options?: IdsOfOptions): Int32Array;
  idsOf(labels: readonly Labels[], options?: IdsOfOptions): Int32Array[];
  /** The label of each id. */
  labelsOf(ids: Ids | Keys): string[];
  /** The values of some fields, by default all, in the order of the ids. */
  fieldsOf(ids: Ids | Keys, names?: readonly string[]): Record<string, FieldValue[]>;
  /** Replaces the rows of the labels that are there, adds the others, and gives their ids. It reuses removed ids. */
  upsert(labels: Labels, rows: Floats | readonly Floats[], options?: ChangeOptions & { fields?: Fields }): Int32Array;
  /** Replaces the ids' rows, packed as `quantize` would. A pruned id gets a row again. */
  set(ids: Ids | Keys, rows: Floats | readonly Floats[], options?: ChangeOptions): void;
  /** Replaces the ids' values of some fields. The other fields keep theirs. */
  setFields(ids: Ids | Keys, fields: Fields): void;
  /** Adds rows, and gives their new ids. They need labels, and new ones, exactly if the table has labels. */
  add(rows: Floats | readonly Floats[], options?: ChangeOptions & { labels?: Labels; fields?: Fields }): Int32Array;
  /** Drops the ids' rows, labels and fields. They act as pruned, and no id is renumbered. */
  remove(ids: Ids | Keys): void;
  /** A new table that stores only these ids. Ids keep their numbers, labels and fields, and the others act as zeros. */
  prune(keep: Ids | Keys): Table;
  /** Frees the table's memory now. Twice is harmless; any other use afterwards throws. */
  dispose(): void;
  [Symbol.dispose](): void;
}

export type Tables = Readonly<Record<string, Table>> | ReadonlyMap<string, Table>;

/** TorchRec's KeyedJaggedTensor: the bag of key f and sample b is number f · batch + b. */
export interface Jagged {
  keys: readonly string[];
  values: Integers;
  /** keys × batch of them. Give this or `offsets`. */
  lengths?: Integers;
  /** keys × batch + 1 of them. */
  offsets?: Integers;
  /** One for each value. */
  weights?: Floats;
}

/** Builds a `Jagged` from each key's bags: `jagged({ seen: [[1, 2], [3]] })`. */
export function jagged(bags: Readonly<Record<string, readonly Ids[]>> | ReadonlyMap<string, readonly Ids[]>): {
  keys: string[];
  values: Int32Array;
  lengths: Int32Array;
};

export type TensorData = IntegerArray | Float32Array | Float64Array;

/** `dtype` is a safetensors name, such as `'F32'`. Floats narrower than 32 bits come as their bits. */
export interface Tensor {
  dtype: string;
  shape: number[];
  data: TensorData;
}

export interface ModelOptions {
  /** Kept beside the tables, as copies. */
  tensors?: Readonly<Record<string, Tensor>> | ReadonlyMap<string, Tensor>;
  metadata?: Readonly<Record<string, string>>;
  /** For `compile`. It must be plain JSON, and names the model's tables and tensors in place of holding arrays. */
  graph?: Graph;
  /** Several graphs, by name. `graph` is the short way to one, which is named `'forward'`. */
  graphs?: Readonly<Record<string, Graph>> | ReadonlyMap<string, Graph>;
}

export class Model {
  constructor(tables: Tables, options?: ModelOptions);
  /** The tables' names, in order. */
  readonly names: string[];
  /** The names of the file's other tensors. */
  readonly tensorNames: string[];
  /** The file's metadata, without the `embag` key. */
  readonly metadata: Record<string, string>;
  /** The names of the graphs that `compile` runs. */
  readonly graphNames: string[];
  /** Copies of the graphs, by name. */
  readonly graphs: Record<string, Graph>;
  /** A copy of the graph, if the model has exactly one. */
  readonly graph: Graph | undefined;

  /** The name may be left out when there is one table. */
  table(name?: string): Table;
  /** A copy of one of the file's other tensors. */
  tensor(name: string): Tensor;
  /** A copy of a tensor of floats of any width, or of a table's rows. */
  floats(name: string): Float32Array;
  /** TorchRec's EmbeddingBagCollection. `values` is batch × the sum of `dims`, with columns in the order of `keys`. */
  bag(input: Jagged, options?: OutOption): { keys: string[]; dims: number[]; values: Float32Array };
  /** TorchRec's EmbeddingCollection: for each feature, the row of every id, and each sample's number of ids. */
  gather(input: Omit<Jagged, 'weights'>): Record<string, { values: Float32Array; lengths: Int32Array }>;
  /** A handle for `attach`, to send to another thread. The tables must come from `load` with `shared: true`. */
  share(): SharedModel;
  /** Disposes of every table. */
  dispose(): void;
  [Symbol.dispose](): void;
}

/** It survives `postMessage` and `workerData`. Its contents are embag's own. */
export interface SharedModel {
  readonly sharedTables: unknown;
}

/** This thread's own Model of the same rows, labels and fields. It copies only the model's other tensors. */
export function attach(handle: SharedModel): Model;

/** These add to a model's own, and replace those of the same name. */
export interface SaveOptions extends ModelOptions {}

/** The tables as one safetensors file. */
export function save(tables: Tables | Model, options?: SaveOptions): Uint8Array<ArrayBuffer>;
/** The same bytes as `save`, a piece at a time. */
export function saveStream(tables: Tables | Model, options?: SaveOptions): ReadableStream<Uint8Array>;

/** A string is a URL or, under Node, Deno and Bun, a file path. */
export type Source =
  string | URL | Response | PromiseLike<Response> | Blob | ReadableStream<Uint8Array> | ArrayBuffer | Uint8Array;

/** How to read one tensor of a plain safetensors file as a table. */
export interface TableEntry extends Omit<TableOptions, 'labels' | 'fields'> {
  /** Required for a U8 tensor. For floats or I8, the bits to quantize it to. */
  bits?: Bits;
  /** Required for a U8 tensor. */
  dim?: number;
  /** The name of the integer tensor that maps ids to rows. */
  mapping?: string;
  /** The name of the U8 tensor that holds the labels as JSON, or of the I64 or U64 tensor that holds them. */
  labels?: string;
  /** The name of the U8 tensor that has 1 for each id without a label. */
  forgotten?: string;
  /** Its fields, as the manifest of an embag file lists them. */
  fields?: readonly Record<string, string | number | undefined>[];
}

export interface LoadOptions {
  signal?: AbortSignal;
  /** `total` is the size of the file, from its own header. */
  onProgress?: (progress: { loaded: number; total: number }) => void;
  /** Quantizes the float tables of a plain safetensors file while it streams. */
  bits?: Bits;
  range?: Range;
  /**
   * Which tensors of a plain safetensors file are tables. Default: every float matrix or, if it has none, every I8 one.
   */
  tables?: readonly string[] | Readonly<Record<string, TableEntry>>;
  /** Loads the tables into memory that threads can share, where they cannot be changed. */
  shared?: boolean;
}

/** Streams a safetensors file into wasm memory. */
export function load(source: Source, options?: LoadOptions): Promise<Model>;
