// How long a session has, in the same words for the learner and the instructor.

import { EXTENSION } from "./frame.js";
import { now } from "./link.js";

/** The setting `expiryWarning`. Only from then does the operator ask the guest whether it is idle. */
const WARNING_SECONDS = Number(document.documentElement.dataset.warning);
const SHORT_SECONDS = Math.max(5 * 60, WARNING_SECONDS);
/** What the operator is given to ask, and to move the deadline of a learner who is busy. */
const ASKING_SECONDS = 5;

/** @typedef {{word: "timeLeft" | `${"ends" | "sleeps"}${"In" | "After"}`, seconds: number, isShort: boolean}} Time */

/** @param {string} time */
const secondsUntil = (time) => (Date.parse(time) - now()) / 1000;

/** An idle deadline is counted down only once it is known that nobody is working. @type {(session: Session) => Time | undefined} */
export function timeOf({ phase, expiresAt, endsAt, idleTimeoutSeconds, expiryStops }) {
  if (phase === "Ended" || !expiresAt) return undefined;
  const end = idleTimeoutSeconds ? endsAt : expiresAt;
  if (idleTimeoutSeconds && end !== expiresAt) {
    const [outcome, seconds] = [
      /** @type {"sleeps" | "ends"} */ (expiryStops ? "sleeps" : "ends"),
      secondsUntil(expiresAt),
    ];
    const warning = Math.min(WARNING_SECONDS, idleTimeoutSeconds / 2);
    const isIdle = seconds < Math.max(warning - ASKING_SECONDS, warning / 2);
    if (isIdle) return { word: `${outcome}In`, seconds, isShort: true };
    if (!end) return { word: `${outcome}After`, seconds: idleTimeoutSeconds, isShort: false };
  }
  const seconds = secondsUntil(end ?? expiresAt);
  return { word: "timeLeft", seconds, isShort: seconds < SHORT_SECONDS };
}

/** The seconds that one press of Extend would add. @param {Session | null} session */
export const extensionOf = (session) => Math.min(EXTENSION, session?.extendableSeconds ?? Infinity);
