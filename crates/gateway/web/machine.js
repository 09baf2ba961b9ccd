// What stands in for the terminal while there is no machine to type in.

import { drawSummary } from "./article.js";
import { $, h, icon, memory, redraw, spinner, spoken } from "./dom.js";
import { announce, iconButton } from "./frame.js";
import { isWord, moment, t } from "./language.js";
import { isMemberLink } from "./link.js";

/** Each situation's emblem; those without one are on their way and show a spinner. */
const EMBLEMS = /** @type {const} */ ({
  starting: null,
  restarting: null,
  lost: "alert",
  queued: "clock",
  held: "alert",
  failed: "alert",
  silent: "alert",
  stopped: "pause",
  asleep: "moon",
  waking: null,
  reviewEnded: "flag",
  ended: "flag",
  expired: "clock",
  idle: "clock",
});
const STAGES = ["disk", "docker", "opentofu", "providers", "images", "self-test"];
const MARKS = { Pending: () => null, Running: spinner, Succeeded: () => icon("check"), Failed: () => icon("cross") };

/** @type {(session: Session, isWaking: boolean) => keyof typeof EMBLEMS | "ready"} */
function situation({ ready, phase, reason, machine, wakeable, reviews }, isWaking) {
  if (ready) return "ready";
  if (phase === "Ended" && reviews) return "reviewEnded";
  if (phase === "Ended") return reason === "Expired" ? "expired" : reason === "IdleTimeout" ? "idle" : "ended";
  if (isWaking) return "waking";
  if (wakeable) return "asleep";
  if (phase === "Stopped" || reason === "Stopping") return "stopped";
  if (phase === "Failed") return "failed";
  if (reason === "Restarting") return "restarting";
  if (reason === "GuestLost") return "lost";
  if (reason === "AgentUnreachable" || reason === "Paused") return "silent";
  if (reason === "WaitingForSlot" || reason === "QuotaExceeded") return "queued";
  return machine.troubled ? "held" : "starting";
}

/** The guest's stages, after the two that come before it can report any. @type {(session: Session) => Stage[]} */
function stages({ phase, reason, machine }) {
  // A status that has yet to take in a reset still describes the old machine.
  const reported = phase === "Ready" ? [] : machine.stages;
  const hasBegunToBoot = phase !== "Ready" && (machine.running || reason === "CrashLoop" || reason === "LaunchFailed");
  const reached = reported.length > 0 ? 2 : hasBegunToBoot ? 1 : 0;
  /** @type {(name: string, index: number) => Stage} */
  const inferred = (name, index) => ({
    name,
    state: index < reached ? "Succeeded" : index > reached ? "Pending" : phase === "Failed" ? "Failed" : "Running",
  });
  return [...["machine", "boot", ...(reached === 2 ? [] : STAGES)].map(inferred), ...reported];
}

/** @param {Stage} stage */
function drawStage({ name, state }) {
  const word = `stage-${name}`;
  const mark = h("span", { class: "mark" }, MARKS[state]());
  return h("li", { "data-state": state }, mark, isWord(word) ? t(word) : name, spoken(` ${t(`state${state}`)}`));
}

let announced = "";
/** The latest loss that was dismissed, for a browser that remembers nothing. */
let dismissedLoss = "";

/** @typedef {{ reset: () => void, restart: () => void, wake: () => void, isWaking: boolean }} Remedies */

/** The way back that loses the least. @type {(session: Session, remedies: Remedies) => HTMLElement | null} */
function drawRemedy({ machine, readyAt, wakeable, reviews }, { reset, restart, wake }) {
  if (wakeable) return h("button", { class: "primary", click: wake }, icon("sun"), t("wake"));
  if (machine.persistent && readyAt != null) {
    return h("button", { class: "primary", click: restart }, icon("stop"), t("restartMachine"));
  }
  return reviews ? null : h("button", { class: "primary", click: reset }, icon("reset"), t("resetMachine"));
}

/** What is left to a learner whose session has ended. @param {Session} session */
function prospects({ phase, reviews, diskKeptUntil }) {
  if (phase !== "Ended" || reviews) return [];
  return [diskKeptUntil && t("yourFilesKept", { time: moment(diskKeptUntil) }), isMemberLink && t("mayReturn")];
}

/** Says that the machine was lost, until that is dismissed. @type {(session: Session, key: string, files: string) => void} */
function drawRecovery(session, key, files) {
  const { resets, guestsLost } = session.machine;
  const loss = `${key} ${resets} ${guestsLost}`;
  const isNews = session.ready && guestsLost > 0 && ![dismissedLoss, memory.get(`loss.${key}`)].includes(loss);
  const dismiss = () => {
    dismissedLoss = loss;
    memory.set(`loss.${key}`, loss);
    drawRecovery(session, key, files);
  };
  redraw($("recovered"), isNews && loss, () =>
    isNews ? [icon("alert"), `${t("recovered")} ${files}`, iconButton("cross", t("dismiss"), dismiss)] : [],
  );
}

/** `key` is what the browser remembers the session under. @type {(session: Session, lab: LabText, key: string, remedies: Remedies) => void} */
export function drawMachine(session, lab, key, remedies) {
  const now = situation(session, remedies.isWaking);
  const files = t(session.machine.persistent ? "filesKept" : "filesGone");
  if (now !== announced) announce(t(now));
  announced = now;
  $("machine").hidden = now === "ready";
  $("machine").dataset.situation = now;
  drawRecovery(session, key, files);
  if (now === "ready") return;

  const emblem = EMBLEMS[now];
  const list = ["starting", "lost", "failed"].includes(now) ? stages(session) : [];
  const details = ["queued", "held", "failed"].includes(now) && `${session.reason}: ${session.message}`;
  const notes = prospects(session);
  const text = t(now === "failed" && session.reviews ? "reviewFailedText" : `${now}Text`);
  const hasSummary = session.phase === "Ended" && !session.reviews;
  // A long summary scrolls, and has nothing else that a keyboard could scroll it by.
  $("machine").tabIndex = hasSummary ? 0 : -1;
  redraw($("machine"), [now, list, details, notes, hasSummary && [lab, session.steps]], () => [
    h(
      "div",
      {},
      h("span", { class: "emblem" }, emblem ? icon(emblem) : spinner()),
      h("h2", {}, t(now)),
      h("p", {}, text, now === "lost" && ` ${files}`),
      ...notes.map((note) => note && h("p", {}, note)),
      ...(hasSummary ? drawSummary(lab, session) : []),
      list.length > 0 && h("ol", { class: "stages" }, ...list.map(drawStage)),
      ["failed", "silent", "asleep"].includes(now) && drawRemedy(session, remedies),
      details && h("details", {}, h("summary", {}, t("details")), h("pre", { lang: "en" }, details)),
    ),
  ]);
}
