// The terminal tabs. Each shows the guest's shell of the same number.

import { $, h, icon, memory, redraw, spinner } from "./dom.js";
import { openKeys } from "./keys.js";
import { t } from "./language.js";
import { Shell } from "./shell.js";

/** The guest allows eight shells; this leaves two for `labyard shell`. */
const NUMBERS = [1, 2, 3, 4, 5, 6];

export class Terminals {
  /** @type {Map<number, Shell>} */
  #shells = new Map();
  #current = 1;
  #isReady = false;
  #usesReader = memory.get("screenReader") === "true";
  #path = "";
  #key = "";

  constructor() {
    $("add-tab").onclick = () => this.#add();
    $("close-tab").onclick = () => this.#close(this.#current);
    $("reader").onclick = () => {
      this.#usesReader = !this.#usesReader;
      memory.set("screenReader", String(this.#usesReader));
      this.draw();
    };
    $("tabs").onkeydown = ({ key }) => {
      const open = this.#numbers();
      const move = { ArrowLeft: -1, ArrowRight: 1 }[key];
      if (!move) return;
      this.#select(open.at((open.indexOf(this.#current) + move) % open.length) ?? 1);
      $(`tab-${this.#current}`).focus();
    };
    openKeys(() => this.#shells.get(this.#current)?.terminal);
    new ResizeObserver(() => this.#shells.get(this.#current)?.fit()).observe($("screens"));
  }

  /** Another session has other shells, so the screens of the last one go. @type {(path: string, key: string) => void} */
  use(path, key) {
    if (this.#key === `tabs.${key}`) return;
    [this.#path, this.#key, this.#isReady] = [path, `tabs.${key}`, false];
    for (const number of this.#numbers()) this.#remove(number);
  }

  /** Connects while the machine can be used. @param {boolean} isReady */
  setReady(isReady) {
    if (isReady === this.#isReady) return;
    this.#isReady = isReady;
    if (isReady && this.#shells.size === 0) {
      const [current, ...open] = (memory.get(this.#key) ?? "").split(",").map(Number);
      for (const number of NUMBERS) if (number === 1 || open.includes(number)) this.#open(number);
      this.#select(this.#shells.has(current) ? current : 1);
      // Never out of somebody's hands: not from a control, a screen reader or the page around a frame.
      const isFree = document.activeElement === document.body && !this.#usesReader && window === top;
      if (isFree && matchMedia("(pointer: fine)").matches) this.focus();
    }
    for (const shell of this.#shells.values()) {
      if (isReady) shell.connect();
      else shell.disconnect();
    }
  }

  /** For when the network has gone, which a browser's WebSocket can take minutes to notice. */
  drop() {
    for (const shell of this.#shells.values()) if (shell.state === "attached") shell.drop();
  }

  focus() {
    this.#shells.get(this.#current)?.terminal.focus();
  }

  /** @param {string} text */
  paste(text) {
    this.#shells.get(this.#current)?.terminal.paste(text);
    this.focus();
  }

  /** False if no shell is there to take it. @type {(text: string, interrupts: boolean) => boolean} */
  run(text, interrupts) {
    const shell = this.#shells.get(this.#current);
    if (!shell || !["attached", "connecting", "drawing"].includes(shell.state)) return false;
    shell.run(text, interrupts);
    // On a touch screen the focus would bring up a keyboard, which hides the output.
    if (matchMedia("(pointer: fine)").matches) this.focus();
    return true;
  }

  draw() {
    const open = this.#numbers();
    redraw($("tabs"), [open, this.#current], () => open.map((number) => this.#tab(number)));
    $("add-tab").toggleAttribute("disabled", open.length === NUMBERS.length);
    $("close-tab").hidden = this.#current === 1;
    $("reader").setAttribute("aria-pressed", String(this.#usesReader));
    const isDropped = this.#shells.get(this.#current)?.state === "dropped";
    redraw($("connection"), isDropped, () => (isDropped ? [spinner(), t("reconnecting")] : []));
    for (const [number, { terminal, element, state }] of this.#shells) {
      terminal.options.screenReaderMode = this.#usesReader;
      terminal.textarea?.setAttribute("aria-label", t("terminalNumber", { number }));
      terminal.textarea?.setAttribute("aria-describedby", "escape");
      element.dataset.state = state;
    }
  }

  #numbers() {
    return NUMBERS.filter((number) => this.#shells.has(number));
  }

  /** @param {number} number */
  #tab(number) {
    const isCurrent = number === this.#current;
    const click = () => {
      this.#select(number);
      this.focus();
    };
    const attributes = {
      id: `tab-${number}`,
      role: "tab",
      tabindex: isCurrent ? "0" : "-1",
      "aria-selected": String(isCurrent),
      "aria-controls": `screen-${number}`,
    };
    return h("button", { ...attributes, click }, icon("prompt"), t("terminalNumber", { number }));
  }

  /** @param {number} number */
  #open(number) {
    const element = h("div", { id: `screen-${number}`, role: "tabpanel", "aria-labelledby": `tab-${number}` });
    $("screens").append(element);
    // The first is the shell that `labyard shell` joins.
    const shell = new Shell(this.#path, number === 1 ? "main" : `tab-${number}`, element, () => {
      if (shell.state === "exited" && number !== 1) this.#close(number);
      else this.draw();
    });
    this.#shells.set(number, shell);
    return shell;
  }

  #add() {
    const number = NUMBERS.find((number) => !this.#shells.has(number));
    if (!number) return;
    const shell = this.#open(number);
    this.#select(number);
    shell.connect();
    this.focus();
  }

  /** The shell runs on, and is there again if the tab is reopened. @param {number} number */
  #close(number) {
    this.#remove(number);
    this.#select(this.#numbers().findLast((open) => open <= this.#current) ?? 1);
    this.focus();
  }

  /** @param {number} number */
  #remove(number) {
    const shell = this.#shells.get(number);
    this.#shells.delete(number);
    shell?.disconnect();
    shell?.terminal.dispose();
    shell?.element.remove();
  }

  /** @param {number} number */
  #select(number) {
    this.#current = number;
    // Hidden screens keep their size, so that their output wraps as the shell expects.
    for (const [other, { element }] of this.#shells) element.style.visibility = other === number ? "" : "hidden";
    this.#shells.get(number)?.fit();
    memory.set(this.#key, [number, ...this.#numbers()].join());
    this.draw();
  }
}
