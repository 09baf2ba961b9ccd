// One terminal and its connection to a named shell in the guest, which outlives that connection.

import { withControl } from "./keys.js";
import { t } from "./language.js";
import { backoff, call, Refusal, retryAfter, sleep, THROTTLE_MS, untilVisible } from "./link.js";
import { onMachine } from "./machine-list.js";
import { FindBar } from "./shell-find.js";
import { Input } from "./shell-input.js";
import { guardLeaving, interceptKey } from "./shell-keys.js";
import { Screen } from "./shell-screen.js";
import { ShellSocket } from "./shell-socket.js";
import { Status } from "./shell-status.js";
import { explainError } from "./terminal-names.js";

export { hasXterm } from "./shell-screen.js";

/** Output that may wait to be drawn. A browser cannot slow a WebSocket, so beyond this it hangs up for a while. */
const BACKLOG_BYTES = 512 << 10;
/** A replay may be larger, since hanging up would only bring it again. */
const REPLAY_BYTES = 16 << 20;
/** Longer than the gateway holds back a refusal. */
const REFUSAL_MS = 3000;
/** How long an interrupted program is given to hand the terminal back, and how often the page looks. */
const INTERRUPT_MS = 2000;
const GLANCE_MS = 200;
/** How often a hidden tab tries to connect. It hears no events, so its session may have ended long ago. */
const HIDDEN_RETRY_MS = 30_000;
/** What follows ESC when the terminal reports the focus or the mouse. Later, that would no longer be true. */
const REPORT = /^\[(I$|O$|M|<)/;

/** Seconds to wait for an answer. They grow, in case the network is slow and not dead. @param {number} failures */
const patience = (failures) => Math.min(4 + failures / 2, 10);

/** Slows a hidden tab without stopping it, since a job's output keeps the machine only while somebody is connected. */
const waitIfHidden = () => Promise.race([untilVisible(), sleep(HIDDEN_RETRY_MS)]);

/**
 * @typedef {object} Options
 * @property {string} path The socket's route.
 * @property {string} machine Its id.
 * @property {string} id
 * @property {HTMLElement} element
 * @property {boolean} [watch] Takes no keys, and sets no size.
 * @property {boolean} [keepsSize] Wants whatever size the shell has, so that its typing shrinks nobody's font.
 * @property {() => void} [onChange] Of the state.
 * @property {(control: Control) => void} [onControl]
 * @property {() => void} [onOutput]
 * @property {import("./shell-screen.js").OnLink} [onLink]
 */

export class Shell {
  /** @type {"idle" | "connecting" | "attached" | "dropped" | "drawing" | "exited"} */
  state = "idle";
  /** An old agent acknowledges no input and announces no size. @type {"old" | "new" | undefined} */
  #agent;
  /** @type {ShellSocket | undefined} */
  #socket;
  /** Where this screen has got to in the shell's output. @type {{shell: number, offset: number} | undefined} */
  #place;
  /** The size that the agent last gave the shell. @type {{cols: number, rows: number} | undefined} */
  #shellSize;
  /** The bytes of this connection's replay that have yet to come, and to be drawn. */
  #replay = { toCome: 0, toDraw: 0, isFresh: false };
  #writer = [...crypto.getRandomValues(new Uint32Array(4))].map((part) => part.toString(36)).join("");
  #input = new Input();
  #heardAt = 0;
  #backlog = 0;
  #failures = 0;
  /** Aborted by each change of the connection, which ends the wait for the next attempt. */
  #attempt = new AbortController();
  #life = new AbortController();
  #options;
  #screen;
  #findBar;
  #status;

  /** @param {Options} options */
  constructor(options) {
    const { element, watch, onLink } = options;
    const { signal } = this.#life;
    this.#options = options;
    this.element = element;
    element.classList.add("shell");
    this.#status = new Status(() => {
      this.#input.pause = undefined;
      this.draw();
      this.focus();
    });
    element.append(this.#status.element);
    this.#screen = new Screen(element, () => this.#sendSize(), onLink);
    this.terminal = this.#screen.terminal;
    this.#findBar = new FindBar(this.terminal);
    element.append(this.#findBar.element);

    this.terminal.options.disableStdin = Boolean(watch);
    this.terminal.attachCustomKeyEventHandler((event) => {
      const leavesForStatus = this.#input.pause && event.shiftKey && event.key === "Tab";
      return !(leavesForStatus || interceptKey(event, this.terminal, () => this.find()) || watch);
    });
    this.terminal.onData((text) => this.#type(text, new TextEncoder().encode(withControl(text))));
    const bytesOf = (/** @type {string} */ text) => Uint8Array.from(text, (byte) => byte.charCodeAt(0));
    this.terminal.onBinary((text) => this.#type(text, bytesOf(text)));
    if (!watch) guardLeaving(this.terminal, () => this.#isDown && !this.#input.isEmpty, signal);
    addEventListener("online", () => this.state === "dropped" && this.connect(), { signal });
  }

  get canRun() {
    return ["attached", "connecting", "drawing"].includes(this.state);
  }

  get #isDown() {
    return this.state === "dropped" || Boolean(this.#socket?.isLate);
  }

  get #wantedSize() {
    return (this.#options.keepsSize && this.#shellSize) || this.#screen.room;
  }

  focus() {
    this.terminal.focus();
  }

  find() {
    this.#findBar.open();
  }

  draw() {
    this.element.dataset.state = this.state;
    this.#status.draw(this.#isDown, this.#input, this.terminal);
    this.#findBar.draw();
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
    const { path, machine, id, watch } = this.#options;
    this.#hangUp(this.state === "dropped" ? "dropped" : "connecting");
    this.#screen.measure();
    const query = { id, writer: this.#writer, ...(watch && { watch }), ...this.#wantedSize, ...this.#place };
    const pairs = Object.entries(query).map((pair) => pair.map(encodeURIComponent).join("="));
    this.#socket = new ShellSocket(onMachine(`${path}?${pairs.join("&")}`, machine), patience(this.#failures), {
      onControl: (control) => this.#obey(control),
      onOutput: (output) => this.#write(output),
      onLate: () => this.draw(),
      onEnd: (cause) => this.drop(cause),
    });
  }

  /** Gives up on the connection and tries again soon. @param {"refused" | "closed" | "silent"} cause */
  async drop(cause = "closed") {
    if (this.#agent === "old") this.#input.lose();
    this.#input.expire(this.#heardAt, Date.now());
    this.#hangUp("dropped");
    const { signal } = this.#attempt;
    const failures = this.#failures++;
    if (cause === "refused") await this.#waitOutRefusal(signal);
    // A silent connection has been waited for already.
    await sleep(backoff(cause === "silent" ? 0 : Math.min(failures, 4)));
    if (failures > 0) await waitIfHidden();
    if (!signal.aborted) this.connect();
  }

  disconnect() {
    if (this.#agent === "old") this.#input.lose();
    this.#hangUp("idle");
  }

  dispose() {
    this.disconnect();
    this.#life.abort();
    this.#screen.dispose();
  }

  /**
   * A browser does not show why a WebSocket was refused, so a plain request finds out whether the link must wait. That is
   * also what is repeated while nothing answers, since Firefox delays a WebSocket for up to a minute after many failures.
   * @param {AbortSignal} signal
   */
  async #waitOutRefusal(signal) {
    const session = this.#options.path.replace(/\/[^/]*$/, "");
    for (let failures = 0; !signal.aborted; failures++) {
      const error = await call(session, { signal: AbortSignal.timeout(REFUSAL_MS) }).then(null, (error) => error);
      const isAnswered = error instanceof Response || (error instanceof Refusal && error.reason !== "");
      if (isAnswered) return sleep(Math.max(retryAfter(error), THROTTLE_MS));
      this.#input.expire(this.#heardAt, Date.now());
      this.draw();
      await sleep(backoff(failures + 1));
      await waitIfHidden();
    }
  }

  /** @param {Shell["state"]} state */
  #hangUp(state) {
    this.#attempt.abort();
    this.#attempt = new AbortController();
    this.#socket?.close();
    this.#socket = undefined;
    this.#enter(state);
  }

  /** @param {Shell["state"]} state */
  #enter(state) {
    this.state = state;
    this.draw();
    this.#options.onChange?.();
  }

  /** @param {Control} control */
  #obey(control) {
    if (control.type === "attached") this.#attach(control);
    this.#heardAt = Date.now();
    if (control.type === "ack") {
      this.#input.acknowledge(control.received);
      if (this.#agent !== "new" || this.state !== "attached") this.#begin("new");
      else this.#flush();
    } else if (control.type === "resize") {
      this.#resize(control);
    } else if (control.type === "notice" && control.kind === "inputDiscarded" && !this.#options.watch) {
      this.#input.pause = "pasteDiscarded";
      this.draw();
    } else if (control.type === "exit" || control.type === "error") {
      const why = control.type === "exit" ? t("shellExited") : explainError(control);
      this.terminal.write(`\r\n\x1b[0;2m${why}\x1b[0m\r\n`);
      [this.#place, this.#agent, this.#input] = [undefined, undefined, new Input()];
      this.#hangUp("exited");
    }
    this.#options.onControl?.(control);
  }

  /** @param {{shell: number, offset: number, replay: number}} greeting */
  #attach({ shell, offset, replay }) {
    const isSame = shell === this.#place?.shell;
    const isFresh = !isSame || offset !== this.#place?.offset;
    this.#input.expire(this.#heardAt, Date.now());
    if (this.#place && !(isSame && this.#agent)) this.#input.lose();
    this.#input.rewind();
    // Cancel ends an escape that a gap has cut. A full reset clears the last shell's screen and modes.
    if (isFresh) this.terminal.write(isSame ? "\x18" : "\x18\x1bc\x1b[?25h");
    [this.#place, this.#replay] = [
      { shell, offset },
      { toCome: replay, toDraw: replay, isFresh },
    ];
    if (replay === 0) this.#failures = 0;
    if (!isSame) this.#agent = undefined;
    // An old agent may have nothing more to say.
    else if (this.#agent !== "new") this.#begin("old");
  }

  /** @param {{cols: number, rows: number}} size */
  #resize({ cols, rows }) {
    const isFirst = !this.#shellSize;
    this.#shellSize = { cols, rows };
    this.#screen.resize(this.#shellSize);
    // Later sizes are asked for only with a key. If each were echoed, two that crossed would take turns for ever.
    if (isFirst && this.#options.keepsSize) this.#sendSize();
  }

  /** Keys can flow once it is known whether the agent acknowledges them. @param {"old" | "new"} agent */
  #begin(agent) {
    if (!this.#socket) return;
    [this.#agent, this.state, this.#socket.answersPings] = [agent, "attached", agent === "new"];
    this.#sendSize();
    this.#flush();
    this.#enter("attached");
  }

  /** @param {Uint8Array} output */
  #write(output) {
    if (!this.#agent) this.#begin("old");
    const replay = this.#replay;
    this.#heardAt = Date.now();
    this.#input.confirm(output);
    if (this.#place) this.#place.offset += output.length;
    this.#backlog += output.length;
    this.terminal.write(output, () => {
      replay.toDraw -= output.length;
      this.#backlog -= output.length;
      if (this.#backlog === 0 && this.state === "drawing") this.connect();
    });
    const most = replay.toCome > 0 ? REPLAY_BYTES : BACKLOG_BYTES;
    replay.toCome -= output.length;
    if (replay.toCome <= 0) this.#failures = 0;
    if (this.#backlog > most) this.#hangUp("drawing");
    this.#options.onOutput?.();
  }

  /** @type {(text: string, keys: Uint8Array) => void} */
  #type(text, keys) {
    const isReplaying = this.#replay.isFresh && this.#replay.toDraw > 0;
    if (text[0] === "\x1b") {
      if (REPORT.test(text.slice(1)) && (isReplaying || this.state !== "attached")) return;
      // An old agent replays questions to the terminal, whose answers must not be typed again.
      if (isReplaying && this.#agent === "old") return;
    }
    if (this.state === "exited") {
      if (text === "\r") this.connect();
      return;
    }
    if (this.#agent === "old" && this.state === "dropped") this.#input.pause ??= "typingRefused";
    else this.#input.add(keys, Date.now());
    if (this.#options.keepsSize) this.#sendSize();
    this.#flush();
    this.draw();
  }

  #flush() {
    if (this.state !== "attached") return;
    this.#socket?.type(this.#agent === "new" ? this.#input.take() : this.#input.takeUnacknowledged());
  }

  #sendSize() {
    if (this.state !== "attached" || this.#options.watch) return;
    this.#socket?.send({ type: "resize", ...this.#wantedSize });
    if (this.#agent === "old") this.#screen.resize(this.#screen.room);
  }
}
