// The instructor's page: asks for a class's grades every few seconds, and acts on its sessions.

import { $, h, redraw } from "./dom.js";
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
import { ACTIONS, appliesTo, drawGrid } from "./grid.js";
import { pageLanguage, span, t, wanted } from "./language.js";
import { call, claims, isLapse, sleep, untilVisible } from "./link.js";

const POLL_MS = 2000;
const REPLY_MS = 30_000;
/** Requests in flight for an action on everybody. */
const AT_ONCE = 4;
const path = `classes/${claims?.name}`;
const search = /** @type {HTMLInputElement} */ ($("search"));
const onlyStuck = /** @type {HTMLInputElement} */ ($("only-stuck"));

/** @type {ClassGrades | undefined} */
let grades;
let isLive = true;

function draw() {
  if (!grades) return;
  const { name, title, lab, endsAt, steps, learners } = grades;
  reveal();
  document.title = `${name} · ${title || lab}`;
  $("title").textContent = title || lab;
  const time = endsAt && new Date(endsAt).toLocaleString(pageLanguage(), { dateStyle: "medium", timeStyle: "short" });
  $("class").textContent = time ? `${name} · ${t("classEnds", { time })}` : name;
  $("live").classList.toggle("stale", !isLive);
  redraw($("live"), isLive, () => [t(isLive ? "live" : "reconnecting")]);
  drawPreferences([], draw);

  const members = learners.filter(({ onRoster }) => onRoster);
  const figures = /** @type {const} */ ([
    ["learners", members.length],
    ["machinesReady", members.filter(({ session }) => session?.ready).length],
    ["needHelp", members.filter(({ stuck }) => stuck).length],
    ["finished", members.filter(({ currentStep }) => steps.length > 0 && currentStep === null).length],
  ]);
  redraw($("figures"), figures, () =>
    figures.map(([word, count]) =>
      h("div", { "data-figure": count > 0 && word }, h("dt", {}, t(word)), h("dd", {}, String(count))),
    ),
  );
  for (const [action] of ACTIONS) {
    $(`${action}-all`).toggleAttribute("disabled", !learners.some((learner) => appliesTo(action, learner)));
  }
  const text = search.value.trim().toLowerCase();
  const shown = learners.filter(
    ({ user, stuck }) => user.toLowerCase().includes(text) && (stuck || !onlyStuck.checked),
  );
  drawGrid(grades, shown, (action, learner) => act(action, [learner], learner.user));
}

/** @type {(action: import("./grid.js").Action, learners: Learner[], who: string) => Promise<void>} */
async function act(action, learners, who) {
  const isHarmless = action === "extend";
  if (!isHarmless || learners.length > 1) {
    const warning = t(`${action}Warning`, { time: span(EXTENSION) });
    if (!(await ask(t(`${action}For`, { who }), warning, t(action), isHarmless ? "primary" : undefined))) return;
  }
  const queue = learners.values();
  /** @type {{who: string, detail: string}[]} */
  const failures = [];
  const work = async () => {
    for (const learner of queue) {
      const session = `sessions/${learner.session?.name}`;
      const body = isHarmless ? { duration: `${EXTENSION}s` } : undefined;
      try {
        await (action === "end"
          ? call(session, { method: "DELETE" })
          : call(`${session}/${action}`, { method: "POST", body }));
      } catch (error) {
        failures.push({ who: learner.user, detail: explain(error) });
      }
    }
  };
  await Promise.all(Array.from({ length: AT_ONCE }, work));
  const count = learners.length;
  if (failures.length === 0) notify(t("done", { who }));
  else notify(t("partly", { done: count - failures.length, count, ...failures[0] }), true);
}

async function download() {
  const href = URL.createObjectURL(await (await call(`${path}/grades.csv`)).blob());
  h("a", { href, download: `${claims?.name}-grades.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), REPLY_MS);
}

async function main() {
  openFrame();
  if (claims?.holder !== "instructor") return deadEnd("LinkInvalid");
  search.oninput = onlyStuck.onchange = draw;
  $("download").onclick = () => download().catch((error) => notify(explain(error), true));
  for (const [action] of ACTIONS) {
    $(`${action}-all`).onclick = () => {
      const learners = grades?.learners.filter((learner) => appliesTo(action, learner)) ?? [];
      act(action, learners, t("everybody", { count: learners.length }));
    };
  }
  for (;;) {
    const began = performance.now();
    try {
      const query = new URLSearchParams({ language: wanted().join() });
      grades = await (await call(`${path}/grades?${query}`, { signal: AbortSignal.timeout(REPLY_MS) })).json();
      isLive = true;
    } catch (error) {
      if (isLapse(error)) return deadEnd(error.reason);
      isLive = false;
      showUnreachable();
    }
    draw();
    // A large class costs the cluster more, and so is asked for less often.
    await sleep(Math.min(Math.max(POLL_MS, 4 * (performance.now() - began)), REPLY_MS));
    await untilVisible();
  }
}

main();
