// The question of which port to preview.

import { h, icon } from "./dom.js";
import { t } from "./language.js";
import { machineField } from "./machine-list.js";
import { parseAddress } from "./preview-address.js";
import { ask, field } from "./question.js";
import { hasMouse } from "./tabs.js";

/**
 * @param {Machine[]} machines
 * @param {string} first The id of the machine to offer first.
 * @param {(machine: string) => number[]} portsOf Those that listen.
 */
export async function choosePort(machines, first, portsOf) {
  const listening = machines.flatMap(({ id, label }) => portsOf(id).map((port) => ({ id, label, port })));
  const { select, element } = machineField(machines, first);
  const check = () => input.setCustomValidity(parseAddress(input.value) ? "" : t("notAPort"));
  /** @type {HTMLInputElement} */
  const input = h("input", { inputmode: "numeric", autocomplete: "off", input: check });
  input.autofocus = hasMouse() || listening.length === 0;
  check();
  const offers = listening.map(({ id, label, port }) => {
    const click = () => {
      [select.value, input.value] = [id, String(port)];
      input.closest("dialog")?.close("yes");
    };
    return h("button", { type: "button", click }, icon("globe"), label ? `${label}:${port}` : String(port));
  });
  const name = h("span", { id: "listening-now" }, t("listeningNow"));
  const list = h("div", { class: "listening", role: "group", "aria-labelledby": name.id }, name, ...offers);
  const fields = [
    ...(offers.length > 0 ? [list] : []),
    ...(machines.length > 1 ? [element] : []),
    field(t("port"), input),
  ];
  const isChosen = await ask(t("previewAPort"), t("previewAPortText"), t("openPreview"), { isHarmless: true, fields });
  const address = isChosen ? parseAddress(input.value) : undefined;
  return address && { machine: select.value, address };
}
