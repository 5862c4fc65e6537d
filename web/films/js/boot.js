// A classic script, so that it still runs, and can say what is wrong, where modules do not load.
const SCRIPT_SECONDS = 30;

/** @param {string} detail */
function showBootFailure(detail) {
  const retry = /** @type {HTMLElement} */ (document.querySelector('#retry'));
  retry.onclick = () => location.reload();
  retry.hidden = location.protocol === 'file:';
  document.querySelector('#failure-detail')?.replaceChildren(detail);
  document.querySelector('#progress')?.setAttribute('hidden', '');
  document.querySelector('#failure')?.removeAttribute('hidden');
}

// If the scripts come after all, the page starts and clears the notice.
const patience = setTimeout(
  () => showBootFailure(`Its scripts did not come in ${SCRIPT_SECONDS} seconds.`),
  1000 * SCRIPT_SECONDS,
);
import('./app.js')
  .catch((error) => {
    const advice = 'Browsers do not run modules from a file. Serve this folder over HTTP, as `make demo` does.';
    showBootFailure(location.protocol === 'file:' ? advice : error.message);
  })
  .finally(() => clearTimeout(patience));
