// When the editor looks for changes in the guest. Most are made in a terminal, so its output is the cue.

import { retryAfter } from "./link.js";

/** Output has settled after a pause of this long. */
const SETTLE_MS = 250;
/** Output that never settles delays a look by this much at most. */
const LATEST_MS = 3000;
/** Between two looks, since every key that is typed in a terminal is output too. */
const GAP_MS = 1000;
const IDLE_MS = 10_000;

export class Watcher {
  /** Why the last look failed. @type {unknown} */
  trouble;
  #isActive = false;
  #timer = 0;
  #earliest = 0;
  #latest = Infinity;
  #running = Promise.resolve();
  /** @type {Promise<void> | undefined} */
  #waiting;
  #look;
  #onLooked;

  /** @param {() => Promise<void>} look @param {() => void} onLooked */
  constructor(look, onLooked) {
    this.#look = look;
    this.#onLooked = onLooked;
    for (const event of ["focus", "online"]) addEventListener(event, () => this.soon());
    document.addEventListener("visibilitychange", () => this.soon());
  }

  /** @param {boolean} isActive */
  setActive(isActive) {
    if (isActive === this.#isActive) return;
    this.#isActive = isActive;
    if (isActive) this.now();
    else clearTimeout(this.#timer);
  }

  soon() {
    if (!this.#isActive || document.hidden) return;
    const now = performance.now();
    this.#latest = Math.min(this.#latest, now + LATEST_MS);
    this.#at(Math.min(now + SETTLE_MS, this.#latest));
  }

  /** Resolves after a look that began after the call. Only one is under way at a time. */
  now() {
    this.#waiting ??= this.#running.then(() => {
      this.#waiting = undefined;
      this.#running = this.#run();
      return this.#running;
    });
    return this.#waiting;
  }

  async #run() {
    if (!this.#isActive) return;
    clearTimeout(this.#timer);
    [this.#earliest, this.#latest] = [performance.now() + GAP_MS, Infinity];
    this.trouble = await this.#look().catch((error) => error);
    this.#earliest = Math.max(this.#earliest, performance.now() + retryAfter(this.trouble));
    // Otherwise output has come meanwhile, and has set the timer.
    if (this.#latest === Infinity) this.#at(performance.now() + (this.trouble ? LATEST_MS : IDLE_MS));
    this.#onLooked();
  }

  /** @param {number} time */
  #at(time) {
    clearTimeout(this.#timer);
    const wait = Math.max(time, this.#earliest) - performance.now();
    this.#timer = setTimeout(() => document.hidden || this.now(), wait);
  }
}
