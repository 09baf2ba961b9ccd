// For a class that is an activity of a learning platform: whether the platform has each score, and sending it again.

import { h, icon } from "./dom.js";
import { notify, report } from "./frame.js";
import { moment, t } from "./language.js";
import { classPath, isEarlyLink, post } from "./link.js";
import { once } from "./pace.js";
import { ask } from "./question.js";
import { identify } from "./roster.js";

/** @type {Record<string, import("./dom.js").Icon>} */
const FACES = { Delivered: "check", Owed: "clock", Retrying: "alert", Refused: "cross", Superseded: "dash" };

/** @param {Passback} passback */
const stateOf = ({ state, reason }) => (state === "Owed" && reason ? "Retrying" : state);

/** @param {Passback} passback */
const drawState = (passback) =>
  h("b", { "data-state": stateOf(passback) }, icon(FACES[stateOf(passback)]), t(`passback${stateOf(passback)}`));

/** @param {Learner} learner */
export const hasPassbackTrouble = ({ passback }) => Boolean(passback?.reason);

/** @param {Learner} learner */
export function drawPassbackCell(learner) {
  const { passback } = learner;
  if (!passback) return h("td", { class: "passback" });
  const again = passback.reason && drawResend(learner, "row");
  const why = passback.reason && h("small", {}, t(`passback${passback.reason}`));
  const words = h("div", { title: passback.message ?? "" }, drawState(passback), why);
  return h("td", { class: "passback" }, h("div", {}, words, again));
}

/** @param {Learner} learner */
export function drawPassbackDetails({ passback }) {
  if (!passback) return null;
  const { state, reason, message, sentAt, retryAt } = passback;
  const sentences = [
    reason && t(`passbackAdvice${reason}`),
    state === "Superseded" && t("passbackAdviceSuperseded"),
    state === "Delivered" && sentAt && t("passbackSentAt", { time: moment(sentAt) }),
    retryAt && t("passbackRetryAt", { time: moment(retryAt) }),
  ];
  return h(
    "div",
    { class: "passback" },
    h("p", {}, `${t("passbackColumn")}: `, drawState(passback)),
    h("p", {}, sentences.filter(Boolean).join(" ")),
    message && h("p", {}, h("samp", {}, message)),
  );
}

/** @type {(learner: Learner, place: "row" | "details") => import("./dom.js").Child} */
export function drawResend(learner, place) {
  if (!learner.passback || isEarlyLink) return null;
  const click = () => once(`resend ${learner.user}`, () => resend({ users: [learner.user] }).catch(report));
  const label = t("resendFor", { who: identify(learner) });
  const attributes = { "aria-label": label, title: label, "data-key": "resend", click };
  if (place === "row") return h("button", { ...attributes, class: "icon" }, icon("send"));
  return h("button", attributes, icon("send"), t("resend"));
}

/** @param {object} request */
async function resend(request) {
  const { users } = await post(`${classPath}/resend`, request);
  notify(t("resent", { count: users.length }));
}

export function resendAll() {
  const submit = () => resend({ all: true });
  return ask(t("resendAll"), t("resendWarning"), t("resend"), { isHarmless: true, submit });
}

/** @type {(grades: ClassGrades) => {face: import("./dom.js").Icon, text: string}[]} */
export function activityBanners({ activity, learners }) {
  if (!activity) return [];
  const count = learners.filter(hasPassbackTrouble).length;
  /** @type {ReturnType<typeof activityBanners>} */
  const all = count > 0 ? [{ face: "alert", text: t("passbackMissing", { count }) }] : [];
  if (activity.rosterProblem) all.push({ face: "alert", text: t("rosterUnread", { why: activity.rosterProblem }) });
  if (!activity.hasRoster) all.push({ face: "flag", text: t("rosterAbsent") });
  return all;
}
