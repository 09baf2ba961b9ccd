// What stands in for the terminal while there is no machine to type in.

import { drawSummary } from "./article.js";
import { $, h, icon, memory, redraw, spinner, spoken } from "./dom.js";
import { announce, iconButton } from "./frame.js";
import { isWord, moment, t } from "./language.js";
import { isMemberLink } from "./link.js";
import { machinesOf, tFor } from "./machine-list.js";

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

/** @param {string} name */
function nameOfStage(name) {
  const word = `stage-${name}`;
  return isWord(word) ? t(word) : name;
}

/** @param {Stage} stage */
function drawStage({ name, state }) {
  const mark = h("span", { class: "mark" }, MARKS[state]());
  return h("li", { "data-state": state }, mark, nameOfStage(name), spoken(` ${t(`state${state}`)}`));
}

/** What one of several machines is doing, in a few words. @param {Machine} machine */
function activityOf({ session }) {
  const word = [`machine-${session.reason}`, `machine-${situation(session, false)}`].find(isWord);
  const running = stages(session).find(({ state }) => state === "Running");
  return word ? t(word) : running ? nameOfStage(running.name) : t("machine-busy");
}

/** One of several machines that are starting. @param {Machine} machine */
function rowOf(machine) {
  const { phase, reason, machine: own } = machine.session;
  const isDone = reason === "WaitingForMachines";
  /** @type {Stage["state"]} */
  const state = phase === "Failed" || own.troubled ? "Failed" : isDone ? "Succeeded" : "Running";
  return { name: machine.label, state, activity: activityOf(machine) };
}

/** @param {ReturnType<typeof rowOf>} row */
const drawRow = ({ name, state, activity }) =>
  h("li", { "data-state": state }, h("span", { class: "mark" }, MARKS[state]()), h("b", {}, name), " ", activity);

/** @param {string} details */
const drawDetails = (details) => h("details", {}, h("summary", {}, t("details")), h("pre", { lang: "en" }, details));

let announced = "";
/** The losses that were dismissed, for a browser that remembers nothing. @type {Set<string>} */
const dismissedLosses = new Set();

/** @typedef {{ reset: () => void, restart: (machine?: string) => void, wake: () => void, isWaking: boolean }} Remedies */

/** The way back that loses the least. @type {(session: Session, remedies: Remedies) => HTMLElement | null} */
function drawRemedy(session, { reset, restart, wake }) {
  /** @type {(face: import("./dom.js").Icon, word: import("./language.js").Word, act: () => void) => HTMLElement} */
  const button = (face, word, act) =>
    h("button", { class: "primary", click: () => act() }, icon(face), tFor(word, session));
  if (session.wakeable) return button("sun", "wake", wake);
  if (canRestart(session)) return button("stop", "restartMachine", restart);
  return session.reviews ? null : button("reset", "resetMachine", reset);
}

/** Without a persistent disk or another machine, a restart is only another word for a reset. @param {Session} session */
export const canRestart = (session) =>
  session.readyAt != null && (session.machine.persistent || machinesOf(session).length > 1);

/** What is left to a learner whose session has ended. @param {Session} session */
function prospects({ phase, reviews, diskKeptUntil }) {
  if (phase !== "Ended" || reviews) return [];
  return [diskKeptUntil && t("yourFilesKept", { time: moment(diskKeptUntil) }), isMemberLink && t("mayReturn")];
}

/** @param {Machine[]} machines */
const fateOfFiles = (machines) =>
  t(machines.every(({ session }) => session.machine.persistent) ? "filesKept" : "filesGone");

/** Says that a machine was lost, until that is dismissed. @type {(machines: Machine[], key: string) => void} */
function drawRecovery(machines, key) {
  const losses = machines.map((machine) => {
    const { resets, guestsLost } = machine.session.machine;
    const own = machine.id ? `${key}.${machine.id}` : key;
    return { machine, guestsLost, record: `loss.${own}`, loss: `${own} ${resets} ${guestsLost}` };
  });
  const news = losses.find(
    ({ machine, guestsLost, record, loss }) =>
      machine.ready && guestsLost > 0 && !dismissedLosses.has(loss) && memory.get(record) !== loss,
  );
  redraw($("recovered"), news?.loss, () => {
    if (!news) return [];
    const { machine, record, loss } = news;
    const dismiss = () => {
      dismissedLosses.add(loss);
      memory.set(record, loss);
      drawRecovery(machines, key);
    };
    const text = machine.label ? t("recoveredNamed", { machine: machine.label }) : t("recovered");
    return [icon("alert"), `${text} ${fateOfFiles([machine])}`, iconButton("cross", t("dismiss"), dismiss)];
  });
}

/** Stands in for the terminal of one machine while others can be used. @type {(machine: Machine | undefined, remedies: Remedies) => void} */
export function drawOutage(machine, remedies) {
  $("outage").hidden = !machine;
  if (!machine) return;
  const { id, label, session } = machine;
  const [now, activity] = [situation(session, false), activityOf(machine)];
  const emblem = now !== "ready" && EMBLEMS[now];
  const details = ["queued", "held", "failed"].includes(now) && `${session.reason}: ${session.message}`;
  const restart = () => remedies.restart(id);
  $("outage").dataset.situation = now;
  redraw($("outage"), [id, now, activity, details], () => [
    h(
      "div",
      {},
      h("span", { class: "emblem" }, emblem ? icon(emblem) : spinner()),
      h("h2", {}, t("machineIs", { machine: label, activity })),
      h("p", {}, now === "lost" && `${fateOfFiles([machine])} `, t("othersGoOn")),
      ["failed", "silent"].includes(now) &&
        h("button", { class: "primary", click: restart }, icon("stop"), t("restartMachine")),
      details && drawDetails(details),
    ),
  ]);
}

/** `key` is what the browser remembers the session under. @type {(session: Session, lab: LabText, key: string, remedies: Remedies) => void} */
export function drawMachine(session, lab, key, remedies) {
  const now = situation(session, remedies.isWaking);
  const machines = machinesOf(session);
  const [files, unready] = [fateOfFiles(machines), machines.filter(({ ready }) => !ready)];
  const isUsable = unready.length < machines.length;
  const outages = isUsable ? unready.map(({ label }) => t("machineNotReady", { machine: label })) : [];
  if (`${now}${outages}` !== announced) announce(outages.join(" ") || tFor(now, session));
  announced = `${now}${outages}`;
  $("machine").hidden = isUsable;
  $("machine").dataset.situation = now;
  drawRecovery(machines, key);
  if (isUsable || now === "ready") return;

  const emblem = EMBLEMS[now];
  const isOnItsWay = ["starting", "restarting", "lost", "queued", "held", "failed", "silent"].includes(now);
  const rows = machines.length > 1 && isOnItsWay ? machines.map(rowOf) : [];
  const list = machines.length === 1 && ["starting", "lost", "failed"].includes(now) ? stages(session) : [];
  const details = ["queued", "held", "failed"].includes(now) && `${session.reason}: ${session.message}`;
  const notes = prospects(session);
  const text = tFor(now === "failed" && session.reviews ? "reviewFailedText" : `${now}Text`, session);
  const hasSummary = session.phase === "Ended" && !session.reviews;
  // A long summary scrolls, and has nothing else that a keyboard could scroll it by.
  $("machine").tabIndex = hasSummary ? 0 : -1;
  redraw($("machine"), [now, list, rows, details, notes, hasSummary && [lab, session.steps]], () => [
    h(
      "div",
      {},
      h("span", { class: "emblem" }, emblem ? icon(emblem) : spinner()),
      h("h2", {}, tFor(now, session)),
      h("p", {}, text, now === "lost" && ` ${files}`),
      ...notes.map((note) => note && h("p", {}, note)),
      ...(hasSummary ? drawSummary(lab, session) : []),
      list.length > 0 && h("ol", { class: "stages" }, ...list.map(drawStage)),
      rows.length > 0 && h("ul", { class: "stages machines" }, ...rows.map(drawRow)),
      ["failed", "silent", "asleep"].includes(now) && drawRemedy(session, remedies),
      details && drawDetails(details),
    ),
  ]);
}
