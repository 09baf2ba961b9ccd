// The grid of an activity in which one score has arrived, one was refused, and one learner has not started.

import assert from "node:assert/strict";
import { audit, button, open, play, sees } from "./harness.mjs";

const page = await open(process.env.PAGE);
const row = (name) => page.getByRole("row", { name });

async function showsWhatThePlatformHas() {
  await sees(row("Learner one"), "Received");
  await sees(row("Learner two"), /Not received.*platform refused it/s);
  await sees(row("<i>Late</i>"), "Not started");
  await sees(page.locator("#banners"), "have not reached the gradebook: 1");
  await audit(page, "passback-grid");
  await row("Learner two").locator("button.name").click();
  await sees(page.getByRole("dialog"), /Then send it again.*422: User not found in course/s);
  await audit(page, "passback-details");
  await button(page, "Close").click();

  const phone = await open(process.env.PAGE, {
    viewport: { width: 390, height: 800 },
    locale: "ja",
    colorScheme: "dark",
  });
  await sees(phone.getByRole("row", { name: "Learner two" }), "未反映");
  await audit(phone, "passback-phone");
}

async function sendsAgain() {
  await page.getByRole("button", { name: /^Send again: the score of Learner two/ }).click();
  await sees(row("Learner two"), /Received/);
  assert.equal(await page.locator("#banners").innerText(), "");
  await button(page, "Send all scores again").click();
  await button(page.getByRole("alertdialog"), "Send again").click();
  await page.getByText("Scores being sent again: 2").first().waitFor();
}

await play(showsWhatThePlatformHas, sendsAgain);
