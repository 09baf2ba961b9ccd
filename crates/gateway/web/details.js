// One learner's details, in a dialog: all that can be done for them, their steps and their history.

import { drawActions } from "./actions.js";
import { assistState, openAssist } from "./assist.js";
import { $, fill, h, icon, redraw } from "./dom.js";
import { hostNotices } from "./frame.js";
import { clearHistory, showHistory } from "./history.js";
import { moment, t } from "./language.js";
import { copyLink, openWork } from "./learner-links.js";
import { isEarlyLink } from "./link.js";
import { drawMachineWords, drawTrouble, learnerScore, machineWords, standing, stepName, stepTraits } from "./marks.js";
import { drawOverrideButton } from "./override.js";
import { drawPassbackDetails, drawResend } from "./passback.js";
import { describeScore } from "./points.js";
import { nameOf } from "./roster.js";

const dialog = /** @type {HTMLDialogElement} */ ($("details"));

/** @type {ClassGrades} */
let grades;
/** Whose details are open. @type {string | undefined} */
let shown;

/** @type {(user: string, onClose: () => void) => void} */
export function openDetails(user, onClose) {
  shown = user;
  fill($("details-link"));
  clearHistory();
  drawDetails(grades);
  $("details-close").onclick = () => dialog.close();
  dialog.onclose = () => {
    shown = undefined;
    hostNotices(document.body);
    onClose();
  };
  hostNotices(dialog);
  dialog.showModal();
  $("details-body").scrollTop = 0;
}

/** @param {ClassGrades} latest */
export function drawDetails(latest) {
  grades = latest;
  const learner = grades.learners.find(({ user }) => user === shown);
  if (!learner) return dialog.close();
  const { user, name, group, onRoster, session, hasFiles } = learner;
  const about = [name && name !== user && user, group, !onRoster && t("formerMember")].filter(Boolean).join(" · ");
  redraw($("details-name"), nameOf(learner), () => [nameOf(learner)]);
  redraw($("details-about"), about, () => [about]);

  const [machine, score] = [machineWords(grades, learner), describeScore(learnerScore(grades.steps, learner))];
  redraw($("details-state"), [learner, machine, score], () => [
    h("div", { class: "facts" }, ...drawMachineWords(machine), h("b", {}, score)),
    session?.diskKeptUntil && h("p", {}, t("keptUntil", { time: moment(session.diskKeptUntil) })),
    drawTrouble(learner),
    drawPassbackDetails(learner),
    isEarlyLink && h("p", { class: "banner" }, icon("lock"), t("earlyLink")),
  ]);
  /** @type {(face: import("./dom.js").Icon, label: string, click: () => unknown) => import("./dom.js").Child} */
  const button = (face, label, click) => !isEarlyLink && h("button", { "data-key": face, click }, icon(face), label);
  /** @type {(mode: "watch" | "join", face: import("./dom.js").Icon) => import("./dom.js").Child} */
  const assist = (mode, face) => {
    const attributes = { "data-key": mode, click: () => openAssist(user, mode), ...assistState() };
    return session?.ready && h("button", attributes, icon(face), t(`${mode}Terminal`));
  };
  redraw($("details-actions"), [learner, grades.ended], () => [
    assist("watch", "eye"),
    assist("join", "prompt"),
    onRoster && button("copy", t("copyLink"), () => copyLink(learner, linkPlace())),
    hasFiles && session?.phase === "Ended" && button("prompt", t("openWork"), () => openWork(learner, linkPlace())),
    drawResend(learner, "details"),
    ...drawActions(grades, learner, "details"),
  ]);
  redraw($("details-steps"), [learner, grades.steps], () => learner.steps.map((_, index) => drawStep(learner, index)));
  $("details-history").hidden = isEarlyLink || !session;
  if (!$("details-history").hidden) showHistory(learner, grades.steps);
}

/** A new element each time, so that a slow reply cannot put one learner's link in another's details. */
function linkPlace() {
  const place = h("div");
  fill($("details-link"), place);
  return place;
}

/** @type {(learner: Learner, index: number) => Node} */
function drawStep(learner, index) {
  const step = learner.steps[index];
  const { state, label, face } = standing(grades.steps, learner, index);
  const name = stepName(grades.steps, step.id);
  const canOverride = !isEarlyLink && learner.session !== null;
  return h(
    "li",
    {},
    h("span", { class: `cell ${state}`, "aria-hidden": "true" }, face),
    h("div", {}, name, h("small", {}, [label, stepTraits(grades.steps, index)].filter(Boolean).join(" · "))),
    canOverride && drawOverrideButton(learner, step, name),
  );
}
