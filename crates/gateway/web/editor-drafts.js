// Unsaved text, kept in the browser's storage.
//
// Each load of the page writes records of its own, so two tabs never overwrite each other's. A page also shows
// what another left unsaved, follows that record, and takes it over once it is edited. If the other is still open, it
// writes its own again.

const PREFIX = "labyard.draft.";
const KEPT_MS = 30 * 24 * 3600 * 1000;
const PAGE = crypto.getRandomValues(new Uint32Array(2)).join("-");

/** @typedef {import("./editor-file.js").OpenFile} OpenFile */
/** @typedef {{path: string, content: string, version?: string, session: string, page: string, at: number}} Draft */
/** @typedef {{key: string, draft: Draft}} Stored */

export class Drafts {
  /** @type {Map<OpenFile, Stored>} */
  #held = new Map();
  /** Those whose text the browser would not store. @type {Set<OpenFile>} */
  unkept = new Set();
  #session;

  /** @param {string} session */
  constructor(session) {
    this.#session = session;
    addEventListener("storage", (event) => this.#followOtherTab(event));
  }

  /** This tab's drafts come first, and then the newest for each other path. @param {(path: string) => OpenFile} open */
  restore(open) {
    const before = swapPage(this.#session);
    const stored = readAll().filter(({ draft }) => draft.session === this.#session);
    const isOwn = (/** @type {Stored} */ { draft }) => draft.page === before;
    stored.sort((a, b) => Number(isOwn(b)) - Number(isOwn(a)) || b.draft.at - a.draft.at);
    for (const record of stored) {
      const file = open(record.draft.path);
      if (file.isDirty) continue;
      this.#adopt(file, record);
      if (isOwn(record)) this.#write(file);
    }
  }

  /** @param {OpenFile} file */
  keep(file) {
    if (!file.isDirty) return this.forget(file);
    const { path, content, version } = this.#held.get(file)?.draft ?? {};
    if (path !== file.path || content !== file.content || version !== file.base.version) this.#write(file);
  }

  /** @param {OpenFile} file */
  forget(file) {
    const held = this.#held.get(file);
    this.#held.delete(file);
    this.unkept.delete(file);
    if (held) localStorage.removeItem(held.key);
  }

  /** @param {StorageEvent} event */
  #followOtherTab({ key, newValue }) {
    /** @type {Draft | undefined} */
    const draft = key?.startsWith(PREFIX) && newValue ? JSON.parse(newValue) : undefined;
    for (const [file, held] of [...this.#held]) {
      const isOwn = held.draft.page === PAGE;
      if (!isOwn && key && draft?.session === this.#session && draft.path === file.path) {
        this.#adopt(file, { key, draft });
      } else if (key === held.key || key === null) {
        // The record is gone, or its file has been renamed. No key means that all of the storage was cleared.
        this.#held.delete(file);
        if (isOwn) this.keep(file);
        else file.discard();
      }
    }
  }

  /** @param {OpenFile} file @param {Stored} record */
  #adopt(file, record) {
    this.#held.set(file, record);
    file.restore(record.draft);
  }

  /** @param {OpenFile} file */
  #write(file) {
    const { id, path, content = "", base } = file;
    const key = `${PREFIX}${PAGE}.${id}`;
    const draft = { path, content, version: base.version, session: this.#session, page: PAGE, at: Date.now() };
    try {
      localStorage.setItem(key, JSON.stringify(draft));
    } catch {
      this.unkept.add(file);
      return;
    }
    if (this.#held.get(file)?.key !== key) this.forget(file);
    this.unkept.delete(file);
    this.#held.set(file, { key, draft });
  }
}

/** Gives the page that this tab had before a reload, and notes this one. @param {string} session */
function swapPage(session) {
  try {
    const before = sessionStorage.getItem(PREFIX + session);
    sessionStorage.setItem(PREFIX + session, PAGE);
    return before;
  } catch {
    return null;
  }
}

/** Also deletes the old ones, since nothing else would once their session has gone. @returns {Stored[]} */
function readAll() {
  try {
    return Object.keys(localStorage).flatMap((key) => {
      if (!key.startsWith(PREFIX)) return [];
      const draft = JSON.parse(localStorage.getItem(key) ?? "{}");
      if (Date.now() - draft.at < KEPT_MS) return [{ key, draft }];
      localStorage.removeItem(key);
      return [];
    });
  } catch {
    return [];
  }
}
