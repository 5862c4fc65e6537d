// How figures are written, on the page and by `make demo`.

/** @param {number} value */
export const count = (value) => Math.round(value).toLocaleString('en');

/** @param {number} bytes */
export const size = (bytes) => `${count(bytes / 1000)} kB`;

/** @param {number} share */
export const percent = (share) => `${(100 * share).toFixed(1)}%`;

/** @param {number} ratio */
export const times = (ratio) => `${ratio.toFixed(ratio < 9.95 ? 1 : 0)}×`;

/** @param {number} micros */
export const duration = (micros) => (micros < 999.5 ? `${count(micros)} µs` : `${(micros / 1000).toFixed(1)} ms`);
