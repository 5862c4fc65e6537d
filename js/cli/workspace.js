// What one command holds while it runs: threads, open files, scratch files, a progress bar and notes for the user.
import { closeSync, createReadStream, fstatSync, open, openSync, unlinkSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { isatty } from 'node:tty';
import { promisify } from 'node:util';
import { EmbagError } from '../errors.js';
import { append, showPath, systemError, trying } from './disk.js';
import { temporaryPath } from './output.js';
import { about, ask, showBytes } from './terminal.js';
import { Pool } from './work/pool.js';

/** @import { OpenFile } from './disk.js' */

const QUIET_MS = 200;

/** It shows only on a terminal, and only for steps that last long enough to need it. */
class Progress {
  /** @type {import('cli-progress').SingleBar | undefined} */
  #bar;
  #showFrom = performance.now() + QUIET_MS;
  #step = '';
  #whole = '';
  #total = 0;
  #done = 0;

  /**
   * Begins a step.
   * @param {string} step
   * @param {number} total
   * @param {string} [whole] what to call the total, unless it is bytes
   */
  start(step, total, whole = showBytes(total)) {
    this.stop();
    this.#step = step;
    this.#whole = whole;
    this.#total = total;
    this.#done = 0;
  }

  /** @param {number} amount */
  advance(amount) {
    this.#done += amount;
    if (!process.stderr.isTTY || performance.now() < this.#showFrom) return;
    if (!this.#bar) {
      /** @type {typeof import('cli-progress')} */
      const { SingleBar, Presets } = createRequire(import.meta.url)('cli-progress');
      const format = `${this.#step} {bar} {percentage}% of ${this.#whole}, {eta_formatted} left`;
      // With `linewrap`, the bar changes no mode of the terminal that Ctrl-C would leave behind.
      const options = { format, barsize: 30, etaBuffer: 1000, clearOnComplete: true, linewrap: true };
      this.#bar = new SingleBar(options, Presets.shades_classic);
      this.#bar.start(this.#total, this.#done);
    }
    this.#bar.update(this.#done);
  }

  stop() {
    this.#bar?.stop();
    this.#bar = undefined;
  }
}

export class Workspace {
  progress = new Progress();
  /** What was assumed about the input. @type {string[]} */
  notes = [];
  /** @type {number[]} */
  #descriptors = [];
  #folder;
  #hasReadStandardInput = false;

  /**
   * Runs a command, whose errors then name its input.
   * @template T
   * @param {string} input
   * @param {{ folder?: string, threads?: number }} settings `folder` is for scratch files
   * @param {(workspace: Workspace) => Promise<T>} command
   */
  static async use(input, { folder = tmpdir(), threads }, command) {
    const workspace = new Workspace(folder, threads);
    try {
      return await about(input, () => command(workspace));
    } finally {
      workspace.progress.stop();
      await workspace.pool.close();
      for (const fd of workspace.#descriptors) closeSync(fd);
    }
  }

  /** @param {string} folder @param {number | undefined} threads */
  constructor(folder, threads) {
    this.#folder = folder;
    this.pool = new Pool(threads);
  }

  /** An empty file with no name, which is gone however the process ends. @returns {OpenFile} */
  scratch() {
    const path = temporaryPath(this.#folder);
    return trying(`make a scratch file in ${showPath(this.#folder)}`, () => {
      const fd = openSync(path, 'wx+', 0o600);
      this.#descriptors.push(fd);
      unlinkSync(path);
      return { fd, size: 0 };
    });
  }

  /** A scratch file with all that a stream gives. @param {AsyncIterable<Uint8Array>} blocks */
  async copy(blocks) {
    const copy = this.scratch();
    try {
      for await (const block of blocks) append(copy, block);
    } catch (cause) {
      throw systemError('read it', cause);
    }
    return copy;
  }

  /**
   * A file to read by position. A pipe is copied first.
   * @param {string} path "-" is standard input
   * @returns {Promise<OpenFile>}
   */
  async open(path) {
    if (path === '-') {
      if (this.#hasReadStandardInput) throw ask('only one input can be "-"');
      this.#hasReadStandardInput = true;
      if (isatty(0)) throw new EmbagError('EMBAG_IO', 'it is a terminal. Pipe a file into embag, or name one');
      // Even a file is copied, since the shell may have read some of it.
      return this.copy(process.stdin);
    }
    // Opening a pipe waits for its writer, and Ctrl-C must work meanwhile.
    const fd = await promisify(open)(path, 'r').catch((cause) => Promise.reject(systemError('open it', cause)));
    this.#descriptors.push(fd);
    const stats = fstatSync(fd);
    if (stats.isFile()) return { fd, size: stats.size, path };
    if (stats.isFIFO()) return this.copy(createReadStream(path, { fd, autoClose: false }));
    throw new EmbagError('EMBAG_IO', `it is ${stats.isDirectory() ? 'a folder: name a file in it' : 'not a file'}`);
  }

  /** Counts progress, and lets a signal through. */
  async advance(amount = 0) {
    this.progress.advance(amount);
    await new Promise(setImmediate);
  }
}
