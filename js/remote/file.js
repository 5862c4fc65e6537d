// A remote file, as one version after another. A call keeps to the version that it began with.
import { checkCallback, checkFlag, checkInteger, checkLimit, checkOptions, checkSignal } from '../arguments.js';
import { EmbagError, mustBe, show, within } from '../errors.js';
import { checkCounts, planTables, realMapping, userMetadata, vectorsOf } from '../files/manifest.js';
import { checkSize, LENGTH_BYTES, readHeader } from '../files/safetensors.js';
import { DEFAULT_RETRIES, isBlob, isUrl, readBlob } from '../files/sources.js';
import { MAX_IDS } from '../tables/arrays.js';
import { checkPadding } from '../tables/formats.js';
import { Address, HttpReader, wholeUrl } from './http.js';
import { Records } from './records.js';
import { ownSource } from './sources.js';
import { Semaphore, Task } from './task.js';

/** @import { FieldPlan, TablePlan } from '../files/manifest.js' */
/** @import { TensorInfo } from '../files/safetensors.js' */
/** @import { Field } from '../tables/fields.js' */
/** @import { OpenOptions } from '../types/remote.js' */
/** @import { Overview } from './remote-index.js' */
/** @import { VersionReader, NewReader } from './sources.js' */
/** @import { Joinable } from './task.js' */

/** `rows` is the number of ids. @typedef {TablePlan & { rows: number }} RemotePlan */
/**
 * `tensors` are those that belong to no table, and `fields` those that have been read.
 * @typedef {{ reader: VersionReader, records: Records, tables: Map<string, RemotePlan>,
 *   tensors: Map<string, TensorInfo>, fields: Map<FieldPlan, Field>, metadata: Record<string, string>,
 *   overview?: Overview }} Version
 */

const INDEX_OPTIONS = ['cacheBytes', 'concurrency', 'signal', 'fetch', 'retries', 'timeout', 'maxAge', 'immutable'];
const OPTIONS = [...INDEX_OPTIONS, 'tables'];
const MAX_REQUESTS = 1024;
const MAX_RETRIES = 100;
/** At this size, a cache of the smallest records still fits the Maps that index it. */
const MAX_CACHE_BYTES = 2 ** 31;

/**
 * Checks milliseconds, which may be Infinity.
 * @param {unknown} ms
 * @param {number} least
 * @param {string} name
 */
const checkTime = (ms, least, name) => (ms === Infinity ? ms : checkInteger(ms, least, 2 ** 53, name));

/**
 * @param {any} source
 * @param {OpenOptions['fetch']} fetch
 * @param {boolean} immutable
 * @returns {NewReader}
 */
function sourceOf(source, fetch, immutable) {
  checkCallback(fetch, 'fetch');
  if (isUrl(source)) {
    const url = wholeUrl(String(source), fetch);
    return () => new HttpReader(new Address(url, fetch), immutable);
  }
  if (fetch) throw new EmbagError('EMBAG_OPTION', 'the fetch option needs a URL as source');
  if (typeof source?.read === 'function') return ownSource(source);
  if (!isBlob(source)) throw mustBe('source', 'a URL, a Blob or { read }', source);
  // A File throws once it has changed on disk.
  return ownSource({ read: (offset, length) => readBlob(source, offset, length) }, source.size);
}

/**
 * @param {TablePlan} plan
 * @param {Records} records
 * @param {Task} task
 * @returns {Promise<RemotePlan>}
 */
async function countIds(plan, records, task) {
  const mapping = await realMapping(plan, (tensor) => records.read(tensor, [0], task));
  const rows = mapping ? mapping.shape[0] : plan.storedRows;
  within(`table ${show(plan.name)}`, () => {
    checkLimit(Math.max(rows, plan.storedRows), MAX_IDS, 'it', 'rows');
    checkPadding(plan.settings.paddingIndex, rows);
    checkCounts(plan, rows);
  });
  return { ...plan, mapping, rows };
}

/** @param {VersionReader} reader @param {Task} task */
async function readStart(reader, task) {
  let offset = 0;
  try {
    return await readHeader(async (length) => {
      const bytes = length > 0 ? await reader.read(offset, length, task) : new Uint8Array(0);
      offset += bytes.length;
      return bytes;
    });
  } catch (/** @type {any} */ error) {
    if (error.code === 'EMBAG_FORMAT' && offset > LENGTH_BYTES) await reader.checkRanges?.(task);
    throw error;
  }
}

export class RemoteFile {
  #source;
  #policy;
  #cacheBytes;
  #maxAge;
  #tables;
  #readOverview;
  /** @type {Joinable} */
  #checks = new Map();
  /** The version in which each list of ids was found. @type {WeakMap<object, VersionReader>} */
  #origins = new WeakMap();
  #disposed = false;
  /** The version that was read last. The first call sets it, before any other use. */
  latest = /** @type {Version} */ (/** @type {unknown} */ (undefined));

  /**
   * @param {unknown} source
   * @param {OpenOptions | undefined} options
   * @param {(version: Version, task: Task) => Promise<Overview>} [readOverview] if the file must be an index
   */
  constructor(source, options, readOverview) {
    const {
      cacheBytes = 16 << 20,
      concurrency = readOverview ? 64 : 16,
      retries = DEFAULT_RETRIES,
      timeout = 10_000,
      maxAge = 60_000,
      immutable,
      fetch,
      tables,
    } = readOverview ? checkOptions(options, INDEX_OPTIONS, 'openIndex') : checkOptions(options, OPTIONS, 'open');
    this.#source = sourceOf(source, fetch, checkFlag(immutable, 'immutable'));
    this.#policy = {
      semaphore: new Semaphore(checkInteger(concurrency, 1, MAX_REQUESTS, 'concurrency')),
      concurrency,
      retries: checkInteger(retries, 0, MAX_RETRIES, 'retries'),
      timeout: checkTime(timeout, 1, 'timeout'),
    };
    this.#cacheBytes = checkInteger(cacheBytes, 0, MAX_CACHE_BYTES, 'cacheBytes');
    checkTime(maxAge, 0, 'maxAge');
    this.#maxAge = immutable ? Infinity : maxAge;
    this.#tables = tables;
    this.#readOverview = readOverview;
  }

  /**
   * Makes a call on a version that was the current one no more than `maxAge` ago.
   * @template T
   * @param {AbortSignal | undefined} signal
   * @param {unknown[]} given the caller's lists of ids. One that an earlier call gave means nothing in another version
   * @param {(version: Version, task: Task) => Promise<T> | T} action
   */
  call(signal, given, action) {
    checkSignal(signal);
    this.checkLive();
    const policy = Task.callsCooperate
      ? this.#policy
      : { ...this.#policy, semaphore: new Semaphore(this.#policy.concurrency) };
    return new Task(policy).run(async (task) => {
      const now = Date.now();
      const check = () => task.join(this.#checks, this.latest, this.#findCurrent);
      let version = this.latest;
      const isKnownCurrent = version && !version.reader.isStale && Math.abs(now - version.reader.seenAt) < this.#maxAge;
      if (!isKnownCurrent) version = await check();
      // A check that another call began may be too old for this one.
      if (now - version.reader.seenAt > this.#maxAge) version = await check();
      const origins = given.map((ids) => this.#origins.get(/** @type {object} */ (ids)));
      if (origins.some((origin) => origin && origin !== version.reader)) {
        throw new EmbagError('EMBAG_CHANGED', 'the file has changed since these ids were found. Find them again');
      }
      const result = /** @type {any} */ (await action(version, task));
      // Ids come from `topK`, or from `idsOf` as one list or several.
      for (const ids of [result?.ids ?? result].flat()) {
        if (ids instanceof Int32Array) this.#origins.set(ids, version.reader);
      }
      return /** @type {T} */ (result);
    }, signal);
  }

  checkLive() {
    if (this.#disposed) throw new EmbagError('EMBAG_DISPOSED', 'the model has been disposed');
  }

  dispose() {
    this.#disposed = true;
    const { records, overview } = this.latest;
    records.cache.clear();
    // Only the index's properties stay. Calls that have begun still hold its centroids, and the fields.
    const kept = /** @type {Overview} */ ({ properties: overview?.properties });
    this.latest = { ...this.latest, fields: new Map(), overview: kept };
  }

  /** @param {Task} task */
  #findCurrent = async (task) => {
    const { latest } = this;
    if (latest && !latest.reader.isStale) {
      await latest.reader.read(0, 1, task, true).catch((error) => {
        if (!latest.reader.isStale) throw error;
      });
      if (!latest.reader.isStale) return latest;
    }
    const version = await this.#readVersion(task);
    if (!this.latest || this.latest.reader.isStale) this.latest = version;
    return this.latest;
  };

  /** @param {Task} task */
  async #readVersion(task) {
    const reader = this.#source();
    const header = await readStart(reader, task);
    const { plans } = planTables(header, { tables: this.#tables, isIndex: !!this.#readOverview });
    if (reader.size !== undefined) checkSize(reader.size, header.total);

    const { tensors } = header;
    const records = new Records(reader, this.#cacheBytes);
    /** @type {Version} */
    const version = { reader, records, tables: new Map(), tensors, fields: new Map(), metadata: userMetadata(header) };
    for (const plan of plans) {
      version.tables.set(plan.name, await countIds(plan, records, task));
      for (const { name } of [plan, ...vectorsOf(plan)]) tensors.delete(name);
    }
    version.overview = await this.#readOverview?.(version, task);
    return version;
  }
}
