// Runs in Firefox and WebKit, with no driver. It uses the page in a frame the size of a phone, and reports what it saw.
const frame = Object.assign(document.createElement('iframe'), { width: 390, height: 720 });
const errors = [];

const all = (selector) => [...frame.contentDocument.querySelectorAll(selector)];
const one = (selector) => all(selector)[0];
const texts = (selector) => all(selector).map((node) => node.textContent);
const picks = () => texts('#picks button');

async function until(condition) {
  for (const deadline = Date.now() + 30_000; !condition(); await new Promise(requestAnimationFrame)) {
    if (Date.now() > deadline) throw new Error(`never true: ${condition}`);
  }
}

async function open(query) {
  frame.remove();
  frame.src = `/films/index.html${query}`;
  document.body.append(frame);
  await new Promise((resolve) => frame.addEventListener('load', resolve, { once: true }));
  frame.contentWindow.addEventListener('error', ({ message }) => errors.push(message));
  frame.contentWindow.addEventListener('unhandledrejection', ({ reason }) => errors.push(`${reason}`));
  await until(() => one('#results li'));
}

function isInView(node) {
  const { left, right, top, bottom } = node.getBoundingClientRect();
  const corners = [frame.contentDocument.elementFromPoint(left + 9, top + 3)];
  corners.push(frame.contentDocument.elementFromPoint(right - 9, bottom - 3));
  // WebKit lays a list's scrollbar over its items, and a point on that hits the list.
  return corners.every((corner) => node.contains(corner) || corner === node.parentNode);
}

/** Each click goes to whatever is by then under the pointer. */
function doubleClick(node) {
  node.scrollIntoView({ block: 'nearest', behavior: 'instant' });
  const { left, top } = node.getBoundingClientRect();
  // An event's time is that of its making, so both are made first.
  const clicks = [1, 2].map((detail) => new MouseEvent('click', { detail, bubbles: true, cancelable: true }));
  for (const click of clicks) frame.contentDocument.elementFromPoint(left + 12, top + 12).dispatchEvent(click);
}

function type(text) {
  one('#search').value = text;
  one('#search').dispatchEvent(new Event('input'));
}

export default async function visit() {
  const seen = { errors };
  await open('?picks=1&genre=Western');
  seen.inFirstView = [one('#results li'), one('#genres :checked').parentNode].map(isInView);
  one('#genres input').click();
  seen.titles = texts('#results .title');

  type('harry potter');
  one('#search').dispatchEvent(new KeyboardEvent('keydown', { key: 'ArrowUp' }));
  seen.lastMatch = [one('[aria-selected=true]').id, isInView(one('[aria-selected=true]'))];
  type('forest gump');
  doubleClick(one('[role=option]'));
  seen.afterMatch = [picks(), one('#toast').textContent];
  doubleClick(one('#picks button'));
  seen.afterRemoval = picks();
  frame.contentWindow.history.back();
  await until(() => picks().length !== seen.afterRemoval.length);
  seen.afterBack = picks();

  one('#bits [value="2"]').click();
  await until(() => frame.contentWindow.location.search.includes('bits=2') && one('#recall-kept').textContent !== '–');
  seen.figures = texts('#table-size, #recall-kept');

  await open('#speed');
  await until(() => isInView(one('#speed-heading')));
  seen.speedIsAtTop = Math.abs(one('#speed').getBoundingClientRect().top) < 20;
  return seen;
}
