// The previews' tabs: one for each of the lab's ports, each that the learner has opened, and each that is on offer.

import { h, icon, memory, redraw } from "./dom.js";
import { announce } from "./frame.js";
import { t } from "./language.js";
import { Preview } from "./preview.js";
import { isPort } from "./preview-address.js";
import { choosePort } from "./preview-chooser.js";
import { hasMouse } from "./tabs.js";

/** Tabs that come by themselves. The chooser lists the other listening ports. */
const OFFERS = 3;

export class Previews {
  /** @type {Map<number, Preview>} */
  #tabs = new Map();
  /** @type {LabText["ports"]} */
  #labPorts = [];
  /** The path of each port that the learner has looked at. @type {Map<number, string>} */
  #opened = new Map();
  /** Closed while they listened. They are not offered again until they have stopped. @type {number[]} */
  #dismissed = [];
  /** Undefined until the guest has said. @type {number[] | undefined} */
  #listening;
  #isReady = false;
  #resets = 0;
  #path = "";
  #key = "";
  #button = h("button", { class: "quiet", "aria-haspopup": "dialog", click: () => this.#choose() });
  #workbench;

  /** @param {import("./workbench.js").Workbench} workbench */
  constructor(workbench) {
    this.#workbench = workbench;
    workbench.tools.append(this.#button);
    workbench.on("ports", (ports) => this.#onPorts(ports));
    workbench.on("link", (address) => this.#open(address));
    addEventListener("click", (event) => this.#follow(event));
    addEventListener("securitypolicyviolation", ({ effectiveDirective }) => {
      if (effectiveDirective === "frame-src") for (const tab of this.#tabs.values()) tab.onFrameBlocked();
    });
    addEventListener("keydown", (event) => {
      if (event.key === "Enter" && !event.ctrlKey && !event.metaKey) this.#follow(event);
    });
  }

  /** A page that was hidden during a reset learns of it only from the count. @type {(lab: LabText, resets: number) => void} */
  setLab(lab, resets) {
    // The list of ports stays, since a terminal may have brought the new machine's already.
    if (resets !== this.#resets) for (const tab of this.#tabs.values()) tab.go(tab.path);
    [this.#labPorts, this.#resets] = [lab.ports, resets];
  }

  /** @type {(path: string, key: string) => void} */
  use(path, key) {
    if (this.#key === `previews.${key}`) return;
    for (const port of this.#tabs.keys()) this.#remove(port);
    [this.#path, this.#key, this.#isReady, this.#listening] = [path, `previews.${key}`, false, undefined];
    [this.#opened, this.#dismissed] = recall(this.#key);
  }

  /** @param {boolean} isReady */
  setReady(isReady) {
    if (isReady === this.#isReady) return;
    this.#isReady = isReady;
    if (!isReady) this.#listening &&= [];
    for (const tab of this.#tabs.values()) this.#tell(tab);
  }

  /** Makes the tabs what they should be. */
  draw() {
    const kept = new Set([...this.#labPorts.map(({ port }) => port), ...this.#opened.keys()]);
    const offers = (this.#listening ?? []).filter((port) => !kept.has(port) && !this.#dismissed.includes(port));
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
    this.#button.title = t("previewAPort");
    redraw(this.#button, null, () => [icon("plus"), h("span", {}, t("port"))]);
    this.#button.ariaLabel = t("previewAPort");
    this.#workbench.draw();
  }

  /** @param {Preview} tab */
  #tell(tab) {
    tab.setMachine(this.#isReady, this.#listening?.includes(tab.port));
  }

  /** @type {(port: number, isOffer: boolean) => Preview} */
  #add(port, isOffer) {
    const onShow = () => {
      this.#opened.set(port, tab.path);
      this.#remember();
      this.#workbench.draw();
    };
    /** @type {Preview} */
    const tab = new Preview(this.#path, port, { open: (address) => this.#open(address), onShow });
    tab.go(this.#opened.get(port) ?? "/");
    // An offer has only just started listening, which marks its tab.
    if (isOffer) tab.setMachine(this.#isReady, false);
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
  #open({ port, path }) {
    if (!isPort(port) || !this.#key) return;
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
    if (this.#listening?.includes(port)) this.#dismissed.push(port);
    this.#remember();
    this.draw();
  }

  /** @param {number[]} ports */
  #onPorts(ports) {
    const before = this.#listening;
    this.#listening = Array.isArray(ports) ? ports.filter(isPort) : [];
    this.#dismissed = this.#dismissed.filter((port) => this.#listening?.includes(port));
    this.#remember();
    this.draw();
    const started = before && this.#listening.find((port) => !before.includes(port) && this.#tabs.has(port));
    if (!started) return;
    announce(t("portStarted", { port: started }));
    // The row of tabs scrolls, and may be full.
    document.getElementById(`tab-port-${started}`)?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  async #choose() {
    const address = await choosePort(this.#listening ?? []);
    if (!address) return;
    const { port, path } = address;
    // A bare number leads back to where its tab was.
    this.#open({ port, path: path === "/" ? (this.#opened.get(port) ?? path) : path });
    if (hasMouse()) this.#tabs.get(port)?.focus();
  }

  /** Follows a `port:` link of the lab's text. @param {Event} event */
  #follow(event) {
    const link = event.target instanceof Element && event.target.closest("a[data-port]");
    if (!(link instanceof HTMLElement)) return;
    // It may be inside a quiz's choice, which a click would otherwise pick.
    event.preventDefault();
    const { port, path = "/" } = link.dataset;
    if (port) this.#open({ port: Number(port), path });
    else this.#choose();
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
