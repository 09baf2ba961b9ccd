// The keys that a tablet's on-screen keyboard lacks.

import { $, fill, h } from "./dom.js";
import { controlOf } from "./letters.js";

const KEYS = { Esc: "\x1b", Tab: "\t", "←": "\x1b[D", "↓": "\x1b[B", "↑": "\x1b[A", "→": "\x1b[C" };

const control = h("button", { "aria-pressed": "false" }, "Ctrl");

/** @param {() => import("@xterm/xterm").Terminal | undefined} current */
export function openKeys(current) {
  control.onclick = () => {
    control.ariaPressed = String(control.ariaPressed !== "true");
    current()?.focus();
  };
  const press = (/** @type {string} */ keys) => {
    const terminal = current();
    terminal?.input(terminal.modes.applicationCursorKeysMode ? keys.replace("[", "O") : keys);
  };
  const buttons = Object.entries(KEYS).map(([name, keys]) => h("button", { click: () => press(keys) }, name));
  fill($("keys"), control, ...buttons);
  // Taking the focus would put the on-screen keyboard away.
  $("keys").onmousedown = (event) => event.preventDefault();
}

/** What was typed, with Ctrl applied to it if that button is down. @param {string} text */
export function withControl(text) {
  if (control.ariaPressed !== "true") return text;
  // An input method may give the letter at full width.
  const letter = text.normalize("NFKC");
  if (!/^[@-~]$/.test(letter)) return text;
  control.ariaPressed = "false";
  return controlOf(letter);
}
