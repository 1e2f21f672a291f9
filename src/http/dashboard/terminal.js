// A session's live screen, and the keyboard for it.

import { pause, terminalSocket } from "./api.js";
import { element } from "./dom.js";

/**
 * @typedef {{text: string, width: number, colour?: string, ground?: string, style: string}} Stretch
 * @typedef {{size: {rows: number, cols: number}, rows: Record<string, Stretch[]>, cursor: [number, number] | null}} Frame
 */

const TOUCH_KEYS = ["Escape", "Tab", "C-c", "Up", "Down", "Left", "Right", "Enter"];

/** @param {string} colour */
const css = (colour) => (colour.startsWith("#") ? colour : `var(--ansi-${colour})`);

/** @param {Stretch} stretch */
function drawn({ text, width, colour, ground, style }) {
  const span = element("span", { className: style }, text);
  span.style.width = `${width}ch`;
  if (colour) span.style.setProperty("--ink", css(colour));
  if (ground) span.style.setProperty("--paper", css(ground));
  return span;
}

/**
 * The name of a key that types no text, unless it is the browser's.
 * @param {KeyboardEvent} event
 */
function nameOf(event) {
  const { key, ctrlKey, altKey, shiftKey } = event;
  const isClipboard = ctrlKey && (shiftKey || key === "v");
  if (event.isComposing || event.metaKey || isClipboard || event.getModifierState("AltGraph")) return undefined;
  const isNamed = /^(Arrow\w+|Enter|Tab|Escape|Backspace|Delete|Home|End|Page\w+|F\d+)$/.test(key);
  if (!isNamed && !(key.length === 1 && (ctrlKey || altKey))) return undefined;
  const isShifted = isNamed && shiftKey && key !== "Enter" && key !== "Backspace";
  return `${ctrlKey ? "C-" : ""}${altKey ? "M-" : ""}${isShifted ? "S-" : ""}${key.replace("Arrow", "")}`;
}

/**
 * It connects, and connects again, for as long as it is on the page.
 * @param {string} session
 */
export function terminal(session) {
  const rows = element("div", { className: "rows" });
  const keyboard = element("textarea", {
    ariaLabel: "Terminal input. Control ] leaves it.",
    autocapitalize: "off",
    spellcheck: false,
  });
  const screen = element("div", { className: "screen offline" }, element("div", { className: "grid" }, rows, keyboard));
  /** @type {WebSocket | undefined} */
  let socket;
  /** @param {object} input */
  const send = (input) => socket?.readyState === WebSocket.OPEN && socket.send(JSON.stringify(input));
  const sendTyped = () => {
    if (keyboard.value) send({ text: keyboard.value });
    keyboard.value = "";
  };

  screen.onclick = () => String(getSelection()) || keyboard.focus({ preventScroll: true });
  keyboard.onkeydown = (event) => {
    const key = nameOf(event);
    if (!key) return;
    event.preventDefault();
    if (key === "C-]") document.getElementById("close")?.focus();
    else send({ key });
  };
  keyboard.oninput = (event) => /** @type {InputEvent} */ (event).isComposing || sendTyped();
  keyboard.addEventListener("compositionend", sendTyped);
  keyboard.onpaste = (event) => {
    event.preventDefault();
    send({ paste: event.clipboardData?.getData("text") ?? "" });
  };

  /** @param {Frame} frame */
  const show = ({ size, rows: changed, cursor }) => {
    screen.classList.remove("offline");
    screen.style.setProperty("--cols", String(size.cols));
    while (rows.children.length < size.rows) rows.append(element("div"));
    while (rows.children.length > size.rows) rows.lastChild?.remove();
    for (const [number, row] of Object.entries(changed))
      rows.children[Number(number)]?.replaceChildren(...row.map(drawn));
    keyboard.classList.toggle("unseen", !cursor);
    if (cursor) Object.assign(keyboard.style, { top: `${cursor[0]}lh`, left: `${cursor[1]}ch` });
  };

  const leaving = new AbortController();
  (async () => {
    while (!leaving.signal.aborted) {
      const opened = (socket = terminalSocket(session));
      opened.onmessage = (message) => show(JSON.parse(message.data));
      await new Promise((resolve) => (opened.onclose = resolve));
      screen.classList.add("offline");
      await pause();
    }
  })();
  const keys = TOUCH_KEYS.map((key) => element("button", { onclick: () => send({ key }) }, key));
  const leave = () => {
    leaving.abort();
    socket?.close();
  };
  return { view: element("div", {}, screen, element("div", { className: "touch-keys" }, ...keys)), leave };
}
