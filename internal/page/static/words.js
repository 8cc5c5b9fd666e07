// Puts the API's values into words.

export const idOf = (object) => `${object.namespace}/${object.name}`;
export const sum = (list, value) => list.reduce((total, item) => total + value(item), 0);
export const count = (n, one, many = `${one}s`) => `${n.toLocaleString("en")} ${n === 1 ? one : many}`;
export const versionOf = (revision) => revision.version || revision.hash;

// percent never rounds a few to none, or nearly all to all.
export function percent(ratio) {
  if (ratio > 0 && ratio < 0.001) return "<0.1%";
  if (ratio < 1 && ratio > 0.999) return ">99.9%";
  return `${Number((ratio * 100).toFixed(1))}%`;
}

const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
export const rate = (perSecond) => `${short.format(perSecond)}/s`;

// phaseOf returns a word for where a Rollout stands, and its tone.
export function phaseOf(rollout) {
  if (rollout.aborted) return ["Aborted", "bad"];
  const tones = { Healthy: "good", Progressing: "busy", Paused: "warn", Degraded: "bad" };
  return [rollout.phase || "No status", tones[rollout.phase] ?? "dim"];
}

export const updating = (rollout) => !rollout.promoted && !rollout.aborted;

// heldBy lists the reasons for which Argo is waiting.
export const heldBy = (rollout) => rollout.hold?.reasons ?? [];

// stuck leaves out the wait for the canary's pods, which every update has.
export const stuck = (rollout) => heldBy(rollout).some((reason) => reason.type !== "CanaryShort");

// proxyStateOf returns a word for how far a proxy is, and its tone.
export function proxyStateOf(proxy) {
  if (!proxy.connected) return ["Disconnected", "bad"];
  if (proxy.rejected?.length) return ["Rejecting", "bad"];
  if (proxy.unserved) return ["Not served", "bad"];
  return proxy.behind || proxy.pending?.length ? ["Behind", "warn"] : ["Up to date", "good"];
}

export const lags = (proxy) => proxyStateOf(proxy)[1] !== "good";

const verbs = { exact: "is", prefix: "starts with", segment: "is under", regex: "matches", present: "is present" };
const pseudoHeaders = { ":method": "method", ":path": "path", ":authority": "host", ":scheme": "scheme" };

// conditionsOf lists a match's conditions as {subject, verb, value}.
export function conditionsOf(match) {
  const condition = (subject, text) => ({
    subject: text.invert ? `not (${subject})` : subject,
    verb: verbs[text.op] ?? text.op,
    value: text.op === "present" ? null : (text.value ?? ""),
  });
  return [
    ...(match.path ? [condition("path", match.path)] : []),
    ...(match.headers ?? []).map((c) => condition(pseudoHeaders[c.name] ?? c.name, c)),
    ...(match.query ?? []).map((c) => condition(`?${c.name}`, c)),
  ];
}
