// The right of the learner's page: the views, which are the editor and the previews, above the terminals.

import { $, memory } from "./dom.js";
import { watchKeyboard } from "./on-screen-keyboard.js";
import { openSplitter } from "./splitter.js";
import { drawTabs, hasMouse, makePanel } from "./tabs.js";

/**
 * @typedef {object} View
 * @property {string} id
 * @property {import("./dom.js").Icon} icon
 * @property {() => string} label
 * @property {HTMLElement} element
 * @property {() => void} focus
 * @property {() => boolean} [isMarked] Whether its tab has a dot.
 * @property {() => void} [onShow]
 * @property {() => void} [onHide]
 * @property {() => void} [onClose] Only a view that has this can be closed. It is to call `remove`.
 */

/**
 * What the terminals and the views hear of each other.
 * @typedef {object} Events
 * @property {{machine: string, ports: number[]}} ports Those that listen in the guest with this id.
 * @property {undefined} output
 * @property {undefined} layout A pane has been shown or hidden.
 * @property {{machine: string, port: number, path: string}} link A click on an address of a guest's own.
 */

/** @typedef {"terminal" | "view"} Pane */

export class Workbench {
  /** For buttons beside the views' tabs. */
  tools = $("view-tools");
  /** Set by the terminals. */
  focusTerminal = () => {};
  /** @type {Map<string, View>} */
  #views = new Map();
  #events = new EventTarget();
  /** The view that was chosen last. After a reload it may not have been added yet. */
  #chosen = "";
  /** @type {View | undefined} */
  #shown;
  /** The pane that has the whole workbench while it is not split. @type {Pane} */
  #front = "terminal";
  #isSplit = false;
  /** Once a view has been maximised, the tabs switch between whole panes. */
  #opensWhole = false;
  #hasKeyboard = false;
  #key = "";

  constructor() {
    openSplitter($("splitter"), $("panes"), "split", 40);
    openSplitter($("divider"), $("bench"), "divide", 60);
    $("maximise-view").onclick = () => this.#arrange("view", false);
    $("maximise-terminal").onclick = () => this.#arrange("terminal", false);
    $("split").onclick = () => this.#arrange(this.#front, true);
    watchKeyboard((isUp) => {
      this.#hasKeyboard = isUp;
      if (this.#isSplit) this.#front = this.#focusedPane() ?? this.#front;
      this.draw();
    });
  }

  /** Each session has its own arrangement, which outlives a reload. @type {(path: string, key: string) => void} */
  use(_path, key) {
    if (this.#key === `panes.${key}`) return;
    this.#key = `panes.${key}`;
    const [chosen, layout] = (memory.get(this.#key) ?? "").split(",");
    [this.#chosen, this.#isSplit, this.#opensWhole] = [chosen, layout === "split", layout === "view"];
    this.#front = layout === "view" ? "view" : "terminal";
    this.draw();
  }

  /** @param {Machine[]} machines */
  setMachines(machines) {
    $("bench").inert = !machines.some(({ ready }) => ready);
  }

  /** @param {View} view */
  add(view) {
    makePanel(view.element, view.id);
    $("views").append(view.element);
    this.#views.set(view.id, view);
    this.draw();
  }

  /** @param {string} id */
  remove(id) {
    const view = this.#views.get(id);
    if (!view) return;
    const hadFocus = this.#focusedPane() === "view";
    this.#views.delete(id);
    view.element.remove();
    if (id === this.#chosen) [this.#chosen, this.#isSplit, this.#front] = ["", false, "terminal"];
    this.#change();
    if (hadFocus && !this.#focusedPane() && hasMouse()) this.#focus(this.#shown ? "view" : "terminal");
  }

  /** @param {string} id */
  show(id) {
    [this.#chosen, this.#front, this.#isSplit] = [id, "view", !this.#opensWhole];
    this.#change();
  }

  /** @param {string} id */
  isShown(id) {
    return this.#shown?.id === id;
  }

  showTerminal() {
    this.#front = "terminal";
    this.#change();
  }

  get isTerminalShown() {
    return this.#layout() !== "view";
  }

  /** Moves the focus on to the next pane that can be seen. @type {(focusLesson: () => void, step: 1 | -1) => void} */
  cycle(focusLesson, step) {
    /** @type {(Pane | undefined)[]} */
    const stops = [undefined];
    if (!$("bench").inert && this.#shown) stops.push("view");
    if (!$("bench").inert && this.isTerminalShown) stops.push("terminal");
    const next = stops.at((Math.max(0, stops.indexOf(this.#focusedPane())) + step) % stops.length);
    if (next) this.#focus(next);
    else focusLesson();
  }

  /** @type {<Name extends keyof Events>(name: Name, listener: (detail: Events[Name]) => unknown) => void} */
  on(name, listener) {
    this.#events.addEventListener(name, (event) => listener(/** @type {CustomEvent} */ (event).detail));
  }

  /** @type {<Name extends keyof Events>(name: Name, detail: Events[Name]) => void} */
  emit(name, detail) {
    this.#events.dispatchEvent(new CustomEvent(name, { detail }));
  }

  draw() {
    const [layout, before] = [this.#layout(), this.#shown];
    const shown = layout === "terminal" ? undefined : this.#views.get(this.#chosen);
    const hasMoved = $("bench").dataset.layout !== layout;
    this.#shown = shown;
    $("bench").dataset.layout = layout;
    $("split").hidden = layout === "split" || this.#hasKeyboard || this.#views.size === 0;
    for (const view of this.#views.values()) view.element.hidden = view !== shown;
    const tabs = [...this.#views.values()].map((view) => ({
      id: view.id,
      icon: view.icon,
      label: view.label(),
      isSelected: view === shown,
      isMarked: view.isMarked?.() ?? false,
      select: () => this.show(view.id),
      focus: () => this.#focus("view"),
      close: view.onClose && (() => this.#views.get(view.id)?.onClose?.()),
    }));
    drawTabs($("view-tabs"), tabs);
    if (hasMoved) this.emit("layout", undefined);
    if (shown === before) return;
    before?.onHide?.();
    shown?.onShow?.();
  }

  /** An on-screen keyboard leaves room for one pane only. @returns {Pane | "split"} */
  #layout() {
    if (!this.#views.has(this.#chosen)) return "terminal";
    return this.#isSplit && !this.#hasKeyboard ? "split" : this.#front;
  }

  /** @type {(front: Pane, isSplit: boolean) => void} */
  #arrange(front, isSplit) {
    if (!this.#views.has(this.#chosen)) [this.#chosen = ""] = this.#views.keys();
    [this.#front, this.#isSplit, this.#opensWhole] = [front, isSplit, front === "view" && !isSplit];
    this.#change();
    // The button that was pressed has gone.
    if (hasMouse()) this.#focus(front);
  }

  #change() {
    this.draw();
    if (this.#key) memory.set(this.#key, [this.#chosen, this.#isSplit ? "split" : this.#front].join());
  }

  /** @returns {Pane | undefined} */
  #focusedPane() {
    const focused = document.activeElement;
    if (focused?.closest("#view-bar, #views")) return "view";
    return focused?.closest("#bench") ? "terminal" : undefined;
  }

  /** @param {Pane} pane */
  #focus(pane) {
    if (pane === "view") this.#shown?.focus();
    else this.focusTerminal();
  }
}
