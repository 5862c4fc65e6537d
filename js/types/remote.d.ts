/// <reference lib="esnext.disposable" />
import type {
  BagOptions,
  Floats,
  Ids,
  IdsOfOptions,
  Jagged,
  Keys,
  Labels,
  LoadOptions,
  Model,
  OutOption,
  ScoresOptions,
  Table,
  Tensor,
  TopKOptions,
} from './index.js';
import type { Index, SearchOptions } from './search.js';

export { EmbagError } from './index.js';

/** Your own way to a file's bytes, such as a file on disk. */
export interface RangeReader {
  /**
   * Gives those bytes, or fewer at the end of the file. It must throw if the file has changed since its last read.
   * An error with `retryable: true` says instead that the file is the same, and that the read may work if it is made
   * again.
   */
  read(offset: number, length: number): Uint8Array | ArrayBuffer | PromiseLike<Uint8Array | ArrayBuffer>;
}

/** The part of a Cloudflare Worker's R2 binding that embag uses. An object comes with no body if `onlyIf` fails. */
export interface R2Binding {
  get(
    key: string,
    options: { range: { offset: number; length: number }; onlyIf?: { etagMatches: string } },
  ): Promise<{ etag: string; arrayBuffer?(): Promise<ArrayBuffer> } | null>;
}

/** A source for one `open` or `openIndex`: an object in R2, read through a Worker's binding. */
export function r2Reader(bucket: R2Binding, key: string): RangeReader;

export interface SignalOption {
  /** Aborts this call alone. */
  signal?: AbortSignal;
}

export interface OpenOptions extends SignalOption, Pick<LoadOptions, 'tables'> {
  /** The most memory that cached rows take, their index included. Default 16 MiB; 0 keeps nothing. */
  cacheBytes?: number;
  /** The most requests at once. Default 16, and 64 for an index. */
  concurrency?: number;
  /** Used in place of the global `fetch`, for the source's own origin. It must pass on the headers and the signal. */
  fetch?: (url: string, init: RequestInit) => PromiseLike<Response>;
  /** How many times a request is made again after a failure that can pass. Default 3. */
  retries?: number;
  /** The ms that one try of one request may take. Default 10,000. */
  timeout?: number;
  /** No answer comes from a version of the file that was last seen more than this many ms ago. Default 60,000. */
  maxAge?: number;
  /** The file never changes, so its versions are neither needed nor compared. */
  immutable?: boolean;
}

export type RemoteSource = string | URL | Blob | RangeReader;

export interface RemoteLabels {
  readonly fieldNames: string[];
  /** `Table.idsOf`, in about three small reads for each label. */
  idsOf(labels: Labels, options?: IdsOfOptions & SignalOption): Promise<Int32Array>;
  idsOf(labels: readonly Labels[], options?: IdsOfOptions & SignalOption): Promise<Int32Array[]>;
  labelsOf(ids: Ids | Keys, options?: SignalOption): Promise<string[]>;
  /** Each field is read whole, once, when a call first needs it. */
  fieldsOf(ids: Ids | Keys, names?: readonly string[], options?: SignalOption): Promise<ReturnType<Table['fieldsOf']>>;
}

/** The properties describe the version of the file that was read last. */
export interface RemoteTable
  extends RemoteLabels,
    Pick<Table, 'rows' | 'dim' | 'bits' | 'byteLength' | 'pooling' | 'paddingIndex' | 'features' | 'weighted'> {
  /** `Table.bag`, to the bit. */
  bag(ids: Parameters<Table['bag']>[0], options?: BagOptions & SignalOption): Promise<Float32Array>;
  /** `Table.gather`, to the bit. */
  gather(ids: Ids | Keys, options?: OutOption & SignalOption): Promise<Float32Array>;
  /** `Table.scores` of chosen ids, to the bit. */
  scores(query: Floats, options: ScoresOptions & SignalOption & { ids: Ids | Keys }): Promise<Float32Array>;
  /** `Table.topK` among chosen ids, to the bit. */
  topK(
    query: Floats,
    k: number,
    options: TopKOptions & SignalOption & { candidates: Ids | Keys },
  ): Promise<ReturnType<Table['topK']>>;
}

export interface RemoteModel {
  /** The tables' names, in order. */
  readonly names: string[];
  /** The names of its other tensors. */
  readonly tensorNames: string[];
  /** The file's metadata, without the `embag` key. */
  readonly metadata: Record<string, string>;

  /** The name may be left out when there is one table. */
  table(name?: string): RemoteTable;
  /** Reads a whole tensor that is not a table. */
  tensor(name: string, options?: SignalOption): Promise<Tensor>;
  /** `Model.bag`, to the bit. */
  bag(input: Jagged, options?: OutOption & SignalOption): Promise<ReturnType<Model['bag']>>;
  /** Frees the cache. Calls that have begun finish; later ones throw. */
  dispose(): void;
  [Symbol.dispose](): void;
}

/** Reads a safetensors file's header, and leaves its rows where they are until they are asked for. */
export function open(source: RemoteSource, options?: OpenOptions): Promise<RemoteModel>;

export interface RemoteSearchOptions extends Omit<SearchOptions, 'rerank'>, SignalOption {
  rerank?: Table | RemoteTable;
}

export type IndexFields = Pick<Index, 'rows' | 'dim' | 'bits' | 'metric' | 'lists' | 'probes' | 'recall'>;

/** The properties describe the version of the file that was read last. */
export interface RemoteIndex extends RemoteLabels, IndexFields, Pick<RemoteModel, 'dispose' | typeof Symbol.dispose> {
  /**
   * `Index.topK`, with the same score for each row. It reads the lists that it scans in a few rounds, and may stop at
   * another.
   */
  topK(query: Floats, k: number, options?: RemoteSearchOptions): Promise<ReturnType<Index['topK']>>;
}

/** Reads an index's centroids, and leaves its lists where they are until a search scans them. */
export function openIndex(source: RemoteSource, options?: Omit<OpenOptions, 'tables'>): Promise<RemoteIndex>;
