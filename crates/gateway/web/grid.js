// The instructor's grid: a row for each learner and a column for each step.

import { $, h, icon, redraw, spoken } from "./dom.js";
import { difference, drawDifference, iconButton } from "./frame.js";
import { span, t } from "./language.js";
import { now } from "./link.js";

/** @typedef {"extend" | "reset" | "end"} Action */

/** @type {[Action, import("./dom.js").Icon][]} */
export const ACTIONS = [
  ["extend", "clock"],
  ["reset", "reset"],
  ["end", "stop"],
];

/** @type {(action: Action, learner: Learner) => boolean} */
export const appliesTo = (action, { session }) =>
  session !== null && session.phase !== "Ended" && (action !== "extend" || session.extendable);

/** Kept between draws, so that only the rows that change are touched. @type {Map<string, HTMLElement>} */
const rows = new Map();

/** @type {(grades: ClassGrades, shown: Learner[], act: (action: Action, learner: Learner) => void) => void} */
export function drawGrid({ steps, learners }, shown, act) {
  const passes = steps.map((_, index) => learners.filter((learner) => learner.steps[index].passed).length);
  redraw($("columns"), [steps, passes, learners.length], () => [drawColumns(steps, passes, learners.length)]);
  const titles = steps.filter(({ removed }) => !removed).map(({ title }) => title);
  redraw($("legend"), titles, () => titles.map((title) => h("li", {}, title)));
  const total = titles.length;
  const wanted = shown.map((learner) => {
    const row = rows.get(learner.user) ?? h("tr");
    rows.set(learner.user, row);
    row.classList.toggle("stuck", learner.stuck !== null);
    const left = timeLeft(learner.session);
    redraw(row, [learner, total, left], () => [
      drawName(learner),
      drawMachine(learner.session, left),
      ...learner.steps.map((step, index) =>
        drawCell(step, index + 1 === learner.currentStep && learner.session?.ready),
      ),
      h("td", { class: "total" }, `${learner.passed}/${total}`),
      h("td", { class: "latest" }, drawLatest(learner)),
      h("td", { class: "buttons" }, ...ACTIONS.map((action) => drawAction(action, learner, act))),
    ]);
    return row;
  });
  const body = $("rows");
  if (wanted.length !== body.children.length || wanted.some((row, index) => row !== body.children[index])) {
    body.replaceChildren(...wanted);
  }
  $("nobody").hidden = shown.length > 0;
}

/** @type {(steps: ClassGrades["steps"], passes: number[], count: number) => Node} */
function drawColumns(steps, passes, count) {
  const column = (/** @type {string} */ text) => h("th", { scope: "col" }, text);
  const stepColumns = steps.map(({ title, removed }, index) => {
    const name = removed ? t("removedStep", { title }) : t("stepNamed", { number: index + 1, title });
    const share = h("span", { class: "share" });
    share.style.setProperty("--share", `${(100 * passes[index]) / Math.max(count, 1)}%`);
    const number = h("span", { "aria-hidden": "true" }, removed ? "–" : String(index + 1));
    const tip = `${name}\n${t("score", { passed: passes[index], total: count })}`;
    return h("th", { scope: "col", class: "step", title: tip }, number, spoken(name), share);
  });
  const actions = h("th", { scope: "col" }, spoken(t("actions")));
  const [before, after] = [[t("learner"), t("machine")].map(column), [t("passed"), t("latest")].map(column)];
  return h("tr", {}, ...before, ...stepColumns, ...after, actions);
}

/** @param {Session | null} session */
function timeLeft(session) {
  if (!session?.ready || !session.expiresAt) return "";
  return t("timeLeft", { time: span((Date.parse(session.expiresAt) - now()) / 1000) });
}

/** @param {Learner} learner */
function drawName({ user, stuck, onRoster }) {
  const remark = stuck ? t(`stuck${stuck}`) : !onRoster && t("formerMember");
  return h("th", { scope: "row" }, h("bdi", { title: user }, user), remark && h("small", {}, remark));
}

/** @type {(session: Session | null, left: string) => Node} */
function drawMachine(session, left) {
  const phase = session?.phase ?? "Pending";
  const isTroubled = phase !== "Ended" && (phase === "Failed" || session?.machine.troubled);
  const badge = h("span", { class: "badge", "data-phase": isTroubled ? "Failed" : phase }, t(`phase${phase}`));
  const remark = left || (session?.reason !== phase && session?.reason);
  return h("td", { class: "state", title: session?.message ?? "" }, badge, remark && h("small", {}, remark));
}

/** @type {(step: Attempts, isCurrent: boolean | undefined) => Node} */
function drawCell({ passed, attempts }, isCurrent) {
  /** @type {(state: string, label: string, face?: Node | string) => Node} */
  const cell = (state, label, face) =>
    h(
      "td",
      { class: "step" },
      h("span", { class: `cell ${state}`, role: "img", "aria-label": label, title: label }, face),
    );
  if (passed) return cell("passed", t("passed"), icon("check"));
  if (attempts > 0) return cell("failing", t("failedChecks", { count: attempts }), String(attempts));
  return isCurrent ? cell("current", t("working")) : cell("", t("notStarted"));
}

/** What is wrong with the machine, or else with the step that the learner is on. @param {Learner} learner */
function drawLatest({ session, stuck, steps, currentStep }) {
  const isMachine = stuck === "Machine" || session?.phase === "Failed";
  const message = isMachine ? session?.message : steps[(currentStep ?? 0) - 1]?.message;
  if (!message) return null;
  const content = isMachine ? h("p", {}, message) : drawDifference(difference(message));
  const click = () => box.setAttribute("aria-expanded", String(box.ariaExpanded !== "true"));
  const keydown = (/** @type {Event} */ event) => {
    if (!(event instanceof KeyboardEvent) || !["Enter", " "].includes(event.key)) return;
    event.preventDefault();
    click();
  };
  /** @type {HTMLElement} */
  const box = h("div", {
    role: "button",
    tabindex: "0",
    "aria-expanded": "false",
    "data-key": "latest",
    click,
    keydown,
  });
  box.append(content);
  return box;
}

/** @type {(action: (typeof ACTIONS)[0], learner: Learner, act: (action: Action, learner: Learner) => void) => Node} */
function drawAction([action, face], learner, act) {
  const button = iconButton(face, t(`${action}For`, { who: learner.user }), () => act(action, learner), action);
  button.disabled = !appliesTo(action, learner);
  return button;
}
