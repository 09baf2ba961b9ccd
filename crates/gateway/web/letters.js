// The letters of keyboard shortcuts.

/** The key's Latin letter, which an input method or another alphabet hides. @param {KeyboardEvent} event */
export const letterOf = ({ key, code }) =>
  (/^[ -~]$/.test(key) ? key : (/^Key(.)$/.exec(code)?.[1] ?? "")).toLowerCase();

/** What a terminal sends for Ctrl and this letter. @param {string} letter */
export const controlOf = (letter) => String.fromCharCode(letter.charCodeAt(0) & 0x1f);
