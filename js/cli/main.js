#!/usr/bin/env node
import { systemError } from './disk.js';
import { runProgram } from './program.js';

process.stdout.on('error', (error) => {
  // A reader such as `head` may leave before the output ends.
  if (error.code === 'EPIPE') return;
  console.error(`error: ${/** @type {Error} */ (systemError('write to standard output', error)).message}`);
  process.exitCode = 1;
});
// There is nowhere left to report this.
process.stderr.on('error', () => {});

const status = await runProgram(process.argv.slice(2));
process.exitCode ||= status;
