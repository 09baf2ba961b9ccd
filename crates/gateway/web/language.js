// Which language the reader wants, and the pages' own words in it.

import { memory } from "./dom.js";
import { en } from "./words-en.js";
import { ja } from "./words-ja.js";

/** @typedef {keyof typeof en} Word */

/** @type {Record<string, Record<Word, string>>} */
const WORDS = { en, ja };
export const PAGE_LANGUAGES = Object.keys(WORDS);

let choice = memory.get("language");

/** Language tags, the best first. */
export const wanted = () => [...(choice ? [choice] : []), ...navigator.languages];

/** @param {string} tag */
export const primary = (tag) => tag.split("-")[0].toLowerCase();

export const pageLanguage = () =>
  wanted()
    .map(primary)
    .find((tag) => PAGE_LANGUAGES.includes(tag)) ?? "en";

/** @param {string} tag */
export function choose(tag) {
  choice = tag;
  memory.set("language", tag);
}

/** @type {(text: string) => text is Word} */
export const isWord = (text) => Object.hasOwn(en, text);

/** @type {(word: Word, values?: Record<string, string | number>) => string} */
export const t = (word, values = {}) =>
  WORDS[pageLanguage()][word].replace(/\{(\w+)\}/g, (_, name) => String(values[name]));

/** A length of time, to the minute unless it is under one. @param {number} seconds */
export function span(seconds) {
  if (seconds < 60) return t("seconds", { s: Math.max(0, Math.floor(seconds)) });
  const minutes = Math.floor(seconds / 60);
  const [h, m] = [Math.floor(minutes / 60), minutes % 60];
  return t(h === 0 ? "minutes" : m === 0 ? "hours" : "hoursMinutes", { h, m });
}

/** How long a wait is, rounded up, and when it ends by the reader's own clock. @param {number} milliseconds */
export function when(milliseconds) {
  const seconds = Math.ceil(milliseconds / 1000);
  const time = new Date(Date.now() + milliseconds + 999).toLocaleTimeString(pageLanguage());
  return { wait: span(seconds < 60 ? seconds : 60 * Math.ceil(seconds / 60)), time };
}

/** A moment in the reader's time zone. @type {(time: string, timeStyle?: "short" | "medium") => string} */
export const moment = (time, timeStyle = "short") =>
  new Date(time).toLocaleString(pageLanguage(), { dateStyle: "medium", timeStyle });

/** Puts the page's fixed text into the current language. */
export function translatePage() {
  document.documentElement.lang = pageLanguage();
  for (const element of document.querySelectorAll("[data-text], [data-label]")) {
    const [text, label] = ["data-text", "data-label"].map((name) => element.getAttribute(name) ?? "");
    if (isWord(text)) element.textContent = t(text);
    if (!isWord(label)) continue;
    element.setAttribute("aria-label", t(label));
    if (element instanceof HTMLButtonElement) element.title = t(label);
    if (element instanceof HTMLInputElement) element.placeholder = t(label);
  }
}
