// Has the gateway run the setups that a step needs, when the learner reaches it.

import { call, Silence, untilReachable } from "./link.js";

export class Setups {
  /** By the id of a step with a setup. @type {Map<string, Preparation>} */
  #states = new Map();
  #machine = "";
  #onChange;

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
  }

  /** Only the guest knows what has run on its disk, so it is asked again whenever that may differ. @param {Session} session */
  update({ name, ready, readyAt, machine, machines, labVersion }) {
    const losses = (machines ?? [machine]).map(({ guestsLost }) => guestsLost);
    const facts = JSON.stringify([name, ready, readyAt, machine.resets, losses, labVersion]);
    if (facts !== this.#machine) this.#states.clear();
    this.#machine = facts;
  }

  /**
   * Opens the last step with a setup among `steps`, unless that has been tried. The gateway runs earlier ones first.
   * @type {(session: Session, steps: StepText[]) => Preparation | undefined}
   */
  prepare(session, steps) {
    const id = steps.findLast(({ hasSetup }) => hasSetup)?.id;
    if (!id || !session.ready || session.reviews) return undefined;
    // The page can know of a pass before the session does, and the gateway would refuse until then.
    if (session.steps.find((step) => step.id === id)?.locked) return { state: "running" };
    if (!this.#states.has(id)) this.#open(session.name, id);
    return this.#states.get(id);
  }

  /** Has the next `prepare` try again what has failed. */
  retry() {
    for (const [id, { state }] of this.#states) if (state === "failed") this.#states.delete(id);
    this.#onChange();
  }

  /** @type {(session: string, id: string) => Promise<void>} */
  async #open(session, id) {
    /** @type {Preparation} */
    const preparation = { state: "running" };
    this.#states.set(id, preparation);
    try {
      await call(`sessions/${session}/steps/${id}/open`, { method: "POST" });
      preparation.state = "done";
    } catch (error) {
      [preparation.state, preparation.error] = ["failed", error];
      // Opening a step is safe to repeat.
      if (error instanceof Silence) untilReachable().then(() => this.retry());
    }
    this.#onChange();
  }
}
