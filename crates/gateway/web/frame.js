// What both pages have around their content: preferences, notices and dead ends.

import { $, fill, h, icon, memory, redraw, spinner } from "./dom.js";
import { choose, isWord, PAGE_LANGUAGES, pageLanguage, primary, t, translatePage, wanted, when } from "./language.js";
import { isThrottled, Refusal, retryAfter, Silence } from "./link.js";

const NOTICE_MS = 6000;
const root = document.documentElement;
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const notices = h("div", { class: "notices", role: "status" });
const announcements = h("div", { class: "spoken", role: "status" });
const placeholder = h("main", { class: "dead-end" }, spinner());

/** Seconds that one press of Extend adds. */
export const EXTENSION = Number(root.dataset.extension);

export function openFrame() {
  const followSystem = () => {
    root.dataset.theme = memory.get("theme") ?? (systemIsDark.matches ? "dark" : "light");
  };
  followSystem();
  systemIsDark.addEventListener("change", followSystem);
  for (const element of document.querySelectorAll("[data-icon]")) {
    element.prepend(icon(/** @type {import("./dom.js").Icon} */ (element.getAttribute("data-icon"))));
  }
  translatePage();
  document.body.append(placeholder, notices, announcements);
}

export function reveal() {
  placeholder.remove();
  $("app").hidden = false;
}

/** Shows something in place of the page until it is revealed. @type {(facts: unknown, draw: () => Node[]) => void} */
export function standIn(facts, draw) {
  $("app").hidden = true;
  if (!placeholder.isConnected) document.body.append(placeholder);
  redraw(placeholder, facts, draw);
}

/** Until the first reply, says why none has come. @param {unknown} error */
export function showUnreachable(error) {
  const word = isThrottled(error) ? "waitingItsTurn" : "unreachable";
  standIn(word, () => [spinner(), h("p", { role: "status" }, t(word))]);
}

/** @type {(offered: string[], onLanguage: () => void, parent?: Element) => void} */
export function drawPreferences(offered, onLanguage, parent = $("preferences")) {
  const tags = [...new Set([...offered, ...PAGE_LANGUAGES.filter((tag) => !offered.map(primary).includes(tag))])];
  const match = (/** @type {string} */ want) =>
    tags.find((tag) => tag === want) ?? tags.find((tag) => primary(tag) === primary(want));
  const current = wanted().map(match).find(Boolean) ?? match(pageLanguage());
  const isDark = root.dataset.theme === "dark";
  const again = () => drawPreferences(offered, onLanguage, parent);
  redraw(parent, [tags, current, isDark], () => {
    const options = tags.map((tag) => h("option", { value: tag, lang: tag, selected: tag === current }, nameOf(tag)));
    const change = () => {
      choose(select.value);
      translatePage();
      again();
      onLanguage();
    };
    const select = h("select", { "aria-label": t("language"), title: t("wordsNote"), "data-key": "language", change });
    select.append(...options);
    const click = () => {
      root.dataset.theme = isDark ? "light" : "dark";
      memory.set("theme", root.dataset.theme);
      again();
    };
    return [select, iconButton(isDark ? "sun" : "moon", t(isDark ? "lightTheme" : "darkTheme"), click, "theme")];
  });
}

/** A language's name in that language. @param {string} tag */
function nameOf(tag) {
  try {
    return new Intl.DisplayNames(tag, { type: "language" }).of(tag) ?? tag;
  } catch {
    return tag;
  }
}

/** @type {(name: import("./dom.js").Icon, label: string, click: () => unknown, key?: string) => HTMLButtonElement} */
export const iconButton = (name, label, click, key) =>
  h("button", { class: "icon", "aria-label": label, title: label, "data-key": key, click }, icon(name));

/** A notice of trouble stays until it is dismissed or replaced. Returns what dismisses it. @param {Node | string} text */
export function notify(text, isTrouble = false) {
  const dismiss = () => notice.remove();
  /** @type {HTMLElement} */
  const notice = h("div", {}, icon(isTrouble ? "alert" : "check"), text, iconButton("cross", t("dismiss"), dismiss));
  fill(notices, notice);
  if (!isTrouble) setTimeout(dismiss, NOTICE_MS);
  return dismiss;
}

/** A modal dialog makes all else inert, so one that gives rise to notices must hold them. @param {Element} parent */
export function hostNotices(parent) {
  fill(notices);
  parent.append(notices);
}

/** Tells a screen reader of a change that others can see. @param {string} text */
export const announce = (text) => fill(announcements, text);

/** @typedef {"throttled" | "resetThrottled" | "restartThrottled"} ThrottledWord */

/** @type {(error: unknown, throttled?: ThrottledWord) => string} */
export function explain(error, throttled = "throttled") {
  if (isThrottled(error)) return t(throttled, when(retryAfter(error)));
  if (error instanceof Silence) return t("noAnswer");
  return error instanceof Refusal ? t("refused", { detail: error.message }) : t("unreachable");
}

/** @type {(error: unknown, throttled?: ThrottledWord) => void} */
export function report(error, throttled) {
  const dismiss = notify(explain(error, throttled), true);
  // Once the wait is over, the notice is no longer true.
  if (isThrottled(error)) setTimeout(dismiss, Math.max(retryAfter(error), NOTICE_MS));
}

/** Replaces the page with why its link opens nothing. @param {string} reason */
export function deadEnd(reason) {
  const [title, text] = [reason, `${reason}Text`];
  if (!isWord(title) || !isWord(text)) return deadEnd("LinkInvalid");
  const preferences = h("div", { class: "preferences" });
  drawPreferences([], () => deadEnd(reason), preferences);
  const emblem = h("span", { class: "emblem" }, icon(reason === "LinkExpired" ? "clock" : "lock"));
  const heading = h("h1", { tabindex: "-1" }, t(title));
  document.title = t(title);
  fill(document.body, h("main", { class: "dead-end" }, emblem, heading, h("p", {}, t(text)), preferences));
  heading.focus();
}

/** A failed check's two sides, from the message that is stored of it. @param {string} message */
export function difference(message) {
  const [, expected, found] = /^expected: (.*?)\nfound: (.*)$/s.exec(message) ?? [null, null, message];
  return { expected, found };
}

/** @param {{expected: string | null, found: string | null}} sides */
export function drawDifference({ expected, found }) {
  /** @type {(word: "expected" | "found", text: string | null) => Node[]} */
  const side = (word, text) => (text === null ? [] : [h("dt", {}, t(word)), h("dd", {}, text)]);
  return h("dl", { class: "difference" }, ...side("expected", expected), ...side("found", found));
}
