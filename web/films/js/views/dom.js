// Helpers for elements, focus, presses and scrolling. They know nothing of films.

/** The clicks of a double click are closer than this, and separate taps are further apart. */
const DOUBLE_CLICK_MS = 300;

/**
 * A new element. Strings among the children become text, never markup.
 * @param {string} tag
 * @param {Record<string, string>} attributes
 * @param {...(Node | string)} children
 */
export function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Replaces a list's items. If the keyboard's focus was on one, it moves to the item now in that place.
 * @param {HTMLElement} list
 * @param {HTMLElement[]} items
 * @param {HTMLElement | null} fallback takes the focus if no item is left
 */
export function replaceItems(list, items, fallback) {
  const place = [...list.children].findIndex((item) => item.contains(document.activeElement));
  list.replaceChildren(...items);
  if (place < 0) return;
  const item = items[place] ?? items.at(-1);
  (item?.querySelector('button') ?? fallback)?.focus({ preventScroll: true });
}

/**
 * Fills a group with radio buttons, and returns the function that checks one.
 * @template {string | number} T
 * @param {HTMLElement} group
 * @param {(readonly [value: T, label: string])[]} options
 * @param {(value: T, byKeyboard: boolean) => void} onChoose
 * @returns {(value: T) => void}
 */
export function radios(group, options, onChoose) {
  const labels = options.map(([value, label]) => {
    const input = element('input', { type: 'radio', name: group.id, value: `${value}` });
    // Unlike `change`, this comes for the checked button too. An arrow key makes a click whose count, `detail`, is 0.
    input.addEventListener('click', ({ detail }) => onChoose(value, detail === 0));
    return element('label', {}, input, element('span', {}, label));
  });
  group.replaceChildren(...labels);
  return (value) => {
    for (const input of group.querySelectorAll('input')) input.checked = input.value === `${value}`;
    const label = labels[options.findIndex(([option]) => option === value)];
    revealInRow(group, label);
  };
}

/**
 * Unlike `scrollIntoView`, this never moves the page.
 * @param {HTMLElement} row which may scroll sideways
 * @param {HTMLElement} item
 */
function revealInRow(row, item) {
  const [outer, inner] = [row.getBoundingClientRect(), item.getBoundingClientRect()];
  if (inner.left >= outer.left && inner.right <= outer.right) return;
  row.scrollLeft += (inner.left + inner.right - outer.left - outer.right) / 2;
}

/**
 * A press on a film replaces it with another. The rest of a double click, or a held Enter, would then land on
 * something that the visitor never chose.
 */
export function ignoreRepeatedPresses() {
  /** @type {Node | undefined} */
  let clicked;
  let clickedAt = 0;

  /** @param {Event} event */
  function ignore(event) {
    event.preventDefault();
    event.stopPropagation();
  }

  /** @param {MouseEvent} event */
  function onPress(event) {
    const isDoubleClick = event.detail > 1 && event.timeStamp - clickedAt < DOUBLE_CLICK_MS;
    if (isDoubleClick && clicked?.isConnected === false) ignore(event);
    else if (event.type === 'click') [clicked, clickedAt] = [/** @type {Node} */ (event.target), event.timeStamp];
  }

  addEventListener('mousedown', onPress, { capture: true });
  addEventListener('click', onPress, { capture: true });
  addEventListener('keydown', (event) => event.repeat && event.key === 'Enter' && ignore(event), { capture: true });
}

/**
 * The browser goes to a link's panel, such as #speed, before the films above it have come. This keeps the panel in
 * view as they push it down, until the visitor takes over.
 */
export function holdLinkedPanel() {
  const panel = document.getElementById(location.hash.slice(1));
  if (!panel) return;
  const observer = new ResizeObserver(() => {
    if (byId('failure').hidden) panel.scrollIntoView({ behavior: 'instant' });
  });
  observer.observe(document.body);
  for (const type of ['wheel', 'pointerdown', 'click', 'keydown', 'popstate']) {
    addEventListener(type, () => observer.disconnect(), { once: true, passive: true });
  }
}
