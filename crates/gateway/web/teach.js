// The instructor's page: follows a class's stream, and hands the grades to its parts.

import { drawAssist, leaveAssist } from "./assist.js";
import { drawClassTools } from "./class-tools.js";
import { drawDetails } from "./details.js";
import { $, h, redraw } from "./dom.js";
import { deadEnd, drawPreferences, openFrame, report, reveal, showUnreachable } from "./frame.js";
import { Gradebook } from "./gradebook.js";
import { drawGrid } from "./grid.js";
import { t, wanted } from "./language.js";
import { call, claims, classPath, follow, isLapse } from "./link.js";
import { drawOverview } from "./overview.js";
import { nap, nudge, streamBackoff } from "./pace.js";
import { offerTrial } from "./trial.js";

/** The time that a session has left runs down without any event. */
const CLOCK_MS = 2000;
const DOWNLOAD_MS = 30_000;
const search = /** @type {HTMLInputElement} */ ($("search"));
const onlyStuck = /** @type {HTMLInputElement} */ ($("only-stuck"));

/** @type {Gradebook | undefined} */
let book;
let isLive = true;
let connection = new AbortController();
let frame = 0;

function draw() {
  cancelAnimationFrame(frame);
  frame = 0;
  if (!book) return;
  const { grades } = book;
  reveal();
  // First, since it measures the page, which costs nothing while nothing has changed.
  drawGrid(grades, book.shown(search.value, onlyStuck.checked));
  $("live").classList.toggle("stale", !isLive);
  redraw($("live"), isLive, () => [t(isLive ? "live" : "reconnecting")]);
  drawPreferences([], changeLanguage);
  drawOverview(grades);
  drawClassTools(grades);
  drawDetails(grades);
  drawAssist(grades);
}

/** However many changes arrive, they are drawn once a frame. */
function drawSoon() {
  frame ||= requestAnimationFrame(draw);
}

/** The lab's titles come from the gateway, so the stream is opened again. */
function changeLanguage() {
  draw();
  connection.abort();
  nudge();
}

function filter() {
  $("sheet").scrollTop = 0;
  draw();
}

async function download() {
  const href = URL.createObjectURL(await (await call(`${classPath}/grades.csv`)).blob());
  h("a", { href, download: `${claims?.name}-grades.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_MS);
}

/** Runs until the link opens nothing any more, and gives the reason. */
async function followClass() {
  for (let failures = 0; ; failures++) {
    const language = wanted().join();
    let trouble;
    connection = new AbortController();
    try {
      const path = `${classPath}/events?${new URLSearchParams({ language })}`;
      for await (const { event, data } of follow(path, connection)) {
        if (event === "deleted") return "LinkOrphaned";
        if (event === "class") [book, isLive, failures] = [new Gradebook(data), true, 0];
        if (event === "learner") book?.apply(data);
        drawSoon();
      }
    } catch (error) {
      if (isLapse(error)) return error.reason;
      trouble = error;
    }
    if (language === wanted().join()) isLive = false;
    if (book) drawSoon();
    else showUnreachable(trouble);
    await nap(streamBackoff(failures), trouble);
  }
}

async function main() {
  openFrame();
  if (claims?.holder !== "instructor") return deadEnd("LinkInvalid");
  search.oninput = onlyStuck.onchange = filter;
  $("download").onclick = () => download().catch(report);
  offerTrial();
  const clock = setInterval(drawSoon, CLOCK_MS);
  const reason = await followClass();
  clearInterval(clock);
  book = undefined;
  leaveAssist();
  deadEnd(reason);
}

main();
