// The list from which a teacher picks the lab of a new activity.

import { h, icon } from "./dom.js";
import { t } from "./language.js";

/** @typedef {{name: string, title: string, description: string | null, steps: number, points: number}} Offer */

/** A shorter list is taken in at a glance. */
const SEARCH_FROM = 7;

/** `choose` is given no lab if the teacher cancels. @type {(labs: Offer[], choose: (lab?: string) => unknown, preferences: Element) => HTMLElement} */
export function picker(labs, choose, preferences) {
  const rows = labs.map(({ name, title, description, steps, points }) => {
    const facts = [name, t("ltiSteps", { steps }), points > 0 ? t("pointsShort", { points }) : t("ltiUngraded")];
    const about = h(
      "span",
      {},
      h("strong", { dir: "auto" }, title),
      description && h("span", { dir: "auto" }, description),
      h("small", {}, facts.join(" · ")),
    );
    return h("li", {}, h("button", { "data-lab": name, click: () => choose(name) }, about, icon("chevron")));
  });
  const none = h("p", { role: "status" }, labs.length === 0 && t("ltiNoLabs"));
  const input = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    for (const [index, { name, title, description }] of labs.entries()) {
      const text = `${name} ${title} ${description ?? ""}`.toLowerCase();
      rows[index].hidden = !words.every((word) => text.includes(word));
    }
    none.textContent = rows.every((row) => row.hidden) ? t("ltiNoMatch") : "";
  };
  const search = h("input", { type: "search", "aria-label": t("ltiSearch"), placeholder: t("ltiSearch"), input });
  return h(
    "main",
    { class: "picker" },
    h("header", {}, h("h1", { tabindex: "-1" }, t("ltiPick")), preferences),
    h("p", {}, t("ltiPickText")),
    labs.length >= SEARCH_FROM && search,
    labs.length > 0 && h("ul", {}, ...rows),
    none,
    h("footer", {}, h("button", { click: () => choose() }, t("cancel"))),
  );
}
