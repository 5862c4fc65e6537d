// Spreads tasks over the cores. The main thread takes its share, so a short job never waits for a worker to start.
import { on } from 'node:events';
import { availableParallelism } from 'node:os';
import { parentPort, Worker, workerData } from 'node:worker_threads';
import { EmbagError } from '../../errors.js';

/**
 * An error loses its class between threads.
 * @typedef {{ value?: any, error?: Pick<EmbagError, 'code' | 'message'> }} Outcome
 */
/** A task that has begun. @typedef {{ outcome?: Outcome }} Slot */

/** Each thread costs about 20 MB, and this many keep the process under 300. */
const MAX_THREADS = 8;
/** A worker holds enough tasks to stay busy while the main thread runs one of its own. */
const QUEUE_LENGTH = 4;
/** How far other threads may run ahead of a slow task, such as the first of a worker. */
const MAX_AHEAD = 64;
/** Fewer tasks than this end before a worker could start. */
const TASKS_PER_WORKER = 8;

/** A worker, and the tasks that it has been given. */
class Helper {
  worker = new Worker(new URL(import.meta.url), {
    workerData: import.meta.url,
    resourceLimits: { maxYoungGenerationSizeMb: 4 },
  });
  isReady = false;
  /** @type {Slot[]} */
  queue = [];
  /** @type {unknown} */
  crash;
  onChange = () => {};

  constructor() {
    this.worker.on('message', (outcome) => {
      if (this.isReady) /** @type {Slot} */ (this.queue.shift()).outcome = outcome;
      this.isReady = true;
      this.onChange();
    });
    this.worker.on('error', (error) => {
      const isSpent = /^ERR_WORKER_/.test(/** @type {NodeJS.ErrnoException} */ (error).code ?? '');
      this.crash = isSpent
        ? new EmbagError('EMBAG_MEMORY', `a thread failed: ${error.message}. Try --threads 1`)
        : error;
      this.onChange();
    });
  }
}

/** Workers end only with the process, since some builds of Bun crash when one ends sooner. @type {Helper[]} */
const idleHelpers = [];

export class Pool {
  /** @type {Helper[]} */
  #helpers = [];
  #threads;

  constructor(threads = Math.min(availableParallelism(), MAX_THREADS)) {
    this.#threads = threads;
  }

  /** Starts the workers that so many tasks are worth. @param {number} taskCount */
  prepare(taskCount) {
    while (this.#helpers.length < Math.min(this.#threads - 1, Math.floor(taskCount / TASKS_PER_WORKER))) {
      const helper = idleHelpers.pop() ?? new Helper();
      helper.worker.ref();
      this.#helpers.push(helper);
    }
  }

  /**
   * Runs a task on each input. Results come in the inputs' order, and so does the first error, whatever thread ran
   * what.
   * @template Input, Result
   * @param {string} module the URL from which a worker imports the task
   * @param {(input: Input) => Result} task
   * @param {Iterable<Input>} inputs
   * @returns {AsyncGenerator<Awaited<Result>>}
   */
  async *map(module, task, inputs) {
    const waiting = inputs[Symbol.iterator]();
    let next = waiting.next();
    /** @type {Slot[]} */
    const slots = [];
    const canBegin = () => !next.done && slots.length < MAX_AHEAD;

    while (slots.length > 0 || !next.done) {
      for (const { worker, isReady, queue, crash } of this.#helpers) {
        if (crash) throw crash;
        for (; isReady && queue.length < QUEUE_LENGTH && canBegin(); next = waiting.next()) {
          const slot = {};
          slots.push(slot);
          queue.push(slot);
          worker.postMessage({ module, name: task.name, input: next.value });
        }
      }
      const outcome = slots[0]?.outcome;
      if (outcome) {
        slots.shift();
        if (outcome.error) throw new EmbagError(outcome.error.code, outcome.error.message);
        yield outcome.value;
      } else if (canBegin()) {
        slots.push({ outcome: await attempt(() => task(next.value)) });
        next = waiting.next();
        await new Promise(setImmediate);
      } else {
        await this.#change();
      }
    }
  }

  /** Waits for the tasks that an error has left running, since they use the command's files. */
  async close() {
    while (this.#helpers.some(({ queue, crash }) => queue.length > 0 && !crash)) await this.#change();
    for (const { worker } of this.#helpers) worker.unref();
    idleHelpers.push(...this.#helpers.filter(({ crash }) => !crash));
  }

  /** Settles when a worker next answers or fails. @returns {Promise<void>} */
  #change() {
    return new Promise((resolve) => {
      for (const helper of this.#helpers) helper.onChange = resolve;
    });
  }
}

/**
 * @param {() => unknown} task
 * @returns {Promise<Outcome>}
 */
async function attempt(task) {
  try {
    return { value: await task() };
  } catch (error) {
    if (!(error instanceof EmbagError)) throw error;
    return { error: { code: error.code, message: error.message } };
  }
}

/**
 * A worker says that it is ready, and then answers each task in turn.
 * @param {import('node:worker_threads').MessagePort} port
 */
async function serve(port) {
  port.postMessage('ready');
  for await (const [{ module, name, input }] of on(port, 'message')) {
    port.postMessage(await attempt(async () => (await import(module))[name](input)));
  }
}

if (parentPort && workerData === import.meta.url) serve(parentPort);
