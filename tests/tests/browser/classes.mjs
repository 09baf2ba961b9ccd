// A class's pages before it starts, while things go wrong and after it ends, on simulated machines.

import assert from "node:assert/strict";
import { apply, audit, button, classLinks, heading, kubectl, linkTo, open, picture, play, sees } from "./harness.mjs";

const PHONE = { viewport: { width: 390, height: 664 }, hasTouch: true, isMobile: true };
const step = (id, check) => ({ id, title: `The ${id} step`, task: "Do the work.", check });
const patch = (object, spec) => kubectl("patch", object, "--type=merge", "-p", JSON.stringify({ spec }));
const inHours = (hours) => new Date(Date.now() + hours * 3_600_000).toISOString().replace(/\.\d+/, "");
const names = (page) => page.locator("tbody bdi").allInnerTexts();
const linkOf = (links, wanted) => links.members.find(({ user }) => user === wanted).link.url;

const PEOPLE = [
  { user: "u1", name: "Zoë Adams", group: "Group A" },
  { user: "u2", name: "José Núñez", group: "Group B" },
  { user: "u3", name: "山田 太郎", group: "Group B" },
  { user: "u4", name: "Ángel Ruiz", group: "Group A" },
];
const lab = (check) => ({
  title: "A workshop",
  lifetime: { ttl: "1h", maxTtl: "2h" },
  steps: [step("first", "true"), step("second", check)],
});
await apply("Lab", "workshop", lab("# simulated: not-yet"));

const crowd = Array.from({ length: 296 }, (_, index) => ({ user: `learner-${index + 1}` }));
await apply("LabClass", "term", { lab: "workshop", members: [...PEOPLE, ...crowd], startsAt: inHours(48) });
const links = await classLinks("term", 0);
const instructor = await open(links.instructor.url);
const learner = await open(linkOf(links, "u2"));
const row = (name) => instructor.getByRole("row", { name });
const question = instructor.getByRole("alertdialog");
const [banners, notices] = ["#banners", ".notices"].map((selector) => instructor.locator(selector));

async function aLargeClassBeforeItStarts() {
  await heading(learner, "Your class has not started yet");
  await audit(learner, "member-waiting");
  await sees(banners, "This class starts on");
  await sees(row("Ángel Ruiz"), "Scheduled");
  const all = await names(instructor);
  assert.deepEqual(all.slice(0, 4), ["Ángel Ruiz", "José Núñez", "learner-1", "learner-2"]);

  await instructor.locator("#sheet").evaluate((sheet) => sheet.scrollTo(0, 1800));
  await button(instructor, "Details for learner-40").focus();
  for (let presses = 0; presses < 15; presses++) {
    await instructor.keyboard.press("Shift+Tab");
    const [focus, header] = await Promise.all(
      [":focus", "thead th"].map((it) => instructor.locator(it).first().boundingBox()),
    );
    assert(focus.y >= header.y + header.height, "the header hides the focus");
  }

  for (const [text, found] of [
    ["jose", ["José Núñez"]],
    ["nunez JOSE", ["José Núñez"]],
    ["山田太郎", ["山田 太郎"]],
    ["ｕ３", ["山田 太郎"]],
    ["group a", ["Ángel Ruiz", "Zoë Adams"]],
  ]) {
    await instructor.getByRole("searchbox").fill(text);
    assert.deepEqual(await names(instructor), found);
  }
  await audit(instructor, "scheduled");
  await instructor.getByRole("searchbox").clear();
}

async function onAPhoneWithoutAClipboard() {
  const phone = await open(links.instructor.url, PHONE);
  const sixth = await phone.locator("tbody tr").nth(5).boundingBox();
  assert(sixth.y + sixth.height <= PHONE.viewport.height, "fewer than six learners fit");
  assert(await phone.evaluate(() => document.documentElement.scrollWidth <= 390), "the page scrolls sideways");
  await picture(phone, "phone");
  await phone.evaluate(() => {
    Object.defineProperty(navigator, "clipboard", { value: undefined });
    document.execCommand = () => false;
  });
  await button(phone, "Details for José Núñez (u2)").tap();
  await button(phone, "Copy link").tap();
  const url = await phone.getByLabel("The link of José Núñez").inputValue();
  await audit(phone, "phone-details");
  await phone.goto(url);
  await sees(phone.getByRole("main"), "José Núñez");
  await phone.close();
}

async function theClassStarts() {
  await patch("labclass/term", { members: PEOPLE, startsAt: null });
  await learner.locator("[data-state=attached]").waitFor();
  await sees(instructor.locator("[data-figure=machinesReady]"), "4");
}

async function extendsOnceAndSaysHowMuch() {
  const extend = button(instructor, "Extend by 30 min for Zoë Adams (u1)");
  await extend.dblclick({ delay: 60 });
  await sees(notices, "Added 30 min for Zoë Adams");
  await button(instructor, "Extend all by 30 min").click();
  await button(question, "Extend").click();
  // Two extensions would have left no room for this one.
  await sees(notices, "Added up to 30 min for everybody (4)");
  await extend.and(instructor.locator("[aria-disabled=true]")).click({ force: true });
  await sees(notices, "the most time that the lab allows");
  await button(notices, "Dismiss").click();
}

async function failuresAndABrokenGrader() {
  for (const name of ["Check", "Next step", "Check"]) await button(learner, name).click();
  const failure = row("José").locator(".latest [role=button]");
  await failure.click();
  await button(learner, "Check").click();
  await row("José").getByRole("img", { name: "Failed checks: 2" }).waitFor();
  assert.equal(await failure.getAttribute("aria-expanded"), "true");

  await apply("Lab", "workshop", lab("# simulated: broken"));
  await button(learner, "Check").click();
  await sees(banners, "The grader of “Step 2: The second step” is broken");
  await sees(row("José"), "the grader is broken");
  await audit(instructor, "broken-grader");
}

async function aMemberLeavesTheRoster() {
  const firstStep = (total) => instructor.locator(`thead [title*="first step"][title*="${total} passed"]`).waitFor();
  await firstStep("1 of 4");
  await patch("labclass/term", { members: PEOPLE.filter(({ user }) => user !== "u2") });
  await firstStep("0 of 3");
  assert.equal((await names(instructor)).at(-1), "u2");
  await heading(learner, "This link no longer opens the class");
  await picture(learner, "not-a-member");
}

async function anActionThatPartlyFails() {
  const { items } = JSON.parse(await kubectl("get", "labsessions", "-l=labyard.dev/class=term", "-o=json"));
  const guarded = items.filter(({ spec }) => ["u1", "u3"].includes(spec.user));
  const protect = (protect) =>
    Promise.all(guarded.map(({ metadata }) => patch(`labsession/${metadata.name}`, { protect })));
  await protect(true);
  await button(instructor, "Reset all").click();
  await button(question, "Reset").click();
  for (const text of ["Done for 1 of 3", "Zoë Adams", "山田 太郎"]) await sees(notices, text);
  await audit(instructor, "partly-done");
  await protect(null);
}

async function endsAndReopens() {
  await learner.goto(linkOf(links, "u1"));
  await button(instructor, "End the class").click();
  await button(question, "End the class").click();
  await sees(banners, "This class ended on");
  await heading(learner, /This lab has ended|Time is up/);
  await audit(instructor, "class-ended");
  await button(instructor, "Reopen the class").click();
  assert.equal(await question.locator("input").count(), 0);
  await button(question, "Reopen the class").click();
  await learner.locator("#machine").waitFor({ state: "hidden" });

  // A class that has reached its own end needs another.
  await apply("LabClass", "past", { lab: "workshop", members: [PEOPLE[0]], endsAt: inHours(-1) });
  await instructor.goto((await classLinks("past", 0)).instructor.url);
  await sees(row("Zoë Adams"), "Never started");
  await button(instructor, "Reopen the class").click();
  await question.getByLabel("New end").waitFor();
  await audit(instructor, "reopen");
  await button(question, "Reopen the class").click();
  await sees(row("Zoë Adams"), "Ready");
}

async function aLinkOfTheFirstRelease() {
  // Only the page reads the altered claims. The gateway is given the real token.
  const [prefix, claims, signature] = links.instructor.token.split(".");
  const early = JSON.stringify({ ...JSON.parse(Buffer.from(claims, "base64url")), by: undefined, assists: undefined });
  const token = [prefix, Buffer.from(early).toString("base64url"), signature].join(".");
  const authorization = `Bearer ${links.instructor.token}`;
  await instructor.route("**/v1/**", (route) =>
    route.continue({ headers: { ...route.request().headers(), authorization } }),
  );
  await instructor.goto(links.instructor.url.replace(links.instructor.token, token));
  await sees(banners, "Ask for a new one");
  await button(instructor, "End all").waitFor();
  await button(instructor, "Watch the terminal of Zoë Adams (u1)").click({ force: true });
  await sees(notices, "This link opens no terminals. Ask for a new one");
  await button(instructor, "Details for Zoë Adams (u1)").click();
  assert.equal(await instructor.getByRole("button", { name: /End the class|Copy link|Override/ }).count(), 0);
  await picture(instructor, "early-link");
}

async function anIdleMachineIsWoken() {
  await apply("Lab", "restful", { ...lab("true"), lifetime: { onIdle: "Stop" } });
  const spec = { lab: "restful", machine: { disk: { type: "Persistent" } } };
  await apply("LabSession", "drowsy", { ...spec, idleTimeout: "4m" });
  await learner.goto(await linkTo("drowsy"));
  await sees(learner.getByRole("timer"), "Sleeps if idle for 4 min");
  await picture(learner, "drowsy");

  await apply("LabSession", "dozing", { ...spec, idleTimeout: "4s" });
  let wakings = 0;
  learner.on("request", (request) => request.url().endsWith("/resume") && wakings++);
  await learner.goto(await linkTo("dozing"));
  const isAwake = () => learner.locator("#machine[data-situation=ready]").waitFor({ state: "attached" });
  await isAwake();
  wakings = 0;
  await heading(learner, "Your machine is asleep");
  await audit(learner, "asleep");
  assert.equal(wakings, 0, "an open page woke the machine");
  await button(learner, "Wake the machine").click();
  await isAwake();
  await heading(learner, "Your machine is asleep");
  await learner.reload();
  await isAwake();
  assert.equal(wakings, 2);
}

await play(
  aLargeClassBeforeItStarts,
  onAPhoneWithoutAClipboard,
  theClassStarts,
  extendsOnceAndSaysHowMuch,
  failuresAndABrokenGrader,
  aMemberLeavesTheRoster,
  anActionThatPartlyFails,
  endsAndReopens,
  aLinkOfTheFirstRelease,
  anIdleMachineIsWoken,
);
