// Runs a module in a browser that has no driver here: the page posts its result back.
import { once } from 'node:events';
import { json } from 'node:stream/consumers';
import { serve } from './server.js';

const page = (path) => `<!doctype html>
<script type="module">
  const outcome = await import(${JSON.stringify(path)})
    .then(async (module) => ({ result: await module.default() }))
    .catch((error) => ({ error: error + '\\n' + error.stack }));
  fetch('/reporting/outcome', { method: 'POST', body: JSON.stringify(outcome) });
</script>`;

/**
 * `launch(url, timeout)` starts the browser on a page, and gives its process. The function that is returned serves
 * `handler`, imports the module at `path` into that page, and gives what its default export, a function, returns. The
 * result must survive JSON.
 */
export const runnerOf =
  (name, launch) =>
  async (handler, path, { headers = {}, timeout = 60_000 } = {}) => {
    let report;
    const reported = new Promise((resolve) => {
      report = resolve;
    });
    const server = await serve(async (request, response) => {
      // The server is also the browser's proxy, so that nothing leaves loopback.
      if (!request.url.startsWith('/')) return response.writeHead(403).end();
      if (request.url === '/reporting/')
        return response.writeHead(200, { 'content-type': 'text/html', ...headers }).end(page(path));
      if (request.url !== '/reporting/outcome') return handler(request, response);
      report(await json(request));
      response.end();
    });

    const browser = await launch(new URL('/reporting/', server.url), timeout);
    const exited = once(browser, 'exit').then(() => ({ error: 'it ended, or ran out of time, with no result' }));
    try {
      const { result, error } = await Promise.race([reported, exited]);
      if (error) throw new Error(`in ${name}: ${error}`);
      return result;
    } finally {
      browser.kill();
      await exited;
      server.close();
    }
  };
