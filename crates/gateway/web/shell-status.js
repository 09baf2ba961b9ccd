// The card over a terminal that says what is becoming of the learner's typing.

import { h, icon, redraw, spinner } from "./dom.js";
import { t } from "./language.js";

export class Status {
  #waiting = h("div", { class: "waiting", role: "status" });
  #paused = h("div", { class: "paused", role: "alert" });
  /** It changes with every key, so screen readers are spared it. */
  #count = h("span", { class: "count", "aria-hidden": "true" });
  element = h("div", { class: "shell-status" }, this.#waiting, this.#paused);
  #onContinue;

  /** @param {() => void} onContinue */
  constructor(onContinue) {
    this.#onContinue = onContinue;
  }

  /** @type {(isDown: boolean, input: import("./shell-input.js").Input, terminal: import("@xterm/xterm").Terminal) => void} */
  draw(isDown, input, terminal) {
    const { pause } = input;
    const isHeld = isDown && !input.isEmpty;
    this.#count.textContent = isHeld ? String(input.length) : "";
    redraw(this.#waiting, [isDown, isHeld], () =>
      isDown ? [spinner(), h("span", {}, t("reconnecting"), isHeld && ` ${t("typingHeld")}`), this.#count] : [],
    );
    redraw(this.#paused, pause, () =>
      pause
        ? [
            icon("alert"),
            h("p", {}, h("b", {}, t(pause)), " ", t("typingPaused")),
            h("button", { click: this.#onContinue, title: t("continueTypingKeys") }, t("continueTyping")),
          ]
        : [],
    );
    // It must not hide the line that it speaks of.
    if (isDown || pause) this.element.classList.toggle("low", terminal.buffer.active.cursorY < terminal.rows / 2);
  }
}
