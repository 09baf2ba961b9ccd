// Both pages behind a proxy that accepts connections and drops their data.

import { apply, button, classLinks, kubectl, labyard, open, picture, play, sees } from "./harness.mjs";
import { proxyFor } from "./proxy.mjs";

const step = (id) => ({ id, title: `The ${id} step`, task: "Do the work.", check: "true" });
await apply("Lab", "relay", { title: "A lab", lifetime: { ttl: "1h" }, steps: ["first", "second"].map(step) });
await apply("LabClass", "remote", { lab: "relay", members: [{ user: "ada" }] });
const links = await classLinks("remote", 1);
const session = await kubectl(
  "get",
  "labsessions",
  "-l=labyard.dev/class=remote",
  "-o=jsonpath={.items[0].metadata.name}",
);
const proxy = await proxyFor(links.members[0].link.url);
const learner = await open(proxy.url);
const instructor = await open(new URL(`/teach#${links.instructor.token}`, proxy.url).href);
const row = instructor.getByRole("row", { name: "ada" });

async function everythingTimesOut() {
  await learner.locator("[data-state=attached]").waitFor();
  await sees(row, "0/2");
  proxy.swallow();
  await button(learner, "Check").click();
  await button(learner, "Extend by 30 min").click();
  await button(instructor, "Download grades").click();
  await labyard("check", session, "first");
  await sees(learner.locator("#verdict"), "No answer came");
  await sees(learner.locator(".notices"), "No answer came");
  await sees(instructor.locator(".notices"), "No answer came");
  await sees(instructor.locator("#live"), "Reconnecting");
  await picture(learner, "no-answer");
}

async function bothCatchUp() {
  proxy.mend();
  await sees(row, "1/2");
  await sees(learner.locator("#verdict"), "This step is recorded");
  for (const name of ["Next step", "Check"]) await button(learner, name).click();
  await sees(row, "2/2");
}

await play(everythingTimesOut, bothCatchUp);
