// An instructor watches a learner's terminals from the grid, joins one and leaves, on a real agent.

import assert from "node:assert/strict";
import {
  apply,
  audit,
  button,
  classLinks,
  heading,
  kubectl,
  labyard,
  open,
  picture,
  play,
  sees,
  typist,
} from "./harness.mjs";

const ADA = "Ada Lovelace (ada)";
const TABLET = { viewport: { width: 820, height: 1180 }, hasTouch: true, isMobile: true };
const check = 'test -f /root/plan || fail "the file /root/plan" "no such file"';
await apply("Lab", "plan", { title: "A plan", steps: [{ id: "plan", title: "Write a plan", task: "Do it.", check }] });
await apply("LabClass", "surgery", { lab: "plan", members: [{ user: "ada", name: "Ada Lovelace" }] });
const links = await classLinks("surgery", 1);
const session = await kubectl(
  "get",
  "labsessions",
  "-l=labyard.dev/class=surgery",
  "-o=jsonpath={.items[0].metadata.name}",
);
const instructor = await open(links.instructor.url);
const dialog = instructor.locator("#assist");
const screen = dialog.locator(".xterm-rows");
const watch = button(instructor, `Watch the terminal of ${ADA}`);
const isAttached = () => dialog.locator("[data-state=attached]").waitFor();
let learner;
let type;
const sign = () => learner.locator("#helpers");

async function waitsForAShell() {
  await watch.waitFor();
  const loaded = await instructor.evaluate(() => performance.getEntriesByType("resource").map(({ name }) => name));
  assert.doesNotMatch(loaded.join(), /\/(xterm|addon|shell)/, "the grid has paid for a terminal");
  await watch.click();
  await sees(dialog, "They have no shell open");
  await audit(instructor, "assist-no-shell");
  learner = await open(links.members[0].link.url);
  type = typist(learner);
  await learner.locator("[data-state=attached]").waitFor();
  await type("answer=$((6 * 7)); echo first-$answer", "first-42");
  await sees(screen, "first-42");
  await sees(sign(), /watching.*Terminal 1/);
}

async function watchesAnyShellAndTypesNothing() {
  await screen.click({ force: true });
  await instructor.keyboard.type("answer=0\n");
  await button(learner, "Check").click();
  await sees(dialog, /Step 1: Write a plan.*no such file/);
  await button(learner, "New terminal").click();
  await type("echo second-$((1 + 1))", "second-2");
  await dialog.getByRole("tab", { name: "Terminal 2" }).click();
  await sees(screen, "second-2");
  await sees(sign(), /watching.*Terminal 2/);
  await audit(instructor, "assist-watching");
  await type("exit");
  await sees(screen, "first-42");
}

async function joinsAndLeaves() {
  await type("size=$(stty size); echo measured-$answer", "measured-42");
  await button(dialog, "Join").click();
  await learner.locator("#helpers.joined").waitFor();
  await isAttached();
  await instructor.keyboard.type("[[ $size == $(stty size) ]]; echo resized-$?\n");
  await sees(screen, "resized-0");
  // Escape is the shell's now, and does not close the dialog.
  await instructor.keyboard.type("echo joined-$answer; cat -v\n");
  await sees(screen, "joined-42");
  await instructor.keyboard.press("Escape");
  await instructor.keyboard.press("Enter");
  await sees(learner.locator(".xterm-rows"), /joined-42.*\^\[/);
  await instructor.keyboard.press("Control+D");
  await audit(instructor, "assist-joined");
  await picture(learner, "assist-learner");
  await instructor.keyboard.press("F6");
  assert.equal(await instructor.locator(":focus").innerText(), "Leave");

  await button(dialog, "Watch").click();
  await learner.locator("#helpers:not(.joined):not(:empty)").waitFor();
  await screen.click({ force: true });
  await instructor.keyboard.press("Escape");
  await learner.locator("#helpers:empty").waitFor({ state: "attached" });
  await watch.and(instructor.locator(":focus")).waitFor();
}

/** Keeps the instructor's latest socket, and what has been sent, in the globals `socket` and `sent`. */
const spyOnSockets = () =>
  instructor.evaluate(() => {
    globalThis.sent = [];
    globalThis.WebSocket = class extends WebSocket {
      constructor(...args) {
        super(...args);
        globalThis.socket = this;
      }
      send(message) {
        globalThis.sent.push(String(message));
        super.send(message);
      }
    };
  });

async function aWatcherHasNoTypingToPause() {
  await spyOnSockets();
  await watch.click();
  await isAttached();
  const data = JSON.stringify({ type: "notice", text: "A paste was discarded.", kind: "inputDiscarded" });
  await instructor.evaluate((data) => globalThis.socket.dispatchEvent(new MessageEvent("message", { data })), data);
  assert.equal(await dialog.locator(".paused").innerText(), "");
}

async function keepsTheLearnersSize() {
  await button(dialog, "Join").click();
  await type("echo joined-again-$?", "joined-again-0");
  await sees(screen, "joined-again-0");

  // If the page answered a size with a size, two that crossed would take turns for ever.
  await instructor.evaluate(() => globalThis.sent.splice(0));
  await learner.setViewportSize({ width: 1100, height: 500 });
  await screen.locator("> div").nth(20).waitFor({ state: "detached" });
  assert.doesNotMatch(await instructor.evaluate(() => globalThis.sent.join()), /resize/);

  await type("size=$(stty size); echo noted-$?", "noted-0");
  await typist(instructor)("[[ $size == $(stty size) ]]; echo typed-$?", "typed-0");
  await instructor.evaluate(() => globalThis.socket.close());
  await typist(instructor)("[[ $size == $(stty size) ]]; echo reconnected-$?", "reconnected-0");
  await button(dialog, "Leave").click();
}

async function followsAResetUntilTheEnd() {
  const tablet = await open(links.instructor.url, { ...TABLET, locale: "ja-JP", colorScheme: "dark" });
  for (const name of [`${ADA} の詳細`, "ターミナルに参加"]) await button(tablet, name).tap();
  const rows = tablet.locator(".xterm-rows");
  await sees(rows, "reconnected-0");
  await audit(tablet, "assist-tablet");
  await labyard("reset", session);
  await rows.filter({ hasNotText: "reconnected-0" }).waitFor();
  await learner.locator("#helpers.joined").waitFor();
  await labyard("end", session);
  await sees(tablet.locator("#assist"), "セッションは終了しました");
  await labyard("class", "links", "surgery", "--revoke");
  await heading(tablet, "このリンクは取り消されました");
}

await play(
  waitsForAShell,
  watchesAnyShellAndTypesNothing,
  joinsAndLeaves,
  aWatcherHasNoTypingToPause,
  keepsTheLearnersSize,
  followsAResetUntilTheEnd,
);
