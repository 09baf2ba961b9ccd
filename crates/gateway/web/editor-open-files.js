// The files that are open on one machine, which outlive a reload.

import { memory } from "./dom.js";
import { Drafts } from "./editor-drafts.js";
import { OpenFile } from "./editor-file.js";
import { isWithin, moved } from "./editor-paths.js";

export class OpenFiles {
  /** @type {OpenFile[]} */
  all = [];
  /** @type {OpenFile | undefined} */
  current;
  #guest;
  #key;
  #onChange;

  /** @param {import("./editor-guest.js").Guest} guest @param {string} key @param {() => void} onChange */
  constructor(guest, key, onChange) {
    this.#guest = guest;
    this.#key = `files.${key}`;
    this.#onChange = onChange;
    this.drafts = new Drafts(key);
    // No path has a NUL in it.
    const [current, ...paths] = (memory.get(this.#key) ?? "").split("\0");
    for (const path of paths) this.#add(path);
    this.drafts.restore((path) => this.#add(path));
    this.current = this.all.find(({ path }) => path === current) ?? this.all[0];
  }

  get unsaved() {
    return this.all.filter(({ isDirty }) => isDirty);
  }

  /** @param {string} path */
  open(path) {
    const file = this.#add(path);
    this.select(file);
    return file;
  }

  /** @param {OpenFile | undefined} file */
  select(file) {
    this.current = file;
    memory.set(this.#key, [file, ...this.all].map((open) => open?.path).join("\0"));
    this.#onChange();
  }

  /** @param {OpenFile} file */
  close(file) {
    const index = this.all.indexOf(file);
    this.all = this.all.filter((other) => other !== file);
    this.drafts.forget(file);
    this.select(file === this.current ? (this.all[index] ?? this.all.at(-1)) : this.current);
    file.discard();
  }

  /** Unsaved text stays open. @param {string} gone */
  closeWithin(gone) {
    for (const file of this.all) if (!file.isDirty && isWithin(file.path, gone)) this.close(file);
  }

  /** @param {string} from @param {string} to */
  move(from, to) {
    this.closeWithin(to);
    for (const file of this.all) {
      file.path = moved(file.path, from, to);
      this.drafts.keep(file);
    }
    this.select(this.current);
  }

  /** @param {string} path */
  #add(path) {
    const open = this.all.find((file) => file.path === path);
    if (open) return open;
    const file = new OpenFile(path, this.#guest, (changed) => {
      if (this.all.includes(changed)) this.drafts.keep(changed);
      this.#onChange();
    });
    this.all.push(file);
    return file;
  }
}
