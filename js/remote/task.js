// Work that waits on requests: a call, one try of a request, or something that several calls need at once.
// A task that fails or is aborted ends whatever it began, unless another task still waits for that.
import { aborted, EmbagError, throwIfAborted, unlessAborted } from '../errors.js';
import { passing, retrying } from '../files/sources.js';

/** Bounds how many requests run at once. Those that wait go in the order that they came. */
export class Semaphore {
  #free;
  /** A queue as two stacks, since `shift` takes time in proportion to a long array. @type {(() => void)[]} */
  #arrived = [];
  /** @type {(() => void)[]} */
  #due = [];

  /** @param {number} limit */
  constructor(limit) {
    this.#free = limit;
  }

  /** @template T @param {() => Promise<T>} action */
  async take(action) {
    if (this.#free-- <= 0) await new Promise((resume) => this.#arrived.push(/** @type {() => void} */ (resume)));
    try {
      return await action();
    } finally {
      this.#free++;
      if (this.#due.length === 0) this.#due = this.#arrived.splice(0).reverse();
      this.#due.pop()?.();
    }
  }
}

/** @typedef {{ semaphore: Semaphore, concurrency: number, retries: number, timeout: number }} Policy */
/** The tasks in progress that others may join, by what they are for. @typedef {Map<unknown, Task>} Joinable */

const LONGEST_TIMER_MS = 2 ** 31 - 1;

export class Task {
  /** Whether one call may wait for another's requests. If not, each makes its own, with its own semaphore. */
  static callsCooperate = true;
  #controller = new AbortController();
  #hasEnded = false;
  #waiters = 0;
  /** @type {Set<Task>} */
  #joined = new Set();
  /** @type {Promise<any> | undefined} */
  #result;
  /** A try of a request has this. @type {(() => void) | undefined} */
  restartTimer;

  /** @param {Policy} policy */
  constructor(policy) {
    this.policy = policy;
  }

  get signal() {
    return this.#controller.signal;
  }

  /** @template T @param {(task: Task) => Promise<T>} work @param {AbortSignal} [signal] */
  async run(work, signal) {
    try {
      throwIfAborted(signal);
      return await unlessAborted(work(this), signal);
    } catch (error) {
      this.#end(error);
      throw error;
    }
  }

  /**
   * Waits for the task that is doing this work, and starts one if none is.
   * @template T
   * @param {Joinable} shared
   * @param {unknown} key
   * @param {(task: Task) => Promise<T>} work
   * @returns {Promise<T>}
   */
  async join(shared, key, work) {
    this.#checkGoing();
    /** @type {Joinable} */
    const tasks = Task.callsCooperate ? shared : new Map();
    let task = tasks.get(key);
    if (!task || task.#hasEnded) {
      task = new Task(this.policy);
      tasks.set(key, task);
      task.#result = task.run(work).finally(() => tasks.get(key) === task && tasks.delete(key));
    }
    if (!this.#joined.has(task)) task.#waiters++;
    this.#joined.add(task);
    const result = await task.#result;
    this.#joined.delete(task);
    this.#checkGoing();
    return result;
  }

  /**
   * Makes a request once the semaphore lets it, within the timeout, and again if it fails in passing.
   * @template T
   * @param {(attempt: Task) => Promise<T>} send
   */
  request(send) {
    const { semaphore, retries } = this.policy;
    return semaphore.take(() => retrying(() => this.timed(send), this.signal, retries));
  }

  /** Makes one try of a request. @template T @param {(attempt: Task) => Promise<T>} send */
  timed(send) {
    const { timeout } = this.policy;
    const attempt = new Task(this.policy);
    /** @type {any} */
    let timer;
    /** @type {Promise<never>} */
    const late = new Promise((_, fail) => {
      const timeOut = () => fail(passing(new EmbagError('EMBAG_IO', `a request timed out after ${timeout} ms`)));
      attempt.restartTimer = () => {
        clearTimeout(timer);
        if (!attempt.#hasEnded) timer = setTimeout(timeOut, Math.min(timeout, LONGEST_TIMER_MS));
      };
      attempt.restartTimer();
    });
    return attempt.run(() => Promise.race([send(attempt), late]), this.signal).finally(() => clearTimeout(timer));
  }

  /**
   * Aborts what this try has sent so far, and lets it go on. Cancelling a reply's body does not stop Bun 1.3 from
   * downloading it.
   */
  dropReplies() {
    this.#checkGoing();
    this.#controller.abort();
    this.#controller = new AbortController();
  }

  #checkGoing() {
    if (this.#hasEnded) throw aborted(this.signal);
  }

  /** @param {unknown} reason */
  #end(reason) {
    if (this.#hasEnded) return;
    this.#hasEnded = true;
    this.#controller.abort(reason);
    for (const task of this.#joined) if (--task.#waiters === 0) task.#end(reason);
  }
}
