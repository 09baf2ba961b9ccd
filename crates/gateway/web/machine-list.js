// A session's machines, and the field that chooses among them.

import { h } from "./dom.js";
import { isWord, t } from "./language.js";
import { field } from "./question.js";

/** @param {Session} session @returns {Machine[]} */
export function machinesOf(session) {
  const named = session.machines ?? [];
  if (named.length < 2) return [{ id: "", name: named[0]?.name, label: "", ready: session.ready, session }];
  return named.map(({ name, ready, phase, reason, message, ...state }, index) => {
    const machine = { ...session.machine, ...state, running: reason === "Booting" };
    const alone = { ...session, ready, phase, reason, message, machine };
    return { id: index === 0 ? "" : name, name, label: name, ready, session: alone };
  });
}

/**
 * A word, or its form for several machines if it has one.
 * @type {(word: import("./language.js").Word, session: Session, values?: Parameters<typeof t>[1]) => string}
 */
export function tFor(word, session, values) {
  const several = `${word}Several`;
  return t(machinesOf(session).length > 1 && isWord(several) ? several : word, values);
}

/** The machine that a lab's text means. No name means the first. @type {(machines: Machine[], name?: string) => Machine | undefined} */
export const findMachine = (machines, name) => (name ? machines.find((machine) => machine.name === name) : machines[0]);

/** The path of a route on the machine with this id. @type {(path: string, id: string) => string} */
export const onMachine = (path, id) =>
  id ? `${path}${path.includes("?") ? "&" : "?"}machine=${encodeURIComponent(id)}` : path;

/** Its value is a machine's id. @type {(machines: Machine[], chosen: string) => {select: HTMLSelectElement, element: Node}} */
export function machineField(machines, chosen) {
  const options = machines.map(({ id, label }) => new Option(label, id, id === chosen, id === chosen));
  const select = h("select", {}, ...options);
  return { select, element: field(t("machine"), select) };
}
