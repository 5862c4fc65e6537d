// Tells formats apart by their first bytes, and by the file's name only where those do not decide.
import { fileURLToPath } from 'node:url';
import { EmbagError } from '../../errors.js';

/** @import { ReadOptions } from './source.js' */

export const DETECTION_BYTES = 4096;
export const WORD2VEC_HEADER = /^(\d{1,15}) +(\d{1,15}) *\r?\n/;

export const READABLE =
  "safetensors, .npy, .npz, Parquet, JSON, JSON Lines, CSV, TSV, .fvecs, FAISS's flat index, word2vec, GloVe and fastText text";
const FASTTEXT_MAGIC = 793712314;
/** After its type, dim and rows, a FAISS index has 2^20 twice, as int64. */
const FAISS_MARK = '\0\0\x10\0\0\0\0\0'.repeat(2);

/** What embag does not read: how each starts, its extensions, its name, and what to do. @type {[RegExp, RegExp, string, string][]} */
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
export function isJson(start, extension) {
  const text = start.replaceAll('\0', '').replace(/^(\xef\xbb\xbf|\xff\xfe|\xfe\xff)?\s*/, '');
  if (/^\.(json|jsonl|ndjson)$/.test(extension)) return true;
  return !/^\.[ct]sv$/.test(extension) && JSON_START.test(text);
}

export function pickleError() {
  const exporter = fileURLToPath(new URL('../../../tools/exporter', import.meta.url));
  return new EmbagError(
    'EMBAG_FORMAT',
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
  const refuse = (what) => new EmbagError('EMBAG_FORMAT', `it is ${what}`);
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
