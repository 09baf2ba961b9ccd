// Keeping up with the session that a learner's link opens. A member's link moves on from one session to the next.

import { call, claims, classPath, follow, isLapse, isMemberLink } from "./link.js";
import { nap, streamBackoff } from "./pace.js";

/** While a member has no live session. It varies a little, so that a room does not ask all at once. */
const pollInterval = () => 4000 + 2000 * Math.random();

/**
 * @typedef {object} Listener
 * @property {(membership: Membership) => void} onMembership
 * @property {(session: Session) => Promise<void>} onSession
 * @property {(error: unknown, failures: number) => void} onTrouble
 */

/** A readmission replaces such a session with another. @param {Session} session */
const isOver = ({ phase }) => phase === "Ended" || phase === "Failed";

/** Runs until nothing more can happen. Throws if the link lapses. @param {Listener} listener */
export async function followLink({ onMembership, onSession, onTrouble }) {
  let failures = 0;

  /** Gives the session that the stream ended on. @param {string | undefined} name */
  const stream = async (name) => {
    /** @type {Session | undefined} */
    let last;
    for await (const { event, data } of follow(`sessions/${name}/events`)) {
      if (event !== "session") continue;
      [failures, last] = [0, data];
      await onSession(data);
      if (isMemberLink && isOver(data)) break;
    }
    return last;
  };

  /** Gives whether the member is waiting for a session. */
  const followMember = async () => {
    /** @type {Membership} */
    const membership = await (await call(`${classPath}/member`)).json();
    const { session } = membership;
    onMembership(membership);
    if (session) await onSession(session);
    if (!session || isOver(session)) return true;
    await stream(session.name);
    return false;
  };

  for (; ; failures++) {
    let isWaiting = false;
    let trouble;
    try {
      if (isMemberLink) isWaiting = await followMember();
      else if ((await stream(claims?.name))?.phase === "Ended") return;
    } catch (error) {
      if (isLapse(error)) throw error;
      trouble = error;
      onTrouble(error, failures);
    }
    await nap(isWaiting ? pollInterval() : streamBackoff(failures), trouble);
  }
}
