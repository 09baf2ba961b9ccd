// Registering, picking a lab and launching it. The platforms are on another site than the gateway.

import assert from "node:assert/strict";
import { partitionStorage } from "./browsers.mjs";
import { apply, audit, button, heading, isFirefox, open, picture, play, sees } from "./harness.mjs";

partitionStorage();

const { MOODLE, CANVAS, INVITATION } = process.env;
const step = (id, task = "Do it.") => ({ id, title: `Make ${id}`, task, check: "true", points: 2 });
const setup = "mkdir /root/www; echo '<h1>Open for business</h1>' >/root/www/index.html";
const description = "Serve a page, and <b>keep</b> it running.";
await apply("Lab", "shop", {
  title: "Open a shop",
  machines: [{ name: "desk" }, { name: "web", setup }],
  steps: [step("a", "See [the page](port:web:8080/)."), step("b")],
});
const others = ["Containers", "Drift", "Networks", "Permissions", "Processes", "State"];
await Promise.all(others.map((title) => apply("Lab", title.toLowerCase(), { title, description, steps: [step("a")] })));

const attached = (within) => within.locator("[role=tabpanel][data-state=attached]:visible").waitFor();
const toolOf = (page) => page.frame({ name: "tool" });
const withoutStorage = () =>
  Object.defineProperty(window, "localStorage", {
    get() {
      throw new DOMException("refused", "SecurityError");
    },
  });

/** axe runs in the frame, and the picture is of the page. */
const auditTool = (page, name) =>
  audit(
    { screenshot: (options) => page.screenshot(options), evaluate: (...args) => toolOf(page).evaluate(...args) },
    name,
  );

async function course(url, { prepare, ...options } = {}) {
  const page = await open("about:blank", options);
  await prepare?.(page);
  await page.goto(url);
  return [page, page.frameLocator("iframe[name=tool]")];
}

async function popup(page, click) {
  const [window] = await Promise.all([page.context().waitForEvent("page"), click()]);
  return window;
}

async function registers() {
  const [page] = await course(`${MOODLE}/course?sub=tea&window`);
  await page.evaluate((url) => {
    addEventListener("message", ({ data }) => document.body.append(data.subject));
    document.querySelector("iframe").src = url;
  }, INVITATION);
  const tool = page.frameLocator("iframe");
  await heading(tool, "The platform is registered");
  await auditTool(page, "lti-registered");
  await button(tool, "Continue").click();
  await sees(page.locator("body"), "org.imsglobal.lti.close");
  await page.goto(INVITATION);
  await heading(page, "This invitation no longer works");
  await page.close();
}

async function picks() {
  const [page, tool] = await course(`${MOODLE}/course?sub=tea`);
  await sees(tool.locator("[data-lab=drift]"), description);
  await auditTool(page, "lti-picker");
  await tool.getByLabel("Language").selectOption("ja");
  await tool.getByRole("searchbox").fill("SHOP");
  assert.equal(await tool.locator("[data-lab]:visible").count(), 1);
  await picture(page, "lti-picker-ja");
  await tool.locator("[data-lab=shop]").click();
  await heading(tool, "Added activity 0");
  await page.close();
}

async function learnsInAFrame() {
  const [page, tool] = await course(`${MOODLE}/course?sub=ada&activity=0`);
  await attached(tool);
  // Firefox partitions a third party's cookies, where Chromium blocks them.
  const cookie = await toolOf(page).evaluate(() => {
    // biome-ignore lint/suspicious/noDocumentCookie: it shows that the browser blocks them
    document.cookie = "third=party; SameSite=None; Secure";
    return document.cookie;
  });
  assert(isFirefox || cookie === "", cookie);
  await tool.getByRole("tab", { name: "web", exact: true }).click();
  await attached(tool);
  await tool.locator("[role=tabpanel]:visible .xterm-rows").click({ force: true });
  await page.keyboard.type("python3 -m http.server -d /root/www 8080\n");
  await tool.getByText("the page").click();
  await heading(tool.frameLocator("#panel-port-web-8080 iframe"), "Open for business");
  await button(tool, "Check").click();
  await sees(tool.locator("#verdict"), "This step is recorded");
  await picture(page, "lti-learner-framed");
  await page.close();
}

async function learnsInAWindow() {
  const [page] = await course(`${MOODLE}/course?sub=ada&activity=0&window`);
  const window = await popup(page, () => button(page, "Open").click());
  await attached(window);
  await heading(window, "Make b");
  await picture(window, "lti-learner-window");
  await page.context().close();
}

async function getsByWithoutStorage() {
  const prepare = (page) => page.addInitScript(withoutStorage);
  const [canvas, kept] = await course(`${CANVAS}/course?sub=tea&activity=0`, { prepare });
  await button(kept, "Try the lab").waitFor();
  await canvas.close();

  const [page, tool] = await course(`${MOODLE}/course?sub=ada&activity=0`, { prepare });
  await heading(tool, "This lab opens in a new window");
  await auditTool(page, "lti-new-window");
  await attached(await popup(page, () => button(tool, "Open in a new window").click()));
  await page.context().close();
}

async function anUnknownSiteGetsAWindow() {
  const [page, tool] = await course(`${MOODLE.replace("127.0.0.1", "localhost")}/course?sub=ada&activity=0`);
  await sees(tool.locator(".detail"), /localhost:\d+ is not in the registration's frameOrigins/);
  await page.close();
}

async function teaches() {
  const [page, tool] = await course(`${MOODLE}/course?sub=tea&activity=0`);
  await sees(tool.getByRole("row", { name: "Ada <img src=x onerror=alert(1)>" }), /2\/4.*Received/s);
  await tool.getByRole("row", { name: "山田 太郎" }).waitFor();
  const trial = await popup(page, () => button(tool, "Try the lab").click());
  await attached(trial);
  await auditTool(page, "lti-teacher");
  await page.context().close();
}

async function anotherBrowserGetsNothing() {
  let answer;
  const hold = (route) => {
    answer = route.request().url();
    return route.fulfill({ body: "held" });
  };
  const prepare = (page) => page.route(`${MOODLE}/auth?*`, hold);
  const [page, tool] = await course(`${MOODLE}/course?sub=bob&activity=0`, { prepare });
  await sees(tool.locator("body"), "held");
  await page.close();
  const other = await open(answer, { colorScheme: "dark", viewport: { width: 390, height: 700 } });
  await heading(other, "This launch does not belong to this browser");
  await audit(other, "lti-other-browser");
  await other.goto(other.url().replace("/launch/", "/login/"));
  await heading(other, "This launch could not be verified");
  await audit(other, "lti-invalid");
}

await play(
  registers,
  picks,
  learnsInAFrame,
  learnsInAWindow,
  getsByWithoutStorage,
  anUnknownSiteGetsAWindow,
  teaches,
  anotherBrowserGetsNothing,
);
