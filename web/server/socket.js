// One listening socket for all threads.
//
// Each thread needs a descriptor of its own: a thread that ends closes the one it listens on, which would cut off any
// other that used it. Node has no dup(), but a socket that another process sends arrives under a new descriptor.
// So this file also runs as a short-lived helper process, which sends one.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { fileURLToPath } from 'node:url';

/** Open, but not accepting until a server listens on it. @typedef {{ fd: number, close(): void }} Socket */

const THIS_FILE = fileURLToPath(import.meta.url);

/** The helper's work. It ends before it could accept a connection. @param {object} where */
async function sendSocket(where) {
  const server = createServer();
  await once(server.listen(where), 'listening');
  const { address, port } = /** @type {import('node:net').AddressInfo} */ (server.address());
  const url = `http://${address.includes(':') ? `[${address}]` : address}:${port}`;
  // A whole server would start accepting as it arrived, so only its handle goes.
  process.send?.({ url }, /** @type {any} */ (server)._handle, () => process.exit());
}

/**
 * @param {import('node:net').ListenOptions | { fd: number }} where
 * @param {number[]} inherited descriptors, which the helper gets from number 3 on
 * @returns {Promise<{ socket: Socket, url: string }>}
 */
function askHelper(where, inherited) {
  const helper = fork(THIS_FILE, [JSON.stringify(where)], {
    execArgv: [],
    stdio: ['ignore', 'ignore', 'inherit', ...inherited, 'ipc'],
  });
  return new Promise((resolve, reject) => {
    helper.on('message', (/** @type {any} */ { url, error }, /** @type {any} */ socket) =>
      socket ? resolve({ socket, url }) : reject(new Error(error)),
    );
    helper.on('error', reject);
    helper.on('close', () => reject(new Error('the helper process sent no socket')));
  });
}

/**
 * @param {string} host
 * @param {number} port
 */
export function openSocket(host, port) {
  if (process.platform === 'win32') throw new Error('threads cannot share a socket on Windows. Use WSL or a container');
  return askHelper({ host, port }, []);
}

/** @param {number} fd */
export const copySocket = async (fd) => (await askHelper({ fd: 3 }, [fd])).socket;

if (process.argv[1] === THIS_FILE) {
  sendSocket(JSON.parse(process.argv[2])).catch((error) => process.send?.({ error: error.message }));
}
