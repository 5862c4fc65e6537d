/// <reference lib="esnext.disposable" />
import type { BagOptions, Ids, LoadOptions, OutOption, Table } from './index.js';

export { EmbagError } from './index.js';

/** Your own way to a file's bytes, such as an R2 object or a file on disk. */
export interface RangeReader {
  /** Gives those bytes, or fewer at the end of the file. It must throw if the file has changed since its last read. */
  read(offset: number, length: number): Uint8Array | ArrayBuffer | PromiseLike<Uint8Array | ArrayBuffer>;
}

export interface SignalOption {
  /** Aborts this call alone. */
  signal?: AbortSignal;
}

export interface OpenOptions extends SignalOption, Pick<LoadOptions, 'tables'> {
  /** The most memory that cached rows take, their index included. Default 16 MiB; 0 keeps nothing. */
  cacheBytes?: number;
  /** The most requests at once. Default 16. */
  concurrency?: number;
  /** Used in place of the global `fetch`. It must pass on the headers and the signal. */
  fetch?: (url: string, init: RequestInit) => PromiseLike<Response>;
}

/** The fields describe the version of the file that was read last. */
export interface RemoteTable
  extends Pick<Table, 'rows' | 'dim' | 'bits' | 'byteLength' | 'pooling' | 'paddingIndex' | 'features' | 'weighted'> {
  /** `Table.bag`, to the bit. */
  bag(ids: Ids | readonly Ids[], options?: BagOptions & SignalOption): Promise<Float32Array>;
  /** `Table.gather`, to the bit. */
  gather(ids: Ids, options?: OutOption & SignalOption): Promise<Float32Array>;
}

export interface RemoteModel {
  /** The tables' names, in order. */
  readonly names: string[];
  /** The file's metadata, without the `embag` key. */
  readonly metadata: Record<string, string>;

  /** The name may be left out when there is one table. */
  table(name?: string): RemoteTable;
  /** Frees the cache. Calls that have begun finish; later ones throw. */
  dispose(): void;
  [Symbol.dispose](): void;
}

/** Reads a safetensors file's header, and leaves its rows where they are until they are asked for. */
export function open(source: string | URL | Blob | RangeReader, options?: OpenOptions): Promise<RemoteModel>;
