// The commonest call: one short bag with no weights. Making the objects of a general call would take longer than pooling
// it, so this makes none. Whatever it declines, errors included, is left to pool.js.
import { Type } from '../../generated/bridge.js';
import { Mode, SMALL_BAG, SMALL_DIM, SmallBag } from '../../generated/tables.js';
import { allocate, isRecord, typedArrayName } from '../arguments.js';
import { integers } from './inputs.js';

/** @import { Settings } from './settings.js' */
/** @import { Store } from './store.js' */

const NO_OPTIONS = {};

/** Whether offsets or lengths are absent, or one number that makes all ids one bag. @param {any} list @param {number} only */
const isWhole = (list, only) =>
  list === undefined ||
  ((Array.isArray(list) || typedArrayName(list) === 'Int32Array') && list.length === 1 && list[0] === only);

/**
 * Whether writing to `out` changes the integers. Only a write tells quickly, and it is undone.
 * @param {Float32Array} out
 * @param {any} integers an Int32Array, or what is no typed array
 */
function overwrites(out, integers) {
  const distance = (integers?.byteOffset - out.byteOffset) / 4;
  if (!(distance < out.length && -distance < integers.length)) return false;
  const at = Math.max(-distance, 0);
  const before = integers[at];
  const held = out[at + distance];
  out[at + distance] = before === 0 ? 1 : 0;
  const isChanged = integers[at] !== before;
  if (isChanged) integers[at] = before;
  else out[at + distance] = held;
  return isChanged;
}

/**
 * @param {any} given the ids
 * @param {any} options
 * @param {Store | undefined} store
 * @param {Settings} settings
 * @returns {Float32Array | undefined}
 */
export function poolOneBag(given, options = NO_OPTIONS, store, settings) {
  if (!isRecord(options)) return undefined;
  for (const name in options) {
    const isSimple = name === 'out' || name === 'mode' || name === 'offsets' || name === 'lengths';
    if (!isSimple && options[name] !== undefined) return undefined;
  }
  const { out, mode = settings.pooling, offsets, lengths } = options;
  // A class's getters are not listed above.
  if ((options.weights ?? options.paddingIndex ?? options.normalize ?? options.includeLastOffset) !== undefined)
    return undefined;
  const isPlain = Array.isArray(given) && typeof given[0] === 'number';
  const count = isPlain || typedArrayName(given) === 'Int32Array' ? given.length : 0;
  if (count === 0 || count > SMALL_BAG) return undefined;
  if (!isWhole(offsets, 0) || !isWhole(lengths, count) || (offsets && lengths)) return undefined;
  const ids = isPlain ? integers(given, 'ids').data : given;

  // The caller's code has now run, and may have disposed of the table.
  if (store?.block === undefined || store.dim > SMALL_DIM || ids.length !== count) return undefined;
  const { dim, kernels } = store;
  if (out !== undefined && (typedArrayName(out) !== 'Float32Array' || out.length !== dim)) return undefined;
  if (kernels.isRunning || (mode !== 'sum' && mode !== 'mean' && mode !== 'max')) return undefined;

  const { words, job } = kernels;
  words.set(ids, (job + SmallBag.ids) >>> 2);
  const number = mode === 'sum' ? Mode.SUM : mode === 'mean' ? Mode.MEAN : Mode.MAX;
  if (!kernels.exports.poolSmall(job, store.address, number, settings.paddingIndex ?? -1, count)) return undefined;
  const pooled = kernels.list(Type.F32, SmallBag.out, dim);
  if (out === undefined) return allocate(Float32Array, pooled);
  if (overwrites(out, given) || overwrites(out, offsets ?? lengths)) return undefined;
  out.set(pooled);
  return out;
}
