// A learner takes the first steps of iac-drift in the editor, and then meets conflicts, outages and bad files.

import assert from "node:assert/strict";
import {
  apply,
  audit,
  button,
  downloaded,
  heading,
  isFirefox,
  kubectl,
  labyard,
  linkTo,
  open,
  picture,
  play,
  sees,
  typist,
} from "./harness.mjs";

const MAIN_TF = `# The baseline
variable "rules" {
  default = ["allow 80"]
}

resource "local_file" "fw" {
  filename = "out/firewall.rules"
  content  = "\${join("\\n", var.rules)}\\n"
}

resource "local_file" "motd" {
  filename = "out/motd.txt"
  content  = "maintenance window: sun 02:00\\n"
}
`;

const session = isFirefox ? "writer-firefox" : "writer";
await apply("LabSession", session, { lab: "iac-drift" });
await kubectl("wait", `labsession/${session}`, "--for=condition=Ready", "--timeout=120s");
const link = await linkTo(session);
const page = await open(link);
const type = typist(page);
const bash = (script) => labyard("exec", session, "--", "bash", "-ec", script);
const [verdict, dialog, notices] = ["#verdict", "dialog", ".notices"].map((selector) => page.locator(selector));
const code = (where = page) => where.locator(".cm-content");
const alerts = page.locator(".editor [role=alert]");
const blank = page.locator(".editor .blank:visible");
const item = (name) => page.getByRole("treeitem", { name, exact: true });
const tab = (name) => page.getByRole("tab", { name, exact: true });
const isSaved = (where = page) => button(where, "Saved").waitFor();
/** A change that was not made in the page's terminal is seen when the window gets the focus. */
const refocus = () => page.evaluate(() => dispatchEvent(new Event("focus")));
const isLook = (url) => url.pathname.endsWith("/editor/paths");

/** Holds the next request back, and gives what lets it through or, with "abort", fails it. */
async function hold(url) {
  let release;
  const released = new Promise((resolve) => {
    release = resolve;
  });
  await page.route(url, async (route) => route[await released](), { times: 1 });
  return (outcome = "continue") => release(outcome);
}

async function answer(question, path) {
  await button(page, question).first().click();
  if (path) await dialog.getByLabel("Path").fill(path);
  await page.keyboard.press("Enter");
}

async function openPath(path) {
  await page.getByRole("button", { name: "Open a path" }).click();
  await dialog.getByLabel("Path").fill(path);
  await page.keyboard.press("Enter");
  await dialog.waitFor({ state: "detached" });
}

async function edit(path) {
  await openPath(path);
  await page.locator(`.cm-content[aria-label$="${path}"]:focus`).waitFor();
}

async function append(text, where = page) {
  await code(where).focus();
  await where.keyboard.press("Control+End");
  await where.keyboard.type(text);
}

async function save() {
  await page.keyboard.press("Control+s");
  await isSaved();
}

/** Hands an element what a paste or a drop would. */
const transfer = (locator, name, { text, file }) =>
  locator.evaluate(
    (element, { name, text, file }) => {
      const data = new DataTransfer();
      if (file) data.items.add(new File([text], file));
      else data.setData("text/plain", text);
      const event = new Event(name, { bubbles: true, cancelable: true });
      element.dispatchEvent(Object.assign(event, { clipboardData: data, dataTransfer: data }));
    },
    { name, text, file },
  );

async function buildsTheBaseline() {
  await button(page, "Start").click();
  const loaded = () => page.evaluate(() => performance.getEntriesByType("resource").map(({ name }) => name));
  assert(!(await loaded()).some((name) => /codemirror|\/editor\//.test(name)), "the editor costs nothing until shown");
  await tab("Editor").click();
  // Firefox's driver sends a double click as two single ones.
  await item("iac-drift").click({ clickCount: isFirefox ? 1 : 2 });
  await item("Empty").waitFor();
  await audit(page, "editor-empty");
  await button(page, "New file").click();
  await page.keyboard.type("main.tf");
  await audit(page, "editor-new-file");
  const releaseLook = await hold(isLook);
  await page.keyboard.press("Enter");
  await page.locator(".cm-content:focus").waitFor();
  releaseLook();
  await transfer(code(), "paste", { text: MAIN_TF.replaceAll("\n", "\r\n") });
  await sees(page.locator(".token-keyword"), "resource");

  await page.keyboard.press("Control+f");
  await page.keyboard.type("allow 80");
  await page.getByLabel("Replace with").pressSequentially("allow 443");
  await audit(page, "editor-find");
  await button(page, "Replace all").click();
  await page.keyboard.press("Escape");
  await code().focus();
  await page.keyboard.press("Control+Enter");
  await sees(dialog, "Not saved: main.tf");
  await audit(page, "editor-unsaved");
  await button(page, "Save first").click();
  await sees(verdict, "Not yet");
  assert.equal(await bash("cat iac-drift/main.tf"), MAIN_TF.replace("80", "443"));

  await type("tofu init >/dev/null && tofu apply -auto-approve", "Apply complete!");
  await item("out").click();
  await button(page, "Check").click();
  await sees(verdict, "This step is recorded");
  await audit(page, "editor-passed");
}

async function opensAPortOnFriday() {
  await button(page, "Next step").click();
  await heading(page, "A fix on Friday night");
  await item("firewall.rules").click();
  await sees(code(), "allow 443");
  await append("allow 8443\n");
  await button(page, "Run").click();
  await sees(dialog, "Not saved: firewall.rules");
  await page.keyboard.press("Enter");
  await item("drift.txt").click();
  await sees(code(), "changed outside");
  await button(page, "Check").click();
  await sees(verdict, "This step is recorded");
}

async function meetsChangesFromTheTerminal() {
  await bash("echo one >notes");
  await edit("/root/notes");
  await type("cd; touch -r notes time; echo two >notes; touch -r time notes");
  await sees(code(), "two");

  await append("mine");
  await type("echo theirs >notes");
  await sees(alerts, "has changed on the machine");
  await code().press("Control+s");
  await sees(alerts, "Not saved.");
  await audit(page, "editor-conflict");
  assert.equal(await bash("cat notes"), "theirs\n");
  await button(page, "Use the machine's").click();
  await sees(code(), "theirs");
  await page.keyboard.press("Control+z");
  await sees(code(), "mine");

  await bash("echo brief >notes");
  await page.keyboard.press("Control+s");
  await sees(alerts, "Not saved.");
  await bash("echo theirs >notes");
  await refocus();
  await alerts.locator(".banner").waitFor({ state: "detached" });

  await bash("echo again >notes");
  await page.keyboard.press("Control+s");
  await button(page, "Save mine over it").click();
  await isSaved();
  assert.equal(await bash("cat notes; rm notes"), "two\nmine");
  await refocus();
  await sees(alerts, "no longer on the machine");
  await picture(page, "editor-gone");
  await save();
  assert.equal(await bash("cat notes"), "two\nmine");
}

async function losesNothingInAnOutage() {
  await page.context().setOffline(true);
  await append(" offline");
  await page.keyboard.press("Control+s");
  await sees(alerts, "Not saved.");
  await picture(page, "editor-offline");
  await page.context().setOffline(false);
  await page.reload();
  await sees(code(), "mine offline");

  // The save arrives and its reply does not, and the learner types on before the page has looked again.
  await page.route(isLook, (route) => route.abort());
  await page.evaluate(() => {
    const real = fetch;
    globalThis.fetch = async (url, options) => {
      const response = await real(url, options);
      if (options?.method !== "PUT") return response;
      globalThis.fetch = real;
      throw new TypeError("the reply was lost");
    };
  });
  await code().press("Control+s");
  await sees(alerts, "Not saved.");
  assert.equal(await bash("cat notes"), "two\nmine offline");
  await append("!");
  await save();
  await page.unroute(isLook);
  assert.equal(await bash("cat notes"), "two\nmine offline!");
}

async function savesOnlyWhatWasAskedFor() {
  const saveTwiceAndTypeOn = async () => {
    const release = await hold("**/editor/file?*version=*");
    await append(" asked");
    await page.keyboard.press("Control+s");
    await page.keyboard.press("Control+s");
    await append(" unasked");
    return () => release("abort");
  };
  await bash("printf old >slow");
  await edit("slow");
  let failFirst = await saveTwiceAndTypeOn();
  const second = page.waitForResponse("**/editor/file?*version=*");
  failFirst();
  await second;
  assert.equal(await bash("cat slow"), "old asked");

  failFirst = await saveTwiceAndTypeOn();
  await tab("slow").press("Delete");
  await button(page, "Discard").click();
  await tab("slow").waitFor({ state: "detached" });
  failFirst();
  await edit("slow");
  assert.equal(await bash("cat slow"), "old asked");
  await tab("notes").click();
}

async function keepsEachBrowserTabsText() {
  await append(" fir");
  const other = await page.context().newPage();
  await other.goto(link);
  await sees(code(other), "fir");
  await append("st");
  await sees(code(other), "first");
  await append(" second", other);
  await page.bringToFront();
  await page.waitForFunction(() => Object.keys(localStorage).filter((key) => key.includes(".draft.")).length === 2);
  await page.reload();
  await sees(code(), /first$/);
  await code().press("Control+s");
  await isSaved();
  await other.bringToFront();
  await other.reload();
  await sees(code(other), "first second");
  await button(other, "Use the machine's").click();
  await other.close();
}

async function keepsLineEndingsAndLetsTheKeyboardGo() {
  const cases = {
    crlf: ["\ufeffa\r\nb", "\ufeffa\r\nbc\r\nd"],
    mixed: ["a\r\nb\rc\n", "a\r\nb\rc\nc\nd"],
  };
  for (const [name, [before, after]] of Object.entries(cases)) {
    await bash(`printf %s '${before}' >${name}`);
    await edit(name);
    await append("c\nd");
    await save();
    assert.equal(await bash(`cat ${name}`), after);
  }
  await picture(page, "editor-mixed");
  await page.keyboard.press("Tab");
  await button(page, "Save").waitFor();
  await page.keyboard.press("Escape");
  await page.keyboard.press("Tab");
  assert.equal(await page.locator(".cm-content:focus").count(), 0);
  await tab("mixed").press("Delete");
  await audit(page, "editor-close");
  await button(page, "Discard").click();
  await tab("mixed").waitFor({ state: "detached" });
}

async function highlightsEachLanguage() {
  const samples = {
    "a.yaml": ["key: true # note", "name", "key"],
    "a.json": ['{"key": 12}', "constant", "12"],
    script: ["#!/bin/bash\nif true; then echo $HOME; fi", "keyword", "then"],
    Dockerfile: ["FROM debian\nRUN true", "keyword", "RUN"],
    "a.py": ['# Greets\ndef greet(name):\n    print("hello", name, 42)', "keyword", "def"],
  };
  const writes = Object.entries(samples).map(([name, [text]]) => `echo '${text}' >${name}`);
  await bash(writes.join("\n"));
  for (const [name, [, kind, word]] of Object.entries(samples)) {
    await edit(name);
    await sees(page.locator(`.token-${kind}`), word);
  }
  await button(page, "Switch to the dark theme").click();
  await audit(page, "editor-python");
  await tab("main.tf").click();
  await page.getByRole("treeitem", { name: "main.tf", selected: true }).waitFor();
  await audit(page, "editor-dark");
}

async function managesFiles() {
  await answer("New folder", "~/work/deep");
  await item("deep").waitFor();
  const choosing = page.waitForEvent("filechooser");
  await button(page, "Upload files").click();
  const buffer = Buffer.from("<script>alert(1)</script>\0\xff", "latin1");
  await (await choosing).setFiles({ name: "page.html", mimeType: "text/html", buffer });
  await item("page.html").click();
  await sees(blank, "page.html is not a text file");
  assert.deepEqual(await downloaded(page, () => button(page, "Download").click()), buffer);

  const dropped = { text: "dropped", file: "page.html" };
  await transfer(item("deep"), "dragover", dropped);
  await picture(page, "editor-drop");
  await transfer(item("deep"), "drop", dropped);
  await button(dialog, "Replace").click();
  await sees(code(), "dropped");

  await append(" and edited");
  await item("page.html").press("ArrowLeft");
  await page.keyboard.press("F2");
  await dialog.getByLabel("Path").fill("/root/notes");
  await page.keyboard.press("Enter");
  await sees(dialog, "exists already");
  await picture(page, "editor-rename");
  await dialog.getByLabel("Path").fill("moved");
  const releaseRename = await hold("**/editor/rename");
  await page.keyboard.press("Enter");
  await page.keyboard.press("Escape");
  await dialog.waitFor({ state: "detached" });
  releaseRename();
  await item("moved").waitFor();
  await save();
  assert.equal(await bash("cat work/moved/page.html"), "dropped and edited");

  await item("work").press("Delete");
  await audit(page, "editor-delete");
  await button(dialog, "Delete").click();
  await item("work").waitFor({ state: "detached" });
  assert.equal(await tab("page.html").count(), 0);
}

async function explainsBadFiles() {
  await bash(String.raw`mkdir bad; cd bad; mkfifo pipe; truncate -s 1G huge; printf 'caf\xe9' >latin; ln -s nowhere gone
    echo odd >$'two\nlines'; touch $'\xff'; mkdir small many; mount -t tmpfs -o size=4k tmpfs small; echo old >small/full
    mount -t tmpfs tmpfs many; cd many; seq 100000 | xargs touch`);
  await openPath("~/bad");
  const said = { pipe: "is a pipe", huge: "too large", latin: "not UTF-8", gone: "does not exist" };
  for (const [name, words] of Object.entries(said)) {
    await item(name).click();
    await sees(blank, words);
  }
  await item("\ufffd").click();
  await sees(notices, "not valid UTF-8");
  await audit(page, "editor-bad-files");
  await item("two␊lines").click();
  await sees(code(), "odd");
  await item("huge").click();
  await button(page, "Download").click();
  await sees(notices, "100 MiB at most");
  await item("many").click();
  await sees(page.getByRole("treeitem"), "Too many to list");
  await picture(page, "editor-many");
  await item("many").click();

  await answer("New file", "/usr/new");
  await sees(dialog, "read-only");
  await page.keyboard.press("Escape");
  await edit("small/full");
  await append("unsaved");
  await page.keyboard.press("Control+s");
  await sees(alerts, "disk is full");
  await picture(page, "editor-full");
  assert.equal(await bash("cat bad/small/full"), "old\n");
}

async function keepsTextThroughAReset() {
  await button(page, "Reset").click();
  await button(page, "Reset the machine").click();
  await sees(alerts, /^This file is no longer on the machine/);
  await picture(page, "editor-reset");
  await button(page, "Save").click();
  await isSaved();
  assert.equal(await bash("cat bad/small/full"), "old\nunsaved");
}

async function saysWhatIsMissing() {
  await page.evaluate(() => {
    Storage.prototype.setItem = () => {
      throw new DOMException("full", "QuotaExceededError");
    };
  });
  await append("!");
  await sees(alerts, "cannot store your unsaved text");
  await save();

  await page.route(isLook, (route) => route.fulfill({ status: 501, json: { reason: "AgentTooOld" } }));
  await refocus();
  await sees(blank, "too old for the editor");
  await audit(page, "editor-old-agent");
  await page.unroute(isLook);
  await page.route("**/codemirror.js*", (route) => route.fulfill({ status: 404 }));
  await page.reload();
  await sees(blank, "built without the editor");
}

async function worksOnATabletInJapanese() {
  const touch = { hasTouch: true, isMobile: true };
  await bash(`cat >main.tf <<'EOF'\n${MAIN_TF}EOF`);
  const tablet = await open(link, { viewport: { width: 820, height: 1180 }, locale: "ja", ...touch });
  await tablet.getByRole("tab", { name: "エディター" }).click();
  await tablet.getByRole("treeitem", { name: "main.tf" }).click();
  await sees(code(tablet), "baseline");
  await append("# 変更", tablet);
  await bash("echo >>main.tf");
  await button(tablet, "保存").click();
  await button(tablet, "マシンの内容を使う").waitFor();
  await audit(tablet, "editor-tablet");
  assert(await tablet.evaluate(() => document.documentElement.scrollWidth <= 820), "the page scrolls sideways");
}

await play(
  buildsTheBaseline,
  opensAPortOnFriday,
  meetsChangesFromTheTerminal,
  losesNothingInAnOutage,
  savesOnlyWhatWasAskedFor,
  keepsEachBrowserTabsText,
  keepsLineEndingsAndLetsTheKeyboardGo,
  highlightsEachLanguage,
  managesFiles,
  // These depend little on the browser, and touch would cost Firefox another start.
  ...(isFirefox ? [] : [explainsBadFiles, keepsTextThroughAReset, saysWhatIsMissing, worksOnATabletInJapanese]),
);
