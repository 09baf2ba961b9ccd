// Between a file's bytes, its content, and the text that is edited. Each step can be undone exactly.

const BOM = "\ufeff";

/** The agent's limit for a file that is edited. */
export const TEXT_BYTES = 1 << 20;

/** @typedef {{hasBom: boolean, hasCrlf: boolean}} Format */

/** @type {(bytes: ArrayBuffer) => {content: string} | {problem: "fileBinary" | "fileNotUtf8"}} */
export function decode(bytes) {
  if (new Uint8Array(bytes).includes(0)) return { problem: "fileBinary" };
  try {
    return { content: new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes) };
  } catch {
    return { problem: "fileNotUtf8" };
  }
}

/**
 * Where line endings are mixed, each carriage return stays in the text, and is shown there.
 * @type {(content: string) => {text: string, format: Format}}
 */
export function toText(content) {
  const format = { hasBom: content.startsWith(BOM), hasCrlf: content.includes("\r\n") && !/(?<!\r)\n/.test(content) };
  const text = format.hasBom ? content.slice(1) : content;
  return { text: format.hasCrlf ? text.replaceAll("\r\n", "\n") : text, format };
}

/** @type {(text: string, format: Format) => string} */
export const toContent = (text, { hasBom, hasCrlf }) =>
  (hasBom ? BOM : "") + (hasCrlf ? text.replaceAll("\n", "\r\n") : text);

/** One change that leaves the start and the end alone, and so the cursor too. @param {string} before @param {string} after */
export function changeBetween(before, after) {
  const shorter = Math.min(before.length, after.length);
  let [from, kept] = [0, 0];
  while (from < shorter && before[from] === after[from]) from++;
  while (from + kept < shorter && before.at(-1 - kept) === after.at(-1 - kept)) kept++;
  return { from, to: before.length - kept, insert: after.slice(from, after.length - kept) };
}
