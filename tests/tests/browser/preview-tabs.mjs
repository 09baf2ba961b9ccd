// A learner starts web servers, and sees them in the page's tabs, on a real agent.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import {
  apply,
  audit,
  button,
  heading,
  isFirefox,
  kubectl,
  labyard,
  linkTo,
  open,
  play,
  sees,
  typist,
} from "./harness.mjs";

const app = await readFile(new URL("preview-app.py", import.meta.url), "utf8");
await apply("Lab", "shop", {
  title: "Open a shop",
  setup: `cat >/root/app.py <<'END'\n${app}END`,
  ports: [{ port: 8080, title: "The <b>shop</b>" }],
  steps: [{ id: "serve", title: "Serve it", task: "See [the cart](port:8080/cart?id=1), or [all ports](port:)." }],
  translations: [{ language: "ja", ports: [{ port: 8080, title: "お店" }] }],
});
await apply("LabSession", "shopper", { lab: "shop" });
await kubectl("wait", "labsession/shopper", "--for=condition=Ready", "--timeout=120s");
const link = await linkTo("shopper");
const page = await open(link);
const type = typist(page);
const tab = (name, within = page) => within.getByRole("tab", { name });
const shop = tab("The <b>shop</b>");
const pathBar = page.getByRole("textbox", { name: "Path" });
const frame = (port, within = page) => within.frameLocator(`#panel-port-${port} iframe`);
const isTyping = () => page.evaluate(() => Boolean(document.activeElement.closest("#screens")));
const serve = (port) => labyard("exec", "shopper", "--", "bash", "-c", `python3 app.py ${port} & echo $! >${port}.pid`);
const stop = (port) => labyard("exec", "shopper", "--", "bash", "-c", `kill $(<${port}.pid)`);

async function waitsForItsPort() {
  await page.locator("[data-state=attached]").waitFor();
  await shop.click();
  await heading(page, "Nothing is listening on port 8080");
  await audit(page, "preview-waiting");
  await type("python3 app.py 8080 & echo $! >8080.pid");
  await heading(frame(8080), "8080 serves /");
  await sees(frame(8080).locator("#heard"), "HELLO");
  // The app has focused its own field by now.
  await page.locator("#screens textarea:focus").waitFor({ state: "attached" });
  await page.keyboard.type("echo still-$((6 * 7))\n");
  await sees(page.locator("#screens"), "still-42");
  await frame(8080).getByLabel("Search").click();
  // Firefox's driver focuses a frame of another site, but no field in it.
  if (!isFirefox) await frame(8080).locator("input:focus").waitFor();
  await audit(page, "preview");
  const sandbox = await page.locator("iframe").getAttribute("sandbox");
  assert(sandbox.includes("allow-scripts") && !sandbox.includes("top-navigation"), sandbox);
}

async function followsLinksAndPaths() {
  await page.getByRole("link", { name: "the cart" }).press("Enter");
  await heading(frame(8080), "8080 serves /cart?id=1");
  await pathBar.fill("https://example.com/");
  await pathBar.press("Enter");
  assert.match(await pathBar.evaluate((input) => input.validationMessage), /only your machine's pages/);
  await pathBar.fill("till");
  await pathBar.press("Enter");
  await heading(frame(8080), "8080 serves /till");
  await frame(8080)
    .locator("h1")
    .evaluate((title) => title.replaceChildren("Stale"));
  await button(page, "Reload the preview").click();
  await heading(frame(8080), "8080 serves /till");
}

async function opensAWindow() {
  const opened = async (click) => {
    const [popup] = await Promise.all([page.context().waitForEvent("page"), click()]);
    await heading(popup, "8080 serves /till");
    assert.equal(await popup.evaluate(() => window.opener), null);
    await popup.close();
  };
  await opened(() => button(page, "Open in a new window").click());
  // As after a reply so slow that the click no longer counts.
  await page.evaluate(() => Object.defineProperty(navigator, "userActivation", { value: { isActive: false } }));
  await button(page, "Open in a new window").click();
  await opened(() => page.getByRole("link", { name: "Open the preview's window" }).click());
}

async function offersNewPorts() {
  await type("python3 app.py 3000 & echo $! >3000.pid");
  await page.locator("#tab-port-3000.marked").waitFor();
  assert(await isTyping());
  assert.equal(await shop.getAttribute("aria-selected"), "true");
  await audit(page, "preview-offered");
  await stop(3000);
  await tab("Port 3000").waitFor({ state: "detached" });

  await serve(3000);
  await tab("Port 3000").click();
  await heading(frame(3000), "3000 serves /");
  assert.equal(await page.locator("#tab-port-3000.marked").count(), 0);
  await tab("Port 3000").press("Delete");
  await serve(3001);
  await tab("Port 3001").waitFor();
  assert.equal(await tab("Port 3000").count(), 0, "a closed tab came back while its port listened");
}

async function takesAnyPort() {
  const dialog = page.getByRole("alertdialog");
  await page.getByRole("link", { name: "all ports" }).click();
  await audit(page, "preview-chooser");
  await button(dialog, "3000").click();
  await heading(frame(3000), "3000 serves /");

  await button(page, "Preview a port").click();
  await dialog.getByLabel("Port").fill("70000");
  await page.keyboard.press("Enter");
  await dialog.getByLabel("Port").fill("９０００");
  await page.keyboard.press("Enter");
  await heading(page, "Nothing is listening on port 9000");
  await button(page, "Try anyway").click();
  await heading(frame(9000), "Nothing is listening on port 9000");

  await type("clear; echo http://localhost:$((3000 + 1))/from/terminal", "3001/from");
  const { x, y, height } = await page.locator("#screens .xterm-rows > div", { hasText: "3001/from" }).boundingBox();
  await page.mouse.move(x + 40, y + height / 2, { steps: 3 });
  await page.locator("#screens .xterm-cursor-pointer").waitFor();
  await page.mouse.click(x + 40, y + height / 2);
  await heading(frame(3001), "3001 serves /from/terminal");
}

async function outlivesAReloadAndAReset() {
  await page.reload();
  await heading(frame(3001), "3001 serves /from/terminal");
  await tab("Port 9000").waitFor();
  await labyard("reset", "shopper", "--wait");
  await heading(page, "Nothing is listening on port 3001");
  await serve(3001);
  await heading(frame(3001), "3001 serves /from/terminal");
  await sees(frame(3001).locator("#heard"), "HELLO");
}

/** As on a page that was hidden during a reset, whose terminal is back before its event stream. */
async function keepsPortsThatCameBeforeTheReset() {
  const tabs = await page.evaluate(async () => {
    const { Previews } = await import("/assets/previews.js");
    const [listeners, ids] = [{}, new Set()];
    const previews = new Previews({
      tools: document.createElement("div"),
      on: (name, listener) => Object.assign(listeners, { [name]: listener }),
      add: ({ id }) => ids.add(id),
      remove: (id) => ids.delete(id),
      draw() {},
    });
    previews.use("sessions/shopper", "hidden");
    previews.setMachines([{ id: "", label: "", ready: true }]);
    listeners.ports({ machine: "", ports: [80] });
    previews.setLab({ ports: [] }, 1);
    previews.setMachines([{ id: "", label: "", ready: true }]);
    previews.draw();
    return [...ids];
  });
  assert.deepEqual(tabs, ["port-80"]);
}

async function explainsALinkToAnotherSite() {
  // The browser reports the refusal, which is meant here.
  for (const event of ["pageerror", "console"]) page.removeAllListeners(event);
  await frame(3001)
    .locator("h1")
    .evaluate(() => void setTimeout(() => location.assign("http://localhost:3001/")));
  await heading(page, "That address is outside the preview");
  await audit(page, "preview-outside");
  await button(page, "Reload the preview").last().click();
  await heading(frame(3001), "3001 serves /from/terminal");
}

async function explainsBasicModeAndFailures() {
  await serve(8080);
  const options = { viewport: { width: 820, height: 1180 }, hasTouch: true, locale: "ja", colorScheme: "dark" };
  const tablet = await open(link, options);
  await tablet.route("**/ports/8080/preview", (route) => route.abort(), { times: 1 });
  await tablet.locator("#tab-port-8080.marked, #tab-port-3001").first().waitFor();
  await tab("お店", tablet).tap();
  await heading(tablet, "プレビューを開けませんでした");
  await audit(tablet, "preview-failed-tablet");
  // Only the mark is under test here, so the gateway's own ticket is relabelled.
  const ticket = await page.evaluate(async () => {
    const { post } = await import("/assets/link.js");
    return post("sessions/shopper/ports/8080/preview", {});
  });
  await tablet.route("**/ports/8080/preview", (route) => route.fulfill({ json: { ...ticket, mode: "basic" } }));
  await button(tablet, "プレビューを再読み込み").last().tap();
  await heading(frame(8080, tablet), "8080 serves /");
  await button(tablet, "簡易モード").tap();
  await sees(tablet.locator(".preview .banner:visible"), "プレビュー用のドメインがない");
  await audit(tablet, "preview-basic-tablet");
}

await play(
  waitsForItsPort,
  followsLinksAndPaths,
  opensAWindow,
  offersNewPorts,
  takesAnyPort,
  outlivesAReloadAndAReset,
  explainsALinkToAnotherSite,
  keepsPortsThatCameBeforeTheReset,
  explainsBasicModeAndFailures,
);
