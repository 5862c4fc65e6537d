// Fetches the page's data. A slow file may take as long as it needs, but one that stops coming fails.
import { load } from 'embag';
import { timeQueries } from './timing.js';

/**
 * @import { Table } from 'embag'
 * @typedef {{ table: Table, micros?: number }} Width a query takes `micros`
 * @typedef {(bits: number, loaded: number, total: number) => void} OnProgress
 */

const STALL_SECONDS = 15;

/**
 * @template T
 * @param {string} path
 * @param {(response: Response) => Promise<T>} read
 */
async function download(path, read) {
  const stall = new AbortController();
  const startTimer = () => setTimeout(() => stall.abort(), 1000 * STALL_SECONDS);
  let timer = startTimer();
  const watched = new TransformStream({
    transform(chunk, output) {
      clearTimeout(timer);
      timer = startTimer();
      output.enqueue(chunk);
    },
  });
  try {
    const response = await fetch(path, { signal: stall.signal });
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    return await read(new Response(response.body?.pipeThrough(watched)));
  } catch (cause) {
    const why = stall.signal.aborted
      ? `nothing came for ${STALL_SECONDS} seconds`
      : /** @type {Error} */ (cause).message;
    throw new Error(`${path}: ${why}`, { cause });
  } finally {
    clearTimeout(timer);
  }
}

/** @param {string} path */
export const fetchJson = (path) => download(path, (response) => response.json());

/**
 * @param {string} path
 * @param {(progress: { loaded: number, total: number }) => void} onProgress
 */
export const fetchModel = (path, onProgress) => download(path, (response) => load(response, { onProgress }));

export const WIDTHS = /** @type {const} */ ([8, 4, 2]);

/** @param {number} bits */
export const tablePath = (bits) => `data/films-${bits}.safetensors`;

/** The film table at each width, fetched once. */
export class Widths {
  /** By bits. @type {Map<number, Width>} */
  loaded = new Map();
  /** @type {Map<number, Promise<Table>>} */
  #requests = new Map();

  /**
   * A request that failed is forgotten, so asking again tries again.
   * @param {number} bits
   * @param {OnProgress} onProgress
   */
  table(bits, onProgress) {
    let request = this.#requests.get(bits);
    if (!request) {
      request = this.#fetch(bits, onProgress);
      this.#requests.set(bits, request);
      request.catch(() => this.#requests.delete(bits));
    }
    return request;
  }

  /** Times the loaded tables side by side, if any of them is new. */
  async time() {
    const widths = [...this.loaded.values()];
    if (widths.every(({ micros }) => micros)) return;
    const times = await timeQueries(widths.map(({ table }) => table));
    for (const [index, width] of widths.entries()) width.micros = times[index];
  }

  /**
   * @param {number} bits
   * @param {OnProgress} onProgress
   */
  async #fetch(bits, onProgress) {
    const model = await fetchModel(tablePath(bits), ({ loaded, total }) => onProgress(bits, loaded, total));
    const table = model.table('films');
    this.loaded.set(bits, { table });
    return table;
  }
}
