import { checkInteger, checkOptions, checkSignal } from '../arguments.js';
import { RemoteFile } from './file.js';
import { RemoteModel } from './model.js';
import { Requests } from './requests.js';
import { sourceOf } from './sources.js';

export { EmbagError } from '../errors.js';

const OPTIONS = ['cacheBytes', 'concurrency', 'signal', 'fetch', 'tables'];
const MOST_REQUESTS = 1024;
/** At this size, a cache of the smallest records still fits the Maps that index it. */
const MOST_CACHE_BYTES = 2 ** 31;

/** @type {typeof import('../types/remote.js').open} */
export async function open(source, options) {
  const { cacheBytes = 16 << 20, concurrency = 16, signal, fetch, tables } = checkOptions(options, OPTIONS, 'open');
  checkSignal(signal);
  const file = new RemoteFile(sourceOf(source, fetch), {
    requests: new Requests(checkInteger(concurrency, 1, MOST_REQUESTS, 'concurrency')),
    cacheBytes: checkInteger(cacheBytes, 0, MOST_CACHE_BYTES, 'cacheBytes'),
    tables,
  });
  await file.refresh(signal);
  return new RemoteModel(file);
}
