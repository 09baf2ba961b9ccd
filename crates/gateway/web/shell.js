// One terminal and its connection to a named shell in the guest, which outlives that connection.

import { withControl } from "./keys.js";
import { t } from "./language.js";
import { backoff, call, retryAfter, sleep, socket, THROTTLE_MS } from "./link.js";

/** Output that may wait to be drawn. A browser cannot slow a WebSocket, so beyond this it hangs up for a while. */
const BACKLOG_BYTES = 512 << 10;
/** One message of input. A longer paste is split. */
const INPUT_BYTES = 16 << 10;
/** Longer than the gateway holds back a refusal. */
const REFUSAL_MS = 3000;
/** How long an interrupted program is given to hand the terminal back, and how often the page looks. */
const INTERRUPT_MS = 2000;
const GLANCE_MS = 200;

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

export class Shell {
  /** @type {"idle" | "connecting" | "attached" | "dropped" | "drawing" | "exited"} */
  state = "idle";
  /** @type {WebSocket | undefined} */
  #socket;
  /** Where this screen has got to in the shell's output. @type {{shell: number, offset: number} | undefined} */
  #place;
  #backlog = 0;
  #failures = 0;
  #retry = 0;
  /** Old output may hold questions to the terminal, whose answers must not be typed again. */
  #replaying = false;
  /** Keys pressed while the page itself kept the connection waiting. @type {Uint8Array[]} */
  #typedAhead = [];
  #fit = new FitAddon.FitAddon();
  #sessionPath;
  #id;
  #onChange;

  /** @param {string} sessionPath @param {string} id @param {HTMLElement} element @param {() => void} onChange */
  constructor(sessionPath, id, element, onChange) {
    this.#sessionPath = sessionPath;
    this.#id = id;
    this.#onChange = onChange;
    this.element = element;
    this.terminal = new Terminal({
      theme: THEME,
      fontFamily: getComputedStyle(element).getPropertyValue("--mono"),
      fontSize: 14,
      lineHeight: 1.2,
      scrollback: 5000,
      cursorBlink: !matchMedia("(prefers-reduced-motion)").matches,
    });
    this.terminal.loadAddon(this.#fit);
    this.terminal.open(element);
    this.terminal.attachCustomKeyEventHandler((event) => !this.#isForPage(event));
    this.terminal.onData((text) => this.#type(new TextEncoder().encode(withControl(text))));
    this.terminal.onBinary((text) => this.#type(Uint8Array.from(text, (byte) => byte.charCodeAt(0))));
    this.terminal.onResize(() => this.#sendSize());
  }

  fit() {
    if (this.element.clientWidth > 0) this.#fit.fit();
  }

  /** Enters a block of commands, after Ctrl+C if it `interrupts`. @type {(text: string, interrupts: boolean) => Promise<void>} */
  async run(text, interrupts) {
    const { terminal } = this;
    // A shell asks for bracketed paste only while it shows its prompt.
    const isAtPrompt = () => terminal.modes.bracketedPasteMode && terminal.buffer.active.type === "normal";
    if (interrupts) {
      terminal.input("\x03");
      // What is typed sooner may be read by the program, or be thrown away with its input.
      for (let waited = 0; waited === 0 || (waited < INTERRUPT_MS && !isAtPrompt()); waited += GLANCE_MS) {
        await sleep(GLANCE_MS);
      }
    } else if (isAtPrompt()) {
      // Ctrl+E and Ctrl+U, or a half-typed line would become part of the command.
      terminal.input("\x05\x15");
    }
    terminal.paste(text);
    terminal.input("\r");
  }

  connect() {
    this.#hangUp(this.state === "dropped" ? "dropped" : "connecting");
    this.fit();
    const query = Object.entries({ id: this.#id, cols: this.terminal.cols, rows: this.terminal.rows, ...this.#place });
    this.#socket = socket(`${this.#sessionPath}/terminal?${query.map((pair) => pair.join("=")).join("&")}`);
    this.#socket.binaryType = "arraybuffer";
    this.#socket.onmessage = ({ data }) =>
      typeof data === "string" ? this.#obey(JSON.parse(data)) : this.#draw(new Uint8Array(data, 1));
    let hasOpened = false;
    this.#socket.onopen = () => {
      hasOpened = true;
    };
    this.#socket.onclose = () => (hasOpened ? this.drop() : this.#waitOutRefusal());
  }

  /** Gives up on the connection and tries again soon. @param {number} least Milliseconds that must pass first. */
  drop(least = 0) {
    this.#hangUp("dropped");
    this.#typedAhead = [];
    this.#retry = setTimeout(() => this.connect(), least + backoff(this.#failures++));
  }

  /** A browser does not show why a WebSocket was refused, so a plain request finds out whether the link must wait. */
  async #waitOutRefusal() {
    const refused = this.#socket;
    [this.state, this.#typedAhead] = ["dropped", []];
    this.#onChange();
    const asked = call(this.#sessionPath, { signal: AbortSignal.timeout(REFUSAL_MS) });
    const wait = await asked.then(() => 0, retryAfter);
    // Otherwise the terminal has been closed or connected meanwhile.
    if (this.#socket === refused) this.drop(Math.max(wait, THROTTLE_MS));
  }

  disconnect() {
    this.#hangUp("idle");
    this.#typedAhead = [];
  }

  /** @param {Shell["state"]} state */
  #hangUp(state) {
    clearTimeout(this.#retry);
    if (this.#socket) this.#socket.onclose = this.#socket.onmessage = null;
    this.#socket?.close();
    this.#socket = undefined;
    this.state = state;
    this.#onChange();
  }

  /** @param {{type: string, shell: number, offset: number, replay: number, message?: string}} control */
  #obey({ type, shell, offset, replay, message }) {
    if (type === "attached") {
      const isNew = shell !== this.#place?.shell;
      // A full reset clears the last shell's screen and modes. Cancel ends an escape that a gap has cut.
      this.terminal.write(isNew ? "\x1bc" : offset === this.#place?.offset ? "" : "\x18");
      [this.#place, this.#failures, this.state] = [{ shell, offset }, 0, "attached"];
      this.#sendSize();
      for (const keys of this.#typedAhead.splice(0)) this.#send(keys);
      this.#replaying = isNew && replay > 0;
      this.#onChange();
    } else if (type === "exit" || type === "error") {
      this.terminal.write(`\r\n\x1b[0;2m${message ?? t("shellExited")}\x1b[0m\r\n`);
      this.#hangUp("exited");
    }
  }

  /** @param {Uint8Array} output */
  #draw(output) {
    if (this.#place) this.#place.offset += output.length;
    this.#backlog += output.length;
    this.terminal.write(output, () => {
      this.#replaying = false;
      this.#backlog -= output.length;
      if (this.#backlog === 0 && this.state === "drawing") this.connect();
    });
    if (this.#backlog > BACKLOG_BYTES) this.#hangUp("drawing");
  }

  /** @param {Uint8Array} keys */
  #type(keys) {
    if (this.#replaying && keys[0] === 0x1b) return;
    if (this.state === "attached") this.#send(keys);
    else if (this.state === "connecting" || this.state === "drawing") this.#typedAhead.push(keys);
    else if (this.state === "exited" && keys[0] === 0x0d) this.connect();
  }

  /** @param {Uint8Array} keys */
  #send(keys) {
    for (let start = 0; start < keys.length; start += INPUT_BYTES) {
      this.#socket?.send(Uint8Array.of(0, ...keys.subarray(start, start + INPUT_BYTES)));
    }
  }

  #sendSize() {
    const { cols, rows } = this.terminal;
    if (this.state === "attached") this.#socket?.send(JSON.stringify({ type: "resize", cols, rows }));
  }

  /** The page's shortcuts, and the browser's copy and paste. @param {KeyboardEvent} event */
  #isForPage(event) {
    const { key, ctrlKey, altKey } = event;
    // Linux terminals copy with Ctrl+Shift+C, for which a browser would open its developer tools.
    if (ctrlKey && event.shiftKey && key === "C") {
      event.preventDefault();
      document.execCommand("copy");
      return true;
    }
    const isPaste = key.toLowerCase() === "v" && !/Mac|iPad/.test(navigator.userAgent);
    const isCopy = key === "c" && this.terminal.hasSelection();
    // Once copied, the selection goes, so that the next Ctrl+C interrupts.
    if (ctrlKey && isCopy) setTimeout(() => this.terminal.clearSelection());
    return key === "F6" || (ctrlKey && !altKey && (key === "Enter" || isPaste || isCopy));
  }
}
