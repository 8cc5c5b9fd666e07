// Draws the guard's verdict, and what it rests on.

import { h, pill, some, table } from "./dom.js";
import { count, millis, nameOf, number, percent } from "./words.js";

const tones = { pass: "good", fail: "bad" };
const signalNames = { errors: "Errors", clientErrors: "Client errors", median: "Median latency", tail: "Tail latency" };
const listed = 8;

const failedOf = ({ errors, hangs }) => errors + hangs;
const covered = ({ methods }) => `The rescue covers ${methods.join(", ")}. `;
const resultPill = ({ result }, prefix = "") => pill([prefix + result, tones[result] ?? "dim"]);

// Blue-green is judged after its switch too, when the new revision is no longer the preview.
function rolesOf({ strategy }) {
  return strategy === "blueGreen" ? { canary: "new", stable: "old" } : { canary: "canary", stable: "stable" };
}

// verdictLine is for the list.
export function verdictLine({ verdict }) {
  return h("p.verdict", { title: verdict.evidence },
    resultPill(verdict, "guard: "), " ",
    verdict.reportsOnly && h("span.warn", { title: verdict.reportsOnly }, "reports only · "),
    verdict.rescued > 0 && h("span.good", null, `${number(verdict.rescued)} rescued · `),
    h(verdict.result === "fail" ? "span" : "span.dim", null, verdict.evidence));
}

// guardNote stands in for the card while there is no verdict.
export function guardNote({ guard, rescue }) {
  const hint = [h("code", null, "guard: {}"), " in its config gives a verdict, latency, and errors by pod and route."];
  return h("p.dim.small", { "data-key": "guard-note", id: "guard-note" },
    rescue && covered(rescue),
    guard ? "The guard gives a verdict while an update is under way." : hint);
}

export function guardCard(rollout) {
  const { verdict } = rollout;
  const when = rollout.aborted ? "the last verdict before the abort" : "since the split last changed";
  const sample = rollout.guard?.sample < 1 && `, from a sample of ${percent(rollout.guard.sample)}`;
  const hasTries = [verdict.canary, verdict.canary.copies, verdict.stable].some((counts) => counts.tries > 0);
  return h(`section.${verdict.result === "fail" ? "failed" : "plain"}`, { id: "guard", "data-key": "guard" },
    h("div.heading", null,
      h("div.title", null, h("h2", null, "Guard"), resultPill(verdict)),
      h("span.dim", null, when, sample)),
    h("div", null,
      h("p.evidence", null, verdict.evidence),
      verdict.reportsOnly && h("p.warn", null, h("b", null, "Reports only: "), verdict.reportsOnly),
      h("p", { id: "impact" }, impact(rollout), copies(verdict.canary.copies))),
    hasTries && h("div.pair", null, signals(rollout), latency(rollout), routes(rollout), pods(rollout)));
}

// impact tells the failures that users met from those that they did not.
function impact({ verdict, rescue, revisions }) {
  const { canary, rescued } = verdict;
  const failed = failedOf(canary);
  if (failed === 0) return null;
  if (revisions?.some((r) => r.group === canary.hash && r.role === "preview")) {
    return "The preview gets no production traffic. ";
  }
  if (!rescue && rescued === 0) return h("b.bad", null, `Users met ${count(failed, "failure")}. `);
  if (rescued >= failed) return h("b.good", null, `Stable rescued every failed request: ${number(rescued)}. `);
  return [
    h("b.bad", null, `${count(failed - rescued, "failed request was", "failed requests were")} not rescued. `),
    `Stable rescued ${number(rescued)}. `,
    rescue && covered(rescue),
  ];
}

function copies(counts) {
  const all = count(counts.tries, "mirror copy", "mirror copies");
  return counts.tries > 0 && `${number(failedOf(counts))} of ${all} failed. No user sees the answer to a copy.`;
}

function fraction(bad, tries, badTag = "td") {
  if (!tries) return h("td.dim", null, "–");
  return h(bad ? badTag : "td", { title: percent(bad / tries) },
    number(bad), h("span.dim", null, ` of ${number(tries)}`));
}

function meter(label, ratio, tone) {
  const value = Math.floor(100 * Math.min(1, Math.max(0, ratio)));
  return h("td", null, h(`span.meter.${value ? tone : "dim"}`,
    { role: "meter", "aria-label": label, "aria-valuenow": value, style: `--part: ${value}%` }, `${value}%`));
}

function signals(rollout) {
  const { canary, stable } = rolesOf(rollout);
  const row = (s) => h("tr", { "data-key": s.name },
    h("td", null, signalNames[s.name] ?? s.name),
    fraction(s.canary.bad, s.canary.tries),
    fraction(s.stable.bad, s.stable.tries),
    meter("Evidence to fail", s.toFail, "bad"),
    meter("Evidence to pass", s.toPass, "good"));
  const all = rollout.verdict.signals ?? [];
  const timed = all.some((s) => s.name === "median" && s.stable.tries > 0);
  return h("div", null,
    table("signals", ["Bad tries", canary, stable, "to fail", "to pass"], all.map(row)),
    timed && h("p.dim.small", null, "A try is slow past stable's median or p95. The canary is allowed its margin."));
}

function latency(rollout) {
  const roles = rolesOf(rollout);
  const row = (side) => {
    const { hash, latency: times } = rollout.verdict[side];
    return h("tr", { "data-key": side, "data-role": side },
      h("td", null, h("i.swatch"), h("b", null, nameOf(rollout, hash)), h("span.dim", null, ` ${roles[side]}`)),
      ["p50Ms", "p95Ms", "p99Ms"].map((key) => (times ? h("td", null, millis(times[key])) : h("td.dim", null, "–"))));
  };
  return table("latency", ["Latency by version", "p50", "p95", "p99"], row("canary"), row("stable"));
}

// failures gives the errors and hangs, and under them what a 5xx count would not tell.
function failures(counts) {
  const cell = fraction(failedOf(counts), counts.tries, "td.bad");
  if (counts.hangs > 0) cell.append(h("small.bad", null, `${number(counts.hangs)} hung`));
  if (counts.clientErrors > 0) cell.append(h("small.warn", null, `4xx: ${number(counts.clientErrors)}`));
  return cell;
}

const more = (n) => h("tr", null, h("td.dim", { colspan: 3 }, `and ${number(n)} more`));

function routes(rollout) {
  const { canary, stable } = rolesOf(rollout);
  const row = (route) => h("tr", null,
    h("td", null, h("code", null, route.match),
      h("small.dim", null, route.name, route.mirror && " · with mirror copies")),
    failures(route.canary),
    failures(route.stable));
  const all = rollout.verdict.routes ?? [];
  return all.length > 0 && table("by-route", ["Errors by route", canary, stable], some(all, listed, row, more));
}

function pods(rollout) {
  const roles = rolesOf(rollout);
  const row = (pod) => {
    const side = pod.canary ? "canary" : "stable";
    return h("tr", { "data-role": side },
      h("td", null, h("i.swatch"), h("code", null, pod.pod), h("span.dim", null, ` ${roles[side]}`)),
      failures(pod));
  };
  const all = rollout.verdict.pods ?? [];
  const title = rollout.verdict.canary.copies.tries > 0 ? "Errors by pod, with mirror copies" : "Errors by pod";
  return all.length > 0 && table("by-pod", [title, "failed"], some(all, listed, row, more));
}
