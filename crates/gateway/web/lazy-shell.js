// Fetches the terminal's code when the instructor first needs it, so that the grid does not pay for it.

import { $ } from "./dom.js";

const PATIENCE_MS = 60_000;

/** @type {Promise<typeof import("./shell.js").Shell> | undefined} */
let loading;

/** After a failure, the next call tries again. */
export function loadShell() {
  const timeout = () => new Promise((_, reject) => setTimeout(reject, PATIENCE_MS));
  loading ??= Promise.race([load(), timeout()]).catch((error) => {
    loading = undefined;
    throw error;
  });
  return loading;
}

/** The policy lets no script name another, but it may copy the page's own tags, which are pinned by their hashes. */
async function load() {
  const tags = [...document.importNode(/** @type {HTMLTemplateElement} */ ($("xterm")).content, true).children];
  const loaded = tags.map(
    (tag) =>
      new Promise((resolve, reject) => {
        tag.addEventListener("load", resolve);
        tag.addEventListener("error", reject);
      }),
  );
  document.head.append(...tags);
  await Promise.all(loaded);
  return (await import("./shell.js")).Shell;
}
