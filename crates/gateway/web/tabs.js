// A row of tabs, for a pointer or the keyboard.

import { h, icon, redraw } from "./dom.js";
import { t } from "./language.js";

/**
 * @typedef {object} Tab
 * @property {string} id The tab is `#tab-ID`, and its panel `#panel-ID`.
 * @property {import("./dom.js").Icon} icon
 * @property {string} label
 * @property {string} [shortLabel] Shown in its place, while the row is crowded.
 * @property {boolean} isSelected
 * @property {boolean} isMarked
 * @property {() => void} select
 * @property {() => void} focus Moves the focus into its panel.
 * @property {(() => void) | undefined} close
 */

/** On a touch screen the focus would bring up a keyboard, which hides half of the page. */
export const hasMouse = () => matchMedia("(pointer: fine)").matches;

/** @type {(element: HTMLElement, id: string) => void} */
export function makePanel(element, id) {
  element.id = `panel-${id}`;
  element.setAttribute("role", "tabpanel");
  element.setAttribute("aria-labelledby", `tab-${id}`);
}

/** @type {(list: HTMLElement, tabs: Tab[]) => void} */
export function drawTabs(list, tabs) {
  const entry = tabs.find(({ isSelected }) => isSelected) ?? tabs[0];
  list.hidden = tabs.length === 0;
  if (!redraw(list, tabs, () => tabs.map((tab) => drawTab(tab, tab === entry)))) return;
  list.querySelector("[aria-selected=true]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  list.onkeydown = (event) => {
    const index = [...list.children].indexOf(/** @type {Element} */ (event.target));
    const next = { ArrowLeft: index - 1, ArrowRight: (index + 1) % tabs.length, Home: 0, End: -1 }[event.key];
    if (event.key === "Delete") tabs[index]?.close?.();
    if (next === undefined) return;
    event.preventDefault();
    tabs.at(next)?.select();
    document.getElementById(`tab-${tabs.at(next)?.id}`)?.focus();
  };
}

/** @type {(tab: Tab, isEntry: boolean) => HTMLElement} */
function drawTab(tab, isEntry) {
  const { id, label, shortLabel, close } = tab;
  // A tab may hold no button, so the cross is for pointers and the keyboard has Delete.
  const cross = close && h("span", { class: "close", title: t("closeTab"), "aria-hidden": "true" }, icon("cross"));
  const click = (/** @type {Event} */ { target }) => {
    if (close && target instanceof Node && cross?.contains(target)) return close();
    tab.select();
    if (hasMouse()) tab.focus();
  };
  const attributes = {
    id: `tab-${id}`,
    role: "tab",
    class: tab.isMarked && "marked",
    tabindex: isEntry ? "0" : "-1",
    "data-key": id,
    "aria-label": shortLabel && label,
    "aria-selected": String(tab.isSelected),
    "aria-controls": `panel-${id}`,
    "aria-keyshortcuts": close && "Delete",
  };
  return h(
    "button",
    { ...attributes, click },
    icon(tab.icon),
    h("span", { class: "label" }, shortLabel ?? label),
    cross,
  );
}
