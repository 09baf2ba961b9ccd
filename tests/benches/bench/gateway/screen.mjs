// Times the instructor's page in Chromium. Each argument is the check with which the next row gets its second pass.

import { open, play } from "../../../tests/browser/harness.mjs";

const { LINK, TOKEN } = process.env;

/** The page's clock, just after the frame in which a row shows its score. */
const shown = (page, row, score) =>
  page.evaluate(
    async ([row, score]) => {
      const total = () => document.querySelector(`[aria-rowindex="${row + 2}"] .total`)?.textContent;
      const deadline = performance.now() + 60_000;
      while (total() !== score) {
        if (performance.now() > deadline) throw new Error(`row ${row} never showed ${score}`);
        await new Promise(requestAnimationFrame);
      }
      await new Promise((resolve) => setTimeout(resolve));
      return { sinceOpening: performance.now(), at: Date.now() };
    },
    [row, score],
  );

await play(async () => {
  const page = await open(LINK);
  const firstDraw = (await shown(page, 0, "1/10")).sinceOpening;
  const passes = [];
  for (const [row, check] of process.argv.slice(2).entries()) {
    await page.waitForTimeout(300);
    const request = { method: "POST", headers: { authorization: `Bearer ${TOKEN}` } };
    const began = Date.now();
    const [{ at }] = await Promise.all([
      shown(page, row, "2/10"),
      fetch(new URL(`/v1/namespaces/${check}`, LINK), request),
    ]);
    passes.push(at - began);
  }
  console.log(JSON.stringify({ firstDraw, passes }));
});
