// A learner's attempts and overrides, newest first, in their details.

import { $, h, redraw, spinner } from "./dom.js";
import { drawDifference, explain } from "./frame.js";
import { moment, t } from "./language.js";
import { call, retryAfter } from "./link.js";
import { stepName } from "./marks.js";

const RETRY_MS = 1000;
const VERDICTS = /** @type {const} */ ({ Passed: "passed", NotYet: "notYet", CouldNotCheck: "couldNotCheck" });

/** What the row said when its history was last asked for. Only a change to that is worth another request. */
let askedFor = "";

export function clearHistory() {
  askedFor = "";
  redraw($("history"), null, () => [spinner()]);
}

/** @type {(learner: Learner, steps: ClassGrades["steps"]) => Promise<void>} */
export async function showHistory(learner, steps) {
  const facts = JSON.stringify([learner.session?.name, learner.steps, learner.brokenCheck]);
  if (facts === askedFor) return;
  askedFor = facts;
  try {
    /** @type {LearnerHistory} */
    const history = await (await call(`sessions/${learner.session?.name}/history`)).json();
    if (facts === askedFor) redraw($("history"), history, () => drawHistory(history, steps));
  } catch (error) {
    if (facts !== askedFor) return;
    // The first draw after the wait tries again.
    setTimeout(() => {
      if (facts === askedFor) askedFor = "";
    }, RETRY_MS + retryAfter(error));
    redraw($("history"), explain(error), () => [h("p", {}, explain(error))]);
  }
}

/** @type {(history: LearnerHistory, steps: ClassGrades["steps"]) => Node[]} */
function drawHistory({ attempts, overrides, folded }, steps) {
  /** @type {(event: {time: string, step: string, verdict: string}, label: string, ...rest: import("./dom.js").Child[]) => {at: number, item: Node}} */
  const entry = ({ time, step, verdict }, label, ...rest) => {
    const when = h("time", { datetime: time }, moment(time, "medium"));
    const head = h("div", {}, h("b", { "data-verdict": verdict }, label), h("span", {}, stepName(steps, step)), when);
    return { at: Date.parse(time), item: h("li", {}, head, ...rest) };
  };
  /** @type {Map<string, string>} */
  const graders = new Map();
  const entries = [
    ...attempts.map((attempt) => {
      const { step, verdict, grader, found } = attempt;
      const hasChanged = (graders.get(step) ?? grader) !== grader;
      graders.set(step, grader);
      const seen = found && (verdict === "CouldNotCheck" ? h("p", {}, found) : drawDifference(attempt));
      const isRead = verdict === "Passed" && steps.find(({ id }) => id === step)?.kind === "page";
      return entry(
        attempt,
        t(isRead ? "read" : VERDICTS[verdict]),
        seen,
        hasChanged && h("small", {}, t("graderChanged")),
      );
    }),
    ...overrides.map((override) => {
      const { verdict, reason, by } = override;
      return entry(override, t(`override${verdict}`), h("p", {}, reason), h("small", {}, t("by", { by })));
    }),
  ];
  // Times have whole seconds. Reversing first keeps the later of two in the same second on top.
  const items = entries.reverse().sort((a, b) => b.at - a.at);
  const older = folded.map(({ step, attempts }) => t("folded", { step: stepName(steps, step), count: attempts }));
  const all = [...items.map(({ item }) => item), ...older.map((text) => h("li", {}, h("small", {}, text)))];
  return [all.length > 0 ? h("ol", {}, ...all) : h("p", {}, t("noHistory"))];
}
