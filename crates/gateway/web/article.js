// The text of one page of a lesson: the introduction, a step or the finish. Also the results after the end.

import { h, icon } from "./dom.js";
import { t } from "./language.js";
import { describeScore, describeWorth, scoreOf } from "./points.js";
import { Progress } from "./progress.js";
import { prose } from "./prose.js";

/** @typedef {import("./dom.js").Child} Child */

/** @type {(text: string, lang?: string) => Node} */
const heading = (text, lang) => h("h2", { tabindex: "-1", lang, "data-key": "heading" }, text);

/** @param {LabText} lab */
function credit({ note }) {
  const notes = [note, t("wordsNote")].filter(Boolean);
  return notes.length > 0 && h("p", { class: "credit" }, notes.join(" "));
}

/** @type {(lab: LabText, shell: CodeActions) => Child[]} */
export function drawIntro(lab, shell) {
  const { language, title, description, intro } = lab;
  if (!intro && !description) return [heading(t("playground")), h("p", {}, t("playgroundText")), credit(lab)];
  return [
    h("p", { class: "kicker" }, t("intro")),
    heading(title, language),
    description && h("p", { class: "description", lang: language, dir: "auto" }, description),
    intro && prose(intro, language, shell),
    credit(lab),
  ];
}

/** Code that names no machine runs on its step's. @type {(actions: CodeActions, step: StepText) => CodeActions} */
const forStep = (actions, step) => ({
  ...actions,
  run: (text, interrupts, machine) => actions.run(text, interrupts, machine ?? step.machine),
  labelOf: (machine) => actions.labelOf(machine ?? step.machine),
});

/** @type {(lab: LabText, step: StepText, actions: CodeActions, quiz: Child) => Child[]} */
export function drawStep(lab, step, actions, quiz) {
  const shell = forStep(actions, step);
  const { language, steps } = lab;
  const [place, worth] = [
    t("stepOf", { number: steps.indexOf(step) + 1, total: steps.length }),
    describeWorth(step, steps),
  ];
  const hint = step.hint && prose(step.hint, language, shell);
  return [
    h("p", { class: "kicker" }, place, worth && " ", worth && h("span", { class: "worth" }, worth)),
    heading(step.title, language),
    prose(step.task, language, shell),
    quiz,
    hint && h("details", { class: "hint" }, h("summary", {}, icon("bulb"), t("hint")), hint),
    credit(lab),
  ];
}

/** The title of the last page. @type {(steps: StepText[], progress: Progress) => "complete" | "nothingLeft" | "endReached"} */
export function endingOf(steps, progress) {
  const failures = steps.map(({ id, optional }) => !optional && progress.failure(id));
  return failures.includes("spent") ? "endReached" : failures.some(Boolean) ? "nothingLeft" : "complete";
}

/** @type {(lab: LabText, progress: Progress, score: Score, shell: CodeActions) => Child[]} */
export function drawFinish(lab, progress, score, shell) {
  const { language, steps, finish } = lab;
  const ending = endingOf(steps, progress);
  const graded = steps.filter(({ kind }) => kind !== "page");
  const word = ending === "complete" && graded.some(({ id }) => !progress.hasPassed(id)) ? "requiredDone" : ending;
  const summary = h(
    "div",
    { class: "complete" },
    h("span", { class: "emblem" }, icon("flag")),
    heading(t(ending)),
    graded.length > 0 && h("p", {}, t(`${word}Text`)),
    score.isWeighted && h("strong", {}, describeScore(score)),
  );
  return [summary, finish && prose(finish, language, shell), drawResults(lab, progress), finish && credit(lab)];
}

/** @type {(lab: LabText, progress: Progress) => Child} */
function drawResults({ language, steps }, progress) {
  const graded = steps.filter(({ kind }) => kind !== "page");
  const items = graded.map((step) => {
    const [hasPassed, failure] = [progress.hasPassed(step.id), progress.failure(step.id)];
    const remark = hasPassed ? describeWorth(step, steps) : t(failure ?? (step.optional ? "skipped" : "notPassed"));
    return h(
      "li",
      { class: !hasPassed && (failure ? "failed" : "skipped") },
      icon(hasPassed ? "check" : failure ? "cross" : "dash"),
      h("span", { lang: language }, step.title),
      remark && h("small", {}, remark),
    );
  });
  return items.length > 0 && h("ol", { class: "results" }, ...items);
}

/** What an ended session achieved. @type {(lab: LabText, session: Session) => Child[]} */
export function drawSummary(lab, session) {
  const progress = new Progress(lab.steps, session, new Map());
  const score = describeScore(sessionScore(lab.steps, session, progress));
  return [score && h("strong", { class: "final-score" }, score), drawResults(lab, progress)];
}

/** Once it has ended, no edit of the lab changes its score. @type {(steps: StepText[], session: Session, progress: Progress) => Score} */
export function sessionScore(steps, { phase, points, maxPoints }, progress) {
  const score = scoreOf(steps, (index) => progress.hasPassed(steps[index].id));
  if (phase !== "Ended" || points == null || maxPoints == null) return score;
  const bonus = Math.min(score.bonus, points);
  return { ...score, points: points - bonus, total: maxPoints, bonus };
}
