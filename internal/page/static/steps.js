// Draws a canary's steps.

import { card, h } from "./dom.js";
import { updating } from "./words.js";

export function progressOf(rollout) {
  const { steps = [], step, stepsSkipped } = rollout;
  return updating(rollout) && !stepsSkipped && step < steps.length ? `step ${step}/${steps.length}` : "";
}

function summaryOf(rollout) {
  if (rollout.aborted) return "aborted";
  if (rollout.stepsSkipped) return "skipped";
  if (rollout.promoted) return "no update under way";
  return progressOf(rollout) || "complete";
}

// Argo moves the index to the end when it skips, and keeps no record of that once it has promoted. So a step is
// done only in an update that is taking its steps.
export function stepsCard(rollout) {
  const taking = updating(rollout) && !rollout.stepsSkipped;
  const step = (text, i) => h(taking && i < rollout.step ? "li.done" : "li",
    { "aria-current": taking && i === rollout.step && "step" }, `${i} ${text}`);
  return card("steps", "Steps", summaryOf(rollout),
    h(rollout.stepsSkipped ? "ol.steps.skipped" : "ol.steps", null, rollout.steps.map(step)));
}
