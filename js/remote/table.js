import { checkOptions, checkSignal } from '../arguments.js';
import { aborted } from '../errors.js';
import { pick } from '../models/names.js';
import { checkApartFromBags } from '../tables/bags.js';
import { gather } from '../tables/gather.js';
import { detached, integers } from '../tables/inputs.js';
import { BAG_OPTIONS, checkBagCall, pool, readBagCall } from '../tables/pool.js';
import { checkApart, checkOut } from '../tables/results.js';
import { withExcerpt } from './excerpt.js';
import { renumber } from './ids.js';

/** @import * as Public from '../types/remote.js' */
/** @import { RemoteFile } from './file.js' */

const OPTIONS = { bag: [...BAG_OPTIONS, 'signal'], gather: ['out', 'signal'] };

/** @param {AbortSignal | undefined} signal */
function checkNotAborted(signal) {
  checkSignal(signal);
  if (signal?.aborted) throw aborted(signal);
}

/** js/types/remote.d.ts documents the methods. @implements {Public.RemoteTable} */
export class RemoteTable {
  #file;
  #name;
  #lastPlan;

  /** @param {RemoteFile} file @param {string | undefined} name */
  constructor(file, name) {
    this.#file = file;
    this.#lastPlan = pick(file.latest.tables, name, 'table');
    this.#name = this.#lastPlan.name;
    Object.freeze(this);
  }

  get #plan() {
    this.#lastPlan = this.#file.latest.tables.get(this.#name) ?? this.#lastPlan;
    return this.#lastPlan;
  }

  get rows() {
    return this.#plan.rows;
  }

  get dim() {
    return this.#plan.dim;
  }

  get bits() {
    return this.#plan.bits;
  }

  get byteLength() {
    return this.#plan.tensor.byteLength;
  }

  get pooling() {
    return this.#plan.settings.pooling;
  }

  get paddingIndex() {
    return this.#plan.settings.paddingIndex;
  }

  get features() {
    return this.#plan.settings.features;
  }

  get weighted() {
    return this.#plan.settings.weighted;
  }

  /** @type {Public.RemoteTable['bag']} */
  async bag(given, options) {
    const call = readBagCall(given, options, OPTIONS.bag);
    const signal = options?.signal;
    checkNotAborted(signal);
    const { bags } = call;
    checkApartFromBags(call.out, bags);
    // The caller may change its arrays while the call waits.
    for (const name of /** @type {const} */ (['ids', 'bounds', 'weights'])) bags[name] &&= detached(bags[name]);

    const { records, tables } = this.#file.current ?? (await this.#file.refresh(signal));
    const plan = pick(tables, this.#name, 'table');
    checkBagCall(call, plan, plan.settings);
    const { wanted, local } = renumber(bags.ids, plan.rows);
    const padding = call.paddingIndex ?? plan.settings.paddingIndex;
    return withExcerpt(records, plan, wanted, padding, signal, (excerpt, paddingIndex) =>
      pool({ ...call, bags: { ...bags, ids: local }, paddingIndex }, excerpt, { pooling: plan.settings.pooling }),
    );
  }

  /** @type {Public.RemoteTable['gather']} */
  async gather(given, options) {
    const { signal, out } = checkOptions(options, OPTIONS.gather, 'gather');
    checkNotAborted(signal);
    const original = integers(given, 'ids');
    checkApart(out, original);
    const ids = detached(original);

    const { records, tables } = this.#file.current ?? (await this.#file.refresh(signal));
    const plan = pick(tables, this.#name, 'table');
    checkOut(out, ids.length * plan.dim);
    const { wanted, local } = renumber(ids, plan.rows);
    return withExcerpt(records, plan, wanted, undefined, signal, (excerpt) => gather(local, out, excerpt));
  }
}
