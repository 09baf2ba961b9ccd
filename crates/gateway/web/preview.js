// One port's preview: a path bar above a frame. The frame is of another origin, so the page cannot see into it.

import { fill, h, icon, redraw, spinner } from "./dom.js";
import { explain, iconButton, notify, report } from "./frame.js";
import { t } from "./language.js";
import { post } from "./link.js";
import { onMachine } from "./machine-list.js";
import { parsePath } from "./preview-address.js";
import { hasMouse } from "./tabs.js";

/** It may not navigate the learner's page away. In basic mode the gateway takes `allow-same-origin` back. */
const SANDBOX = "allow-scripts allow-forms allow-same-origin allow-downloads allow-modals allow-popups";
/** After this long, a load may be the learner's own doing. */
const PROTECTION_MS = 10_000;

/** @typedef {[title: string, text: string, action?: string]} Notice What stands in place of the frame. */

/**
 * @typedef {object} Owner
 * @property {(address: import("./preview-address.js").Address) => void} open
 * @property {() => void} onShow
 */

export class Preview {
  /** @type {import("./dom.js").Icon} */
  icon = "globe";
  /** From the lab. @type {string | null | undefined} */
  title;
  path = "/";
  /** @type {(() => void) | undefined} */
  onClose;
  #bar = h("div", { class: "preview-bar" });
  #explanation = h("p", { class: "banner warning", hidden: true });
  #notice = h("div", { class: "preview-notice", role: "status" });
  #page = h("div", { class: "preview-page" });
  #input = h("input", { "data-key": "path", autocapitalize: "off", spellcheck: "false", enterkeyhint: "go" });
  element = h("div", { class: "preview" }, this.#bar, this.#explanation, this.#notice, this.#page);
  /** @type {"empty" | "loading" | "loaded" | "failed" | "blocked"} */
  #state = "empty";
  /** @type {unknown} */
  #error;
  /** Counts loads, so that a slow reply cannot undo a later choice. */
  #loads = 0;
  /** Undefined until the guest has said, which an old agent never does. @type {boolean | undefined} */
  #isListening;
  /** The learner has asked for a port that is not listed. One that the firewall redirects never is. */
  #isForced = false;
  #isShown = false;
  #isNew = false;
  #isBasic = false;
  #route;
  #machine;
  #owner;

  /** @param {string} session The session's route. @param {Machine} machine @param {number} port @param {Owner} owner */
  constructor(session, machine, port, owner) {
    this.#machine = machine;
    this.port = port;
    this.id = machine.id ? `port-${machine.id}-${port}` : `port-${port}`;
    this.#route = onMachine(`${session}/ports/${port}/preview`, machine.id);
    this.#owner = owner;
    this.#input.value = this.path;
    this.#input.oninput = () => this.#input.setCustomValidity("");
    this.#input.onkeydown = (event) => {
      if (event.key === "Enter" && !event.isComposing && !event.ctrlKey && !event.metaKey) this.#enter();
    };
  }

  label = () => this.title || (this.#machine.label ? this.#host() : t("portNumber", { port: this.port }));
  isMarked = () => this.#isNew;
  focus = () => this.#input.focus();

  onShow() {
    [this.#isShown, this.#isNew] = [true, false];
    this.#owner.onShow();
    this.#settle();
  }

  onHide() {
    this.#isShown = false;
  }

  /** A frame was led to another site, and shows the browser's blank error. Only the one in view can have been clicked. */
  onFrameBlocked() {
    if (!this.#isShown) return;
    this.#unload();
    this.#state = "blocked";
    this.draw();
  }

  /** @type {(machine: Machine, isListening: boolean | undefined) => void} */
  setMachine(machine, isListening) {
    const hasStopped = isListening === false && this.#isListening !== false;
    const hasStarted = isListening === true && this.#isListening === false;
    if (!machine.ready || hasStopped || hasStarted) {
      this.#isForced = false;
      this.#unload();
    }
    this.#isNew = isListening === true && !this.#isShown && (hasStarted || this.#isNew);
    [this.#machine, this.#isListening] = [machine, isListening];
    this.#settle();
  }

  /** Loads `path` anew, once the tab is shown and the port listens. @param {string} path */
  go(path) {
    this.path = this.#input.value = path;
    this.#input.setCustomValidity("");
    this.#unload();
    this.#settle();
  }

  draw() {
    redraw(this.#bar, [this.#isBasic, this.#host()], () => this.#drawBar());
    this.element.dataset.state = this.#state;
    redraw(this.#explanation, null, () => [icon("alert"), t("basicModeText")]);
    const notice = this.#wordsOfNotice();
    redraw(this.#notice, notice, () => (notice ? this.#drawNotice(notice) : []));
    const port = this.#machine.label ? this.#host() : this.port;
    this.#page.querySelector("iframe")?.setAttribute("title", t("previewOf", { port }));
  }

  #host() {
    return `${this.#machine.label || "localhost"}:${this.port}`;
  }

  #drawBar() {
    this.#input.ariaLabel = t("previewPath");
    const toggle = () => {
      this.#explanation.hidden = !this.#explanation.hidden;
      basic.ariaExpanded = String(!this.#explanation.hidden);
    };
    const basic = h("button", { class: "basic", "data-key": "basic", click: toggle }, icon("alert"), t("basicMode"));
    basic.ariaExpanded = String(!this.#explanation.hidden);
    return [
      iconButton("reload", t("reloadPreview"), () => this.#load(), "reload"),
      h("label", {}, h("span", {}, this.#host()), this.#input, spinner()),
      this.#isBasic && basic,
      iconButton("window", t("openInWindow"), () => this.#openWindow().catch(report), "window"),
    ];
  }

  /** @returns {Notice | undefined} */
  #wordsOfNotice() {
    const { label, ready } = this.#machine;
    if (label && !ready) return [t("machineNotReady", { machine: label }), t("previewWaits")];
    if (this.#state === "failed") return [t("previewFailed"), explain(this.#error), t("reloadPreview")];
    if (this.#state === "blocked") return [t("leadsOutside"), t("leadsOutsideText"), t("reloadPreview")];
    if (this.#state !== "empty" || this.#isListening !== false) return undefined;
    return [t("notListening", { port: this.port }), t("notListeningText"), t("loadAnyway")];
  }

  /** @param {Notice} notice */
  #drawNotice([title, text, action]) {
    return [h("h2", {}, title), h("p", {}, text), action && h("button", { click: () => this.#load() }, action)];
  }

  #enter() {
    const address = parsePath(this.#input.value, this.port);
    if (!address) {
      this.#input.setCustomValidity(t("notAPath"));
      this.#input.reportValidity();
      return;
    }
    this.#input.value = this.path;
    this.#owner.open(address);
  }

  #settle() {
    const mayAnswer = this.#machine.ready && (this.#isListening !== false || this.#isForced);
    if (this.#state === "empty" && this.#isShown && mayAnswer) this.#load();
    else this.draw();
  }

  #unload() {
    this.#loads += 1;
    this.#state = "empty";
    fill(this.#page);
  }

  /** Each load has a ticket of its own, and a new frame, which adds nothing to the browser's history. */
  async #load() {
    const load = ++this.#loads;
    const finish = (/** @type {"loaded" | "failed"} */ state) => {
      if (load !== this.#loads) return;
      this.#state = state;
      this.draw();
    };
    [this.#state, this.#isForced] = ["loading", this.#isListening === false];
    this.draw();
    try {
      const { url, mode } = await this.#ticket();
      if (load !== this.#loads) return;
      this.#isBasic = mode === "basic";
      const frame = h("iframe", { sandbox: SANDBOX, referrerpolicy: "no-referrer" });
      fill(this.#page, frame);
      // Chromium may leave a frame blank if it starts to load before it is laid out, which measuring it forces.
      frame.getBoundingClientRect();
      frame.onload = () => finish("loaded");
      protectTyping(frame);
      frame.src = url;
      this.draw();
    } catch (error) {
      if (load !== this.#loads) return;
      this.#error = error;
      fill(this.#page);
      finish("failed");
    }
  }

  /** @returns {Promise<{url: string, mode: "origin" | "basic"}>} */
  #ticket() {
    return post(this.#route, { path: this.path });
  }

  async #openWindow() {
    const { url } = await this.#ticket();
    // After a slow reply the click no longer counts, and the browser would block the window without a word.
    if (navigator.userActivation?.isActive) {
      open(url, "_blank", "noopener,noreferrer");
      return;
    }
    const link = h("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, t("windowIsReady"));
    const dismiss = notify(link);
    link.onclick = () => void setTimeout(dismiss);
  }
}

/**
 * A page that focuses its own field as it loads would take the keys from a terminal or the editor, so they are given back.
 * The page cannot see a click inside a frame, so any sign that the learner may be on the way there ends this.
 * @param {HTMLIFrameElement} frame
 */
function protectTyping(frame) {
  const typedIn = document.activeElement;
  if (!hasMouse() || !(typedIn instanceof HTMLElement && typedIn.matches("textarea, [contenteditable]"))) return;
  const protection = new AbortController();
  const [{ signal }, release] = [protection, () => protection.abort()];
  frame.addEventListener("load", () => document.activeElement === frame && typedIn.focus(), { signal });
  addEventListener("focusin", ({ target }) => target !== frame && release(), { signal });
  addEventListener("pointermove", release, { signal });
  setTimeout(release, PROTECTION_MS);
}
