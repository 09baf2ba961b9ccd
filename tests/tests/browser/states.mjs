// Every state that a page can be in, on simulated machines.

import assert from "node:assert/strict";
import {
  apply,
  audit,
  button,
  classLinks,
  heading,
  kubectl,
  labyard,
  linkTo,
  open,
  picture,
  play,
  sees,
} from "./harness.mjs";

const MARKUP = "<img src=x onerror=alert(1)>";
const step = (id, check, task = "Do the work.") => ({ id, title: `The ${id} step`, task, check });

await apply("Lab", "short", {
  title: "A short lab",
  lifetime: { ttl: "1h", maxTtl: "90m" },
  steps: [step("first", "true"), { ...step("last", "true"), hint: "Look closely." }],
  translations: [{ language: "ja", title: "短い演習", steps: [{ id: "last", title: "最後のステップ" }] }],
});
await apply("Lab", "hostile", {
  title: MARKUP,
  lifetime: { ttl: "1h" },
  steps: [
    { ...step("markup", "true", `${MARKUP}\n\n[a link](javascript:alert(1))`), title: MARKUP },
    step("hard", "# simulated: not-yet"),
    step("never", "true"),
  ],
});

/** Starts a session and opens its link. */
async function start(name, spec, options) {
  await apply("LabSession", name, spec);
  return open(await linkTo(name), options);
}

async function fromStartToEnd() {
  const page = await start("ada", { lab: "short", user: "Ada", machine: { disk: { type: "Persistent" } } });
  await sees(page.getByRole("timer"), /^(1 h|5\d min) left/);
  await button(page, "Extend by 30 min").click();
  await sees(page.getByRole("timer"), /1 h [23]\d min left/);
  await button(page, "Extend by 30 min").waitFor({ state: "hidden" });
  await button(page, "Dismiss").click();

  await button(page, "Step 2: The last step").click();
  await sees(page.locator("#blocked"), "Pass step 1 first");
  assert(await page.getByText("Look closely.").isHidden());
  await page.getByText("Show a hint").click();
  await page.getByText("Look closely.").waitFor();
  await picture(page, "locked");
  for (const name of ["Back", "Check", "Next step", "Check", "Finish"]) await button(page, name).click();
  await heading(page, "Lab complete");
  await picture(page, "completed");

  await button(page, "Restart").click();
  await picture(page, "restart");
  await button(page, "Restart the machine").click();
  await kubectl("wait", "labsession/ada", "--for=jsonpath={.status.observedRestarts}=1");

  await button(page, "Reset").click();
  await audit(page, "reset");
  await page.keyboard.press("Escape");
  await labyard("stop", "ada");
  await heading(page, "Your machine is stopped");
  assert.equal(await kubectl("get", "labsession/ada", "-o=jsonpath={.spec.resets}"), "");
  await picture(page, "stopped");
  await labyard("end", "ada");
  await heading(page, "This lab has ended");
  await picture(page, "ended");
  await page.close();
}

async function newsThatIsOvertaken() {
  const page = await start("eve", { lab: "short", ttl: "4m" });
  const warning = page.locator(".notices").getByText("This lab ends in");
  await warning.waitFor();
  await labyard("extend", "eve", "30m");
  await warning.waitFor({ state: "hidden" });

  await page.route("**/check?*", async (route) => {
    await labyard("check", "eve", "first");
    await route.abort();
  });
  await button(page, "Check").click();
  await page.locator(".verdict[data-result=Passed]").waitFor();
  await button(page, "Check again").click();
  await page.locator(".verdict[data-result=CouldNotCheck]").waitFor();
  await page.close();
}

async function oneResetTooMany() {
  const page = await start("kim", { lab: "short" });
  for (const resets of [1, 2, 3]) {
    for (const name of ["Reset", "Reset the machine"]) await button(page, name).click();
    if (resets < 3) await kubectl("wait", "labsession/kim", `--for=jsonpath={.spec.resets}=${resets}`);
  }
  await sees(page.locator(".notices"), /Not reset: .* You can reset again in \d+ (min|s), at /);
  await page.close();
}

async function machinesInTrouble() {
  const page = await start("slow", { lab: "iac-drift", machine: { image: "simulated/hang-opentofu" } });
  await sees(page.locator(".stages [data-state=Running]"), "Setting up OpenTofu");
  await audit(page, "starting");
  const visit = async (name, spec, title) => {
    await apply("LabSession", name, { lab: "iac-drift", ...spec });
    await page.goto(await linkTo(name));
    await heading(page, title);
    await picture(page, name);
  };
  await visit("failed", { machine: { image: "simulated/fail-images" } }, "Your machine could not start");
  await visit("held", { machine: { image: "simulated/missing" } }, "Your machine is held up");
  await visit("time-up", { ttl: "1s" }, "Time is up");
  await visit("playground", { lab: undefined }, /^Your machine$/);

  await page.locator("[data-state=attached]").waitFor();
  // A simulated guest is back at once, so what the page said meanwhile is collected.
  const said = await page.locator("#machine").evaluateHandle((panel) => {
    const said = [];
    new MutationObserver(() => said.push(panel.textContent)).observe(panel, { childList: true });
    return said;
  });
  // The command dies with its guest.
  await labyard("exec", "playground", "--", "poweroff").catch(() => {});
  await sees(page.locator("#recovered"), "was lost and has been brought back. Your files went with it");
  assert.match((await said.jsonValue()).join("\n"), /^Your machine was lost/m);
  await picture(page, "recovered");
  await page.close();
}

async function linksThatOpenNothing() {
  await apply("LabSession", "bob", { lab: "short" });
  const link = await linkTo("bob");
  const page = await open(link);
  await page.locator("[data-state=attached]").waitFor();
  const second = await linkTo("bob", "--revoke");
  await heading(page, "This link was revoked");

  await page.goto(await linkTo("bob", "--lifetime=1s"));
  await heading(page, "This link has expired");
  await audit(page, "link-expired");
  await page.goto(second.slice(0, -2));
  await heading(page, "This link is not valid");
  await picture(page, "link-altered");
  await page.goto(second);
  await heading(page, "A short lab");
  await kubectl("delete", "labsession/bob");
  await heading(page, "This lab no longer exists");
  await page.goto(second.split("#")[0]);
  await heading(page, "This link is not valid");
  await page.close();
}

async function languagesAndThemes() {
  const page = await start("aoi", { lab: "short", user: "葵" }, { locale: "ja-JP", colorScheme: "dark" });
  await heading(page, "短い演習");
  await heading(page, "The first step");
  await sees(page.locator(".credit"), "言語モデル");
  await page.getByLabel("言語").selectOption("en");
  await heading(page, "A short lab");
  await page.reload();
  await button(page, "Check").waitFor();

  await apply("LabSession", "real", { lab: "iac-drift", user: "山田 葵", ttl: "1h" });
  await page.getByLabel("Language").selectOption("ja");
  await page.goto(await linkTo("real"));
  for (const name of ["始める", "チェック", "次のステップ"]) await button(page, name).click();
  await audit(page, "dark");
  await button(page, "ライトテーマに切り替える").click();
  await picture(page, "japanese");
  await page.close();
}

async function framedOnlyByThePortal() {
  const link = await linkTo("aoi");
  const embed = async (origin) => {
    const page = await open(origin);
    // The refusal is what is being looked for.
    for (const event of ["console", "pageerror"]) page.removeAllListeners(event);
    const asked = [];
    page.on("request", (request) => asked.push(new URL(request.url()).pathname));
    const load = (src) =>
      new Promise((resolve) => {
        document.body.append(Object.assign(document.createElement("iframe"), { src, onload: () => resolve() }));
      });
    await page.evaluate(load, link);
    assert(asked.includes("/learn"));
    // A page that was refused never comes to ask for its script.
    const isShown = asked.includes("/assets/learn.js");
    if (isShown) await heading(page.frameLocator("iframe"), "A short lab");
    await page.close();
    return isShown ? "shown" : "refused";
  };
  assert.equal(await embed(process.env.PORTAL), "shown");
  assert.equal(await embed(process.env.PORTAL.replace("127.0.0.1", "localhost")), "refused");
}

async function aClassWithHostileText() {
  const users = [MARKUP, "ada@example.com", "grace@example.com", "山田 葵"];
  await apply("LabClass", "room", { lab: "hostile", members: users.map((user) => ({ user })) });
  const links = await classLinks("room", users.length);
  const instructor = await open(links.instructor.url);
  const row = (user) => instructor.getByRole("row", { name: user });
  const learner = await open(links.members.find(({ user }) => user === MARKUP).link.url);
  await sees(learner.locator(".prose"), MARKUP);
  assert.equal(await learner.locator("img[src=x], a[href]").count(), 0);
  for (const name of ["Check", "Next step", "Check", "Check", "Check"]) await button(learner, name).click();
  await sees(row(MARKUP), "several failed checks");
  assert.equal(await instructor.locator("img[src=x]").count(), 0);

  await button(instructor, "Extend by 30 min for grace@example.com").click();
  await sees(row("grace@example.com"), /1 h [23]\d min left/);
  await button(instructor, "End for ada@example.com").click();
  await button(instructor, "End").click();
  await sees(row("ada@example.com"), "Ended");
  await audit(instructor, "instructor");
  await button(instructor, "Switch to the dark theme").click();
  await instructor.getByLabel("Language").selectOption("ja");
  await audit(instructor, "instructor-dark");
  await instructor.getByLabel("言語").selectOption("en");

  for (const name of ["Reset all", "Reset"]) await button(instructor, name).click();
  await sees(instructor.locator(".notices"), "Done for everybody (3)");
  const resets = await kubectl("get", "labsessions", "-l=labyard.dev/class=room", "-o=jsonpath={..spec.resets}");
  assert.equal(resets, "1 1 1");
  for (const name of ["Readmit all", "Readmit"]) await button(instructor, name).click();
  await sees(row("ada@example.com"), "Ready");
  await button(instructor, `Details for ${MARKUP}`).click();
  await sees(instructor.locator("#history"), MARKUP);
  assert.equal(await instructor.locator("img[src=x]").count(), 0);
}

await play(
  fromStartToEnd,
  newsThatIsOvertaken,
  oneResetTooMany,
  machinesInTrouble,
  linksThatOpenNothing,
  languagesAndThemes,
  framedOnlyByThePortal,
  aClassWithHostileText,
);
