// What an instructor does to one learner's session or to everybody's: extend, reset, end and readmit.

import { sendAll } from "./batch.js";
import { $, h, icon } from "./dom.js";
import { announce, EXTENSION, explain, iconButton, notify, report } from "./frame.js";
import { span, t } from "./language.js";
import { call, classPath, isEarlyLink, post } from "./link.js";
import { machinesOf } from "./machine-list.js";
import { once } from "./pace.js";
import { ask } from "./question.js";
import { identify } from "./roster.js";
import { extensionOf } from "./time.js";

/** @typedef {"extend" | "reset" | "end"} Action */
/** @typedef {{who: string, detail: string}} Failure */

/** An action that takes longer than this shows how far it has got. */
const SLOW_MS = 1000;
const batches = $("batches");

/** @param {Learner} learner */
export const isLive = ({ session }) => session !== null && session.phase !== "Ended";

/** @type {(grades: ClassGrades, learner: Learner) => boolean} */
export const canReadmit = ({ ended }, { onRoster, session }) =>
  !isEarlyLink && !ended && onRoster && (session?.phase === "Ended" || session?.phase === "Failed");

/** Why a session can get no more time, or nothing if it can. @param {Session | null} session */
export const extendObstacle = (session) =>
  session?.extendable ? "" : t(`cannotExtend${session?.notExtendable ?? "Ended"}`);

/** The buttons for one learner. A row has no room for all their words. @type {(grades: ClassGrades, learner: Learner, place: "row" | "details") => Node[]} */
export function drawActions(grades, learner, place) {
  const values = { who: identify(learner), time: span(extensionOf(learner.session)) };
  const kind = place === "row" && "quiet";
  const buttons = [];
  if (canReadmit(grades, learner)) {
    const click = () => once(`readmit ${learner.user}`, () => readmitOne(learner).catch(report));
    const attributes = { class: kind, "aria-label": t("readmitFor", values), "data-key": "first", click };
    buttons.push(h("button", attributes, icon("enter"), t("readmit")));
  } else if (isLive(learner)) {
    const obstacle = extendObstacle(learner.session);
    // Not `disabled`, so that a finger or a keyboard can still ask it why.
    const click = () =>
      obstacle ? notify(obstacle, true) : once(`extend ${learner.user}`, () => act("extend", [learner]));
    const label = t("extendFor", values);
    const state = { "aria-label": label, "aria-disabled": obstacle && "true", title: obstacle || label };
    buttons.push(h("button", { class: kind, ...state, "data-key": "first", click }, t("extendBy", values)));
  }
  if (!isLive(learner)) return buttons;
  /** @type {(action: "reset" | "end", face: import("./dom.js").Icon) => Node} */
  const button = (action, face) => {
    const [label, click] = [t(`${action}For`, values), () => act(action, [learner])];
    if (place === "row") return iconButton(face, label, click, action);
    return h("button", { "aria-label": label, "data-key": action, click }, icon(face), t(action));
  };
  return [...buttons, button("reset", "reset"), button("end", "stop")];
}

/** What ending does to these learners' files. @param {Learner[]} learners */
export function endWarning(learners) {
  const used = learners.flatMap(({ session }) => (session?.readyAt ? machinesOf(session) : []));
  return t(used.some(({ session }) => !session.machine.persistent) ? "endErases" : "endKeeps");
}

/** @type {(action: Action, learners: Learner[], who?: string, onAgreed?: () => void) => Promise<void>} */
export async function act(action, learners, who = identify(learners[0]), onAgreed = () => {}) {
  const values = { who, time: span(learners.length > 1 ? EXTENSION : extensionOf(learners[0].session)) };
  const isHarmless = action === "extend";
  // Fixed now, as a learner may be given another session before their turn comes.
  const targets = learners.map((learner) => ({ learner, path: `sessions/${learner.session?.name}` }));
  if (!isHarmless || learners.length > 1) {
    const warning = action === "end" ? endWarning(learners) : t(`${action}Warning`, values);
    if (!(await ask(t(`${action}For`, values), warning, t(action), { isHarmless }))) return;
  }
  onAgreed();
  let reachedLimit = false;
  const send = async (/** @type {{path: string}} */ { path }) => {
    if (action === "end") await call(path, { method: "DELETE" });
    else if (action === "reset") await post(`${path}/reset`);
    else if (!(await post(`${path}/extend`, { duration: `${EXTENSION}s` })).extendable) reachedLimit = true;
  };
  const progress = showProgress(t(`${action}For`, values), targets.length);
  const errors = await sendAll(targets, send, progress.advance).finally(progress.end);
  // Many share one error, and must be listed under one text although its time moves on.
  const details = new Map([...new Set(errors.values())].map((error) => [error, explain(error)]));
  const failures = [...errors].map(([{ learner }, error]) => ({
    who: identify(learner),
    detail: details.get(error) ?? "",
  }));
  const success = t(!isHarmless ? "done" : reachedLimit ? "addedUpTo" : "added", values);
  if (learners.length === 1 || failures.length === 0) return conclude(success, learners.length, failures);
  // Only for these, as the others would get their time, or lose their files, twice.
  const rest = [...errors.keys()].map(({ learner }) => learner);
  const remove = () => card.remove();
  const again = () => act(action, rest, rest.length > 1 ? t("theRest", { count: rest.length }) : undefined, remove);
  const list = drawFailures(learners.length, failures);
  const retry = h("button", { click: () => once(`again ${action}`, again) }, t("tryTheseAgain"));
  const dismiss = iconButton("cross", t("dismiss"), remove);
  /** @type {HTMLElement} */
  const card = h("div", {}, icon("alert"), list, retry, dismiss);
  batches.append(card);
  announce(t("failedFor", { count: rest.length }));
}

/** Shows a bar if the action is slow, and has the browser ask before the page is closed. @type {(title: string, count: number) => {advance: (done: number) => void, end: () => void}} */
function showProgress(title, count) {
  const bar = h("progress", { max: String(count), value: "0" });
  const card = h("div", {}, h("label", { class: "under-way" }, title, h("small", {}, t("underWay")), bar));
  const timer = setTimeout(() => {
    batches.append(card);
    announce(t("underWay"));
  }, SLOW_MS);
  const warn = (/** @type {Event} */ event) => event.preventDefault();
  addEventListener("beforeunload", warn);
  return {
    advance(done) {
      bar.value = done;
    },
    end() {
      clearTimeout(timer);
      card.remove();
      removeEventListener("beforeunload", warn);
    },
  };
}

/** @param {Learner} learner */
const readmitOne = (learner) => readmit({ users: [learner.user] }, [learner], identify(learner));

/** @type {(request: object, learners: Learner[], who?: string) => Promise<void>} */
export async function readmit(request, learners, who) {
  /** @type {Readmissions} */
  const { items } = await post(`${classPath}/readmit`, request);
  const names = new Map(learners.map((learner) => [learner.user, identify(learner)]));
  const failures = items.flatMap(({ user, error }) => (error ? { who: names.get(user) ?? user, detail: error } : []));
  const count = items.filter(({ isNew, error }) => isNew || error).length;
  conclude(who ? t("readmitted", { who }) : t("reopened"), count, failures);
}

/** @type {(success: string, count: number, failures: Failure[]) => void} */
function conclude(success, count, failures) {
  if (failures.length === 0) notify(success);
  else notify(drawFailures(count, failures), true);
}

/** Names everybody for whom it failed, under each reason. @type {(count: number, failures: Failure[]) => HTMLElement} */
function drawFailures(count, failures) {
  const reasons = [...new Set(failures.map(({ detail }) => detail))].flatMap((reason) => {
    const names = failures.filter(({ detail }) => detail === reason).map(({ who }) => who);
    return [h("dt", {}, reason), h("dd", {}, names.join(", "))];
  });
  const summary = count > 1 && t("partly", { done: count - failures.length, count });
  return h("section", { class: "failures", tabindex: "0" }, summary, h("dl", {}, ...reasons));
}
