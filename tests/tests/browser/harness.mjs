// What the browser scripts share: a browser, the cluster's commands, and checks that every page must pass.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { createRequire } from "node:module";
import { join } from "node:path";
import { promisify } from "node:util";
import { browsers, downloaded, newPage } from "./browsers.mjs";

export { downloaded, isFirefox } from "./browsers.mjs";

const require = createRequire(import.meta.url);
const { NAMESPACE, LABYARD_SCREENSHOTS } = process.env;

/** It only ever costs time when a test fails. */
const PATIENCE_MS = 120_000;

const faults = [];

async function run(program, args, input = "") {
  const running = promisify(execFile)(program, ["-n", NAMESPACE, ...args]);
  running.child.stdin.on("error", () => {}).end(input);
  return (await running).stdout;
}

export const labyard = (...args) => run("labyard", ["--yes", ...args]);
export const kubectl = (...args) => run("kubectl", args);
export const apply = (kind, name, spec) =>
  run("kubectl", ["apply", "-f-"], JSON.stringify({ apiVersion: "labyard.dev/v1", kind, metadata: { name }, spec }));
export const linkTo = async (session, ...args) => (await labyard("open", session, ...args)).trim();

export async function classLinks(name, ready) {
  await kubectl("wait", `labclass/${name}`, `--for=jsonpath={.status.ready}=${ready}`, "--timeout=120s");
  return JSON.parse(await labyard("class", "links", name, "-o", "json"));
}

/** A page in a browser profile of its own. An exception or a breach of its policy fails the script. */
export async function open(url, options = {}) {
  const defaults = { viewport: { width: 1280, height: 720 }, locale: "en-US", reducedMotion: "reduce" };
  const page = await newPage({ ...defaults, ...options });
  page.context().setDefaultTimeout(PATIENCE_MS);
  // Firefox reports a WebSocket that cannot connect, or is given up on, as if it were an exception.
  page.on(
    "pageerror",
    ({ stack }) => /^(Firefox can.t establish|The connection to ws:)/.test(stack) || faults.push(stack),
  );
  page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
  page.on("request", (request) => {
    const exposed = `${request.url().split("#")[0]} ${request.headers().referer}`;
    if (exposed.includes("labyard1.")) faults.push(`a token is in ${exposed}`);
  });
  page.on("websocket", (socket) => socket.url().includes("labyard1.") && faults.push(`a token is in ${socket.url()}`));
  await page.goto(url);
  return page;
}

export const button = (page, name) => page.getByRole("button", { name, exact: true });
export const heading = (page, name) => page.getByRole("heading", { name }).first().waitFor();
export const sees = (locator, text) => locator.filter({ hasText: text }).first().waitFor();

/** Gives what types a line in the page's terminal and waits for `output`, which must not occur in the line itself. */
export const typist = (page) => async (line, output) => {
  const screen = page.locator("[role=tabpanel]:visible .xterm-rows");
  await screen.click({ force: true });
  await page.keyboard.type(`${line}\n`);
  if (output) await sees(screen, output);
};

/** The grades, from the instructor's page. */
export async function download(page) {
  return String(await downloaded(page, () => button(page, "Download grades").click()));
}

export async function picture(page, name) {
  if (LABYARD_SCREENSHOTS) await page.screenshot({ path: join(LABYARD_SCREENSHOTS, `${name}.png`) });
}

/** Holds the page against axe's rules for WCAG 2.1 AA, and takes its picture. */
export async function audit(page, name) {
  await picture(page, name);
  await page.evaluate(require("axe-core").source);
  const options = { runOnly: ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa"], preload: false };
  const { violations } = await page.evaluate((options) => globalThis.axe.run(document, options), options);
  for (const { id, nodes } of violations) faults.push(`${name}: ${id} at ${nodes[0].html}\n${nodes[0].failureSummary}`);
}

/** Runs each scene in turn, and says what was on the screen if one fails. */
export async function play(...scenes) {
  try {
    for (const scene of scenes) await scene();
    assert.deepEqual(faults, []);
  } catch (error) {
    const contexts = (await browsers()).flatMap((browser) => browser.contexts());
    for (const page of contexts.flatMap((context) => context.pages())) {
      console.error(`--- ${await page.title()}\n${await page.locator("body").innerText()}`);
    }
    console.error(faults);
    throw error;
  } finally {
    for (const browser of await browsers()) await browser.close();
  }
}
