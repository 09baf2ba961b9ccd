// Paths in the guest. The editor's are always absolute, with no `.`, `..` or slash at the end.

export const HOME = "/root";

/** @param {string} path */
export const nameOf = (path) => path.slice(path.lastIndexOf("/") + 1);

/** @param {string} path */
export const folderOf = (path) => path.slice(0, path.lastIndexOf("/")) || "/";

/** @type {(folder: string, name: string) => string} */
export const join = (folder, name) => `${folder === "/" ? "" : folder}/${name}`;

/** @type {(path: string, folder: string) => boolean} */
export const isWithin = (path, folder) => path === folder || path.startsWith(join(folder, ""));

/** Where `path` is once `from` has become `to`. @type {(path: string, from: string, to: string) => string} */
export const moved = (path, from, to) => (isWithin(path, from) ? to + path.slice(from.length) : path);

/** What somebody who is in `folder` means by `typed`. @type {(typed: string, folder: string) => string} */
export function resolve(typed, folder) {
  const expanded = typed.replace(/^~(?=\/|$)/, HOME);
  /** @type {string[]} */
  const names = [];
  for (const name of (expanded.startsWith("/") ? expanded : join(folder, expanded)).split("/")) {
    if (name === "..") names.pop();
    else if (name && name !== ".") names.push(name);
  }
  return `/${names.join("/")}`;
}

/** Gives a symbol for each character that would not be seen, or would reorder the rest. @param {string} text */
export const visible = (text) =>
  text.replace(/[\p{Cc}\p{Bidi_Control}]/gu, (found) =>
    found < " " ? String.fromCharCode(0x2400 + found.charCodeAt(0)) : "\ufffd",
  );
