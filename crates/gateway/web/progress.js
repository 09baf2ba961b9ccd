// How each of a learner's steps stands. A check's reply can arrive before the event that tells of it, so both count.

export class Progress {
  #steps;
  #session;
  #replies;

  /** @param {StepText[]} steps @param {Session} session @param {Map<string, CheckReply>} replies The latest for each step. */
  constructor(steps, session, replies) {
    this.#steps = steps;
    this.#session = session;
    this.#replies = replies;
  }

  /** @param {string} id */
  stored(id) {
    return this.#session.steps.find((step) => step.id === id);
  }

  /** @param {string} id */
  hasPassed(id) {
    const stored = this.stored(id);
    return stored?.passed || (!stored?.overridden && this.#replies.get(id)?.result === "Passed");
  }

  /** Infinite unless the step is a quiz with a limit. @param {string} id */
  triesLeft(id) {
    return Math.min(this.stored(id)?.triesLeft ?? Infinity, this.#replies.get(id)?.triesLeft ?? Infinity);
  }

  /** Why the step can no longer pass, if it cannot. It then locks nothing. @type {(id: string) => "failedByInstructor" | "spent" | undefined} */
  failure(id) {
    if (this.hasPassed(id)) return undefined;
    if (this.stored(id)?.overridden) return "failedByInstructor";
    return this.triesLeft(id) === 0 ? "spent" : undefined;
  }

  /** The index of the first required step that is still to be done, or -1. */
  frontier() {
    return this.#steps.findIndex(({ id, optional }) => !optional && !this.hasPassed(id) && !this.failure(id));
  }

  /**
   * The passed steps up to this one whose work the machine has lost. Work that has passed since had no need of
   * those before it.
   * @param {StepText} step
   */
  lostWork(step) {
    const isEarned = (/** @type {StepText} */ { id, kind }) =>
      kind === "check" && this.hasPassed(id) && !this.stored(id)?.overridden;
    const isLost = (/** @type {StepText} */ { id }) =>
      this.stored(id)?.predatesDisk || this.#replies.get(id)?.thisRun === "NotYet";
    const passed = this.#steps.slice(0, this.#steps.indexOf(step) + 1).filter(isEarned);
    return passed.slice(passed.findLastIndex((earlier) => !isLost(earlier)) + 1);
  }

  /** @param {StepText} step */
  isLocked(step) {
    return this.frontier() >= 0 && this.#steps.indexOf(step) > this.frontier();
  }
}
