// The workbench on a real agent: its panes, and the terminal's links, search, keys and other viewers.

import assert from "node:assert/strict";
import { apply, audit, button, classLinks, open, picture, play, sees, typist } from "./harness.mjs";

const TABLET = { viewport: { width: 820, height: 1180 }, hasTouch: true, isMobile: true };
const task = "Write a page, and serve it. A tablet must leave enough of this text to work from. ".repeat(12);
const check = 'fail "a page at /root/index.html" "no such file"';

await apply("Lab", "site", { title: "A web site", steps: [{ id: "page", title: "Write a page", task, check }] });
await apply("LabClass", "web", { lab: "site", members: [{ user: "ada" }] });
const links = await classLinks("web", 1);
const page = await open(links.members[0].link.url);
const screen = page.locator("[role=tabpanel]:visible .xterm-rows");
const field = page.getByRole("textbox", { name: "Terminal 1" });
const tab = (name, within = page) => within.getByRole("tab", { name });
const layoutIs = (layout, within = page) => within.locator(`#bench[data-layout=${layout}]`).waitFor();
const type = typist(page);

let sizesAsked = 0;

/** Waits until the page draws as many rows as the shell has, and gives that count. */
async function rowsAgree(within = page) {
  const rows = within.locator(".xterm-rows > div");
  for (let attempt = 0; ; attempt++) {
    const answer = new RegExp(`size-${++sizesAsked}-(\\d+) `);
    await typist(within)(`clear; echo size-${sizesAsked}-$(stty size)`, answer);
    const [, count] = answer.exec((await rows.allInnerTexts()).join("\n"));
    if (Number(count) === (await rows.count())) return Number(count);
    assert(attempt < 20, "the page and the shell disagree about the size");
  }
}

async function sharesThePaneWithAView() {
  await page.locator("[data-state=attached]").waitFor();
  const whole = await rowsAgree();
  await tab("Editor").click();
  await layoutIs("split");
  const half = await rowsAgree();
  assert(half >= 10 && half < whole / 2, `${half} of ${whole} rows are left`);
  await audit(page, "panes-split");

  for (const pane of [".lesson", "#views", "#screens"]) {
    await page.keyboard.press("F6");
    await page.locator(`${pane} :focus`).waitFor({ state: "attached" });
  }
  await page.getByRole("separator", { name: "Height of the upper pane" }).press("ArrowUp");
  await screen.locator("> div").nth(half).waitFor();

  await button(page, "Maximise this pane").click();
  await page.reload();
  await layoutIs("view");
  assert(await screen.isHidden());
  await audit(page, "panes-view");
  await tab("Terminal 1").click();
  assert.equal(await rowsAgree(), whole);
  await tab("Editor").click();
  await layoutIs("view");
  await button(page, "Show both panes").click();
  await button(page, "Maximise the terminal").click();
  await layoutIs("terminal");

  await button(page, "New terminal").click();
  await tab("Terminal 2").press("ArrowLeft");
  await page.keyboard.press("ArrowRight");
  await page.keyboard.press("Delete");
  await tab("Terminal 2").waitFor({ state: "detached" });
}

async function opensOnlyWebLinks() {
  await page.evaluate(() => {
    globalThis.opened = [];
    globalThis.open = (...args) => globalThis.opened.push(args);
  });
  const link = (uri, text) => `\\e]8;;${uri}\\a${text}\\e]8;;\\a\\n`;
  const lines = `${link("javascript:alert(1)", "script")}${link("https://b.example/", "named")}https://a.example/x?y\\n`;
  await type(`clear; printf '${lines}http://localhost:8123/docs\\n'; echo shown-$?`, "shown-0");
  const click = async (row, address) => {
    const { x, y, height } = await screen.locator("> div").nth(row).boundingBox();
    await page.mouse.move(x + 20, y + height / 2, { steps: 2 });
    if (address) await page.locator(`.shell-screen[title="${address}"]`).waitFor();
    await page.mouse.click(x + 20, y + height / 2);
  };
  await click(0);
  await click(1, "https://b.example/");
  await click(2, "https://a.example/x?y");
  await click(3, "http://localhost:8123/docs");
  await tab("8123").locator(".close").click();
  await layoutIs("terminal");
  assert.deepEqual(await page.evaluate(() => globalThis.opened), [
    ["https://b.example/", "_blank", "noopener,noreferrer"],
    ["https://a.example/x?y", "_blank", "noopener,noreferrer"],
  ]);
}

async function linesUpWideCharacters() {
  await type(
    String.raw`clear; printf 'abcd\e[1m|\e[m\n\xe8\xaa\x9e\xf0\x9f\x9a\x80\e[1m|\e[m\n'; echo wide-$?`,
    "wide-0",
  );
  const [narrow, wide] = await Promise.all([0, 1].map((row) => screen.getByText("|").nth(row).boundingBox()));
  assert(Math.abs(narrow.x - wide.x) < 2, `the bars are at ${narrow.x} and ${wide.x}`);
}

async function searchesTheOutput() {
  await type("clear; seq -f 'line %g.' 300", "line 300.");
  await page.keyboard.press("Control+Shift+F");
  const search = page.getByRole("search");
  await page.keyboard.type("line 2");
  await sees(search, "111 of 111");
  await page.keyboard.press("Enter");
  await sees(search, "110 of 111");
  await audit(page, "find");
  await page.keyboard.type("7.");
  await sees(screen, "line 27.");
  await page.keyboard.type("x");
  await sees(search, "No matches");
  await page.keyboard.press("Escape");
  await page.keyboard.type("echo back-$?\n");
  await sees(screen, "back-0");
}

async function interruptsWithAnInputMethodOn() {
  await type("clear; bash -c 'echo busy-$?; exec cat'", "busy-0");
  await field.dispatchEvent("keydown", { key: "Process", code: "KeyC", keyCode: 229, ctrlKey: true });
  await sees(screen, "^C");
  await type("echo status-$?", "status-130");
}

async function asksBeforeControlWClosesTheTab() {
  const asks = () => page.evaluate(() => !dispatchEvent(new Event("beforeunload", { cancelable: true })));
  assert(!(await asks()), "a plain reload is questioned");
  await page.keyboard.down("Control");
  assert(await asks());
  await page.keyboard.up("Control");
  await sees(page.locator(".notices"), "Ctrl+Alt+W");
  await page.keyboard.type("echo kept-$? mistake");
  await page.keyboard.press("Control+Alt+w");
  await type("end", /kept-\d+ end/);
  await button(page.locator(".notices"), "Dismiss").click();
}

async function aReloadKeepsAFullScreenProgram() {
  // More than the scrollback holds comes after the modes are set.
  await type(
    String.raw`clear; printf '\e[?1049h\e[?1h'; seq 60000; read -rsn3 key; printf '\e[?1049l\e[?1l'; echo "key-$key" | cat -v`,
  );
  await sees(screen, /59999\s*60000/);
  await page.reload();
  await sees(screen, /59999\s*60000/);
  await screen.click({ force: true });
  await page.keyboard.press("ArrowUp");
  await sees(screen, "key-^[OA");
  assert.doesNotMatch(await screen.innerText(), /59999/);
}

async function showsAnInstructor() {
  const instructor = await open(links.instructor.url);
  const session = await page.evaluate(async () => {
    const { call, classPath } = await import("/assets/link.js");
    return (await (await call(`${classPath}/member`)).json()).session.name;
  });
  const enter = (query) =>
    instructor.evaluate(async (path) => {
      globalThis.helper?.close();
      globalThis.helper = (await import("/assets/link.js")).socket(path);
    }, `sessions/${session}/assist?id=main${query}`);
  const sign = page.locator("#helpers[role=status]");
  await enter("&watch=true");
  await sees(sign, "is watching Terminal 1");
  await audit(page, "instructor-watching");
  await enter("");
  await page.reload();
  await sees(sign, "has joined Terminal 1");
  await audit(page, "instructor-joined");
  await instructor.close();
  await sign.filter({ hasNotText: "Terminal" }).waitFor({ state: "attached" });
}

async function onATablet() {
  const own = await rowsAgree();
  const tablet = await open(page.url(), TABLET);
  await tablet.locator("[data-state=attached]").waitFor();
  const rows = await rowsAgree(tablet);
  assert.notEqual(rows, own);
  await page.waitForFunction((rows) => document.querySelector(".xterm-rows").children.length === rows, rows);
  assert.equal(await rowsAgree(), own);
  // The other viewer's screen is taller than this pane, so it is drawn smaller.
  await tablet.waitForFunction((rows) => {
    const [screen, pane] = [".xterm-rows", ".shell"].map((selector) => document.querySelector(selector));
    return screen.children.length === rows && screen.offsetHeight <= pane.offsetHeight;
  }, own);
  await picture(tablet, "tablet-second-viewer");

  await button(tablet, "Check").tap();
  await sees(tablet.locator("#verdict"), "Not yet");
  await tab("Editor", tablet).tap();
  await rowsAgree(tablet);
  await audit(tablet, "tablet-split");
  // What a keyboard leaves, upright and on its side.
  for (const viewport of [
    { width: 820, height: 620 },
    { width: 1180, height: 340 },
  ]) {
    await tablet.setViewportSize(viewport);
    await layoutIs("terminal", tablet);
    const { height } = await tablet.locator("#scroller").boundingBox();
    assert(height >= 120, `${height} pixels of the task are left`);
    assert((await rowsAgree(tablet)) >= 8);
    await picture(tablet, `tablet-keyboard-${viewport.width}`);
  }
  await tablet.setViewportSize(TABLET.viewport);
  await layoutIs("split", tablet);
}

await play(
  sharesThePaneWithAView,
  opensOnlyWebLinks,
  linesUpWideCharacters,
  searchesTheOutput,
  interruptsWithAnInputMethodOn,
  asksBeforeControlWClosesTheTab,
  aReloadKeepsAFullScreenProgram,
  showsAnInstructor,
  onATablet,
);
