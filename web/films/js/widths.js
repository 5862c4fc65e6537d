import { fetchModel } from './downloads.js';
import { timeQueries } from './timing.js';

/**
 * @import { Table } from 'embag'
 * @typedef {{ table: Table, micros?: number }} Width a query takes `micros`
 * @typedef {(bits: number, loaded: number, total: number) => void} OnProgress
 */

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
