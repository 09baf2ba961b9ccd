// What has been typed for one shell, kept until the agent acknowledges it. No I/O, and the time is passed in.
//
// When keys are lost, the shell may hold the start of a command whose end it never got. Typing is then paused until
// the learner has seen that, so that no Enter runs it unawares.

/** The most that is kept, and so the longest paste. */
const KEPT_BYTES = 1 << 20;
/** Nobody expects what they typed longer ago than this to run by itself. */
const HOLD_MS = 60_000;
const [INTERRUPT, NEWLINE, ENTER] = [0x03, 0x0a, 0x0d];

export class Input {
  /**
   * Why typing is paused, as a word of the page.
   * @type {"typingLost" | "typingRefused" | "pasteTooLong" | "pasteDiscarded" | undefined}
   */
  pause;
  #kept = new Uint8Array();
  #keptSince = 0;
  /** The agent's count of the bytes before those that are kept, if that is known. @type {number | undefined} */
  #received = 0;
  /** How many of those that are kept have gone out on this connection. */
  #sent = 0;
  /** The last byte that went to an old agent, until output shows that its line has ended. @type {number | undefined} */
  #unconfirmed;

  get isEmpty() {
    return this.#kept.length === 0;
  }

  /** In characters. */
  get length() {
    return [...new TextDecoder().decode(this.#kept)].length;
  }

  /** Ctrl+C ends a pause, since it discards the shell's line. @type {(keys: Uint8Array, now: number) => void} */
  add(keys, now) {
    if (keys.length === 1 && keys[0] === INTERRUPT) this.pause = undefined;
    if (this.#kept.length + keys.length > KEPT_BYTES) this.pause ??= "pasteTooLong";
    if (this.pause) return;
    if (this.isEmpty) this.#keptSince = now;
    const kept = new Uint8Array(this.#kept.length + keys.length);
    kept.set(this.#kept);
    kept.set(keys, this.#kept.length);
    this.#kept = kept;
  }

  /** What has yet to go out on this connection. */
  take() {
    const keys = this.#kept.subarray(this.#sent);
    this.#sent += keys.length;
    return keys;
  }

  /** For a new connection, on which all that is kept goes out again. */
  rewind() {
    this.#sent = 0;
  }

  /** @param {number} received The agent's count. */
  acknowledge(received) {
    const taken = received - (this.#received ?? received);
    // Otherwise the agent has forgotten this writer, and nobody knows what arrived.
    if (!(taken >= 0 && taken <= this.#kept.length)) this.lose();
    else [this.#kept, this.#sent] = [this.#kept.subarray(taken), Math.max(0, this.#sent - taken)];
    this.#received = received;
  }

  /** All that is kept, for an agent that acknowledges nothing. */
  takeUnacknowledged() {
    const keys = this.#kept;
    [this.#kept, this.#unconfirmed] = [new Uint8Array(), keys.at(-1) ?? this.#unconfirmed];
    return keys;
  }

  /** An old agent's echo is the only sign that keys arrived. @param {Uint8Array} output */
  confirm(output) {
    const hasEnded = this.#unconfirmed === ENTER || this.#unconfirmed === INTERRUPT;
    if (hasEnded && output.includes(NEWLINE)) this.#unconfirmed = undefined;
  }

  /** Loses what has waited through too long an outage. @type {(heardAt: number, now: number) => void} */
  expire(heardAt, now) {
    if (now - Math.max(heardAt, this.#keptSince) > HOLD_MS) this.lose();
  }

  /** Gives up on whatever may not have arrived. Some of it may have, so the next count says nothing of later keys. */
  lose() {
    if (!this.isEmpty || this.#unconfirmed !== undefined) this.pause = "typingLost";
    [this.#kept, this.#sent] = [new Uint8Array(), 0];
    this.#received = this.#unconfirmed = undefined;
  }
}
