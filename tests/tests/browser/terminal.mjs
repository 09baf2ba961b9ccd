// The terminal on a real agent, through a network that fails: keys arrive once and in order, or nothing partial runs.

import assert from "node:assert/strict";
import { apply, audit, button, labyard, linkTo, open, picture, play, sees, typist } from "./harness.mjs";
import { proxyFor } from "./proxy.mjs";

await apply("LabSession", "flaky", {});
const proxy = await proxyFor(await linkTo("flaky"));
const page = await open(proxy.url);
const [screen, status] = [".xterm-rows", ".shell-status"].map((selector) => page.locator(selector));
const terminalIs = (state) => page.locator(`.shell[data-state=${state}]`).waitFor();
const type = typist(page);
const inGuest = (script) => labyard("exec", "flaky", "--", "bash", "-c", script);
const paste = (text, times = 1) =>
  page.locator(".xterm-helper-textarea").evaluate(
    (field, [text, times]) => {
      const clipboardData = { getData: () => text.repeat(times) };
      field.dispatchEvent(Object.assign(new Event("paste"), { clipboardData }));
    },
    [text, times],
  );

/** Types `rm keep.txt`, loses the network, and types `.bak`. */
async function beginACommand() {
  await type("clear; touch keep.txt keep.txt.bak; echo begun-$?", "begun-0");
  await page.keyboard.type("rm keep.txt");
  await sees(screen, "rm keep.txt");
  proxy.cut();
  await terminalIs("dropped");
  await page.keyboard.type(".bak");
}

/** The network is back, and the learner presses Enter without looking. */
async function enterIsIgnored(reason) {
  proxy.mend();
  await terminalIs("attached");
  await sees(status, reason);
  await page.keyboard.press("Enter");
}

async function nothingWasRemoved() {
  await page.keyboard.press("Control+C");
  await sees(screen, "^C");
  await type("echo left: keep*", "left: keep.txt keep.txt.bak");
}

async function holdsKeysThroughACut() {
  await terminalIs("attached");
  await beginACommand();
  await sees(status, /typing is held.*4$/);
  await audit(page, "typing-held");
  proxy.mend();
  await page.keyboard.press("Enter");
  await type("echo left: keep* .", "left: keep.txt .");
}

async function keysArriveOnceThroughManyCuts() {
  let seed = 17;
  const random = (below) => {
    seed = (seed * 48271) % 0x7fffffff;
    return seed % below;
  };
  await type("clear; echo reading-$?; cat > typed", "reading-0");
  const words = Array.from({ length: 8 }, (_, index) => `${index}é語${random(1000)},`);
  for (const word of words) {
    await terminalIs("attached");
    // The keys are lost, or only their acknowledgement is.
    proxy.swallow({ passesRequests: random(2) === 0 });
    await page.keyboard.type(word.slice(0, 1));
    await paste(word.slice(1));
    proxy.cut();
    proxy.mend();
    await sees(screen, word);
  }
  await page.keyboard.press("Enter");
  await page.keyboard.press("Control+D");
  await type("echo typed-$?", "typed-0");
  assert.equal(await inGuest("cat typed"), `${words.join("")}\n`);
}

async function noticesAProxyThatSwallows() {
  proxy.swallow({ passesRequests: true });
  await type("echo ran >> count");
  await terminalIs("dropped");
  await page.keyboard.type("echo count-$(wc -l < count)\n");
  proxy.mend();
  await sees(screen, "count-1");
}

const skipTwoMinutes = () =>
  page.evaluate(() => {
    const { now } = Date;
    Date.now = () => now() + 120_000;
  });

async function dropsKeysAfterALongOutage() {
  await beginACommand();
  await skipTwoMinutes();
  await enterIsIgnored("may not have arrived");
  await audit(page, "typing-lost");
  await nothingWasRemoved();
}

async function doesNotTakeALateAckForLaterKeys() {
  await type("clear; echo waiting-$?; read -rsn1; touch arrived", "waiting-0");
  proxy.swallow({ passesRequests: true });
  await paste("!rm keep.txt");
  await inGuest("until [ -e arrived ]; do sleep 0.05; done");
  await skipTwoMinutes();
  proxy.cut();
  await sees(status, "may not have arrived");
  // As many keys as have arrived without an ack.
  await page.keyboard.press("Control+C");
  await page.keyboard.type("           \n");
  proxy.mend();
  await sees(screen, "^C");
  await type("echo left: keep*", "left: keep.txt keep.txt.bak");
}

async function reconnectsInAHiddenTab() {
  const hide = (value) =>
    page.evaluate((value) => Object.defineProperty(document, "hidden", { value, configurable: true }), value);
  await hide(true);
  proxy.cut();
  proxy.mend();
  await type("echo unseen-$((1+1))", "unseen-2");
  await hide(false);
}

async function dropsKeysThatWereForAnotherShell() {
  await type("echo $$ > shell; echo noted-$?", "noted-0");
  await beginACommand();
  await inGuest("kill -9 $(cat shell); tail --pid=$(cat shell) -s 0.05 -f /dev/null; sleep 0.2");
  await enterIsIgnored("may not have arrived");
  await page.keyboard.type("touch ignored\n");
  await page.keyboard.press("Shift+Tab");
  await page.keyboard.press("Enter");
  await type("echo left: keep* ignore*", "left: keep.txt keep.txt.bak ignore*");
  assert.doesNotMatch(await screen.innerText(), /not found/);
}

async function refusesAPasteThatIsTooLong() {
  await paste("x", 2 << 20);
  await sees(status, "the most is 1 MiB");
  await button(page, "Continue typing").click();
  await type("clear; echo whole-$?", "whole-0");
}

async function refusesTypingForAnOldAgent() {
  // The agent treats a connection without a writer as the released one treats all.
  proxy.rewrite = (data) => Buffer.from(data.toString("latin1").replace(/^(GET \S*)&writer=\w+/, "$1"), "latin1");
  await page.reload();
  await terminalIs("attached");
  await beginACommand();
  await enterIsIgnored("may not have arrived");
  await nothingWasRemoved();

  proxy.cut();
  await terminalIs("dropped");
  await page.keyboard.type("echo ");
  await sees(status, "was not sent");
  await picture(page, "typing-refused");
  await enterIsIgnored("was not sent");
  await page.keyboard.type("rm keep.txt\n");
  await button(page, "Continue typing").click();
  await type("clear; echo still: keep*", "still: keep.txt keep.txt.bak");
}

await play(
  holdsKeysThroughACut,
  keysArriveOnceThroughManyCuts,
  noticesAProxyThatSwallows,
  dropsKeysAfterALongOutage,
  doesNotTakeALateAckForLaterKeys,
  reconnectsInAHiddenTab,
  dropsKeysThatWereForAnotherShell,
  refusesAPasteThatIsTooLong,
  refusesTypingForAnOldAgent,
);
