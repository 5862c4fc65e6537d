// An encoder is a tokenizer and a table of token vectors, and a text is one bag.
import { allocate, checkCallback, checkOptions, checkSignal, checkStrings, DISPOSE } from '../arguments.js';
import { EmbagError, mustBe, within } from '../errors.js';
import { loadFrom } from '../files/load.js';
import { wrongTensor } from '../files/manifest.js';
import { quantize } from '../tables/create.js';
import { checkBits } from '../tables/formats.js';
import { Folder, findModel } from './folder.js';
import { importParts, Tokenizer } from './tokenizer.js';

/** @import { FileOpener } from '../files/sources.js' */
/** @import { Table } from '../types/index.js' */
/** @import * as Public from '../types/text.js' */
/** @import { EncoderOptions } from '../types/text.js' */

/** @typedef {{ tokenizer: Tokenizer, rows: Table, weights: Table | undefined, normalize: boolean }} StaticModel */

/** A batch is pooled each time it has this many more tokens, so that few are held at once. */
const PIECE_TOKENS = 8192;

/**
 * @param {StaticModel} model
 * @param {number[]} ids
 * @param {number[]} [lengths]
 * @param {Float32Array} [out]
 */
const pool = ({ rows, weights, normalize }, ids, lengths, out) =>
  rows.bag(ids, { lengths, weights: weights?.gather(ids), mode: 'mean', normalize, out });

/** @param {StaticModel} model @param {readonly string[]} texts */
function embedBatch(model, texts) {
  const { dim } = model.rows;
  const out = allocate(Float32Array, texts.length * dim);
  for (let first = 0, end = 0; first < texts.length; first = end) {
    /** @type {number[]} */
    const ids = [];
    const lengths = [];
    for (; end < texts.length && ids.length < PIECE_TOKENS; end++) {
      lengths.push(model.tokenizer.appendIds(texts[end], ids, end));
    }
    pool(model, ids, lengths, out.subarray(first * dim, end * dim));
  }
  return out;
}

/**
 * js/types/text.d.ts documents the methods.
 * @implements {Public.Encoder}
 */
class Encoder {
  /** @type {StaticModel | undefined} */
  #model;

  /** @param {StaticModel} model */
  constructor(model) {
    this.#model = model;
    this.dim = model.rows.dim;
    // Frameworks such as Vue wrap any other object in a Proxy, through which private fields cannot be read.
    Object.freeze(this);
  }

  /** @type {Public.Encoder['embed']} */
  embed(texts) {
    if (typeof texts === 'string') {
      const model = this.#live();
      /** @type {number[]} */
      const ids = [];
      model.tokenizer.appendIds(texts, ids);
      return pool(model, ids);
    }
    if (!Array.isArray(texts)) throw mustBe('texts', 'a string or an array of strings', texts);
    const copy = checkStrings([...texts], 'texts');
    return embedBatch(this.#live(), copy);
  }

  dispose() {
    this.#model?.rows.dispose();
    this.#model?.weights?.dispose();
    this.#model = undefined;
  }

  [DISPOSE]() {
    this.dispose();
  }

  #live() {
    if (this.#model === undefined) throw new EmbagError('EMBAG_DISPOSED', 'the encoder has been disposed');
    return this.#model;
  }
}

// ---- From a folder to an encoder

/** @typedef {Awaited<ReturnType<typeof findModel>>} Found */

const OPTIONS = ['bits', 'signal', 'onProgress'];

/**
 * As model2vec, which lets a mapping or weights be too long, but not a table.
 * @param {Found} found
 * @param {number} tokens
 */
function checkTensors({ tensors: { table, mapping, weights }, tokenizerFile }, tokens) {
  const forEachToken = `for each of the ${tokens} tokens of ${tokenizerFile}`;
  if (table.shape.length !== 2 || !/^(B?F\d+|I8)$/.test(table.dtype))
    throw wrongTensor(table, 'a matrix of floats or I8', 'EMBAG_FORMAT');
  if (!mapping && table.shape[0] !== tokens)
    throw wrongTensor(table, `a matrix with a row ${forEachToken}`, 'EMBAG_FORMAT');
  for (const vector of [mapping, weights]) {
    if (vector && (vector.shape.length !== 1 || vector.shape[0] < tokens))
      throw wrongTensor(vector, `a vector with a number ${forEachToken}`, 'EMBAG_FORMAT');
  }
  if (mapping && !/^[IU]\d/.test(mapping.dtype)) throw wrongTensor(mapping, 'a vector of integers', 'EMBAG_FORMAT');
  if (weights && !/^B?F/.test(weights.dtype)) throw wrongTensor(weights, 'a vector of floats', 'EMBAG_FORMAT');
}

/** The tokens' rows, and their weights as a table of dim 1. @param {Found} found @param {EncoderOptions} options */
async function loadTables({ modelFile, source, tensors: { table, mapping, weights } }, options) {
  const tables = { [table.name]: { mapping: mapping?.name } };
  // The file is open already, and the folder closes it.
  const model = await loadFrom(modelFile, { ...options, tables }, async () => ({ ...source, close() {} }));
  try {
    const packWeights = () => weights && quantize(model.floats(weights.name), { dim: 1, bits: 32 });
    return { rows: model.table(), weights: within('tensor "weights"', packWeights, 'EMBAG_FORMAT') };
  } catch (error) {
    model.dispose();
    throw error;
  }
}

/**
 * @param {unknown} place
 * @param {EncoderOptions | undefined} given
 * @param {FileOpener} [openFile]
 */
export async function loadEncoderFrom(place, given, openFile) {
  const { bits, signal, onProgress } = checkOptions(given, OPTIONS, 'loadEncoder');
  checkSignal(signal);
  if (bits !== undefined) checkBits(bits);
  checkCallback(onProgress, 'onProgress');
  const folder = new Folder(place, signal, openFile);
  const parts = await importParts();

  try {
    const found = await findModel(folder, signal);
    const { tokenizerFile, tokenizerJson, modelFile, maxLength, normalize } = found;
    const tokenizer = await folder.reading(tokenizerFile, () => new Tokenizer(tokenizerJson, maxLength, parts));
    await folder.reading(modelFile, () => checkTensors(found, tokenizer.size));
    const tables = await folder.reading(modelFile, () => loadTables(found, { bits, signal, onProgress }));
    return new Encoder({ tokenizer, ...tables, normalize });
  } finally {
    await folder.close();
  }
}
