// A remote file, as one version after another. A call keeps to the version that it began with.
import { checkLimit } from '../arguments.js';
import { EmbagError, show, within } from '../errors.js';
import { userMetadata } from '../files/manifest.js';
import { planTables, realMapping } from '../files/plans.js';
import { checkSize, readHeader } from '../files/safetensors.js';
import { MAX_IDS } from '../tables/inputs.js';
import { checkPadding } from '../tables/settings.js';
import { Records } from './records.js';

/** @import { TablePlan } from '../files/plans.js' */
/** @import { OpenOptions } from '../types/remote.js' */
/** @import { Reader, Source } from './reader.js' */
/** @import { Requests } from './requests.js' */

/** `rows` is the number of ids. @typedef {TablePlan & { rows: number }} RemotePlan */
/** @typedef {{ reader: Reader, records: Records, tables: Map<string, RemotePlan>, metadata: Record<string, string> }} Version */
/** @typedef {{ requests: Requests, cacheBytes: number, tables: OpenOptions['tables'] }} FileOptions */

/**
 * @param {TablePlan} plan
 * @param {Records} records
 * @param {AbortSignal | undefined} signal
 * @returns {Promise<RemotePlan>}
 */
async function countIds(plan, records, signal) {
  const mapping = await realMapping(plan, (tensor) => records.read(tensor, Int32Array.of(0), signal));
  const rows = mapping ? mapping.shape[0] : plan.storedRows;
  within(`table ${show(plan.name)}`, () => {
    checkLimit(Math.max(rows, plan.storedRows), MAX_IDS, 'it', 'rows');
    checkPadding(plan.settings.paddingIndex, rows);
  });
  return { ...plan, mapping, rows };
}

/**
 * @param {Reader} reader
 * @param {FileOptions} options
 * @param {AbortSignal | undefined} signal
 * @returns {Promise<Version>}
 */
async function readVersion(reader, { requests, cacheBytes, tables: chosen }, signal) {
  let offset = 0;
  const header = await readHeader(async (length) => {
    let bytes = new Uint8Array(0);
    // A copy, since a caller's `read` may reuse its buffer.
    const readNext = async (/** @type {number} */ start, /** @type {AbortSignal} */ signal) => {
      bytes = new Uint8Array(await reader.read(start, length, signal));
    };
    if (length > 0) await requests.each([offset], readNext, signal);
    offset += bytes.length;
    return bytes;
  });
  const { plans } = planTables(header, { tables: chosen });
  if (reader.size !== undefined) checkSize(reader.size, header.total);

  const records = new Records(reader, requests, cacheBytes);
  const tables = new Map();
  for (const plan of plans) tables.set(plan.name, await countIds(plan, records, signal));
  return { reader, records, tables, metadata: userMetadata(header) };
}

export class RemoteFile {
  #source;
  #options;
  #disposed = false;
  /** The version that was read last. It is set by `refresh`, before any other use. */
  latest = /** @type {Version} */ (/** @type {unknown} */ (undefined));

  /** @param {Source} source @param {FileOptions} options */
  constructor(source, options) {
    this.#source = source;
    this.#options = options;
  }

  /** The version for a new call, or nothing if the file must be read anew. */
  get current() {
    this.checkLive();
    return this.latest.reader.isStale ? undefined : this.latest;
  }

  /** Each call that needs this does it for itself: in workerd, requests cannot share a promise. @param {AbortSignal} [signal] */
  async refresh(signal) {
    const version = await readVersion(this.#source(), this.#options, signal);
    if (!this.latest || this.latest.reader.isStale) this.latest = version;
    return this.latest;
  }

  checkLive() {
    if (this.#disposed) throw new EmbagError('EMBAG_DISPOSED', 'the model has been disposed');
  }

  dispose() {
    this.#disposed = true;
    this.latest.records.cache.clear();
  }
}
