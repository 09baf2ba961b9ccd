// What both pages call a guest's shells, and what they say when one cannot be had.

import { t } from "./language.js";

/** The first is the shell that `labyard shell` joins. @param {number} number */
export const idOf = (number) => (number === 1 ? "main" : `tab-${number}`);

/** The text of a shell's tab. `machine` is empty unless there are several. @type {(id: string, machine: string) => string} */
export function labelOf(id, machine) {
  const number = id === "main" ? 1 : /^tab-(\d+)$/.exec(id)?.[1];
  if (machine) return number === 1 ? machine : `${machine} (${number ?? id})`;
  return number ? t("terminalNumber", { number }) : id;
}

/** @param {{message: string, reason?: string}} error */
export const explainError = ({ message, reason }) => (reason === "TooManyShells" ? t("tooManyShells") : message);
