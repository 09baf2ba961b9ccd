// The right of the editor: the open files' tabs, the current one's text, and what the learner must know about it.

import { h, icon, redraw, spinner } from "./dom.js";
import { Code, languageOf, loadCodeMirror } from "./editor-code.js";
import { describe, isRefusal } from "./editor-guest.js";
import { folderOf, nameOf, visible } from "./editor-paths.js";
import { announce } from "./frame.js";
import { t } from "./language.js";
import { Silence } from "./link.js";
import { ask } from "./question.js";
import { drawTabs, hasMouse, makePanel } from "./tabs.js";

/** @typedef {import("./editor-file.js").OpenFile} OpenFile */
/** @typedef {import("./editor-open-files.js").OpenFiles} OpenFiles */

export class Pane {
  /** The gateway was built without CodeMirror. */
  isUnavailable = false;
  /** @type {Code | undefined} */
  #code;
  /** @type {OpenFiles | undefined} */
  #files;
  #tabs = h("div", { role: "tablist" });
  #find = h(
    "button",
    { class: "icon", "data-label": "findAndReplace", click: () => this.#code?.find() },
    icon("search"),
  );
  #save = h("button", { class: "quiet save", "aria-keyshortcuts": "Control+S", click: () => this.save() });
  #alerts = h("div", { class: "alerts", role: "alert" });
  #text = h("div", { class: "text" });
  #blank = h("p", { class: "blank", role: "status" });
  #panel = h("div", { class: "file" }, this.#text, this.#blank);
  #status = h("div", { class: "status" });
  #focusTree;

  /** @param {Element} toggle Shows and hides the tree. @param {() => void} focusTree */
  constructor(toggle, focusTree) {
    this.#focusTree = focusTree;
    // Most mice cannot scroll sideways.
    this.#tabs.addEventListener("wheel", ({ deltaY }) => this.#tabs.scrollBy(deltaY, 0), { passive: true });
    const bar = h("div", { class: "bar toolbar" }, toggle, this.#tabs, this.#find, this.#save);
    this.element = h("div", { class: "pane" }, bar, this.#alerts, this.#panel, this.#status);
  }

  async load() {
    if (this.#code || this.isUnavailable) return;
    const cm = await loadCodeMirror();
    this.isUnavailable = !cm;
    this.#code = cm && new Code(cm, this.#text);
  }

  /** False if there is no text to take the focus. */
  focus() {
    if (!this.#text.hidden) this.#code?.focus();
    return !this.#text.hidden;
  }

  async save(overwrites = false) {
    const file = this.#files?.current;
    await file?.save(overwrites);
    if (file?.content !== undefined && !file.failure) announce(t("savedFile", { name: visible(nameOf(file.path)) }));
  }

  /** @param {OpenFiles} files @param {unknown} trouble Why the guest could not be asked. @param {string} machine Its label. */
  draw(files, trouble, machine) {
    this.#files = files;
    const file = files.current;
    const hasText = this.#code !== undefined && file?.content !== undefined;
    this.#text.hidden = this.#find.hidden = this.#save.hidden = !hasText;
    this.#blank.hidden = hasText;
    if (file?.content !== undefined) this.#code?.show(file, file.content);
    this.#drawTabs(files);
    const name = visible(nameOf(file?.path ?? ""));
    const blank = file ? file.found?.problem : "chooseFile";
    redraw(this.#blank, [blank, name], () => [blank ? t(blank, { name }) : spinner()]);
    const word = file?.canSave ? "save" : "saved";
    this.#save.ariaDisabled = String(!file?.canSave);
    this.#save.title = "Ctrl+S";
    redraw(this.#save, [word, file?.isSaving], () => [file?.isSaving && spinner(), t(word)]);
    this.#drawAlerts(files, trouble);
    const format = file && hasText ? this.#code?.formatOf(file) : undefined;
    const facts = [file && languageOf(file), format?.hasCrlf && "CRLF", format?.hasBom && "BOM"].filter(Boolean);
    redraw(this.#status, [machine, file?.path, facts], () => [
      h("span", { class: "path" }, machine && `${machine}:`, visible(file?.path ?? "")),
      h("span", { id: "leave-editor" }, t("leaveEditor")),
      h("span", {}, facts.join(" · ")),
    ]);
  }

  /** @param {OpenFiles} files */
  #drawTabs(files) {
    const names = files.all.map(({ path }) => nameOf(path));
    const tabs = files.all.map((file, index) => {
      const isAmbiguous = names.indexOf(names[index]) !== names.lastIndexOf(names[index]);
      return {
        id: file.id,
        icon: /** @type {import("./dom.js").Icon} */ (file.hasConflict || file.isMissing ? "alert" : "file"),
        label: visible(isAmbiguous ? `${nameOf(folderOf(file.path))}/${names[index]}` : names[index]),
        isSelected: file === files.current,
        isMarked: file.isDirty,
        select: () => files.select(file),
        focus: () => this.focus(),
        close: () => this.#close(files, file),
      };
    });
    this.#tabs.ariaLabel = t("openFiles");
    drawTabs(this.#tabs, tabs);
    for (const [index, tab] of [...this.#tabs.children].entries()) {
      const { path, isDirty } = files.all[index];
      tab.setAttribute("title", isDirty ? t("unsavedFile", { name: visible(path) }) : visible(path));
    }
    if (files.current) makePanel(this.#panel, files.current.id);
    else for (const name of ["role", "aria-labelledby"]) this.#panel.removeAttribute(name);
  }

  /** @param {OpenFiles} files @param {unknown} trouble */
  #drawAlerts({ current: file, drafts }, trouble) {
    const isGone = file?.isMissing && file.content !== undefined;
    const change = file?.hasConflict ? t("fileConflict") : isGone && t("fileGone");
    const isExplained = isRefusal(file?.failure, "FileChanged", "FileExists");
    const failure =
      Boolean(file?.failure) && t("notSaved", { why: isExplained ? "" : describeRepeatable(file?.failure) });
    const first = [failure, change].filter(Boolean).join(" ") || (Boolean(trouble) && describeRepeatable(trouble));
    const second = file && drafts.unkept.has(file) && t("draftNotKept");
    /** @type {(word: import("./language.js").Word, action: () => unknown) => Node} */
    const choice = (word, action) => {
      const click = () => {
        action();
        if (hasMouse()) this.focus();
      };
      return h("button", { click }, t(word));
    };
    redraw(this.#alerts, [file?.id, first, second], () => {
      const choices = file?.hasConflict
        ? [choice("overwriteTheirs", () => this.save(true)), choice("discardMine", () => file.discard())]
        : [];
      return [first && drawAlert(first, choices), second && drawAlert(second, [])];
    });
  }

  /** @param {OpenFiles} files @param {OpenFile} file */
  async #close(files, file) {
    if (file.isDirty) {
      let discards = false;
      const discard = () => {
        discards = true;
      };
      const options = {
        isHarmless: true,
        submit: () => file.save(),
        alternative: { label: t("discard"), act: discard },
      };
      const title = t("closeUnsavedTitle", { name: visible(nameOf(file.path)) });
      if (!(await ask(title, t("closeUnsavedText"), t("save"), options))) return;
      // Its tab says why the save failed.
      if (file.isDirty && !discards) return files.select(file);
    }
    files.close(file);
    if (hasMouse() && !this.focus()) this.#focusTree();
  }
}

/** A look or a save can be repeated, so the learner need not find out whether it went through. @param {unknown} error */
const describeRepeatable = (error) => (error instanceof Silence ? t("unreachable") : describe(error));

/** @type {(text: string, choices: Node[]) => Node} */
const drawAlert = (text, choices) =>
  h("div", { class: "banner warning" }, icon("alert"), h("span", {}, text), h("div", {}, ...choices));
