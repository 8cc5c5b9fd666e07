// Draws splits and request counts.

import { h } from "./dom.js";
import { count, percent, rate, sum, versionOf } from "./words.js";

// The spans of time, in seconds, that the figures and the charts cover, and one point of a chart.
export const recent = 10;
export const history = 120;
export const step = 2;

const none = { requests: 0, errors: 0 };
const roles = ["stable", "active", "canary", "preview", "experiment"];
const rank = ({ role }) => (role ? roles.indexOf(role) : roles.length);
const byRole = (list) => [...(list ?? [])].sort((a, b) => rank(a) - rank(b) || a.group.localeCompare(b.group));

// bar draws shares, each {group, role, weight}. With name, which names a share, it is labelled.
export function bar(shares, name, empty) {
  const parts = byRole(shares).filter((share) => share.weight > 0);
  const total = sum(parts, (share) => share.weight);
  if (!total) return h("div.bar.empty", null, empty);
  return h("div.bar", null, parts.map((share) => {
    const ratio = share.weight / total;
    return h("span", {
      "data-key": share.group,
      "data-role": share.role,
      style: `flex-grow: ${Math.round(ratio * 1000)}`,
      title: name && `${name(share)}: ${percent(ratio)}`,
    }, name && h("b", null, h("i", null, name(share)), percent(ratio)));
  }));
}

function errorRate({ requests, errors }) {
  if (!requests) return h("span.dim", null, "–");
  return h(errors ? "span.bad" : "span", null, percent(errors / requests));
}

// trafficCard sets the split that was asked for beside the one measured. series is undefined until
// the first answer.
export function trafficCard(rollout, series) {
  const revisions = byRole(rollout.revisions).map((revision) => {
    const points = series?.find((s) => s.group === revision.group)?.counts ?? Array(history / step).fill(none);
    const last = points.slice(-recent / step);
    return { ...revision, points, requests: sum(last, (p) => p.requests), errors: sum(last, (p) => p.errors) };
  });
  const name = (share) => versionOf(revisions.find((r) => r.group === share.group) ?? { hash: share.group });
  const weights = (shares) => {
    const total = sum(shares ?? [], (s) => s.weight);
    return byRole(shares).map((s) => `${s.group} ${s.weight / total}`).join();
  };
  const line = (id, label, shares, empty) => [
    h("span.dim", { "data-key": `${id}-label` }, label),
    h("div", { "data-key": id, id }, bar(shares, name, empty)),
  ];
  return h("section", { "data-key": "traffic" },
    h("div.heading", null, h("h2", null, "Traffic"), h("span.dim", null, `${count(sum(revisions, (r) => r.requests), "request")} in the last ${recent} s`)),
    h("div.bars", null,
      line("asked", "Asked for", rollout.asked, "No revision yet"),
      weights(rollout.asked) !== weights(rollout.split) && line("effect", "In effect", rollout.split, "No ready pod"),
      line("measured", "Measured", revisions.map((r) => ({ ...r, weight: r.requests })), series ? "No requests" : "")),
    rollout.managedRoutes?.some((route) => route.live) &&
      h("p.dim.small", { "data-key": "note" }, "The canary's measured share includes what its header and mirror routes send."),
    revisions.length > 0 && [
      table(revisions),
      h("div.pair", { "data-key": "charts" },
        chart("Requests", revisions, (p) => p.requests / step, rate, 1),
        chart("Errors", revisions, (p) => (p.requests ? p.errors / p.requests : 0), percent, 0.01)),
    ]);
}

function table(revisions) {
  return h("div.scroll", { "data-key": "revisions", id: "revisions" }, h("table", null,
    h("tr", null, h("th", null, "Version"), h("th", null, "Role"), h("th.wide", null, "Revision"), h("th.wide", null, "Hash"),
      h("th", null, "Ready"), h("th", null, "Requests"), h("th", null, "Errors")),
    revisions.map((r) => h("tr", { "data-key": r.group, "data-role": r.role },
      h("td", null, h("i.swatch"), h("b", null, versionOf(r))),
      h("td", null, r.role || h("span.dim", null, "ending")),
      h("td.wide", null, r.revision || "–"),
      h("td.wide", null, h("code", null, r.group)),
      h(r.ready || !r.role ? "td" : "td.warn", null, `${r.ready} of ${r.pods}`),
      h("td", null, rate(r.requests / recent)),
      h("td", null, errorRate(r))))));
}

// chart draws a line for each revision. Its top is a round number, and at least floor.
function chart(title, revisions, value, format, floor) {
  const peak = Math.max(floor, ...revisions.flatMap((r) => r.points.map(value)));
  const unit = 10 ** Math.floor(Math.log10(peak));
  const top = unit * ([1, 1.5, 2, 3, 4, 5, 6, 8].find((n) => n * unit >= peak) ?? 10);
  const width = history / step - 1;
  const lines = revisions.map((r) => {
    const d = `M${r.points.map((p, x) => `${x},${(100 - (100 * value(p)) / top).toFixed(1)}`).join("L")}`;
    return [h("path.area", { d: `${d}V100H0Z`, "data-role": r.role }), h("path", { d, "data-role": r.role })];
  });
  const label = `${title}, last ${history / 60} min`;
  return h("div.chart", null,
    h("div.heading", null, h("span.dim", null, label), h("span.dim", null, format(top))),
    h("svg", { viewBox: `0 0 ${width} 100`, preserveAspectRatio: "none", role: "img", "aria-label": label }, lines));
}
