// The previews of all the machines, and the ways to open one: the button, and links in the lab's text or a terminal.

import { h, icon, redraw } from "./dom.js";
import { notify } from "./frame.js";
import { t } from "./language.js";
import { findMachine } from "./machine-list.js";
import { PortTabs } from "./port-tabs.js";
import { choosePort } from "./preview-chooser.js";

export class Previews {
  /** By a machine's id. @type {Map<string, PortTabs>} */
  #tabs = new Map();
  /** @type {Machine[]} */
  #machines = [];
  /** @type {LabText["ports"]} */
  #labPorts = [];
  #resets = 0;
  #path = "";
  #key = "";
  #button = h("button", { class: "quiet", "aria-haspopup": "dialog", click: () => this.#choose("") });
  #workbench;

  /** @param {import("./workbench.js").Workbench} workbench */
  constructor(workbench) {
    this.#workbench = workbench;
    workbench.tools.append(this.#button);
    workbench.on("ports", ({ machine, ports }) => this.#tabs.get(machine)?.onPorts(ports));
    workbench.on("link", ({ machine, ...address }) => this.#tabs.get(machine)?.open(address));
    addEventListener("click", (event) => this.#follow(event));
    addEventListener("securitypolicyviolation", ({ effectiveDirective }) => {
      if (effectiveDirective === "frame-src") for (const preview of this.#all()) preview.onFrameBlocked();
    });
    addEventListener("keydown", (event) => {
      if (event.key === "Enter" && !event.ctrlKey && !event.metaKey) this.#follow(event);
    });
  }

  /** A page that was hidden during a reset learns of it only from the count. @type {(lab: LabText, resets: number) => void} */
  setLab(lab, resets) {
    // The list of ports stays, since a terminal may have brought the new machine's already.
    if (resets !== this.#resets) for (const preview of this.#all()) preview.go(preview.path);
    [this.#labPorts, this.#resets] = [lab.ports, resets];
  }

  /** @type {(path: string, key: string) => void} */
  use(path, key) {
    if (this.#key === `previews.${key}`) return;
    for (const tabs of this.#tabs.values()) tabs.dispose();
    this.#tabs.clear();
    [this.#path, this.#key] = [path, `previews.${key}`];
  }

  /** @param {Machine[]} machines */
  setMachines(machines) {
    this.#machines = machines;
    for (const machine of machines) {
      const tabs = this.#tabs.get(machine.id) ?? new PortTabs(this.#workbench, this.#path, this.#key, machine);
      this.#tabs.set(machine.id, tabs);
      const own = this.#labPorts.filter((port) => findMachine(machines, port.machine) === machine);
      tabs.update(machine, own);
    }
  }

  draw() {
    this.#button.title = this.#button.ariaLabel = t("previewAPort");
    redraw(this.#button, null, () => [icon("plus"), h("span", {}, t("port"))]);
    for (const tabs of this.#tabs.values()) tabs.draw();
  }

  #all() {
    return [...this.#tabs.values()].flatMap(({ all }) => all);
  }

  /** @param {string} first The id of the machine to offer first. */
  async #choose(first) {
    const chosen = await choosePort(this.#machines, first, (id) => this.#tabs.get(id)?.listening ?? []);
    if (chosen) this.#tabs.get(chosen.machine)?.openChosen(chosen.address);
  }

  /** Follows a `port:` link of the lab's text. @param {Event} event */
  #follow(event) {
    const link = event.target instanceof Element && event.target.closest("a[data-port]");
    if (!(link instanceof HTMLElement)) return;
    // It may be inside a quiz's choice, which a click would otherwise pick.
    event.preventDefault();
    const { port, path = "/", machine: name } = link.dataset;
    const machine = findMachine(this.#machines, name);
    if (!machine) notify(t("noSuchMachine", { machine: name ?? "" }), true);
    else if (port) this.#tabs.get(machine.id)?.open({ port: Number(port), path });
    else this.#choose(machine.id);
  }
}
