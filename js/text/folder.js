// A static model's folder, on disk or on a host.
import { checkLimit, concatenate, isRecord } from '../arguments.js';
import { EmbagError, inContext, kindOf, mustBe, needGlobal, show, showList, throwIfAborted } from '../errors.js';
import { readHeader } from '../files/safetensors.js';
import { openSource, Reader, showUrl } from '../files/sources.js';
import { checkJsonSize, parseJson } from '../json.js';

/** @import { Header } from '../files/safetensors.js' */
/** @import { ByteSource, FileOpener } from '../files/sources.js' */

/** Enough to tell a file from what stands in for it. */
const START_BYTES = 64;
const PIECE_BYTES = 1 << 20;
const MAX_JSON_BYTES = 128 << 20;
/** A Unigram token takes three values, and the largest vocabularies have half a million. */
const MAX_JSON_VALUES = 8_000_000;
/** S3 answers 403 for a missing file, unless the caller may list the bucket. */
const MISSING_STATUSES = [403, 404, 410];
const MISSING_CODES = ['ENOENT', 'ENOTDIR'];

/** @param {any} error */
const meansMissing = (error) => MISSING_STATUSES.includes(error.status) || MISSING_CODES.includes(error.cause?.code);

/**
 * Lets `look` read the start of a source, and then gives a source that is at its first byte again.
 * @template T
 * @param {ByteSource} source
 * @param {AbortSignal | undefined} signal
 * @param {(read: (length: number) => Promise<Uint8Array>) => Promise<T>} look
 * @returns {Promise<[T, ByteSource]>}
 */
async function peek(source, signal, look) {
  const reader = new Reader(source, { signal });
  /** @type {Uint8Array[]} */
  const pieces = [];
  const seen = await look(async (length) => {
    pieces.push(await reader.readSome(new Uint8Array(Math.min(length, source.size ?? length))));
    return pieces[pieces.length - 1];
  });
  let unread = concatenate(pieces);
  /** @param {Uint8Array} into */
  function read(into) {
    if (unread.length === 0) return source.read(into);
    const piece = unread.subarray(0, into.length);
    into.set(piece);
    unread = unread.subarray(piece.length);
    return piece.length;
  }
  return [seen, { ...source, read }];
}

export class Folder {
  #prefix;
  /** A URL's query, which each file's URL keeps. */
  #query = '';
  #signal;
  #openFile;
  /** @type {ByteSource[]} */
  #opened = [];
  /** Why each file that was asked for in vain is taken to be missing. @type {Map<string, EmbagError>} */
  missing = new Map();

  /**
   * A folder at a URL or, if files can be opened, at a path.
   * @param {unknown} place
   * @param {AbortSignal | undefined} signal
   * @param {FileOpener} [openFile]
   */
  constructor(place, signal, openFile) {
    if (place === '' || (typeof place !== 'string' && kindOf(place) !== 'URL')) {
      throw mustBe('folder', openFile ? 'a URL or a path' : 'a URL', place);
    }
    let prefix = String(place);
    if (!openFile || /^(https?|file):/i.test(prefix)) {
      [, prefix, this.#query] = /** @type {string[]} */ (/^([^?#]*)([^#]*)/.exec(prefix));
    }
    if (/\.(safetensors|json)$/.test(prefix)) {
      throw new EmbagError('EMBAG_ARGUMENT', `folder must be the model's folder, not a file in it: ${showUrl(prefix)}`);
    }
    this.#prefix = prefix.endsWith('/') ? prefix : `${prefix}/`;
    this.#signal = signal;
    this.#openFile = openFile;
    this.name = showUrl(prefix);
  }

  /** A file's bytes, or undefined if it is missing. They stay open until `close`. @param {string} name */
  async open(name) {
    const signal = this.#signal;
    throwIfAborted(signal);
    if (this.missing.has(name)) return undefined;
    try {
      const opened = await openSource(this.#prefix + name + this.#query, signal, this.#openFile);
      this.#opened.push(opened);
      const [start, source] = await peek(opened, signal, (read) => read(START_BYTES));
      const text = new (needGlobal('TextDecoder'))().decode(start);
      if (text.startsWith('version https://git-lfs')) {
        throw new EmbagError('EMBAG_FORMAT', 'it is a Git LFS pointer. Run `git lfs pull`');
      }
      // A safetensors file can start with "<" too, but zeros follow.
      if (!/^\s*<[!?a-z]/i.test(text) || text.includes('\0')) return source;
      const advice = 'Check the address: servers often answer a missing file with their index page';
      this.missing.set(name, new EmbagError('EMBAG_FORMAT', `it is an HTML page. ${advice}`));
    } catch (error) {
      if (!meansMissing(error)) throw this.blame(name, error);
      this.missing.set(name, /** @type {EmbagError} */ (error));
    }
    return undefined;
  }

  /**
   * The object in a JSON file, or undefined if the file is missing.
   * @param {string} name
   * @returns {Promise<Record<string, any> | undefined>}
   */
  async readJson(name) {
    const source = await this.open(name);
    if (!source) return undefined;
    return this.reading(name, async () => {
      const reader = new Reader(source, { signal: this.#signal });
      const pieces = [];
      do {
        pieces.push(await reader.readSome(new Uint8Array(PIECE_BYTES)));
        checkLimit(reader.loaded, MAX_JSON_BYTES, 'it', 'or more bytes');
      } while (pieces[pieces.length - 1].length === PIECE_BYTES);
      const bytes = concatenate(pieces);
      checkJsonSize(bytes, 'it', MAX_JSON_VALUES);
      const json = parseJson(bytes, 'it');
      if (!isRecord(json)) throw mustBe('it', 'a JSON object', json, 'EMBAG_FORMAT');
      return json;
    });
  }

  /**
   * Runs `action`, and blames its errors on a file.
   * @template T
   * @param {string} name
   * @param {() => T | Promise<T>} action
   */
  async reading(name, action) {
    try {
      return await action();
    } catch (error) {
      throw this.blame(name, error);
    }
  }

  /** The error, with the file named in it. An abort is no file's fault. @param {string} name @param {unknown} error */
  blame(name, error) {
    if (!(error instanceof EmbagError) || error.code === 'EMBAG_ABORTED') return error;
    return inContext(`${name} in ${this.name}`, error);
  }

  async close() {
    await Promise.all(this.#opened.map((source) => source.close()));
  }
}

// ---- Finding its three files, where model2vec looks for them

const CONFIGS = ['config.json', 'config_sentence_transformers.json'];
/** Older releases of sentence-transformers put the table and the tokenizer in a subfolder. */
const SUBFOLDERS = ['', '0_StaticEmbedding/'];
/** As model2vec and sentence-transformers name it. */
const TABLE_NAMES = ['embeddings', 'embedding.weight'];
const DEFAULT_MAX_LENGTH = 512;
const DISTIL = "Only static models run here; model2vec's `distill` makes one from a transformer";

/** @param {Record<string, any>} config */
const isTransformer = ({ num_hidden_layers, n_layer, n_layers, num_layers }) =>
  (num_hidden_layers ?? n_layer ?? n_layers ?? num_layers) !== undefined;

/** @param {Folder} folder @param {string[]} names of which one was needed */
function missing(folder, names) {
  const reason = /** @type {EmbagError} */ (folder.missing.get(names[0]));
  const message = `found no ${names.join(' or ')} in ${folder.name}. For ${names[0]}: ${reason.message}`;
  return new EmbagError(reason.code, message, reason);
}

/** @param {Folder} folder @param {Record<string, any>} config */
function transformerError(folder, { model_type: type }) {
  const kind = typeof type === 'string' ? ` (${show(type)})` : '';
  return new EmbagError('EMBAG_FORMAT', `${folder.name} holds a transformer${kind}, not a static model. ${DISTIL}`);
}

/** @param {Folder} folder */
async function readConfig(folder) {
  for (const name of CONFIGS) {
    const config = await folder.readJson(name);
    if (!config) continue;
    const { normalize = false, max_length: maxLength = DEFAULT_MAX_LENGTH } = config;
    const wrong = (/** @type {string} */ key, /** @type {string} */ expected) =>
      folder.blame(name, mustBe(key, expected, config[key], 'EMBAG_FORMAT'));
    if (normalize !== null && typeof normalize !== 'boolean') throw wrong('normalize', 'true or false');
    if (maxLength !== null && !(Number.isInteger(maxLength) && maxLength >= 0))
      throw wrong('max_length', 'a number of tokens or null');
    return { config, normalize: normalize === true, maxLength: /** @type {number} */ (maxLength ?? Infinity) };
  }
  throw missing(folder, CONFIGS);
}

/** @param {Header} header */
function noTable({ tensors }) {
  if (tensors.has('embeddings.indices'))
    return new EmbagError('EMBAG_FORMAT', 'it holds a sparse model. Only dense ones run here');
  const found = showList([...tensors.keys()]);
  return new EmbagError('EMBAG_FORMAT', `it has no tensor ${TABLE_NAMES.map(show).join(' or ')}, only ${found}`);
}

/**
 * Reads all but the tensors, so that a folder of the wrong kind is refused before they are downloaded.
 * @param {Folder} folder
 * @param {AbortSignal | undefined} signal
 */
export async function findModel(folder, signal) {
  const { config, normalize, maxLength } = await readConfig(folder);
  const modelFiles = SUBFOLDERS.map((subfolder) => `${subfolder}model.safetensors`);
  for (const [i, modelFile] of modelFiles.entries()) {
    const opened = await folder.open(modelFile);
    if (!opened) continue;
    const [header, source] = await folder.reading(modelFile, () => peek(opened, signal, readHeader));
    const table = TABLE_NAMES.map((name) => header.tensors.get(name)).find(Boolean);
    if (!table)
      throw isTransformer(config) ? transformerError(folder, config) : folder.blame(modelFile, noTable(header));

    const tokenizerFile = `${SUBFOLDERS[i]}tokenizer.json`;
    const tokenizerJson = await folder.readJson(tokenizerFile);
    if (!tokenizerJson) throw missing(folder, [tokenizerFile]);
    const tensors = { table, mapping: header.tensors.get('mapping'), weights: header.tensors.get('weights') };
    return { normalize, maxLength, modelFile, source, tensors, tokenizerFile, tokenizerJson };
  }
  throw isTransformer(config) ? transformerError(folder, config) : missing(folder, modelFiles);
}
