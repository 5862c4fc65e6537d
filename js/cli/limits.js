// The limits that the command line adds to the library's.
import { MAX_DIM } from '../../generated/tables.js';
import { MAX_IDS } from '../tables/arrays.js';

export const LIMITS = {
  /** Room for the largest dim at 30 bytes a value. */
  lineBytes: 2 << 20,
  /** The largest dim, and as many other columns as anyone has. */
  columns: MAX_DIM + 1000,
  rows: MAX_IDS,
  titleLines: 100,
  jsonDepth: 64,
  jsonStringBytes: 16 << 20,
  /** Of the values and the characters that memory holds for one row. */
  jsonRowSize: 32 << 20,
  parquetPageBytes: 256 << 20,
  parquetFooterBytes: 256 << 20,
  shards: 1000,
  binaryLabelBytes: 1 << 16,
  npyHeaderBytes: 1 << 16,
  npzArrays: 100_000,
  unzippedBytes: 2 ** 37,
  vocabularyBytes: 100_000_000,
};
