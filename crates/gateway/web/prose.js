// A lab's Markdown on the page. This is the only place where text becomes HTML, and the gateway has sanitised it.

import { copyText } from "./clipboard.js";
import { fill, h, icon } from "./dom.js";
import { announce, iconButton, notify } from "./frame.js";
import { loadImage } from "./images.js";
import { t } from "./language.js";

/** A gap between columns, or lines of a drawing. Wrapping would make nonsense of either, so such a block scrolls. */
const COLUMNS = /\S {3}|[─-╿]/;

const policy = globalThis.trustedTypes?.createPolicy("lab-text", { createHTML: (html) => html });

/** Without `shell`, code gets no buttons. @type {(html: string, language: string, shell?: CodeActions) => HTMLElement} */
export function prose(html, language, shell) {
  const element = h("div", { class: "prose", lang: language, dir: "auto" });
  element.innerHTML = policy?.createHTML(html) ?? html;
  for (const image of element.querySelectorAll("img")) if (!image.src) loadImage(image);
  // The previews follow these, which have no address of their own.
  for (const link of element.querySelectorAll("a[data-port]")) Object.assign(link, { role: "link", tabIndex: 0 });
  for (const details of element.querySelectorAll("details")) {
    const summary = details.querySelector(":scope > summary") ?? h("summary");
    if (!summary.hasChildNodes()) summary.append(t("more"));
    // One child, so that the marker can be laid out beside it.
    fill(summary, h("span", {}, ...summary.childNodes));
    details.prepend(summary);
  }
  for (const block of element.querySelectorAll("pre")) {
    const isCommand = Boolean(block.querySelector("code[class^=language-]"));
    const mayBeOutput = !isCommand && (block.dataset.action ?? "nocopy") === "nocopy";
    if (mayBeOutput && COLUMNS.test(block.textContent)) Object.assign(block, { className: "columns", tabIndex: 0 });
    const frame = h("div", { class: "code" });
    block.replaceWith(frame);
    fill(frame, shell && block.dataset.action !== "nocopy" && drawTools(block, isCommand, shell), block);
  }
  return element;
}

/** @type {(block: HTMLElement, isCommand: boolean, shell: CodeActions) => Node} */
function drawTools(block, isCommand, { paste, run, labelOf }) {
  // Without its last newline, a pasted command waits for Enter.
  const text = block.textContent.replace(/\n$/, "");
  const copyButton = iconButton("copy", t("copy"), () => copy(block, text, copyButton));
  const { action, machine } = block.dataset;
  if (!action) {
    return h("div", {}, isCommand && iconButton("prompt", t("insert"), () => paste(text, machine)), copyButton);
  }
  const interrupts = action === "interrupt";
  // A double click runs it once.
  const click = (/** @type {Event} */ event) =>
    event instanceof UIEvent && event.detail < 2 && run(text, interrupts, machine);
  const word = interrupts ? "interruptAndRun" : "run";
  const label = labelOf(machine);
  const face = label ? t(`${word}On`, { machine: label }) : t(word);
  const button = h("button", { class: "run", title: t(`${word}Label`), click }, icon("play"), face);
  return h("div", {}, button, copyButton);
}

/** @type {(block: Element, text: string, button: Element) => Promise<void>} */
async function copy(block, text, button) {
  if (!(await copyText(text, () => getSelection()?.selectAllChildren(block)))) {
    notify(t("notCopied"), true);
    return;
  }
  announce(t("copied"));
  fill(button, icon("check"));
  setTimeout(() => fill(button, icon("copy")), 1500);
}
