// The question of which of several machines to restart.

import { fill, h } from "./dom.js";
import { t } from "./language.js";
import { machineField } from "./machine-list.js";
import { ask } from "./question.js";

/** No machine's name can look like this. */
const ALL = "*";

/** Gives the query of the request, or nothing if the learner thinks better of it. @type {(machines: Machine[], chosen: string) => Promise<string | undefined>} */
export async function askWhichToRestart(machines, chosen) {
  const { select, element } = machineField(machines, chosen);
  select.append(new Option(t("allMachines"), ALL));
  const picked = () => machines.filter(({ id }) => [id, ALL].includes(select.value));
  const files = h("p", { class: "consequence", role: "status" });
  const explain = () => {
    const erased = picked().filter(({ session }) => !session.machine.persistent);
    const names = erased.map(({ label }) => label).join(", ");
    fill(files, names ? t("restartErases", { names }) : t("filesKept"));
  };
  select.onchange = explain;
  explain();
  if (!(await ask(t("restartWhich"), t("restartWhichText"), t("restart"), { fields: [element, files] }))) return;
  // Here no name means all, so the first machine needs its own.
  return select.value === ALL ? "" : `?machine=${encodeURIComponent(picked()[0].label)}`;
}
