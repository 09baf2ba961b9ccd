// A question that has to be answered before something is done.

import { fill, h } from "./dom.js";
import { explain } from "./frame.js";
import { t } from "./language.js";

/**
 * @typedef {object} Options
 * @property {boolean} [isHarmless]
 * @property {Node[]} [fields] Their constraints must be met.
 * @property {() => Promise<unknown>} [submit] If it fails, the question stays open, so that nothing typed is lost.
 * @property {(error: unknown) => string} [describe] Says why it failed.
 * @property {{label: string, act: () => void}} [alternative] A second way of saying yes, without `submit`.
 */

/** @type {(title: string, text: string, action: string, options?: Options) => Promise<boolean>} */
export function ask(title, text, action, { isHarmless, fields = [], submit, describe = explain, alternative } = {}) {
  const problem = h("p", { class: "problem", role: "alert" });
  const agree = async (/** @type {Event} */ event) => {
    event.preventDefault();
    if (yes.ariaDisabled === "true" || !form.reportValidity()) return;
    yes.ariaDisabled = "true";
    try {
      await submit?.();
      dialog.close("yes");
    } catch (error) {
      fill(problem, describe(error));
      yes.ariaDisabled = "false";
    }
  };
  const no = h("button", { type: "button", autofocus: fields.length === 0, click: () => dialog.close() }, t("cancel"));
  /** @type {HTMLButtonElement} */
  const yes = h("button", { class: isHarmless ? "primary" : "primary danger", click: agree }, action);
  const takeAlternative = () => {
    alternative?.act();
    dialog.close("yes");
  };
  const other = alternative && h("button", { type: "button", click: takeAlternative }, alternative.label);
  // Where there is a choice of ways, the main one is the safe one.
  if (alternative) [no.autofocus, yes.autofocus] = [false, true];
  /** @type {HTMLFormElement} */
  const form = h("form", {}, ...fields, problem, h("div", { class: "choices" }, no, other, yes));
  /** @type {HTMLDialogElement} */
  const dialog = h(
    "dialog",
    { role: "alertdialog", "aria-labelledby": "question", "aria-describedby": "consequence" },
    h("h2", { id: "question" }, title),
    h("p", { id: "consequence" }, text),
    form,
  );
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    });
  });
}

/** @type {(label: string, control: HTMLElement) => Node} */
export const field = (label, control) => h("label", { class: "field" }, label, control);
