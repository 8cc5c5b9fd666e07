// Says what is wrong with a Rollout, and so whether it is under Attention.

import { audiences, hasMirrorStep, measure } from "./counts.js";
import { armOf, heldBy, lacksPods, percent, phaseOf } from "./words.js";

// A revision is failing from this share of its tries. One or two failures say little.
const failingRatio = 0.05;
const failingTries = 3;

const isFailing = ({ tries, failed }) => failed >= failingTries && failed >= failingRatio * tries;

// stuck leaves out the wait for the canary's pods, which every update has.
export const stuck = (rollout) => heldBy(rollout).some((reason) => reason.type !== "CanaryShort");

function failure(revision, verb, when) {
  const who = armOf(revision.group) ?? (revision.role || "an old revision");
  const text = `${who} ${verb} ${percent(revision.failed / revision.tries)} of its ${revision.audience.tries}${when}`;
  return { text, tone: revision.audience === audiences.users ? "bad" : "warn" };
}

// troublesOf lists {text, tone}. counts has the outcomes of the recent seconds, and those of the last minute,
// which keep a Rollout with thin traffic from coming and going.
export function troublesOf(rollout, counts) {
  const troubles = lacksPods(rollout) ? [{ text: "no ready pod", tone: "bad" }] : [];
  const lastMinute = measure(rollout, counts?.minute);
  measure(rollout, counts?.recent).forEach((now, i) => {
    // A failed verdict says it better.
    if (rollout.verdict?.result === "fail" && rollout.verdict.canary.hash === now.group) return;
    if (isFailing(now)) troubles.push(failure(now, "fails", ""));
    else if (isFailing(lastMinute[i]) && tellsOfThePast(rollout, now)) {
      troubles.push(failure(lastMinute[i], "failed", " in the last minute"));
    }
  });
  return troubles;
}

// The State says whose a canary's tries are now. If a step has mirrored, earlier ones may have been copies.
function tellsOfThePast(rollout, { role, audience }) {
  return role !== "canary" || audience !== audiences.users || !hasMirrorStep(rollout);
}

export function needsAttention(rollout, counts) {
  return phaseOf(rollout)[1] === "bad" || rollout.problems?.length > 0 || stuck(rollout) ||
    rollout.verdict?.result === "fail" || troublesOf(rollout, counts).length > 0;
}
