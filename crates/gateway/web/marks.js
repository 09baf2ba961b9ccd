// How a learner's machine and steps are shown to the instructor, in the grid and in the details alike.

import { h, icon } from "./dom.js";
import { difference, drawDifference } from "./frame.js";
import { span, t } from "./language.js";
import { now } from "./link.js";
import { describeWorth, isWeighted } from "./points.js";
import { timeOf } from "./time.js";

/** @param {ClassGrades} grades */
export const isScheduled = ({ startsAt, ended }) => !ended && startsAt !== null && Date.parse(startsAt) > now();

/** @type {(steps: ClassGrades["steps"], id: string) => string} */
export function stepName(steps, id) {
  const index = steps.findIndex((step) => step.id === id);
  const { title, removed } = steps[index] ?? { title: id, removed: true };
  return removed ? t("removedStep", { title }) : t("stepNamed", { number: index + 1, title });
}

/** What kind of step it is and what it is worth, unless it is like any other. @type {(steps: ClassGrades["steps"], index: number) => string} */
export function stepTraits(steps, index) {
  const { kind, removed } = steps[index];
  const traits = [kind !== "check" && t(kind), describeWorth(steps[index], steps)];
  return removed ? "" : traits.filter(Boolean).join(" · ");
}

/** The gateway's points, with the bonus taken out of them. @type {(columns: ClassGrades["steps"], learner: Learner) => Score} */
export function learnerScore(columns, { steps, passed, outOf, points, maxPoints }) {
  if (!isWeighted(columns)) return { points: passed, total: outOf, bonus: 0, isWeighted: false };
  const extras = columns.filter(({ optional, removed }, index) => optional && !removed && steps[index].passed);
  const bonus = Math.min(
    points,
    extras.reduce((sum, step) => sum + step.points, 0),
  );
  return { points: points - bonus, total: maxPoints, bonus, isWeighted: true };
}

/** @typedef {{phase: string, label: string, remark: string}} MachineWords */

/** @type {(grades: ClassGrades, learner: Learner) => MachineWords} */
export function machineWords(grades, { session, hasFiles }) {
  if (!session) {
    const waiting = grades.activity ? "notLaunched" : "phasePending";
    const word = grades.ended ? "neverStarted" : isScheduled(grades) ? "scheduled" : waiting;
    return { phase: "Pending", label: t(word), remark: "" };
  }
  const { phase, ready, reason, machine, wakeable } = session;
  const time = ready && timeOf(session);
  const isTroubled = phase !== "Ended" && machine.troubled;
  const remarks = [
    time && t(time.word, { time: span(time.seconds) }),
    wakeable && t("wasIdle"),
    phase === "Ended" && reason === "Expired" && t("expired"),
    phase === "Ended" && reason === "IdleTimeout" && t("wasIdle"),
    phase === "Ended" ? hasFiles && t("hasFiles") : reason !== phase && reason,
  ];
  return { phase: isTroubled ? "Failed" : phase, label: t(`phase${phase}`), remark: remarks.find(Boolean) || "" };
}

/** @param {MachineWords} words */
export const drawMachineWords = ({ phase, label, remark }) => [
  h("span", { class: "badge", "data-phase": phase }, label),
  remark && h("small", {}, remark),
];

/** @type {(columns: ClassGrades["steps"], learner: Learner, index: number) => {state: string, label: string, face?: Node | string}} */
export function standing(columns, { steps, stuck, stuckOn, currentStep, session }, index) {
  const { id, passed, attempts, overridden, triesLeft } = steps[index];
  const { kind, optional } = columns[index];
  if (overridden && passed) return { state: "passed overridden", label: t("overridePass"), face: icon("check") };
  if (overridden) return { state: "failing overridden", label: t("overrideFail"), face: icon("cross") };
  if (stuck === "Grader" && stuckOn === id) return { state: "broken", label: t("couldNotCheck"), face: icon("alert") };
  if (passed && kind === "page") return { state: "read", label: t("read"), face: icon("book") };
  if (passed) return { state: "passed", label: t("passed"), face: icon("check") };
  if (triesLeft === 0) return { state: "spent", label: t("spent"), face: icon("cross") };
  if (attempts > 0) {
    const label = t(kind === "quiz" ? "wrongAnswers" : "failedChecks", { count: attempts });
    return { state: "failing", label, face: String(attempts) };
  }
  if (optional) return { state: "optional", label: t("notDone") };
  const isCurrent = index + 1 === currentStep && session?.ready;
  return isCurrent ? { state: "current", label: t("working") } : { state: "", label: t("notStarted") };
}

/** What is wrong with the machine or the grader, or else with the learner's step. @param {Learner} learner */
export function drawTrouble({ session, stuck, stuckOn, brokenCheck, steps, currentStep }) {
  if (stuck === "Machine" || session?.phase === "Failed") return session?.message ? h("p", {}, session.message) : null;
  const message = (steps.find(({ id }) => id === stuckOn) ?? steps[(currentStep ?? 0) - 1])?.message;
  if (message && stuck !== "Grader") return drawDifference(difference(message));
  return brokenCheck ? h("p", {}, `${t("couldNotCheck")}: ${brokenCheck.replace(/^could not check: /, "")}`) : null;
}
