// The instructions: the trail of steps, one page of text at a time, and the Check button with its verdict.

import { $, h, icon, memory, redraw, spinner } from "./dom.js";
import { difference, drawDifference, explain } from "./frame.js";
import { t } from "./language.js";
import { call } from "./link.js";
import { prose } from "./prose.js";

/** Pages that are not steps. No step's id can look like these. */
const INTRO = ":intro";
const END = ":end";

export class Lesson {
  /** The latest reply for each step. @type {Map<string, CheckReply>} */
  #replies = new Map();
  /** @type {Set<string>} */
  #checking = new Set();
  /** Steps that had passed already when their latest check began. @type {Set<string>} */
  #rechecked = new Set();
  #page;
  #path;
  #key;
  #paste;

  /**
   * @param {string} path The session's.
   * @param {string} uid
   * @param {LabText} lab
   * @param {Session} session
   * @param {(text: string) => void} paste
   */
  constructor(path, uid, lab, session, paste) {
    this.#path = path;
    this.#key = `page.${uid}`;
    this.#paste = paste;
    this.lab = lab;
    this.session = session;
    this.#page = memory.get(this.#key) ?? "";
    $("back").onclick = () => this.#turn(-1);
    $("next").onclick = () => this.#turn(1);
    $("check").onclick = () => this.check();
  }

  /** @type {(lab: LabText, session: Session) => void} */
  update(lab, session) {
    if (session.machine.resets !== this.session.machine.resets) this.#replies.clear();
    [this.lab, this.session] = [lab, session];
    this.#draw();
  }

  focus() {
    $("text").querySelector("h2")?.focus();
  }

  async check() {
    const id = this.#page;
    if (!this.#step() || this.#obstacle() || this.#checking.has(id)) return;
    this.#checking.add(id);
    if (this.#hasPassed(id)) this.#rechecked.add(id);
    this.#draw();
    try {
      this.#replies.set(id, await (await call(`${this.#path}/steps/${id}/check`, { method: "POST" })).json());
    } catch (error) {
      this.#replies.set(id, { result: "CouldNotCheck", message: explain(error), expected: null, found: null });
    }
    this.#checking.delete(id);
    this.#draw();
  }

  #step() {
    return this.lab.steps.find(({ id }) => id === this.#page);
  }

  /** @param {string} id */
  #progress(id) {
    return this.session.steps.find((step) => step.id === id);
  }

  /** A reply can arrive before the event that tells of the same pass. @param {string} id */
  #hasPassed(id) {
    return this.#progress(id)?.passed || this.#replies.get(id)?.result === "Passed";
  }

  /** The index of the first step that has not passed, or -1. */
  #frontier() {
    return this.lab.steps.findIndex(({ id }) => !this.#hasPassed(id));
  }

  #pages() {
    const ids = this.lab.steps.map(({ id }) => id);
    const isComplete = ids.length > 0 && this.#frontier() < 0;
    return [...(this.lab.intro || ids.length === 0 ? [INTRO] : []), ...ids, ...(isComplete ? [END] : [])];
  }

  /** Why this page's step cannot be checked now, if it cannot. */
  #obstacle() {
    const index = this.lab.steps.findIndex(({ id }) => id === this.#page);
    if (index < 0) return "";
    if (!this.session.ready) return t("needsMachine");
    return !this.#hasPassed(this.#page) && index > this.#frontier()
      ? t("locked", { number: this.#frontier() + 1 })
      : "";
  }

  /** @param {number} by */
  #turn(by) {
    const pages = this.#pages();
    this.#go(pages[pages.indexOf(this.#page) + by]);
  }

  /** @param {string} page */
  #go(page) {
    this.#page = page;
    memory.set(this.#key, page);
    this.#draw();
    $("scroller").scrollTop = 0;
    this.focus();
  }

  #draw() {
    const pages = this.#pages();
    if (!pages.includes(this.#page)) {
      const hasBegun = this.session.steps.some(({ attempts }) => attempts > 0) && this.lab.steps.length > 0;
      this.#page = hasBegun ? (this.lab.steps[this.#frontier()]?.id ?? END) : pages[0];
    }
    const passes = this.lab.steps.map(({ id }) => this.#hasPassed(id));
    const score = { passed: passes.filter(Boolean).length, total: passes.length };
    $("nav").hidden = score.total === 0;
    $("score").textContent = t("score", score);
    redraw($("trail"), [this.lab, this.#page, passes], () => pages.map((page) => this.#stop(page)));
    redraw($("text"), [this.lab, this.#page], () => this.#text());
    const verdict = this.#verdict();
    redraw($("verdict"), [this.#page, verdict], () => [verdict && drawVerdict(verdict)]);
    this.#drawActions(pages);
  }

  /** One button of the trail. @param {string} page */
  #stop(page) {
    const index = this.lab.steps.findIndex(({ id }) => id === page);
    const hasPassed = page === END || this.#hasPassed(page);
    const name = index < 0 ? t(page === END ? "complete" : "intro") : this.#nameOf(index, hasPassed);
    const face = index < 0 ? icon(page === END ? "flag" : "book") : hasPassed ? icon("check") : String(index + 1);
    const attributes = {
      "aria-label": name,
      title: name,
      "aria-current": page === this.#page && "step",
      "data-key": page,
      click: () => this.#go(page),
    };
    const state = hasPassed ? "passed" : index >= 0 && index === this.#frontier() ? "open" : "";
    return h("li", { class: state }, h("button", attributes, face));
  }

  /** @type {(index: number, hasPassed: boolean) => string} */
  #nameOf(index, hasPassed) {
    const name = t("stepNamed", { number: index + 1, title: this.lab.steps[index].title });
    return hasPassed ? `${name} (${t("passed")})` : name;
  }

  #text() {
    const { language, intro, steps, title, note } = this.lab;
    const step = this.#step();
    const markup = (/** @type {string} */ html) => prose(html, language, this.#paste);
    /** @type {(text: string, lang?: string) => Node} */
    const heading = (text, lang) => h("h2", { tabindex: "-1", lang }, text);
    const kicker = (/** @type {string} */ text) => h("p", { class: "kicker" }, text);
    const notes = [note, t("wordsNote")].filter(Boolean);
    const credit = notes.length > 0 && h("p", { class: "credit" }, notes.join(" "));
    if (step) {
      return [
        kicker(t("stepOf", { number: steps.indexOf(step) + 1, total: steps.length })),
        heading(step.title, language),
        markup(step.task),
        step.hint && h("details", { class: "hint" }, h("summary", {}, icon("bulb"), t("hint")), markup(step.hint)),
        credit,
      ];
    }
    if (this.#page === END) {
      const done = steps.map((step) => h("li", { lang: language }, icon("check"), step.title));
      const emblem = h("span", { class: "emblem" }, icon("flag"));
      const words = h("p", {}, t("completeText"));
      return [h("div", { class: "complete" }, emblem, heading(t("complete")), words, h("ol", {}, ...done))];
    }
    if (!intro) return [heading(t("playground")), h("p", {}, t("playgroundText")), credit];
    return [kicker(t("intro")), heading(title, language), markup(intro), credit];
  }

  /** The latest reply, or after a reload what is stored of it. @returns {CheckReply | null} */
  #verdict() {
    const [reply, stored] = [this.#replies.get(this.#page), this.#progress(this.#page)];
    if (this.#checking.has(this.#page)) return null;
    // A pass is stored even if its reply is lost, and may come from another tab.
    const hasPassedSince = stored?.passed && !this.#rechecked.has(this.#page);
    if (reply && (reply.result === "Passed" || !hasPassedSince)) return reply;
    if (stored?.passed) return { result: "Passed", message: "", expected: null, found: null };
    return stored?.message ? { result: "NotYet", message: "", ...difference(stored.message) } : null;
  }

  /** @param {string[]} pages */
  #drawActions(pages) {
    const [index, step] = [pages.indexOf(this.#page), this.#step()];
    const [hasPassed, isChecking] = [this.#hasPassed(this.#page), this.#checking.has(this.#page)];
    const [check, next, obstacle] = [$("check"), $("next"), this.#obstacle()];
    $("back").hidden = index === 0;
    $("blocked").textContent = hasPassed ? "" : obstacle;
    check.hidden = !step;
    check.className = hasPassed ? "" : "primary";
    check.title = t("checkKeys");
    // Not `disabled`, which would take the focus away from whoever has just pressed it.
    check.setAttribute("aria-disabled", String(isChecking || obstacle !== ""));
    redraw(check, [isChecking, hasPassed], () =>
      isChecking ? [spinner(), t("checking")] : [!hasPassed && icon("check"), t(hasPassed ? "checkAgain" : "check")],
    );
    next.hidden = index === pages.length - 1 || (Boolean(step) && !hasPassed);
    const word = !step ? "begin" : pages[index + 1] === END ? "finish" : "next";
    redraw(next, word, () => [t(word), icon("next")]);
  }
}

/** @param {CheckReply} reply */
function drawVerdict(reply) {
  const sides = reply.found !== null && drawDifference(reply);
  /** @type {(mark: import("./dom.js").Icon, title: string, ...rest: import("./dom.js").Child[]) => Node} */
  const card = (mark, title, ...rest) =>
    h("div", { class: "verdict", "data-result": reply.result, tabindex: "0" }, h("h3", {}, icon(mark), title), ...rest);
  switch (reply.result) {
    case "Passed":
      return card("check", t("passed"), h("p", {}, t(sides ? "passedBefore" : "passedText")), sides);
    case "NotYet":
      return card("cross", t("notYet"), sides);
    default:
      return card(
        "alert",
        t("couldNotCheck"),
        h("p", {}, t("couldNotCheckText")),
        h("pre", {}, reply.message.replace(/^could not check: /, "")),
      );
  }
}
