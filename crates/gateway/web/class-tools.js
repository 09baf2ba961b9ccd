// The buttons that act on the whole class.

import { act, canReadmit, endWarning, extendObstacle, isLive, readmit } from "./actions.js";
import { $, h, icon, redraw } from "./dom.js";
import { EXTENSION, notify } from "./frame.js";
import { span, t } from "./language.js";
import { classPath, isEarlyLink, now, post } from "./link.js";
import { once } from "./pace.js";
import { resendAll } from "./passback.js";
import { ask, field } from "./question.js";

const HOUR_MS = 3_600_000;

/** The buttons outlive a change to the class, so they act on the latest. @type {ClassGrades} */
let grades;

const live = () => grades.learners.filter(isLive);
const returning = () => grades.learners.filter((learner) => canReadmit(grades, learner));
const everybody = (/** @type {Learner[]} */ learners) => t("everybody", { count: learners.length });

/** @param {ClassGrades} latest */
export function drawClassTools(latest) {
  grades = latest;
  const sessions = live().map(({ session }) => session);
  const oneOfEachKind = () => [...new Map(sessions.map((session) => [session?.notExtendable, session])).values()];
  const obstacle = sessions.some((session) => session?.extendable) ? "" : oneOfEachKind().map(extendObstacle).join(" ");
  const [isOpen, hasLive, hasReturning] = [!grades.ended, sessions.length > 0, returning().length > 0];
  const hasScores = !isEarlyLink && grades.learners.some(({ passback }) => passback);
  redraw($("class-tools"), [isOpen, hasLive, hasReturning, obstacle, hasScores], () => {
    const resend = hasScores && button("send", t("resendAll"), resendAll);
    if (!isOpen) return [resend, !isEarlyLink && button("enter", t("reopen"), reopen)];
    const label = t("extendAll", { time: span(EXTENSION) });
    const extend = obstacle
      ? button("clock", label, () => notify(obstacle, true), { "aria-disabled": "true", title: obstacle })
      : button("clock", label, extendAll);
    const danger = { class: "danger" };
    return [
      resend,
      hasReturning && button("enter", t("readmitAll"), readmitAll),
      hasLive && extend,
      hasLive && button("reset", t("resetAll"), () => act("reset", live(), everybody(live()))),
      isEarlyLink
        ? hasLive && button("stop", t("endAll"), () => act("end", live(), everybody(live())), danger)
        : button("stop", t("endClass"), endClass, danger),
    ];
  });
}

/** @type {(face: import("./dom.js").Icon, label: string, click: () => unknown, more?: Record<string, string>) => Node} */
const button = (face, label, click, more) => h("button", { "data-key": face, click, ...more }, icon(face), label);

function extendAll() {
  const learners = live().filter(({ session }) => session?.extendable);
  return once("extend", () => act("extend", learners, learners.length > 1 ? everybody(learners) : undefined));
}

async function endClass() {
  const submit = () => post(`${classPath}/end`);
  const warning = `${t("endClassText")} ${endWarning(live())}`;
  await ask(t("endClassTitle", { name: grades.name }), warning, t("endClass"), { submit });
}

function readmitAll() {
  const who = t("everybodyOut", { count: returning().length });
  const submit = () => readmit({ all: true }, grades.learners, who);
  return ask(t("readmitFor", { who }), t("readmitWarning"), t("readmit"), { isHarmless: true, submit });
}

/** As a `datetime-local` input has it. @param {number} time */
const localTime = (time) => new Date(time - new Date(time).getTimezoneOffset() * 60_000).toISOString().slice(0, 16);

function reopen() {
  const [min, value] = [now() + 60_000, now() + HOUR_MS].map(localTime);
  const end = !grades.reopenable && h("input", { type: "datetime-local", required: true, min, value });
  const endsAt = () => (end ? new Date(end.value).toISOString() : undefined);
  const submit = () => readmit({ all: true, endsAt: endsAt() }, grades.learners);
  const options = { isHarmless: true, fields: end ? [field(t("newEnd"), end)] : [], submit };
  return ask(t("reopenTitle", { name: grades.name }), t("readmitWarning"), t("reopen"), options);
}
