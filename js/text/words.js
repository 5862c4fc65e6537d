// The first steps of tokenizing: a text is normalized, and cut into words. @huggingface/tokenizers does both, but for
// the kinds on which it differs from Python's tokenizers.
import { mustBe, needGlobal } from '../errors.js';
import { encodeText } from '../json.js';

/** @import { Config, Parts } from './tokenizer.js' */

// ---- Strings as Python and Rust see them: a character is a code point, and white space is Unicode's

const NOT_PRINTABLE_ASCII = /[^ -~]/;
const SPACE = /\p{White_Space}/u;
const LONG_RUN_OF_MARKS = /([\p{M}\p{Grapheme_Extend}]{256})/u;
const MAX_REMEMBERED = 1 << 16;
const LONGEST_REMEMBERED = 48;

/** Where the character that starts at `at` ends. @param {string} text @param {number} at */
const nextCharacter = (text, at) => at + (Number(text.codePointAt(at)) > 0xffff ? 2 : 1);

/** @param {string} text */
export function countCharacters(text) {
  let count = 0;
  for (let at = 0; at < text.length; at = nextCharacter(text, at)) count++;
  return count;
}

/** @param {string} text @param {number} count */
export function firstCharacters(text, count) {
  if (text.length <= count) return text;
  let end = 0;
  for (let i = 0; i < count && end < text.length; i++) end = nextCharacter(text, end);
  return text.slice(0, end);
}

/** @param {string} text */
export const trimStart = (text) => text.replace(/^\p{White_Space}+/u, '');

/** A pattern anchored at the end would take quadratic time. @param {string} text */
export function trimEnd(text) {
  let end = text.length;
  while (end > 0 && SPACE.test(text[end - 1])) end--;
  return text.slice(0, end);
}

/**
 * Engines sort a run of combining marks in quadratic time, so one longer than any language has is taken in pieces.
 * @param {string} text
 * @param {string} form
 */
function normalizeUnicode(text, form) {
  const pieces = text.split(LONG_RUN_OF_MARKS);
  return pieces.map((piece) => piece.normalize(form)).join('');
}

/**
 * The function, with a bounded memory of its results for short strings.
 * @template T
 * @param {(text: string) => T} compute
 * @returns {(text: string) => T}
 */
export function remembering(compute) {
  /** @type {Map<string, T>} */
  const results = new Map();
  return (text) => {
    if (text.length > LONGEST_REMEMBERED) return compute(text);
    let result = results.get(text);
    if (result === undefined) {
      if (results.size === MAX_REMEMBERED) results.clear();
      // A slice would keep alive the whole text that it was cut from.
      const copy = text.split('').join('');
      result = compute(copy);
      results.set(copy, result);
    }
    return result;
  };
}

// ---- SentencePiece's rules: a double-array trie over UTF-8, whose values point into a list of strings

const LABEL_BITS = 0x800000ff;
const VALUE_BITS = 0x7fffffff;
const ENDS_RULE = 0x100;
/** Python's tokenizers looks up a longer cluster one character at a time. */
const LONGEST_CLUSTER_BYTES = 5;

const MARK = '[\\p{Grapheme_Extend}\\p{Mc}\\p{Emoji_Modifier}\\u200d\\u0e33\\u0eb3]';
const CONTROL = '(?![\\u200c\\u200d])[\\p{Cc}\\p{Cf}\\p{Zl}\\p{Zp}]';
/** A character and the marks on it. Intl.Segmenter is far slower, and its other clusters are too long to matter. */
const CLUSTER = `\\r\\n|${CONTROL}|[^]${MARK}*`;

/** @param {number} unit */
const offsetOf = (unit) => (unit >>> 10) << ((unit & 0x200) >>> 6);

/** @param {string} base64 @returns {(text: string) => string} */
function charsmapNormalizer(base64) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length).map((_, i) => binary.charCodeAt(i));
  const trieBytes = new DataView(bytes.buffer).getUint32(0, true);
  const units = new Int32Array(bytes.buffer, 4, trieBytes / 4);
  const strings = bytes.subarray(4 + trieBytes);
  const decoder = new (needGlobal('TextDecoder'))('utf-8', { ignoreBOM: true });

  /** What the shortest rule that starts these bytes gives. @param {Uint8Array} key */
  function lookUp(key) {
    let node = offsetOf(units[0]);
    for (const byte of key) {
      const unit = units[node ^ byte];
      if (byte === 0 || (unit & LABEL_BITS) !== byte) break;
      node ^= byte ^ offsetOf(unit);
      if (!(unit & ENDS_RULE)) continue;
      const start = units[node] & VALUE_BITS;
      return decoder.decode(strings.subarray(start, strings.indexOf(0, start)));
    }
    return undefined;
  }

  const replaceCharacter = remembering((character) => lookUp(encodeText(character)) ?? character);
  const replaceCluster = remembering((cluster) => {
    const key = encodeText(cluster);
    const whole = key.length <= LONGEST_CLUSTER_BYTES ? lookUp(key) : undefined;
    return whole ?? Array.from(cluster, replaceCharacter).join('');
  });

  // Most rule sets leave printable ASCII alone, so it is skipped unless a mark follows.
  const ascii = Array.from({ length: 95 }, (_, i) => String.fromCharCode(32 + i));
  const keepsAscii = ascii.every((character) => replaceCharacter(character) === character);
  const clusters = new RegExp(keepsAscii ? `(?![ -~](?!${MARK}))(?:${CLUSTER})` : CLUSTER, 'gu');
  return (text) => (keepsAscii && !NOT_PRINTABLE_ASCII.test(text) ? text : text.replace(clusters, replaceCluster));
}

// ---- Normalizers

/** @typedef {(text: string) => string} Normalize */

const UNPRINTABLE = /(?![\t\n\r])[\p{Cc}\p{Cf}\p{Co}\p{Cs}\ufffd]/gu;
const IDEOGRAPH =
  /[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\u{20000}-\u{2a6df}\u{2a700}-\u{2b81f}\u{2b920}-\u{2ceaf}\u{2f800}-\u{2fa1f}]/gu;

/** Python's goes letter by letter, so it never gives a final sigma. @type {Normalize} */
const lowercase = (text) => text.replaceAll('Σ', 'σ').toLowerCase();

/** @param {(Normalize | false)[]} steps @returns {Normalize} */
function chained(steps) {
  const wanted = steps.filter((step) => !!step);
  return (text) => wanted.reduce((result, step) => step(result), text);
}

/** The package also misses the ideographs beyond U+FFFF. @param {Config} config @returns {Normalize} */
function bertNormalizer(config) {
  const normalize = chained([
    config.clean_text && ((text) => text.replace(UNPRINTABLE, '').replace(/\p{White_Space}/gu, ' ')),
    config.handle_chinese_chars && ((text) => text.replace(IDEOGRAPH, ' $& ')),
    (config.strip_accents ?? config.lowercase) && ((text) => normalizeUnicode(text, 'NFD').replace(/\p{Mn}/gu, '')),
    config.lowercase && lowercase,
  ]);
  return (text) => {
    if (NOT_PRINTABLE_ASCII.test(text)) return normalize(text);
    return config.lowercase ? text.toLowerCase() : text;
  };
}

/** @param {Config | null | undefined} config @param {Parts} parts @returns {Normalize} */
export function normalizerOf(config, parts) {
  if (!config) return (text) => text;
  switch (config.type) {
    case 'Sequence':
      return chained(config.normalizers.map((/** @type {Config} */ step) => normalizerOf(step, parts)));
    case 'BertNormalizer':
      return bertNormalizer(config);
    case 'NFC':
    case 'NFD':
    case 'NFKC':
    case 'NFKD':
      return (text) => normalizeUnicode(text, config.type);
    case 'Lowercase':
      return lowercase;
    case 'Strip':
      return chained([config.strip_left && trimStart, config.strip_right && trimEnd]);
    case 'Precompiled':
      // The package applies NFKC in place of the model's own rules.
      return config.precompiled_charsmap ? charsmapNormalizer(config.precompiled_charsmap) : (text) => text;
    default: {
      // The package would read a `$` in the replacement as String.replace does.
      const normalizer = parts.normalizer({ ...config, content: config.content?.replaceAll('$', '$$$$') });
      // Python prepends nothing to a text that an earlier step has emptied.
      return (text) => text && normalizer.normalize(text);
    }
  }
}

// ---- Pre-tokenizers, which cut a text into words

/**
 * `isFirst` says that nothing came before this piece of the text.
 * @typedef {(text: string, isFirst: boolean) => string[]} Cut
 */

export const WORD_CHARACTERS = '\\p{Alphabetic}\\p{M}\\p{Nd}\\p{Pc}\\p{Join_Control}';
const WORDS_AND_SIGNS = new RegExp(`[${WORD_CHARACTERS}]+|[^${WORD_CHARACTERS}\\p{White_Space}]+`, 'gu');
const PUNCTUATION = /[\p{P}!-/:-@[-`{-~]/gu;

/**
 * Whether a piece joins the one before it, given whether each is a delimiter.
 * @type {Record<string, ((before: boolean, piece: boolean) => boolean) | undefined>}
 */
const JOINS = {
  Removed: () => false,
  Isolated: () => false,
  Contiguous: (before, piece) => before === piece,
  MergedWithPrevious: (before, piece) => piece && !before,
  MergedWithNext: (before, piece) => before && !piece,
};

/** @param {RegExp} pattern @returns {Cut} */
const matching = (pattern) => (text) => text.match(pattern) ?? [];

/**
 * @param {RegExp} pattern matches the delimiters or, if inverted, what lies between them
 * @param {string} behavior
 * @returns {Cut}
 */
function splitting(pattern, behavior, inverted = false) {
  const joins = JOINS[behavior];
  if (!joins) throw mustBe('the behavior of a split', Object.keys(JOINS).join(', '), behavior, 'EMBAG_FORMAT');
  return (text) => {
    /** @type {string[]} */
    const words = [];
    let [end, wasDelimiter] = [0, false];
    /** @param {string} piece @param {boolean} isDelimiter */
    const add = (piece, isDelimiter) => {
      if (words.length > 0 && joins(wasDelimiter, isDelimiter)) words[words.length - 1] += piece;
      else if (!isDelimiter || behavior !== 'Removed') words.push(piece);
      wasDelimiter = isDelimiter;
    };
    for (const { 0: match, index } of text.matchAll(pattern)) {
      if (index > end) add(text.slice(end, index), inverted);
      add(match, !inverted);
      end = index + match.length;
    }
    if (end < text.length) add(text.slice(end), inverted);
    return words.filter(Boolean);
  };
}

/** Cuts before each mark. @param {string} mark one character @returns {Cut} */
export function cuttingBefore(mark) {
  const escaped = `\\u{${mark.codePointAt(0)?.toString(16)}}`;
  return matching(new RegExp(`${escaped}[^${escaped}]*|[^${escaped}]+`, 'gu'));
}

/** The package never splits here. @param {Config} config @returns {Cut} */
function metaspace({ replacement: mark, add_prefix_space: prefixes, prepend_scheme: given, split }) {
  const scheme = given ?? (prefixes === false ? 'never' : 'always');
  const cut = split === false ? undefined : cuttingBefore(mark);
  return (text, isFirst) => {
    let marked = text.replaceAll(' ', mark);
    if ((scheme === 'always' || (scheme === 'first' && isFirst)) && !marked.startsWith(mark)) marked = mark + marked;
    return cut ? cut(marked, isFirst) : [marked];
  };
}

/** JavaScript's \s has the byte order mark, and lacks U+0085. @param {RegExp} pattern */
const withUnicodeSpaces = ({ source }) =>
  new RegExp(source.replaceAll('\\s', '\\p{White_Space}').replaceAll('\\S', '\\P{White_Space}'), 'gu');

/**
 * Writing out a word's bytes is slow, so it is done apart and remembered.
 * @param {Config} config
 * @param {Parts} parts
 * @returns {Cut}
 */
function byteLevel({ add_prefix_space: prefixes, use_regex: cuts = true }, parts) {
  const step = parts.preTokenizer({ type: 'ByteLevel', add_prefix_space: false, use_regex: false });
  const pattern = withUnicodeSpaces(step.pattern);
  const asBytes = remembering((word) => step.pre_tokenize_text(word)[0]);
  return (text) => {
    const spaced = prefixes && !text.startsWith(' ') ? ` ${text}` : text;
    return (cuts ? (spaced.match(pattern) ?? []) : [spaced]).map(asBytes);
  };
}

/** @param {Cut} first @param {Cut} second @returns {Cut} */
export const inTurn = (first, second) => (text, isFirst) => {
  const words = [];
  for (const [i, piece] of first(text, isFirst).entries()) {
    for (const word of second(piece, isFirst && i === 0)) words.push(word);
  }
  return words;
};

/** @param {Config | null | undefined} config @param {Parts} parts @returns {Cut} */
export function preTokenizerOf(config, parts) {
  if (!config || config.pretokenizers?.length === 0) return (text) => [text];
  switch (config.type) {
    case 'Sequence':
      return config.pretokenizers.map((/** @type {Config} */ step) => preTokenizerOf(step, parts)).reduce(inTurn);
    case 'Metaspace':
      return metaspace(config);
    // The package knows only ASCII's letters and digits.
    case 'Whitespace':
      return matching(WORDS_AND_SIGNS);
    case 'Digits':
      return splitting(/\p{N}/gu, config.individual_digits ? 'Isolated' : 'Contiguous');
    case 'WhitespaceSplit':
      return matching(/\P{White_Space}+/gu);
    // The package ignores most behaviours.
    case 'Punctuation':
      return splitting(PUNCTUATION, config.behavior ?? 'Isolated');
    case 'Split':
      return splitting(parts.preTokenizer({ ...config, invert: true }).pattern, config.behavior, config.invert);
    case 'BertPreTokenizer':
      return matching(withUnicodeSpaces(parts.preTokenizer(config).pattern));
    case 'ByteLevel':
      return byteLevel(config, parts);
    default: {
      const step = parts.preTokenizer(config);
      return (text) => step.pre_tokenize_text(text);
    }
  }
}
