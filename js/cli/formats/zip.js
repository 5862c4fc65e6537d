// Compressed inputs: gzip, and NumPy's .npz, which is a zip archive of .npy files.
import { pipeline } from 'node:stream';
import zlib from 'node:zlib';
import yauzl from 'yauzl';
import { checkDistinct, checkLimit } from '../../arguments.js';
import { EmbagError, show, showList, within } from '../../errors.js';
import { append, BLOCK_BYTES, blocksOf, readAt } from '../disk.js';
import { LIMITS } from '../limits.js';
import { badInput } from '../terminal.js';
import { describeArray, HEAD_BYTES } from './npy.js';
import { pickleError } from './open.js';
import { sourceOf } from './source.js';

/** @import { OpenFile } from '../disk.js' */
/** @import { Reader } from './source.js' */
/** @import { Workspace } from '../workspace.js' */

/** @typedef {{ name: string, entry: yauzl.Entry, start: number }} Member */

const STORED = 0;
const DEFLATED = 8;

/** @param {unknown} cause from zlib or the zip reader */
const damaged = (cause) =>
  cause instanceof EmbagError
    ? cause
    : badInput(`the archive is damaged or cut short: ${/** @type {Error} */ (cause).message}`);

/** @param {number} size so far */
const checkUnzipped = (size) => checkLimit(size, LIMITS.unzippedBytes, 'it', 'or more bytes unzipped');

/**
 * @param {Iterable<Buffer>} blocks
 * @param {(options: zlib.ZlibOptions) => import('node:stream').Transform} createStream
 * @param {Workspace} workspace
 * @returns {AsyncGenerator<Buffer>}
 */
async function* unzip(blocks, createStream, { progress }) {
  function* copies() {
    for (const block of blocks) {
      // The stream reads ahead, so it needs copies.
      yield Buffer.from(block);
      progress.advance(block.length);
    }
  }
  let size = 0;
  try {
    for await (const block of pipeline(copies, createStream({ chunkSize: BLOCK_BYTES }), () => {})) {
      size = checkUnzipped(size + block.length);
      yield block;
    }
  } catch (cause) {
    throw damaged(cause);
  }
}

/** @param {OpenFile} file @returns {Promise<Member[]>} */
async function listMembers(file) {
  const zip = await yauzl.fromFdPromise(file.fd, { autoClose: false, decodeStrings: false });
  checkLimit(zip.entryCount, LIMITS.npzArrays, 'the archive', 'files');
  const members = [];
  let [zipped, unzipped] = [0, 0];
  for await (const entry of zip.eachEntry()) {
    const name = yauzl.getFileNameLowLevel(entry.generalPurposeBitFlag, entry.fileNameRaw, entry.extraFields, true);
    if (/\.pkl$/i.test(name)) throw pickleError();
    zipped += entry.compressedSize;
    unzipped = checkUnzipped(unzipped + entry.uncompressedSize);
    if (zipped > file.size) throw new Error('its files overlap or pass its end');
    if (/\/$|^__MACOSX\//.test(name)) continue;
    const { fileDataStart } = await zip.readLocalFileHeaderPromise(entry, { minimal: true });
    members.push({ name, entry, start: fileDataStart });
  }
  return members;
}

/** Enough of a member's first bytes to hold its header. @param {OpenFile} file @param {Member} member */
function headOf(file, { entry, start }) {
  if (entry.compressionMethod === STORED) return readAt(file, start, Math.min(entry.compressedSize, HEAD_BYTES));
  for (let length = 512; ; length *= 2) {
    const zipped = readAt(file, start, Math.min(entry.compressedSize, length));
    try {
      const head = zlib.inflateRawSync(zipped, { finishFlush: zlib.constants.Z_SYNC_FLUSH });
      if (head.length >= HEAD_BYTES || zipped.length < length || length > HEAD_BYTES) return head;
    } catch (cause) {
      throw damaged(cause);
    }
  }
}

/**
 * Where a member's bytes are, once they have matched its size and checksum. Those that are not compressed stay where
 * they lie.
 * @param {OpenFile} file
 * @param {Member} member
 * @param {() => OpenFile} scratch
 * @param {Workspace} workspace
 */
async function extract(file, { name, entry, start }, scratch, workspace) {
  const blocks = blocksOf(file, start, start + entry.compressedSize);
  const plain = entry.compressionMethod === DEFLATED ? scratch() : undefined;
  const place = plain ? { fd: plain.fd, start: plain.size } : { fd: file.fd, start };
  let [size, checksum] = [0, 0];
  workspace.progress.start(plain ? 'unzipping' : 'checking', entry.compressedSize);
  for await (const block of plain ? unzip(blocks, zlib.createInflateRaw, workspace) : blocks) {
    size += block.length;
    if (size > entry.uncompressedSize) break;
    checksum = zlib.crc32(block, checksum);
    if (plain) append(plain, block);
    else await workspace.advance(block.length);
  }
  if (size !== entry.uncompressedSize || checksum !== entry.crc32)
    throw damaged(new Error(`${show(name)} does not match its size and checksum`));
  return place;
}

/** @type {Reader} */
export async function readNpz(file, _, { encoding }, workspace) {
  const members = await listMembers(file).catch((cause) => Promise.reject(damaged(cause)));
  const strangers = members.map(({ name }) => name).filter((name) => !/\.npy$/i.test(name));
  if (strangers.length > 0) {
    const advice = 'Unzip it and name one file, or save a spreadsheet as CSV';
    throw badInput(`it is a zip archive but no .npz, for it holds ${showList(strangers)}. ${advice}`);
  }

  /** @type {OpenFile | undefined} */
  let plain;
  const scratch = () => (plain ??= workspace.scratch());
  const arrays = members.map((member) => {
    const { entry } = member;
    const name = member.name.slice(0, -'.npy'.length);
    return within(`array ${show(name)}`, () => {
      if (entry.isEncrypted() || ![STORED, DEFLATED].includes(entry.compressionMethod)) {
        throw badInput('it is encrypted, or compressed in a way that NumPy does not use');
      }
      /** @type {ReturnType<typeof extract> | undefined} */
      let place;
      const locate = () => (place ??= extract(file, member, scratch, workspace));
      return describeArray(
        name,
        { head: headOf(file, member), size: entry.uncompressedSize, locate },
        encoding,
        workspace,
      );
    });
  });
  checkDistinct(
    arrays.map(({ name }) => name),
    'the names of its arrays',
  );
  return sourceOf(
    'npz',
    arrays.filter((array) => 'locate' in array),
    { misfits: arrays.filter((array) => 'problem' in array) },
  );
}

/** @param {OpenFile} file @param {Workspace} workspace */
export function gunzip(file, workspace) {
  workspace.progress.start('unzipping', file.size);
  return workspace.copy(unzip(blocksOf(file), zlib.createGunzip, workspace));
}
