// Puts the API's values into words.

export const idOf = (object) => `${object.namespace}/${object.name}`;
export const sum = (list, value) => list.reduce((total, item) => total + value(item), 0);
export const number = (n) => n.toLocaleString("en");
export const count = (n, one, many = `${one}s`) => `${number(n)} ${n === 1 ? one : many}`;
export const versionOf = (revision) => revision.version || revision.hash;
export const armOf = (group) => group.split("+")[1];

// clip cuts the middle out, as tags tend to differ at one end or the other.
export function clip(text, length) {
  const half = Math.floor(length / 2);
  return text.length > length ? `${text.slice(0, half)}…${text.slice(-half)}` : text;
}

// nameOf tells a revision from the Rollout's others, which may have the same version.
export function nameOf(rollout, group) {
  const revisions = rollout.revisions ?? [];
  const version = revisions.find((r) => r.group === group)?.version;
  if (!version) return group;
  const name = clip(version, 25);
  if (armOf(group)) return `${name} (${armOf(group)})`;
  const twins = revisions.filter((r) => !armOf(r.group) && clip(versionOf(r), 25) === name);
  return twins.length > 1 ? `${name} (${group})` : name;
}

// percent never rounds a few to none, or nearly all to all.
export function percent(ratio) {
  if (ratio > 0 && ratio < 0.001) return "<0.1%";
  if (ratio < 1 && ratio > 0.999) return ">99.9%";
  return `${Number((ratio * 100).toFixed(1))}%`;
}

const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
export const rate = (perSecond) => `${short.format(perSecond)}/s`;
export const millis = (ms) => (ms < 999.5 ? `${Number(ms.toPrecision(3))} ms` : `${short.format(ms / 1000)} s`);

export function age(seconds) {
  if (seconds < 120) return `${Math.floor(seconds)} s`;
  return seconds < 7200 ? `${Math.floor(seconds / 60)} min` : `${Math.floor(seconds / 3600)} h`;
}

// phaseOf returns a word for where a Rollout stands, and its tone.
export function phaseOf(rollout) {
  if (rollout.aborted) return ["Aborted", "bad"];
  const tones = { Healthy: "good", Progressing: "busy", Paused: "warn", Degraded: "bad" };
  return [rollout.phase || "No status", tones[rollout.phase] ?? "dim"];
}

export const updating = (rollout) => !rollout.promoted && !rollout.aborted;

// A forwarder's name, tcp://*:PORT or tls://NAME:PORT, is among the hosts. No load report counts its connections.
export const hostsOf = ({ served }) => (served ?? []).flatMap((place) => place.hosts ?? []);
const isForwarder = (host) => host.includes("://");
export const forwarded = (rollout) => hostsOf(rollout).some(isForwarder);
export const onlyForwarded = (rollout) => forwarded(rollout) && hostsOf(rollout).every(isForwarder);

// heldBy lists the reasons for which Argo is waiting.
export const heldBy = (rollout) => rollout.hold?.reasons ?? [];

// lacksPods leaves a preview's pods out, as they never take production traffic.
export function lacksPods({ served, revisions }) {
  return served?.length > 0 && !revisions?.some((r) => r.ready > 0 && r.role !== "preview");
}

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
