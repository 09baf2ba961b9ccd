// One connection to a shell. It ends when it falls silent, which a browser by itself can take minutes to notice.

import { socket } from "./link.js";

/** One message of input. A longer paste is split. */
const INPUT_BYTES = 16 << 10;
/** Times are counted in ticks of a second, so a page that was frozen does not blame the connection. */
const TICK_MS = 1000;
/** Silence after which an idle terminal pings. */
const QUIET_TICKS = 10;
/** A wait for an answer that is worth showing. */
const LATE_TICKS = 2;

/**
 * @typedef {object} Listener
 * @property {(control: Control) => void} onControl
 * @property {(output: Uint8Array) => void} onOutput
 * @property {() => void} onLate `isLate` has changed.
 * @property {(cause: "refused" | "closed" | "silent") => void} onEnd
 */

export class ShellSocket {
  /** An old agent answers no ping, so its silence means nothing. */
  answersPings = true;
  #socket;
  #listener;
  #clock;
  #silentTicks = 0;
  /** Since connecting or a ping, until the answer. @type {number | undefined} */
  #waitedTicks = 0;
  #hasTyped = false;
  #hasOpened = false;

  /** @param {string} path @param {number} patience Seconds that an answer may take. @param {Listener} listener */
  constructor(path, patience, listener) {
    this.#listener = listener;
    this.#socket = socket(path);
    this.#socket.binaryType = "arraybuffer";
    this.#socket.onopen = () => {
      this.#hasOpened = true;
    };
    this.#socket.onclose = () => listener.onEnd(this.#hasOpened ? "closed" : "refused");
    this.#socket.onmessage = ({ data }) => {
      [this.#silentTicks, this.#hasTyped] = [0, false];
      this.#wait(undefined);
      if (typeof data === "string") listener.onControl(JSON.parse(data));
      else listener.onOutput(new Uint8Array(data, 1));
    };
    this.#clock = setInterval(() => this.#tick(patience), TICK_MS);
  }

  get isLate() {
    return (this.#waitedTicks ?? 0) >= LATE_TICKS;
  }

  /** @param {Uint8Array} keys */
  type(keys) {
    for (let start = 0; start < keys.length; start += INPUT_BYTES) {
      this.#socket.send(Uint8Array.of(0, ...keys.subarray(start, start + INPUT_BYTES)));
      this.#hasTyped = true;
    }
  }

  /** @param {object} control */
  send(control) {
    this.#socket.send(JSON.stringify(control));
  }

  close() {
    clearInterval(this.#clock);
    this.#socket.onclose = this.#socket.onmessage = null;
    this.#socket.close();
  }

  /** @param {number} patience */
  #tick(patience) {
    this.#silentTicks++;
    if (!this.answersPings) return;
    if (this.#waitedTicks === undefined) {
      if (!this.#hasTyped && this.#silentTicks < QUIET_TICKS) return;
      this.send({ type: "ping" });
      this.#wait(0);
    } else if (this.#waitedTicks + 1 < patience) this.#wait(this.#waitedTicks + 1);
    else this.#listener.onEnd("silent");
  }

  /** @param {number | undefined} ticks */
  #wait(ticks) {
    const wasLate = this.isLate;
    this.#waitedTicks = ticks;
    if (this.isLate !== wasLate) this.#listener.onLate();
  }
}
