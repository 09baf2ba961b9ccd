// The learner's time: what is left, the warning when it is short, and Extend.

import { $, h } from "./dom.js";
import { announce, EXTENSION, notify, report } from "./frame.js";
import { span, t } from "./language.js";
import { post } from "./link.js";
import { tFor } from "./machine-list.js";
import { once } from "./pace.js";
import { extensionOf, timeOf } from "./time.js";

/** A warning that was dismissed comes once more for this last stretch. */
const LAST_SECONDS = 60;

/** It counts down, which a screen reader must not read out each time. */
const warningText = h("span", { "aria-live": "off" });
/** Set while the time is short. @type {{stage: string, dismiss: () => void} | undefined} */
let warning;

/** @param {Session | undefined} session */
export function drawClock(session) {
  const time = session && timeOf(session);
  drawWarning(time?.isShort ? time : undefined, session);
  $("time").hidden = !time;
  if (!time) return;
  $("time").classList.toggle("short", time.isShort);
  $("time-left").textContent = t(time.word, { time: span(time.seconds) });
  const extension = { time: span(extensionOf(session)) };
  $("extend").hidden = !session.extendable;
  $("extend").textContent = t("extendBy", extension);
  $("extend").title = $("extend").ariaLabel = t("extendLabel", extension);
  $("extend").onclick = () => once("extend", () => extend(session).catch(report));
}

/** @param {import("./time.js").Time | undefined} time @param {Session | undefined} session */
function drawWarning(time, session) {
  if (time && session) {
    const word = time.word === "timeLeft" ? "endsSoon" : time.word === "sleepsIn" ? "sleepsSoon" : "endsSoonIfIdle";
    const text = tFor(word, session, { time: span(time.seconds) });
    if (warningText.textContent !== text) warningText.textContent = text;
  }
  const stage = time && `${time.word} ${time.seconds < LAST_SECONDS}`;
  if (stage === warning?.stage) return;
  warning?.dismiss();
  warning = stage ? { stage, dismiss: notify(warningText, true) } : undefined;
  if (stage) announce(warningText.textContent ?? "");
}

/** @param {Session} session */
async function extend(session) {
  /** @type {Session} */
  const { extendable } = await post(`sessions/${session.name}/extend`, { duration: `${EXTENSION}s` });
  notify(t(extendable ? "extended" : "extendedToLimit", { time: span(extensionOf(session)) }));
}
