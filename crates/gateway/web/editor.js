// The editor: a tree of one machine's files beside those that are open. This puts its parts together.

import { h, icon, memory, redraw } from "./dom.js";
import * as actions from "./editor-actions.js";
import { Guest, isRefusal, Objection } from "./editor-guest.js";
import { OpenFiles } from "./editor-open-files.js";
import { Pane } from "./editor-pane.js";
import { nameOf, visible } from "./editor-paths.js";
import { Tree } from "./editor-tree.js";
import { Watcher } from "./editor-watcher.js";
import { notify } from "./frame.js";
import { t, translatePage } from "./language.js";
import { letterOf } from "./letters.js";
import { ask } from "./question.js";
import { hasMouse } from "./tabs.js";

const ID = "editor";

/** @type {[import("./dom.js").Icon, import("./language.js").Word, (context: actions.Context) => unknown][]} */
const TOOLS = [
  ["newFile", "newFile", actions.newFile],
  ["newFolder", "newFolder", actions.newFolder],
  ["upload", "upload", actions.chooseUploads],
  ["download", "downloadFile", actions.download],
  ["pencil", "rename", actions.rename],
  ["trash", "delete", actions.remove],
];

export class Editor {
  /** By a machine's id. Each keeps its open files and unsaved text while another is shown. @type {Map<string, actions.Context>} */
  #contexts = new Map();
  /** The one that is shown. There is none before the first session. @type {actions.Context | undefined} */
  #context;
  /** @type {Machine[]} */
  #machines = [];
  /** The id of the machine that is shown. */
  #shown = "";
  #path = "";
  #key = "";
  /** The tree's selection follows the current file, so that its buttons act on what is in view. */
  #revealed = "";
  #watcher = new Watcher(
    () => this.#look(),
    () => this.#drawFiles(),
  );
  #tree = this.#makeTree();
  #chooser = h("select", { "data-label": "filesOn", hidden: true });
  #root = h("button", { class: "quiet root", click: () => this.#act(actions.openPath) });
  #side = h("div", { class: "side" });
  #toggle = h("button", { class: "icon", "data-label": "showFiles", "aria-expanded": "true" }, icon("sidebar"));
  #pane = new Pane(this.#toggle, () => this.#tree.focus());
  #cover = h("p", { class: "blank cover", role: "status", hidden: true });
  #element = h("div", { class: "editor" }, this.#side, this.#pane.element, this.#cover);
  #workbench;

  /** @param {import("./workbench.js").Workbench} workbench */
  constructor(workbench) {
    this.#workbench = workbench;
    const tools = TOOLS.map(([name, word, action]) =>
      h("button", { class: "icon", "data-label": word, click: () => this.#act(action) }, icon(name)),
    );
    this.#side.append(this.#chooser, h("div", { class: "toolbar" }, ...tools), this.#root, this.#tree.element);
    this.#chooser.onchange = () => this.#choose(this.#chooser.value);
    this.#toggle.onclick = () => this.#showTree(this.#side.hidden);
    this.#element.addEventListener("focusin", ({ relatedTarget }) => {
      if (!(relatedTarget instanceof Node && this.#element.contains(relatedTarget))) this.#watcher.soon();
    });
    this.#acceptDrops();
    addEventListener("keydown", (event) => this.#shortcut(event));
    addEventListener("beforeunload", (event) => {
      if ([...this.#contexts.values()].some(({ files }) => files.drafts.unkept.size)) event.preventDefault();
    });
    workbench.on("output", () => this.#watcher.soon());
    workbench.add({
      id: ID,
      icon: "pencil",
      label: () => t("editor"),
      element: this.#element,
      focus: () => this.#pane.focus() || this.#tree.focus(),
      isMarked: () => this.#unsaved().length > 0,
      onShow: () => this.#watch(),
      onHide: () => this.#watch(),
    });
    translatePage();
  }

  /** Another session has other files, and unsaved text of its own. @type {(path: string, key: string) => void} */
  use(path, key) {
    if (this.#key === key) return;
    [this.#path, this.#key, this.#machines] = [path, key, []];
    this.#contexts.clear();
    this.#watch();
  }

  /** @param {Machine[]} machines */
  setMachines(machines) {
    this.#machines = machines;
    const added = machines.filter(({ id }) => !this.#contexts.has(id));
    for (const { id } of added) this.#contexts.set(id, this.#makeContext(id));
    if (added.length > 0) this.#show(memory.get(`editor.${this.#key}`) ?? "");
    this.#watch();
  }

  draw() {
    this.#tree.draw();
    this.#drawFiles();
  }

  /** For what is about to use the guest's files. Gives whether to go on, after asking about any that are unsaved. */
  async confirmSaved() {
    const savable = () => this.#unsaved().filter(({ machine }) => machine.ready);
    if (savable().length === 0) return true;
    let skips = false;
    const skip = () => {
      skips = true;
    };
    const names = savable()
      .map(({ machine: { label }, file }) => `${label && `${label}:`}${visible(nameOf(file.path))}`)
      .join(", ");
    const submit = () => Promise.all(savable().map(({ file }) => file.save()));
    const options = { isHarmless: true, submit, alternative: { label: t("continueUnsaved"), act: skip } };
    if (!(await ask(t("unsavedTitle"), t("unsavedText", { names }), t("saveAndContinue"), options))) return false;
    const [failed] = savable();
    if (skips || !failed) return true;
    this.#choose(failed.machine.id);
    this.#context?.files.select(failed.file);
    this.#workbench.show(ID);
    return false;
  }

  #unsaved() {
    return this.#machines.flatMap((machine) =>
      (this.#contexts.get(machine.id)?.files.unsaved ?? []).map((file) => ({ machine, file })),
    );
  }

  /** @returns {Tree} */
  #makeTree() {
    return new Tree({
      open: ({ path, kind }) => (kind === "BadName" ? notify(t("badName"), true) : this.#open(path)),
      rename: () => this.#act(actions.rename),
      delete: () => this.#act(actions.remove),
      expand: () => this.#watcher.now(),
      change: () => this.#drawRoot(),
    });
  }

  /** @param {string} id @returns {actions.Context} */
  #makeContext(id) {
    const [key, guest, tree] = [id ? `${this.#key}.${id}` : this.#key, new Guest(this.#path, id), this.#makeTree()];
    tree.use(key);
    const files = new OpenFiles(guest, key, () => this.#drawFiles());
    const open = async (/** @type {string} */ path) => {
      if (guest === this.#context?.guest) await this.#open(path);
      else files.open(path);
    };
    return { guest, files, tree, look: () => this.#watcher.now(), open };
  }

  /** @param {string} id */
  #choose(id) {
    if (id === this.#shown) return;
    memory.set(`editor.${this.#key}`, id);
    this.#show(id);
    this.draw();
  }

  /** @param {string} id */
  #show(id) {
    const [shown, context] = [...this.#contexts].find(([other]) => other === id) ?? [...this.#contexts][0];
    if (context === this.#context) return;
    this.#tree.element.replaceWith(context.tree.element);
    [this.#shown, this.#context, this.#tree, this.#revealed] = [shown, context, context.tree, ""];
    this.#watcher.trouble = undefined;
    this.#watch();
    this.#watcher.now();
  }

  #machine() {
    return this.#machines.find(({ id }) => id === this.#shown);
  }

  #watch() {
    this.#watcher.setActive(Boolean(this.#machine()?.ready) && this.#workbench.isShown(ID));
  }

  async #look() {
    if (!this.#context) return;
    const { guest, files, tree } = this.#context;
    const paths = [...tree.folders, ...files.all.map(({ path }) => path)];
    const [states] = await Promise.all([guest.inspect(paths), this.#pane.load()]);
    if (guest !== this.#context.guest) return;
    tree.update(states);
    // One at a time, the current one first, since a browser has few connections.
    for (const file of new Set([files.current, ...files.all])) {
      const state = file && states.get(file.path);
      if (state) await file.follow(state);
    }
  }

  /** @param {string} path */
  async #open(path) {
    const file = this.#context?.files.open(path);
    this.#tree.reveal(path);
    // On a narrow screen the tree covers the text.
    if (getComputedStyle(this.#side).position === "absolute") this.#showTree(false);
    const focused = document.activeElement;
    const looked = this.#watcher.now();
    if (file?.content === undefined) await looked;
    const isUndisturbed =
      [focused, document.body].includes(document.activeElement) || this.#side.matches(":focus-within");
    if (hasMouse() && isUndisturbed && file === this.#context?.files.current) this.#pane.focus();
  }

  /** @param {(context: actions.Context) => unknown} action */
  #act(action) {
    if (this.#context) action(this.#context);
  }

  /** @param {boolean} isShown */
  #showTree(isShown) {
    this.#side.hidden = !isShown;
    this.#toggle.ariaExpanded = String(isShown);
  }

  #drawRoot() {
    const path = visible(this.#tree.root);
    this.#root.title = t("openPath");
    this.#root.ariaLabel = `${t("openPath")}: ${path}`;
    redraw(this.#root, path, () => [icon("folder"), h("span", {}, path)]);
  }

  #drawChooser() {
    const unsaved = this.#unsaved().map(({ machine }) => machine.id);
    const options = this.#machines.map(({ id, label }) => [
      unsaved.includes(id) ? t("unsavedFile", { name: label }) : label,
      id,
    ]);
    this.#chooser.hidden = options.length < 2;
    redraw(this.#chooser, options, () => options.map(([text, id]) => new Option(text, id)));
    this.#chooser.value = this.#shown;
  }

  #drawFiles() {
    if (!this.#context) return;
    const { label = "", ready } = this.#machine() ?? {};
    const trouble = label && !ready ? new Objection(t("machineNotReady", { machine: label })) : this.#watcher.trouble;
    this.#drawChooser();
    const path = this.#context.files.current?.path ?? "";
    if (path !== this.#revealed && path) {
      this.#tree.reveal(path);
      this.#watcher.soon();
    }
    this.#revealed = path;
    const word = this.#pane.isUnavailable ? "noCodeMirror" : isRefusal(trouble, "AgentTooOld") && "editorAgentTooOld";
    this.#cover.hidden = !word;
    redraw(this.#cover, word, () => [word && t(word)]);
    this.#pane.draw(this.#context.files, trouble, label);
    this.#workbench.draw();
  }

  /** A terminal keeps Ctrl+S for itself. @param {KeyboardEvent} event */
  #shortcut(event) {
    const { ctrlKey, metaKey, altKey, target } = event;
    if (letterOf(event) !== "s" || !(ctrlKey || metaKey) || altKey || !this.#workbench.isShown(ID)) return;
    if (target instanceof Element && target.closest(".xterm, dialog")) return;
    event.preventDefault();
    this.#pane.save();
  }

  /** The listeners capture, or CodeMirror would put a dropped file's text into the open one. */
  #acceptDrops() {
    for (const type of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
      const listener = (/** @type {DragEvent} */ event) => {
        const { dataTransfer, target } = event;
        if (!dataTransfer?.types.includes("Files")) return;
        event.preventDefault();
        event.stopPropagation();
        const folder = this.#tree.folderFor(target);
        if (type === "dragover") this.#element.dataset.drop = t("dropToUpload", { folder: visible(folder) });
        else delete this.#element.dataset.drop;
        if (type === "drop") this.#act((context) => actions.uploadDropped(context, folder, dataTransfer));
      };
      this.#element.addEventListener(type, listener, { capture: true });
    }
  }
}
