// From a text to the ids that model2vec pools for it.
import { checkLimit, isRecord } from '../arguments.js';
import { EmbagError, mustBe, show } from '../errors.js';
import { encodeText } from '../json.js';
import {
  countCharacters,
  cuttingBefore,
  firstCharacters,
  inTurn,
  normalizerOf,
  preTokenizerOf,
  remembering,
  trimEnd,
  trimStart,
  WORD_CHARACTERS,
} from './words.js';

// ---- The steps that the optional package @huggingface/tokenizers builds from tokenizer.json

/** @typedef {Record<string, any>} Config */
/** @typedef {{ normalize(text: string): string }} Normalizer */
/** @typedef {{ pattern: RegExp, pre_tokenize_text(text: string): string[] }} PreTokenizer */

/**
 * @typedef {object} Model
 * @property {Map<string, number>} tokens_to_ids
 * @property {number | null | undefined} unk_token_id
 * @property {(words: string[]) => string[]} encode
 * @property {(word: string) => string[]} tokenize only a Unigram model has this
 */

/**
 * @typedef {object} Parts
 * @property {(config: Config) => Normalizer} normalizer
 * @property {(config: Config) => PreTokenizer} preTokenizer
 * @property {(config: Config) => Model} model
 */

const PACKAGE = '@huggingface/tokenizers';
const NO_STEPS = {
  added_tokens: [],
  normalizer: null,
  pre_tokenizer: null,
  model: { type: 'WordPiece', vocab: {} },
  post_processor: null,
  decoder: null,
};

/** @returns {Promise<Parts>} */
export async function importParts() {
  try {
    // Bundlers let an import fail at run time only if they see it inside a `try`.
    const { Tokenizer } = await import('#@huggingface/tokenizers');
    if (typeof Tokenizer !== 'function') throw new TypeError('it exports no Tokenizer');
    /** @param {keyof InstanceType<typeof Tokenizer>} step @returns {(config: Config) => any} */
    const builder = (step) => (config) => new Tokenizer({ ...NO_STEPS, [step]: config }, {})[step];
    return { normalizer: builder('normalizer'), preTokenizer: builder('pre_tokenizer'), model: builder('model') };
  } catch (cause) {
    const problem = `embag/text needs the package ${PACKAGE}, and could not import it`;
    const remedy = `In your project, or in embag's folder if npm linked to one, run: npm install ${PACKAGE}`;
    throw new EmbagError('EMBAG_ENGINE', `${problem}. ${remedy}`, { cause });
  }
}

// ---- Added tokens, which are found before a text is cut into words: special ones, and model2vec's phrases

/** @typedef {{ id: number, content: string, single_word?: boolean, lstrip?: boolean, rstrip?: boolean }} AddedToken */
/** @typedef {{ token?: AddedToken, next?: Map<number, TrieNode> }} TrieNode */

const ENDS_IN_WORD = new RegExp(`[${WORD_CHARACTERS}]$`, 'u');
const STARTS_IN_WORD = new RegExp(`^[${WORD_CHARACTERS}]`, 'u');

/**
 * Whether a letter or a digit adjoins this part of the text.
 * @param {string} text
 * @param {number} start
 * @param {number} end
 */
const touchesWord = (text, start, end) =>
  ENDS_IN_WORD.test(text.slice(Math.max(start - 2, 0), start)) || STARTS_IN_WORD.test(text.slice(end, end + 2));

/** @param {AddedToken[]} tokens */
function trieOf(tokens) {
  /** @type {TrieNode} */
  const root = {};
  for (const token of tokens) {
    let node = root;
    for (let i = 0; i < token.content.length; i++) {
      node.next ??= new Map();
      const code = token.content.charCodeAt(i);
      const child = node.next.get(code) ?? {};
      node.next.set(code, child);
      node = child;
    }
    node.token ??= token;
  }
  return root;
}

/**
 * The longest added token that starts there.
 * @param {TrieNode} root
 * @param {string} text
 * @param {number} start
 */
function longestAt(root, text, start) {
  let token;
  /** @type {TrieNode | undefined} */
  let node = root;
  for (let at = start; node && at < text.length; at++) {
    node = node.next?.get(text.charCodeAt(at));
    token = node?.token ?? token;
  }
  return token;
}

/**
 * Gives a function that parts a text into these tokens' ids and the strings between them, none of them empty.
 * @param {AddedToken[]} tokens
 * @returns {(text: string) => (string | number)[]}
 */
function addedTokenFinder(tokens) {
  const root = trieOf(tokens);
  if (!root.next) return (text) => (text ? [text] : []);
  const firstCodes = Array.from(root.next.keys(), (code) => `\\u${code.toString(16).padStart(4, '0')}`);
  const starts = new RegExp(`[${firstCodes.join('')}]`, 'g');

  return (text) => {
    const sections = [];
    let [end, stripsStart] = [0, false];
    starts.lastIndex = 0;
    while (starts.test(text)) {
      const start = starts.lastIndex - 1;
      const token = longestAt(root, text, start);
      if (!token) continue;
      starts.lastIndex = start + token.content.length;
      if (token.single_word && touchesWord(text, start, starts.lastIndex)) continue;
      let before = text.slice(end, start);
      if (stripsStart) before = trimStart(before);
      if (token.lstrip) before = trimEnd(before);
      if (before) sections.push(before);
      sections.push(token.id);
      [end, stripsStart] = [starts.lastIndex, token.rstrip === true];
    }
    const rest = stripsStart ? trimStart(text.slice(end)) : text.slice(end);
    if (rest) sections.push(rest);
    return sections;
  };
}

// ---- Models, which encode one word as tokens

/** @typedef {(word: string) => number[]} EncodeWord */

/** Stands for the unknown token where a model has none. */
const NO_ID = -1;
/** The package's Unigram and BPE models take over a kilobyte for each character of a word. */
const MAX_WORD_LENGTH = 200_000;

/** Older files do not say. @param {Config} config @returns {string} */
function typeOf(config) {
  if (config.type) return config.type;
  if (Array.isArray(config.vocab)) return 'Unigram';
  if (config.merges) return 'BPE';
  return 'continuing_subword_prefix' in config ? 'WordPiece' : 'WordLevel';
}

/** @param {Model} model */
const unknownIdOf = (model) => model.unk_token_id ?? NO_ID;

/** @param {string} word */
function checkWord(word) {
  checkLimit(word.length, MAX_WORD_LENGTH, 'a word in a text', 'characters');
  return word;
}

/** @param {number[]} ids @param {number} unknown */
const fuseUnknown = (ids, unknown) => ids.filter((id, i) => id !== unknown || ids[i - 1] !== unknown);

/**
 * Takes the longest token that fits, again and again. The package's time for this is cubic in the word's length.
 * @param {Config} config
 * @param {Model} model
 * @returns {EncodeWord}
 */
function wordPiece({ continuing_subword_prefix: prefix = '##', max_input_chars_per_word: longestWord = 100 }, model) {
  const vocabulary = model.tokens_to_ids;
  let longestToken = 0;
  for (const { length } of vocabulary.keys()) longestToken = Math.max(longestToken, length);
  return (word) => {
    if (word.length > longestWord && countCharacters(word) > longestWord) return [unknownIdOf(model)];
    const ids = [];
    for (let start = 0, end = 0; start < word.length; start = end) {
      let id;
      for (end = Math.min(word.length, start + longestToken); end > start; end--) {
        id = vocabulary.get((start > 0 ? prefix : '') + word.slice(start, end));
        if (id !== undefined) break;
      }
      if (id === undefined) return [unknownIdOf(model)];
      ids.push(id);
    }
    return ids;
  };
}

/** @param {Config} config @param {Model} model @returns {EncodeWord} */
function unigram({ byte_fallback: fallsBackOnBytes }, model) {
  const [vocabulary, unknown] = [model.tokens_to_ids, unknownIdOf(model)];
  const idOfByte = (/** @type {number} */ byte) =>
    vocabulary.get(`<0x${byte.toString(16).toUpperCase().padStart(2, '0')}>`) ?? unknown;
  const idsOf = (/** @type {string} */ token) =>
    vocabulary.get(token) ?? (fallsBackOnBytes ? Array.from(encodeText(token), idOfByte) : unknown);
  // The package's `encode` overflows the stack on a long word.
  return (word) => fuseUnknown(model.tokenize(checkWord(word)).flatMap(idsOf), unknown);
}

/** @param {Config} config @param {Model} model @returns {EncodeWord} */
function bytePairs({ continuing_subword_prefix: prefix, byte_fallback: fallsBackOnBytes, fuse_unk: fuses }, model) {
  if (prefix)
    throw new EmbagError('EMBAG_FORMAT', `${PACKAGE} cannot run a BPE model with a continuing_subword_prefix`);
  const [vocabulary, unknown] = [model.tokens_to_ids, unknownIdOf(model)];
  // With no token for it, Python drops an unknown character before merging, so that its neighbours can merge.
  const dropsUnknown = unknown === NO_ID && !fallsBackOnBytes;
  return (word) => {
    const known = dropsUnknown ? [...word].filter((character) => vocabulary.has(character)).join('') : word;
    const ids = model.encode([checkWord(known)]).map((token) => vocabulary.get(token) ?? unknown);
    return fuses ? fuseUnknown(ids, unknown) : ids;
  };
}

/** @param {Config} _config @param {Model} model @returns {EncodeWord} */
const wordLevel = (_config, model) => (word) => [model.tokens_to_ids.get(word) ?? unknownIdOf(model)];

const ENCODERS = new Map(
  Object.entries({ WordPiece: wordPiece, Unigram: unigram, BPE: bytePairs, WordLevel: wordLevel }),
);

/** @param {Config} config @param {Parts} parts */
function modelOf(config, parts) {
  const type = typeOf(config);
  const encoderOf = ENCODERS.get(type);
  if (!encoderOf) throw mustBe("its model's type", [...ENCODERS.keys()].join(', '), type, 'EMBAG_FORMAT');
  // The package reads a WordLevel vocabulary without its unknown token, but a WordPiece one is written alike.
  const model = parts.model({ ...config, type: type === 'WordLevel' ? 'WordPiece' : type });
  return { type, vocabulary: model.tokens_to_ids, unknown: unknownIdOf(model), encodeWord: encoderOf(config, model) };
}

// ---- The steps together

/** All of a text's words and ids are held at once. */
const MAX_CHARACTERS = 1_000_000;
const SPACE_MARK = '▁';

/** One more than the largest id, and the median length of a token. @param {[string, number][]} tokens */
function measure(tokens) {
  if (tokens.length === 0) throw new EmbagError('EMBAG_FORMAT', 'its vocabulary is empty');
  const wrong = tokens.find(([, id]) => !Number.isInteger(id) || id < 0);
  if (wrong) throw mustBe(`the id of ${show(wrong[0])}`, 'a row number', wrong[1], 'EMBAG_FORMAT');
  const lengths = new Int32Array(tokens.map(([token]) => countCharacters(token))).sort();
  return {
    size: tokens.reduce((size, [, id]) => Math.max(size, id + 1), 0),
    medianLength: (lengths[(lengths.length - 1) >> 1] + lengths[lengths.length >> 1]) >> 1,
  };
}

/**
 * Whether a token starts at every space. Then a text can be encoded word by word, even if the tokenizer would take it
 * whole, and the words can be remembered.
 * @param {Map<string, number>} vocabulary
 */
const breaksAtSpaces = (vocabulary) =>
  vocabulary.has(SPACE_MARK) && ![...vocabulary.keys()].some((token) => token.includes(SPACE_MARK, 1));

/** Most words are one token, and a bare number is found sooner than a list. @param {number[]} ids */
const compact = (ids) => (ids.length === 1 ? ids[0] : ids.slice());

/**
 * Padding, truncation and the post-processor are left out, as model2vec does.
 * @param {Config} json
 * @param {Parts} parts
 */
function stepsOf(json, parts) {
  if (!isRecord(json.model)) throw mustBe('its model', 'an object', json.model, 'EMBAG_FORMAT');
  const { type, vocabulary, unknown, encodeWord } = modelOf(json.model, parts);
  const normalize = normalizerOf(json.normalizer, parts);
  const cut = preTokenizerOf(json.pre_tokenizer, parts);
  const takesWhole = type === 'Unigram' && (!json.pre_tokenizer || json.pre_tokenizer.split === false);

  /** @type {(AddedToken & { normalized?: boolean })[]} */
  const added = (json.added_tokens ?? []).map((/** @type {AddedToken} */ token) => ({
    ...token,
    id: vocabulary.get(token.content) ?? token.id,
  }));
  const tokens = [...vocabulary];
  for (const { content, id } of added) if (!vocabulary.has(content)) tokens.push([content, id]);
  const normalized = added.filter((token) => token.normalized);
  return {
    ...measure(tokens),
    unknown,
    findRaw: addedTokenFinder(added.filter((token) => !token.normalized)),
    normalize,
    findNormalized: addedTokenFinder(normalized.map((token) => ({ ...token, content: normalize(token.content) }))),
    cut: takesWhole && breaksAtSpaces(vocabulary) ? inTurn(cut, cuttingBefore(SPACE_MARK)) : cut,
    encodeWord: remembering((word) => compact(encodeWord(word))),
  };
}

/**
 * Appends the words' tokens to `ids`.
 * @param {string[]} words
 * @param {(word: string) => number | number[]} encodeWord
 * @param {number[]} ids
 */
function appendWords(words, encodeWord, ids) {
  for (const word of words) {
    const encoded = encodeWord(word);
    if (typeof encoded === 'number') ids.push(encoded);
    else for (const id of encoded) ids.push(id);
  }
}

export class Tokenizer {
  #steps;
  #mostTokens;
  #mostCharacters;

  /**
   * Builds the steps that a tokenizer.json describes.
   * @param {Config} json the contents of tokenizer.json
   * @param {number} maxLength in tokens
   * @param {Parts} parts
   */
  constructor(json, maxLength, parts) {
    try {
      this.#steps = stepsOf(json, parts);
    } catch (cause) {
      if (cause instanceof EmbagError) throw cause;
      const reason = show(/** @type {Error} */ (cause).message);
      throw new EmbagError('EMBAG_FORMAT', `it is no tokenizer that ${PACKAGE} can run: ${reason}`, { cause });
    }
    this.size = this.#steps.size;
    this.#mostTokens = maxLength;
    this.#mostCharacters = maxLength === Infinity ? maxLength : maxLength * this.#steps.medianLength;
  }

  /**
   * Adds a text's ids to a list, and gives how many they are.
   * @param {string} text
   * @param {number[]} ids
   * @param {number} [position] of the text in its batch
   */
  appendIds(text, ids, position) {
    const kept = firstCharacters(text, Math.min(this.#mostCharacters, MAX_CHARACTERS + 1));
    if (kept.length > MAX_CHARACTERS && countCharacters(kept) > MAX_CHARACTERS) {
      const name = position === undefined ? 'the text' : `texts[${position}]`;
      throw new EmbagError('EMBAG_LIMIT', `${name} is over the limit of ${MAX_CHARACTERS} characters`, { position });
    }
    const first = ids.length;
    this.#appendAll(kept, ids);

    // Unknown tokens count towards max_length, and are dropped only after the cut.
    const { unknown } = this.#steps;
    const end = Math.min(ids.length, first + this.#mostTokens);
    let known = first;
    for (let i = first; i < end; i++) if (ids[i] !== unknown) ids[known++] = ids[i];
    if (known < ids.length) ids.length = known;
    return known - first;
  }

  /** @param {string} text @param {number[]} ids */
  #appendAll(text, ids) {
    const { findRaw, normalize, findNormalized, cut, encodeWord } = this.#steps;
    let isFirst = true;
    for (const raw of findRaw(text)) {
      for (const section of typeof raw === 'number' ? [raw] : findNormalized(normalize(raw))) {
        if (typeof section === 'number') ids.push(section);
        else appendWords(cut(section, isFirst), encodeWord, ids);
        isFirst = false;
      }
    }
  }
}
