// The emulator that draws a shell: its look, its links, and its size, which another viewer may have set.

import { h } from "./dom.js";

/** In pixels. A screen that is too large for its pane is drawn smaller, and scrolls if that is not enough. */
const FONT = { usual: 14, least: 8 };
/** Longer than the agent takes to answer a resize, so that the text does not shrink while a splitter is dragged. */
const SETTLE_MS = 300;
/** Each way. A guest is untrusted, and could ask for a screen that fills the browser's memory. */
const MOST_CELLS = 1000;
const GUEST_HOSTS = ["localhost", "127.0.0.1", "0.0.0.0", "[::1]", "[::]"];

/** The agent answers programs' questions about colours with the same values. */
const THEME = {
  background: "#10151c",
  foreground: "#dde3ea",
  cursor: "#4fd6be",
  selectionBackground: "#2f4a63",
  black: "#2a323d",
  red: "#ff8080",
  green: "#6fdc9c",
  yellow: "#f0cc70",
  blue: "#7db4ff",
  magenta: "#d7a2ff",
  cyan: "#5fd7d7",
  white: "#c9d1da",
  brightBlack: "#8592a1",
  brightRed: "#ffa3a3",
  brightGreen: "#9aeabb",
  brightYellow: "#f7de9b",
  brightBlue: "#a5cbff",
  brightMagenta: "#e5c1ff",
  brightCyan: "#8fe7e7",
  brightWhite: "#ffffff",
};

/** Whether the browser could load xterm.js and its add-ons. */
export const hasXterm = ["Terminal", "FitAddon", "SearchAddon", "Unicode11Addon", "WebLinksAddon"].every(
  (name) => name in globalThis,
);

/** @typedef {(link: {port: number, path: string}) => void} OnLink */

export class Screen {
  element = h("div", { class: "shell-screen" });
  /** The size that would fill the pane. */
  room = { cols: 80, rows: 24 };
  #fit = new FitAddon.FitAddon();
  #observer;
  #settling = 0;

  /** @param {HTMLElement} parent @param {() => void} onRoom @param {OnLink} [onLink] */
  constructor(parent, onRoom, onLink) {
    parent.append(this.element);
    /** @type {(event: MouseEvent, uri: string) => void} */
    const activate = (event, uri) => {
      // A drag along a link selects it.
      if (event.button === 0 && !this.terminal.hasSelection()) openLink(uri, onLink);
    };
    // A program can give a link any text, so its real address is shown.
    const hover = (/** @type {MouseEvent} */ _, /** @type {string} */ uri) => this.element.setAttribute("title", uri);
    const leave = () => this.element.removeAttribute("title");
    this.terminal = new Terminal({
      theme: THEME,
      fontFamily: getComputedStyle(parent).getPropertyValue("--mono"),
      fontSize: FONT.usual,
      lineHeight: 1.2,
      scrollback: 5000,
      cursorBlink: !matchMedia("(prefers-reduced-motion)").matches,
      linkHandler: { activate, hover, leave },
      // Unicode 11 and the search's highlights need it.
      allowProposedApi: true,
    });
    this.terminal.loadAddon(this.#fit);
    this.terminal.loadAddon(new WebLinksAddon.WebLinksAddon(activate, { hover, leave }));
    this.terminal.loadAddon(new Unicode11Addon.Unicode11Addon());
    this.terminal.unicode.activeVersion = "11";
    this.terminal.open(this.element);
    this.#observer = new ResizeObserver(() => this.measure() && onRoom());
    this.#observer.observe(parent);
  }

  /** Brings `room` up to date, and gives whether it changed. */
  measure() {
    const [before, { fontSize = FONT.usual }] = [this.room, this.terminal.options];
    this.room = this.#roomAt(FONT.usual) ?? before;
    this.terminal.options.fontSize = fontSize;
    this.#scaleSoon();
    return this.room.cols !== before.cols || this.room.rows !== before.rows;
  }

  /** Takes effect after the output that has come so far. @param {{cols: number, rows: number}} size */
  resize({ cols, rows }) {
    const bounded = (/** @type {number} */ cells) => Math.min(Math.trunc(cells) || 1, MOST_CELLS);
    this.terminal.write("", () => {
      this.terminal.resize(bounded(cols), bounded(rows));
      this.#scaleSoon();
    });
  }

  dispose() {
    clearTimeout(this.#settling);
    this.#observer.disconnect();
    this.terminal.dispose();
  }

  /** Leaves the font at that size. @param {number} fontSize */
  #roomAt(fontSize) {
    this.terminal.options.fontSize = fontSize;
    return this.element.clientHeight > 0 ? this.#fit.proposeDimensions() : undefined;
  }

  #scaleSoon() {
    clearTimeout(this.#settling);
    this.#settling = setTimeout(() => {
      const { cols, rows } = this.terminal;
      let fits = false;
      for (let fontSize = FONT.usual; fontSize >= FONT.least && !fits; fontSize--) {
        const room = this.#roomAt(fontSize);
        fits = !room || (room.cols >= cols && room.rows >= rows);
      }
      this.element.classList.toggle("oversized", !fits);
    }, SETTLE_MS);
  }
}

/** The guest's `localhost` is not the browser's, so without `onLink` it opens nothing. @type {(uri: string, onLink?: OnLink) => void} */
function openLink(uri, onLink) {
  if (!URL.canParse(uri)) return;
  const { protocol, hostname, port, pathname, search, hash, href } = new URL(uri);
  if (protocol !== "http:" && protocol !== "https:") return;
  if (!GUEST_HOSTS.includes(hostname)) open(href, "_blank", "noopener,noreferrer");
  else onLink?.({ port: Number(port || (protocol === "http:" ? 80 : 443)), path: pathname + search + hash });
}
