// The two browsers. LABYARD_BROWSER says which one a script runs in.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, join } from "node:path";

const { chromium, firefox } = createRequire(import.meta.url)("playwright-core");
const { PATH, LABYARD_BROWSER = "chromium" } = process.env;
assert(["chromium", "firefox"].includes(LABYARD_BROWSER), "LABYARD_BROWSER must be chromium or firefox");

export const isFirefox = LABYARD_BROWSER === "firefox";

function find(variable, names) {
  const candidates = names.flatMap((name) => PATH.split(delimiter).map((folder) => join(folder, name)));
  const path = process.env[variable] || candidates.find(existsSync);
  assert(path, `install ${names[0]}, or set ${variable} to the browser's path`);
  return path;
}

const launchChromium = () =>
  chromium.launch({
    executablePath: find("CHROMIUM", ["chromium", "chromium-browser", "google-chrome"]),
    args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--no-proxy-server"],
  });

/** The bits of Firefox's settings for pointers. */
const [COARSE, FINE_WITH_HOVER] = [1, 6];

/** The stock Firefox, driven over WebDriver BiDi. That emulates no media features, so they are set at launch. */
const launchFirefox = ({ hasTouch, colorScheme }) =>
  firefox.launch({
    channel: "moz-firefox",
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
  // Playwright sends no touches over BiDi, and would report a tap that never happened.
  const locators = Object.getPrototypeOf(page.locator("body"));
  locators.tap = locators.click;
  return page;
}
