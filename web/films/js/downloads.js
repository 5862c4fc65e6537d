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
 * @param {(signal: AbortSignal, onData: () => void) => Promise<T>} download
 */
async function unlessStalled(path, download) {
  const stall = new AbortController();
  const startTimer = () => setTimeout(() => stall.abort(), 1000 * STALL_SECONDS);
  let timer = startTimer();
  try {
    return await download(stall.signal, () => {
      clearTimeout(timer);
      timer = startTimer();
    });
  } catch (cause) {
    throw stall.signal.aborted ? new Error(`${path}: nothing came for ${STALL_SECONDS} seconds`, { cause }) : cause;
  } finally {
    clearTimeout(timer);
  }
}

/** @param {string} path */
export function fetchJson(path) {
  return unlessStalled(path, async (signal, onData) => {
    try {
      const response = await fetch(path, { signal });
      if (!response.ok) throw new Error(`HTTP ${response.status}`);
      const watched = new TransformStream({
        transform(chunk, output) {
          onData();
          output.enqueue(chunk);
        },
      });
      return await new Response(response.body?.pipeThrough(watched)).json();
    } catch (cause) {
      throw new Error(`${path}: ${/** @type {Error} */ (cause).message}`, { cause });
    }
  });
}

/**
 * @param {string} path
 * @param {(loaded: number, total: number) => void} onProgress
 */
export function fetchModel(path, onProgress) {
  return unlessStalled(path, (signal, onData) =>
    load(path, {
      signal,
      onProgress({ loaded, total }) {
        onData();
        onProgress(loaded, total);
      },
    }),
  );
}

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
    const model = await fetchModel(tablePath(bits), (loaded, total) => onProgress(bits, loaded, total));
    const table = model.table('films');
    this.loaded.set(bits, { table });
    return table;
  }
}
