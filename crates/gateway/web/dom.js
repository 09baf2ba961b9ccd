// Building elements. Strings always become text nodes, never markup.

/** @typedef {Node | string | null | undefined | false} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | boolean | undefined | ((event: Event) => unknown)>} attributes A function listens.
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value) element.setAttribute(name, value === true ? "" : value);
  }
  fill(element, ...children);
  return element;
}

/** @type {(parent: Element, ...children: Child[]) => void} */
export function fill(parent, ...children) {
  parent.replaceChildren(...children.flatMap((child) => child || []));
}

/** @param {string} id */
export function $(id) {
  const element = document.getElementById(id);
  if (!element) throw new Error(`the page has no #${id}`);
  return element;
}

/** @type {WeakMap<Element, string>} */
const drawn = new WeakMap();

/**
 * Fills `parent` only when `facts` have changed, so that a selection or a screen reader is not disturbed.
 * The focus moves to the new element with the same `data-key`. Gives whether it drew.
 * @type {(parent: Element, facts: unknown, draw: () => Child[]) => boolean}
 */
export function redraw(parent, facts, draw) {
  const signature = JSON.stringify([document.documentElement.lang, facts]);
  if (drawn.get(parent) === signature) return false;
  drawn.set(parent, signature);
  const key = parent.contains(document.activeElement) && document.activeElement?.getAttribute("data-key");
  fill(parent, ...draw());
  const successor = key && parent.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (successor instanceof HTMLElement) successor.focus({ preventScroll: true });
  return true;
}

const ICONS = {
  alert: "M12 9v4m0 4h.01M10.3 4.2 2.6 17.5a2 2 0 0 0 1.7 3h15.4a2 2 0 0 0 1.7-3L13.7 4.2a2 2 0 0 0-3.4 0",
  back: "M19 12H5m6-6-6 6 6 6",
  book: "M12 7v13m0-13c-1.5-2-5-2.5-9-2v13c4-.5 7.5 0 9 2 1.5-2 5-2.5 9-2V5c-4-.5-7.5 0-9 2",
  bulb: "M9.5 21h5M9 17.5h6c0-3.5 3-4.5 3-8.5A6 6 0 0 0 6 9c0 4 3 5 3 8.5",
  check: "m5 12.5 4.5 4.5L19 7.5",
  chevron: "m9 6 6 6-6 6",
  clock: "M12 7v5l3 2m6-2a9 9 0 1 1-18 0 9 9 0 0 1 18 0",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  cross: "M6 6l12 12M18 6 6 18",
  dash: "M7 12h10",
  download: "M12 4v11m-5-5 5 5 5-5M5 20h14",
  enter: "M14 4h6v16h-6M3 12h11m-4-4 4 4-4 4",
  flag: "M6 21V4h12l-3 4.5 3 4.5H6",
  image: "M4 5h16v14H4zm0 11 5-5 4 4 2-2 5 5M15 9h.01",
  lock: "M5 11h14v10H5zm3 0V7a4 4 0 0 1 8 0v4",
  moon: "M20 14.5A8.5 8.5 0 1 1 9.5 4 7 7 0 0 0 20 14.5",
  next: "M5 12h14m-6-6 6 6-6 6",
  pause: "M9 6v12m6-12v12",
  play: "M7 5v14l12-7z",
  plus: "M12 5v14m-7-7h14",
  prompt: "m5 7 5 5-5 5m8 1h6",
  reset: "M4 4v5h5M4.5 9A8 8 0 1 1 4 13",
  speaker: "M4 9v6h4l5 4V5L8 9zm13 0a4.5 4.5 0 0 1 0 6m2.5-9a8.5 8.5 0 0 1 0 12",
  stop: "M12 3v9m5.7-5.7a8 8 0 1 1-11.4 0",
  sun: "M16 12a4 4 0 1 1-8 0 4 4 0 0 1 8 0m-4-10v2m0 16v2M2 12h2m16 0h2M5 5l1.4 1.4m11.2 11.2L19 19M5 19l1.4-1.4M17.6 6.4 19 5",
};

/** @typedef {keyof typeof ICONS} Icon */

/** @param {Icon} name */
export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", ICONS[name]);
  svg.append(path);
  return svg;
}

export const spinner = () => h("span", { class: "spinner" });

/** Text for screen readers alone. @param {string} text */
export const spoken = (text) => h("span", { class: "spoken" }, text);

/** Local storage, which a browser may refuse to a page in a frame. */
export const memory = {
  /** @param {string} key */
  get(key) {
    try {
      return localStorage.getItem(`labyard.${key}`);
    } catch {
      return null;
    }
  },
  /** @type {(key: string, value: string) => void} */
  set(key, value) {
    try {
      localStorage.setItem(`labyard.${key}`, value);
    } catch {
      // The choice then lasts until a reload.
    }
  },
};
