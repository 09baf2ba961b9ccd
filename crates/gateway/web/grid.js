// The instructor's grid: a row for each learner and a column for each step.

import { drawActions } from "./actions.js";
import { assistState, openAssist } from "./assist.js";
import { openDetails } from "./details.js";
import { $, h, icon, redraw, spoken } from "./dom.js";
import { t } from "./language.js";
import { drawMachineWords, drawTrouble, learnerScore, machineWords, standing, stepName, stepTraits } from "./marks.js";
import { drawPassbackCell } from "./passback.js";
import { describeScore, isWeighted } from "./points.js";
import { identify, nameOf } from "./roster.js";
import { ALL_ROWS, RowWindow } from "./row-window.js";

/** @type {ClassGrades} */
let grades;
const rows = new RowWindow($("sheet"), $("rows"), (/** @type {Learner} */ { user }) => user, drawRow);
/** Users whose last failure has been opened. It stays open when their row is drawn again. @type {Set<string>} */
const opened = new Set();

/** @type {(latest: ClassGrades, shown: Learner[]) => void} */
export function drawGrid(latest, shown) {
  grades = latest;
  rows.show(shown);
  const { steps } = grades;
  const members = grades.learners.filter(({ onRoster }) => onRoster);
  const passes = steps.map(() => 0);
  for (const learner of members) {
    for (let index = 0; index < passes.length; index++) if (learner.steps[index].passed) passes[index]++;
  }
  redraw($("columns"), [steps, passes, members.length, Boolean(grades.activity)], () => [
    drawColumns(steps, passes, members.length),
  ]);
  redraw($("legend"), steps, () =>
    steps.map(({ title, removed }, index) => {
      const traits = stepTraits(steps, index);
      return !removed && h("li", {}, title, traits && ` (${traits})`);
    }),
  );
  $("grid").classList.toggle("long", grades.learners.length > ALL_ROWS);
  $("grid").setAttribute("aria-rowcount", String(shown.length + 1));
  $("nobody").hidden = shown.length > 0;
}

/** @type {(row: HTMLElement, learner: Learner) => void} */
function drawRow(row, learner) {
  row.classList.toggle("stuck", Boolean(learner.stuck));
  const machine = machineWords(grades, learner);
  redraw(row, [learner, machine, grades.ended, grades.steps], () => [
    drawName(learner),
    h("td", { class: "state", title: learner.session?.message ?? "" }, ...drawMachineWords(machine)),
    ...learner.steps.map((_, index) => drawCell(learner, index)),
    drawTotal(learner),
    grades.activity && drawPassbackCell(learner),
    h("td", { class: "latest" }, drawLatest(learner)),
    h("td", { class: "buttons" }, drawWatch(learner), ...drawActions(grades, learner, "row")),
  ]);
}

/** @type {(steps: ClassGrades["steps"], passes: number[], count: number) => Node} */
function drawColumns(steps, passes, count) {
  /** @type {(kind: string, text: Node | string) => Node} */
  const column = (kind, text) => h("th", { scope: "col", class: kind }, text);
  const stepColumns = steps.map(({ id, removed, kind, points, optional }, index) => {
    const share = h("span", { class: "share" });
    share.style.setProperty("--share", `${(100 * passes[index]) / Math.max(count, 1)}%`);
    const number = h("span", { "aria-hidden": "true" }, removed ? "–" : String(index + 1));
    const name = [stepName(steps, id), stepTraits(steps, index)].filter(Boolean).join("\n");
    const title = `${name}\n${t(kind === "page" ? "readBy" : "score", { passed: passes[index], total: count })}`;
    const worth = kind === "page" || removed ? "–" : t(optional ? "plusShort" : "pointsShort", { points });
    const weight = isWeighted(steps) && h("small", { "aria-hidden": "true" }, worth);
    return h("th", { scope: "col", class: "step", title }, number, weight, spoken(name), share);
  });
  const before = [column("", t("learner")), column("", t("machine"))];
  const total = isWeighted(steps) ? "pointsColumn" : isOnlyRead(steps) ? "read" : "passed";
  const score = [column("total", t(total)), grades.activity && column("passback", t("passbackColumn"))];
  const after = [column("latest", t("latest")), column("buttons", spoken(t("actions")))];
  return h("tr", { "aria-rowindex": "1" }, ...before, ...stepColumns, ...score, ...after);
}

/** @param {ClassGrades["steps"]} steps */
const isOnlyRead = (steps) => steps.length > 0 && steps.every(({ kind }) => kind === "page");

/** A lab that is only read has no score, so its pages are counted. @param {Learner} learner */
function drawTotal(learner) {
  if (isOnlyRead(grades.steps)) {
    return h(
      "td",
      { class: "total" },
      `${learner.steps.filter(({ passed }) => passed).length}/${learner.steps.length}`,
    );
  }
  const score = learnerScore(grades.steps, learner);
  const bonus = score.bonus > 0 && h("small", {}, t("plusBonus", { bonus: score.bonus }));
  return h("td", { class: "total", title: describeScore(score) }, `${score.points}/${score.total}`, bonus);
}

/** @param {Learner} learner */
function drawName(learner) {
  const { user, name, group, stuck, onRoster } = learner;
  const label = t("detailsFor", { who: identify(learner) });
  // The row may be drawn again while the details are open, so the button is looked for afresh.
  const click = () => openDetails(user, () => rows.focus(user));
  const attributes = { class: "name", "aria-label": label, title: label, "data-key": "name", click };
  const button = h("button", attributes, h("bdi", {}, nameOf(learner)), icon("chevron"));
  // A platform's ID for a learner means nothing to their teacher.
  const about = [group, name && name !== user && !grades.activity && user].filter(Boolean).join(" · ");
  const remark = stuck ? t(`stuck${stuck}`) : onRoster ? about : t("formerMember");
  return h("th", { scope: "row" }, button, remark && h("small", {}, remark));
}

/** @param {Learner} learner */
function drawWatch(learner) {
  const { user, session } = learner;
  const label = t("watchFor", { who: identify(learner) });
  const click = () => openAssist(user, "watch", () => rows.focus(user, "watch"));
  const attributes = { class: "icon", "aria-label": label, title: label, "data-key": "watch", click };
  return session?.ready && h("button", { ...attributes, ...assistState() }, icon("eye"));
}

/** @type {(learner: Learner, index: number) => Node} */
function drawCell(learner, index) {
  const { state, label, face } = standing(grades.steps, learner, index);
  const cell = h("span", { class: `cell ${state}`, role: "img", "aria-label": label, title: label }, face);
  return h("td", { class: "step" }, cell);
}

/** @param {Learner} learner */
function drawLatest(learner) {
  const trouble = drawTrouble(learner);
  if (!trouble) return null;
  const click = () => {
    if (!opened.delete(learner.user)) opened.add(learner.user);
    box.setAttribute("aria-expanded", String(opened.has(learner.user)));
  };
  const keydown = (/** @type {Event} */ event) => {
    if (!(event instanceof KeyboardEvent) || !["Enter", " "].includes(event.key)) return;
    event.preventDefault();
    click();
  };
  const attributes = { role: "button", tabindex: "0", "aria-expanded": String(opened.has(learner.user)) };
  /** @type {HTMLElement} */
  const box = h("div", { ...attributes, "data-key": "latest", click, keydown }, trouble);
  return box;
}
