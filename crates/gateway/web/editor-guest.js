// The guest's files, through the gateway's routes for the editor.

import { decode } from "./editor-text.js";
import { explain } from "./frame.js";
import { isWord, t } from "./language.js";
import { call, Refusal } from "./link.js";
import { onMachine } from "./machine-list.js";

/** The agent's limit for an upload or a download. */
export const FILE_BYTES = 100 << 20;
export const ANY_VERSION = "any";
/** The gateway's limit for one request. */
const PATHS = 64;
/** Proxies refuse a request line of 8 KiB. */
const QUERY_LENGTH = 7000;

/** @typedef {"File" | "Folder" | "Special" | "Missing" | "BadName" | "Unreadable"} Kind */
/** @typedef {{kind: Kind, version: string | null, entries: {name: string, kind: Kind}[], truncated: boolean}} PathState */
/** A file as it was found: its content, or why it has none to edit. @typedef {{version?: string, content?: string, problem?: import("./language.js").Word}} Found */

/** Why a file cannot be read, by the gateway's reason. @type {Record<string, import("./language.js").Word | undefined>} */
const UNREADABLE = {
  NotFound: "fileMissing",
  NotAFile: "fileSpecial",
  TooLarge: "fileTooLarge",
  ReadOnly: "fileUnreadable",
  Refused: "fileUnreadable",
};

/** Something that the page itself refuses. Its message is for the learner. */
export class Objection extends Error {}

/** @type {(error: unknown, ...reasons: string[]) => boolean} */
export const isRefusal = (error, ...reasons) => error instanceof Refusal && reasons.includes(error.reason);

/** @param {unknown} error */
export function describe(error) {
  if (error instanceof Objection) return error.message;
  if (!(error instanceof Refusal)) return explain(error);
  if (error.status === 413 && !error.reason) return t("editorProxyLimit");
  const word = `editor${error.reason}`;
  return error.reason && isWord(word) ? t(word) : explain(error);
}

export class Guest {
  #route;
  #machine;

  /** @param {string} session The session's route. @param {string} machine Its id. */
  constructor(session, machine) {
    this.#machine = machine;
    this.#route = `${session}/editor`;
  }

  /** What is at each path. It takes one request, unless they are very many. @param {string[]} paths */
  async inspect(paths) {
    /** @type {Map<string, PathState>} */
    const states = new Map();
    for (const query of batches(new Set(paths))) {
      const { items } = await (await call(this.#path(`paths?${query}`))).json();
      for (const [index, path] of query.getAll("path").entries()) states.set(path, items[index]);
    }
    return states;
  }

  /** @type {(path: string) => Promise<Found>} */
  async read(path) {
    try {
      const response = await this.#call("GET", "file", { path });
      const version = response.headers.get("labyard-version");
      if (version) return { version, ...decode(await response.arrayBuffer()) };
      await response.body?.cancel();
      return { problem: "fileTooLarge" };
    } catch (error) {
      const problem = error instanceof Refusal && UNREADABLE[error.reason];
      if (!problem) throw error;
      return { problem };
    }
  }

  /** Its type keeps a browser from showing it as a page of this origin. @param {string} path */
  async download(path) {
    const bytes = await (await this.#call("GET", "file", { path })).blob();
    return new Blob([bytes], { type: "application/octet-stream" });
  }

  /** Without a version, the file must be new. @type {(path: string, body: Blob, version?: string) => Promise<string>} */
  async write(path, body, version) {
    return (await (await this.#call("PUT", "file", version ? { path, version } : { path }, body)).json()).version;
  }

  /** @param {string} path */
  makeFolder(path) {
    return this.#call("PUT", "folder", { path });
  }

  /** @param {string} from @param {string} to */
  rename(from, to) {
    return call(this.#path("rename"), { method: "POST", body: { from, to } });
  }

  /** @param {string} path */
  delete(path) {
    return this.#call("DELETE", "paths", { path });
  }

  /** @type {(method: string, route: string, query: Record<string, string>, body?: Blob) => Promise<Response>} */
  #call(method, route, query, body) {
    return call(this.#path(`${route}?${new URLSearchParams(query)}`), { method, body });
  }

  /** @param {string} rest */
  #path(rest) {
    return onMachine(`${this.#route}/${rest}`, this.#machine);
  }
}

/** @param {Iterable<string>} paths */
function* batches(paths) {
  let query = new URLSearchParams();
  for (const path of paths) {
    const count = query.getAll("path").length;
    if (count === PATHS || (count > 0 && `${query}&${new URLSearchParams({ path })}`.length > QUERY_LENGTH)) {
      yield query;
      query = new URLSearchParams();
    }
    query.append("path", path);
  }
  yield query;
}
