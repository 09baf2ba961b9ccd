// A learner on a real guest sees a container's page in a preview, and changes it in the editor. `make test-vm` runs this.

import assert from "node:assert/strict";
import { audit, button, heading, labyard, linkTo, open, play, sees, typist } from "./harness.mjs";

const { SESSION } = process.env;
const page = await open(await linkTo(SESSION));
const type = typist(page);
const tab = (name) => page.getByRole("tab", { name });
const preview = page.frameLocator("#panel-port-8080 iframe");

/** 8080 is also the agent's port, in another network namespace. */
async function previewsAContainer() {
  await page.locator("[data-state=attached]").waitFor();
  await type("docker run --rm -p 8080:80 nginx:1.27-alpine");
  await tab("Port 8080").click();
  await heading(preview, "Welcome to nginx!");
  assert.equal(await tab(/^Port /).count(), 1, "a port of the system's own was offered");
  await audit(page, "real-guest-preview");
}

async function editsAFile() {
  await labyard("exec", SESSION, "--", "bash", "-c", "echo one >note.txt; chown nobody note.txt; chmod 640 note.txt");
  await tab("Editor").click();
  await page.getByRole("treeitem", { name: "note.txt" }).click();
  await sees(page.locator(".cm-content"), "one");
  await page.locator(".cm-content").press("Control+End");
  await page.keyboard.type("two");
  await page.keyboard.press("Control+s");
  await button(page, "Saved").waitFor();
  const saved = await labyard(
    "exec",
    SESSION,
    "--",
    "bash",
    "-c",
    "stat -c '%U %a' note.txt; cat note.txt; rm note.txt",
  );
  assert.equal(saved, "nobody 640\none\ntwo");
}

async function removesTheContainer() {
  await labyard("exec", SESSION, "--", "bash", "-c", "docker rm --force $(docker ps --quiet)");
  await tab("Port 8080").click();
  await button(page, "Reload the preview").click();
  await heading(page, "Nothing is listening on port 8080");
}

await play(previewsAContainer, editsAFile, removesTheContainer);
