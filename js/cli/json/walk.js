// Streams JSON or JSON Lines. The threads parse the vectors, and a whole parser reads the rest, in order.
import { Tokenizer, TokenizerError, TokenParser, TokenParserError, TokenType } from '@streamparser/json';
import { JsonVector, Quoting } from '../../../generated/cli.js';
import { checkLimit } from '../../arguments.js';
import { EmbagError, inContext } from '../../errors.js';
import { blocksOf, readAt, readInto } from '../disk.js';
import { LIMITS } from '../limits.js';
import { badInput } from '../terminal.js';
import { BYTE_ORDER_MARK, LINE_FEED, notText, stretchesOf } from '../text/stretches.js';
import { splitJson, textBuffer } from '../work/kernels.js';

/** @import { OpenFile } from '../disk.js' */
/** @import { Workspace } from '../workspace.js' */

/**
 * A whole value, which its parent holds too. A number is the string that spells it, and most vectors are Float32Arrays.
 * `stack` has an entry for each level above it, with the container there and the key that leads down from it.
 * @typedef {{ value?: any, key?: string | number, parent?: any, stack: { key?: string | number, value?: any }[] }}
 *   Visit
 */

const [CLOSING_BRACKET, CLOSING_BRACE] = [93, 125];
const WORDS = JsonVector.SIZE / 4;

/** A float would round an id past 2^53. */
class SpellingTokenizer extends Tokenizer {
  /** @override @param {string} numeral @returns {any} */
  parseNumber(numeral) {
    return numeral;
  }
}

/** Takes a visited value out of its parent, so that memory does not grow. @param {Visit} visit */
export function forget({ parent, key }) {
  if (Array.isArray(parent)) parent.pop();
  else if (parent) delete parent[String(key)];
}

/** No vector goes on past either. @param {Buffer} bytes */
function findClosing(bytes) {
  const found = [CLOSING_BRACKET, CLOSING_BRACE].map((byte) => bytes.indexOf(byte)).filter((at) => at >= 0);
  return found.length > 0 ? Math.min(...found) : -1;
}

/** @param {OpenFile} file @param {number} position */
function lineAt(file, position) {
  let line = 1;
  for (const block of blocksOf(file, 0, position)) {
    for (let at = block.indexOf(LINE_FEED); at >= 0; at = block.indexOf(LINE_FEED, at + 1)) line++;
  }
  return line;
}

/** @param {unknown} error @param {boolean} isAtEnd */
function explain(error, isAtEnd) {
  if (error instanceof EmbagError) return error;
  if (/** @type {NodeJS.ErrnoException} */ (error).code === 'ERR_ENCODING_INVALID_ENCODED_DATA')
    return notText('utf-8');
  if (isAtEnd) return badInput('it is cut short (truncated): its JSON is never closed');
  if (!(error instanceof TokenizerError || error instanceof TokenParserError)) throw error;
  const found = /"(.{1,40}?)"/s.exec(error.message)?.[1] ?? 'a value';
  const hint = { I: ', as in Infinity', "'": '. JSON has only double quotes' }[found] ?? '';
  return badInput(`it is not valid JSON: ${found} is out of place${hint}`);
}

/**
 * Visits every value, innermost first, until `isDone`. An error names the line of the last vector that was met.
 * @param {OpenFile} file in UTF-8
 * @param {Workspace} workspace
 * @param {(visit: Visit) => void} visit
 * @param {() => boolean | undefined} afterStretch says whether to stop
 */
export async function walk(file, { pool, progress }, visit, afterStretch) {
  const head = readAt(file, 0, BYTE_ORDER_MARK.length);
  if (head.includes(0) || head.includes(0xff)) throw notText('utf-8');
  const tokenizer = new SpellingTokenizer({ stringBufferSize: 1 << 16 });
  const parser = new TokenParser({ separator: '' });
  let [depth, bytesSinceToken] = [0, 0];
  tokenizer.onToken = (token) => {
    bytesSinceToken = 0;
    if (token.token === TokenType.LEFT_BRACE || token.token === TokenType.LEFT_BRACKET) {
      checkLimit(++depth, LIMITS.jsonDepth, 'it', 'or more levels of nesting');
    } else if (token.token === TokenType.RIGHT_BRACE || token.token === TokenType.RIGHT_BRACKET) depth--;
    parser.write(token);
  };
  parser.onValue = visit;

  const start = head.equals(BYTE_ORDER_MARK) ? head.length : 0;
  function* stretches() {
    for (const bounds of stretchesOf(file, start, findClosing))
      yield { ...bounds, fd: file.fd, quoting: Quoting.OUTSIDE_STRING };
  }
  /** @type {number} */
  let quoting = Quoting.OUTSIDE_STRING;
  let lastVector = -1;
  let isAtEnd = false;
  progress.start('reading', file.size);
  try {
    for await (let split of pool.map(import.meta.url, splitStretch, stretches())) {
      // A stretch that was cut inside a string is split again.
      if (quoting !== split.stretch.quoting) split = splitStretch({ ...split.stretch, quoting });
      const { stretch, rest, values, vectors } = split;
      bytesSinceToken += rest.length;
      let [at, firstValue] = [0, 0];
      for (let i = 0; i < vectors.length; i += WORDS) {
        const gap = vectors[i + JsonVector.gap / 4];
        tokenizer.write(rest.subarray(at, gap));
        at = gap;
        lastVector = stretch.start + vectors[i + JsonVector.start / 4];
        const value = values.subarray(firstValue, firstValue + vectors[i + JsonVector.length / 4]);
        firstValue += value.length;
        bytesSinceToken = 0;
        parser.write(/** @type {any} */ ({ token: TokenType.NUMBER, value }));
      }
      tokenizer.write(rest.subarray(at));
      checkLimit(bytesSinceToken, LIMITS.jsonStringBytes, 'a string', 'or more bytes');
      quoting = split.quoting;
      progress.advance(stretch.end - stretch.start);
      if (afterStretch()) return;
    }
    isAtEnd = true;
    tokenizer.end();
    parser.end();
  } catch (error) {
    const explained = explain(error, isAtEnd);
    const isAboutPlace = lastVector >= 0 && !isAtEnd && !['EMBAG_OPTION', 'EMBAG_IO'].includes(explained.code);
    throw isAboutPlace ? inContext(`on or after line ${lineAt(file, lastVector)}`, explained) : explained;
  }
}

/**
 * Takes the vectors out of a stretch. `quoting` is the Quoting at its start.
 * @param {{ fd: number, start: number, end: number, quoting: number }} stretch
 */
export function splitStretch(stretch) {
  const { fd, start, end, quoting } = stretch;
  return { stretch, ...splitJson(readInto(fd, textBuffer(end - start), start), quoting) };
}
