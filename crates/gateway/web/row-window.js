// A table body that holds only the rows near the screen. Gaps of the same height stand in for the others.

import { h } from "./dom.js";

/** Up to this many rows are all in the page, where the browser's own search and printing find them. */
export const ALL_ROWS = 50;
/** How far beyond the screen rows are drawn, so that scrolling finds them ready. */
const MARGIN_PX = 200;
/** For a row that has not been seen yet. */
const USUAL_HEIGHT_PX = 48;

/** @template Item */
export class RowWindow {
  /** @type {Item[]} */
  #items = [];
  /** The rows that are in the page, by key. @type {Map<string, HTMLElement>} */
  #rows = new Map();
  /** @type {Map<string, number>} */
  #heights = new Map();
  /** By the row that each comes before. The last gap is under the body itself. @type {WeakMap<Element, HTMLElement>} */
  #gaps = new WeakMap();
  /** The key of the row that had the focus last. A dialog that it opened gives the focus back to it. */
  #focused = "";
  #focusedIndex = 0;
  /** The row under a pressed pointer. Drawing it again would lose the click. @type {Element | null} */
  #pressed = null;
  #sheet;
  #body;
  #keyOf;
  #drawRow;

  /**
   * @param {HTMLElement} sheet What the table scrolls in.
   * @param {HTMLElement} body
   * @param {(item: Item) => string} keyOf
   * @param {(row: HTMLElement, item: Item) => void} drawRow Is called often, and must leave an unchanged row alone.
   */
  constructor(sheet, body, keyOf, drawRow) {
    this.#sheet = sheet;
    this.#body = body;
    this.#keyOf = keyOf;
    this.#drawRow = drawRow;
    // A wide screen scrolls the sheet, and a phone the whole page. Capturing hears of both.
    addEventListener("scroll", () => this.#draw(), { capture: true, passive: true });
    addEventListener("resize", () => this.#draw());
    body.addEventListener("pointerdown", ({ button, target }) => {
      this.#pressed = button === 0 && target instanceof Element ? target.closest("tr") : null;
    });
    const release = () => {
      if (!this.#pressed) return;
      this.#pressed = null;
      // After the click, which follows at once.
      setTimeout(() => this.#draw());
    };
    for (const event of ["pointerup", "pointercancel"]) addEventListener(event, release);
    addEventListener("focusin", () => {
      if (document.activeElement?.closest("dialog")) return;
      const [key] = [...this.#rows].find(([, row]) => row.contains(document.activeElement)) ?? [""];
      if (key === this.#focused) return;
      this.#focused = key;
      // Not at once, since a draw that is under way may be what moved the focus.
      queueMicrotask(() => this.#draw());
    });
  }

  /** @param {Item[]} items */
  show(items) {
    this.#items = items;
    this.#draw();
  }

  /** Gives the focus to a row, or if that has gone, to the one in its place. `control` is a button's `data-key`. @param {string} key */
  focus(key, control = "") {
    const row = this.#rows.get(key) ?? this.#rows.get(this.#focused);
    const wanted = row?.querySelector(`button[data-key="${control}"]`);
    (wanted instanceof HTMLElement ? wanted : (row?.querySelector("button") ?? this.#sheet)).focus();
  }

  #draw() {
    if (!this.#body.isConnected) return;
    for (const [key, row] of this.#rows) this.#heights.set(key, row.getBoundingClientRect().height);
    const keys = this.#items.map(this.#keyOf);
    const heights = keys.map((key) => this.#heights.get(key) ?? USUAL_HEIGHT_PX);
    const total = heights.reduce((sum, height) => sum + height, 0);
    const screenTop = Math.max(this.#sheet.getBoundingClientRect().top, 0);
    const screen = innerHeight - screenTop;
    // A list that has just shrunk is still scrolled beyond its end.
    const top = Math.min(screenTop - this.#body.getBoundingClientRect().top, total - screen);
    const hadFocus = this.#body.contains(document.activeElement);
    if (this.#focused && !keys.includes(this.#focused)) this.#focused = keys[this.#focusedIndex] ?? keys.at(-1) ?? "";
    const [held, focus] = [this.#selected(), keys.indexOf(this.#focused)];
    this.#focusedIndex = focus;

    const rows = new Map();
    const children = [];
    let [y, gap] = [0, 0];
    for (const [index, key] of keys.entries()) {
      const isNear = y + heights[index] > top - MARGIN_PX && y < top + screen + MARGIN_PX;
      // The rows beside the focus stay too, so that Tab never skips any.
      const isInUse = held.has(key) || (focus >= 0 && Math.abs(index - focus) <= 1);
      y += heights[index];
      if (keys.length > ALL_ROWS && !isNear && !isInUse) {
        gap += heights[index];
        continue;
      }
      const row = this.#rows.get(key) ?? h("tr");
      // The header is the first row.
      if (row.ariaRowIndex !== String(index + 2)) row.setAttribute("aria-rowindex", String(index + 2));
      if (row !== this.#pressed) this.#drawRow(row, this.#items[index]);
      if (gap > 0) children.push(this.#gap(row, gap));
      children.push(row);
      rows.set(key, row);
      gap = 0;
    }
    if (gap > 0) children.push(this.#gap(this.#body, gap));
    this.#rows = rows;
    arrange(this.#body, children);
    if (hadFocus && !this.#body.contains(document.activeElement)) this.focus(this.#focused);
  }

  /** The keys of the rows in which text is selected. */
  #selected() {
    const selection = getSelection();
    if (!selection || selection.isCollapsed || !this.#body.contains(selection.anchorNode)) return new Set();
    return new Set([...this.#rows].filter(([, row]) => selection.containsNode(row, true)).map(([key]) => key));
  }

  /** @type {(owner: Element, height: number) => HTMLElement} */
  #gap(owner, height) {
    const gap = this.#gaps.get(owner) ?? h("tr", { class: "gap", "aria-hidden": "true" }, h("td"));
    this.#gaps.set(owner, gap);
    gap.style.height = `${height}px`;
    return gap;
  }
}

/** Moves nothing that is in place already, as a move loses the selection. @type {(parent: Element, children: Element[]) => void} */
function arrange(parent, children) {
  const [wanted, focused] = [new Set(children), document.activeElement];
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = child.nextElementSibling;
    else parent.insertBefore(child, next);
  }
  const wasMoved = focused !== document.activeElement && parent.contains(focused);
  if (wasMoved && focused instanceof HTMLElement) focused.focus({ preventScroll: true });
}
