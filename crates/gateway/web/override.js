// An instructor's decision on a step, in place of its checks, and undoing one.

import { h } from "./dom.js";
import { notify } from "./frame.js";
import { t } from "./language.js";
import { post } from "./link.js";
import { ask, field } from "./question.js";
import { identify } from "./roster.js";

/** The gateway's limit. */
const REASON_LENGTH = "500";

/** @type {(learner: Learner, step: Attempts, name: string) => Node} */
export function drawOverrideButton(learner, step, name) {
  const word = step.overridden ? "undo" : "override";
  const click = () => decide(learner, step, name);
  const attributes = { class: "quiet", "aria-label": t(`${word}Step`, { step: name }), "data-key": step.id, click };
  return h("button", attributes, t(word));
}

/** @type {(learner: Learner, step: Attempts, name: string) => Promise<void>} */
async function decide(learner, { id, passed, overridden }, name) {
  const word = overridden ? "undo" : "override";
  const [pass, fail] = [!passed, passed].map((checked) => h("input", { type: "radio", name: "verdict", checked }));
  const choices = [h("label", {}, pass, t("markPassed")), h("label", {}, fail, t("markFailed"))];
  const verdicts = h("div", { class: "verdicts", role: "radiogroup", "aria-label": t("verdict") }, ...choices);
  const reason = h("input", { type: "text", required: true, pattern: ".*\\S.*", maxlength: REASON_LENGTH });
  const submit = () =>
    post(`sessions/${learner.session?.name}/steps/${id}/override`, {
      verdict: overridden ? "Undo" : pass.checked ? "Pass" : "Fail",
      reason: reason.value.trim(),
    });
  const fields = [...(overridden ? [] : [verdicts]), field(t("reason"), reason)];
  const [who, options] = [identify(learner), { isHarmless: true, fields, submit }];
  if (!(await ask(t(`${word}Step`, { step: name }), t(`${word}Text`, { who }), t(word), options))) return;
  notify(t("done", { who }));
}
