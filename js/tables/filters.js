// The options of a search that use fields: `where`, `atMost` and a `bias` by name. Each becomes a mask, a shorter list
// of candidates or an array of floats, so tables and indexes, loaded or remote, search as they do without them.
import { Type } from '../../generated/bridge.js';
import { MAX_FILTER_KEYS } from '../../generated/tables.js';
import { allocate, checkInteger, checkLimit, entriesOf, isRecord, typedArrayName } from '../arguments.js';
import { EmbagError, kindOf, mustBe, show } from '../errors.js';
import { floats, input, integers, MAX_IDS } from './arrays.js';
import { fieldNamed, KINDS } from './fields.js';
import { copyIds } from './ids.js';

/** @import { Input } from './arrays.js' */
/** @import { Field, Fields, KeyTest } from './fields.js' */

/**
 * A test of one field. With `isRange`, its values are the least and the greatest number that pass.
 * @typedef {{ name: string, path: string, values: any[], isRange: boolean, isNegated: boolean }} Test
 */
/** @typedef {Test | { all: Condition[] } | { any: Condition[] }} Condition */
/** Without a `condition`, every row passes. @typedef {{ condition: Condition | undefined, tests: Test[] }} Where */
/**
 * @typedef {{ where: Where | undefined, atMost: [string, number][] | undefined, biasName: string | undefined }}
 *   FieldOptions
 */
/**
 * @typedef {FieldOptions & { k: number, ids: Input | undefined, mask: Input | undefined, bias: Input | undefined }}
 *   Call
 */
/** @typedef {{ ids: Int32Array, scores: Float32Array }} Best */
/**
 * `mask` is kept for the next call, since a new one costs as much as filling it does.
 * @typedef {{ rows: number, fields: Fields, mask?: Uint8Array }} Filtered
 */

const MAX_DEPTH = 32;
/** Each key of an object counts, and each object in an `$and` or an `$or`. */
const MAX_PARTS = 4096;
/** @type {Record<string, { isList: boolean, isNegated: boolean }>} */
const EQUALITIES = {
  $eq: { isList: false, isNegated: false },
  $ne: { isList: false, isNegated: true },
  $in: { isList: true, isNegated: false },
  $nin: { isList: true, isNegated: true },
};
/** The least and the greatest number that pass each. @type {Record<string, (bound: number) => number[]>} */
const RANGES = {
  $lt: (bound) => [-Infinity, -nextUp(-bound)],
  $lte: (bound) => [-Infinity, bound],
  $gt: (bound) => [nextUp(bound), Infinity],
  $gte: (bound) => [bound, Infinity],
};
const OPERATORS = Object.keys({ ...EQUALITIES, ...RANGES });
/** For `atMost`, a search asks for this many times k rows, and each later one for this many times as many again. */
const FIRST_WIDENING = 2;
const WIDENING = 4;

// ---- Reading a `where`

const double = new Float64Array(1);
const doubleBits = new BigInt64Array(double.buffer);

/**
 * The least double above a number, so that `$gt` can be a closed range. Nothing compares with the NaN above Infinity.
 * @param {number} number
 */
function nextUp(number) {
  if (number === 0) return Number.MIN_VALUE;
  double[0] = number;
  doubleBits[0] += number > 0 ? 1n : -1n;
  return double[0];
}

/** @param {(Condition | undefined)[]} conditions @returns {Condition | undefined} */
function allOf(conditions) {
  const all = conditions.filter((condition) => condition !== undefined);
  return all.length > 1 ? { all } : all[0];
}

class WhereReader {
  /** @type {Test[]} */
  tests = [];
  #parts = 0;
  #values = 0;

  /** @param {any} given @param {string} path @returns {Condition | undefined} */
  read(given, path, depth = 1) {
    checkLimit(depth, MAX_DEPTH, 'where', 'or more levels');
    return allOf(
      entriesOf(given, path).map(([key, value]) => {
        this.#count();
        if (!key.startsWith('$')) return this.#readField(key, value, `${path}[${show(key)}]`);
        if (key !== '$and' && key !== '$or') throw mustBe(`a key of ${path}`, 'a field, $and or $or', key);
        if (!Array.isArray(value)) throw mustBe(`${path}.${key}`, 'an array of conditions', value);
        const parts = Array.from(value, (part, i) => {
          this.#count();
          return this.read(part, `${path}.${key}[${i}]`, depth + 1);
        });
        if (key === '$and') return allOf(parts);
        return parts.every((part) => part !== undefined) ? { any: parts } : undefined;
      }),
    );
  }

  #count() {
    checkLimit(++this.#parts, MAX_PARTS, 'where', 'or more parts');
  }

  /**
   * The condition on one field.
   * @param {string} name
   * @param {any} given
   * @param {string} path
   */
  #readField(name, given, path) {
    /** @type {[string, any][]} */
    const operations = isRecord(given) && kindOf(given) === 'Object' ? Object.entries(given) : [['$eq', given]];
    if (operations.length === 0) throw mustBe(path, 'a value, or an object with an operator', given);
    /** @type {Test[]} */
    const tests = [];
    const ranges = [];
    for (const [operator, value] of operations) {
      if (!OPERATORS.includes(operator)) {
        throw mustBe(`an operator of ${path}`, `one of ${OPERATORS.join(' ')}`, operator);
      }
      const own = given === value ? path : `${path}.${operator}`;
      if (operator in RANGES) {
        if (typeof value !== 'number' || Number.isNaN(value)) throw mustBe(own, 'a number', value);
        ranges.push(RANGES[operator](value));
      } else {
        const { isList, isNegated } = EQUALITIES[operator];
        tests.push({ name, path: own, values: this.#readValues(value, isList, own), isRange: false, isNegated });
      }
    }
    if (ranges.length > 0) {
      const values = [Math.max(...ranges.map(([least]) => least)), Math.min(...ranges.map(([, most]) => most))];
      tests.push({ name, path, values, isRange: true, isNegated: false });
    }
    this.tests.push(...tests);
    return allOf(tests);
  }

  /**
   * The values that an equality compares with.
   * @param {any} given
   * @param {boolean} isList
   * @param {string} path
   */
  #readValues(given, isList, path) {
    if (isList && !Array.isArray(given) && !typedArrayName(given)) throw mustBe(path, 'an array of values', given);
    this.#values += isList ? given.length : 1;
    checkLimit(this.#values, MAX_FILTER_KEYS, 'where', 'or more values');
    return Array.from(isList ? given : [given], (value, i) => {
      const isValue = value === null || ['string', 'boolean', 'number'].includes(typeof value);
      if (isValue && !Number.isNaN(value)) return value;
      const advice = Array.isArray(value) && !isList ? ' (for any of several, use $in)' : '';
      throw mustBe(isList ? `${path}[${i}]` : path, `a string, a number, a boolean or null${advice}`, value);
    });
  }
}

/** @param {unknown} given @returns {Where} */
export function readWhere(given) {
  const reader = new WhereReader();
  return { condition: reader.read(given, 'where'), tests: reader.tests };
}

/** @param {any} given @returns {[string, number][]} */
export const readAtMost = (given) =>
  entriesOf(given, 'atMost').map(([name, most]) => [name, checkInteger(most, 0, MAX_IDS, `atMost[${show(name)}]`)]);

/**
 * Each field that a call needs, and the option that names it.
 * @param {Partial<FieldOptions>} call
 * @returns {[string, string][]}
 */
export function fieldsUsedBy({ where, atMost = [], biasName }) {
  /** @type {[string, string][]} */
  const used = biasName === undefined ? [] : [[biasName, 'bias']];
  for (const { name } of where?.tests ?? []) used.push([name, 'where']);
  for (const [name] of atMost) used.push([name, 'atMost']);
  return used;
}

// ---- Filtering

/** @param {Test} test @param {Fields} fields @returns {[Field, KeyTest]} */
function keyTestOf({ name, path, values, isRange, isNegated }, fields) {
  const field = fieldNamed(fields, name, 'where');
  const { kind } = field;
  const given = values.filter((value) => value !== null);
  const type = kind === 'list' ? 'string' : kind;
  const wrong = kind === 'null' ? undefined : given.find((value) => typeof value !== type);
  if (wrong !== undefined) {
    const problem = isRange ? 'compares numbers' : `has ${show(wrong)}`;
    throw new EmbagError('EMBAG_ARGUMENT', `${path} ${problem}, but the field holds ${KINDS[kind].noun}`);
  }
  if (isRange && kind === 'number') return [field, { keys: Float64Array.from(values), isRange }];
  return [field, { keys: field.keysOf(given), takesNull: given.length < values.length, isNegated }];
}

/** @typedef {Parameters<Field['filter']>[1]} Masks */

/**
 * Sets `out` where the condition holds and `among` is set. With `joins`, what was set in `out` stays so.
 * @param {Condition} condition
 * @param {Map<Condition, [Field, KeyTest]>} tests
 * @param {Masks} masks `among` may be `out`, unless it joins
 */
function evaluate(condition, tests, masks) {
  const { ids, out, joins } = masks;
  let { among } = masks;
  if ('any' in condition) {
    if (among === out) among = allocate(Uint8Array, out);
    if (!joins) out.fill(0);
    for (const part of condition.any) evaluate(part, tests, { ids, among, out, joins: true });
  } else if ('all' in condition) {
    const passed = joins ? allocate(Uint8Array, out.length) : out;
    for (const part of condition.all.slice(0, -1)) {
      evaluate(part, tests, { ids, among, out: passed, joins: false });
      among = passed;
    }
    evaluate(condition.all[condition.all.length - 1], tests, { ids, among, out, joins });
  } else {
    const [field, test] = /** @type {[Field, KeyTest]} */ (tests.get(condition));
    field.filter(test, masks);
  }
}

/**
 * The call, narrowed to the ids that pass a filter: by a shorter list of candidates if it has one, or else by a mask.
 * @template {Call} T
 * @param {T} call
 * @param {Filtered} table
 * @param {(masks: Masks) => void} filter
 * @param {Int32Array} [spared] ids that stay whether or not they pass
 * @returns {T}
 */
function narrow(call, table, filter, spared = new Int32Array(0)) {
  if (call.ids) {
    const ids = copyIds(call.ids, table.rows);
    const out = allocate(Uint8Array, ids.length);
    filter({ ids, among: undefined, out, joins: false });
    const sparedIds = new Set(spared);
    const passed = ids.filter((id, i) => out[i] || sparedIds.has(id));
    return { ...call, ids: integers(passed, call.ids.name) };
  }
  if (table.mask?.length !== table.rows) table.mask = allocate(Uint8Array, table.rows);
  const out = table.mask;
  filter({ ids: undefined, among: /** @type {Uint8Array | undefined} */ (call.mask?.data), out, joins: false });
  for (const id of spared) out[id] = 1;
  return { ...call, mask: input(Type.U8, out, 'mask') };
}

/** A call's bias, as floats. @param {Pick<Call, 'bias' | 'biasName'>} call @param {Fields} fields */
export function biasOf({ bias, biasName }, fields) {
  if (biasName === undefined) return bias;
  const field = fieldNamed(fields, biasName, 'bias');
  if (field.kind === 'number' || field.kind === 'null') return floats(field.bias, `field ${show(biasName)}`);
  const message = `bias needs numbers, but field ${show(biasName)} holds ${KINDS[field.kind].noun}`;
  throw new EmbagError('EMBAG_ARGUMENT', message);
}

// ---- `atMost`

/** @typedef {{ field: Field, most: number }} Quota */

/** @param {[string, number]} entry @param {Fields} fields @returns {Quota} */
function quotaOf([name, most], fields) {
  const field = fieldNamed(fields, name, 'atMost');
  if (field.kind !== 'list') return { field, most };
  throw new EmbagError('EMBAG_ARGUMENT', `atMost needs one value for each row, but field ${show(name)} holds lists`);
}

/**
 * Goes down a ranking, and keeps up to k rows within the quotas. It also gives each quota's keys that are used up.
 * @param {Best} best
 * @param {Quota[]} quotas
 * @param {number} k
 */
function applyQuotas({ ids, scores }, quotas, k) {
  const tallies = quotas.map(({ field, most }) => ({
    keys: field.keysAt(ids),
    most,
    counts: new Map(),
    full: new Set(),
  }));
  const places = [];
  for (let place = 0; place < ids.length && places.length < k; place++) {
    const counted = tallies.filter(({ keys }) => !Number.isNaN(keys[place]));
    const fits = counted.every(({ keys, most, counts }) => (counts.get(keys[place]) ?? 0) < most);
    if (fits) places.push(place);
    for (const { keys, most, counts, full } of counted) {
      const count = (counts.get(keys[place]) ?? 0) + Number(fits);
      counts.set(keys[place], count);
      if (count === most) full.add(keys[place]);
    }
  }
  return {
    kept: { ids: Int32Array.from(places, (at) => ids[at]), scores: Float32Array.from(places, (at) => scores[at]) },
    fullKeys: tallies.map(({ full }) => Float64Array.from(full).slice(0, MAX_FILTER_KEYS).sort()),
  };
}

/**
 * The searches that a call needs: it yields each, is given its results, and returns the call's. So a loaded table and a
 * remote one, which must wait for each, take the same steps.
 * @template {Call} T
 * @param {T} given whose arrays have been checked against the number of ids
 * @param {Filtered} table
 * @returns {Generator<T, Best, Best>}
 */
export function* filteredSearches(given, table) {
  const { where, atMost = [], k } = given;
  const { fields } = table;
  const quotas = atMost.map((entry) => quotaOf(entry, fields));
  const tests = new Map(where?.tests.map((test) => [test, keyTestOf(test, fields)]));
  const condition = where?.condition;
  let call = { ...given, bias: biasOf(given, fields) };
  if (condition) call = narrow(call, table, (masks) => evaluate(condition, tests, masks));
  if (quotas.length === 0 || k === 0) return yield call;

  for (let asked = FIRST_WIDENING * k; ; asked *= WIDENING) {
    const best = yield { ...call, k: Math.min(asked, MAX_IDS) };
    const { kept, fullKeys } = applyQuotas(best, quotas, k);
    if (kept.ids.length === k || best.ids.length < asked) return kept;
    // No other row with such a value can be kept, so the next search need not wade through them.
    for (const [i, keys] of fullKeys.entries()) {
      call = narrow(call, table, (masks) => quotas[i].field.filter({ keys, isNegated: true }, masks), kept.ids);
    }
  }
}
