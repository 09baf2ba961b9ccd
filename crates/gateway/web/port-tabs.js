// One machine's previews: a tab for each of the lab's ports, each that the learner has opened, and each that is on offer.

import { memory } from "./dom.js";
import { announce } from "./frame.js";
import { t } from "./language.js";
import { Preview } from "./preview.js";
import { isPort } from "./preview-address.js";
import { hasMouse } from "./tabs.js";

/** Tabs that come by themselves. The chooser lists the other listening ports. */
const OFFERS = 3;

export class PortTabs {
  /** Undefined until the guest has said. @type {number[] | undefined} */
  listening;
  /** @type {Map<number, Preview>} */
  #tabs = new Map();
  /** @type {LabText["ports"]} */
  #labPorts = [];
  /** The path of each port that the learner has looked at. @type {Map<number, string>} */
  #opened;
  /** Closed while they listened. They are not offered again until they have stopped. @type {number[]} */
  #dismissed;
  #machine;
  #path;
  #key;
  #workbench;

  /** @param {import("./workbench.js").Workbench} workbench @param {string} path @param {string} key @param {Machine} machine */
  constructor(workbench, path, key, machine) {
    this.#workbench = workbench;
    this.#path = path;
    this.#machine = machine;
    this.#key = machine.id ? `${key}.${machine.id}` : key;
    [this.#opened, this.#dismissed] = recall(this.#key);
  }

  get all() {
    return [...this.#tabs.values()];
  }

  /** @type {(machine: Machine, labPorts: LabText["ports"]) => void} */
  update(machine, labPorts) {
    if (this.#machine.ready && !machine.ready) this.listening &&= [];
    [this.#machine, this.#labPorts] = [machine, labPorts];
    for (const tab of this.#tabs.values()) this.#tell(tab);
  }

  dispose() {
    for (const port of this.#tabs.keys()) this.#remove(port);
  }

  /** Makes the tabs what they should be. */
  draw() {
    const kept = new Set([...this.#labPorts.map(({ port }) => port), ...this.#opened.keys()]);
    const offers = (this.listening ?? []).filter((port) => !kept.has(port) && !this.#dismissed.includes(port));
    // An offer stays where it is when a lower port starts listening.
    offers.sort((a, b) => Number(this.#tabs.has(b)) - Number(this.#tabs.has(a)));
    const wanted = [...kept, ...offers.slice(0, OFFERS)];
    for (const port of this.#tabs.keys()) if (!wanted.includes(port)) this.#remove(port);
    for (const port of wanted) {
      const tab = this.#tabs.get(port) ?? this.#add(port, !kept.has(port));
      const own = this.#labPorts.find((own) => own.port === port);
      tab.title = own?.title;
      tab.onClose = own ? undefined : () => this.#close(port);
      this.#tell(tab);
    }
    this.#workbench.draw();
  }

  /** @param {Preview} tab */
  #tell(tab) {
    tab.setMachine(this.#machine, this.listening?.includes(tab.port));
  }

  /** @type {(port: number, isOffer: boolean) => Preview} */
  #add(port, isOffer) {
    const onShow = () => {
      this.#opened.set(port, tab.path);
      this.#remember();
      this.#workbench.draw();
    };
    /** @type {Preview} */
    const tab = new Preview(this.#path, this.#machine, port, { open: (address) => this.open(address), onShow });
    tab.go(this.#opened.get(port) ?? "/");
    // An offer has only just started listening, which marks its tab.
    if (isOffer) tab.setMachine(this.#machine, false);
    this.#tabs.set(port, tab);
    this.#workbench.add(tab);
    return tab;
  }

  /** @param {number} port */
  #remove(port) {
    const tab = this.#tabs.get(port);
    this.#tabs.delete(port);
    if (tab) this.#workbench.remove(tab.id);
  }

  /** @param {import("./preview-address.js").Address} address */
  open({ port, path }) {
    if (!isPort(port)) return;
    this.#opened.set(port, path);
    this.#remember();
    this.draw();
    const tab = this.#tabs.get(port);
    tab?.go(path);
    if (tab) this.#workbench.show(tab.id);
  }

  /** @param {number} port */
  #close(port) {
    this.#opened.delete(port);
    if (this.listening?.includes(port)) this.#dismissed.push(port);
    this.#remember();
    this.draw();
  }

  /** @param {number[]} ports */
  onPorts(ports) {
    const before = this.listening;
    this.listening = Array.isArray(ports) ? ports.filter(isPort) : [];
    this.#dismissed = this.#dismissed.filter((port) => this.listening?.includes(port));
    this.#remember();
    this.draw();
    const started = before && this.listening.find((port) => !before.includes(port) && this.#tabs.has(port));
    if (!started) return;
    const { label } = this.#machine;
    announce(t("portStarted", { port: label ? `${label}:${started}` : started }));
    // The row of tabs scrolls, and may be full.
    document
      .getElementById(`tab-${this.#tabs.get(started)?.id}`)
      ?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  /** Opens what the learner has typed into the chooser. @param {import("./preview-address.js").Address} address */
  openChosen({ port, path }) {
    // A bare number leads back to where its tab was.
    this.open({ port, path: path === "/" ? (this.#opened.get(port) ?? path) : path });
    if (hasMouse()) this.#tabs.get(port)?.focus();
  }

  #remember() {
    memory.set(this.#key, JSON.stringify([[...this.#opened], this.#dismissed]));
  }
}

/** @type {(key: string) => [Map<number, string>, number[]]} */
function recall(key) {
  try {
    const [opened, dismissed] = JSON.parse(memory.get(key) ?? "");
    return [new Map(opened), [...dismissed]];
  } catch {
    return [new Map(), []];
  }
}
