// What steps are worth, in the same words for the learner and the instructor.

import { t } from "./language.js";

/** Whether points say more than a count of passes does. @param {Weighted[]} steps */
export const isWeighted = (steps) =>
  steps.some(({ kind, points, optional }) => kind !== "page" && (optional || points !== 1));

/**
 * The bonus is kept apart, or it would look as if it made up for a required step.
 * @type {(steps: Weighted[], hasPassed: (index: number) => boolean) => Score}
 */
export function scoreOf(steps, hasPassed) {
  const score = { points: 0, total: 0, bonus: 0, isWeighted: isWeighted(steps) };
  for (const [index, { points, optional }] of steps.entries()) {
    if (!optional) score.total += points;
    if (hasPassed(index)) score[optional ? "bonus" : "points"] += points;
  }
  return score;
}

/** Nothing for a lab that is only read. @param {Score} score */
export function describeScore({ points, total, bonus, isWeighted }) {
  const required = isWeighted ? t("pointsOf", { points, total }) : t("score", { passed: points, total });
  return [total > 0 && required, bonus > 0 && t("plusBonus", { bonus })].filter(Boolean).join(" ");
}

/** Nothing for a step that is like any other. @type {(step: Weighted, all: Weighted[]) => string} */
export function describeWorth({ points, optional }, all) {
  if (points === 0) return optional ? t("optional") : "";
  if (optional) return t("bonusOf", { points });
  return isWeighted(all) ? t(points === 1 ? "onePoint" : "points", { points }) : "";
}
