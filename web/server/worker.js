// A worker thread, which speaks JSON over HTTP. It accepts connections itself, so no request passes the main thread.
import { createServer } from 'node:http';
import { Server } from 'node:net';
import { performance } from 'node:perf_hooks';
import { parentPort, threadId, workerData } from 'node:worker_threads';
import { EmbagError } from 'embag';
import { attachModel, collectGarbage } from './model.js';
import { ROUTES } from './routes.js';
import { copySocket } from './socket.js';

/**
 * @import { IncomingMessage, ServerResponse } from 'node:http'
 * @import { Socket } from 'node:net'
 * @import { Served } from './model.js'
 */

const MAX_BODY_BYTES = 1 << 20;
const BALANCE_EVERY_MS = 50;
const BUSY_SHARE = 0.8;
/** When the service stops, this is the time for a request that is already on its way. */
const GRACE_MS = 500;
const BIG_INTEGER_ADVICE = '. JSON has no BigInt and rounds numbers past 2^53, so send those as strings';

/** The newest model. @type {Served} */
let served;

class Refusal extends Error {
  /**
   * @param {number} status
   * @param {string} message
   */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * Past the limit, the rest is dropped as it comes.
 * @param {IncomingMessage} request
 * @returns {Promise<string>}
 */
function readBody(request) {
  return new Promise((resolve, reject) => {
    /** @type {Buffer[]} */
    const chunks = [];
    let size = 0;
    request.on('data', (chunk) => {
      size += chunk.length;
      if (size <= MAX_BODY_BYTES) chunks.push(chunk);
      else reject(new Refusal(413, `the body is over the limit of ${MAX_BODY_BYTES} bytes`));
    });
    request.on('end', () => resolve(Buffer.concat(chunks).toString()));
    request.on('error', () => reject(new Refusal(400, 'the request was cut short')));
  });
}

/** @param {string} text */
function parseObject(text) {
  try {
    const value = JSON.parse(text);
    if (typeof value === 'object' && value !== null && !Array.isArray(value)) return value;
  } catch (error) {
    throw new Refusal(400, `the body must be JSON: ${/** @type {Error} */ (error).message}`);
  }
  throw new Refusal(400, 'the body must be a JSON object');
}

/** @param {IncomingMessage} request */
async function answer(request) {
  try {
    const route = ROUTES[`${request.method} ${request.url?.split('?')[0]}`];
    if (!route) throw new Refusal(404, `the routes are ${Object.keys(ROUTES).join(', ')}`);
    const body = request.method === 'POST' ? parseObject(await readBody(request)) : {};
    return { status: 200, reply: route(served, body) };
  } catch (error) {
    if (error instanceof Refusal) return { status: error.status, reply: { error: error.message } };
    if (error instanceof EmbagError && error.code !== 'EMBAG_MEMORY') {
      const advice = error.message.includes('a BigInt') ? BIG_INTEGER_ADVICE : '';
      return { status: 400, reply: { error: error.message + advice, code: error.code } };
    }
    console.error(error);
    return { status: 500, reply: { error: 'internal error' } };
  }
}

let checkedAt = performance.now();
let usage = performance.eventLoopUtilization();

/**
 * Whichever worker is free accepts the next connection, so one may get a whole burst of them, and keep them. A busy
 * worker therefore lets one go now and then, and its client comes back to a worker that is free.
 */
function shouldShedConnection() {
  const now = performance.now();
  if (workerData.count === 1 || now - checkedAt < BALANCE_EVERY_MS) return false;
  const { utilization } = performance.eventLoopUtilization(usage);
  [checkedAt, usage] = [now, performance.eventLoopUtilization()];
  return utilization > BUSY_SHARE;
}

/** Each open connection, and its latest reply. @type {Map<Socket, ServerResponse | undefined>} */
const connections = new Map();

const server = createServer({ requestTimeout: 30_000 }, async (request, response) => {
  connections.set(request.socket, response);
  const { status, reply } = await answer(request);
  const text = JSON.stringify(reply);
  // A client that kept its connection busy would hold a stopping server open.
  if (!server.listening || shouldShedConnection()) response.setHeader('connection', 'close');
  response.writeHead(status, { 'content-type': 'application/json', 'content-length': Buffer.byteLength(text) });
  response.end(text);
});
server.on('connection', (connection) => {
  connections.set(connection, undefined);
  connection.on('close', () => connections.delete(connection));
});

function closeIdleConnections() {
  for (const [connection, reply] of connections) if (!reply || reply.writableFinished) connection.destroy();
}

/** Cuts no reply short, and waits for no silent connection. */
function stop() {
  // HTTP's own close() also drops a connection whose reply is written but not yet sent.
  Server.prototype.close.call(server);
  setInterval(closeIdleConnections, GRACE_MS).unref();
}

const pool = /** @type {import('node:worker_threads').MessagePort} */ (parentPort);
const socket = await copySocket(workerData.fd);

pool.on('message', (message) => {
  if (message === 'stop') {
    pool.unref();
    stop();
  } else if (served) {
    served = attachModel(message);
    collectGarbage();
    console.log(`worker ${threadId} loaded the new ${workerData.path}`);
  } else {
    served = attachModel(message);
    server.listen(socket, () => pool.postMessage('listening'));
  }
});
