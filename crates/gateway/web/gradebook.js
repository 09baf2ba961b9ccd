// A class as its stream has told it so far, and which of its learners the instructor has asked to see.

import { pageLanguage } from "./language.js";
import { matching, sorted } from "./roster.js";

/** The fields of a learner that the order and the search depend on. */
const NAMING = ["name", "group", "onRoster"];

export class Gradebook {
  #byUser;
  /** @type {{language: string, learners: Learner[]} | undefined} */
  #order;
  /** @type {{text: string, learners: Learner[]} | undefined} */
  #found;

  /** @param {ClassGrades} grades Is changed in place from now on. */
  constructor(grades) {
    this.grades = grades;
    this.#byUser = new Map(grades.learners.map((learner) => [learner.user, learner]));
  }

  /** @param {LearnerChange} change */
  apply({ steps, session, ...fields }) {
    const learner = this.#byUser.get(fields.user);
    if (!learner) return;
    Object.assign(learner, fields);
    if (steps) learner.steps = learner.steps.map((old) => steps.find(({ id }) => id === old.id) ?? old);
    if (session !== undefined) learner.session = session && /** @type {Session} */ ({ ...learner.session, ...session });
    if (NAMING.some((field) => field in fields)) this.#order = undefined;
  }

  /** In order. Most changes need neither a new sort nor a new search. @type {(text: string, onlyStuck: boolean) => Learner[]} */
  shown(text, onlyStuck) {
    const language = pageLanguage();
    if (this.#order?.language !== language) {
      this.#order = { language, learners: sorted(this.grades.learners) };
      this.#found = undefined;
    }
    if (this.#found?.text !== text) this.#found = { text, learners: matching(this.#order.learners, text) };
    return onlyStuck ? this.#found.learners.filter(({ stuck }) => stuck) : this.#found.learners;
  }
}
