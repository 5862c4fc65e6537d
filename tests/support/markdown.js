import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from './needs.js';

/**
 * The fenced blocks of a page, given by its path in the project, as `{ language, code, file }`, where `file` is what the
 * text before tells the reader to save it as.
 */
export function blocksOf(page) {
  const text = readFileSync(join(ROOT, page), 'utf8');
  return [...text.matchAll(/(.*?)^```(\w*)\n(.*?)^```$/gmsy)].map(([, before, language, code]) => {
    return { language, code, file: /save\s\w+\sas\s`(.*?)`/i.exec(before)?.[1] };
  });
}
