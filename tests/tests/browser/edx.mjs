// A teacher picks a lab in Open edX, a learner passes two of its steps in the course's frame, and edX holds the score.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { partitionStorage } from "./browsers.mjs";
import { apply, button, heading, kubectl, labyard, open, picture, play, sees } from "./harness.mjs";

partitionStorage();

const folder = mkdtempSync(join(tmpdir(), "labyard-edx-"));
process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
const edx = spawn(process.env.EDX_PYTHON, [join(import.meta.dirname, "edx.py"), folder], {
  env: { ...process.env, NO_PROXY: "*", no_proxy: "*" },
  stdio: ["pipe", "pipe", "inherit"],
});
const died = once(edx, "exit").then(() => ['{"issuer": null}']);
const values = JSON.parse((await Promise.race([once(createInterface(edx.stdout), "line"), died]))[0]);
assert(values.issuer, "Open edX did not start");

/** The course's page, and the tool's frame in it. */
async function visit(path) {
  const page = await open(`${values.issuer}/course/${path}`);
  return { page, tool: page.frameLocator("iframe") };
}

async function isRegistered() {
  const step = (id) => ({ id, title: `Make ${id}`, task: `Run \`touch ${id}\`.`, check: `test -e /root/${id}` });
  await apply("Lab", "files", { title: "Three files", steps: ["a", "b", "c"].map(step) });
  await apply("Lab", "other", { title: "Another lab", steps: [step("z")] });
  const flags = Object.entries(values).map(([name, value]) => `--${name}=${value}`);
  const body = await labyard("lti", "register", "edx", ...flags, "-o", "json");
  assert((await fetch(`${values.issuer}/tool`, { method: "POST", body })).ok);
  await kubectl("wait", "--for=create", "secret/labyard-lti-edx", "--timeout=120s");
}

async function picksALab() {
  const { page, tool } = await visit("teacher?pick");
  await tool.locator("button[data-lab=files]").click();
  await tool.getByText("content was successfully saved").waitFor();
  await page.close();
}

async function passesTwoSteps() {
  const { page, tool } = await visit("one");
  await tool.locator("[role=tabpanel][data-state=attached]:visible").waitFor();
  for (const file of ["a", "b"]) {
    await heading(tool, `Make ${file}`);
    await tool.locator("[role=tabpanel]:visible .xterm-rows").click({ force: true });
    await page.keyboard.type(`touch /root/${file}; echo made-$((1 + 1))${file}\n`);
    await sees(tool.locator("[role=tabpanel]:visible .xterm-rows"), `made-2${file}`);
    await button(tool, "Check").click();
    await sees(tool.locator("#verdict"), "This step is recorded");
    await button(tool, "Next step").click();
  }
  await picture(page, "edx-learner");
}

async function holdsTheScore() {
  const { page, tool } = await visit("teacher");
  await sees(tool.getByRole("row", { name: "Learner One" }), /2\/3.*Received/s);
  await sees(tool.getByRole("row", { name: "Learner Two" }), "Not started");
  await picture(page, "edx-teacher");
  const held = await (await fetch(`${values.issuer}/grades`)).json();
  assert.deepEqual(held, { scores: { one: [2, 3] }, gradebook: { one: 2 / 3 } });
}

await play(isRegistered, picksALab, passesTwoSteps, holdsTheScore).finally(() => edx.stdin.end());
