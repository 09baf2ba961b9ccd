// One learner takes the first steps of iac-drift on a real agent, and the instructor watches.

import assert from "node:assert/strict";
import { apply, audit, button, classLinks, download, heading, open, picture, play, sees, typist } from "./harness.mjs";

const MAIN_TF = `cat > main.tf <<'EOF'
variable "rules" { default = ["allow 443"] }
resource "local_file" "fw" {
  filename = "out/firewall.rules"
  content  = "\${join("\\n", var.rules)}\\n"
}
resource "local_file" "motd" {
  filename = "out/motd.txt"
  content  = "maintenance window: sun 02:00\\n"
}
EOF`;

// The built-in labs' namespace is shared with this script's run in the other browser.
const name = `monday-${process.pid}`;
await apply("LabClass", name, { lab: "iac-drift", members: [{ user: "ada@example.com" }] });
const links = await classLinks(name, 1);
const page = await open(links.members[0].link.url, { permissions: ["clipboard-read", "clipboard-write"] });
const instructor = await open(links.instructor.url);
const row = instructor.getByRole("row", { name: "ada@example.com" });
const screen = page.locator("[role=tabpanel]:visible .xterm-rows");
const verdict = page.locator("#verdict");
const terminalIs = (state) => page.locator(`[role=tabpanel][data-state=${state}]:visible`).waitFor();
const type = typist(page);

async function failsThenPasses() {
  await heading(page, "Detect drift and decide");
  await terminalIs("attached");
  await picture(page, "intro");
  await button(page, "Start").click();
  await type(MAIN_TF);
  await type("tofu init | grep success", "successfully initialized");
  await audit(page, "ready");

  await button(page, "Check").click();
  await sees(verdict, /Not yet.*Expected.*Found.*nothing has been applied/s);
  await audit(page, "failed-check");
  await sees(row, "nothing has been applied");

  await type("tofu apply -auto-approve", "Apply complete!");
  await page.keyboard.press("Control+Enter");
  await sees(verdict, "This step is recorded");
  await picture(page, "passed");
  await row.getByRole("img", { name: "Passed" }).waitFor();
  await sees(row, "1/7");
}

async function usesTheButtonsOnCode() {
  await button(page, "Next step").click();
  await heading(page, "A fix on Friday night");
  await button(page, "Copy").click();
  assert.equal(
    await page.evaluate(() => navigator.clipboard.readText()),
    "tofu plan -refresh-only -no-color > drift.txt",
  );
  await type("clear; echo 'allow 8443' >> out/firewall.rules; tofu plan -refresh-only", "has been deleted");
  await button(page, "Check").click();
  await sees(verdict, "drift.txt");
  await picture(page, "second-step");
  await picture(instructor, "instructor-real");
  await button(page, "Run").click();
  await type("echo saved-$?", "saved-0");
  await button(page, "Check").click();
  await sees(row, "2/7");
}

async function returnsToTheSameShell() {
  await type("clear; kept=$((6 * 7)); echo before-$kept", "before-42");
  await page.reload();
  await heading(page, "A fix on Friday night");
  await sees(screen, "before-42");
  await type("echo reloaded-$kept", "reloaded-42");

  await page.context().setOffline(true);
  await terminalIs("dropped");
  await picture(page, "offline");
  await page.context().setOffline(false);
  await terminalIs("attached");
  await type("echo online-$kept", "online-42");
  assert.equal((await screen.innerText()).match(/reloaded-42/g).length, 1, "output is not repeated");
}

async function hasMoreTerminals() {
  await button(page, "New terminal").click();
  await type("echo other-$((kept + 1))", "other-1");
  await page.reload();
  await sees(screen, "other-1");
  await picture(page, "tabs");
  await type("exit");
  await sees(screen, "online-42");
  await page.keyboard.press("F6");
  assert.equal(await page.locator(":focus").innerText(), "A fix on Friday night");
  await button(page, "Screen reader mode").click();
  await sees(page.locator(".xterm-accessibility-tree"), "online-42");
  await button(page, "Screen reader mode").click();
}

async function interruptsAFlood() {
  await type("yes flood-$kept", "flood-42");
  await page.keyboard.press("Control+C");
  await page.keyboard.type("echo calm-$kept\n");
  await sees(screen, "calm-42");
}

async function continuesOnATablet() {
  const tablet = await open(page.url(), { viewport: { width: 820, height: 1180 }, hasTouch: true, isMobile: true });
  const rows = tablet.locator(".xterm-rows");
  await sees(rows, "calm-42");
  await heading(tablet, "What Monday would wipe");
  await rows.tap({ force: true });
  await tablet.keyboard.type("clear; echo reading-$kept; cat\n");
  await sees(rows, "reading-42");
  await button(tablet, "Ctrl").tap();
  await tablet.keyboard.type("decho free-$kept\n");
  await sees(rows, "free-42");
  assert(await tablet.evaluate(() => document.documentElement.scrollWidth <= 820), "the page scrolls sideways");
  await picture(tablet, "tablet");
  await tablet.close();
}

async function resetsAndKeepsTheGrades() {
  await sees(screen, "free-42");
  await button(page, "Reset").click();
  await button(page, "Reset the machine").click();
  await screen.filter({ hasNotText: "free-42" }).waitFor();
  await terminalIs("attached");
  await type("echo fresh-$((kept + 1))-$(find . -name main.tf | wc -l)", "fresh-1-0");

  assert.match(await download(instructor), /"ada@example.com","yes",2,7,4,/);
}

await play(
  failsThenPasses,
  usesTheButtonsOnCode,
  returnsToTheSameShell,
  hasMoreTerminals,
  interruptsAFlood,
  continuesOnATablet,
  resetsAndKeepsTheGrades,
);
