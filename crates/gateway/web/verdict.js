// The card under a step that says how it stands.

import { h, icon, spinner } from "./dom.js";
import { drawDifference, explain } from "./frame.js";
import { t } from "./language.js";
import { Refusal } from "./link.js";
import { describeTries } from "./quiz.js";

/** @type {(result: string, mark: Node, title: string, ...rest: import("./dom.js").Child[]) => Node} */
const drawCard = (result, mark, title, ...rest) =>
  h("div", { class: "verdict", "data-result": result, tabindex: "0" }, h("h3", {}, mark, title), ...rest);

/** For a setup that is running or has failed. @type {(preparation: Preparation, retry: () => void) => Node} */
export function drawPreparation({ state, error }, retry) {
  if (state === "running") return drawCard("Preparing", spinner(), t("preparing"), h("p", {}, t("preparingText")));
  return drawCard(
    "CouldNotCheck",
    icon("alert"),
    t("setupFailed"),
    h("p", { class: "retry" }, h("button", { click: retry }, icon("reset"), t("tryAgain")), t("setupFailedText")),
    h("pre", {}, error instanceof Refusal && error.reason === "SetupFailed" ? error.message : explain(error)),
  );
}

/** For passed steps whose files are gone. @type {(lost: StepText[], step: StepText, all: StepText[], go: (id: string) => void) => Node} */
export function drawLostWork(lost, step, all, go) {
  const word = lost.includes(step) ? "passedElsewhere" : "workLost";
  const buttons = lost.map((earlier) => {
    const name = t("stepNamed", { number: all.indexOf(earlier) + 1, title: earlier.title });
    return h("button", { click: () => go(earlier.id) }, name);
  });
  const list = word === "workLost" && h("p", { class: "lost-steps" }, ...buttons);
  return drawCard("WorkLost", icon("reset"), t(word), h("p", {}, t(`${word}Text`)), list);
}

/** @type {(reply: Verdict, step: StepText, triesLeft: number) => Node} */
export function drawVerdict(reply, { kind, quiz }, triesLeft) {
  const sides = reply.found !== null && drawDifference(reply);
  /** @type {(mark: import("./dom.js").Icon, title: string, ...rest: import("./dom.js").Child[]) => Node} */
  const card = (mark, ...rest) => drawCard(reply.thisRun ?? reply.result, icon(mark), ...rest);
  if (reply.isUnanswered) return card("alert", t("unanswered"), h("p", {}, t("unansweredText")));
  if (reply.isOverride) {
    const word = reply.result === "Passed" ? "passedByInstructor" : "failedByInstructor";
    return card(reply.result === "Passed" ? "check" : "cross", t(word), h("p", {}, t(`${word}Text`)));
  }
  if (quiz && reply.result === "Passed") return card("check", t("right"), h("p", {}, t("passedText")));
  if (quiz && reply.result === "NotYet") {
    if (triesLeft === 0) return card("cross", t("spent"), h("p", {}, t("spentText")));
    const tries = describeTries(triesLeft);
    return card(
      "cross",
      t("wrong"),
      h("p", {}, t(quiz.multiple ? "wrongSetText" : "wrongText"), tries && h("b", {}, ` ${tries}`)),
    );
  }
  const stands = reply.result === "Passed" && h("p", {}, t("passStands"));
  switch (reply.thisRun ?? reply.result) {
    case "Passed":
      return card("check", t("passed"), h("p", {}, t("passedText")));
    case "NotYet":
      return card("cross", t(stands ? "notNow" : "notYet"), stands, sides);
    default:
      return card(
        "alert",
        t(kind === "check" ? "couldNotCheck" : "notRecorded"),
        h("p", {}, t(kind === "check" ? "couldNotCheckText" : "notRecordedText")),
        stands,
        h("pre", {}, reply.message.replace(/^(.*\n)?could not check: /, "")),
      );
  }
}
