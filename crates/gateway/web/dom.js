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
  down: "m6 9 6 6 6-6",
  download: "M12 4v11m-5-5 5 5 5-5M5 20h14",
  enter: "M14 4h6v16h-6M3 12h11m-4-4 4 4-4 4",
  eye: "M2 12s3.6-7 10-7 10 7 10 7-3.6 7-10 7S2 12 2 12m13 0a3 3 0 1 1-6 0 3 3 0 0 1 6 0",
  file: "M6 3h8l5 5v13H6zm8 0v5h5",
  flag: "M6 21V4h12l-3 4.5 3 4.5H6",
  folder: "M3 5h6l2 3h10v11H3z",
  globe: "M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0M3 12h18m-9-9c-4.5 5-4.5 13 0 18 4.5-5 4.5-13 0-18",
  image: "M4 5h16v14H4zm0 11 5-5 4 4 2-2 5 5M15 9h.01",
  lock: "M5 11h14v10H5zm3 0V7a4 4 0 0 1 8 0v4",
  maximise: "M14 4h6v6M10 20H4v-6M20 4l-6 6M4 20l6-6",
  moon: "M20 14.5A8.5 8.5 0 1 1 9.5 4 7 7 0 0 0 20 14.5",
  newFile: "M5 3h9l5 5v13H5zm7 7v7m-3.5-3.5h7",
  newFolder: "M2 4h7l2 3h11v13H2zm10 6.5v6m-3-3h6",
  next: "M5 12h14m-6-6 6 6-6 6",
  pause: "M9 6v12m6-12v12",
  pencil: "m4 20 1-5L16 4l4 4L9 19zm9.5-13.5 4 4",
  play: "M7 5v14l12-7z",
  plus: "M12 5v14m-7-7h14",
  prompt: "m5 7 5 5-5 5m8 1h6",
  reload: "M20 4v5h-5m4.5 0A8 8 0 1 0 20 13",
  reset: "M4 4v5h5M4.5 9A8 8 0 1 1 4 13",
  search: "M18 11a7 7 0 1 1-14 0 7 7 0 0 1 14 0m-2 5 4.5 4.5",
  sidebar: "M3 5h18v14H3zm6 0v14",
  speaker: "M4 9v6h4l5 4V5L8 9zm13 0a4.5 4.5 0 0 1 0 6m2.5-9a8.5 8.5 0 0 1 0 12",
  split: "M4 4h16v16H4zm0 10h16",
  send: "M21 3 10 14M21 3l-7 18-4-7-7-4z",
  stop: "M12 3v9m5.7-5.7a8 8 0 1 1-11.4 0",
  sun: "M16 12a4 4 0 1 1-8 0 4 4 0 0 1 8 0m-4-10v2m0 16v2M2 12h2m16 0h2M5 5l1.4 1.4m11.2 11.2L19 19M5 19l1.4-1.4M17.6 6.4 19 5",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 14h10l1-14m-8 4v6m4-6v6",
  up: "m6 15 6-6 6 6",
  upload: "M12 15V4M7 9l5-5 5 5M5 20h14",
  window: "M14 4h6v6m0-6-9 9m7 1v6H4V6h6",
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
