import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { PYTHON, ROOT } from '../support/needs.js';

/** A PyTorch process on one thread. `contender(name, arguments)` prepares one of pytorch_peer.py's cases. */
export function startPyTorch(program = PYTHON) {
  // A forced OpenBLAS kernel would slow the peer.
  const { OPENBLAS_CORETYPE: _core, OPENBLAS_L2_SIZE: _cache, ...env } = process.env;
  const script = fileURLToPath(new URL('pytorch_peer.py', import.meta.url));
  const python = spawn(program, [script], {
    env: { ...env, OMP_NUM_THREADS: '1', PYTHONPATH: join(ROOT, 'tests/export') },
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  const lines = createInterface({ input: python.stdout })[Symbol.asyncIterator]();
  async function ask(request) {
    python.stdin.write(`${JSON.stringify(request)}\n`);
    const { done, value } = await lines.next();
    if (done) throw new Error('the PyTorch peer has stopped');
    return Number(value);
  }
  return {
    async contender(make, args) {
      const number = await ask({ make, ...args });
      return (calls) => ask({ case: number, calls });
    },
    stop: () => python.stdin.end(),
  };
}
