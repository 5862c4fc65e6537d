// The progress bar and the failure notice, of which at most one shows, and the toast.
import { size } from '../format.js';
import { byId } from './dom.js';

/**
 * @param {number} bits
 * @param {number} [loaded]
 * @param {number} [total] unknown until the file's header has come
 */
export function showProgress(bits, loaded = 0, total = 0) {
  clearStatus();
  byId('progress-bar').setAttribute('value', `${total && loaded / total}`);
  byId('progress-text').textContent =
    `Loading the ${bits}-bit table${total ? `: ${size(loaded)} of ${size(total)}` : '…'}`;
  byId('progress').hidden = false;
}

/**
 * @param {string} title
 * @param {string} detail
 * @param {() => void} [retry]
 */
export function showFailure(title, detail, retry) {
  clearStatus();
  byId('failure-title').textContent = title;
  byId('failure-detail').textContent = detail;
  byId('retry').hidden = !retry;
  byId('retry').onclick = retry ?? null;
  byId('failure').hidden = false;
  byId('failure').scrollIntoView({ block: 'nearest' });
}

export function clearStatus() {
  byId('progress').hidden = true;
  byId('failure').hidden = true;
}

const TOAST_MS = 3000;

/** @type {ReturnType<typeof setTimeout> | undefined} */
let toastTimer;

/**
 * Says for a moment what happened, since the picks may be scrolled out of view.
 * @param {string} text empty to hide it
 */
export function showToast(text) {
  clearTimeout(toastTimer);
  byId('toast').textContent = text;
  if (text) toastTimer = setTimeout(() => showToast(''), TOAST_MS);
}
