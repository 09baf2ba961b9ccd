// The bar that searches a terminal's output.

import { fill, h, redraw } from "./dom.js";
import { iconButton } from "./frame.js";
import { t } from "./language.js";

const MOST_MATCHES = 1000;
const decorations = {
  matchBackground: "#4a3d16",
  matchOverviewRuler: "#f0cc70",
  activeMatchBackground: "#7a5c00",
  activeMatchBorder: "#f0cc70",
  activeMatchColorOverviewRuler: "#f0cc70",
};

export class FindBar {
  element = h("div", { class: "shell-find", role: "search", hidden: true });
  #field = h("input", { type: "text", spellcheck: "false", autocapitalize: "off", "data-key": "text" });
  #count = h("span", { role: "status" });
  #search = new SearchAddon.SearchAddon({ highlightLimit: MOST_MATCHES });
  #terminal;

  /** @param {import("@xterm/xterm").Terminal} terminal */
  constructor(terminal) {
    this.#terminal = terminal;
    terminal.loadAddon(this.#search);
    this.#search.onDidChangeResults(({ resultIndex, resultCount: count }) => {
      const word = count === 0 ? "noMatches" : resultIndex < 0 || count === MOST_MATCHES ? "manyMatches" : "matchOf";
      fill(this.#count, this.#field.value && t(word, { number: resultIndex + 1, count }));
    });
    this.#field.oninput = () => this.#find(true);
    this.element.onkeydown = (event) => {
      if (event.isComposing) return;
      if (event.key === "Escape") this.#close();
      else if (event.key === "Enter" && event.target === this.#field) this.#find(!event.shiftKey);
      else return;
      // Neither the terminal nor a dialog around it is to get this key as well.
      event.preventDefault();
    };
  }

  open() {
    this.element.hidden = false;
    this.draw();
    const [selected] = this.#terminal.getSelection().split("\n");
    if (selected) this.#field.value = selected;
    this.#field.focus();
    this.#field.select();
    this.#terminal.clearSelection();
    this.#find(true);
  }

  draw() {
    this.#field.ariaLabel = this.#field.placeholder = t("findInTerminal");
    redraw(this.element, null, () => [
      this.#field,
      this.#count,
      iconButton("up", t("earlierMatch"), () => this.#find(true)),
      iconButton("down", t("laterMatch"), () => this.#find(false)),
      iconButton("cross", t("closeFind"), () => this.#close()),
    ]);
  }

  /** A search goes back from the end, where the latest output is. @param {boolean} isEarlier */
  #find(isEarlier) {
    if (isEarlier) this.#search.findPrevious(this.#field.value, { decorations });
    else this.#search.findNext(this.#field.value, { decorations });
    if (!this.#field.value) fill(this.#count);
  }

  #close() {
    this.element.hidden = true;
    this.#search.clearDecorations();
    // With a selection, Ctrl+C would copy and not interrupt.
    this.#terminal.clearSelection();
    this.#terminal.focus();
  }
}
