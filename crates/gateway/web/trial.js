// The button with which a teacher who came from a learning platform tries the lab, without a grade.

import { $, h } from "./dom.js";
import { notify, report } from "./frame.js";
import { t } from "./language.js";
import { claims, classPath, post } from "./link.js";
import { once } from "./pace.js";

async function tryLab() {
  /** @type {Link} */
  const { url } = await post(`${classPath}/trial`);
  // A browser may block a tab that opens this long after the click, so the link is shown too.
  const link = h("a", { href: url, target: "_blank", rel: "noopener", style: "color: inherit" }, t("ltiTrialLink"));
  notify(link);
  link.click();
}

export function offerTrial() {
  $("trial").hidden = !claims?.framers;
  $("trial").onclick = () => once("trial", () => tryLab().catch(report));
}
