// What is above the instructor's grid: the class's name and times, what everybody should know, and the figures.

import { $, h, icon, redraw } from "./dom.js";
import { moment, t } from "./language.js";
import { isEarlyLink } from "./link.js";
import { isScheduled, stepName } from "./marks.js";
import { activityBanners } from "./passback.js";

/** @typedef {{face: import("./dom.js").Icon, text: string}} Banner */

/** @param {ClassGrades} grades */
export function drawOverview(grades) {
  const { name, title, lab, endsAt, ended } = grades;
  redraw($("title"), [name, title, lab], () => {
    document.title = `${name} · ${title || lab}`;
    return [title || lab];
  });
  redraw($("class"), [name, endsAt, ended], () => [
    endsAt && !ended ? `${name} · ${t("classEnds", { time: moment(endsAt) })}` : name,
  ]);

  const news = banners(grades);
  redraw($("banners"), news, () =>
    news.map(({ face, text }) => h("p", { class: face === "alert" ? "banner warning" : "banner" }, icon(face), text)),
  );

  const members = grades.learners.filter(({ onRoster }) => onRoster);
  const figures = /** @type {[Parameters<typeof t>[0], number][]} */ ([
    ["learners", members.length],
    ...(grades.activity ? [["notLaunched", members.filter(({ session }) => !session).length]] : []),
    ["machinesReady", members.filter(({ session }) => session?.ready).length],
    ["needHelp", members.filter(({ stuck }) => stuck).length],
    ["finished", members.filter(({ finished }) => finished).length],
  ]);
  redraw($("figures"), figures, () =>
    figures.map(([word, count]) =>
      h("div", { "data-figure": count > 0 && word }, h("dt", {}, t(word)), h("dd", {}, String(count))),
    ),
  );
}

/** @type {(grades: ClassGrades) => Banner[]} */
function banners(grades) {
  const { startsAt, endsAt, ended, steps, learners } = grades;
  /** @type {Banner[]} */
  const all = [];
  if (ended && endsAt) all.push({ face: "flag", text: t("classEnded", { time: moment(endsAt) }) });
  if (isScheduled(grades) && startsAt) all.push({ face: "clock", text: t("classStarts", { time: moment(startsAt) }) });
  const heldUp = learners.filter(({ stuck }) => stuck === "Grader");
  for (const { id } of steps) {
    const count = heldUp.filter(({ stuckOn }) => stuckOn === id).length;
    if (count > 0) all.push({ face: "alert", text: t("graderBroken", { step: stepName(steps, id), count }) });
  }
  if (isEarlyLink) all.push({ face: "lock", text: t("earlyLink") });
  return [...all, ...activityBanners(grades)];
}
