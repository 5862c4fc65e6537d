// A Parquet column, a page at a time. hyparquet's `parquetRead` would hold a whole row group, which can take gigabytes.
import { isUtf8 } from 'node:buffer';
import { brotliDecompressSync, gunzipSync } from 'node:zlib';
import { parquetHeader, readPage } from 'hyparquet/src/column.js';
import { convert, DEFAULT_PARSERS } from 'hyparquet/src/convert.js';
import { decompressPage } from 'hyparquet/src/datapage.js';
import { getMaxDefinitionLevel, getMaxRepetitionLevel } from 'hyparquet/src/schema.js';
import { compressors } from 'hyparquet-compressors';
import { checkLimit } from '../../arguments.js';
import { EmbagError } from '../../errors.js';
import { readAt, readInto } from '../disk.js';
import { LIMITS } from '../limits.js';
import { badInput } from '../terminal.js';
import { areLevelsEven, lookUpRuns } from '../work/kernels.js';
import { asFloats, Reused } from '../work/pieces.js';

/** @import { ColumnMetaData, DecodedArray, PageHeader, SchemaTree } from 'hyparquet' */
/** @import { OpenFile } from '../disk.js' */

/**
 * `count` is of its values, missing ones included.
 * @typedef {{ header: PageHeader, start: number, count: number }} Page
 */

/**
 * Some pages of a column in one row group. Any thread can decode them.
 * @typedef {{ fd: number, schemaPath: SchemaTree[], codec: ColumnMetaData['codec'], dictionary?: Page, pages: Page[] }}
 *   PageRun
 */

const RUN_BYTES = 4 << 20;
const PAGE_HEADER_BYTES = 512;
const MAX_DECIMALS = 1000;
const forPage = new Reused();
const forAligned = new Reused();

/**
 * hyparquet's own gzip, Brotli and Zstandard are in JavaScript, and several times as slow.
 * @type {import('hyparquet').Compressors}
 */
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
    throw badInput(`it is a damaged Parquet file, or of a kind that embag cannot read: ${reason}`);
  }
}

/**
 * A header has no stated length, and its statistics can be long.
 * @param {OpenFile} file
 * @param {number} position
 * @returns {Page}
 */
function pageAt(file, position, length = PAGE_HEADER_BYTES) {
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
const readPageBytes = ({ fd }, { header, start }) => readInto(fd, forPage.take(header.compressed_page_size), start);

/**
 * Decompresses a page, or a part of one, to its stated length.
 * @param {PageRun} run
 * @param {Uint8Array} bytes
 * @param {number} length
 */
const decompress = ({ codec }, bytes, length) =>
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
 * Gives each page's values. `definitionLevels` are given where `data` leaves missing values out, and `repetitionLevels`
 * for a list, where 0 starts a row. A page is valid until the next is taken.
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
  const scale = checkLimit(element.scale ?? 0, MAX_DECIMALS, 'a column', 'decimals');
  /**
   * Decodes a page by hyparquet.
   * @param {Page} page
   * @param {Buffer} bytes
   * @param {DecodedArray} [words]
   */
  const decode = ({ header }, { buffer, byteOffset, length }, words) =>
    decoding(() => readPage({ view: new DataView(buffer, byteOffset, length), offset: 0 }, header, column, words, 0));
  /** @type {DecodedArray | undefined} */
  let words;
  return (/** @type {Page} */ page) => {
    const { encoding } = page.header.data_page_header ?? page.header.data_page_header_v2 ?? {};
    if (!words && encoding?.endsWith('_DICTIONARY')) {
      if (!dictionary) throw badInput('it is a damaged Parquet file: a dictionary is missing');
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

/** @param {number} level the greatest */
const widthOf = (level) => 32 - Math.clz32(level);

/**
 * A page's repetition levels, definition levels and values.
 * @param {PageRun} run
 * @param {Page} page
 * @param {number[]} greatestLevels
 */
function splitPage(run, page, greatestLevels) {
  const { data_page_header: first, data_page_header_v2: second, uncompressed_page_size: size } = page.header;
  const stored = readPageBytes(run, page);
  if (second) {
    const middle = second.repetition_levels_byte_length;
    const end = middle + second.definition_levels_byte_length;
    const values =
      second.is_compressed === false ? stored.subarray(end) : decompress(run, stored.subarray(end), size - end);
    return [stored.subarray(0, middle), stored.subarray(middle, end), values];
  }
  let rest = decompress(run, stored, size);
  const encodings = [first?.repetition_level_encoding, first?.definition_level_encoding];
  const levels = greatestLevels.map((greatest, i) => {
    if (greatest === 0 || encodings[i] !== 'RLE' || rest.length < 4) return rest.subarray(0, 0);
    const end = 4 + new DataView(rest.buffer, rest.byteOffset).getUint32(0, true);
    const part = rest.subarray(4, end);
    rest = rest.subarray(end);
    return part;
  });
  return [...levels, rest];
}

/**
 * The floats of a page in the plain encoding, or undefined if they are too few or no floats.
 * @param {Uint8Array} bytes
 * @param {number} count
 * @param {string | undefined} dtype
 */
function plainFloats(bytes, count, dtype) {
  const length = count * ({ F16: 2, F32: 4, F64: 8 }[dtype ?? ''] ?? Number.NaN);
  if (!dtype || bytes.length < length) return undefined;
  const aligned = forAligned.take(length);
  aligned.set(bytes.subarray(0, length));
  return asFloats(aligned, dtype);
}

/**
 * A quick way through the usual pages of numbers: those with all their values, in even rows. It judges nothing, and
 * leaves any other page to `pageDecoder`. The values are valid until the next page is read.
 * @param {PageRun} run
 * @param {number} rowLength
 * @returns {(page: Page, first: number) => Float32Array | undefined}
 */
export function floatReader(run, rowLength) {
  const { schemaPath, dictionary } = run;
  const { type, logical_type: logical } = schemaPath[schemaPath.length - 1].element;
  const dtype = logical?.type === 'FLOAT16' ? 'F16' : type === 'FLOAT' ? 'F32' : type === 'DOUBLE' ? 'F64' : undefined;
  const [inner, full] = [getMaxRepetitionLevel(schemaPath), getMaxDefinitionLevel(schemaPath)];
  /** @type {Float32Array | undefined} */
  let words;
  function readWords() {
    if (!dictionary) return undefined;
    const bytes = decompress(run, readPageBytes(run, dictionary), dictionary.header.uncompressed_page_size);
    return plainFloats(bytes, dictionary.count, dtype)?.slice();
  }

  return (page, first) => {
    const { count, header } = page;
    const { encoding = '' } = header.data_page_header ?? header.data_page_header_v2 ?? {};
    const hasWords = encoding.endsWith('_DICTIONARY');
    if (!dtype || !(hasWords || encoding === 'PLAIN')) return undefined;
    if (hasWords) words ??= readWords();
    const [repetitions, definitions, values] = splitPage(run, page, [inner, full]);
    const rows = { count, rowLength, firstPlace: first % rowLength };
    if (inner && !areLevelsEven(repetitions, { ...rows, width: widthOf(inner), firstLevel: 0, innerLevel: inner }))
      return undefined;
    if (full && !areLevelsEven(definitions, { ...rows, width: widthOf(full), firstLevel: full, innerLevel: full }))
      return undefined;
    if (!hasWords) return plainFloats(values, count, dtype);
    return words && lookUpRuns(values.subarray(1), values[0], count, words);
  };
}

/** @typedef {ReturnType<ReturnType<typeof pageDecoder>>} DecodedPage */

/** @param {unknown} value */
function textOf(value) {
  if (value instanceof Uint8Array) {
    const advice = 'Save them as text, such as hexadecimal, or choose another column with --label-column';
    throw badInput(`the labels are bytes that are not text. ${advice}`);
  }
  return value instanceof Date ? String(value.toJSON()) : String(value ?? '');
}

/**
 * A page's first values as text, where a missing one is blank.
 * @param {DecodedPage} page
 * @param {number} [most]
 */
export function cellsOfPage({ count, data, definitionLevels, fullLevel }, most = count) {
  if (data.length === count) return Array.from(/** @type {unknown[]} */ (data.slice(0, most)), textOf);
  let next = 0;
  return Array.from(definitionLevels?.slice(0, most) ?? [], (level) =>
    level === fullLevel ? textOf(data[next++]) : '',
  );
}
