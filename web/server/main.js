// An HTTP service for an embag file. This thread loads the file, and a worker thread on each core answers requests.
import { availableParallelism } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { Worker } from 'node:worker_threads';
import { watchModel } from './model.js';
import { openSocket } from './socket.js';

/**
 * @import { Handle } from './model.js'
 * @typedef {{ count: number, fd: number, path: string }} Settings the number of workers, their socket and the file
 */

const USAGE = 'usage: node web/server/main.js FILE [--host 127.0.0.1] [--port 8080] [--workers CORES]';
const STOP_WITHIN_MS = 10_000;
const RETRY_MS = 1000;
/** Left alone, a busy thread takes up to 48 MB for new objects. Many workers make do with a share of this. */
const YOUNG_MB = 64;

/** Keeps the worker threads running, each with the newest model. */
class Pool {
  /** @type {Set<Worker>} */
  #workers = new Set();
  /** A new worker gets this, so it never depends on the file. @type {Handle | undefined} */
  #handle;
  #isStopping = false;

  /** @param {Handle} handle */
  serve(handle) {
    this.#handle = handle;
    for (const worker of this.#workers) worker.postMessage(handle);
  }

  /** @param {Settings} settings */
  async start(settings) {
    await Promise.all(Array.from({ length: settings.count }, () => this.#startWorker(settings)));
  }

  /** Settles when every worker has finished its requests. */
  async stop() {
    this.#isStopping = true;
    for (const worker of this.#workers) worker.postMessage('stop');
    await Promise.all([...this.#workers].map((worker) => new Promise((resolve) => worker.once('exit', resolve))));
  }

  /** Settles when the worker listens, or rejects if it cannot. @param {Settings} settings */
  #startWorker(settings) {
    const resourceLimits = { maxYoungGenerationSizeMb: Math.min(YOUNG_MB / settings.count, 48) };
    const worker = new Worker(new URL('./worker.js', import.meta.url), { workerData: settings, resourceLimits });
    const name = `worker ${worker.threadId}`;
    this.#workers.add(worker);
    // In workerData, this model could never be freed.
    worker.postMessage(this.#handle);

    let isListening = false;
    return new Promise((resolve, reject) => {
      worker.once('message', () => {
        isListening = true;
        resolve(undefined);
      });
      worker.on('error', (error) => (isListening ? console.error(error) : reject(error)));
      worker.once('exit', (code) => {
        this.#workers.delete(worker);
        if (isListening) this.#replace(`${name} died (${code})`, settings);
        else reject(new Error(`${name} ended as it started`));
      });
    });
  }

  /**
   * @param {string} reason
   * @param {Settings} settings
   */
  async #replace(reason, settings) {
    if (this.#isStopping) return;
    console.error(reason);
    try {
      await this.#startWorker(settings);
      console.log('another worker has taken its place');
    } catch (error) {
      await sleep(RETRY_MS);
      this.#replace(`a worker could not start: ${/** @type {Error} */ (error).message}`, settings);
    }
  }
}

function readArguments() {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      host: { type: 'string', default: '127.0.0.1' },
      port: { type: 'string', default: '8080' },
      workers: { type: 'string', default: String(availableParallelism()) },
    },
  });
  const { host, port, workers } = values;
  // An empty host would mean every interface.
  if (positionals.length !== 1 || !host || !/^\d+$/.test(port) || !/^[1-9]\d*$/.test(workers)) throw new Error(USAGE);
  return { path: positionals[0], host, port: Number(port), workers: Number(workers) };
}

/** @param {string} message */
function fail(message) {
  console.error(message);
  process.exit(1);
}

/** @param {ReturnType<typeof readArguments>} settings */
async function serve({ path, host, port, workers }) {
  const pool = new Pool();
  await watchModel(path, (handle) => pool.serve(handle));
  const { socket, url } = await openSocket(host, port);
  await pool.start({ count: workers, fd: socket.fd, path });

  for (const signal of ['SIGINT', 'SIGTERM']) {
    process.once(signal, async () => {
      setTimeout(fail, STOP_WITHIN_MS, `requests that were still in progress after ${STOP_WITHIN_MS} ms were cut off`);
      socket.close();
      await pool.stop();
      process.exit(0);
    });
  }
  console.log(`serving ${path} at ${url} with ${workers} workers`);
}

try {
  await serve(readArguments());
} catch (error) {
  fail(/** @type {Error} */ (error).message);
}
