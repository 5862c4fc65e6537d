import { RemoteFile } from './file.js';
import { RemoteModel } from './model.js';
import { indexIn, readOverview } from './remote-index.js';

export { EmbagError } from '../errors.js';
export { r2Reader } from './r2.js';

/** @type {typeof import('../types/remote.js').open} */
export async function open(source, options) {
  const file = new RemoteFile(source, options);
  return file.call(options?.signal, [], () => new RemoteModel(file));
}

/** @type {typeof import('../types/remote.js').openIndex} */
export async function openIndex(source, options) {
  const file = new RemoteFile(source, options, readOverview);
  return file.call(options?.signal, [], () => indexIn(file));
}
