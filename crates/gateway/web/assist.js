// A learner's terminals, in a dialog from which the instructor watches or joins one.

import { $, h, redraw, spinner } from "./dom.js";
import { explain, notify } from "./frame.js";
import { openKeys } from "./keys.js";
import { t } from "./language.js";
import { loadShell } from "./lazy-shell.js";
import { call, canAssist, Refusal, retryAfter, sleep, untilVisible } from "./link.js";
import { machinesOf, onMachine } from "./machine-list.js";
import { drawTrouble, stepName } from "./marks.js";
import { identify } from "./roster.js";
import { drawTabs, hasMouse, makePanel } from "./tabs.js";
import { labelOf } from "./terminal-names.js";

/** How often the learner's shells are listed. */
const POLL_MS = 2000;
const dialog = /** @type {HTMLDialogElement} */ ($("assist"));

/**
 * @typedef {object} Visit
 * @property {string} user
 * @property {boolean} isWatching
 * @property {string} [id] The shell that is shown, as `keyOf` names it.
 * @property {string[]} [ids] Those of each machine in turn, the last typed in first.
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

/** @type {(machine: string, shell: string) => string} */
const keyOf = (machine, shell) => (machine ? `${machine}:${shell}` : shell);

/** @param {string} key */
function parseKey(key) {
  const [shell, machine = ""] = key.split(":").reverse();
  return { machine, shell };
}

/** @param {Session | null | undefined} session */
const readyMachines = (session) => (session ? machinesOf(session).filter(({ ready }) => ready) : []);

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

/** @type {(session: string | undefined, machine: string) => Promise<string[]>} */
async function shellsOf(session, machine) {
  /** @type {{items: {id: string}[]}} */
  const { items } = await (await call(onMachine(`sessions/${session}/terminals`, machine))).json();
  return items.map(({ id }) => keyOf(machine, id));
}

/** @param {Visit} opened */
async function listShells(opened) {
  while (visit === opened) {
    const session = learnerOf()?.session;
    try {
      const machines = readyMachines(session);
      const lists = await Promise.allSettled(machines.map(({ id }) => shellsOf(session?.name, id)));
      // One machine that does not answer must not hide the others.
      if (lists[0]?.status === "rejected" && lists.every(({ status }) => status === "rejected")) throw lists[0].reason;
      const known = (/** @type {number} */ index) =>
        (opened.ids ?? []).filter((key) => parseKey(key).machine === machines[index].id);
      const ids = lists.flatMap((list, index) => (list.status === "fulfilled" ? list.value : known(index)));
      [opened.ids, opened.trouble] = [machines.length > 0 ? ids : undefined, undefined];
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
  const machines = readyMachines(session);
  if (machines.length === 0) visit.ids = visit.id = undefined;
  const machineOf = (/** @type {string} */ key) => machines.find(({ id }) => id === parseKey(key).machine);
  visit.ids = visit.ids?.filter(machineOf);
  const { ids, isWatching } = visit;
  // Keys that are meant for one shell must never reach another, so only a watcher is moved on.
  if (ids && isWatching && !ids.includes(visit.id ?? "")) visit.id = ids[0];
  else if (ids && !isWatching) visit.id ??= ids[0] ?? keyOf(machines[0].id, "main");
  const label = machineOf(visit.id ?? "")?.label;

  redraw($("assist-name"), identify(learner), () => [identify(learner)]);
  $("assist-watch").ariaPressed = String(isWatching);
  $("assist-join").ariaPressed = String(!isWatching);
  dialog.classList.toggle("joined", !isWatching);
  show(
    session && visit.id && visit.Shell && label !== undefined
      ? { Shell: visit.Shell, name: session.name, key: visit.id, label, isWatching }
      : undefined,
  );
  drawTabs($("assist-tabs"), session && visit.id && visit.Shell ? tabsOf(visit, session) : []);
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
function obstacleOf({ id, ids, trouble, Shell }, session) {
  if (session?.phase === "Ended") return t("assistEnded");
  const machines = readyMachines(session);
  const isChosenOut = id !== undefined && !machines.some((machine) => machine.id === parseKey(id).machine);
  if (machines.length === 0 || isChosenOut) return t("assistNeedsMachine");
  if (Shell === null) return t("noAssistCode");
  if (trouble instanceof Refusal) return trouble.reason === "AgentTooOld" ? t("assistTooOld") : explain(trouble);
  if (trouble) return t("reconnecting");
  return ids?.length === 0 && Shell ? t("noShells") : undefined;
}

/** Named as on the learner's page. Whoever joins can start a shell on any machine. @type {(visit: Visit, session: Session) => import("./tabs.js").Tab[]} */
const tabsOf = (visit, session) =>
  machinesOf(session).flatMap(({ id, label, ready }) => {
    const first = label && ready && !visit.isWatching ? [keyOf(id, "main")] : [];
    const keys = [...new Set([...(visit.ids ?? []), visit.id ?? [], first].flat())].sort();
    return keys.filter((key) => parseKey(key).machine === id).map((key) => tabOf(visit, key, label));
  });

/** @type {(visit: Visit, key: string, machine: string) => import("./tabs.js").Tab} */
const tabOf = (visit, key, machine) => ({
  id: key,
  icon: "prompt",
  label: labelOf(parseKey(key).shell, machine),
  isSelected: key === visit.id,
  isMarked: false,
  select() {
    visit.id = key;
    draw();
  },
  focus: () => shell?.focus(),
  close: undefined,
});

/** @param {{Shell: typeof import("./shell.js").Shell, name: string, key: string, label: string, isWatching: boolean} | undefined} wanted */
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
  const { Shell, name, key, label, isWatching } = wanted;
  const { machine, shell: id } = parseKey(key);
  const element = h("div");
  makePanel(element, key);
  $("assist-screens").append(element);
  const path = `sessions/${name}/assist`;
  shell = new Shell({ path, machine, id, element, watch: isWatching, keepsSize: !isWatching });
  shell.terminal.textarea?.setAttribute("aria-label", labelOf(id, label));
  shell.connect();
  if (document.activeElement === $("assist-screens") && hasMouse()) shell.focus();
}
