// Not asking too often: the pause before a page asks again, and buttons that are pressed twice.

import { retryAfter, sleep, untilVisible } from "./link.js";

/** Longer than a double click takes. */
const REPEAT_MS = 800;

let isNudged = false;
let interrupt = () => {};

/**
 * Waits before a page polls or connects again. A nudge cuts `milliseconds` short, but never a refusal's Retry-After.
 * @type {(milliseconds: number, error?: unknown) => Promise<void>}
 */
export async function nap(milliseconds, error) {
  await sleep(retryAfter(error));
  if (!isNudged) {
    await new Promise((resolve) => {
      interrupt = () => resolve(null);
      setTimeout(resolve, milliseconds);
    });
  }
  isNudged = false;
  await untilVisible();
}

/** Asks for a poll now. One that is under way may have missed the change, so another follows it. */
export function nudge() {
  isNudged = true;
  interrupt();
}

/** @type {Set<string>} */
const busy = new Set();

/**
 * Does nothing if work with the same key is under way or has only just begun.
 * @type {(key: string, work: () => Promise<unknown>) => Promise<void>}
 */
export async function once(key, work) {
  if (busy.has(key)) return;
  busy.add(key);
  await Promise.all([work(), sleep(REPEAT_MS)]).finally(() => busy.delete(key));
}
