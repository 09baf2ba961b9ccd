// The terminal tabs. Each shows the guest's shell of the same number.

import { $, h, memory } from "./dom.js";
import { notify } from "./frame.js";
import { drawHelpers } from "./helpers.js";
import { openKeys } from "./keys.js";
import { t } from "./language.js";
import { Shell } from "./shell.js";
import { drawTabs, hasMouse, makePanel } from "./tabs.js";

/** The guest allows eight shells; this leaves two for `labyard shell`. */
const NUMBERS = [1, 2, 3, 4, 5, 6];
/** Of more tabs than this, only the current one has its whole name. */
const CROWD = 2;

/** The first is the shell that `labyard shell` joins. @param {number} number */
const idOf = (number) => (number === 1 ? "main" : `tab-${number}`);

export class Terminals {
  /** @type {Map<number, Shell>} */
  #shells = new Map();
  /** @type {Helper[]} */
  #helpers = [];
  #current = 1;
  #isReady = false;
  #usesReader = memory.get("screenReader") === "true";
  #path = "";
  #key = "";
  #workbench;

  /** @param {import("./workbench.js").Workbench} workbench */
  constructor(workbench) {
    this.#workbench = workbench;
    workbench.focusTerminal = () => this.focus();
    workbench.on("layout", () => this.draw());
    $("add-tab").onclick = () => this.#add();
    $("find").onclick = () => this.#shell()?.find();
    $("reader").onclick = () => {
      this.#usesReader = !this.#usesReader;
      memory.set("screenReader", String(this.#usesReader));
      this.draw();
    };
    openKeys(() => this.#shell()?.terminal);
  }

  /** Another session has other shells, so the screens of the last one go. @type {(path: string, key: string) => void} */
  use(path, key) {
    if (this.#key === `tabs.${key}`) return;
    [this.#path, this.#key, this.#isReady, this.#helpers] = [path, `tabs.${key}`, false, []];
    for (const number of this.#numbers()) this.#remove(number);
  }

  /** Connects while the machine can be used. @param {boolean} isReady */
  setReady(isReady) {
    if (isReady === this.#isReady) return;
    [this.#isReady, this.#helpers] = [isReady, []];
    if (isReady && this.#shells.size === 0) {
      const [current, ...open] = (memory.get(this.#key) ?? "").split(",").map(Number);
      for (const number of NUMBERS) if (number === 1 || open.includes(number)) this.#open(number);
      this.#select(this.#shells.has(current) ? current : 1);
      // Never out of somebody's hands: not from a control, a screen reader or the page around a frame.
      const isFree = document.activeElement === document.body && !this.#usesReader && window === top;
      if (isFree && hasMouse() && this.#workbench.isTerminalShown) this.focus();
    }
    for (const shell of this.#shells.values()) {
      if (isReady) shell.connect();
      else shell.disconnect();
    }
  }

  /** For when the network has gone. An old agent answers no ping, so its terminals could take minutes to notice. */
  drop() {
    for (const shell of this.#shells.values()) if (shell.state === "attached") shell.drop();
  }

  focus() {
    this.#workbench.showTerminal();
    this.#shell()?.focus();
  }

  /** @param {string} text */
  paste(text) {
    this.#shell()?.terminal.paste(text);
    this.focus();
  }

  /** False if no shell is there to take it. @type {(text: string, interrupts: boolean) => boolean} */
  run(text, interrupts) {
    const shell = this.#shell();
    this.#workbench.showTerminal();
    if (!shell?.canRun) return false;
    shell.run(text, interrupts);
    if (hasMouse()) this.focus();
    return true;
  }

  draw() {
    const open = this.#numbers();
    drawTabs(
      $("tabs"),
      open.map((number) => this.#tab(number)),
    );
    drawHelpers(this.#helpers, (id) => {
      const number = NUMBERS.find((number) => idOf(number) === id);
      return number ? t("terminalNumber", { number }) : t("terminalNamed", { name: id });
    });
    $("add-tab").toggleAttribute("disabled", open.length === NUMBERS.length);
    $("reader").setAttribute("aria-pressed", String(this.#usesReader));
    for (const [number, shell] of this.#shells) {
      shell.terminal.options.screenReaderMode = this.#usesReader;
      shell.terminal.textarea?.setAttribute("aria-label", t("terminalNumber", { number }));
      shell.terminal.textarea?.setAttribute("aria-describedby", "escape");
      shell.draw();
    }
  }

  #shell() {
    return this.#shells.get(this.#current);
  }

  #numbers() {
    return NUMBERS.filter((number) => this.#shells.has(number));
  }

  /** @param {number} number @returns {import("./tabs.js").Tab} */
  #tab(number) {
    return {
      id: String(number),
      icon: this.#helpers.some(({ terminal }) => terminal === idOf(number)) ? "eye" : "prompt",
      label: t("terminalNumber", { number }),
      shortLabel: this.#shells.size > CROWD && number !== this.#current ? String(number) : undefined,
      isSelected: number === this.#current && this.#workbench.isTerminalShown,
      isMarked: false,
      select: () => {
        this.#select(number);
        this.#workbench.showTerminal();
      },
      focus: () => this.focus(),
      close: number === 1 ? undefined : () => this.#close(number),
    };
  }

  /** @param {number} number */
  #open(number) {
    const element = h("div");
    makePanel(element, String(number));
    $("screens").append(element);
    const shell = new Shell({
      path: `${this.#path}/terminal`,
      id: idOf(number),
      element,
      onChange: () => this.#onChange(number),
      onControl: (control) => this.#onControl(control),
      onOutput: () => this.#workbench.emit("output", undefined),
      onLink: (link) => this.#workbench.emit("link", link),
    });
    this.#shells.set(number, shell);
    return shell;
  }

  /** @param {number} number */
  #onChange(number) {
    // Nothing would say when they had left.
    if ([...this.#shells.values()].every(({ state }) => state === "exited")) this.#helpers = [];
    if (this.#shells.get(number)?.state === "exited" && number !== 1) this.#close(number);
    else this.draw();
  }

  /** @param {Control} control */
  #onControl(control) {
    // One without a kind warns of the expiry, which the page's clock does itself. The shell shows a discarded paste.
    if (control.type === "notice" && control.kind && control.kind !== "inputDiscarded") notify(control.text, true);
    if (control.type === "error") notify(control.message, true);
    if (control.type === "ports") this.#workbench.emit("ports", control.ports);
    if (control.type !== "helpers") return;
    this.#helpers = control.helpers;
    this.draw();
  }

  #add() {
    const number = NUMBERS.find((number) => !this.#shells.has(number));
    if (!number) return;
    const shell = this.#open(number);
    this.#select(number);
    this.focus();
    shell.connect();
  }

  /** The shell runs on, and is there again if the tab is reopened. @param {number} number */
  #close(number) {
    const hadFocus = Boolean(document.activeElement?.closest(`#tabs, #panel-${number}`));
    this.#remove(number);
    this.#select(this.#numbers().findLast((open) => open <= this.#current) ?? 1);
    if (hadFocus) this.focus();
  }

  /** @param {number} number */
  #remove(number) {
    const shell = this.#shells.get(number);
    this.#shells.delete(number);
    shell?.dispose();
    shell?.element.remove();
  }

  /** @param {number} number */
  #select(number) {
    this.#current = number;
    // Hidden screens keep their size, so that their output wraps as the shell expects.
    for (const [other, { element }] of this.#shells) element.style.visibility = other === number ? "" : "hidden";
    memory.set(this.#key, [number, ...this.#numbers()].join());
    this.draw();
  }
}
