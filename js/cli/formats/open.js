// Opens an input of any format.
import { parse } from 'node:path';
import { readAt } from '../disk.js';
import { checkNotPickle, DETECTION_BYTES, detectFormat } from './detect.js';

/** @import { Workspace } from '../workspace.js' */
/** @import { ReadOptions } from './source.js' */

export const READERS = {
  safetensors: () => import('./safetensors.js'),
  'sharded-safetensors': () => import('./shards.js'),
  npy: () => import('./npy.js'),
  npz: () => import('./npz.js'),
  'word2vec-binary': () => import('./word2vec.js'),
  fvecs: () => import('./fvecs.js'),
  faiss: () => import('./faiss.js'),
  parquet: () => import('../parquet/read.js'),
  json: () => import('../json/read.js'),
  text: () => import('../text/read.js'),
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
    file = await (await import('./unzip.js')).gunzip(file, workspace);
  const { name, ext } = parse(path === '-' ? 'vectors' : path.replace(/\.gz$/i, ''));
  const format = options.format ?? detectFormat(readAt(file, 0, DETECTION_BYTES), ext.toLowerCase());
  const { read } = await READERS[format]();
  const hasOtherLabels = options.hasOtherLabels ?? Number(options.labels?.length) > 0;
  const source = await read(file, name, { ...options, hasOtherLabels }, workspace);
  return (await import('./matrices.js')).withMatrices(source, options.tables ?? options.table, workspace);
}
