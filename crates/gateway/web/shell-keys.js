// Which keys go to the shell, and which to the page or the browser.

import { notify } from "./frame.js";
import { t } from "./language.js";
import { controlOf, letterOf } from "./letters.js";

/** What a browser reports for every key while an input method is on. */
const INPUT_METHOD = 229;
/** With Ctrl, a browser keeps these for its tabs and windows. */
const RESERVED = ["w", "t", "n"];
const isApple = /Mac|iPad/.test(navigator.userAgent);

/**
 * Gives whether the key is not for xterm.js to handle.
 * @type {(event: KeyboardEvent, terminal: import("@xterm/xterm").Terminal, find: () => void) => boolean}
 */
export function interceptKey(event, terminal, find) {
  const { key, ctrlKey, altKey, shiftKey, metaKey } = event;
  const letter = letterOf(event);
  const act = (/** @type {() => unknown} */ action) => {
    event.preventDefault();
    if (event.type === "keydown") action();
    return true;
  };
  const typeControl = () => terminal.input(controlOf(letter));

  if (key === "F6") return true;
  if (letter === "f" && ((ctrlKey && shiftKey) || (metaKey && isApple))) return act(find);
  if (!ctrlKey) return false;
  // Not by the letter, since Ctrl+Alt is AltGr on Windows, and then types another character.
  if (altKey) return !isApple && RESERVED.includes(key) && act(typeControl);
  // Linux terminals copy with Ctrl+Shift+C, for which a browser would open its developer tools.
  if (letter === "c" && shiftKey) return act(() => document.execCommand("copy"));
  if (letter === "c" && terminal.hasSelection()) {
    // Once copied, the selection goes, so that the next Ctrl+C interrupts.
    setTimeout(() => terminal.clearSelection());
    return true;
  }
  if (key === "Enter" || (letter === "v" && !isApple)) return true;
  // While text is being composed, the other letters are the input method's own commands.
  const isHidden = event.keyCode === INPUT_METHOD && /^[a-z]$/.test(letter) && (letter === "c" || !event.isComposing);
  return isHidden && act(typeControl);
}

/**
 * Has the browser ask before Ctrl+W, which no page can intercept, closes the tab, or while `hasUnsent`.
 * @type {(terminal: import("@xterm/xterm").Terminal, hasUnsent: () => boolean, signal: AbortSignal) => void}
 */
export function guardLeaving(terminal, hasUnsent, signal) {
  let isControlDown = false;
  const note = (/** @type {Event} */ event) => {
    isControlDown = event instanceof KeyboardEvent && event.ctrlKey;
  };
  for (const type of ["keydown", "keyup", "blur"]) terminal.textarea?.addEventListener(type, note, true);
  const ask = (/** @type {Event} */ event) => {
    const isFullScreen = terminal.buffer.active.type === "alternate" && document.activeElement === terminal.textarea;
    if (isControlDown || isFullScreen || hasUnsent()) event.preventDefault();
    if (isControlDown && !isApple) notify(t("reservedKey"), true);
  };
  addEventListener("beforeunload", ask, { signal });
}
