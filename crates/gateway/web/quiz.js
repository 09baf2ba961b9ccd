// A quiz's choices. Only the gateway knows which are right.

import { h } from "./dom.js";
import { t } from "./language.js";
import { prose } from "./prose.js";

/** `chosen` counts from 1. @type {(quiz: Quiz, language: string, chosen: number[], onChange: (chosen: number[]) => void) => HTMLFieldSetElement} */
export function drawQuiz({ choices, multiple }, language, chosen, onChange) {
  const type = multiple ? "checkbox" : "radio";
  const inputs = choices.map((_, index) =>
    h("input", { type, name: "choice", checked: chosen.includes(index + 1), "data-key": `choice-${index}` }),
  );
  const change = () => onChange(inputs.flatMap(({ checked }, index) => (checked ? [index + 1] : [])));
  const labels = choices.map((html, index) => h("label", {}, inputs[index], prose(html, language)));
  const legend = h("legend", {}, t(multiple ? "chooseAll" : "chooseOne"), " ", h("span", { class: "tries" }));
  return h("fieldset", { class: "quiz", change }, legend, ...labels);
}

/** @param {number} count */
export const describeTries = (count) =>
  count === Infinity ? "" : t(count === 0 ? "spent" : count === 1 ? "lastTry" : "triesLeft", { count });
