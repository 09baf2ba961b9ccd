// A class of 3,000 and a gateway that throttles, both played by a mock.

import assert from "node:assert/strict";
import { once } from "node:events";
import { setImmediate } from "node:timers/promises";
import { audit, button, heading, open, play, sees } from "./harness.mjs";
import { classOf, json, serve, sessionOf, stream, throttle } from "./mock.mjs";

const PHONE = { viewport: { width: 390, height: 664 }, hasTouch: true, isMobile: true };
const MOST_ROWS = 50;
const NO_HISTORY = { attempts: [], overrides: [], folded: [] };
const pass = (id) => ({ id, passed: true, overridden: false, attempts: 1, message: null });

let grades = classOf(3000);
/** The latest stream. */
let feed;
/** Answers a request before the mock does, if it gives true. */
let intercept = () => false;
const paths = [];
const mock = await serve((path, reply) => {
  paths.push(path);
  if (intercept(path, reply)) return;
  if (path.startsWith("classes/hall/events")) {
    feed = { reply, send: stream(reply) };
    feed.send("class", grades);
  } else if (path === "sessions/s1/events") stream(reply)("session", sessionOf("s1"));
  else if (path.includes("/lab?"))
    json(reply, { language: "en", languages: ["en"], title: "A long lab", steps: [], ports: [] });
  else json(reply, path.endsWith("/history") ? NO_HISTORY : sessionOf("s1"));
});

/** Refuses streams, at least once, until `meanwhile` is done. None may come back before its Retry-After. */
async function whileStreamsAreThrottled(meanwhile) {
  const times = [];
  let isDone = false;
  const admitted = new Promise((resolve) => {
    intercept = (path, reply) => {
      if (!path.includes("/events")) return false;
      times.push(performance.now());
      return isDone && times.length > 1 ? resolve() : throttle(reply, 1);
    };
  });
  const result = await meanwhile();
  isDone = true;
  await admitted;
  const waits = times.slice(1).map((time, index) => time - times[index]);
  assert(Math.min(...waits) >= 1000, `the stream came back after ${waits} ms`);
  return result;
}

const page = await open(mock.instructor);
const notices = page.locator(".notices");
const rowOf = (number, within = page) => within.locator(`tr:has([aria-label^="Details for Learner ${number} ("])`);
const scrollTo = (share) =>
  page.locator("#sheet").evaluate((sheet, share) => sheet.scrollTo(0, share * sheet.scrollHeight), share);
const focusedRow = () => page.evaluate(() => Number(document.activeElement.closest("tr").ariaRowIndex));
const isBounded = async (page) => assert((await page.locator("tbody tr").count()) <= MOST_ROWS, "too many rows");

async function drawsOnlyWhatIsNear() {
  await rowOf(1).waitFor();
  assert.equal(await page.getByRole("table").getAttribute("aria-rowcount"), "3001");
  await isBounded(page);
  await scrollTo(1);
  assert.equal(await rowOf(3000).getAttribute("aria-rowindex"), "3001");
  await isBounded(page);
  await audit(page, "class-of-3000");

  await page.getByRole("searchbox").fill("learner 1234");
  assert.deepEqual(await page.locator("tbody bdi").allInnerTexts(), ["Learner 1234"]);
  await page.getByRole("searchbox").clear();
  await page.getByLabel("Only those who may need help").check();
  assert.equal(await page.getByRole("table").getAttribute("aria-rowcount"), "429");
  await page.getByLabel("Only those who may need help").uncheck();
}

async function aChangeTouchesOnlyItsRow() {
  const touched = await page.locator("#rows").evaluateHandle((body) => {
    const touched = new Set();
    const note = (records) => {
      for (const { target } of records) touched.add(target.closest("tr")?.ariaRowIndex ?? "the body");
    };
    new MutationObserver(note).observe(body, { subtree: true, childList: true });
    return touched;
  });
  feed.send("learner", { user: "u2009", passed: 10, finished: true, stuck: null, steps: [pass("s10")] });
  feed.send("learner", { user: "u2", passed: 3, currentStep: 4, steps: [pass("s3")] });
  await sees(rowOf(2), "3/10");
  await sees(page.locator("[data-figure=finished]"), /^Finished1$/);
  assert.equal(await rowOf(2).getByRole("img", { name: "Passed" }).count(), 3);
  assert.deepEqual(await touched.evaluate((rows) => [...rows]), ["3"]);

  feed.send("learner", { user: "u3", session: { phase: "Stopped", ready: false, reason: null } });
  feed.send("learner", { user: "u4", session: null });
  feed.send("learner", { user: "u2999", name: "Aaron" });
  await sees(page.locator("tr[aria-rowindex='2']"), "Aaron");
  await sees(rowOf(3), "Stopped");
  await button(rowOf(3), "Reset for Learner 3 (u3)").waitFor();
  await sees(rowOf(4), "Waiting");
  assert.deepEqual(paths.slice(1), [], "the page asked for more than its stream");
}

async function keepsWhatIsInUse() {
  await rowOf(7).locator(".latest [role=button]").click();
  await rowOf(5).evaluate((row) => getSelection().selectAllChildren(row.querySelector(".total")));
  await scrollTo(0.5);
  await rowOf(1).waitFor({ state: "detached" });
  assert.equal(await page.evaluate(() => getSelection().toString().trim()), "5/10");
  assert.equal(await page.locator(":focus").getAttribute("aria-expanded"), "true");

  // Further than the rows that were drawn when it began.
  for (let last = await focusedRow(); last < 36; ) {
    await page.keyboard.press("Tab");
    const next = await focusedRow();
    assert([last, last + 1].includes(next), `Tab went from row ${last} to ${next}`);
    last = next;
  }
  await page.keyboard.press("Enter");
  await scrollTo(1);
  await rowOf(3000).waitFor();
  feed.send("learner", { user: "u34", passed: 5, currentStep: 6, steps: [pass("s5")] });
  await sees(page.getByRole("dialog"), "5 of 10 passed");
  await page.keyboard.press("Escape");
  await rowOf(34).locator(":focus").waitFor();
  await isBounded(page);
}

async function aChangeLosesNoClickAndNoFocus() {
  const stuckOnly = page.getByLabel("Only those who may need help");
  await stuckOnly.check();
  await rowOf(14).locator(".name").hover();
  await page.mouse.down();
  for (const user of ["u14", "u28"]) feed.send("learner", { user, passed: 9 });
  await sees(rowOf(28), "9/10");
  await page.mouse.up();
  await heading(page, "Learner 14");
  feed.send("learner", { user: "u14", stuck: null });
  await rowOf(14).waitFor({ state: "detached" });
  await page.keyboard.press("Escape");
  await rowOf(21).locator(":focus").waitFor();
  feed.send("learner", { user: "u21", stuck: null });
  await rowOf(28).locator(":focus").waitFor();

  await stuckOnly.uncheck();
  await rowOf(5).locator(".name").focus();
  await page.locator("#sheet").focus();
  await scrollTo(0.5);
  await rowOf(1).waitFor({ state: "detached" });
  await page.keyboard.press("Tab");
  assert((await focusedRow()) > 1000, "Tab went back to a row that is out of sight");
}

async function reconnectsWhenItMay() {
  grades = classOf(300);
  await whileStreamsAreThrottled(async () => {
    feed.reply.end();
    await sees(page.locator("#live"), "Reconnecting");
  });
  await sees(page.locator("[data-figure=learners]"), /^Learners300$/);
  await sees(page.locator("#live"), "Live");
}

async function aFailedActionIsFinishedForTheRest() {
  const [done, held] = [[], []];
  intercept = (path, reply) => path.endsWith("/extend") && held.push([path, reply]);
  for (const name of ["Extend all by 30 min", "Extend"]) await button(page, name).click();
  await page.getByRole("progressbar").waitFor();
  await page.locator(".name").first().click();
  await page.keyboard.press("Escape");
  assert(await page.getByRole("progressbar").isVisible(), "the details took the progress bar away");
  assert(!(await page.evaluate(() => dispatchEvent(new Event("beforeunload", { cancelable: true })))));

  let most = 280;
  intercept = (path, reply) => {
    if (!path.endsWith("/extend")) return false;
    return done.length < most ? done.push(path) && json(reply, sessionOf("s1")) : reply.writeHead(502).end();
  };
  for (const request of held) intercept(...request);
  await sees(notices, "Done for 280 of 300");
  await audit(page, "partly-done");
  most = Infinity;
  for (const name of ["Try again for these", "Extend"]) await button(page, name).click();
  await sees(notices, "Added 30 min for the others (20)");
  assert.deepEqual([done.length, new Set(done).size], [300, 300]);
}

async function anActionOnEverybodyWaitsAndGoesOn() {
  const [done, hasProgress] = [[], notices.getByRole("progressbar").waitFor()];
  let [inFlight, most, early, refusedAt] = [0, 0, 0, undefined];
  intercept = (path, reply) => {
    if (!path.endsWith("/reset")) return false;
    most = Math.max(most, ++inFlight);
    if (done.length === 100) refusedAt ??= performance.now();
    const isRefused = performance.now() < refusedAt + 2000;
    if (isRefused) early++;
    else done.push(path);
    // The last reply is held, so that the progress bar cannot be missed.
    (done.length === 300 ? hasProgress : setImmediate()).then(() => {
      inFlight--;
      return isRefused ? throttle(reply, 2) : json(reply, {});
    });
    return true;
  };
  for (const name of ["Reset all", "Reset"]) await button(page, name).click();
  await sees(notices, "Done for everybody (300)");
  assert.deepEqual([done.length, new Set(done).size], [300, 300]);
  assert(most <= 4 && early >= 1 && early <= 4, `${most} at once, and ${early} refused`);

  intercept = (path, reply) => path.endsWith("/reset") && throttle(reply, 600);
  for (const name of ["Reset all", "Reset"]) await button(page, name).click();
  await sees(notices, /Done for 0 of 300.*Try again in 10 min/);
}

async function aNewLanguageAndADeletedClass() {
  grades = { ...grades, title: "長い演習" };
  await page.getByLabel("Language").selectOption("ja");
  await heading(page, "長い演習");
  assert.match(paths.at(-1), /events\?language=ja/);
  feed.send("deleted", { name: "hall" });
  await page.locator(".dead-end h1").waitFor();
  await page.close();
}

async function aPhoneScrollsTheWholePage() {
  grades = classOf(3000);
  const phone = await open(mock.instructor, PHONE);
  await rowOf(1, phone).waitFor();
  await phone.evaluate(() => scrollTo(0, document.documentElement.scrollHeight));
  await rowOf(3000, phone).waitFor();
  await isBounded(phone);
  await phone.close();
}

async function aStreamThatIsAlwaysCutComesBackMoreSlowly() {
  const times = [];
  const fourth = new Promise((resolve) => {
    intercept = (path, reply) => {
      if (!path.includes("/events")) return false;
      if (times.push(performance.now()) === 4) resolve();
      stream(reply)("class", classOf(3));
      return reply.end();
    };
  });
  const cut = await open(mock.instructor);
  await fourth;
  await cut.close();
  assert(times[3] - times[2] >= 500, `the stream came back after ${times[3] - times[2]} ms`);
}

async function aLearnerIsThrottled() {
  const learner = await whileStreamsAreThrottled(async () => {
    const learner = await open(mock.learner);
    await sees(learner.getByRole("main"), "The page opens by itself");
    return learner;
  });

  intercept = (path, reply) =>
    path === "sessions/s1" ? throttle(reply, 2) : /(reset|restart)$/.test(path) && throttle(reply, 95);
  const refuseTerminal = async () => {
    const [, socket] = await once(mock.server, "upgrade");
    socket.end("HTTP/1.1 429 Too Many Requests\r\nretry-after: 2\r\ncontent-length: 0\r\n\r\n");
    return performance.now();
  };
  const [first, second] = [await refuseTerminal(), await refuseTerminal()];
  assert(second - first >= 2000, "the terminal came back before Retry-After");

  for (const name of ["Restart", "Restart the machine"]) await button(learner, name).click();
  await sees(learner.locator(".notices"), /You can restart again in 2 min, at \d+:\d\d:\d\d/);
  await learner.getByLabel("Language").selectOption("ja");
  for (const name of ["リセット", "マシンをリセット"]) await button(learner, name).click();
  await sees(learner.locator(".notices"), /2分後（\d+:\d\d:\d\d）にリセットできます/);
  await audit(learner, "reset-throttled");
}

await play(
  drawsOnlyWhatIsNear,
  aChangeTouchesOnlyItsRow,
  keepsWhatIsInUse,
  aChangeLosesNoClickAndNoFocus,
  reconnectsWhenItMay,
  aFailedActionIsFinishedForTheRest,
  anActionOnEverybodyWaitsAndGoesOn,
  aNewLanguageAndADeletedClass,
  aPhoneScrollsTheWholePage,
  aStreamThatIsAlwaysCutComesBackMoreSlowly,
  aLearnerIsThrottled,
);
