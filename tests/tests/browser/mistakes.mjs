// An instructor ends a learner by mistake, brings them back, decides a step, and ends the class, on a real agent.

import assert from "node:assert/strict";
import { apply, audit, button, classLinks, download, heading, open, picture, play, sees, typist } from "./harness.mjs";

const ADA = "Ada Lovelace (ada@example.com)";
const REASON = "<b>Shown on paper</b>";
const step = (id) => ({ id, title: `Write the ${id}`, task: `Make the file \`/root/${id}\`.`, check: check(id) });
const check = (id) => `test -f /root/${id} || fail "the file /root/${id}" "no such file"`;

await apply("Lab", "essay", { title: "An essay", steps: ["draft", "essay", "summary"].map(step) });
const members = [{ user: "ada@example.com", name: "Ada Lovelace", group: "Mornings" }];
await apply("LabClass", "tuesday", { lab: "essay", members });
const links = await classLinks("tuesday", 1);
const instructor = await open(links.instructor.url, { permissions: ["clipboard-read", "clipboard-write"] });
const row = instructor.getByRole("row", { name: ADA });
const details = instructor.getByRole("dialog");
const question = instructor.getByRole("alertdialog");

await button(row, `Details for ${ADA}`).click();
await button(details, "Copy link").click();
await sees(details, "Copied the link");
await button(details, "Close").click();
const page = await open(await instructor.evaluate(() => navigator.clipboard.readText()));
const verdict = page.locator("#verdict");
const type = typist(page);
let review;

async function endedByMistake() {
  await page.locator("[data-state=attached]").waitFor();
  await type("echo words-$((6 * 7)) > /root/draft; cat /root/draft", "words-42");
  for (const name of ["Check", "Next step", "Check"]) await button(page, name).click();
  await sees(verdict, "Not yet");

  await button(row, `End for ${ADA}`).click();
  await sees(question, "normally kept for 7 days");
  await button(question, "End").click();
  await heading(page, "This lab has ended");
  await sees(page.locator("#machine"), /Your files are kept for now.*readmits you/);
  await audit(page, "member-ended");
}

async function readmitted() {
  await button(row, `Readmit ${ADA}`).click();
  await page.locator("#machine").waitFor({ state: "hidden" });
  await page.locator("[data-state=attached]").waitFor();
  await type("sed s/words/kept/ /root/draft", "kept-42");
  await heading(page, "Write the essay");
  await sees(page.locator("#score"), "1 of 3");
  await sees(row, /Ready.*1\/3/);
}

async function decide(opener, action, reason, choice) {
  await button(details, opener).click();
  if (choice) await question.getByLabel(choice, { exact: true }).check();
  await question.getByLabel("Reason").fill(reason);
  await audit(instructor, action.toLowerCase());
  await button(question, action).click();
  await question.waitFor({ state: "detached" });
}

async function overriddenAndUndone() {
  await button(row, `Details for ${ADA}`).click();
  await decide("Override Step 2: Write the essay", "Override", "Copied from a neighbour", "Fail");
  await sees(verdict, "Marked as failed by your instructor");
  assert(await button(page, "Check").isHidden());
  await audit(page, "failed-by-instructor");
  await button(page, "Next step").click();
  await type("touch /root/summary; echo made-$?", "made-0");
  await button(page, "Check").click();
  await button(page, "Finish").click();
  await heading(page, "No steps left");
  await picture(page, "no-steps-left");

  await decide("Undo the override of Step 2: Write the essay", "Undo", "The neighbour copied");
  await heading(page, "Write the essay");
  await button(page, "Check").waitFor();
  await decide("Override Step 2: Write the essay", "Override", REASON);
  await sees(verdict, "Passed by your instructor");
  await picture(page, "passed-by-instructor");

  const history = details.locator("#history li");
  await sees(history.first(), REASON);
  const said = await history.locator("b").allInnerTexts();
  assert.deepEqual(said.slice(-2), ["Not yet", "Passed"], "the first session's attempts are there, and last");
  assert.equal(said.length, 6);
  await audit(instructor, "details");
  await button(details, "Close").click();
  await row.getByRole("img", { name: "Passed by an instructor" }).waitFor();
  await sees(instructor.locator("[data-figure=finished]"), "1");
}

async function endedAndReviewed() {
  await button(instructor, "End the class").click();
  await button(question, "End the class").click();
  await sees(instructor.locator("#banners"), "This class ended");
  await sees(row, "files kept");
  await button(row, `Details for ${ADA}`).click();
  await button(details, "Open their work").click();
  [review] = await Promise.all([
    instructor.context().waitForEvent("page"),
    button(question, "Open their work").click(),
  ]);
  await sees(review.locator("#review"), "the work of ada@example.com. Nothing here is graded");
  await review.locator("[data-state=attached]").waitFor();
  await typist(review)("sed s/words/reviewed/ /root/draft", "reviewed-42");
  for (const name of ["Check", "Reset"]) assert(await button(review, name).isHidden());
  await audit(review, "review");
  await heading(page, /This lab has ended|Time is up/);

  await button(details, "Close").click();
  assert.match(await download(instructor), /"ada@example.com","yes",3,3,3,.*,1,1,1,"Ada Lovelace","Mornings","essay"/);
}

async function reopenedDuringTheReview() {
  await button(instructor, "Reopen the class").click();
  await button(question, "Reopen the class").click();
  // A hidden tab follows no events.
  await review.bringToFront();
  await heading(review, "This review has ended");
  await page.locator("#machine").waitFor({ state: "hidden" });
  await page.locator("[data-state=attached]").waitFor();
  await type("sed s/words/still/ /root/draft", "still-42");
  await sees(page.locator("#score"), "3 of 3");
}

await play(endedByMistake, readmitted, overriddenAndUndone, endedAndReviewed, reopenedDuringTheReview);
