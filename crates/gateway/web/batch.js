// Many requests on one link's authority, within the gateway's limits.

import { backoff, isLapse, isThrottled, retryAfter, Silence, sleep, untilReachable } from "./link.js";

/** Requests in flight. A browser has six connections to a host, and the stream holds one. */
const AT_ONCE = 4;
/** For one request. Beyond either, waiting would hide a refusal that the instructor should see. */
const MOST_TRIES = 20;
const LONGEST_WAIT_MS = 60_000;

/**
 * Sends a request for each item, and gives the errors of those that failed. One that is throttled is sent again,
 * and all the others wait with it.
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => Promise<unknown>} send
 * @param {(count: number) => void} onProgress Is told how many are done with.
 */
export async function sendAll(items, send, onProgress) {
  /** @type {Map<Item, unknown>} */
  const errors = new Map();
  const queue = items.values();
  let [count, resumeAt] = [0, 0];
  /** A refusal that every later request would get too. @type {unknown} */
  let lastWord;
  /** Keeps the rest from being sent into an outage. */
  let outage = Promise.resolve();

  const persist = async (/** @type {Item} */ item) => {
    for (let tries = 1; ; tries++) {
      await outage;
      while (performance.now() < resumeAt) await sleep(resumeAt - performance.now());
      if (lastWord) throw lastWord;
      try {
        return await send(item);
      } catch (error) {
        if (error instanceof Silence) outage = untilReachable();
        const isHopeless = tries === MOST_TRIES || retryAfter(error) > LONGEST_WAIT_MS;
        if (isLapse(error) || (isThrottled(error) && isHopeless)) lastWord = error;
        if (lastWord || !isThrottled(error)) throw error;
        resumeAt = Math.max(resumeAt, performance.now() + retryAfter(error) + backoff(0));
      }
    }
  };
  const work = async () => {
    for (const item of queue) {
      await persist(item).catch((error) => errors.set(item, error));
      onProgress(++count);
    }
  };
  await Promise.all(Array.from({ length: AT_ONCE }, work));
  return errors;
}
