// The terminal tabs. Each shows the shell of the same number on its machine.

import { $, h, memory } from "./dom.js";
import { notify } from "./frame.js";
import { drawHelpers } from "./helpers.js";
import { openKeys } from "./keys.js";
import { t } from "./language.js";
import { findMachine, machineField } from "./machine-list.js";
import { ask } from "./question.js";
import { Shell } from "./shell.js";
import { drawTabs, hasMouse, makePanel } from "./tabs.js";
import { explainError, idOf, labelOf } from "./terminal-names.js";

/** A guest allows eight shells; this leaves two for `labyard shell`. */
const NUMBERS = [1, 2, 3, 4, 5, 6];
/** Of more tabs than this, only the current one has its whole name. */
const CROWD = 2;

/** @typedef {{key: string, machine: string, number: number, shell: Shell}} Tab `machine` is an id. */

/** @type {(machine: string, number: number) => string} */
const keyOf = (machine, number) => (machine ? `${machine}_${number}` : String(number));

export class Terminals {
  /** By key. @type {Map<string, Tab>} */
  #tabs = new Map();
  /** @type {Machine[]} */
  #machines = [];
  /** The ids of those whose terminals are connected. @type {Set<string>} */
  #ready = new Set();
  /** By a machine's id. @type {Map<string, Helper[]>} */
  #helpers = new Map();
  /** The key of the tab that was last chosen on each machine. @type {Map<string, string>} */
  #latest = new Map();
  #current = "1";
  #usesReader = memory.get("screenReader") === "true";
  #path = "";
  #key = "";
  #workbench;
  #drawOutage;

  /**
   * @param {import("./workbench.js").Workbench} workbench
   * @param {(machine: Machine | undefined) => void} drawOutage Given the current tab's machine, while that is not ready.
   */
  constructor(workbench, drawOutage) {
    this.#workbench = workbench;
    this.#drawOutage = drawOutage;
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

  /** The id of the current tab's machine. */
  get machine() {
    return this.#tabs.get(this.#current)?.machine ?? "";
  }

  /** Another session has other shells, so the screens of the last one go. @type {(path: string, key: string) => void} */
  use(path, key) {
    if (this.#key === `tabs.${key}`) return;
    [this.#path, this.#key] = [path, `tabs.${key}`];
    for (const all of [this.#ready, this.#helpers, this.#latest]) all.clear();
    for (const tab of this.#tabs.values()) this.#remove(tab);
  }

  /** Connects to each machine while it can be used. @param {Machine[]} machines */
  setMachines(machines) {
    this.#machines = machines;
    if (this.#tabs.size === 0 && machines.some(({ ready }) => ready)) this.#restore();
    for (const { id, ready } of machines) {
      if (ready === this.#ready.has(id)) continue;
      if (ready) this.#ready.add(id);
      else this.#ready.delete(id);
      this.#helpers.delete(id);
      for (const { shell } of this.#tabsOf(id)) {
        if (ready) shell.connect();
        else shell.disconnect();
      }
    }
  }

  /** For when the network has gone. An old agent answers no ping, so its terminals could take minutes to notice. */
  drop() {
    for (const { shell } of this.#tabs.values()) if (shell.state === "attached") shell.drop();
  }

  focus() {
    this.#workbench.showTerminal();
    (this.#shell() ?? $("outage")).focus();
  }

  /** @param {string} text */
  paste(text, machine = this.machine) {
    this.#goTo(machine);
    this.#shell()?.terminal.paste(text);
    this.focus();
  }

  /** False if no shell is there to take it. @type {(text: string, interrupts: boolean, machine: string) => boolean} */
  run(text, interrupts, machine) {
    this.#goTo(machine);
    const shell = this.#shell();
    this.#workbench.showTerminal();
    if (!shell?.canRun) return false;
    shell.run(text, interrupts);
    if (hasMouse()) this.focus();
    return true;
  }

  draw() {
    const tabs = this.#machines.flatMap((machine) => this.#tabsOf(machine.id).map((tab) => this.#tab(tab, machine)));
    drawTabs($("tabs"), tabs);
    $("tabs").classList.toggle("named", this.#machines.length > 1);
    const helpers = this.#machines.flatMap(({ id, label }) =>
      (this.#helpers.get(id) ?? []).map((helper) => ({ ...helper, terminal: nameOf(helper.terminal, label) })),
    );
    drawHelpers(helpers);
    $("add-tab").toggleAttribute("disabled", this.#withRoom().length === 0);
    $("reader").setAttribute("aria-pressed", String(this.#usesReader));
    for (const { id, label } of this.#machines) {
      for (const { number, shell } of this.#tabsOf(id)) {
        shell.terminal.options.screenReaderMode = this.#usesReader;
        shell.terminal.textarea?.setAttribute("aria-label", nameOf(idOf(number), label));
        shell.terminal.textarea?.setAttribute("aria-describedby", "escape");
        shell.draw();
      }
    }
    this.#drawScreens();
  }

  #drawScreens() {
    const [shell, outage] = [this.#shell(), $("outage")];
    const displaced = shell ? outage : this.#tabs.get(this.#current)?.shell.element;
    const hadFocus = displaced?.contains(document.activeElement);
    // Hidden screens keep their size, so that their output wraps as the shell expects.
    for (const tab of this.#tabs.values()) tab.shell.element.style.visibility = tab.shell === shell ? "" : "hidden";
    this.#drawOutage(this.#unready());
    if (hadFocus) (shell ?? outage).focus();
  }

  /** The current tab's machine, if it is not ready while another is. */
  #unready() {
    const isAnyReady = this.#machines.some(({ ready }) => ready);
    return this.#machines.find(({ id, ready }) => isAnyReady && id === this.machine && !ready);
  }

  /** There is none while its machine is not ready, or keys would be kept for the next boot. */
  #shell() {
    return this.#unready() ? undefined : this.#tabs.get(this.#current)?.shell;
  }

  /** @param {string} machine */
  #tabsOf(machine) {
    return NUMBERS.flatMap((number) => this.#tabs.get(keyOf(machine, number)) ?? []);
  }

  #withRoom() {
    return this.#machines.filter(({ id, ready }) => ready && this.#tabsOf(id).length < NUMBERS.length);
  }

  #restore() {
    const [current, ...open] = (memory.get(this.#key) ?? "").split(",");
    for (const { id } of this.#machines) {
      for (const number of NUMBERS) if (number === 1 || open.includes(keyOf(id, number))) this.#open(id, number);
    }
    this.#select(this.#tabs.has(current) ? current : "1");
    // `labyard open --machine` says where to begin. A reload stays where the learner was.
    const asked = new URLSearchParams(location.search).get("machine");
    if (asked) {
      this.#goTo(findMachine(this.#machines, asked)?.id ?? this.machine);
      history.replaceState(null, "", location.pathname + location.hash);
    }
    // Never out of somebody's hands: not from a control, a screen reader or the page around a frame.
    const isFree = document.activeElement === document.body && !this.#usesReader && window === top;
    if (isFree && hasMouse() && this.#workbench.isTerminalShown) this.focus();
  }

  /** @type {(tab: Tab, machine: Machine) => import("./tabs.js").Tab} */
  #tab(tab, { id, label: machine, ready }) {
    const { key, number } = tab;
    const label = labelOf(idOf(number), machine);
    const isOut = Boolean(machine) && !ready;
    const isCrowded = !machine && this.#tabs.size > CROWD && key !== this.#current;
    const hasHelper = this.#helpers.get(id)?.some(({ terminal }) => terminal === idOf(number));
    return {
      id: key,
      icon: isOut ? "clock" : hasHelper ? "eye" : "prompt",
      label: isOut ? t("tabNotReady", { label }) : label,
      shortLabel: isOut ? label : isCrowded ? String(number) : undefined,
      isSelected: key === this.#current && this.#workbench.isTerminalShown,
      isMarked: isOut,
      select: () => {
        this.#select(key);
        this.#workbench.showTerminal();
      },
      focus: () => this.focus(),
      close: number === 1 ? undefined : () => this.#close(key),
    };
  }

  /** @type {(machine: string, number: number) => Tab} */
  #open(machine, number) {
    const [key, element] = [keyOf(machine, number), h("div")];
    makePanel(element, key);
    $("screens").append(element);
    const shell = new Shell({
      path: `${this.#path}/terminal`,
      machine,
      id: idOf(number),
      element,
      onChange: () => this.#onChange(machine, number),
      onControl: (control) => this.#onControl(machine, control),
      onOutput: () => this.#workbench.emit("output", undefined),
      onLink: (link) => this.#workbench.emit("link", { machine, ...link }),
    });
    const tab = { key, machine, number, shell };
    this.#tabs.set(key, tab);
    return tab;
  }

  /** @type {(machine: string, number: number) => void} */
  #onChange(machine, number) {
    const key = keyOf(machine, number);
    // Nothing would say when they had left.
    if (this.#tabsOf(machine).every(({ shell }) => shell.state === "exited")) this.#helpers.delete(machine);
    if (this.#tabs.get(key)?.shell.state === "exited" && number !== 1) this.#close(key);
    else this.draw();
  }

  /** @type {(machine: string, control: Control) => void} */
  #onControl(machine, control) {
    // One without a kind warns of the expiry, which the page's clock does itself. The shell shows a discarded paste.
    if (control.type === "notice" && control.kind && control.kind !== "inputDiscarded") notify(control.text, true);
    if (control.type === "error") notify(explainError(control), true);
    if (control.type === "ports") this.#workbench.emit("ports", { machine, ports: control.ports });
    if (control.type !== "helpers") return;
    this.#helpers.set(machine, control.helpers);
    this.draw();
  }

  async #add() {
    let machine = "";
    if (this.#machines.length > 1) {
      const { select, element } = machineField(this.#withRoom(), this.machine);
      const options = { isHarmless: true, fields: [element] };
      if (!(await ask(t("newTerminal"), t("newTerminalText"), t("openTerminal"), options))) return;
      machine = select.value;
    }
    const number = NUMBERS.find((number) => !this.#tabs.has(keyOf(machine, number)));
    if (!number) return;
    const { key, shell } = this.#open(machine, number);
    this.#select(key);
    this.focus();
    if (this.#ready.has(machine)) shell.connect();
  }

  /** The shell runs on, and is there again if the tab is reopened. @param {string} key */
  #close(key) {
    const tab = this.#tabs.get(key);
    if (!tab) return;
    const hadFocus = Boolean(document.activeElement?.closest(`#tabs, #panel-${key}`));
    this.#remove(tab);
    const before = this.#tabsOf(tab.machine).findLast(({ number }) => number < tab.number);
    this.#select(key === this.#current ? (before?.key ?? "1") : this.#current);
    if (hadFocus) this.focus();
  }

  /** @param {Tab} tab */
  #remove({ key, shell }) {
    this.#tabs.delete(key);
    shell.dispose();
    shell.element.remove();
  }

  /** Chooses the tab that was last used on a machine. @param {string} machine */
  #goTo(machine) {
    const tab = this.#tabs.get(this.#latest.get(machine) ?? "") ?? this.#tabsOf(machine)[0];
    if (tab) this.#select(tab.key);
  }

  /** @param {string} key */
  #select(key) {
    this.#current = key;
    this.#latest.set(this.machine, key);
    memory.set(this.#key, [key, ...this.#tabs.keys()].join());
    this.draw();
  }
}

/** What a sentence calls a shell. @type {(id: string, machine: string) => string} */
function nameOf(id, machine) {
  const isTab = NUMBERS.some((number) => idOf(number) === id);
  const terminal = isTab ? labelOf(id, "") : t("terminalNamed", { name: id });
  return machine ? t("terminalOn", { terminal, machine }) : terminal;
}
