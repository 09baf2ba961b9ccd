// The tree of the guest's files.

import { h, icon, memory, redraw } from "./dom.js";
import { folderOf, HOME, isWithin, join, moved, nameOf, visible } from "./editor-paths.js";
import { t } from "./language.js";

/** @typedef {import("./editor-guest.js").Kind} Kind */
/** @typedef {import("./editor-guest.js").PathState} PathState */
/** @typedef {{path: string, kind: Kind}} Item */
/** With a note, it is a remark about its folder. @typedef {Item & {level: number, isOpen?: boolean, note?: import("./language.js").Word}} Row */

const { compare } = new Intl.Collator(undefined, { numeric: true });

/** Folders come before files, and hidden names after both. @param {{name: string, kind: Kind}} entry */
const rank = ({ name, kind }) => (name.startsWith(".") ? 2 : 0) + (kind === "Folder" ? 0 : 1);

export class Tree {
  element = h("div", { class: "tree", role: "tree" });
  root = HOME;
  /** @type {Set<string>} */
  #expanded = new Set();
  /** @type {Map<string, PathState>} */
  #listings = new Map();
  /** @type {Row[]} */
  #rows = [];
  #selected = "";
  /** A row is scrolled to once, when it has been selected and is there. */
  #scrolledTo = "";
  #key = "";
  #on;

  /** @param {{open: (item: Item) => void, rename: () => void, delete: () => void, expand: () => void, change: () => void}} on */
  constructor(on) {
    this.#on = on;
    this.element.onkeydown = (event) => this.#press(event);
    this.element.onclick = ({ target, detail: clicks }) => {
      const row = this.#rowAt(target);
      // A double click would close the folder that it has just opened.
      if (clicks > 1 && row?.kind === "Folder") return;
      this.#select(row?.path ?? "");
      if (row) this.#activate(row);
    };
  }

  /** @param {string} key */
  use(key) {
    this.#key = `tree.${key}`;
    const [root, ...expanded] = (memory.get(this.#key) ?? HOME).split("\0");
    [this.root, this.#expanded, this.#listings, this.#selected] = [root, new Set(expanded), new Map(), ""];
  }

  /** @returns {Item | undefined} */
  get selected() {
    return this.#rows.find(({ path, note }) => !note && path === this.#selected);
  }

  /** The folders whose entries are shown. */
  get folders() {
    /** @type {(folder: string) => boolean} */
    const isShown = (folder) =>
      folder === this.root || (folder !== "/" && this.#expanded.has(folder) && isShown(folderOf(folder)));
    return [this.root, ...this.#expanded].filter(isShown);
  }

  /** Where new files go: by the row that `target` is in, or without one by the selection. @param {EventTarget | null} [target] */
  folderFor(target) {
    const item = target instanceof Node && this.element.contains(target) ? this.#rowAt(target) : this.selected;
    if (!item) return this.root;
    return item.kind === "Folder" ? item.path : folderOf(item.path);
  }

  /** @param {Map<string, PathState>} states */
  update(states) {
    for (const folder of this.folders) {
      const state = states.get(folder);
      if (!state) continue;
      state.entries.sort((a, b) => rank(a) - rank(b) || compare(a.name, b.name));
      this.#listings.set(folder, state);
      if (state.kind === "Missing") this.#expanded.delete(folder);
    }
    if (this.root !== HOME && states.get(this.root)?.kind === "Missing") {
      this.startAt(HOME);
      this.#on.expand();
    }
    this.draw();
  }

  /** @param {string} folder */
  startAt(folder) {
    [this.root, this.#selected, this.#listings] = [folder, "", new Map()];
    this.#remember();
  }

  /** Opens the folders above a path and selects it. Outside the tree, nothing is selected. @param {string} path */
  reveal(path) {
    if (path === this.root || !isWithin(path, this.root)) return this.#select("");
    for (let folder = folderOf(path); folder !== this.root; folder = folderOf(folder)) this.#expanded.add(folder);
    this.#selected = path;
    this.#remember();
  }

  /** @param {string} from @param {string} to */
  move(from, to) {
    this.#expanded = new Set([...this.#expanded].map((folder) => moved(folder, from, to)));
    this.reveal(to);
  }

  focus() {
    this.element.querySelector("[tabindex='0']")?.closest("div")?.focus();
  }

  draw() {
    const hadFocus = this.element.contains(document.activeElement);
    this.#rows = this.#rowsOf(this.root, 1);
    const selected = this.selected;
    const entry = selected ?? this.#rows[0];
    this.element.ariaLabel = t("files");
    redraw(this.element, [this.#rows, this.#selected], () =>
      this.#rows.map((row) => drawRow(row, row === selected, row === entry)),
    );
    if (hadFocus && !this.element.contains(document.activeElement)) this.focus();
    if (selected && selected.path !== this.#scrolledTo) {
      this.#scrolledTo = selected.path;
      this.element.querySelector("[aria-selected=true]")?.scrollIntoView({ block: "nearest" });
    }
    this.#on.change();
  }

  /** @type {(folder: string, level: number) => Row[]} */
  #rowsOf(folder, level) {
    const listing = this.#listings.get(folder);
    const rows = (listing?.entries ?? []).flatMap(({ name, kind }) => {
      const path = join(folder, name);
      const isOpen = kind === "Folder" && this.#expanded.has(path);
      // Only a rewritten agent lists an empty name, which would make a folder its own child.
      return [{ path, kind, level, isOpen }, ...(isOpen && name ? this.#rowsOf(path, level + 1) : [])];
    });
    const note = noteOn(listing);
    return note ? [{ path: folder, kind: "Folder", level, note }, ...rows] : rows;
  }

  /** @param {EventTarget | null} target */
  #rowAt(target) {
    const element = target instanceof Element && target.closest("[role=treeitem]");
    return element ? this.#rows[[...this.element.children].indexOf(element)] : undefined;
  }

  /** @param {Row} row */
  #activate(row) {
    if (row.note) return;
    if (row.kind !== "Folder") return this.#on.open(row);
    if (!this.#expanded.delete(row.path)) this.#expanded.add(row.path);
    this.#remember();
    if (!row.isOpen) this.#on.expand();
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    const items = this.#rows.filter(({ note }) => !note);
    const row = this.#rowAt(event.target);
    if (!row || event.ctrlKey || event.metaKey || event.altKey) return;
    const index = items.indexOf(row);
    const go = (/** @type {Row | undefined} */ to) => {
      if (!to) return;
      this.#select(to.path);
      this.focus();
    };
    const onRow = (/** @type {() => void} */ action) => () => {
      go(row);
      action();
    };
    const activate = onRow(() => this.#activate(row));
    const action = {
      ArrowUp: () => go(items[index - 1]),
      ArrowDown: () => go(items[index + 1]),
      ArrowRight: () => (row.isOpen ? go(items[index + 1]) : row.kind === "Folder" && activate()),
      ArrowLeft: () => (row.isOpen ? activate() : go(items.find(({ path }) => path === folderOf(row.path)))),
      Home: () => go(items[0]),
      End: () => go(items.at(-1)),
      Escape: () => this.#select(""),
      Enter: activate,
      " ": activate,
      F2: onRow(this.#on.rename),
      Delete: onRow(this.#on.delete),
    }[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }

  /** @param {string} path */
  #select(path) {
    this.#selected = path;
    this.draw();
  }

  #remember() {
    memory.set(this.#key, [this.root, ...this.#expanded].join("\0"));
    this.draw();
  }
}

/** @type {(listing: PathState | undefined) => Row["note"]} */
function noteOn(listing) {
  if (!listing) return "folderLoading";
  if (listing.kind !== "Folder") return listing.kind === "Missing" ? "folderMissing" : "folderUnreadable";
  if (listing.truncated) return "folderTruncated";
  return listing.entries.length === 0 ? "folderEmpty" : undefined;
}

/** @type {(row: Row, isSelected: boolean, isEntry: boolean) => Node} */
function drawRow({ path, kind, level, isOpen, note }, isSelected, isEntry) {
  const name = visible(nameOf(path));
  const attributes = { role: "treeitem", "aria-level": String(level), tabindex: isEntry ? "0" : "-1" };
  const style = `--level: ${level - 1}`;
  if (note) return h("div", { ...attributes, style, class: "note" }, t(note));
  const state = { "aria-selected": String(isSelected), "aria-expanded": kind === "Folder" && String(isOpen) };
  const mark = icon(kind === "Folder" ? "chevron" : kind === "File" ? "file" : "alert");
  const looks = { style, class: name.startsWith(".") && "dim", title: name, "data-key": path };
  return h("div", { ...attributes, ...state, ...looks }, mark, h("span", {}, name));
}
