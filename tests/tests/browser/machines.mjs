// A learner works on two machines and restarts one while an instructor looks on, on real agents.

import assert from "node:assert/strict";
import {
  apply,
  audit,
  button,
  classLinks,
  heading,
  kubectl,
  labyard,
  linkTo,
  open,
  play,
  sees,
  typist,
} from "./harness.mjs";

const fence = (marks, command) => `\`\`\`bash ${marks}\n${command}\n\`\`\`\n\n`;
const task = `${fence("run", "echo ran-on-$(uname -n)")}${fence("run machine=control", "echo also-$(uname -n)")}`;
await apply("Lab", "pair", {
  title: "Two machines",
  machines: [
    { name: "control" },
    { name: "web", setup: "while labyard-on control test -e /root/hold; do sleep 0.1; done" },
  ],
  ports: [{ port: 3000, machine: "web" }],
  steps: [
    {
      id: "note",
      title: "Leave a note",
      machine: "web",
      task: `${task}See [the note](port:web:3000/note.txt).`,
      check: "grep -qs 'for web' note.txt || fail 'a note' none",
    },
  ],
});
await apply("Lab", "broken", { machines: [{ name: "control" }, { name: "db", setup: "exit 3" }] });
await apply("LabSession", "unlucky", { lab: "broken" });
await apply("LabClass", "pairs", { lab: "pair", machine: { disk: { type: "Ephemeral" } }, members: [{ user: "ada" }] });
const links = await classLinks("pairs", 1);
const selector = "-l=labyard.dev/class=pairs";
const session = await kubectl("get", "labsessions", selector, "-o=jsonpath={.items[0].metadata.name}");
const page = await open(await linkTo(session, "--machine", "web"));
const bash = (machine, script) => labyard("exec", session, "--machine", machine, "--", "bash", "-ec", script);
const tab = (name, within = page) => within.getByRole("tab", { name, exact: true });
const [dialog, screen, code] = ["dialog", ".shell:visible .xterm-rows", ".cm-content"].map((it) => page.locator(it));
const isAttached = () => page.locator(".shell[data-state=attached]:visible").waitFor();
const files = page.getByLabel("Machine whose files are shown");
const type = typist(page);

async function hasATerminalOnEach() {
  await tab("web").and(page.locator("[aria-selected=true]")).waitFor();
  await isAttached();
  await button(page, "Run on control").click();
  await sees(screen, "also-control");
  await button(page, "Run on web").click();
  await sees(screen, "ran-on-web");
  await button(page, "New terminal").click();
  await dialog.getByLabel("Machine").selectOption("control");
  await audit(page, "machines-new-terminal");
  await button(dialog, "Open").click();
  await tab("control (2)").waitFor();
  await type("echo second-$(uname -n)", "second-control");
  await page.reload();
  await sees(screen, "second-control");
  await type("exit");
  await sees(screen, "also-control");
}

async function keepsUnsavedTextOnEach() {
  await tab("Editor").click();
  for (const machine of ["control", "web"]) {
    await bash(machine, "touch note.txt");
    await files.selectOption({ label: machine });
    await page.evaluate(() => dispatchEvent(new Event("focus")));
    await page.getByRole("treeitem", { name: "note.txt" }).click();
    await sees(page.locator(".editor .path"), `${machine}:/root/note.txt`);
    await code.click();
    await page.keyboard.type(`for ${machine}`);
  }
  await page.reload();
  await sees(code, "for web");
  await files.selectOption({ label: "control (not saved)" });
  await sees(code, "for control");
  await audit(page, "machines-editor");
  await button(page, "Check").click();
  await sees(dialog, "control:note.txt, web:note.txt");
  await button(dialog, "Save first").click();
  await sees(page.locator("#verdict"), "Passed");
  assert.equal(await bash("control", "cat note.txt"), "for control");
}

async function previewsEachOnesPorts() {
  for (const machine of ["control", "web"]) await bash(machine, "setsid python3 -m http.server 3000 &>/dev/null &");
  await page.getByRole("link", { name: "the note" }).click();
  await sees(page.frameLocator("#panel-port-web-3000 iframe").locator("body"), "for web");
  await tab("control:3000").waitFor();
  await button(page, "Preview a port").click();
  await button(dialog, "web:3000").waitFor();
  await audit(page, "machines-ports");
  await button(dialog, "control:3000").click();
  await heading(page.frameLocator("#panel-port-3000 iframe"), "Directory listing");
}

async function isWatchedOnEither() {
  const instructor = await open(links.instructor.url);
  await button(instructor, "Watch the terminal of ada").click();
  await tab("web", instructor).click();
  await sees(instructor.locator(".xterm-rows"), "ran-on-web");
  await sees(page.locator("#helpers"), /watching Terminal 1 on web/);
  await audit(instructor, "machines-assist");
  await instructor.close();
}

async function restartsOneAndUsesTheOther() {
  await type("kept=42; touch hold; echo held-$kept", "held-42");
  await tab("web:3000").click();
  await tab("web").click();
  await button(page, "Restart").click();
  await sees(dialog, "All files on web are deleted");
  await audit(page, "machines-restart");
  await button(dialog, "Restart").click();
  await heading(page, "web: Setting up the lab");
  await heading(page, "The machine web is not ready");
  await tab("web (not ready)").waitFor();
  await audit(page, "machines-outage");
  await tab("control").click();
  await type("rm hold; echo still-$kept", "still-42");
  await tab("web").click();
  await isAttached();
  await type("echo back-$(uname -n)-$(ls | grep -c note)", "back-web-0");
}

async function saysWhyANinthShellDoesNotOpen() {
  await page.evaluate(async (session) => {
    const { socket } = await import("/assets/link.js");
    for (const id of "abcdefg") {
      const other = socket(`sessions/${session}/terminal?machine=web&id=${id}`);
      await new Promise((resolve) => other.addEventListener("message", resolve));
      other.close();
    }
  }, session);
  await button(page, "New terminal").click();
  await button(dialog, "Open").click();
  await sees(page.locator(".notices"), "this machine has eight already");
  await tab("web (2)").waitFor({ state: "detached" });
}

async function namesTheMachineThatFailed() {
  await page.goto(await linkTo("unlucky"));
  await heading(page, "A machine could not start");
  await sees(page.getByRole("listitem"), "db Could not start");
  await audit(page, "machines-failed");
}

async function speaksOfAllMachinesAtTheEnd() {
  await labyard("end", "unlucky");
  await page.getByText("The machines have been removed").waitFor();
}

await play(
  hasATerminalOnEach,
  keepsUnsavedTextOnEach,
  previewsEachOnesPorts,
  isWatchedOnEither,
  restartsOneAndUsesTheOther,
  saysWhyANinthShellDoesNotOpen,
  namesTheMachineThatFailed,
  speaksOfAllMachinesAtTheEnd,
);
