// The sign that an instructor is in one of the learner's terminals. It stays for as long as they do.

import { $, h, icon, redraw } from "./dom.js";
import { t } from "./language.js";

/** @param {Helper[]} helpers Each has its terminal by the name that the page gives it. */
export function drawHelpers(helpers) {
  const lines = helpers.map(({ name, terminal, watching }) =>
    t(watching ? "helperWatching" : "helperJoined", { name, terminal }),
  );
  $("helpers").classList.toggle(
    "joined",
    helpers.some(({ watching }) => !watching),
  );
  // One instructor may have two pages open.
  const text = [...new Set(lines)].join(" ");
  redraw($("helpers"), text, () => (text ? [icon("eye"), h("span", {}, text)] : []));
}
