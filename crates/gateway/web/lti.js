// The pages between a learning platform and a lab: it draws the view that the gateway embedded, and those that follow.

import { $, fill, h, icon, spinner } from "./dom.js";
import { drawPreferences, openFrame } from "./frame.js";
import { isWord, t } from "./language.js";
import { picker } from "./lti-picker.js";
import { keep, take } from "./lti-storage.js";

/**
 * @typedef {import("./lti-storage.js").Storage} Storage
 * @typedef {{view: "login", url: string, secret: string, storage: Storage, framers: string[], again: string}} Login
 * @typedef {{view: "refused", reason: string, detail: string}} Refused
 * @typedef {Login | Refused
 *   | {view: "launch", idToken: string, state: string, storage: Storage}
 *   | {view: "go", url: string}
 *   | {view: "pick", labs: import("./lti-picker.js").Offer[], ticket: string}
 *   | {view: "reply", url: string, jwt: string}
 *   | {view: "registered", name: string, namespace: string}} View
 */

const ANSWER_MS = 90_000;
const isFramed = parent !== window;

/** Draws again when the language is changed. @param {(preferences: Element) => HTMLElement} draw */
function present(draw) {
  const preferences = h("div", { class: "preferences" });
  drawPreferences([], () => present(draw), preferences);
  const main = draw(preferences);
  fill(document.body, main);
  document.title = main.querySelector("h1")?.textContent ?? "Labyard";
  main.querySelector("h1")?.focus({ preventScroll: true });
}

/** @type {(face: import("./dom.js").Icon, word: string, more?: () => import("./dom.js").Child[], values?: Record<string, string>) => void} */
function say(face, word, more = () => [], values = {}) {
  const [title, text] = [word, `${word}Text`];
  if (!isWord(title) || !isWord(text)) return say("alert", "ltiUnavailable");
  const tone = face === "lock" || face === "alert" ? "dead-end" : "dead-end calm";
  present((preferences) => {
    const [emblem, heading] = [h("span", { class: "emblem" }, icon(face)), h("h1", { tabindex: "-1" }, t(title))];
    return h("main", { class: tone }, emblem, heading, h("p", {}, t(text, values)), ...more(), preferences);
  });
}

const detailOf = (/** @type {string} */ detail) => detail && h("p", { class: "detail", lang: "en" }, detail);

const wait = () =>
  fill(document.body, h("main", { class: "dead-end" }, spinner(), h("p", { role: "status" }, t("ltiOpening"))));

/** A site around this frame that may not frame the lab, which a browser would leave as a blank. @param {string[]} framers */
function strangerAround(framers) {
  const referrer = document.referrer ? [new URL(document.referrer).origin] : [];
  const around = isFramed ? [...(location.ancestorOrigins ?? referrer)] : [];
  return around.find((origin) => origin !== "null" && !framers.includes(origin));
}

/** A new window must begin the login anew, and before the platform is asked: Moodle's hint works once. @param {Login} login */
async function begin({ url, secret, storage, framers, again }) {
  const stranger = strangerAround(framers);
  if (!stranger && (await keep(storage, secret))) return location.replace(url);
  if (!isFramed) return say("alert", "ltiNoStorage");
  const click = () => open(again, "_blank", "noopener");
  say("window", "ltiNewWindow", () => [
    h("button", { class: "primary", click }, icon("window"), t("ltiOpenWindow")),
    detailOf(stranger ? `${stranger} is not in the registration's frameOrigins` : ""),
  ]);
}

/** @type {(route: "enter" | "pick", body: object) => Promise<void>} */
async function ask(route, body) {
  wait();
  /** @type {View} */
  const view = await fetch(location.pathname.replace("/launch/", `/${route}/`), {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(ANSWER_MS),
  })
    .then((reply) => (reply.ok ? reply.json() : Promise.reject(reply)))
    .catch(() => ({ view: "refused", reason: "Unavailable", detail: "" }));
  return show(view);
}

/** @type {(view: View) => Promise<void>} */
async function show(view) {
  switch (view.view) {
    case "login":
      return begin(view);
    case "launch":
      return ask("enter", { idToken: view.idToken, state: view.state, secret: await take(view.storage) });
    case "go":
      return location.replace(view.url);
    case "pick":
      return present((preferences) =>
        picker(view.labs, (lab) => ask("pick", { ticket: view.ticket, lab }), preferences),
      );
    case "reply": {
      const form = h(
        "form",
        { method: "post", action: view.url },
        h("input", { type: "hidden", name: "JWT", value: view.jwt }),
      );
      document.body.append(form);
      return form.submit();
    }
    case "registered": {
      const platform = opener ?? (isFramed && parent);
      const click = () => platform.postMessage({ subject: "org.imsglobal.lti.close" }, "*");
      const done = () => [platform && h("button", { class: "primary", click }, t("ltiContinue"))];
      return say("check", "ltiRegistered", done, { name: view.name, namespace: view.namespace });
    }
    case "refused":
      return say(view.reason === "Unavailable" ? "alert" : "lock", `lti${view.reason}`, () => [detailOf(view.detail)]);
  }
}

const first = JSON.parse($("data").textContent ?? "");
openFrame();
wait();
show(first);
