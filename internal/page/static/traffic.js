// Draws splits and request counts.

import { audiences, hasLiveRoute, history, measure, none, outcomeOf, recent, step, total } from "./counts.js";
import { card, h, table } from "./dom.js";
import { armOf, count, forwarded, lacksPods, nameOf, onlyForwarded, percent, rate, sum, versionOf } from "./words.js";

const roles = ["stable", "active", "canary", "preview", "experiment"];
const rank = ({ role }) => (role ? roles.indexOf(role) : roles.length);
const byRole = (list) => [...(list ?? [])].sort((a, b) => rank(a) - rank(b) || a.group.localeCompare(b.group));
const armColours = 4;

// colour gives the attributes by which the style sheet colours a revision or a share.
function colour(rollout, { group, role }) {
  if (role !== "experiment") return { "data-role": role };
  const arms = byRole(rollout.revisions).filter((r) => r.role === "experiment");
  return { "data-role": role, "data-arm": arms.findIndex((r) => r.group === group) % armColours };
}

// ratios takes shares, each {group, role, weight}.
function ratios(shares) {
  const parts = byRole(shares).filter((share) => share.weight > 0);
  const whole = sum(parts, (share) => share.weight);
  return parts.map((share) => ({ ...share, ratio: share.weight / whole }));
}

export function bar(rollout, shares) {
  const part = (share) => h("span",
    { "data-key": share.group, ...colour(rollout, share), style: `flex-grow: ${Math.round(share.ratio * 1000)}` });
  return h("div.bar", null, ratios(shares).map(part));
}

// split has its numbers above the bar, where a small share has as much room as a large one.
function split(rollout, id, label, shares, empty) {
  const keys = ratios(shares).map((share) => h("span", colour(rollout, share),
    h("i.swatch"), nameOf(rollout, share.group), " ", h("b", null, percent(share.ratio))));
  return h("div.split", { "data-key": id, id },
    h("span.dim", null, label),
    h("div.legend", null, keys.length ? keys : empty),
    bar(rollout, shares));
}

// trafficCard sets the split that was asked for beside the one measured. series is undefined until
// the first answer.
export function trafficCard(rollout, series) {
  const points = new Map(series?.map((s) => [s.group, s.counts.map(outcomeOf)]));
  const latest = new Map([...points].map(([group, all]) => [group, total(all.slice(-recent / step))]));
  const revisions = byRole(measure(rollout, latest)).map((r) =>
    ({ ...r, points: points.get(r.group) ?? Array(history / step).fill(none), colour: colour(rollout, r) }));
  const production = revisions.filter((r) => !r.audience.apart);
  const weights = (shares) => ratios(shares).map((s) => `${s.group} ${s.ratio}`).join();
  const noPod = h("b.bad", null, "No ready pod");
  const unmeasured = lacksPods(rollout) ? noPod : series && "No requests";
  const splits = [
    split(rollout, "asked", "Asked for", rollout.asked, "No revision yet"),
    weights(rollout.asked) !== weights(rollout.split) && split(rollout, "effect", "In effect", rollout.split, noPod),
  ];
  if (onlyForwarded(rollout)) {
    return card("traffic", "Traffic", "new connections", splits,
      note([notCounted]), revisions.length > 0 && revisionTable(revisions, false));
  }
  return card("traffic", "Traffic", `${count(total(production).tries, "request")} in the last ${recent} s`,
    splits,
    split(rollout, "measured", "Measured", production.map((r) => ({ ...r, weight: r.tries })), unmeasured),
    note(notes(rollout, revisions)),
    revisions.length > 0 && [
      revisionTable(revisions, true),
      h("div.pair", { "data-key": "charts" },
        chart("Requests", revisions, (p) => p.tries / step, rate, 1),
        chart("Failed tries", revisions, (p) => (p.tries ? p.failed / p.tries : 0), percent, 0.01)),
    ]);
}

const note = (texts) => h("p.dim.small", { "data-key": "note", id: "traffic-note" }, texts.join(" "));
const notCounted = "TCP and TLS connections follow the split, and are not counted here.";

// notes say what the measured split has in it, and what it has not.
function notes(rollout, revisions) {
  const has = (audience, what = "tries") => revisions.some((r) => r.audience === audience && r[what] > 0);
  return [
    forwarded(rollout) && notCounted,
    lacksPods(rollout) && "A request that finds no pod gets a 503 from Envoy, and is not counted here.",
    has(audiences.copies) && "The canary gets only mirror copies, which no user sees. Measured leaves them out.",
    has(audiences.preview) && "Preview requests are not production traffic, so Measured leaves them out.",
    has(audiences.mixed) && "The canary's share and failures include mirror copies, whose answers no user sees.",
    hasLiveRoute(rollout, "header") && "The canary's measured share includes what its header routes send.",
    has(audiences.rescued, "failed") && "A rescued request counts twice: as the canary's failure, and again on stable.",
  ].filter(Boolean);
}

function failedCell({ tries, failed, hangs, audience }) {
  if (!tries) return h("td.dim", null, "–");
  const tone = audience === audiences.users ? "td.bad" : "td.warn";
  return h(failed ? tone : "td", null,
    percent(failed / tries), hangs > 0 && h("small", null, `${percent(hangs / tries)} hang`));
}

const needsLabel = (r) => r.audience !== audiences.users && (r.audience === audiences.rescued ? r.failed : r.tries) > 0;

function revisionTable(revisions, counted) {
  const wide = (title) => h("th.wide", null, title);
  const row = (r) => h("tr", { "data-key": r.group, ...r.colour },
    h("td", null, h("i.swatch"), h("b", null, versionOf(r)), " ",
      h("span.dim", null, [r.role || "ending", armOf(r.group)].filter(Boolean).join(" ")),
      needsLabel(r) && h("small.dim", null, r.audience.tries)),
    h("td.wide", null, r.revision || "–"),
    h("td.wide", null, h("code", null, r.hash)),
    h(r.ready || !r.role ? "td" : "td.warn", null, `${r.ready} of ${r.pods}`),
    counted && [h("td", null, rate(r.tries / recent)), failedCell(r)]);
  const titles = ["Version", wide("Revision"), wide("Hash"), "Ready", ...(counted ? ["Requests", "Failed"] : [])];
  return table("revisions", titles, revisions.map(row));
}

// chart draws a line for each revision. Its top is a round number, and at least floor.
function chart(title, revisions, value, format, floor) {
  const peak = Math.max(floor, ...revisions.flatMap((r) => r.points.map(value)));
  const unit = 10 ** Math.floor(Math.log10(peak));
  const top = unit * ([1, 1.5, 2, 3, 4, 5, 6, 8].find((n) => n * unit >= peak) ?? 10);
  const width = history / step - 1;
  const lines = revisions.map((r) => {
    const d = `M${r.points.map((p, x) => `${x},${(100 - (100 * value(p)) / top).toFixed(1)}`).join("L")}`;
    return [h("path.area", { d: `${d}V100H0Z`, ...r.colour }), h("path", { d, ...r.colour })];
  });
  const label = `${title}, last ${history / 60} min`;
  return h("div.chart", null,
    h("div.heading", null, h("span.dim", null, label), h("span.dim", null, format(top))),
    h("svg", { viewBox: `0 0 ${width} 100`, preserveAspectRatio: "none", role: "img", "aria-label": label }, lines));
}
