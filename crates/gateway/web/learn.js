// The learner's page: follows one session, and hands each change to the lesson, the machine and the terminals.

import { $, fill, h } from "./dom.js";
import {
  ask,
  deadEnd,
  drawPreferences,
  EXTENSION,
  explain,
  notify,
  openFrame,
  reveal,
  showUnreachable,
} from "./frame.js";
import { span, t, wanted } from "./language.js";
import { Lesson } from "./lesson.js";
import { backoff, call, claims, follow, isLapse, now, Refusal, sleep, untilVisible } from "./link.js";
import { drawMachine } from "./machine.js";
import { openSplitter } from "./splitter.js";
import { Terminals } from "./terminals.js";

const WARNING_SECONDS = 5 * 60;
const path = `sessions/${claims?.name}`;
const uid = claims?.uid ?? "";

/** @type {Session | undefined} */
let session;
/** @type {LabText | undefined} */
let lab;
/** @type {Lesson | undefined} */
let lesson;
/** @type {Terminals | undefined} */
let terminals;
/** Set while the time is short. @type {(() => void) | undefined} */
let dismissWarning;

async function loadLab() {
  const language = wanted().join();
  const text = await (await call(`${path}/lab?${new URLSearchParams({ language })}`)).json();
  // A slow reply must not undo a later choice.
  if (language === wanted().join()) lab = text;
}

function draw() {
  if (!session || !lab) return;
  reveal();
  document.title = $("title").textContent = lab.title || session.name;
  $("user").textContent = session.user;
  $("reset").hidden = session.phase === "Ended" || session.phase === "Stopped" || session.reason === "Stopping";
  // Without a persistent disk, a restart is only another word for a reset.
  $("restart").hidden = $("reset").hidden || !session.machine.persistent || session.readyAt == null;
  drawPreferences(lab.languages, () => loadLab().catch(report).finally(draw));
  drawTime();
  lesson ??= new Lesson(path, uid, lab, session, (text) => terminals?.paste(text));
  lesson.update(lab, session);
  drawMachine(session, { reset, restart });
  terminals?.setReady(session.ready);
  terminals?.draw();
}

function drawTime() {
  const end = session?.phase !== "Ended" && session?.expiresAt;
  $("time").hidden = !end;
  const seconds = end ? (Date.parse(end) - now()) / 1000 : Infinity;
  const isShort = seconds < WARNING_SECONDS;
  if (isShort) dismissWarning ??= notify(t("endsSoon", { time: span(seconds) }), true);
  else {
    dismissWarning?.();
    dismissWarning = undefined;
  }
  if (!end) return;
  $("time").classList.toggle("short", isShort);
  $("time-left").textContent = t("timeLeft", { time: span(seconds) });
  $("extend").hidden = !session?.extendable;
  $("extend").textContent = t("extendBy", { time: span(EXTENSION) });
  $("extend").title = $("extend").ariaLabel = t("extendLabel", { time: span(EXTENSION) });
}

/** @param {unknown} error */
const report = (error) => notify(explain(error), true);

function extend() {
  const body = { duration: `${EXTENSION}s` };
  call(`${path}/extend`, { method: "POST", body }).then(() => notify(t("extended")), report);
}

async function reset() {
  if (await ask(t("resetTitle"), t("resetText"), t("resetMachine"))) {
    await call(`${path}/reset`, { method: "POST" }).catch(report);
  }
}

async function restart() {
  if (await ask(t("restartTitle"), t("restartText"), t("restartMachine"))) {
    await call(`${path}/restart`, { method: "POST" }).catch(report);
  }
}

/** @param {KeyboardEvent} event */
function shortcut(event) {
  if (document.querySelector("dialog")) return;
  if (event.key === "F6") (document.activeElement?.closest("#screens") ? lesson : terminals)?.focus();
  else if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) lesson?.check();
  else return;
  event.preventDefault();
}

/** Runs until the session ends. Throws if the link lapses. */
async function followSession() {
  for (let failures = 0; !lab || session?.phase !== "Ended"; failures++) {
    try {
      for await (const next of follow(`${path}/events`)) {
        [session, failures] = [next, 0];
        draw();
        // With each change, so that text which is mended during a class reaches it.
        await loadLab();
        draw();
      }
    } catch (error) {
      if (isLapse(error)) throw error;
      if (!lab) showUnreachable();
      // The stream notices a lost network sooner than the terminals can.
      if (failures === 0 && !document.hidden && !(error instanceof Refusal)) terminals?.drop();
    }
    await sleep(backoff(failures));
    await untilVisible();
  }
}

async function main() {
  openFrame();
  if (claims?.holder !== "learner") return deadEnd("LinkInvalid");
  if ("Terminal" in globalThis && "FitAddon" in globalThis) terminals = new Terminals(path, uid);
  else fill($("screens"), h("p", { "data-text": "noXterm" }, t("noXterm")));
  openSplitter();
  $("extend").onclick = extend;
  $("restart").onclick = restart;
  $("reset").onclick = reset;
  addEventListener("keydown", shortcut);
  const clock = setInterval(drawTime, 1000);
  try {
    await followSession();
  } catch (error) {
    clearInterval(clock);
    removeEventListener("keydown", shortcut);
    terminals?.setReady(false);
    deadEnd(isLapse(error) ? error.reason : "");
  }
}

main();
