import { loadFrom } from './files/load.js';

export { EmbagError } from './errors.js';
export { save, saveStream } from './files/save.js';
export { jagged } from './models/collection.js';
export { attach, Model } from './models/model.js';
export { fromCodes, fromPacked, fromTorchRec, quantize } from './tables/create.js';
export { Table } from './tables/table.js';

/** @type {typeof import('./types/index.js').load} */
export const load = (source, options) => loadFrom(source, options);
