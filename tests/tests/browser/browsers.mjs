// The two browsers. LABYARD_BROWSER says which one a script runs in.

import assert from "node:assert/strict";
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";

const { chromium, firefox } = createRequire(import.meta.url)("playwright-core");
const { PATH, LABYARD_BROWSER = "chromium" } = process.env;
assert(["chromium", "firefox"].includes(LABYARD_BROWSER), "LABYARD_BROWSER must be chromium or firefox");

export const isFirefox = LABYARD_BROWSER === "firefox";

const downloadsPath = mkdtempSync(join(tmpdir(), "labyard-downloads-"));
process.on("exit", () => rmSync(downloadsPath, { recursive: true, force: true }));

function find(variable, names) {
  const candidates = names.flatMap((name) => PATH.split(delimiter).map((folder) => join(folder, name)));
  const path = process.env[variable] || candidates.find(existsSync);
  assert(path, `install ${names[0]}, or set ${variable} to the browser's path`);
  return path;
}

const chromiumArgs = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--no-proxy-server"];

/**
 * Gives another site's frame storage of its own, as a stock Chromium does while it blocks that frame's cookies.
 * Playwright turns that off in a list of features, which a later list replaces. Call it before the first page.
 */
export const partitionStorage = () =>
  chromiumArgs.push("--disable-features=HttpsUpgrades,MediaRouter,OptimizationHints,PaintHolding,Translate");

const launchChromium = () =>
  chromium.launch({
    executablePath: find("CHROMIUM", ["chromium", "chromium-browser", "google-chrome"]),
    args: chromiumArgs,
  });

/** The bits of Firefox's settings for pointers. */
const [COARSE, FINE_WITH_HOVER] = [1, 6];

/** The stock Firefox, driven over WebDriver BiDi. That emulates no media features, so they are set at launch. */
const launchFirefox = ({ hasTouch, colorScheme }) =>
  firefox.launch({
    channel: "moz-firefox",
    downloadsPath,
    executablePath: find("FIREFOX", ["firefox-esr", "firefox"]),
    firefoxUserPrefs: {
      // Only loopback has names then, so nothing in the background finds a host to call.
      "network.dns.disabled": true,
      "network.proxy.type": 0,
      "network.trr.mode": 5,
      "network.captive-portal-service.enabled": false,
      "dom.push.connection.enabled": false,
      // Stands in for the clipboard's permissions, which Firefox does not have.
      "dom.events.testing.asyncClipboard": true,
      // Each spare process costs a second of start-up.
      "dom.ipc.processPrelaunch.enabled": false,
      "ui.prefersReducedMotion": 1,
      "ui.primaryPointerCapabilities": hasTouch ? COARSE : FINE_WITH_HOVER,
      "ui.allPointerCapabilities": hasTouch ? COARSE : FINE_WITH_HOVER,
      "layout.css.prefers-color-scheme.content-override": colorScheme === "dark" ? 0 : 1,
    },
  });

/** One Chromium, or a Firefox for each set of media features. */
const launched = new Map();

export const browsers = () => Promise.all(launched.values());

/** A page in a profile of its own. It takes Playwright's options for a context. */
export async function newPage(options) {
  const key = isFirefox ? `${Boolean(options.hasTouch)} ${options.colorScheme === "dark"}` : "";
  if (!launched.has(key)) launched.set(key, isFirefox ? launchFirefox(options) : launchChromium());
  const browser = await launched.get(key);
  if (!isFirefox) return (await browser.newContext(options)).newPage();

  const context = await browser.newContext({ ...options, permissions: undefined, isMobile: undefined });
  const page = await context.newPage();
  if (!isAdapted) adaptInput(page);
  return page;
}

let isAdapted = false;

/** Makes up for what BiDi lacks, for every page. */
function adaptInput(page) {
  isAdapted = true;
  const locators = Object.getPrototypeOf(page.locator("body"));
  // Only the window in front has the focus, where Chromium pretends that all have.
  for (const name of ["click", "dblclick", "check", "fill", "focus", "press"]) {
    const act = locators[name];
    locators[name] = async function (...args) {
      await this.page().bringToFront();
      return act.apply(this, args);
    };
  }
  // Playwright sends no touches, and would report a tap that never happened.
  locators.tap = locators.click;
}

/** The bytes, which must be some, of the file that `act` has the browser save. */
export async function downloaded(page, act) {
  if (!isFirefox) {
    const [file] = await Promise.all([page.waitForEvent("download"), act()]);
    return readFileSync(await file.path());
  }
  // Playwright does not hear of a blob that Firefox saves. Until it is whole, the file is empty or named .part.
  const before = readdirSync(downloadsPath);
  await act();
  for (let tries = 0; tries < 1200; tries++) {
    const name = readdirSync(downloadsPath).find((name) => !before.includes(name) && !name.endsWith(".part"));
    const bytes = name && readFileSync(join(downloadsPath, name));
    if (bytes?.length) return bytes;
    await page.waitForTimeout(100);
  }
  assert.fail("nothing was downloaded");
}
