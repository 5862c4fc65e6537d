// A Parquet column, a page at a time. A whole row group, which hyparquet would read, can take gigabytes.
import { isUtf8 } from 'node:buffer';
import { brotliDecompressSync, gunzipSync } from 'node:zlib';
import { parquetHeader, readPage } from 'hyparquet/src/column.js';
import { convert, DEFAULT_PARSERS } from 'hyparquet/src/convert.js';
import { decompressPage } from 'hyparquet/src/datapage.js';
import { getMaxDefinitionLevel } from 'hyparquet/src/schema.js';
import { compressors } from 'hyparquet-compressors';
import { checkLimit } from '../../arguments.js';
import { EmbagError } from '../../errors.js';
import { readAt, readInto } from '../disk.js';
import { LIMITS } from '../limits.js';
import { Reused } from '../work/pieces.js';

/** @import { ColumnMetaData, DecodedArray, PageHeader, SchemaTree } from 'hyparquet' */
/** @import { OpenFile } from '../disk.js' */

/** `count` is of its values, missing ones included. @typedef {{ header: PageHeader, start: number, count: number }} Page */

/**
 * Some pages of a column in one row group. Any thread can decode them.
 * @typedef {{ fd: number, schemaPath: SchemaTree[], codec: ColumnMetaData['codec'], dictionary?: Page, pages: Page[] }} PageRun
 */

const RUN_BYTES = 4 << 20;
const HEADER_BYTES = 512;
const MOST_DECIMALS = 1000;
const forPage = new Reused();

/** hyparquet's own gzip, Brotli and Zstandard are in JavaScript, and several times as slow. @type {import('hyparquet').Compressors} */
const COMPRESSORS = {
  ...compressors,
  ZSTD: undefined,
  GZIP: (input, length) => gunzipSync(input, { maxOutputLength: length || 1, chunkSize: Math.max(length, 64) }),
  BROTLI: (input, length) => brotliDecompressSync(input, { maxOutputLength: length || 1 }),
};

/** Bytes that are no text stay bytes, where hyparquet would replace what it cannot read. */
const PARSERS = {
  ...DEFAULT_PARSERS,
  stringFromBytes: (/** @type {any} */ bytes) =>
    bytes && !isUtf8(bytes) ? bytes : DEFAULT_PARSERS.stringFromBytes(bytes),
};

/** Each thread must call this before it reads pages. @param {ColumnMetaData['codec']} codec */
export async function loadCodec(codec) {
  if (codec !== 'ZSTD' || COMPRESSORS.ZSTD) return;
  const zstd = new (await import('zstddec')).ZSTDDecoder();
  await zstd.init();
  COMPRESSORS.ZSTD = (input, length) => zstd.decode(input, length);
}

/**
 * Runs code of the library's, which throws errors of every kind at a damaged file.
 * @template T
 * @param {() => T} action
 */
export function decoding(action) {
  try {
    return action();
  } catch (cause) {
    if (cause instanceof EmbagError) throw cause;
    const reason = /** @type {Error} */ (cause).message.replace(/^parquet /, '');
    throw new EmbagError(
      'EMBAG_FORMAT',
      `it is a damaged Parquet file, or of a kind that embag cannot read: ${reason}`,
    );
  }
}

/** A header has no stated length, and its statistics can be long. @param {OpenFile} file @param {number} position @returns {Page} */
function pageAt(file, position, length = HEADER_BYTES) {
  const bytes = readAt(file, position, length);
  const reader = { view: new DataView(bytes.buffer, 0, bytes.length), offset: 0 };
  let header;
  try {
    header = parquetHeader(reader);
  } catch (error) {
    if (bytes.length < length || length > LIMITS.lineBytes) throw error;
  }
  if (!header || reader.offset === length) return pageAt(file, position, 8 * length);
  const details = header.data_page_header ?? header.data_page_header_v2 ?? header.dictionary_page_header;
  const sizes = [header.compressed_page_size, header.uncompressed_page_size, details?.num_values ?? 0];
  if (!sizes.every((size) => size >= 0)) throw new Error('a page has no size');
  checkLimit(Math.max(...sizes), LIMITS.parquetPageBytes, 'a page', 'bytes or values');
  if (details && 'statistics' in details) details.statistics = undefined;
  return { header, start: position + reader.offset, count: sizes[2] };
}

/**
 * @param {OpenFile} file
 * @param {ColumnMetaData} chunk
 * @param {SchemaTree[]} schemaPath
 * @returns {Generator<PageRun>}
 */
export function* pageRunsOf(file, chunk, schemaPath) {
  /** @type {PageRun} */
  let run = { fd: file.fd, schemaPath, codec: chunk.codec, pages: [] };
  let position = Number(chunk.dictionary_page_offset || chunk.data_page_offset);
  for (let left = Number(chunk.num_values), bytes = 0; left > 0; ) {
    const page = decoding(() => pageAt(file, position));
    position = page.start + page.header.compressed_page_size;
    if (page.header.type === 'DICTIONARY_PAGE') run.dictionary = page;
    else if (page.count > 0) run.pages.push(page);
    if (page === run.dictionary) continue;
    left -= page.count;
    bytes += Math.max(page.header.uncompressed_page_size, 4 * page.count);
    if (bytes < RUN_BYTES && left > 0) continue;
    yield run;
    [run, bytes] = [{ ...run, pages: [] }, 0];
  }
}

/** As they are stored. They are valid until the next page is read. @param {PageRun} run @param {Page} page */
export const readPageBytes = ({ fd }, { header, start }) =>
  readInto(fd, forPage.take(header.compressed_page_size), start);

/** @param {PageRun} run @param {Uint8Array} bytes @param {number} length */
export const decompress = ({ codec }, bytes, length) =>
  length > 0 ? decoding(() => decompressPage(bytes, length, codec, COMPRESSORS)) : new Uint8Array(0);

/** A decimal, exactly. @param {Uint8Array | number | bigint} stored its digits as an integer @param {number} scale */
function decimalOf(stored, scale) {
  const integer =
    stored instanceof Uint8Array
      ? BigInt.asIntN(8 * stored.length, BigInt(`0x0${Buffer.from(stored).toString('hex')}`))
      : BigInt(stored);
  const digits = `${integer < 0n ? -integer : integer}`.padStart(scale + 1, '0');
  const [whole, fraction] = [digits.slice(0, digits.length - scale), digits.slice(digits.length - scale)];
  return `${integer < 0n ? '-' : ''}${whole}${`.${fraction}`.replace(/\.?0*$/, '')}`;
}

/**
 * Gives each page's values. `definitionLevels` are given where `data` leaves missing values out, and `repetitionLevels` for
 * a list, where 0 starts a row. A page is valid until the next is taken.
 * @param {PageRun} run
 */
export function pageDecoder(run) {
  const { schemaPath, codec, dictionary } = run;
  const { element, path } = schemaPath[schemaPath.length - 1];
  const type = /** @type {ColumnMetaData['type']} */ (element.type);
  const isDecimal = element.converted_type === 'DECIMAL';
  // hyparquet would round a decimal to a double, and refuse the other two.
  const isRaw = isDecimal || element.converted_type === 'INTERVAL' || element.converted_type === 'BSON';
  const column = {
    pathInSchema: path,
    type,
    element: isRaw ? { ...element, converted_type: undefined } : element,
    schemaPath,
    codec,
    utf8: !isRaw,
    compressors: COMPRESSORS,
    parsers: PARSERS,
  };
  const scale = checkLimit(element.scale ?? 0, MOST_DECIMALS, 'a column', 'decimals');
  /** @param {Page} page @param {Buffer} bytes @param {DecodedArray} [words] */
  const decode = ({ header }, { buffer, byteOffset, length }, words) =>
    decoding(() => readPage({ view: new DataView(buffer, byteOffset, length), offset: 0 }, header, column, words, 0));
  /** @type {DecodedArray | undefined} */
  let words;
  return (/** @type {Page} */ page) => {
    const { encoding } = page.header.data_page_header ?? page.header.data_page_header_v2 ?? {};
    if (!words && encoding?.endsWith('_DICTIONARY')) {
      if (!dictionary) throw new EmbagError('EMBAG_FORMAT', 'it is a damaged Parquet file: a dictionary is missing');
      const { data = [] } = decode(dictionary, Buffer.copyBytesFrom(readPageBytes(run, dictionary)));
      words = decoding(() => convert(data, column));
    }
    const { data = [], definitionLevels, repetitionLevels } = decode(page, readPageBytes(run, page), words);
    return {
      count: page.count,
      data: isDecimal
        ? decoding(() =>
            Array.from(/** @type {any[]} */ (data), (stored) => (stored === null ? null : decimalOf(stored, scale))),
          )
        : data,
      definitionLevels,
      repetitionLevels,
      fullLevel: getMaxDefinitionLevel(schemaPath),
    };
  };
}

/** @param {PageRun} run */
export function* decodePages(run) {
  const decode = pageDecoder(run);
  for (const page of run.pages) yield decode(page);
}
