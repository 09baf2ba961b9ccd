// The instructions: the trail of steps, one page of text at a time, and the Check button with its verdict.

import { drawFinish, drawIntro, drawStep, endingOf, sessionScore } from "./article.js";
import { $, h, icon, memory, redraw, spinner } from "./dom.js";
import { difference, explain } from "./frame.js";
import { t, wanted } from "./language.js";
import { post, Refusal } from "./link.js";
import { tFor } from "./machine-list.js";
import { describeScore } from "./points.js";
import { Progress } from "./progress.js";
import { describeTries, drawQuiz } from "./quiz.js";
import { Setups } from "./setups.js";
import { drawLostWork, drawPreparation, drawVerdict } from "./verdict.js";

/** Pages that are not steps. No step's id can look like these. */
const INTRO = ":intro";
const END = ":end";
const NO_DETAIL = { message: "", expected: null, found: null };

export class Lesson {
  /** The latest reply for each step, with the choices that a quiz was given. @type {Map<string, Verdict & {choices?: number[]}>} */
  #replies = new Map();
  /** @type {Set<string>} */
  #checking = new Set();
  /** Steps that had passed already when their latest check began. @type {Set<string>} */
  #rechecked = new Set();
  /** What is ticked in each quiz. @type {Map<string, number[]>} */
  #chosen = new Map();
  #setups = new Setups(() => this.#draw());
  #page = "";
  /** The page whose text is on the screen. */
  #drawn = "";
  #key = "";
  #shell;
  #progress;

  /** @param {LabText} lab @param {Session} session @param {CodeActions} shell */
  constructor(lab, session, shell) {
    this.#shell = shell;
    this.lab = lab;
    this.session = session;
    this.#progress = new Progress(lab.steps, session, this.#replies);
    $("back").onclick = () => this.#turn(-1);
    $("next").onclick = () => this.#turn(1);
    // The second half of a double click on Continue would land on the next step's Check.
    $("check").onclick = ({ detail }) => detail < 2 && this.check();
  }

  /** `key` is what the browser remembers the session under. @type {(lab: LabText, session: Session, key: string) => void} */
  update(lab, session, key) {
    if (this.#key !== `page.${key}`) {
      this.#key = `page.${key}`;
      // A readmitted member stays on the page that they are reading.
      this.#page = memory.get(this.#key) ?? this.#page;
      this.#replies.clear();
      this.#rechecked.clear();
      this.#recallFailedRechecks(session);
    } else if (session.machine.resets !== this.session.machine.resets) this.#replies.clear();
    // An edit can change a quiz's answer and its tries.
    if (session.labVersion !== this.session.labVersion) {
      for (const { id, quiz } of this.lab.steps) if (quiz) this.#replies.delete(id);
    }
    for (const { id, overridden, predatesDisk, attempts, passed } of session.steps) {
      const old = this.#progress.stored(id);
      // A reply says nothing of a step that an instructor has since decided, or given back to its checks.
      const isDecided = overridden !== old?.overridden;
      const isAnswered = this.#replies.get(id)?.isUnanswered && attempts !== old?.attempts && !passed;
      if (isDecided || isAnswered || (predatesDisk && !old?.predatesDisk)) this.#replies.delete(id);
    }
    [this.lab, this.session] = [lab, session];
    this.#progress = new Progress(lab.steps, session, this.#replies);
    this.#setups.update(session);
    this.#draw();
  }

  focus() {
    $("text").querySelector("h2")?.focus();
  }

  /** Checks the step, answers the quiz, or records that the page has been read and goes on. */
  async check() {
    const step = this.#step();
    if (!step || !this.#isCheckable(step) || this.#obstacle(step) || this.#checking.has(step.id)) return;
    const { id, kind } = step;
    if (kind === "check" && !(await this.#shell.confirmSaved())) return;
    const choices = step.quiz ? this.#choices(step) : undefined;
    this.#checking.add(id);
    if (this.#progress.hasPassed(id)) this.#rechecked.add(id);
    this.#draw();
    try {
      const query = new URLSearchParams({ language: wanted().join() });
      const reply = await post(`sessions/${this.session.name}/steps/${id}/check?${query}`, choices && { choices });
      this.#replies.set(id, { ...reply, choices });
      if (reply.thisRun === "NotYet") memory.set(`failed.${this.#key}.${id}`, String(reply.attempts));
    } catch (error) {
      const isUnanswered = !(error instanceof Refusal);
      const isSpent = error instanceof Refusal && error.reason === "NoTriesLeft";
      if (isSpent) this.#replies.set(id, { ...NO_DETAIL, result: "NotYet", triesLeft: 0 });
      else this.#replies.set(id, { ...NO_DETAIL, result: "CouldNotCheck", message: explain(error), isUnanswered });
    }
    this.#checking.delete(id);
    if (kind === "page" && this.#page === id && this.#progress.hasPassed(id)) this.#turn(1);
    else this.#draw();
  }

  /** A status keeps only the pass of a step that has failed since, so the browser remembers the rest. @param {Session} session */
  #recallFailedRechecks({ steps }) {
    for (const { id, passed, attempts, predatesDisk } of steps) {
      const hasFailed = passed && !predatesDisk && memory.get(`failed.${this.#key}.${id}`) === String(attempts);
      if (hasFailed) this.#replies.set(id, { ...NO_DETAIL, result: "Passed", thisRun: "NotYet" });
    }
  }

  #step() {
    return this.lab.steps.find(({ id }) => id === this.#page);
  }

  /** @param {StepText} step */
  #choices({ id, quiz }) {
    const chosen = this.#chosen.get(id) ?? (memory.get(`${this.#key}.${id}`) ?? "").split(",").map(Number);
    // The lab may have been edited since they were ticked.
    const valid = chosen.filter((number) => number >= 1 && number <= (quiz?.choices.length ?? 0));
    return quiz?.multiple ? valid : valid.slice(0, 1);
  }

  /** A check can be run again, but a page is read and a quiz is settled once. @param {StepText} step */
  #isCheckable({ id, kind }) {
    const progress = this.#progress;
    if (this.session.reviews || progress.stored(id)?.overridden) return false;
    return kind === "check" || !(progress.hasPassed(id) || progress.failure(id));
  }

  #pages() {
    const { steps, intro, description, finish } = this.lab;
    const hasEnd = (steps.length > 0 || finish) && this.#progress.frontier() < 0 && !this.session.reviews;
    const hasIntro = intro || description || steps.length === 0;
    return [...(hasIntro ? [INTRO] : []), ...steps.map(({ id }) => id), ...(hasEnd ? [END] : [])];
  }

  /** How the step's setup stands. Asking is what starts it. @param {StepText} step */
  #preparation(step) {
    if (this.#progress.isLocked(step)) return undefined;
    return this.#setups.prepare(this.session, this.lab.steps.slice(0, this.lab.steps.indexOf(step) + 1));
  }

  /** Why the step cannot be checked now, if it cannot. @param {StepText} step */
  #obstacle(step) {
    const [progress, needsMachine] = [this.#progress, step.kind === "check" || step.hasSetup];
    if (!this.#isCheckable(step)) return "";
    if (this.session.phase === "Ended") return t("ended");
    if (needsMachine && !this.session.ready) return tFor("needsMachine", this.session);
    if (!progress.hasPassed(step.id) && progress.isLocked(step)) {
      const isCheck = this.lab.steps[progress.frontier()].kind === "check";
      return t(isCheck ? "locked" : "lockedUnfinished", { number: progress.frontier() + 1 });
    }
    if (needsMachine && (this.#preparation(step)?.state ?? "done") !== "done") return t("needsSetup");
    if (!step.quiz) return "";
    const [choices, last] = [this.#choices(step), this.#replies.get(step.id)];
    if (choices.length === 0) return t("chooseFirst");
    // The same answer again would only cost a try.
    return last?.result === "NotYet" && String(last.choices) === String(choices) ? t("chooseAgain") : "";
  }

  /** @param {number} by */
  #turn(by) {
    const pages = this.#pages();
    this.#go(pages[pages.indexOf(this.#page) + by] ?? this.#page);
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
    const [pages, progress, { steps }] = [this.#pages(), this.#progress, this.lab];
    const focused = document.activeElement?.closest(".lesson") && document.activeElement;
    if (!pages.includes(this.#page)) {
      const hasBegun = this.session.steps.some(({ attempts, passed }) => attempts > 0 || passed);
      this.#page = hasBegun ? (steps[progress.frontier()]?.id ?? pages[pages.length - 1]) : pages[0];
    }
    const marks = steps.map(({ id }) => progress.hasPassed(id) || progress.failure(id));
    const score = sessionScore(steps, this.session, progress);
    $("nav").hidden = steps.length === 0;
    $("score").hidden = Boolean(this.session.reviews);
    $("score").textContent = describeScore(score);
    redraw($("trail"), [this.lab, this.#page, marks], () => pages.map((page) => this.#stop(page)));
    if (this.#drawn !== this.#page) showCurrentStop();
    this.#drawText(score, marks);
    this.#drawCard();
    this.#drawActions(pages);
    // What had the focus may have gone, as a quiz's button does once it is settled.
    if (
      focused &&
      !canKeepFocus(focused) &&
      (document.activeElement === focused || !document.activeElement?.closest(".lesson"))
    ) {
      if ($("next").hidden) $("text").querySelector("h2")?.focus({ preventScroll: true });
      else $("next").focus();
    }
  }

  /** One button of the trail. @param {string} page */
  #stop(page) {
    const [progress, { steps }] = [this.#progress, this.lab];
    const index = steps.findIndex(({ id }) => id === page);
    const [hasPassed, hasFailed] = [page === END || progress.hasPassed(page), progress.failure(page)];
    const name = index < 0 ? t(page === END ? endingOf(steps, progress) : "intro") : this.#nameOf(index);
    const mark = hasPassed ? icon("check") : hasFailed ? icon("cross") : String(index + 1);
    const face = index < 0 ? icon(page === END ? "flag" : "book") : mark;
    const attributes = {
      class: steps[index]?.optional && "optional",
      "aria-label": name,
      title: name,
      "aria-current": page === this.#page && "step",
      "data-key": page,
      click: () => this.#go(page),
    };
    const isOpen = index >= 0 && !progress.isLocked(steps[index]) && !this.session.reviews;
    const state = hasPassed ? "passed" : hasFailed ? "failed" : isOpen ? "open" : "";
    return h("li", { class: state }, h("button", attributes, face));
  }

  /** @param {number} index */
  #nameOf(index) {
    const { id, title, kind, optional } = this.lab.steps[index];
    const name = t("stepNamed", { number: index + 1, title });
    const passed = kind === "page" ? "read" : "passed";
    const word = this.#progress.hasPassed(id) ? passed : (this.#progress.failure(id) ?? (optional && "optional"));
    return word ? `${name} (${t(word)})` : name;
  }

  /** @type {(score: Score, marks: unknown[]) => void} */
  #drawText(score, marks) {
    const [lab, step, text] = [this.lab, this.#step(), $("text")];
    const restore = this.#drawn === this.#page ? bookmark() : undefined;
    const isNew = redraw(text, [lab, this.#shell.labelOf(), this.#page, this.#page === END && marks], () => {
      if (step) return drawStep(lab, step, this.#shell, this.#quiz(step));
      return this.#page === END ? drawFinish(lab, this.#progress, score, this.#shell) : drawIntro(lab, this.#shell);
    });
    if (isNew) restore?.();
    this.#drawn = this.#page;
    const quiz = text.querySelector("fieldset");
    if (!quiz || !step) return;
    quiz.disabled = !this.#isCheckable(step);
    const tries = quiz.disabled ? "" : describeTries(this.#progress.triesLeft(step.id));
    const place = /** @type {Element} */ (quiz.querySelector(".tries"));
    redraw(place, tries, () => [tries]);
  }

  /** @param {StepText} step */
  #quiz(step) {
    const choose = (/** @type {number[]} */ chosen) => {
      this.#chosen.set(step.id, chosen);
      memory.set(`${this.#key}.${step.id}`, chosen.join());
      this.#draw();
    };
    return step.quiz && drawQuiz(step.quiz, this.lab.language, this.#choices(step), choose);
  }

  #drawCard() {
    const step = this.#step();
    const preparation = step && this.#preparation(step);
    if (preparation && preparation.state !== "done") {
      const retry = () => this.#setups.retry();
      redraw($("verdict"), [this.#page, preparation.state], () => [drawPreparation(preparation, retry)]);
      return;
    }
    const verdict = step && this.#verdict(step);
    const isAtWork = step?.kind === "check" && !this.#checking.has(step.id) && this.session.phase !== "Ended";
    const lost = isAtWork && !verdict && !this.session.reviews ? this.#progress.lostWork(step) : [];
    if (step && lost.length > 0) {
      const go = (/** @type {string} */ id) => this.#go(id);
      redraw($("verdict"), [this.#page, lost], () => [drawLostWork(lost, step, this.lab.steps, go)]);
      return;
    }
    const tries = this.#progress.triesLeft(this.#page);
    redraw($("verdict"), [this.#page, verdict, tries], () => [step && verdict && drawVerdict(verdict, step, tries)]);
  }

  /** The latest reply, or after a reload what is stored of it. @param {StepText} step @returns {Verdict | null} */
  #verdict({ id, kind }) {
    const [reply, stored] = [this.#replies.get(id), this.#progress.stored(id)];
    if (this.#checking.has(id) || this.session.reviews) return null;
    if (stored?.overridden) return { ...NO_DETAIL, result: stored.passed ? "Passed" : "NotYet", isOverride: true };
    if (kind === "page") return this.#progress.hasPassed(id) ? null : (reply ?? null);
    if (this.#progress.failure(id)) return { ...NO_DETAIL, result: "NotYet" };
    // A pass is stored even if its reply is lost, and may come from another tab.
    const hasPassedSince = stored?.passed && !this.#rechecked.has(id);
    if (reply && (reply.result === "Passed" || !hasPassedSince)) return reply;
    if (stored?.predatesDisk && this.session.phase !== "Ended") return null;
    if (stored?.passed) return { ...NO_DETAIL, result: "Passed" };
    return stored?.message ? { result: "NotYet", message: "", ...difference(stored.message) } : null;
  }

  /** @param {string[]} pages */
  #drawActions(pages) {
    const [index, step] = [pages.indexOf(this.#page), this.#step()];
    const [hasPassed, isChecking] = [this.#progress.hasPassed(this.#page), this.#checking.has(this.#page)];
    const [check, next, obstacle] = [$("check"), $("next"), step ? this.#obstacle(step) : ""];
    $("back").hidden = index === 0;
    $("blocked").textContent = hasPassed ? "" : obstacle;
    check.hidden = !step || !this.#isCheckable(step);
    check.className = hasPassed ? "" : "primary";
    const action = step?.kind === "page" ? "continue" : step?.quiz ? "answer" : hasPassed ? "checkAgain" : "check";
    check.title = t("withKeys", { action: t(action) });
    // Not `disabled`, which would take the focus away from whoever has just pressed it.
    check.setAttribute("aria-disabled", String(isChecking || obstacle !== ""));
    redraw(check, [isChecking, action], () => {
      if (action === "continue") return [t(action), isChecking ? spinner() : icon("next")];
      return isChecking ? [spinner(), t("checking")] : [!hasPassed && icon("check"), t(action)];
    });
    const isToDo = !check.hidden && !hasPassed;
    next.hidden = index === pages.length - 1 || (isToDo && !step?.optional);
    next.className = isToDo ? "" : "primary";
    const word = isToDo ? "skip" : pages[index + 1] === END ? "finish" : step ? "next" : "begin";
    redraw(next, word, () => [t(word), !isToDo && icon("next")]);
  }
}

/** @param {Element} element */
const canKeepFocus = (element) => element.isConnected && !element.matches(":disabled, [hidden]");

/** Gives what puts the reader back where they are now, once an edit has replaced the text. */
function bookmark() {
  const all = () => [...$("text").querySelectorAll("details")];
  const [top, wereOpen] = [$("scroller").scrollTop, all().map(({ open }) => open)];
  return () => {
    for (const [index, details] of all().entries()) details.open = wereOpen[index] ?? details.open;
    $("scroller").scrollTop = top;
  };
}

/** A long trail scrolls. `scrollIntoView` would also move a page that has this one in a frame. */
function showCurrentStop() {
  const [trail, stop] = [$("trail"), $("trail").querySelector("[aria-current]")?.getBoundingClientRect()];
  if (stop) trail.scrollLeft += stop.left - trail.getBoundingClientRect().left - trail.clientWidth / 2;
}
