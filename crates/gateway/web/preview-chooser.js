// The question of which port to preview.

import { h, icon } from "./dom.js";
import { t } from "./language.js";
import { parseAddress } from "./preview-address.js";
import { ask, field } from "./question.js";
import { hasMouse } from "./tabs.js";

/** @type {(listening: number[]) => Promise<import("./preview-address.js").Address | undefined>} */
export async function choosePort(listening) {
  const check = () => input.setCustomValidity(parseAddress(input.value) ? "" : t("notAPort"));
  /** @type {HTMLInputElement} */
  const input = h("input", { inputmode: "numeric", autocomplete: "off", input: check });
  input.autofocus = hasMouse() || listening.length === 0;
  check();
  const offers = listening.map((port) => {
    const click = () => {
      input.value = String(port);
      input.closest("dialog")?.close("yes");
    };
    return h("button", { type: "button", click }, icon("globe"), String(port));
  });
  const name = h("span", { id: "listening-now" }, t("listeningNow"));
  const list = h("div", { class: "listening", role: "group", "aria-labelledby": name.id }, name, ...offers);
  const fields = [...(offers.length > 0 ? [list] : []), field(t("port"), input)];
  const isChosen = await ask(t("previewAPort"), t("previewAPortText"), t("openPreview"), { isHarmless: true, fields });
  return isChosen ? parseAddress(input.value) : undefined;
}
