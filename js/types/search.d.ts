/// <reference lib="esnext.disposable" />
import type {
  Fields,
  Floats,
  Labels,
  LoadOptions,
  Metric,
  Model,
  SharedModel,
  Source,
  Table,
  TopKOptions,
} from './index.js';

export { EmbagError } from './index.js';

export type IndexBits = 8 | 4 | 2;

/** Rows, flat or nested; or a table, whose pruned and padding ids are left out. */
export type Vectors = Floats | readonly Floats[] | Table;

export interface BuildOptions {
  /** Required if the vectors are flat. */
  dim?: number;
  /** Default: an index's own, or else 4. */
  bits?: IndexBits;
  /** Default: an index's own, or else `'dot'`. */
  metric?: Metric;
  /** One for each id. Default: a table's or an index's own. */
  labels?: Labels;
  /** Default: a table's or an index's own. */
  fields?: Fields;
  /**
   * How many lists to group the rows into. Default: 8 · √rows, or 3 · √rows with `remote`, and at most one for 24 rows.
   */
  lists?: number;
  /**
   * Lays the file out for `openIndex`: fewer reads, at about twice the size. Default: as an index has it, or else
   * false.
   */
  remote?: boolean;
  /** Typical queries, for measuring `probes` and `recall`. Default: some of the rows. */
  queries?: Vectors;
  /** `loaded / total` is the share of the work that is done. */
  onProgress?: (progress: { loaded: number; total: number }) => void;
  signal?: AbortSignal;
}

/** Groups rows into lists, and packs them for search. They must not change until it settles. An index keeps its ids. */
export function buildIndex(vectors: Vectors | Index, options?: BuildOptions): Promise<Index>;

export interface LoadIndexOptions extends Pick<LoadOptions, 'signal' | 'onProgress' | 'shared'> {}

/** Streams a file that `index.save` or `embag index` wrote. */
export function loadIndex(source: Source, options?: LoadIndexOptions): Promise<Index>;

/** `metric`, if given, must be the index's own. */
export interface SearchOptions extends TopKOptions {
  /**
   * How many lists to scan, and more only to find k rows. `Infinity` scores every row. Default: what the query needs.
   */
  probes?: number;
  /** The same rows and labels at more bits. The best few are scored again on it, and those scores are returned. */
  rerank?: Table;
}

/** The calls that it shares with a Table mean the same, on the rows as the index holds them. */
export class Index {
  private constructor();
  /** How many ids there are, removed ones included. */
  readonly rows: number;
  readonly dim: number;
  readonly bits: IndexBits;
  readonly metric: Metric;
  /** It rises as long lists are split. */
  readonly lists: number;
  /** The mean number of lists that a default search scanned, when the index was built. */
  readonly probes: number;
  /** The share of the true top ten that those searches found. Undefined if there were too few rows to measure it. */
  readonly recall: number | undefined;
  /** Its size in a file, without labels or fields. */
  readonly byteLength: number;
  readonly labels: Table['labels'];
  readonly fieldNames: string[];

  /** The k best rows that it finds, best first. Their scores are those of `scores`. */
  topK(query: Floats, k: number, options?: SearchOptions): { ids: Int32Array; scores: Float32Array };
  upsert: Table['upsert'];
  add: Table['add'];
  set: Table['set'];
  setFields: Table['setFields'];
  remove: Table['remove'];
  bag: Table['bag'];
  gather: Table['gather'];
  unpack: Table['unpack'];
  scores: Table['scores'];
  idsOf: Table['idsOf'];
  labelsOf: Table['labelsOf'];
  fieldsOf: Table['fieldsOf'];
  /** The index as one safetensors file. */
  save(): Uint8Array<ArrayBuffer>;
  /** The same bytes as `save`, a piece at a time. */
  saveStream(): ReadableStream<Uint8Array>;
  /** A handle for this entry point's `attach`. The index must come from `loadIndex` with `shared: true`. */
  share(): SharedIndex;
  /** Frees the index's memory now. Twice is harmless; any other use afterwards throws. */
  dispose(): void;
  [Symbol.dispose](): void;
}

/** It survives `postMessage` and `workerData`. Its contents are embag's own. */
export interface SharedIndex {
  readonly sharedIndex: unknown;
}

/** This thread's own Index of the same rows, labels and fields. It takes a model's handle too. */
export function attach(handle: SharedIndex): Index;
export function attach(handle: SharedModel): Model;
