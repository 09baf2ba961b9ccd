// The learner's page: hands each change of the session to the lesson, the machine and the terminals.

import { $, fill, h, icon, redraw } from "./dom.js";
import { followLink } from "./follow.js";
import { deadEnd, drawPreferences, EXTENSION, notify, openFrame, report, reveal, showUnreachable } from "./frame.js";
import { useImagesOf } from "./images.js";
import { span, t, wanted } from "./language.js";
import { Lesson } from "./lesson.js";
import { call, claims, isLapse, isMemberLink, now, post, Refusal } from "./link.js";
import { drawMachine } from "./machine.js";
import { nudge, once } from "./pace.js";
import { ask } from "./question.js";
import { openSplitter } from "./splitter.js";
import { Terminals } from "./terminals.js";
import { drawWaiting } from "./waiting.js";

const WARNING_SECONDS = 5 * 60;

/** @type {Membership | undefined} */
let membership;
/** @type {Session | undefined} */
let session;
/** @type {LabText | undefined} */
let lab;
/** @type {Lesson | undefined} */
let lesson;
/** @type {Terminals | undefined} */
let terminals;
/** Set while the time is short. @type {{word: string, dismiss: () => void} | undefined} */
let warning;
/** The session as it was when the lab's text was last read. */
let readFor = "";
let hasJustOpened = true;
let isWaking = false;

const path = () => `sessions/${session?.name}`;

/** What the browser remembers a session under. A member's link has the class's uid. @param {Session} session */
const keyOf = ({ name, createdAt }) => (isMemberLink ? `${claims?.uid}.${name}.${createdAt}` : `${claims?.uid}`);

/** @type {CodeActions} */
const shell = {
  paste: (text) => terminals?.paste(text),
  run: (text, interrupts) => terminals?.run(text, interrupts) || notify(t("noShell"), true),
};

async function loadLab() {
  const language = wanted().join();
  const text = await (await call(`${path()}/lab?${new URLSearchParams({ language })}`)).json();
  // A slow reply must not undo a later choice.
  if (language === wanted().join()) lab = text;
}

function draw() {
  if (!session || !lab) return;
  const { phase, reason, reviews, user } = session;
  reveal();
  document.title = $("title").textContent = lab.title || session.name;
  $("user").textContent = membership?.name || user;
  $("review").hidden = !reviews;
  redraw($("review"), user, () => [icon("book"), t("reviewOf", { who: user ?? "" })]);
  const isOff = phase === "Ended" || phase === "Stopped" || reason === "Stopping";
  $("reset").hidden = isOff || Boolean(reviews);
  // Without a persistent disk, a restart is only another word for a reset.
  $("restart").hidden = isOff || !session.machine.persistent || session.readyAt == null;
  drawPreferences(lab.languages, () => loadLab().catch(report).finally(draw));
  drawTime();
  useImagesOf(path(), session.labVersion ?? "");
  lesson ??= new Lesson(lab, session, shell);
  lesson.update(lab, session, keyOf(session));
  drawMachine(session, { reset, restart, wake, isWaking });
  terminals?.use(path(), keyOf(session));
  terminals?.setReady(session.ready);
  terminals?.draw();
}

function drawTime() {
  const end = session?.phase !== "Ended" && session?.expiresAt;
  $("time").hidden = !end;
  const seconds = end ? (Date.parse(end) - now()) / 1000 : Infinity;
  const isShort = seconds < WARNING_SECONDS;
  const word = !isShort ? undefined : session?.expiryStops ? "sleepsSoon" : "endsSoon";
  if (word !== warning?.word) {
    warning?.dismiss();
    warning = word && { word, dismiss: notify(t(word, { time: span(seconds) }), true) };
  }
  if (!end) return;
  $("time").classList.toggle("short", isShort);
  $("time-left").textContent = t(session?.expiryStops ? "sleepsIn" : "timeLeft", { time: span(seconds) });
  $("extend").hidden = !session?.extendable;
  $("extend").textContent = t("extendBy", { time: span(EXTENSION) });
  $("extend").title = $("extend").ariaLabel = t("extendLabel", { time: span(EXTENSION) });
}

const extend = () =>
  once("extend", () =>
    post(`${path()}/extend`, { duration: `${EXTENSION}s` }).then(() => notify(t("extended")), report),
  );

/** @param {"reset" | "restart"} action */
async function reboot(action) {
  if (!(await ask(t(`${action}Title`), t(`${action}Text`), t(`${action}Machine`)))) return;
  await post(`${path()}/${action}`).then(nudge, (error) => report(error, `${action}Throttled`));
}

const reset = () => reboot("reset");
const restart = () => reboot("restart");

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
  if (event.key === "F6") (document.activeElement?.closest("#screens") ? lesson : terminals)?.focus();
  else if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) lesson?.check();
  else return;
  event.preventDefault();
}

/** @param {Membership} next */
function onMembership(next) {
  membership = next;
  if (next.session) return;
  session = undefined;
  terminals?.setReady(false);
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
  if ("Terminal" in globalThis && "FitAddon" in globalThis) terminals = new Terminals();
  else fill($("screens"), h("p", { "data-text": "noXterm" }, t("noXterm")));
  openSplitter();
  $("extend").onclick = extend;
  $("restart").onclick = restart;
  $("reset").onclick = reset;
  addEventListener("keydown", shortcut);
  const clock = setInterval(drawTime, 1000);
  try {
    await followLink({ onMembership, onSession, onTrouble });
  } catch (error) {
    clearInterval(clock);
    removeEventListener("keydown", shortcut);
    terminals?.setReady(false);
    const reason = isLapse(error) ? error.reason : "";
    // The gateway gives the same reason for a member who is off the roster.
    deadEnd(isMemberLink && reason === "LinkRevoked" ? "MemberLinkRevoked" : reason);
  }
}

main();
