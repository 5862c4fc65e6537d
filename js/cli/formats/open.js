// Opens an input or a file of labels. Its first bytes tell its format, and its name does only where those do not
// decide.
import { parse } from 'node:path';
import { fileURLToPath } from 'node:url';
import { readAt } from '../disk.js';
import { wrongCount } from '../records/labels.js';
import { badInput } from '../terminal.js';
import { withMatrices } from './source.js';

/** @import { FoundLabels, Misfit, ReadOptions, Reader, SourceTensor } from './source.js' */
/** @import { Workspace } from '../workspace.js' */

export const DETECTION_BYTES = 4096;
export const WORD2VEC_HEADER = /^(\d{1,15}) +(\d{1,15}) *\r?\n/;

export const READABLE =
  "safetensors, .npy, .npz, Parquet, JSON, JSON Lines, CSV, TSV, .fvecs, FAISS's flat index, word2vec, GloVe and fastText text";
const FASTTEXT_MAGIC = 793712314;
/** After its type, dim and rows, a FAISS index has 2^20 twice, as int64. */
const FAISS_MARK = '\0\0\x10\0\0\0\0\0'.repeat(2);

/**
 * What embag does not read: how each starts, its extensions, its name, and what to do.
 * @type {[RegExp, RegExp, string, string][]}
 */
const FOREIGN = [
  [
    /^GGUF/,
    /^\.gguf$/,
    'a GGUF model',
    'Use the safetensors file that it was made from, or save a tensor with gguf.dequantize and numpy.save',
  ],
  [/^\x89HDF/, /^\.(h5|hdf5)$/, 'an HDF5 file', 'Save a dataset with numpy.save(path, h5py.File(file)[name])'],
  [
    /^[\b].{3}(pytorch|\w*onnx)/s,
    /^\.onnx$/,
    'an ONNX model',
    'Save one of onnx.load(file).graph.initializer with numpy.save(path, onnx.numpy_helper.to_array(tensor))',
  ],
  [/^ARROW1/, /^\.(arrow|feather)$/, 'an Arrow file', 'Save it as Parquet with pyarrow.parquet.write_table'],
  [/^SQLite format 3/, /^\.sqlite3?$/, 'an SQLite database', 'Export the vectors as CSV or JSON'],
  [
    /^(BZh\d1AY|\xfd7zXZ|\(\xb5\/\xfd)/,
    /^\.(bz2|xz|zst)$/,
    'compressed with bzip2, xz or Zstandard',
    'Unpack it into a pipe, and give - as the input',
  ],
];

const JSON_STRING = '"(?:[^"\\\\]|\\\\.)*"';
/** Python prints a dict much like JSON, whose reader says what is wrong with it. */
const PYTHON_START = /^\[?\{'[^']*': /;
const JSON_START = new RegExp(
  String.raw`^(\{\s*${JSON_STRING}\s*:|\[\s*(\[[^\]]*[,\]]|\{\s*"|${JSON_STRING}\s*,|-?\d[^\s,\]]*\s*,[^\]]*(\]\s*(\[|$)|$)))`,
);

/**
 * A vocabulary's first word may be a bracket, and a CSV's first cell a list.
 * @param {string} start a character for each byte
 * @param {string} extension
 */
function isJson(start, extension) {
  const text = start.replaceAll('\0', '').replace(/^(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?\s*/, '');
  if (/^\.(json|jsonl|ndjson)$/.test(extension)) return true;
  return !/^\.[ct]sv$/.test(extension) && JSON_START.test(text);
}

export function pickleError() {
  const exporter = fileURLToPath(new URL('../../../tools/exporter', import.meta.url));
  return badInput(
    'it is a Python pickle, which can run code, so embag never opens one. Export it from Python: ' +
      'a PyTorch model with `from embag_export import export; export(model, "model.safetensors")` ' +
      `(after \`pip install ${exporter}\`), a state dict with \`safetensors.torch.save_file\`, ` +
      "gensim's vectors with `save_word2vec_format`, or an array with `numpy.save`",
  );
}

/** Refuses a pickle by its name, before the file is opened. @param {string} path */
export function checkNotPickle(path) {
  if (/\.(pt|pth|pkl|pickle|ckpt|joblib)(\.gz)?$/i.test(path)) throw pickleError();
}

/** Early models have no magic number, and start with six small settings. @param {Buffer} head */
const isFastTextModel = (head) =>
  head.length >= 24 &&
  (head.readInt32LE() === FASTTEXT_MAGIC ||
    [0, 4, 8, 12, 16, 20].every((at) => head.readUInt32LE(at) < 2 ** 16 && head[0] > 0));

// biome-ignore lint/suspicious/noControlCharactersInRegex: these mark a file as binary
const CONTROL = /[\0-\x08\x0e-\x1f]/;
const TEXT_ROW = /^\s*\S+[ \t][\d \t.,eE+-]{3,}(\r?\n|\r?$)/;

/**
 * @param {Buffer} head the file's first DETECTION_BYTES
 * @param {string} extension in lower case
 * @returns {NonNullable<ReadOptions['format']>}
 */
export function detectFormat(head, extension) {
  const start = head.toString('latin1');
  /** @param {string} what */
  const refuse = (what) => badInput(`it is ${what}`);
  if (start === '') throw refuse('empty');
  if (start.startsWith('\x93NUMPY')) return 'npy';
  if (start.startsWith('\0\0\0\0{', 4)) return 'safetensors';
  if (start.startsWith('PK\x03\x04') || start.startsWith('PK\x05\x06')) return 'npz';
  if (head[0] === 0x80 && head[1] >= 2 && head[1] <= 5) throw pickleError();
  if (start.startsWith('version https://git-lfs')) throw refuse('a Git LFS pointer. Run `git lfs pull`');
  if (/^\s*<(!doctype|html)/i.test(start)) throw refuse('an HTML page, as a failed download leaves. Fetch it again');
  if (extension === '.safetensors') return 'safetensors';
  if (extension === '.faiss' || start.startsWith(FAISS_MARK, 16)) return 'faiss';
  if (start.startsWith('PAR1') && CONTROL.test(start)) return 'parquet';
  if (extension === '.fvecs') return 'fvecs';
  const foreign = FOREIGN.find(
    ([magic, extensions]) => (magic.test(start) || extensions.test(extension)) && CONTROL.test(start),
  );
  if (foreign) throw refuse(`${foreign[2]}, which embag does not read. ${foreign[3]}`);
  if (isJson(start, extension) || (PYTHON_START.test(start) && !/^\.[ct]sv$/.test(extension)))
    return /"weight_map"\s*:/.test(start) ? 'sharded-safetensors' : 'json';
  if (isFastTextModel(head)) {
    const advice = 'Use the .vec file that fastText writes beside it';
    throw refuse(`a fastText model, not word2vec vectors: its rows need its subword buckets. ${advice}`);
  }
  if (extension === '.npy' || extension === '.npz') return extension === '.npy' ? 'npy' : 'npz';

  const [header] = WORD2VEC_HEADER.exec(start) ?? [];
  const rest = start.slice(header?.length);
  if (header && !TEXT_ROW.test(rest) && (extension === '.bin' || CONTROL.test(rest))) return 'word2vec-binary';
  if (extension === '.bin' && CONTROL.test(start)) {
    throw refuse("binary, but has no header to give its shape. Save it with `numpy.save`, or with word2vec's header");
  }
  if (start.includes('\0\0\0'))
    throw refuse(`in no format that embag knows by its start. It reads ${READABLE}; --format names one`);
  return 'text';
}

/** Each is loaded only when it is needed. @satisfies {Record<string, () => Promise<Reader>>} */
export const READERS = {
  safetensors: async () => (await import('./safetensors.js')).readSafetensors,
  'sharded-safetensors': async () => (await import('./safetensors.js')).readShards,
  npy: async () => (await import('./npy.js')).readNpy,
  npz: async () => (await import('./zip.js')).readNpz,
  'word2vec-binary': async () => (await import('./binary.js')).readWord2vec,
  fvecs: async () => (await import('./binary.js')).readFvecs,
  faiss: async () => (await import('./binary.js')).readFaiss,
  parquet: async () => (await import('../parquet/read.js')).readParquet,
  json: async () => (await import('../json/read.js')).readJson,
  text: async () => (await import('../text/read.js')).readText,
};

const LABEL_READERS = {
  parquet: () => import('../parquet/read.js'),
  json: () => import('../json/labels.js'),
  text: () => import('../text/labels.js'),
};

const GZIP_MAGIC = Buffer.from([0x1f, 0x8b, 8]);

/**
 * @param {string} path
 * @param {ReadOptions & { tables?: unknown, table?: unknown }} options
 * @param {Workspace} workspace
 */
export async function openSource(path, options, workspace) {
  checkNotPickle(path);
  let file = await workspace.open(path);
  if (readAt(file, 0, GZIP_MAGIC.length).equals(GZIP_MAGIC))
    file = await (await import('./zip.js')).gunzip(file, workspace);
  const { name, ext } = parse(path === '-' ? 'vectors' : path.replace(/\.gz$/i, ''));
  const format = options.format ?? detectFormat(readAt(file, 0, DETECTION_BYTES), ext.toLowerCase());
  const read = await READERS[format]();
  const hasOtherLabels = options.hasOtherLabels ?? Number(options.labels?.length) > 0;
  const source = await read(file, name, { ...options, hasOtherLabels }, workspace);
  return withMatrices(source, options.tables ?? options.table);
}

/**
 * The labels in an array of strings or of integers.
 * @param {SourceTensor | Misfit} array
 * @param {number} rows
 * @returns {Promise<FoundLabels>}
 */
export async function labelsOfArray(array, rows) {
  const read = 'locate' in array ? /^[IU]\d/.test(array.dtype) && (() => array) : array.asLabels;
  if (!read || array.shape.length !== 1) {
    const advice = 'Save it with .astype(str) or .astype("int64")';
    throw badInput(`it must be a 1-D array of strings or integers. ${advice}`);
  }
  if (array.shape[0] !== rows) throw wrongCount(array.shape[0], rows);
  return { tensor: await read(), isJson: !('locate' in array) };
}

/**
 * @param {string} path
 * @param {number} rows
 * @param {ReadOptions} options
 * @param {Workspace} workspace
 * @returns {Promise<FoundLabels>}
 */
export async function openLabels(path, rows, options, workspace) {
  const file = await workspace.open(path);
  const [head, extension] = [readAt(file, 0, DETECTION_BYTES).toString('latin1'), parse(path).ext.toLowerCase()];
  if (extension === '.npy' || head.startsWith('\x93NUMPY')) {
    const { describeArray, wholeFile } = await import('./npy.js');
    return labelsOfArray(describeArray('labels', wholeFile(file), options.encoding, workspace), rows);
  }
  const isParquet = head.startsWith('PAR1') && head.includes('\0');
  // A line of a .txt file is a label, whatever it looks like.
  const isText = extension === '.txt' || !isJson(head, extension);
  const { readLabels } = await LABEL_READERS[isParquet ? 'parquet' : isText ? 'text' : 'json']();
  const writer = await readLabels({ file, rows, options, workspace }, extension);
  return { tensor: writer.finish(), isJson: true };
}
