// One open file: the learner's content, what it was made from, and what the guest has now.

import { ANY_VERSION, isRefusal, Objection } from "./editor-guest.js";
import { TEXT_BYTES } from "./editor-text.js";
import { t } from "./language.js";

/** @typedef {import("./editor-guest.js").Found} Found */

let serial = 0;

export class OpenFile {
  id = `file-${++serial}`;
  /** There is none until the file has been read as text. @type {string | undefined} */
  content;
  /** What the content was made from. After a reload only its version is known. @type {Found} */
  base = {};
  /** What the guest had when it was last read. @type {Found | undefined} */
  found;
  /** Why the last save failed. @type {unknown} */
  failure;
  isSaving = false;
  /** The version that was last read, or else the kind of what was there. */
  #seen = "";
  /** The content when Save was last pressed. A save may wait for its turn, and must not take what is typed meanwhile. @type {string | undefined} */
  #toSave;
  /** Contents that were sent without a reply, and so may be in the guest. @type {Set<string>} */
  #unconfirmed = new Set();
  /** Reads and saves take turns, so that a slow reply cannot undo a later one. @type {Promise<unknown>} */
  #turn = Promise.resolve();
  #guest;
  #onChange;

  /** @param {string} path @param {import("./editor-guest.js").Guest} guest @param {(file: OpenFile) => void} onChange */
  constructor(path, guest, onChange) {
    this.path = path;
    this.#guest = guest;
    this.#onChange = () => onChange(this);
  }

  get isDirty() {
    return this.content !== this.base.content;
  }

  get isMissing() {
    return this.found?.problem === "fileMissing";
  }

  get hasConflict() {
    if (this.content === undefined || !this.found || this.isMissing) return false;
    return !this.found.version || this.found.version !== this.base.version;
  }

  get canSave() {
    return this.isDirty || (this.isMissing && this.content !== undefined);
  }

  /** @param {string} content */
  edit(content) {
    this.content = content;
    if (!this.isDirty) this.failure = undefined;
    this.#onChange();
  }

  /** Takes unsaved content from the browser's storage. @param {{content: string, version?: string}} draft */
  restore({ content, version }) {
    this.base = this.found && this.found.version === version ? this.found : { version };
    this.edit(content);
  }

  /** Gives up the learner's content for the guest's, and with it the saves that are waiting. */
  discard() {
    this.#toSave = undefined;
    this.base = this.found ?? {};
    this.content = this.base.content;
    this.failure = undefined;
    this.#onChange();
  }

  /** Reads the file if it is not as it was. @param {Pick<import("./editor-guest.js").PathState, "kind" | "version">} state */
  follow({ kind, version }) {
    return this.#inTurn(async () => {
      if ((version ?? kind) !== this.#seen) await this.#read(kind);
    });
  }

  /** Only with `overwrites` does it replace a change, and then only the one that the learner was told of. */
  save(overwrites = false) {
    const agreed = overwrites ? (this.found?.version ?? ANY_VERSION) : undefined;
    this.#toSave = this.content;
    return this.#inTurn(async () => {
      if (!agreed && !this.isMissing && this.#toSave === this.base.content) return;
      this.isSaving = true;
      this.#onChange();
      this.failure = await this.#write(agreed)
        .catch((error) => this.#recover(error))
        .catch((error) => error);
      this.isSaving = false;
      this.#onChange();
    });
  }

  /** @param {string} [agreed] */
  async #write(agreed) {
    const content = this.#toSave;
    if (content === undefined) return;
    const body = new Blob([content]);
    if (body.size > TEXT_BYTES) throw new Objection(t("textTooLarge"));
    this.#unconfirmed.add(content);
    const expected = agreed ?? (this.isMissing ? undefined : this.base.version);
    this.#seen = await this.#guest.write(this.path, body, expected);
    this.base = this.found = { content, version: this.#seen };
    this.#unconfirmed.clear();
  }

  /** The change that stopped a save may be an earlier save, whose reply was lost. @param {unknown} error */
  async #recover(error) {
    if (!isRefusal(error, "FileChanged", "FileExists")) throw error;
    await this.#read();
    if (this.hasConflict || this.isMissing) throw error;
    await this.#write();
  }

  async #read(kind = "") {
    const { path } = this;
    const found = await this.#guest.read(path);
    if (path === this.path) this.receive(found, kind);
  }

  /** Takes in what the guest has now. @param {Found} found */
  receive(found, kind = "") {
    // Why a save failed says nothing of the next, once the file has changed again or the machine has been reset.
    if (found.problem !== this.found?.problem || found.version !== this.found?.version) this.failure = undefined;
    [this.found, this.#seen] = [found, found.version ?? kind];
    // The last text of a file that has gone stays, so that it can be put back.
    if (this.isMissing) return this.#onChange();
    if (!this.isDirty || found.content === this.content) return this.discard();
    const isOwn = found.content !== undefined && this.#unconfirmed.has(found.content);
    if (isOwn || (found.version && found.version === this.base.version)) this.base = found;
    this.#onChange();
  }

  /** @param {() => Promise<void>} work */
  #inTurn(work) {
    const done = this.#turn.then(work);
    this.#turn = done.catch(() => {});
    return done;
  }
}
