// Tells formats apart by their first bytes, and by the file's name only where those do not decide.
import { fileURLToPath } from 'node:url';
import { EmbagError } from '../../errors.js';

/** @import { ReadOptions } from './source.js' */

export const DETECTION_BYTES = 4096;
export const WORD2VEC_HEADER = /^(\d{1,15}) +(\d{1,15}) *\r?\n/;

const READABLE = 'safetensors, .npy, .npz, word2vec text and binary, GloVe and fastText text, CSV and TSV';
const FASTTEXT_MAGIC = 793712314;
const FOREIGN = {
  GGUF: 'GGUF',
  PAR1: 'Parquet',
  '\x89HDF': 'HDF5',
  BZh9: 'bzip2',
  '\xfd7zXZ': 'xz',
  '(\xb5/\xfd': 'Zstandard',
};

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
  // The safetensors reader names these for what they are.
  if (extension === '.safetensors' || /^(version https:..git-lfs|\s*<(!doctype|html))/i.test(start))
    return 'safetensors';
  if (isFastTextModel(head)) {
    const advice = 'Use the .vec file that fastText writes beside it';
    throw refuse(`a fastText model, not word2vec vectors: its rows need its subword buckets. ${advice}`);
  }
  if (extension === '.npy' || extension === '.npz') return extension === '.npy' ? 'npy' : 'npz';

  const [header] = WORD2VEC_HEADER.exec(start) ?? [];
  const rest = start.slice(header?.length);
  if (header && !TEXT_ROW.test(rest) && (extension === '.bin' || CONTROL.test(rest))) return 'word2vec-binary';
  const foreign = Object.entries(FOREIGN).find(([magic]) => start.startsWith(magic));
  if (foreign && CONTROL.test(start)) throw refuse(`in ${foreign[1]} format. embag reads ${READABLE}`);
  if (extension === '.bin' && CONTROL.test(start)) {
    throw refuse("binary, but has no header to give its shape. Save it with `numpy.save`, or with word2vec's header");
  }
  if (start.includes('\0\0\0')) throw refuse(`in no format that embag reads: ${READABLE}`);
  return 'text';
}
