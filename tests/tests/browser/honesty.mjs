// What the learner's page says of time, verdicts and the machine when they have changed, on simulated machines.

import assert from "node:assert/strict";
import { apply, audit, button, heading, kubectl, labyard, linkTo, open, picture, play, sees } from "./harness.mjs";

const [PASSES, FAILS, BREAKS] = ["true", "# simulated: not-yet", "# simulated: broken"];
const step = (id, check) => ({ id, title: `The ${id} step`, task: "Do the work.", check });
const lab = (name, checks, rest) =>
  apply("Lab", name, {
    title: "A lab",
    steps: checks.map((it, index) => step(["first", "second", "third"][index], it)),
    ...rest,
  });

await lab("plain", [PASSES, PASSES, FAILS]);
// First, since it takes its whole deadline to fail.
await apply("LabSession", "dead", { lab: "plain", machine: { image: "simulated/never-boots" } });
const page = await open(await linkTo("dead"));
const [verdict, notices, machine] = ["#verdict", ".notices", "#machine"].map((selector) => page.locator(selector));
const timer = page.getByRole("timer");

async function visit(name, spec) {
  await apply("LabSession", name, spec);
  // Links differ only in their fragments, so the last page would otherwise stay until it had reloaded itself.
  await page.goto("about:blank");
  await page.goto(await linkTo(name));
  await page.locator("#machine[data-situation=ready]").waitFor({ state: "attached" });
}

async function press(...names) {
  for (const name of names) await button(page, name).click();
}

async function theWarningCountsDown() {
  await visit("hurried", { lab: "plain", ttl: "50s" });
  await sees(notices, "This lab ends in");
  const seconds = Number(/in (\d+) s/.exec(await notices.innerText())[1]);
  await notices.filter({ hasText: "This lab ends in", hasNotText: `in ${seconds} s` }).waitFor();
  await audit(page, "ends-soon");
}

async function anExtensionSaysWhatItAdds() {
  await lab("capped", [PASSES], { lifetime: { ttl: "1h", maxTtl: "92m" } });
  await visit("greedy", { lab: "capped" });
  await button(page, "Extend by 30 min").dblclick({ delay: 60 });
  await sees(notices, "Added 30 min.");
  await button(page, "Extend by 2 min").waitFor();
  assert.equal(await kubectl("get", "labsession/greedy", "-o=jsonpath={.spec.ttl}"), "1h30m");
  await page.reload();
  await press("Extend by 2 min");
  await sees(notices, "Added 2 min. No more can be added.");
}

async function anIdleLimitIsNoEnd() {
  await visit("busy", { lab: "plain", ttl: "1h", idleTimeout: "4m" });
  await sees(timer, /^(1 h|5\d min) left$/);
  assert.equal(await notices.first().innerText(), "");
  await visit("unhurried", { lab: "plain", idleTimeout: "4m" });
  await sees(timer, "Ends if idle for 4 min");

  await visit("away", { lab: "plain", ttl: "1h", idleTimeout: "10m" });
  await page.evaluate(() => {
    const now = Date.now;
    Date.now = () => now() + 6 * 60_000;
    // Or the page would set its clock by the next reply.
    globalThis.fetch = () => new Promise(() => {});
  });
  await sees(timer, "Idle: ends in");
  await sees(notices, "unless you type");
  await picture(page, "idle-warning");
}

async function aResetSaysWhatToRebuild() {
  await visit("fresh", { lab: "plain", machine: { disk: { type: "Persistent" } } });
  await press("Check", "Next step", "Check", "Next step", "Check");
  await sees(verdict, "Not yet");
  await press("Reset", "Reset the machine");
  const listsTheSteps = () =>
    sees(verdict, /Your earlier work is gone.*Step 1: The first step.*Step 2: The second step/);
  await listsTheSteps();
  await page.reload();
  await listsTheSteps();
  await audit(page, "work-lost");
  await button(verdict, "Step 1: The first step").click();
  await sees(verdict, "Passed on an earlier machine");
  await picture(page, "passed-elsewhere");
  await press("Check again");
  await sees(verdict, "This step is recorded");
  await press("Next step", "Next step");
  await sees(verdict, /first:Step 2: The second step$/);
}

async function checkingAgainIsGreenOnlyIfItPasses() {
  await lab("fickle", [PASSES]);
  await visit("again", { lab: "fickle" });
  await press("Check");
  for (const [check, result, text] of [
    [FAILS, "NotYet", "It would not pass now"],
    [BREAKS, "CouldNotCheck", "Could not check"],
  ]) {
    await button(page, "Check again").waitFor();
    await lab("fickle", [check]);
    await press("Check again");
    await sees(verdict.locator(`[data-result=${result}]`), new RegExp(`^${text}.*Your earlier pass stands`));
    await sees(page.locator("#score"), "1 of 1");
    await picture(page, `again-${result}`);
  }
  await page.reload();
  await button(page, "Step 1: The first step (Passed)").click();
  await sees(verdict, /^It would not pass now.*Your earlier pass stands/);
  await lab("fickle", [PASSES]);
  await press("Check again");
  await sees(verdict, "This step is recorded");
  await page.reload();
  await sees(verdict, "This step is recorded");
}

async function aDismissedLossStaysDismissed() {
  const recovered = page.locator("#recovered");
  // The command dies with its guest.
  const lose = () => labyard("exec", "unlucky", "--", "poweroff").catch(() => {});
  await visit("unlucky", { lab: "plain" });
  await press("Check", "Next step");
  await lose();
  await button(recovered, "Dismiss").click();
  await page.reload();
  await page.locator("[data-state=attached]").waitFor();
  assert.equal(await recovered.innerText(), "");
  await sees(verdict, "Your earlier work is gone");
  await lose();
  await sees(recovered, "was lost");
}

async function theEndHasASummary() {
  await visit("over", { lab: "plain" });
  await press("Check");
  await sees(verdict, "Passed");
  await labyard("end", "over");
  await sees(machine, /This lab has ended.*1 of 3 passed.*The first stepThe second stepNot passed/);
  await audit(page, "summary");
}

async function aCutLinkGetsAPage() {
  const link = await linkTo("dead");
  for (const cut of [link.replace(/rn#.*/, ""), link.replace(/#.*/, "%23"), link.slice(0, -60)]) {
    await page.goto(cut);
    await heading(page, "This link is not valid");
  }
}

async function aGuestThatNeverBootsFailsAtBooting() {
  await page.goto(await linkTo("dead"));
  await heading(page, "Your machine could not start");
  assert.match(await machine.locator("[data-state=Failed]").innerText(), /^Booting/);
  await picture(page, "never-boots");
}

await play(
  theWarningCountsDown,
  anExtensionSaysWhatItAdds,
  anIdleLimitIsNoEnd,
  aResetSaysWhatToRebuild,
  checkingAgainIsGreenOnlyIfItPasses,
  aDismissedLossStaysDismissed,
  theEndHasASummary,
  aCutLinkGetsAPage,
  aGuestThatNeverBootsFailsAtBooting,
);
