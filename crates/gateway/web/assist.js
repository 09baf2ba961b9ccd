// A learner's terminals, in a dialog from which the instructor watches or joins one.

import { $, h, redraw, spinner } from "./dom.js";
import { explain, notify } from "./frame.js";
import { openKeys } from "./keys.js";
import { t } from "./language.js";
import { loadShell } from "./lazy-shell.js";
import { call, canAssist, Refusal, retryAfter, sleep, untilVisible } from "./link.js";
import { drawTrouble, stepName } from "./marks.js";
import { identify } from "./roster.js";
import { drawTabs, hasMouse, makePanel } from "./tabs.js";

/** How often the learner's shells are listed. */
const POLL_MS = 2000;
const dialog = /** @type {HTMLDialogElement} */ ($("assist"));

/**
 * @typedef {object} Visit
 * @property {string} user
 * @property {boolean} isWatching
 * @property {string} [id] The shell that is shown.
 * @property {string[]} [ids] Those that the machine has, the last typed in first.
 * @property {unknown} [trouble] Why they could not be listed.
 * @property {typeof import("./shell.js").Shell | null} [Shell] Null if it could not be loaded.
 */

/** @type {ClassGrades} */
let grades;
/** @type {Visit | undefined} */
let visit;
/** @type {import("./shell.js").Shell | undefined} */
let shell;
/** What `shell` was made for. */
let shownFor = "";

const learnerOf = () => grades.learners.find(({ user }) => user === visit?.user);

/** What a button that opens the dialog is like if the link does not allow that. It can still be asked why. */
export const assistState = () => (canAssist ? {} : { "aria-disabled": "true", title: t("cannotAssist") });

/** @type {(user: string, mode: "watch" | "join", onClose?: () => void) => Promise<unknown>} */
export async function openAssist(user, mode, onClose) {
  if (!canAssist) return notify(t("cannotAssist"), true);
  /** @type {Visit} */
  const opened = { user, isWatching: mode === "watch" };
  visit = opened;
  $("assist-watch").onclick = () => switchTo(true);
  $("assist-join").onclick = () => switchTo(false);
  $("assist-leave").onclick = () => dialog.close();
  dialog.onkeydown = (event) => {
    if (event.key !== "F6") return;
    event.preventDefault();
    (shell?.element.contains(document.activeElement) ? $("assist-leave") : shell)?.focus();
  };
  dialog.onclose = () => {
    if (visit === opened) leaveAssist();
    onClose?.();
  };
  openKeys(() => shell?.terminal);
  dialog.showModal();
  draw();
  listShells(opened);
  opened.Shell = await loadShell().catch(() => null);
  draw();
}

export function leaveAssist() {
  visit = undefined;
  show(undefined);
}

/** @param {ClassGrades} latest */
export function drawAssist(latest) {
  grades = latest;
  draw();
}

/** @param {boolean} isWatching */
function switchTo(isWatching) {
  if (visit) visit.isWatching = isWatching;
  draw();
  if (!isWatching) shell?.focus();
}

/** @param {Visit} opened */
async function listShells(opened) {
  while (visit === opened) {
    const session = learnerOf()?.session;
    try {
      /** @type {{items: {id: string}[]} | undefined} */
      const list = session?.ready ? await (await call(`sessions/${session.name}/terminals`)).json() : undefined;
      [opened.ids, opened.trouble] = [list?.items.map(({ id }) => id), undefined];
      // The learner may have started another shell of the same name.
      const isBack = opened.isWatching && opened.ids?.includes(opened.id ?? "");
      if (visit === opened && isBack && shell?.state === "exited") shell.connect();
    } catch (error) {
      opened.trouble = error;
    }
    draw();
    await sleep(POLL_MS + retryAfter(opened.trouble));
    await untilVisible();
  }
}

function draw() {
  if (!visit) return;
  const learner = learnerOf();
  if (!learner) return dialog.close();
  const { session, currentStep } = learner;
  if (!session?.ready) visit.ids = visit.id = undefined;
  const { ids, isWatching } = visit;
  // Keys that are meant for one shell must never reach another, so only a watcher is moved on.
  if (ids && isWatching && !ids.includes(visit.id ?? "")) visit.id = ids[0];
  else if (ids && !isWatching) visit.id ??= ids[0] ?? "main";

  redraw($("assist-name"), identify(learner), () => [identify(learner)]);
  $("assist-watch").ariaPressed = String(isWatching);
  $("assist-join").ariaPressed = String(!isWatching);
  dialog.classList.toggle("joined", !isWatching);
  show(
    session && visit.id && visit.Shell
      ? { Shell: visit.Shell, name: session.name, id: visit.id, isWatching }
      : undefined,
  );
  drawTabs($("assist-tabs"), shell ? tabsOf(visit) : []);
  const mode = shell && t(isWatching ? "watchingText" : "joinedText");
  redraw($("assist-mode"), mode, () => [mode]);
  const obstacle = shell ? "" : obstacleOf(visit, session);
  redraw($("assist-obstacle"), obstacle, () => [obstacle === undefined ? spinner() : obstacle]);
  const step = grades.steps[(currentStep ?? 0) - 1];
  redraw($("assist-step"), [learner, step], () => [
    step && h("b", {}, stepName(grades.steps, step.id)),
    drawTrouble(learner),
  ]);
  shell?.draw();
}

/** Why no shell is shown, unless one is on its way. @type {(visit: Visit, session: Session | null) => string | undefined} */
function obstacleOf({ ids, trouble, Shell }, session) {
  if (session?.phase === "Ended") return t("assistEnded");
  if (!session?.ready) return t("assistNeedsMachine");
  if (Shell === null) return t("noAssistCode");
  if (trouble instanceof Refusal) return trouble.reason === "AgentTooOld" ? t("assistTooOld") : explain(trouble);
  if (trouble) return t("reconnecting");
  return ids?.length === 0 && Shell ? t("noShells") : undefined;
}

/** Named as on the learner's page. @param {string} id */
function labelOf(id) {
  const number = id === "main" ? 1 : /^tab-(\d+)$/.exec(id)?.[1];
  return number ? t("terminalNumber", { number }) : id;
}

/** @type {(visit: Visit) => import("./tabs.js").Tab[]} */
const tabsOf = (visit) =>
  [...new Set([...(visit.ids ?? []), visit.id ?? "main"])].sort().map((id) => ({
    id,
    icon: "prompt",
    label: labelOf(id),
    isSelected: id === visit.id,
    isMarked: false,
    select() {
      visit.id = id;
      draw();
    },
    focus: () => shell?.focus(),
    close: undefined,
  }));

/** @param {{Shell: typeof import("./shell.js").Shell, name: string, id: string, isWatching: boolean} | undefined} wanted */
function show(wanted) {
  const facts = JSON.stringify(wanted ?? "");
  if (facts === shownFor) return;
  shownFor = facts;
  const hadFocus = shell?.element.contains(document.activeElement);
  shell?.dispose();
  shell?.element.remove();
  shell = undefined;
  if (hadFocus) $("assist-screens").focus();
  if (!wanted) return;
  const { Shell, name, id, isWatching } = wanted;
  const element = h("div");
  makePanel(element, id);
  $("assist-screens").append(element);
  shell = new Shell({ path: `sessions/${name}/assist`, id, element, watch: isWatching, keepsSize: !isWatching });
  shell.terminal.textarea?.setAttribute("aria-label", labelOf(id));
  shell.connect();
  if (document.activeElement === $("assist-screens") && hasMouse()) shell.focus();
}
