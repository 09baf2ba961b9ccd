// A learner takes a lab with pages, quizzes, setups and images on a real agent, and the instructor watches.

import assert from "node:assert/strict";
import { rm } from "node:fs/promises";
import { apply, audit, button, classLinks, heading, labyard, open, picture, play, sees, typist } from "./harness.mjs";
import { diagram, folder, save, tour, WELCOME } from "./tour-lab.mjs";

const PHONE = { viewport: { width: 390, height: 740 }, hasTouch: true, isMobile: true };

await labyard("apply", "-f", tour);
await apply("LabClass", "friday", { lab: "tour", members: [{ user: "ada" }] });
const links = await classLinks("friday", 1);
const page = await open(links.members[0].link.url);
const [text, verdict, score] = ["#text", "#verdict", "#score"].map((selector) => page.locator(selector));
const screen = page.locator("[role=tabpanel]:visible .xterm-rows");
const type = typist(page);
const goTo = (number, within = page) => within.locator(".trail button").nth(number).click();

/** Waits until the middle of the diagram is drawn in this colour. */
const diagramIs = (colour) =>
  page.waitForFunction((colour) => {
    const image = document.querySelector("#text img[alt^='A request']");
    if (!image?.complete) return false;
    const context = new OffscreenCanvas(40, 8).getContext("2d");
    context.drawImage(image, 0, 0, 40, 8);
    return context.getImageData(20, 4, 1, 1).data.join() === colour;
  }, colour);

async function showsImagesAndRunsNoneOfThem() {
  await sees(text, "Mend a <b>service</b>, and say why it broke.");
  await button(page, "Start").click();
  await diagramIs("11,122,107,255");
  await text.locator("img[alt='']").evaluate((image) => image.decode());
  await sees(text.locator(".missing"), "The server room");

  const link = text.getByRole("link", { name: "A request's way" });
  const [tab] = await Promise.all([page.context().waitForEvent("page"), link.click()]);
  await tab.locator("svg image").waitFor({ state: "attached" });
  assert.equal(await tab.locator("script, [data-ran]").count(), 0);
  await tab.close();
}

async function runsBlocks() {
  await sees(screen, "#");
  await page.locator("[data-state=attached]").waitFor();
  await screen.click({ force: true });
  await page.keyboard.type("half a line");
  await button(page, "Run").click();
  await sees(screen, "ran-42");
  assert.equal(await text.locator(".code", { hasText: "ran-NUMBER" }).getByRole("button").count(), 0);
  assert(await text.locator(".columns").evaluate((block) => block.scrollWidth > block.clientWidth), "columns wrap");
  await type("echo busy-$first; cat", "busy-42");
  await text.getByText("If it hangs").click();
  await button(page, "Stop and run").click();
  await sees(screen, "free-42");
  await audit(page, "tour-page");
}

async function followsAnEdit() {
  await save({ "steps/welcome/task.md": `${WELCOME}\nA new line.`, "steps/welcome/way.svg": diagram("#ff8800") });
  await labyard("apply", "-f", tour);
  await sees(text, "A new line.");
  await diagramIs("255,136,0,255");
  assert(await button(page, "Stop and run").isVisible(), "the edit closed the details");
  await type("clear; echo same-$first", "same-42");
}

async function preparesAStep() {
  await goTo(2);
  await sees(page.locator("#blocked"), "Finish step 1 first");
  await button(page, "Back").click();
  await button(page, "Continue").dblclick();
  await heading(page, "Mend the service");
  await sees(verdict, "Preparing this step");
  assert(await button(page, "Check").isDisabled());
  await picture(page, "tour-preparing");
  await type("echo break > /root/outcome");
  await sees(verdict, /could not be prepared.*the <i>mirror<\/i> is down/s);
  await audit(page, "tour-setup-failed");
  await button(page, "Try again").click();
  await type("echo work > /root/outcome");
  await button(page, "Check").click();
  await sees(verdict, "a fault");

  await button(page, "Reset").click();
  await button(page, "Reset the machine").click();
  await screen.filter({ hasNotText: "outcome" }).waitFor();
  await sees(verdict, "Preparing this step");
  await page.locator("[data-state=attached]").waitFor();
  await type("echo work > /root/outcome");
  await page.getByLabel("Language").selectOption("ja");
  await button(page, "チェック").click();
  await sees(verdict, "in language ja");
  await page.getByLabel("言語").selectOption("en");
  await button(page, "Run").click();
  await sees(screen, "removed-0");
  await button(page, "Check").click();
  await sees(score, "3 of 6 points");
}

async function skipsAndAnswers() {
  await button(page, "Next step").click();
  await sees(text, "Optional, +2 bonus");
  await picture(page, "tour-optional");
  await button(page, "Skip").click();
  await sees(text, "2 tries left");
  assert(await button(page, "Submit answer").isDisabled());
  await page.getByRole("radio", { name: "The disk" }).check();
  await button(page, "Submit answer").click();
  await sees(verdict, /Not correct.*1 try left/s);
  assert(await button(page, "Submit answer").isDisabled(), "the same answer can cost another try");
  await audit(page, "tour-quiz");

  const phone = await open(page.url(), { ...PHONE, locale: "ja-JP", colorScheme: "dark" });
  await phone.getByRole("radio", { name: "ディスク" }).tap();
  await sees(phone.locator("#text"), "残り1回");
  await audit(phone, "tour-phone-quiz");
  await goTo(3, phone);
  await picture(phone, "tour-phone-optional");
  assert(await phone.evaluate(() => document.documentElement.scrollWidth <= 390), "the page scrolls sideways");
  await goTo(1, phone);
  await phone.locator("#text a img").waitFor();
  await picture(phone, "tour-phone-page");
  await phone.close();

  await page.getByRole("radio", { name: "The moon" }).check();
  await page.keyboard.press("Control+Enter");
  await sees(verdict, "No tries left");
  await sees(page.locator(":focus"), "Next step");
  await page.keyboard.press("Enter");
  await page.getByRole("checkbox", { name: "Logs" }).check();
  await button(page, "Submit answer").click();
  await sees(verdict, "Not correct");
  await page.getByRole("checkbox", { name: "Metrics" }).check();
  await button(page, "Submit answer").click();
  await sees(verdict, "Correct");
  await button(page, "Finish").click();
  await sees(text, /5 of 6 points.*You can now mend a service.*Go furtherSkipped.*Why it brokeNo tries left/s);
  await audit(page, "tour-finish");
}

async function earnsABonusThatTheInstructorSees() {
  const instructor = await open(links.instructor.url);
  const row = instructor.getByRole("row", { name: "ada" });
  for (const name of ["Read", "Not done", "No tries left"]) await row.getByRole("img", { name }).waitFor();
  await goTo(3);
  await button(page, "Paste into the terminal").click();
  await type("; echo made-$?", "made-0");
  await button(page, "Check").click();
  await sees(score, "5 of 6 points +2 bonus");
  await sees(row, "5/6+2 bonus");
  await audit(instructor, "tour-instructor");
  await button(row, "Details for ada").click();
  await sees(instructor.getByRole("dialog"), /5 of 6 points \+2 bonus.*No tries left · Quiz · 1 point.*History.*Read/s);
  await audit(instructor, "tour-details");
}

try {
  await play(
    showsImagesAndRunsNoneOfThem,
    runsBlocks,
    followsAnEdit,
    preparesAStep,
    skipsAndAnswers,
    earnsABonusThatTheInstructorSees,
  );
} finally {
  await rm(folder, { recursive: true });
}
