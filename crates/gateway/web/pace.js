// Not asking too often: the pause before a page asks again, and buttons that are pressed twice.

import { backoff, Refusal, retryAfter, sleep, untilReachable, untilVisible } from "./link.js";

/** Longer than a double click takes. */
const REPEAT_MS = 800;

/** A stream that ends sooner than this after the last has not really been working. */
const STEADY_MS = 10_000;

/** When the page's stream ended of late. @type {number[]} */
let ends = [];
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
  // A request that is sent into an outage would wait out its whole time, however soon the outage ends.
  if (error && !(error instanceof Refusal)) await untilReachable();
}

/** The pause before a stream is opened again. It also grows if each is cut just after it began. @param {number} failures */
export function streamBackoff(failures) {
  // A hidden tab has hung up by itself.
  ends = document.hidden ? [] : [...ends.filter((end) => end > performance.now() - STEADY_MS), performance.now()];
  return backoff(Math.max(failures, ends.length - 1));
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
