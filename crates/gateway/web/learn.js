// The learner's page: hands each change of the session to the lesson, the machine and the terminals.

import { drawClock } from "./clock.js";
import { $, fill, h, icon, redraw } from "./dom.js";
import { Editor } from "./editor.js";
import { followLink } from "./follow.js";
import { deadEnd, drawPreferences, notify, openFrame, report, reveal, showUnreachable } from "./frame.js";
import { useImagesOf } from "./images.js";
import { t, wanted } from "./language.js";
import { Lesson } from "./lesson.js";
import { call, claims, isLapse, isMemberLink, post, Refusal } from "./link.js";
import { canRestart, drawMachine, drawOutage } from "./machine.js";
import { findMachine, machinesOf, tFor } from "./machine-list.js";
import { askWhichToRestart } from "./machine-restart.js";
import { nudge } from "./pace.js";
import { Previews } from "./previews.js";
import { ask } from "./question.js";
import { hasXterm } from "./shell.js";
import { Terminals } from "./terminals.js";
import { drawWaiting } from "./waiting.js";
import { Workbench } from "./workbench.js";

/** @type {Membership | undefined} */
let membership;
/** @type {Session | undefined} */
let session;
/** @type {Machine[]} */
let machines = [];
/** @type {LabText | undefined} */
let lab;
/** @type {Lesson | undefined} */
let lesson;
/** @type {Terminals | undefined} */
let terminals;
/** @type {Editor | undefined} */
let editor;
/** @type {Workbench | undefined} */
let workbench;
/** @type {Previews | undefined} */
let previews;
/** The workbench and all that is in it. @type {Pick<Workbench, "use" | "setMachines" | "draw">[]} */
const parts = [];
/** The session as it was when the lab's text was last read. */
let readFor = "";
let hasJustOpened = true;
let isWaking = false;

const path = () => `sessions/${session?.name}`;

/** What the browser remembers a session under. A member's link has the class's uid. @param {Session} session */
const keyOf = ({ name, createdAt }) => (isMemberLink ? `${claims?.uid}.${name}.${createdAt}` : `${claims?.uid}`);

/** @type {CodeActions} */
const shell = {
  paste: (text, name) => (name ? withMachine(name, (id) => terminals?.paste(text, id)) : terminals?.paste(text)),
  run: async (text, interrupts, name) =>
    (await shell.confirmSaved()) &&
    withMachine(name, (id) => terminals?.run(text, interrupts, id) || notify(t("noShell"), true)),
  labelOf: (name) => findMachine(machines, name)?.label,
  confirmSaved: async () => editor?.confirmSaved() ?? true,
};

/** The lab may have been edited since the session began. @type {(name: string | undefined, act: (id: string) => unknown) => unknown} */
function withMachine(name, act) {
  const machine = findMachine(machines, name);
  return machine ? act(machine.id) : notify(t("noSuchMachine", { machine: name ?? "" }), true);
}

/** @returns {import("./machine.js").Remedies} */
const remedies = () => ({ reset, restart, wake, isWaking });

function disconnect() {
  machines = machines.map((machine) => ({ ...machine, ready: false }));
  for (const part of parts) part.setMachines(machines);
}

async function loadLab() {
  const language = wanted().join();
  const text = await (await call(`${path()}/lab?${new URLSearchParams({ language })}`)).json();
  // A slow reply must not undo a later choice.
  if (language === wanted().join()) lab = text;
}

function draw() {
  if (!session || !lab) return;
  const { phase, reason, reviews, user } = session;
  machines = machinesOf(session);
  reveal();
  document.title = $("title").textContent = lab.title || session.name;
  $("user").textContent = membership?.name || user;
  $("review").hidden = !reviews;
  redraw($("review"), user, () => [icon("book"), t("reviewOf", { who: user ?? "" })]);
  const isOff = phase === "Ended" || phase === "Stopped" || reason === "Stopping";
  $("reset").hidden = isOff || Boolean(reviews);
  $("restart").hidden = isOff || !canRestart(session);
  drawPreferences(lab.languages, () => loadLab().catch(report).finally(draw));
  drawClock(session);
  useImagesOf(path(), session.labVersion ?? "");
  lesson ??= new Lesson(lab, session, shell);
  lesson.update(lab, session, keyOf(session));
  drawMachine(session, lab, keyOf(session), remedies());
  previews?.setLab(lab, session.machine.resets);
  for (const part of parts) {
    part.use(path(), keyOf(session));
    part.setMachines(machines);
    part.draw();
  }
}

/** @type {(action: "reset" | "restart", query?: string) => Promise<void>} */
const reboot = (action, query = "") =>
  post(`${path()}/${action}${query}`).then(nudge, (error) => report(error, `${action}Throttled`));

async function reset() {
  if (!session) return;
  const words = [tFor("resetTitle", session), tFor("resetText", session), tFor("resetMachine", session)];
  if (await ask(words[0], words[1], words[2])) await reboot("reset");
}

/** @param {string} [id] Of the machine to offer first. */
async function restart(id = terminals?.machine ?? "") {
  if (machines.length > 1) {
    const query = await askWhichToRestart(machines, id);
    if (query !== undefined) await reboot("restart", query);
  } else if (await ask(t("restartTitle"), t("restartText"), t("restartMachine"))) await reboot("restart");
}

async function wake() {
  isWaking = true;
  draw();
  await post(`${path()}/resume`).catch(report);
  isWaking = false;
  draw();
}

/** @param {KeyboardEvent} event */
function shortcut(event) {
  if (!session || document.querySelector("dialog")) return;
  if (event.key === "F6") workbench?.cycle(() => lesson?.focus(), event.shiftKey ? -1 : 1);
  else if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) lesson?.check();
  else return;
  event.preventDefault();
}

/** @param {Membership} next */
function onMembership(next) {
  membership = next;
  if (next.session) return;
  session = undefined;
  disconnect();
  drawWaiting(next);
}

/** @param {Session} next */
async function onSession(next) {
  const facts = JSON.stringify(next);
  session = next;
  // Only opening the page wakes a machine by itself. A tab that was left open must let it rest.
  if (hasJustOpened && next.wakeable) wake();
  hasJustOpened = false;
  draw();
  if (facts === readFor && lab) return;
  // With each change, so that text which is mended during a class reaches it.
  await loadLab();
  readFor = facts;
  draw();
}

/** @type {(error: unknown, failures: number) => void} */
function onTrouble(error, failures) {
  if (!lab && (session || !membership)) showUnreachable(error);
  // The stream notices a lost network sooner than the terminals can.
  if (failures === 0 && !document.hidden && !(error instanceof Refusal)) terminals?.drop();
}

async function main() {
  openFrame();
  if (claims?.holder !== "learner") return deadEnd("LinkInvalid");
  workbench = new Workbench();
  if (hasXterm) terminals = new Terminals(workbench, (machine) => drawOutage(machine, remedies()));
  else fill($("screens"), h("p", { "data-text": "noXterm" }, t("noXterm")));
  editor = new Editor(workbench);
  parts.push(workbench, editor, ...(terminals ? [terminals] : []));
  previews = new Previews(workbench);
  parts.push(previews);
  $("restart").onclick = () => restart();
  $("reset").onclick = reset;
  addEventListener("keydown", shortcut);
  const clock = setInterval(() => drawClock(session), 1000);
  try {
    await followLink({ onMembership, onSession, onTrouble });
  } catch (error) {
    clearInterval(clock);
    removeEventListener("keydown", shortcut);
    disconnect();
    const reason = isLapse(error) ? error.reason : "";
    // The gateway gives the same reason for a member who is off the roster.
    deadEnd(isMemberLink && reason === "LinkRevoked" ? "MemberLinkRevoked" : reason);
  }
}

main();
