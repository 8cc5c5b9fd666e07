// Reads the counts of /v1/traffic. They hold every try, so the State must say whose the tries were.

import { sum } from "./words.js";

// The spans of time, in seconds, that the figures, Attention and the charts cover, and one point of a chart.
export const recent = 10;
export const minute = 60;
export const history = 120;
export const step = 2;

export const none = { tries: 0, failed: 0, hangs: 0 };

// outcomeOf takes a hang for a failed try. The API has it in neither requests nor errors.
export function outcomeOf({ requests, errors, hangs = 0 }) {
  return { tries: requests + hangs, failed: errors + hangs, hangs };
}

export function total(outcomes) {
  return {
    tries: sum(outcomes, (o) => o.tries),
    failed: sum(outcomes, (o) => o.failed),
    hangs: sum(outcomes, (o) => o.hangs),
  };
}

// An audience says what a revision's tries are. Users meet all the failures of the first, and none of those apart.
export const audiences = {
  users: { tries: "requests" },
  copies: { tries: "mirror copies", apart: true },
  preview: { tries: "requests, apart from production", apart: true },
  mixed: { tries: "requests and mirror copies" },
  rescued: { tries: "tries, before the rescue" },
};

export const hasLiveRoute = (rollout, kind) => (rollout.managedRoutes ?? []).some((r) => r.live && r.kind === kind);

export const hasMirrorStep = (rollout) => rollout.steps?.some((text) => text.includes("setMirrorRoute"));

function audienceOf(rollout, { role, group }) {
  if (role === "preview") return audiences.preview;
  if (role !== "canary") return audiences.users;
  const hasShare = (rollout.split ?? []).some((share) => share.group === group);
  if (hasLiveRoute(rollout, "mirror")) {
    return hasShare || hasLiveRoute(rollout, "header") ? audiences.mixed : audiences.copies;
  }
  // An abort ends the mirror step at once, while its copies are still among the counts.
  if (rollout.aborted && hasMirrorStep(rollout)) {
    const canary = rollout.verdict?.canary;
    if (!canary) return audiences.mixed;
    if (canary.copies.tries > 0) return canary.tries > 0 ? audiences.mixed : audiences.copies;
  }
  const rescues = rollout.rescue && !rollout.problems?.some((p) => p.code === "CannotRescue");
  // With no share it has only what header routes send, and that is not rescued.
  return rescues && (hasShare || rollout.aborted) ? audiences.rescued : audiences.users;
}

// measure gives each revision its audience, and the outcome that outcomes has for its group.
export function measure(rollout, outcomes) {
  return (rollout.revisions ?? []).map((revision) =>
    ({ ...revision, ...(outcomes?.get(revision.group) ?? none), audience: audienceOf(rollout, revision) }));
}
