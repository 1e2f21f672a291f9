// Building the page. Text only ever becomes a text node.

/** @typedef {Node | string | false | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {Child[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flatMap((child) => child || []));
  return made;
}

/** @param {string} selector */
export function find(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/** @param {string} state */
export function badge(state) {
  return element("span", { className: `badge ${state}` }, state.replace("_", " "));
}

/** @type {WeakMap<Node, string>} */
const drawnFrom = new WeakMap();

/**
 * Draws a part again only if its data has changed, and keeps the keyboard's place in it.
 * @param {HTMLElement} part
 * @param {unknown} data
 * @param {() => Child[]} draw
 */
export function update(part, data, draw) {
  if (drawnFrom.get(part) === JSON.stringify(data)) return;
  drawnFrom.set(part, JSON.stringify(data));
  const focused = part.contains(document.activeElement) && document.activeElement?.id;
  part.replaceChildren(...draw().flatMap((child) => child || []));
  if (focused) document.getElementById(focused)?.focus();
}

/**
 * Runs what a person has asked for, and tells them if it fails.
 * @param {() => Promise<unknown>} action
 */
export async function attempt(action) {
  find("#notice").replaceChildren();
  try {
    await action();
  } catch (error) {
    const dismiss = element("button", { onclick: () => find("#notice").replaceChildren() }, "Dismiss");
    find("#notice").replaceChildren(element("p", {}, /** @type {Error} */ (error).message), dismiss);
  }
}
